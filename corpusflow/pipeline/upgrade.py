"""Detect output of another `RESULT_REVISION` that this version would not reproduce.

Most fixes change the result for unusual input only. So rather than refuse every older output, a resume
parses the committed shards once more, without a model, and compares them with their records.
"""

import itertools
import re
from collections.abc import Iterator
from contextlib import closing
from typing import Any

from corpusflow.errors import UsageError
from corpusflow.formats.readers.base import InputFile
from corpusflow.formats.readers.reading import plan_ranges
from corpusflow.formats.schemas import deserialise_schema
from corpusflow.pipeline.commit_log import CommitRecord, FileRangeStats
from corpusflow.pipeline.output_directory import MANIFEST_FILE, OutputDirectory
from corpusflow.pipeline.parsing import ParsedShard
from corpusflow.pipeline.plan import Plan, WorkerConfig, get_read_options
from corpusflow.pipeline.settings import Settings, get_result_revision
from corpusflow.pipeline.shards import PendingTask, iter_shards
from corpusflow.spec.annotate import AnnotateJob

# Revision 1 generated a search document's id from its position alone, so two corpora shared their ids.
_POSITIONAL_ID = re.compile(rb'"_?id":"part-\d{7}-\d{7}-\d+"')


def find_outdated_results(
    job: AnnotateJob, *, plan: Plan, records: list[CommitRecord], input_files: list[InputFile]
) -> Iterator[str]:
    """Lazily yield the reasons why stored output differs from what this version would write.

    Args:
        job: A job with the settings of `plan`.
        plan: The stored plan.
        records: Its committed records, in input order.
        input_files: The job's files, which include all of `plan.files`.
    """
    if _has_misread_dictionary(job, plan.settings):
        yield "this version of corpusflow reads the `dictionary` differently"
    files_by_name = {file.name: file for file in input_files}
    files = [files_by_name[name] for name, _ in plan.files]
    for name in itertools.chain(
        _find_replanned_files(job, plan, files), _find_reparsed_files(job, plan, files, records)
    ):
        yield f"this version of corpusflow reads {name} differently"


def list_upgrade_warnings(
    job: AnnotateJob, records: list[CommitRecord], output_directory: OutputDirectory
) -> list[str]:
    """Return messages about committed parts that are valid, but that this version would write differently.

    Positional ids are no reason to refuse a resume: they cannot collide with today's, and a search engine may
    already hold them.
    """
    if not job.output.writer_class.is_search_format:
        return []
    # Only revision 1 wrote parts without a checksum.
    for part in (part for record in records for part in record.parts if part.checksum is None):
        if _POSITIONAL_ID.search(output_directory.read(output_directory.get_part_file_name(part.name))):
            return [
                "Parts from an earlier version of corpusflow keep their generated document ids, which may "
                "equal those of another corpus from that version. Pass --overwrite to renew them."
            ]
    return []


def check_index_is_reproducible(job: AnnotateJob, settings: Settings) -> None:
    """Raise UsageError if an older search index was analysed in a way that `job` would not repeat.

    Args:
        job: The job that `restore_job` returns for the index.
        settings: The settings in the same manifest.
    """
    if settings["lemmatiser"] and not job.lemmatiser:
        raise UsageError(
            "The index was built with a `lemmatiser` whose location an earlier version of corpusflow did not "
            f'record. Add "lemmatiser": "LOCATION" to the object "job" in its {MANIFEST_FILE}, or build the '
            "index again."
        )
    if _has_misread_dictionary(job, settings):
        raise UsageError(
            "The index was built by an earlier version of corpusflow, which misread its `dictionary`, so "
            "queries would be tokenised differently. Submit the job again with --overwrite."
        )


def _has_misread_dictionary(job: AnnotateJob, settings: Settings) -> bool:
    if job.dictionary is None or get_result_revision(settings) > 1:
        return False
    from corpusflow.formats.user_dictionary import was_misread_as_word_list  # Imported late: it needs numba.

    return was_misread_as_word_list(job.dictionary)


def _find_replanned_files(job: AnnotateJob, plan: Plan, files: list[InputFile]) -> Iterator[str]:
    """Yield the names of the files that `plan` splits into other ranges than today's reader would."""
    ranged_tasks = [task for task in plan.tasks if task.file_range]
    for file_index, tasks in itertools.groupby(ranged_tasks, key=lambda task: task.file_indices[0]):
        file = files[file_index]
        if plan_ranges(file, get_read_options(job), plan.shard_bytes) != [task.file_range for task in tasks]:
            yield file.name


def _find_reparsed_files(
    job: AnnotateJob, plan: Plan, files: list[InputFile], records: list[CommitRecord]
) -> Iterator[str]:
    """Yield the name of a file for each committed shard that now parses to other counts or types."""
    config = WorkerConfig(job=job, plan_id=plan.id, settings=plan.settings, shard_bytes=plan.shard_bytes)
    writer = job.output.create_writer(job.get_annotated_columns())
    for task_index, task_records in itertools.groupby(records, key=lambda record: record.task_index):
        task = plan.tasks[task_index]
        task_files = [files[index] for index in task.file_indices]
        pending_task = PendingTask(task_index=task_index, task=task, input_files=task_files)
        with closing(iter_shards(pending_task, config)) as shards:
            for record in task_records:
                shard = next((item for item in shards if item.shard_index == record.shard_index), None)
                current_ranges = ParsedShard(shard, job, writer).file_ranges if shard else []
                for stored, current in itertools.zip_longest(record.file_ranges, current_ranges):
                    if not stored or not current or _get_outcome(stored) != _get_outcome(current):
                        yield (stored or current).file
                if shard and shard.is_last != record.is_last:
                    yield record.file_ranges[-1].file


def _get_outcome(file_range: FileRangeStats) -> tuple[Any, ...]:
    """Return what must be reproduced, which excludes progress figures and the wording of messages."""
    return (
        file_range.file,
        file_range.first_line,
        file_range.line_count,
        file_range.input_row_count,
        file_range.output_row_count,
        file_range.rejected_count,
        file_range.input_schema and deserialise_schema(file_range.input_schema),
    )
