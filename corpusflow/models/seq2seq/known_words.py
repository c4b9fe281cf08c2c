"""A lookup table of the words in the training data, so that most tokens need no decoding."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from corpusflow.models.bundle import Arrays
from corpusflow.models.labeller.lexicon import hash_words
from corpusflow.models.seq2seq.vocabulary import CHAR_ID_COUNT
from corpusflow.text.graphemes import ROW_PADDING, Graphemes
from corpusflow.text.tokens import Tokens

# The entries that are not an index of `KnownWords.lemmas`.
UNCHANGED = -1
AMBIGUOUS = -2
UNSEEN = -3


@dataclass(frozen=True, kw_only=True)
class KnownWords:
    """The table. The names of its arrays are their stored names in a bundle's `words` section.

    Attributes:
        keys: uint64 (word_count,), the sorted hashes of the words.
        entries: int32 (word_count,), the index of each word's lemma, or UNCHANGED or AMBIGUOUS.
        counts: int32 (word_count,), the number of distinct lemmas of each word.
        inflects: uint8 (CHAR_ID_COUNT,), 1 if an unseen word that ends in that character may be inflected.
        lemmas: The lemmas that `entries` indexes.
    """

    keys: np.ndarray
    entries: np.ndarray
    counts: np.ndarray
    inflects: np.ndarray
    lemmas: Sequence[str]

    def __post_init__(self) -> None:
        shapes = [self.keys.shape, self.entries.shape, self.counts.shape]
        if set(shapes) != {(len(self.keys),)} or self.keys.dtype != np.uint64:
            raise ValueError(
                "words/keys (uint64), words/entries and words/counts must be vectors of one length, "
                f"got {self.keys.dtype} and shapes {shapes}"
            )
        if self.inflects.shape != (CHAR_ID_COUNT,):
            raise ValueError(f"words/inflects must have shape ({CHAR_ID_COUNT},), got {self.inflects.shape}")
        if self.entries.max() >= len(self.lemmas) or not all(self.lemmas):
            raise ValueError(f"settings.lemmas must have {self.entries.max() + 1} non-empty strings")

    def get_arrays(self) -> Arrays:
        """Return the bundle's `words` section."""
        return {"keys": self.keys, "entries": self.entries, "counts": self.counts, "inflects": self.inflects}

    def find_entries(self, graphemes: Graphemes, tokens: Tokens) -> np.ndarray:
        """Return int32 (token_count,): each token's entry, or UNSEEN."""
        keys = hash_words(graphemes.char_ids, tokens.starts, tokens.ends, False)
        return self._find_values(self.entries, keys, default=UNSEEN)

    def count_lemmas(self, forms: Sequence[str]) -> np.ndarray:
        """Return int32 (form_count,): how many lemmas each normalised form had in training."""
        return self._find_values(self.counts, hash_forms(forms), default=0)

    def _find_values(self, values: np.ndarray, keys: np.ndarray, *, default: int) -> np.ndarray:
        indices = self.keys.searchsorted(keys).clip(max=len(self.keys) - 1)
        return np.where(self.keys[indices] == keys, values[indices], default)


def hash_forms(forms: Sequence[str]) -> np.ndarray:
    """Return uint64 (form_count,), the key of each normalised form."""
    char_ids = np.array([*map(ord, "".join(forms)), *[0] * ROW_PADDING], np.uint16)
    offsets = np.cumsum([0, *map(len, forms)]).astype(np.uint32)
    return hash_words(char_ids, offsets[:-1], offsets[1:], False)
