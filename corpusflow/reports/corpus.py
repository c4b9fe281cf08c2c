"""The HTML report of a completed corpus job."""

from dataclasses import dataclass
from typing import Any

from corpusflow.reports.rendering import render_page

# Limits that keep the page small: rows in a table or sample, words in a row, and characters in a cell.
MAX_ROWS = 20
MAX_WORDS = 40
MAX_CHARACTERS = 200

# One word of a sample row: for each field, such as `lemmas`, its value.
SampleWord = dict[str, str]


@dataclass(frozen=True, kw_only=True)
class VocabularySummary:
    """The word counts of one output column. `most_frequent` holds up to MAX_WORDS (word, count) pairs."""

    column: str
    token_count: int
    distinct_count: int
    most_frequent: list[tuple[str, int]]


@dataclass(frozen=True, kw_only=True)
class CorpusReportData:
    """Everything that the report shows.

    Attributes:
        location: The output directory, without credentials.
        manifest: The content of its manifest.
        timing: The `bytes`, `rows` and `seconds` of the last submit, if they were recorded.
        rejected_rows: The first rejected rows, each with its `file`, `line`, `cause` and `text`.
        vocabularies: For a table format, a summary of each column of words.
        samples: For a table format, rows from across the corpus.
        first_lines: For any other format, the start of the first part.
    """

    location: str
    manifest: dict[str, Any]
    timing: dict[str, float] | None
    rejected_rows: list[dict[str, Any]]
    vocabularies: list[VocabularySummary]
    samples: list[list[SampleWord]]
    first_lines: list[str]


def render_corpus_report(data: CorpusReportData) -> bytes:
    """Return the report as one self-contained HTML page."""
    return render_page(
        "corpus.html", **vars(data), max_rows=MAX_ROWS, max_words=MAX_WORDS, max_characters=MAX_CHARACTERS
    )
