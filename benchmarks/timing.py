"""Time a function or a `corpusflow` command."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path

MB = 10**6
CORPUSFLOW = [sys.executable, "-m", "corpusflow"]


def measure_seconds(function: Callable[[], object], clock: Callable[[], float] = time.perf_counter) -> float:
    """Return how long one call of `function` takes."""
    start_time = clock()
    function()
    return clock() - start_time


def measure_best_cpu_seconds(
    functions: Mapping[str, Callable[[], object]], round_count: int = 5
) -> dict[str, float]:
    """Return each function's lowest CPU time. They alternate, so that all meet the same load."""
    rounds = [
        {name: measure_seconds(function, time.process_time) for name, function in functions.items()}
        for _ in range(round_count)
    ]
    return {name: min(seconds[name] for seconds in rounds) for name in functions}


def time_command(*arguments: object, output_file: Path = Path(os.devnull)) -> float:
    """Run `corpusflow` with its standard output in `output_file`, and return the wall time."""
    command = [*CORPUSFLOW, *map(str, arguments)]
    with output_file.open("wb") as output:
        return measure_seconds(lambda: subprocess.run(command, stdout=output, check=True))
