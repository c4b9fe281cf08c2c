"""Record what a model was trained from, and compare that record with a job."""

import hashlib
from collections.abc import Iterable
from typing import Any

from corpusflow import __version__
from corpusflow.formats.readers.discovery import expand_pattern
from corpusflow.models.bundle import read_metadata
from corpusflow.spec.training import ModelJob
from corpusflow.storage.errors import translate_read_errors
from corpusflow.storage.files import open_raw
from corpusflow.storage.uris import redact_location

_DIGESTS_KEY = "input_digests"
_READ_BYTES = 1 << 20


def compute_input_digests(job: ModelJob) -> dict[str, str]:
    """Return a SHA-256 digest of the content of each input of `job`, by its key in the job file.

    Names and modification times are not hashed, so moving an input does not change its digest.
    """
    files = {f"data.{key}": locations for key, locations in job.data.get_files().items()}
    files |= job.get_teacher_files()
    models = job.get_input_models()
    dependency = job.get_dependency()
    if dependency and dependency not in models.values():
        models["dependency"] = dependency
    file_digests = {key: _hash_files(patterns) for key, patterns in files.items()}
    return file_digests | {key: read_metadata(name).digest for key, name in models.items()}


def build_training_record(
    job: ModelJob, input_digests: dict[str, str], dev_scores: dict[str, float]
) -> dict[str, Any]:
    """Return the `training` object of `bundle.json`."""
    models = {key: (name,) for key, name in job.get_input_models().items()}
    inputs = job.data.get_files() | models | job.get_teacher_files()
    return {
        "version": __version__,
        "data": {key: ", ".join(map(_shorten_location, locations)) for key, locations in inputs.items()},
        _DIGESTS_KEY: input_digests,
        **_dump_settings(job),
        "dev": {name: round(score, 2) for name, score in dev_scores.items()},
    }


def find_changed_settings(job: ModelJob, record: dict[str, Any]) -> list[str]:
    """Return the sections of settings in which `job` differs from the training record `record`."""
    return [name for name, section in _dump_settings(job).items() if record.get(name) != section]


def find_stale_reason(job: ModelJob, record: dict[str, Any]) -> str | None:
    """Return why the inputs of `job` may differ from those in `record`, or None if they are the same."""
    if _DIGESTS_KEY not in record:
        return "an earlier corpusflow stored no digests, so its inputs cannot be verified"
    stored_digests, digests = record[_DIGESTS_KEY], compute_input_digests(job)
    changed_keys = [key for key in digests | stored_digests if digests.get(key) != stored_digests.get(key)]
    if not changed_keys:
        return None
    return f"the content of {', '.join(f'`{key}`' for key in changed_keys)} has changed"


def _dump_settings(job: ModelJob) -> dict[str, Any]:
    return job.model_dump(mode="json", include=set(job.RECORDED_SECTIONS))


def _shorten_location(location: str) -> str:
    """Keep the last two path components, which say what the data is but not where it is stored."""
    return "/".join(redact_location(location).split("/")[-2:])


def _hash_files(patterns: Iterable[str]) -> str:
    """Hash the stored bytes of the files that the paths, directories and globs in `patterns` name."""
    digest = hashlib.sha256()
    for pattern in patterns:
        for location, _ in expand_pattern(pattern):
            file_digest = hashlib.sha256()
            with open_raw(location) as file, translate_read_errors(location):
                while block := file.read(_READ_BYTES):
                    file_digest.update(block)
            digest.update(file_digest.digest())
    return digest.hexdigest()
