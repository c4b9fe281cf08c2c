"""Unpickle an Annotator that corpusflow 0.1.0 pickled.

A pickle names the classes and functions that it needs, so those names are stored data. Such a pickle first
looks up `corpusflow.models.loading.assemble`. That lookup calls `install_legacy_names`, so the old names
exist only in a process that reads an old pickle.
"""

import sys
from collections.abc import Callable, Sequence
from typing import NamedTuple

from corpusflow.models import bundle, loading
from corpusflow.models.annotator import Annotator
from corpusflow.models.constraints import ConstraintOptions
from corpusflow.text import dictionary


class Wishes(NamedTuple):
    """The pickled form of ConstraintOptions."""

    protect: bool
    entries: Sequence[dictionary.DictionaryEntry]
    patterns: Sequence[str]


class _PickledBundle(NamedTuple):
    metadata: bundle.BundleMetadata
    sections: dict[str, bundle.Arrays]
    location: str


def install_legacy_names() -> Callable[..., Annotator]:
    """Define the old names of the pickled classes, and return the function that `assemble` stands for."""
    sys.modules["corpusflow.models.control"] = sys.modules[__name__]  # The module of `Wishes`.
    vars(bundle)["Description"] = bundle.BundleMetadata
    vars(dictionary)["Entry"] = dictionary.DictionaryEntry
    vars(loading)["Stored"] = _PickledBundle
    return _restore_annotator


def _restore_annotator(
    metadata: bundle.BundleMetadata,
    sections: dict[str, bundle.Arrays],
    device: str,
    options: Wishes,
    location: str,
    lemmatiser: _PickledBundle | None,
) -> Annotator:
    return loading.create_annotator(
        bundle.Bundle(metadata=metadata, sections=sections, location=location),
        options=ConstraintOptions(**options._asdict()),
        device=device,
        lemmatiser_bundle=None if lemmatiser is None else bundle.Bundle(**lemmatiser._asdict()),
    )
