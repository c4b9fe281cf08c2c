"""Line, cell and header parsing that user dictionaries and word lists share."""

import re
import unicodedata
from collections.abc import Sequence

_QUOTED_CELL = re.compile(r'"((?:[^"]|"")+)"')

# The column names that a header row may use, by meaning, in the form that `_normalise_name` returns.
_COLUMN_NAMES = {
    "word": "word words surface surfaceform form wordform text term token entry "
    "表層形 表層 単語 見出し 見出し語 表記 用語 語 語句",
    "lemma": "lemma lemmas base baseform dictionaryform 原形 基本形 辞書形 終止形 語彙素 レンマ",
    "split": "split splits segmentation segments tokens 分割 分かち書き 区切り",
    "pos": "pos upos partofspeech tag 品詞",
    "other": "reading readings pronunciation id cost note notes comment frequency count "
    "読み よみ ヨミ 読み方 ふりがな フリガナ 発音 コスト 備考 メモ コメント 頻度",
}
_MEANING_BY_NAME = {name: meaning for meaning, names in _COLUMN_NAMES.items() for name in names.split()}


def split_tab_separated(line: str) -> list[str]:
    """Return the stripped cells of a line, without trailing empty ones and without a spreadsheet's quotes.

    The `csv` module is not used, because a quote that does not enclose a whole cell is part of the word.
    """
    cells = [cell.strip() for cell in line.rstrip().split("\t")]
    if '"' in line:
        cells = [_unquote_cell(cell) for cell in cells]
        while len(cells) > 1 and cells[-1] == '""':
            cells.pop()
        cells[1:] = ["" if cell == '""' else cell for cell in cells[1:]]
    return cells


def _unquote_cell(cell: str) -> str:
    match = _QUOTED_CELL.fullmatch(cell)
    return match[1].replace('""', '"').strip() if match else cell


def is_comment(line: str) -> bool:
    """Return whether a line is `#`, a space and text. Without the space, it may be a hashtag."""
    return line.startswith(("# ", "#\u3000")) and bool(line[2:].partition("\t")[0].strip())


def parse_header(cells: Sequence[str]) -> dict[str, int] | None:
    """Return the index of each recognised column by meaning, or None if the row is not a header.

    The meanings are `word`, `lemma`, `split`, `pos` and `other`. A header names the word's column and one
    with another meaning, since a row such as `word` or `words, word` is an ordinary entry.
    """
    column_indices: dict[str, int] = {}
    for index, cell in enumerate(cells):
        if meaning := _MEANING_BY_NAME.get(_normalise_name(cell)):
            column_indices.setdefault(meaning, index)
    return column_indices if "word" in column_indices and len(column_indices) > 1 else None


def _normalise_name(cell: str) -> str:
    return re.sub(r"[\s_#-]", "", unicodedata.normalize("NFKC", cell).casefold())


def select_columns(cells: Sequence[str], header: dict[str, int], meanings: Sequence[str]) -> list[str]:
    """Return the cell for each of `meanings`: empty if the header or the row has no such column."""
    indices = [header.get(meaning, len(cells)) for meaning in meanings]
    return [cells[index] if index < len(cells) else "" for index in indices]
