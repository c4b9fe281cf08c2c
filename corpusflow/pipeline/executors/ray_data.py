"""The executor that runs a job's shards on Ray Data.

A row of the dataset describes work rather than holding text: each actor reads, annotates and writes its own
shards. Only a stream passes through the object store: one Ray task reads it and emits its shards as rows.
"""

import dataclasses
import itertools
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager

import ray
from ray.data import ActorPoolStrategy, DataContext, Dataset, ExecutionResources, TaskPoolStrategy

from corpusflow.cluster import ray_compat
from corpusflow.cluster.actor_pool import ActorPoolConfig, plan_actor_pool
from corpusflow.cluster.resources import get_current_capacity, is_single_node, resolve_resource_limits
from corpusflow.errors import CorpusflowError
from corpusflow.pipeline.commit_log import CommitRecord
from corpusflow.pipeline.executors.arrow_records import decode_records, encode_record
from corpusflow.pipeline.executors.base import Item, Result
from corpusflow.pipeline.executors.ray_stages import AnnotatingActor, WorkItem, WorkResult, read_streams
from corpusflow.pipeline.job_run import JobRun
from corpusflow.pipeline.shards import PendingTask
from corpusflow.storage.uris import redact_message

# By default, Ray retries without limit a shard or a model that kills every process that loads it.
_MAX_RETRIES = 20
# How often an actor's constructor is retried in its own process, and then in a replacement actor.
_MAX_CONSTRUCTOR_RETRIES = 2
_MAX_ACTOR_REPLACEMENTS = 1

_MAX_ACTORS = 10_000
# The actor count for which queues and batches are sized when an autoscaler's limit is unknown.
_MAX_EXPECTED_ACTORS = 1024
_QUEUED_SHARDS_PER_ACTOR = 4
_MIN_QUEUED_SHARD_BYTES = 1 << 20
# The driver spends milliseconds on each row, so a long plan is sent with several tasks per row.
_TARGET_ROWS_PER_ACTOR = 20
_MAX_TASKS_PER_ROW = 32
# `map_unordered` keeps this many tasks in flight per CPU, which bounds the memory of their results.
_PENDING_TASKS_PER_CPU = 2

# A stream's shard count is known only at its end, so a short stream can leave an actor idle.
warnings.filterwarnings("ignore", "The minimum number of concurrent actors for 'MapBatches.Annotating")


class RayDataExecutor:
    """An `Executor` for the Ray cluster to which this process is connected."""

    def __init__(self) -> None:
        self.warnings: list[str] = []

    def annotate(self, job_run: JobRun) -> Generator[CommitRecord, None, None]:
        """Commit every pending shard of `job_run`, and yield their records in any order."""
        pending_tasks = job_run.list_pending_tasks()
        if not pending_tasks:
            return
        dataset = _build_pipeline(job_run, pending_tasks)
        with _translate_ray_errors():
            for block in dataset.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0):
                for result in decode_records(block, WorkResult):
                    if result.failure:
                        raise result.failure.to_error()
                    if result.warning and result.warning not in self.warnings:
                        self.warnings.append(result.warning)
                    yield from result.records

    def map_unordered(
        self, function: Callable[[Item], Result], items: Sequence[Item]
    ) -> Generator[Result, None, None]:
        """Yield `function(item)` for each item, in any order. Each call is one Ray task."""
        if not items:
            return

        @ray.remote(num_cpus=1, max_retries=_MAX_RETRIES)
        def apply_function(item: Item) -> Result:
            return function(item)

        remaining_items = iter(items)
        pending: list[ray.ObjectRef] = []
        try:
            with _translate_ray_errors():
                while True:
                    max_pending = max(get_current_capacity().cpus, 1) * _PENDING_TASKS_PER_CPU
                    new_items = itertools.islice(remaining_items, max(max_pending - len(pending), 0))
                    pending += [apply_function.remote(item) for item in new_items]
                    if not pending:
                        return
                    finished, pending = ray.wait(pending)
                    yield from ray.get(finished)
        finally:
            for task in pending:
                ray.cancel(task)


def _build_pipeline(job_run: JobRun, pending_tasks: list[PendingTask]) -> Dataset:
    """Return a lazy dataset of `WorkResult` rows, whose execution commits the shards of `pending_tasks`."""
    streamed_tasks = [pending for pending in pending_tasks if pending.task.streamed]
    direct_tasks = [pending for pending in pending_tasks if not pending.task.streamed]
    resources = job_run.job.resources
    limits = resolve_resource_limits(resources.gpus if job_run.supports_gpu else 0)
    current = get_current_capacity()
    pool = plan_actor_pool(resources, current=current, limits=limits)

    max_useful_actors = _MAX_ACTORS if streamed_tasks else len(direct_tasks)
    initial_size = min(pool.initial_size, max_useful_actors)
    max_size = initial_size if is_single_node() else min(pool.max_size or _MAX_ACTORS, max_useful_actors)
    pool = dataclasses.replace(pool, initial_size=initial_size, max_size=max_size)
    expected_actors = min(max_size, limits.cpus, max(current.cpus, _MAX_EXPECTED_ACTORS))

    shard_bytes = max(job_run.plan.shard_bytes, _MIN_QUEUED_SHARD_BYTES)
    context = _create_data_context(max_queued_bytes=expected_actors * _QUEUED_SHARDS_PER_ACTOR * shard_bytes)
    with DataContext.current(context):
        branches = []
        if direct_tasks:
            tasks_per_row = len(direct_tasks) // (expected_actors * _TARGET_ROWS_PER_ACTOR) + 1
            branches.append(_create_task_dataset(direct_tasks, min(tasks_per_row, _MAX_TASKS_PER_ROW)))
        if streamed_tasks:
            reader_count = min(expected_actors, len(streamed_tasks), max(current.cpus, 1))
            branches.append(
                ray_compat.map_rows(
                    _create_task_dataset(streamed_tasks, tasks_per_row=1),
                    read_streams,
                    max_retries=_MAX_RETRIES,
                    fn_args=[job_run.get_worker_config()],
                    compute=TaskPoolStrategy(size=reader_count),
                    # The actors reserve every CPU, so a reader that requested one would never start.
                    num_cpus=0,
                )
            )
        work_items = branches[0].union(branches[1]) if len(branches) > 1 else branches[0]
        return _add_actor_stage(work_items, job_run, pool)


def _create_task_dataset(tasks: list[PendingTask], tasks_per_row: int) -> Dataset:
    starts = range(0, len(tasks), tasks_per_row)
    rows = [WorkItem(tasks=tasks[start : start + tasks_per_row]) for start in starts]
    return ray_compat.create_dataset([encode_record(row) for row in rows])


def _add_actor_stage(work_items: Dataset, job_run: JobRun, pool: ActorPoolConfig) -> Dataset:
    actor_indices = itertools.count()

    def get_next_gpu_fraction() -> float:
        return pool.get_actor_gpu_fraction(next(actor_indices))

    has_mixed_actors = pool.cpu_actor_count > 0
    return ray_compat.map_rows(
        work_items,
        AnnotatingActor,
        max_retries=_MAX_RETRIES,
        get_gpu_fraction=get_next_gpu_fraction if has_mixed_actors else None,
        fn_constructor_args=(job_run.get_worker_config(), job_run.output_directory),
        compute=ActorPoolStrategy(min_size=pool.initial_size, max_size=pool.max_size),
        num_cpus=1,
        num_gpus=None if has_mixed_actors else pool.gpu_fraction,
    )


def _create_data_context(*, max_queued_bytes: int) -> DataContext:
    context = DataContext()
    context.enable_progress_bars = False
    context.enable_operator_progress_bars = False
    context.print_on_execution_start = False
    # Each shard is its own block, and is passed on as soon as it has been read.
    context.target_max_block_size = 1
    # Readers block at this limit, which keeps memory independent of the input size.
    context.execution_options.resource_limits = ExecutionResources.for_limits(
        object_store_memory=max_queued_bytes
    )
    # A resumed job reads through the committed part of a stream without output, however long that takes.
    context.execution_no_progress_timeout_s = -1
    context.actor_init_retry_on_errors = True
    context.actor_init_max_retries = _MAX_CONSTRUCTOR_RETRIES
    context.max_consecutive_actor_init_deaths = _MAX_ACTOR_REPLACEMENTS
    return context


@contextmanager
def _translate_ray_errors() -> Iterator[None]:
    """Unwrap a task's `CorpusflowError`, and convert the death of a worker to one."""
    try:
        yield
    except ray.exceptions.RayTaskError as error:
        if isinstance(error.cause, CorpusflowError):
            raise error.cause from None
        raise  # A bug, whose traceback is needed.
    except ray.exceptions.RayError as error:
        lines = redact_message(str(error)).strip().splitlines()
        if isinstance(error, ray.exceptions.RayActorError) and error.actor_init_failed:
            # The message ends with the traceback of the constructor.
            cause = f"A worker could not load the job's models: {lines[-1]}"
        elif isinstance(error, ray.exceptions.ActorDiedError):
            cause = f"A worker process died repeatedly, possibly out of memory: {' '.join(lines[-1].split())}"
        else:
            cause = f"Ray could not finish the job: {lines[0]}"
        raise CorpusflowError(f"{cause.rstrip('.')}. Submit again: committed parts are kept.") from None
