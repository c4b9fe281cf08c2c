"""Encode Arrow data as JSON, a column at a time, with no Python object for each token."""

import base64

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from corpusflow.formats.arrow_utils import concat_strings, get_string_bytes, replace_list_values
from corpusflow.formats.schemas import map_leaf_types

# The backslash comes first, or it would be escaped again inside the other escape sequences.
_SHORT_ESCAPES = {"\\": "\\\\", '"': '\\"', "\n": "\\n", "\r": "\\r", "\t": "\\t"}
# JSON allows these unescaped, but some readers treat them as line endings.
_UNICODE_LINE_BREAKS = "\x85\u2028\u2029"
_ESCAPES = _SHORT_ESCAPES | {
    character: f"\\u{ord(character):04x}"
    for character in [*map(chr, range(0x20)), *_UNICODE_LINE_BREAKS]
    if character not in _SHORT_ESCAPES
}
_MAX_ESCAPED_CHARACTER_BYTES = 3
# A JSON object can be many times the size of its row, and one string array holds at most 2 GB.
_BATCH_ROW_COUNT = 4096


def encode_json_lines(table: pa.Table) -> bytes:
    """Return one line for each row of `table`, holding a JSON object."""
    return b"".join(
        get_string_bytes(concat_strings(_encode_values(batch.to_struct_array()), "\n"))
        for batch in table.to_batches(max_chunksize=_BATCH_ROW_COUNT)
    )


def encode_json_objects(columns: dict[str, pa.Array]) -> pa.Array:
    """Return string (row_count,): a JSON object for each row of `columns`, which have equal lengths."""
    return _encode_values(pa.StructArray.from_arrays(list(columns.values()), list(columns)))


def get_json_schema(schema: pa.Schema) -> pa.Schema:
    """Return the schema with which to parse encoded rows. A type that JSON lacks becomes a string."""
    return pa.schema([(field.name, map_leaf_types(field.type, _get_json_type)) for field in schema])


def _get_json_type(data_type: pa.DataType) -> pa.DataType:
    if types.is_fixed_size_list(data_type):
        return pa.list_(map_leaf_types(data_type.value_type, _get_json_type))
    if types.is_map(data_type):
        return map_leaf_types(_get_entry_list_type(data_type), _get_json_type)
    if isinstance(data_type, pa.BaseExtensionType):
        return map_leaf_types(data_type.storage_type, _get_json_type)
    if types.is_floating(data_type):
        return pa.float64()
    return data_type if _is_json_literal(data_type) else pa.string()


def _is_json_literal(data_type: pa.DataType) -> bool:
    """Return whether Arrow's cast of this type to a string is already valid JSON."""
    return (
        types.is_null(data_type)
        or types.is_boolean(data_type)
        or types.is_integer(data_type)
        or types.is_decimal(data_type)
    )


def _get_entry_list_type(map_type: pa.MapType) -> pa.DataType:
    """Return list<struct<key, value>>, the form in which a map is written: its keys need not be strings."""
    return pa.list_(pa.struct([map_type.key_field, map_type.item_field]))


def _escape_strings(strings: pa.Array) -> pa.Array:
    """Apply `_ESCAPES` to a string array, running a replacement only for the characters that may occur."""
    data = np.frombuffer(get_string_bytes(strings), np.uint8)
    # In UTF-8, _UNICODE_LINE_BREAKS start with 0xC2 or 0xE2. Those two bytes differ only in the bit 0x20.
    may_start_escape = (data < 0x20) | (data == ord('"')) | (data == ord("\\")) | (data | 0x20 == 0xE2)
    candidate_offsets = np.flatnonzero(may_start_escape)[:, None] + np.arange(_MAX_ESCAPED_CHARACTER_BYTES)
    candidate_bytes = data.take(candidate_offsets, mode="clip").tobytes()
    for character, escape in _ESCAPES.items():
        if character.encode() in candidate_bytes:
            strings = pc.replace_substring(strings, character, escape)
    return strings


def _encode_values(array: pa.Array) -> pa.Array:
    """Return string (len(array),): the JSON of each value. No element of the result is null."""
    return _encode_non_null_values(array).fill_null("null")


def _encode_non_null_values(array: pa.Array) -> pa.Array:
    """Return string (len(array),): the JSON of each value, or null where that would be `null`."""
    data_type = array.type
    if isinstance(data_type, pa.BaseExtensionType):
        return _encode_non_null_values(array.storage)
    if types.is_map(data_type):
        return _encode_lists(array.cast(_get_entry_list_type(data_type)))
    if types.is_struct(data_type):
        return _encode_structs(array)
    if types.is_nested(data_type):
        return _encode_lists(array)
    if types.is_floating(data_type):
        return _encode_floats(array)
    if _is_json_literal(data_type):
        return array.cast(pa.string())
    if types.is_binary(data_type) or types.is_fixed_size_binary(data_type):
        blobs = array.to_pylist()
        array = pa.array([None if blob is None else base64.b64encode(blob) for blob in blobs], pa.binary())
    return concat_strings('"', _escape_strings(array.cast(pa.string())), '"')


def _encode_structs(structs: pa.StructArray) -> pa.Array:
    fragments: list[pa.Array | str] = []
    for field, values in zip(structs.type, structs.flatten(), strict=True):
        prefix = "," if fragments else "{"
        key = _escape_strings(pa.array([field.name]))[0].as_py()
        fragments += [f'{prefix}"{key}":', _encode_values(values)]
    return pc.if_else(structs.is_valid(), concat_strings(*fragments, "}"), None)


def _encode_lists(lists: pa.Array) -> pa.Array:
    values = lists.flatten()
    if values.type == pa.string() and not values.null_count:
        # Joining with `","` adds the quotes without making a quoted copy of every token.
        items = pc.binary_join(replace_list_values(lists, _escape_strings(values)), '","')
        return pc.if_else(pc.equal(pc.list_value_length(lists), 0), "[]", concat_strings('["', items, '"]'))
    return concat_strings("[", pc.binary_join(replace_list_values(lists, _encode_values(values)), ","), "]")


def _encode_floats(floats: pa.Array) -> pa.Array:
    """NaN and the infinities become null, since JSON has no syntax for them."""
    numbers = floats.cast(pa.float64())
    strings = pc.if_else(pc.is_finite(numbers), numbers, None).cast(pa.string())
    return pc.replace_substring_regex(strings, r"^(-?\d+)$", r"\1.0")  # Or it would be parsed as an integer.
