"""The work on one shard, on any executor: parse, annotate, encode and commit."""

from dataclasses import dataclass

import pyarrow as pa

from corpusflow import __version__
from corpusflow.errors import InputError, UsageError
from corpusflow.formats.schemas import deserialise_schema, serialise_schema
from corpusflow.formats.writers.registry import get_table_writer_class
from corpusflow.pipeline.commit_log import CommitRecord, PartRecord
from corpusflow.pipeline.models import load_models
from corpusflow.pipeline.output_directory import OutputDirectory
from corpusflow.pipeline.parsing import ParsedShard
from corpusflow.pipeline.plan import WorkerConfig
from corpusflow.pipeline.shards import Shard, format_shard_name
from corpusflow.spec.annotate import AnnotateJob


@dataclass(frozen=True, kw_only=True)
class AnnotatedShard:
    """A shard that is ready to be committed.

    Attributes:
        shard: The input.
        parsed: Its rows.
        annotations: By output column name, the model's values for those rows.
    """

    shard: Shard
    parsed: ParsedShard
    annotations: dict[str, pa.ChunkedArray]

    def build_table(self, rows: range) -> pa.Table:
        """Return the input columns and the annotations for one of the ranges of `parsed.plan_parts`."""
        inputs = self.parsed.build_table(rows)
        columns = dict(zip(inputs.schema.names, inputs.columns, strict=True))
        columns |= {name: values.slice(rows.start, len(rows)) for name, values in self.annotations.items()}
        return pa.table(columns)


class Worker:
    """Holds a job's loaded models. It keeps no state between shards, so threads may share it."""

    def __init__(self, config: WorkerConfig, output_directory: OutputDirectory, device: str = "cpu"):
        """Load the models, on `device` if they support it."""
        # A node that an autoscaler adds has not been checked by the driver.
        if config.driver_version != __version__:
            raise UsageError(
                f"A worker has corpusflow {__version__}, but the driver has {config.driver_version}. "
                "Install one version on every node."
            )
        self._job, self._plan_id, self._output_directory = config.job, config.plan_id, output_directory
        self._writer = config.job.output.create_writer(config.job.get_annotated_columns())
        self._models = load_models(config.job, config.settings, device)

    def process_shard(self, shard: Shard) -> CommitRecord:
        """Annotate and commit `shard`. Doing so again, even concurrently, is harmless."""
        return self.commit_shard(self.annotate_shard(shard))

    def annotate_shard(self, shard: Shard) -> AnnotatedShard:
        """Parse `shard` and run the models on it. This writes nothing."""
        parsed = ParsedShard(shard, self._job, self._writer)
        annotations: dict[str, pa.ChunkedArray] = {}
        for annotated in self._job.get_annotated_columns():
            model = self._models[annotated.column]
            fields = model.annotate(parsed.get_texts(annotated.column), list(annotated.field_columns))
            annotations |= {name: fields[field] for field, name in annotated.field_columns.items()}
        return AnnotatedShard(shard=shard, parsed=parsed, annotations=annotations)

    def commit_shard(self, annotated: AnnotatedShard) -> CommitRecord:
        """Encode a shard's parts, one at a time, and write them with its commit record."""
        shard, parsed = annotated.shard, annotated.parsed
        shard_name = format_shard_name(shard.task_index, shard.shard_index)
        part_ranges = parsed.plan_parts()
        parts, last_content = [], None
        for part_index, rows in enumerate(part_ranges):
            table = annotated.build_table(rows)
            if not rows:
                continue
            name = shard_name if len(part_ranges) == 1 else f"{shard_name}-{part_index:07d}"
            last_content = self._writer.encode(table, name)
            parts.append(PartRecord.from_content(name, len(rows), last_content))
            if part_index < len(part_ranges) - 1:
                self._output_directory.write_part(name, last_content)
        record = CommitRecord(
            plan_id=self._plan_id,
            task_index=shard.task_index,
            shard_index=shard.shard_index,
            is_last=shard.is_last,
            parts=parts,
            part_schema=serialise_schema(table.schema if self._writer.is_table_format else pa.schema([])),
            file_ranges=parsed.file_ranges,
        )
        self._output_directory.commit(record, last_part=last_content, rejected_rows=parsed.rejected_rows)
        return record


def rewrite_with_schema(
    record: CommitRecord, *, job: AnnotateJob, output_directory: OutputDirectory, job_schema: str
) -> CommitRecord:
    """Rewrite the parts of a committed shard in the serialised `job_schema`, and return its new record."""
    writer_class = get_table_writer_class(job.output.format)
    writer = job.output.create_writer(job.get_annotated_columns())
    parts = []
    for part in record.parts:
        content = output_directory.read(output_directory.get_part_file_name(part.name))
        try:
            table = writer_class.decode(content, deserialise_schema(job_schema))
        except (InputError, pa.ArrowInvalid) as error:
            raise InputError(f"{record.file_ranges[0].file}: {error}") from None
        new_content = writer.encode(table, part.name)
        output_directory.write_part(part.name, new_content)
        parts.append(PartRecord.from_content(part.name, part.row_count, new_content))
    record = record.model_copy(update={"parts": parts, "part_schema": job_schema})
    # The record comes last here. After a kill the old one no longer matches, and the shard is redone.
    output_directory.write_record(record)
    return record
