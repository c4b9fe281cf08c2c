"""The `jsonl` output format."""

from collections.abc import Sequence

import pyarrow as pa

from corpusflow.formats.readers.json_tables import read_json
from corpusflow.formats.writers.base import TableWriter
from corpusflow.formats.writers.json_encoding import encode_json_lines, get_json_schema


class JsonLinesWriter(TableWriter):
    """Writes one JSON object for each row."""

    # `datasets` would load the manifest as one more data file, unless some file names contain `train`:
    # it then loads only those.
    suffix = "-train.jsonl"

    def encode(self, table: pa.Table, part_name: str) -> bytes:
        """Return `table` as JSON Lines."""
        return encode_json_lines(table)

    @classmethod
    def decode(cls, content: bytes, schema: pa.Schema, columns: Sequence[str] | None = None) -> pa.Table:
        """Read all columns of a part, in the closest types to `schema` that JSON can represent."""
        return read_json(content, get_json_schema(schema))
