"""The Parquet writer and its dictionary-encoding kernel."""

import datetime

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
from hypothesis import given
from hypothesis import strategies as st

from corpusflow.formats.writers.base import WriterOptions
from corpusflow.formats.writers.dictionary_encoding import dictionary_encode_lists
from corpusflow.formats.writers.parquet import ParquetWriter
from tests.harness.jobs import write_file

# The lengths cross 8 and 15 bytes, where the layout of the kernel's keys changes.
TOKENS = st.builds(lambda length, tail: "a" * length + tail, st.integers(0, 18), st.text("a雪\0", max_size=2))
ROWS = st.none() | st.lists(TOKENS, max_size=6)


@given(st.lists(st.lists(ROWS, max_size=4), min_size=1, max_size=3))
def test_dictionary_encoding_stores_each_token_once_and_preserves_the_lists(chunks):
    lists = pa.chunked_array(chunks, pa.list_(pa.string()))[1:]
    encoded = dictionary_encode_lists(lists.combine_chunks())
    assert encoded.to_pylist() == lists.to_pylist()
    assert len(encoded.values.dictionary) == len({token for row in lists.to_pylist() for token in row or ()})


def test_large_part_reads_back_with_its_original_types(tmp_path):
    words = [str(number) for number in range(300_000)]  # More than the initial hash table holds.
    table = pa.table(
        {
            "seen": pa.array([datetime.datetime(2020, 1, 2), None, None], pa.timestamp("ms", "Asia/Tokyo")),
            "tags": [[*words, None], [], None],
            "tokens": [words, None, []],
        }
    )
    content = bytes(ParquetWriter(WriterOptions()).encode(table, "part"))
    path = write_file(tmp_path / "part.parquet", content)
    assert pq.read_table(path).equals(table)
    assert duckdb.sql(f"select tokens from '{path}'").fetchall() == [(words,), (None,), ([],)]
    assert ParquetWriter.decode(content, table.schema, ["seen"]).equals(table.select(["seen"]))
