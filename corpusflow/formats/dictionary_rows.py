"""Split the lines of a user dictionary into cells, and recognise each tool's row format by its content.

The file name is only a hint: Kuromoji's dictionaries are CSV and are conventionally named `.txt`.
"""

import csv
import itertools
import re
from collections.abc import Sequence

from corpusflow.formats.resource_files import split_tab_separated

# The CSV delimiters, in order of preference. Spreadsheets write semicolons in many locales.
_CSV_DELIMITERS = (",", ";")
_MAX_SAMPLE_LINES = 1000

# MeCab lets the context ids and the cost be empty, to be filled in when the dictionary is compiled.
_OPTIONAL_INTEGER = re.compile(r"-?\d*")
_POS_TAG = re.compile(
    r"(\w*(名詞|動詞|形容詞|形状詞|副詞|助詞|連体詞|接続詞|感動詞|接頭[詞辞]|接尾辞|記号|[名动]词|명사))([-,].*)?"
    r"|NN[GP]?|NOUN|PROPN"
)
_KANA_READING = re.compile(r"[\u3041-\u30ff\uff65-\uff9f]+")


def is_pos_tag(cell: str) -> bool:
    """Return whether a cell is a common part-of-speech tag, such as 名詞 or カスタム名詞."""
    return _POS_TAG.fullmatch(cell) is not None


def is_split_of(split: str, word: str) -> bool:
    """Return whether `split` and `word` are equal apart from whitespace."""
    return "".join(split.split()) == "".join(word.split())


def is_mecab_row(cells: Sequence[str]) -> bool:
    """Match MeCab and Sudachi: a word, two context ids, a cost, a part of speech and further features."""
    return (
        len(cells) >= 5
        and bool(cells[0])
        and all(_OPTIONAL_INTEGER.fullmatch(cell) for cell in cells[1:4])
        and any(cells[4:])
        and not cells[4][:1].isdecimal()
    )


def is_kuromoji_row(cells: Sequence[str]) -> bool:
    """Match Kuromoji: a word, its split, its readings and a part of speech."""
    return len(cells) >= 4 and bool(cells[0]) and bool(cells[3]) and is_split_of(cells[1], cells[0])


def is_simple_row(cells: Sequence[str]) -> bool:
    """Match the shape of Janome's and Lindera's simple format: a word, a part of speech and a reading."""
    return len(cells) >= 3 and bool(cells[0]) and bool(cells[1]) and not any(cells[3:])


def is_tool_row(cells: Sequence[str], delimiter: str) -> bool:
    """Return whether a row is certainly in another tool's format, and not `word, lemma, split`."""
    if is_mecab_row(cells) or is_kuromoji_row(cells):
        return True
    if not is_simple_row(cells) or not cells[2]:
        return False
    word, tag, reading = cells[:3]
    if delimiter == "\t":
        return is_pos_tag(tag) and not is_split_of(reading, word)
    return is_pos_tag(tag) or (bool(_KANA_READING.fullmatch(reading)) and not is_split_of(reading, word))


def split_cells(line: str, delimiter: str) -> list[str]:
    """Return the cells of one line, unquoted and stripped.

    Raises:
        csv.Error: A quote in a CSV line is not closed.
    """
    if delimiter == "\t":
        return split_tab_separated(line)
    [cells] = csv.reader([line.strip()], delimiter=delimiter, skipinitialspace=True, strict=True)
    return [cell.strip() for cell in cells]


def detect_delimiter(lines: Sequence[str], file_name: str) -> str:
    """Return a tab for the plain format, or else the CSV delimiter.

    A word of a plain dictionary may itself contain commas, as `1,000` does. So a file is CSV only if a row
    is in another tool's format, or its name says so, or all of its lines have several cells.

    Args:
        lines: The lines that are not blank.
        file_name: The name without its directory.
    """
    samples = {delimiter: _sample_rows(lines, delimiter) for delimiter in _CSV_DELIMITERS}
    for delimiter, rows in samples.items():
        if any(is_tool_row(cells, delimiter) for cells in rows):
            return delimiter

    delimiter = max(samples, key=lambda candidate: len(samples[candidate]))
    rows = samples[delimiter]
    if not rows or any("\t" in line.strip() for line in lines):
        return "\t"
    if ".csv" in file_name.lower():
        return delimiter
    # In running text a comma is followed by a space or, in a number, by a digit.
    cell_boundary = re.compile(rf"{delimiter}(?![\s\d])")
    is_table = all(cell_boundary.search(line) for line in lines if not line.startswith("#"))
    return delimiter if is_table else "\t"


def _sample_rows(lines: Sequence[str], delimiter: str) -> list[list[str]]:
    """Return the first lines that have several cells if they are read as CSV with `delimiter`."""
    rows = []
    candidates = (line for line in lines if delimiter in line and not line.startswith("#"))
    for line in itertools.islice(candidates, _MAX_SAMPLE_LINES):
        try:
            cells = split_cells(line, delimiter)
        except csv.Error:
            continue
        if len(cells) > 1 and "\t" not in cells[0]:
            rows.append(cells)
    return rows
