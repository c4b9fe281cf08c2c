"""Join tokens into lines, transforming each distinct word only once.

The kernels are imported inside the functions, so that importing a writer does not import numba.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from corpusflow.formats.arrow_utils import ArrowColumn, combine_chunks, concat_strings, get_list_offsets


@dataclass(frozen=True, kw_only=True)
class TokenColumn:
    """One dictionary-encoded string for each token of a batch of rows.

    Attributes:
        vocabulary: string (word_count,). `join_tokens` omits a null entry, and the separator after it.
        indices: int32 (token_count,), each token's index in `vocabulary`.
    """

    vocabulary: pa.Array
    indices: np.ndarray


def map_vocabulary(
    lists: ArrowColumn, transform: Callable[[pa.Array], pa.Array] | None = None
) -> TokenColumn:
    """Dictionary-encode list<string> (row_count,), and apply `transform` to its distinct strings."""
    from corpusflow.formats.writers.dictionary_encoding import dictionary_encode_lists

    encoded = dictionary_encode_lists(combine_chunks(lists)).values
    vocabulary = transform(encoded.dictionary) if transform else encoded.dictionary
    return TokenColumn(vocabulary=vocabulary, indices=encoded.indices.to_numpy())


def join_tokens(
    lists: ArrowColumn,
    columns: Sequence[TokenColumn],
    *,
    column_separator: str = "",
    token_separator: str = " ",
) -> pa.Array:
    """Return string (row_count,): the tokens of each row, joined. A null row gives an empty string.

    Args:
        lists: list (row_count,). Only its lengths are read: they are the rows' token counts.
        columns: The strings to write for each token, in order.
        column_separator: The string between the columns of one token.
        token_separator: The string between tokens.
    """
    from corpusflow.formats.writers.string_gather import gather_strings

    # Put all the vocabularies in one array, each word followed by its separator.
    separators = [column_separator] * (len(columns) - 1) + [token_separator]
    vocabularies, shifted_indices = [], []
    first_index = 0
    for column, separator in zip(columns, separators, strict=True):
        vocabularies.append(concat_strings(column.vocabulary, separator))
        shifted_indices.append(column.indices + first_index)
        first_index += len(column.vocabulary)
    return gather_strings(
        strings=pa.concat_arrays(vocabularies),
        indices=np.stack(shifted_indices, axis=1).ravel().astype(np.int32, copy=False),
        row_offsets=get_list_offsets(lists) * len(columns),
        trim_bytes=len(token_separator.encode()),
    )
