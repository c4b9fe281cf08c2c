"""Read, validate and serialise a bundle: the directory that stores one model.

A bundle holds `bundle.json`, `arrays.safetensors` and a model card, so loading one runs no code from it.
Job validation and `--help` import this module, so it must not import numpy, numba or torch at import time.
"""

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from corpusflow.errors import InputError, UsageError
from corpusflow.models.kinds import MODEL_KINDS, get_model_kind
from corpusflow.storage.files import read_bytes
from corpusflow.storage.uris import is_uri, join_location, redact_location

if TYPE_CHECKING:
    import numpy as np

Arrays = dict[str, "np.ndarray"]

FORMAT_VERSION = 1
METADATA_FILE = "bundle.json"
ARRAYS_FILE = "arrays.safetensors"
CARD_FILE = "CARD.md"
_BUNDLED_DIRECTORY = Path(__file__).with_name("bundled")


class CorruptBundleError(InputError):
    """A bundle's files are unreadable, or inconsistent with each other."""


@dataclass(frozen=True)
class BundleMetadata:
    """The content of bundle.json. The attribute names are its keys, so they cannot be renamed.

    Attributes:
        kind: A key of MODEL_KINDS.
        fields: The output fields of the model.
        settings: What the model needs besides its arrays.
        training: How the model was trained, and its scores on the dev set.
        digest: SHA-256 of all that determines the output: `kind`, `fields`, `settings` and the arrays.
    """

    kind: str
    fields: list[str]
    settings: dict[str, Any]
    training: dict[str, Any] = field(default_factory=dict)
    digest: str = ""

    @property
    def segmentation_mode(self) -> Any:
        """The stored `settings.layout`: a `tokenisers.SegmentationMode` once a loader has validated it."""
        return self.settings.get("layout", "words")

    @property
    def allows_spaces_in_tokens(self) -> bool:
        """Whether a token can contain a space, as a Vietnamese word of several syllables does."""
        return self.segmentation_mode == "syllables"


@dataclass(frozen=True, kw_only=True)
class Bundle:
    """A bundle in memory.

    Attributes:
        metadata: The content of bundle.json.
        sections: The arrays. `sections[a][b]` is stored under the name "a/b".
        location: The bundled name, directory or URI that the user gave, for error messages.
    """

    metadata: BundleMetadata
    sections: dict[str, Arrays]
    location: str


def list_bundled_models() -> list[str]:
    """Return the sorted names of the models that are installed with the package."""
    return sorted(file.parent.name for file in _BUNDLED_DIRECTORY.glob(f"*/{METADATA_FILE}"))


def read_metadata(location: str) -> BundleMetadata:
    """Read the bundle.json of a bundled name, a directory or a URI.

    Raises:
        UsageError: There is no readable model at `location`, or it needs a later corpusflow.
        CorruptBundleError: bundle.json is invalid.
    """
    try:
        content = _read_bundle_file(location, METADATA_FILE)
    except InputError as error:
        if isinstance(error.__context__, PermissionError) or is_uri(location):
            raise UsageError(f"The model cannot be loaded: {error}") from None
        raise UsageError(
            f"There is no model {redact_location(location)!r}. "
            f"Pass a bundled model ({', '.join(list_bundled_models())}), "
            f"or a directory that contains a {METADATA_FILE}."
        ) from None
    try:
        return _parse_metadata(content, location)
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
        raise make_corrupt_bundle_error(location, f"{METADATA_FILE} is invalid ({error})") from None


def load_bundle(location: str) -> Bundle:
    """Read the metadata and arrays of a bundled name, a directory or a URI, and verify their digest."""
    from safetensors import SafetensorError
    from safetensors.numpy import load

    metadata = read_metadata(location)
    serialised_arrays = _read_bundle_file(location, ARRAYS_FILE)
    if _compute_digest(metadata, serialised_arrays) != metadata.digest:
        raise make_corrupt_bundle_error(location, f"its files do not match the digest in {METADATA_FILE}")
    try:
        sections = nest_sections(load(serialised_arrays))
    except (SafetensorError, KeyError, ValueError) as error:
        raise make_corrupt_bundle_error(location, f"{ARRAYS_FILE} is invalid ({error})") from None
    return Bundle(metadata=metadata, sections=sections, location=location)


def serialise_bundle(metadata: BundleMetadata, sections: Mapping[str, Arrays]) -> dict[str, bytes]:
    """Return each file's content by name, in write order: bundle.json is last, as it marks a model."""
    from safetensors.numpy import save

    serialised_arrays = save(flatten_sections(sections))
    content = {
        "format_version": FORMAT_VERSION,
        **asdict(metadata),
        "digest": _compute_digest(metadata, serialised_arrays),
    }
    return {
        ARRAYS_FILE: serialised_arrays,
        METADATA_FILE: json.dumps(content, ensure_ascii=False).encode() + b"\n",
    }


def flatten_sections(sections: Mapping[str, Arrays]) -> Arrays:
    """Key each array by "section/name", since safetensors has one flat namespace."""
    return {
        f"{section}/{name}": array for section, arrays in sections.items() for name, array in arrays.items()
    }


def nest_sections(arrays: Arrays) -> dict[str, Arrays]:
    """Invert `flatten_sections`."""
    sections: dict[str, Arrays] = {}
    for key, array in arrays.items():
        section, name = key.split("/")
        sections.setdefault(section, {})[name] = array
    return sections


def validate_lemmatiser(metadata: BundleMetadata, location: str) -> None:
    """Raise UsageError unless the bundle can be passed as the `lemmatiser` of another model."""
    if not get_model_kind(metadata).can_replace_lemmatiser or "lemmas" not in metadata.fields:
        raise UsageError(
            f"`lemmatiser` is {redact_location(location)} (kind {metadata.kind!r}), "
            "which is not a sequence-to-sequence model that makes lemmas."
        )


def add_lemma_field(fields: list[str]) -> list[str]:
    """Return a model's fields once it has a lemmatiser: `lemmas` follows `tokens`."""
    return list(dict.fromkeys([*fields[:1], "lemmas", *fields]))


def make_corrupt_bundle_error(location: str, reason: str) -> CorruptBundleError:
    """Build the error for the bundle at `location`. `reason` is a clause with no full stop."""
    return CorruptBundleError(
        f"The model {redact_location(location)} is corrupt: {reason}. Copy or train it again."
    )


@contextmanager
def translate_bundle_errors(bundle: Bundle) -> Iterator[None]:
    """Raise CorruptBundleError in place of what a missing or invalid setting or array causes in a loader."""
    try:
        yield
    except KeyError as error:
        reason = f"the setting, section or array {error} is missing"
        raise make_corrupt_bundle_error(bundle.location, reason) from None
    except (ValueError, TypeError, IndexError, OverflowError, AttributeError) as error:
        raise make_corrupt_bundle_error(bundle.location, str(error).rstrip(".")) from None


def _read_bundle_file(location: str, file_name: str) -> bytes:
    if location in list_bundled_models():
        directory = str(_BUNDLED_DIRECTORY / location)
    elif is_uri(location):
        directory = location
    else:
        directory = str(Path(location).expanduser())
    return read_bytes(join_location(directory, file_name))


def _parse_metadata(content: bytes, location: str) -> BundleMetadata:
    values = json.loads(content)
    format_version = values.pop("format_version")
    if format_version > FORMAT_VERSION:
        raise UsageError(
            f"The model {redact_location(location)} has format_version {format_version}, and this version "
            f"of corpusflow reads up to {FORMAT_VERSION}. Upgrade corpusflow to use it."
        )
    metadata = BundleMetadata(**values)
    if metadata.kind not in MODEL_KINDS:
        raise ValueError(f"kind must be one of {', '.join(MODEL_KINDS)}, got {metadata.kind!r}")
    if not all(isinstance(name, str) for name in metadata.fields):
        raise ValueError(f"fields must be a list of strings, got {metadata.fields!r}")
    if not isinstance(metadata.segmentation_mode, str):
        raise ValueError(f"settings.layout must be a string, got {metadata.segmentation_mode!r}")
    return metadata


def _compute_digest(metadata: BundleMetadata, serialised_arrays: bytes) -> str:
    digest = hashlib.sha256(json.dumps([metadata.kind, metadata.fields, metadata.settings]).encode())
    digest.update(serialised_arrays)
    return digest.hexdigest()
