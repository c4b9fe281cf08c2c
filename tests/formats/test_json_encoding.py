"""Encoding Arrow tables as JSON Lines."""

import datetime
import json
from decimal import Decimal

import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from corpusflow.formats.writers.json_encoding import encode_json_lines
from corpusflow.formats.writers.jsonl import JsonLinesWriter

SCHEMA = pa.schema(
    {
        'te"xt\u2028': pa.string(),
        "tokens": pa.list_(pa.string()),
        "meta": pa.struct({"score": pa.float64(), "ids": pa.list_(pa.int64()), "seen": pa.bool_()}),
    }
)
STRINGS = st.none() | st.text(
    st.sampled_from('a雪"\\\n\r\0\x1c\x7f\x85\u2028\u2029') | st.characters(codec="utf-8")
)
STRUCTS = st.fixed_dictionaries(
    {
        "score": st.none() | st.floats(allow_nan=False, allow_infinity=False),
        "ids": st.none() | st.lists(st.none() | st.integers(-(2**63), 2**63 - 1), max_size=3),
        "seen": st.none() | st.booleans(),
    }
)
ROW_VALUES = st.tuples(STRINGS, st.none() | st.lists(STRINGS, max_size=3), st.none() | STRUCTS)


@given(st.lists(ROW_VALUES, max_size=5))
def test_each_row_round_trips_through_one_line(row_values):
    rows = [dict(zip(SCHEMA.names, values, strict=True)) for values in row_values]
    lines = encode_json_lines(pa.Table.from_pylist(rows, SCHEMA)[1:]).decode().splitlines()
    assert [json.loads(line) for line in lines] == rows[1:]


def test_types_that_json_lacks_are_encoded_and_survive_a_wider_schema():
    table = pa.table(
        {
            "day": [datetime.date(2020, 1, 2)],
            "blob": [b"\xff"],
            "price": [Decimal("1.50")],
            "integral": [2.0],
            "nan": [float("nan")],
            "pairs": pa.array([[("a", 1)]], pa.map_(pa.string(), pa.int8())),
            "vector": pa.array([[1, 2]], pa.list_(pa.int8(), 2)),
        }
    )
    expected_prefix = (
        b'{"day":"2020-01-02","blob":"/w==","price":1.50,"integral":2.0,"nan":null,'
        b'"pairs":[{"key":"a","value":1}],"vector":[1,2]'
    )
    content = encode_json_lines(table)
    assert content == expected_prefix + b"}\n"
    decoded = JsonLinesWriter.decode(content, table.schema.append(pa.field("extra", pa.string())))
    assert encode_json_lines(decoded) == expected_prefix + b',"extra":null}\n'
