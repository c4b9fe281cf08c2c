"""Read a word list: on each line a word and, optionally, its lemma and part of speech, separated by tabs."""

import pyarrow as pa

from corpusflow.errors import InputError
from corpusflow.formats.dictionary_rows import detect_delimiter
from corpusflow.formats.resource_files import is_comment, parse_header, select_columns, split_tab_separated
from corpusflow.storage.files import read_lines
from corpusflow.storage.uris import get_file_name, redact_location

SCHEMA = pa.schema([(name, pa.string()) for name in ("form", "lemma", "pos")])
# The header meanings (see `parse_header`) of the columns of `SCHEMA`.
_COLUMN_MEANINGS = ("word", "lemma", "pos")


def read_wordlist(location: str) -> pa.Table:
    """Return a table with `SCHEMA`, in which a missing lemma or part of speech is null.

    Blank lines and comments are skipped. A header row, if there is one, gives the order of the columns.

    Raises:
        InputError: The file cannot be read, is CSV, or has an invalid line.
    """
    name = redact_location(location)
    numbered_lines = {
        line_number: line
        for line_number, line in enumerate(read_lines(location), 1)
        if line.strip() and not is_comment(line)
    }
    delimiter = detect_delimiter(list(numbered_lines.values()), get_file_name(location))
    if delimiter != "\t":
        raise InputError(
            f"{name} has columns separated by {delimiter!r}. A word list has a word, then at most its lemma "
            "and its part of speech, separated by tabs."
        )

    header = None
    columns: list[list[str | None]] = [[] for _ in _COLUMN_MEANINGS]
    for index, (line_number, line) in enumerate(numbered_lines.items()):
        cells = split_tab_separated(line)
        if index == 0 and (header := parse_header(cells)):
            continue
        if header:
            cells = select_columns(cells, header, _COLUMN_MEANINGS)
        if len(cells) > len(columns) or not cells[0]:
            raise InputError(
                f"{name}, line {line_number}: expected a word, then at most its lemma and its part of "
                "speech, separated by tabs."
            )
        for column, cell in zip(columns, [*cells, "", ""], strict=False):
            column.append(cell or None)
    return pa.table(columns, SCHEMA)
