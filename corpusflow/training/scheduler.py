"""Schedule training: expand groups and grids, select the jobs that must run, and run their steps.

One loop on the calling thread owns all scheduling state. It starts each step (see `job.ModelBuild`) on a
thread of its own, and receives events and completions through one queue.
"""

import functools
import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from queue import SimpleQueue
from threading import Thread
from typing import Any, cast

from corpusflow.errors import CorpusflowError, UsageError
from corpusflow.models.bundle import BundleMetadata, read_metadata
from corpusflow.spec.loading import load_job
from corpusflow.spec.seq2seq import GridJob
from corpusflow.spec.training import GroupJob, ModelJob
from corpusflow.storage.uris import redact_location
from corpusflow.training.interfaces import TrainingEvent
from corpusflow.training.job import ModelBuild, Step
from corpusflow.training.output import has_model, validate_locations
from corpusflow.training.provenance import find_changed_settings, find_stale_reason
from corpusflow.training.registry import TRAINERS

TrainingJob = ModelJob | GroupJob | GridJob
EventCallback = Callable[[ModelJob, TrainingEvent], None]


@dataclass(frozen=True, kw_only=True)
class JobSelection:
    """The single-model jobs of a job file, divided by whether they must run."""

    is_group: bool
    """Whether the file is a group or a grid, even of one job."""
    pending: list[ModelJob]
    """Each comes after the job that it depends on."""
    up_to_date: list[ModelJob]
    stale_reasons: dict[str, str]
    """By output path: why a pending job replaces an existing model, if --overwrite did not ask for that."""


@dataclass(frozen=True, kw_only=True)
class JobResult:
    """The outcome of one job: either `metadata` or `error`."""

    job: ModelJob
    metadata: BundleMetadata | None = None
    error: BaseException | None = None


def expand_job(job: TrainingJob) -> list[ModelJob]:
    """Return the single-model jobs that `job` consists of, in order."""
    if job.kind in _EXPANDERS:
        return list(_EXPANDERS[job.kind](job))
    return [cast(ModelJob, job)]


def _expand_group(group: GroupJob) -> list[ModelJob]:
    jobs = []
    for job_file in group.jobs:
        job: Any = load_job(Path(job_file))
        if job.kind == group.kind or job.kind not in (*TRAINERS, *_EXPANDERS):
            raise UsageError(
                f"{redact_location(job_file)} has `kind: {job.kind}`, which cannot be in a group."
            )
        jobs += expand_job(job)
    return jobs


# The job kinds that stand for several models.
_EXPANDERS: dict[str, Callable[[Any], Sequence[ModelJob]]] = {
    "group": _expand_group,
    "seq2seq": GridJob.expand_jobs,
}


def select_jobs(job: TrainingJob, overwrite: bool) -> JobSelection:
    """Expand and validate `job`, and decide which of its models must be trained. Ray is not needed.

    With `overwrite`, all are. Without it, a group keeps each existing model that was trained with the same
    settings on inputs with the same content, and retrains those whose inputs differ.

    Raises:
        UsageError: Jobs conflict; or, without `overwrite`, the output of a single job has a model, or that
            of a job in a group has a model with other settings.
        InputError: An input cannot be read.
    """
    jobs = expand_job(job)
    selection = JobSelection(is_group=job.kind in _EXPANDERS, pending=[], up_to_date=[], stale_reasons={})
    if selection.is_group:
        _validate_order(jobs)
    for model_job in jobs:
        validate_locations(model_job)
        if overwrite or not has_model(model_job):
            selection.pending.append(model_job)
        elif not selection.is_group:
            raise UsageError(
                f"{redact_location(model_job.output.path)} already contains a model. "
                "To replace it, pass --overwrite."
            )
        elif reason := _find_retraining_reason(model_job, selection.pending):
            selection.pending.append(model_job)
            selection.stale_reasons[model_job.output.path] = reason
        else:
            selection.up_to_date.append(model_job)
    return selection


def _validate_order(jobs: Sequence[ModelJob]) -> None:
    """Require distinct outputs, each written before it is read. That also rules out dependency cycles."""
    used_paths = set()
    for job in jobs:
        used_paths.add(job.get_dependency())
        if job.output.path in used_paths:
            raise UsageError(
                f"A job writes {redact_location(job.output.path)}, which it or an earlier job of the group "
                "also reads or writes. Give each job its own output, and list a teacher before its students."
            )
        used_paths.add(job.output.path)


def _find_retraining_reason(job: ModelJob, pending_jobs: Sequence[ModelJob]) -> str | None:
    record = read_metadata(job.output.path).training
    if changed_sections := find_changed_settings(job, record):
        raise UsageError(
            f"{redact_location(job.output.path)} contains a model with other `{changed_sections[0]}` "
            "settings. Delete it to retrain only that model, or pass --overwrite to retrain all."
        )
    for pending_job in pending_jobs:
        if pending_job.output.path == job.get_dependency():
            return f"it depends on {redact_location(pending_job.output.path)}, which is being trained"
    return find_stale_reason(job, record)


def run_jobs(
    jobs: Sequence[ModelJob], on_event: EventCallback, overwrite: bool = False
) -> Iterator[JobResult]:
    """Run `jobs` concurrently, and yield the result of each as it ends.

    A job waits for the earlier job that it depends on, and a failure stops only the jobs that depend on it.
    Jobs with `resources` need a running Ray. `on_event` is called on the calling thread. Without
    `overwrite`, a model that is replaced is first copied to `output.BACKUP_DIRECTORY`.

    Raises:
        UsageError: The `resources` of a job do not fit the cluster.
    """
    return _Scheduler(jobs, on_event, overwrite).run()


@dataclass(kw_only=True, eq=False)
class _JobState:
    job: ModelJob
    build: ModelBuild
    phases: Iterator[list[Step]]
    ready_steps: deque[Step]
    max_running_steps: int | None
    """How many of its Ray Train runs fit on the cluster. None if it has no runs."""
    dependency: "_JobState | None"
    running_step_count: int = 0
    error: BaseException | None = None


class _Scheduler:
    """Limits running steps to the number of runs that fit: even a queued run uses much driver memory."""

    def __init__(self, jobs: Sequence[ModelJob], on_event: EventCallback, overwrite: bool) -> None:
        self._on_event = on_event
        # Other threads put functions here, for the scheduling thread to call.
        self._callbacks: SimpleQueue[Callable[[], None]] = SimpleQueue()
        states: dict[str | None, _JobState] = {}
        for job in jobs:
            build = ModelBuild(job, functools.partial(self._enqueue_event, job), overwrite)
            states[job.output.path] = _JobState(
                job=job,
                build=build,
                phases=build.iter_phases(),
                ready_steps=deque(),
                max_running_steps=_get_max_concurrent_runs(job),
                dependency=states.get(job.get_dependency()),
            )
        self._unfinished = list(states.values())
        run_limits = [state.max_running_steps for state in self._unfinished if state.max_running_steps]
        self._max_running_steps = max(run_limits, default=os.cpu_count() or 1)

    def run(self) -> Iterator[JobResult]:
        while True:
            yield from self._advance_jobs()
            if not self._unfinished:
                return
            self._start_ready_steps()
            self._callbacks.get()()

    def _advance_jobs(self) -> Iterator[JobResult]:
        """Move each idle job to its next phase, or finish it."""
        for state in list(self._unfinished):
            if state.running_step_count or state.ready_steps or state.dependency in self._unfinished:
                continue
            if state.dependency and state.dependency.error:
                dependency_path = redact_location(state.dependency.job.output.path)
                state.error = CorpusflowError(f"It depends on {dependency_path}, which failed.")
            if state.error is None:
                state.ready_steps.extend(next(state.phases, []))
            if not state.ready_steps:
                self._unfinished.remove(state)
                metadata = None if state.error else state.build.metadata
                result = JobResult(job=state.job, metadata=metadata, error=state.error)
                del state.build, state.phases  # Release the training data, while students hold `state`.
                yield result

    def _start_ready_steps(self) -> None:
        """Earlier jobs have priority, so a later one loads its data only when a slot would be idle."""
        free_slots = self._max_running_steps - sum(state.running_step_count for state in self._unfinished)
        for state in self._unfinished:
            while free_slots and state.ready_steps and state.running_step_count != state.max_running_steps:
                free_slots -= 1
                state.running_step_count += 1
                # A daemon, not a ThreadPoolExecutor: `fit` cannot be cancelled, and Ctrl-C must not wait.
                Thread(target=self._run_step, args=[state, state.ready_steps.popleft()], daemon=True).start()

    def _run_step(self, state: _JobState, step: Step) -> None:
        try:
            step()
        except BaseException as error:  # Even SystemExit must be delivered, or the scheduler would hang.
            self._callbacks.put(functools.partial(self._finish_step, state, error))
        else:
            self._callbacks.put(functools.partial(self._finish_step, state, None))

    def _finish_step(self, state: _JobState, error: BaseException | None) -> None:
        state.running_step_count -= 1
        if error is not None and state.error is None:
            state.error = error
            state.ready_steps.clear()

    def _enqueue_event(self, job: ModelJob, event: TrainingEvent) -> None:
        self._callbacks.put(functools.partial(self._on_event, job, event))


def _get_max_concurrent_runs(job: ModelJob) -> int | None:
    resources = job.get_resources()
    if resources is None:
        return None
    # Imported late: an embedded Ray must be configured before Ray is imported.
    from corpusflow.training.ray_train import plan_scaling

    return plan_scaling(resources).max_concurrent_runs
