"""Start, observe and kill the processes of a test."""

import ipaddress
import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

# Contains sitecustomize.py, which restricts a Python process to loopback.
_SITE_DIRECTORY = Path(__file__).with_name("site")


class PythonProcess(subprocess.Popen):
    """Python in its own session, restricted to loopback, without this process's `RAY_*` variables."""

    def __init__(self, *arguments, env=None, text=True, **options):
        self._refused_address_log = tempfile.NamedTemporaryFile("r")  # noqa: SIM115
        inherited_env = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
        guard_env = {
            "PYTHONPATH": os.pathsep.join(filter(None, [str(_SITE_DIRECTORY), os.getenv("PYTHONPATH")])),
            "REFUSED_ADDRESSES_FILE": self._refused_address_log.name,
        }
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        super().__init__(
            [sys.executable, *map(str, arguments)],
            env=inherited_env | guard_env | (env or {}),
            encoding="utf-8" if text else None,
            start_new_session=True,
            # A shell that runs the tests in the background makes them ignore SIGINT.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            **pipes | options,
        )

    def read_refused_addresses(self):
        """Return each (host, port) outside this machine that the process tree tried to contact."""
        lines = Path(self._refused_address_log.name).read_text().splitlines()
        return {(host, port) for host, port in map(str.split, lines)}

    def get_process_tree(self):
        """Return this process and its descendants, or nothing if it has exited."""
        return get_process_tree(self.pid) if self.poll() is None else []

    def kill_process_tree(self):
        """Kill this process and its descendants, and wait for this one."""
        kill_all(self.get_process_tree())
        self.wait()


def get_process_tree(pid):
    """Return the process `pid` and its descendants as `psutil.Process` objects."""
    with suppress(psutil.NoSuchProcess):
        root = psutil.Process(pid)
        return [root, *root.children(recursive=True)]
    return []


def kill_all(processes):
    """Send SIGKILL to each process that still exists."""
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def is_alive(process):
    """Return whether `process` exists and is not a zombie."""
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def find_actor_processes(processes):
    """Select the actors of an annotate job, by the title that Ray gives their processes."""
    actors = []
    for process in processes:
        with suppress(psutil.Error):
            if "Annotating" in " ".join(process.cmdline()):
                actors.append(process)
    return actors


def wait_until(condition, timeout_seconds=600, *, interval_seconds=0.02):
    """Poll `condition` until it returns a true value, and return that. The timeout only ends a hung test."""
    deadline = time.monotonic() + timeout_seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"the condition was still false after {timeout_seconds} s"
        time.sleep(interval_seconds)
    return result


@dataclass
class SocketReport:
    """The (host, port) pairs that a process tree used, and the output of its root."""

    listeners: set = field(default_factory=set)
    peers: set = field(default_factory=set)
    refused: set = field(default_factory=set)
    stdout: str = ""
    stderr: str = ""

    @property
    def external_addresses(self):
        """The addresses that are not on loopback."""
        addresses = self.listeners | self.peers
        return self.refused | {(host, port) for host, port in addresses if not _is_loopback(host)}


def _is_loopback(host):
    address = ipaddress.ip_address(host)
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def watch_sockets(process):
    """Sample the sockets of a `PythonProcess` and its descendants until it exits."""
    report = SocketReport()
    while True:
        pids = {member.pid for member in process.get_process_tree()}
        for connection in psutil.net_connections():
            if connection.pid in pids and connection.raddr:
                report.peers.add(tuple(connection.raddr))
            elif connection.pid in pids and connection.laddr:
                report.listeners.add(tuple(connection.laddr))
        with suppress(subprocess.TimeoutExpired):
            report.stdout, report.stderr = process.communicate(timeout=0.25)
            report.refused = process.read_refused_addresses()
            return report
