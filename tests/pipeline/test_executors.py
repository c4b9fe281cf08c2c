"""The choice of executor, and the behaviour of the local one."""

import gzip
import os
import sys
import threading

import pydantic
import pynvml
import pytest

from corpusflow.cli import annotate as annotate_command
from corpusflow.errors import InputError
from corpusflow.pipeline import shards
from corpusflow.pipeline.executors.local import LocalExecutor, has_running_threads
from corpusflow.pipeline.executors.selection import should_use_ray
from corpusflow.pipeline.job import run
from corpusflow.pipeline.worker import Worker
from corpusflow.spec.annotate import Resources
from tests.harness.jobs import (
    ROOT,
    encode_jsonl,
    encode_text_lines,
    list_parts,
    make_job,
    make_sentences,
    read_result_files,
    replace_job,
    run_job,
    run_locally,
    write_file,
)
from tests.harness.processes import wait_until

# Only so that a deadlock fails a test instead of hanging it.
DEADLOCK_TIMEOUT_SECONDS = 240


@pytest.fixture
def stream_job(tmp_path):
    """A job on three threads, whose input is one gzip stream of about 20 shards."""
    file = write_file(tmp_path / "a.txt.gz", gzip.compress(encode_text_lines(make_sentences(300))))
    job = make_job(file, tmp_path / "out", piece_bytes=1000)
    return replace_job(job, resources={"executor": "local", "workers": 3})


@pytest.fixture
def one_gpu(monkeypatch):
    """A machine with one GPU, on which Ray is not running."""
    monkeypatch.delitem(sys.modules, "ray", raising=False)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(pynvml, "nvmlInit", lambda: None)
    monkeypatch.setattr(pynvml, "nvmlShutdown", lambda: None)
    monkeypatch.setattr(pynvml, "nvmlDeviceGetCount", lambda: 1)


@pytest.mark.parametrize(
    ("resources", "supports_gpu", "on_cluster", "expected"),
    [
        ({}, False, False, False),
        ({}, False, True, True),
        ({}, True, False, True),
        ({"gpus": 0}, True, False, False),
        ({"gpus": 2}, True, False, True),
        ({"executor": "local"}, True, True, False),
        ({"executor": "ray"}, False, False, True),
    ],
)
def test_executor_selection_with_a_gpu(one_gpu, resources, supports_gpu, on_cluster, expected):
    assert (
        should_use_ray(Resources(**resources), supports_gpu=supports_gpu, on_cluster=on_cluster) is expected
    )


def test_auto_is_local_when_the_gpu_is_hidden(one_gpu, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert not should_use_ray(Resources(), supports_gpu=True, on_cluster=False)


def test_auto_uses_a_running_ray(ray_cluster):
    assert should_use_ray(Resources(), supports_gpu=False, on_cluster=False)


def test_local_executor_with_gpus_is_refused():
    with pytest.raises(pydantic.ValidationError, match="`gpus: 1` needs Ray"):
        Resources(executor="local", gpus=1)


def test_sample_job_imports_no_slow_library(cli, tmp_path):
    environment = {"PYTHONPROFILEIMPORTTIME": "1", "CUDA_VISIBLE_DEVICES": ""}
    result = cli("submit", ROOT / "jobs/segment_ja.yaml", "--output", tmp_path / "out", env=environment)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert result.returncode == 0
    assert "numba" in imported
    assert not imported & {"ray", "torch", "datasets", "pandas"}


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="this system has no CPU affinity")
def test_default_thread_count_follows_cpu_affinity():
    allowed_cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed_cores)})
    try:
        assert LocalExecutor(Resources()).thread_count == 1
    finally:
        os.sched_setaffinity(0, allowed_cores)


@pytest.mark.parametrize(("model", "output_format"), [("ja-fast", "parquet"), ("ja", "conllu")])
def test_threads_write_the_same_bytes_as_one_thread(tmp_path, model, output_format):
    content = encode_text_lines(make_sentences(200)) + b"\xff\n"
    write_file(tmp_path / "in/a.txt", content)
    write_file(tmp_path / "in/b.txt.gz", gzip.compress(content))
    write_file(tmp_path / "in/c.txt.gz", gzip.compress(content))
    write_file(tmp_path / "in/d.jsonl", encode_jsonl([{"text": "雪", "id": 1}]))
    job = make_job(
        tmp_path / "in", tmp_path / "serial", model=model, output_format=output_format, piece_bytes=2000
    )
    run_locally(job)
    run_job(replace_job(job, {"path": str(tmp_path / "threaded")}, resources={"workers": 5}), "local")
    assert read_result_files(tmp_path / "threaded") == read_result_files(tmp_path / "serial")


def test_shards_of_one_stream_run_concurrently_on_one_worker(stream_job, monkeypatch):
    barrier, annotate_shard = threading.Barrier(3), Worker.annotate_shard
    workers, threads = set(), set()

    def annotate_together(worker, shard):
        workers.add(worker)
        threads.add(threading.current_thread())
        if shard.shard_index < 3:
            barrier.wait(DEADLOCK_TIMEOUT_SECONDS)
        return annotate_shard(worker, shard)

    monkeypatch.setattr(Worker, "annotate_shard", annotate_together)
    assert run(stream_job).rows == 300
    assert (len(workers), len(threads)) == (1, 3)


def test_stream_is_read_only_one_chunk_per_thread_ahead(stream_job, monkeypatch):
    iter_chunks, chunk_sizes, read_counts = shards.iter_chunks, [], []

    def record_chunks(*arguments):
        for chunk in iter_chunks(*arguments):
            chunk_sizes.append(chunk.size)
            yield chunk

    monkeypatch.setattr(shards, "iter_chunks", record_chunks)
    summary = run(stream_job, lambda progress: read_counts.append(len(chunk_sizes)))
    assert summary.parts == len(chunk_sizes) > 15
    # Two other threads hold a shard each, and the reader holds the chunk that follows them.
    assert max(read_count - commit_count for commit_count, read_count in enumerate(read_counts)) <= 3


@pytest.mark.parametrize("error", [InputError("invalid shard"), KeyboardInterrupt()])
def test_job_stops_without_waiting_for_busy_threads_which_then_write_nothing(
    stream_job, monkeypatch, tmp_path, error
):
    annotate_shard, job_stopped, finished_shards = Worker.annotate_shard, threading.Event(), []

    def block_or_fail(worker, shard):
        if shard.shard_index == 2:
            raise error
        job_stopped.wait(DEADLOCK_TIMEOUT_SECONDS)
        finished_shards.append(shard)
        return annotate_shard(worker, shard)

    monkeypatch.setattr(Worker, "annotate_shard", block_or_fail)
    with pytest.raises(type(error)) as raised:
        run(stream_job)
    assert raised.value is error
    assert not finished_shards

    job_stopped.set()
    wait_until(lambda: not has_running_threads())
    assert len(finished_shards) == 2
    assert not list_parts(tmp_path / "out")


def test_executor_warning_is_logged_once_and_printed_in_the_summary(stream_job, monkeypatch, caplog, capsys):
    annotate = LocalExecutor.annotate

    def annotate_with_warning(executor, job_run):
        executor.warnings.append("A worker ran on the CPU.")
        return annotate(executor, job_run)

    monkeypatch.setattr(LocalExecutor, "annotate", annotate_with_warning)
    assert (
        annotate_command.run_annotate_job(stream_job, False, False, lambda *_: pytest.fail("Ray was started"))
        == 0
    )
    assert caplog.messages == ["A worker ran on the CPU."]
    assert capsys.readouterr().out.splitlines()[-2] == "Warning: A worker ran on the CPU."
