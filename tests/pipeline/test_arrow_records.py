from collections.abc import Set
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import pyarrow as pa
import pytest
from pydantic import BaseModel, Field

from corpusflow.pipeline.executors.arrow_records import decode_records, encode_record


class Span(NamedTuple):
    start: int
    label: Literal["a", "b"] | None


class Stats(BaseModel):
    row_count: int = Field(alias="rows")
    first_error: tuple[int, str] | None = None


@dataclass(frozen=True, kw_only=True)
class Example:
    spans: tuple[Span, ...]
    indices: Set[int]
    partition: dict[str, str | None]
    stats: list[Stats]
    content: bytes | pa.RecordBatch


@pytest.mark.parametrize("content", [b"", b"\xff", pa.record_batch({"text": ["雪", None, "雨"]}).slice(1)])
def test_record_round_trips_through_typed_columns(content):
    record = Example(
        spans=(Span(0, None), Span(1 << 40, "b")),
        indices={3, 1},
        partition={"year": "2020", "month": None},
        stats=[Stats(rows=2), Stats(rows=0, first_error=(0, "invalid"))],
        content=content,
    )
    table = encode_record(record)
    assert table["spans"].type == pa.list_(pa.struct({"start": pa.int64(), "label": pa.string()}))
    assert decode_records(pa.concat_tables([table, table]), Example) == [record, record]


def test_field_without_an_arrow_type_is_refused():
    class Untyped(NamedTuple):
        value: Any

    with pytest.raises(TypeError, match="No Arrow type"):
        encode_record(Untyped(1))
