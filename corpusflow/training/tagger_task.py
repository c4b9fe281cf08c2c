"""The BiGRU-CRF tagger as a `Task` for the training loop: its examples, batches and dev score."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numba import int64
from torch import nn

from corpusflow.jit.decorators import kernel
from corpusflow.metrics.words import compute_f1
from corpusflow.models.tagger.cpu.ensemble import CpuEnsemble
from corpusflow.models.tagger.features import (
    LEXICON_FEATURE_COUNT,
    NgramVocabulary,
    SentenceBatch,
    extract_features,
)
from corpusflow.models.tagger.members import quantise_member
from corpusflow.models.tagger.network import TaggerNetwork
from corpusflow.models.tagger.tags import boundaries_to_tags
from corpusflow.spec.training import Pretraining, Schedule, TaggerSettings
from corpusflow.text.graphemes import ROW_PADDING
from corpusflow.text.tokens import Tokens, boundaries_to_tokens, tokens_to_boundaries
from corpusflow.training.batching import iter_bucketed_batches
from corpusflow.training.interfaces import Weights
from corpusflow.training.segmenter_data import SegmenterDataset


@dataclass(frozen=True, kw_only=True)
class TaggerExamples:
    """A tagged text, and the spans of it that are training examples."""

    char_ids: np.ndarray
    """uint16 (grapheme_count,)."""
    scripts: np.ndarray
    """uint8 (grapheme_count,)."""
    tags: np.ndarray
    """Integer (grapheme_count,): the expected tag of each grapheme."""
    starts: np.ndarray
    """int64 (example_count,): the index of each example's first grapheme."""
    lengths: np.ndarray
    """int64 (example_count,), in graphemes."""


def build_examples(dataset: SegmenterDataset, max_length: int, tag_count: int) -> TaggerExamples:
    """Make an example of each row. A row of over `max_length` graphemes is split between tokens."""
    starts, ends = _find_example_spans(dataset.tokens, max_length).T
    boundaries = tokens_to_boundaries(dataset.graphemes, dataset.tokens)
    return TaggerExamples(
        char_ids=dataset.graphemes.char_ids,
        scripts=dataset.graphemes.scripts,
        tags=boundaries_to_tags(boundaries, dataset.graphemes.scripts, tag_count),
        starts=starts.copy(),  # Contiguous, for `compute_run_key`.
        lengths=ends - starts,
    )


@kernel
def _find_example_spans(tokens: Tokens, max_length: int) -> np.ndarray:
    """Return int64 (example_count, 2): the start and the end of each example, in graphemes."""
    spans = []
    for row in range(len(tokens.row_offsets) - 1):
        first_token = tokens.row_offsets[row]
        for token in range(first_token, tokens.row_offsets[row + 1]):
            ends_row = token + 1 == tokens.row_offsets[row + 1]
            if ends_row or tokens.ends[token + 1] - tokens.starts[first_token] > max_length:
                spans.append((int64(tokens.starts[first_token]), int64(tokens.ends[token])))
                first_token = token + 1
    return np.array(spans)


@dataclass(frozen=True, kw_only=True)
class TaggerTask:
    """Trains one ensemble member on `examples`."""

    examples: TaggerExamples
    dev: SegmenterDataset
    vocabulary: NgramVocabulary
    lexicon: np.ndarray | None
    """The hash table from `build_hash_table` that lexicon features are taken from, if there is one."""
    settings: TaggerSettings
    tag_count: int

    def build_network(self, dropout: float) -> nn.Module:
        """Return a randomly initialised network."""
        settings = self.settings
        embedding_sizes = (settings.character_size, settings.bigram_size, settings.trigram_size)
        # Each table has one more row, for unknown n-grams.
        embedding_shapes = [
            (len(keys) + 1, size) for keys, size in zip(self.vocabulary, embedding_sizes, strict=True)
        ]
        lexicon_feature_count = 0 if self.lexicon is None else LEXICON_FEATURE_COUNT
        network = TaggerNetwork(embedding_shapes, lexicon_feature_count, settings.state_size, self.tag_count)
        network.dropout.p = dropout
        return network

    def iter_batches(self, schedule: Schedule, epoch: int, seed: int) -> Iterator[np.ndarray]:
        """Yield batches of all examples or, in pretraining, of this epoch's slice of one fixed shuffle."""
        lengths = self.examples.lengths
        example_indices = np.arange(len(lengths))
        if isinstance(schedule, Pretraining):
            epoch_size = max(1, int(len(lengths) * schedule.passes / schedule.epochs))
            shuffled = np.random.default_rng(seed).permutation(example_indices)
            positions = np.arange(epoch_size * (epoch - 1), epoch_size * epoch)
            example_indices = shuffled.take(positions, mode="wrap")
        rng = np.random.default_rng([seed, epoch])
        return iter_bucketed_batches(example_indices, lengths, schedule.batch_size, rng)

    def get_forward_arguments(self, example_indices: np.ndarray) -> tuple[Any, ...]:
        """Return the features and the expected tags of `example_indices`, int64 (batch_size,)."""
        examples = self.examples
        lengths = examples.lengths[example_indices]
        # Grapheme 0 is padding, so index 0 separates the examples as padding separates rows.
        grapheme_indices = np.zeros(lengths.sum() + ROW_PADDING * (len(lengths) + 1), np.int64)
        offset = ROW_PADDING
        for start, length in zip(examples.starts[example_indices], lengths, strict=True):
            grapheme_indices[offset : offset + length] = np.arange(start, start + length)
            offset += length + ROW_PADDING
        ngram_ids, lexicon_features = extract_features(
            examples.char_ids[grapheme_indices],
            examples.scripts[grapheme_indices],
            self.vocabulary,
            self.lexicon,
        )
        is_text = grapheme_indices > 0
        batch = SentenceBatch(ngram_ids[is_text], lexicon_features[is_text], lengths)
        return batch, examples.tags[grapheme_indices[is_text]]

    def compute_dev_score(self, weights: Weights, device: torch.device) -> float:
        """Return the token F1 of the quantised weights, as a bundle stores them. It runs on the CPU."""
        ensemble = CpuEnsemble(
            [quantise_member(weights)], self.vocabulary, self.lexicon, self.settings.window
        )
        boundaries = ensemble.predict_boundaries(self.dev.graphemes, self.dev.mask)
        predicted = _collect_spans(boundaries_to_tokens(self.dev.graphemes, boundaries))
        expected = _collect_spans(self.dev.tokens)
        return compute_f1(len(expected & predicted), len(predicted), len(expected))


def _collect_spans(tokens: Tokens) -> set[tuple[int, int]]:
    return set(zip(tokens.starts, tokens.ends, strict=True))
