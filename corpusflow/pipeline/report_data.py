"""Collect what the report of a completed job shows."""

import base64
import json
from collections.abc import Iterator
from itertools import islice
from operator import itemgetter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusflow.formats.arrow_utils import format_tokens, get_list_lengths
from corpusflow.formats.writers.base import AnnotatedColumn
from corpusflow.pipeline.completed_output import CompletedOutput
from corpusflow.pipeline.output_directory import REJECTED_DIRECTORY, TIMING_FILE
from corpusflow.pipeline.word_counts import count_words, list_word_counts
from corpusflow.reports.corpus import (
    MAX_CHARACTERS,
    MAX_ROWS,
    MAX_WORDS,
    CorpusReportData,
    SampleWord,
    VocabularySummary,
)
from corpusflow.storage.errors import translate_decode_errors
from corpusflow.storage.files import open_decompressed, read_bytes
from corpusflow.storage.filesystem import get_file_info, list_files
from corpusflow.storage.uris import join_location

_MAX_SAMPLED_PARTS = 4
_WORD_FIELDS = ("tokens", "lemmas", "pos")
# Four base64 digits are three bytes, which is one Japanese character in UTF-8.
_MAX_BASE64_DIGITS = 4 * MAX_CHARACTERS


def collect_report_data(output: CompletedOutput) -> CorpusReportData:
    """Read `output` for its report. For a table format, this counts the words of every part."""
    return CorpusReportData(
        location=str(output),
        manifest=output.manifest,
        timing=_read_timing(output),
        rejected_rows=list(islice(_iter_rejected_rows(output), MAX_ROWS)),
        vocabularies=list(_iter_vocabularies(output)) if output.has_tables else [],
        samples=list(_iter_samples(output)) if output.has_tables else [],
        first_lines=[] if output.has_tables else _read_first_lines(output),
    )


def _read_timing(output: CompletedOutput) -> dict[str, float] | None:
    location = join_location(output.location, TIMING_FILE)
    if not get_file_info(location):
        return None
    with translate_decode_errors(location):
        return json.loads(read_bytes(location))


def _iter_rejected_rows(output: CompletedOutput) -> Iterator[dict[str, Any]]:
    """Yield the record of each rejected row, with the start of the row decoded as `text`."""
    directory = join_location(output.location, REJECTED_DIRECTORY)
    for file_name in sorted(list_files(directory, lambda name: name.endswith(".jsonl"), max_depth=1)):
        location = join_location(directory, file_name)
        with open_decompressed(location) as lines, translate_decode_errors(location):
            for record in map(json.loads, lines):
                row_start = base64.b64decode(record["bytes"][:_MAX_BASE64_DIGITS])
                yield record | {"text": row_start.decode(errors="backslashreplace")}


def _get_word_columns(annotated: AnnotatedColumn) -> dict[str, str]:
    """Return, by field, the output columns that hold one string for each word."""
    return {
        field: annotated.field_columns[field] for field in _WORD_FIELDS if field in annotated.field_columns
    }


def _iter_vocabularies(output: CompletedOutput) -> Iterator[VocabularySummary]:
    for annotated in output.annotated_columns:
        for column in _get_word_columns(annotated).values():
            counts = count_words(output, [column], itemgetter(column))
            yield VocabularySummary(
                column=column,
                token_count=pc.sum(counts["count"], min_count=0).as_py(),
                distinct_count=len(counts),
                most_frequent=list_word_counts(counts[:MAX_WORDS]),
            )


def _iter_samples(output: CompletedOutput) -> Iterator[list[SampleWord]]:
    """Yield about MAX_ROWS rows from across the corpus."""
    part_indices = _spread_indices(len(output.parts), _MAX_SAMPLED_PARTS)
    for part_index in part_indices:
        table = output.read_table(output.parts[part_index])
        row_count = max(MAX_ROWS // len(part_indices) // len(output.annotated_columns), 1)
        for annotated in output.annotated_columns:
            yield from _sample_rows(table, annotated, row_count)


def _sample_rows(table: pa.Table, annotated: AnnotatedColumn, row_count: int) -> Iterator[list[SampleWord]]:
    """Yield up to `row_count` evenly spaced rows that have words."""
    field_lists = {field: table[column] for field, column in _get_word_columns(annotated).items()}
    if "morphemes" in annotated.field_columns:
        field_lists["morphemes"] = format_tokens(table[annotated.field_columns["morphemes"]], "·")
    if not field_lists:
        return
    non_empty_rows = np.flatnonzero(get_list_lengths(next(iter(field_lists.values()))))
    for row in non_empty_rows[_spread_indices(len(non_empty_rows), row_count)]:
        # One word more than is shown, so that the template knows to add an ellipsis.
        values = [lists[row].values[: MAX_WORDS + 1].to_pylist() for lists in field_lists.values()]
        yield [dict(zip(field_lists, word, strict=True)) for word in zip(*values, strict=True)]


def _spread_indices(length: int, max_count: int) -> np.ndarray:
    """Return int64 (min(length, max_count),): evenly spaced indices into a sequence of `length` items."""
    return np.linspace(0, length - 1, min(length, max_count)).astype(np.int64)


def _read_first_lines(output: CompletedOutput) -> list[str]:
    if not output.parts:
        return []
    with open_decompressed(output.parts[0].location) as lines:
        return [line.decode(errors="replace").rstrip("\n") for line in islice(lines, MAX_ROWS)]
