"""Parquet and Arrow IPC."""

import gzip
from datetime import datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from corpusflow.errors import InputError, UsageError
from corpusflow.formats.readers.base import MAX_ROW_BYTES
from tests.harness.jobs import make_sentences, write_file
from tests.harness.reading import read_chunks, read_rows, read_texts

TEXTS = [*make_sentences(500), None, ""]
SUFFIXES = ["parquet", "arrow", "arrows"]


def write_table(table, path, batch_rows=None):
    if path.suffix == ".parquet":
        pq.write_table(table, path, row_group_size=batch_rows)
    else:
        open_writer = pa.ipc.new_file if path.suffix == ".arrow" else pa.ipc.new_stream
        with open_writer(path, table.schema) as writer:
            writer.write_table(table, batch_rows)
    return path


def write_int96_table(table, path):
    """Write as Spark does: INT96 timestamps, and no Arrow schema. Each row is a row group."""
    pq.write_table(table, path, use_deprecated_int96_timestamps=True, store_schema=False, row_group_size=1)
    return path


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("layout", ["string", "large_string", "string_view", "dictionary", "binary"])
def test_text_is_the_same_in_any_layout(tmp_path, suffix, layout):
    texts = pa.array(TEXTS).dictionary_encode() if layout == "dictionary" else pa.array(TEXTS).cast(layout)
    table, _ = read_rows(write_table(pa.table({"text": texts}), tmp_path / f"a.{suffix}", 200), 5000)
    assert table.equals(pa.table({"text": TEXTS}))


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("batch_rows", [10, None])
def test_chunk_size_does_not_depend_on_the_stored_batch_size(tmp_path, suffix, batch_rows):
    path = write_table(pa.table({"text": TEXTS}), tmp_path / f"a.{suffix}", batch_rows)
    chunks = read_chunks(path, 4000)
    assert 8 < len(chunks) < 25
    assert max(chunk.size for chunk in chunks) < 8000
    assert sum(chunk.stored_bytes for chunk in chunks) == path.stat().st_size
    assert read_texts(path, 4000) == TEXTS


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("kept_fraction", [0, 0.0001, 0.5, 0.9999])
def test_truncated_file_is_named(tmp_path, suffix, kept_fraction):
    content = write_table(pa.table({"text": TEXTS}), tmp_path / f"a.{suffix}", 100).read_bytes()
    with pytest.raises(InputError, match=rf"b\.{suffix} is truncated"):
        read_rows(write_file(tmp_path / f"b.{suffix}", content[: int(len(content) * kept_fraction)]))


def test_stream_truncated_between_two_batches_is_refused(tmp_path):
    # The integer column makes the batch end in zeros, as the end-of-stream marker does.
    content = write_table(pa.table({"text": ["a"], "n": [0]}), tmp_path / "a.arrows").read_bytes()
    with pytest.raises(InputError, match="truncated"):
        read_rows(write_file(tmp_path / "b.arrows", content[:-8]))


def test_compressed_arrow_file_is_read(tmp_path):
    content = write_table(pa.table({"text": TEXTS}), tmp_path / "a.arrow").read_bytes()
    assert read_texts(write_file(tmp_path / "a.arrow.gz", gzip.compress(content))) == TEXTS


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_invalid_and_oversized_cells_are_rejected(tmp_path, suffix):
    cells = [b"a", b"\xe4\xba", b"c", b"d" * (MAX_ROW_BYTES + 1)]
    stored_table = pa.table({"id": [1, 2, 3, 4], "text": pa.array(cells).view(pa.string())})
    table, rejected_rows = read_rows(write_table(stored_table, tmp_path / f"a.{suffix}"))
    assert table.to_pydict() == {"id": [1, None, 3, None], "text": ["a", None, "c", None]}
    assert [(row.line, row.data) for row in rejected_rows] == [(2, cells[1]), (4, cells[3])]


def test_numeric_column_is_refused(tmp_path):
    with pytest.raises(UsageError, match="`text` holds int64"):
        read_rows(write_table(pa.table({"text": [1]}), tmp_path / "a.parquet"))


@pytest.mark.parametrize("chunk_bytes", [500, 1 << 20], ids=["ranges", "stream"])
def test_int96_timestamps_outside_the_nanosecond_range_are_unchanged(tmp_path, chunk_bytes):
    times = [datetime(2024, 1, 2, 3, 4, 5, 678901), datetime(9999, 12, 31), datetime(1, 1, 1), None]
    rows = [{"text": "雪", "valid_to": time, "history": [{"at": time}]} for time in times]
    path = write_int96_table(pa.Table.from_pylist(rows), tmp_path / "a.parquet")
    assert (len(read_chunks(path, chunk_bytes)) > 1) == (chunk_bytes == 500)
    table, _ = read_rows(path, chunk_bytes)
    assert table.to_pylist() == rows


def test_int96_timestamps_keep_their_nanoseconds(tmp_path):
    times = pa.array([1_700_000_000_123_456_789, -1], pa.timestamp("ns"))
    stored_table = pa.table({"text": ["雪", "雨"], "time": times})
    table, _ = read_rows(write_int96_table(stored_table, tmp_path / "a.parquet"))
    assert table.equals(stored_table)


def test_int96_timestamps_that_no_unit_can_hold_are_refused(tmp_path):
    columns = {"text": ["雪"], "start": pa.array([1], pa.timestamp("ns")), "end": [datetime(9999, 12, 31)]}
    with pytest.raises(InputError, match=r"a\.parquet: the INT96 timestamps in `start`, `end`"):
        read_rows(write_int96_table(pa.table(columns), tmp_path / "a.parquet"))
