"""Run a trained network on examples, in batches that fit the device's memory."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from corpusflow.errors import CorpusflowError
from corpusflow.models.seq2seq.beam_search import search_best_actions
from corpusflow.models.seq2seq.config import Seq2SeqConfig
from corpusflow.models.seq2seq.examples import Example
from corpusflow.models.seq2seq.network import Network
from corpusflow.models.seq2seq.vocabulary import Seq2SeqVocabulary
from corpusflow.models.torch_utils import to_device

_SYMBOLS_PER_BATCH = {"cpu": 1 << 13, "cuda": 1 << 16}
# The limit of unconstrained decoding with no `maxratio`. It is Nematus's.
_DEFAULT_STEP_LIMIT = 200


class Transducer:
    """Maps examples to the actions that a trained network predicts."""

    def __init__(
        self, settings: Mapping[str, Any], weights: Mapping[str, np.ndarray], device: torch.device
    ) -> None:
        """Build the network from a bundle's `settings` and its `network` section."""
        self._config = Seq2SeqConfig(**settings["design"])
        self.vocabulary = Seq2SeqVocabulary(settings)
        # Initialising the layers must not advance the generator of a training in progress.
        with torch.random.fork_rng(devices=[]):
            self._network = Network(self._config, self.vocabulary).load_for_inference(weights, device)
        self._symbols_per_batch = _SYMBOLS_PER_BATCH[device.type]

    def predict_actions(
        self, examples: Sequence[Example], *, constrained: bool = True, exhaustive: bool = False
    ) -> list[list[str]]:
        """Return the actions for each example, without the final END.

        Args:
            examples: The inputs.
            constrained: Whether to apply the decoding constraints. Length prediction never has them.
            exhaustive: Disable two optimisations that do not change the result: decoding duplicates once,
                and decoding greedily first.
        """
        pending = list(examples if exhaustive else dict.fromkeys(examples))
        pending.sort(key=lambda example: len(example.symbols))
        results: dict[Example, list[str]] = {}
        while pending:
            batch = pending[-max(self._symbols_per_batch // len(pending[-1].symbols), 1) :]
            try:
                actions = self._decode_batch(batch, constrained=constrained, exhaustive=exhaustive)
            except torch.OutOfMemoryError:
                if len(batch) == 1:
                    message = f"{self._network.device} has too little free memory to decode one example."
                    raise CorpusflowError(message) from None
                self._symbols_per_batch //= 2
                continue
            results.update(zip(batch, actions, strict=True))
            del pending[-len(batch) :]
        return [results[example] for example in examples]

    @torch.inference_mode()
    def compute_attention(self, example: Example, actions: Sequence[str]) -> np.ndarray:
        """Return float32 (action_count, symbol_count), the attention weights while taking `actions`."""
        action_ids = to_device(np.array([self.vocabulary.encode_actions(actions)]), self._network.device)
        output = self._network.run_teacher_forcing(self.vocabulary.encode_examples([example]), action_ids)
        return output.attention[0, 0].cpu().numpy()

    def _decode_batch(self, batch: list[Example], *, constrained: bool, exhaustive: bool) -> list[list[str]]:
        is_constrained = constrained and not self._config.predicts_length
        results = search_best_actions(
            self._network,
            self.vocabulary,
            self.vocabulary.encode_examples(batch),
            beam_size=self._config.beam,
            step_limits=None if is_constrained else self._compute_step_limits(batch),
            greedy_first=not exhaustive,
        )
        return [[self.vocabulary.actions[action_id] for action_id in action_ids] for action_ids in results]

    def _compute_step_limits(self, batch: list[Example]) -> np.ndarray:
        if not self._config.maxratio:
            return np.full(len(batch), _DEFAULT_STEP_LIMIT)
        # The ratio is to the input's length with its start and end symbols.
        input_lengths = np.array([len(example.text) + 2 for example in batch])
        return (self._config.maxratio * input_lengths).astype(np.int64)
