"""The entry point of a Ray Train worker: select a device, join the process group, and run the loop."""

import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import ray
import ray.train
import torch
import torch.distributed
from ray.train.collective import broadcast_from_rank_zero

from corpusflow.training.checkpoint import CheckpointError
from corpusflow.training.loop import train_network

# The key under which a worker reports a warning to Ray Train.
WARNING_KEY = "warning"


def run_worker(config: dict[str, Any]) -> None:
    """Train one network.

    Args:
        config: `schedule` and `seed`, and the Ray object references `task` and `initial_weights`.
    """
    device = _select_device()
    if ray.get_gpu_ids():
        ray.train.report({WARNING_KEY: _describe_cpu_fallback()} if device.type == "cpu" else {})
    context = ray.train.get_context()
    if context.get_world_size() > 1 and not torch.distributed.is_initialized():
        _init_loopback_process_group(context.get_world_rank(), context.get_world_size(), device)
    # Ray would retry an exception to no effect. The driver reads the same checkpoint, and raises it there.
    with suppress(CheckpointError):
        train_network(
            task=ray.get(config["task"]),
            schedule=config["schedule"],
            seed=config["seed"],
            initial_weights=ray.get(config["initial_weights"]),
            device=device,
        )


def _select_device() -> torch.device:
    if not (ray.get_gpu_ids() and torch.cuda.is_available()):
        return torch.device("cpu")
    from ray.train.torch import get_device  # Imported late, as it slows the start of a CPU worker.

    return get_device()


def _describe_cpu_fallback() -> str:
    if torch.version.cuda is None:
        cause = "it was built without CUDA"
    else:
        cause = f"the NVIDIA driver is missing, or too old for CUDA {torch.version.cuda}"
    return f"Training falls back to the CPU: torch {torch.__version__} cannot use the GPU ({cause})."


def _init_loopback_process_group(rank: int, worker_count: int, device: torch.device) -> None:
    """Connect workers on one node through a rendezvous file and the loopback interface."""
    interface = "lo" if Path("/sys/class/net").exists() else "lo0"
    os.environ.update(GLOO_SOCKET_IFNAME=interface, NCCL_SOCKET_IFNAME=interface)
    rendezvous_file = broadcast_from_rank_zero(
        Path(tempfile.gettempdir(), f"corpusflow-{secrets.token_hex(8)}")
    )
    backend = "nccl" if device.type == "cuda" and torch.distributed.is_nccl_available() else "gloo"
    torch.distributed.init_process_group(
        backend, rendezvous_file.as_uri(), rank=rank, world_size=worker_count
    )
