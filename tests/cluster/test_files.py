"""The example files for `ray up` and KubeRay."""

import re
import shlex

import pytest
import ray
import yaml
from ray.autoscaler._private.util import prepare_config, validate_config

from corpusflow.spec.loading import load_job
from tests.harness.jobs import (
    ROOT,
    encode_text_lines,
    make_job,
    make_sentences,
    replace_job,
    write_file,
    write_job_file,
)


@pytest.fixture(scope="module")
def cluster_config():
    return prepare_config(yaml.safe_load((ROOT / "cluster.yaml").read_bytes()))


@pytest.fixture(scope="module")
def kubernetes_objects():
    documents = yaml.safe_load_all((ROOT / "jobs/kubernetes/rayjob.yaml").read_bytes())
    return {document["kind"]: document for document in documents}


def test_cluster_file_matches_rays_schema_and_exposes_no_public_port(cluster_config):
    validate_config(cluster_config)
    assert cluster_config["provider"]["use_internal_ips"]
    assert "0.0.0.0" not in str(cluster_config)
    assert f":{ray.__version__}-" in cluster_config["docker"]["image"]


def test_every_node_type_has_a_security_group_an_instance_profile_and_an_image(cluster_config):
    for node_type in cluster_config["available_node_types"].values():
        assert {"SecurityGroupIds", "IamInstanceProfile", "ImageId"} <= node_type["node_config"].keys()


def test_nodes_install_the_pinned_torch_whose_cuda_version_the_file_names(cluster_config):
    [install_command] = cluster_config["setup_commands"]
    [remote_path] = re.findall(r"--constraint (\S+)", install_command)
    constraints = (ROOT / cluster_config["file_mounts"][remote_path]).read_text()
    [cuda_version] = re.findall(r"cuda-toolkit==(\d+)", constraints)
    assert f"CUDA {cuda_version}" in (ROOT / "cluster.yaml").read_text()


def test_rayjob_holds_a_valid_job_file(kubernetes_objects, tmp_path):
    job_text = kubernetes_objects["ConfigMap"]["data"]["job.yaml"]
    assert load_job(write_file(tmp_path / "job.yaml", job_text)).model == "ja"


def test_rayjob_entrypoint_succeeds_when_rows_are_rejected(kubernetes_objects, cli, tmp_path):
    input_file = write_file(tmp_path / "a.txt", encode_text_lines(make_sentences(50)) + b"\xff")
    job = make_job(input_file, tmp_path / "out", model="none", fields=["tokens"])
    job_file = write_job_file(replace_job(job, resources={"executor": "local"}), tmp_path)
    entrypoint = kubernetes_objects["RayJob"]["spec"]["entrypoint"].replace("/job/job.yaml", str(job_file))

    result = cli(*shlex.split(entrypoint.removeprefix("python -m corpusflow ")))

    assert result.returncode == 0, result.stderr
    assert "1 row rejected" in result.stderr


def test_every_rayjob_pod_can_receive_credentials(kubernetes_objects):
    cluster_spec = kubernetes_objects["RayJob"]["spec"]["rayClusterSpec"]
    for group in [cluster_spec["headGroupSpec"], *cluster_spec["workerGroupSpecs"]]:
        pod = group["template"]["spec"]
        assert pod["serviceAccountName"] == kubernetes_objects["ServiceAccount"]["metadata"]["name"]
        assert all("secretRef" in container["envFrom"][0] for container in pod["containers"])
