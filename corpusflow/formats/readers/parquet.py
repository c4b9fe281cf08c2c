"""Read Parquet files, with the partition columns that their directory names encode."""

from collections.abc import Iterator
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from corpusflow.errors import InputError
from corpusflow.formats.readers.base import Chunk, FileRange, InputFile, ParsedRows, ReadOptions
from corpusflow.formats.readers.partitioning import append_partition_columns
from corpusflow.formats.readers.record_batches import (
    ColumnarReader,
    WeightedBatch,
    compute_batch_rows,
    concat_batches,
    normalise_file_schema,
    open_seekable,
    validate_batch,
)
from corpusflow.formats.schemas import cast_to_schema, iter_leaf_arrays

# With a read buffer, a huge row group is decoded one page at a time.
_READ_BUFFER_BYTES = 1 << 20
# A lower bound on the decoded size of a row, since dictionary encoding can make the recorded size tiny.
_MIN_ROW_BYTES = 64
_NANOSECONDS_PER_MICROSECOND = 1000


class ParquetReader(ColumnarReader):
    """Parquet. Ranges are in row groups."""

    uses_hive_partitioning = True

    def plan_ranges(
        self, source: InputFile, options: ReadOptions, chunk_bytes: int
    ) -> list[FileRange] | None:
        """Split a file into runs of row groups, unless one group is over twice `chunk_bytes`."""
        if not source.seekable:
            return None
        with open_seekable(source) as file:
            metadata = _open_parquet(file).metadata
            groups = map(metadata.row_group, range(metadata.num_row_groups))
            group_sizes = [max(group.total_byte_size, _MIN_ROW_BYTES * group.num_rows, 1) for group in groups]
        if not group_sizes or max(group_sizes) > 2 * chunk_bytes:
            return None
        group_offsets = np.append(0, np.cumsum(group_sizes))
        total_size = group_offsets[-1]
        range_starts = group_offsets.searchsorted(np.arange(0, total_size, chunk_bytes))
        boundaries = np.unique(np.append(range_starts, len(group_sizes)))
        stored_sizes = np.diff((group_offsets[boundaries] / total_size * source.size).astype(np.int64))
        return [
            FileRange(start=int(start), stop=int(stop), stored_bytes=int(stored_bytes))
            for start, stop, stored_bytes in zip(boundaries[:-1], boundaries[1:], stored_sizes, strict=True)
        ]

    def read_range(self, source: InputFile, options: ReadOptions, file_range: FileRange) -> Chunk:
        """Read a run of row groups."""
        row_groups = list(range(file_range.start, file_range.stop))
        with open_seekable(source) as file:
            parquet_file = _open_with_exact_timestamps(file, source, row_groups)
            metadata = parquet_file.metadata
            schema = normalise_file_schema(parquet_file.schema_arrow, source)
            table = cast_to_schema(parquet_file.read_row_groups(row_groups, use_threads=False), schema)
            return Chunk(
                source=source,
                content=concat_batches(table.to_batches(), schema),
                stored_bytes=file_range.stored_bytes,
                first_line=1 + sum(metadata.row_group(index).num_rows for index in range(file_range.start)),
                opens_file=file_range.start == 0,
            )

    def read_batches(
        self, file: IO[bytes], source: InputFile, chunk_bytes: int
    ) -> tuple[pa.Schema, Iterator[WeightedBatch]]:
        """Return the schema, and batches of about `chunk_bytes` bytes that do not cross row groups."""
        parquet_file = _open_with_exact_timestamps(file, source, row_groups=None)
        return parquet_file.schema_arrow, _iter_batches(parquet_file, chunk_bytes)

    def parse(self, chunk: Chunk, options: ReadOptions) -> ParsedRows:
        """Add the partition columns and validate the rows. Adding them here keeps them out of chunk sizes."""
        return validate_batch(append_partition_columns(chunk.content, chunk.source.partition), options)


def _iter_batches(parquet_file: pq.ParquetFile, chunk_bytes: int) -> Iterator[WeightedBatch]:
    metadata = parquet_file.metadata
    for index in range(metadata.num_row_groups):
        group = metadata.row_group(index)
        batch_rows = compute_batch_rows(group.num_rows, group.total_byte_size, chunk_bytes)
        for batch in parquet_file.iter_batches(batch_rows, [index], use_threads=False):
            yield WeightedBatch(batch=batch, fraction=len(batch) / metadata.num_rows)


def _open_parquet(file: IO[bytes], int96_unit: str = "us") -> pq.ParquetFile:
    return pq.ParquetFile(
        file,
        buffer_size=_READ_BUFFER_BYTES,
        pre_buffer=False,
        page_checksum_verification=True,
        coerce_int96_timestamp_unit=int96_unit,
    )


def _open_with_exact_timestamps(
    file: IO[bytes], source: InputFile, row_groups: list[int] | None
) -> pq.ParquetFile:
    """Open a file with a time unit that preserves the INT96 timestamps of `row_groups` (None for all).

    INT96 has both nanosecond precision and a range of millennia, and no Arrow type has both. Arrow's default,
    nanoseconds, silently wraps around outside the years 1677 to 2262, as for the common 9999-12-31. So the
    unit is microseconds, the precision that Spark writes, unless some value has a finer one.

    Raises:
        InputError: Some values need the range of microseconds and others the precision of nanoseconds.
    """
    microsecond_file = _open_parquet(file)
    columns = [column.path for column in microsecond_file.schema if column.physical_type == "INT96"]
    if not columns:
        return microsecond_file

    nanosecond_file = _open_parquet(file, int96_unit="ns")
    max_microseconds = np.iinfo(np.int64).max // _NANOSECONDS_PER_MICROSECOND
    needs_nanoseconds = needs_microseconds = False
    for microseconds, nanoseconds in zip(
        _iter_timestamps(microsecond_file, columns, row_groups),
        _iter_timestamps(nanosecond_file, columns, row_groups),
        strict=True,
    ):
        # Both sides wrap around modulo 2**64, so they differ only by a fraction of a microsecond.
        needs_nanoseconds |= bool((microseconds * _NANOSECONDS_PER_MICROSECOND != nanoseconds).any())
        needs_microseconds |= bool((np.abs(microseconds) > max_microseconds).any())
    if needs_nanoseconds and needs_microseconds:
        raise InputError(
            f"{source.name}: the INT96 timestamps in `{'`, `'.join(columns)}` have both nanosecond precision "
            "and years outside 1677 to 2262, which no Arrow type can hold. Write them as microseconds."
        )
    return nanosecond_file if needs_nanoseconds else microsecond_file


def _iter_timestamps(
    parquet_file: pq.ParquetFile, columns: list[str], row_groups: list[int] | None
) -> Iterator[np.ndarray]:
    """Yield the non-null timestamps in `columns` as int64 arrays, in the file's time unit."""
    for batch in parquet_file.iter_batches(row_groups=row_groups, columns=columns, use_threads=False):
        for _, values in iter_leaf_arrays(batch.to_struct_array()):
            if pa.types.is_timestamp(values.type):
                yield pc.drop_null(values).cast(pa.int64()).to_numpy()
