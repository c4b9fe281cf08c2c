"""The base class and the field types that all job specifications share."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PrivateAttr,
    ValidationInfo,
)

from corpusflow.models.bundle import list_bundled_models
from corpusflow.storage.uris import resolve_location

# The model name for a column that is copied without annotation.
NO_MODEL = "none"

# A list of one string may be written without brackets.
SCALAR_AS_LIST = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
NON_EMPTY = Field(min_length=1)
# Removes duplicates and keeps the order.
DISTINCT = AfterValidator(lambda items: tuple(dict.fromkeys(items)))


class Spec(BaseModel):
    """A section of a job file. It is immutable, and an unknown key is an error."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, validate_default=True, allow_inf_nan=False, use_attribute_docstrings=True
    )

    _job_file: str | None = PrivateAttr(default=None)

    @classmethod
    def validate_content(cls, content: dict[str, Any], job_file: Path | None) -> Self:
        """Validate parsed YAML, resolving relative paths from the directory of `job_file`, if there is one.

        Raises:
            pydantic.ValidationError: A key or a value is invalid.
        """
        spec = cls.model_validate(content, context={"job_file": job_file})
        if job_file is not None:
            spec._job_file = str(job_file.absolute())
        return spec

    @property
    def job_file(self) -> str | None:
        """The absolute path of the file that this job was loaded from, so that it is not read as input."""
        return self._job_file

    def __eq__(self, other: object) -> bool:
        """Compare the fields only. Pydantic would also compare `job_file`, which is not a setting."""
        if not isinstance(other, Spec):
            return NotImplemented
        return type(self) is type(other) and dict(self) == dict(other)


def _resolve_model_name(name: str, base_directory: Path) -> str:
    if name in (*list_bundled_models(), NO_MODEL):
        return name
    location = resolve_location(name, base_directory)
    # A bare word that is not a directory is a misspelt model name, which is best reported as it was typed.
    return location if "/" in name or Path(location).exists() else name


def _resolve_dataset_name(name: str, base_directory: Path) -> str:
    location = resolve_location(name, base_directory)
    return location if Path(location).exists() else name


def _make_path_validator(resolve_path: Callable[[str, Path], str]) -> AfterValidator:
    def validate_path(value: str, info: ValidationInfo) -> str:
        job_file = (info.context or {}).get("job_file")
        return resolve_path(value, job_file.parent if job_file else Path.cwd())

    return AfterValidator(validate_path)


_LOCATION_VALIDATOR = _make_path_validator(resolve_location)
_MODEL_VALIDATOR = _make_path_validator(_resolve_model_name)
_DATASET_VALIDATOR = _make_path_validator(_resolve_dataset_name)

Location = Annotated[str, Field(min_length=1), _LOCATION_VALIDATOR]
"""A URI, or a path that is made absolute from the job file's directory, or else the working directory."""

ModelName = Annotated[str, Field(min_length=1), _MODEL_VALIDATOR]
"""A bundled model's name, or the location of a bundle."""

DatasetName = Annotated[str, Field(min_length=1), _DATASET_VALIDATOR]
"""A directory if one of that name exists, and otherwise a name on the Hugging Face Hub."""


def resolve_annotated_path(value: str, annotations: list[Any]) -> str:
    """Resolve `value` from the working directory if `annotations` are those of one of the types above."""
    if _MODEL_VALIDATOR in annotations:
        return _resolve_model_name(value, Path.cwd())
    if _DATASET_VALIDATOR in annotations:
        return _resolve_dataset_name(value, Path.cwd())
    if _LOCATION_VALIDATOR in annotations:
        return resolve_location(value, Path.cwd())
    return value
