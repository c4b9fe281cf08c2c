"""Find the best sequence of position tags that obeys the boundary mask."""

import numpy as np

from corpusflow.jit.decorators import kernel
from corpusflow.models.tagger.tags import ENDS_WORD, POSITION_TAG_COUNT, SINGLE_TAG, SPACE_TAG, STARTS_WORD
from corpusflow.text.char_table import BLANK
from corpusflow.text.graphemes import ROW_PADDING
from corpusflow.text.mask import JOIN, SPLIT


@kernel
def decode_boundaries(
    emissions: np.ndarray,
    transitions: np.ndarray,
    mask: np.ndarray,
    scripts: np.ndarray,
    row_offsets: np.ndarray,
) -> np.ndarray:
    """Run constrained Viterbi decoding over each whole row, however many windows scored it.

    Args:
        emissions: float32 (grapheme_count, tag_count), summed over the members.
        transitions: float32 (tag_count + 1, tag_count + 1). The last row is BOS, the last column EOS.
        mask: int8 (grapheme_count,), the boundary mask.
        scripts: uint8 (grapheme_count,). With five tags, exactly the BLANK graphemes take SPACE_TAG.
        row_offsets: int64 (row_count + 1,), as in `Graphemes`.

    Returns:
        uint8 (grapheme_count,), 1 where a boundary precedes the grapheme.
    """
    tag_count = bos = eos = emissions.shape[1]
    boundaries = np.ones(len(mask), np.uint8)
    backpointers = np.zeros((len(mask), tag_count), np.uint8)
    scores, next_scores = np.empty(tag_count), np.empty(tag_count)
    for row in range(len(row_offsets) - 1):
        start, end = row_offsets[row], row_offsets[row + 1] - ROW_PADDING
        for index in range(start, end):
            for tag in range(tag_count):
                # SPACE_TAG starts and ends a word, as SINGLE_TAG does.
                starts_word = min(tag, SINGLE_TAG) & STARTS_WORD != 0
                best = transitions[bos, tag] if index == start else -np.inf
                for previous in range(tag_count if index > start else 0):
                    score = scores[previous] + transitions[previous, tag]
                    if (previous >= ENDS_WORD) == starts_word and score > best:
                        best, backpointers[index, tag] = score, previous
                is_forbidden = mask[index] == (JOIN if starts_word else SPLIT) or (
                    tag_count > POSITION_TAG_COUNT and (tag == SPACE_TAG) != (scripts[index] == BLANK)
                )
                next_scores[tag] = -np.inf if is_forbidden else best + emissions[index, tag]
            scores, next_scores = next_scores, scores
        single_score = scores[SINGLE_TAG] + transitions[SINGLE_TAG, eos]
        tag = SINGLE_TAG if single_score >= scores[ENDS_WORD] + transitions[ENDS_WORD, eos] else ENDS_WORD
        for index in range(end - 1, start - 1, -1):
            boundaries[index] = min(tag, SINGLE_TAG) & STARTS_WORD
            tag = backpointers[index, tag]
    return boundaries
