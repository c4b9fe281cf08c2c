"""`corpusflow export` and `corpusflow join`, and jobs that write the same formats directly."""

import collections
import io
import json
import shutil
import subprocess
import sys

import pyarrow.parquet as pq
import pytest
from subword_nmt.apply_bpe import BPE
from subword_nmt.learn_bpe import learn_bpe
from typer.testing import CliRunner

from corpusflow.cli.main import app
from corpusflow.errors import InputError, UsageError
from tests.harness.exports import read_lines, read_part_lines, read_parts, run_export
from tests.harness.jobs import (
    encode_jsonl,
    encode_text_lines,
    list_parts,
    make_job,
    make_sentences,
    read_manifest_json,
    replace_job,
    run_locally,
    tokenise_texts,
    write_file,
)

EDGE_CASES = ["<script>a|b</script> & [x]", "=SUM(A1)", "", "朝\u2028夜\tか\u3099っこう\n# _", None]
JAPANESE = [*make_sentences(80), *EDGE_CASES]
ENGLISH = [f"line  number {number} isn't <b>" for number in range(len(JAPANESE))]
WORD_FIELDS = ["tokens", "lemmas", "pos"]
SHARD_BYTES = 3000


def tokenise_to_lines(texts):
    return [" ".join(tokens or ()) for tokens in tokenise_texts(texts)]


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    rows = [
        {"id": number, "text": japanese, "en": english}
        for number, (japanese, english) in enumerate(zip(JAPANESE, ENGLISH, strict=True))
    ]
    return write_file(tmp_path_factory.mktemp("corpus") / "a.jsonl", encode_jsonl(rows))


@pytest.fixture(scope="module")
def japanese_output(corpus):
    """A Parquet output of several parts, with tokens, lemmas and parts of speech."""
    run_locally(make_job(corpus, corpus.with_name("ja"), fields=WORD_FIELDS, piece_bytes=SHARD_BYTES))
    return corpus.with_name("ja")


@pytest.fixture(scope="module")
def parallel_output(corpus):
    """A Parquet output with two annotated columns, of which `en` has no model."""
    job = make_job(corpus, corpus.with_name("both"), column=["text", "en"], piece_bytes=SHARD_BYTES)
    run_locally(replace_job(job, models={"en": "none"}))
    return corpus.with_name("both")


@pytest.mark.parametrize("table_format", ["parquet", "arrow", "jsonl"])
def test_text_export_has_one_line_for_each_row(corpus, tmp_path, table_format):
    run_locally(make_job(corpus, tmp_path / "out", output_format=table_format, piece_bytes=SHARD_BYTES))
    run_export(tmp_path / "out", tmp_path / "train.ja", "--format", "text")
    assert read_lines(tmp_path / "train.ja") == tokenise_to_lines(JAPANESE)


def test_json_lines_output_with_megabyte_rows_is_exported(tmp_path):
    texts = ["a b", "x " * 600_000, "c"]
    path = write_file(tmp_path / "a.txt", encode_text_lines(texts))
    run_locally(make_job(path, tmp_path / "out", model="none", output_format="jsonl"))
    run_export(tmp_path / "out", tmp_path / "train")
    assert read_lines(tmp_path / "train") == [text.strip() for text in texts]


@pytest.mark.parametrize("format_name", ["text", "moses", "conllu", "pyserini", "elasticsearch"])
def test_job_writes_the_same_parts_as_an_export(corpus, japanese_output, tmp_path, format_name):
    run_locally(make_job(corpus, tmp_path / "job", output_format=format_name, piece_bytes=SHARD_BYTES))
    run_export(japanese_output, tmp_path / "export", "--format", format_name, "--shards")
    exported_parts = read_parts(tmp_path / "export")
    assert exported_parts == read_parts(tmp_path / "job")
    assert len(exported_parts) > 2
    assert read_manifest_json(tmp_path / "export")["parts"] == read_manifest_json(tmp_path / "job")["parts"]


def test_moses_export_has_escapes_and_factors(japanese_output, tmp_path):
    field_options = [f"--field={field}" for field in WORD_FIELDS]
    run_export(japanese_output, tmp_path / "train", "--format", "moses", *field_options)
    lines = read_lines(tmp_path / "train")
    assert lines[80].startswith("&lt;|&lt;|")
    assert all(word.count("|") == 2 for line in lines for word in line.split())
    assert "読ん|読む|VERB" in " ".join(lines)
    assert len(lines) == len(JAPANESE)


def run_ud_validator(path, level):
    command = [sys.executable, "-m", "udtools.cli", "--lang=ja", f"--level={level}", path]
    return subprocess.run(command, capture_output=True, text=True).stderr


def attach_to_first_word(line):
    """Fill in HEAD and DEPREL of a CoNLL-U word line, so that its sentence has a tree."""
    cells = line.split("\t")
    if len(cells) > 1:
        cells[6:8] = ["0", "root"] if cells[0] == "1" else ["1", "dep"]
    return "\t".join(cells)


def test_conllu_export_passes_the_ud_validator(japanese_output, tmp_path):
    run_export(japanese_output, tmp_path / "a.conllu", "--format", "conllu")
    assert "*** PASSED ***" in run_ud_validator(tmp_path / "a.conllu", level=1)
    # Level 2 checks ids, parts of speech and spacing, but only in sentences that have a tree.
    lines = read_lines(tmp_path / "a.conllu")
    with_trees = write_file(tmp_path / "b.conllu", encode_text_lines(map(attach_to_first_word, lines)))
    assert "*** PASSED ***" in run_ud_validator(with_trees, level=2)
    assert sum(line.startswith("# text") for line in lines) == len(JAPANESE) - 2


def test_conllu_export_defaults_to_the_fields_that_the_job_wrote(tmp_path):
    run_locally(make_job(write_file(tmp_path / "a.txt", "読んだ 本\n"), tmp_path / "out"))
    run_export(tmp_path / "out", tmp_path / "a.conllu", "--format", "conllu")
    assert read_lines(tmp_path / "a.conllu") == [
        "# sent_id = part-0000000-0000000-1",
        "# text = 読んだ 本",
        "1\t読ん\t読む\t_\t_\t_\t_\t_\t_\tSpaceAfter=No",
        "2\tだ\tた\t_\t_\t_\t_\t_\t_\t_",
        "3\t本\t本\t_\t_\t_\t_\t_\t_\t_",
        "",
    ]


def test_two_columns_stay_aligned_with_different_models(corpus, parallel_output, tmp_path):
    expected_japanese = tokenise_to_lines(JAPANESE)
    expected_english = [" ".join(line.split()) for line in ENGLISH]
    run_export(parallel_output, tmp_path / "train")
    assert read_lines(tmp_path / "train.text") == expected_japanese
    assert read_lines(tmp_path / "train.en") == expected_english

    job = make_job(corpus, tmp_path / "out", output_format="text", column=["text", "en"])
    run_locally(replace_job(job, models={"en": "none"}))
    pairs = [tuple(line.split("\t")) for line in read_part_lines(tmp_path / "out")]
    assert pairs == list(zip(expected_japanese, expected_english, strict=True))


def test_two_outputs_stay_aligned_after_a_rejected_row(japanese_output, tmp_path):
    valid_lines = ["café au lait"] * (len(JAPANESE) - 1)
    path = write_file(tmp_path / "en.txt", b"\xff\n" + encode_text_lines(valid_lines))
    run_locally(make_job(path, tmp_path / "en", model="none"))
    run_export(japanese_output, tmp_path / "train", "--with", tmp_path / "en", "--field", "lemmas")
    assert read_lines(tmp_path / "train.en") == ["", *valid_lines]
    assert len(read_lines(tmp_path / "train.ja")) == len(JAPANESE)


def test_outputs_with_different_row_counts_are_refused(japanese_output, tmp_path):
    run_locally(make_job(write_file(tmp_path / "en.txt", "one\n"), tmp_path / "en", model="none"))
    with pytest.raises(InputError, match=r"not parallel: .*ja has 85 rows, and .*en has 1 rows"):
        run_export(japanese_output, tmp_path / "train", "--with", tmp_path / "en")


@pytest.mark.parametrize("joint", [False, True])
@pytest.mark.parametrize("format_name", ["text", "moses"])
def test_bpe_is_learnt_and_applied_as_subword_nmt_does(parallel_output, tmp_path, format_name, joint):
    run_export(parallel_output, tmp_path / "plain", "--format", format_name)
    joint_options = ["--joint"] if joint else []
    run_export(parallel_output, tmp_path / "bpe", "--format", format_name, "--learn-bpe", 60, *joint_options)
    plain_lines = {side: read_lines(tmp_path / f"plain.{side}") for side in ("text", "en")}
    for side, lines in plain_lines.items():
        expected_codes = io.StringIO()
        learn_bpe(plain_lines["text"] + plain_lines["en"] if joint else lines, expected_codes, 60)
        codes_path = tmp_path / ("bpe.codes" if joint else f"bpe.{side}.codes")
        assert codes_path.read_bytes() == expected_codes.getvalue().encode()
        expected_lines = map(BPE(expected_codes).process_line, lines)
        assert (tmp_path / f"bpe.{side}").read_bytes() == encode_text_lines(expected_lines)
    assert b"@@ " in (tmp_path / "bpe.text").read_bytes()


def test_each_column_of_a_job_gets_its_own_bpe_codes(corpus, parallel_output, tmp_path):
    run_export(parallel_output, tmp_path / "train", "--learn-bpe", 30)
    codes = [str(tmp_path / "train.text.codes"), str(tmp_path / "train.en.codes")]
    job = make_job(corpus, tmp_path / "out", output_format="text", column=["text", "en"])
    run_locally(replace_job(job, {"bpe": codes}, models={"en": "none"}))
    expected_pairs = zip(read_lines(tmp_path / "train.text"), read_lines(tmp_path / "train.en"), strict=True)
    assert read_part_lines(tmp_path / "out") == ["\t".join(pair) for pair in expected_pairs]


def test_job_applies_bpe_codes_and_refuses_to_resume_once_they_change(corpus, japanese_output, tmp_path):
    run_export(japanese_output, tmp_path / "train", "--learn-bpe", 30)
    job = make_job(corpus, tmp_path / "out", output_format="text")
    job = replace_job(job, {"bpe": [str(tmp_path / "train.codes")]})
    run_locally(job)
    assert read_part_lines(tmp_path / "out") == read_lines(tmp_path / "train")
    run_export(japanese_output, tmp_path / "train", "--learn-bpe", 20, "--overwrite")
    with pytest.raises(UsageError, match=r"`output\.bpe` has changed"):
        run_locally(job)


def test_join_restores_the_exported_text(japanese_output, tmp_path):
    run_export(japanese_output, tmp_path / "train", "--format", "moses", "--learn-bpe", 30)
    lines = CliRunner().invoke(app, ["join", "--moses", str(tmp_path / "train")]).stdout.splitlines()
    assert [line.replace(" ", "") for line in lines] == ["".join((text or "").split()) for text in JAPANESE]


def test_frequencies_count_every_part(japanese_output, tmp_path):
    run_export(japanese_output, tmp_path / "lemmas", "--format", "frequencies", "--field", "lemmas")
    rows = pq.read_table(japanese_output)["lemmas"].to_pylist()
    counts = collections.Counter(word for row in rows for word in row or ())
    expected = sorted(counts.items(), key=lambda item: (-item[1], item[0]))
    assert read_lines(tmp_path / "lemmas") == [f"{word} {count}" for word, count in expected]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--format", "csv"], "no format 'csv'"),
        (["--format", "parquet"], "no format 'parquet'"),
        (["--set", "format=parquet"], "is written by a job"),
        (["--field", "tokens", "--field", "lemmas"], "takes one of the fields"),
        (["--format", "moses", "--field", "pos"], "has no `pos`"),
        (["--format", "conllu"], "needs a model, and `en` has none"),
        (["--format", "pyserini", "--field", "tokens", "--field", "lemmas"], "followed by morphemes"),
        (["--format", "pyserini", "--set", "search.fold=true"], "Did you mean `fold_"),
        (["--format", "pyserini", "--set", "search.id=uri"], "no column `uri`"),
        (["--set", "keep_columns=id"], "`keep_columns` is for the formats parquet"),
        (["--format", "conllu", "--learn-bpe", "5"], "--learn-bpe is for .* with the format text or moses"),
        (["--format", "conllu", "--bpe", "codes"], "`bpe` is for .* with the format text or moses"),
        (["--field", "morphemes", "--learn-bpe", "5"], "whole words"),
        (["--format", "frequencies", "--learn-bpe", "5"], "omit --bpe and --learn-bpe"),
        (["--bpe", "codes", "--learn-bpe", "5"], "not both"),
        (["--bpe", "a", "--bpe", "b", "--bpe", "c"], r"one for each annotated column \(2\), not 3"),
        (["--joint"], "requires --learn-bpe"),
    ],
)
def test_invalid_arguments_are_refused_and_nothing_is_written(parallel_output, tmp_path, arguments, message):
    with pytest.raises(UsageError, match=message):
        run_export(parallel_output, tmp_path / "new", *arguments)
    assert not list(tmp_path.iterdir())


def test_existing_destination_needs_overwrite(japanese_output, tmp_path):
    for arguments in ([write_file(tmp_path / "file", "earlier")], [tmp_path / "shards", "--shards"]):
        run_export(japanese_output, *arguments, "--overwrite")
        with pytest.raises(UsageError, match=r"exists.*--overwrite"):
            run_export(japanese_output, *arguments)


def test_export_never_replaces_the_output_of_a_job(japanese_output, parallel_output):
    with pytest.raises(UsageError, match="outside"):
        run_export(japanese_output, japanese_output, "--shards", "--overwrite")
    with pytest.raises(UsageError, match="a job's output"):
        run_export(japanese_output, parallel_output, "--shards", "--overwrite")


def test_truncated_or_incomplete_output_is_not_exported(japanese_output, tmp_path):
    output_directory = shutil.copytree(japanese_output, tmp_path / "out")
    write_file(list_parts(output_directory)[-1], b"PAR1")
    with pytest.raises(InputError, match="truncated or corrupt: it has 4 bytes"):
        run_export(output_directory, tmp_path / "train")
    (output_directory / "_manifest.json").unlink()
    with pytest.raises(UsageError, match=r"has no _manifest\.json"):
        run_export(output_directory, tmp_path / "train")
    assert list(tmp_path.iterdir()) == [output_directory]


@pytest.mark.parametrize("table_format", ["parquet", "arrow", "jsonl"])
def test_part_changed_in_place_is_refused_until_a_resubmit_repairs_it(tmp_path, table_format):
    job = make_job(write_file(tmp_path / "a.txt", "本を読む\n"), tmp_path / "out", output_format=table_format)
    run_locally(job)
    (part,) = list_parts(tmp_path / "out")
    part.write_bytes(part.read_bytes().replace("本".encode(), "雪".encode()))
    with pytest.raises(InputError, match=rf"{part.name} .* checksum .* Submit the job again"):
        run_export(tmp_path / "out", tmp_path / "train")
    run_locally(job)
    run_export(tmp_path / "out", tmp_path / "train")
    assert read_lines(tmp_path / "train") == ["本 を 読む"]


def test_manifest_without_checksums_is_exported(japanese_output, tmp_path):
    output_directory = shutil.copytree(japanese_output, tmp_path / "out")
    manifest = read_manifest_json(output_directory)
    for entry in manifest["parts"]:
        del entry["checksum"]
    write_file(output_directory / "_manifest.json", json.dumps(manifest))
    run_export(output_directory, tmp_path / "train")
    assert read_lines(tmp_path / "train") == tokenise_to_lines(JAPANESE)
