"""Read JSON Lines. A chunk is parsed at once, and line by line only if that fails."""

import bisect
import re
from collections.abc import Iterator
from contextlib import closing, suppress
from typing import Any

import numpy as np
import pyarrow as pa
from pydantic_core import from_json, to_json

from corpusflow.errors import InputError
from corpusflow.formats.lines import find_line_spans
from corpusflow.formats.readers.base import Chunk, InputFile, ParsedRows, ReadOptions, RejectedRow
from corpusflow.formats.readers.encoding import restore_encoding, validate_spans
from corpusflow.formats.readers.json_tables import infer_table, iter_values
from corpusflow.formats.readers.lines import LineReader, get_line_number
from corpusflow.formats.schemas import (
    MAX_FIELD_COUNT,
    FieldPath,
    get_column,
    insert_null_rows,
    iter_field_paths,
    make_field_count_error,
)

_JSON_WHITESPACE = b" \t\r"
# The start of a top-level array, or of an indented object.
_JSON_DOCUMENT_START = re.compile(rb"\s*(\[|\{\s*\n)")
# In a chunk this small, with at most this product of objects and keys, even maps take little memory. Its
# fields are counted after parsing, so that sampling the start of a file does not wait for numba.
_MAX_UNSCANNED_BYTES = 1 << 18
_MAX_UNSCANNED_CELLS = 1 << 23
_SEARCH_CHUNK_BYTES = 1 << 20


class JsonlReader(LineReader):
    """One JSON object per line. A blank line is not a row."""

    def parse(self, chunk: Chunk, options: ReadOptions) -> ParsedRows:
        """Return a row for each object. A line that is not a valid row is rejected.

        Raises:
            InputError: The rows have conflicting types or too many fields, or the file is one JSON document.
        """
        data = chunk.content
        starts, ends = find_line_spans(np.frombuffer(data, np.uint8))
        spans = validate_spans(data, starts, ends, options.encoding)
        rejected_rows = list(spans.rejected_rows)
        is_row, has_only_objects = _classify_lines(data, starts, ends)

        has_many_fields = _may_exceed_field_count(data, starts, ends)
        table = None
        if has_only_objects and not rejected_rows and not has_many_fields:
            table = _parse_all_lines(data, int(is_row.sum()), options)
        if table is None:
            is_valid = is_row.copy()
            is_valid[[row.line for row in rejected_rows]] = False
            is_row[[row.line for row in rejected_rows]] = True
            lines = {index: data[starts[index] : ends[index]] for index in np.flatnonzero(is_valid).tolist()}
            if has_many_fields:
                _validate_field_count(lines, chunk)
            table, causes = _parse_lines_individually(lines, chunk, options)
            for index, cause in causes.items():
                stored_line = restore_encoding(lines[index], options.encoding)
                rejected_rows.append(RejectedRow(line=index, cause=cause, data=stored_line))
                is_valid[index] = False
            rejected_rows.sort(key=lambda row: row.line)
            table = insert_null_rows(table, is_valid[is_row])

        if len(paths := list(iter_field_paths(table.schema))) > MAX_FIELD_COUNT:
            raise make_field_count_error(chunk.source.name, paths)
        if chunk.opens_file and 2 * len(rejected_rows) > len(table) and _JSON_DOCUMENT_START.match(data):
            raise InputError(
                f"{chunk.source.name} is one JSON document, not JSON Lines. "
                "Convert it to one object on each line, for example with `jq -c '.[]'`."
            )
        return ParsedRows(
            table=table,
            rejected_rows=rejected_rows,
            line_count=len(starts),
            non_ascii_line_count=spans.non_ascii_count,
        )

    def find_field_line(
        self, source: InputFile, options: ReadOptions, path: FieldPath, first_line: int
    ) -> int | None:
        """Return the number of the first valid line, from `first_line` on, that gives `path` a type."""
        with closing(self.iter_chunks(source, options, _SEARCH_CHUNK_BYTES)) as chunks:
            for chunk in chunks:
                for line_number, line in enumerate(chunk.content.split(b"\n"), chunk.first_line or 1):
                    if line_number < first_line:
                        continue
                    with suppress(ValueError):
                        row = from_json(_normalise_line(line, options))
                        if any(value not in (None, {}) for value in iter_values(row, path)):
                            return line_number
        return None


def _classify_lines(data: bytes, starts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, bool]:
    """Return bool (line_count,), False for a blank line; and whether all others are enclosed in braces.

    Arrow also accepts two objects on one line, and one object on two lines. The braces and the row count
    together exclude both.
    """
    byte_array = np.frombuffer(data, np.uint8)
    is_row = ends > starts
    is_object = (byte_array[starts] == ord("{")) & (byte_array[ends - 1] == ord("}"))
    has_only_objects = True
    for index in np.flatnonzero(is_row & ~is_object).tolist():
        line = data[starts[index] : ends[index]].strip(_JSON_WHITESPACE)
        if not line:
            is_row[index] = False
        elif not (line.startswith(b"{") and line.endswith(b"}")):
            has_only_objects = False
    return is_row, has_only_objects


def _may_exceed_field_count(data: bytes, starts: np.ndarray, ends: np.ndarray) -> bool:
    """Return whether the chunk seems to have so many fields that it is unsafe to give it to Arrow."""
    if len(data) <= _MAX_UNSCANNED_BYTES and data.count(b"{") * data.count(b":") <= _MAX_UNSCANNED_CELLS:
        return False
    from corpusflow.formats.readers.json_fields import exceeds_field_count

    return exceeds_field_count(data, starts, ends, MAX_FIELD_COUNT)


def _validate_field_count(lines: dict[int, bytes], chunk: Chunk) -> None:
    """Raise `InputError` at the first line that brings the distinct fields over `MAX_FIELD_COUNT`."""
    paths: set[FieldPath] = set()
    for index, line in lines.items():
        with suppress(ValueError):
            if isinstance(row := from_json(line), dict):
                paths.update(_iter_key_paths(row, ()))
        if len(paths) > MAX_FIELD_COUNT:
            raise make_field_count_error(_format_line_location(chunk, index), paths)


def _iter_key_paths(value: Any, path: FieldPath) -> Iterator[FieldPath]:
    if isinstance(value, list):
        for element in value:
            yield from _iter_key_paths(element, path)
    elif isinstance(value, dict):
        for key, member in value.items():
            yield (*path, key)
            yield from _iter_key_paths(member, (*path, key))


def _format_line_location(chunk: Chunk, line_index: int) -> str:
    first_line = chunk.first_line or get_line_number(chunk.source, chunk.offset)
    return f"{chunk.source.name}, line {first_line + line_index}"


def _parse_all_lines(data: bytes, row_count: int, options: ReadOptions) -> pa.Table | None:
    """Parse a chunk in one call. Return None if any line needs individual attention."""
    try:
        table = infer_table(data) if row_count else pa.table({})
    except pa.ArrowInvalid:
        return None
    columns = (get_column(table, name) for name in options.column)
    has_only_text = all(column is None or column.type in (pa.string(), pa.null()) for column in columns)
    return table if len(table) == row_count and has_only_text else None


def _parse_lines_individually(
    lines: dict[int, bytes], chunk: Chunk, options: ReadOptions
) -> tuple[pa.Table, dict[int, str]]:
    """Return the table of the valid `lines`, and the cause of rejection of each other, by line index."""
    causes: dict[int, str] = {}
    valid_lines: dict[int, bytes] = {}
    for index, line in lines.items():
        try:
            valid_lines[index] = _normalise_line(line, options)
        except ValueError as error:
            causes[index] = str(error).replace(" at line 1 column", " at byte")

    def convert_lines(indices: list[int]) -> pa.Table:
        return infer_table(b"\n".join(valid_lines[index] for index in indices)) if indices else pa.table({})

    def find_error(indices: list[int]) -> str | None:
        try:
            convert_lines(indices)
        except pa.ArrowInvalid as error:
            return str(error)
        return None

    def reject_unconvertible_lines(indices: list[int]) -> None:
        """Find, by bisection, the lines that are valid JSON but cannot be a row even alone."""
        if (cause := find_error(indices)) is None:
            return
        if len(indices) == 1:
            causes[indices[0]] = cause
            return
        reject_unconvertible_lines(indices[: len(indices) // 2])
        reject_unconvertible_lines(indices[len(indices) // 2 :])

    with suppress(pa.ArrowInvalid):
        return convert_lines(list(valid_lines)), causes
    reject_unconvertible_lines(list(valid_lines))
    indices = [index for index in valid_lines if index not in causes]
    with suppress(pa.ArrowInvalid):
        return convert_lines(indices), causes

    # The rows conflict with each other. The shortest prefix that fails ends with the row to report.
    position = bisect.bisect_left(
        range(len(indices)), True, key=lambda last: find_error(indices[: last + 1]) is not None
    )
    location = _format_line_location(chunk, indices[position])
    raise InputError(f"{location}: {find_error(indices[: position + 1])}. All rows must share one schema.")


def _normalise_line(line: bytes, options: ReadOptions) -> bytes:
    """Return a line as standard JSON. Raise `ValueError`, with the cause, if it cannot be a row."""
    try:
        row = from_json(line)
    except ValueError as error:
        raise ValueError(f"not valid JSON: {error}") from None
    if not isinstance(row, dict):
        raise ValueError("not a JSON object")
    for column in options.column:
        if not isinstance(_get_value(row, column), str | None):
            raise ValueError(f"`{column}` is not text")
    # Python writes these, although JSON has no such numbers.
    if b"NaN" in line or b"Infinity" in line:
        return to_json(row, inf_nan_mode="null")
    return line


def _get_value(row: dict[str, Any], name: str) -> Any:
    """Look up a column name in a parsed row, as `get_column` does in a table."""
    parent_name, dot, key = name.rpartition(".")
    parent = _get_value(row, parent_name) if dot and name not in row else None
    return parent.get(key) if isinstance(parent, dict) else row.get(name)
