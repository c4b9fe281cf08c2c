"""`sentences: true`: a row for each sentence, which repeats the other columns of its document.

The repeated columns grow as a document's size times its sentence count, so they are never built for a whole
shard: a shard whose rows would be too large is written as several parts, one at a time.
"""

import itertools

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusflow.formats.schemas import get_text_column
from corpusflow.formats.writers.base import SENTENCE_COLUMNS

# The repeated columns of one part exceed this by at most one row. It is far below the 2 GiB that Arrow's
# 32-bit offsets can address.
MAX_REPEATED_BYTES = 64 << 20
_OFFSET_BYTES = 4


class SentenceRows:
    """The sentences of a table of documents.

    Attributes:
        texts: string (sentence_count,). A null or blank document has one sentence, null or empty.
    """

    def __init__(self, documents: pa.Table, column: str):
        """Split the text in `column` of `documents`."""
        from corpusflow.text.sentences import split_sentences  # Imported late: it imports numba.

        sentences = split_sentences(get_text_column(documents, column))
        self._documents, self._column = documents, column
        # int64 (sentence_count,), ascending: the row in `documents` of each sentence.
        self._document_indices: np.ndarray = sentences["row"].to_numpy()
        self.texts: pa.ChunkedArray = sentences["text"]
        first_sentence_indices = self._document_indices.searchsorted(self._document_indices)
        numbers = pa.array(
            np.arange(len(sentences)) - first_sentence_indices,
            pa.int32(),
            mask=np.array(self.texts.is_null()),
        )
        added_values = (numbers, sentences["start"], sentences["end"])
        self._sentence_columns = {column: self.texts} | dict(zip(SENTENCE_COLUMNS, added_values, strict=True))

    def count_sentences(self, document_rows: range) -> int:
        """Return how many sentences those rows of the documents have."""
        start, stop = self._document_indices.searchsorted([document_rows.start, document_rows.stop])
        return int(stop - start)

    def get_schema(self, document_schema: pa.Schema) -> pa.Schema:
        """Return the schema that `build_table` gives for documents with `document_schema`."""
        types = dict(zip(document_schema.names, document_schema.types, strict=True))
        return pa.schema(types | {name: values.type for name, values in self._sentence_columns.items()})

    def plan_parts(self) -> list[range]:
        """Divide the sentences into consecutive ranges that respect `MAX_REPEATED_BYTES`."""
        document_bytes = np.zeros(len(self._documents), np.int64)
        for name, values in zip(self._documents.schema.names, self._documents.columns, strict=True):
            if name != self._column and len(values):
                document_bytes += np.concatenate([_measure_rows(chunk) for chunk in values.chunks])
        row_bytes = document_bytes[self._document_indices]
        part_indices = (row_bytes.cumsum() - row_bytes) // MAX_REPEATED_BYTES
        boundaries = [0, *(np.flatnonzero(np.diff(part_indices)) + 1).tolist(), len(row_bytes)]
        return [range(start, stop) for start, stop in itertools.pairwise(boundaries)]

    def build_table(self, rows: range) -> pa.Table:
        """Return the rows for a range of sentences. Each sentence replaces the text of its document."""
        document_indices = self._document_indices[rows.start : rows.stop]
        sentence_columns = {
            name: values.slice(rows.start, len(rows)) for name, values in self._sentence_columns.items()
        }
        columns = {
            name: sentence_columns[name] if name == self._column else values.take(document_indices)
            for name, values in zip(self._documents.schema.names, self._documents.columns, strict=True)
        }
        return pa.table(columns | sentence_columns)


def _measure_rows(array: pa.Array) -> np.ndarray:
    """Return int64 (len(array),): about how many bytes a copy of each value takes, nested values included."""
    if isinstance(array, pa.ExtensionArray):
        return _measure_rows(array.storage)
    if isinstance(array, pa.StringArray | pa.BinaryArray | pa.LargeStringArray | pa.LargeBinaryArray):
        return pc.binary_length(array).fill_null(0).to_numpy().astype(np.int64) + _OFFSET_BYTES
    if isinstance(array, pa.ListArray | pa.LargeListArray):  # A map is a list of structs.
        cumulative_bytes = np.append(0, _measure_rows(array.values).cumsum())
        return np.diff(cumulative_bytes[array.offsets.to_numpy()]) + _OFFSET_BYTES
    if isinstance(array, pa.StructArray):
        return sum(map(_measure_rows, array.flatten()), start=np.zeros(len(array), np.int64))
    return np.full(len(array), array.nbytes // max(len(array), 1), np.int64)
