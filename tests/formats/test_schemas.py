"""Casting and unifying Arrow schemas."""

import numpy as np
import pyarrow as pa
import pytest

from corpusflow.errors import InputError
from corpusflow.formats.schemas import MAX_FIELD_COUNT, cast_to_schema, unify_schemas


def test_slice_beyond_two_gigabytes_is_cast_to_a_plain_string():
    data = np.zeros(2**31 + 8, np.uint8)  # Untouched pages take no memory.
    data[-3:] = list("雪".encode())
    offsets = np.array([0, len(data) - 3, len(data)])
    texts = pa.Array.from_buffers(pa.large_string(), 2, [None, pa.py_buffer(offsets), pa.py_buffer(data)])
    table = cast_to_schema(pa.table({"text": texts[1:]}), pa.schema({"text": pa.string()}))
    assert table["text"].to_pylist() == ["雪"]


def test_wide_table_is_not_subject_to_the_field_limit():
    wide_schema = pa.schema({f"column_{index}": pa.int64() for index in range(2 * MAX_FIELD_COUNT)})
    assert unify_schemas([(wide_schema.remove(1999), "a"), (wide_schema, "b")]) == wide_schema


def test_conflict_names_the_file_that_gave_the_field_its_type():
    types = {"a": pa.null(), "b": pa.int64(), "c": pa.string()}
    schemas = [(pa.schema({"links": pa.list_(pa.struct({"id": types[name]}))}), name) for name in types]
    with pytest.raises(InputError, match=r"^c: field `links\.id` is string, but int64 in b\."):
        unify_schemas(schemas)
