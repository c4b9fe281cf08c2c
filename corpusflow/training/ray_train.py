"""Launch Ray Train runs: one per ensemble member and stage."""

import functools
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import ray
import ray.train
import torch.distributed
from ray.train.torch import TorchConfig, TorchTrainer

from corpusflow.cluster.actor_pool import get_gpu_fraction
from corpusflow.cluster.ray_compat import get_data_parallel_trainer_class
from corpusflow.cluster.resources import UNBOUNDED, is_single_node, resolve_resource_limits
from corpusflow.errors import CorpusflowError, UsageError
from corpusflow.spec.training import Resources
from corpusflow.storage.filesystem import get_filesystem
from corpusflow.storage.uris import join_location, redact_location, redact_message
from corpusflow.training.checkpoint import CheckpointError, read_state
from corpusflow.training.interfaces import (
    EpochMetrics,
    EpochReport,
    Stage,
    TrainedMember,
    TrainingEvent,
    TrainingWarning,
    Weights,
)
from corpusflow.training.loop import is_finished
from corpusflow.training.metrics_log import Metrics, follow_metrics
from corpusflow.training.worker import WARNING_KEY, run_worker

# How often Ray restarts a run from its last checkpoint after a worker fails.
_MAX_FAILURES = 3
# An autoscaler adds nodes for every queued run, but each run's controller uses memory on the driver's node.
_MAX_RUNS_WITH_UNKNOWN_LIMITS = 8


@dataclass(frozen=True, kw_only=True)
class RunScaling:
    """What one run reserves, and how many runs fit on the cluster. Each worker also reserves one CPU."""

    worker_count: int
    gpus_per_worker: float
    max_concurrent_runs: int


def plan_scaling(resources: Resources) -> RunScaling:
    """Fit `resources` to the maximum capacity of the running cluster.

    Raises:
        UsageError: Not even one run fits. Ray Train would wait for resources for ever.
    """
    limits = resolve_resource_limits(resources.gpus)
    worker_count, gpu_count = resources.workers_per_model, limits.gpus
    # NCCL does not allow two workers of one run on the same GPU.
    workers_per_gpu = resources.models_per_gpu if worker_count == 1 else 1
    max_workers = min(gpu_count * workers_per_gpu, limits.cpus) if gpu_count else limits.cpus
    if worker_count > max_workers:
        unit = "GPUs with a CPU each" if gpu_count else "CPUs"
        raise UsageError(
            f"`resources.workers_per_model` is {worker_count}, but the cluster has {max_workers} {unit}."
        )
    max_concurrent_runs = max_workers // worker_count
    if limits.cpus == UNBOUNDED:
        max_concurrent_runs = min(max_concurrent_runs, _MAX_RUNS_WITH_UNKNOWN_LIMITS)
    return RunScaling(
        worker_count=worker_count,
        gpus_per_worker=get_gpu_fraction(workers_per_gpu) if gpu_count else 0,
        max_concurrent_runs=max_concurrent_runs,
    )


class RunLauncher:
    """Trains the ensemble members of one job. `train_member` may be called from several threads."""

    def __init__(
        self,
        *,
        stages: Sequence[Stage],
        resources: Resources,
        work_directory: str,
        on_event: Callable[[TrainingEvent], None],
    ) -> None:
        self._stages = stages
        # All members read one copy of each task, from the object store.
        self._task_refs = [ray.put(stage.task) for stage in stages]
        self._scaling = plan_scaling(resources)
        self._work_directory = work_directory
        self._on_event = on_event

    def train_member(self, member_index: int, seed: int) -> TrainedMember:
        """Run the stages in order, each from its last checkpoint if it has one, and return the last result.

        Raises:
            CorpusflowError: A run failed, its loss is not finite, or its checkpoint cannot be read.
        """
        weights = None
        for stage, task_ref in zip(self._stages, self._task_refs, strict=True):
            member = self._run_stage(stage, task_ref, member_index, seed, weights)
            weights = member.weights
        return member

    def _run_stage(
        self,
        stage: Stage,
        task_ref: ray.ObjectRef,
        member_index: int,
        seed: int,
        initial_weights: Weights | None,
    ) -> TrainedMember:
        # A worker blocks at each checkpoint until it is polled, and the default of 2 s exceeds a short epoch.
        os.environ.setdefault("RAY_TRAIN_HEALTH_CHECK_INTERVAL_S", "0.25")
        run_name = f"{stage.run_key}-{seed}"
        filesystem, storage_path = get_filesystem(self._work_directory)
        with follow_metrics(functools.partial(self._emit_metrics, stage, member_index)) as callback:
            trainer = self._select_trainer_factory()(
                run_worker,
                train_loop_config={
                    "task": task_ref,
                    "schedule": stage.schedule,
                    "seed": seed,
                    "initial_weights": ray.put(initial_weights),
                },
                scaling_config=self._build_scaling_config(),
                run_config=ray.train.RunConfig(
                    name=run_name,
                    storage_path=storage_path,
                    storage_filesystem=filesystem,
                    failure_config=ray.train.FailureConfig(max_failures=_MAX_FAILURES),
                    checkpoint_config=ray.train.CheckpointConfig(num_to_keep=1),
                    callbacks=[callback],  # type: ignore[list-item]  # mypy sees Ray Train V1's RunConfig.
                ),
            )
            try:
                checkpoint = trainer.fit().checkpoint
            except ray.train.TrainingFailedError as error:
                cause = redact_message(str(error).strip().splitlines()[-1])
                raise CorpusflowError(f"Training with seed {seed} failed: {cause}") from error
        return _read_result(checkpoint, stage, join_location(self._work_directory, run_name))

    def _select_trainer_factory(self) -> Callable[..., TorchTrainer]:
        # TorchTrainer's rendezvous listens on every interface, which only workers on several nodes need.
        if self._scaling.worker_count == 1 or is_single_node():
            return get_data_parallel_trainer_class()
        # Ray also counts GPUs that a CPU build of torch cannot use.
        use_nccl = self._scaling.gpus_per_worker > 0 and torch.distributed.is_nccl_available()
        return functools.partial(
            TorchTrainer, torch_config=TorchConfig(backend="nccl" if use_nccl else "gloo")
        )

    def _build_scaling_config(self) -> ray.train.ScalingConfig:
        gpus = self._scaling.gpus_per_worker
        return ray.train.ScalingConfig(
            num_workers=self._scaling.worker_count,
            use_gpu=gpus > 0,
            resources_per_worker={"CPU": 1, "GPU": gpus} if gpus else {"CPU": 1},
        )

    def _emit_metrics(self, stage: Stage, member_index: int, metrics: Metrics) -> None:
        if WARNING_KEY in metrics:
            self._on_event(TrainingWarning(metrics[WARNING_KEY]))
            return
        self._on_event(
            EpochReport(
                member_index=member_index,
                stage_name=stage.name,
                max_epochs=stage.schedule.epochs,
                metrics=EpochMetrics(**metrics),
            )
        )


def _read_result(checkpoint: ray.train.Checkpoint | None, stage: Stage, run_directory: str) -> TrainedMember:
    """Return the result in a run's last checkpoint, or raise the reason why its workers stopped early."""
    finished_epoch_count = 0
    if checkpoint is not None:
        try:
            with checkpoint.as_directory() as directory:
                state = read_state(directory)
        except CheckpointError as error:
            raise CorpusflowError(
                f"The checkpoint in {redact_location(run_directory)} {error}, "
                "or delete that directory to train from the first epoch."
            ) from None
        if is_finished(state.history, stage.schedule):
            return TrainedMember(weights=state.best_weights, history=state.history)
        finished_epoch_count = len(state.history)
    raise CorpusflowError(
        f"The loss is not finite in epoch {finished_epoch_count + 1}. "
        f"Lower `learning_rate`, which is {stage.schedule.learning_rate:g}."
    )
