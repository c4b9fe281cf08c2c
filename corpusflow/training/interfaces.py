"""The types that trainers, the scheduler and the loop exchange. Neither Ray nor torch is imported."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from corpusflow.models.bundle import Arrays, BundleMetadata
from corpusflow.spec.training import Schedule

if TYPE_CHECKING:
    import torch

Weights = dict[str, np.ndarray]
"""A network's `state_dict`, as numpy arrays."""

StatusCallback = Callable[[str], None]
"""Receives a description of each slow step as it starts."""


class Task(Protocol):
    """A network and its data, as the training loop needs them. It is pickled and sent to each worker."""

    def build_network(self, dropout: float) -> "torch.nn.Module":
        """Return a randomly initialised network whose `forward` returns the loss summed over a batch."""

    def iter_batches(self, schedule: Schedule, epoch: int, seed: int) -> Iterator[np.ndarray]:
        """Yield the example indices of each step, int64 (batch_size,). Every worker must get the same."""

    def get_forward_arguments(self, example_indices: np.ndarray, /) -> tuple[Any, ...]:
        """Return the arguments of `forward` for `example_indices`, int64 (batch_size,)."""

    def compute_dev_score(self, weights: Weights, device: "torch.device") -> float:
        """Score `weights` on the dev set. Higher is better."""


@dataclass(frozen=True, kw_only=True)
class Stage:
    """One Ray Train run per seed. It starts from the best weights of the previous stage."""

    name: str
    run_key: str
    """From `compute_run_key`. Ray resumes a run by name, so it must cover all that affects the result."""
    task: Task
    schedule: Schedule


@dataclass(frozen=True, kw_only=True)
class TrainedMember:
    """The result of the last stage for one seed."""

    weights: Weights
    """The weights of the best epoch."""
    history: np.ndarray
    """float64 (epoch_count, 2): the loss per example and the dev score of each epoch."""


@dataclass(frozen=True, kw_only=True)
class TrainedModel:
    """A model that is ready to be written."""

    metadata: BundleMetadata
    """Without the training record, which the caller adds."""
    sections: dict[str, Arrays]
    dev_scores: dict[str, float]
    extra_files: dict[str, bytes] = field(default_factory=dict)
    """The content of further files for the output directory, by name."""


@dataclass(frozen=True, kw_only=True)
class TrainingPlan:
    """The Ray Train runs that a job needs, and the function that turns their results into a model."""

    build_model: Callable[[Sequence[TrainedMember]], TrainedModel]
    """Called with one member per seed, in order."""
    stages: Sequence[Stage] = ()
    seeds: Sequence[int] = ()


Trainer = Callable[[Any, StatusCallback], TrainingPlan]
"""Loads the data of a job of its own kind, and plans the training."""


@dataclass(frozen=True, kw_only=True)
class EpochMetrics:
    """What a worker reports to Ray Train with each checkpoint."""

    epoch: int
    """Counted from 1."""
    loss: float
    """Per example."""
    dev_score: float
    best_dev_score: float


@dataclass(frozen=True, kw_only=True)
class EpochReport:
    """An ensemble member has finished an epoch."""

    member_index: int
    stage_name: str
    max_epochs: int
    metrics: EpochMetrics


@dataclass(frozen=True)
class TrainingWarning:
    """A condition that the user must know of, though training continues."""

    message: str


TrainingEvent = str | EpochReport | TrainingWarning
"""A string describes a step that is starting."""
