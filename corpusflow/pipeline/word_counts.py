"""Count the words of a completed job. Arrow and the kernels release the GIL, so threads count in parallel."""

from collections.abc import Callable, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from corpusflow.formats.arrow_utils import ArrowColumn
from corpusflow.models.batching import map_ordered
from corpusflow.pipeline.completed_output import READ_THREAD_COUNT, CompletedOutput, PartFile

# Partial counts are merged once they have this many times the rows of the running total, which keeps memory
# proportional to the vocabulary and not to the corpus.
_MERGE_FACTOR = 4


def count_words(
    source: CompletedOutput, columns: Sequence[str], extract_words: Callable[[pa.Table], ArrowColumn]
) -> pa.Table:
    """Return a table of `word` (string) and `count` (int64), by descending count and then by word.

    Args:
        source: An output in a table format.
        columns: The columns that `extract_words` reads.
        extract_words: Maps the table of one part to list<string> (row_count,).
    """

    def count_part(part: PartFile) -> pa.Table:
        return _count_values(pc.list_flatten(extract_words(source.read_table(part, columns))))

    partial_counts = [_count_values(pa.array([], pa.string()))]
    for counts in map_ordered(count_part, source.parts, READ_THREAD_COUNT):
        partial_counts.append(counts)
        if sum(map(len, partial_counts)) > _MERGE_FACTOR * len(partial_counts[0]):
            partial_counts = [sum_counts(partial_counts)]
    return sum_counts(partial_counts).sort_by([("count", "descending"), ("word", "ascending")])


def sum_counts(tables: Sequence[pa.Table]) -> pa.Table:
    """Add up tables of `word` and `count`. The result has each word once, in no particular order."""
    totals = pa.concat_tables(tables).group_by("word").aggregate([("count", "sum")])
    return pa.table({"word": totals["word"], "count": totals["count_sum"]})


def list_word_counts(counts: pa.Table) -> list[tuple[str, int]]:
    """Convert a table of `word` and `count` to Python pairs."""
    return list(zip(counts["word"].to_pylist(), counts["count"].to_pylist(), strict=True))


def _count_values(words: ArrowColumn) -> pa.Table:
    return pa.table(pc.value_counts(words).flatten(), ["word", "count"])
