"""The JSON Lines files that list rejected rows.

A worker that seeks into a file does not know its line numbers. So it commits them relative to its chunk, and
the driver makes them absolute once every earlier shard has reported how many lines it read.
"""

import base64
import json
from collections.abc import Iterable, Iterator
from typing import Any

from corpusflow.errors import CorpusflowError
from corpusflow.formats.readers.base import RejectedRow
from corpusflow.pipeline.commit_log import CommitRecord


def encode_rejected_rows(file_name: str, rows: Iterable[RejectedRow]) -> bytes:
    """Return a line for each rejected row of one chunk, with `line` counted from 0 within the chunk."""
    return _encode_lines(
        {
            "file": file_name,
            "line": row.line,
            "cause": row.cause,
            "bytes": base64.b64encode(row.data).decode(),
        }
        for row in rows
    )


def iter_first_lines(records: list[CommitRecord]) -> Iterator[tuple[CommitRecord, dict[str, int]]]:
    """Yield each record with, by file name, the number of the first line that its shard read.

    Args:
        records: All records of a job, in input order.

    Raises:
        CorpusflowError: Consecutive shards of a file overlap or leave a gap.
    """
    next_lines: dict[str, int] = {}
    for record in records:
        first_lines: dict[str, int] = {}
        for file_range in record.file_ranges:
            expected_line = next_lines.get(file_range.file, file_range.first_line or 1)
            if file_range.first_line not in (expected_line, None):
                raise CorpusflowError(
                    f"The shards of {file_range.file} are not contiguous at line {expected_line}. "
                    "Submit again with --overwrite."
                )
            first_lines.setdefault(file_range.file, expected_line)
            next_lines[file_range.file] = expected_line + file_range.line_count
        yield record, first_lines


def make_lines_absolute(content: bytes, first_lines: dict[str, int]) -> bytes:
    """Return the output of `encode_rejected_rows` with each `line` counted from the start of its file."""
    rows = map(json.loads, content.splitlines())
    return _encode_lines(row | {"line": first_lines[row["file"]] + row["line"]} for row in rows)


def _encode_lines(rows: Iterable[dict[str, Any]]) -> bytes:
    return b"".join(json.dumps(row).encode() + b"\n" for row in rows)
