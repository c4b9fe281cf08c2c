"""Dictionary-encode lists of tokens.

Arrow's general-purpose hashing takes as long as the compiled model itself, so this is an open-addressing
hash table that is specialised for short strings.
"""

import numpy as np
import pyarrow as pa
from numba import uint64

from corpusflow.formats.arrow_utils import replace_list_values
from corpusflow.jit.decorators import inlined, kernel
from corpusflow.jit.intrinsics import load64

# The table is at most half full. If the tokens do not fit, encoding restarts with a larger one.
_INITIAL_SLOT_COUNT = 1 << 19
_GROWTH_FACTOR = 4
_TABLE_FULL = -1

# A key is two uint64 words, `low` and `high`.
# - A token of up to 15 bytes is its own key: bytes 0-7 in `low` and bytes 8-14 in `high`, little-endian and
#   zero-padded, with its length in the top byte of `high`.
# - A longer token has a hash in `low`, and in `high` its length with _LONG_TOKEN_TAG in the top byte. Equal
#   keys then still need a comparison of the bytes.
_KEY_BYTES = 16
_MAX_INLINE_BYTES = 15
_TOP_BYTE_SHIFT = 56
_LONG_TOKEN_TAG = 0xFF
# By token length, the bits of each word that hold the token.
_LOW_MASKS = np.array([(1 << 8 * min(size, 8)) - 1 for size in range(_KEY_BYTES)], np.uint64)
_HIGH_MASKS = np.array([(1 << 8 * max(size - 8, 0)) - 1 for size in range(_KEY_BYTES)], np.uint64)

_FNV_PRIME = 0x100000001B3
# Odd multipliers that mix a key into a slot index: a prime from xxHash, and 2**64 over the golden ratio.
_HIGH_WORD_MULTIPLIER = 0xC2B2AE3D27D4EB4F
_FIBONACCI_MULTIPLIER = 0x9E3779B97F4A7C15


def dictionary_encode_lists(lists: pa.ListArray) -> pa.ListArray:
    """Convert list<string> to list<dictionary<int32, string>>, with words in order of first occurrence.

    A row may be null, but a string may not.
    """
    tokens = lists.flatten()
    _, offset_buffer, data_buffer = tokens.buffers()
    all_offsets = np.frombuffer(offset_buffer or bytes(4), np.int32)
    offsets = all_offsets[tokens.offset : tokens.offset + len(tokens) + 1]
    data = np.frombuffer(data_buffer or b"", np.uint8)
    # numba would compile the kernel once for writable arrays and again for read-only ones.
    offsets.flags.writeable = data.flags.writeable = False

    indices = np.empty(len(tokens), np.int32)
    slot_count = _INITIAL_SLOT_COUNT
    while True:
        hash_table = np.zeros(slot_count, np.int32)
        keys = np.empty((slot_count // 2, 2), np.uint64)
        first_occurrences = np.empty(slot_count // 2, np.int32)
        word_count = _encode_tokens(data, offsets, hash_table, keys, first_occurrences, indices)
        if word_count != _TABLE_FULL:
            break
        slot_count *= _GROWTH_FACTOR
    dictionary = tokens.take(first_occurrences[:word_count])
    return replace_list_values(lists, pa.DictionaryArray.from_arrays(indices, dictionary, safe=False))


@inlined
def _compute_key(data: np.ndarray, start: int, size: int) -> tuple[np.uint64, np.uint64]:
    """Return the key (low, high) of the token `data[start : start + size]`. `data` is uint8."""
    if size <= _MAX_INLINE_BYTES and start + _KEY_BYTES <= len(data):
        high = load64(data, start + 8) & _HIGH_MASKS[uint64(size)]
        low = load64(data, start) & _LOW_MASKS[uint64(size)]
        return low, high | uint64(size) << uint64(_TOP_BYTE_SHIFT)
    # A long token, or a short one so near the end of `data` that two 8-byte loads would overrun it.
    low = high = uint64(0)
    for index in range(size):
        byte = uint64(data[uint64(start + index)])
        if size > _MAX_INLINE_BYTES:
            low = (low ^ byte) * uint64(_FNV_PRIME)
        elif index < 8:
            low |= byte << uint64(8 * index)
        else:
            high |= byte << uint64(8 * (index - 8))
    if size <= _MAX_INLINE_BYTES:
        return low, high | uint64(size) << uint64(_TOP_BYTE_SHIFT)
    return low, uint64(size) | uint64(_LONG_TOKEN_TAG) << uint64(_TOP_BYTE_SHIFT)


@inlined
def _are_bytes_equal(data: np.ndarray, first_start: int, second_start: int, size: int) -> bool:
    """Return whether the uint8 array `data` has the same `size` bytes at two offsets."""
    index = 0
    while index < size and data[uint64(first_start + index)] == data[uint64(second_start + index)]:
        index += 1
    return index == size


@kernel
def _encode_tokens(
    data: np.ndarray,
    offsets: np.ndarray,
    hash_table: np.ndarray,
    keys: np.ndarray,
    first_occurrences: np.ndarray,
    indices: np.ndarray,
) -> int:
    """Give each distinct token a word index, using linear probing.

    Args:
        data: uint8, the bytes of the tokens.
        offsets: int32 (token_count + 1,), offsets into `data`.
        hash_table: int32 (slot_count,), a power of two long and all zero. Receives word indices plus one.
        keys: uint64 (capacity, 2). Receives the key of each word.
        first_occurrences: int32 (capacity,). Receives the index of each word's first token.
        indices: int32 (token_count,). Receives the word index of each token.

    Returns:
        The number of distinct words, or _TABLE_FULL if it exceeds `capacity`.
    """
    word_count = 0
    slot_mask = uint64(len(hash_table) - 1)
    for token in range(len(indices)):
        start = np.int64(offsets[uint64(token)])
        size = offsets[uint64(token + 1)] - start
        low, high = _compute_key(data, start, size)
        folded_key = low ^ low >> uint64(32) ^ high * uint64(_HIGH_WORD_MULTIPLIER)
        slot = (folded_key * uint64(_FIBONACCI_MULTIPLIER)) >> uint64(32) & slot_mask
        word = hash_table[slot] - 1
        while word >= 0:
            has_same_key = keys[uint64(word), 0] == low and keys[uint64(word), 1] == high
            if has_same_key and (
                size <= _MAX_INLINE_BYTES
                or _are_bytes_equal(data, start, offsets[uint64(first_occurrences[uint64(word)])], size)
            ):
                break
            slot = (slot + uint64(1)) & slot_mask
            word = hash_table[slot] - 1
        if word < 0:
            if word_count == len(first_occurrences):
                return _TABLE_FULL
            word = word_count
            keys[word, 0], keys[word, 1] = low, high
            first_occurrences[word] = token
            word_count += 1
            hash_table[slot] = word_count
        indices[uint64(token)] = word
    return word_count
