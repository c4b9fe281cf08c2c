"""Split documents into sentences.

A sentence ends at a line break, and after a run of terminators outside quotes and brackets, where
`sentence_rules` agrees. A bracket counts only if it is closed on its line and within `_MAX_QUOTE_BYTES`.
A delimiter here is a character that may be a terminator, a bracket or a line feed. Delimiters are found by
their bytes, without decoding the text.
"""

import numpy as np
import pyarrow as pa
from numba import int64, uint64

from corpusflow.jit.arrays import copy_bytes, find_bytes
from corpusflow.jit.decorators import inlined, kernel
from corpusflow.text.batch import TextBatch, Texts, make_text_batch, to_string_chunks
from corpusflow.text.char_table import (
    BREAK_CLASS_MASK,
    BREAK_CLASS_SHIFT,
    CHAR_ID_MASK,
    HIRAGANA,
    SPACE,
    load_char_table,
)
from corpusflow.text.sentence_rules import (
    CLOSING,
    COMMA,
    OPENING,
    PAIR_SHIFT,
    TERMINATOR,
    get_role,
    get_script,
    is_sentence_end,
    read_next,
    read_previous,
)
from corpusflow.text.utf8 import is_continuation_byte

SCHEMA = pa.schema([("row", pa.int64()), ("text", pa.string()), ("start", pa.int32()), ("end", pa.int32())])

_MAX_QUOTE_BYTES = 3000
_MAX_BRACKET_DEPTH = 16
_BLOCK_BYTES = 1 << 18
_LINE_FEED = ord("\n")


def split_sentences(texts: Texts) -> pa.Table:
    """Return a row for each sentence: its text's `row`, its `text`, and its `start` and `end` in code points.

    White space around a sentence is left out. A null or blank text gives one row, which is null or empty.
    """
    tables, chunk_start = [], 0
    for strings in to_string_chunks(texts):
        for block_start, block in make_text_batch(strings).iter_blocks(_BLOCK_BYTES):
            rows, sentences = find_sentences(block)
            data, offsets, starts, ends = _gather_sentences(block, rows, sentences)
            text = pa.StringArray.from_buffers(len(rows), pa.py_buffer(offsets), pa.py_buffer(data))
            table = pa.table([rows + block_start + chunk_start, text, starts, ends], SCHEMA)
            if strings.null_count:
                is_null = strings.is_null().take(rows + block_start).to_numpy(zero_copy_only=False)
                with_nulls = table.take(pa.array(np.arange(len(rows)), mask=is_null))
                table = with_nulls.set_column(0, "row", table["row"])
            tables.append(table)
        chunk_start += len(strings)
    return pa.concat_tables(tables) if tables else SCHEMA.empty_table()


def find_sentences(batch: TextBatch) -> tuple[np.ndarray, TextBatch]:
    """Return each sentence's row, as int64 (sentence_count,), and the sentences as spans of `batch.data`."""
    rows, starts, ends = _find_sentence_spans(batch.data, batch.starts, batch.ends, load_char_table())
    return rows, TextBatch(batch.data, starts, ends)


@kernel
def _find_sentence_spans(
    data: np.ndarray, row_starts: np.ndarray, row_ends: np.ndarray, table: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    # Every delimiter is ASCII, or in U+2000-207F, U+3002-303F or U+FF00-FF7F. This loop vectorises.
    is_delimiter = np.ones(len(data), np.uint8)
    for offset in range(len(data) - 2):
        first, second, third = data[uint64(offset)], data[uint64(offset + 1)], data[uint64(offset + 2)]
        is_ascii = (first == _LINE_FEED) | (first >= 0x21) & (first <= 0x2E)
        is_ascii |= (first == 0x3F) | (first == 0x5B) | (first == 0x5D)
        is_general = (first == 0xE2) & (second <= 0x81)
        is_cjk = (first == 0xE3) & (second == 0x80) & (third >= 0x82)
        is_full_width = (first == 0xEF) & (second & 0xFE == 0xBC)
        is_delimiter[uint64(offset)] = is_ascii | is_general | is_cjk | is_full_width
    delimiters = find_bytes(is_delimiter, 1)
    roles = np.empty(len(delimiters), np.uint16)
    for index, offset in enumerate(delimiters):
        roles[index] = get_role(read_next(data, int64(offset), len(data), table)[0])

    capacity = len(delimiters) + len(row_starts)
    rows, starts, ends = (
        np.empty(capacity, np.int64),
        np.empty(capacity, np.int64),
        np.empty(capacity, np.int64),
    )
    closing_indices, stack = np.empty(len(delimiters), np.int64), np.empty(_MAX_BRACKET_DEPTH, np.int64)
    sentence_ends = np.empty(len(delimiters) + 1, np.int64)
    count = end_index = 0
    for row in range(len(row_starts)):
        start, end, count_before_row = row_starts[row], row_ends[row], count
        start_index = end_index
        while start_index < len(delimiters) and delimiters[uint64(start_index)] < start:
            start_index += 1
        end_index = start_index
        while end_index < len(delimiters) and delimiters[uint64(end_index)] < end:
            end_index += 1
        row_delimiters, row_roles = delimiters[start_index:end_index], roles[start_index:end_index]
        _match_brackets(data, row_delimiters, row_roles, closing_indices, stack)
        end_count = _find_sentence_ends(
            data, start, end, row_delimiters, row_roles, closing_indices, table, sentence_ends
        )
        for index in range(end_count):
            rows[count] = row
            starts[count], ends[count] = _strip_spaces(data, start, sentence_ends[index], table)
            if starts[count] < ends[count]:
                count += 1
            start = sentence_ends[index]
        if count == count_before_row:  # A blank row keeps its place, as one empty sentence.
            starts[count] = ends[count] = row_starts[row]
            count += 1
    return rows[:count], starts[:count], ends[:count]


@inlined
def _match_brackets(
    data: np.ndarray,
    delimiters: np.ndarray,
    roles: np.ndarray,
    closing_indices: np.ndarray,
    stack: np.ndarray,
) -> None:
    """For each delimiter of a row, store the index of the one that closes it, or 0, in `closing_indices`."""
    depth = 0
    for index in range(len(delimiters)):
        role, matched_depth = roles[uint64(index)], 0
        closing_indices[uint64(index)] = 0
        if role & CLOSING:
            matched_depth = depth
            while matched_depth and roles[stack[matched_depth - 1]] >> PAIR_SHIFT != role >> PAIR_SHIFT:
                matched_depth -= 1
            if (
                matched_depth
                and delimiters[uint64(index)] - delimiters[stack[matched_depth - 1]] > _MAX_QUOTE_BYTES
            ):
                matched_depth = depth = 0
            if matched_depth:
                closing_indices[stack[matched_depth - 1]] = index
                depth = matched_depth - 1
        if role & OPENING and not matched_depth:
            depth %= _MAX_BRACKET_DEPTH
            stack[depth] = index
            depth += 1
        elif data[delimiters[uint64(index)]] == _LINE_FEED:
            depth = 0


@inlined
def _find_sentence_ends(
    data: np.ndarray,
    start: int,
    end: int,
    delimiters: np.ndarray,
    roles: np.ndarray,
    closing_indices: np.ndarray,
    table: np.ndarray,
    sentence_ends: np.ndarray,
) -> int:
    """Store the byte offsets at which the sentences of `data[start:end]` end, and return their count."""
    count = index = 0
    while index < len(delimiters):
        offset = int64(delimiters[uint64(index)])
        next_offset, is_end = offset + 1, False
        if closing_indices[uint64(index)]:
            # Skip the quotation. It ends a sentence if it is all of one, and no particle attaches to it.
            index = closing_indices[uint64(index)]
            closing_offset = int64(delimiters[uint64(index)])
            next_offset = read_next(data, closing_offset, end, table)[1]
            if get_role(read_previous(data, closing_offset, start, table)[0]) & TERMINATOR:
                following = read_next(data, next_offset, end, table)[0]
                is_attached = get_script(following) == HIRAGANA or get_role(following) & (COMMA | TERMINATOR)
                is_end = not is_attached and _strip_trailing_spaces(data, start, offset, table) == start
        elif roles[uint64(index)] & TERMINATOR:
            next_offset = read_next(data, offset, end, table)[1]
            following, following_end = read_next(data, next_offset, end, table)
            # Combining marks, and closing brackets that were never opened, stay with the terminator.
            while (
                following >> BREAK_CLASS_SHIFT & BREAK_CLASS_MASK
                or get_role(following) & (OPENING | CLOSING) == CLOSING
            ):
                next_offset = following_end
                following, following_end = read_next(data, next_offset, end, table)
            is_last_of_run = not get_role(following) & TERMINATOR
            is_end = is_last_of_run and is_sentence_end(data, offset, next_offset, start, end, table)
        else:
            is_end = data[uint64(offset)] == _LINE_FEED
        if is_end:
            sentence_ends[uint64(count)] = start = next_offset
            count += 1
        index += 1
    sentence_ends[uint64(count)] = end
    return count + 1


@inlined
def _strip_trailing_spaces(data: np.ndarray, start: int, end: int, table: np.ndarray) -> int:
    while True:
        entry, previous_start = read_previous(data, end, start, table)
        if entry & CHAR_ID_MASK != SPACE:
            return end
        end = previous_start


@inlined
def _strip_spaces(data: np.ndarray, start: int, end: int, table: np.ndarray) -> tuple[int, int]:
    while True:
        entry, next_start = read_next(data, start, end, table)
        if entry & CHAR_ID_MASK != SPACE:
            return start, _strip_trailing_spaces(data, start, end, table)
        start = next_start


@inlined
def _count_code_points(data: np.ndarray, start: int, end: int) -> np.int32:
    count = np.int32(0)
    for index in range(end - start):  # A sum in 32 bits, which vectorises.
        count = np.int32(count + (not is_continuation_byte(data[uint64(start + index)])))
    return count


@kernel
def _gather_sentences(
    batch: TextBatch, rows: np.ndarray, sentences: TextBatch
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return the sentences' Arrow data and offset buffers, and their starts and ends in code points."""
    data = batch.data
    output, output_offsets = np.empty(len(data), np.uint8), np.zeros(len(rows) + 1, np.int32)
    starts, ends = np.empty(len(rows), np.int32), np.empty(len(rows), np.int32)
    offset = code_point_count = 0
    for index, row in enumerate(rows):
        if index == 0 or row != rows[index - 1]:
            offset, code_point_count = batch.starts[row], 0
        start, end = sentences.starts[index], sentences.ends[index]
        code_point_count += _count_code_points(data, offset, start)
        starts[index] = code_point_count
        code_point_count += _count_code_points(data, start, end)
        ends[index] = code_point_count
        output_offsets[index + 1] = copy_bytes(output, int64(output_offsets[index]), data, start, end)
        offset = end
    return output, output_offsets, starts, ends
