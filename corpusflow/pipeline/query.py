"""Analyse a query exactly as the documents of a search index were analysed."""

import os
from collections.abc import Callable
from pathlib import Path

import pyarrow as pa

from corpusflow.errors import UsageError
from corpusflow.formats.writers.registry import list_formats
from corpusflow.formats.writers.search import SearchWriter
from corpusflow.pipeline.manifest import read_manifest, restore_job
from corpusflow.pipeline.models import load_models
from corpusflow.pipeline.upgrade import check_index_is_reproducible
from corpusflow.storage.uris import redact_location, resolve_location


def query_analyser(output_directory: str | os.PathLike[str]) -> Callable[[str], list[str]]:
    """Return a function from a query to its terms, using the model and settings that built an index.

    Args:
        output_directory: The path or URI of a job's output or an export, in a search format.

    Raises:
        UsageError: It is not a search index, or a model or dictionary has changed since it was built.
    """
    location = resolve_location(os.fspath(output_directory), Path.cwd())
    manifest = read_manifest(location)
    job = restore_job(manifest, location)
    annotated = job.get_annotated_columns()[0]
    writer = job.output.create_writer([annotated]) if job.output.writer_class.is_search_format else None
    if not isinstance(writer, SearchWriter):
        search_formats = " or ".join(list_formats(lambda cls: cls.is_search_format))
        raise UsageError(f"{redact_location(location)} holds {job.output.format}, not {search_formats}.")
    check_index_is_reproducible(job, manifest["settings"])
    model = load_models(job, manifest["settings"])[annotated.column]

    def analyse_query(query: str) -> list[str]:
        fields = model.annotate(pa.array([query], pa.string()), list(annotated.field_columns))
        terms = writer.extract_terms(fields.rename_columns(annotated.field_columns), annotated)
        return terms[0].as_py().split()

    return analyse_query
