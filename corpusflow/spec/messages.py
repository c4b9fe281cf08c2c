"""Describe pydantic's validation errors in terms of a job file's keys."""

import difflib
from collections.abc import Sequence

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from corpusflow.spec.base import Spec
from corpusflow.spec.field_types import get_field_type, get_field_types


def describe_validation_error(spec_class: type[Spec], error: ValidationError) -> list[str]:
    """Return one message for each distinct cause of `error`."""
    details = [detail for detail in error.errors() if detail["type"] != "default_factory_not_called"]
    # A misspelt key also leaves the correct one missing, and an invalid item leaves its list too short.
    root_causes = [detail for detail in details if detail["type"] not in ("missing", "too_short")]
    return list(dict.fromkeys(_describe_detail(spec_class, detail) for detail in root_causes or details))


def _describe_detail(spec_class: type[Spec], detail: ErrorDetails) -> str:
    error_type, error_path = detail["type"], detail["loc"]
    if error_type in ("extra_forbidden", "invalid_key"):
        valid_keys = list(get_field_types(get_field_type(spec_class, error_path[:-1])))
        choices = describe_choices(str(error_path[-1]), valid_keys)
        return f"unknown key `{'.'.join(map(str, error_path))}`. {choices}"

    key_path = [key for key in error_path if isinstance(key, str)]
    # After the last real key, pydantic appends the name of a union member.
    while key_path and get_field_type(spec_class, key_path) is None:
        key_path.pop()
    key = ".".join(key_path)
    message = detail["msg"].removeprefix("Value error, ").rstrip(".")
    if error_type == "missing":
        return f"`{key}` is missing."
    if error_type == "value_error":
        return f"`{key}`: {message}." if key else f"{message}."
    if error_type == "model_type":
        return f"`{key}` takes keys: {', '.join(get_field_types(get_field_type(spec_class, key_path)))}."
    return f"`{key}` cannot be {detail['input']!r}. {message}."


def describe_choices(invalid_value: str, valid_values: Sequence[str]) -> str:
    """List the valid values, after suggesting the closest one to `invalid_value` if any is close."""
    closest = difflib.get_close_matches(invalid_value.lower(), valid_values, n=1, cutoff=0.5)
    suggestion = f"Did you mean `{closest[0]}`? " if closest else ""
    return f"{suggestion}Valid: {', '.join(valid_values)}."
