"""Every use of a private, deprecated or undocumented Ray API.

`pyproject.toml` pins Ray to one minor release, and `tests/cluster/test_ray_compat.py` tests each function
here, so this is the module to review when upgrading Ray. Ray is imported inside the functions, because the
environment of an embedded Ray must be set before the first import.
"""

import json
import os
import signal
import site
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pyarrow as pa
    from ray.data import Dataset
    from ray.job_submission import JobSubmissionClient

EMBEDDED_ENVIRONMENT = {
    # Despite its name, this is what binds every listener to 127.0.0.1, on Linux too.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
    # Ray's C++ core also writes error-level messages to the terminal, including harmless ones.
    "RAY_BACKEND_LOG_LEVEL": "fatal",
    # Under `uv run`, Ray would copy the working directory and build an environment for each worker.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    # Saves one process per training run. An embedded node is never drained.
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",
}
"""Environment variables that keep Ray on loopback and silent. Ray reads them when it is imported."""

_ADDRESS_VARIABLES = ("RAY_API_SERVER_ADDRESS", "RAY_ADDRESS")
_GCS_TIMEOUT_SECONDS = 60


def init_embedded_ray(*, temp_directory: str, object_store_bytes: int | None) -> None:
    """Start a single-node Ray that keeps all its files in `temp_directory`.

    Args:
        temp_directory: An existing private directory. It is also the `HOME` of Ray's daemons.
        object_store_bytes: The size of the object store, or None for Ray's default.
    """
    import ray

    user_home = str(Path.home())
    with use_private_home(temp_directory), keep_sigterm_handler():
        ray.init(
            address="local",
            include_dashboard=False,
            log_to_driver=False,
            object_store_memory=object_store_bytes,
            runtime_env={"env_vars": {"HOME": user_home}},
            _temp_dir=temp_directory,
        )


@contextmanager
def use_private_home(directory: str) -> Iterator[None]:
    """Set `HOME` to `directory` for a Ray head that is started in this context.

    A head queries the cloud providers' metadata addresses unless its home contains a cluster file.
    """
    Path(directory, "ray_bootstrap_config.yaml").write_text("{}\n")
    user_home = str(Path.home())
    # Packages installed with `pip install --user` are also located through `HOME`.
    os.environ.setdefault("PYTHONUSERBASE", site.getuserbase())
    os.environ["HOME"] = directory
    try:
        yield
    finally:
        os.environ["HOME"] = user_home


@contextmanager
def keep_sigterm_handler() -> Iterator[None]:
    """Prevent a `ray.init` in this context from replacing the process's SIGTERM handler.

    Ray installs two: one in Python that exits at once, and one in C++ that prints a native stack trace.
    """
    from ray._private import utils

    handler = signal.getsignal(signal.SIGTERM)
    try:
        with _disable_function(utils, "set_sigterm_handler"):
            yield
    finally:
        # Only the main thread may set a handler.
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)


@contextmanager
def suppress_console_logs() -> Iterator[None]:
    """Keep the messages of an embedded Ray off the terminal. Failures are still raised as exceptions."""
    from ray._private import log, worker

    # A log level would not last, because Ray Data and Ray Train each reconfigure their loggers. The message
    # about a dead worker is printed without a logger.
    with _disable_function(log.PlainRayHandler, "emit"), _disable_function(worker, "print_to_stdstream"):
        yield


@contextmanager
def _disable_function(owner: object, name: str) -> Iterator[None]:
    original = getattr(owner, name)
    setattr(owner, name, lambda *args, **kwargs: None)
    try:
        yield
    finally:
        setattr(owner, name, original)


def has_autoscaler() -> bool:
    """Return whether a node provider (`ray up`, KubeRay) manages the cluster, so that it may add nodes."""
    # Autoscaler v2 requires a cloud instance ID on every node.
    if any(node.instance_id for node in _get_cluster_status().cluster_resource_state.node_states):
        return True
    # Autoscaler v1 reports its node types. Without a provider, it names each type `node_<node ID>`.
    node_types = _get_v1_status().get("autoscaler_report", {}).get("active_nodes", {})
    return any(not node_type.startswith("node_") for node_type in node_types)


def list_infeasible_requests() -> list[dict[str, float]]:
    """Return the pending resource requests for which autoscaler v2 can add no node. v1 reports none."""
    requests = _get_cluster_status().autoscaling_state.infeasible_resource_requests
    return [dict(request.resources_bundle) for request in requests]


def list_unserved_requests() -> list[dict[str, float]]:
    """Return the resource requests that autoscaler v1 has seen, if it is starting no node. v2 reports none.

    The list is also non-empty for a moment between the launch of a node and its first appearance.
    """
    status = _get_v1_status()
    report = status.get("autoscaler_report")
    if not report or report["pending_nodes"] or report["pending_launches"]:
        return []
    return [request for request, _ in status["load_metrics_report"]["resource_demand"]]


def _get_v1_status() -> dict[str, Any]:
    from ray._private.ray_constants import DEBUG_AUTOSCALING_STATUS
    from ray.experimental.internal_kv import _internal_kv_get

    return json.loads(_internal_kv_get(DEBUG_AUTOSCALING_STATUS) or "{}")


def _get_cluster_status() -> Any:
    from ray.core.generated.autoscaler_pb2 import GetClusterStatusReply  # type: ignore[attr-defined]
    from ray.experimental.internal_kv import internal_kv_get_gcs_client

    reply = internal_kv_get_gcs_client().get_cluster_status(timeout_s=_GCS_TIMEOUT_SECONDS)
    return GetClusterStatusReply.FromString(reply)


def create_job_client(address: str) -> "JobSubmissionClient":
    """Connect to the dashboard at `address`. Ray's own client prefers two environment variables to it."""
    from ray.job_submission import JobSubmissionClient

    overrides = {name: os.environ.pop(name) for name in _ADDRESS_VARIABLES if name in os.environ}
    try:
        return JobSubmissionClient(address)
    finally:
        os.environ.update(overrides)


def get_max_upload_bytes() -> int:
    """Return the size of the largest request that a dashboard accepts, and so of a job's `working_dir`."""
    from ray._private.ray_constants import DASHBOARD_CLIENT_MAX_SIZE

    return DASHBOARD_CLIENT_MAX_SIZE


def create_dataset(blocks: list["pa.Table"]) -> "Dataset":
    """Return a dataset with one block per table.

    The public `from_arrow` runs a task for each block, which needs a free CPU before the job has started.
    """
    import ray.data

    return ray.data.from_blocks(blocks)


def map_rows(
    dataset: "Dataset",
    function: Callable[..., Any],
    *,
    max_retries: int,
    get_gpu_fraction: Callable[[], float] | None = None,
    **options: Any,
) -> "Dataset":
    """Apply `function` to each row of `dataset`, passed as a one-row Arrow table.

    Ray 2.61 deprecates the arguments that limit retries and that vary resources between actors, and has no
    replacement for them.

    Args:
        dataset: The input rows.
        function: A function, which runs in tasks, or a callable class, which runs in actors.
        max_retries: How often a row is retried, and an actor restarted, after its process dies. Ray's
            default is unlimited.
        get_gpu_fraction: Called once per new actor, to get its `num_gpus`.
        **options: Other arguments of `Dataset.map_batches`.
    """
    if isinstance(function, type):
        options.update(max_task_retries=max_retries, max_restarts=max_retries)
    else:
        options.update(max_retries=max_retries)
    if get_gpu_fraction:
        options.update(ray_remote_args_fn=lambda: {"num_gpus": get_gpu_fraction()})
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "`ray_remote_args(_fn)?` is deprecated")
        return dataset.map_batches(function, batch_size=1, batch_format="pyarrow", **options)


def get_data_parallel_trainer_class() -> type:
    """Return the base class of `TorchTrainer`, which starts no process group and so opens no port."""
    from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

    return DataParallelTrainer
