"""Read a task of the plan as shards. A shard is the unit of input that a worker annotates and commits."""

from collections.abc import Generator
from dataclasses import dataclass

from corpusflow.formats.readers.base import Chunk, InputFile
from corpusflow.formats.readers.reading import iter_chunks, read_range
from corpusflow.pipeline.plan import Task, WorkerConfig, get_read_options

# The shard size for a task that is not streamed: larger than its files, so that they form one shard.
_UNLIMITED_BYTES = 1 << 30


@dataclass(frozen=True, kw_only=True)
class PendingTask:
    """An unfinished task, with all that another machine needs to read it.

    Attributes:
        task_index: Its index in `Plan.tasks`.
        task: The task.
        input_files: The files of `task.file_indices`.
        committed_shards: The indices of the shards that an earlier run committed.
    """

    task_index: int
    task: Task
    input_files: list[InputFile]
    committed_shards: frozenset[int] = frozenset()


@dataclass(frozen=True, kw_only=True)
class Shard:
    """Unparsed rows from one or more files.

    Attributes:
        task_index: The index of its task in `Plan.tasks`.
        shard_index: Its index within that task.
        is_last: Whether it ends the task. How many shards a stream has is known only at its end.
        chunks: The rows, in input order.
    """

    task_index: int
    shard_index: int
    is_last: bool
    chunks: list[Chunk]


def format_shard_name(task_index: int, shard_index: int) -> str:
    """Return the name of a shard's part and commit record. Sorting by name gives the input order."""
    return f"part-{task_index:07d}-{shard_index:07d}"


def iter_shards(pending_task: PendingTask, config: WorkerConfig) -> Generator[Shard, None, None]:
    """Yield the shards that are not committed. A stream cannot seek, so it is read through the others."""
    for shard in _iter_all_shards(pending_task, config):
        if shard.shard_index not in pending_task.committed_shards:
            yield shard


def _iter_all_shards(pending_task: PendingTask, config: WorkerConfig) -> Generator[Shard, None, None]:
    task, task_index = pending_task.task, pending_task.task_index
    options = get_read_options(config.job)
    if task.file_range:
        chunk = read_range(pending_task.input_files[0], options, task.file_range)
        yield Shard(task_index=task_index, shard_index=0, is_last=True, chunks=[chunk])
        return
    max_bytes = config.shard_bytes if task.streamed else _UNLIMITED_BYTES
    chunks: list[Chunk] = []
    buffered_bytes = shard_index = 0
    for file in pending_task.input_files:
        for chunk in iter_chunks(file, options, max_bytes):
            if chunks and buffered_bytes + chunk.size > max_bytes:
                yield Shard(task_index=task_index, shard_index=shard_index, is_last=False, chunks=chunks)
                chunks, buffered_bytes = [], 0
                shard_index += 1
            chunks.append(chunk)
            buffered_bytes += chunk.size
    yield Shard(task_index=task_index, shard_index=shard_index, is_last=True, chunks=chunks)
