"""Divide the input files into tasks. The plan is stored with the output, so every run has the same shards."""

import hashlib
import json
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import BaseModel, Field

from corpusflow import __version__
from corpusflow.errors import UsageError
from corpusflow.formats.readers.base import FileRange, InputFile, ReadOptions
from corpusflow.formats.readers.reading import needs_streaming, plan_ranges
from corpusflow.models.kinds import select_shard_size_policy
from corpusflow.pipeline.models import read_model_kinds
from corpusflow.pipeline.settings import Settings
from corpusflow.spec.annotate import AnnotateJob
from corpusflow.storage.files import get_compression
from corpusflow.storage.filesystem import FileInfo

# Of the plan, the commit records and the manifest. Adding an optional key does not change it.
FORMAT_VERSION = 1

_TYPICAL_COMPRESSION_RATIO = 4
# In an object store each file costs a request or two, however small it is.
_MAX_FILES_PER_TASK = 1000
# A part's name has seven digits for the task index.
_MAX_TASK_COUNT = 10**7 - 1
_PLANNING_THREAD_COUNT = 16


class Task(BaseModel, frozen=True, populate_by_name=True):
    """The input of one reader: a range of one file, or whole files. An alias is the key in `_state/plan`.

    Attributes:
        file_indices: Indices into `Plan.files`.
        file_range: The range to read, if the task is not made of whole files.
        streamed: The reader yields any number of shards. Otherwise the task is exactly one shard.
    """

    file_indices: Annotated[tuple[int, ...], Field(alias="files")]
    file_range: Annotated[FileRange | None, Field(alias="span")] = None
    streamed: bool = False


class Plan(BaseModel, frozen=True, populate_by_name=True):
    """The content of `_state/plan`. An alias is the stored key.

    Attributes:
        id: Identifies the plan in commit records. It stays the same when input files are added.
        settings: See `settings.py`.
        shard_bytes: The target size of a shard's input.
        files: The name, without credentials, and the size and version of each input file.
        tasks: In the order of the output rows.
    """

    format_version: int = FORMAT_VERSION
    id: str
    settings: dict[str, Any]
    shard_bytes: Annotated[int, Field(alias="piece_bytes")]
    files: list[tuple[str, FileInfo]] = []
    tasks: list[Task] = []


@dataclass(frozen=True, kw_only=True)
class WorkerConfig:
    """What every reader and worker of a run is given.

    Attributes:
        job: The job, including any credentials in its locations.
        plan_id: `Plan.id`.
        settings: `Plan.settings`, with the digests that the worker's models must have.
        shard_bytes: `Plan.shard_bytes`.
        driver_version: The version of corpusflow in the process that created this.
    """

    job: AnnotateJob
    plan_id: str
    settings: Settings
    shard_bytes: int
    driver_version: str = __version__


def get_read_options(job: AnnotateJob) -> ReadOptions:
    """Return the keys of the job's `input` section that readers take."""
    return ReadOptions(**{key: getattr(job.input, key) for key in ReadOptions._fields})


def create_empty_plan(job: AnnotateJob, settings: Settings, input_files: list[InputFile]) -> Plan:
    """Return a plan with a shard size that suits `input_files`, but no tasks until `extend_plan`."""
    shard_bytes = job.input.piece_bytes
    if shard_bytes is None:
        policy = select_shard_size_policy(read_model_kinds(job.list_model_names()))
        shard_bytes = policy.compute_shard_bytes(sum(map(_estimate_content_bytes, input_files)))
    identity = json.dumps([settings, [(file.name, file.identity) for file in input_files]])
    plan_id = hashlib.sha256(identity.encode()).hexdigest()[:16]
    return Plan(id=plan_id, settings=settings, shard_bytes=shard_bytes)


def find_changed_files(plan: Plan, input_files: list[InputFile]) -> Iterator[str]:
    """Yield a description of each file of `plan` that has changed or is no longer among `input_files`."""
    files_by_name = {file.name: file for file in input_files}
    for name, stored_info in plan.files:
        if name not in files_by_name:
            yield f"{name} is no longer among the inputs"
        elif files_by_name[name].identity == stored_info:
            continue
        elif files_by_name[name].info == stored_info:
            yield f"this version of corpusflow reads {name} differently"
        else:
            yield f"{name} has changed"


def extend_plan(plan: Plan, input_files: list[InputFile], options: ReadOptions) -> Plan:
    """Return `plan` with tasks appended for those of `input_files` that it does not have yet."""
    planned_names = {name for name, _ in plan.files}
    new_files = [file for file in input_files if file.name not in planned_names]
    tasks = [*plan.tasks, *_plan_tasks(new_files, len(plan.files), options, plan.shard_bytes)]
    if len(tasks) > _MAX_TASK_COUNT:
        raise UsageError(
            f"The input needs {len(tasks):,} tasks, over the limit of {_MAX_TASK_COUNT:,}. "
            "Raise `input.piece_bytes`."
        )
    files = [*plan.files, *((file.name, file.identity) for file in new_files)]
    return plan.model_copy(update={"files": files, "tasks": tasks})


def _plan_tasks(
    files: list[InputFile], first_index: int, options: ReadOptions, shard_bytes: int
) -> Iterator[Task]:
    """Split each large file into ranges or stream it, and group consecutive small files."""
    large_files = [file for file in files if file.size > shard_bytes]
    with ThreadPoolExecutor(_PLANNING_THREAD_COUNT) as pool:
        range_lists = pool.map(lambda file: plan_ranges(file, options, shard_bytes), large_files)
        ranges_by_name = dict(zip((file.name for file in large_files), range_lists, strict=True))

    group: list[int] = []
    group_bytes, streamed = 0, False
    for index, file in enumerate(files, first_index):
        is_large, content_bytes = file.name in ranges_by_name, _estimate_content_bytes(file)
        is_group_full = group_bytes + content_bytes > shard_bytes or len(group) == _MAX_FILES_PER_TASK
        if group and (is_group_full or is_large):
            yield Task(file_indices=tuple(group), streamed=streamed)
            group, group_bytes, streamed = [], 0, False
        if file_ranges := ranges_by_name.get(file.name):
            yield from (Task(file_indices=(index,), file_range=file_range) for file_range in file_ranges)
            continue
        group.append(index)
        group_bytes += content_bytes
        # A small compressed or columnar file can still expand to any size.
        if is_large or needs_streaming(file):
            streamed = True
    if group:
        yield Task(file_indices=tuple(group), streamed=streamed)


def _estimate_content_bytes(file: InputFile) -> int:
    return file.size * _TYPICAL_COMPRESSION_RATIO if get_compression(file.location) else file.size
