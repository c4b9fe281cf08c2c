"""The network's building blocks. The attribute names of a module are stored in bundles and checkpoints."""

import warnings

import numpy as np
import torch
from torch import nn
from torch.nn.utils.parametrizations import weight_norm

from corpusflow.models.seq2seq.config import Seq2SeqConfig
from corpusflow.models.seq2seq.vocabulary import BIGRAM_SHIFT
from corpusflow.models.tagger.cpu.autograd import GRUDirection

# Normalised weights are computed, so cuDNN must copy them, and it warns of that at every call.
warnings.filterwarnings("ignore", "RNN module weights are not part of single contiguous")

# The fraction of bigrams that training replaces by the unknown bigram.
_BIGRAM_DROPOUT = 0.3


def make_linear(input_size: int, output_size: int, config: Seq2SeqConfig) -> nn.Linear:
    """Return a linear layer, with weight normalisation if `config` has it."""
    layer = nn.Linear(input_size, output_size)
    return weight_norm(layer) if config.weight_norm else layer


class BigramEmbedding(nn.Module):
    """Embeds each symbol together with the previous one. All unknown pairs share row 0."""

    keys: torch.Tensor

    def __init__(self, keys: np.ndarray, size: int) -> None:
        """Create a zero vector of `size` for each of `keys`, which is int64 (bigram_count,) and sorted."""
        super().__init__()
        self.register_buffer("keys", torch.tensor(np.append(-1, keys)), persistent=False)
        self.vectors = nn.Embedding(len(self.keys), size)
        nn.init.zeros_(self.vectors.weight)

    def forward(self, symbol_ids: torch.Tensor) -> torch.Tensor:
        """Map int64 (example_count, symbol_count) to float (example_count, symbol_count, size)."""
        keys = nn.functional.pad(symbol_ids[:, :-1], (1, 0)) << BIGRAM_SHIFT | symbol_ids
        rows = torch.searchsorted(self.keys, keys, right=True) - 1
        is_known = self.keys[rows] == keys
        if self.training:
            is_known &= torch.rand(rows.shape, device=rows.device) > _BIGRAM_DROPOUT
        return self.vectors(torch.where(is_known, rows, 0))


class Gru(nn.Module):
    """A GRU with optional weight normalisation and layer normalisation.

    Attributes:
        direct: The projection of the input to the reset, update and candidate gates.
        recurrent: The projection of the state to the same gates.
        norms: The layer normalisations of those two, or empty.
    """

    def __init__(self, input_size: int, config: Seq2SeqConfig) -> None:
        super().__init__()
        self._state_size = config.state_size
        gates_size = 3 * config.state_size
        self.direct = make_linear(input_size, gates_size, config)
        self.recurrent = make_linear(config.state_size, gates_size, config)
        self.norms = nn.ModuleList([nn.LayerNorm(gates_size) for _ in range(2)] if config.layer_norm else [])

    def run_step(self, inputs: torch.Tensor, state: torch.Tensor) -> torch.Tensor:
        """Return the next state, for float (row_count, input_size) and (row_count, state_size)."""
        if not self.norms:
            return torch.gru_cell(inputs, state, *self._get_weights())
        input_reset, input_update, input_candidate = self.norms[0](self.direct(inputs)).chunk(3, -1)
        state_reset, state_update, state_candidate = self.norms[1](self.recurrent(state)).chunk(3, -1)
        candidate = (input_candidate + (input_reset + state_reset).sigmoid() * state_candidate).tanh()
        return candidate.lerp(state.type_as(candidate), (input_update + state_update).sigmoid())

    def forward(self, inputs: torch.Tensor, state: torch.Tensor | None = None) -> torch.Tensor:
        """Return float (row_count, step_count, state_size), the state after each step.

        Args:
            inputs: float (row_count, step_count, input_size).
            state: float (row_count, state_size), the initial state. It is zero by default.
        """
        row_count, step_count = inputs.shape[:2]
        if state is None and not self.norms and not inputs.is_cuda:
            lengths = np.full(row_count, step_count)
            outputs = GRUDirection.apply(lengths, 0, inputs.flatten(0, 1), *self._get_weights())
            return outputs.unflatten(0, (row_count, step_count))
        if state is None:
            state = inputs.new_zeros(row_count, self._state_size)
        if not self.norms and step_count > 1:
            outputs, _ = torch.gru(
                inputs,
                state[None],
                self._get_weights(),
                has_biases=True,
                num_layers=1,
                dropout=0.0,
                train=self.training,
                bidirectional=False,
                batch_first=True,
            )
            return outputs
        states = []
        for step_inputs in inputs.unbind(1):
            state = self.run_step(step_inputs, state)
            states.append(state)
        return torch.stack(states, 1)

    def _get_weights(self) -> list[torch.Tensor]:
        """Return the parameters in the order of torch's GRU functions."""
        return [self.direct.weight, self.recurrent.weight, self.direct.bias, self.recurrent.bias]
