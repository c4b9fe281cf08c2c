"""Load a job's models, one for each annotated column, and identify them by digest."""

import functools
import hashlib
from collections.abc import Iterable, Sequence
from typing import Any, Protocol

import pyarrow as pa

import corpusflow
from corpusflow.errors import UsageError
from corpusflow.formats.arrow_utils import ArrowColumn, split_on_whitespace
from corpusflow.models.bundle import BundleMetadata, read_metadata
from corpusflow.models.kinds import ModelKind, get_model_kind
from corpusflow.spec.annotate import AnnotateJob
from corpusflow.spec.base import NO_MODEL
from corpusflow.storage.files import read_bytes


class Model(Protocol):
    """The part of `Annotator` that a job uses. Threads may share an instance."""

    def annotate(self, texts: Any, fields: Sequence[str]) -> pa.Table:
        """Return a row for each text and a list column for each of `fields`."""


class _WhitespaceModel:
    """`model: none`, for text that is already tokenised."""

    def annotate(self, texts: ArrowColumn, fields: Sequence[str]) -> pa.Table:
        """Return the only field, `tokens`."""
        return pa.table({"tokens": split_on_whitespace(texts)})


def read_model_metadata(name: str) -> BundleMetadata:
    """Return the metadata of a model as a job names it, which includes `none`."""
    if name == NO_MODEL:
        return BundleMetadata(kind=NO_MODEL, fields=["tokens"], settings={}, digest=NO_MODEL)
    return read_metadata(name)


def read_model_kinds(names: Iterable[str | None]) -> list[ModelKind]:
    """Return the kinds of the named models. `none` and an unset lemmatiser have no kind."""
    return [get_model_kind(read_metadata(name)) for name in names if name and name != NO_MODEL]


def supports_gpu(names: Iterable[str | None]) -> bool:
    """Return whether one of the named models can run on a GPU."""
    return any(kind.supports_gpu for kind in read_model_kinds(names))


def compute_digests(job: AnnotateJob) -> dict[str, Any]:
    """Return, by job key, the digests of the models and files that a worker loads."""
    return {
        "model": read_model_metadata(job.model).digest,
        "models": {column: read_model_metadata(name).digest for column, name in job.models.items()},
        "lemmatiser": job.lemmatiser and read_metadata(job.lemmatiser).digest,
        "dictionary": job.dictionary and _compute_file_digest(job.dictionary),
        "output.bpe": [_compute_file_digest(location) for location in job.output.bpe],
    }


def _compute_file_digest(location: str) -> str:
    return hashlib.sha256(read_bytes(location)).hexdigest()


def load_models(job: AnnotateJob, settings: dict[str, Any], device: str = "cpu") -> dict[str, Model]:
    """Return the model of each annotated column.

    Args:
        job: The job.
        settings: The settings of a plan or a manifest. The digests in them may have been computed hours
            earlier, or on a node with other copies of the files, so they are checked again.
        device: Where to run the models that support a GPU. The others run on the CPU.

    Raises:
        UsageError: A model or a file no longer has the digest in `settings`.
    """

    @functools.cache
    def load_model(name: str, lemmatiser: str | None) -> Model:
        if name == NO_MODEL:
            return _WhitespaceModel()
        return corpusflow.load(
            name,
            device=device if supports_gpu([name, lemmatiser]) else "cpu",
            protect=job.protect,
            dictionary=job.dictionary,
            dictionary_encoding=job.dictionary_encoding,
            patterns=job.patterns,
            lemmatiser=lemmatiser,
        )

    models = {
        column: load_model(job.get_model_name(column), job.get_lemmatiser_name(column))
        for column in job.input.column
    }
    # After loading, so that a file that is replaced in between is detected too.
    for key, digest in compute_digests(job).items():
        if digest != settings[key]:
            raise UsageError(
                f"The `{key}` is not the one that the job began with: its digest has changed. Restore the "
                "original (for a bundled model, install the version of corpusflow that the job ran with), "
                "or submit the job again with --overwrite."
            )
    return models
