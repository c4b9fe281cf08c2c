"""Read gold data into a table with a job's output columns: `text`, `tokens`, `lemmas`, `pos`, `morphemes`.

CoNLL-U provides all but `morphemes`. An unannotated lemma or part of speech is null, as are those of a
multi-word token, which counts as one token, in its written form. Any other file has a sentence on each line,
with spaces between words and, in a `.seg` file, two backslashes between morphemes.
"""

import logging
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa

from corpusflow.errors import InputError
from corpusflow.storage.files import read_lines
from corpusflow.storage.uris import redact_location

_STRING_LIST = pa.list_(pa.string())
SCHEMA = pa.schema(
    {
        "text": pa.string(),
        "tokens": _STRING_LIST,
        "lemmas": _STRING_LIST,
        "pos": _STRING_LIST,
        "morphemes": pa.list_(_STRING_LIST),
    }
)

_MORPHEME_SEPARATOR = "\\\\"
_SIGMORPHON_SEPARATOR = " @@"

# A compression suffix may follow the format's suffix.
_CONLLU_FILE_NAME = re.compile(r"\.conllu?(\.\w+)?$", re.IGNORECASE)
_SEG_FILE_NAME = re.compile(r"\.seg(\.\w+)?$", re.IGNORECASE)

_CONLLU_COLUMN_COUNT = 10
_TEXT_COMMENT = re.compile(r"#\s*text\s*=(.*)", re.DOTALL)
# `3` is a word, `3-4` a multi-word token that covers words 3 and 4, and `3.1` an empty node.
_WORD_ID = re.compile(r"(?P<first>[0-9]{1,9})(?:-(?P<last>[0-9]{1,9})|(?P<empty_node>\.[0-9]{1,9}))?")

logger = logging.getLogger(__name__)


class _Word(NamedTuple):
    form: str
    lemma: str | None = None
    pos: str | None = None
    has_space_after: bool = True
    morphemes: list[str] | None = None


@dataclass(frozen=True, kw_only=True)
class _Sentence:
    text: str
    words: list[_Word]


def read_treebank(location: str) -> pa.Table:
    """Read a file of gold data, in the format that its name indicates, into a table with `SCHEMA`.

    Raises:
        InputError: The file cannot be read, has an invalid line, or has no sentences.
    """
    return parse_treebank(read_lines(location), redact_location(location))


def parse_treebank(lines: list[str], file_name: str) -> pa.Table:
    """Parse lines without line endings as `read_treebank` does. `file_name` selects the format."""
    parse_sentences = _parse_conllu if _CONLLU_FILE_NAME.search(file_name) else _parse_sentence_lines
    sentences = [sentence for sentence in parse_sentences(lines, file_name) if sentence.words]
    if not sentences:
        raise InputError(f"{file_name} contains no sentences.")
    # A file in which no word is split is not evidence that every word is one morpheme.
    has_morphemes = any(len(word.morphemes or ()) > 1 for sentence in sentences for word in sentence.words)
    rows = [
        {
            "text": sentence.text,
            "tokens": [word.form for word in sentence.words],
            "lemmas": [word.lemma for word in sentence.words],
            "pos": [word.pos for word in sentence.words],
            "morphemes": [word.morphemes for word in sentence.words] if has_morphemes else None,
        }
        for sentence in sentences
    ]
    return pa.Table.from_pylist(rows, SCHEMA)


def _parse_sentence_lines(lines: Iterable[str], file_name: str) -> Iterator[_Sentence]:
    """Parse a file that has one sentence on each line."""
    is_seg_file = _SEG_FILE_NAME.search(file_name) is not None
    for line_number, line in enumerate(lines, 1):
        position = f"{file_name}, line {line_number}"
        if line.rstrip().count("\t") == _CONLLU_COLUMN_COUNT - 1 and _WORD_ID.match(line):
            raise InputError(f"{position}: this looks like CoNLL-U. Give the file a name ending in .conllu.")
        if is_seg_file:
            yield _parse_seg_line(line, position)
        elif _MORPHEME_SEPARATOR in line.strip("\\") or _SIGMORPHON_SEPARATOR in line:
            raise InputError(
                f"{position}: this has morpheme separators. Give the file a name ending in .seg."
            )
        else:
            forms = line.split()
            yield _Sentence(text="".join(forms), words=[_Word(form) for form in forms])


def _parse_seg_line(line: str, position: str) -> _Sentence:
    """Parse segmented text or, as in SIGMORPHON's files, the text, a tab and the segmented text."""
    cells = line.strip().split("\t")
    has_text_column = len(cells) > 1
    segmented = cells[1] if has_text_column else cells[0]
    words = []
    for segmented_word in segmented.replace(_SIGMORPHON_SEPARATOR, _MORPHEME_SEPARATOR).split():
        morphemes = segmented_word.split(_MORPHEME_SEPARATOR)
        if not all(morphemes):
            raise InputError(f"{position}: a morpheme is empty. Two backslashes go between two morphemes.")
        words.append(_Word("".join(morphemes), morphemes=morphemes))
    forms = [word.form for word in words]
    if has_text_column and cells[0].split() != forms:
        raise InputError(f"{position}: the morphemes after the tab do not concatenate to the text before it.")
    return _Sentence(text=" ".join(forms), words=words)


def _parse_conllu(lines: Iterable[str], file_name: str) -> Iterator[_Sentence]:
    """Parse CoNLL-U, with one warning for all `# text` comments that disagree with their words."""
    mismatch_line_numbers = []
    for block in _split_blocks(lines):
        declared_text, text_line_number = None, 0
        word_lines = {}
        for line_number, line in block.items():
            if not line.lstrip().startswith("#"):
                word_lines[line_number] = line
            elif comment := _TEXT_COMMENT.match(line.lstrip()):
                declared_text, text_line_number = comment[1].strip(), line_number
        sentence = _build_sentence(declared_text, _parse_word_lines(word_lines, file_name))
        if declared_text is not None and sentence.text.split() != declared_text.split():
            mismatch_line_numbers.append(text_line_number)
        yield sentence

    if mismatch_line_numbers:
        first_line_number, *others = mismatch_line_numbers
        logger.warning(
            "%s, line %d%s: the words do not concatenate to this text, so the text is built from the words.",
            file_name,
            first_line_number,
            f" and {len(others):,} more" if others else "",
        )


def _split_blocks(lines: Iterable[str]) -> Iterator[dict[int, str]]:
    """Yield each run of non-blank lines, by line number."""
    block: dict[int, str] = {}
    for line_number, line in enumerate(lines, 1):
        if line.strip():
            block[line_number] = line
        elif block:
            yield block
            block = {}
    if block:
        yield block


def _parse_word_lines(word_lines: dict[int, str], file_name: str) -> list[_Word]:
    """Parse one sentence's lines, skipping empty nodes and the words inside a multi-word token."""
    words = []
    previous_id = 0
    covered_ids = range(0)  # The words of the current multi-word token that are still to come.
    for line_number, line in word_lines.items():
        cells = line.rstrip(" \t").split("\t")
        word_id = _WORD_ID.fullmatch(cells[0].strip())
        if len(cells) != _CONLLU_COLUMN_COUNT or not word_id:
            raise InputError(
                f"{file_name}, line {line_number}: expected a word id and nine more columns, "
                "separated by tabs."
            )
        first_id = int(word_id["first"])
        if word_id["empty_node"] or first_id == 0:
            continue
        if first_id in covered_ids and not word_id["last"]:
            previous_id, covered_ids = first_id, range(first_id + 1, covered_ids.stop)
            continue
        if first_id <= previous_id:
            raise InputError(
                f"{file_name}, line {line_number}: a blank line is missing before this sentence."
            )
        previous_id = first_id
        covered_ids = range(first_id, int(word_id["last"]) + 1) if word_id["last"] else range(0)
        words.append(_parse_word([cell.strip() for cell in cells]))
    return words


def _parse_word(cells: list[str]) -> _Word:
    form, lemma, pos = cells[1:4]
    # `_` means "not annotated", except as the lemma of the word `_`.
    has_lemma = lemma != "" and (lemma != "_" or form == "_")
    return _Word(
        form=form,
        lemma=lemma if has_lemma else None,
        pos=pos if pos not in ("", "_") else None,
        has_space_after="SpaceAfter=No" not in cells[-1].split("|"),
    )


def _build_sentence(declared_text: str | None, words: list[_Word]) -> _Sentence:
    """Use `declared_text` if the forms concatenate to it, or else build the text from `SpaceAfter`."""
    # A word that is only whitespace has an empty form. It is not a token.
    tokens = [word for word in words if word.form]
    if declared_text is not None and _matches_forms(declared_text, tokens):
        return _Sentence(text=declared_text, words=tokens)
    text = "".join(f"{word.form} " if word.has_space_after or not word.form else word.form for word in words)
    return _Sentence(text=text.strip(), words=tokens)


def _matches_forms(text: str, words: list[_Word]) -> bool:
    """Return whether `text` is the forms in order, with nothing but whitespace between them."""
    remainder = text
    for word in words:
        remainder = remainder.lstrip()
        if not remainder.startswith(word.form):
            return False
        remainder = remainder[len(word.form) :]
    return not remainder
