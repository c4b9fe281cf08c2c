"""Split, read and parse an input file of any format: the functions that the pipeline calls."""

from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass

import pyarrow as pa

from corpusflow.errors import UsageError
from corpusflow.formats.readers.base import (
    HEAD_BYTES,
    Chunk,
    FileRange,
    InputFile,
    ParsedRows,
    ReadOptions,
    make_missing_column_error,
)
from corpusflow.formats.readers.encoding import is_wrong_encoding, make_encoding_error
from corpusflow.formats.readers.lines import get_line_number
from corpusflow.formats.readers.registry import load_reader
from corpusflow.formats.schemas import FieldPath, get_column, iter_leaf_names

# This many undecodable lines in a file's first chunk are enough to judge its encoding without the rest.
_CONCLUSIVE_UNDECODABLE_COUNT = 100


def needs_streaming(source: InputFile) -> bool:
    """Return whether even a small file must be streamed, because its content can expand to any size."""
    return load_reader(source.format).needs_streaming(source)


def plan_ranges(source: InputFile, options: ReadOptions, chunk_bytes: int) -> list[FileRange] | None:
    """Split a file into ranges of about `chunk_bytes` bytes, or return None if it must be streamed."""
    return load_reader(source.format).plan_ranges(source, options, chunk_bytes)


def read_range(source: InputFile, options: ReadOptions, file_range: FileRange) -> Chunk:
    """Read one of the ranges of `plan_ranges`."""
    return load_reader(source.format).read_range(source, options, file_range)


def iter_chunks(source: InputFile, options: ReadOptions, chunk_bytes: int) -> Generator[Chunk, None, None]:
    """Read a whole file as at least one chunk of about `chunk_bytes` bytes, with reproducible boundaries."""
    return load_reader(source.format).iter_chunks(source, options, chunk_bytes)


def read_first_chunk(sources: list[InputFile], options: ReadOptions) -> Chunk | None:
    """Read the start of the input, where most mistakes show. Return None if no file can be sampled."""
    for source in sources:
        if source.size and load_reader(source.format).can_sample(source):
            with closing(iter_chunks(source, options, HEAD_BYTES)) as chunks:
                return next(chunks)
    return None


def parse_chunk(chunk: Chunk, options: ReadOptions) -> ParsedRows:
    """Parse a chunk, and check the file's encoding and the columns to annotate.

    Raises:
        InputError: The file is malformed, or is not in `options.encoding`.
        UsageError: A column in `options.column` is missing or does not hold text.
    """
    source = chunk.source
    rows = load_reader(source.format).parse(chunk, options)

    undecodable_lines = [row.line for row in rows.rejected_rows if row.undecodable]
    is_conclusive = chunk.opens_file and (
        chunk.ends_file or len(undecodable_lines) >= _CONCLUSIVE_UNDECODABLE_COUNT
    )
    if is_conclusive and is_wrong_encoding(len(undecodable_lines), rows.non_ascii_line_count):
        raise make_encoding_error(
            source.name, (chunk.first_line or 1) + undecodable_lines[0], options.encoding
        )

    has_valid_rows = len(rows.table) > len(rows.rejected_rows)
    for name in options.column:
        column = get_column(rows.table, name)
        # In a later chunk of JSON Lines, a missing key is a null.
        if column is None and chunk.opens_file and has_valid_rows:
            raise make_missing_column_error(source, name, list(iter_leaf_names(rows.table.schema)))
        if column is not None and column.type not in (pa.string(), pa.null()):
            raise UsageError(f"{source.name}: `{name}` holds {column.type}, not text. Set `input.column`.")
    return rows


@dataclass(frozen=True, kw_only=True)
class FieldLocator:
    """The origin of a chunk's schema, which can find the line that gave a field its type.

    Attributes:
        source: The file.
        options: The job's read options.
        first_line: As in `Chunk`.
        offset: As in `Chunk`.
    """

    source: InputFile
    options: ReadOptions
    first_line: int | None
    offset: int = 0

    def __str__(self) -> str:
        return self.source.name

    def locate_field(self, path: FieldPath) -> str:
        """Return "FILE, line N" for the first non-null value at `path` in the chunk.

        Where one schema covers the whole file, return "FILE". This may read the file again from its start,
        so it is only for error messages.
        """
        reader = load_reader(self.source.format)
        first_line = self.first_line or get_line_number(self.source, self.offset)
        line = reader.find_field_line(self.source, self.options, path, first_line)
        return self.source.name if line is None else f"{self.source.name}, line {line}"
