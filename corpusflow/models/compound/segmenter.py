"""Join a base model's short words into long words, whose morphemes they become.

A linear model classifies each boundary from the short words around it and their POS tags. Features use
hashes of the words and tags rather than label ids, so the weights stay valid if the base is retrained.
"""

import itertools
import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numba import int64

from corpusflow.jit.decorators import kernel
from corpusflow.jit.hashing import mix_hash
from corpusflow.models.interfaces import PosTagger, Tokeniser
from corpusflow.models.labeller.lexicon import hash_word, scale_hash
from corpusflow.text.graphemes import Graphemes
from corpusflow.text.mask import FREE, SPLIT
from corpusflow.text.tokens import Tokens, boundaries_to_tokens

# The attributes of a short word. _UNUSED is always 0, and pads a template. _LABEL is the POS tag together
# with the lemma rule. _SHAPE has the first grapheme's script in bits 0-3, the last one's in bits 4-7, and
# the length, capped at 4, from bit 8.
_ATTRIBUTE_COUNT = 7
_UNUSED, _WORD, _TAG, _LABEL, _FIRST_CHAR, _LAST_CHAR, _SHAPE = range(_ATTRIBUTE_COUNT)
_TEMPLATE_LENGTH = 4
_MAX_WORD_OFFSET = 3  # How far a template reaches to either side of a boundary.
_TEMPLATE_HASH_SEED = 1 << 40


def _build_templates() -> np.ndarray:
    """Return int64 (template_count, _TEMPLATE_LENGTH, 2): the (word offset, attribute) pairs of each feature.

    The boundary precedes the word at offset 0. A template's index is part of its hash, so the stored weights
    depend on this order.
    """
    lexical, orthographic = (_WORD, _TAG, _LABEL), (_FIRST_CHAR, _LAST_CHAR, _SHAPE)
    word_or_tag = (_WORD, _TAG)
    # The two words beside the boundary.
    templates = [[(offset, attribute)] for offset in (-1, 0) for attribute in lexical + orthographic]
    templates += [[(-1, left), (0, right)] for left in lexical for right in lexical]
    templates += [
        [(-1, _TAG), (0, _TAG), (offset, attribute)] for offset in (-1, 0) for attribute in orthographic
    ]
    templates += [[(-1, _SHAPE), (0, _SHAPE), (-1, _TAG), (0, _TAG)]]
    # One word further to the left or the right.
    for outer_offset, inner_offset in ((-2, -1), (1, 0)):
        for outer, left, right in itertools.product(word_or_tag, repeat=3):
            templates.append([(outer_offset, outer), (-1, left), (0, right)])
        templates += [[(outer_offset, attribute), (inner_offset, _WORD)] for attribute in word_or_tag]
    # The 4-grams that span the boundary, and the 3-gram that follows it.
    for first_offset in (-3, -2, -1):
        templates += [[(first_offset + step, attribute) for step in range(4)] for attribute in word_or_tag]
    templates += [[(0, _WORD), (1, _WORD), (2, attribute)] for attribute in word_or_tag]
    return np.array([pairs + [(0, _UNUSED)] * (_TEMPLATE_LENGTH - len(pairs)) for pairs in templates])


_TEMPLATES = _build_templates()


@dataclass(frozen=True, kw_only=True)
class BaseModelComponents:
    """What a compound model uses of its base model.

    Attributes:
        tokeniser: The source of short words.
        pos_tagger: The source of their labels.
        label_attributes: uint64 (label_count, 2), from `hash_label_attributes`.
    """

    tokeniser: Tokeniser
    pos_tagger: PosTagger
    label_attributes: np.ndarray

    def extract_features(
        self, graphemes: Graphemes, boundary_mask: np.ndarray, weight_count: int
    ) -> tuple[Tokens, np.ndarray]:
        """Find the short words, and the features of the boundary before each.

        Args:
            graphemes: The rows to segment.
            boundary_mask: int8 (grapheme_count,). Short words obey SPLIT only, so they can be the morphemes
                of a span that the mask joins.
            weight_count: The length of the weight vector.

        Returns:
            The short words; and uint32 (short_word_count, template_count), indices into the weight vector.
        """
        split_only_mask = (boundary_mask == SPLIT).view(np.int8)
        words, _ = self.tokeniser.tokenise(graphemes, split_only_mask, with_morphemes=False)
        label_ids = self.pos_tagger.predict_tags(graphemes, words).labels.labels
        return words, _compute_feature_indices(
            graphemes, words, self.label_attributes[label_ids], _TEMPLATES, weight_count
        )


def hash_label_attributes(labels: Sequence[Sequence[object]]) -> np.ndarray:
    """Return uint64 (label_count, 2): the hash of each label's POS tag, and the hash of the whole label.

    `labels` is a bundle's `settings.labels`, in which each label starts with its POS tag.
    """

    def hash_values(values: Sequence[object]) -> int:
        return zlib.crc32(" ".join(map(str, values)).encode())

    return np.array([[hash_values(label[:1]), hash_values(label)] for label in labels], np.uint64)


@kernel
def _compute_feature_indices(
    graphemes: Graphemes, words: Tokens, label_hashes: np.ndarray, templates: np.ndarray, weight_count: int
) -> np.ndarray:
    """Return uint32 (word_count, template_count): the weight index of each template at each word.

    Args:
        graphemes: The rows.
        words: Their short words.
        label_hashes: uint64 (word_count, 2), the hashes of each word's POS tag and whole label.
        templates: _TEMPLATES.
        weight_count: The length of the weight vector.
    """
    char_ids, scripts = graphemes.char_ids, graphemes.scripts
    feature_indices = np.empty((len(words.starts), len(templates)), np.uint32)
    for row in range(len(words.row_offsets) - 1):
        first_word = words.row_offsets[row]
        word_count = words.row_offsets[row + 1] - first_word
        # Rows of zeros stand for the words beyond either end.
        attributes = np.zeros((word_count + 2 * _MAX_WORD_OFFSET, _ATTRIBUTE_COUNT), np.uint64)
        for index in range(word_count):
            word = first_word + index
            start, end = int64(words.starts[word]), int64(words.ends[word])
            values = attributes[_MAX_WORD_OFFSET + index]
            values[_WORD] = hash_word(char_ids, start, end)
            values[_FIRST_CHAR], values[_LAST_CHAR] = char_ids[start], char_ids[end - 1]
            values[_TAG], values[_LABEL] = label_hashes[word, 0], label_hashes[word, 1]
            values[_SHAPE] = int64(scripts[start]) | int64(scripts[end - 1]) << 4 | min(end - start, 4) << 8
        for index in range(word_count):
            for template in range(len(templates)):
                key = mix_hash(template, _TEMPLATE_HASH_SEED)
                for pair in range(templates.shape[1]):
                    offset, attribute = templates[template, pair, 0], templates[template, pair, 1]
                    key = mix_hash(key, attributes[_MAX_WORD_OFFSET + index + offset, attribute])
                feature_indices[first_word + index, template] = scale_hash(key, weight_count)
    return feature_indices


@dataclass(frozen=True, kw_only=True)
class CompoundTokeniser:
    """A Tokeniser of long words.

    Attributes:
        base: The source of short words.
        weights: int8 (weight_count,). A boundary is kept if its features' weights sum to 0 or more.
    """

    base: BaseModelComponents
    weights: np.ndarray

    def tokenise(
        self, graphemes: Graphemes, boundary_mask: np.ndarray, *, with_morphemes: bool
    ) -> tuple[Tokens, Tokens]:
        """Implement `Tokeniser.tokenise`. The short words are always returned, as they cost nothing more."""
        short_words, feature_indices = self.base.extract_features(graphemes, boundary_mask, len(self.weights))
        is_free = boundary_mask[short_words.starts] == FREE
        starts_long_word = is_free & (self.weights[feature_indices].sum(axis=1) >= 0)
        boundaries = (boundary_mask == SPLIT).view(np.uint8)
        boundaries[short_words.starts[starts_long_word]] = 1
        return boundaries_to_tokens(graphemes, boundaries), short_words
