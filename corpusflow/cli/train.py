"""`corpusflow submit` for training jobs: print the plan, the progress and the results."""

from collections import defaultdict

from rich.console import Console
from rich.live import Live
from rich.spinner import Spinner
from rich.table import Table

from corpusflow.cluster.attach import RayConnector
from corpusflow.errors import CorpusflowError
from corpusflow.spec.training import ModelJob
from corpusflow.storage.uris import get_file_name, redact_location, redact_message
from corpusflow.training.interfaces import EpochReport, TrainingEvent, TrainingWarning
from corpusflow.training.output import BACKUP_DIRECTORY
from corpusflow.training.scheduler import JobSelection, TrainingJob, run_jobs, select_jobs

_COLUMN_HEADINGS = ("member", "data", "epoch", "loss", "dev", "best")


def run_training_job(job: TrainingJob, overwrite: bool, dry_run: bool, connect_to_ray: RayConnector) -> None:
    """Train the models of `job` that are missing or stale, or all of them with `overwrite`.

    Raises:
        CorpusflowError: A job failed. In a group, the other jobs have run to their end.
    """
    selection = select_jobs(job, overwrite)
    _print_selection(selection, dry_run)
    if dry_run or not selection.pending:
        return
    # Workers read the raw text for a teacher to label. The driver reads all other inputs.
    worker_inputs = [path for pending in selection.pending if pending.teacher for path in pending.teacher.raw]
    outputs = [pending.output.path for pending in selection.pending]
    failure_messages = []
    with connect_to_ray(worker_inputs, outputs), _ProgressDisplay(selection.is_group) as display:
        for result in run_jobs(selection.pending, display.show_event, overwrite):
            path = result.job.output.path
            if result.metadata is not None:
                dev_scores = result.metadata.training["dev"]
                scores = ", ".join(f"{name} {score:.2f}" for name, score in dev_scores.items())
                print(
                    f"Wrote {redact_location(path)}. On dev: {scores}.", *display.warnings[path], flush=True
                )
            elif result.error is not None and not selection.is_group:
                raise result.error
            else:
                failure_messages.append(
                    f"{redact_location(path)} failed: {redact_message(str(result.error))}"
                )
    if failure_messages:
        raise CorpusflowError("\n".join(failure_messages))


def _print_selection(selection: JobSelection, dry_run: bool) -> None:
    for job in selection.up_to_date:
        print(f"Kept {redact_location(job.output.path)}.")
    for path, reason in selection.stale_reasons.items():
        print(
            f"Stale {redact_location(path)}: {reason}. "
            f"Retraining moves the current model to {BACKUP_DIRECTORY} in that directory.",
            flush=True,
        )
    if dry_run:
        for job in selection.pending:
            train_files = ", ".join(map(redact_location, job.data.train))
            print(
                f"Would make {get_file_name(job.output.path)} from {train_files} and "
                f"write it to {redact_location(job.output.path)}."
            )


class _ProgressDisplay(Live):
    """Shows each member's latest epoch in a table on a terminal, and otherwise logs a line per epoch."""

    def __init__(self, show_job_names: bool) -> None:
        console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
        super().__init__(console=console)
        if console.is_terminal:
            self.update(Spinner("dots", "Metrics appear at the end of each epoch."))
        self.warnings: dict[str, list[str]] = defaultdict(list)  # By output path, without duplicates.
        self._show_job_names = show_job_names
        self._table_rows: dict[tuple[str, int], list[str]] = {}

    def stop(self) -> None:
        """Leave the table on the terminal, but erase the spinner."""
        self.transient = not self._table_rows
        super().stop()

    def show_event(self, job: ModelJob, event: TrainingEvent) -> None:
        """Display one event of `job`."""
        prefix = f"{get_file_name(job.output.path)}: " if self._show_job_names else ""
        match event:
            case EpochReport():
                self._show_epoch(prefix, event)
            case TrainingWarning(message):
                if message not in self.warnings[job.output.path]:
                    self.warnings[job.output.path].append(message)
                    self.console.print(f"{prefix}Warning: {message}")
            case status:
                self.console.print(f"{prefix}{status}...")

    def _show_epoch(self, prefix: str, report: EpochReport) -> None:
        metrics = report.metrics
        cells = [
            str(report.member_index + 1),
            report.stage_name,
            f"{metrics.epoch}/{report.max_epochs}",
            f"{metrics.loss:.2f}",
            f"{metrics.dev_score:.2f}",
            f"{metrics.best_dev_score:.2f}",
        ]
        if not self.console.is_terminal:
            pairs = zip(_COLUMN_HEADINGS, cells, strict=True)
            self.console.print(prefix + ", ".join(f"{heading} {cell}" for heading, cell in pairs))
            return
        self._table_rows[prefix, report.member_index] = [prefix + cells[0], *cells[1:]]
        table = Table(*_COLUMN_HEADINGS, box=None)
        for _, row in sorted(self._table_rows.items()):
            table.add_row(*row)
        self.update(table)
