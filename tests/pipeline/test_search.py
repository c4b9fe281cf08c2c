"""The search formats: their terms and document ids, and `query_analyser`."""

import json
import shutil

import pytest

import corpusflow
from corpusflow.errors import UsageError
from corpusflow.pipeline import sentence_rows
from tests.harness.exports import read_part_lines, read_parts, run_export
from tests.harness.jobs import (
    encode_jsonl,
    encode_text_lines,
    make_job,
    make_sentences,
    read_manifest_json,
    replace_job,
    run_locally,
    run_to_table,
    write_file,
)

SEARCH_FORMATS = ["pyserini", "elasticsearch"]


def read_json_lines(index_directory):
    return [json.loads(line) for line in read_part_lines(index_directory)]


def read_document_ids(index_directory):
    """Return the ids in an index of either format."""
    lines = read_json_lines(index_directory)
    if lines and "index" in lines[0]:
        return [action["index"]["_id"] for action in lines[::2]]
    return [document["id"] for document in lines]


@pytest.mark.parametrize(
    ("settings", "expected_terms"),
    [
        ([], ["が", "pc", "で", "ホン", "を", "読む", "た"]),
        (["search.keep_pos=[NOUN, PROPN, VERB]", "search.fold_case=false"], ["PC", "ホン", "読む"]),
        (
            ["search.drop_pos=[ADP, AUX]", "search.stop_words=[PC]", "search.symbols=true"],
            ["誰", "ホン", "読む", "?"],
        ),
    ],
)
def test_query_is_analysed_as_the_documents_were(tmp_path, settings, expected_terms):
    text = "誰がＰＣでﾎﾝを読んだ？"
    rows = [{"docid": "a#1", "text": text}, {"docid": "b", "text": None}, {"docid": None, "text": ""}]
    path = write_file(tmp_path / "a.jsonl", encode_jsonl(rows))
    run_locally(make_job(path, tmp_path / "out", fields=["tokens", "lemmas", "pos"]))
    set_options = [f"--set={setting}" for setting in settings]
    run_export(tmp_path / "out", tmp_path / "index", "--format", "pyserini", *set_options)
    assert read_json_lines(tmp_path / "index") == [
        {"id": "a#1", "contents": " ".join(expected_terms)},
        # Users store generated ids, so this value must never change.
        {"id": "c89fbddf03785c92-part-0000000-0000000-3", "contents": ""},
    ]
    assert corpusflow.query_analyser(tmp_path / "index")(text) == expected_terms


def test_morphemes_of_a_compound_are_indexed_beside_it(tmp_path):
    path = write_file(tmp_path / "a.txt", "国立図書館の本\n")
    run_locally(
        make_job(
            path,
            tmp_path / "index",
            model="ja-long",
            output_format="pyserini",
            fields=["lemmas", "morphemes"],
        )
    )
    expected_terms = ["国立図書館", "の", "本", "国立", "図書", "館"]
    assert read_json_lines(tmp_path / "index")[0]["contents"].split() == expected_terms
    assert corpusflow.query_analyser(tmp_path / "index")("国立図書館の本") == expected_terms


def test_elasticsearch_output_has_bulk_lines_and_a_mapping(tmp_path):
    row = {"url": "u", "title": "雪", "text": '本を読んだ\n"<script>'}
    path = write_file(tmp_path / "a.jsonl", encode_jsonl([row]))
    job = make_job(path, tmp_path / "out", output_format="elasticsearch", column=["title", "text"])
    run_locally(replace_job(job, {"search": {"id": "url"}}))
    assert read_json_lines(tmp_path / "out") == [
        {"index": {"_id": "u"}},
        {"title": "雪", "text": row["text"], "contents": "雪 本 を 読む た script"},
    ]
    mapping = json.loads((tmp_path / "out/_mapping.json").read_bytes())
    assert mapping["mappings"]["properties"]["contents"]["analyzer"] == "whitespace"
    with pytest.raises(UsageError, match="no column `uri`"):
        run_locally(replace_job(job, {"search": {"id": "uri"}}), overwrite=True)


def test_pyserini_manifest_is_a_document_with_no_contents(tmp_path):
    run_locally(
        make_job(write_file(tmp_path / "a.txt", "雪\n"), tmp_path / "index", output_format="pyserini")
    )
    manifest = read_manifest_json(tmp_path / "index")
    assert (manifest["id"], manifest["contents"]) == ("_manifest.json", "")


@pytest.mark.parametrize("format_name", SEARCH_FORMATS)
def test_generated_ids_differ_between_corpora(tmp_path, format_name):
    ids = []
    # The same path and size each time, and the last two differ only in where a row ends.
    for content in ["本だ\n本\n", "雪だ\n雪\n", "雪\nだ雪\n"]:
        run_locally(make_job(write_file(tmp_path / "a.txt", content), tmp_path / "out"), overwrite=True)
        run_export(tmp_path / "out", tmp_path / "index", "--format", format_name, "--overwrite")
        ids += read_document_ids(tmp_path / "index")
    assert len(set(ids)) == len(ids) == 6


@pytest.mark.parametrize("format_name", SEARCH_FORMATS)
def test_generated_ids_are_the_same_after_a_resume_a_move_and_an_export(tmp_path, format_name):
    texts = [*make_sentences(30), "雪", "雪"]
    path = write_file(tmp_path / "a.txt", encode_text_lines(texts))
    run_locally(make_job(path, tmp_path / "direct", output_format=format_name, piece_bytes=500))
    expected_ids = read_document_ids(tmp_path / "direct")
    assert len(set(expected_ids)) == len(texts)

    moved_path = shutil.copy(path, tmp_path / "moved.txt")
    resumed_job = make_job(moved_path, tmp_path / "resumed", output_format=format_name, piece_bytes=500)
    run_locally(resumed_job, stop_after=1)
    assert 0 < len(read_document_ids(tmp_path / "resumed")) < len(texts)
    run_locally(resumed_job)
    assert read_document_ids(tmp_path / "resumed") == expected_ids

    for table_format in ("parquet", "jsonl"):
        run_locally(make_job(path, tmp_path / table_format, output_format=table_format, piece_bytes=500))
        run_export(tmp_path / table_format, tmp_path / "export", "--format", format_name, "--overwrite")
        assert read_document_ids(tmp_path / "export") == expected_ids


def test_job_and_export_choose_the_same_id_column_when_files_differ(tmp_path):
    paths = [
        write_file(tmp_path / "a.jsonl", encode_jsonl([{"id": "a", "text": "雪"}])),
        write_file(tmp_path / "b.jsonl", encode_jsonl([{"docid": "b", "text": "本"}])),
    ]
    run_locally(make_job(paths, tmp_path / "direct", output_format="pyserini", piece_bytes=40))
    run_locally(make_job(paths, tmp_path / "table", piece_bytes=40))
    run_export(tmp_path / "table", tmp_path / "export", "--format", "pyserini")
    assert read_document_ids(tmp_path / "direct") == ["a", "b"]
    assert read_parts(tmp_path / "export") == read_parts(tmp_path / "direct")


def test_export_of_a_shard_stored_as_several_parts_has_the_ids_of_a_job(tmp_path, monkeypatch):
    monkeypatch.setattr(sentence_rows, "MAX_REPEATED_BYTES", 100)
    path = write_file(tmp_path / "a.jsonl", encode_jsonl([{"text": "雪だ。雨だ。本だ。", "html": "x" * 100}]))
    run_locally(replace_job(make_job(path, tmp_path / "table"), sentences=True))
    assert len(read_parts(tmp_path / "table")) > 1
    run_locally(replace_job(make_job(path, tmp_path / "direct", output_format="pyserini"), sentences=True))
    run_export(tmp_path / "table", tmp_path / "export", "--format", "pyserini")
    assert read_parts(tmp_path / "export") == read_parts(tmp_path / "direct")
    assert read_manifest_json(tmp_path / "export")["parts"][0]["rows"] == 3


def test_sentence_rows_keep_their_document_columns_and_extend_its_id(tmp_path):
    content = encode_jsonl([{"id": 7, "text": "雪だ。 雨が降る。"}, {"id": 8, "text": ""}]) + b"{\n"
    job = make_job(write_file(tmp_path / "a.jsonl", content), tmp_path / "out", piece_bytes=30)
    assert run_to_table(replace_job(job, sentences=True)).drop_columns("lemmas").to_pydict() == {
        "id": [7, 7, 8, None],
        "text": ["雪だ。", "雨が降る。", "", None],
        "sentence": [0, 1, 0, None],
        "sentence_start": [0, 4, 0, None],
        "sentence_end": [3, 9, 0, None],
        "tokens": [["雪", "だ", "。"], ["雨", "が", "降る", "。"], [], None],
    }
    run_export(tmp_path / "out", tmp_path / "index", "--format", "pyserini")
    assert read_document_ids(tmp_path / "index") == ["7#0", "7#1", "8#0"]


def test_dictionary_and_patterns_apply_to_documents_and_queries(tmp_path):
    dictionary, text = write_file(tmp_path / "words.txt", "雪が降\n"), "雪が降る第三章"
    job = make_job(
        write_file(tmp_path / "a.txt", text), tmp_path / "out", output_format="pyserini", fields=["tokens"]
    )
    job = replace_job(job, dictionary=str(dictionary), patterns=["第.章"])
    run_locally(job)
    assert [document["contents"] for document in read_json_lines(tmp_path / "out")] == ["雪が降 る 第三章"]
    assert corpusflow.query_analyser(tmp_path / "out")(text) == ["雪が降", "る", "第三章"]

    write_file(dictionary, "雪が\n")
    with pytest.raises(UsageError, match="`dictionary` has changed"):
        run_locally(job)
    with pytest.raises(UsageError, match=r"`dictionary` is not the one.*Restore.*--overwrite"):
        corpusflow.query_analyser(tmp_path / "out")
    with pytest.raises(UsageError, match="regular expression"):
        run_locally(replace_job(job, patterns=["("]))


def replace_stored_settings(index_directory, **settings):
    manifest = read_manifest_json(index_directory)
    manifest["settings"] |= settings
    write_file(index_directory / "_manifest.json", json.dumps(manifest))


def test_query_analyser_accepts_another_version_but_not_another_model(tmp_path):
    run_locally(
        make_job(write_file(tmp_path / "a.txt", "雪\n"), tmp_path / "index", output_format="pyserini")
    )
    replace_stored_settings(tmp_path / "index", corpusflow="0.0.1")
    assert corpusflow.query_analyser(tmp_path / "index")("本を読んだ") == ["本", "を", "読む", "た"]
    replace_stored_settings(tmp_path / "index", model="the digest of another model")
    with pytest.raises(UsageError, match=r"`model` is not the one.*install the version.*--overwrite"):
        corpusflow.query_analyser(tmp_path / "index")


def test_query_analyser_refuses_a_table_format(tmp_path):
    run_locally(make_job(write_file(tmp_path / "a.txt", "雪\n"), tmp_path / "out"))
    with pytest.raises(UsageError, match="holds parquet, not pyserini or elasticsearch"):
        corpusflow.query_analyser(tmp_path / "out")
