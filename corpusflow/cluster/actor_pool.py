"""Size the actor pool of an annotate job, and divide the GPUs among its actors."""

import math
from dataclasses import dataclass

from corpusflow.cluster.resources import UNBOUNDED, Capacity
from corpusflow.spec.annotate import Resources

# An actor reads, annotates and writes on its one CPU, and uses the GPU for only a small part of that time.
_MAX_ACTORS_PER_GPU = 8
# Ray stores resource quantities in fixed point, in units of 1/10,000.
_RESOURCE_UNITS = 10_000


@dataclass(frozen=True, kw_only=True)
class ActorPoolConfig:
    """The size of an actor pool. Every actor reserves one CPU.

    Attributes:
        initial_size: How many actors start at once.
        max_size: How far the pool may grow, or None to grow with the cluster.
        gpu_fraction: The fraction of a GPU that a GPU actor reserves; 0 in a job without GPUs.
        cpu_actor_count: In a job with GPUs, how many of the initial actors reserve none.
    """

    initial_size: int
    max_size: int | None
    gpu_fraction: float = 0
    cpu_actor_count: int = 0

    def get_actor_gpu_fraction(self, actor_index: int) -> float:
        """Return the `num_gpus` of an actor. Actor 0 has a GPU, so that a job with one shard uses it."""
        return 0 if 0 < actor_index <= self.cpu_actor_count else self.gpu_fraction


def plan_actor_pool(requested: Resources, *, current: Capacity, limits: Capacity) -> ActorPoolConfig:
    """Return the pool that fills the resources that a job may use.

    Args:
        requested: The job's `resources`.
        current: The resources of the live nodes.
        limits: The result of `resolve_resource_limits` for the job.
    """
    if limits.gpus:
        return _plan_gpu_pool(requested, current=current, limits=limits)
    if requested.workers == "auto":
        return ActorPoolConfig(initial_size=max(current.cpus, 1), max_size=None)
    max_size = min(requested.workers, limits.cpus)
    return ActorPoolConfig(initial_size=max(min(max_size, current.cpus), 1), max_size=max_size)


def _plan_gpu_pool(requested: Resources, *, current: Capacity, limits: Capacity) -> ActorPoolConfig:
    cpu_actor_count = min(requested.cpu_workers, limits.cpus - 1)
    current_cpus = max(current.cpus - cpu_actor_count, 1)
    current_gpus = max(min(current.gpus, limits.gpus), 1)
    # Nodes that join later are assumed to have as many CPUs per GPU as the live ones.
    actors_per_gpu = min(max(current_cpus // current_gpus, 1), _MAX_ACTORS_PER_GPU)

    max_gpu_actors: int | None
    if requested.workers == "auto":
        max_gpu_actors = None if requested.gpus == "auto" else limits.gpus * actors_per_gpu
    else:
        max_gpu_actors = min(requested.workers, limits.cpus - cpu_actor_count)
        if limits.gpus == UNBOUNDED:
            actors_per_gpu = min(actors_per_gpu, math.ceil(max_gpu_actors / current_gpus))
        else:
            actors_per_gpu = math.ceil(max_gpu_actors / limits.gpus)

    initial_gpu_actors = min(current_gpus * actors_per_gpu, current_cpus, max_gpu_actors or UNBOUNDED)
    return ActorPoolConfig(
        initial_size=initial_gpu_actors + cpu_actor_count,
        max_size=None if max_gpu_actors is None else max_gpu_actors + cpu_actor_count,
        gpu_fraction=get_gpu_fraction(actors_per_gpu),
        cpu_actor_count=cpu_actor_count,
    )


def get_gpu_fraction(actors_per_gpu: int) -> float:
    """Return the largest `num_gpus` with which Ray fits `actors_per_gpu` actors on one GPU."""
    return (_RESOURCE_UNITS // actors_per_gpu) / _RESOURCE_UNITS
