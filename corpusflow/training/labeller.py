"""Fit the labeller's weights: softmax over a token's candidates, by Adagrad, on teacher data, then gold."""

import numpy as np
from numba import int64

from corpusflow.jit.arrays import find_bytes
from corpusflow.jit.decorators import kernel
from corpusflow.models.labeller.classifier import (
    CANDIDATE_COUNT,
    CANDIDATE_SET_WIDTH,
    FIRST_CANDIDATE,
    MAX_LABELS,
    UNKNOWN_KEY,
    LabellerTables,
    guess_candidate_set,
    look_up_words,
    score_label,
)
from corpusflow.models.labeller.features import ALL_FEATURE_COUNT, LOCAL_FEATURE_COUNT, fill_feature_offsets
from corpusflow.spec.training import LabellerSettings
from corpusflow.text.graphemes import Graphemes
from corpusflow.text.tokens import Tokens
from corpusflow.training.data import Corpus
from corpusflow.training.lexicon import Lexicon

_QUANTISATION_STEP = 1 / 32
_MIN_GRADIENT = 0.01  # A smaller one is skipped, which saves most updates.


def train_labeller(
    lexicon: Lexicon, gold: Corpus, teacher_data: Corpus | None, settings: LabellerSettings
) -> LabellerTables:
    """Fit the weights that choose among the candidates of `lexicon`, which was built from the same data."""
    tables = LabellerTables(
        hash_table=lexicon.hash_table,
        fingerprints=lexicon.fingerprints,
        candidate_sets=lexicon.candidate_sets,
        inflecting=lexicon.inflecting,
        weights=np.zeros(settings.weight_bytes + MAX_LABELS, np.float32),
        feature_count=ALL_FEATURE_COUNT if settings.features == "all" else LOCAL_FEATURE_COUNT,
    )
    random = np.random.default_rng(0)
    for corpus, first_word, epoch_count in (
        (teacher_data, len(gold.words), settings.teacher_passes),
        (gold, 0, settings.epochs),
    ):
        if corpus is not None:
            word_indices, row_count = first_word + corpus.word_indices, len(corpus.tokens.row_offsets) - 1
            _fit_weights(
                tables,
                corpus.graphemes,
                corpus.tokens,
                gold_labels=lexicon.word_labels.astype(np.uint16)[word_indices],
                is_singleton=lexicon.is_singleton[word_indices],
                row_order=np.concatenate([random.permutation(row_count) for _ in range(epoch_count)]),
                learning_rate=settings.learning_rate,
            )
    return tables._replace(
        weights=np.rint(tables.weights / _QUANTISATION_STEP).clip(-127, 127).astype(np.int8)
    )


@kernel
def _fit_weights(
    tables: LabellerTables,
    graphemes: Graphemes,
    tokens: Tokens,
    gold_labels: np.ndarray,
    is_singleton: np.ndarray,
    row_order: np.ndarray,
    learning_rate: float,
) -> None:
    """Update `tables.weights` in place. `gold_labels` and `is_singleton` have an item for each token."""
    candidate_sets, weights = tables.candidate_sets, tables.weights
    # Adagrad's sums start afresh for each corpus, so that the gold data can overrule the teacher.
    squared_gradients = np.ones_like(weights)
    words = look_up_words(tables, graphemes, tokens, np.arange(len(gold_labels), dtype=np.uint32))
    # Words that occur once stand in for unknown words.
    for token in find_bytes(is_singleton.view(np.uint8), 1):
        set_id = guess_candidate_set(
            tables, graphemes, int64(tokens.starts[token]), int64(tokens.ends[token])
        )
        words.keys[token], words.candidate_sets[token] = UNKNOWN_KEY, set_id
        words.default_labels[token] = candidate_sets[set_id, FIRST_CANDIDATE]
    offsets, odds = np.empty(tables.feature_count, np.uint32), np.empty(CANDIDATE_SET_WIDTH)
    for row in row_order:
        for token in range(tokens.row_offsets[row], tokens.row_offsets[row + 1]):
            set_id, has_gold_label = words.candidate_sets[token], False
            candidate_count = int64(candidate_sets[set_id, CANDIDATE_COUNT])
            for rank in range(candidate_count):
                has_gold_label |= candidate_sets[set_id, FIRST_CANDIDATE + rank] == gold_labels[token]
            if candidate_count == 1 or not has_gold_label:
                continue
            fill_feature_offsets(offsets, len(weights) - MAX_LABELS, graphemes, tokens, words, token)
            total = 0.0
            for rank in range(candidate_count):
                odds[rank] = np.exp(
                    score_label(weights, offsets, candidate_sets[set_id, FIRST_CANDIDATE + rank])
                )
                total += odds[rank]
            for rank in range(candidate_count):
                label = candidate_sets[set_id, FIRST_CANDIDATE + rank]
                gradient = odds[rank] / total - (1.0 if label == gold_labels[token] else 0.0)
                if abs(gradient) > _MIN_GRADIENT:
                    for offset in offsets:
                        squared_gradients[offset + label] += gradient * gradient
                        weights[offset + label] -= (
                            learning_rate * gradient / np.sqrt(squared_gradients[offset + label])
                        )
