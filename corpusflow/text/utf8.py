"""Decode and validate UTF-8 inside kernels, one code point at a time."""

import numpy as np
from numba import int64

from corpusflow.jit.decorators import inlined
from corpusflow.jit.intrinsics import load64
from corpusflow.text.char_table import CODE_POINT_COUNT

INVALID = -1
"""Returned in place of a code point for bytes that are not UTF-8."""


@inlined
def is_continuation_byte(byte: int) -> bool:
    """Return whether `byte` has the form 10xxxxxx, and so starts no code point."""
    return byte & 0xC0 == 0x80


@inlined
def is_three_byte_sequence(word: int) -> bool:
    """Return whether the little-endian `word` starts with the bytes 1110xxxx 10xxxxxx 10xxxxxx."""
    return word & 0xC0C0F0 == 0x8080E0


@inlined
def decode_three_bytes(word: int) -> int:
    """Return the code point of the three-byte sequence at the start of the little-endian `word`."""
    return (word & 0xF) << 12 | (word & 0x3F00) >> 2 | word >> 16 & 0x3F


@inlined
def read_code_point(data: np.ndarray, offset: int, end: int) -> tuple[int, int]:
    """Decode the code point at `data[offset]`, which is uint8.

    Returns:
        The code point and its length in bytes. An overlong form, a surrogate and a sequence that passes
        `end` give `INVALID` and 1.
    """
    if offset + 8 <= len(data):
        word = int64(load64(data, offset))
    else:
        word = int64(0)
        for index in range(min(4, len(data) - offset)):
            word |= int64(data[offset + index]) << 8 * index
    if is_three_byte_sequence(word):
        code_point = decode_three_bytes(word)
        is_surrogate = code_point >> 11 == 0x1B
        if code_point >= 0x800 and not is_surrogate and offset + 3 <= end:
            return code_point, 3
    elif word & 0x80 == 0:
        return word & 0x7F, 1
    elif word & 0xC0E0 == 0x80C0:
        code_point = (word & 0x1F) << 6 | word >> 8 & 0x3F
        if code_point >= 0x80 and offset + 2 <= end:
            return code_point, 2
    elif word & 0xC0C0C0F8 == 0x808080F0:
        code_point = (word & 7) << 18 | (word & 0x3F00) << 4 | (word & 0x3F0000) >> 10 | word >> 24 & 0x3F
        if 0x10000 <= code_point < CODE_POINT_COUNT and offset + 4 <= end:
            return code_point, 4
    return INVALID, 1
