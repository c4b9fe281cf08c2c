"""Choose a job's executor from `resources.executor`, without importing Ray or torch to decide."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

import pynvml

from corpusflow.cluster.embedded import start_embedded_ray
from corpusflow.pipeline.executors.base import Executor
from corpusflow.pipeline.executors.local import LocalExecutor
from corpusflow.spec.annotate import Resources

RayContextFactory = Callable[[], AbstractContextManager[object]]
"""Returns a context in which Ray is running."""


def should_use_ray(resources: Resources, *, supports_gpu: bool, on_cluster: bool) -> bool:
    """Return whether a job runs on Ray rather than on local threads.

    Args:
        resources: The job's `resources`.
        supports_gpu: Whether one of the job's models can run on a GPU.
        on_cluster: Whether the job was submitted to a cluster's address.
    """
    if resources.executor != "auto":
        return resources.executor == "ray"
    if on_cluster or _is_ray_running():
        return True
    if not supports_gpu:
        return False
    if resources.gpus == "auto":
        return _has_visible_gpu()
    # If the requested GPUs do not exist, the Ray executor refuses the job and says how many there are.
    return resources.gpus > 0


@contextmanager
def start_executor(
    resources: Resources, *, supports_gpu: bool, on_cluster: bool, connect_to_ray: RayContextFactory | None
) -> Iterator[Executor]:
    """Provide the executor that `should_use_ray` selects.

    `connect_to_ray` is called only for the Ray executor, and only if Ray is not already running in this
    process. By default it starts an embedded Ray.
    """
    if not should_use_ray(resources, supports_gpu=supports_gpu, on_cluster=on_cluster):
        yield LocalExecutor(resources)
        return
    with nullcontext() if _is_ray_running() else (connect_to_ray or start_embedded_ray)():
        # Imported late: the environment of an embedded Ray must be set before Ray is imported.
        from corpusflow.pipeline.executors.ray_data import RayDataExecutor

        yield RayDataExecutor()


def _is_ray_running() -> bool:
    return "ray" in sys.modules and sys.modules["ray"].is_initialized()


def _has_visible_gpu() -> bool:
    """Ask the NVIDIA driver, as Ray does when it counts a node's GPUs."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1", "NoDevFiles"):  # The last is Slurm's.
        return False
    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError:  # No driver is installed.
        return False
    try:
        return pynvml.nvmlDeviceGetCount() > 0
    finally:
        pynvml.nvmlShutdown()
