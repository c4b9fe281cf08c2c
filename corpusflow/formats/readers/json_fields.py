"""Count the distinct fields in JSON Lines without parsing it.

Arrow makes a full-length column of every key, so objects that are used as maps need rows x keys memory.
That must be detected before Arrow runs, and in much less time than Arrow takes.
"""

import numpy as np
from numba import int64, uint64

from corpusflow.jit.arrays import find_bytes
from corpusflow.jit.decorators import kernel

_QUOTE = ord('"')
_BACKSLASH = ord("\\")
_COLON = ord(":")
_OPEN_BRACE = ord("{")
_CLOSE_BRACE = ord("}")
# The constants of the 64-bit FNV-1a hash.
_FNV_OFFSET_BASIS = np.uint64(0xCBF29CE484222325)
_FNV_PRIME = np.uint64(0x100000001B3)
# It is not a byte, so no key can imitate it.
_PATH_SEPARATOR = np.uint64(0x100)
# No JSON parser that is used here accepts deeper nesting.
_MAX_DEPTH = 1024


def exceeds_field_count(data: bytes, starts: np.ndarray, ends: np.ndarray, max_field_count: int) -> bool:
    """Return whether the lines have more than `max_field_count` distinct key paths.

    Malformed lines can make the answer True, so the caller confirms it with a parser.

    Args:
        data: JSON Lines.
        starts: int64 (line_count,), the offset of each line.
        ends: int64 (line_count,), the offset after each line.
        max_field_count: The limit.
    """
    byte_array = np.frombuffer(data, np.uint8)
    return _scan_key_paths(byte_array, starts, ends, find_bytes(byte_array, _QUOTE), max_field_count)


@kernel
def _scan_key_paths(
    data: np.ndarray, starts: np.ndarray, ends: np.ndarray, quote_offsets: np.ndarray, max_field_count: int
) -> bool:
    """Insert the hash of each key's path into a set, until the set exceeds `max_field_count`.

    Args:
        data: uint8 (byte_count,), JSON Lines.
        starts: int64 (line_count,), the offset of each line.
        ends: int64 (line_count,), the offset after each line.
        quote_offsets: uint32 (quote_count,), the offset of every quote, with which strings are skipped.
        max_field_count: The limit.
    """
    # Open addressing with linear probing, at most a quarter full. Zero marks an empty slot.
    slot_count = 4
    while slot_count < 4 * (max_field_count + 1):
        slot_count *= 2
    slot_mask = uint64(slot_count - 1)
    path_hashes = np.zeros(slot_count, np.uint64)
    parent_hashes = np.zeros(_MAX_DEPTH + 1, np.uint64)
    field_count = quote_index = 0
    for line in range(len(starts)):
        position, end = starts[line], ends[line]
        depth = string_start = string_end = 0
        path_hash = _FNV_OFFSET_BASIS
        while position < end:
            byte = data[uint64(position)]
            if byte == _QUOTE:
                string_start = position + 1
                string_end = end
                while quote_index < len(quote_offsets) and quote_offsets[uint64(quote_index)] < end:
                    quote_offset = int64(quote_offsets[uint64(quote_index)])
                    quote_index += 1
                    if quote_offset < string_start:
                        continue
                    # A quote after an odd number of backslashes is escaped.
                    escape_start = quote_offset
                    while data[uint64(escape_start - 1)] == _BACKSLASH:
                        escape_start -= 1
                    if (quote_offset - escape_start) % 2 == 0:
                        string_end = quote_offset
                        break
                position = string_end
            elif byte == _COLON:
                # The last string was a key. Its path is its parent's path, the separator and the key.
                path_hash = (parent_hashes[depth] ^ _PATH_SEPARATOR) * _FNV_PRIME
                for index in range(string_start, string_end):
                    path_hash = (path_hash ^ uint64(data[uint64(index)])) * _FNV_PRIME
                string_start = string_end
                slot = (path_hash ^ (path_hash >> uint64(32))) & slot_mask
                while path_hashes[slot] != 0 and path_hashes[slot] != path_hash:
                    slot = (slot + uint64(1)) & slot_mask
                if path_hashes[slot] == 0:
                    path_hashes[slot] = path_hash
                    field_count += 1
                    if field_count > max_field_count:
                        return True
            elif byte == _OPEN_BRACE:
                if depth == _MAX_DEPTH:
                    return True
                depth += 1
                parent_hashes[depth] = path_hash
            elif byte == _CLOSE_BRACE and depth > 0:
                path_hash = parent_hashes[depth]
                depth -= 1
            position += 1
    return False
