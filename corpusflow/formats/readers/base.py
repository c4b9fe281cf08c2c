"""The `Reader` interface and the records that cross it.

Reading has two stages, which may run on different machines: a file is split into chunks of whole rows, and
each chunk is parsed into an Arrow table.
"""

import difflib
import json
from abc import ABC, abstractmethod
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from corpusflow.errors import UsageError
from corpusflow.formats.schemas import FieldPath
from corpusflow.storage.files import get_compression
from corpusflow.storage.filesystem import FileInfo
from corpusflow.storage.uris import is_http_url, redact_location

# A longer row is rejected.
MAX_ROW_BYTES = 64_000_000
# How much of the start of a file is inspected to detect its header, its dialect and common mistakes.
HEAD_BYTES = 1 << 16

# The columns that a file's directory names encode, as (name, value) pairs.
Partition = tuple[tuple[str, str | int | None], ...]


class ReadOptions(NamedTuple):
    """The settings that affect reading. Each field has the name and meaning of a key of `input`."""

    column: tuple[str, ...] = ("text",)
    encoding: str = "utf-8"
    names: tuple[str, ...] | None = None
    delimiter: str | None = None
    quoted: bool | None = None


@dataclass(frozen=True, kw_only=True)
class InputFile:
    """One input file of a job.

    Attributes:
        location: The path or URI, with any credentials.
        info: The size and version that the file had when it was listed.
        format: A key of `READERS`, or None if neither the job nor the file name gives one.
        partition: The file's Hive partition values.
    """

    location: str
    info: FileInfo
    format: str | None
    partition: Partition = ()

    @property
    def name(self) -> str:
        """The location without credentials, for messages and manifests."""
        return redact_location(self.location)

    @property
    def size(self) -> int:
        """The stored size in bytes, or 0 if an HTTP server did not report it."""
        return self.info.size or 0

    @property
    def seekable(self) -> bool:
        """Whether the content can be read from any offset."""
        return get_compression(self.location) is None and not is_http_url(self.location)

    @property
    def identity(self) -> FileInfo:
        """What a resumed job compares: it changes if the content or the partition values do."""
        if not self.partition:
            return self.info
        return FileInfo(size=self.info.size, version=f"{self.info.version} {json.dumps(self.partition)}")


class FileRange(NamedTuple):
    """A part of a file that can be read independently. A plan stores it as a list of three integers.

    Attributes:
        start: The first position, in a unit that the reader chooses, such as bytes or row groups.
        stop: The position after the last.
        stored_bytes: The range's share of the stored file size, for progress reporting.
    """

    start: int
    stop: int
    stored_bytes: int


@dataclass(frozen=True, kw_only=True)
class Chunk:
    """Consecutive whole rows of one file, not yet parsed.

    Attributes:
        source: The file.
        content: UTF-8 lines without BOM or header, or a record batch.
        stored_bytes: The chunk's share of the stored file size, for progress reporting.
        first_line: The 1-based number of the first line, or of the first row in a format without lines.
            None after a seek, where `offset` locates the chunk.
        opens_file: Whether this is the file's first chunk.
        ends_file: Whether this is known to be the file's last chunk.
        offset: The byte offset of `content` in the file, if the chunk was read with a seek.
        parser_options: What the reader took from the file's header and needs for parsing. It is text,
            such as JSON, so that an executor can send the chunks of any format between machines.
    """

    source: InputFile
    content: bytes | pa.RecordBatch
    stored_bytes: int
    first_line: int | None
    opens_file: bool
    ends_file: bool = False
    offset: int = 0
    parser_options: str = ""

    @property
    def size(self) -> int:
        """The size of `content` in bytes."""
        return len(self.content) if isinstance(self.content, bytes) else self.content.nbytes


@dataclass(frozen=True, kw_only=True)
class RejectedRow:
    """A row that cannot be parsed.

    Attributes:
        line: The 0-based index of its first line within the chunk.
        cause: Why it is rejected.
        data: Its bytes, in the file's encoding.
        undecodable: Whether the cause is that the bytes are invalid in that encoding.
    """

    line: int
    cause: str
    data: bytes
    undecodable: bool = False


@dataclass(frozen=True, kw_only=True)
class ParsedRows:
    """The rows of one chunk.

    Attributes:
        table: One row for each input row. A rejected row is null in every column.
        rejected_rows: In input order.
        line_count: The number of lines in the chunk, including those that are not rows.
        non_ascii_line_count: The number of rows with non-ASCII bytes, for detecting a wrong encoding.
    """

    table: pa.Table
    rejected_rows: list[RejectedRow]
    line_count: int
    non_ascii_line_count: int = 0


class Reader(ABC):
    """An input format. A reader has no state, and a minimal one defines `iter_chunks` and `parse`.

    A job resumes by shard number, so the same file, options and `chunk_bytes` must always give the same
    ranges and chunks.
    """

    # Whether a file of zero bytes has no rows (True) or is truncated (False).
    allows_empty_file = False
    # Whether `key=value` directory names are columns. If so, `parse` must add `InputFile.partition`.
    uses_hive_partitioning = False

    @abstractmethod
    def iter_chunks(
        self, source: InputFile, options: ReadOptions, chunk_bytes: int
    ) -> Generator[Chunk, None, None]:
        """Read a whole file from its start, as at least one chunk of about `chunk_bytes` bytes."""

    @abstractmethod
    def parse(self, chunk: Chunk, options: ReadOptions) -> ParsedRows:
        """Parse a chunk that `iter_chunks` or `read_range` returned."""

    def plan_ranges(
        self, source: InputFile, options: ReadOptions, chunk_bytes: int
    ) -> list[FileRange] | None:
        """Split a file into ranges of about `chunk_bytes` bytes, or return None if it must be streamed."""
        return None

    def read_range(self, source: InputFile, options: ReadOptions, file_range: FileRange) -> Chunk:
        """Read one of the ranges of `plan_ranges`. A reader that overrides that must override this."""
        raise NotImplementedError(f"{type(self).__name__} plans no ranges.")

    def needs_streaming(self, source: InputFile) -> bool:
        """Return whether the content can be much larger than the stored file, as with compression."""
        return True

    def can_sample(self, source: InputFile) -> bool:
        """Return whether the first chunk can be read without reading the whole file."""
        return True

    def find_field_line(
        self, source: InputFile, options: ReadOptions, path: FieldPath, first_line: int
    ) -> int | None:
        """Return the number of the first line, from `first_line` on, that has a non-null value at `path`.

        A format whose rows carry their own types overrides this, so that a type conflict names its line.
        """
        return None


def find_oversized_rows(row_sizes: np.ndarray) -> dict[int, str]:
    """Map the index of each row over `MAX_ROW_BYTES` to the cause of its rejection.

    Args:
        row_sizes: integer (row_count,), the size of each row in bytes.
    """
    return {
        index: f"the row has {row_sizes[index]:,} bytes, over the limit of {MAX_ROW_BYTES // 10**6} MB"
        for index in np.flatnonzero(row_sizes > MAX_ROW_BYTES).tolist()
    }


def make_missing_column_error(
    source: InputFile, column: str, column_names: Sequence[str], advice: str = ""
) -> UsageError:
    """Build the error for a `column` that is not among a file's `column_names`. `advice` is appended."""
    close_matches = difflib.get_close_matches(column, column_names, n=1, cutoff=0.5)
    suggestion = f"Did you mean `{close_matches[0]}`? " if close_matches else ""
    choices = ", ".join(name[:40] for name in column_names[:30])
    return UsageError(
        f"{source.name} has no column `{column}`. {suggestion}"
        f"Set `input.column` to one of: {choices}.{advice}"
    )
