"""Measure how many shards a second the driver can schedule and record, on a job of one-line shards."""

import argparse
import contextlib
import resource
import tempfile
import time
from pathlib import Path

from corpusflow.pipeline.job import run
from corpusflow.pipeline.stats import Progress
from corpusflow.spec.annotate import AnnotateJob

LINE = b"a" * 63 + b"\n"


class ProgressTimer:
    """An `on_progress` callback that times the shards after the first, and then raises TimeoutError."""

    def __init__(self, max_seconds: float) -> None:
        self._max_seconds = max_seconds
        self._start_time = self._start_cpu_time = 0.0
        self.shard_count, self.seconds, self.cpu_seconds = 0, 0.0, 0.0

    def __call__(self, progress: Progress) -> None:
        if progress.rows <= 1:
            self._start_time, self._start_cpu_time = time.perf_counter(), time.process_time()
            return
        self.shard_count = progress.rows - 1
        self.seconds = time.perf_counter() - self._start_time
        self.cpu_seconds = time.process_time() - self._start_cpu_time
        if self.seconds > self._max_seconds:
            raise TimeoutError


def main() -> None:
    """Run the benchmark."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shards", type=int, default=100_000)
    parser.add_argument("--seconds", type=float, default=60, help="when to stop the job")
    options = parser.parse_args()
    timer = ProgressTimer(options.seconds)
    with tempfile.TemporaryDirectory() as directory, contextlib.suppress(TimeoutError):
        Path(directory, "in.txt").write_bytes(LINE * options.shards)
        job = AnnotateJob(
            model="none",
            input={"paths": f"{directory}/in.txt", "piece_bytes": len(LINE)},
            output={"path": f"{directory}/out", "format": "text"},
            resources={"executor": "ray"},
        )
        run(job, timer)
    print(
        f"{timer.shard_count:,} shards at {timer.shard_count / timer.seconds:.0f} a second, "
        f"with {timer.cpu_seconds / timer.seconds:.2f} cores for the driver"
    )
    print(f"The driver's peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000:.0f} MB")


if __name__ == "__main__":
    main()
