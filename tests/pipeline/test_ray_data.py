"""What only the Ray Data executor does. Tests that take the `executor` fixture cover the rest."""

import gzip
import json
import os
import signal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from corpusflow.errors import CorpusflowError, InputError, UsageError
from corpusflow.pipeline.executors import ray_data
from corpusflow.pipeline.executors.ray_stages import AnnotatingActor
from tests.harness.jobs import (
    encode_jsonl,
    encode_text_lines,
    make_job,
    make_sentences,
    read_result_files,
    replace_job,
    run_job,
    run_locally,
    tokenise_texts,
    write_file,
)

pytestmark = pytest.mark.usefixtures("ray_cluster")


def test_output_equals_the_local_executors_and_progress_is_reported(tmp_path):
    inputs = tmp_path / "in"
    write_file(inputs / "a.txt", encode_text_lines(make_sentences(300)) + b"\xff")
    write_file(inputs / "b.txt.gz", gzip.compress(encode_text_lines(make_sentences(400))))
    write_file(inputs / "c.jsonl", encode_jsonl([{"text": "雪", "id": 1}]))
    pq.write_table(pa.table({"text": ["雨", None]}), inputs / "d.parquet")
    run_locally(make_job(inputs, tmp_path / "local", piece_bytes=5000))
    reports = []

    summary = run_job(make_job(inputs, tmp_path / "ray", piece_bytes=5000), "ray", on_progress=reports.append)

    assert read_result_files(tmp_path / "ray") == read_result_files(tmp_path / "local")
    assert (summary.rows, summary.rejected, summary.kept_parts) == (704, 1, 0)
    done_bytes = [report.done_bytes for report in reports]
    input_bytes = sum(file.stat().st_size for file in inputs.iterdir())
    assert (done_bytes[0], done_bytes[-1], reports[0].total_bytes) == (0, input_bytes, input_bytes)
    assert done_bytes == sorted(done_bytes)
    assert json.loads((tmp_path / "ray/_state/timing").read_bytes())["bytes"] == input_bytes


@pytest.mark.slow
def test_neural_model_runs_with_more_workers_requested_than_cpus(tmp_path):
    texts = make_sentences(100)
    input_file = write_file(tmp_path / "a.txt", encode_text_lines(texts))
    job = make_job(input_file, tmp_path / "out", model="ja", piece_bytes=4000)
    run_job(replace_job(job, resources={"workers": 1000, "gpus": 0}), "ray")
    assert pq.read_table(tmp_path / "out")["tokens"].to_pylist() == tokenise_texts(texts, "ja")


def test_gpus_that_a_fixed_cluster_lacks_are_refused(tmp_path):
    job = make_job(write_file(tmp_path / "a.txt", "雪"), tmp_path / "out", model="ja")
    with pytest.raises(UsageError, match=r"`resources\.gpus` is 999"):
        run_job(replace_job(job, resources={"gpus": 999}), "ray")


def test_stream_reader_error_is_raised_with_its_own_type_and_message(tmp_path):
    compressed = gzip.compress(encode_text_lines(make_sentences(20_000)))
    job = make_job(write_file(tmp_path / "a.txt.gz", compressed[:-20]), tmp_path / "out", piece_bytes=200_000)
    with pytest.raises(InputError, match=r"^\S*a\.txt\.gz is truncated"):
        run_job(replace_job(job, model="none", output={"fields": ["tokens"]}), "ray")
    assert not (tmp_path / "out/_manifest.json").exists()


@pytest.fixture
def run_with_failing_constructor(tmp_path, monkeypatch):
    """Run a one-row job whose actor first calls `fail()` in each of its first `failure_count` attempts."""
    attempt_log = tmp_path / "attempts"

    def run(fail, failure_count):
        class FailingActor(AnnotatingActor):
            def __init__(self, *arguments):
                with attempt_log.open("a") as log:
                    log.write(".")
                if attempt_log.stat().st_size <= failure_count:
                    fail()
                super().__init__(*arguments)

        monkeypatch.setattr(ray_data, "AnnotatingActor", FailingActor)
        input_file = write_file(tmp_path / "a.txt", "a b")
        return run_job(make_job(input_file, tmp_path / "out", model="none", fields=["tokens"]), "ray")

    return run


def test_transient_constructor_exception_is_retried(run_with_failing_constructor):
    assert run_with_failing_constructor(lambda: 1 / 0, failure_count=2).rows == 1


def test_persistent_constructor_exception_is_reported_with_its_cause(run_with_failing_constructor):
    with pytest.raises(CorpusflowError, match=r"could not load .* ZeroDivisionError: division by zero"):
        run_with_failing_constructor(lambda: 1 / 0, failure_count=1000)


def test_actor_that_is_always_killed_while_loading_fails_the_job(run_with_failing_constructor, monkeypatch):
    monkeypatch.setattr(ray_data, "_MAX_RETRIES", 1)
    monkeypatch.setattr(ray_data, "_MAX_ACTOR_REPLACEMENTS", 0)
    with pytest.raises(CorpusflowError, match="worker process died repeatedly"):
        run_with_failing_constructor(lambda: os.kill(os.getpid(), signal.SIGKILL), failure_count=5)


def test_map_unordered_yields_every_result_and_unwraps_errors():
    def negate(number):
        if number < 0:
            raise UsageError(f"{number} is negative.")
        return -number

    executor = ray_data.RayDataExecutor()
    assert sorted(executor.map_unordered(negate, range(50))) == list(range(-49, 1))
    with pytest.raises(UsageError, match=r"^-1 is negative\.$"):
        list(executor.map_unordered(negate, [1, -1]))
