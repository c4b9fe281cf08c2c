"""The summed emission scores of all members, in float16, with one kernel launch for all the recurrences.

Windows overlap, so they are first gathered end to end. A position is an index into that gathered sequence.
"""

from collections.abc import Sequence

import numpy as np
import torch
import triton
import triton.language as tl
from torch.nn.functional import pad

from corpusflow.models.gpu.spans import load_program_spans
from corpusflow.models.tagger.features import FEATURE_ONE
from corpusflow.models.tagger.gpu.viterbi import STATE_WIDTH
from corpusflow.models.tagger.members import (
    DIRECTION_SUFFIXES,
    EMBEDDING_NAMES,
    MemberWeights,
    dequantise_member,
)
from corpusflow.models.tagger.windows import Windows
from corpusflow.models.torch_utils import to_device

_WINDOWS_PER_PROGRAM, _TILE_SIZE = 32, 64
_INPUT_ALIGNMENT = 16  # for tensor cores


class GpuMembers:
    """The weights of all members on a device. States are padded to whole tiles, and the padding stays zero.

    Attributes:
        output_bias: float32 (tag_count,), summed over the members. `write_emissions` leaves it out.
        bytes_per_grapheme: About how much device memory `write_emissions` needs.
    """

    def __init__(self, members: Sequence[MemberWeights], device: torch.device) -> None:
        parameters = [dequantise_member(member) for member in members]
        state_size = parameters[0]["gru.weight_hh_l0"].shape[1]
        padding = -state_size % _TILE_SIZE
        self._state_size = state_size + padding

        def stack_members(name: str) -> torch.Tensor:
            return to_device(np.stack([member[name] for member in parameters]), device)

        def stack_gates(name: str) -> torch.Tensor:
            """Return (member, direction, input, gate, padded state)."""
            directions = torch.stack(
                [stack_members(f"gru.{name}_{suffix}") for suffix in DIRECTION_SUFFIXES], 1
            )
            return pad(
                directions.view(len(members), 2, 3, state_size, -1).permute(0, 1, 4, 2, 3), (0, padding)
            )

        self._embeddings = [stack_members(name).half() for name in EMBEDDING_NAMES]
        self._recurrent_weights = pad(stack_gates("weight_hh"), (0, 0, 0, 0, 0, padding)).half().contiguous()
        self._recurrent_bias = stack_gates("bias_hh").contiguous()
        # The input bias is the weight of one more input, which is always 1. Zeros after it align the width.
        input_weights = (
            torch.cat([stack_gates("weight_ih"), stack_gates("bias_ih")], 2).transpose(1, 2).flatten(2)
        )
        input_padding = -input_weights.shape[1] % _INPUT_ALIGNMENT
        self._constant_inputs = pad(input_weights.new_ones(1), (0, input_padding)).half()
        self._input_weights = pad(input_weights, (0, 0, 0, input_padding)).half()
        output_weights = pad(stack_members("output.weight").unflatten(2, (2, state_size)), (0, padding))
        output_weights = output_weights.permute(0, 2, 3, 1).flatten(0, 2)
        self._output_weights = pad(output_weights, (0, STATE_WIDTH.value - output_weights.shape[1])).half()
        self.output_bias = stack_members("output.bias").sum(0)
        self.bytes_per_grapheme = 2 * len(members) * (2 * self._input_weights.shape[1] + 8 * self._state_size)

    def write_emissions(
        self,
        emissions: torch.Tensor,
        ngram_ids: torch.Tensor,
        lexicon_features: torch.Tensor,
        windows: Windows,
    ) -> None:
        """Set the scores of the graphemes that take theirs from `windows`.

        Args:
            emissions: float16 (grapheme_count, STATE_WIDTH), the output.
            ngram_ids: int32 (ORDERS, grapheme_count).
            lexicon_features: int8 (grapheme_count, feature_count).
            windows: Windows over those graphemes.
        """
        first_positions = windows.lengths.cumsum() - windows.lengths
        output_lengths = windows.output_ends - windows.output_starts
        input_shifts = windows.starts - first_positions
        output_shifts = windows.output_starts - (output_lengths.cumsum() - output_lengths)
        position_count, output_count = int(windows.lengths.sum()), int(output_lengths.sum())
        host_arrays = np.stack(
            [first_positions, windows.lengths, input_shifts, output_lengths, output_shifts]
        )
        device_starts, device_lengths, device_input_shifts, device_output_lengths, device_output_shifts = (
            to_device(host_arrays, emissions.device)
        )

        input_indices = _concat_ranges(device_input_shifts, device_lengths, position_count)
        gate_inputs = self._project_inputs(ngram_ids[:, input_indices], lexicon_features[input_indices])
        member_count = len(self._input_weights)
        states = gate_inputs.new_empty(position_count, 2 * member_count * self._state_size)
        _run_recurrence[triton.cdiv(len(windows.starts), _WINDOWS_PER_PROGRAM), 2 * member_count](
            states=states,
            gate_inputs=gate_inputs,
            weights=self._recurrent_weights,
            biases=self._recurrent_bias,
            window_starts=device_starts,
            window_lengths=device_lengths,
            window_count=len(windows.starts),
            position_count=position_count,
            SIZE=self._state_size,
            ROWS=_WINDOWS_PER_PROGRAM,
            TILE=_TILE_SIZE,
        )

        output_indices = _concat_ranges(device_output_shifts, device_output_lengths, output_count)
        shifts = device_input_shifts.repeat_interleave(device_output_lengths, output_size=output_count)
        emissions[output_indices] = (states @ self._output_weights)[output_indices - shifts]

    def _project_inputs(self, ngram_ids: torch.Tensor, lexicon_features: torch.Tensor) -> torch.Tensor:
        """Return the input terms of all gates, float16 (member, position, direction * gate * state)."""
        shape = len(self._input_weights), len(lexicon_features), -1
        columns = [table.index_select(1, ids) for table, ids in zip(self._embeddings, ngram_ids, strict=True)]
        columns += [
            (lexicon_features.half() / FEATURE_ONE).expand(shape),
            self._constant_inputs.expand(shape),
        ]
        return torch.cat(columns, 2) @ self._input_weights


def _concat_ranges(shifts: torch.Tensor, lengths: torch.Tensor, total_length: int) -> torch.Tensor:
    """Return the integers below `total_length`, in runs of `lengths`, with each run's shift added."""
    repeated_shifts = shifts.repeat_interleave(lengths, output_size=total_length)
    return torch.arange(total_length, device=shifts.device) + repeated_shifts


@triton.jit(do_not_specialize=["window_count", "position_count"])
def _run_recurrence(
    states: tl.tensor,  # (position, member, direction, SIZE)
    gate_inputs: tl.tensor,  # (member, position, direction, gate, SIZE)
    weights: tl.tensor,  # (member, direction, SIZE, gate, SIZE)
    biases: tl.tensor,  # (member, direction, gate, SIZE)
    window_starts: tl.tensor,
    window_lengths: tl.tensor,
    window_count: int,
    position_count: int,
    SIZE: tl.constexpr,
    ROWS: tl.constexpr,
    TILE: tl.constexpr,
) -> None:
    """In each program, run one direction of one member over `ROWS` windows, from end to end."""
    start, length = load_program_spans(window_starts, window_lengths, window_count, ROWS)
    layer, state_stride = tl.program_id(1).to(tl.int64), tl.num_programs(1) * SIZE
    member, backwards, tile = layer // 2, layer % 2, tl.arange(0, TILE)
    position, direction = (start + backwards * (length - 1))[:, None], 1 - 2 * backwards
    states += position * state_stride + layer * SIZE + tile[None, :]
    gate_inputs += ((member * position_count + position) * 2 + backwards) * 3 * SIZE + tile[None, :]
    weights += (layer * SIZE + tile[:, None]) * 3 * SIZE + tile[None, :]
    biases += layer * 3 * SIZE + tile[None, :]
    step, max_length = tl.zeros([], tl.int64), tl.max(length)
    while step < max_length:
        is_active = step < length[:, None]
        previous_states, has_previous = states - direction * state_stride, is_active & (step > 0)
        for column in range(0, SIZE, TILE):
            reset = tl.load(gate_inputs + column, is_active, 0) + tl.load(biases + column)
            update = tl.load(gate_inputs + SIZE + column, is_active, 0) + tl.load(biases + SIZE + column)
            from_state = tl.zeros_like(reset) + tl.load(biases + 2 * SIZE + column)
            from_input = tl.load(gate_inputs + 2 * SIZE + column, is_active, 0)
            for row in range(0, SIZE, TILE):
                state = tl.load(previous_states + row, has_previous, 0)
                weight_tile = weights + row * 3 * SIZE + column
                reset = tl.dot(state, tl.load(weight_tile), reset)
                update = tl.dot(state, tl.load(weight_tile + SIZE), update)
                from_state = tl.dot(state, tl.load(weight_tile + 2 * SIZE), from_state)
            candidate = 2 * tl.sigmoid(2 * (from_input + tl.sigmoid(reset) * from_state)) - 1  # tanh
            carried = tl.sigmoid(update) * (tl.load(previous_states + column, has_previous, 0) - candidate)
            tl.store(states + column, candidate + carried, is_active)
        # At the next step, each thread reads what others have just written.
        tl.debug_barrier()
        states += direction * state_stride
        gate_inputs += direction * 6 * SIZE
        step += 1
