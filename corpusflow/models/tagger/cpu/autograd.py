"""One direction of a GRU with its gradients, compiled, for training on a CPU.

The results equal those of `nn.GRU`, which spends most of a small batch's time between steps. Sentences lie
end to end in one array, longest first. A name that starts with `d_` is the gradient of the loss for a value.
"""

from typing import Any

import numpy as np
import torch
from numba import float32, uint64

from corpusflow.jit.decorators import kernel
from corpusflow.models.tagger.cpu.cell import count_active_spans, get_step_index, sigmoid, tanh
from corpusflow.models.tagger.cpu.matmul import PANEL_WIDTH, TILE_ROWS, multiply, pack_panels


class GRUDirection(torch.autograd.Function):
    """Map inputs (grapheme_count, input_size) to states (grapheme_count, state_size).

    The large products use numpy, which is twice as fast as torch on AMD's processors.
    """

    @staticmethod
    def forward(ctx: Any, lengths: np.ndarray, backwards: int, *tensors: torch.Tensor) -> torch.Tensor:
        """Run the GRU.

        Args:
            ctx: Autograd's context.
            lengths: int64 (sentence_count,), descending.
            backwards: 1 to read each sentence from its end.
            tensors: The float32 inputs, then one direction's weight_ih, weight_hh, bias_ih and bias_hh.
        """
        inputs, input_weights, weights, input_bias, bias = (tensor.detach().numpy() for tensor in tensors)
        gates = inputs @ input_weights.T
        gates += input_bias
        states, previous_states, recurrent = (
            np.empty((len(inputs), weights.shape[1]), np.float32) for _ in range(3)
        )
        _run_forward(
            gates, pack_panels(weights.T), bias, lengths, backwards, states, previous_states, recurrent
        )
        ctx.saved_arrays = (
            lengths,
            backwards,
            inputs,
            input_weights,
            weights,
            gates,
            previous_states,
            recurrent,
        )
        return torch.from_numpy(states)

    @staticmethod
    def backward(ctx: Any, *output_gradients: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        """Return the gradient for each argument of `forward`."""
        lengths, backwards, inputs, input_weights, weights, gates, previous_states, recurrent = (
            ctx.saved_arrays
        )
        d_states, d_recurrent = output_gradients[0].contiguous().numpy(), np.empty_like(gates)
        _run_backward(
            gates, pack_panels(weights), lengths, backwards, d_states, previous_states, recurrent, d_recurrent
        )
        d_gates = gates  # It was overwritten in place.
        gradients = (
            d_gates @ input_weights,
            d_gates.T @ inputs,
            d_recurrent.T @ previous_states,
            d_gates.sum(0),
            d_recurrent.sum(0),
        )
        return None, None, *map(torch.from_numpy, gradients)


@kernel
def _run_forward(
    gates: np.ndarray,
    weights: np.ndarray,
    bias: np.ndarray,
    lengths: np.ndarray,
    backwards: int,
    states: np.ndarray,
    previous_states: np.ndarray,
    recurrent: np.ndarray,
) -> None:
    """Replace the input terms in `gates` with the activations, and fill the last three arrays.

    `recurrent` receives the state's term of the candidate gate, before the reset gate scales it.
    """
    size, starts = states.shape[1], np.cumsum(lengths) - lengths
    hidden = np.zeros((len(lengths) + TILE_ROWS, size), np.float32)
    products = np.empty((len(hidden), len(weights) * PANEL_WIDTH), np.float32)
    for step in range(lengths[0]):
        active_count = count_active_spans(lengths, step)
        multiply(products, hidden, weights, active_count)
        for row in range(active_count):
            index = get_step_index(starts[row], lengths[row], step, backwards)
            # Short loops over few arrays, so that each one vectorises.
            for i in range(2 * size):
                gates[index, i] = sigmoid(gates[index, i] + products[row, i] + bias[i])
            for i in range(size):
                recurrent[index, i] = products[row, uint64(2 * size + i)] + bias[uint64(2 * size + i)]
            for i in range(size):
                j = uint64(2 * size + i)
                gates[index, j] = tanh(gates[index, j] + gates[index, i] * recurrent[index, i])
            for i in range(size):
                previous_states[index, i] = hidden[row, i]
            for i in range(size):
                candidate = gates[index, uint64(2 * size + i)]
                state = candidate + gates[index, uint64(size + i)] * (hidden[row, i] - candidate)
                states[index, i] = hidden[row, i] = state


@kernel
def _run_backward(
    gates: np.ndarray,
    weights: np.ndarray,
    lengths: np.ndarray,
    backwards: int,
    d_states: np.ndarray,
    previous_states: np.ndarray,
    recurrent: np.ndarray,
    d_recurrent: np.ndarray,
) -> None:
    """Store the gradient of the input terms in `gates`, and that of the state terms in `d_recurrent`."""
    size, starts = previous_states.shape[1], np.cumsum(lengths) - lengths
    d_gates = np.zeros((len(lengths) + TILE_ROWS, 3 * size), np.float32)
    d_hidden_from_gates = np.zeros((len(d_gates), len(weights) * PANEL_WIDTH), np.float32)
    d_hidden = np.zeros((len(d_gates), size), np.float32)
    one = float32(1)
    for step in range(lengths[0] - 1, -1, -1):
        active_count = count_active_spans(lengths, step)
        for row in range(active_count):
            index = get_step_index(starts[row], lengths[row], step, backwards)
            for i in range(size):
                d_hidden[row, i] += d_hidden_from_gates[row, i] + d_states[index, i]
            for i in range(size):
                update, candidate = gates[index, uint64(size + i)], gates[index, uint64(2 * size + i)]
                d_update = d_hidden[row, i] * (previous_states[index, i] - candidate)
                d_gates[row, uint64(size + i)] = d_update * update * (one - update)
            for i in range(size):
                update, candidate = gates[index, uint64(size + i)], gates[index, uint64(2 * size + i)]
                d_candidate = d_hidden[row, i] * (one - update)
                d_gates[row, uint64(2 * size + i)] = d_candidate * (one - candidate * candidate)
                d_hidden[row, i] *= update
            for i in range(size):
                reset = gates[index, i]
                d_gates[row, i] = (
                    d_gates[row, uint64(2 * size + i)] * recurrent[index, i] * reset * (one - reset)
                )
            for i in range(size):
                gates[index, uint64(2 * size + i)] = d_gates[row, uint64(2 * size + i)]
                d_gates[row, uint64(2 * size + i)] *= gates[index, i]
            for i in range(2 * size):
                gates[index, i] = d_gates[row, i]
            for i in range(3 * size):
                d_recurrent[index, i] = d_gates[row, i]
        multiply(d_hidden_from_gates, d_gates, weights, active_count)
