"""`corpusflow submit` on this machine."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from tests.harness.jobs import (
    CASES,
    ROOT,
    SENTENCES,
    encode_text_lines,
    list_parts,
    make_job,
    make_sentences,
    read_result_files,
    run_locally,
    tokenise_texts,
    write_file,
    write_job_file,
)
from tests.harness.processes import find_actor_processes, is_alive, wait_until
from tests.harness.texts import format_conllu, make_toy_sentences

MAIN_JOB = ROOT / "jobs/segment_ja.yaml"
FAST_JOB = ROOT / "jobs/segment_ja_fast.yaml"
ON_RAY = ("--set", "resources.executor=ray")

# Runs `corpusflow` with the arguments after the first, which is a value for `ulimit -v`.
RUN_WITH_ADDRESS_SPACE_LIMIT = """
import resource, sys
from corpusflow.cli.main import main
limit_bytes = int(sys.argv.pop(1)) * 1024
resource.setrlimit(resource.RLIMIT_AS, (limit_bytes, limit_bytes))
main()
"""
requires_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_AS and /proc")


@pytest.fixture
def directory_without_ray(tmp_path):
    """A working directory in which importing Ray exits with 99, since `python -m` searches it first."""
    write_file(tmp_path / "ray.py", "raise SystemExit(99)")
    return tmp_path


def assert_prints_only_progress_and_summary(stdout):
    *progress_lines, summary = stdout.splitlines()
    assert summary.startswith("Done in")
    assert all(" of " in line and line.endswith(("row", "rows")) for line in progress_lines)


def test_local_job_does_not_import_ray(cli, directory_without_ray):
    no_gpu = {"CUDA_VISIBLE_DEVICES": ""}
    result = cli("submit", MAIN_JOB, "--output", "out", cwd=directory_without_ray, env=no_gpu)
    assert (result.returncode, result.stderr) == (0, "")
    assert_prints_only_progress_and_summary(result.stdout)


@requires_linux
def test_embedded_ray_is_private_and_silent_with_a_long_tmpdir_and_a_ulimit(
    start_python, watch_sockets, tmp_path
):
    home, long_tmpdir = tmp_path / "home", tmp_path / ("t" * 60)
    home.mkdir()
    long_tmpdir.mkdir()
    arguments = ("submit", MAIN_JOB, "--output", tmp_path / "out", *ON_RAY, "--set", "resources.gpus=0")
    env = {"HOME": home, "TMPDIR": long_tmpdir}

    process = start_python("-c", RUN_WITH_ADDRESS_SPACE_LIMIT, 8_000_000, *arguments, env=env)
    report = watch_sockets(process)

    assert (process.returncode, report.stderr) == (0, "")
    assert_prints_only_progress_and_summary(report.stdout)
    assert len(report.listeners) > 3
    assert report.external_addresses == set()
    assert not list(home.iterdir())
    assert pq.read_table(tmp_path / "out")["tokens"].to_pylist() == tokenise_texts(SENTENCES, "ja")


@requires_linux
def test_ulimit_too_low_for_ray_is_refused(start_python, tmp_path):
    arguments = ("submit", FAST_JOB, "--output", tmp_path / "out", *ON_RAY)
    process = start_python("-c", RUN_WITH_ADDRESS_SPACE_LIMIT, 3_900_000, *arguments)
    _, stderr = process.communicate()
    assert process.returncode == 2
    assert "`ulimit -v` is 3900000" in stderr


@pytest.fixture
def short_tmpdir():
    """A temporary directory whose path is short enough for an embedded Ray to use."""
    with tempfile.TemporaryDirectory(dir="/tmp") as directory:
        yield Path(directory)


@pytest.mark.parametrize(
    "signal_numbers",
    [[signal.SIGTERM, signal.SIGKILL], pytest.param([signal.SIGINT], marks=pytest.mark.slow)],
    ids=["SIGTERM-SIGKILL", "SIGINT"],
)
def test_signals_to_a_ray_driver_lose_nothing_and_leave_nothing(
    signal_numbers, start_cli, cli, short_tmpdir, tmp_path
):
    input_file = write_file(tmp_path / "a.txt", encode_text_lines(make_sentences(10_000)) + b"\xff")
    options = {"model": "none", "fields": ["tokens"], "piece_bytes": 1000}
    run_locally(make_job(input_file, tmp_path / "undisturbed", **options))
    output = tmp_path / "out"
    job_file = write_job_file(make_job(input_file, output, **options), tmp_path)

    for signal_number in signal_numbers:
        part_count = len(list_parts(output))
        process = start_cli(
            "submit", job_file, *ON_RAY, "--set", "resources.workers=1", env={"TMPDIR": short_tmpdir}
        )
        wait_until(lambda part_count=part_count: len(list_parts(output)) > part_count)
        process_tree = process.get_process_tree()
        ray_processes = [member for member in process_tree if member.name().startswith(("ray", "gcs"))]
        assert find_actor_processes(ray_processes)
        [ray_directory] = short_tmpdir.glob("cf*")

        # A terminal sends SIGINT to the whole process group.
        send_signal = os.killpg if signal_number == signal.SIGINT else os.kill
        send_signal(process.pid, signal_number)

        if signal_number == signal.SIGKILL:
            assert process.wait() == -signal.SIGKILL
            wait_until(lambda ray_directory=ray_directory: not ray_directory.exists())
        else:
            _, stderr = process.communicate()
            assert process.returncode == 130
            assert stderr == "Interrupted. Submit again to resume: committed parts are kept.\n"
            assert not ray_directory.exists()
        assert not list(filter(is_alive, ray_processes))
        assert not (output / "_manifest.json").exists()

    result = cli("submit", job_file)
    assert (result.returncode, result.stderr) == (3, f"1 row rejected: see {output}/_rejected\n")
    assert "kept from before" in result.stdout
    assert read_result_files(output) == read_result_files(tmp_path / "undisturbed")


@pytest.mark.slow
def test_sigterm_stops_training_cleanly(start_cli, short_tmpdir, tmp_path):
    treebank = str(write_file(tmp_path / "toy.conllu", format_conllu(make_toy_sentences(20))))
    job = {
        "kind": "train",
        "data": {"train": treebank, "dev": treebank},
        "output": {"path": "model"},
        "segmenter": {"members": 1, "epochs": 10_000, "patience": 10_000, "state_size": 8},
    }
    job_file = write_file(tmp_path / "job.yaml", json.dumps(job))
    process = start_cli("submit", job_file, env={"TMPDIR": short_tmpdir})
    assert any("epoch" in line for line in process.stderr)

    process.terminate()

    other_lines = [line for line in process.stderr if "epoch" not in line]
    assert process.wait() == 130
    assert all(line.startswith("Interrupted") for line in other_lines), other_lines
    assert not list(short_tmpdir.glob("cf*"))


# Runs a job on a 100 kB file system, then enlarges that and resumes the job.
FILL_DISK_THEN_RESUME = """
import pathlib, shutil, subprocess, sys
from corpusflow.errors import CorpusflowError
from tests.harness.jobs import make_job, run_locally
root = pathlib.Path(sys.argv[1])
subprocess.run(["mount", "-t", "tmpfs", "-o", "size=100k", "tmpfs", root / "disk"], check=True)
job = make_job(root / "a.txt", root / "disk/out", piece_bytes=20_000)
try:
    run_locally(job)
except CorpusflowError as error:
    print(error)
    print("Temporary files:", [path.name for path in root.glob("disk/out/_state/drafts/*")])
subprocess.run(["mount", "-o", "remount,size=100m", root / "disk"], check=True)
run_locally(job)
shutil.copytree(root / "disk/out", root / "out")
"""


def test_full_disk_is_reported_and_the_job_resumes(tmp_path):
    mount_namespace = ["unshare", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or subprocess.run([*mount_namespace, "true"]).returncode:
        pytest.skip("cannot mount a small file system")
    input_file = write_file(tmp_path / "a.txt", encode_text_lines(make_sentences(3000)))
    (tmp_path / "disk").mkdir()

    command = [*mount_namespace, sys.executable, "-c", FILL_DISK_THEN_RESUME, tmp_path]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)

    assert result.returncode == 0, result.stderr
    error_message, temp_files = result.stdout.splitlines()
    assert "No space left on device" in error_message
    assert "again" in error_message
    assert temp_files == "Temporary files: []"
    run_locally(make_job(input_file, tmp_path / "undisturbed", piece_bytes=20_000))
    assert read_result_files(tmp_path / "out") == read_result_files(tmp_path / "undisturbed")


def test_dry_run_describes_the_job_and_writes_nothing(cli, tmp_path):
    result = cli("submit", FAST_JOB, "--output", tmp_path / "out", "--dry-run")
    assert (result.returncode, result.stderr) == (0, "")
    assert "1 file" in result.stdout
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("arguments", "exit_status", "message"),
    [
        (["--set", "output.feilds=[pos]"], 2, "Did you mean `fields`?"),
        (["--set", "model=ja-fats"], 2, "ja-fast"),
        (["--set", "output.fields=[morphemes]"], 2, "cannot make `morphemes`"),
        (["--input", "nowhere/*.txt"], 2, "No input file matches"),
        (["--input", "ftp://me:hunter2@127.0.0.1/a.txt"], 2, "ftp://127.0.0.1/a.txt: use a path"),
        (["--input", CASES / "cp932.txt"], 1, "cp932.txt, line 1"),
        (["--output", CASES / "cp932.txt"], 2, "must be a directory"),
        (["--detach"], 2, "--detach needs --address"),
    ],
)
def test_invalid_job_is_refused_in_one_line_before_ray_is_imported(
    cli, directory_without_ray, arguments, exit_status, message
):
    result = cli("submit", FAST_JOB, "--output", "out", *ON_RAY, *arguments, cwd=directory_without_ray)
    assert result.returncode == exit_status
    assert message in result.stderr
    assert len(result.stderr.splitlines()) == 1
    assert not (directory_without_ray / "out").exists()


def test_shell_completes_commands(cli):
    env = {"_CORPUSFLOW_COMPLETE": "complete_bash", "COMP_WORDS": "corpusflow ex", "COMP_CWORD": "1"}
    assert cli(env=env).stdout.split() == ["export"]


def test_help_imports_no_heavy_library(cli):
    result = cli("--help", env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported_modules = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "typer" in imported_modules
    assert not imported_modules & {"ray", "torch", "numba", "pyarrow"}
