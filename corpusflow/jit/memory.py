"""Allocate the tables that kernels read at random."""

import numpy as np

_HUGE_PAGE_BYTES = 2 << 20
# An allocation this large is mapped fresh from the system, so the part that is never touched costs nothing.
_MMAP_THRESHOLD_BYTES = 32 << 20


def copy_to_huge_pages(array: np.ndarray) -> np.ndarray:
    """Return a copy of `array`, aligned to a huge page if it is large, so that reads miss the TLB less.

    numpy advises the system to use huge pages for any large allocation.
    """
    if array.nbytes < _HUGE_PAGE_BYTES // 4:
        return array.copy()
    buffer = np.empty(array.nbytes + _MMAP_THRESHOLD_BYTES, np.uint8)
    copy = np.ndarray(array.shape, array.dtype, buffer, offset=-buffer.ctypes.data % _HUGE_PAGE_BYTES)
    copy[...] = array
    return copy
