"""Convert well-formed JSON Lines to an Arrow table without altering any value.

Arrow's parser does the work, but it cannot parse a row over 1,000,000 bytes. Such rows are parsed by
Python's `json` and converted with the same typing rules.
"""

import itertools
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json
from pyarrow import types
from pydantic_core import from_json

from corpusflow.errors import InputError
from corpusflow.formats.arrow_utils import combine_chunks
from corpusflow.formats.schemas import (
    FieldPath,
    cast_to_schema,
    concat_tables,
    find_type_conflict,
    format_field_path,
    iter_leaf_arrays,
    map_leaf_types,
    normalise_schema,
)

# Safely below the batch size of simdjson, which Arrow does not let a caller raise.
_MAX_ARROW_ROW_BYTES = 900_000
# The type of integers over int64. Unlike uint64, it also holds the field's negative values in other chunks.
_WIDE_INTEGER = pa.decimal128(38, 0)
# float64 holds every integer of smaller magnitude exactly.
_MAX_EXACT_INTEGER = 2**53
_INT64_MIN, _INT64_MAX, _UINT64_MAX = -(2**63), 2**63 - 1, 2**64 - 1

_FIRST_ROW = re.compile(rb"\s*.*")
_ARROW_TYPE_CONFLICT = re.compile(r"Column\(/(.*)\) changed from (\w+) to (\w+)", re.DOTALL)
_JSON_TYPE_NAMES = {dict: "object", list: "array", str: "string", bool: "boolean", int: "number"}


class _Block(NamedTuple):
    """Either consecutive rows that Arrow can parse, or a single row that is too large for it."""

    data: bytes
    is_large_row: bool


def read_json(data: bytes, schema: pa.Schema) -> pa.Table:
    """Parse JSON Lines of a known schema. Fields that `schema` lacks are inferred and follow its own.

    Raises:
        pa.ArrowInvalid: The data is not JSON Lines, or does not match `schema`, as when an integer would be
            rounded to float64.
    """
    tables = [
        _parse_large_row(block.data, schema) if block.is_large_row else _parse_with_arrow(block.data, schema)
        for block in _split_blocks(data)
    ]
    table = pa.concat_tables(tables, promote_options="permissive") if len(tables) > 1 else tables[0]
    for path, _ in _find_large_floats(table):
        if (rounded_integer := _find_rounded_integer(data, path)) is not None:
            raise _make_rounding_error(path, rounded_integer)
    return table


def infer_table(data: bytes) -> pa.Table:
    """Parse JSON Lines and infer the schema. Dates stay text, and no integer is rounded.

    Raises:
        pa.ArrowInvalid: The rows cannot form one table. The message gives the cause but no row number.
    """
    tables: list[pa.Table] = []
    for block in _split_blocks(data):
        table = (
            _parse_large_row(block.data, pa.schema([])) if block.is_large_row else _infer_block(block.data)
        )
        for earlier_table in tables:
            if conflict := find_type_conflict(table.schema, earlier_table.schema):
                raise _make_conflict_error(conflict.path, conflict.other_type, conflict.type)
        tables.append(table)
    try:
        table = concat_tables([(table, "") for table in tables]) if len(tables) > 1 else tables[0]
    except InputError as error:
        raise pa.ArrowInvalid(str(error).removeprefix(": ")) from None
    return cast_to_schema(table, normalise_schema(table.schema))


def iter_values(value: Any, path: FieldPath) -> Iterator[Any]:
    """Yield the values at `path` in a parsed JSON value, descending into every element of a list."""
    if not path:
        yield value
    elif isinstance(value, list):
        for element in value:
            yield from iter_values(element, path)
    elif isinstance(value, dict) and path[0] in value:
        yield from iter_values(value[path[0]], path[1:])


def _split_blocks(data: bytes) -> Iterator[_Block]:
    """Split `data` around its large rows. Without any, it is a single block, and is not copied."""
    block_start = position = 0
    while len(data) - position > _MAX_ARROW_ROW_BYTES:
        line_feed = data.rfind(b"\n", position, position + _MAX_ARROW_ROW_BYTES)
        if line_feed >= 0:
            position = line_feed + 1
            continue
        if (rows := data[block_start:position]).strip():
            yield _Block(data=rows, is_large_row=False)
        row_end = data.find(b"\n", position) + 1 or len(data)
        if (row := data[position:row_end]).strip():
            yield _Block(data=row, is_large_row=True)
        block_start = position = row_end
    if block_start == 0 or data[block_start:].strip():
        yield _Block(data=data[block_start:], is_large_row=False)


def _make_conflict_error(path: FieldPath, first_type: object, second_type: object) -> pa.ArrowInvalid:
    return pa.ArrowInvalid(f"field `{format_field_path(path)}` changed from {first_type} to {second_type}")


def _make_rounding_error(path: FieldPath, value: int) -> pa.ArrowInvalid:
    return pa.ArrowInvalid(
        f"field `{format_field_path(path)}` has both floats and the integer {value}, "
        "which float64 would round"
    )


def _parse_with_arrow(data: bytes, schema: pa.Schema | None = None) -> pa.Table:
    read_options = pyarrow.json.ReadOptions(use_threads=False, block_size=len(data) + 1)
    try:
        return pyarrow.json.read_json(pa.BufferReader(data), read_options, pyarrow.json.ParseOptions(schema))
    except pa.ArrowException as error:
        if conflict := _ARROW_TYPE_CONFLICT.search(str(error)):
            path = tuple(name for name in conflict[1].split("/") if name != "[]")
            raise _make_conflict_error(path, conflict[2], conflict[3]) from None
        raise pa.ArrowInvalid(re.sub(r" in row \d+$", "", str(error))) from None


def _infer_block(data: bytes) -> pa.Table:
    """Parse with Arrow, and again wherever it inferred a timestamp from text or rounded an integer."""
    first_row_schema = _parse_with_arrow(next(_FIRST_ROW.finditer(data))[0]).schema
    # The first row shows most date-like fields, which saves a second parse.
    date_fields = [(field.name, pa.string()) for field in first_row_schema if types.is_timestamp(field.type)]
    table = _parse_with_arrow(data, pa.schema(date_fields))
    column_order = list(dict.fromkeys([*first_row_schema.names, *table.schema.names]))

    schema = pa.schema(
        [(field.name, map_leaf_types(field.type, _replace_timestamp)) for field in table.schema]
    )
    if schema != table.schema:
        table = _parse_with_arrow(data, schema)
    return _restore_integers(data, table).select(column_order)


def _replace_timestamp(data_type: pa.DataType) -> pa.DataType:
    return pa.string() if types.is_timestamp(data_type) else data_type


def _restore_integers(data: bytes, table: pa.Table) -> pa.Table:
    """Parse as `_WIDE_INTEGER` each float64 field of `table` in which Arrow may have rounded an integer.

    Arrow infers float64 for a field with an integer over int64, or with both integers and floats.
    """
    for path, values in _find_large_floats(table):
        is_integral = bool((values == np.floor(values)).all()) and np.abs(values).max() <= 2.0**64
        # Over int64, whole numbers are taken for unsigned integers without the slow search.
        is_unsigned = is_integral and values.max() >= 2.0**63
        rounded_integer = None if is_unsigned else _find_rounded_integer(data, path)
        if is_unsigned or (is_integral and rounded_integer is not None):
            with suppress(pa.ArrowInvalid):  # A large value had a fraction that float64 lost.
                table = _parse_with_arrow(data, pa.schema(_widen_field(pa.struct(table.schema), path)))
                continue
            rounded_integer = _find_rounded_integer(data, path)
        if rounded_integer is not None:
            raise _make_rounding_error(path, rounded_integer)
    return table


def _find_large_floats(table: pa.Table) -> list[tuple[FieldPath, np.ndarray]]:
    """Return the path and the non-null float64 values of each field that could hold a rounded integer."""
    large_floats = []
    for name, column in zip(table.schema.names, table.columns, strict=True):
        if not any(types.is_floating(leaf.type) for _, leaf in iter_leaf_arrays(pa.nulls(0, column.type))):
            continue
        for path, leaf in iter_leaf_arrays(combine_chunks(column), (name,)):
            if types.is_floating(leaf.type) and (pc.max(pc.abs(leaf)).as_py() or 0) >= _MAX_EXACT_INTEGER:
                values = leaf.drop_null().to_numpy()
                magnitudes = np.abs(values)
                # Arrow refuses an integer over 64 bits, so a larger value was written as a float.
                if ((magnitudes >= _MAX_EXACT_INTEGER) & (magnitudes <= 2.0**64)).any():
                    large_floats.append((path, values))
    return large_floats


def _find_rounded_integer(data: bytes, path: FieldPath) -> int | None:
    """Return the first integer at `path` that float64 cannot represent."""
    for line in filter(bytes.strip, data.split(b"\n")):
        try:
            stack = list(iter_values(from_json(line), path))
        except ValueError as error:
            raise pa.ArrowInvalid(f"not valid JSON: {error}") from None
        while stack:
            value = stack.pop()
            if isinstance(value, list):
                stack.extend(value)
            elif isinstance(value, int) and float(value) != value:
                return value
    return None


def _widen_field(data_type: pa.DataType, path: FieldPath) -> pa.DataType:
    """Return `data_type` with `_WIDE_INTEGER` for the leaf at `path`."""
    if types.is_list(data_type):
        return pa.list_(_widen_field(data_type.value_type, path))
    if not path:
        return _WIDE_INTEGER
    return pa.struct(
        field.with_type(_widen_field(field.type, path[1:])) if field.name == path[0] else field
        for field in data_type
    )


def _parse_large_row(line: bytes, schema: pa.Schema) -> pa.Table:
    """Parse one row in Python, with the types of `schema` for the fields that it has."""
    try:
        # A `Decimal` keeps every digit until the type of its field is known.
        row = json.loads(line.decode(), parse_float=Decimal, object_pairs_hook=_build_object)
        if not isinstance(row, dict):
            raise ValueError("not a JSON object")
        return pa.Table.from_struct_array(_build_array([row], pa.struct(schema), ()))
    except (ValueError, RecursionError, pa.ArrowException) as error:
        raise pa.ArrowInvalid(str(error)) from None


def _build_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for key, value in pairs:
        if key in members:
            raise ValueError(f"the key `{key}` was specified twice")
        members[key] = value
    return members


def _build_array(values: list[Any], data_type: pa.DataType | None, path: FieldPath) -> pa.Array:
    """Convert the parsed values of the field at `path` to `data_type`, which is inferred if it is None."""
    value_types = dict.fromkeys(map(type, values))
    value_types.pop(type(None), None)
    type_names = list(dict.fromkeys(_JSON_TYPE_NAMES.get(value_type, "number") for value_type in value_types))
    if not type_names:
        return pa.nulls(len(values), data_type)
    if len(type_names) > 1:
        raise _make_conflict_error(path, type_names[0], type_names[1])
    if data_type == pa.null():
        data_type = None

    if type_names == ["number"]:
        return _build_number_array(values, data_type, path)
    if type_names not in (["object"], ["array"]):
        return pa.array(values, data_type)

    is_null = pa.array([value is None for value in values], pa.bool_())
    if type_names == ["array"]:
        if data_type is not None and not types.is_list(data_type):
            raise _make_conflict_error(path, data_type, "array")
        lists = [value or [] for value in values]
        offsets = pa.array([0, *itertools.accumulate(map(len, lists))], pa.int32())
        element_type = None if data_type is None else data_type.value_type
        elements = _build_array(list(itertools.chain.from_iterable(lists)), element_type, path)
        return pa.ListArray.from_arrays(offsets, elements, mask=is_null)

    if data_type is not None and not types.is_struct(data_type):
        raise _make_conflict_error(path, data_type, "object")
    objects = [value or {} for value in values]
    field_types = {} if data_type is None else {field.name: field.type for field in data_type}
    keys = list(dict.fromkeys(itertools.chain(field_types, *objects)))
    if not keys:
        return pa.array(values, pa.struct([]))
    children = [
        _build_array([members.get(key) for members in objects], field_types.get(key), (*path, key))
        for key in keys
    ]
    return pa.StructArray.from_arrays(children, names=keys, mask=is_null)


def _build_number_array(values: list[Any], data_type: pa.DataType | None, path: FieldPath) -> pa.Array:
    """Convert integers, `Decimal`s and nulls to `data_type`, or to the type that `_infer_block` gives."""
    if data_type is not None:
        return pa.array([None if value is None else str(value) for value in values]).cast(data_type)
    integers = [value for value in values if isinstance(value, int)]
    if integers and (min(integers) < _INT64_MIN or max(integers) > _UINT64_MAX):
        raise ValueError(f"field `{format_field_path(path)}` has an integer that does not fit in 64 bits")
    if len(integers) + values.count(None) == len(values):
        return pa.array(values, _WIDE_INTEGER if max(integers) > _INT64_MAX else pa.int64())
    for integer in integers:
        if float(integer) != integer:
            raise _make_rounding_error(path, integer)
    floats = pa.array([None if value is None else float(value) for value in values], pa.float64())
    if pc.is_finite(floats).false_count:
        raise ValueError(f"field `{format_field_path(path)}` has a number that is not finite as a float64")
    return floats
