"""The position tags that the tagger predicts for each grapheme."""

import numpy as np

from corpusflow.models.tokenisers import MORPHEME_MODES, SegmentationMode
from corpusflow.text.char_table import BLANK

# The tags I, B, E and S are 0 to 3, so that one bit says "starts a word" and the other "ends a word".
STARTS_WORD, ENDS_WORD = 1, 2
SINGLE_TAG = STARTS_WORD | ENDS_WORD
POSITION_TAG_COUNT = 4
# A model of morphemes has a fifth tag, X, for the space between words. Other models tag that space S.
SPACE_TAG = POSITION_TAG_COUNT


def get_tag_count(mode: SegmentationMode) -> int:
    """Return the number of tags that a model of this segmentation mode has."""
    return POSITION_TAG_COUNT + 1 if mode in MORPHEME_MODES else POSITION_TAG_COUNT


def boundaries_to_tags(boundaries: np.ndarray, scripts: np.ndarray, tag_count: int) -> np.ndarray:
    """Return each grapheme's tag. The arguments and the result are uint8 (grapheme_count,)."""
    tags = STARTS_WORD * boundaries + ENDS_WORD * np.roll(boundaries, -1)
    return tags if tag_count == POSITION_TAG_COUNT else np.where(scripts == BLANK, np.uint8(SPACE_TAG), tags)
