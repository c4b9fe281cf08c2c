"""Look up the keys and types of a job specification by key path."""

from collections.abc import Iterator, Sequence
from typing import Any, get_args, get_origin

from pydantic import BaseModel


def iter_nested_annotations(annotation: Any) -> Iterator[Any]:
    """Yield a type annotation and, recursively, its arguments and `Annotated` metadata."""
    yield annotation
    for argument in get_args(annotation):
        yield from iter_nested_annotations(argument)


def get_field_types(annotation: Any) -> dict[str, Any]:
    """Return the keys that a section of this type accepts, each with its annotation."""
    return {
        key: field.rebuild_annotation()
        for nested in iter_nested_annotations(annotation)
        if isinstance(nested, type) and issubclass(nested, BaseModel)
        for key, field in nested.model_fields.items()
    }


def get_field_type(annotation: Any, key_path: Sequence[str | int]) -> Any:
    """Return the annotation at `key_path`, or None for an unknown key. List indices are ignored."""
    for key in key_path:
        if get_origin(annotation) is dict:
            annotation = get_args(annotation)[1]
        elif isinstance(key, str):
            annotation = get_field_types(annotation).get(key)
    return annotation
