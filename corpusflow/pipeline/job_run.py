"""The state of one run of a job, from finding what earlier runs left to writing the manifest."""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from corpusflow.errors import CorpusflowError, InputError, UsageError
from corpusflow.formats.readers.reading import parse_chunk, read_first_chunk
from corpusflow.formats.schemas import deserialise_schema
from corpusflow.pipeline.commit_log import CommitRecord
from corpusflow.pipeline.inputs import find_changed_inputs, find_inputs
from corpusflow.pipeline.manifest import build_manifest, iter_sidecar_files
from corpusflow.pipeline.models import supports_gpu
from corpusflow.pipeline.output_directory import (
    MANIFEST_FILE,
    PLAN_FILE,
    REJECTED_DIRECTORY,
    Listing,
    OutputDirectory,
    get_staged_rejected_path,
    list_part_files,
)
from corpusflow.pipeline.plan import (
    Plan,
    WorkerConfig,
    create_empty_plan,
    extend_plan,
    find_changed_files,
    get_read_options,
)
from corpusflow.pipeline.rejected_rows import iter_first_lines, make_lines_absolute
from corpusflow.pipeline.settings import (
    RESULT_REVISION,
    compute_settings,
    find_changed_settings,
    get_result_revision,
)
from corpusflow.pipeline.shards import PendingTask, format_shard_name
from corpusflow.pipeline.stats import JobStats
from corpusflow.pipeline.upgrade import find_outdated_results, list_upgrade_warnings
from corpusflow.pipeline.validation import (
    validate_columns,
    validate_keep_columns,
    validate_models,
    validate_resource_files,
)
from corpusflow.spec.annotate import AnnotateJob

_MAX_LISTED_CONFLICTS = 3


class JobRun:
    """One attempt at a job. Nothing is written until `claim_output`, so a dry run only constructs it.

    Attributes:
        job: The job.
        supports_gpu: Whether one of its models can run on a GPU.
        output_directory: Its output directory.
        input_files: Its input files.
        plan: The stored plan, extended by any new input files, or else a new plan.
        stats: The shards of `plan` that are committed.
        warnings: Messages for the user about the output that the run keeps.
    """

    def __init__(self, job: AnnotateJob, overwrite: bool = False):
        """Validate `job` and the start of its input, and find out what is left to do.

        Raises:
            UsageError: The job is invalid or, without `overwrite`, another job's output is in the way.
            InputError: An input or resource file cannot be read.
        """
        self.job, self._overwrite = job, overwrite
        validate_models(job)
        validate_resource_files(job)
        self.supports_gpu = supports_gpu(job.list_model_names())
        self._settings = compute_settings(job)
        self.output_directory = OutputDirectory(job.output)
        self.output_directory.validate_location()
        self.input_files = find_inputs(job)
        if chunk := read_first_chunk(self.input_files, get_read_options(job)):
            rows = parse_chunk(chunk, get_read_options(job))
            validate_columns(job, chunk, rows)
            validate_keep_columns(job, chunk, rows)
        self._load_resume_state()

    def _load_resume_state(self) -> None:
        self._listing = self.output_directory.list_files()
        self._stored_plan, records = self._read_resumable_output()
        if self._stored_plan:
            # Only the version, the revision and keys with default values can differ from the stored ones.
            base_plan = self._stored_plan.model_copy(update={"settings": self._settings})
        else:
            base_plan = create_empty_plan(self.job, self._settings, self.input_files)
        self.plan = extend_plan(base_plan, self.input_files, get_read_options(self.job))
        self.stats = JobStats(self.job, self.input_files)
        for record in records:
            self.stats.add_record(record)
        self.warnings = list_upgrade_warnings(self.job, records, self.output_directory)

    def _read_resumable_output(self) -> tuple[Plan | None, list[CommitRecord]]:
        """Return the stored plan and its committed records, or no plan if the job starts afresh."""
        directory, listing = self.output_directory, self._listing
        if foreign_files := directory.find_foreign_files(listing):
            raise UsageError(
                f"{directory} holds {foreign_files[0]}, which corpusflow did not write. "
                "Choose another directory."
            )
        if self._overwrite:
            return None, []
        plan = directory.read_plan(listing)
        if plan is None:
            return self._discard_output([f"{PLAN_FILE} is missing or corrupt"])
        conflicts = [
            *find_changed_settings(plan.settings, self._settings, self.job),
            *find_changed_files(plan, self.input_files),
        ]
        if conflicts:
            return self._discard_output(conflicts)
        records = directory.read_committed_records(listing, plan)
        if get_result_revision(plan.settings) != RESULT_REVISION:
            reasons = find_outdated_results(
                self.job, plan=plan, records=records, input_files=self.input_files
            )
            if conflicts := list(itertools.islice(reasons, 1)):
                return self._discard_output(conflicts)
        return plan, records

    def _discard_output(self, conflicts: list[str]) -> tuple[None, list[CommitRecord]]:
        """Start afresh if that loses no part, and otherwise raise a UsageError that lists `conflicts`."""
        if not list_part_files(self._listing):
            return None, []
        description = "; ".join(conflicts[:_MAX_LISTED_CONFLICTS])
        if len(conflicts) > _MAX_LISTED_CONFLICTS:
            description += f" (and {len(conflicts) - _MAX_LISTED_CONFLICTS:,} more)"
        raise UsageError(
            f"{self.output_directory} holds output that this job cannot resume: {description}. "
            "Choose another directory, or pass --overwrite to delete that output and start again."
        )

    @contextmanager
    def claim_output(self) -> Iterator[None]:
        """Lock and own the output directory, and store the plan in it. Commit and finalise inside this."""
        directory = self.output_directory
        with directory.hold_lock():
            if directory.list_files() != self._listing:
                self._load_resume_state()  # Another run has written to it since.
            directory.take_ownership()
            if self._stored_plan is None:
                directory.clear(self._listing)
            elif self.has_work():
                directory.delete({MANIFEST_FILE} & self._listing.keys())
            directory.delete_temp_files(self._listing)
            if self.plan != self._stored_plan:
                directory.write_plan(self.plan)
            self.stats.check_rejected_fraction()
            yield

    def get_worker_config(self) -> WorkerConfig:
        """Return what an executor passes to `iter_shards` and `Worker`."""
        plan = self.plan
        return WorkerConfig(
            job=self.job, plan_id=plan.id, settings=plan.settings, shard_bytes=plan.shard_bytes
        )

    def list_pending_tasks(self) -> list[PendingTask]:
        """Return the tasks that have an uncommitted shard, in input order."""
        committed_shards: dict[int, set[int]] = defaultdict(set)
        shard_counts: dict[int, int] = {}  # Known only for the tasks whose last shard is committed.
        for record in self.stats.list_records():
            committed_shards[record.task_index].add(record.shard_index)
            if record.is_last:
                shard_counts[record.task_index] = record.shard_index + 1
        files_by_name = {file.name: file for file in self.input_files}
        planned_files = [files_by_name[name] for name, _ in self.plan.files]
        return [
            PendingTask(
                task_index=task_index,
                task=task,
                input_files=[planned_files[index] for index in task.file_indices],
                committed_shards=frozenset(committed_shards[task_index]),
            )
            for task_index, task in enumerate(self.plan.tasks)
            if len(committed_shards[task_index]) != shard_counts.get(task_index)
        ]

    def find_schema_mismatches(self) -> list[CommitRecord]:
        """Return the records whose parts do not have the schema of the whole job. No task may be pending."""
        job_schema = deserialise_schema(self.stats.compute_job_schema())
        return [
            record
            for record in self.stats.list_records()
            if record.parts and deserialise_schema(record.part_schema) != job_schema
        ]

    def has_work(self) -> bool:
        """Return whether an executor is needed before `finalise`."""
        return bool(self.list_pending_tasks() or self.find_schema_mismatches())

    def add_record(self, record: CommitRecord) -> None:
        """Count a shard that a worker has committed. Raises InputError if the job should stop."""
        self.stats.add_record(record)
        self.stats.check_rejected_fraction()

    def finalise(self) -> None:
        """Check that the output directory holds exactly the committed parts, then write the manifest."""
        directory, records = self.output_directory, self.stats.list_records()
        self.stats.check_complete_input()
        if changed_files := find_changed_inputs(self.input_files):
            raise InputError(
                f"{changed_files[0].name} changed while the job ran. Submit again with --overwrite."
            )
        directory.check_ownership()
        listing = directory.list_files()
        if self.has_work() or not all(directory.has_files(listing, record) for record in records):
            raise CorpusflowError(
                f"Some parts are missing from {directory}. Submit again. "
                "On a cluster, every node must see that directory."
            )
        self._publish_rejected_rows(records, listing)
        part_files = {directory.get_part_file_name(part.name) for record in records for part in record.parts}
        directory.delete(set(list_part_files(listing)) - part_files)
        directory.delete_temp_files(listing)
        job_schema = self.stats.compute_job_schema()
        if not part_files:
            self._write_empty_part(job_schema)
        directory.mark_complete(iter_sidecar_files(build_manifest(self.job, self.plan, records, job_schema)))

    def _publish_rejected_rows(self, records: list[CommitRecord], listing: Listing) -> None:
        for record, first_lines in iter_first_lines(records):
            path = f"{REJECTED_DIRECTORY}/{record.name}.jsonl"
            if record.rejected_count and path not in listing:
                staged_rows = self.output_directory.read(get_staged_rejected_path(record))
                self.output_directory.write(path, make_lines_absolute(staged_rows, first_lines))

    def _write_empty_part(self, job_schema: str) -> None:
        """Let readers open the output of an empty input, as a table with no rows."""
        writer = self.job.output.create_writer(self.job.get_annotated_columns())
        name, table = format_shard_name(0, 0), deserialise_schema(job_schema).empty_table()
        self.output_directory.write_part(name, writer.encode(table, name) if writer.is_table_format else b"")
