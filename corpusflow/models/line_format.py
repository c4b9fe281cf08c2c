"""Format per-token values as lines of text, where a value needs joining or escaping."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from corpusflow.formats.arrow_utils import encode_lines, format_tokens

_FIELD_SEPARATOR = "|"
# As in the factored text of Moses, so that splitting on `|` always gives one value per field. The ampersand
# is first, or it would escape the other escape.
_ESCAPES = {"&": "&amp;", _FIELD_SEPARATOR: "&#124;"}


def format_lines(columns: Sequence[pa.Array], *, row_offsets: pa.Array, morpheme_separator: str) -> bytes:
    """Return a line of UTF-8 for each row, in the format that `Annotator.lines` describes.

    Args:
        columns: For each field, (token_count,) strings, int32 offsets or lists of morphemes.
        row_offsets: int32 (row_count + 1,), the index of each row's first token.
        morpheme_separator: The text between the morphemes of a token.
    """
    formatted_columns = []
    for column in columns:
        values = column.cast(pa.string()) if pa.types.is_integer(column.type) else column
        rows = pa.ListArray.from_arrays(row_offsets, values)
        formatted_columns.append(format_tokens(rows, morpheme_separator))
    if len(formatted_columns) == 1:
        return encode_lines(formatted_columns[0])
    escaped_columns = [_escape_values(rows.flatten()) for rows in formatted_columns]
    tokens = pc.binary_join_element_wise(*escaped_columns, _FIELD_SEPARATOR)
    return encode_lines(pa.ListArray.from_arrays(row_offsets, tokens))


def _escape_values(values: pa.Array) -> pa.Array:
    for character, escape in _ESCAPES.items():
        values = pc.replace_substring(values, character, escape)
    return values
