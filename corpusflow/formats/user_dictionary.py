"""Read a user dictionary into entries.

The plain format has a word on each line, optionally followed by its lemma and its split, with spaces between
the split's tokens. The dictionaries of MeCab, Sudachi, Kuromoji, Janome and Lindera are read as they are.
"""

import csv
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from corpusflow.errors import InputError
from corpusflow.formats.dictionary_rows import (
    detect_delimiter,
    is_kuromoji_row,
    is_mecab_row,
    is_pos_tag,
    is_simple_row,
    is_split_of,
    is_tool_row,
    split_cells,
)
from corpusflow.formats.resource_files import is_comment, parse_header, select_columns
from corpusflow.storage.files import read_lines
from corpusflow.storage.uris import get_file_name, redact_location
from corpusflow.text.dictionary import DictionaryEntry

# A longer line means that the file is a corpus or is binary.
MAX_LINE_LENGTH = 10_000
_ENCODING_OPTION = "`dictionary_encoding` (--dictionary-encoding)"
_PLAIN_COLUMNS = ("word", "lemma", "split")
# MeCab's placeholder for an empty cell.
_NO_VALUE = "*"
# A first line that declares the delimiter to Excel.
_DELIMITER_DECLARATION = re.compile(r"sep=.?")
# The format of a plain dictionary is decided by its first rows, so that a large one loads quickly.
_MAX_SAMPLE_ROWS = 1000

# The index of the base form in the rows of each MeCab dictionary, and the row lengths that identify them.
_IPADIC_LEMMA_COLUMN = 10
_JUMAN_LEMMA_COLUMN, _JUMAN_COLUMN_COUNT = 8, 11
_UNIDIC_LEMMA_COLUMN, _UNIDIC_MIN_COLUMN_COUNT = 14, 21

# Sudachi's columns. Column 0 is the normalised lookup key, and the base form is given as a row index.
_SUDACHI_LEFT_ID_COLUMN, _SUDACHI_SURFACE_COLUMN = 1, 4
_SUDACHI_BASE_ROW_COLUMN, _SUDACHI_SPLIT_TYPE_COLUMN = 13, 14
_SUDACHI_COLUMN_COUNTS = (18, 19)
_SUDACHI_ESCAPE = re.compile(r"\\u([0-9a-fA-F]{4}|\{[0-9a-fA-F]{1,5}\})")
_SURROGATES = range(0xD800, 0xE000)


class _Row(NamedTuple):
    line_number: int
    cells: list[str]


def read_dictionary(
    location: str, allows_spaces: bool = False, *, encoding: str = "utf-8"
) -> list[DictionaryEntry]:
    """Read a user dictionary in any supported format, which is recognised by the file's content.

    Args:
        location: A path or URI. The file may be compressed.
        allows_spaces: The model's tokens may contain spaces, so a word of several syllables is one token.
        encoding: The name of a Python codec.

    Raises:
        InputError: The file cannot be read or decoded, or a line is invalid.
        UsageError: `encoding` is not a text encoding.
    """
    lines = read_lines(location, encoding=encoding, encoding_option=_ENCODING_OPTION)
    return list(_DictionaryParser(location, allows_spaces).parse_lines(lines))


def was_misread_as_word_list(location: str) -> bool:
    """Return whether a reader that takes the first tab-separated cell of every line finds other words.

    Releases without support for Kuromoji, Janome and Lindera rows, headers and comments read a UTF-8
    dictionary that way unless it had MeCab rows, so their output for such a file cannot be resumed.
    """
    lines = [line for line in read_lines(location) if line.strip()]
    if any(is_mecab_row(next(csv.reader([line]))) for line in lines[:5]):
        return False
    first_cells = [line.partition("\t")[0].strip() for line in lines]
    words = [entry.word for entry in read_dictionary(location)]
    # Those releases removed the quotes of a cell only if it contained a comma or a quote.
    quoted_words = [
        '"{}"'.format(word.replace('"', '""')) if {",", '"'} & set(word) else word for word in words
    ]
    return len(first_cells) != len(words) or any(
        cell not in spellings for cell, *spellings in zip(first_cells, words, quoted_words, strict=True)
    )


class _DictionaryParser:
    """Turns the lines of one file into entries."""

    def __init__(self, location: str, allows_spaces: bool):
        self._location = location
        self._allows_spaces = allows_spaces

    def parse_lines(self, lines: Sequence[str]) -> Iterator[DictionaryEntry]:
        """Yield the entries in the order of the file."""
        numbered_lines = dict(self._iter_content_lines(lines))
        delimiter = detect_delimiter(list(numbered_lines.values()), get_file_name(self._location))
        rows = list(self._iter_rows(numbered_lines, delimiter))
        if not rows:
            return
        header = parse_header(rows[0].cells)
        if header:
            del rows[0]

        sample = rows[:_MAX_SAMPLE_ROWS] if delimiter == "\t" else rows
        if header and not _has_tool_column_order(header, sample):
            for row in rows:
                word, lemma, split = select_columns(row.cells, header, _PLAIN_COLUMNS)
                cells = [word, "" if lemma == _NO_VALUE else lemma, "" if split == _NO_VALUE else split]
                yield self._parse_plain_row(row.line_number, cells)
        elif any(is_tool_row(row.cells, delimiter) for row in sample):
            yield from self._parse_tool_rows(rows)
        else:
            for row in rows:
                cells = row.cells if delimiter == "\t" else _convert_csv_cells(row.cells)
                yield self._parse_plain_row(row.line_number, cells)

    def _make_error(self, line_number: int, problem: str) -> InputError:
        return InputError(f"{redact_location(self._location)}, line {line_number}: {problem}")

    def _iter_content_lines(self, lines: Sequence[str]) -> Iterator[tuple[int, str]]:
        for line_number, line in enumerate(lines, 1):
            if len(line) > MAX_LINE_LENGTH or "\0" in line:
                raise self._make_error(
                    line_number,
                    f"the line has a NUL or more than {MAX_LINE_LENGTH:,} characters. "
                    "A dictionary is a text file with one word on each line.",
                )
            is_declaration = line_number == 1 and _DELIMITER_DECLARATION.fullmatch(line)
            if line.strip() and not is_comment(line) and not is_declaration:
                yield line_number, line

    def _iter_rows(self, numbered_lines: dict[int, str], delimiter: str) -> Iterator[_Row]:
        for line_number, line in numbered_lines.items():
            try:
                cells = split_cells(line, delimiter)
            except csv.Error as error:
                if line.startswith("#"):
                    continue
                raise self._make_error(line_number, f"the quotes are not valid CSV ({error}).") from None
            if any(cells):
                yield _Row(line_number, cells)

    def _parse_plain_row(self, line_number: int, cells: list[str]) -> DictionaryEntry:
        if not cells[0] or any(cells[len(_PLAIN_COLUMNS) :]):
            raise self._make_error(
                line_number,
                "expected a word, then at most its lemma and its split, separated by tabs; "
                "or a row of a MeCab, Sudachi, Kuromoji, Janome or Lindera dictionary.",
            )
        word, lemma, split = [*cells, "", ""][: len(_PLAIN_COLUMNS)]
        if self._allows_spaces and not split:
            return _make_single_token_entry(word, lemma)
        if split and not is_split_of(split, word):
            raise self._make_error(
                line_number, f"the tokens of the split {split!r} must concatenate to the word {word!r}."
            )
        tokens = (split or word).split()
        lemmas = _distribute_lemma(tokens, lemma)
        if lemmas is None:
            raise self._make_error(
                line_number, f"give a lemma for each of the {len(tokens)} tokens, separated by spaces."
            )
        return DictionaryEntry(word, tokens, lemmas)

    def _parse_tool_rows(self, rows: list[_Row]) -> Iterator[DictionaryEntry]:
        """Parse each row by its own format, because Lindera allows simple and MeCab rows in one file."""
        mecab_rows = [row.cells for row in rows if is_mecab_row(row.cells)]
        for index, (line_number, cells) in enumerate(rows):
            if is_mecab_row(cells):
                words, lemma = _parse_mecab_row(cells, mecab_rows)
                yield from (self._make_entry(word, lemma) for word in words if word.strip())
            elif is_kuromoji_row(cells) or (len(cells) > 1 and _is_split_with_spaces(cells[1], cells[0])):
                yield self._make_kuromoji_entry(word=cells[0], split=cells[1])
            elif cells[0].startswith("#"):
                continue
            elif is_simple_row(cells):
                yield self._make_entry(cells[0], lemma="")
            elif not (index == 0 and mecab_rows and _is_mecab_header(cells)):
                raise self._make_error(
                    line_number,
                    "expected a row of MeCab or Sudachi (word, three numbers, part of speech), of Kuromoji "
                    "(word, a split that concatenates to it, readings, part of speech), or of Janome or "
                    "Lindera (word, part of speech, reading), like other rows of this file.",
                )

    def _make_kuromoji_entry(self, *, word: str, split: str) -> DictionaryEntry:
        tokens = split.split()
        if tokens == word.split():
            return self._make_entry(word, lemma="")
        return DictionaryEntry(word, tokens, [""] * len(tokens))

    def _make_entry(self, word: str, lemma: str) -> DictionaryEntry:
        """Build the entry of a word that has no forced split. A lemma that does not fit is dropped."""
        if self._allows_spaces:
            return _make_single_token_entry(word, lemma)
        tokens = word.split()
        return DictionaryEntry(word.strip(), tokens, _distribute_lemma(tokens, lemma) or [""] * len(tokens))


def _has_tool_column_order(header: dict[str, int], rows: list[_Row]) -> bool:
    """Return whether rows under a header are read by position, as their tool would, and not by name."""
    if header["word"] != 0:
        return False
    if "lemma" in header:
        # UniDic's `lemma` is not the written base form, and Sudachi's is a row index.
        return any(is_mecab_row(cells) and len(cells) >= min(_SUDACHI_COLUMN_COUNTS) for _, cells in rows)
    return any(is_mecab_row(cells) or is_kuromoji_row(cells) for _, cells in rows)


def _make_single_token_entry(word: str, lemma: str) -> DictionaryEntry:
    token = " ".join(word.split())
    return DictionaryEntry(token, [token], [" ".join(lemma.split())])


def _is_split_with_spaces(cell: str, word: str) -> bool:
    return cell.split() != word.split() and is_split_of(cell, word)


def _convert_csv_cells(cells: list[str]) -> list[str]:
    """Return a CSV row as plain columns. Its second cell is the lemma, unless it is a split or a tag."""
    word, second_cell, *other_cells = [*cells, ""]
    if not any(other_cells):
        if _is_split_with_spaces(second_cell, word):
            return [word, "", second_cell]
        if is_pos_tag(second_cell):
            return [word]
    return cells


def _distribute_lemma(tokens: list[str], lemma: str) -> list[str] | None:
    """Return one lemma for each token (empty if `lemma` is), or None if `lemma` does not fit the tokens."""
    lemma_parts = lemma.split()
    if not lemma_parts:
        return [""] * len(tokens)
    if len(tokens) == 1:
        return ["_".join(lemma_parts)]
    if len(tokens) == len(lemma_parts):
        return lemma_parts
    # One lemma for the whole word fits if only the last token is inflected.
    stem = "".join(tokens[:-1])
    if len(lemma_parts) == 1 and lemma.startswith(stem) and lemma != stem:
        return [*tokens[:-1], lemma.removeprefix(stem)]
    return None


def _is_mecab_header(cells: list[str]) -> bool:
    """Match a header with any names: it has text where the context ids and the cost belong."""
    return len(cells) >= 5 and all(re.search(r"[^\W\d]", cell) for cell in cells[1:4])


def _parse_mecab_row(cells: list[str], mecab_rows: list[list[str]]) -> tuple[list[str], str]:
    """Return the words and the lemma of a row. Its length tells Sudachi, UniDic, JUMAN and IPAdic apart."""
    if _is_sudachi_row(cells):
        return _parse_sudachi_row(cells, mecab_rows)
    if len(cells) >= _UNIDIC_MIN_COLUMN_COUNT:
        lemma_column = _UNIDIC_LEMMA_COLUMN
    elif len(cells) == _JUMAN_COLUMN_COUNT and cells[-1].startswith(("代表表記", "*")):
        lemma_column = _JUMAN_LEMMA_COLUMN
    else:
        lemma_column = _IPADIC_LEMMA_COLUMN
    lemma = cells[lemma_column] if lemma_column < len(cells) else ""
    return [cells[0]], "" if lemma == _NO_VALUE else lemma


def _is_sudachi_row(cells: list[str]) -> bool:
    return (
        len(cells) in _SUDACHI_COLUMN_COUNTS
        and re.fullmatch(r"\*|-?\d+", cells[_SUDACHI_BASE_ROW_COLUMN]) is not None
        and cells[_SUDACHI_SPLIT_TYPE_COLUMN].upper() in ("A", "B", "C", "BC", "*", "")
    )


def _parse_sudachi_row(cells: list[str], sudachi_rows: list[list[str]]) -> tuple[list[str], str]:
    if cells[_SUDACHI_LEFT_ID_COLUMN] == "-1":  # The word is only a part of other words' splits.
        return [], ""
    base_index = cells[_SUDACHI_BASE_ROW_COLUMN]
    has_base_row = re.fullmatch(r"\d{1,9}", base_index) and int(base_index) < len(sudachi_rows)
    base_cells = sudachi_rows[int(base_index)] if has_base_row else cells
    words = [_unescape_sudachi_cell(cells[_SUDACHI_SURFACE_COLUMN]), _unescape_sudachi_cell(cells[0])]
    return list(dict.fromkeys(words)), _unescape_sudachi_cell(base_cells[_SUDACHI_SURFACE_COLUMN])


def _unescape_sudachi_cell(cell: str) -> str:
    def decode_escape(escape: re.Match[str]) -> str:
        code_point = int(escape[1].strip("{}"), 16)
        return escape[0] if code_point in _SURROGATES else chr(code_point)

    return _SUDACHI_ESCAPE.sub(decode_escape, cell)
