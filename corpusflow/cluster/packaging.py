"""Build the `working_dir` that Ray uploads: a job file, and the local models and dictionaries it names."""

import shutil
from pathlib import Path
from typing import Any

import yaml

from corpusflow.errors import UsageError
from corpusflow.models.bundle import ARRAYS_FILE, METADATA_FILE
from corpusflow.spec.base import Spec
from corpusflow.spec.loading import load_job
from corpusflow.spec.training import GroupJob
from corpusflow.storage.uris import is_uri

JOB_FILE = "job.yaml"

# The job keys whose values, at any depth, may name files to upload.
_SHIPPED_KEYS = {"model", "models", "lemmatiser", "dictionary", "bpe", "lexicon", "notice"}
# Ray uploads an uncompressed zip archive. This is an upper bound on its headers for one file.
_ARCHIVE_BYTES_PER_FILE = 2048


def package_job(job: Spec, directory: Path, *, max_bytes: int) -> None:
    """Write `JOB_FILE` into `directory`, with a copy of each local resource that the job names.

    Raises:
        UsageError: The archive of `directory` would be larger than `max_bytes`.
    """
    _JobPackager(directory, max_bytes, _list_group_outputs(job)).write_job(job, JOB_FILE)


def _list_group_outputs(job: Any) -> list[str]:
    """Return the output locations of a group's jobs, whose models are built on the cluster."""
    if not isinstance(job, GroupJob):
        return []
    members: list[Any] = [load_job(Path(job_file)) for job_file in job.jobs]
    return [member.output.path for member in members if not isinstance(member, GroupJob)]


class _JobPackager:
    """Writes job files and their resources into one directory."""

    def __init__(self, directory: Path, max_bytes: int, output_locations: list[str]) -> None:
        self._directory = directory
        self._max_bytes = max_bytes
        self._output_locations = output_locations
        self._shipped_paths: dict[Path, str] = {}
        self._total_bytes = 0

    def write_job(self, job: Spec, file_name: str) -> None:
        """Write `job` as `file_name`, with its resources' paths replaced by those of their copies."""
        content = job.model_dump(mode="json", exclude_unset=True)
        if isinstance(job, GroupJob):
            content["jobs"] = [f"{index}-{file_name}" for index in range(len(job.jobs))]
            for job_file, member_name in zip(job.jobs, content["jobs"], strict=True):
                self.write_job(load_job(Path(job_file)), member_name)
        text = yaml.safe_dump(self._replace_paths(content, is_shipped=False))
        self._total_bytes += len(text) + _ARCHIVE_BYTES_PER_FILE
        (self._directory / file_name).write_text(text, encoding="utf-8")

    def _replace_paths(self, value: Any, *, is_shipped: bool) -> Any:
        if isinstance(value, dict):
            return {
                key: self._replace_paths(item, is_shipped=is_shipped or key in _SHIPPED_KEYS)
                for key, item in value.items()
            }
        if isinstance(value, list):
            return [self._replace_paths(item, is_shipped=is_shipped) for item in value]
        if is_shipped and isinstance(value, str) and not is_uri(value) and Path(value).is_absolute():
            return self._ship_resource(Path(value)) or value
        return value

    def _ship_resource(self, source: Path) -> str | None:
        """Copy a file or a bundle, and return the copy's relative path, or None if it is not shipped."""
        if source in self._shipped_paths:
            return self._shipped_paths[source]
        if any(source.is_relative_to(location) for location in self._output_locations):
            return None  # A local copy may be stale: the group builds this model.
        files = [source / ARRAYS_FILE, source / METADATA_FILE] if source.is_dir() else [source]
        if not all(file.is_file() for file in files):
            return None  # It may exist only on the cluster.

        source_bytes = sum(file.stat().st_size + _ARCHIVE_BYTES_PER_FILE for file in files)
        self._total_bytes += source_bytes
        if self._total_bytes > self._max_bytes:
            raise UsageError(
                f"With {source} ({source_bytes / 2**20:.1f} MiB), the job's local files total "
                f"{self._total_bytes / 2**20:.1f} MiB, but Ray uploads at most {self._max_bytes / 2**20:g} "
                "MiB. Copy the large ones to s3:// or gs://, and name them by URI."
            )

        subdirectory = f"shipped-{len(self._shipped_paths)}"
        for file in files:
            destination = self._directory / subdirectory / file.relative_to(source.parent)
            destination.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, destination)
        self._shipped_paths[source] = f"{subdirectory}/{source.name}"
        return self._shipped_paths[source]
