"""JSON Lines."""

import json
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from corpusflow.errors import InputError, UsageError
from corpusflow.formats.lines import find_line_spans
from corpusflow.formats.readers.json_fields import exceeds_field_count
from corpusflow.formats.readers.json_tables import read_json
from corpusflow.formats.schemas import MAX_FIELD_COUNT
from tests.harness.jobs import CASES, encode_jsonl, write_file
from tests.harness.reading import read_rows, read_texts

# Over the 1,000,000 bytes that Arrow's parser takes in one row.
LARGE_TEXT = "雪" * 400_000
SINGLE_CHUNK = 1 << 26


def write_rows(directory, rows):
    return write_file(directory / "a.jsonl", encode_jsonl(rows))


@pytest.mark.parametrize("chunk_bytes", [1, 30, 1000])
def test_invalid_rows_are_rejected_and_keep_their_position(chunk_bytes):
    table, rejected_rows = read_rows(CASES / "rows.jsonl", chunk_bytes)
    assert table["text"].to_pylist() == ["雪だ", None, "", None, None, "一行目\n二行目"]
    assert table["id"].to_pylist() == [1, 2, 3, None, None, 6]
    assert [row.line for row in rejected_rows] == [4, 5]
    assert rejected_rows[0].data == '{"id":4,"text":"雨'.encode()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b'{"text":"a"}{"text":"b"}', "not valid JSON"),
        (b'["a"]', "not a JSON object"),
        (b"null", "not a JSON object"),
        (b'{"text":12}', "`text` is not text"),
        (b'{"text":"a","text":"b"}', "twice"),
        (b'{"text":"a","tags":[1,"b"]}', "`tags` changed from number to string"),
        (b'{"text":"a","n":' + b"9" * 30 + b"}", "64 bits"),
        (b'{"text":"a","n":-9223372036854775809}', "64 bits"),
        (b'{"text":"a","n":[0.5,9007199254740993]}', "would round"),
        (b'{"text":"\xff"}', "not valid utf-8"),
        (b'{"text":"\\ud800"}', "not valid JSON"),
        (b'{"text":"a","deep":' + b"[" * 5000 + b"]" * 5000 + b"}", "recursion"),
    ],
    ids=lambda value: str(value)[:30],
)
@pytest.mark.parametrize("is_large", [False, True])
def test_each_kind_of_invalid_row_has_its_cause(tmp_path, line, cause, is_large):
    if is_large:
        line = line[:1] + b" " * 1_100_000 + line[1:]
        cause = "not valid JSON" if line.endswith(b"ull") else cause
    valid_line = encode_jsonl([{"text": "雪"}])
    path = write_file(tmp_path / "a.jsonl", valid_line + b"\n" + line + b"\n" + valid_line)
    table, (rejected_row,) = read_rows(path, SINGLE_CHUNK)
    assert table["text"].to_pylist() == ["雪", None, "雪"]
    assert (rejected_row.line, rejected_row.data) == (3, line)
    assert cause in rejected_row.cause


@pytest.mark.parametrize("chunk_bytes", [1, 1000])
def test_rows_without_any_column_are_counted(tmp_path, chunk_bytes):
    table, rejected_rows = read_rows(
        write_file(tmp_path / "a.jsonl", "nonsense\n{broken\n{}\n"), chunk_bytes, column=()
    )
    assert (len(table), len(rejected_rows)) == (3, 2)


def test_object_on_two_lines_does_not_cancel_out_two_objects_on_one(tmp_path):
    content = '{"text":"a"}\n{"text":"b","x":[{}\n,{}]}\n{"text":"c"}{"text":"d"}\n'
    assert read_texts(write_file(tmp_path / "a.jsonl", content)) == ["a", None, None, None]


def test_blank_lines_bom_and_crlf_are_ignored(tmp_path):
    content = '\ufeff{"text":"雪"}\r\n  \r\n\r\n {"text":"\\u96e8"} \r\n\r\n'
    assert read_texts(write_file(tmp_path / "a.jsonl", content)) == ["雪", "雨"]


def test_text_that_looks_like_a_date_stays_text(tmp_path):
    rows = [
        {"id": 1, "text": "2020-01-01", "meta": {"seen": None}},
        {"id": 2, "text": "2021-02-03", "meta": {"seen": ["2019-04-22T05:37:11Z"]}},
    ]
    table, _ = read_rows(write_rows(tmp_path, rows))
    assert table.to_pylist() == rows
    assert table.schema.names == ["id", "text", "meta"]


@pytest.mark.parametrize("chunk_bytes", [1, 1000])
def test_unsigned_64_bit_integer_is_exact_at_any_depth(tmp_path, chunk_bytes):
    rows = [
        {"text": "a", "hash": 2**64 - 1, "size": 1.5e30, "links": [{"ids": [2**63 + 1], "weight": 0.5}]},
        {"text": "b", "hash": -7, "size": 0.5, "links": [{"ids": [1, None], "weight": 2.0}]},
    ]
    table, _ = read_rows(write_rows(tmp_path, rows), chunk_bytes)
    assert table.to_pylist() == rows
    assert table["size"].type == table["links"].type.value_type["weight"].type == pa.float64()


def test_unsigned_integer_beside_a_float_field_is_exact():
    table, _ = read_rows(CASES / "nested-uint64.jsonl")
    assert table["meta"].to_pylist() == [{"simhash": Decimal(18446744073709551557), "score": 0.5}]


def test_large_integer_among_whole_floats_is_exact(tmp_path):
    table, _ = read_rows(write_rows(tmp_path, [{"text": "a", "n": 2**53 + 1}, {"text": "b", "n": 3.0}]))
    assert table["n"].to_pylist() == [2**53 + 1, 3]


@pytest.mark.parametrize("integer", [2**53 + 1, -(2**53) - 1, 2**64 - 1])
@pytest.mark.parametrize(("chunk_bytes", "message"), [(1, "`n` does not fit"), (1000, "line 2: field `n`")])
def test_integer_that_would_be_rounded_among_floats_is_refused(tmp_path, integer, chunk_bytes, message):
    path = write_rows(tmp_path, [{"text": "a", "n": 0.5}, {"text": "b", "n": integer}])
    with pytest.raises(InputError, match=message):
        read_rows(path, chunk_bytes)


@pytest.mark.parametrize("number", ["1e30", "1.7e18"])
def test_large_whole_float_stays_a_float(tmp_path, number):
    table, _ = read_rows(write_file(tmp_path / "a.jsonl", f'{{"text":"a","n":{number}}}'))
    assert table["n"].type == pa.float64()


@pytest.mark.parametrize("large_indices", [{0}, {1}, {2}, {0, 1, 2}], ids=str)
def test_large_rows_get_the_same_values_and_types_as_small_ones(tmp_path, large_indices):
    rows = [
        {"id": 1, "text": "a", "date": "2020-01-01", "tags": [], "meta": {}, "score": 1},
        {"id": 2, "text": "b", "tags": ["x", None], "meta": {"hash": 2**64 - 1, "ok": True}, "score": 0.1},
        {"id": None, "text": "c", "meta": {"hash": -1}, "spans": [{"at": [1, 2]}, None, {"at": None}]},
    ]
    small_table, _ = read_rows(write_rows(tmp_path, rows))
    for index in large_indices:
        rows[index]["text"] = LARGE_TEXT

    table, rejected_rows = read_rows(write_rows(tmp_path, rows), SINGLE_CHUNK)

    assert not rejected_rows
    assert table["text"].to_pylist() == [row["text"] for row in rows]
    assert table.drop_columns("text").equals(small_table.drop_columns("text"))


def test_read_json_applies_its_schema_to_large_rows():
    schema = pa.schema(
        {
            "text": pa.string(),
            "starts": pa.list_(pa.int32()),
            "hash": pa.uint64(),
            "price": pa.decimal128(9, 2),
        }
    )
    rows = [
        {"text": text, "starts": [0, 1], "hash": 2**64 - 1, "price": 0.1} for text in ("a", LARGE_TEXT, "b")
    ]
    table = read_json(encode_jsonl(rows), schema)
    assert table.schema == schema
    assert table.to_pylist() == [row | {"price": Decimal("0.10")} for row in rows]


def test_empty_object_is_null_until_it_has_fields(tmp_path):
    rows = [{"text": "a", "x": [{}], "y": {"z": {}}}, {"text": "b", "x": [{"a": 1}], "y": None}]
    table, _ = read_rows(write_rows(tmp_path, rows), 1)
    assert table.select(["x", "y"]).to_pydict() == {"x": [[None], [{"a": 1}]], "y": [{"z": None}, None]}


@pytest.mark.parametrize("text", ["NaN", LARGE_TEXT], ids=["small", "large"])
def test_nan_as_python_writes_it_is_null(tmp_path, text):
    table, rejected_rows = read_rows(write_rows(tmp_path, [{"text": text, "score": float("nan")}]))
    assert (table.to_pylist(), rejected_rows) == ([{"text": text, "score": None}], [])


def test_type_conflict_names_file_line_and_field():
    with pytest.raises(InputError, match=r"type-clash\.jsonl, line 2: field `tags`"):
        read_rows(CASES / "type-clash.jsonl")


@pytest.mark.parametrize("chunk_bytes", [1, 100, 300, 10_000])
def test_type_conflict_names_its_line_at_any_chunk_size(tmp_path, chunk_bytes):
    content = (
        encode_jsonl([{"text": "a", "meta": {"id": 1}}] * 12)
        + b"\n{broken\n"
        + encode_jsonl([{"text": "b", "meta": {"id": None}}, {"text": "c", "meta": {"id": "x"}}])
    )
    with pytest.raises(InputError, match=r"a\.jsonl, line 16: field `meta\.id`"):
        read_rows(write_file(tmp_path / "a.jsonl", content), chunk_bytes)


def test_type_conflict_with_a_large_row_names_its_line(tmp_path):
    path = write_rows(tmp_path, [{"text": "a", "n": 1}, {"text": LARGE_TEXT, "n": "x"}, {"text": "c"}])
    with pytest.raises(InputError, match=r"a\.jsonl, line 2: field `n` changed from int64 to string"):
        read_rows(path, SINGLE_CHUNK)


@pytest.mark.parametrize(
    "rows",
    [
        pytest.param(
            [{"text": "a", "counts": {f"w{index}": 1}} for index in range(8000)], id="one key per row"
        ),
        pytest.param([{"text": "a", "counts": [{f"w{index}": 1} for index in range(8000)]}], id="in one row"),
    ],
)
def test_map_is_refused_before_arrow_allocates_its_columns(tmp_path, rows):
    path = write_rows(tmp_path, rows)
    with pytest.raises(
        InputError, match=r"a\.jsonl, line \d+: .*more than 1,000 distinct fields, and `counts`"
    ):
        read_rows(path)


@pytest.mark.parametrize("chunk_bytes", [2000, SINGLE_CHUNK])
def test_field_limit_is_the_same_within_and_across_chunks(tmp_path, chunk_bytes):
    rows = [{"text": "a", "counts": {f"w{index}": 1}} for index in range(MAX_FIELD_COUNT - 1)]
    table, _ = read_rows(write_rows(tmp_path, rows[:-1]), chunk_bytes)
    assert table["counts"].type.num_fields == MAX_FIELD_COUNT - 2
    with pytest.raises(InputError, match="more than 1,000 distinct fields, and `counts`"):
        read_rows(write_rows(tmp_path, rows), chunk_bytes)


JSON_STRINGS = st.text('a"\\:{}', max_size=3)
JSON_VALUES = st.recursive(
    JSON_STRINGS | st.none(),
    lambda children: st.lists(children, max_size=3) | st.dictionaries(JSON_STRINGS, children, max_size=3),
    max_leaves=8,
)


def collect_key_paths(value, path=()):
    if isinstance(value, list):
        return {key_path for element in value for key_path in collect_key_paths(element, path)}
    if isinstance(value, dict):
        return {
            key_path
            for key, member in value.items()
            for key_path in ((*path, key), *collect_key_paths(member, (*path, key)))
        }
    return set()


@given(st.lists(st.dictionaries(JSON_STRINGS, JSON_VALUES, min_size=1, max_size=3), min_size=1, max_size=3))
@example([{"": {"": None}, ":": []}])
def test_field_scanner_counts_the_key_paths_that_a_parser_finds(rows):
    data = encode_jsonl(rows)
    starts, ends = find_line_spans(np.frombuffer(data, np.uint8))
    field_count = len(collect_key_paths(rows))
    assert not exceeds_field_count(data, starts, ends, field_count)
    assert exceeds_field_count(data, starts, ends, field_count - 1)


@pytest.mark.parametrize("indent", [None, 1])
def test_json_array_is_refused_as_such(tmp_path, indent):
    with pytest.raises(InputError, match="not JSON Lines"):
        read_rows(write_file(tmp_path / "a.json", json.dumps([{"text": "a"}, {"text": "b"}], indent=indent)))


def test_missing_column_error_lists_the_available_columns(tmp_path):
    with pytest.raises(UsageError, match=r"no column `text`\. Did you mean `texts`\?.*meta\.url"):
        read_rows(write_rows(tmp_path, [{"texts": "a", "meta": {"url": "b"}}]))
