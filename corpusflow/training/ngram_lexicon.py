"""Build lexicons of n-grams, in which an entry's level says how likely it is to be a word.

In raw text, a word has high pointwise mutual information (PMI) between its halves, and high branching
entropy on both sides. The gold data only calibrates those statistics, so a level is as reliable on new text
as it is during training.
"""

from collections.abc import Iterator

import numpy as np

from corpusflow.models.labeller.lexicon import MAX_FREQUENCY_LEVEL, build_hash_table, hash_words
from corpusflow.text import char_table
from corpusflow.text.graphemes import Graphemes
from corpusflow.training.logistic import fit_logistic_regression
from corpusflow.training.segmenter_data import SegmenterDataset

# In graphemes.
_MAX_RAW_NGRAM_LENGTH = 4
_MAX_GOLD_TOKEN_LENGTH = 8
# The minimum number of occurrences of an entry.
_MIN_COUNT = 2
# The range of each statistic is divided into this many equal bins.
_BIN_COUNT = 16
_LEARNING_RATE = 0.1
_EPOCH_COUNT = 2
# An n-gram's level is the number of these thresholds that its odds of being a word exceed.
_LEVEL_THRESHOLDS = np.exp(np.linspace(-2.5, 2.5, MAX_FREQUENCY_LEVEL))
_CHAR_ID_BITS = 16


def build_wordhood_lexicon(raw: Graphemes, gold: SegmenterDataset) -> np.ndarray:
    """Return a hash table, as from `build_hash_table`, of the word-like n-grams in `raw`."""
    entries = []
    for length, keys, statistics in _iter_ngram_statistics(raw):
        if len(keys) == 0:
            continue
        gold_keys, is_token = _list_gold_ngrams(gold, length)
        rows = keys.searchsorted(gold_keys).clip(max=len(keys) - 1)
        is_in_raw_text = keys[rows] == gold_keys
        odds = _predict_word_odds(statistics, rows[is_in_raw_text], is_token[is_in_raw_text])
        entries.append((keys, _LEVEL_THRESHOLDS.searchsorted(odds)))
    return _build_lexicon(entries)


def build_recurring_token_lexicon(gold: SegmenterDataset) -> np.ndarray:
    """Return a hash table of the gold tokens, by the fraction of their occurrences in which they are tokens.

    A token that occurs once is omitted. Otherwise training would never see a token outside the lexicon.
    """
    entries = []
    for length in range(2, _MAX_GOLD_TOKEN_LENGTH + 1):
        occurrence_keys, is_token = _list_gold_ngrams(gold, length)
        keys, ngram_ids, counts = np.unique(occurrence_keys, return_inverse=True, return_counts=True)
        token_counts = np.bincount(ngram_ids, weights=is_token).astype(np.int64)
        levels = 1 + MAX_FREQUENCY_LEVEL * token_counts // (counts + 1)
        entries.append((keys, np.where(token_counts >= _MIN_COUNT, levels, 0)))
    return _build_lexicon(entries)


def _list_ngrams(graphemes: Graphemes, length: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the int64 start and the uint64 key of each n-gram occurrence that contains no white space."""
    blank_counts = np.append(0, (graphemes.scripts == char_table.BLANK).cumsum())
    starts = np.flatnonzero(blank_counts[length:] == blank_counts[:-length])
    return starts, hash_words(graphemes.char_ids, starts, starts + length, False)


def _list_gold_ngrams(gold: SegmenterDataset, length: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the uint64 key of each n-gram occurrence, and a bool for whether it is exactly one token."""
    token_end_by_start = np.zeros(len(gold.graphemes.char_ids), np.int64)
    token_end_by_start[gold.tokens.starts] = gold.tokens.ends
    starts, keys = _list_ngrams(gold.graphemes, length)
    return keys, token_end_by_start[starts] == starts + length


def _iter_ngram_statistics(raw: Graphemes) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Yield each length, its sorted uint64 (ngram_count,) keys and float64 (ngram_count, 7) statistics."""
    # By length: the log count of the n-gram that starts at each grapheme.
    log_counts_at: dict[int, np.ndarray] = {}
    for length in range(1, _MAX_RAW_NGRAM_LENGTH + 1):
        starts, occurrence_keys = _list_ngrams(raw, length)
        keys, first_occurrences, ngram_ids, counts = np.unique(
            occurrence_keys, return_index=True, return_inverse=True, return_counts=True
        )
        log_counts, first_starts = np.log(counts), starts[first_occurrences]
        log_counts_at[length] = np.zeros(len(raw.char_ids), np.float32)
        log_counts_at[length][starts] = log_counts[ngram_ids]

        # Of shape (split_count, 2, ngram_count). A single grapheme has no split, and is both its halves.
        half_log_counts = np.array(
            [
                (log_counts_at[split][first_starts], log_counts_at[length - split][first_starts + split])
                for split in range(1, length)
            ]
            or [(log_counts, log_counts)]
        )
        lowest_pmi_splits = half_log_counts.sum(axis=1).argmax(axis=0)
        left_log_counts, right_log_counts = half_log_counts[lowest_pmi_splits, :, np.arange(len(keys))].T
        left_entropy = _compute_branching_entropy(ngram_ids, raw.char_ids[starts - 1], counts)
        right_entropy = _compute_branching_entropy(ngram_ids, raw.char_ids[starts + length], counts)
        columns = [
            log_counts,
            log_counts - left_log_counts - right_log_counts,  # PMI, but for a constant.
            log_counts - left_log_counts,
            log_counts - right_log_counts,
            left_entropy,
            right_entropy,
            np.minimum(left_entropy, right_entropy),
        ]
        is_frequent = counts >= _MIN_COUNT
        yield length, keys[is_frequent], np.stack(columns, axis=1)[is_frequent]


def _compute_branching_entropy(
    ngram_ids: np.ndarray, neighbour_char_ids: np.ndarray, counts: np.ndarray
) -> np.ndarray:
    """Return float64 (ngram_count,): the entropy of the graphemes on one side of each n-gram.

    Args:
        ngram_ids: int64 (occurrence_count,): the n-gram of each occurrence.
        neighbour_char_ids: uint16 (occurrence_count,): the grapheme beside it.
        counts: int64 (ngram_count,): the occurrences of each n-gram.
    """
    pairs, pair_counts = np.unique(ngram_ids << _CHAR_ID_BITS | neighbour_char_ids, return_counts=True)
    pair_ngram_ids = pairs >> _CHAR_ID_BITS
    probabilities = pair_counts / counts[pair_ngram_ids]
    return np.bincount(pair_ngram_ids, weights=-probabilities * np.log(probabilities), minlength=len(counts))


def _predict_word_odds(statistics: np.ndarray, example_rows: np.ndarray, is_token: np.ndarray) -> np.ndarray:
    """Fit a logistic regression, and return float64 (ngram_count,): each n-gram's odds of being a word.

    Its features are each statistic's bin, alone and paired with the bin of the count.

    Args:
        statistics: float64 (ngram_count, statistic_count). Column 0 is the log count.
        example_rows: int64 (example_count,): the row in `statistics` of each occurrence in the gold data.
        is_token: bool (example_count,): whether that occurrence is a token.
    """
    minima, maxima = statistics.min(axis=0), statistics.max(axis=0)
    bins = ((statistics - minima) / (maxima - minima + 1e-6) * _BIN_COUNT).astype(np.int64)
    statistic_count, weights_per_statistic = bins.shape[1], _BIN_COUNT**2
    # Pairs use half the resolution, and are numbered from _BIN_COUNT on, after the single bins.
    paired_bins = (bins[:, :1] // 2 + 1) * _BIN_COUNT + bins // 2
    offsets = np.arange(statistic_count) * weights_per_statistic
    feature_indices = np.hstack([bins + offsets, paired_bins + offsets])
    example_count = len(example_rows)
    example_order = np.random.default_rng(0).permutation(_EPOCH_COUNT * example_count) % max(example_count, 1)
    weights = fit_logistic_regression(
        feature_indices[example_rows],
        is_token,
        example_order,
        statistic_count * weights_per_statistic,
        _LEARNING_RATE,
    )
    return np.exp(weights[feature_indices].sum(axis=1))


def _build_lexicon(entries: list[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """Build a hash table from pairs of uint64 keys and int64 levels. Keys with level 0 are omitted."""
    keys = np.concatenate([np.empty(0, np.uint64), *(keys for keys, _ in entries)])
    levels = np.concatenate([np.empty(0, np.int64), *(levels for _, levels in entries)])
    is_listed = levels > 0
    return build_hash_table(keys[is_listed], levels[is_listed], np.ones_like(levels[is_listed]))
