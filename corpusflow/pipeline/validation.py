"""Refuse a job whose models, resource files or input columns cannot give what it requests."""

import difflib

from corpusflow.errors import UsageError
from corpusflow.formats.readers.base import Chunk, ParsedRows
from corpusflow.formats.schemas import iter_leaf_names
from corpusflow.formats.writers.base import SENTENCE_COLUMNS
from corpusflow.models.bundle import add_lemma_field, read_metadata, validate_lemmatiser
from corpusflow.pipeline.models import read_model_metadata
from corpusflow.spec.annotate import AnnotateJob
from corpusflow.storage.uris import redact_location

_MAX_LISTED_COLUMNS = 30


def validate_models(job: AnnotateJob) -> None:
    """Raise UsageError unless every model exists and produces the requested fields."""
    for annotated in job.get_annotated_columns():
        model_name = job.get_model_name(annotated.column)
        available_fields = read_model_metadata(model_name).fields
        if lemmatiser := job.get_lemmatiser_name(annotated.column):
            validate_lemmatiser(read_metadata(lemmatiser), lemmatiser)
            available_fields = add_lemma_field(available_fields)
        for field in annotated.field_columns:
            if field not in available_fields:
                raise UsageError(
                    f"The model {redact_location(model_name)} cannot make `{field}`. Set `output.fields` to "
                    f"some of its fields: {', '.join(available_fields) or 'it has none'}."
                )


def validate_resource_files(job: AnnotateJob) -> None:
    """Parse the dictionary, the patterns and the BPE codes, so that an error precedes any work."""
    # Imported late: these modules import numba, which a driver on a cluster otherwise does not need.
    if job.dictionary:
        from corpusflow.formats.user_dictionary import read_dictionary

        models = [read_model_metadata(job.get_model_name(column)) for column in job.input.column]
        for allows_spaces in {model.allows_spaces_in_tokens for model in models}:
            read_dictionary(job.dictionary, allows_spaces, encoding=job.dictionary_encoding)
    if job.patterns:
        from corpusflow.text.patterns import compile_patterns

        compile_patterns(job.patterns)
    if job.output.bpe:
        job.output.create_writer(job.get_annotated_columns())


def validate_columns(job: AnnotateJob, chunk: Chunk, rows: ParsedRows) -> None:
    """Raise UsageError if the columns that were parsed from `chunk` conflict with the job."""
    file_name, schema = chunk.source.name, rows.table.schema
    id_column = job.output.search.id
    if id_column and chunk.opens_file and _has_valid_rows(rows) and id_column not in iter_leaf_names(schema):
        raise UsageError(f"{file_name} has no column `{id_column}`, which `output.search.id` names.")
    if not job.output.writer_class.is_table_format:
        return
    kept_columns = job.select_kept_columns(schema.names)
    added_columns = job.get_added_columns()
    if job.sentences:
        added_columns += SENTENCE_COLUMNS
    for column in added_columns:
        if column in kept_columns:
            raise UsageError(
                f"{file_name} already has a column `{column}`, which the job would add. Rename that column, "
                "or omit it from `output.keep_columns`."
            )
    parent_column, dot, _ = job.input.column[0].partition(".")
    if job.sentences and dot and parent_column in kept_columns:
        raise UsageError(
            f"`sentences` replaces the annotated column, so it cannot be a nested one, as in {file_name}."
        )


def validate_keep_columns(job: AnnotateJob, chunk: Chunk, rows: ParsedRows) -> None:
    """Raise UsageError if the first chunk of the input lacks one of `output.keep_columns`.

    Later chunks and files may lack them, as they may lack any column: they then get nulls.
    """
    columns = rows.table.schema.names
    for column in job.output.keep_columns or ():
        if column not in columns and _has_valid_rows(rows):
            suggestions = difflib.get_close_matches(column, columns, n=1)
            raise UsageError(
                f"{chunk.source.name} has no top-level column `{column}`, which `output.keep_columns` names. "
                + (f"Did you mean `{suggestions[0]}`? " if suggestions else "")
                + f"Its columns are: {', '.join(columns[:_MAX_LISTED_COLUMNS])}."
            )


def _has_valid_rows(rows: ParsedRows) -> bool:
    """A chunk of JSON Lines without a valid row has no columns to check."""
    return len(rows.table) > len(rows.rejected_rows)
