"""Find out how many CPUs and GPUs a job can have on the running Ray cluster."""

import functools
import logging
import time
from dataclasses import dataclass
from typing import Literal

import ray

from corpusflow.cluster import ray_compat
from corpusflow.errors import UsageError

UNBOUNDED = 1_000_000
"""The count of CPUs or GPUs on an autoscaling cluster, whose limits Ray does not publish."""

# Starting a cloud GPU node includes pulling its image and installing packages.
_SCALE_UP_TIMEOUT_SECONDS = 20 * 60
# Autoscaler v1 never rejects a request, so one for which it starts no node for this long is infeasible.
_UNSERVED_TIMEOUT_SECONDS = 30
_POLL_INTERVAL_SECONDS = 0.5

_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Capacity:
    """Counts of whole CPUs and GPUs."""

    cpus: int
    gpus: int


def get_current_capacity() -> Capacity:
    """Return the total resources of the live nodes, whether in use or not."""
    return Capacity(cpus=_count_resource("CPU"), gpus=_count_resource("GPU"))


def is_single_node() -> bool:
    """Return whether the cluster has one node and no autoscaler that could add another."""
    return len(ray.nodes()) == 1 and not ray_compat.has_autoscaler()


def resolve_resource_limits(requested_gpus: int | Literal["auto"]) -> Capacity:
    """Return the maximum CPUs and GPUs that a job may use.

    A fixed cluster is limited to its live nodes, and an autoscaling one is `UNBOUNDED`. If an autoscaling
    cluster has no node with the required resource yet, this waits for the first one.

    Args:
        requested_gpus: The job's `resources.gpus`, or 0 if the job cannot use a GPU.

    Raises:
        UsageError: The cluster cannot provide a CPU, or the requested number of GPUs.
    """
    is_autoscaling = ray_compat.has_autoscaler()
    max_gpus = 0 if requested_gpus == 0 else _get_limit("GPU", is_autoscaling=is_autoscaling)
    if requested_gpus != "auto" and requested_gpus > max_gpus:
        raise UsageError(
            f"`resources.gpus` is {requested_gpus}, but the cluster can have no more than {max_gpus}."
        )
    max_cpus = _get_limit("CPU", is_autoscaling=is_autoscaling)
    if not max_cpus:
        raise UsageError("The cluster has no CPU for a job, and no autoscaler that can add one.")
    return Capacity(cpus=max_cpus, gpus=max_gpus if requested_gpus == "auto" else requested_gpus)


def _get_limit(resource_name: str, *, is_autoscaling: bool) -> int:
    live_count = _count_resource(resource_name)
    if not is_autoscaling:
        return live_count
    if live_count or _request_node(resource_name, ray.get_runtime_context().gcs_address):
        return UNBOUNDED
    return 0


def _count_resource(resource_name: str) -> int:
    return int(ray.cluster_resources().get(resource_name, 0))


@functools.cache
def _request_node(resource_name: str, cluster_address: str) -> bool:
    """Ask the autoscaler for a node with a CPU or a GPU, and return whether one joined.

    A driver cannot read the autoscaler's node types, so the request is a pending task. `cluster_address`
    is only part of the cache key.
    """
    request = {"CPU": 1.0, resource_name: 1.0}
    probe = ray.remote(lambda: None).options(num_cpus=1, num_gpus=request.get("GPU", 0)).remote()
    _logger.warning("Asking the autoscaler for a node with a %s.", resource_name)
    deadline = time.monotonic() + _SCALE_UP_TIMEOUT_SECONDS
    last_served_time = time.monotonic()
    try:
        while not _count_resource(resource_name):
            if request not in ray_compat.list_unserved_requests():
                last_served_time = time.monotonic()
            is_ignored = time.monotonic() - last_served_time > _UNSERVED_TIMEOUT_SECONDS
            if is_ignored or request in ray_compat.list_infeasible_requests():
                _logger.warning("The autoscaler cannot add a node with a %s.", resource_name)
                return False
            if time.monotonic() > deadline:
                _logger.warning("No node with a %s joined in %d s.", resource_name, _SCALE_UP_TIMEOUT_SECONDS)
                return False
            time.sleep(_POLL_INTERVAL_SECONDS)
        return True
    finally:
        ray.cancel(probe)
