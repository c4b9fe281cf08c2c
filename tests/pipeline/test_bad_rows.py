"""Invalid rows are rejected and listed, and too many of them fail the job."""

import gzip

import pytest

from corpusflow.errors import InputError
from tests.harness.jobs import (
    CASES,
    encode_jsonl,
    encode_text_lines,
    list_parts,
    make_job,
    make_sentences,
    read_manifest_json,
    read_output_table,
    read_rejected_rows,
    replace_job,
    run_locally,
    run_to_table,
    write_file,
)


def test_invalid_row_is_rejected_and_replaced_by_a_null_row(tmp_path):
    file = CASES / "one-bad-byte.txt"
    table = run_to_table(make_job(file, tmp_path))
    assert table["text"].to_pylist() == ["一行目", None, "三行目"]
    assert table["tokens"].is_null().to_pylist() == [False, True, False]
    cause = "the bytes are not valid utf-8"
    assert read_rejected_rows(tmp_path) == [
        {"file": str(file), "line": 2, "cause": cause, "bytes": b"\xe4\xba"}
    ]
    assert read_manifest_json(tmp_path)["rejected"] == 1


@pytest.mark.parametrize("file_name", ["a.txt", "a.txt.gz", "a.tsv"])
def test_rejected_rows_in_later_shards_have_absolute_line_numbers(tmp_path, file_name):
    lines = [b"text", *(text.encode() for text in make_sentences(400))]
    lines[99] = lines[350] = b"\xff"
    content = b"\n".join(lines)
    file = write_file(tmp_path / file_name, gzip.compress(content) if file_name.endswith("gz") else content)
    run_locally(make_job(file, tmp_path / "out", piece_bytes=3000))
    assert [row["line"] for row in read_rejected_rows(tmp_path / "out")] == [100, 351]


@pytest.mark.parametrize("output_format", ["parquet", "arrow", "jsonl"])
@pytest.mark.parametrize("sentences", [False, True])
def test_shard_of_only_invalid_json_rows_becomes_null_rows(tmp_path, output_format, sentences):
    write_file(tmp_path / "in/a.jsonl", "{invalid, and long enough to fill a shard]\n" * 2)
    write_file(tmp_path / "in/b.jsonl", encode_jsonl([{"id": 1, "text": "雪"}]))
    job = make_job(tmp_path / "in", tmp_path / "out", output_format=output_format, piece_bytes=45)

    summary = run_locally(replace_job(job, sentences=sentences))

    assert (summary.rows, summary.rejected, summary.parts) == (3, 2, 3)
    assert read_output_table(tmp_path / "out").select(["id", "text", "tokens"]).to_pydict() == {
        "id": [None, None, 1],
        "text": [None, None, "雪"],
        "tokens": [None, None, ["雪"]],
    }
    assert [row["line"] for row in read_rejected_rows(tmp_path / "out")] == [1, 2]


def test_job_stops_early_above_max_bad_share_and_resumes_once_it_is_raised(tmp_path):
    valid_row, invalid_row = b'{"text":"a"}\n', b'{"text":"a"]\n'
    file = write_file(tmp_path / "a.jsonl", valid_row * 300 + (valid_row * 3 + invalid_row) * 1000)
    with pytest.raises(
        InputError, match=r"more than `input\.max_bad_share` \(0\.05\).*a\.jsonl, line 304: not valid"
    ):
        run_locally(make_job(file, tmp_path / "out", piece_bytes=2000))
    assert len(list_parts(tmp_path / "out")) < 5
    run_locally(make_job(file, tmp_path / "out", piece_bytes=2000, max_bad_share=0.3))
    assert len(read_rejected_rows(tmp_path / "out")) == 1000


def test_max_bad_share_of_zero_allows_no_rejected_row(tmp_path):
    with pytest.raises(InputError, match=r"one-bad-byte\.txt, line 2"):
        run_locally(make_job(CASES / "one-bad-byte.txt", tmp_path, max_bad_share=0))


def test_input_without_a_valid_row_fails(tmp_path):
    with pytest.raises(InputError, match="Every row was rejected"):
        run_locally(make_job(write_file(tmp_path / "a.jsonl", "雪\n雨\n"), tmp_path / "out"))


def test_wrong_encoding_is_detected_in_the_last_shard(tmp_path):
    file = write_file(tmp_path / "a.txt", b"plain\n" * 60_000 + "雪が降る\n".encode("cp932") * 3)
    with pytest.raises(InputError, match=r"a\.txt, line 60001: .*`input\.encoding`"):
        run_locally(make_job(file, tmp_path / "out", piece_bytes=100_000, max_bad_share=1))


def test_only_non_ascii_line_of_a_shard_is_rejected_rather_than_taken_for_another_encoding(tmp_path):
    content = encode_text_lines(make_sentences(5)) + b"plain\n" * 1000 + b"\xff\n"
    run_locally(make_job(write_file(tmp_path / "a.txt", content), tmp_path / "out", piece_bytes=1000))
    assert [row["line"] for row in read_rejected_rows(tmp_path / "out")] == [1006]


def test_setting_the_encoding_after_an_encoding_error_needs_no_overwrite(tmp_path):
    files = [write_file(tmp_path / "a.txt", "plain\n"), CASES / "cp932.txt"]
    with pytest.raises(InputError, match=r"cp932\.txt, line 1: .*encoding"):
        run_locally(make_job(files, tmp_path / "out"))
    table = run_to_table(make_job(files, tmp_path / "out", encoding="cp932"))
    assert table["text"][1].as_py() == "①髙い表を作る"


def test_truncated_file_fails_the_job_and_leaves_no_manifest(tmp_path):
    files = [
        write_file(tmp_path / "a.txt", "雪が降る\n"),
        write_file(tmp_path / "b.txt.gz", gzip.compress(encode_text_lines(make_sentences(20)))[:-20]),
    ]
    with pytest.raises(InputError, match=r"b\.txt\.gz is truncated"):
        run_locally(make_job(files, tmp_path / "out", piece_bytes=20))
    assert list_parts(tmp_path / "out")
    assert not (tmp_path / "out/_manifest.json").exists()
