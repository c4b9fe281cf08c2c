"""`corpusflow submit` for a corpus job: show its progress, then print a summary."""

import functools
import os
import sys
import time

import rich.progress
from rich.console import Console
from rich.filesize import decimal as format_bytes

from corpusflow.cluster.attach import RayConnector
from corpusflow.errors import EXIT_INTERRUPTED, EXIT_ROWS_REJECTED
from corpusflow.pipeline import job as job_driver
from corpusflow.pipeline.executors.local import has_running_threads
from corpusflow.pipeline.job_run import JobRun
from corpusflow.pipeline.output_directory import REJECTED_DIRECTORY
from corpusflow.pipeline.stats import Progress
from corpusflow.spec.annotate import AnnotateJob
from corpusflow.storage.uris import redact_location

_LOG_INTERVAL_SECONDS = 30
_STARTING_MESSAGE = "starting the workers, which takes longest the first time"


def run_annotate_job(
    job: AnnotateJob, overwrite: bool, dry_run: bool, ray: RayConnector, on_cluster: bool = False
) -> int:
    """Run `job`, or with `dry_run` only describe it, and return the exit status.

    Args:
        job: The job.
        overwrite: First delete what corpusflow wrote to the output directory.
        dry_run: Validate the job and print what is left to do, without writing anything.
        ray: Starts or attaches to Ray, if the job needs it.
        on_cluster: Whether `ray` attaches to an existing cluster.
    """
    if dry_run:
        _print_plan(JobRun(job, overwrite))
        return 0
    connect_to_ray = functools.partial(ray, job.input.paths, [job.output.path])
    try:
        with _ProgressDisplay() as display:
            summary = job_driver.run(
                job, display.show_progress, overwrite=overwrite, cluster=connect_to_ray, on_cluster=on_cluster
            )
    except KeyboardInterrupt:
        print("Interrupted. Submit again to resume: committed parts are kept.", file=sys.stderr, flush=True)
        if has_running_threads():
            # A normal exit would wait for them to finish shards whose results are discarded anyway.
            os._exit(EXIT_INTERRUPTED)
        return EXIT_INTERRUPTED
    _print_summary(summary, redact_location(job.output.path))
    return EXIT_ROWS_REJECTED if summary.rejected else 0


def _print_plan(job_run: JobRun) -> None:
    job, files, progress = job_run.job, job_run.input_files, job_run.stats.progress
    remaining_size = format_bytes(progress.total_bytes - progress.done_bytes)
    print(
        f"Input:  {_format_count(len(files), 'file')}, {format_bytes(progress.total_bytes)}, "
        f"first {files[0].name}"
    )
    print(f"Model:  {redact_location(job.model)}, adding {', '.join(job.get_added_columns())}")
    print(f"Output: {job.output.format} in {job_run.output_directory}")
    print(f"To do:  {remaining_size}, in shards of about {format_bytes(job_run.plan.shard_bytes)}")


def _print_summary(summary: job_driver.Summary, output_location: str) -> None:
    for warning in summary.warnings:
        print(f"Warning: {warning}")
    parts = _format_count(summary.parts, "part")
    if summary.kept_parts:
        parts += f" ({summary.kept_parts:,} kept from before)"
    print(
        f"Done in {summary.seconds:.1f} s: {_format_count(summary.rows, 'row')} from "
        f"{format_bytes(summary.input_bytes)}, {parts} in {output_location}"
    )
    if summary.rejected:
        rejected_rows = _format_count(summary.rejected, "row")
        print(f"{rejected_rows} rejected: see {output_location}/{REJECTED_DIRECTORY}", file=sys.stderr)


def _format_count(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


class _ProgressDisplay(rich.progress.Progress):
    """A progress bar on a terminal, and otherwise a line every `_LOG_INTERVAL_SECONDS`.

    The lines go to standard output, so that standard error holds only problems, however long a job takes.
    """

    def __init__(self) -> None:
        console = Console(stderr=True)
        super().__init__(
            rich.progress.SpinnerColumn(),
            rich.progress.BarColumn(),
            rich.progress.DownloadColumn(),
            rich.progress.TransferSpeedColumn(),
            rich.progress.TimeRemainingColumn(),
            "{task.description}",
            console=console,
            transient=True,
            disable=not console.is_interactive,
        )
        self._last_log_time = time.monotonic()

    def show_progress(self, progress: Progress) -> None:
        """Update the display: the `on_progress` callback of a job."""
        done_bytes, total_bytes = progress.done_bytes, progress.total_bytes
        if not self.task_ids:  # The work of earlier runs counts as done, but not towards the rate.
            self.add_task(_STARTING_MESSAGE, completed=done_bytes, total=total_bytes)
            return
        rows = _format_count(progress.rows, "row")
        self.update(self.task_ids[0], completed=done_bytes, total=total_bytes, description=rows)
        if self.disable and time.monotonic() > self._last_log_time + _LOG_INTERVAL_SECONDS:
            self._last_log_time = time.monotonic()
            print(f"{format_bytes(done_bytes)} of {format_bytes(total_bytes)}, {rows}", flush=True)
