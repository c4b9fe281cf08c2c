"""The tagger's inputs for each grapheme: its n-grams and, with a lexicon, the words that may cover it."""

from typing import NamedTuple

import numpy as np
from numba import int64

from corpusflow.jit.decorators import inlined, kernel
from corpusflow.models.labeller.lexicon import CANDIDATE_SET_BITS, MAX_FREQUENCY_LEVEL, find_entry, hash_word
from corpusflow.text.char_table import BLANK, SCRIPT_COUNT

ORDERS = 3
"""Unigrams, bigrams and trigrams."""

MAX_WORD_LENGTH = 12

# The first column of each group of lexicon features:
#   WORD_STARTS  a word of 1, 2, 3, 4, or 5 or more graphemes starts here
#   WORD_ENDS    a word of 2, 3, 4, or 5 or more ends here
#   WORD_INSIDE  this is inside a word of 3, or of 4 or more
#   PATH_STARTS, PATH_ENDS   a word of the cheapest segmentation into lexicon words starts or ends here
#   SCRIPT       the script, one-hot
WORD_STARTS, WORD_ENDS, WORD_INSIDE, PATH_STARTS, PATH_ENDS, SCRIPT = 0, 5, 9, 11, 12, 13
LEXICON_FEATURE_COUNT = SCRIPT + SCRIPT_COUNT
MAX_LENGTH_BUCKET = 5

# Features are int8 fixed-point numbers, in which FEATURE_ONE is 1.0. That of a word grows with its level.
FEATURE_ONE = 127
BASE_STRENGTH, STRENGTH_PER_LEVEL = 43, 12
# The cheapest segmentation prefers frequent words, and any word to a grapheme that is not in the lexicon.
MIN_WORD_COST, COST_PER_LEVEL = 5, 2
UNKNOWN_COST = MIN_WORD_COST + COST_PER_LEVEL * MAX_FREQUENCY_LEVEL + 1


class SentenceBatch(NamedTuple):
    """The features of sentences for training, end to end with no padding, longest first."""

    ngram_ids: np.ndarray  # int32 (grapheme_count, ORDERS), embedding rows, of which 0 is the unknown n-gram
    lexicon_features: np.ndarray  # int8 (grapheme_count, LEXICON_FEATURE_COUNT); no columns with no lexicon
    lengths: np.ndarray  # int64 (sentence_count,)


class NgramVocabulary(NamedTuple):
    """The sorted int64 keys of each order. An n-gram's id is its index plus one.

    A bundle stores the arrays under these field names.
    """

    characters: np.ndarray
    bigrams: np.ndarray
    trigrams: np.ndarray


def extract_features(
    char_ids: np.ndarray, scripts: np.ndarray, vocabulary: NgramVocabulary, lexicon: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the `ngram_ids` and `lexicon_features` of graphemes, as in `SentenceBatch`.

    Args:
        char_ids: uint16 (grapheme_count,), with padding at both ends.
        scripts: uint8 (grapheme_count,).
        vocabulary: The n-grams that have an embedding.
        lexicon: uint32, the hash table of a lexicon, or None for a model that has no lexicon features.
    """
    ngram_ids = look_up_ngrams(char_ids, vocabulary)
    if lexicon is None:
        return ngram_ids, np.empty((len(char_ids), 0), np.int8)
    return ngram_ids, compute_lexicon_features(char_ids, scripts, lexicon)


@inlined
def _get_ngram_key(char_ids: np.ndarray, index: int, order: int) -> int:
    """Pack the grapheme; with the one before it, for order 1; and with the one after it too, for order 2."""
    key = int64(char_ids[index])
    if order > 0:
        key |= int64(char_ids[index - 1]) << 16
    if order > 1:
        key |= int64(char_ids[index + 1]) << 32
    return key


@kernel
def compute_ngram_keys(char_ids: np.ndarray, order: int) -> np.ndarray:
    """Return the int64 key, of one order from 0 to 2, of every item of `char_ids` that is not padding."""
    return np.array(
        [_get_ngram_key(char_ids, index, order) for index in range(len(char_ids)) if char_ids[index]]
    )


@kernel
def look_up_ngrams(char_ids: np.ndarray, vocabulary: NgramVocabulary) -> np.ndarray:
    """Return int32 (grapheme_count, ORDERS), the id of each n-gram, or 0 if it is not in `vocabulary`."""
    ngram_ids = np.zeros((len(char_ids), ORDERS), np.int32)
    for order in range(ORDERS):
        keys = vocabulary[order]
        if len(keys) == 0:
            continue
        for index in range(1, len(char_ids) - 1):
            key, low, span = _get_ngram_key(char_ids, index, order), 0, len(keys)
            while span > 1:  # A branch-free binary search, as no comparison can be predicted.
                low += (keys[low + span // 2] <= key) * (span // 2)
                span -= span // 2
            ngram_ids[index, order] = (keys[low] == key) * (low + 1)
    return ngram_ids


@inlined
def _keep_maximum(features: np.ndarray, index: int, column: int, strength: int) -> None:
    features[index, column] = max(features[index, column], strength)


@kernel
def compute_lexicon_features(char_ids: np.ndarray, scripts: np.ndarray, lexicon: np.ndarray) -> np.ndarray:
    """Return int8 (grapheme_count, LEXICON_FEATURE_COUNT). The arguments are those of `extract_features`."""
    features = np.zeros((len(char_ids), LEXICON_FEATURE_COUNT), np.int8)
    # For each position: the cost of the cheapest path to it, and where that path's last word starts.
    costs, word_starts = np.full(len(char_ids) + 1, 1 << 60), np.zeros(len(char_ids) + 1, np.int64)
    costs[0] = 0
    for start in range(len(char_ids)):
        features[start, SCRIPT + scripts[start]] = FEATURE_ONE
        if costs[start] + UNKNOWN_COST < costs[start + 1]:
            costs[start + 1], word_starts[start + 1] = costs[start] + UNKNOWN_COST, start
        for end in range(start + 1, start + MAX_WORD_LENGTH + 1):
            if scripts[end - 1] == BLANK:
                break
            level = find_entry(lexicon, hash_word(char_ids, start, end)) >> CANDIDATE_SET_BITS
            if level:
                length, strength = end - start, BASE_STRENGTH + STRENGTH_PER_LEVEL * level
                _keep_maximum(features, start, WORD_STARTS + min(length, MAX_LENGTH_BUCKET) - 1, strength)
                if length > 1:
                    _keep_maximum(features, end - 1, WORD_ENDS + min(length, MAX_LENGTH_BUCKET) - 2, strength)
                for inner in range(start + 1, end - 1):
                    _keep_maximum(features, inner, WORD_INSIDE + 1 if length > 3 else WORD_INSIDE, strength)
                cost = costs[start] + MIN_WORD_COST + COST_PER_LEVEL * (MAX_FREQUENCY_LEVEL - level)
                if cost < costs[end]:
                    costs[end], word_starts[end] = cost, start
    end = len(char_ids)
    while end:
        features[end - 1, PATH_ENDS] = features[word_starts[end], PATH_STARTS] = FEATURE_ONE
        end = word_starts[end]
    return features
