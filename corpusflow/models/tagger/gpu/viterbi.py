"""Constrained Viterbi decoding in Triton."""

import torch
import triton
import triton.language as tl

from corpusflow.models.gpu.spans import RowSpans, load_program_spans
from corpusflow.models.tagger import tags
from corpusflow.text.char_table import BLANK
from corpusflow.text.mask import JOIN, SPLIT

STATE_WIDTH = tl.constexpr(8)
"""The padded width of a grapheme's scores: a power of two that holds the tags and a BOS or EOS state."""

_ROWS_PER_PROGRAM = 4
_STARTS_WORD, _ENDS_WORD = tl.constexpr(tags.STARTS_WORD), tl.constexpr(tags.ENDS_WORD)
_SINGLE_TAG, _SPACE_TAG = tl.constexpr(tags.SINGLE_TAG), tl.constexpr(tags.SPACE_TAG)
_JOIN, _SPLIT, _BLANK = tl.constexpr(JOIN), tl.constexpr(SPLIT), tl.constexpr(BLANK)
_IMPOSSIBLE = tl.constexpr(float("-inf"))


def decode_boundaries(
    emissions: torch.Tensor,
    transitions: torch.Tensor,
    mask: torch.Tensor,
    scripts: torch.Tensor,
    rows: RowSpans,
) -> torch.Tensor:
    """As the CPU's `decode_boundaries`, but `emissions` is float16 (grapheme_count, STATE_WIDTH)."""
    boundaries = torch.ones_like(scripts)
    _run_viterbi[rows.get_grid(_ROWS_PER_PROGRAM)](
        boundaries=boundaries,
        backpointers=torch.empty_like(emissions, dtype=torch.uint8),
        emissions=emissions,
        transitions=transitions,
        mask=mask,
        scripts=scripts,
        row_starts=rows.starts,
        row_lengths=rows.lengths,
        row_count=len(rows.starts),
        TAG_COUNT=len(transitions) - 1,
        ROWS=_ROWS_PER_PROGRAM,
        num_warps=1,
    )
    return boundaries


@triton.jit(do_not_specialize=["row_count"])
def _run_viterbi(
    boundaries: tl.tensor,
    backpointers: tl.tensor,
    emissions: tl.tensor,
    transitions: tl.tensor,
    mask: tl.tensor,
    scripts: tl.tensor,
    row_starts: tl.tensor,
    row_lengths: tl.tensor,
    row_count: int,
    TAG_COUNT: tl.constexpr,
    ROWS: tl.constexpr,
) -> None:
    start, length = load_program_spans(row_starts, row_lengths, row_count, ROWS)
    tag, previous = tl.arange(0, STATE_WIDTH)[None, :], tl.arange(0, STATE_WIDTH)[:, None]
    starts_word = tl.minimum(tag, _SINGLE_TAG) & _STARTS_WORD != 0
    # A row starts in the state TAG_COUNT, which is BOS.
    is_consistent = (previous < TAG_COUNT) & ((previous >= _ENDS_WORD) == starts_word)
    is_allowed = (tag < TAG_COUNT) & (is_consistent | (previous == TAG_COUNT))
    transition_scores = tl.load(transitions + previous * (TAG_COUNT + 1) + tag, is_allowed, _IMPOSSIBLE)
    scores = tl.where(tag == TAG_COUNT, tl.zeros([ROWS, STATE_WIDTH], tl.float32), _IMPOSSIBLE)
    step, max_length = tl.zeros([], tl.int64), tl.max(length)
    while step < max_length:
        index, is_active = (start + step)[:, None], (step < length)[:, None]
        is_forbidden = tl.load(mask + index, is_active, 0) == tl.where(starts_word, _JOIN, _SPLIT)
        if TAG_COUNT > _SPACE_TAG:
            is_forbidden |= (tag == _SPACE_TAG) != (tl.load(scripts + index, is_active, 0) == _BLANK)
        emission = tl.load(emissions + index * STATE_WIDTH + tag, is_active, 0)
        best, best_previous = tl.max(
            scores[:, :, None] + transition_scores[None, :, :], 1, return_indices=True
        )
        tl.store(backpointers + index * STATE_WIDTH + tag, best_previous, is_active)
        next_scores = tl.where(is_forbidden, _IMPOSSIBLE, best + emission)
        # Scores stay near zero, where float32 is precise enough for a row of any length.
        scores = tl.where(is_active, next_scores - tl.max(next_scores, 1, keep_dims=True), scores)
        step += 1
    tl.debug_barrier()
    can_end = (tag == _ENDS_WORD) | (tag == _SINGLE_TAG)
    best_tag = tl.argmax(
        scores + tl.load(transitions + tag * (TAG_COUNT + 1) + TAG_COUNT, can_end, _IMPOSSIBLE), 1
    )
    while step > 0:
        step -= 1
        tl.store(boundaries + start + step, tl.minimum(best_tag, _SINGLE_TAG) & _STARTS_WORD, step < length)
        previous_tag = tl.load(backpointers + (start + step) * STATE_WIDTH + best_tag, step < length, 0)
        best_tag = tl.where(step < length, previous_tag.to(tl.int32), best_tag)
