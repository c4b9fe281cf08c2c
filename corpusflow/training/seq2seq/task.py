"""The encoder-decoder as a Task of the training loop."""

import functools
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from torch import nn

from corpusflow.models.seq2seq.config import Seq2SeqConfig
from corpusflow.models.seq2seq.evaluation import compute_scores, predict_examples
from corpusflow.models.seq2seq.examples import MAX_EXAMPLE_LENGTH, ExampleEncoder
from corpusflow.models.seq2seq.gold import GoldExample, build_target_actions, extract_gold_examples
from corpusflow.models.seq2seq.network import TARGET_PADDING, Network
from corpusflow.models.seq2seq.transducer import Transducer
from corpusflow.models.seq2seq.vocabulary import InputBatch, Seq2SeqVocabulary, pad_rows
from corpusflow.reports.seq2seq import get_primary_score
from corpusflow.spec.training import Schedule
from corpusflow.training.batching import iter_bucketed_batches
from corpusflow.training.interfaces import Weights

# Subsampling keeps this many times more occurrences of a word that is not always its own lemma.
_INFLECTED_WORD_WEIGHT = 15


@dataclass(frozen=True, kw_only=True)
class Seq2SeqTask:
    """Implements `interfaces.Task`. The worker builds the examples, so that variants do so in parallel.

    Attributes:
        settings: The result of `build_bundle_settings`.
        train: The training split, from `read_treebank`.
        dev: The dev split.
        subsample: Whether an epoch of a word-level task takes only some occurrences of frequent words.
    """

    settings: dict[str, Any]
    train: pa.Table
    dev: pa.Table
    subsample: bool = False

    def build_network(self, dropout: float) -> nn.Module:
        """Return a randomly initialised network."""
        return Network(self._encoder.config, self._vocabulary, dropout)

    def iter_batches(self, schedule: Schedule, epoch: int, seed: int) -> Iterator[np.ndarray]:
        """Yield int64 (batch_size,) indices of training examples that have targets of similar lengths."""
        generator = np.random.default_rng([seed, epoch])
        lengths = (self._target_ids != TARGET_PADDING).sum(axis=1)
        indices = np.arange(len(lengths))
        if self.subsample and self._encoder.config.is_word_level:
            indices = indices[generator.random(len(indices)) < self._keep_probabilities]
        return iter_bucketed_batches(indices, lengths, schedule.batch_size, generator)

    def get_forward_arguments(self, examples: np.ndarray) -> tuple[Any, ...]:
        """Return the arguments of `Network.forward`, for a batch from `iter_batches`."""
        target_ids = self._target_ids[examples]
        step_count = (target_ids != TARGET_PADDING).sum(axis=1).max()
        return self._inputs.select_rows(examples), target_ids[:, :step_count]

    def compute_dev_score(self, weights: Weights, device: torch.device) -> float:
        """Return the primary score of greedy decoding on the dev split."""
        greedy_settings = self.settings | {"design": self.settings["design"] | {"beam": 1}}
        transducer = Transducer(greedy_settings, weights, device)
        predictions = predict_examples(self._dev_examples, self._encoder, transducer, constrained=True)
        return get_primary_score(compute_scores(self._dev_examples, predictions, self._encoder.config))

    @functools.cached_property
    def _encoder(self) -> ExampleEncoder:
        return ExampleEncoder(Seq2SeqConfig(**self.settings["design"]), self.settings["codes"])

    @functools.cached_property
    def _vocabulary(self) -> Seq2SeqVocabulary:
        return Seq2SeqVocabulary(self.settings)

    @functools.cached_property
    def _dev_examples(self) -> list[GoldExample]:
        return extract_gold_examples(self.dev, self._encoder)

    @functools.cached_property
    def _train_examples(self) -> list[GoldExample]:
        examples = extract_gold_examples(self.train, self._encoder)
        return [gold for gold in examples if len(gold.example.text) <= MAX_EXAMPLE_LENGTH]

    @functools.cached_property
    def _inputs(self) -> InputBatch:
        return self._vocabulary.encode_examples([gold.example for gold in self._train_examples])

    @functools.cached_property
    def _target_ids(self) -> np.ndarray:
        """int32 (example_count, max_step_count)."""
        targets = (build_target_actions(gold.words, self._encoder) for gold in self._train_examples)
        return pad_rows([self._vocabulary.encode_actions(actions) for actions in targets], TARGET_PADDING)

    @functools.cached_property
    def _keep_probabilities(self) -> np.ndarray:
        """float64 (example_count,). Of a word's n occurrences, √n are kept, or more if it is inflected."""
        words = [gold.words[0] for gold in self._train_examples]
        counts = Counter(word.form for word in words)
        weights = {word.form: _INFLECTED_WORD_WEIGHT for word in words if word.form != word.lemma}
        return np.array([weights.get(word.form, 1) / counts[word.form] ** 0.5 for word in words])
