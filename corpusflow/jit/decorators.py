"""The decorators that compile a function with numba.

Compiled code checks no bounds. Each kernel documents the capacity that its arrays need, and its caller
provides it. Kernels cast indices to `uint64` in hot loops, which removes numba's test for a negative index.
"""

import contextlib
from collections.abc import Callable
from typing import Any

import numba

from corpusflow.jit.cache import KernelCache

Kernel = Callable[..., Any]

# Enough to vectorise sums. Infinities and NaNs keep their meaning.
_FAST_MATH_FLAGS = {"reassoc", "contract", "nsz"}


def kernel(function: Kernel) -> Kernel:
    """Compile `function` on its first call, release the GIL while it runs, and cache its machine code."""
    dispatcher: Any = numba.njit(
        nogil=True, error_model="numpy", fastmath=_FAST_MATH_FLAGS, no_cfunc_wrapper=True
    )(function)
    # numba raises RuntimeError if no cache directory is writable. Every process then compiles for itself.
    with contextlib.suppress(RuntimeError):
        dispatcher._cache = KernelCache(function)
    return dispatcher


def inlined(function: Kernel) -> Kernel:
    """Inline `function` into the kernels that call it. It cannot allocate, and Python cannot call it."""
    return numba.njit(
        error_model="numpy",
        fastmath=_FAST_MATH_FLAGS,
        forceinline=True,
        no_cpython_wrapper=True,
        no_cfunc_wrapper=True,
        _nrt=False,
    )(function)
