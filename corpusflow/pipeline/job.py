"""The job driver: plan a corpus job, hand its pending shards to an executor, and finalise the output."""

import functools
import json
import logging
import time
from collections.abc import Callable, Generator
from contextlib import closing
from typing import NamedTuple

from corpusflow.pipeline.commit_log import CommitRecord
from corpusflow.pipeline.executors.base import Executor
from corpusflow.pipeline.executors.selection import RayContextFactory, start_executor
from corpusflow.pipeline.job_run import JobRun
from corpusflow.pipeline.output_directory import TIMING_FILE
from corpusflow.pipeline.stats import Progress
from corpusflow.pipeline.worker import rewrite_with_schema
from corpusflow.spec.annotate import AnnotateJob

_logger = logging.getLogger(__name__)


class Summary(NamedTuple):
    """The totals of a completed job, including the work of earlier runs.

    Attributes:
        rows: Rows written.
        rejected: Input rows that were rejected as invalid.
        parts: Part files in the output directory.
        kept_parts: Those of the parts that an earlier run committed.
        input_bytes: The size of the input as it is stored.
        seconds: The wall time of this run.
        warnings: What the user should know about this run, such as a fallback from the GPU to the CPU.
    """

    rows: int
    rejected: int
    parts: int
    kept_parts: int
    input_bytes: int
    seconds: float
    warnings: tuple[str, ...] = ()


def run(
    job: AnnotateJob,
    on_progress: Callable[[Progress], None] | None = None,
    *,
    overwrite: bool = False,
    cluster: RayContextFactory | None = None,
    on_cluster: bool = False,
) -> Summary:
    """Run `job` to completion, resuming whatever an earlier run left in its output directory.

    Args:
        job: The job. Its `resources.executor` selects local threads or Ray.
        on_progress: Called on this thread before the work starts and after each committed shard. An
            exception that it raises stops the job.
        overwrite: First delete what corpusflow wrote to the output directory.
        cluster: Returns a context in which Ray is running. It is entered only if the job has work for Ray
            and none is running in this process. By default it starts an embedded Ray.
        on_cluster: Whether `cluster` attaches to an existing cluster, for which `auto` selects Ray.

    Raises:
        UsageError: The job is invalid, or the output directory holds the output of another job.
        CorpusflowError: The job failed. Committed parts are kept for the next run.
    """
    start_time = time.monotonic()
    report_progress = on_progress or (lambda progress: None)
    warnings: list[str] = []
    job_run = JobRun(job, overwrite)
    with job_run.claim_output():
        _log_new_warnings(job_run.warnings, logged_warnings=warnings)
        stats = job_run.stats
        kept_part_count, initial_progress = stats.count_parts(), stats.progress
        report_progress(initial_progress)
        if job_run.has_work():
            with (
                start_executor(
                    job.resources,
                    supports_gpu=job_run.supports_gpu,
                    on_cluster=on_cluster,
                    connect_to_ray=cluster,
                ) as executor,
                closing(_execute_stages(job_run, executor)) as records,
            ):
                for record in records:
                    _log_new_warnings(executor.warnings, logged_warnings=warnings)
                    job_run.add_record(record)
                    report_progress(stats.progress)
            _write_timing(job_run, initial_progress, seconds=time.monotonic() - start_time)
        job_run.finalise()
    return Summary(
        rows=stats.progress.rows,
        rejected=stats.progress.rejected,
        parts=stats.count_parts(),
        kept_parts=kept_part_count,
        input_bytes=stats.progress.total_bytes,
        seconds=time.monotonic() - start_time,
        warnings=tuple(warnings),
    )


def _execute_stages(job_run: JobRun, executor: Executor) -> Generator[CommitRecord, None, None]:
    """Annotate the pending shards, then rewrite the parts whose schema is not that of the whole job.

    The caller must add each record to `job_run` before it takes the next: they determine that schema.
    """
    yield from executor.annotate(job_run)
    rewrite = functools.partial(
        rewrite_with_schema,
        job=job_run.job,
        output_directory=job_run.output_directory,
        job_schema=job_run.stats.compute_job_schema(),
    )
    yield from executor.map_unordered(rewrite, job_run.find_schema_mismatches())


def _log_new_warnings(warnings: list[str], *, logged_warnings: list[str]) -> None:
    for warning in warnings:
        if warning not in logged_warnings:
            _logger.warning(warning)
            logged_warnings.append(warning)


def _write_timing(job_run: JobRun, initial_progress: Progress, *, seconds: float) -> None:
    """Store this run's throughput for `corpusflow report`, outside the manifest, which is reproducible."""
    progress = job_run.stats.progress
    timing = {
        "seconds": seconds,
        "bytes": progress.done_bytes - initial_progress.done_bytes,
        "rows": progress.rows - initial_progress.rows,
    }
    job_run.output_directory.write(TIMING_FILE, json.dumps(timing).encode())
