"""How much text a model processes at once, and on how many threads."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

import pyarrow as pa

Item = TypeVar("Item")
Result = TypeVar("Result")

# Small enough for a block's arrays to stay in the CPU cache, and large enough to amortise Python's overhead.
BLOCK_BYTES = 256 << 10


@dataclass(frozen=True, kw_only=True)
class BatchConfig:
    """An Annotator splits its input into blocks of about `block_bytes`, and runs `thread_count` at once."""

    block_bytes: int
    thread_count: int


SINGLE_THREADED = BatchConfig(block_bytes=BLOCK_BYTES, thread_count=1)


def get_gpu_batch_config() -> BatchConfig:
    """Return the config for a GPU: while it runs one block, other threads decode and write other blocks."""
    return BatchConfig(block_bytes=4 << 20, thread_count=min(pa.cpu_count() + 1, 16))


def map_ordered(
    function: Callable[[Item], Result], items: Iterable[Item], thread_count: int
) -> Iterator[Result]:
    """Apply `function` to `items` on threads, and yield the results in input order.

    Unlike `Executor.map`, it submits at most `thread_count + 1` items ahead of the consumer, which bounds
    memory.
    """
    if thread_count == 1:
        yield from map(function, items)
        return
    with ThreadPoolExecutor(thread_count) as pool:
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > thread_count:
                yield pending.popleft().result()
        for future in pending:
            yield future.result()
