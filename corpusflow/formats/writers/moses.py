"""The `moses` output format."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from corpusflow.formats.arrow_utils import ArrowColumn, combine_chunks, replace_list_values
from corpusflow.formats.writers.text import TextWriter
from corpusflow.formats.writers.token_join import join_tokens, map_vocabulary

# The ampersand comes first, or it would be escaped again inside the other escape sequences.
MOSES_ESCAPES = {
    "&": "&amp;",
    "|": "&#124;",
    "<": "&lt;",
    ">": "&gt;",
    "'": "&apos;",
    '"': "&quot;",
    "[": "&#91;",
    "]": "&#93;",
}
_FACTOR_SEPARATOR = "|"


def escape_for_moses(words: pa.Array) -> pa.Array:
    """Replace the characters that Moses reserves in a string array with their escape sequences."""
    for character, escape in MOSES_ESCAPES.items():
        words = pc.replace_substring(words, character, escape)
    return words


class MosesWriter(TextWriter):
    """Writes text with Moses' escapes. Several fields become factors, as in `word|lemma|pos`."""

    allowed_fields = ("tokens", "lemmas", "pos")

    @classmethod
    def validate_fields(cls, fields: Sequence[str]) -> None:
        """Raise ValueError unless every field is allowed. Unlike plain text, this format takes several."""
        super(TextWriter, cls).validate_fields(fields)

    def extract_words(self, table: pa.Table) -> ArrowColumn:
        """Return list<string> (row_count,): the escaped words, before BPE."""
        lists = combine_chunks(super().extract_words(table))
        words = map_vocabulary(lists, escape_for_moses)
        return replace_list_values(lists, words.vocabulary.take(words.indices))

    def _join_fields(self, field_lists: Sequence[ArrowColumn], column_index: int) -> pa.Array:
        factors = [
            self._apply_bpe(map_vocabulary(lists, escape_for_moses), column_index) for lists in field_lists
        ]
        return join_tokens(field_lists[0], factors, column_separator=_FACTOR_SEPARATOR)
