"""Commit records: what a worker reports about a shard, and all that a later run knows about it.

The alias of a field is its key in `_state/receipts/`.
"""

from typing import Annotated, Any, Self

import pyarrow as pa
from pydantic import BaseModel, Field, computed_field, model_validator

from corpusflow.pipeline.checksums import compute_checksum
from corpusflow.pipeline.shards import format_shard_name


class FileRangeStats(BaseModel, frozen=True, populate_by_name=True):
    """The rows that one chunk of one file contributes to a shard.

    Attributes:
        file: The file's name, without credentials.
        first_line: The number of the chunk's first line, from 1. None after a seek: see `offset`.
        offset: The byte offset of the first line, from which its number can be computed for a message.
        line_count: Lines read. A row of CSV may have several.
        input_row_count: Rows read, including rejected ones.
        output_row_count: Rows written, which are more with `sentences: true`.
        stored_bytes: How much of the file, as it is stored, the chunk represents.
        input_schema: The serialised schema of the rows before annotation. None if it equals that of the
            previous chunk of the shard, or if the output is not a table.
        rejected_count: Rows rejected.
        first_rejected: The line of the first rejected row, from 0 within the chunk, and the cause.
        non_ascii_count: Lines that are not pure ASCII.
        undecodable_count: Lines that are invalid in `input.encoding`.
        first_undecodable: The first such line, from 0 within the chunk.
    """

    file: str
    first_line: int | None
    offset: int
    line_count: Annotated[int, Field(alias="lines")]
    input_row_count: Annotated[int, Field(alias="records")]
    output_row_count: Annotated[int, Field(alias="rows")]
    stored_bytes: int
    input_schema: Annotated[str | None, Field(alias="columns")]
    rejected_count: Annotated[int, Field(alias="rejected")] = 0
    first_rejected: tuple[int, str] | None = None
    non_ascii_count: Annotated[int, Field(alias="non_ascii")] = 0
    undecodable_count: Annotated[int, Field(alias="undecodable")] = 0
    first_undecodable: int | None = None


class PartRecord(BaseModel, frozen=True, populate_by_name=True):
    """One part file.

    Attributes:
        name: The file's name without the suffix of its format.
        row_count: Its rows.
        size: Its bytes.
        checksum: See `checksums.py`. None if the first release, which had no checksums, wrote the part.
    """

    name: str
    row_count: Annotated[int, Field(alias="rows")]
    size: int
    checksum: str | None = None

    @classmethod
    def from_content(cls, name: str, row_count: int, content: bytes | pa.Buffer) -> Self:
        """Return the record of a part with this content."""
        return cls(name=name, row_count=row_count, size=len(content), checksum=compute_checksum(content))


class CommitRecord(BaseModel, frozen=True, populate_by_name=True):
    """The record of one committed shard.

    Attributes:
        plan_id: `Plan.id`. A record of another plan is ignored.
        task_index: As in `Shard`.
        shard_index: As in `Shard`.
        is_last: As in `Shard`.
        parts: Usually one. A shard without rows has none, and `sentence_rows.py` may produce several.
        part_schema: The serialised schema of the parts, which is empty if they are not tables.
        file_ranges: One for each chunk of the shard.
    """

    plan_id: Annotated[str, Field(alias="plan")]
    task_index: Annotated[int, Field(alias="task")]
    shard_index: Annotated[int, Field(alias="piece")]
    is_last: Annotated[bool, Field(alias="last")]
    parts: list[PartRecord]
    part_schema: Annotated[str, Field(alias="columns")]
    file_ranges: Annotated[list[FileRangeStats], Field(alias="stretches")]

    @model_validator(mode="before")
    @classmethod
    def _convert_first_release(cls, stored: Any) -> Any:
        """The first release stored only `size`: that of the shard's one part, or null."""
        if not isinstance(stored, dict) or "parts" in stored:
            return stored
        try:
            name = format_shard_name(stored["task"], stored["piece"])
            row_count = sum(file_range["rows"] for file_range in stored["stretches"])
            parts = [{"name": name, "rows": row_count, "size": stored["size"]}] if row_count else []
        except (KeyError, TypeError) as error:
            raise ValueError(f"not a commit record: {error}") from None
        return stored | {"parts": parts}

    @computed_field  # type: ignore[prop-decorator]
    @property
    def size(self) -> int | None:
        """The bytes of all parts, or None without any. It is stored, since the first release requires it."""
        return sum(part.size for part in self.parts) if self.parts else None

    @property
    def name(self) -> str:
        """The shard's name."""
        return format_shard_name(self.task_index, self.shard_index)

    @property
    def row_count(self) -> int:
        """Rows written."""
        return sum(file_range.output_row_count for file_range in self.file_ranges)

    @property
    def rejected_count(self) -> int:
        """Rows rejected."""
        return sum(file_range.rejected_count for file_range in self.file_ranges)
