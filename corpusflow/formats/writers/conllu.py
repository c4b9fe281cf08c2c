"""The `conllu` output format."""

import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusflow.formats.arrow_utils import (
    combine_chunks,
    concat_strings,
    get_list_lengths,
    get_string_bytes,
    join_with_spaces,
    split_on_whitespace,
)
from corpusflow.formats.schemas import get_text_column
from corpusflow.formats.writers.base import Writer, make_row_ids
from corpusflow.formats.writers.token_join import TokenColumn, join_tokens, map_vocabulary

# XPOS, FEATS, HEAD, DEPREL and DEPS, which are empty, then MISC. The index is 1 if a space follows the token.
_TRAILING_CELLS = ["_\t_\t_\t_\t_\tSpaceAfter=No", "_\t_\t_\t_\t_\t_"]


class ConlluWriter(Writer):
    """Writes CoNLL-U with the columns ID, FORM, LEMMA, UPOS and MISC, in NFC as the format requires."""

    suffix = ".conllu"
    default_fields = ("tokens", "lemmas", "pos")
    allowed_fields = ("tokens", "lemmas", "pos")
    implied_fields = ("tokens",)
    supports_multiple_columns = False
    requires_model = True
    requires_text = True

    def encode(self, table: pa.Table, part_name: str) -> bytes:
        """Return a sentence for each row. A row with no tokens is omitted: a sentence cannot be empty."""
        if table.num_rows == 0:
            return b""
        (annotated,) = self.options.annotated_columns
        tokens = combine_chunks(table[annotated.field_columns["tokens"]])
        token_counts = get_list_lengths(tokens)
        text_spans = split_on_whitespace(get_text_column(table, annotated.column))
        forms = map_vocabulary(tokens)

        columns = [
            _number_tokens(token_counts),
            TokenColumn(vocabulary=_normalise_to_nfc(forms.vocabulary), indices=forms.indices),
        ]
        for field in ("lemmas", "pos"):
            if field in self.options.fields:
                columns.append(map_vocabulary(table[annotated.field_columns[field]], _normalise_to_nfc))
            else:
                columns.append(TokenColumn(vocabulary=pa.array(["_"]), indices=np.zeros_like(forms.indices)))
        has_space_after = _find_spaces_after(forms, text_spans).astype(np.int32)
        columns.append(TokenColumn(vocabulary=pa.array(_TRAILING_CELLS), indices=has_space_after))

        sentences = concat_strings(
            "# sent_id = ",
            make_row_ids(part_name, table.num_rows),
            "\n# text = ",
            _normalise_to_nfc(join_with_spaces(text_spans)),
            "\n",
            join_tokens(tokens, columns, column_separator="\t", token_separator="\n"),
            "\n\n",
        )
        if not token_counts.all():
            sentences = sentences.filter(token_counts > 0)
        return get_string_bytes(sentences)


def _number_tokens(token_counts: np.ndarray) -> TokenColumn:
    """Return the ID column, which restarts at 1 in each row. `token_counts` is int32 (row_count,)."""
    row_starts = token_counts.cumsum(dtype=np.int32) - token_counts
    indices_in_row = np.arange(token_counts.sum(), dtype=np.int32) - np.repeat(row_starts, token_counts)
    numbers = pa.array(np.arange(1, token_counts.max() + 1)).cast(pa.string())
    return TokenColumn(vocabulary=numbers, indices=indices_in_row)


def _find_spaces_after(forms: TokenColumn, text_spans: pa.ListArray) -> np.ndarray:
    """Return bool (token_count,): whether white space or the end of the row follows each token.

    Apart from spaces, the tokens hold the same bytes as `text_spans`, the text split at white space. A space
    therefore follows exactly where a token and a span end at the same byte offset.
    """
    form_sizes = pc.binary_length(pc.replace_substring(forms.vocabulary, " ", "")).to_numpy()
    span_ends = pc.binary_length(text_spans.flatten()).to_numpy().cumsum()
    return np.isin(form_sizes[forms.indices].cumsum(), span_ends, kind="table")


def _normalise_to_nfc(strings: pa.Array) -> pa.Array:
    return pa.array([unicodedata.normalize("NFC", string) for string in strings.to_pylist()], pa.string())
