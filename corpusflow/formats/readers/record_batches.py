"""Split and validate Arrow record batches: what the Parquet, Arrow and WET readers share."""

import shutil
import tempfile
from abc import abstractmethod
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusflow.errors import InputError
from corpusflow.formats.readers.base import (
    Chunk,
    InputFile,
    ParsedRows,
    Reader,
    ReadOptions,
    RejectedRow,
    find_oversized_rows,
)
from corpusflow.formats.schemas import cast_to_schema, get_column, insert_null_rows, normalise_schema
from corpusflow.storage.errors import translate_decode_errors, translate_read_errors
from corpusflow.storage.files import open_decompressed, open_raw

# A file records the sizes of its encoded values, which can understate a decoded batch many times over.
_MAX_BATCH_ROWS = 2048
_COPY_BLOCK_BYTES = 1 << 20


class WeightedBatch(NamedTuple):
    """A record batch, and the fraction (0 to 1) of its file or parent batch that it represents."""

    batch: pa.RecordBatch
    fraction: float


class ColumnarReader(Reader):
    """A format that stores one schema and needs a seekable file. Chunks hold record batches."""

    @abstractmethod
    def read_batches(
        self, file: IO[bytes], source: InputFile, chunk_bytes: int
    ) -> tuple[pa.Schema, Iterator[WeightedBatch]]:
        """Return a file's schema and its batches. Those over `chunk_bytes` bytes are split by the caller."""

    def can_sample(self, source: InputFile) -> bool:
        """Return False for a compressed or HTTP file, which would have to be copied whole."""
        return source.seekable

    def iter_chunks(
        self, source: InputFile, options: ReadOptions, chunk_bytes: int
    ) -> Generator[Chunk, None, None]:
        """Stream a file as chunks of at most `chunk_bytes` bytes, unless a single row is larger."""
        with open_seekable(source) as file:
            stored_schema, stored_batches = self.read_batches(file, source, chunk_bytes)
            schema = normalise_file_schema(stored_schema, source)
            pending_batches: list[pa.RecordBatch] = []
            pending_bytes = stored_position = reported_bytes = 0
            first_row = 1
            for stored_batch, file_fraction in stored_batches:
                for batch, batch_fraction in _split_batch(stored_batch, schema, chunk_bytes):
                    if pending_batches and pending_bytes + batch.nbytes > chunk_bytes:
                        content = concat_batches(pending_batches, schema)
                        yield Chunk(
                            source=source,
                            content=content,
                            stored_bytes=stored_position - reported_bytes,
                            first_line=first_row,
                            opens_file=first_row == 1,
                        )
                        pending_batches, pending_bytes = [], 0
                        first_row += len(content)
                        reported_bytes = stored_position
                    pending_batches.append(batch)
                    pending_bytes += batch.nbytes
                    stored_position += int(source.size * file_fraction * batch_fraction)
            yield Chunk(
                source=source,
                content=concat_batches(pending_batches, schema),
                stored_bytes=source.size - reported_bytes,
                first_line=first_row,
                opens_file=first_row == 1,
                ends_file=True,
            )

    def parse(self, chunk: Chunk, options: ReadOptions) -> ParsedRows:
        """Validate the rows of the chunk's batch."""
        return validate_batch(chunk.content, options)


@contextmanager
def open_seekable(source: InputFile) -> Iterator[IO[bytes]]:
    """Open a file for random access, through a temporary copy if it is compressed or an HTTP URL.

    Any library exception inside the context is reported as corruption of the file.
    """
    if source.seekable:
        with open_raw(source.location) as file, translate_decode_errors(source.location):
            yield file
        return
    with tempfile.TemporaryFile() as copy:
        with open_decompressed(source.location) as content, translate_read_errors(source.location):
            shutil.copyfileobj(content, copy, _COPY_BLOCK_BYTES)
        copy.seek(0)
        with translate_decode_errors(source.location):
            yield copy


def normalise_file_schema(schema: pa.Schema, source: InputFile) -> pa.Schema:
    """Apply `normalise_schema`, after checking that the column names are distinct."""
    if duplicates := [name for name in schema.names if schema.names.count(name) > 1]:
        raise InputError(f"{source.name} has two columns named `{duplicates[0]}`. Rename one.")
    return normalise_schema(schema)


def compute_batch_rows(row_count: int, total_bytes: int, chunk_bytes: int) -> int:
    """Return how many of `row_count` rows, of `total_bytes` bytes in all, to decode at a time."""
    return max(1, min(row_count * chunk_bytes // max(total_bytes, 1), _MAX_BATCH_ROWS))


def _split_batch(
    stored_batch: pa.RecordBatch, schema: pa.Schema, chunk_bytes: int
) -> Iterator[WeightedBatch]:
    """Cast a batch to `schema`, in slices of at most `chunk_bytes` bytes unless a single row is larger."""
    step = compute_batch_rows(len(stored_batch), stored_batch.get_total_buffer_size(), chunk_bytes)
    for start in range(0, len(stored_batch), step):
        stack = cast_to_schema(pa.table(stored_batch.slice(start, step)), schema).to_batches()[::-1]
        while stack:
            batch = stack.pop()
            if batch.nbytes > chunk_bytes and len(batch) > 1:
                middle = len(batch) // 2
                stack += [batch[middle:], batch[:middle]]
            else:
                yield WeightedBatch(batch=batch, fraction=len(batch) / len(stored_batch))


def concat_batches(batches: list[pa.RecordBatch], schema: pa.Schema) -> pa.RecordBatch:
    """Copy batches into one, which keeps none of the buffers that they are slices of alive."""
    return pa.concat_batches(batches or [pa.RecordBatch.from_pylist([], schema)])


def find_validation_error(values: pa.Array | pa.RecordBatch) -> str | None:
    """Return the message of Arrow's full validation, or None if `values` is valid."""
    try:
        values.validate(full=True)
    except pa.ArrowInvalid as error:
        return str(error)
    return None


def _iter_invalid_rows(batch: pa.RecordBatch, first_index: int = 0) -> Iterator[int]:
    """Find the rows that fail validation, by bisection."""
    if find_validation_error(batch) is None:
        return
    if len(batch) == 1:
        yield first_index
        return
    middle = len(batch) // 2
    # Each half is copied, because validating a slice of a nested array covers all of its child values.
    yield from _iter_invalid_rows(concat_batches([batch[:middle]], batch.schema), first_index)
    yield from _iter_invalid_rows(concat_batches([batch[middle:]], batch.schema), first_index + middle)


def validate_batch(batch: pa.RecordBatch, options: ReadOptions) -> ParsedRows:
    """Reject the rows that contain invalid UTF-8, or whose text to annotate is over `MAX_ROW_BYTES`."""
    for name in set(options.column) & set(batch.schema.names):
        if batch[name].type == pa.binary():  # Older writers do not mark text as such.
            batch = batch.set_column(batch.schema.get_field_index(name), name, batch[name].view(pa.string()))
    table = pa.table(batch)
    columns = (get_column(table, name) for name in options.column)
    texts = [
        column.cast(pa.binary()) for column in columns if column is not None and column.type == pa.string()
    ]

    causes = dict.fromkeys(_iter_invalid_rows(batch), "the bytes are not valid utf-8")
    for column in texts:
        causes |= find_oversized_rows(pc.binary_length(column).fill_null(0).to_numpy())
    rejected_rows = [
        RejectedRow(
            line=index, cause=causes[index], data=b"\t".join(column[index].as_py() or b"" for column in texts)
        )
        for index in sorted(causes)
    ]
    if rejected_rows:
        is_valid = np.ones(len(table), bool)
        is_valid[list(causes)] = False
        table = insert_null_rows(table.filter(is_valid), is_valid)
    return ParsedRows(table=table, rejected_rows=rejected_rows, line_count=len(table))
