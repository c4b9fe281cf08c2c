"""Read Arrow IPC files and streams."""

import os
from collections.abc import Iterator
from typing import IO

import pyarrow as pa

from corpusflow.formats.readers.base import InputFile
from corpusflow.formats.readers.record_batches import ColumnarReader, WeightedBatch, find_validation_error

_FILE_MAGIC = b"ARROW1"
_END_OF_STREAM_MARKER = b"\xff\xff\xff\xff\0\0\0\0"


class ArrowReader(ColumnarReader):
    """Arrow IPC, in the file format (Feather 2) or the streaming format."""

    def read_batches(
        self, file: IO[bytes], source: InputFile, chunk_bytes: int
    ) -> tuple[pa.Schema, Iterator[WeightedBatch]]:
        """Return the schema and the validated batches, as they were written."""
        has_footer = file.read(len(_FILE_MAGIC)) == _FILE_MAGIC
        file_size = file.seek(-len(_END_OF_STREAM_MARKER), os.SEEK_END) + len(_END_OF_STREAM_MARKER)
        # Arrow would read a stream that is truncated between two batches as a shorter stream.
        if not has_footer and file.read() != _END_OF_STREAM_MARKER:
            raise ValueError("it lacks the end-of-stream marker of an Arrow stream.")
        file.seek(0)
        read_options = pa.ipc.IpcReadOptions(use_threads=False)
        if has_footer:
            file_reader = pa.ipc.open_file(file, options=read_options)
            return file_reader.schema, _iter_file_batches(file_reader)
        stream_reader = pa.ipc.open_stream(file, options=read_options)
        return stream_reader.schema, _iter_stream_batches(stream_reader, file, file_size)


def _iter_file_batches(reader: pa.ipc.RecordBatchFileReader) -> Iterator[WeightedBatch]:
    for index in range(reader.num_record_batches):
        batch = reader.get_batch(index)
        _validate_structure(batch)
        yield WeightedBatch(batch=batch, fraction=1 / reader.num_record_batches)


def _iter_stream_batches(
    reader: pa.ipc.RecordBatchStreamReader, file: IO[bytes], file_size: int
) -> Iterator[WeightedBatch]:
    previous_position = 0
    for batch in reader:
        _validate_structure(batch)
        position = file.tell()
        yield WeightedBatch(batch=batch, fraction=(position - previous_position) / file_size)
        previous_position = position


def _validate_structure(batch: pa.RecordBatch) -> None:
    """Raise `ValueError` for corrupt offsets or lengths. Invalid UTF-8 only rejects its row, later."""
    for column in batch.columns:
        if (message := find_validation_error(column)) and "UTF8" not in message:
            raise ValueError(message)
