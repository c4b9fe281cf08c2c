"""Beam search for a batch of examples, on the network's device."""

import math
from typing import NamedTuple

import numpy as np
import torch

from corpusflow.models.seq2seq.actions import END_ID
from corpusflow.models.seq2seq.constraints import (
    MAX_CONSECUTIVE_INSERTIONS,
    DecodingConstraints,
    Progress,
    build_constraints,
)
from corpusflow.models.seq2seq.network import EncoderOutput, Network
from corpusflow.models.seq2seq.vocabulary import PADDING_ID, InputBatch, Seq2SeqVocabulary
from corpusflow.models.torch_utils import to_device

# In steps, by device type. Checking which examples have finished makes the host wait for a GPU.
_CHECK_INTERVALS = {"cpu": 1, "cuda": 4}
# Log-probabilities stay finite even if training has diverged, or the search would never end.
_MIN_LOG_PROBABILITY = -1e4
# No hypothesis can beat one whose probability is at least a half.
_UNBEATABLE_SCORE = math.log(0.5)


class _Beams(NamedTuple):
    """The hypotheses of the unfinished examples. Each tensor starts with (example_count, beam_size).

    Attributes:
        scores: float, the log-probabilities, in descending order.
        states: float (..., decoder_depth, state_size).
        progress: int64 (..., field_count), a stacked Progress.
        action_ids: int64 (..., step_count), the actions so far, after an initial END_ID.
        is_finished: bool.
    """

    scores: torch.Tensor
    states: torch.Tensor
    progress: torch.Tensor
    action_ids: torch.Tensor
    is_finished: torch.Tensor


@torch.inference_mode()
def search_best_actions(
    network: Network,
    vocabulary: Seq2SeqVocabulary,
    batch: InputBatch,
    *,
    beam_size: int,
    step_limits: np.ndarray | None,
    greedy_first: bool,
) -> list[list[int]]:
    """Return the action ids of each example's best hypothesis, without the final END_ID.

    Args:
        network: The model.
        vocabulary: Its vocabulary.
        batch: The examples.
        beam_size: The number of hypotheses for each example.
        step_limits: None to apply the constraints. Otherwise int64 (example_count,): any action is allowed,
            and each output is truncated to this length.
        greedy_first: Decode greedily, and use the beam only where it could find a better hypothesis.
    """
    encoded = network.encode(batch)
    constraints = build_constraints(batch, vocabulary, network.device)
    is_constrained = step_limits is None
    if step_limits is None:
        # A constrained output never reaches this limit.
        character_counts = (batch.character_ids != PADDING_ID).sum(axis=1)
        step_limits = 2 * (MAX_CONSECUTIVE_INSERTIONS + 1) * (character_counts + 1)
    limits = to_device(step_limits, network.device)

    results: dict[int, list[int]] = {}
    rows = torch.arange(len(limits), device=network.device)
    for size in (1, beam_size) if greedy_first and beam_size > 1 else (beam_size,):
        if not len(rows):
            break
        action_ids, scores = _run_beam_search(
            network,
            encoded.select_rows(rows),
            constraints.select_rows(rows),
            step_limits=limits[rows],
            beam_size=size,
            is_constrained=is_constrained,
        )
        results.update(zip(rows.tolist(), action_ids, strict=True))
        rows = rows[scores < _UNBEATABLE_SCORE]
    return [results[row] for row in range(len(limits))]


def _run_beam_search(
    network: Network,
    encoded: EncoderOutput,
    constraints: DecodingConstraints,
    *,
    step_limits: torch.Tensor,
    beam_size: int,
    is_constrained: bool,
) -> tuple[list[list[int]], torch.Tensor]:
    """Return each example's best action ids, and their log-probability as float (example_count,)."""
    example_count, device = len(step_limits), network.device
    best_action_ids: list[list[int]] = [[] for _ in range(example_count)]
    best_scores = torch.empty(example_count, device=device)
    rows = torch.arange(example_count, device=device)
    beams = _Beams(
        scores=torch.zeros(example_count, 1, device=device),
        states=encoded.initial_states[:, None],
        progress=rows.new_zeros(example_count, 1, len(Progress._fields)),
        action_ids=rows.new_full((example_count, 1, 1), END_ID),
        is_finished=torch.zeros(example_count, 1, dtype=torch.bool, device=device),
    )
    # A finished hypothesis stays in the beam with its score, by taking END_ID at no cost.
    action_ids = torch.arange(len(network.cursor_advances), device=device)
    finished_log_probabilities = torch.where(action_ids == END_ID, 0, -torch.inf)

    while len(rows):
        step = beams.action_ids.shape[2]
        cursors = Progress._make(beams.progress.unbind(2)).cursor
        output = network.decode(encoded, beams.action_ids[..., -1:], cursors[..., None], beams.states)
        log_probabilities = output.logits[:, :, 0].log_softmax(2)
        log_probabilities = log_probabilities.nan_to_num(_MIN_LOG_PROBABILITY).clamp(min=_MIN_LOG_PROBABILITY)
        if is_constrained:
            is_allowed = constraints.find_allowed_actions(beams.progress)
            log_probabilities = log_probabilities.masked_fill(~is_allowed, -torch.inf)
        must_end = beams.is_finished | (step > step_limits)[:, None]
        log_probabilities = torch.where(must_end[..., None], finished_log_probabilities, log_probabilities)
        beams = _extend_beams(beams._replace(states=output.states), log_probabilities, constraints, beam_size)

        # Scores only decrease, so an example is complete once its best hypothesis has finished.
        is_complete = beams.is_finished[:, 0]
        if step % _CHECK_INTERVALS[device.type] == 0 and is_complete.any():
            best_scores[rows[is_complete]] = beams.scores[is_complete, 0]
            completed_ids = beams.action_ids[is_complete, 0, 1:].tolist()
            for row, row_ids in zip(rows[is_complete].tolist(), completed_ids, strict=True):
                best_action_ids[row] = row_ids[: row_ids.index(END_ID)]
            active = torch.nonzero(~is_complete)[:, 0]
            encoded, constraints = encoded.select_rows(active), constraints.select_rows(active)
            rows, step_limits = rows[active], step_limits[active]
            beams = _Beams._make(tensor[active] for tensor in beams)
    return best_action_ids, best_scores


def _extend_beams(
    beams: _Beams, log_probabilities: torch.Tensor, constraints: DecodingConstraints, beam_size: int
) -> _Beams:
    """Keep the best extensions. `log_probabilities` is float (example_count, beam_size, action_count)."""
    example_count, _, action_count = log_probabilities.shape
    candidates = (beams.scores[..., None] + log_probabilities).flatten(1)
    scores, candidate_indices = candidates.topk(min(beam_size, candidates.shape[1]))
    example_indices = torch.arange(example_count, device=scores.device)[:, None]
    parents = (example_indices, candidate_indices // action_count)
    action_ids = candidate_indices % action_count
    return _Beams(
        scores=scores,
        states=beams.states[parents],
        progress=constraints.apply_actions(beams.progress[parents], action_ids),
        action_ids=torch.cat([beams.action_ids[parents], action_ids[..., None]], 2),
        is_finished=action_ids == END_ID,
    )
