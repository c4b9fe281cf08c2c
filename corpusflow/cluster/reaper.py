"""Remove what an embedded Ray leaves behind, even if its driver is killed with SIGKILL.

The driver runs this file as a child process, with a pipe as its standard input. The pipe closes when the
driver leaves `reap_on_exit` or dies. The child then kills Ray's processes and deletes their directory.
"""

import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil


@contextmanager
def reap_on_exit(temp_directory: str) -> Iterator[None]:
    """Clean up the Ray that uses `temp_directory` when this context or this process ends."""
    # -P keeps this directory off sys.path, where packaging.py would shadow the library of that name.
    # In its own session, the reaper does not receive the signals sent to the driver's process group.
    with subprocess.Popen(
        [sys.executable, "-P", __file__, temp_directory],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ):
        yield


def _belongs_to_ray(process: psutil.Process, temp_directory: str) -> bool:
    """Return whether `process` is part of the Ray that uses `temp_directory`.

    The process tree cannot tell, because Ray's processes are re-parented when the driver dies.
    """
    # Agents and workers set their title, which can erase their environment, but they keep a log file open.
    if "".join(process.cmdline()).startswith("ray::"):
        log_root = Path(temp_directory).resolve()
        return any(Path(file.path).is_relative_to(log_root) for file in process.open_files())
    return process.environ().get("HOME") == temp_directory


def _reap(temp_directory: str) -> None:
    killed_processes = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if _belongs_to_ray(process, temp_directory):
                process.kill()
                killed_processes.append(process)
    # A process that is still running could recreate its log file.
    psutil.wait_procs(killed_processes, timeout=1)
    shutil.rmtree(temp_directory, ignore_errors=True)


if __name__ == "__main__":
    sys.stdin.buffer.read()
    _reap(sys.argv[1])
