"""Tokens as spans of graphemes: made from a model's boundaries, or aligned with pre-split text."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numba import uint64

from corpusflow.errors import InputError
from corpusflow.jit.decorators import kernel
from corpusflow.text.batch import TextBatch, make_text_batch
from corpusflow.text.char_table import BLANK
from corpusflow.text.graphemes import ROW_PADDING, Graphemes, decode_batch


class Tokens(NamedTuple):
    """The tokens of all rows, in order."""

    starts: np.ndarray  # uint32 (token_count,), the index of the token's first grapheme
    ends: np.ndarray  # uint32 (token_count,), the index after its last grapheme
    row_offsets: np.ndarray  # int32 (row_count + 1,). Row r has the tokens up to row_offsets[r + 1].


class TokenisedText(NamedTuple):
    """Text in each of its three forms."""

    batch: TextBatch
    graphemes: Graphemes
    tokens: Tokens


@kernel
def boundaries_to_tokens(graphemes: Graphemes, boundaries: np.ndarray) -> Tokens:
    """Return the spans between boundaries that are not white space.

    Args:
        graphemes: The decoded text.
        boundaries: uint8 (grapheme_count,), 1 where a boundary precedes the grapheme. It obeys the mask.
    """
    scripts = graphemes.scripts
    starts = np.empty(len(boundaries), np.uint32)
    ends = np.empty(len(boundaries), np.uint32)
    row_offsets = np.empty(len(graphemes.row_offsets), np.int32)
    start_count = end_count = 0
    for row in range(len(row_offsets) - 1):
        row_offsets[row] = start_count
        is_in_token = False
        for index in range(graphemes.row_offsets[row], graphemes.row_offsets[row + 1] - ROW_PADDING + 1):
            # Always store, and advance only at a boundary: a branch would be mispredicted half the time.
            starts[uint64(start_count)] = ends[uint64(end_count)] = index
            end_count += boundaries[uint64(index)] & is_in_token
            is_in_token = scripts[uint64(index)] != BLANK
            start_count += boundaries[uint64(index)] & is_in_token
    row_offsets[-1] = start_count
    return Tokens(starts[:start_count], ends[:start_count], row_offsets)


def tokens_to_boundaries(graphemes: Graphemes, tokens: Tokens) -> np.ndarray:
    """Return uint8 (grapheme_count,), 1 where a boundary precedes the grapheme."""
    boundaries = (graphemes.scripts == BLANK).astype(np.uint8)
    # Where gold data splits a grapheme cluster, the cluster goes to the earlier token.
    boundaries[np.maximum(tokens.starts, np.append(0, tokens.ends[:-1]))] = 1
    boundaries[tokens.ends] = 1
    return boundaries


def align_tokens(table: pa.Table) -> TokenisedText:
    """Find the span of each string in the column `tokens` within the column `text`.

    Raises:
        InputError: A row's tokens are not its text, apart from white space between them.
    """
    batch = make_text_batch(table["text"].cast(pa.large_string()).combine_chunks())
    token_lists = table["tokens"].cast(pa.list_(pa.large_string())).combine_chunks()
    row_offsets = np.append(0, token_lists.value_lengths().fill_null(0).to_numpy().cumsum()).astype(np.int32)
    graphemes = decode_batch(batch)
    tokens = Tokens(np.empty(row_offsets[-1], np.uint32), np.empty(row_offsets[-1], np.uint32), row_offsets)
    failed_row = _fill_token_spans(batch, graphemes, make_text_batch(token_lists.flatten()), tokens)
    if failed_row >= 0:
        text = table["text"][failed_row]
        raise InputError(f"The tokens of row {failed_row + 1} do not join to its text: {text}")
    return TokenisedText(batch, graphemes, tokens)


@kernel
def _fill_token_spans(batch: TextBatch, graphemes: Graphemes, token_texts: TextBatch, tokens: Tokens) -> int:
    """Fill `tokens.starts` and `tokens.ends`. Return the first row that cannot be aligned, or -1."""
    byte_offsets = graphemes.byte_offsets
    for row in range(len(batch.starts)):
        index, row_end = graphemes.row_offsets[row], graphemes.row_offsets[row + 1] - ROW_PADDING
        offset = batch.starts[row]
        for token in range(tokens.row_offsets[row], tokens.row_offsets[row + 1] + 1):
            while index < row_end and (
                byte_offsets[index + 1] <= offset or graphemes.scripts[index] == BLANK
            ):
                index += 1
                offset = max(offset, byte_offsets[index])
            if token == tokens.row_offsets[row + 1]:
                break
            tokens.starts[token] = index
            if token_texts.starts[token] == token_texts.ends[token]:
                return row
            for byte in token_texts.data[token_texts.starts[token] : token_texts.ends[token]]:
                if offset == batch.ends[row] or batch.data[offset] != byte:
                    return row
                offset += 1
            # A token that ends inside a grapheme cluster takes the whole cluster.
            while byte_offsets[index + 1] < offset:
                index += 1
            tokens.ends[token] = index + 1
        if index < row_end:
            return row
    return -1
