"""The CRF's loss and gradients on a GPU, in one kernel launch."""

import numpy as np
import torch
import triton
import triton.language as tl

from corpusflow.models.tagger.gpu.viterbi import STATE_WIDTH
from corpusflow.models.torch_utils import to_device

# Finite, so that the difference of two impossible scores is not NaN.
_IMPOSSIBLE = tl.constexpr(-1e30)


def compute_crf_loss(
    emissions: torch.Tensor, transitions: torch.Tensor, tags: np.ndarray, lengths: np.ndarray
) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """As the CPU's `compute_crf_loss`, with `emissions`, `transitions` and the results on the GPU."""
    starts, device_lengths = to_device(np.stack([lengths.cumsum() - lengths, lengths]), emissions.device)
    losses, d_emissions = transitions.new_empty(len(lengths)), torch.empty_like(emissions)
    d_transitions = transitions.new_empty(len(lengths), *transitions.shape)
    _run_forward_backward[(len(lengths),)](
        losses=losses,
        d_emissions=d_emissions,
        d_transitions=d_transitions,
        forward_scores=transitions.new_empty(len(tags), STATE_WIDTH.value),
        emissions=emissions,
        transitions=transitions,
        tags=to_device(tags, emissions.device),
        starts=starts,
        lengths=device_lengths,
        TAG_COUNT=emissions.shape[1],
        num_warps=1,
    )
    return losses.sum(), d_emissions, d_transitions.sum(0)


@triton.jit
def _log_sum_exp(values: tl.tensor, axis: tl.constexpr) -> tl.tensor:
    maximum = tl.max(values, axis)
    return maximum + tl.log(tl.sum(tl.exp(values - tl.expand_dims(maximum, axis)), axis))


@triton.jit
def _load_emissions(
    emissions: tl.tensor, index: tl.tensor, end: tl.tensor, TAG_COUNT: tl.constexpr
) -> tl.tensor:
    """At a sentence's `end`, only the state TAG_COUNT is possible, which stands for both BOS and EOS."""
    state = tl.arange(0, STATE_WIDTH)
    scores = tl.load(emissions + index * TAG_COUNT + state, (index < end) & (state < TAG_COUNT), _IMPOSSIBLE)
    return tl.where((index == end) & (state == TAG_COUNT), 0, scores)


@triton.jit
def _run_forward_backward(
    losses: tl.tensor,
    d_emissions: tl.tensor,
    d_transitions: tl.tensor,
    forward_scores: tl.tensor,
    emissions: tl.tensor,
    transitions: tl.tensor,
    tags: tl.tensor,
    starts: tl.tensor,
    lengths: tl.tensor,
    TAG_COUNT: tl.constexpr,
) -> None:
    """Process one sentence in each program, in log space, normalising at each step."""
    sentence, state = tl.program_id(0), tl.arange(0, STATE_WIDTH)
    start = tl.load(starts + sentence)
    end = start + tl.load(lengths + sentence)
    transition = state[:, None] * (TAG_COUNT + 1) + state[None, :]
    is_transition = tl.maximum(state[:, None], state) <= TAG_COUNT
    transition_scores = tl.load(transitions + transition, is_transition, _IMPOSSIBLE)
    initial = tl.where(state == TAG_COUNT, 0.0, _IMPOSSIBLE)
    forward, loss, index = initial, tl.zeros([], tl.float32), start
    while index <= end:
        forward = _log_sum_exp(forward[:, None] + transition_scores, 0)
        forward += _load_emissions(emissions, index, end, TAG_COUNT)
        total = _log_sum_exp(forward, 0)
        forward -= total
        loss += total
        tl.store(forward_scores + index * STATE_WIDTH + state, forward, index < end)
        index += 1
    tl.debug_barrier()
    backward, d_transition_scores = tl.zeros_like(initial), tl.zeros_like(transition_scores)
    while index > start:
        index -= 1
        scores = transition_scores + _load_emissions(emissions, index, end, TAG_COUNT)[None, :]
        stored_forward = tl.load(forward_scores + (index - 1) * STATE_WIDTH + state, index > start, 0)
        pair_scores = tl.where(index > start, stored_forward, initial)[:, None] + scores + backward[None, :]
        total = _log_sum_exp(_log_sum_exp(pair_scores, 1), 0)
        previous_tag = tl.load(tags + index - 1, index > start, TAG_COUNT)
        is_gold = (state[:, None] == previous_tag) & (
            state[None, :] == tl.load(tags + index, index < end, TAG_COUNT)
        )
        gradient = tl.exp(pair_scores - total) - is_gold.to(tl.float32)
        d_transition_scores += gradient
        loss -= tl.sum(tl.where(is_gold, scores, 0))
        tl.store(
            d_emissions + index * TAG_COUNT + state, tl.sum(gradient, 0), (index < end) & (state < TAG_COUNT)
        )
        backward = _log_sum_exp(scores + backward[None, :], 1) - total
    tl.store(losses + sentence, loss)
    sentence_offset = sentence * (TAG_COUNT + 1) * (TAG_COUNT + 1)
    tl.store(d_transitions + sentence_offset + transition, d_transition_scores, is_transition)
