"""The `parquet` output format."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.parquet as pq

from corpusflow.formats.arrow_utils import ArrowColumn
from corpusflow.formats.schemas import cast_to_schema, serialise_schema
from corpusflow.formats.writers.base import TableWriter

# For a smaller column, loading the dictionary-encoding kernel takes longer than it saves.
_MIN_KERNEL_BYTES = 1 << 17
# The kernel needs one contiguous string array, whose offsets are int32.
_MAX_KERNEL_BYTES = 1 << 31
# A string column with a smaller mean size probably holds labels that repeat.
_MAX_LABEL_BYTES = 32
# So high that the Parquet writer never falls back from dictionary encoding to plain encoding.
_DICTIONARY_PAGE_BYTES = 1 << 30


class ParquetWriter(TableWriter):
    """Writes Parquet, with dictionary encoding for lists of strings and for short strings."""

    suffix = ".parquet"
    supports_compression = True

    def encode(self, table: pa.Table, part_name: str) -> pa.Buffer:
        """Return `table` as one Parquet file."""
        stored_table = table
        dictionary_paths = []
        for index, (field, column) in enumerate(zip(table.schema, table.columns, strict=True)):
            if field.type == pa.list_(pa.string()):
                dictionary_paths.append(f"{field.name}.list.element")
                stored_table = stored_table.set_column(index, field.name, _pre_encode_lists(column))
            elif field.type == pa.string() and column.nbytes < _MAX_LABEL_BYTES * len(column):
                dictionary_paths.append(field.name)
        sink = pa.BufferOutputStream()
        with pq.ParquetWriter(
            sink,
            stored_table.schema,
            compression=self.options.compression,
            use_dictionary=dictionary_paths,
            dictionary_pagesize_limit=_DICTIONARY_PAGE_BYTES,
            write_statistics=False,
            store_schema=False,
        ) as writer:
            writer.write_table(stored_table)
            # Store the original schema, so that readers return strings and not dictionaries.
            writer.add_key_value_metadata({"ARROW:schema": serialise_schema(table.schema)})
        return sink.getvalue()

    @classmethod
    def decode(cls, content: bytes, schema: pa.Schema, columns: Sequence[str] | None = None) -> pa.Table:
        """Read a part in `schema`, decoding only `columns` if they are given."""
        if columns is not None:
            schema = pa.schema([field for field in schema if field.name in columns])
        table = pq.ParquetFile(pa.BufferReader(content)).read(schema.names, use_threads=False)
        return cast_to_schema(table, schema)


def _pre_encode_lists(lists: pa.ChunkedArray) -> ArrowColumn:
    """Dictionary-encode a list<string> column where that pays.

    Tokens are most of the Parquet writer's work, and it is faster when they arrive with a dictionary.
    """
    has_null_tokens = any(chunk.flatten().null_count for chunk in lists.chunks)
    if has_null_tokens or not _MIN_KERNEL_BYTES < lists.nbytes < _MAX_KERNEL_BYTES:
        return lists
    from corpusflow.formats.writers.dictionary_encoding import dictionary_encode_lists  # Imports numba.

    return dictionary_encode_lists(lists.combine_chunks())
