"""The labeller's hashed features of a token and its context.

A feature is a pair of integers, which is hashed to an offset in the weights. The local features see only the
token and the graphemes around it. The wide features also see the neighbouring words, and so need every token
to have been looked up. Triton compiles the functions that take no arrays too: see `gpu_hashing`.
"""

from typing import NamedTuple

import numpy as np
from numba import int64, uint64

from corpusflow.jit.decorators import inlined
from corpusflow.jit.hashing import mix_hash
from corpusflow.jit.intrinsics import load64
from corpusflow.models.labeller.lexicon import hash_word, scale_hash
from corpusflow.text.graphemes import ROW_PADDING, Graphemes
from corpusflow.text.tokens import Tokens

LOCAL_FEATURE_COUNT, ALL_FEATURE_COUNT = 7, 32
# A token's shape is its first and last script, and its length up to this.
MAX_SHAPE_LENGTH = 6

FeaturePairs = tuple[tuple[int, int], ...]
# A token's key, candidate set, and default label plus one. All are 0 beyond a gap as wide as a row's padding.
Neighbour = tuple[int, int, int]


class WordEntries(NamedTuple):
    """The result of looking some tokens up in the lexicon. Each array has the shape (word_count,)."""

    tokens: np.ndarray  # uint32, the token's index
    keys: np.ndarray  # uint64, the word's hash, or UNKNOWN_KEY
    candidate_sets: np.ndarray  # uint16
    default_labels: np.ndarray  # uint16, the most frequent candidate


@inlined
def hash_feature(bucket_count: int, feature: int, first: int, second: int) -> int:
    """Return the offset in the weights of the pair (`first`, `second`) as the feature with that index."""
    salt = uint64(feature + 1)
    salted_first = first * (uint64(2) * salt + uint64(1)) + (salt << uint64(40))
    return scale_hash(mix_hash(salted_first, second), bucket_count)


@inlined
def pack_nibbles(first: int, second: int, third: int) -> int:
    """Pack three values below 16 into one."""
    return uint64(first) | uint64(second) << uint64(4) | uint64(third) << uint64(8)


@inlined
def get_local_features(
    word: int, candidate_set: int, outer_scripts: int, left: int, right: int
) -> FeaturePairs:
    """Return the local features.

    `outer_scripts` packs the scripts of the two graphemes before the token and the one after it. `left` and
    `right` each pack four char ids in text order, the first in the low 16 bits.
    """
    return (
        (word, outer_scripts),
        (word, right & uint64(0xFFFF)),
        (word, right & uint64(0xFFFFFFFF)),
        (word, left >> uint64(48)),
        (word, left >> uint64(32)),
        (candidate_set << uint64(48), right & uint64(0xFFFFFFFFFFFF)),
        (uint64(0), right & uint64(0xFFFF)),
    )


@inlined
def get_wide_features(
    word: int,
    candidate_set: int,
    outer_scripts: int,
    left: int,
    spelling: "tuple[int, int, int, int]",  # Quoted, or Triton would evaluate it.
    neighbours: "tuple[Neighbour, ...]",
) -> FeaturePairs:
    """Return the wide features. `neighbours` are the two tokens before this one and the two after it."""
    shape, first_char, last_char, suffix = spelling
    second_previous_word, second_previous_set, _ = neighbours[0]
    previous_word, previous_set, previous_label = neighbours[1]
    next_word, next_set, next_label = neighbours[2]
    second_next_word, second_next_set, _ = neighbours[3]
    outer_labels = previous_label << uint64(20) | next_label
    return (
        (word, uint64(0)),
        (word, outer_labels),
        (word, previous_word),
        (word, next_word),
        (word, second_previous_word),
        (word, second_next_word),
        (word, previous_set),
        (word, next_set),
        (candidate_set << uint64(48), uint64(0)),
        (candidate_set << uint64(48), previous_word),
        (candidate_set << uint64(48), next_word),
        (candidate_set << uint64(48), previous_set),
        (candidate_set << uint64(48), next_set),
        (candidate_set << uint64(48), previous_label << uint64(16) | left >> uint64(48)),
        (previous_word ^ candidate_set, second_previous_word),
        (previous_word ^ candidate_set, second_previous_set),
        (previous_word ^ candidate_set, next_word),
        (next_word ^ candidate_set, second_next_word),
        (next_word ^ candidate_set, second_next_set),
        (next_word, last_char),
        (shape << uint64(48), last_char),
        (shape << uint64(48), first_char),
        (shape << uint64(48), outer_scripts),
        (suffix, uint64(0)),
        (uint64(0), outer_labels),
    )


@inlined
def _get_neighbour(tokens: Tokens, words: WordEntries, token: int, distance: int) -> Neighbour:
    neighbour = token + distance
    low, high = min(token, neighbour), max(token, neighbour)
    is_in_row = low >= 0 and high < len(words.keys)
    for between in range(low, high):
        is_in_row = is_in_row and tokens.starts[between + 1] - tokens.ends[between] < ROW_PADDING
    if not is_in_row:
        return uint64(0), uint64(0), uint64(0)
    default_label = uint64(words.default_labels[neighbour])
    return words.keys[neighbour], uint64(words.candidate_sets[neighbour]), default_label + uint64(1)


@inlined
def fill_feature_offsets(
    offsets: np.ndarray,
    bucket_count: int,
    graphemes: Graphemes,
    tokens: Tokens,
    words: WordEntries,
    index: int,
) -> None:
    """Store the weight offset of each feature of the word at `index` in `words`.

    `offsets` is uint32, of length LOCAL_FEATURE_COUNT or ALL_FEATURE_COUNT. With the latter, `words` must
    hold every token.
    """
    char_ids, scripts, token = graphemes.char_ids, graphemes.scripts, words.tokens[uint64(index)]
    start, end = int64(tokens.starts[token]), int64(tokens.ends[token])
    word, candidate_set = words.keys[uint64(index)], uint64(words.candidate_sets[uint64(index)])
    left, right = load64(char_ids, start - 4), load64(char_ids, end)
    outer_scripts = pack_nibbles(scripts[uint64(start - 1)], scripts[uint64(start - 2)], scripts[uint64(end)])
    local = get_local_features(word, candidate_set, outer_scripts, left, right)
    for feature in range(LOCAL_FEATURE_COUNT):
        offsets[feature] = hash_feature(bucket_count, feature, local[feature][0], local[feature][1])
    if len(offsets) == LOCAL_FEATURE_COUNT:
        return
    spelling = (
        pack_nibbles(scripts[uint64(start)], scripts[uint64(end - 1)], min(end - start, MAX_SHAPE_LENGTH)),
        uint64(char_ids[uint64(start)]),
        uint64(char_ids[uint64(end - 1)]),
        hash_word(char_ids, max(start, end - 2), end),
    )
    neighbours = (
        _get_neighbour(tokens, words, index, -2),
        _get_neighbour(tokens, words, index, -1),
        _get_neighbour(tokens, words, index, 1),
        _get_neighbour(tokens, words, index, 2),
    )
    wide = get_wide_features(word, candidate_set, outer_scripts, left, spelling, neighbours)
    for feature in range(LOCAL_FEATURE_COUNT, ALL_FEATURE_COUNT):
        first, second = wide[feature - LOCAL_FEATURE_COUNT]
        offsets[feature] = hash_feature(bucket_count, feature, first, second)
