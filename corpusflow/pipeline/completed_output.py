"""Read the output directory of a completed job."""

from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa

from corpusflow.errors import InputError
from corpusflow.formats.schemas import deserialise_schema
from corpusflow.formats.writers.registry import get_table_writer_class
from corpusflow.pipeline.checksums import compute_checksum
from corpusflow.pipeline.manifest import read_manifest, restore_job
from corpusflow.pipeline.shards import format_shard_name
from corpusflow.storage.errors import translate_decode_errors
from corpusflow.storage.files import read_bytes
from corpusflow.storage.uris import join_location, redact_location

# How many parts to read at once. Each thread holds a whole part in memory.
READ_THREAD_COUNT = min(pa.cpu_count(), 8)
_SHARD_NAME_LENGTH = len(format_shard_name(0, 0))


@dataclass(frozen=True, kw_only=True)
class PartFile:
    """A part, as the manifest describes it.

    Attributes:
        location: The file's path or URI.
        shard_name: `part-TASK-SHARD`, the start of the file's name.
        row_count: Its number of rows.
        size: Its size in bytes.
        checksum: The checksum of its content. None if the job ran before manifests had checksums.
    """

    location: str
    shard_name: str
    row_count: int
    size: int
    checksum: str | None


class CompletedOutput:
    """An output directory that has a manifest.

    Attributes:
        location: The directory's path or URI.
        manifest: The content of its manifest.
        settings: The `output` section of the job that wrote it.
        annotated_columns: The columns that the job annotated.
        parts: Its part files, in row order.
    """

    def __init__(self, location: str):
        self.location = location
        self.manifest = read_manifest(location)
        job = restore_job(self.manifest, location)
        self.settings = job.output
        self.annotated_columns = job.get_annotated_columns()
        self.parts = [
            PartFile(
                location=join_location(location, entry["name"]),
                shard_name=entry["name"][:_SHARD_NAME_LENGTH],
                row_count=entry["rows"],
                size=entry["bytes"],
                checksum=entry.get("checksum"),
            )
            for entry in self.manifest["parts"]
        ]

    def __str__(self) -> str:
        return redact_location(self.location)

    @property
    def row_count(self) -> int:
        """The number of rows in all parts."""
        return self.manifest["rows"]

    @property
    def has_tables(self) -> bool:
        """Whether the parts are in a table format, which `schema` and `read_table` require."""
        return self.settings.writer_class.is_table_format

    @property
    def schema(self) -> pa.Schema:
        """The schema of every part."""
        return deserialise_schema(self.manifest["schema"])

    def read_table(self, part: PartFile, columns: Sequence[str] | None = None) -> pa.Table:
        """Read one of `parts`, after verifying it against the manifest.

        Args:
            part: The part to read.
            columns: The columns that the caller needs, or None for all. Absent ones are ignored. A nested
                column, named with dots, selects its top-level column.

        Raises:
            InputError: The part is missing, or is not what the job wrote.
        """
        content = read_bytes(part.location)
        _verify_part(part, content)
        if columns is not None:
            columns = [
                name
                for name in self.schema.names
                if any(column == name or column.startswith(f"{name}.") for column in columns)
            ]
        with translate_decode_errors(part.location):
            table = get_table_writer_class(self.settings.format).decode(content, self.schema, columns)
        return table if columns is None else table.select(columns)

    def group_parts_by_shard(self) -> dict[str, list[PartFile]]:
        """Return the parts of each shard, in row order. Only a very large shard has more than one."""
        shards: dict[str, list[PartFile]] = {}
        for part in self.parts:
            shards.setdefault(part.shard_name, []).append(part)
        return shards


def _verify_part(part: PartFile, content: bytes) -> None:
    if len(content) != part.size:
        cause = f"it has {len(content):,} bytes, and the manifest says {part.size:,}"
    elif part.checksum is not None and compute_checksum(content) != part.checksum:
        cause = "its checksum differs from the one in the manifest"
    else:
        return
    raise InputError(
        f"{redact_location(part.location)} is truncated or corrupt: {cause}. "
        "Submit the job again: it rewrites that part and keeps the others."
    )
