"""Decode text into the arrays that models read, with one item for each grapheme cluster.

Models predict boundaries between graphemes, so no cluster can be split. A grapheme's char id is its first
character, with its width normalised and its marks composed where Unicode has one character for them. Other
marks are dropped, unless they are part of the spelling, as in Hindi or Thai: then the char id is a hash of
the cluster. Different clusters can therefore share a char id, and `get_identities` distinguishes them.
Each white-space character is a grapheme of its own.
"""

from typing import NamedTuple

import numpy as np
from numba import int64, uint64

from corpusflow.errors import InputError
from corpusflow.jit.decorators import inlined, kernel
from corpusflow.jit.intrinsics import load64
from corpusflow.text import char_table
from corpusflow.text.batch import TextBatch
from corpusflow.text.char_table import SCRIPT_MASK, SCRIPT_SHIFT, SLOW_PATH_MASK, load_char_table
from corpusflow.text.clusters import continues_cluster, is_voicing_mark, read_cluster
from corpusflow.text.utf8 import INVALID, decode_three_bytes, is_three_byte_sequence, read_code_point

ROW_PADDING = 4
"""The padding graphemes before and after each row. No model looks further, so rows are independent."""


class Graphemes(NamedTuple):
    """Decoded rows, end to end. `grapheme_count` here and elsewhere includes the padding."""

    char_ids: np.ndarray  # uint16 (grapheme_count,)
    scripts: np.ndarray  # uint8 (grapheme_count,), the constants of `char_table`
    byte_offsets: np.ndarray  # uint32 (grapheme_count,), the first byte. Padding has the previous row's end.
    row_offsets: np.ndarray  # int64 (row_count + 1,). Row r ends at row_offsets[r + 1] - ROW_PADDING.
    unnormalised_kana: np.ndarray  # uint32: indices of half-width or decomposed kana, then grapheme_count
    inexact_identities: np.ndarray  # uint32 (n, 2): the index and identity where a char id may be ambiguous
    invalid_offset: int  # the first byte that is not UTF-8, or -1


class InvalidTextError(InputError):
    """The text at index `row` has a `byte` that is not valid UTF-8."""

    def __init__(self, row: int, byte: int) -> None:
        super().__init__(row, byte)
        self.row, self.byte = row, byte

    def __str__(self) -> str:
        return f"Text {self.row + 1}: byte {self.byte:#04x} is not valid UTF-8."


def decode_batch(batch: TextBatch) -> Graphemes:
    """Decode `batch`, and raise InvalidTextError if it is not UTF-8."""
    graphemes: Graphemes = decode_graphemes(batch.data, batch.starts, batch.ends, load_char_table())
    validate_utf8(batch, graphemes)
    return graphemes


def validate_utf8(batch: TextBatch, graphemes: Graphemes, first_row: int = 0) -> None:
    """Raise InvalidTextError if decoding met an invalid byte. Rows are numbered from `first_row`."""
    if graphemes.invalid_offset >= 0:
        row = int(batch.ends.searchsorted(graphemes.invalid_offset, side="right"))
        raise InvalidTextError(first_row + row, int(batch.data[graphemes.invalid_offset]))


@kernel
def get_identities(graphemes: Graphemes) -> np.ndarray:
    """Return uint32 (grapheme_count,): equal only for clusters that differ in width, composition or style."""
    identities = graphemes.char_ids.astype(np.uint32)
    for index in range(len(graphemes.inexact_identities)):
        identities[graphemes.inexact_identities[index, 0]] = graphemes.inexact_identities[index, 1]
    return identities


@inlined
def _decode_three_byte_run(
    data: np.ndarray,
    offset: int,
    end: int,
    table: np.ndarray,
    char_ids: np.ndarray,
    scripts: np.ndarray,
    byte_offsets: np.ndarray,
    count: int,
) -> tuple[int, int]:
    """The fast path, for three-byte characters that are whole clusters, as nearly all of Japanese is.

    It appends graphemes from index `count` on, and returns the new `offset` and `count`.
    """
    limit = min(end - 2, len(data) - 7)
    while offset < limit:
        word = int64(load64(data, offset))
        code_point = decode_three_bytes(word)
        entry = table[uint64(code_point)]
        if not is_three_byte_sequence(word) or code_point < 0x800 or entry & SLOW_PATH_MASK:
            break
        char_ids[uint64(count)] = entry
        scripts[uint64(count)] = entry >> SCRIPT_SHIFT & SCRIPT_MASK
        byte_offsets[uint64(count)] = offset
        offset += 3
        count += 1
    return offset, count


@kernel
def decode_graphemes(data: np.ndarray, starts: np.ndarray, ends: np.ndarray, table: np.ndarray) -> Graphemes:
    """Decode rows of UTF-8. A row stops at its first invalid byte, which `invalid_offset` reports.

    Args:
        data: uint8 (byte_count,).
        starts: int64 (row_count,), each row's first byte.
        ends: int64 (row_count,), the byte after each row's last.
        table: The result of `load_char_table`.
    """
    capacity = len(data) + ROW_PADDING * (len(starts) + 1)
    char_ids = np.empty(capacity, np.uint16)
    scripts = np.empty(capacity, np.uint8)
    byte_offsets = np.empty(capacity, np.uint32)
    row_offsets = np.empty(len(starts) + 1, np.int64)
    unnormalised_kana = np.empty(len(data) // 3 + 1, np.uint32)
    inexact = np.empty((len(data) // 2, 2), np.uint32)
    count = end = kana_count = inexact_count = 0
    invalid_offset = -1
    for row in range(len(row_offsets)):
        for step in range(ROW_PADDING):
            char_ids[uint64(count + step)] = char_table.PADDING
            scripts[uint64(count + step)] = char_table.BLANK
            byte_offsets[uint64(count + step)] = end
        count += ROW_PADDING
        row_offsets[row] = count
        if row == len(starts):
            break
        offset, end, previous_entry = starts[row], ends[row], np.uint32(0)
        while offset < end:
            if not previous_entry & SLOW_PATH_MASK:
                offset, count = _decode_three_byte_run(
                    data, offset, end, table, char_ids, scripts, byte_offsets, count
                )
                if offset == end:
                    break
            code_point, length = read_code_point(data, offset, end)
            if code_point == INVALID:
                if invalid_offset < 0:
                    invalid_offset = offset
                end = offset
                break
            entry = table[uint64(code_point)]
            needs_slow_path = (entry | previous_entry) & SLOW_PATH_MASK
            previous_entry = entry
            if needs_slow_path:
                is_continuation = count > row_offsets[row] and continues_cluster(
                    data, int64(byte_offsets[count - 1]), offset, code_point, table
                )
                grapheme = count - 1 if is_continuation else count
                if entry & char_table.HALF_WIDTH_KANA or is_voicing_mark(code_point):
                    unnormalised_kana[kana_count] = grapheme
                    kana_count += 1
                is_listed = inexact_count > 0 and inexact[inexact_count - 1, 0] == grapheme
                if (is_continuation or entry & char_table.AMBIGUOUS_ID) and not is_listed:
                    inexact[inexact_count, 0] = grapheme
                    inexact_count += 1
                if is_continuation:
                    offset += length
                    continue
            char_ids[uint64(count)] = entry
            scripts[uint64(count)] = entry >> SCRIPT_SHIFT & SCRIPT_MASK
            byte_offsets[uint64(count)] = offset
            count += 1
            offset += length
    for index in range(inexact_count):
        grapheme = int64(inexact[index, 0])
        char_ids[grapheme], inexact[index, 1] = read_cluster(
            data, int64(byte_offsets[grapheme]), int64(byte_offsets[grapheme + 1]), table
        )
    unnormalised_kana[kana_count] = count
    return Graphemes(
        char_ids[:count],
        scripts[:count],
        byte_offsets[:count],
        row_offsets,
        unnormalised_kana[: kana_count + 1],
        inexact[:inexact_count],
        invalid_offset,
    )
