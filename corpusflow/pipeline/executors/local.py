"""Run a job's shards on threads of this process, which share one loaded model.

Threads scale because the time goes to numba kernels, Arrow and decompressors, which all release the GIL.
"""

import itertools
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent import futures
from contextlib import contextmanager
from enum import Enum, auto
from typing import Any

import joblib

from corpusflow.pipeline.commit_log import CommitRecord
from corpusflow.pipeline.executors.base import Item, Result
from corpusflow.pipeline.job_run import JobRun
from corpusflow.pipeline.shards import Shard, iter_shards
from corpusflow.pipeline.worker import Worker
from corpusflow.spec.annotate import Resources

# How long a job that is stopping waits for writes in progress. One that takes longer, as during an outage
# of an object store, is harmless: it is atomic, and the commit protocol allows a shard to be written twice.
_WRITE_TIMEOUT_SECONDS = 5
_THREAD_NAME = "corpusflow-worker"


class _Stage(Enum):
    """The steps of one shard, in order. Only COMMIT writes, so the others can be abandoned at any time."""

    READ = auto()
    ANNOTATE = auto()
    COMMIT = auto()


class LocalExecutor:
    """An `Executor` on this machine's CPUs.

    Attributes:
        thread_count: `resources.workers`, or by default the number of cores that the CPU affinity and the
            cgroup quota of this process allow.
    """

    def __init__(self, resources: Resources):
        self.thread_count: int = joblib.cpu_count() if resources.workers == "auto" else resources.workers
        self.warnings: list[str] = []

    def annotate(self, job_run: JobRun) -> Generator[CommitRecord, None, None]:
        """Commit every pending shard of `job_run`, and yield each record as its shard completes."""
        pending_tasks = job_run.list_pending_tasks()
        if not pending_tasks:
            return
        config = job_run.get_worker_config()
        worker = Worker(config, job_run.output_directory)
        with _use_one_torch_thread():
            yield from self._process_shards(worker, (iter_shards(task, config) for task in pending_tasks))

    def map_unordered(
        self, function: Callable[[Item], Result], items: Sequence[Item]
    ) -> Generator[Result, None, None]:
        """Yield `function(item)` for each item, as it completes."""
        remaining_items = iter(items)
        running: set[futures.Future[Result]] = set()
        pool = futures.ThreadPoolExecutor(self.thread_count, _THREAD_NAME)
        try:
            while True:
                for item in itertools.islice(remaining_items, self.thread_count - len(running)):
                    running.add(pool.submit(function, item))
                if not running:
                    return
                completed, running = futures.wait(running, return_when=futures.FIRST_COMPLETED)
                yield from (future.result() for future in completed)
        finally:
            _stop_pool(pool, writes=running)

    def _process_shards(
        self, worker: Worker, readers: Iterator[Iterator[Shard]]
    ) -> Generator[CommitRecord, None, None]:
        """Move shards through the stages, with at most `thread_count` of them in memory.

        Each stage is submitted by this generator, never by a thread, so closing it stops the job. A reader
        is advanced by one thread at a time: the shards of one stream are spread over all threads, and
        further streams are opened only for threads that would otherwise be idle.

        Args:
            worker: Shared by all threads.
            readers: For each pending task, a lazy iterator over its pending shards.
        """
        idle_readers: deque[Iterator[Shard]] = deque()
        running: dict[futures.Future[Any], tuple[_Stage, Iterator[Shard]]] = {}
        pool = futures.ThreadPoolExecutor(self.thread_count, _THREAD_NAME)
        try:
            while True:
                while len(running) < self.thread_count:
                    reader = idle_readers.popleft() if idle_readers else next(readers, None)
                    if reader is None:
                        break
                    running[pool.submit(next, reader, None)] = (_Stage.READ, reader)
                if not running:
                    return
                future = next(futures.as_completed(running))
                stage, reader = running.pop(future)
                result = future.result()
                if stage is _Stage.COMMIT:
                    yield result
                elif stage is _Stage.ANNOTATE:
                    running[pool.submit(worker.commit_shard, result)] = (_Stage.COMMIT, reader)
                elif result is not None:
                    running[pool.submit(worker.annotate_shard, result)] = (_Stage.ANNOTATE, reader)
                    if not result.is_last:
                        idle_readers.append(reader)
        finally:
            _stop_pool(pool, [future for future, (stage, _) in running.items() if stage is _Stage.COMMIT])


def has_running_threads() -> bool:
    """Return whether a thread of a `LocalExecutor` is alive, as it may be for a while after an interrupt."""
    return any(thread.name.startswith(_THREAD_NAME) for thread in threading.enumerate())


def _stop_pool(pool: futures.ThreadPoolExecutor, writes: Iterable[futures.Future[Any]]) -> None:
    """Cancel what has not started and wait only for `writes`: a running kernel cannot be interrupted."""
    pool.shutdown(wait=False, cancel_futures=True)
    futures.wait([write for write in writes if not write.cancelled()], _WRITE_TIMEOUT_SECONDS)


@contextmanager
def _use_one_torch_thread() -> Iterator[None]:
    """If the model has imported torch, keep each worker thread from starting a thread for every core."""
    torch = sys.modules.get("torch")
    if torch is None:
        yield
        return
    original_count = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(original_count)
