"""Whole jobs on corpora in their published layouts, and their output in the libraries that open it."""

import csv
import gzip
import io
import json
import lzma
import re

import datasets
import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet as pq
import pytest

from corpusflow.errors import InputError, UsageError
from corpusflow.pipeline.job import run
from corpusflow.pipeline.job_run import JobRun
from corpusflow.spec.annotate import AnnotateJob
from corpusflow.spec.loading import load_job
from tests.harness.jobs import (
    CASES,
    ROOT,
    encode_jsonl,
    encode_text_lines,
    list_parts,
    load_model,
    make_job,
    make_sentences,
    read_manifest_json,
    run_locally,
    run_to_table,
    tokenise_texts,
    write_file,
)

TEXTS = make_sentences(200)


def encode_parquet(table):
    sink = io.BytesIO()
    pq.write_table(table, sink)
    return sink.getvalue()


def encode_csv(rows, **dialect):
    sink = io.StringIO()
    csv.writer(sink, **dialect).writerows(rows)
    return sink.getvalue()


def encode_arrow(table):
    sink = io.BytesIO()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue()


FILES_WITH_TEXTS = {
    "a.txt": encode_text_lines(TEXTS),
    "a.txt.gz": gzip.compress(encode_text_lines(TEXTS)),
    "a.jsonl": encode_jsonl({"text": text} for text in TEXTS),
    "a.csv": encode_csv([("text", "n"), *((text, 1) for text in TEXTS)]),
    "a.tsv": encode_csv([("text", "n"), *((text, 1) for text in TEXTS)], delimiter="\t"),
    "a.parquet": encode_parquet(pa.table({"text": TEXTS})),
    "a.arrow": encode_arrow(pa.table({"text": TEXTS})),
}


@pytest.mark.parametrize("name", FILES_WITH_TEXTS)
def test_every_format_is_split_into_parts_and_gives_the_same_tokens(tmp_path, name):
    table = run_to_table(
        make_job(write_file(tmp_path / name, FILES_WITH_TEXTS[name]), tmp_path / "out", piece_bytes=2000)
    )
    assert table["text"].to_pylist() == TEXTS
    assert table["tokens"].to_pylist() == tokenise_texts(TEXTS)
    assert len(list_parts(tmp_path / "out")) >= 7


OSCAR_METADATA = {
    "warc_headers": {"warc-date": "2023-01-02T03:04:05Z"},
    "metadata": {"lines": [None, {"prob": 0.9}]},
}
CORPUS_LAYOUTS = {
    "CC-100": ({"ja.txt.xz": lzma.compress("雪が降る\n\n本を読む\n".encode())}, "text", "tokens"),
    "mC4": (
        {
            "mc4/c4-ja.tfrecord-00000-of-01024.json.gz": gzip.compress(
                encode_jsonl([{"text": "雪が降る", "url": "u"}])
            )
        },
        "text",
        "tokens",
    ),
    "FineWeb-2": (
        {
            "jpn_Jpan/train/000_00000.parquet": encode_parquet(
                pa.table({"text": ["雪が降る"], "score": [0.9]})
            )
        },
        "text",
        "tokens",
    ),
    "OSCAR": (
        {
            "oscar/ja_meta_part_1.jsonl.zst": pa.compress(
                encode_jsonl([{"content": "雪が降る", **OSCAR_METADATA}]), "zstd", True
            )
        },
        "content",
        "tokens",
    ),
    "WikiExtractor": (
        {"extracted/AA/wiki_00": encode_jsonl([{"id": "5", "text": "雪が降る"}])},
        "text",
        "tokens",
    ),
    "JParaCrawl": (
        {"en-ja.bicleaner05.txt.gz": gzip.compress('a\tb\t0.7\t"Snow\t雪が降る\n'.encode())},
        "ja",
        "tokens",
    ),
    "MIRACL": (
        {
            "miracl/docs-0.jsonl.gz": gzip.compress(
                encode_jsonl([{"docid": "5#0", "title": "雪が降る", "text": "冬"}])
            )
        },
        "title",
        "title_tokens",
    ),
}


@pytest.mark.parametrize("corpus", CORPUS_LAYOUTS)
def test_example_in_the_docs_reads_its_corpus(tmp_path, corpus):
    files, column, tokens_column = CORPUS_LAYOUTS[corpus]
    for name, content in files.items():
        write_file(tmp_path / name, content)
    page = (ROOT / "docs/formats.md").read_text(encoding="utf-8")
    example = re.search(rf"^# {corpus}\b.*?\n(?=\n|```)", page, re.MULTILINE | re.DOTALL)[0]
    job_file = write_file(
        tmp_path / "job.yaml", "kind: annotate\nmodel: ja-fast\noutput: {path: out}\n" + example
    )
    row = run_to_table(load_job(job_file)).to_pylist()[0]
    assert (row[column], row[tokens_column]) == ("雪が降る", ["雪", "が", "降る"])


def test_nested_column_is_named_with_dots_and_its_row_is_kept_whole(tmp_path):
    rows = [
        {"page": {"body": "雪が降る", "seen": "2020-01-01"}},
        {"page": None},
        {"page": {"body": None, "seen": ""}},
    ]
    job = make_job(
        write_file(tmp_path / "a.jsonl", encode_jsonl(rows)),
        tmp_path / "out",
        column="page.body",
        piece_bytes=1,
    )
    table = run_to_table(job)
    assert table.select(["page"]).to_pylist() == rows
    assert table["tokens"].to_pylist() == [["雪", "が", "降る"], None, None]


def test_every_field_equals_the_output_of_the_model(tmp_path):
    fields = ["tokens", "lemmas", "pos", "starts", "ends"]
    table = run_to_table(
        make_job(write_file(tmp_path / "a.txt", encode_text_lines(TEXTS)), tmp_path / "out", fields=fields)
    )
    assert table.select(fields).to_pydict() == load_model().annotate(TEXTS, fields).to_pydict()


def test_saved_dataset_is_read_without_its_cache_files(tmp_path):
    splits = {"test": TEXTS[:50], "train": TEXTS[50:]}
    dataset_dict = datasets.DatasetDict(
        {name: datasets.Dataset.from_dict({"text": rows}) for name, rows in splits.items()}
    )
    dataset_dict.save_to_disk(tmp_path / "saved", num_shards={"train": 3})
    datasets.load_from_disk(tmp_path / "saved").map(lambda row: {"text": "別"})
    assert list(tmp_path.glob("saved/train/cache-*.arrow"))
    assert run_to_table(make_job(tmp_path / "saved", tmp_path / "out"))["text"].to_pylist() == TEXTS

    next(tmp_path.glob("saved/train/data-00001-*")).unlink()
    with pytest.raises(InputError, match=r"data-00001-of-00003\.arrow is missing"):
        run_locally(make_job(tmp_path / "saved", tmp_path / "other"))


def test_dataset_is_read_by_name_and_a_second_submit_keeps_its_parts(tmp_path, monkeypatch):
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    write_file(tmp_path / "dataset/train.jsonl", FILES_WITH_TEXTS["a.jsonl"])
    write_file(tmp_path / "dataset/test.jsonl", encode_jsonl([{"text": "別"}]))
    dataset = {"path": str(tmp_path / "dataset"), "split": "train"}
    job = AnnotateJob(model="ja-fast", input={"dataset": dataset}, output={"path": str(tmp_path / "out")})
    assert run_to_table(job)["text"].to_pylist() == TEXTS
    assert not JobRun(job).has_work()


@pytest.mark.parametrize("output_format", ["parquet", "arrow", "jsonl"])
@pytest.mark.parametrize("piece_bytes", [20, 1000])
def test_parts_share_one_schema_and_open_in_other_libraries(tmp_path, output_format, piece_bytes):
    output_directory = tmp_path / "out"
    files = [
        CASES / "drift-a.jsonl",
        CASES / "drift-b.jsonl",
        write_file(tmp_path / "c.jsonl", '{"text":"雨"}\n{\n'),
    ]
    run_locally(
        make_job(
            files, output_directory, output_format=output_format, fields=["tokens"], piece_bytes=piece_bytes
        )
    )
    expected = [
        {"text": "", "tags": [], "score": None, "tokens": []},
        {"text": "雪だ", "tags": ["天気"], "score": 0.5, "tokens": ["雪", "だ"]},
        {"text": "雨", "tags": None, "score": None, "tokens": ["雨"]},
        dict.fromkeys(["text", "tags", "score", "tokens"]),
    ]
    if output_format == "jsonl":
        assert [
            json.loads(line)
            for part in list_parts(output_directory)
            for line in part.read_bytes().splitlines()
        ] == expected
        assert len(pd.concat(pd.read_json(part, lines=True) for part in list_parts(output_directory))) == 4
    else:
        dataset = pyarrow.dataset.dataset(output_directory, format=output_format)
        assert len({fragment.physical_schema for fragment in dataset.get_fragments()}) == 1
        assert dataset.to_table().to_pylist() == expected
    if output_format == "parquet":
        assert pd.read_parquet(output_directory)["tags"][1].tolist() == ["天気"]
    if output_format != "arrow":
        assert duckdb.sql(f"from '{output_directory}/*.{output_format}'").fetchall() == [
            tuple(row.values()) for row in expected
        ]
    # JSON has no schema: `datasets` infers it from the first file, in which `score` is all null.
    if (output_format, piece_bytes) != ("jsonl", 20):
        loaded_dataset = datasets.load_dataset(
            str(output_directory), split="train", cache_dir=tmp_path / "cache"
        )
        assert loaded_dataset.to_list() == expected


def test_field_that_is_null_for_thousands_of_rows_takes_its_later_type(tmp_path):
    rows = [{"text": "雪", "meta": {}, "n": 1}] * 5000 + [{"text": "雨", "meta": {"tags": ["a"]}, "n": 0.5}]
    table = run_to_table(
        make_job(write_file(tmp_path / "a.jsonl", encode_jsonl(rows)), tmp_path / "out", piece_bytes=50_000)
    )
    assert table["meta"].type == pa.struct({"tags": pa.list_(pa.string())})
    assert table["n"].to_pylist() == [1] * 5000 + [0.5]


@pytest.mark.parametrize("piece_bytes", [10, 10_000])
def test_type_conflict_between_files_names_both_and_the_field(tmp_path, piece_bytes):
    write_file(tmp_path / "in/a.parquet", encode_parquet(pa.table({"text": ["雪"], "meta": [{"id": 1}]})))
    write_file(tmp_path / "in/b.jsonl", encode_jsonl([{"text": "雨", "meta": {"id": "x"}}]))
    with pytest.raises(
        InputError, match=r"b\.jsonl, line 1: field `meta\.id` is string, but int64 in .*a\.parquet"
    ):
        run_locally(make_job(tmp_path / "in", tmp_path / "out", piece_bytes=piece_bytes))
    assert not (tmp_path / "out/_manifest.json").exists()


def test_input_column_named_like_an_output_column_is_refused(tmp_path):
    path = write_file(tmp_path / "a.jsonl", encode_jsonl([{"text": "雪", "lemmas": 3}]))
    with pytest.raises(UsageError, match="already has a column `lemmas`"):
        run_locally(make_job(path, tmp_path / "out"))
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("output_format", ["text", "jsonl"])
@pytest.mark.parametrize("name", ["line-ends.txt", "rows.jsonl"])
def test_line_output_has_one_line_per_row_for_any_line_splitter(tmp_path, name, output_format):
    run_locally(make_job(CASES / name, tmp_path / "out", output_format=output_format))
    (part,) = list_parts(tmp_path / "out")
    assert len(part.read_bytes().decode().splitlines()) == 6
    assert len(datasets.load_dataset(str(tmp_path / "out"), split="train", cache_dir=tmp_path / "cache")) == 6


def test_compression_applies_to_every_part(tmp_path):
    paths = [str(CASES / "drift-a.jsonl"), str(CASES / "drift-b.jsonl")]
    output = {"path": str(tmp_path), "compression": "zstd"}
    run_locally(AnnotateJob(model="ja-fast", input={"paths": paths, "piece_bytes": 20}, output=output))
    assert [pq.read_metadata(part).row_group(0).column(0).compression for part in list_parts(tmp_path)] == [
        "ZSTD"
    ] * 2


def test_text_output_is_tokens_separated_by_spaces(tmp_path):
    run_locally(make_job(CASES / "bom-crlf.txt", tmp_path / "out", output_format="text"))
    assert list_parts(tmp_path / "out")[0].read_bytes().decode() == "雪 が 降る\n雨 が 降る\n"


def test_gzip_of_two_members_gives_all_its_rows(tmp_path):
    assert len(run_to_table(make_job(CASES / "two-members.txt.gz", tmp_path / "out"))) == 2000


@pytest.mark.parametrize("output_format", ["parquet", "arrow", "jsonl", "text"])
def test_empty_input_gives_one_empty_part_until_rows_are_added(tmp_path, output_format):
    write_file(tmp_path / "in/a.txt", b"")
    write_file(tmp_path / "in/b.jsonl", b"")
    job = make_job(tmp_path / "in", tmp_path / "out", output_format=output_format)
    run_locally(job)
    assert (len(list_parts(tmp_path / "out")), read_manifest_json(tmp_path / "out")["rows"]) == (1, 0)
    write_file(tmp_path / "in/c.txt", "雪\n")
    run_locally(job)
    assert (len(list_parts(tmp_path / "out")), read_manifest_json(tmp_path / "out")["rows"]) == (1, 1)


def test_many_tiny_files_are_grouped_into_few_tasks(tmp_path):
    texts = make_sentences(3000)
    for number, text in enumerate(texts):
        write_file(tmp_path / f"in/{number:04}.txt", text)
    job = make_job(tmp_path / "in", tmp_path / "out")
    run_locally(job)
    assert len(JobRun(job).plan.tasks) == 3
    assert pq.read_table(tmp_path / "out")["text"].to_pylist() == texts


def test_line_longer_than_many_shards_is_one_row(tmp_path):
    texts = ["雨", "雪が降る。" * 20_000, "風"]
    table = run_to_table(
        make_job(
            write_file(tmp_path / "a.txt", encode_text_lines(texts)), tmp_path / "out", piece_bytes=20_000
        )
    )
    assert table["tokens"].to_pylist() == tokenise_texts(texts)
    assert len(list_parts(tmp_path / "out")) == 2


def test_current_directory_as_input_excludes_the_files_of_the_job(tmp_path):
    write_file(tmp_path / "a.txt", "雪が降る\n")
    write_file(tmp_path / "words.txt", "そらまめ便\n")
    write_file(tmp_path / "other_job.yml", "kind: annotate\n")
    job_keys = {"kind": "annotate", "model": "ja-fast", "dictionary": "words.txt"}
    job_keys |= {"input": {"paths": ["."]}, "output": {"path": "out"}, "resources": {"executor": "local"}}
    job = load_job(write_file(tmp_path / "job.json", json.dumps(job_keys)))
    run(job)
    assert pq.read_table(tmp_path / "out")["text"].to_pylist() == ["雪が降る"]
    assert not JobRun(job).has_work()


def test_wet_file_gives_text_url_and_tokens(tmp_path):
    table = run_to_table(make_job(CASES / "crawl.warc.wet.gz", tmp_path / "out", fields=["tokens"]))
    assert table.schema.names == ["text", "url", "tokens"]
    assert table["tokens"].to_pylist() == tokenise_texts(
        ["港に船が着いた。\n荷物を降ろした。", "山に雪が積もった。"]
    )


def test_type_conflict_between_shards_of_one_file_names_both_lines(tmp_path):
    rows = [{"text": "雪"} for _ in range(6000)]
    rows[3]["tags"] = 1
    rows[5500]["tags"] = ["a"]
    job = make_job(write_file(tmp_path / "a.jsonl", encode_jsonl(rows)), tmp_path / "out", piece_bytes=30_000)
    with pytest.raises(InputError, match=r"a\.jsonl, line 5501: field `tags` .* in .*a\.jsonl, line 4\."):
        run_locally(job)


def test_large_json_row_survives_the_rewrite_of_its_part(tmp_path):
    rows = [{"text": "雪", "html": "a" * 1_100_000, "hash": 2**64 - 1, "size": 1.2345678901234567e18}]
    write_file(tmp_path / "in/a.jsonl", encode_jsonl(rows))
    write_file(tmp_path / "in/b.jsonl", encode_jsonl([{"text": "雨", "score": 0.5}]))
    run_locally(make_job(tmp_path / "in", tmp_path / "out", output_format="jsonl", fields=["tokens"]))
    first_row = json.loads(list_parts(tmp_path / "out")[0].read_bytes())
    assert first_row == rows[0] | {"score": None, "tokens": ["雪"]}


@pytest.mark.parametrize("output_format", ["parquet", "jsonl"])
@pytest.mark.parametrize("integer", [2**53 + 1, 2**64 - 1])
def test_integer_is_not_rounded_to_match_the_floats_of_another_shard(tmp_path, output_format, integer):
    write_file(tmp_path / "in/a.jsonl", encode_jsonl([{"text": "雪", "n": integer}]))
    write_file(tmp_path / "in/b.jsonl", encode_jsonl([{"text": "雨", "n": 0.5}]))
    with pytest.raises(InputError, match=r"a\.jsonl: field `n`"):
        run_locally(make_job(tmp_path / "in", tmp_path / "out", output_format=output_format, piece_bytes=50))
