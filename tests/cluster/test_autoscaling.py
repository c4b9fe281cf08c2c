"""Jobs on a cluster that scales from zero, with Ray's real autoscaler."""

import pytest
import torch

from corpusflow.spec.loading import load_job
from tests.harness.cluster import CLIENT_ENVIRONMENT, start_cluster
from tests.harness.jobs import ROOT, read_result_files, run_locally
from tests.harness.processes import wait_until

MAIN_JOB = ROOT / "jobs/segment_ja.yaml"
GPU_FALLBACK_WARNING = "A worker ran on the CPU, because torch cannot use its GPU"


@pytest.fixture(scope="module")
def cluster():
    with start_cluster("v2") as cluster:
        yield cluster


@pytest.fixture(scope="module")
def expected_files(tmp_path_factory):
    output = tmp_path_factory.mktemp("local")
    run_locally(load_job(MAIN_JOB, (), str(output), ()))
    return read_result_files(output)


@pytest.fixture
def submit_from_zero(cli, unresponsive_url, tmp_path):
    """Submit the main job once the cluster has no worker, and can add only one with `gpu_count` GPUs."""

    def submit(cluster, gpu_count, *options):
        cluster.allow_worker(None)
        wait_until(lambda: not cluster.list_worker_gpu_counts(), interval_seconds=0.5)
        cluster.allow_worker(gpu_count)
        options += ("--output", tmp_path / "out", "--address", cluster.get_address())
        # --address must take precedence over both of Ray's variables.
        other_addresses = dict.fromkeys(["RAY_ADDRESS", "RAY_API_SERVER_ADDRESS"], unresponsive_url)
        return cli("submit", MAIN_JOB, *options, env=CLIENT_ENVIRONMENT | other_addresses)

    return submit


@pytest.mark.slow
def test_gpus_that_the_autoscaler_cannot_add_are_refused(cluster, submit_from_zero):
    result = submit_from_zero(cluster, 0, "--set", "resources.gpus=1")
    assert result.returncode == 2
    assert "`resources.gpus` is 1, but the cluster can have no more than 0" in result.stdout
    assert not cluster.list_worker_gpu_counts()


@pytest.mark.slow
def test_main_job_runs_on_cpus_if_no_node_type_has_a_gpu(cluster, submit_from_zero, expected_files, tmp_path):
    result = submit_from_zero(cluster, 0)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "cannot add a node with a GPU" in result.stdout
    assert cluster.list_worker_gpu_counts() == [0]
    assert read_result_files(tmp_path / "out") == expected_files


def test_main_job_starts_a_gpu_node_and_reports_a_cpu_fallback(
    cluster, submit_from_zero, expected_files, tmp_path
):
    result = submit_from_zero(cluster, 1)
    assert result.returncode == 0, result.stdout + result.stderr
    assert cluster.list_worker_gpu_counts() == [1]
    # Once in the log, and once in the summary.
    assert result.stdout.count(GPU_FALLBACK_WARNING) == (0 if torch.cuda.is_available() else 2)
    assert read_result_files(tmp_path / "out") == expected_files


@pytest.mark.slow
@pytest.mark.parametrize("gpu_count", [0, 1])
def test_main_job_runs_with_autoscaler_v1(submit_from_zero, expected_files, tmp_path, gpu_count):
    with start_cluster("v1") as cluster:
        result = submit_from_zero(cluster, gpu_count)
        assert cluster.list_worker_gpu_counts() == [gpu_count]
    assert ("cannot add a node with a GPU" in result.stdout) == (gpu_count == 0)
    assert result.returncode == 0, result.stdout + result.stderr
    assert read_result_files(tmp_path / "out") == expected_files
