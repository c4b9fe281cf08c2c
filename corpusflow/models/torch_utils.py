"""Helpers shared by the torch models: device selection, asynchronous transfers, precision and dropout."""

import numpy as np
import torch
from torch import nn

from corpusflow.errors import UsageError


def get_gpu_device(name: str) -> torch.device:
    """Return the CUDA device `name`, with its index, and raise UsageError if torch cannot use it."""
    if name.partition(":")[0] != "cuda":
        raise UsageError(f'There is no device {name!r}. Use "cpu", "cuda" or one GPU, such as "cuda:1".')
    try:
        return torch.zeros(1, device=name).device
    except (RuntimeError, AssertionError) as error:  # A build of torch without CUDA raises the latter.
        raise UsageError(f"The device {name!r} cannot be used: {error}") from None


def to_device(array: np.ndarray, device: torch.device) -> torch.Tensor:
    """Copy `array` to `device` without waiting. An unsigned dtype wider than a byte arrives as signed."""
    if array.dtype.kind == "u" and array.itemsize > 1:
        array = array.view(f"i{array.itemsize}")
    tensor = torch.from_numpy(np.require(array, requirements=["C", "W"]))
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor


def to_numpy(tensor: torch.Tensor) -> np.ndarray:
    """Copy `tensor` to the host. It sleeps until the stream is done, where `cpu()` would spin on a core."""
    host_tensor = tensor.to("cpu", non_blocking=True)
    if tensor.is_cuda:
        event = torch.cuda.Event(blocking=True)
        event.record()
        event.synchronize()
    return host_tensor.numpy()


def use_mixed_precision(device: torch.device) -> torch.autocast:
    """Return the autocast context for training: float16 on a GPU, and none on a CPU.

    It is not bfloat16, because autocast casts cuDNN's recurrent layers to float16 only.
    """
    return torch.autocast(device.type, torch.half, enabled=device.type == "cuda")


class Dropout(nn.Dropout):
    """`nn.Dropout`, with a faster mask on a CPU, where torch's own costs as much as a GRU does."""

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        """Zero a fraction `p` of `values` and scale up the rest, in training mode only."""
        if values.is_cuda or not (self.training and self.p):
            return super().forward(values)
        generator = np.random.default_rng(int(torch.randint(1 << 62, ())))
        samples = generator.bit_generator.random_raw(values.numel() // 4 + 1).view(np.uint16)[
            : values.numel()
        ]
        scales = (samples >= int(self.p * (1 << 16))) * np.float32(1 / (1 - self.p))
        return values * torch.from_numpy(scales).view(values.shape)
