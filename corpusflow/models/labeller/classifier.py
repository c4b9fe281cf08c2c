"""Predict each token's label: a part of speech together with the edit rule that makes its lemma.

The lexicon gives a token's candidate set. An unknown word takes the set of its longest known suffix, or else
that of its script, whose rules change nothing. Where there are several candidates, a linear model over hashed
features of the context chooses. No prediction depends on another. So if only lemmas are requested, a token
whose candidates share one rule needs no scoring and, with local features, most need no lookup either.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numba import int64, uint64

from corpusflow.jit.arrays import find_bytes
from corpusflow.jit.decorators import inlined, kernel
from corpusflow.jit.intrinsics import prefetch
from corpusflow.models.labeller.features import (
    ALL_FEATURE_COUNT,
    LOCAL_FEATURE_COUNT,
    WordEntries,
    fill_feature_offsets,
)
from corpusflow.models.labeller.lexicon import (
    CANDIDATE_SET_MASK,
    compute_fingerprint,
    entry_matches,
    find_entry,
    get_first_bucket,
    has_fingerprint,
    hash_suffix,
    hash_word,
)
from corpusflow.text.graphemes import Graphemes
from corpusflow.text.tokens import Tokens

# The columns of a candidate set: the number of candidates; the number that matter for the lemma; and from
# FIRST_CANDIDATE on, the labels, the most frequent first. None matters for the lemma if none edits the word,
# one if they all share a rule, and otherwise all do.
CANDIDATE_COUNT, LEMMA_CANDIDATE_COUNT, FIRST_CANDIDATE = range(3)
CANDIDATE_SET_WIDTH = 16
MAX_SUFFIX_LENGTH = 4
UNKNOWN_KEY = np.uint64(1)  # The key of every word that is not in the lexicon.
# A feature has a weight for each label, at consecutive indices, so the weights end in this much padding.
MAX_LABELS = 1 << 16
_PREFETCH_GROUP_SIZE = 16


class LabellerTables(NamedTuple):
    """A trained labeller."""

    hash_table: np.ndarray  # uint32 (bucket_count,), the lexicon
    fingerprints: np.ndarray  # uint16 (fingerprint_bucket_count,), which verify its keys
    candidate_sets: np.ndarray  # uint16 (set_count, CANDIDATE_SET_WIDTH). The first eight are the scripts'.
    # uint8 (2, 65536), by last char id: 1 if a word of one grapheme (row 0) or more (row 1) can be edited
    inflecting: np.ndarray
    weights: np.ndarray  # int8 (bucket_count + MAX_LABELS,); float32 during training
    feature_count: int  # LOCAL_FEATURE_COUNT or ALL_FEATURE_COUNT


class Labels(NamedTuple):
    """The labels of some tokens. A token that is left out is its own lemma."""

    tokens: np.ndarray  # uint32 (label_count,), ascending token indices
    labels: np.ndarray  # uint32 (label_count,)


LabelPredictor = Callable[[Graphemes, Tokens, bool], Labels]
"""`predict_labels` for one labeller, on a CPU or a GPU."""


@kernel
def predict_labels(tables: LabellerTables, graphemes: Graphemes, tokens: Tokens, lemmas_only: bool) -> Labels:
    """Label `tokens`. With `lemmas_only`, some may be left out, and only a label's edit rule is valid."""
    flags = np.ones(len(tokens.starts), np.uint8)
    if lemmas_only and tables.feature_count == LOCAL_FEATURE_COUNT:
        for token in range(len(flags)):
            last = uint64(tokens.ends[uint64(token)]) - uint64(1)
            is_long = last > tokens.starts[uint64(token)]
            flags[uint64(token)] = tables.inflecting[uint64(is_long), graphemes.char_ids[last]]
    words = look_up_words(tables, graphemes, tokens, find_bytes(flags, 1))

    labels, flags = words.default_labels.astype(np.uint32), flags[: len(words.default_labels)]
    candidate_sets, count_column = (
        tables.candidate_sets,
        uint64(LEMMA_CANDIDATE_COUNT if lemmas_only else CANDIDATE_COUNT),
    )
    for index in range(len(flags)):
        flags[uint64(index)] = candidate_sets[words.candidate_sets[uint64(index)], count_column] > 1
    ambiguous = find_bytes(flags, 1)
    offsets = np.empty((_PREFETCH_GROUP_SIZE, ALL_FEATURE_COUNT), np.uint32)
    if tables.feature_count == LOCAL_FEATURE_COUNT:  # A constant in each call, so that each is specialised.
        _score_candidates(labels, ambiguous, offsets, tables, graphemes, tokens, words, LOCAL_FEATURE_COUNT)
    else:
        _score_candidates(labels, ambiguous, offsets, tables, graphemes, tokens, words, ALL_FEATURE_COUNT)
    return Labels(words.tokens, labels)


@kernel
def find_known_words(tables: LabellerTables, graphemes: Graphemes, tokens: Tokens) -> np.ndarray:
    """Return bool (token_count,): whether the lexicon has each token, as the labeller itself would decide."""
    words = look_up_words(tables, graphemes, tokens, np.arange(len(tokens.starts), dtype=np.uint32))
    return words.keys != UNKNOWN_KEY


@kernel
def look_up_words(
    tables: LabellerTables, graphemes: Graphemes, tokens: Tokens, token_indices: np.ndarray
) -> WordEntries:
    """Find the candidate set of each token in `token_indices`, which is uint32 (word_count,)."""
    hash_table, fingerprints, candidate_sets = tables.hash_table, tables.fingerprints, tables.candidate_sets
    char_ids, count = graphemes.char_ids, len(token_indices)
    keys, set_ids = np.empty(count, np.uint64), np.empty(count, np.uint16)
    is_missed, can_edit = np.empty(count, np.uint8), np.empty(count, np.uint8)

    # These loops try only the first bucket. They have no branches, and prefetch what the next one needs.
    for index in range(count):
        token = token_indices[uint64(index)]
        key = keys[uint64(index)] = hash_word(char_ids, tokens.starts[token], tokens.ends[token])
        prefetch(hash_table, get_first_bucket(hash_table, key))
    for index in range(count):
        key = keys[uint64(index)]
        entry = hash_table[get_first_bucket(hash_table, key)]
        set_ids[uint64(index)] = entry & CANDIDATE_SET_MASK
        is_missed[uint64(index)] = (entry == 0) | (not entry_matches(entry, key))
        can_edit[uint64(index)] = candidate_sets[entry & CANDIDATE_SET_MASK, LEMMA_CANDIDATE_COUNT] != 0
    unverified = find_bytes(can_edit, 1)
    expected_fingerprints = np.empty(len(unverified), np.uint64)
    for position, index in enumerate(unverified):
        fingerprint = expected_fingerprints[uint64(position)] = compute_fingerprint(
            keys[index], set_ids[index]
        )
        prefetch(fingerprints, get_first_bucket(fingerprints, fingerprint))
    for position, index in enumerate(unverified):
        fingerprint = expected_fingerprints[uint64(position)]
        is_missed[index] |= fingerprints[get_first_bucket(fingerprints, fingerprint)] != np.uint16(
            fingerprint
        )

    for index in find_bytes(is_missed, 1):
        set_ids[index] = _find_candidate_set(tables, keys[index])
        if not set_ids[index]:
            start, end = int64(tokens.starts[token_indices[index]]), int64(tokens.ends[token_indices[index]])
            keys[index] = UNKNOWN_KEY
            set_ids[index] = guess_candidate_set(tables, graphemes, start, end)
    default_labels = np.empty(count, np.uint16)
    for index in range(count):
        default_labels[uint64(index)] = candidate_sets[set_ids[uint64(index)], FIRST_CANDIDATE]
    return WordEntries(token_indices, keys, set_ids, default_labels)


@inlined
def _find_candidate_set(tables: LabellerTables, key: int) -> int:
    """Return the candidate set of `key`, or 0. One that can edit a word must have its fingerprint too."""
    set_id = find_entry(tables.hash_table, key) & CANDIDATE_SET_MASK
    can_edit = tables.candidate_sets[set_id, LEMMA_CANDIDATE_COUNT] != 0
    return set_id if not can_edit or has_fingerprint(tables.fingerprints, key, set_id) else 0


@inlined
def guess_candidate_set(tables: LabellerTables, graphemes: Graphemes, start: int, end: int) -> int:
    """Return the candidate set of an unknown word: that of its longest known suffix, or its last script."""
    for suffix_start in range(max(start + 1, end - MAX_SUFFIX_LENGTH), end):
        set_id = _find_candidate_set(tables, hash_suffix(graphemes.char_ids, suffix_start, end))
        if set_id:
            return set_id
    return int64(graphemes.scripts[end - 1])


@inlined
def score_label(weights: np.ndarray, offsets: np.ndarray, label: int) -> float:
    """Sum the weights of `label` at the uint32 `offsets` that `fill_feature_offsets` stored."""
    score = weights[0] * 0  # Zero, in the type of the weights.
    for feature in range(LOCAL_FEATURE_COUNT):  # A loop of its own, so that it is unrolled.
        score += weights[uint64(offsets[feature]) + uint64(label)]
    if len(offsets) > LOCAL_FEATURE_COUNT:
        for feature in range(LOCAL_FEATURE_COUNT, ALL_FEATURE_COUNT):
            score += weights[uint64(offsets[feature]) + uint64(label)]
    return score


@inlined
def _score_candidates(
    labels: np.ndarray,
    ambiguous: np.ndarray,
    offsets: np.ndarray,
    tables: LabellerTables,
    graphemes: Graphemes,
    tokens: Tokens,
    words: WordEntries,
    feature_count: int,
) -> None:
    """Store the best candidate of each word in `ambiguous` in `labels`. `offsets` is scratch space.

    Words are taken in groups, so that their weights are prefetched while the rest of the group is hashed.
    """
    candidate_sets, weights = tables.candidate_sets, tables.weights
    for group_start in range(0, len(ambiguous), _PREFETCH_GROUP_SIZE):
        group_size = min(_PREFETCH_GROUP_SIZE, len(ambiguous) - group_start)
        for member in range(group_size):
            word = int64(ambiguous[uint64(group_start + member)])
            word_offsets = offsets[uint64(member), :feature_count]
            fill_feature_offsets(word_offsets, len(weights) - MAX_LABELS, graphemes, tokens, words, word)
            for feature in range(LOCAL_FEATURE_COUNT):
                prefetch(weights, offsets[uint64(member), feature])
        for member in range(group_size):
            # The candidate's inverted column is packed into the low bits of its score, so that finding the
            # best needs no branch, and the more frequent of two equal candidates wins.
            index = ambiguous[uint64(group_start + member)]
            set_id, best = words.candidate_sets[index], -1 << 62
            for column in range(FIRST_CANDIDATE, FIRST_CANDIDATE + candidate_sets[set_id, CANDIDATE_COUNT]):
                label = int64(candidate_sets[set_id, uint64(column)])
                score = score_label(weights, offsets[uint64(member), :feature_count], label)
                best = max(best, score * CANDIDATE_SET_WIDTH | CANDIDATE_SET_WIDTH - 1 - column)
            labels[index] = candidate_sets[set_id, uint64(~best & CANDIDATE_SET_WIDTH - 1)]
