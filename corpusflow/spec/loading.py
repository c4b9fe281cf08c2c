"""Load a job specification from a file and from the command line's overrides."""

import functools
import operator
import pkgutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError
from pydantic.json_schema import GenerateJsonSchema

from corpusflow.errors import InputError, UsageError
from corpusflow.spec.base import Spec, resolve_annotated_path
from corpusflow.spec.field_types import get_field_type, iter_nested_annotations
from corpusflow.spec.messages import describe_choices, describe_validation_error
from corpusflow.spec.yaml_parser import parse_yaml
from corpusflow.storage.files import read_bytes
from corpusflow.storage.uris import redact_message

Section = TypeVar("Section", bound=Spec)

# The class of each job kind. It is imported on demand, so that a corpus job does not load training code.
_JOB_CLASS_NAMES = {
    "annotate": "corpusflow.spec.annotate:AnnotateJob",
    "train": "corpusflow.spec.training:TrainJob",
    "distil": "corpusflow.spec.training:DistilJob",
    "join": "corpusflow.spec.training:JoinJob",
    "seq2seq": "corpusflow.spec.seq2seq:GridJob",
    "group": "corpusflow.spec.training:GroupJob",
}


@dataclass(frozen=True, kw_only=True)
class _Override:
    """A value from the command line, and the key that it replaces."""

    key_path: list[str]
    value: Any


def load_job(
    file: Path, inputs: Sequence[str] = (), output: str | None = None, settings: Sequence[str] = ()
) -> Spec:
    """Read and validate a job file.

    Relative paths in the file are resolved from its directory, and those in the other arguments from the
    working directory.

    Args:
        file: The YAML file.
        inputs: If not empty, replaces `input.paths` and `input.dataset`.
        output: If not None, replaces `output.path`.
        settings: Overrides of the form `key.path=value`, where the value is YAML.

    Raises:
        UsageError: The file cannot be read, or a key or a value is invalid.
    """
    try:
        content = parse_yaml(read_bytes(str(file)), str(file))
    except InputError as error:
        raise UsageError(str(error)) from None
    if not isinstance(content, dict):
        raise UsageError(f"{file} is not a job file: it must be a mapping of keys, such as `kind: annotate`.")

    overrides = [_parse_setting(setting) for setting in settings]
    if inputs:
        overrides.append(_Override(key_path=["input", "paths"], value=list(inputs)))
        overrides.append(_Override(key_path=["input", "dataset"], value=None))
    if output is not None:
        overrides.append(_Override(key_path=["output", "path"], value=output))

    # Two passes: an override may set `kind`, and only the job's class tells which values are paths.
    for override in overrides:
        _set_value(content, override.key_path, override.value)
    job_class = _get_job_class(content.get("kind"), file)
    for override in overrides:
        field_type = get_field_type(job_class, override.key_path)
        _set_value(content, override.key_path, _resolve_paths(field_type, override.value))

    if inputs and content["kind"] != "annotate":
        raise UsageError(f"--input is for corpus jobs. For `kind: {content['kind']}`, use --set.")
    return _validate_content(job_class, content, file)


def load_section(spec_class: type[Section], content: dict[str, Any], settings: Sequence[str]) -> Section:
    """Validate one section of a job that a command's options give, after applying `settings` to it."""
    for override in map(_parse_setting, settings):
        _set_value(content, override.key_path, override.value)
    return _validate_content(spec_class, content, None)


def _get_job_class(kind: object, file: Path) -> type[Spec]:
    if isinstance(kind, str) and kind in _JOB_CLASS_NAMES:
        return pkgutil.resolve_name(_JOB_CLASS_NAMES[kind])
    problem = "is missing" if kind is None else f"cannot be {kind!r}"
    choices = describe_choices(str(kind or ""), list(_JOB_CLASS_NAMES))
    raise UsageError(redact_message(f"{file}: `kind` {problem}. {choices}"))


def _validate_content(spec_class: type[Section], content: dict[str, Any], file: Path | None) -> Section:
    try:
        return spec_class.validate_content(content, file)
    except ValidationError as error:
        prefix = f"{file}: " if file else ""
        messages = [prefix + message for message in describe_validation_error(spec_class, error)]
        raise UsageError(redact_message("\n".join(messages))) from None


def _parse_setting(setting: str) -> _Override:
    key, equals_sign, value = setting.partition("=")
    # The `=` of a URI that was given without a key may be inside its secret.
    if not (key and equals_sign) or "://" in key:
        raise UsageError(f"--set takes key.path=value, not {redact_message(setting)!r}.")
    return _Override(key_path=key.split("."), value=parse_yaml(value, f"--set {key}"))


def _set_value(content: dict[str, Any], key_path: list[str], value: Any) -> None:
    """Set a nested key of `content`, creating the sections that are missing."""
    section = content
    for key in key_path[:-1]:
        if section.get(key) is None:
            section[key] = {}
        section = section[key]
        if not isinstance(section, dict):
            raise UsageError(f"{'.'.join(key_path)} cannot be set: `{key}` has a value, not keys.")
    section[key_path[-1]] = value


def _resolve_paths(annotation: Any, value: Any) -> Any:
    """Return a value of the type `annotation` with its paths resolved from the working directory."""
    if isinstance(value, dict):
        return {key: _resolve_paths(get_field_type(annotation, [key]), item) for key, item in value.items()}
    if isinstance(value, list):
        return [_resolve_paths(annotation, item) for item in value]
    if isinstance(value, str) and value:
        return resolve_annotated_path(value, list(iter_nested_annotations(annotation)))
    return value


class _JobSchemaGenerator(GenerateJsonSchema):
    def function_before_schema(self, schema: Any) -> dict[str, Any]:
        """Allow what a `BeforeValidator` expands: an item for a list, a string for a section."""
        full_form = super().function_before_schema(schema)
        return {"anyOf": [full_form, full_form.get("items", {"type": "string"})]}


def build_job_schema() -> dict[str, Any]:
    """Return the JSON Schema of job files of every kind."""
    any_job = functools.reduce(operator.or_, map(pkgutil.resolve_name, _JOB_CLASS_NAMES.values()))
    schema = TypeAdapter(any_job).json_schema(schema_generator=_JobSchemaGenerator)
    dialect = _JobSchemaGenerator.schema_dialect
    return {"$schema": dialect, "title": "A corpusflow job", "required": ["kind"], **schema}
