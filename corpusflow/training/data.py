"""Read labelled and raw text, and encode labelled text as arrays."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds

from corpusflow.errors import InputError
from corpusflow.formats import treebank, wordlist
from corpusflow.storage.errors import translate_read_errors
from corpusflow.storage.files import read_lines
from corpusflow.storage.filesystem import get_filesystem
from corpusflow.storage.uris import get_file_name, redact_location
from corpusflow.text.batch import TextBatch, make_text_batch
from corpusflow.text.graphemes import Graphemes
from corpusflow.text.tokens import Tokens, align_tokens

# Training uses about thirty times the size of the text in memory.
MAX_TEXT_BYTES = 1 << 30


class Corpus(NamedTuple):
    """Labelled text, with each token's annotation stored as an index into the distinct annotations."""

    graphemes: Graphemes
    tokens: Tokens
    words: pa.Table
    """Each distinct combination of form, lemma and part of speech, in `wordlist.SCHEMA`."""
    word_indices: np.ndarray
    """int32 (token_count,): each token's row in `words`."""


def read_labelled_text(locations: Sequence[str]) -> pa.Table:
    """Read treebanks, Parquet files and the output directories of corpus jobs into one table.

    Returns:
        The columns of `treebank.SCHEMA` that any of the inputs has, always with `text` and `tokens`.

    Raises:
        InputError: An input is not labelled text, or the text exceeds `MAX_TEXT_BYTES`.
    """
    table = pa.concat_tables(map(_read_labelled_input, locations), promote_options="default")
    if table["text"].nbytes > MAX_TEXT_BYTES:
        raise InputError(
            f"The labelled text has {table['text'].nbytes >> 20} MB, which exceeds the limit of "
            f"{MAX_TEXT_BYTES >> 20} MB. Use a sample of it."
        )
    return table


def read_raw_text(locations: Sequence[str]) -> TextBatch:
    """Read text files into one batch, with a row per line."""
    lines = [line for location in locations for line in read_lines(location)]
    return make_text_batch(pa.array(lines, pa.large_string()))


def build_corpus(table: pa.Table) -> Corpus:
    """Encode the labelled text in `table`. A missing `lemmas` or `pos` column is treated as all null."""
    _, graphemes, tokens = align_tokens(table)
    token_count = len(tokens.starts)
    # Each iteration splits the distinct words found so far by the values of one more column.
    word_indices = np.zeros(token_count, np.int64)
    word_columns: list[pa.Array] = []
    for name in ("tokens", "lemmas", "pos"):
        values = _flatten_column(table, name, token_count)
        encoded = values.dictionary_encode(null_encoding="encode").combine_chunks()
        value_count = len(encoded.dictionary)
        pairs = pa.array(word_indices * value_count + encoded.indices.to_numpy()).dictionary_encode()
        word_indices = pairs.indices.to_numpy().astype(np.int64)
        parent_indices, value_indices = np.divmod(pairs.dictionary.to_numpy(), max(value_count, 1))
        word_columns = [column.take(parent_indices) for column in word_columns]
        word_columns.append(encoded.dictionary.take(value_indices))
    return Corpus(graphemes, tokens, pa.table(word_columns, wordlist.SCHEMA), word_indices.astype(np.int32))


def _flatten_column(table: pa.Table, name: str, token_count: int) -> pa.ChunkedArray:
    """Return the value of each token in the list column `name`."""
    values = pc.list_flatten(table[name]) if name in table.schema.names else []
    if len(values) == 0:
        return pa.chunked_array([pa.nulls(token_count, pa.string())])
    if len(values) != token_count:
        raise InputError(f"The labelled text has {token_count:,} tokens, but {len(values):,} {name}.")
    return values


def _read_labelled_input(location: str) -> pa.Table:
    filesystem, path = get_filesystem(location)
    with translate_read_errors(location):
        is_directory = filesystem.get_file_info(path).type == pa.fs.FileType.Directory
        if not is_directory and ".parquet" not in get_file_name(location):
            return treebank.read_treebank(location)
        try:
            dataset = ds.dataset(path, filesystem=filesystem)
            if missing_columns := {"text", "tokens"} - set(dataset.schema.names):
                raise InputError(f"{redact_location(location)} has no column `{min(missing_columns)}`.")
            schema = pa.schema(field for field in treebank.SCHEMA if field.name in dataset.schema.names)
            return dataset.to_table(schema.names).cast(schema)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
            raise InputError(
                f"{redact_location(location)} is not labelled text in Parquet: {error}"
            ) from None
