"""Compile the labeller's scalar functions, which are written for numba, with Triton too.

Each function keeps its source, and looks up its global names in this module. So every function that one of
them calls must be bound here under its original name.
"""

from types import FunctionType
from typing import Any

import triton
import triton.language as tl

from corpusflow.jit import hashing
from corpusflow.models.labeller import features, lexicon


def _compile_with_triton(dispatcher: Any) -> Any:
    return triton.jit(FunctionType(dispatcher.py_func.__code__, globals()))


@triton.jit
def uint64(value: tl.tensor) -> tl.tensor:
    """Cast `value`, as numba's function of this name does."""
    return tl.cast(value, tl.uint64)


mix_hash = _compile_with_triton(hashing.mix_hash)
finalise_key = _compile_with_triton(lexicon.finalise_key)
scale_hash = _compile_with_triton(lexicon.scale_hash)
compute_fingerprint = _compile_with_triton(lexicon.compute_fingerprint)
hash_feature = _compile_with_triton(features.hash_feature)
pack_nibbles = _compile_with_triton(features.pack_nibbles)
get_local_features = _compile_with_triton(features.get_local_features)
get_wide_features = _compile_with_triton(features.get_wide_features)
