"""The settings that determine a job's result: the one definition that the plan and the manifest share.

Every key of the job file is a setting unless it is listed in `_KEYS_WITHOUT_EFFECT`, so a key that is added
later is stored and compared without a change here.
"""

import json
from collections.abc import Iterator
from typing import Any

from corpusflow import __version__
from corpusflow.pipeline.models import compute_digests
from corpusflow.spec.annotate import AnnotateJob
from corpusflow.spec.output import Output
from corpusflow.storage.uris import redact_location

Settings = dict[str, Any]
"""JSON values by dotted job key, such as `input.encoding`. A model or a file is represented by its digest."""

# Raise this when a fix changes the result for some input, and make sure that `upgrade.py` detects the
# affected output. The version of corpusflow alone never refuses a resume.
RESULT_REVISION = 2

# These are stored with the settings, but describe the code that ran and not the job.
_VERSION_KEY = "corpusflow"
_REVISION_KEY = "revision"

# The input files are compared one by one instead, since a job may gain some.
_KEYS_WITHOUT_EFFECT: dict[str, Any] = {
    "kind": True,
    "resources": True,
    "input": {"paths", "dataset", "max_bad_share"},
    "output": {"path"},
}
_SECTIONS = ("input", "output")
# A message quotes the old and the new value only if they are this short together, which digests are not.
_MAX_QUOTED_LENGTH = 64


def describe_job(job: AnnotateJob) -> dict[str, Any]:
    """Return the settings in the layout of a job file, with locations but without their credentials."""
    return job.model_dump(mode="json", exclude=_KEYS_WITHOUT_EFFECT) | {
        "model": redact_location(job.model),
        "models": {column: redact_location(name) for column, name in job.models.items()},
        "lemmatiser": job.lemmatiser and redact_location(job.lemmatiser),
        "dictionary": job.dictionary and redact_location(job.dictionary),
        "output": describe_output(job.output),
    }


def describe_output(output: Output) -> dict[str, Any]:
    """Return the `output` section of `describe_job`."""
    description = output.model_dump(mode="json", exclude=_KEYS_WITHOUT_EFFECT["output"])
    return description | {"bpe": [redact_location(location) for location in output.bpe]}


def compute_settings(job: AnnotateJob) -> Settings:
    """Return the settings of `job`. This reads its models' metadata, its dictionary and its BPE codes."""
    return {
        _VERSION_KEY: __version__,
        _REVISION_KEY: RESULT_REVISION,
        **_flatten_sections(describe_job(job)),
        **compute_digests(job),
    }


def get_result_revision(settings: Settings) -> int:
    """Return the `RESULT_REVISION` of the code that stored `settings`. The first release stored none."""
    return settings.get(_REVISION_KEY, 1)


def find_changed_settings(stored: Settings, current: Settings, job: AnnotateJob) -> Iterator[str]:
    """Yield a description of each setting that differs.

    Args:
        stored: The settings of an earlier run, possibly by a version that lacked some keys. Such a key
            counts as unchanged while it has its default value.
        current: `compute_settings(job)`.
        job: The job that is about to run.
    """
    non_default = _flatten_sections(job.model_dump(mode="json", exclude_defaults=True))
    for key in current | stored:
        if key in (_VERSION_KEY, _REVISION_KEY) or (key not in stored and key not in non_default):
            continue
        if stored.get(key) != current.get(key):
            values = f" from {json.dumps(stored.get(key))} to {json.dumps(current.get(key))}"
            yield f"`{key}` has changed{values if len(values) < _MAX_QUOTED_LENGTH else ''}"


def _flatten_sections(description: dict[str, Any]) -> Settings:
    settings = {key: value for key, value in description.items() if key not in _SECTIONS}
    for section in _SECTIONS:
        settings |= {f"{section}.{key}": value for key, value in description[section].items()}
    return settings
