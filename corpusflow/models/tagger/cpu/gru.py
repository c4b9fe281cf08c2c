"""Compute an ensemble member's emission scores in int8, without torch.

The inputs are int8 as they are stored. A state lies in [-1, 1], so it too has a fixed scale, and no window's
result depends on the others in its batch.
"""

from typing import NamedTuple

import numpy as np
from numba import float32, uint64

from corpusflow.jit.decorators import kernel
from corpusflow.models.tagger.cpu.cell import count_active_spans, get_step_index, sigmoid, tanh
from corpusflow.models.tagger.cpu.matmul import MAX_WEIGHT, PANEL_WIDTH, TILE_ROWS, multiply, pack_panels
from corpusflow.models.tagger.features import FEATURE_ONE
from corpusflow.models.tagger.members import DIRECTION_SUFFIXES, EMBEDDING_NAMES, MemberWeights
from corpusflow.models.tagger.windows import Windows

_ZERO_POINT = 128  # The left operand of a product is unsigned.
_STATE_SCALE = 127
_WINDOWS_PER_BATCH = 6 * TILE_ROWS


class _QuantisedLayer(NamedTuple):
    """A linear layer: its output is the integer product times `scales`, plus `bias`."""

    weights: np.ndarray  # from `pack_panels`
    scales: np.ndarray  # float32 (3 * state_size,)
    bias: np.ndarray  # float32 (3 * state_size,), which also cancels the zero point


class _Direction(NamedTuple):
    """One direction of the GRU, with its half of the output layer."""

    input_layer: _QuantisedLayer
    recurrent_layer: _QuantisedLayer
    output_weights: np.ndarray  # float32 (tag_count, state_size)
    output_bias: np.ndarray  # float32 (tag_count,)


class CpuMember:
    """A member's weights, laid out for this processor."""

    def __init__(self, member: MemberWeights) -> None:
        self._embeddings = [member[name] for name in EMBEDDING_NAMES]
        embedding_scales = np.concatenate([member[f"{name}.scales"] for name in EMBEDDING_NAMES])
        lexicon_feature_count = member["gru.weight_ih_l0"].shape[1] - len(embedding_scales)
        input_scales = np.append(embedding_scales, np.full(lexicon_feature_count, 1 / FEATURE_ONE))
        output_halves = np.hsplit(member["output.weight"].astype(np.float32), 2)
        self._directions = [
            _Direction(
                input_layer=_quantise_layer(member, f"ih_{suffix}", input_scales),
                recurrent_layer=_quantise_layer(member, f"hh_{suffix}", 1 / _STATE_SCALE),
                output_weights=np.ascontiguousarray(output_weights),
                output_bias=member["output.bias"].astype(np.float32) / 2,
            )
            for suffix, output_weights in zip(DIRECTION_SUFFIXES, output_halves, strict=True)
        ]

    def add_emissions(
        self, emissions: np.ndarray, ngram_ids: np.ndarray, lexicon_features: np.ndarray, windows: Windows
    ) -> None:
        """Add this member's scores to `emissions`, float32 (grapheme_count, tag_count), for `windows`.

        `ngram_ids` and `lexicon_features` come from `extract_features`, for the same graphemes.
        """
        columns = [table.take(ngram_ids[:, order], axis=0) for order, table in enumerate(self._embeddings)]
        columns.append(lexicon_features)
        padding_width = -sum(column.shape[1] for column in columns) % 4
        columns.append(np.zeros((len(ngram_ids), padding_width), np.int8))
        inputs = np.concatenate(columns, axis=1).view(np.uint8)
        inputs ^= _ZERO_POINT
        for backwards, direction in enumerate(self._directions):
            _add_direction_scores(emissions, inputs.view(np.int32), windows, direction, backwards)


def _quantise_layer(member: MemberWeights, name: str, input_scales: np.ndarray | float) -> _QuantisedLayer:
    weights = member[f"gru.weight_{name}"].astype(np.float32) * input_scales
    scales = np.maximum(np.abs(weights).max(axis=1), 1e-12) / MAX_WEIGHT
    quantised = np.rint(weights / scales[:, None]).astype(np.int8)
    bias = member[f"gru.bias_{name}"] - _ZERO_POINT * quantised.sum(axis=1) * scales
    return _QuantisedLayer(pack_panels(quantised.T), scales.astype(np.float32), bias.astype(np.float32))


@kernel
def _add_direction_scores(
    emissions: np.ndarray, inputs: np.ndarray, windows: Windows, direction: _Direction, backwards: int
) -> None:
    """Run one direction over `windows`. `inputs` is int32 (grapheme_count, input_size / 4): packed bytes."""
    input_layer, recurrent_layer = direction.input_layer, direction.recurrent_layer
    output_weights, output_bias = direction.output_weights, direction.output_bias
    size = output_weights.shape[1]
    step_inputs = np.zeros((_WINDOWS_PER_BATCH, input_layer.weights.shape[1]), np.int32)
    packed_states = np.zeros((_WINDOWS_PER_BATCH, recurrent_layer.weights.shape[1]), np.int32)
    quantised_states, states = packed_states.view(np.uint8), np.empty((_WINDOWS_PER_BATCH, size), np.float32)
    input_products = np.empty((_WINDOWS_PER_BATCH, len(input_layer.weights) * PANEL_WIDTH), np.int32)
    state_products, gates = np.empty_like(input_products), np.empty(2 * size, np.float32)
    for first in range(0, len(windows.starts), _WINDOWS_PER_BATCH):
        lengths = windows.lengths[first : first + _WINDOWS_PER_BATCH]
        for row in range(_WINDOWS_PER_BATCH):
            for i in range(size):
                states[row, i], quantised_states[row, i] = 0, _ZERO_POINT
        for step in range(lengths[0]):
            active_count = count_active_spans(lengths, step)
            for row in range(active_count):
                index = get_step_index(windows.starts[first + row], lengths[row], step, backwards)
                for i in range(step_inputs.shape[1]):
                    step_inputs[row, i] = inputs[uint64(index), i]
            multiply(input_products, step_inputs, input_layer.weights, active_count)
            multiply(state_products, packed_states, recurrent_layer.weights, active_count)
            for row in range(active_count):
                for i in range(2 * size):  # the reset and update gates
                    from_input = float32(input_products[row, i]) * input_layer.scales[i] + input_layer.bias[i]
                    from_state = float32(state_products[row, i]) * recurrent_layer.scales[i]
                    gates[i] = sigmoid(from_input + from_state + recurrent_layer.bias[i])
                for i in range(size):
                    j = uint64(2 * size + i)
                    from_input = float32(input_products[row, j]) * input_layer.scales[j] + input_layer.bias[j]
                    from_state = (
                        float32(state_products[row, j]) * recurrent_layer.scales[j] + recurrent_layer.bias[j]
                    )
                    candidate = tanh(from_input + gates[i] * from_state)
                    states[row, i] = candidate + gates[uint64(size + i)] * (states[row, i] - candidate)
                for i in range(size):
                    quantised_states[row, i] = np.int32(
                        states[row, i] * float32(_STATE_SCALE) + float32(_ZERO_POINT + 0.5)
                    )
                index = get_step_index(windows.starts[first + row], lengths[row], step, backwards)
                if windows.output_starts[first + row] <= index < windows.output_ends[first + row]:
                    for tag in range(len(output_weights)):
                        score = output_bias[tag]
                        for i in range(size):
                            score += output_weights[tag, i] * states[row, i]
                        emissions[index, tag] += score
