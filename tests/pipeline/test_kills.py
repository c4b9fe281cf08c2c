"""A job whose processes are killed ends with the output of an uninterrupted run, on either executor."""

import gzip
import itertools
import os
import random
import signal
import time

import pytest

from corpusflow.cluster.ray_compat import use_private_home
from tests.harness.jobs import (
    encode_text_lines,
    get_part_mtimes,
    list_parts,
    make_job,
    make_sentences,
    read_result_files,
    replace_job,
    run_locally,
    write_file,
    write_job_file,
)
from tests.harness.processes import find_actor_processes, get_process_tree, kill_all, wait_until

MAX_PARTS_BETWEEN_KILLS = 30
PROCESS_TIMEOUT_SECONDS = 240

# It waits at the end of the input until its standard input is closed, so it cannot finish before a kill.
RAY_DRIVER = """
import pathlib, sys, ray
from corpusflow.pipeline.job import run
from corpusflow.spec.loading import load_job

def wait_at_end(progress):
    if progress.done_bytes == progress.total_bytes:
        sys.stdin.read()

ray.init(sys.argv[1], log_to_driver=False, logging_level="ERROR")
run(load_job(pathlib.Path(sys.argv[2])), wait_at_end)
"""

# The command line, in which a worker thread signals the process before its Nth write to the output.
SIGNALLED_COMMAND = """
import itertools, os, sys
from corpusflow.cli.main import main
from corpusflow.pipeline.output_directory import OutputDirectory

signal_number, write_count = int(sys.argv.pop(1)), int(sys.argv.pop(1))
original_write, write_counter = OutputDirectory.write, itertools.count()

def signal_and_write(*arguments):
    if next(write_counter) == write_count:
        os.kill(os.getpid(), signal_number)
    original_write(*arguments)

OutputDirectory.write = signal_and_write
main()
"""


class MultiNodeCluster:
    """A Ray head without CPUs, and two worker nodes with one each."""

    def __init__(self, home_directory):
        from ray.cluster_utils import Cluster

        self._node_options = {"object_store_memory": 100 << 20, "node_ip_address": "127.0.0.1"}
        # By default a dead node is detected only after half a minute.
        health_checks = {
            "health_check_initial_delay_ms": 0,
            "health_check_period_ms": 500,
            "health_check_failure_threshold": 4,
        }
        head_options = {"num_cpus": 0, "include_dashboard": False, "_system_config": health_checks}
        with use_private_home(str(home_directory)):
            self.cluster = Cluster(initialize_head=True, head_node_args=head_options | self._node_options)
        self.nodes = []
        self.add_node()
        self.add_node()

    def add_node(self):
        self.nodes.append(self.cluster.add_node(wait=False, num_cpus=1, **self._node_options))

    def list_processes(self, node):
        return get_process_tree(node.all_processes["raylet"][0].process.pid)

    def list_actors(self):
        return find_actor_processes(process for node in self.nodes for process in self.list_processes(node))

    def kill_node(self, node):
        kill_all(self.list_processes(node))
        self.nodes.remove(node)


@pytest.fixture
def multi_node_cluster(tmp_path_factory, monkeypatch):
    from ray.experimental import internal_kv

    # A Cluster replaces and then clears this state, which the session's embedded Ray needs afterwards.
    for name in ("global_gcs_client", "_initialized"):
        monkeypatch.setattr(internal_kv, name, getattr(internal_kv, name))
    cluster = MultiNodeCluster(tmp_path_factory.mktemp("home"))
    yield cluster
    cluster.cluster.shutdown()


@pytest.fixture
def kill_count(pytestconfig):
    return pytestconfig.getoption("kills")


@pytest.fixture
def job(tmp_path, kill_count):
    """A job on a ranged file and a stream, whose uninterrupted output is in `reference`."""
    content = encode_text_lines(make_sentences(20 * MAX_PARTS_BETWEEN_KILLS * (kill_count + 1))) + b"\xff\n"
    write_file(tmp_path / "in/a.txt", content)
    write_file(tmp_path / "in/b.txt.gz", gzip.compress(content))
    run_locally(make_job(tmp_path / "in", tmp_path / "reference", piece_bytes=3000))
    return make_job(tmp_path / "in", tmp_path / "out", piece_bytes=3000)


def assert_output_matches_reference(tmp_path, kept_mtimes):
    assert read_result_files(tmp_path / "out") == read_result_files(tmp_path / "reference")
    assert kept_mtimes
    assert kept_mtimes.items() <= get_part_mtimes(tmp_path / "out").items()
    assert not list(tmp_path.glob("out/_state/drafts/*"))


def test_local_job_survives_sigint_sigterm_and_sigkill(job, kill_count, start_python, tmp_path):
    job = replace_job(job, resources={"executor": "local", "workers": 3})
    job_file, generator = write_job_file(job, tmp_path), random.Random(4)
    signals = itertools.cycle([signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
    for signal_number in itertools.islice(signals, kill_count):
        write_count = generator.randint(10, 2 * MAX_PARTS_BETWEEN_KILLS)
        process = start_python("-c", SIGNALLED_COMMAND, int(signal_number), write_count, "submit", job_file)
        _, stderr = process.communicate(timeout=PROCESS_TIMEOUT_SECONDS)
        if signal_number == signal.SIGKILL:
            assert process.returncode == -signal.SIGKILL
        else:
            assert process.returncode == 130
            assert stderr == "Interrupted. Submit again to resume: committed parts are kept.\n"
        assert not (tmp_path / "out/_manifest.json").exists()

    kept_mtimes = get_part_mtimes(tmp_path / "out")
    assert run_locally(job).kept_parts == len(kept_mtimes)
    assert_output_matches_reference(tmp_path, kept_mtimes)


def test_ray_job_survives_killed_actors_drivers_and_nodes(
    job, kill_count, multi_node_cluster, start_python, tmp_path
):
    cluster, generator = multi_node_cluster, random.Random(4)
    output_directory, log_file = tmp_path / "out", tmp_path / "log"
    job_file, part_count = write_job_file(job, tmp_path), len(list_parts(tmp_path / "reference"))
    ray_environment = {name: value for name, value in os.environ.items() if name.startswith("RAY_")}

    def start_driver():
        with log_file.open("a") as log:
            arguments = ("-c", RAY_DRIVER, cluster.cluster.address, job_file)
            return start_python(*arguments, env=ray_environment, stdout=log, stderr=log)

    def wait_for_parts(driver, count):
        wait_until(lambda: len(list_parts(output_directory)) >= count or driver.poll() is not None)

    driver, kept_mtimes = start_driver(), {}
    targets = itertools.islice(itertools.cycle(["actor", "driver", "node"]), kill_count)
    for kill_number, target in enumerate(targets, 1):
        new_part_count = generator.randint(5, MAX_PARTS_BETWEEN_KILLS)
        wait_for_parts(driver, min(len(list_parts(output_directory)) + new_part_count, part_count))
        time.sleep(generator.uniform(0, 0.02))  # Varies the step of the commit that the kill interrupts.
        assert driver.poll() is None, log_file.read_text()
        assert not (output_directory / "_manifest.json").exists()
        if target == "actor":
            kill_all([generator.choice(wait_until(cluster.list_actors))])
        elif target == "node":
            cluster.kill_node(generator.choice(cluster.nodes))
            if kill_number + 3 <= kill_count:  # The last node to be killed is not replaced.
                cluster.add_node()
        else:
            driver.kill_process_tree()
            wait_until(lambda: not cluster.list_actors())
            kept_mtimes, driver = get_part_mtimes(output_directory), start_driver()

    driver.communicate(timeout=PROCESS_TIMEOUT_SECONDS)
    assert driver.returncode == 0, log_file.read_text()
    assert_output_matches_reference(tmp_path, kept_mtimes)
