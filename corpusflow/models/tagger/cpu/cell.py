"""The activations of the GRU cell, and the order in which a batch is stepped through.

A batch is spans of one flat array, longest first, so the spans that are active at a step are a prefix.
Gates are stored side by side in the order of `torch.nn.GRU`: reset, update, candidate.
"""

import numpy as np
from numba import float32

from corpusflow.jit.decorators import inlined


@inlined
def tanh(value: np.float32) -> np.float32:
    """Approximate tanh within 1e-4 by Lambert's continued fraction, which vectorises where libm does not."""
    value = min(max(value, float32(-4.97)), float32(4.97))
    square = value * value
    numerator = value * (float32(135135) + square * (float32(17325) + square * (float32(378) + square)))
    return numerator / (
        float32(135135) + square * (float32(62370) + square * (float32(3150) + square * float32(28)))
    )


@inlined
def sigmoid(value: np.float32) -> np.float32:
    """Approximate the logistic function through `tanh`."""
    return float32(0.5) + float32(0.5) * tanh(float32(0.5) * value)


@inlined
def count_active_spans(lengths: np.ndarray, step: int) -> int:
    """Count the spans that are longer than `step`. `lengths` is int64 (span_count,), descending."""
    count = len(lengths)
    while count and lengths[count - 1] <= step:
        count -= 1
    return count


@inlined
def get_step_index(start: int, length: int, step: int, backwards: int) -> int:
    """Return the index that a span reads at `step`, from its end if `backwards` is 1."""
    return start + (length - 1 - step if backwards else step)
