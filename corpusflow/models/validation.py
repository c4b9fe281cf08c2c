"""Checks that the loaders share.

Kernels check no bounds, so a loader must validate every size and index that they rely on. It raises
ValueError with the name and value of what is invalid, which the user sees in a CorruptBundleError.
"""

from typing import TYPE_CHECKING

import numpy as np

from corpusflow.jit.memory import copy_to_huge_pages
from corpusflow.models.bundle import Arrays

if TYPE_CHECKING:
    import torch


def get_gpu(device: str) -> "torch.device":
    """Import torch and return the GPU named `device`, or raise UsageError.

    Call it before importing a Triton kernel, since a machine with no GPU may have no Triton either.
    """
    from corpusflow.models.torch_utils import get_gpu_device

    return get_gpu_device(device)


def get_array(arrays: Arrays, name: str, dtype: type, ndim: int) -> np.ndarray:
    """Return a copy of `arrays[name]` in huge pages. Raise ValueError unless it has `dtype` and `ndim`."""
    array = arrays[name]
    if array.dtype != dtype or array.ndim != ndim:
        raise ValueError(
            f"array {name!r} must be {ndim}-dimensional {np.dtype(dtype)}, "
            f"got {array.dtype} of shape {array.shape}"
        )
    return copy_to_huge_pages(array)
