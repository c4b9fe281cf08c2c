"""The commands `segment`, `evaluate` and `models`."""

import gzip
import json
import shutil
from pathlib import Path

import pytest

import corpusflow
from tests.harness.jobs import CASES, load_model, make_sentences, write_file
from tests.harness.texts import format_conllu


@pytest.mark.parametrize("model_name", ["ja", "ja-fast"])
def test_segment_writes_a_line_for_each_line(cli, model_name):
    stdin = "\ufeff本を読んだ。\r\n\n \n猫だ".encode()
    result = cli("segment", "--model", model_name, "--field", "lemmas", stdin=stdin)
    assert (result.returncode, result.stderr) == (0, b"")
    assert result.stdout.decode() == "本 を 読む た 。\n\n\n猫 だ\n"


def test_segment_writes_several_fields(cli):
    result = cli("segment", "--field", "tokens", "--field", "pos", stdin="猫だ\n")
    assert (result.returncode, result.stdout) == (0, "猫|NOUN だ|AUX\n")


def test_segment_writes_morphemes_with_a_separator(cli):
    arguments = ["segment", "--model", "ja-long", "--field", "morphemes"]
    assert cli(*arguments, "--separator", "+", stdin="研究所だ\n\n").stdout == "研究+所 だ\n\n"
    assert cli(*arguments, "--separator", "\n", stdin="研究所だ\n").returncode == 2


def test_segment_with_a_dictionary_patterns_and_sentences(cli, tmp_path):
    dictionary = write_file(tmp_path / "words.txt", "猫の手\n".encode("euc-jp"))
    options = [
        "--dictionary",
        dictionary,
        "--dictionary-encoding",
        "euc-jp",
        "--pattern",
        "#..",
        "--sentences",
    ]
    result = cli("segment", *options, stdin="猫の手だ。#犬も\n\n雨だ。".encode() + b"\xff\n")
    assert result.stdout.decode() == "猫の手 だ 。\n#犬も\n\n"
    assert b"line 3" in result.stderr


def test_segment_ends_a_line_only_at_a_line_feed(cli):
    assert len(cli("segment", CASES / "line-ends.txt").stdout.splitlines()) == 6


def test_segment_reads_a_compressed_file_with_a_line_longer_than_one_read(cli, tmp_path):
    texts = [*make_sentences(5000), "".join(make_sentences(8000)), *make_sentences(10)]
    file = write_file(tmp_path / "a.txt.gz", gzip.compress("\n".join(texts).encode(), compresslevel=1))
    assert cli("segment", file, stdin=b"").stdout == load_model().lines(texts)


def test_segment_writes_a_line_before_its_input_ends(start_cli):
    process = start_cli("segment")
    print("猫だ", file=process.stdin, flush=True)
    assert process.stdout.readline() == "猫 だ\n"


def test_segment_stops_at_an_invalid_line_and_names_it(cli):
    result = cli("segment", stdin="猫だ\n".encode() + "犬だ\n".encode("cp932"))
    assert (result.returncode, result.stdout.decode()) == (1, "猫 だ\n")
    assert b"standard input, line 2" in result.stderr
    assert b"Traceback" not in result.stderr


def test_segment_prints_no_error_for_a_broken_pipe(start_cli, tmp_path):
    process = start_cli("segment", write_file(tmp_path / "a.txt", "猫だ\n" * 500_000))
    process.stdout.readline()
    process.stdout.close()
    assert process.stderr.read() == ""


def test_segment_reports_a_full_disk(start_cli, tmp_path):
    with Path("/dev/full").open("wb") as full_device:
        process = start_cli("segment", write_file(tmp_path / "a.txt", "猫だ\n"), stdout=full_device)
    assert process.communicate()[1] == "corpusflow: The output cannot be written: No space left on device.\n"
    assert process.returncode == 1


@pytest.mark.parametrize(("option", "value"), [("--model", "jp"), ("--field", "starts")])
def test_invalid_option_value_has_exit_status_2(cli, option, value):
    result = cli("segment", option, value, stdin="")
    assert result.returncode == 2
    assert value in result.stderr
    assert "Traceback" not in result.stderr


def test_evaluate_scores_words_lemmas_and_pos_tags(cli, tmp_path):
    # The model predicts 本 を 読ん だ 。: three words match, two of them in lemma and one in POS tag.
    words = [("本", "本", "NOUN"), ("を", "ヲ", "X"), ("読んだ", "読む", "VERB"), ("。", "。", "X")]
    gold = write_file(tmp_path / "a.conllu", format_conllu([words]))
    scores = json.loads(cli("evaluate", gold, "--model", "ja", "--json").stdout)
    assert scores == pytest.approx(
        {"word_f1": 600 / 9, "lemma_f1": 400 / 9, "pos_f1": 200 / 9, "lemma_accuracy": 50}
    )


def test_evaluate_scores_morphemes(cli, tmp_path):
    gold = write_file(tmp_path / "a.seg", "研究\\\\所\n研\\\\究所\n")
    scores = json.loads(cli("evaluate", gold, "--model", "ja-long", "--json").stdout)
    assert scores == {"word_f1": 100, "morpheme_f1": 50, "affix_f1": 50}


def test_evaluate_omits_scores_that_do_not_apply(cli, tmp_path):
    result = cli("evaluate", write_file(tmp_path / "a.seg", "猫 だ\n"), "--model", "ja-fast", "--json")
    assert json.loads(result.stdout) == {"word_f1": 100}


def test_models_lists_the_bundled_models(cli):
    names = [line.split()[0] for line in cli("models").stdout.splitlines()]
    assert names == ["cs", "ja", "ja-fast", "ja-long", "vi"]


@pytest.mark.parametrize(
    "arguments", [["--help"], ["segment", "--model", "ja"], ["segment", "--model", "ja-fast"]]
)
def test_neither_ray_nor_torch_is_imported(cli, arguments):
    import_log = cli(*arguments, stdin="猫だ\n", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    modules = {line.split("|")[-1].strip() for line in import_log.splitlines()}
    assert "typer" in modules
    assert not modules & {"ray", "torch"}


def test_kernels_are_cached_when_the_package_is_read_only(cli, tmp_path):
    package = shutil.copytree(
        Path(corpusflow.__file__).parent,
        tmp_path / "corpusflow",
        ignore=shutil.ignore_patterns("__pycache__"),
    )
    # Unlike permissions, a file with the cache directory's name also stops root.
    for module in package.rglob("__init__.py"):
        module.with_name("__pycache__").touch()
    environment = {"XDG_CACHE_HOME": str(tmp_path / "cache"), "NUMBA_DEBUG_CACHE": "1"}
    first_output = cli("segment", stdin="猫だ\n", cwd=tmp_path, env=environment).stdout
    second_output = cli("segment", stdin="猫だ\n", cwd=tmp_path, env=environment).stdout
    assert f"data saved to '{tmp_path}/cache" in first_output
    assert "data loaded" in second_output
    assert "saved" not in second_output
    assert "猫 だ" in second_output
