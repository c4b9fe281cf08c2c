"""The `arrow` output format."""

from collections.abc import Sequence

import pyarrow as pa

from corpusflow.formats.schemas import cast_to_schema
from corpusflow.formats.writers.base import TableWriter


class ArrowWriter(TableWriter):
    """Writes uncompressed Arrow IPC files."""

    suffix = ".arrow"

    def encode(self, table: pa.Table, part_name: str) -> pa.Buffer:
        """Return `table` as one Arrow IPC file."""
        sink = pa.BufferOutputStream()
        with pa.ipc.new_file(sink, table.schema) as writer:
            writer.write_table(table)
        return sink.getvalue()

    @classmethod
    def decode(cls, content: bytes, schema: pa.Schema, columns: Sequence[str] | None = None) -> pa.Table:
        """Read all columns of a part, in `schema`."""
        return cast_to_schema(pa.ipc.open_file(content).read_all(), schema)
