"""Attach a driver to the cluster that it runs on, and check that the nodes can run its job."""

import logging
import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path

from corpusflow import __version__
from corpusflow.cluster import ray_compat
from corpusflow.errors import UsageError
from corpusflow.storage.errors import translate_write_errors
from corpusflow.storage.uris import is_uri, redact_location

RayConnector = Callable[[Sequence[str], Sequence[str]], AbstractContextManager[object]]
"""Takes a job's input locations and output locations, and returns a context in which Ray is running."""

_PROBE_TIMEOUT_SECONDS = 120
# Matches a glob from the start of its first path component that contains a wildcard.
_GLOB_TAIL = re.compile(r"[^/]*[*?[].*")


def check_version(*, installed: str | None, expected: str, host_description: str) -> None:
    """Raise a `UsageError` unless the `installed` version of corpusflow (None if absent) is `expected`."""
    if installed != expected:
        package = f"corpusflow {installed}" if installed else "no corpusflow"
        raise UsageError(
            f"{host_description} has {package}, but the job was submitted from {expected}. "
            "Install the same version everywhere."
        )


@contextmanager
def attach_to_ray(input_locations: Sequence[str], output_locations: Sequence[str]) -> Iterator[None]:
    """Connect to the cluster that this process runs on. This is a `RayConnector`.

    Raises:
        UsageError: A live node has another version of corpusflow, or cannot access a local path.
    """
    import ray

    with ray_compat.keep_sigterm_handler():
        ray.init(address="auto", log_to_driver=False, logging_level=logging.ERROR)
    try:
        with _create_probe_paths(input_locations, output_locations) as locations_by_path:
            _check_nodes(locations_by_path)
        yield
    finally:
        ray.shutdown()


@contextmanager
def _create_probe_paths(
    input_locations: Sequence[str], output_locations: Sequence[str]
) -> Iterator[dict[str, str]]:
    """Provide a path that every node must see for each local location, mapped to that location."""
    locations_by_path = {}
    for location in input_locations:
        if not is_uri(location):
            path = location if Path(location).exists() else _GLOB_TAIL.sub("", location)
            locations_by_path[path] = location
    with ExitStack() as marker_files:
        for location in output_locations:
            if is_uri(location):
                continue
            # A node may have a private directory of the same name, so it must find a new file there.
            directory = next(path for path in (Path(location), *Path(location).parents) if path.exists())
            with translate_write_errors(location):
                marker = marker_files.enter_context(
                    tempfile.NamedTemporaryFile(dir=directory, prefix=".corpusflow-")
                )
            locations_by_path[marker.name] = location
        yield locations_by_path


def _check_nodes(locations_by_path: dict[str, str]) -> None:
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    # A nested function is pickled by value, so it runs on a node whose corpusflow is missing or different.
    @ray.remote(num_cpus=0)
    def probe_node(paths: list[str]) -> tuple[str | None, list[str]]:
        try:
            import corpusflow
        except ImportError:
            return None, []
        return corpusflow.__version__, [path for path in paths if not Path(path).exists()]

    addresses_by_probe = {}
    for node in ray.nodes():
        if node["Alive"]:
            strategy = NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
            probe = probe_node.options(scheduling_strategy=strategy).remote(list(locations_by_path))
            addresses_by_probe[probe] = node["NodeManagerAddress"]

    probes = list(addresses_by_probe)
    finished_probes, _ = ray.wait(probes, num_returns=len(probes), timeout=_PROBE_TIMEOUT_SECONDS)
    for probe in finished_probes:
        try:
            version, missing_paths = ray.get(probe)
        except ray.exceptions.RayError:
            continue  # The node is leaving the cluster.
        node_description = f"The node {addresses_by_probe[probe]}"
        check_version(installed=version, expected=__version__, host_description=node_description)
        if missing_paths:
            raise UsageError(
                f"{node_description} cannot access {redact_location(locations_by_path[missing_paths[0]])}. "
                "Use s3:// or gs://, or a directory that every node mounts."
            )
