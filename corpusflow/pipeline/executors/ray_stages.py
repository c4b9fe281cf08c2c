"""The stages of an annotate job's Ray Data pipeline, which run on the workers, and the rows between them."""

import pkgutil
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Self

import pyarrow as pa
import ray

from corpusflow.errors import CorpusflowError
from corpusflow.pipeline.commit_log import CommitRecord
from corpusflow.pipeline.executors.arrow_records import decode_records, encode_record
from corpusflow.pipeline.output_directory import OutputDirectory
from corpusflow.pipeline.plan import WorkerConfig
from corpusflow.pipeline.shards import PendingTask, Shard, iter_shards
from corpusflow.pipeline.worker import Worker


@dataclass(frozen=True, kw_only=True)
class Failure:
    """A `CorpusflowError` as data. If a stage raised it, Ray Data would log it and wrap it in a traceback."""

    error_type: str  # As `module:class`.
    message: str

    @classmethod
    def from_error(cls, error: CorpusflowError) -> Self:
        """Describe `error`. A lone surrogate, as in an undecodable file name, is escaped for Arrow."""
        return cls(
            error_type=f"{type(error).__module__}:{type(error).__qualname__}",
            message=str(error).encode(errors="backslashreplace").decode(),
        )

    def to_error(self) -> CorpusflowError:
        """Rebuild the error, without calling a subclass's `__init__`, which may take other arguments."""
        error_type = pkgutil.resolve_name(self.error_type)
        return error_type.__new__(error_type, self.message)


@dataclass(frozen=True, kw_only=True)
class WorkItem:
    """An input row of a stage. Exactly one field is set.

    Attributes:
        tasks: Tasks for the stage to read.
        shard: A shard that `read_streams` has read.
        failure: The error with which `read_streams` stopped.
    """

    tasks: list[PendingTask] = field(default_factory=list)
    shard: Shard | None = None
    failure: Failure | None = None


@dataclass(frozen=True, kw_only=True)
class WorkResult:
    """An output row of `AnnotatingActor`.

    Attributes:
        records: One for each shard that the actor committed.
        warning: A message for the user about this actor.
        failure: The error that ends the job.
    """

    records: list[CommitRecord] = field(default_factory=list)
    warning: str | None = None
    failure: Failure | None = None


def read_streams(block: pa.Table, config: WorkerConfig) -> Iterator[pa.Table]:
    """Read the streamed tasks in a block of `WorkItem`s, and yield one `WorkItem` for each shard."""
    try:
        for item in decode_records(block, WorkItem):
            for shard in _iter_item_shards(item, config):
                yield encode_record(WorkItem(shard=shard))
    except CorpusflowError as error:
        yield encode_record(WorkItem(failure=Failure.from_error(error)))


def _iter_item_shards(item: WorkItem, config: WorkerConfig) -> Iterator[Shard]:
    if item.shard is not None:
        yield item.shard
    for task in item.tasks:
        yield from iter_shards(task, config)


class AnnotatingActor:
    """Loads the job's models once, then annotates and commits the shards of each `WorkItem`.

    Ray limits OpenMP to the actor's one CPU, and Arrow's thread pool follows that limit.
    """

    def __init__(self, config: WorkerConfig, output_directory: OutputDirectory) -> None:
        self._config = config
        self._load_failure: Failure | None = None
        self._warning: str | None = None
        device = "cuda" if ray.get_gpu_ids() else "cpu"
        # A job that requested a number of GPUs fails instead, when its model loads.
        if device == "cuda" and config.job.resources.gpus == "auto" and (cause := _diagnose_cuda()):
            device = "cpu"
            self._warning = f"A worker ran on the CPU, because torch cannot use its GPU: {cause}."
        try:
            self._worker = Worker(config, output_directory, device)
        except CorpusflowError as error:  # A retry would not help, so this is reported with the first row.
            self._load_failure = Failure.from_error(error)

    def __call__(self, block: pa.Table) -> Iterator[pa.Table]:
        """Yield one `WorkResult` for each `WorkItem` in `block`."""
        for item in decode_records(block, WorkItem):
            yield encode_record(self._process_item(item))

    def _process_item(self, item: WorkItem) -> WorkResult:
        if failure := self._load_failure or item.failure:
            return WorkResult(failure=failure)
        try:
            records = [self._worker.process_shard(shard) for shard in _iter_item_shards(item, self._config)]
        except CorpusflowError as error:
            return WorkResult(failure=Failure.from_error(error))
        return WorkResult(records=records, warning=self._warning)


def _diagnose_cuda() -> str | None:
    """Return why torch cannot use the GPU that Ray assigned to this process, or None if it can."""
    import torch

    if torch.cuda.is_available():
        return None
    if torch.version.cuda is None:
        return f"torch {torch.__version__} was built without CUDA"
    return f"torch {torch.__version__} found no device with an NVIDIA driver for CUDA {torch.version.cuda}"
