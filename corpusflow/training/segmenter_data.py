"""Convert labelled text to a segmenter's input and targets, which depend on the segmentation mode."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusflow.formats.arrow_utils import flatten_inner_lists
from corpusflow.models.tokenisers import MORPHEME_MODES, SegmentationMode, project_text
from corpusflow.text.graphemes import Graphemes
from corpusflow.text.mask import SPLIT
from corpusflow.text.tokens import Tokens, align_tokens, boundaries_to_tokens, tokens_to_boundaries

# A mode is selected only above this fraction of tokens or rows. A few names with spaces do not indicate a
# language written in syllables, and a few phrases in a word list do not indicate sentences.
_MODE_THRESHOLD = 0.02


@dataclass(frozen=True, kw_only=True)
class SegmenterDataset:
    """The sequence that a segmenter labels, with its expected segmentation."""

    graphemes: Graphemes
    tokens: Tokens
    mask: np.ndarray
    """int8 (grapheme_count,): SPLIT, JOIN or FREE for the boundary before each grapheme."""


def infer_segmentation_mode(gold: pa.Table) -> SegmentationMode:
    """Return the mode that the annotation in `gold` requires."""
    if gold["morphemes"].null_count < len(gold):
        has_several_words = pc.greater(pc.list_value_length(gold["morphemes"]), 1)
        return "morphemes in sentences" if _exceeds_threshold(has_several_words) else "morphemes"
    contains_space = pc.match_substring(pc.list_flatten(gold["tokens"]), " ")
    return "syllables" if _exceeds_threshold(contains_space) else "words"


def _exceeds_threshold(flags: pa.ChunkedArray) -> bool:
    return pc.mean(flags).as_py() > _MODE_THRESHOLD


def build_segmenter_dataset(mode: SegmentationMode, table: pa.Table) -> SegmenterDataset:
    """Project the labelled text in `table`. In a morpheme mode, rows without morphemes are dropped."""
    if mode in MORPHEME_MODES:
        table = table.filter(table["morphemes"].is_valid())
        table = pa.table({"text": table["text"], "tokens": flatten_inner_lists(table["morphemes"])})
    batch, graphemes, tokens = align_tokens(table)
    projection = project_text(mode, batch, graphemes)
    boundaries = tokens_to_boundaries(graphemes, tokens)
    if projection.graphemes is not graphemes:
        # In a projection, `byte_offsets` are indices into the original graphemes.
        boundaries = boundaries[projection.graphemes.byte_offsets]
    boundaries |= projection.boundary_mask == SPLIT
    return SegmenterDataset(
        graphemes=projection.graphemes,
        tokens=boundaries_to_tokens(projection.graphemes, boundaries),
        mask=projection.boundary_mask,
    )
