"""Split CSV or TSV bytes into records and cells.

Arrow's parser and Python's both end a record at a lone CR, and neither reports a record's byte offsets, which
are needed both to split a stream and to report a rejected row.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from corpusflow.formats.lines import CR, LF
from corpusflow.jit.decorators import kernel

_QUOTE = ord('"')
_SPACE = ord(" ")

# The values of `Records.parse_errors`.
NO_ERROR = 0
TEXT_AFTER_QUOTE = 1
UNCLOSED_QUOTE = 2


@dataclass(frozen=True, kw_only=True)
class CsvDialect:
    """The syntax of a CSV or TSV file.

    Attributes:
        delimiter: The ASCII character between cells.
        quoted: Whether a cell may be enclosed in double quotes.
        padded: Whether one space after a delimiter is skipped.
    """

    delimiter: str
    quoted: bool
    padded: bool = False


@dataclass(frozen=True, kw_only=True)
class Records:
    """The records of a buffer.

    Attributes:
        cells: The cells of all records, unquoted.
        cell_offsets: int64 (record_count + 1,). Record r has cells[cell_offsets[r]:cell_offsets[r + 1]].
        byte_offsets: int64 (record_count + 1,). Record r is data[byte_offsets[r]:byte_offsets[r + 1]],
            including its line ending.
        parse_errors: int64 (record_count,). NO_ERROR, TEXT_AFTER_QUOTE or UNCLOSED_QUOTE.
    """

    cells: pa.BinaryArray
    cell_offsets: np.ndarray
    byte_offsets: np.ndarray
    parse_errors: np.ndarray


def split_records(data: bytes, dialect: CsvDialect) -> Records:
    """Parse `data`, which starts at the start of a record. The last record needs no line ending."""
    max_record_count = data.count(b"\n") + 1
    max_cell_count = max_record_count + data.count(dialect.delimiter.encode())
    content = np.empty(len(data), np.uint8)
    content_offsets = np.zeros(max_cell_count + 1, np.int32)
    cell_offsets, byte_offsets, parse_errors = np.zeros((3, max_record_count + 1), np.int64)
    record_count = _scan_records(
        data=np.frombuffer(data, np.uint8),
        delimiter=ord(dialect.delimiter),
        quoted=dialect.quoted,
        padded=dialect.padded,
        content=content,
        content_offsets=content_offsets,
        cell_offsets=cell_offsets,
        byte_offsets=byte_offsets,
        parse_errors=parse_errors,
    )
    buffers = [None, pa.py_buffer(content_offsets), pa.py_buffer(content)]
    return Records(
        cells=pa.Array.from_buffers(pa.binary(), cell_offsets[record_count], buffers),
        cell_offsets=cell_offsets[: record_count + 1],
        byte_offsets=byte_offsets[: record_count + 1],
        parse_errors=parse_errors[:record_count],
    )


@kernel
def _scan_records(
    data: np.ndarray,
    delimiter: int,
    quoted: bool,
    padded: bool,
    content: np.ndarray,
    content_offsets: np.ndarray,
    cell_offsets: np.ndarray,
    byte_offsets: np.ndarray,
    parse_errors: np.ndarray,
) -> int:
    """Parse one cell per iteration into the last five arrays, and return the number of records.

    Args:
        data: uint8 (byte_count,), the input.
        delimiter: The byte between cells.
        quoted: As in `CsvDialect`.
        padded: As in `CsvDialect`.
        content: uint8 (byte_count,), receives the unquoted cells, concatenated.
        content_offsets: int32 (max_cell_count + 1,), zeroed; receives the cells' offsets in `content`.
        cell_offsets: int64 (max_record_count + 1,), zeroed; see `Records`.
        byte_offsets: int64 (max_record_count + 1,), zeroed; see `Records`.
        parse_errors: int64 (max_record_count + 1,), zeroed; see `Records`.
    """
    size = len(data)
    position = content_size = cell = record = 0
    while byte_offsets[record] < size:
        if padded and cell > cell_offsets[record] and position < size and data[position] == _SPACE:
            position += 1
        is_quoted_cell = quoted and position < size and data[position] == _QUOTE
        if is_quoted_cell:
            position += 1
            # Two consecutive quotes are one literal quote.
            while position < size and (
                data[position] != _QUOTE or (position + 1 < size and data[position + 1] == _QUOTE)
            ):
                content[content_size] = data[position]
                content_size += 1
                position += 2 if data[position] == _QUOTE else 1
            if position == size:
                parse_errors[record] = UNCLOSED_QUOTE
            position = min(position + 1, size)
        unquoted_start = content_size
        while position < size and data[position] != delimiter and data[position] != LF:
            content[content_size] = data[position]
            content_size += 1
            position += 1
        at_line_feed = position < size and data[position] == LF
        if at_line_feed and content_size > unquoted_start and content[content_size - 1] == CR:
            content_size -= 1
        if is_quoted_cell:
            # Only spaces may follow the closing quote.
            while content_size > unquoted_start and content[content_size - 1] == _SPACE:
                content_size -= 1
            if content_size > unquoted_start:
                parse_errors[record] = TEXT_AFTER_QUOTE
        cell += 1
        content_offsets[cell] = content_size
        if position == size or at_line_feed:
            record += 1
            cell_offsets[record] = cell
            byte_offsets[record] = min(position + 1, size)
        position += 1
    return record
