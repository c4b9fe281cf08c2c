"""Run a private Ray on this machine for one job. It listens on loopback only and prints nothing."""

import os
import resource
import secrets
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

from corpusflow.cluster import ray_compat
from corpusflow.cluster.reaper import reap_on_exit
from corpusflow.errors import UsageError

# The path of a Unix socket is limited to 103 bytes on macOS and 107 on Linux. Ray's sockets are up to 64
# bytes below its temporary directory, whose own name takes 11.
_MAX_TEMP_ROOT_BYTES = 28
_SHORT_TEMP_ROOT = "/tmp"

# Every Ray process maps the whole object store, so under `ulimit -v` the store gets a fraction of the limit.
_OBJECT_STORE_FRACTION = 1 / 8
_MIN_ADDRESS_SPACE_BYTES = 4_000_000 * 1024


@contextmanager
def start_embedded_ray() -> Iterator[None]:
    """Start a private Ray, and stop it when the context ends. Enter this before anything imports Ray.

    Raises:
        UsageError: The process's address space limit is too low for Ray.
    """
    object_store_bytes = _fit_address_space_limit()
    set_loopback_environment()
    import ray

    temp_directory = tempfile.mkdtemp(prefix="cf", dir=_get_temp_root())
    with reap_on_exit(temp_directory), ray_compat.suppress_console_logs():
        try:
            with _suppress_native_stderr():
                ray_compat.init_embedded_ray(
                    temp_directory=temp_directory, object_store_bytes=object_store_bytes
                )
            yield
        finally:
            ray.shutdown()


def set_loopback_environment() -> None:
    """Set the environment variables that keep Ray on loopback.

    Raises:
        RuntimeError: Ray was already imported without them.
    """
    expected = ray_compat.EMBEDDED_ENVIRONMENT
    if "ray" in sys.modules and any(os.environ.get(name) != value for name, value in expected.items()):
        raise RuntimeError(
            "Ray was imported before set_loopback_environment(), so it would listen on every interface."
        )
    os.environ.update(expected)
    # Without a token, Ray would generate one and write it to the user's home directory.
    os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))


def _get_temp_root() -> str:
    """Return the user's temporary directory, unless Ray's socket paths below it would be too long."""
    temp_root = tempfile.gettempdir()
    return temp_root if len(os.fsencode(temp_root)) <= _MAX_TEMP_ROOT_BYTES else _SHORT_TEMP_ROOT


def _fit_address_space_limit() -> int | None:
    """Configure Ray's processes for `ulimit -v`. Return the object store's size, or None for the default."""
    limit_bytes, _ = resource.getrlimit(resource.RLIMIT_AS)
    if limit_bytes == resource.RLIM_INFINITY:
        return None
    if limit_bytes < _MIN_ADDRESS_SPACE_BYTES:
        raise UsageError(
            f"`ulimit -v` is {limit_bytes // 1024}, but Ray needs at least "
            f"{_MIN_ADDRESS_SPACE_BYTES // 1024}. Raise the limit, or run an annotate job with "
            "`resources.executor: local`."
        )
    # glibc reserves 64 MiB of address space per malloc arena, and creates up to eight arenas per core.
    os.environ.setdefault("MALLOC_ARENA_MAX", "2")
    return int(min(limit_bytes, psutil.virtual_memory().available) * _OBJECT_STORE_FRACTION)


@contextmanager
def _suppress_native_stderr() -> Iterator[None]:
    """Redirect file descriptor 2, to which Ray's C++ core writes its log level at startup."""
    saved_descriptor = os.dup(2)
    try:
        with Path(os.devnull).open("wb") as null_device:
            os.dup2(null_device.fileno(), 2)
        yield
    finally:
        os.dup2(saved_descriptor, 2)
        os.close(saved_descriptor)
