"""Write the matches of a user's regular expressions into the boundary mask, each as one token.

Patterns are matched against the text as it is written, not against its char ids.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from corpusflow.errors import UsageError
from corpusflow.jit.decorators import kernel
from corpusflow.text.batch import TextBatch
from corpusflow.text.char_table import BLANK
from corpusflow.text.graphemes import ROW_PADDING, Graphemes
from corpusflow.text.mask import JOIN, SPLIT

if TYPE_CHECKING:
    from regex import Pattern


def compile_patterns(patterns: str | Sequence[str]) -> list["Pattern[str]"]:
    """Compile one pattern or several, and raise UsageError for an invalid one."""
    compiled_patterns = []
    for pattern in [patterns] if isinstance(patterns, str) else patterns:
        import regex  # Imported lazily: a model with no patterns runs without it.

        try:
            compiled_patterns.append(regex.compile(pattern))
        except regex.error as error:
            raise UsageError(f"The pattern {pattern!r} is not a regular expression: {error}.") from None
    return compiled_patterns


def apply_patterns(
    patterns: list["Pattern[str]"], batch: TextBatch, graphemes: Graphemes, mask: np.ndarray
) -> None:
    """Mark each match in `mask`, int8 (grapheme_count,). Where two overlap, the leftmost-longest wins."""
    data = batch.data.tobytes()
    row_spans = zip(batch.starts.tolist(), batch.ends.tolist(), strict=True)
    texts = [data[start:end].decode() for start, end in row_spans]
    matches = [
        (row, match.start(), match.end())
        for pattern in patterns
        for row, text in enumerate(texts)
        for match in pattern.finditer(text)
        if match[0]
    ]
    if not matches:
        return
    rows, starts, ends = np.array(matches).T
    order = np.lexsort((-ends, starts, rows))
    code_point_offsets = np.append(np.flatnonzero(batch.data & 0xC0 != 0x80), len(data))
    first_code_points = code_point_offsets.searchsorted(batch.starts[rows])
    byte_starts = code_point_offsets[first_code_points + starts]
    byte_ends = code_point_offsets[first_code_points + ends]
    _mark_byte_spans(graphemes, mask, rows[order], byte_starts[order], byte_ends[order])


@kernel
def _mark_byte_spans(
    graphemes: Graphemes, mask: np.ndarray, rows: np.ndarray, starts: np.ndarray, ends: np.ndarray
) -> None:
    """Extend each span to whole graphemes, and join it everywhere but at white space."""
    previous_end = 0
    for span, row in enumerate(rows):
        row_start = graphemes.row_offsets[row]
        byte_offsets = graphemes.byte_offsets[row_start : graphemes.row_offsets[row + 1] - ROW_PADDING + 1]
        start = row_start + np.searchsorted(byte_offsets, starts[span], side="right") - 1
        end = row_start + np.searchsorted(byte_offsets, ends[span])
        if start >= previous_end:
            for index in range(start + 1, end):
                if BLANK not in (graphemes.scripts[index - 1], graphemes.scripts[index]):
                    mask[index] = JOIN
            mask[start] = mask[end] = SPLIT
            previous_end = end
