"""A pool of CUDA streams, so that the copies and kernels of several threads overlap in bounded memory."""

from collections.abc import Iterator
from contextlib import contextmanager
from queue import LifoQueue

import torch

STREAM_COUNT = 4


class StreamPool:
    """`STREAM_COUNT` streams. Create it after copying a model's weights: it waits for them to arrive."""

    def __init__(self, device: torch.device) -> None:
        self._idle_streams: LifoQueue[torch.cuda.Stream | None] = LifoQueue()
        for _ in range(STREAM_COUNT):
            self._idle_streams.put(torch.cuda.Stream(device) if device.type == "cuda" else None)
        if device.type == "cuda":
            torch.cuda.synchronize(device)

    @contextmanager
    def acquire(self) -> Iterator[None]:
        """Wait for an idle stream, and make it this thread's current one, in inference mode."""
        stream = self._idle_streams.get()
        try:
            with torch.cuda.stream(stream), torch.inference_mode():
                yield
        finally:
            self._idle_streams.put(stream)
