"""Read one file as a job would, without a model."""

from dataclasses import replace

from corpusflow.formats.readers.base import ReadOptions
from corpusflow.formats.readers.discovery import make_input_file
from corpusflow.formats.readers.reading import FieldLocator, iter_chunks, parse_chunk, plan_ranges, read_range
from corpusflow.formats.schemas import concat_tables
from corpusflow.storage.filesystem import get_file_info


def read_chunks(path, chunk_bytes=1 << 20, format=None, **option_values):
    """Return the file's chunks: its ranges if it is large and has any, or else those of its stream."""
    source = make_input_file(str(path), get_file_info(str(path)), format)
    options = ReadOptions(**option_values)
    file_ranges = plan_ranges(source, options, chunk_bytes) if source.size > chunk_bytes else None
    if file_ranges:
        return [read_range(source, options, file_range) for file_range in file_ranges]
    return list(iter_chunks(source, options, chunk_bytes))


def read_rows(path, chunk_bytes=1 << 20, format=None, **option_values):
    """Return the file's table, and its rejected rows with 1-based line numbers in the file."""
    options = ReadOptions(**option_values)
    tables, rejected_rows, line = [], [], 1
    for chunk in read_chunks(path, chunk_bytes, format, **option_values):
        rows = parse_chunk(chunk, options)
        origin = FieldLocator(
            source=chunk.source, options=options, first_line=chunk.first_line, offset=chunk.offset
        )
        tables.append((rows.table, origin))
        line = chunk.first_line or line
        rejected_rows += [replace(row, line=line + row.line) for row in rows.rejected_rows]
        line += rows.line_count
    return concat_tables(tables), rejected_rows


def read_texts(path, chunk_bytes=1 << 20, **option_values):
    """Return the file's `text` column as a list."""
    table, _ = read_rows(path, chunk_bytes, **option_values)
    return table["text"].to_pylist()
