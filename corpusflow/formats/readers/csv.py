"""Read CSV and TSV. Every cell stays text, so that `007` does not become 7."""

import itertools
import json
import re
from dataclasses import asdict, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusflow.errors import InputError, UsageError
from corpusflow.formats.lines import CR, LF, find_line_feeds
from corpusflow.formats.readers.base import (
    HEAD_BYTES,
    Chunk,
    InputFile,
    ParsedRows,
    ReadOptions,
    RejectedRow,
    make_missing_column_error,
)
from corpusflow.formats.readers.csv_parser import NO_ERROR, UNCLOSED_QUOTE, CsvDialect, Records, split_records
from corpusflow.formats.readers.encoding import make_encoding_error, restore_encoding, validate_spans
from corpusflow.formats.readers.lines import Header, LineReader

_EXCEL_DELIMITER_LINE = re.compile(rb"sep=([\t -~])\r?\n")
_LINE = re.compile(rb".*\n|.+")
# The header must be among this many lines. Those above it are a title, and are skipped.
_MAX_HEADER_LINE = 10


class CsvReader(LineReader):
    """Delimited text whose cells may be quoted."""

    # The delimiters that are tried, in order, unless the job or the file states one.
    delimiters = ",;\t"
    # Whether quotes enclose cells, unless `input.quoted` is set.
    quoted_by_default = True

    def parse_header(
        self, head: bytes, is_entire_file: bool, source: InputFile, options: ReadOptions
    ) -> Header:
        """Detect the dialect and the column names."""
        super().parse_header(head, is_entire_file, source, options)
        if not head.strip():
            if is_entire_file:
                return Header()
            if not options.names:
                raise InputError(f"{source.name} has no header in its first {HEAD_BYTES:,} bytes.")

        excel_line = _EXCEL_DELIMITER_LINE.match(head)
        delimiters = options.delimiter or (excel_line[1].decode() if excel_line else self.delimiters)
        start = excel_line.end() if excel_line else 0
        if options.names:
            quoted = self.quoted_by_default if options.quoted is None else options.quoted
            dialect = CsvDialect(delimiter=delimiters[0], quoted=quoted)
            return _build_header(head[:start], dialect, list(options.names), source)

        # The header is the first line that, with any of the delimiters, names the columns to annotate.
        lines = list(itertools.islice(_LINE.finditer(head, start), _MAX_HEADER_LINE))
        for line, delimiter in itertools.product(lines, delimiters):
            dialect = CsvDialect(delimiter=delimiter, quoted=options.quoted is not False, padded=True)
            records = split_records(head[line.start() :], dialect)
            names = _extract_column_names(records, options.column)
            # Below the first line, a single name is a value in a file that has no header.
            is_first_line = not head[start : line.start()].strip()
            if not set(options.column) <= set(names) or (len(names) == 1 and not is_first_line):
                continue
            end = line.start() + int(records.byte_offsets[1])
            if records.parse_errors[0] != NO_ERROR and end > line.end():
                raise _make_unclosed_quote_error(source, head.count(b"\n", 0, line.start()) + 1)
            _validate_encoding(head[:end], source, options)
            header_line = head[line.start() : end]
            padded = len(names) > 1 and header_line.count(f"{delimiter} ".encode()) >= len(names) - 1
            dialect = replace(dialect, padded=padded)
            if options.quoted is None and not self.quoted_by_default:
                column_count = len(_normalise_column_names(names, source))
                quoted = header_line.startswith(b'"') or _has_quoted_cells(
                    head[end:], is_entire_file, dialect, column_count
                )
                dialect = replace(dialect, quoted=quoted)
            return _build_header(head[:end], dialect, names, source)

        first_line = lines[0][0] if lines else b""
        _validate_encoding(first_line, source, options)
        names = [name.strip() for name in first_line.decode().split(delimiters[0])]
        missing_column = next((column for column in options.column if column not in names), options.column[0])
        advice = " If the file has no header, set `input.names`; for another separator, `input.delimiter`."
        raise make_missing_column_error(source, missing_column, names, advice)

    def find_row_end(self, buffer: bytearray, min_offset: int, header: Header) -> int | None:
        """Return the first end of a record at or after `min_offset`, skipping line feeds inside quotes."""
        if len(buffer) <= min_offset or not header.has_multiline_rows:
            return super().find_row_end(buffer, min_offset, header)
        records = split_records(bytes(buffer), _load_parser_options(header.parser_options)[0])
        ends = records.byte_offsets[1:-1]  # The last record may be incomplete.
        index = ends.searchsorted(min_offset)
        return int(ends[index]) if index < len(ends) else None

    def make_unterminated_row_error(
        self, buffer: bytearray, first_line: int, source: InputFile, header: Header
    ) -> InputError:
        """Name the line on which the unterminated record starts, if an open quote is the cause."""
        if header.has_multiline_rows:
            records = split_records(bytes(buffer), _load_parser_options(header.parser_options)[0])
            if records.parse_errors[-1] == UNCLOSED_QUOTE:
                line = first_line + buffer.count(b"\n", 0, records.byte_offsets[-2])
                return _make_unclosed_quote_error(source, line)
        return super().make_unterminated_row_error(buffer, first_line, source, header)

    def parse(self, chunk: Chunk, options: ReadOptions) -> ParsedRows:
        """Return a row for each record. A malformed record is rejected.

        Raises:
            InputError: A quote is unbalanced, so that the boundaries of the rows are unknown.
        """
        data = chunk.content
        byte_array = np.frombuffer(data, np.uint8)
        line_feeds = find_line_feeds(byte_array)
        has_unterminated_line = bool(data) and not data.endswith(b"\n")
        line_count = len(line_feeds) + 1 if has_unterminated_line else len(line_feeds)
        if not chunk.parser_options:  # The file is blank, so it has no columns and no rows.
            return ParsedRows(table=pa.table({}), rejected_rows=[], line_count=line_count)
        dialect, names = _load_parser_options(chunk.parser_options)
        records = split_records(data, dialect)
        starts, ends = _find_record_spans(byte_array, records)
        record_lines = line_feeds.searchsorted(starts)
        spans = validate_spans(data, starts, ends, options.encoding)

        # Until the end of this method, the `line` of a rejected row is the index of its record.
        rejected_rows = {row.line: row for row in spans.rejected_rows}
        is_blank = _find_blank_records(records, len(names))
        is_rejected = _find_malformed_records(records, len(names)) & ~is_blank
        for index in np.flatnonzero(is_rejected).tolist():
            record = data[starts[index] : ends[index]]
            parse_error = records.parse_errors[index]
            if _may_contain_several_rows(record, parse_error, dialect, len(names)):
                raise _make_unclosed_quote_error(chunk.source, (chunk.first_line or 1) + record_lines[index])
            if index not in rejected_rows:
                cell_count = records.cell_offsets[index + 1] - records.cell_offsets[index]
                cause = "text follows a closing quote"
                if parse_error == NO_ERROR:
                    cause = f"{cell_count} cells, not {len(names)}"
                stored_record = restore_encoding(record, options.encoding)
                rejected_rows[index] = RejectedRow(line=index, cause=cause, data=stored_record)
        is_rejected[list(rejected_rows)] = True

        is_row = is_rejected | ~is_blank
        first_cells = records.cell_offsets[:-1][is_row]
        is_null = is_rejected[is_row]
        columns = {
            name: records.cells.take(pa.array(first_cells + index, mask=is_null)).view(pa.string())
            for index, name in enumerate(names)
        }
        return ParsedRows(
            table=pa.table(columns),
            rejected_rows=[
                replace(rejected_rows[index], line=int(record_lines[index]))
                for index in sorted(rejected_rows)
            ],
            line_count=line_count,
            non_ascii_line_count=spans.non_ascii_count,
        )


class TsvReader(CsvReader):
    """Tab-separated text. Quotes are content, unless the head of the file shows that they enclose cells."""

    delimiters = "\t"
    quoted_by_default = False


def _build_header(header_bytes: bytes, dialect: CsvDialect, names: list[str], source: InputFile) -> Header:
    return Header(
        size=len(header_bytes),
        line_count=header_bytes.count(b"\n"),
        has_multiline_rows=dialect.quoted,
        parser_options=json.dumps(
            {"dialect": asdict(dialect), "names": _normalise_column_names(names, source)}
        ),
    )


def _load_parser_options(parser_options: str) -> tuple[CsvDialect, list[str]]:
    """Return the dialect and the column names that `_build_header` stored."""
    values = json.loads(parser_options)
    return CsvDialect(**values["dialect"]), values["names"]


def _make_unclosed_quote_error(source: InputFile, line: int) -> InputError:
    return InputError(
        f"{source.name}, line {line}: a quote is never closed in the row that starts here. Fix that row, or "
        "check whether the file is truncated. If its quotes are text, set `input.quoted: false`."
    )


def _validate_encoding(header_bytes: bytes, source: InputFile, options: ReadOptions) -> None:
    try:
        header_bytes.decode()
    except UnicodeDecodeError as error:
        line = header_bytes.count(b"\n", 0, error.start) + 1
        raise make_encoding_error(source.name, line, options.encoding) from None


def _extract_column_names(records: Records, requested_columns: tuple[str, ...]) -> list[str]:
    """Return the first record's cells, stripped. `Text` is renamed to a requested `text` that is absent."""
    cells = records.cells[: records.cell_offsets[1]].to_pylist()
    names = [cell.decode(errors="surrogateescape").strip() for cell in cells]
    absent_columns = {column.casefold(): column for column in requested_columns if column not in names}
    return [absent_columns.get(name.casefold(), name) for name in names]


def _normalise_column_names(names: list[str], source: InputFile) -> list[str]:
    """Drop the trailing empty cells that spreadsheets write, name other empty ones, and refuse repeats."""
    while len(names) > 1 and not names[-1]:
        names = names[:-1]
    names = [name or f"column_{number}" for number, name in enumerate(names, 1)]
    if duplicates := [name for name in names if names.count(name) > 1]:
        raise UsageError(f"{source.name} has two columns named `{duplicates[0]}`. Rename one.")
    return names


def _has_quoted_cells(body: bytes, is_entire_file: bool, dialect: CsvDialect, column_count: int) -> bool:
    """Return whether the quotes in the first rows of a TSV file can only be a spreadsheet's quoting."""
    quoted_records = split_records(body, replace(dialect, quoted=True))
    literal_records = split_records(body, replace(dialect, quoted=False))
    complete = slice(None) if is_entire_file else slice(-1)  # The last record of a head may be incomplete.
    if quoted_records.parse_errors[complete].any():
        return False

    def count_malformed(records: Records) -> int:
        is_blank = _find_blank_records(records, column_count)
        return int((_find_malformed_records(records, column_count) & ~is_blank)[complete].sum())

    quoted_count, literal_count = count_malformed(quoted_records), count_malformed(literal_records)
    if quoted_count != literal_count:
        return quoted_count < literal_count
    quoted_cell_with_doubled_quote = '^"([^"]*"")+[^"]*"$'
    return pc.match_substring_regex(literal_records.cells, quoted_cell_with_doubled_quote).true_count > 0


def _find_record_spans(byte_array: np.ndarray, records: Records) -> tuple[np.ndarray, np.ndarray]:
    """Return the int64 (record_count,) start and end offsets of the records, without their line endings."""
    starts, next_starts = records.byte_offsets[:-1], records.byte_offsets[1:]
    has_line_feed = byte_array[next_starts - 1] == LF
    ends = np.where(has_line_feed, next_starts - 1, next_starts)
    has_crlf = has_line_feed & (ends > starts) & (byte_array[ends - 1] == CR)
    return starts, np.where(has_crlf, ends - 1, ends)


def _find_blank_records(records: Records, column_count: int) -> np.ndarray:
    """Return bool (record_count,), True for a blank line. In a file with one column, that is an empty row."""
    if column_count == 1:
        return np.zeros(len(records.parse_errors), bool)
    is_blank = (np.diff(records.cell_offsets) == 1) & (records.parse_errors == NO_ERROR)
    single_cells = records.cells.take(records.cell_offsets[:-1][is_blank])
    is_blank[is_blank] = pc.match_substring_regex(single_cells, r"^\s*$").to_numpy(zero_copy_only=False)
    return is_blank


def _find_malformed_records(records: Records, column_count: int) -> np.ndarray:
    """Return bool (record_count,), True for a parse error, too few cells, or non-empty extra cells."""
    content_offsets = np.frombuffer(records.cells.buffers()[1], np.int32)
    expected_ends = records.cell_offsets[:-1] + column_count
    actual_ends = records.cell_offsets[1:]
    has_extra_content = content_offsets[actual_ends] > content_offsets[np.minimum(expected_ends, actual_ends)]
    return (actual_ends < expected_ends) | has_extra_content | (records.parse_errors != NO_ERROR)


def _may_contain_several_rows(
    record: bytes, parse_error: int, dialect: CsvDialect, column_count: int
) -> bool:
    """Return whether a stray opening quote may have merged later rows into a malformed record.

    Such a quote runs to the end of the file or to the next quote, which usually opens another cell and so is
    followed by text. Rejecting the record as one row would lose the others, and splitting it at its line
    feeds could invent rows from the lines of a cell, so the caller fails the job.
    """
    if parse_error == UNCLOSED_QUOTE:
        return True
    if b"\n" not in record:
        return False
    has_delimiters_of_two_rows = record.count(dialect.delimiter.encode()) >= 2 * (column_count - 1)
    return parse_error != NO_ERROR or has_delimiters_of_two_rows
