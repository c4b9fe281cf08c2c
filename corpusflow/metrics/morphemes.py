"""Morpheme-level scores from 0 to 100."""

from collections.abc import Iterator, Sequence

from corpusflow.metrics.sequences import compute_ordered_f1
from corpusflow.metrics.words import compute_f1

MorphemeRows = Sequence[Sequence[Sequence[str]]]
"""A row is a list of words, and a word is a list of morphemes."""

# Data sets attach it to either side of a boundary, so the scores ignore it.
_ZERO_WIDTH_NON_JOINER = "\u200c"


def compute_morpheme_f1(gold_rows: MorphemeRows, predicted_rows: MorphemeRows) -> float:
    """Return the F1 of SIGMORPHON 2022: morphemes are correct if they occur in their gold row's order."""
    return compute_ordered_f1(_flatten_words(gold_rows), _flatten_words(predicted_rows))


def compute_affix_f1(gold_rows: MorphemeRows, predicted_rows: MorphemeRows) -> float:
    """Return the F1 of the spans of prefixes and suffixes. A word's stem is its first longest morpheme."""
    gold, predicted = set(_iter_affix_spans(gold_rows)), set(_iter_affix_spans(predicted_rows))
    return compute_f1(len(gold & predicted), len(predicted), len(gold))


def _strip_non_joiners(word: Sequence[str]) -> list[str]:
    return [morpheme.replace(_ZERO_WIDTH_NON_JOINER, "") for morpheme in word]


def _flatten_words(rows: MorphemeRows) -> list[list[str]]:
    return [[morpheme for word in row for morpheme in _strip_non_joiners(word)] for row in rows]


def _iter_affix_spans(rows: MorphemeRows) -> Iterator[tuple[int, int, int]]:
    """Yield the row index, start and length of every morpheme that is not its word's stem."""
    for row_index, row in enumerate(rows):
        start = 0
        for word in row:
            lengths = list(map(len, _strip_non_joiners(word)))
            stem_index = lengths.index(max(lengths)) if lengths else None
            for index, length in enumerate(lengths):
                if index != stem_index:
                    yield row_index, start, length
                start += length
