"""Operations on Arrow arrays of strings and of lists. None creates a Python object for each token."""

from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

ArrowColumn: TypeAlias = pa.Array | pa.ChunkedArray


def combine_chunks(values: ArrowColumn) -> pa.Array:
    """Return `values` as one contiguous array."""
    return values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values


def concat_strings(*parts: pa.Array | str) -> pa.Array:
    """Concatenate string arrays of equal length, and constants, row by row. A null part gives a null row."""
    return pc.binary_join_element_wise(*parts, "")


def get_string_bytes(strings: pa.Array) -> bytes:
    """Return the concatenated UTF-8 of a `string` array. A null element must span no bytes."""
    if len(strings) == 0:
        return b""
    _, offset_buffer, data_buffer = strings.buffers()
    offsets = memoryview(offset_buffer).cast("i")
    start, end = offsets[strings.offset], offsets[strings.offset + len(strings)]
    return data_buffer[start:end].to_pybytes() if end > start else b""


def get_list_lengths(lists: ArrowColumn) -> np.ndarray:
    """Return int32 (row_count,): the length of each list, and 0 for a null one."""
    return pc.list_value_length(lists).fill_null(0).to_numpy()


def get_list_offsets(lists: ArrowColumn) -> np.ndarray:
    """Return int64 (row_count + 1,): each list's offset in the flattened values, starting at 0."""
    return np.append(0, get_list_lengths(lists).cumsum())


def replace_list_values(lists: pa.Array, values: pa.Array) -> pa.ListArray:
    """Return lists with the lengths and nulls of `lists`, holding `values` in place of `lists.flatten()`."""
    offsets = pa.array(get_list_offsets(lists), pa.int32())
    return pa.ListArray.from_arrays(offsets, values, mask=lists.is_null())


def flatten_inner_lists(lists: ArrowColumn) -> pa.ListArray:
    """Convert list<list<T>> to list<T>, by concatenating the inner lists of each row."""
    lists = combine_chunks(lists)
    offsets = lists.values.offsets.take(lists.offsets)
    return pa.ListArray.from_arrays(offsets, lists.values.values, mask=lists.is_null())


def split_on_whitespace(texts: ArrowColumn) -> pa.ListArray:
    """Convert string to list<string> as `str.split()` would. A null row stays null."""
    splits = pc.utf8_split_whitespace(combine_chunks(texts))
    # Unlike Python, Arrow keeps an empty string for leading and trailing white space.
    is_word = pc.not_equal(splits.flatten(), "")
    preceding_word_counts = np.append(0, is_word.to_numpy(zero_copy_only=False).cumsum())
    offsets = pa.array(preceding_word_counts[get_list_offsets(splits)], pa.int32())
    return pa.ListArray.from_arrays(offsets, splits.flatten().filter(is_word), mask=splits.is_null())


def format_tokens(lists: ArrowColumn, separator: str) -> pa.ListArray:
    """Return list<string> (row_count,): tokens as a line of text spells them.

    Args:
        lists: list<string>, in which a space inside a token becomes `_`; or list<list<string>>, the
            morphemes of each token.
        separator: The string between the morphemes of a token.
    """
    lists = combine_chunks(lists)
    values = lists.flatten()
    if pa.types.is_list(values.type):
        return replace_list_values(lists, pc.binary_join(values, separator))
    if b" " in get_string_bytes(values):
        return replace_list_values(lists, pc.replace_substring(values, " ", "_"))
    return lists


def join_with_spaces(lists: ArrowColumn) -> pa.Array:
    """Convert list<string> to string, with spaces between the items. A null row becomes an empty string."""
    return combine_chunks(pc.binary_join(lists, " ").fill_null(""))


def encode_lines(lists: ArrowColumn) -> bytes:
    """Return one line of UTF-8 for each row of list<string>, with spaces between the items."""
    return get_string_bytes(concat_strings(join_with_spaces(lists), "\n"))
