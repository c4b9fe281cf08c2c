"""Options, environment and fixtures shared by all tests."""

import os
import subprocess

import pytest
import torch
from hypothesis import HealthCheck, settings

from corpusflow.cluster.embedded import set_loopback_environment, start_embedded_ray
from tests.harness import processes
from tests.harness.servers import Relay, run_server

set_loopback_environment()
# Otherwise the AWS SDK would query the cloud metadata address for a region, and `datasets` its hub.
os.environ.update(AWS_EC2_METADATA_DISABLED="true", HF_HUB_OFFLINE="1")

torch.set_num_threads(1)  # The tests' networks are too small to benefit from threads.
if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="Also run the tests that take minutes.")
    parser.addoption("--kills", type=int, default=3, help="The number of kills in the random kill test.")


def pytest_collection_modifyitems(items):
    # The training tests take longest. If they ran last, one pytest worker would be idle meanwhile.
    items.sort(key=lambda item: item.path.parent.name != "training")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("no GPU")
    if item.get_closest_marker("slow") and not item.config.getoption("--slow"):
        pytest.skip("needs --slow")


@pytest.fixture(scope="session")
def ray_cluster():
    """One embedded Ray, shared by every test that runs a job in this process."""
    with start_embedded_ray():
        yield


@pytest.fixture(scope="session")
def cli():
    """A function that runs `corpusflow` to completion. The output is text, unless `stdin` is bytes."""

    def run_command(*arguments, stdin=None, cwd=None, env=None, timeout=600):
        is_text = not isinstance(stdin, bytes)
        command = ("-m", "corpusflow", *arguments)
        with processes.PythonProcess(*command, cwd=cwd, env=env, text=is_text) as process:
            try:
                stdout, stderr = process.communicate(stdin, timeout)
            finally:
                process.kill_process_tree()
        return subprocess.CompletedProcess(arguments, process.returncode, stdout, stderr)

    return run_command


@pytest.fixture
def start_python():
    """A function that starts a `PythonProcess`, whose process tree is killed after the test."""
    started_processes = []

    def start_process(*arguments, **options):
        started_processes.append(processes.PythonProcess(*arguments, **options))
        return started_processes[-1]

    yield start_process
    for process in started_processes:
        process.kill_process_tree()


@pytest.fixture
def start_cli(start_python):
    """A function that starts `corpusflow` without waiting for it."""
    return lambda *arguments, **options: start_python("-m", "corpusflow", *arguments, **options)


@pytest.fixture(scope="session")
def watch_sockets():
    """The function `processes.watch_sockets`."""
    return processes.watch_sockets


@pytest.fixture(scope="session")
def s3_port():
    """The port of an S3 server on loopback."""
    from tests.harness.s3 import run_s3_server

    with run_s3_server() as port:
        yield port


@pytest.fixture
def empty_bucket(s3_port):
    """A new bucket, which jobs reach through a relay that the test can take down."""
    from tests.harness.s3 import Bucket

    with run_server(Relay(s3_port)) as relay:
        yield Bucket(s3_port, relay)
