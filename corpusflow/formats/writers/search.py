"""What the search formats share: a document's id, and its terms."""

from abc import abstractmethod
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from corpusflow.formats.arrow_utils import combine_chunks, concat_strings, get_string_bytes
from corpusflow.formats.schemas import get_column, get_text_column
from corpusflow.formats.writers.base import (
    SENTENCE_NUMBER,
    AnnotatedColumn,
    Writer,
    WriterOptions,
    make_row_ids,
)
from corpusflow.formats.writers.search_terms import TermFilter


class SearchWriter(Writer):
    """Writes one document for each row that has text. A subclass implements `encode_documents`."""

    default_fields = ("lemmas",)
    allowed_fields = ("tokens", "lemmas", "morphemes")
    is_search_format = True
    requires_text = True

    def __init__(self, options: WriterOptions):
        super().__init__(options)
        self._term_filter = TermFilter(options.search)

    @classmethod
    def validate_fields(cls, fields: Sequence[str]) -> None:
        """Raise ValueError unless `fields` is one allowed field, optionally followed by `morphemes`."""
        super().validate_fields(fields)
        if list(fields[1:]) not in ([], ["morphemes"]):
            raise ValueError("takes the field tokens or lemmas, optionally followed by morphemes")

    def select_input_columns(self, table: pa.Table) -> pa.Table:
        """Return the text columns and the id columns, all as strings."""
        selected = super().select_input_columns(table)
        text_columns = dict(zip(selected.column_names, selected.columns, strict=True))
        return pa.table(text_columns | self._find_id_columns(table))

    def get_required_columns(self) -> list[str]:
        """Return the text and field columns, and those from which an id may be built."""
        return [*super().get_required_columns(), *self.options.search.id_columns, SENTENCE_NUMBER]

    def encode(self, table: pa.Table, part_name: str) -> bytes:
        """Return the documents of `table`. A row whose annotated columns are all null is omitted."""
        if table.num_rows == 0:
            return b""
        annotated_columns = self.options.annotated_columns
        texts = {
            annotated.column: combine_chunks(get_text_column(table, annotated.column))
            for annotated in annotated_columns
        }
        has_text = pc.coalesce(*texts.values()).is_valid()
        contents = _join_terms([self.extract_terms(table, annotated) for annotated in annotated_columns])
        ids = self._make_document_ids(table, list(texts.values()), part_name)
        if has_text.false_count:
            ids, contents = ids.filter(has_text), contents.filter(has_text)
            texts = {name: strings.filter(has_text) for name, strings in texts.items()}
        return self.encode_documents(ids=ids, contents=contents, texts=texts)

    @abstractmethod
    def encode_documents(self, ids: pa.Array, contents: pa.Array, texts: dict[str, pa.Array]) -> bytes:
        """Return documents in the search engine's syntax.

        Args:
            ids: string (document_count,).
            contents: string (document_count,), the terms separated by spaces.
            texts: By annotated column, string (document_count,): the original text.
        """

    def extract_terms(self, table: pa.Table, annotated: AnnotatedColumn) -> pa.Array:
        """Return string (row_count,): the terms of one annotated column, separated by spaces."""
        pos = None if self.options.search.allowed_pos is None else table[annotated.field_columns["pos"]]
        first_field, *morpheme_fields = annotated.select_fields(self.options.fields)
        terms = [self._term_filter.extract_terms(table[annotated.field_columns[first_field]], pos)]
        for field in morpheme_fields:
            # A word of one morpheme is already among the terms.
            morphemes = table[annotated.field_columns[field]]
            terms.append(self._term_filter.extract_terms(morphemes, pos, min_morpheme_count=2))
        return _join_terms(terms)

    def _find_id_columns(self, table: pa.Table) -> dict[str, pa.ChunkedArray]:
        """Return the scalar id columns that `table` has, as strings, in order of preference."""
        id_columns = {}
        for name in self.options.search.id_columns:
            column = get_column(table, name)
            if column is not None and not pa.types.is_nested(column.type):
                id_columns[name] = column.cast(pa.string())
        return id_columns

    def _make_document_ids(self, table: pa.Table, texts: Sequence[pa.Array], part_name: str) -> pa.Array:
        """Return string (row_count,): each row's value in the id column, or else a generated id.

        A generated id is `DIGEST-PART-ROW`. The digest of the part's text tells corpora apart, and depends
        on neither file paths nor the model, so a resume, a rerun and an export all give the same ids.
        """
        # An all-null column counts as absent: a table job adds one to the parts whose input lacked it.
        id_columns = [ids for ids in self._find_id_columns(table).values() if ids.null_count < len(ids)]
        if id_columns:
            ids = combine_chunks(id_columns[0])
            if self.options.annotated_columns[0].sentences:
                ids = concat_strings(ids, "#", combine_chunks(table[SENTENCE_NUMBER]).cast(pa.string()))
        else:
            ids = pa.nulls(table.num_rows, pa.string())
        if ids.null_count == 0:
            return ids
        return pc.coalesce(ids, make_row_ids(f"{_hash_texts(texts)}-{part_name}", table.num_rows))


def _hash_texts(texts: Sequence[pa.Array]) -> str:
    """Return 16 hexadecimal digits that identify the values of string arrays. Stored ids depend on it."""
    digest = xxhash.xxh3_64()
    for strings in texts:
        # The lengths fix where each row ends, and -1 distinguishes a null row from an empty one.
        digest.update(pc.binary_length(strings).fill_null(-1).to_numpy().astype("<i4").tobytes())
        # Arrow lets a null row span arbitrary bytes.
        digest.update(get_string_bytes(strings.drop_null()))
    return digest.hexdigest()


def _join_terms(term_arrays: Sequence[pa.Array]) -> pa.Array:
    """Join string arrays of equal length row by row, with spaces."""
    if len(term_arrays) == 1:
        return term_arrays[0]
    return pc.ascii_trim(pc.binary_join_element_wise(*term_arrays, " "), " ")
