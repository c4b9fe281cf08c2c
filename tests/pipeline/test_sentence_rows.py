"""`sentences: true` in bounded memory, and `output.keep_columns`."""

import pyarrow as pa
import pytest

from corpusflow.errors import UsageError
from corpusflow.pipeline import sentence_rows
from corpusflow.pipeline.sentence_rows import MAX_REPEATED_BYTES, SentenceRows
from tests.harness.jobs import (
    encode_jsonl,
    list_parts,
    make_job,
    read_manifest_json,
    read_output_table,
    read_result_files,
    replace_job,
    run_locally,
    run_to_table,
    write_file,
)

HTML = "<p>" * 100_000


@pytest.mark.parametrize(
    "values",
    [
        pa.array(["", HTML]),
        pa.array([None, HTML.encode()]),
        pa.array([[], ["<p>"] * 50_000]),
        pa.array([None, {"pages": [{"html": HTML}]}]),
        pa.array([[], [("html", HTML)]], pa.map_(pa.string(), pa.string())),
    ],
    ids=lambda values: type(values).__name__,
)
def test_repeated_column_beyond_the_limit_of_arrow_offsets_is_split_into_bounded_parts(values):
    # 12,000 copies of 300 kB are 3.6 GB.
    sentences = SentenceRows(pa.table({"text": ["雨。", "雪が降る。" * 12_000], "html": values}), "text")
    part_ranges = sentences.plan_parts()
    assert [row for rows in part_ranges for row in rows] == list(range(12_001))
    largest_table = sentences.build_table(max(part_ranges, key=len))
    assert 0.9 * MAX_REPEATED_BYTES < largest_table.nbytes < 1.1 * MAX_REPEATED_BYTES


@pytest.mark.parametrize("output_format", ["parquet", "arrow", "jsonl"])
def test_shard_with_several_parts_has_the_same_rows_and_resumes(tmp_path, monkeypatch, output_format):
    write_file(tmp_path / "in/a.jsonl", encode_jsonl([{"html": "a" * 100, "text": "雪。雨。風。"}] * 2))
    write_file(tmp_path / "in/b.jsonl", encode_jsonl([{"html": "b" * 100, "text": "雲。"}]))
    write_file(tmp_path / "in/c.jsonl", encode_jsonl([{"text": "霧。", "late": "c" * 900}]))
    job = make_job(tmp_path / "in", tmp_path / "reference", output_format=output_format, piece_bytes=1000)
    job = replace_job(job, sentences=True)
    run_locally(job)
    monkeypatch.setattr(sentence_rows, "MAX_REPEATED_BYTES", 400)
    job = replace_job(job, {"path": str(tmp_path / "out")})

    assert run_locally(job).parts == 3

    table = read_output_table(tmp_path / "out")
    assert table == read_output_table(tmp_path / "reference")
    assert table["sentence"].to_pylist() == [0, 1, 2, 0, 1, 2, 0, 0]
    first, second, third = (part.name for part in list_parts(tmp_path / "out"))
    input_entries = read_manifest_json(tmp_path / "out")["inputs"]
    assert [entry["parts"] for entry in input_entries] == [[first, second], [second], [third]]

    expected_files = read_result_files(tmp_path / "out")
    (tmp_path / "out" / first).unlink()
    assert run_locally(job).kept_parts == 1
    assert read_result_files(tmp_path / "out") == expected_files


@pytest.mark.parametrize(
    ("keep_columns", "sentences", "expected_columns"),
    [
        (["id"], False, ["id", "text", "tokens"]),
        ([], False, ["text", "tokens"]),
        (["id"], True, ["id", "text", "sentence", "sentence_start", "sentence_end", "tokens"]),
    ],
)
def test_keep_columns_drops_the_others_before_they_can_conflict(
    tmp_path, keep_columns, sentences, expected_columns
):
    write_file(tmp_path / "in/a.jsonl", encode_jsonl([{"id": 1, "text": "雪", "tokens": 5, "html": "<p>"}]))
    write_file(tmp_path / "in/b.jsonl", encode_jsonl([{"text": "雨", "html": [1]}]))
    job = make_job(tmp_path / "in", tmp_path / "out", fields=["tokens"])
    table = run_to_table(replace_job(job, {"keep_columns": keep_columns}, sentences=sentences))
    assert table.column_names == expected_columns
    assert table["tokens"].to_pylist() == [["雪"], ["雨"]]


def test_keep_columns_keeps_the_parent_of_a_nested_annotated_column(tmp_path):
    file = write_file(tmp_path / "a.jsonl", encode_jsonl([{"id": 1, "page": {"text": "雪"}}]))
    job = make_job(file, tmp_path / "out", fields=["tokens"], column="page.text")
    table = run_to_table(replace_job(job, {"keep_columns": []}))
    assert table.to_pylist() == [{"page": {"text": "雪"}, "tokens": ["雪"]}]


def test_unknown_name_in_keep_columns_is_refused_before_any_write(tmp_path):
    file = write_file(tmp_path / "a.jsonl", encode_jsonl([{"title": "題", "text": "雪"}]))
    with pytest.raises(UsageError, match=r"no top-level column `titel`.*Did you mean `title`\?"):
        run_locally(replace_job(make_job(file, tmp_path / "out"), {"keep_columns": ["titel"]}))
    assert not (tmp_path / "out").exists()
