"""Each private Ray API that corpusflow uses still behaves as `ray_compat` assumes.

Other files test the rest against real clusters: test_autoscaling.py the autoscaler's state, test_client.py
`create_job_client` and the upload limit, and cli/test_submit.py the embedded Ray's sockets and signals.
"""

import logging
import os
import re
import signal
import warnings
from pathlib import Path

import pyarrow as pa
import pytest
import ray

from corpusflow.cluster import ray_compat
from tests.harness.jobs import ROOT


def test_no_other_module_imports_a_private_ray_api():
    private_api = re.compile(r"\bray\.(\w+\.)*(_\w+|v2|experimental|core)\b|ray_remote_args|\b_temp_dir\b")
    users = [file.name for file in ROOT.glob("corpusflow/**/*.py") if private_api.search(file.read_text())]
    assert users == ["ray_compat.py"]


@pytest.mark.usefixtures("ray_cluster")
def test_embedded_workers_have_the_users_home():
    assert ray.get(ray.remote(lambda: os.environ["HOME"]).remote()) == str(Path.home())


def test_private_home_holds_a_cluster_file_and_is_restored(tmp_path):
    user_home = Path.home()
    with ray_compat.use_private_home(str(tmp_path)):
        assert Path("~/ray_bootstrap_config.yaml").expanduser().read_text() == "{}\n"
    assert Path.home() == user_home


def test_ray_cannot_replace_the_sigterm_handler():
    handler = signal.getsignal(signal.SIGTERM)
    with ray_compat.keep_sigterm_handler():
        ray._private.utils.set_sigterm_handler(lambda *_: None)
        assert signal.getsignal(signal.SIGTERM) is handler


def test_console_logs_are_suppressed(capfd):
    with ray_compat.suppress_console_logs():
        logging.getLogger("ray").error("from a logger")
        ray._private.worker.print_to_stdstream({"lines": ["from a worker"], "pid": "raylet"}, False)
    assert capfd.readouterr() == ("", "")


@pytest.mark.usefixtures("ray_cluster")
def test_embedded_ray_has_no_autoscaler():
    assert not ray_compat.has_autoscaler()
    assert ray_compat.list_infeasible_requests() == []


@pytest.mark.usefixtures("ray_cluster")
def test_map_rows_passes_single_rows_and_asks_for_each_actors_gpus():
    class CountRows:
        def __call__(self, block):
            return pa.table({"row_count": [block.num_rows]})

    gpu_requests = []

    def get_gpu_fraction():
        gpu_requests.append(0)
        return 0

    dataset = ray_compat.create_dataset([pa.table({"value": [1, 2]}), pa.table({"value": [3]})])
    assert dataset.num_blocks() == 2
    with warnings.catch_warnings(record=True, action="always") as caught_warnings:
        dataset = ray_compat.map_rows(
            dataset,
            CountRows,
            max_retries=1,
            get_gpu_fraction=get_gpu_fraction,
            compute=ray.data.ActorPoolStrategy(size=1),
        )
    assert not caught_warnings
    assert dataset.take_all() == [{"row_count": 1}] * 3
    assert gpu_requests


def test_data_parallel_trainer_is_the_base_of_torch_trainer():
    from ray.train.torch import TorchTrainer

    assert TorchTrainer.__base__ is ray_compat.get_data_parallel_trainer_class()
