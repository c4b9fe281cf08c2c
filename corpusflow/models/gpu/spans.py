"""Spans for kernels that step through whole rows, where each program takes a few rows of similar length."""

from typing import NamedTuple

import numpy as np
import torch
import triton
import triton.language as tl

from corpusflow.models.torch_utils import to_device
from corpusflow.text.graphemes import ROW_PADDING, Graphemes


class RowSpans(NamedTuple):
    """The rows of a text on a device, longest first."""

    starts: torch.Tensor  # int64 (row_count,), the index of the first grapheme
    lengths: torch.Tensor  # int64 (row_count,)

    def get_grid(self, rows_per_program: int) -> tuple[int]:
        """Return the launch grid that covers every row."""
        return (triton.cdiv(len(self.starts), rows_per_program),)


def upload_row_spans(graphemes: Graphemes, device: torch.device) -> RowSpans:
    """Sort the rows of `graphemes` by length, and copy their spans to `device`."""
    starts, lengths = graphemes.row_offsets[:-1], np.diff(graphemes.row_offsets) - ROW_PADDING
    order = np.argsort(-lengths, kind="stable")
    spans = to_device(np.stack([starts[order], lengths[order]]), device)
    return RowSpans(starts=spans[0], lengths=spans[1])


@triton.jit(do_not_specialize=["span_count"])
def load_program_spans(
    starts: tl.tensor, lengths: tl.tensor, span_count: int, ROWS: tl.constexpr
) -> tuple[tl.tensor, ...]:
    """Return the starts and lengths of this program's `ROWS` spans. One past the last has the length 0."""
    span = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    return tl.load(starts + span, span < span_count, 0), tl.load(lengths + span, span < span_count, 0)
