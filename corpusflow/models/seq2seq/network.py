"""The encoder-decoder of Nematus (Sennrich et al., 2017), whose decoder also sees the input at its cursor."""

from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import nn
from torch.nn.utils import parametrize

from corpusflow.models.seq2seq.config import Seq2SeqConfig
from corpusflow.models.seq2seq.layers import BigramEmbedding, Gru, make_linear
from corpusflow.models.seq2seq.vocabulary import (
    FIRST_SYMBOL_ID,
    PADDING_ID,
    TYPE_COUNT,
    UNKNOWN_ID,
    InputBatch,
    Seq2SeqVocabulary,
)
from corpusflow.models.torch_utils import Dropout, to_device, use_mixed_precision

# The fraction of symbols that training replaces by UNKNOWN_ID, so that the model learns to handle it.
_SYMBOL_DROPOUT = 0.03
# The padding of target action ids, which the loss ignores.
TARGET_PADDING = -1


class EncoderOutput(NamedTuple):
    """A batch after encoding, as float tensors.

    Attributes:
        states: (example_count, symbol_count, 2 * state_size).
        attention_keys: (example_count, symbol_count, state_size).
        attention_mask: (example_count, symbol_count), minus infinity at padding and otherwise 0.
        cursor_features: (example_count, character_count + 1, word_size), for each cursor position.
        initial_states: (example_count, decoder_depth, state_size), the decoder's first state.
    """

    states: torch.Tensor
    attention_keys: torch.Tensor
    attention_mask: torch.Tensor
    cursor_features: torch.Tensor
    initial_states: torch.Tensor

    def select_rows(self, rows: torch.Tensor) -> "EncoderOutput":
        """Return the examples at the int64 indices `rows`."""
        return EncoderOutput._make(tensor[rows] for tensor in self)


class DecoderOutput(NamedTuple):
    """The result of some decoder steps, as float tensors.

    Attributes:
        logits: (example_count, beam_size, step_count, action_count).
        states: (example_count, beam_size, decoder_depth, state_size), after the last step.
        attention: (example_count, beam_size, step_count, symbol_count).
    """

    logits: torch.Tensor
    states: torch.Tensor
    attention: torch.Tensor


class Network(nn.Module):
    """The network. Bundles and checkpoints store its parameters by attribute name and in this order.

    Attributes:
        symbols, types, actions, bigrams: The embeddings.
        encoder: For each layer, the forward GRU and, in a bidirectional layer, the backward GRU.
        widen: Projects the output of a unidirectional layer to the size of a bidirectional one's.
        first: Computes the decoder's initial state from the mean encoder state.
        cursor: Computes the cursor features from the characters on both sides of the cursor.
        before, after: The transitions of the conditional GRU, before and after attention.
        key, query, attention: The parameters of additive attention.
        upper: The decoder's layers above the conditional GRU.
        readout, output: The hidden layer and the output layer over actions.
    """

    cursor_advances: torch.Tensor

    def __init__(self, config: Seq2SeqConfig, vocabulary: Seq2SeqVocabulary, dropout: float = 0) -> None:
        super().__init__()
        word_size, state_size = config.word_size, config.state_size
        self.dropout = Dropout(dropout)
        self.symbols = nn.Embedding(FIRST_SYMBOL_ID + len(vocabulary.symbols), word_size)
        self.types = nn.Embedding(TYPE_COUNT, word_size)
        self.actions = nn.Embedding(len(vocabulary.actions), word_size)
        has_bigrams = len(vocabulary.bigram_keys) > 0
        self.bigrams = BigramEmbedding(vocabulary.bigram_keys, word_size) if has_bigrams else None

        bidirectional_depth = max(config.bidirectional_depth, 1)
        self.encoder = nn.ModuleList()
        for depth in range(config.encoder_depth):
            input_size = 2 * state_size if depth else word_size
            direction_count = 2 if depth < bidirectional_depth else 1
            self.encoder.append(nn.ModuleList(Gru(input_size, config) for _ in range(direction_count)))
        has_unidirectional_layer = bidirectional_depth < config.encoder_depth
        self.widen = make_linear(state_size, 2 * state_size, config) if has_unidirectional_layer else None
        self.first = make_linear(2 * state_size, state_size, config)
        self.cursor = make_linear(4 * state_size + 2 * word_size, word_size, config)

        self.before = Gru(2 * word_size, config)
        self.after = Gru(2 * state_size, config)
        self.key = make_linear(2 * state_size, state_size, config)
        self.query = make_linear(state_size, state_size, config)
        self.attention = nn.Parameter(torch.randn(state_size) / state_size**0.5)
        self.upper = nn.ModuleList(Gru(state_size, config) for _ in range(config.decoder_depth - 1))
        self.readout = make_linear(3 * state_size + 2 * word_size, word_size, config)
        self.output = nn.Linear(word_size, len(vocabulary.actions))

        self.register_buffer("cursor_advances", torch.tensor(vocabulary.cursor_advances), persistent=False)
        for embedding in (self.symbols, self.types, self.actions):
            nn.init.normal_(embedding.weight, std=0.3)

    @property
    def device(self) -> torch.device:
        """The device of the parameters."""
        return self.cursor_advances.device

    def load_for_inference(self, weights: Mapping[str, np.ndarray], device: torch.device) -> Self:
        """Load a state dict of float arrays, fold in the weight normalisation, and move to `device`."""
        self.load_state_dict({name: torch.tensor(values) for name, values in weights.items()})
        for layer in list(self.modules()):
            if parametrize.is_parametrized(layer):
                parametrize.remove_parametrizations(layer, "weight")
        return self.to(device).eval().requires_grad_(False)

    def forward(self, batch: InputBatch, target_ids: np.ndarray) -> torch.Tensor:
        """Return the summed loss. `target_ids` is int32 (example_count, step_count), with TARGET_PADDING."""
        targets = to_device(target_ids, self.device).long()
        with parametrize.cached(), use_mixed_precision(self.device):
            logits = self.run_teacher_forcing(batch, targets.clamp(min=0)).logits[:, 0]
        return nn.functional.cross_entropy(
            logits.flatten(0, 1).float(), targets.flatten(), ignore_index=TARGET_PADDING, reduction="sum"
        )

    def run_teacher_forcing(self, batch: InputBatch, action_ids: torch.Tensor) -> DecoderOutput:
        """Decode one hypothesis that takes `action_ids`, which is int64 (example_count, step_count)."""
        encoded = self.encode(batch)
        previous_ids = nn.functional.pad(action_ids[:, :-1], (1, 0))
        cursors = self.cursor_advances[previous_ids].cumsum(1)
        return self.decode(encoded, previous_ids[:, None], cursors[:, None], encoded.initial_states[:, None])

    def encode(self, batch: InputBatch) -> EncoderOutput:
        """Run the encoder, and compute all that the decoder reuses at every step."""
        symbol_ids, type_ids, character_ids, symbol_indices = (
            to_device(array, self.device).long()
            for array in (batch.symbol_ids, batch.type_ids, batch.character_ids, batch.symbol_indices)
        )
        is_symbol = symbol_ids != PADDING_ID
        lengths = is_symbol.sum(1, keepdim=True)
        if self.training:
            is_dropped = (torch.rand(symbol_ids.shape, device=self.device) < _SYMBOL_DROPOUT) & (type_ids > 0)
            symbol_ids = symbol_ids.masked_fill(is_dropped, UNKNOWN_ID)
            is_character_dropped = is_dropped.gather(1, symbol_indices) & (character_ids != PADDING_ID)
            character_ids = character_ids.masked_fill(is_character_dropped, UNKNOWN_ID)

        embeddings = self.symbols(symbol_ids) + self.types(type_ids)
        if self.bigrams is not None:
            embeddings = embeddings + self.bigrams(symbol_ids)
        states = self.dropout(self._run_encoder_layers(embeddings, lengths))

        characters = torch.cat(
            [_gather_vectors(states, symbol_indices), self.dropout(self.symbols(character_ids))], 2
        )
        initial_state = self.first((states * is_symbol[..., None]).sum(1) / lengths).tanh()
        return EncoderOutput(
            states=states,
            attention_keys=self.key(states),
            attention_mask=torch.where(is_symbol, 0, -torch.inf),
            cursor_features=self.cursor(torch.cat([characters[:, :-1], characters[:, 1:]], 2)).tanh(),
            initial_states=initial_state[:, None].expand(-1, 1 + len(self.upper), -1),
        )

    def decode(
        self, encoded: EncoderOutput, previous_ids: torch.Tensor, cursors: torch.Tensor, states: torch.Tensor
    ) -> DecoderOutput:
        """Run the decoder for `step_count` steps.

        Args:
            encoded: The input.
            previous_ids: int64 (example_count, beam_size, step_count), the action before each step.
            cursors: int64, of the same shape: the cursor position at each step.
            states: float (example_count, beam_size, decoder_depth, state_size), before the first step.
        """
        example_count, beam_size, step_count = shape = previous_ids.shape
        last_position = encoded.cursor_features.shape[1] - 1
        features = _gather_vectors(encoded.cursor_features, cursors.flatten(1).clamp(max=last_position))
        inputs = torch.cat([self.actions(previous_ids.flatten(1)), features], 2)
        inputs = self.dropout(inputs.view(example_count * beam_size, step_count, -1))

        state, *upper_states = states.flatten(0, 1).unbind(1)
        keys, mask = encoded.attention_keys[:, None], encoded.attention_mask[:, None]
        steps = []
        # The conditional GRU: one transition, attention from its state, and a second transition.
        for step_inputs in inputs.unbind(1):
            state = self.before.run_step(step_inputs, state)
            queries = self.query(state).view(example_count, beam_size, 1, -1)
            # A sigmoid equals a tanh up to scales, which the weights learn, and is much faster on a CPU.
            energies = (keys + queries).sigmoid() @ (4 * self.attention)
            attention = (energies + mask).softmax(2)
            context = attention.bmm(encoded.states).flatten(0, 1)
            state = self.after.run_step(context, state)
            steps.append((state, context, attention.flatten(0, 1)))
        outputs, contexts, attention = (torch.stack(tensors, 1) for tensors in zip(*steps, strict=True))

        final_states = [state]
        for layer, layer_state in zip(self.upper, upper_states, strict=True):
            layer_outputs = layer(self.dropout(outputs), layer_state.contiguous())
            outputs = outputs + layer_outputs
            final_states.append(layer_outputs[:, -1])
        logits = self.output(self.dropout(self.readout(torch.cat([outputs, contexts, inputs], 2)).tanh()))
        return DecoderOutput(
            logits=logits.view(*shape, -1),
            states=torch.stack(final_states, 1).view(states.shape),
            attention=attention.view(*shape, -1),
        )

    def _run_encoder_layers(self, states: torch.Tensor, lengths: torch.Tensor) -> torch.Tensor:
        """Encode float (example_count, symbol_count, word_size). `lengths` is int64 (example_count, 1)."""
        indices = torch.arange(states.shape[1], device=self.device)
        # Reverses each example and leaves its padding at the end.
        reversal = torch.where(indices < lengths, lengths - 1 - indices, indices)
        for depth, layer in enumerate(self.encoder):
            inputs = self.dropout(states)
            forward_gru, *backward_grus = layer.children()
            outputs = forward_gru(inputs)
            if backward_grus:
                reversed_outputs = backward_grus[0](_gather_vectors(inputs, reversal))
                outputs = torch.cat([outputs, _gather_vectors(reversed_outputs, reversal)], 2)
            else:
                assert self.widen is not None
                outputs = self.widen(outputs)
            # Every layer but the first is residual.
            states = outputs + states if depth else outputs
        return states


def _gather_vectors(vectors: torch.Tensor, indices: torch.Tensor) -> torch.Tensor:
    """Index each example of (example_count, length, size) by its row of int64 (example_count, count)."""
    return vectors.gather(1, indices[..., None].expand(-1, -1, vectors.shape[2]))
