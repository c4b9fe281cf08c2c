"""The `text` output format."""

from collections.abc import Sequence
from typing import ClassVar

import pyarrow as pa
import pyarrow.compute as pc

from corpusflow.formats.arrow_utils import (
    ArrowColumn,
    concat_strings,
    format_tokens,
    get_string_bytes,
    join_with_spaces,
)
from corpusflow.formats.writers.base import Writer
from corpusflow.formats.writers.token_join import TokenColumn, join_tokens, map_vocabulary


class TextWriter(Writer):
    """Writes one line for each row, with spaces between tokens and tabs between annotated columns."""

    suffix = "-train.txt"  # `train` makes `datasets` skip the manifest, as for JSON Lines.
    default_fields = ("tokens",)
    allowed_fields: ClassVar[tuple[str, ...]] = ("tokens", "lemmas", "pos", "morphemes")
    is_line_aligned = True
    supports_bpe = True

    @classmethod
    def validate_fields(cls, fields: Sequence[str]) -> None:
        """Raise ValueError unless `fields` is a single allowed field."""
        if len(fields) > 1 or fields[0] not in cls.allowed_fields:
            raise ValueError(f"takes one of the fields {', '.join(cls.allowed_fields)}")

    def encode(self, table: pa.Table, part_name: str) -> bytes:
        """Return the lines of `table`. A null row is an empty line."""
        if table.num_rows == 0:
            return b""
        cells = []
        for column_index, annotated in enumerate(self.options.annotated_columns):
            field_lists = [
                format_tokens(table[annotated.field_columns[field]], self.options.morpheme_separator)
                for field in annotated.select_fields(self.options.fields)
            ]
            cells.append(self._join_fields(field_lists, column_index))
        return get_string_bytes(concat_strings(pc.binary_join_element_wise(*cells, "\t"), "\n"))

    def _join_fields(self, field_lists: Sequence[ArrowColumn], column_index: int) -> pa.Array:
        """Return string (row_count,): the text of one annotated column, from its list<string> fields."""
        (lists,) = field_lists
        if not self.options.bpe_encoders:
            return join_with_spaces(lists)
        return join_tokens(lists, [self._apply_bpe(map_vocabulary(lists), column_index)])

    def _apply_bpe(self, tokens: TokenColumn, column_index: int) -> TokenColumn:
        if not self.options.bpe_encoders:
            return tokens
        subwords = self.options.bpe_encoders[column_index].split_words(tokens.vocabulary)
        return TokenColumn(vocabulary=subwords, indices=tokens.indices)
