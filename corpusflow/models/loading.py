"""Load a model: from a name to a Bundle, through its kind's loader, to an Annotator."""

import dataclasses
import functools
import os
import pkgutil
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from corpusflow.errors import UsageError
from corpusflow.formats.user_dictionary import read_dictionary
from corpusflow.models.annotator import OFFSET_FIELDS, Annotator
from corpusflow.models.batching import SINGLE_THREADED, get_gpu_batch_config
from corpusflow.models.bundle import (
    Bundle,
    add_lemma_field,
    load_bundle,
    translate_bundle_errors,
    validate_lemmatiser,
)
from corpusflow.models.constraints import ConstraintOptions
from corpusflow.models.interfaces import Components
from corpusflow.models.kinds import COMPOUND_MODE, get_model_kind
from corpusflow.models.tokenisers import MORPHEME_MODES
from corpusflow.storage.uris import redact_location, resolve_location
from corpusflow.text.dictionary import DictionaryEntry


def load(
    name: str | os.PathLike[str],
    device: str = "cpu",
    protect: bool = True,
    dictionary: str | os.PathLike[str] | None = None,
    patterns: str | Sequence[str] = (),
    lemmatiser: str | os.PathLike[str] | None = None,
    *,
    dictionary_encoding: str = "utf-8",
) -> Annotator:
    """Load a model.

    Args:
        name: The name of a bundled model, or the directory or URI of a bundle.
        device: Where a neural model runs: "cpu", "cuda", or one GPU such as "cuda:1".
        protect: Keep each URL, e-mail address and number as one token, and do not split a run of Latin
            letters.
        dictionary: A file of words that are always tokens.
        patterns: Regular expressions whose matches are each one token.
        lemmatiser: A sequence-to-sequence model, whose lemmas replace the model's own.
        dictionary_encoding: The encoding of `dictionary`, as a Python codec name such as "euc-jp".

    Raises:
        UsageError: An argument names no usable model, device, pattern or encoding.
        InputError: A bundle is corrupt, or the dictionary cannot be read.
    """
    bundle = load_bundle(os.fspath(name))
    entries: Sequence[DictionaryEntry] = ()
    if dictionary is not None:
        entries = read_dictionary(
            resolve_location(os.fspath(dictionary), Path.cwd()),
            bundle.metadata.allows_spaces_in_tokens,
            encoding=dictionary_encoding,
        )
    options = ConstraintOptions(
        protect=bool(protect),
        entries=entries,
        patterns=[patterns] if isinstance(patterns, str) else list(patterns),
    )
    return create_annotator(
        bundle,
        options=options,
        device=str(device),
        lemmatiser_bundle=None if lemmatiser is None else load_bundle(os.fspath(lemmatiser)),
    )


def create_annotator(
    bundle: Bundle,
    *,
    options: ConstraintOptions,
    device: str = "cpu",
    lemmatiser_bundle: Bundle | None = None,
) -> Annotator:
    """Build the Annotator of a bundle that is in memory.

    Args:
        bundle: The model.
        options: The user's constraints.
        device: As for `load`. Of two bundles, one that does not support a GPU stays on the CPU.
        lemmatiser_bundle: A model whose lemmas replace those of `bundle`.
    """
    bundles = [bundle]
    if lemmatiser_bundle is not None:
        validate_lemmatiser(lemmatiser_bundle.metadata, lemmatiser_bundle.location)
        bundles.append(lemmatiser_bundle)
    if device != "cpu" and not any(get_model_kind(used.metadata).supports_gpu for used in bundles):
        raise UsageError(
            f"`device` is {device!r}, but the {bundle.metadata.kind} model "
            f"{redact_location(bundle.location)} runs on the CPU only."
        )

    components = load_components(bundle, device)
    fields = bundle.metadata.fields
    if lemmatiser_bundle is not None:
        fields = add_lemma_field(fields)
        components = dataclasses.replace(
            components,
            lemmatiser=load_components(lemmatiser_bundle, device).lemmatiser,
            single_text_kernels={},
        )
    return Annotator(
        components,
        fields=fields,
        options=options,
        allows_spaces_in_tokens=bundle.metadata.allows_spaces_in_tokens,
        batch_config=SINGLE_THREADED if device == "cpu" else get_gpu_batch_config(),
        recreate=functools.partial(
            create_annotator, bundle, options=options, device=device, lemmatiser_bundle=lemmatiser_bundle
        ),
    )


def load_components(bundle: Bundle, device: str) -> Components:
    """Run the loader of the bundle's kind: on `device` if the kind supports a GPU, and else on the CPU.

    Raises:
        CorruptBundleError: The bundle's settings, arrays and fields are inconsistent.
    """
    metadata = bundle.metadata
    kind = get_model_kind(metadata)
    loader = pkgutil.resolve_name(kind.loader)
    with translate_bundle_errors(bundle):
        components: Components = loader(bundle, device if kind.supports_gpu else "cpu")
        predictors = {"lemmas": components.lemmatiser, "pos": components.pos_tagger}
        label_fields = [field for field, predictor in predictors.items() if predictor is not None]
        expected_fields = list_fields(metadata.segmentation_mode, label_fields)
        if metadata.fields != expected_fields:
            raise ValueError(f"fields must be {expected_fields} for this model, got {metadata.fields}")
    return components


def list_fields(segmentation_mode: str, label_fields: Iterable[str]) -> list[str]:
    """Return a model's fields in their stored order. `label_fields` is a subsequence of (lemmas, pos)."""
    fields = ["tokens", *label_fields]
    if segmentation_mode in (*MORPHEME_MODES, COMPOUND_MODE):
        fields.append("morphemes")
    return [*fields, *OFFSET_FIELDS]


def __getattr__(name: str) -> Any:
    """Resolve the function that a pickle from corpusflow 0.1.0 starts with. See `legacy_pickles`."""
    if name == "assemble":
        from corpusflow.models.legacy_pickles import install_legacy_names

        return install_legacy_names()
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
