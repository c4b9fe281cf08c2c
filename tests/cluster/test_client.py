"""`submit --address`, against a head and worker nodes on this machine."""

import json
import math
import shutil

import pyarrow.parquet as pq
import pytest

from tests.harness.cluster import CLIENT_ENVIRONMENT, start_cluster
from tests.harness.jobs import (
    ROOT,
    encode_text_lines,
    make_job,
    make_sentences,
    replace_job,
    run_locally,
    write_file,
    write_job_file,
)
from tests.harness.processes import wait_until
from tests.harness.servers import Relay, run_server
from tests.harness.texts import format_conllu, make_toy_sentences

POLL_INTERVAL_SECONDS = 0.3


@pytest.fixture(scope="module")
def cluster():
    with start_cluster() as cluster:
        yield cluster


@pytest.fixture
def add_node(cluster):
    """A function that adds a worker node, which is killed after the test."""
    node_indices = []

    def add(*, cpus, gpus, env=None):
        node_indices.append(cluster.add_node(cpus, gpus, env))
        return node_indices[-1]

    yield add
    for node_index in node_indices:
        cluster.kill_node(node_index)


@pytest.fixture
def env(cluster):
    return CLIENT_ENVIRONMENT | {"RAY_ADDRESS": cluster.get_address()}


def wait_while_running(process, condition):
    wait_until(lambda: process.poll() is not None or condition(), interval_seconds=POLL_INTERVAL_SECONDS)
    assert process.poll() is None, process.communicate()


@pytest.mark.slow
def test_job_survives_the_loss_of_a_node_and_of_the_client_connection(
    cluster, add_node, start_cli, empty_bucket, unresponsive_url, tmp_path
):
    corpus = encode_text_lines(make_sentences(4000))
    empty_bucket.put_object("in/a.txt", corpus)
    local_resources = {
        "model": str(shutil.copytree(ROOT / "corpusflow/models/bundled/ja", tmp_path / "model")),
        "dictionary": str(write_file(tmp_path / "words.txt", "を読\n")),
    }
    local_job = make_job(write_file(tmp_path / "a.txt", corpus), tmp_path / "local")
    run_locally(replace_job(local_job, **local_resources))
    job = make_job(empty_bucket.get_uri("in"), empty_bucket.get_uri("out"), piece_bytes=4000)
    job_file = write_job_file(replace_job(job, **local_resources), tmp_path)
    leaving_node, staying_node = add_node(cpus=1, gpus=1), add_node(cpus=1, gpus=1)
    # --address must take precedence over both of Ray's variables.
    env = CLIENT_ENVIRONMENT | dict.fromkeys(["RAY_ADDRESS", "RAY_API_SERVER_ADDRESS"], unresponsive_url)

    def has_actors_on(*node_indices):
        return cluster.list_actors("Annotating") == [[node_index, 1] for node_index in node_indices]

    with run_server(Relay(int(cluster.get_address().rpartition(":")[2]))) as dashboard_relay:
        address = f"http://127.0.0.1:{dashboard_relay.server_address[1]}"
        process = start_cli("submit", job_file, "--address", address, env=env)
        assert process.stderr.readline().startswith("Submitted as corpusflow-")
        shutil.rmtree(local_resources["model"])
        wait_while_running(process, lambda: empty_bucket.read_objects("out/part-"))
        # Storage is paused, so that the job cannot end before the nodes have changed.
        empty_bucket.relay.pending_drops = math.inf
        wait_while_running(process, lambda: has_actors_on(leaving_node, staying_node))
        dashboard_relay.pending_drops = math.inf
        cluster.kill_node(leaving_node)
        joining_node = add_node(cpus=1, gpus=1)
        wait_while_running(
            process, lambda: has_actors_on(staying_node, joining_node) and dashboard_relay.drop_count
        )
        assert not empty_bucket.read_objects("out/_manifest")
        empty_bucket.relay.pending_drops = 0
        dashboard_relay.pending_drops = 0
        stdout, stderr = process.communicate(timeout=600)

    assert (process.returncode, stderr) == (0, "")
    assert "4,000 rows" in stdout.splitlines()[-1]
    assert "hunter2" not in stdout  # Part of the bucket's secret key.
    assert empty_bucket.read_output_table().to_pydict() == pq.read_table(tmp_path / "local").to_pydict()


@pytest.mark.slow
def test_detached_job_mixes_actors_grows_and_stops(cluster, add_node, cli, env, empty_bucket, tmp_path):
    empty_bucket.put_object("in/a.txt", encode_text_lines(make_sentences(1000)) * 400)
    job = make_job(empty_bucket.get_uri("in"), empty_bucket.get_uri("out"), model="ja", piece_bytes=50_000)
    job_file = write_job_file(replace_job(job, resources={"cpu_workers": 1}), tmp_path)
    first_node = add_node(cpus=2, gpus=1)

    job_id = cli("submit", job_file, "--detach", env=env).stdout.strip()
    assert job_id
    wait_until(
        lambda: cluster.list_actors("Annotating") == [[first_node, 0], [first_node, 1]],
        interval_seconds=POLL_INTERVAL_SECONDS,
    )
    second_node = add_node(cpus=1, gpus=1)
    wait_until(
        lambda: [second_node, 1] in cluster.list_actors("Annotating"), interval_seconds=POLL_INTERVAL_SECONDS
    )

    assert f"{job_id}  running  job.yaml\n" in cli("status", env=env).stdout
    assert cli("stop", job_id, env=env).stdout == f"Stopping {job_id}.\n"
    followed = cli("logs", job_id, "--follow", env=env)
    assert followed.returncode == 1
    assert "was stopped" in followed.stderr
    assert cli("status", job_id, env=env).stdout == f"{job_id}  stopped  job.yaml\n"


@pytest.fixture
def submit_refused_job(cli, env, tmp_path):
    """A function that submits a job on local paths, checks that it is refused, and returns the output."""

    def submit(*options, **env_overrides):
        job = make_job(write_file(tmp_path / "a.txt", "雪"), tmp_path / "out")
        result = cli("submit", write_job_file(job, tmp_path), *options, env=env | env_overrides)
        output = result.stdout + result.stderr
        assert result.returncode == 2, output
        assert "Traceback" not in output
        return output

    return submit


def test_wrong_token_is_refused(submit_refused_job):
    assert "refused the token" in submit_refused_job(RAY_AUTH_TOKEN="another")


def test_address_without_a_scheme_is_refused(submit_refused_job, unresponsive_url):
    address = unresponsive_url.removeprefix("http://")
    assert "not a dashboard's URL" in submit_refused_job(RAY_ADDRESS=address)


def test_files_over_the_upload_limit_are_refused(submit_refused_job, tmp_path):
    dictionary = tmp_path / "large.txt"
    with dictionary.open("wb") as file:
        file.truncate(101 << 20)
    output = submit_refused_job("--set", f"dictionary={dictionary}")
    assert f"{dictionary} (101.0 MiB)" in output
    assert "at most 100 MiB" in output


@pytest.mark.slow
def test_fixed_cluster_without_a_cpu_is_refused(submit_refused_job):
    assert "has no CPU" in submit_refused_job()


@pytest.mark.slow
def test_node_that_cannot_access_the_input_is_refused(submit_refused_job, add_node, tmp_path):
    add_node(cpus=1, gpus=0, env={"HIDDEN_DIRECTORY": str(tmp_path)})
    assert f"cannot access {tmp_path}/a.txt" in submit_refused_job()


@pytest.mark.slow
def test_node_with_another_version_is_refused(submit_refused_job, add_node, tmp_path):
    write_file(tmp_path / "old/corpusflow/__init__.py", "__version__ = '0.0.1'")
    add_node(cpus=1, gpus=0, env={"PYTHONPATH": str(tmp_path / "old")})
    assert "has corpusflow 0.0.1" in submit_refused_job()


@pytest.mark.slow
def test_four_members_with_two_workers_each_reserve_eight_gpus(cluster, add_node, cli, env, tmp_path):
    treebank = str(write_file(tmp_path / "toy.conllu", format_conllu(make_toy_sentences(20))))
    job = {
        "kind": "train",
        "data": {"train": treebank, "dev": treebank},
        "output": {"path": "model"},
        "segmenter": {"members": 4, "epochs": 1, "state_size": 8},
        "resources": {"workers_per_model": 2},
    }
    first_node, second_node = add_node(cpus=4, gpus=4), add_node(cpus=4, gpus=4)

    result = cli("submit", write_file(tmp_path / "job.yaml", json.dumps(job)), env=env)

    assert result.returncode == 0, result.stdout + result.stderr
    assert result.stdout.count("epoch 1/1") == 4
    assert cluster.list_actors("RayTrainWorker", None) == [[first_node, 1]] * 4 + [[second_node, 1]] * 4
