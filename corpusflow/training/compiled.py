"""The trainer of `kind: distil`: the n-gram tables of a compiled segmenter, and a labeller.

The segmenter minimises the logistic loss of each boundary with Adagrad, first on the teacher's text and
then on gold data. `models.compiled.segmenter` describes the patterns, lanes and packed rows.

There are far more n-grams than hashed rows, so each row is owned by the n-gram with the largest total
error, which a weighted majority vote finds. The owner's errors add to the row's vote balance, those of other
n-grams subtract from it, and an n-gram that makes the balance negative becomes the owner.
"""

from typing import NamedTuple

import numpy as np

from corpusflow.jit.decorators import kernel
from corpusflow.models.compiled.segmenter import (
    DIRECT_BIAS,
    DIRECT_ROWS,
    HASHED_BIAS,
    HASHED_ORDERS,
    LANES,
    PATTERNS,
    CompiledSegmenter,
    compute_check_bits,
    compute_pattern_keys,
    get_hashed_row_index,
)
from corpusflow.spec.training import CompiledSettings, DistilJob
from corpusflow.text.graphemes import ROW_PADDING
from corpusflow.text.mask import FREE
from corpusflow.text.tokens import tokens_to_boundaries
from corpusflow.training.components import Component, assemble_model, fit_labeller
from corpusflow.training.interfaces import StatusCallback, TrainingPlan
from corpusflow.training.job_data import load_job_data
from corpusflow.training.segmenter_data import SegmenterDataset

# The text is shuffled in blocks of this many consecutive boundaries.
_BLOCK_SIZE = 64
# The log odds that one unit of a stored weight stands for.
_QUANTISATION_STEP = 0.125
# The largest magnitude that fits beside the check bits of a hashed row.
_MAX_WEIGHT = (HASHED_BIAS - 1) * _QUANTISATION_STEP
# A boundary whose gradient is no larger than this causes no update.
_MIN_GRADIENT = 0.004


class _TrainingTable(NamedTuple):
    """The hashed rows, followed by the `DIRECT_ROWS` direct ones."""

    weights: np.ndarray
    """float32 (row_count, 2 * LANES): each lane's weight, then each lane's sum of squared gradients."""
    owner_keys: np.ndarray
    """uint32 (row_count,): the hash of the n-gram that owns the row. Always 0 for a direct row."""
    vote_balances: np.ndarray
    """float32 (row_count,)."""


def plan_training(job: DistilJob, on_status: StatusCallback) -> TrainingPlan:
    """Fit the whole model in this process. The plan has no Ray Train runs."""
    data = load_job_data(job, on_status)
    labeller = fit_labeller(data, job.lemmatiser, lexicon_file=job.data.lexicon, on_status=on_status)
    on_status("Training the segmenter")
    segmenter = fit_segmenter(data.build_gold_dataset(), data.build_teacher_dataset(), job.segmenter)
    model = assemble_model(
        model_kind="compiled",
        name=job.output.path,
        data=data,
        segmenter=Component(sections={"boundaries": segmenter._asdict()}),
        labeller=labeller,
    )
    return TrainingPlan(build_model=lambda _members: model)


def fit_segmenter(
    gold: SegmenterDataset, teacher: SegmenterDataset | None, settings: CompiledSettings
) -> CompiledSegmenter:
    """Fit and quantise the tables. The result is deterministic."""
    row_count = settings.rows + DIRECT_ROWS
    table = _TrainingTable(
        weights=np.zeros((row_count, 2 * LANES), np.float32),
        owner_keys=np.zeros(row_count, np.uint32),
        vote_balances=np.zeros(row_count, np.float32),
    )
    rng = np.random.default_rng(0)
    for dataset, pass_count in ((teacher, settings.teacher_passes), (gold, settings.epochs)):
        if dataset is None:
            continue
        boundaries = tokens_to_boundaries(dataset.graphemes, dataset.tokens)
        block_starts = np.arange(ROW_PADDING + 1, len(dataset.mask) - ROW_PADDING, _BLOCK_SIZE)
        # Adagrad's sums are reset, so that the gold data can override the teacher.
        table.weights[:, LANES:] = 0
        for pass_index in range(pass_count):
            # Ownership is frozen in the last of several passes, so that the final owners learn their weights.
            is_frozen = pass_count > 1 and pass_index == pass_count - 1
            _fit_one_pass(
                table=table,
                char_ids=dataset.graphemes.char_ids,
                scripts=dataset.graphemes.scripts,
                mask=dataset.mask,
                boundaries=boundaries,
                block_starts=rng.permutation(block_starts),
                learning_rate=settings.learning_rate,
                vote_weight=0.0 if is_frozen else 1.0,
            )
    hashed_rows = _pack_rows(table.weights[: settings.rows, :LANES], HASHED_BIAS)
    direct_rows = _pack_rows(table.weights[settings.rows :, :LANES], DIRECT_BIAS)
    check_bits = _compute_row_check_bits(table.owner_keys[: settings.rows])
    return CompiledSegmenter(hashed_rows | check_bits, direct_rows)


def _pack_rows(weights: np.ndarray, bias: int) -> np.ndarray:
    """Quantise float32 (row_count, LANES) to uint32 (row_count,), with one biased byte per lane."""
    return (np.rint(weights / _QUANTISATION_STEP) + bias).astype(np.uint8).view(np.uint32)[:, 0]


@kernel
def _compute_row_check_bits(owner_keys: np.ndarray) -> np.ndarray:
    """Map uint32 (row_count,) n-gram hashes to their uint32 check bits."""
    return np.array([compute_check_bits(key) for key in owner_keys])


@kernel
def _fit_one_pass(
    table: _TrainingTable,
    char_ids: np.ndarray,
    scripts: np.ndarray,
    mask: np.ndarray,
    boundaries: np.ndarray,
    block_starts: np.ndarray,
    learning_rate: float,
    vote_weight: float,
) -> None:
    """Update `table` in place, with one step for each FREE boundary.

    Args:
        char_ids: uint16 (grapheme_count,).
        scripts: uint8 (grapheme_count,).
        mask: int8 (grapheme_count,): SPLIT, JOIN or FREE.
        boundaries: uint8 (grapheme_count,), 1 where a token starts.
        block_starts: int64 (block_count,): the first grapheme of each block, in training order.
        vote_weight: 1 if rows may change their owner, or else 0.
    """
    weights, owner_keys, vote_balances = table.weights, table.owner_keys, table.vote_balances
    hashed_row_count = len(owner_keys) - DIRECT_ROWS
    rows = np.empty((PATTERNS, _BLOCK_SIZE + LANES), np.int64)
    keys = np.empty((PATTERNS, _BLOCK_SIZE + LANES), np.uint32)
    for start in block_starts:
        boundary_count = min(_BLOCK_SIZE, len(mask) - ROW_PADDING - start)
        compute_pattern_keys(keys, char_ids, scripts, start - 1, boundary_count + LANES - 1)
        for index in range(boundary_count + LANES - 1):
            for pattern in range(HASHED_ORDERS):
                rows[pattern, index] = get_hashed_row_index(keys[pattern, index], hashed_row_count)
            for pattern in range(HASHED_ORDERS, PATTERNS):
                rows[pattern, index] = hashed_row_count + keys[pattern, index]
                keys[pattern, index] = 0
        for index in range(boundary_count):
            if mask[start + index] != FREE:
                continue
            score = 0.0
            for lane in range(LANES):
                for pattern in range(PATTERNS):
                    row = rows[pattern, index + lane]
                    # A product, since ownership is too unpredictable for a branch in this hot loop.
                    score += weights[row, lane] * (owner_keys[row] == keys[pattern, index + lane])
            gradient = 1 / (1 + np.exp(-score)) - boundaries[start + index]
            if abs(gradient) <= _MIN_GRADIENT:
                continue
            for lane in range(LANES):
                for pattern in range(PATTERNS):
                    row, key = rows[pattern, index + lane], keys[pattern, index + lane]
                    vote_balances[row] += vote_weight * abs(gradient) * (1 if owner_keys[row] == key else -1)
                    if vote_balances[row] < 0:
                        owner_keys[row] = key
                        vote_balances[row] = -vote_balances[row]
                        weights[row, :] = 0
                    if owner_keys[row] == key:
                        weights[row, LANES + lane] += gradient * gradient
                        step = learning_rate * gradient / np.sqrt(weights[row, LANES + lane] + 1)
                        weights[row, lane] = min(max(weights[row, lane] - step, -_MAX_WEIGHT), _MAX_WEIGHT)
