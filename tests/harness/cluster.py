"""A real Ray head and worker nodes on this machine, with simulated GPUs.

The cluster lives in a child process, because the test process may be connected to another Ray. Run as a
program, this module is that child: it reads one JSON method call per line, and prints each result.
"""

import json
import os
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest import mock

from corpusflow.cluster.embedded import set_loopback_environment
from corpusflow.cluster.ray_compat import use_private_home
from tests.harness.processes import PythonProcess, kill_all

CLIENT_ENVIRONMENT = {"RAY_AUTH_TOKEN": "a-token-for-these-tests", "RAY_USAGE_STATS_ENABLED": "0"}

_OBJECT_STORE_BYTES = 10**8
# Any other Ray on this machine would hold the agent's default port.
_NODE_OPTIONS = {"object_store_memory": _OBJECT_STORE_BYTES, "dashboard_agent_listen_port": 0}
# The node ID that FakeMultiNodeProvider expects the head to have.
_HEAD_NODE_ID = "f" * 51 + "0" * 5
_RESULT_PREFIX = "= "


class FixedCluster:
    """A head with no CPU, to which the test adds worker nodes."""

    def __init__(self, directory, **head_options):
        from ray.cluster_utils import Cluster

        head_options |= {"num_cpus": 0, "include_dashboard": True, "dashboard_port": 0}
        # Nodes that share a runtime environment directory delete each other's files.
        head_options["runtime_env_dir_name"] = "head"
        with use_private_home(directory):
            self._cluster = Cluster(initialize_head=True, head_node_args=head_options | _NODE_OPTIONS)
        self._nodes = []

    def get_address(self):
        """Return the URL of the dashboard."""
        return f"http://{self._cluster.head_node.webui_url}"

    def add_node(self, cpus, gpus, env=None):
        """Start a worker node whose processes inherit `env`, and return its index."""
        node_index = len(self._nodes)
        with mock.patch.dict(os.environ, env or {}):
            node = self._cluster.add_node(
                num_cpus=cpus, num_gpus=gpus, runtime_env_dir_name=f"node{node_index}", **_NODE_OPTIONS
            )
        self._nodes.append(node)
        return node_index

    def kill_node(self, node_index):
        """Kill a worker node, unless it is already dead."""
        if self._nodes[node_index] in self._cluster.worker_nodes:
            self._cluster.remove_node(self._nodes[node_index], allow_graceful=False)

    def list_actors(self, class_name, state="ALIVE"):
        """Return [node index, GPU count] for each actor in `state` whose class name contains `class_name`."""
        from ray.util.state import list_actors

        node_indices = {node.node_id: index for index, node in enumerate(self._nodes)}
        filters = [("state", "=", state)] if state else None
        return sorted(
            [node_indices[actor.node_id], _get_gpu_count(actor.required_resources)]
            for actor in list_actors(self.get_address(), filters=filters, detail=True, limit=1000)
            if class_name in actor.class_name
        )

    def list_worker_gpu_counts(self):
        """Return the GPU count of each live worker node."""
        nodes = self._cluster.head_node.get_gcs_client().get_all_node_info().values()
        workers = [node for node in nodes if node.state == node.ALIVE and not node.is_head_node]
        return [_get_gpu_count(node.resources_total) for node in workers]


def _get_gpu_count(resources):
    # In a placement group, a resource's name has a suffix.
    return max((count for name, count in resources.items() if name.startswith("GPU")), default=0)


class AutoscalingCluster(FixedCluster):
    """A head with no CPU, and Ray's real autoscaler, whose provider starts worker nodes on this machine."""

    def __init__(self, directory, autoscaler_version):
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self._gcs_port = listener.getsockname()[1]
        self._config_file = Path(directory, "autoscaling.json")
        self.allow_worker(gpu_count=None)
        os.environ.update(
            AUTOSCALER_UPDATE_INTERVAL_S="1",
            RAY_FAKE_CLUSTER="1",
            RAY_OVERRIDE_NODE_ID_FOR_TESTING=_HEAD_NODE_ID,
        )
        if autoscaler_version == "v2":
            os.environ.update(RAY_enable_autoscaler_v2="1", RAY_CLOUD_INSTANCE_ID=_HEAD_NODE_ID)
        super().__init__(directory, autoscaling_config=str(self._config_file), gcs_server_port=self._gcs_port)

    def allow_worker(self, gpu_count):
        """Allow one worker, with `gpu_count` GPUs (0 or 1), or none. The autoscaler removes any other."""
        node_types = {"ray.head.default": {"resources": {"CPU": 0}, "node_config": {}, "max_workers": 0}}
        for gpus in (0, 1):
            node_types[f"gpus{gpus}"] = {
                "resources": {"CPU": 1, "GPU": gpus, "object_store_memory": _OBJECT_STORE_BYTES},
                "node_config": {},
                "min_workers": 0,
                "max_workers": 1 if gpus == gpu_count else 0,
            }
        config = {
            "cluster_name": "test",
            "max_workers": 1,
            "idle_timeout_minutes": 5,
            "upscaling_speed": 1.0,
            "provider": {
                "type": "external",
                "module": "ray.autoscaler._private.fake_multi_node.node_provider.FakeMultiNodeProvider",
                "gcs_address": f"127.0.0.1:{self._gcs_port}",
                "head_node_id": _HEAD_NODE_ID,
                "use_node_id_as_ip": True,
                "disable_node_updaters": True,
                "disable_launch_config_check": True,
                "launch_multiple": True,
            },
            "head_node_type": "ray.head.default",
            "available_node_types": node_types,
            "auth": {},
            "file_mounts": {},
            "cluster_synced_files": [],
            "initialization_commands": [],
            "setup_commands": [],
            "head_setup_commands": [],
            "worker_setup_commands": [],
            "head_start_ray_commands": [],
            "worker_start_ray_commands": [],
        }
        # The autoscaler rereads the file on every update, so it is replaced atomically.
        temp_file = self._config_file.with_suffix(".tmp")
        temp_file.write_text(json.dumps(config))
        temp_file.replace(self._config_file)


class _ClusterProxy:
    """Forwards method calls to the cluster object in the child process."""

    def __init__(self, process):
        self._process = process

    def __getattr__(self, method_name):
        def call_method(*arguments):
            print(json.dumps([method_name, arguments]), file=self._process.stdin, flush=True)
            other_lines = []
            for line in self._process.stdout:
                if line.startswith(_RESULT_PREFIX):
                    return json.loads(line.removeprefix(_RESULT_PREFIX))
                other_lines.append(line)
            raise RuntimeError(f"The cluster exited with {self._process.wait()}: {''.join(other_lines)}")

        return call_method


@contextmanager
def start_cluster(autoscaler_version=None):
    """Provide a proxy for a `FixedCluster`, or with "v1" or "v2", for an `AutoscalingCluster`."""
    process = PythonProcess(
        "-m",
        __name__,
        *filter(None, [autoscaler_version]),
        cwd=Path(__file__).parents[2],
        env=CLIENT_ENVIRONMENT,
        stderr=subprocess.DEVNULL,
    )
    try:
        yield _ClusterProxy(process)
    finally:
        # The child itself exits when its input closes, and removes the cluster's directory.
        descendants = process.get_process_tree()[1:]
        kill_all(descendants)
        with suppress(subprocess.TimeoutExpired):
            process.communicate(timeout=30)
        process.kill_process_tree()


def _serve_calls(arguments):
    set_loopback_environment()
    # A job's entrypoint is `python`.
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    # Detect a dead node in seconds, and start no worker process that a test does not use.
    os.environ.update(RAY_health_check_period_ms="1000", RAY_enable_worker_prestart="0")
    with tempfile.TemporaryDirectory(prefix="cf", dir="/tmp", ignore_cleanup_errors=True) as directory:
        os.environ["RAY_TMPDIR"] = directory
        cluster = AutoscalingCluster(directory, *arguments) if arguments else FixedCluster(directory)
        for line in sys.stdin:
            method_name, method_arguments = json.loads(line)
            result = getattr(cluster, method_name)(*method_arguments)
            print(_RESULT_PREFIX + json.dumps(result), flush=True)


if __name__ == "__main__":
    sys.stderr = sys.stdout  # So that the proxy can report a traceback.
    _serve_calls(sys.argv[1:])
