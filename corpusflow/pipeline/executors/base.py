"""The interface between the job driver and whatever schedules a job's shards."""

from collections.abc import Callable, Generator, Sequence
from typing import Protocol, TypeVar

from corpusflow.pipeline.commit_log import CommitRecord
from corpusflow.pipeline.job_run import JobRun

Item = TypeVar("Item")
Result = TypeVar("Result")


class Executor(Protocol):
    """Decides where and when work runs, and nothing about its result.

    Every executor gets its shards from `shards.iter_shards` and commits them with `worker.Worker`, so each
    one resumes the output of any other. Its generators raise a worker's `CorpusflowError` unchanged. The
    driver closes them on an error or an interrupt, and they must then start no more work.

    Attributes:
        warnings: Messages for the user, such as a fallback from the GPU to the CPU. The executor only
            appends to the list; the driver logs each entry and returns them all in its summary.
    """

    warnings: list[str]

    def annotate(self, job_run: JobRun) -> Generator[CommitRecord, None, None]:
        """Commit every pending shard of `job_run`, and yield their records in any order, at least once."""

    def map_unordered(
        self, function: Callable[[Item], Result], items: Sequence[Item]
    ) -> Generator[Result, None, None]:
        """Yield `function(item)` for each item, in any order. `function` is picklable and idempotent."""
