"""The segmentation modes: which sequence a segmenter sees, and how its boundaries become tokens.

A bundle's `settings.layout` names its mode. Each mode has one `project` step, which inference calls from
`tokenise` and training calls through `project_text`, so that a segmenter sees the same input in both.
"""

from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from corpusflow.models.constraints import ConstraintOptions, Constraints
from corpusflow.models.interfaces import Segmenter, Tokeniser
from corpusflow.text import char_table
from corpusflow.text.batch import TextBatch
from corpusflow.text.graphemes import Graphemes
from corpusflow.text.mask import SPLIT
from corpusflow.text.pretokenise import find_whitespace_boundaries
from corpusflow.text.projections import project_syllables, project_words
from corpusflow.text.tokens import Tokens, boundaries_to_tokens

# "joins" is the mode of a compound model, which has no segmenter of its own: see `models.compound`.
SegmentationMode = Literal["words", "syllables", "morphemes", "morphemes in sentences", "joins"]
MORPHEME_MODES = ("morphemes", "morphemes in sentences")


@dataclass(frozen=True, kw_only=True)
class Projection:
    """The sequence that a segmenter sees for some text.

    Attributes:
        graphemes: The sequence. In the mode "words" it is the text's own Graphemes object. In the other
            modes its `byte_offsets` are not bytes: each is the index of the source grapheme in the text.
        boundary_mask: int8 (len(graphemes.char_ids),), the mask of that sequence.
        whitespace_boundaries: uint8 (source_grapheme_count,), 1 where spaces and punctuation put a boundary
            in the text. Empty in the mode "words", which does not pre-tokenise.
    """

    graphemes: Graphemes
    boundary_mask: np.ndarray
    whitespace_boundaries: np.ndarray


_NO_BOUNDARIES = np.empty(0, np.uint8)


class WhitespaceSegmenter:
    """A Segmenter for text that is already tokenised."""

    def predict_boundaries(self, graphemes: Graphemes, boundary_mask: np.ndarray) -> np.ndarray:
        """Return uint8 (grapheme_count,), 1 only where the int8 `boundary_mask` forces a boundary."""
        return (boundary_mask == SPLIT).astype(np.uint8)


@dataclass(frozen=True)
class WordTokeniser:
    """The mode "words": the segmenter splits graphemes into words."""

    segmenter: Segmenter

    @classmethod
    def project(cls, graphemes: Graphemes, boundary_mask: np.ndarray) -> Projection:
        """Return the text and its int8 (grapheme_count,) mask unchanged."""
        return Projection(
            graphemes=graphemes, boundary_mask=boundary_mask, whitespace_boundaries=_NO_BOUNDARIES
        )

    def tokenise(
        self, graphemes: Graphemes, boundary_mask: np.ndarray, *, with_morphemes: bool
    ) -> tuple[Tokens, None]:
        """Implement `Tokeniser.tokenise`. There are no morphemes."""
        projection = self.project(graphemes, boundary_mask)
        boundaries = self.segmenter.predict_boundaries(projection.graphemes, projection.boundary_mask)
        return boundaries_to_tokens(graphemes, boundaries), None


@dataclass(frozen=True)
class SyllableTokeniser:
    """The mode "syllables": the segmenter joins syllables into words, which keep their inner spaces."""

    segmenter: Segmenter

    @classmethod
    def project(cls, graphemes: Graphemes, boundary_mask: np.ndarray) -> Projection:
        """Return one element for each syllable of the text, whose mask is int8 (grapheme_count,)."""
        boundaries = find_whitespace_boundaries(graphemes, boundary_mask)
        syllables, syllable_mask = project_syllables(
            graphemes, boundaries_to_tokens(graphemes, boundaries), boundary_mask
        )
        return Projection(graphemes=syllables, boundary_mask=syllable_mask, whitespace_boundaries=boundaries)

    def tokenise(
        self, graphemes: Graphemes, boundary_mask: np.ndarray, *, with_morphemes: bool
    ) -> tuple[Tokens, None]:
        """Implement `Tokeniser.tokenise`. There are no morphemes."""
        projection = self.project(graphemes, boundary_mask)
        starts_word = self.segmenter.predict_boundaries(projection.graphemes, projection.boundary_mask)
        boundaries = projection.whitespace_boundaries
        # Clear the boundary before each joined syllable, then before each space that precedes it.
        joined_indices = projection.graphemes.byte_offsets[starts_word == 0]
        while len(joined_indices):
            boundaries[joined_indices] = 0
            follows_space = graphemes.scripts[joined_indices - 1] == char_table.BLANK
            joined_indices = joined_indices[follows_space] - 1
        return boundaries_to_tokens(graphemes, boundaries), None


@dataclass(frozen=True)
class MorphemeTokeniser:
    """The mode "morphemes": spaces and punctuation delimit words, and the segmenter splits each one alone."""

    segmenter: Segmenter
    uses_sentence_context: ClassVar[bool] = False

    @classmethod
    def project(cls, graphemes: Graphemes, boundary_mask: np.ndarray) -> Projection:
        """Return the words of the text, whose mask is int8 (grapheme_count,), in lower case."""
        boundaries = find_whitespace_boundaries(graphemes, boundary_mask)
        words, word_mask = project_words(
            graphemes, boundaries_to_tokens(graphemes, boundaries), cls.uses_sentence_context
        )
        return Projection(graphemes=words, boundary_mask=word_mask, whitespace_boundaries=boundaries)

    def tokenise(
        self, graphemes: Graphemes, boundary_mask: np.ndarray, *, with_morphemes: bool
    ) -> tuple[Tokens, Tokens | None]:
        """Implement `Tokeniser.tokenise`. The segmenter runs only if `with_morphemes` is set."""
        if not with_morphemes:
            return boundaries_to_tokens(graphemes, find_whitespace_boundaries(graphemes, boundary_mask)), None
        projection = self.project(graphemes, boundary_mask)
        boundaries = projection.whitespace_boundaries
        words = boundaries_to_tokens(graphemes, boundaries)
        # The spaces and padding that the projection added map to grapheme 0. That is padding too, so it
        # has a boundary either way.
        boundaries[projection.graphemes.byte_offsets] = self.segmenter.predict_boundaries(
            projection.graphemes, projection.boundary_mask
        )
        return words, boundaries_to_tokens(graphemes, boundaries)


class SentenceMorphemeTokeniser(MorphemeTokeniser):
    """The mode "morphemes in sentences": as "morphemes", but the segmenter sees each word in its row."""

    uses_sentence_context = True


_TokeniserClass = type[WordTokeniser | SyllableTokeniser | MorphemeTokeniser]
_TOKENISER_CLASSES: dict[str, _TokeniserClass] = {
    "words": WordTokeniser,
    "syllables": SyllableTokeniser,
    "morphemes": MorphemeTokeniser,
    "morphemes in sentences": SentenceMorphemeTokeniser,
}


def build_tokeniser(mode: SegmentationMode, segmenter: Segmenter) -> Tokeniser:
    """Wrap `segmenter` in the tokeniser of `mode`. Raise ValueError for an unknown mode."""
    return _get_tokeniser_class(mode)(segmenter)


def project_text(mode: SegmentationMode, batch: TextBatch, graphemes: Graphemes) -> Projection:
    """Return what a segmenter of `mode` sees for training text, which has no user constraints."""
    constraints = Constraints(ConstraintOptions(protect=False), allows_spaces_in_tokens=mode == "syllables")
    boundary_mask, _ = constraints.build_mask(batch, graphemes)
    return _get_tokeniser_class(mode).project(graphemes, boundary_mask)


def _get_tokeniser_class(mode: str) -> _TokeniserClass:
    if mode not in _TOKENISER_CLASSES:
        raise ValueError(f"settings.layout must be one of {list(_TOKENISER_CLASSES)}, got {mode!r}")
    return _TOKENISER_CLASSES[mode]
