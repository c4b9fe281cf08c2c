"""Total a job's commit records, and stop the job when too many rows are rejected or schemas conflict."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import pyarrow as pa

from corpusflow.errors import InputError
from corpusflow.formats.readers.base import InputFile
from corpusflow.formats.readers.encoding import is_wrong_encoding, make_encoding_error
from corpusflow.formats.readers.lines import get_line_number
from corpusflow.formats.readers.reading import FieldLocator
from corpusflow.formats.schemas import SchemaUnion, deserialise_schema, serialise_schema, unify_schemas
from corpusflow.pipeline.commit_log import CommitRecord, FileRangeStats
from corpusflow.pipeline.plan import get_read_options
from corpusflow.spec.annotate import AnnotateJob

# `input.max_bad_share` applies to at least this many rows, or one bad row would stop a job on a short file.
_MIN_ROWS_FOR_THRESHOLD = 1000


class Progress(NamedTuple):
    """The totals of the committed shards, including those of earlier runs.

    Attributes:
        done_bytes: Input that has been processed, measured as it is stored.
        total_bytes: All input, measured likewise.
        rows: Rows written.
        rejected: Input rows rejected.
    """

    done_bytes: int
    total_bytes: int
    rows: int
    rejected: int


class JobStats:
    """The commit records of a job so far.

    Attributes:
        progress: Their totals.
    """

    def __init__(self, job: AnnotateJob, input_files: list[InputFile]):
        self._job = job
        self._files_by_name = {file.name: file for file in input_files}
        self._records_by_name: dict[str, CommitRecord] = {}
        self._schema_union = SchemaUnion()
        self._input_row_count = 0
        total_bytes = sum(file.size for file in input_files)
        self.progress = Progress(done_bytes=0, total_bytes=total_bytes, rows=0, rejected=0)

    def add_record(self, record: CommitRecord) -> None:
        """Add or replace the record of a shard. Raises InputError if its schema conflicts with another."""
        is_repeated = record.name in self._records_by_name  # After a retry by Ray, or a schema rewrite.
        self._records_by_name[record.name] = record
        if is_repeated:
            return
        done_bytes = self.progress.done_bytes + sum(item.stored_bytes for item in record.file_ranges)
        self.progress = Progress(
            done_bytes=done_bytes,
            total_bytes=max(self.progress.total_bytes, done_bytes),  # A web server need not state a size.
            rows=self.progress.rows + record.row_count,
            rejected=self.progress.rejected + record.rejected_count,
        )
        for file_range in record.file_ranges:
            self._input_row_count += file_range.input_row_count
            if file_range.input_schema:
                origin = FieldLocator(
                    source=self._files_by_name[file_range.file],
                    options=get_read_options(self._job),
                    first_line=file_range.first_line,
                    offset=file_range.offset,
                )
                self._schema_union.add(deserialise_schema(file_range.input_schema), origin)

    def list_records(self) -> list[CommitRecord]:
        """Return the records in input order."""
        return [self._records_by_name[name] for name in sorted(self._records_by_name)]

    def count_parts(self) -> int:
        """Return the number of committed part files."""
        return sum(len(record.parts) for record in self._records_by_name.values())

    def compute_job_schema(self) -> str:
        """Return the serialised schema of the job: the input columns as they first appear, then the added."""
        input_schema = unify_schemas(
            (deserialise_schema(file_range.input_schema), file_range.file)
            for file_range in self._iter_file_ranges()
            if file_range.input_schema
        )
        first_part_schema = deserialise_schema(self.list_records()[0].part_schema)
        added_fields = [field for field in first_part_schema if field.name in self._job.get_added_columns()]
        return serialise_schema(pa.schema([*input_schema, *added_fields]))

    def check_rejected_fraction(self) -> None:
        """Raise InputError if more than `input.max_bad_share` of the rows read so far were rejected."""
        row_count, rejected_count = self._input_row_count, self.progress.rejected
        max_fraction = self._job.input.max_bad_share
        if rejected_count > max_fraction * max(row_count, _MIN_ROWS_FOR_THRESHOLD):
            self._check_encodings()
            raise InputError(
                f"{rejected_count:,} of the {row_count:,} rows read so far were rejected, which is more than "
                f"`input.max_bad_share` ({max_fraction:g}). Fix the input, or raise that limit. "
                f"{self._describe_first_rejected_row()}"
            )

    def check_complete_input(self) -> None:
        """Raise InputError for what is evident only once every row has been read."""
        self._check_encodings()
        if 0 < self._input_row_count == self.progress.rejected and self._job.input.max_bad_share < 1:
            raise InputError(f"Every row was rejected. {self._describe_first_rejected_row()}")

    def _iter_file_ranges(self) -> Iterator[FileRangeStats]:
        for record in self.list_records():
            yield from record.file_ranges

    def _check_encodings(self) -> None:
        """Raise InputError if a file is in another encoding, rather than having a few invalid lines."""
        undecodable_counts: Counter[str] = Counter()
        non_ascii_counts: Counter[str] = Counter()
        for file_range in self._iter_file_ranges():
            undecodable_counts[file_range.file] += file_range.undecodable_count
            non_ascii_counts[file_range.file] += file_range.non_ascii_count
        for file_range in self._iter_file_ranges():
            file, line = file_range.file, file_range.first_undecodable
            if line is not None and is_wrong_encoding(undecodable_counts[file], non_ascii_counts[file]):
                line_number = self._get_first_line(file_range) + line
                raise make_encoding_error(file, line_number, self._job.input.encoding)

    def _describe_first_rejected_row(self) -> str:
        file_range, (line, cause) = next(
            (item, item.first_rejected) for item in self._iter_file_ranges() if item.first_rejected
        )
        return f"{file_range.file}, line {self._get_first_line(file_range) + line}: {cause}."

    def _get_first_line(self, file_range: FileRangeStats) -> int:
        return file_range.first_line or get_line_number(
            self._files_by_name[file_range.file], file_range.offset
        )
