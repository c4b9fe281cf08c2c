"""Byte-pair encoding. subword-nmt learns the codes, and a kernel applies them with the same result."""

import contextlib
import io
from collections.abc import Iterable
from typing import Self

import numpy as np
import pyarrow as pa
from numba import uint64

from corpusflow.errors import InputError
from corpusflow.jit.decorators import inlined, kernel
from corpusflow.storage.files import read_bytes
from corpusflow.storage.uris import redact_location
from corpusflow.text.batch import make_text_batch
from corpusflow.text.utf8 import read_code_point

# What follows every subword but the last of its word.
SUBWORD_SEPARATOR = "@@"
_AT_SIGN, _SPACE = b"@ "
# Output bytes for each input byte at most: the byte itself, then `@@ `.
_MAX_EXPANSION = 4

# A file of codes has this header, then one merge to a line: two symbols, highest priority first. A symbol
# that ends a word has the suffix `</w>`.
_CODES_HEADER = "#version: 0.2"
_END_OF_WORD = "</w>"

_CODE_POINT_COUNT = 0x110000
_UNKNOWN_SYMBOL = -1  # The id of a character that occurs in no merge.
_NO_RANK = 2**31 - 1

# The merges are in an open-addressing hash table. A key is `left_symbol_id << 32 | right_symbol_id`.
_EMPTY_SLOT = -1
_MIN_SLOTS_PER_MERGE = 4
_FIBONACCI_MULTIPLIER = 0x9E3779B97F4A7C15  # 2**64 over the golden ratio.
# The columns of a table of values: the merge's index in the file, and the id of the symbol that it makes.
_RANK, _MERGED_SYMBOL = 0, 1


def learn_bpe_codes(counts: Iterable[tuple[str, int]], merge_count: int) -> bytes:
    """Return a subword-nmt file of codes, with up to `merge_count` merges, from (word, count) pairs.

    Raises:
        InputError: No word has two characters.
    """
    from subword_nmt.learn_bpe import learn_bpe

    vocabulary_lines = [f"{word} {count}" for word, count in counts if len(word) > 1]
    if not vocabulary_lines:
        raise InputError("BPE cannot be learnt: no word has two characters.")
    codes = io.StringIO()
    with contextlib.redirect_stderr(io.StringIO()):  # subword-nmt draws its own progress bar.
        learn_bpe(vocabulary_lines, codes, merge_count, is_dict=True)
    return codes.getvalue().encode()


class BpeEncoder:
    """Splits words into subwords, exactly as `subword-nmt apply-bpe` does.

    Args:
        codes: The content of a subword-nmt file of codes.
        name: What to call that file in an error message.

    Raises:
        InputError: `codes` is malformed.
    """

    def __init__(self, codes: bytes, name: str):
        symbol_ids: dict[str, int] = {}
        merges: dict[int, tuple[int, int]] = {}
        for rank, (left, right) in enumerate(_parse_codes(codes, name)):
            left_id, right_id, merged_id = (
                symbol_ids.setdefault(symbol, len(symbol_ids)) for symbol in (left, right, left + right)
            )
            merges.setdefault(left_id << 32 | right_id, (rank, merged_id))  # The first duplicate wins.

        self._character_symbols = np.full((2, _CODE_POINT_COUNT), _UNKNOWN_SYMBOL, np.int32)
        for symbol, symbol_id in symbol_ids.items():
            if len(symbol) == 1:
                self._character_symbols[0, ord(symbol)] = symbol_id
            elif symbol[1:] == _END_OF_WORD:
                self._character_symbols[1, ord(symbol[0])] = symbol_id

        slot_count = 1 << (_MIN_SLOTS_PER_MERGE * len(merges)).bit_length()
        self._table_keys = np.full(slot_count, _EMPTY_SLOT, np.int64)
        self._table_values = np.zeros((slot_count, 2), np.int32)
        keys = np.array(list(merges), np.int64)
        values = np.array(list(merges.values()), np.int32).reshape(-1, 2)
        _insert_merges(self._table_keys, self._table_values, keys, values)

    @classmethod
    def read(cls, location: str) -> Self:
        """Return an encoder for the file of codes at a path or URI."""
        return cls(read_bytes(location), redact_location(location))

    def split_words(self, words: pa.Array) -> pa.Array:
        """Return string (word_count,): each of `words` with `@@ ` between its subwords."""
        data, starts, ends = make_text_batch(words)
        output, offsets = _split_words(
            data, starts, ends, self._character_symbols, self._table_keys, self._table_values
        )
        return pa.StringArray.from_buffers(len(words), pa.py_buffer(offsets), pa.py_buffer(output))


def _parse_codes(codes: bytes, name: str) -> list[tuple[str, str]]:
    """Return the (left, right) symbols of each merge."""
    header, *lines = codes.decode("utf-8-sig", "replace").rstrip("\r\n").split("\n")
    if header.strip() != _CODES_HEADER:
        raise InputError(f"{name} is not a file of subword-nmt codes: it must start with `{_CODES_HEADER}`.")
    pairs = []
    for line_number, line in enumerate(lines, 2):
        symbols = line.strip("\r ").split(" ")
        if len(symbols) != 2:
            raise InputError(f"{name}, line {line_number}: expected two symbols, separated by a space.")
        pairs.append((symbols[0], symbols[1]))
    return pairs


@inlined
def _find_slot(table_keys: np.ndarray, key: int) -> np.uint64:
    """Return the slot of int64 (slot_count,) `table_keys` that holds `key`, or the empty one that would."""
    slot_mask = uint64(len(table_keys) - 1)
    # The top 28 bits of the product are the best mixed.
    slot = (uint64(key) * uint64(_FIBONACCI_MULTIPLIER)) >> uint64(36) & slot_mask
    while table_keys[slot] != key and table_keys[slot] != _EMPTY_SLOT:
        slot = (slot + uint64(1)) & slot_mask
    return slot


@kernel
def _insert_merges(
    table_keys: np.ndarray, table_values: np.ndarray, keys: np.ndarray, values: np.ndarray
) -> None:
    """Fill the hash table.

    Args:
        table_keys: int64 (slot_count,), a power of two long and all _EMPTY_SLOT.
        table_values: int32 (slot_count, 2).
        keys: int64 (merge_count,), all distinct.
        values: int32 (merge_count, 2), with the columns _RANK and _MERGED_SYMBOL.
    """
    for index in range(len(keys)):
        slot = _find_slot(table_keys, keys[index])
        table_keys[slot] = keys[index]
        table_values[slot, _RANK] = values[index, _RANK]
        table_values[slot, _MERGED_SYMBOL] = values[index, _MERGED_SYMBOL]


@inlined
def _apply_merges(
    symbols: np.ndarray, symbol_ends: np.ndarray, count: int, table_keys: np.ndarray, table_values: np.ndarray
) -> int:
    """In one word, merge every occurrence of the lowest-ranked pair, until no pair has a rank.

    Args:
        symbols: int64. The first `count` are the word's symbol ids. Updated in place.
        symbol_ends: int64, the byte offset at which each symbol ends. Updated in place.
        count: The number of symbols.
        table_keys: int64 (slot_count,), as `_insert_merges` filled it.
        table_values: int32 (slot_count, 2), likewise.

    Returns:
        The number of symbols that remain.
    """
    while True:
        best_rank, left, right, merged = _NO_RANK, 0, 0, 0
        for index in range(count - 1):
            if min(symbols[index], symbols[index + 1]) != _UNKNOWN_SYMBOL:
                slot = _find_slot(table_keys, symbols[index] << 32 | symbols[index + 1])
                if table_keys[slot] != _EMPTY_SLOT and table_values[slot, _RANK] < best_rank:
                    best_rank, merged = table_values[slot, _RANK], table_values[slot, _MERGED_SYMBOL]
                    left, right = symbols[index], symbols[index + 1]
        if best_rank == _NO_RANK:
            return count
        read_index = write_index = 0
        while read_index < count:
            if read_index + 1 < count and symbols[read_index] == left and symbols[read_index + 1] == right:
                symbols[write_index] = merged
                read_index += 1
            else:
                symbols[write_index] = symbols[read_index]
            symbol_ends[write_index] = symbol_ends[read_index]
            read_index += 1
            write_index += 1
        count = write_index


@kernel
def _split_words(
    data: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    character_symbols: np.ndarray,
    table_keys: np.ndarray,
    table_values: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Insert `@@ ` between the subwords of each word.

    Args:
        data: uint8, the UTF-8 of the words.
        starts: int64 (word_count,), the offset in `data` at which each word starts.
        ends: int64 (word_count,), the offset at which it ends.
        character_symbols: int32 (2, _CODE_POINT_COUNT), each character's symbol id: in row 0 inside a word,
            and in row 1 at its end.
        table_keys: int64 (slot_count,), as `_insert_merges` filled it.
        table_values: int32 (slot_count, 2), likewise.

    Returns:
        The result's uint8 data and its int32 (word_count + 1,) offsets.
    """
    max_word_bytes = 0
    for word in range(len(starts)):
        max_word_bytes = max(max_word_bytes, ends[word] - starts[word])
    symbols = np.empty(max_word_bytes, np.int64)
    symbol_ends = np.empty(max_word_bytes, np.int64)
    output = np.empty(_MAX_EXPANSION * len(data), np.uint8)
    output_offsets = np.zeros(len(starts) + 1, np.int32)
    size = 0
    for word in range(len(starts)):
        offset, symbol_count = starts[word], 0
        while offset < ends[word]:
            code_point, byte_count = read_code_point(data, offset, ends[word])
            offset += byte_count
            if 0 <= code_point < _CODE_POINT_COUNT:
                symbols[symbol_count] = character_symbols[1 if offset == ends[word] else 0, code_point]
            else:
                symbols[symbol_count] = _UNKNOWN_SYMBOL
            symbol_ends[symbol_count] = offset
            symbol_count += 1
        offset = starts[word]
        for index in range(_apply_merges(symbols, symbol_ends, symbol_count, table_keys, table_values)):
            if index > 0:
                output[size], output[size + 1], output[size + 2] = _AT_SIGN, _AT_SIGN, _SPACE
                size += 3
            while offset < symbol_ends[index]:
                output[size] = data[offset]
                size += 1
                offset += 1
        output_offsets[word + 1] = size
    return output[:size], output_offsets
