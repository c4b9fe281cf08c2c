"""A job that is submitted again keeps its committed parts, and never mixes in other output."""

import gzip
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from corpusflow.errors import CorpusflowError, InputError, UsageError
from corpusflow.pipeline.job_run import JobRun
from corpusflow.pipeline.output_directory import OutputDirectory
from tests.harness.jobs import (
    ROOT,
    Interrupted,
    encode_jsonl,
    encode_text_lines,
    get_part_mtimes,
    list_parts,
    make_job,
    make_sentences,
    read_manifest_json,
    read_result_files,
    replace_job,
    run_job,
    run_locally,
    run_to_table,
    write_file,
)

TEXTS = make_sentences(60)


@pytest.fixture
def corpus(tmp_path):
    """Files that are split by range, streamed and grouped, with an invalid row and a late column."""
    write_file(tmp_path / "in/a.txt", encode_text_lines(TEXTS) + b"\xff\n")
    write_file(tmp_path / "in/b.txt.gz", gzip.compress(encode_text_lines(TEXTS)))
    pq.write_table(pa.table({"text": TEXTS}), tmp_path / "in/c.parquet")
    write_file(tmp_path / "in/d.jsonl", encode_jsonl([{"text": "雪", "id": 1}]))
    write_file(tmp_path / "in/e.txt", "雨")
    return tmp_path / "in"


@pytest.fixture
def job(corpus, tmp_path):
    return make_job(corpus, tmp_path / "out", piece_bytes=1500)


@pytest.fixture
def expected_files(corpus, tmp_path):
    """The result of `job` when it is not interrupted."""
    run_locally(make_job(corpus, tmp_path / "reference", piece_bytes=1500))
    return read_result_files(tmp_path / "reference")


@settings(max_examples=25)
@given(st.lists(st.integers(0, 62), min_size=1, max_size=3))
def test_kill_before_any_write_gives_the_same_result(job, expected_files, tmp_path, write_counts):
    shutil.rmtree(tmp_path / "out", ignore_errors=True)
    original_write = OutputDirectory.write
    for write_count in write_counts:
        allowed_writes = iter(range(write_count))

        def write_until_killed(*arguments, allowed_writes=allowed_writes):
            if next(allowed_writes, None) is None:
                raise Interrupted
            original_write(*arguments)

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(OutputDirectory, "write", write_until_killed)
            run_locally(job)
        if (tmp_path / "out/_manifest.json").exists():
            assert read_result_files(tmp_path / "out") == expected_files
    run_locally(job)
    assert read_result_files(tmp_path / "out") == expected_files


@pytest.mark.parametrize("file_name", ["a.txt", "b.txt.gz", "c.parquet"])
def test_job_resumes_inside_a_file_and_keeps_its_parts(corpus, tmp_path, file_name):
    job = make_job(corpus / file_name, tmp_path / "out", piece_bytes=1000)
    run_locally(job, stop_after=2)
    initial_mtimes = get_part_mtimes(tmp_path / "out")
    assert len(initial_mtimes) == 2
    assert run_to_table(job)["text"].to_pylist()[:60] == TEXTS
    assert initial_mtimes.items() < get_part_mtimes(tmp_path / "out").items()


def test_each_executor_resumes_the_output_of_the_other(ray_cluster, job, expected_files, tmp_path):
    run_locally(job, stop_after=5)  # Inside the gzip stream.
    run_job(job, "ray", stop_after=2)
    assert not (tmp_path / "out/_manifest.json").exists()
    summary = run_job(job, "local")
    assert summary.kept_parts >= 7
    assert read_result_files(tmp_path / "out") == expected_files


def test_missing_truncated_and_corrupt_parts_are_rewritten(executor, job, expected_files, tmp_path):
    run_locally(job)
    missing_part, intact_part, *_, corrupt_part, _, truncated_part = list_parts(tmp_path / "out")
    missing_part.unlink()
    truncated_part.write_bytes(truncated_part.read_bytes()[:-1])
    corrupt_part.write_bytes(corrupt_part.read_bytes().replace("。".encode(), "、".encode(), 1))
    assert corrupt_part.read_bytes() != expected_files[corrupt_part.name]
    intact_mtime = intact_part.stat().st_mtime_ns

    summary = run_job(job, executor)

    assert summary.kept_parts == summary.parts - 3
    assert read_result_files(tmp_path / "out") == expected_files
    assert intact_part.stat().st_mtime_ns == intact_mtime


def test_new_input_file_is_appended_and_existing_parts_are_kept(job, corpus, tmp_path):
    row_count = len(run_to_table(job))
    initial_mtimes = get_part_mtimes(tmp_path / "out")
    write_file(corpus / "0-first-by-name.txt", "風\n")
    run_locally(job, stop_after=0)
    assert not (tmp_path / "out/_manifest.json").exists()

    assert run_to_table(job)["text"].to_pylist()[row_count:] == ["風"]
    assert initial_mtimes.items() < get_part_mtimes(tmp_path / "out").items()
    entry = read_manifest_json(tmp_path / "out")["inputs"][-1]
    assert (entry["file"], entry["first_row"]) == (str(corpus / "0-first-by-name.txt"), row_count)
    assert entry["parts"] == [list_parts(tmp_path / "out")[-1].name]


@pytest.mark.parametrize(
    ("changed_keys", "message"),
    [
        ({"model": "ja"}, "`model` has changed"),
        ({"fields": ["tokens"]}, r"`output\.fields` has changed"),
        ({"output_format": "arrow"}, r'`output\.format` has changed from "parquet" to "arrow"'),
        ({"encoding": "latin-1"}, r"`input\.encoding` has changed"),
    ],
)
def test_changed_setting_is_refused_and_no_file_changes(job, corpus, tmp_path, changed_keys, message):
    run_locally(job)
    initial_files = read_result_files(tmp_path / "out")
    with pytest.raises(UsageError, match=f"{message}.*--overwrite"):
        run_locally(make_job(corpus, tmp_path / "out", piece_bytes=1500, **changed_keys))
    assert read_result_files(tmp_path / "out") == initial_files


def test_dictionary_encoding_is_applied_and_is_a_setting(tmp_path):
    dictionary = write_file(tmp_path / "words.txt", "雪が降る\n".encode("cp932"))
    job = make_job(write_file(tmp_path / "a.txt", "雪が降る夜"), tmp_path / "out")
    job = replace_job(job, dictionary=str(dictionary), dictionary_encoding="cp932")
    assert run_to_table(job)["tokens"].to_pylist() == [["雪が降る", "夜"]]
    with pytest.raises(UsageError, match="`dictionary_encoding` has changed"):
        run_locally(replace_job(job, dictionary_encoding="gbk"))


def test_changed_or_removed_input_file_is_refused(job, corpus):
    run_locally(job, stop_after=1)
    write_file(corpus / "e.txt", "風と雨")
    with pytest.raises(UsageError, match=r"e\.txt has changed.*--overwrite"):
        run_locally(job)
    (corpus / "e.txt").unlink()
    with pytest.raises(UsageError, match=r"e\.txt is no longer among the inputs"):
        run_locally(job)


def test_input_file_that_changes_during_the_run_leaves_no_manifest(corpus, tmp_path):
    def modify_input(progress):
        if progress.rows:
            write_file(corpus / "e.txt", "雨と風")

    with pytest.raises(InputError, match=r"e\.txt changed while the job ran"):
        run_job(make_job(corpus / "e.txt", tmp_path / "out"), "local", on_progress=modify_input)
    assert not (tmp_path / "out/_manifest.json").exists()


def test_worker_refuses_a_model_that_was_replaced_after_planning(corpus, tmp_path):
    bundled_models = ROOT / "corpusflow/models/bundled"
    shutil.copytree(bundled_models / "ja-fast", tmp_path / "model")

    def replace_model(progress):
        shutil.copytree(bundled_models / "ja", tmp_path / "model", dirs_exist_ok=True)

    job = make_job(corpus, tmp_path / "out", model=str(tmp_path / "model"))
    with pytest.raises(UsageError, match="`model` is not the one that the job began with"):
        run_job(job, "local", on_progress=replace_model)


def test_overwrite_deletes_only_what_corpusflow_wrote(job, corpus, tmp_path):
    output_directory = tmp_path / "out"
    run_locally(job)
    user_paths = ("notes.txt", "_rejected/notes.txt", "_state/notes.txt")
    user_files = [write_file(output_directory / path, "user data") for path in user_paths]
    run_locally(make_job(corpus / "e.txt", output_directory, output_format="text"), overwrite=True)
    assert [part.read_bytes() for part in list_parts(output_directory)] == ["雨\n".encode()]
    assert list((output_directory / "_rejected").iterdir()) == [user_files[1]]
    assert [file.read_text() for file in user_files] == ["user data"] * 3


@pytest.mark.parametrize("file_name", ["part-00000.snappy.parquet", "_manifest.json"])
def test_output_of_another_program_is_refused_even_with_overwrite(job, tmp_path, file_name):
    foreign_file = write_file(tmp_path / "out" / file_name, "{}")
    with pytest.raises(UsageError, match="corpusflow did not write"):
        run_locally(job, overwrite=True)
    assert foreign_file.read_text() == "{}"


def test_corrupt_plan_is_refused_without_overwrite(job, expected_files, tmp_path):
    run_locally(job)
    write_file(tmp_path / "out/_state/plan", "{")
    with pytest.raises(UsageError, match=r"corrupt.*--overwrite"):
        run_locally(job)
    run_locally(job, overwrite=True)
    assert read_result_files(tmp_path / "out") == expected_files


def test_shards_with_corrupt_commit_records_are_redone(job, expected_files, tmp_path):
    run_locally(job)
    record_files = sorted(tmp_path.glob("out/_state/receipts/*"))
    for file, content in zip(record_files, ["{", "{}", "[]"], strict=False):
        write_file(file, content)
    assert run_locally(job).kept_parts == len(record_files) - 3
    assert read_result_files(tmp_path / "out") == expected_files


def test_second_job_on_a_locked_directory_is_refused(job):
    with JobRun(job).claim_output(), pytest.raises(CorpusflowError, match="Another job is writing"):
        run_locally(job, overwrite=True)


def test_job_that_completed_while_another_was_planning_is_not_overwritten(
    job, corpus, expected_files, tmp_path
):
    late_run = JobRun(make_job(corpus / "e.txt", tmp_path / "out"))
    run_locally(job)
    with pytest.raises(UsageError, match="--overwrite"), late_run.claim_output():
        pass
    assert read_result_files(tmp_path / "out") == expected_files


@pytest.mark.parametrize(("pattern", "output"), [("", "out"), ("**/*.txt", "out"), ("*.txt", ""), ("", "")])
def test_output_inside_the_input_directory_is_not_read_as_input(tmp_path, pattern, output):
    write_file(tmp_path / "a.txt", "雪が降る\n")
    job = make_job(tmp_path / pattern, tmp_path / output, output_format="text")
    run_locally(job)
    assert [file.name for file in JobRun(job).input_files] == [str(tmp_path / "a.txt")]


def test_file_that_matches_two_paths_is_read_once(corpus, tmp_path):
    assert len(run_to_table(make_job([corpus / "e.txt", corpus / "e.*"], tmp_path / "out"))) == 1
