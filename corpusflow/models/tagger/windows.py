"""Split rows into overlapping windows for the GRU.

Each grapheme takes its scores from one window, in which it has context on both sides. Decoding then runs over
the whole row, so the edge of a window makes no boundary. A row's windows depend on that row alone.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from corpusflow.text.graphemes import ROW_PADDING

# A window has a tenth of its size as context at each end.
_WINDOW_TO_CONTEXT_RATIO = 10
_DEFAULT_BATCH_GRAPHEMES = 1 << 17


class Windows(NamedTuple):
    """Spans of graphemes, longest first. Each array is int64 (window_count,)."""

    starts: np.ndarray
    lengths: np.ndarray
    output_starts: np.ndarray  # The graphemes from here to `output_ends` take their scores from this window.
    output_ends: np.ndarray


def iter_window_batches(
    row_offsets: np.ndarray, window_size: int, batch_graphemes: int = _DEFAULT_BATCH_GRAPHEMES
) -> Iterator[tuple[slice, Windows]]:
    """Yield the windows of all rows in batches, so that a huge row needs little memory.

    Args:
        row_offsets: int64 (row_count + 1,), as in `Graphemes`.
        window_size: The maximum length of a window.
        batch_graphemes: About how many graphemes a batch covers.

    Yields:
        The graphemes that a batch covers, and its windows, whose indices are relative to that slice.
    """
    context = window_size // _WINDOW_TO_CONTEXT_RATIO
    stride = window_size - 2 * context
    row_starts, row_ends = row_offsets[:-1], row_offsets[1:] - ROW_PADDING
    row_lengths = row_ends - row_starts
    window_counts = np.maximum(-((2 * context - row_lengths) // stride), np.minimum(row_lengths, 1))
    rows = np.repeat(np.arange(len(row_starts)), window_counts)
    index_in_row = np.arange(len(rows)) - np.repeat(window_counts.cumsum() - window_counts, window_counts)
    starts = row_starts[rows] + index_in_row * stride
    lengths = np.minimum(window_size, row_ends[rows] - starts)
    output_starts = starts + np.where(index_in_row > 0, context, 0)
    output_ends = starts + lengths - np.where(index_in_row < window_counts[rows] - 1, context, 0)
    for batch in np.split(np.arange(len(rows)), np.flatnonzero(np.diff(starts // batch_graphemes)) + 1):
        if len(batch):
            base, order = starts[batch[0]], batch[np.argsort(-lengths[batch], kind="stable")]
            windows = Windows(
                starts=starts[order] - base,
                lengths=lengths[order],
                output_starts=output_starts[order] - base,
                output_ends=output_ends[order] - base,
            )
            yield slice(base, starts[batch[-1]] + lengths[batch[-1]]), windows
