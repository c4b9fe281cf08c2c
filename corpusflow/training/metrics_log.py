"""Deliver the metrics that workers pass to `ray.train.report` to the driver, while the run is in progress.

Ray Train calls a `UserCallback` in the run's controller. That is an actor in another process, but always on
the driver's node. So the callback appends to a local file, and the driver follows that file.
"""

import json
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import ray.train

Metrics = dict[str, Any]

_POLL_INTERVAL_SECONDS = 0.1


class MetricsLogCallback(ray.train.UserCallback):
    """Appends each worker's metrics to a JSON Lines file."""

    def __init__(self, log_file: Path) -> None:
        self._log_file = log_file

    def after_report(self, run_context: object, metrics: list[Metrics], checkpoint: object) -> None:
        """Append one line for each worker that reported any metrics."""
        # An exception here would end the run, which a lost progress line does not justify.
        with suppress(OSError), self._log_file.open("a", encoding="utf-8") as log:
            log.writelines(json.dumps(worker_metrics) + "\n" for worker_metrics in metrics if worker_metrics)


@contextmanager
def follow_metrics(on_metrics: Callable[[Metrics], None]) -> Iterator[MetricsLogCallback]:
    """Yield a callback for `RunConfig`, and call `on_metrics` on another thread with all that it logs.

    Every logged line has been delivered when the context exits.
    """
    run_ended = threading.Event()

    def follow_log(log_file: Path) -> None:
        partial_line = b""
        with log_file.open("rb") as log:
            is_last_read = False
            while not is_last_read:
                is_last_read = run_ended.wait(_POLL_INTERVAL_SECONDS)
                *lines, partial_line = (partial_line + log.read()).split(b"\n")
                for line in lines:
                    on_metrics(json.loads(line))

    with tempfile.TemporaryDirectory(prefix="corpusflow-metrics-") as directory:
        log_file = Path(directory, "metrics.jsonl")
        log_file.touch()
        follower = threading.Thread(target=follow_log, args=[log_file], daemon=True)
        follower.start()
        try:
            yield MetricsLogCallback(log_file)
        finally:
            run_ended.set()
            follower.join()
