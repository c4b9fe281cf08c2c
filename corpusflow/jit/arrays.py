"""Search and copy byte arrays inside kernels."""

import numpy as np
from numba import int64, uint64
from numba.cpython.unsafe.numbers import trailing_zeros

from corpusflow.jit.decorators import inlined, kernel
from corpusflow.jit.intrinsics import compare_bytes64, copy16, popcount, unlikely

COPY_PADDING = 16
"""The bytes that `copy_padded` may read and write past the end of its range."""

_STORES_PER_ITERATION = 8


@kernel
def find_bytes(data: np.ndarray, byte: int) -> np.ndarray:
    """Find every occurrence of a byte, comparing 64 bytes at a time.

    Args:
        data: uint8 (byte_count,), contiguous and under 4 GB.
        byte: The value to find.

    Returns:
        uint32 (match_count,), the indices in ascending order. It is a view of a buffer with an item for
        each byte of `data`, so copy it if it is to be kept.
    """
    indices = np.empty(len(data) + _STORES_PER_ITERATION, np.uint32)
    vectorised_end = len(data) // 64 * 64
    match_count = 0
    for offset in range(0, vectorised_end, 64):
        match_bits = compare_bytes64(data, offset, np.uint8(byte))
        write_index = match_count
        match_count += popcount(match_bits)
        # Storing a few indices too many avoids most branches. Later stores overwrite them.
        while match_bits:
            for step in range(_STORES_PER_ITERATION):
                indices[uint64(write_index + step)] = offset + int64(trailing_zeros(match_bits))
                match_bits &= match_bits - uint64(1)
            write_index += _STORES_PER_ITERATION
    for offset in range(vectorised_end, len(data)):
        if data[uint64(offset)] == byte:
            indices[uint64(match_count)] = offset
            match_count += 1
    return indices[:match_count]


@inlined
def copy_bytes(target: np.ndarray, target_offset: int, source: np.ndarray, start: int, end: int) -> int:
    """Copy `source[start:end]` to `target[target_offset:]`, both uint8, and return the offset after it."""
    for index in range(end - start):
        target[uint64(target_offset + index)] = source[uint64(start + index)]
    return target_offset + end - start


@inlined
def copy_padded(target: np.ndarray, target_offset: int, source: np.ndarray, start: int, length: int) -> None:
    """Copy `length` bytes in moves of sixteen, of which nearly every token takes one.

    Both arrays are uint8, and need `COPY_PADDING` bytes after the range. Those of `target` are overwritten.
    """
    copy16(target, target_offset, source, start)
    copied = COPY_PADDING
    while unlikely(copied < length):
        copy16(target, target_offset + copied, source, start + copied)
        copied += COPY_PADDING
