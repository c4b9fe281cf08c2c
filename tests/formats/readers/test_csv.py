"""CSV and TSV."""

import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from corpusflow.errors import InputError, UsageError
from corpusflow.formats.readers import lines
from corpusflow.formats.readers.base import HEAD_BYTES
from tests.harness.jobs import CASES, write_file
from tests.harness.reading import read_chunks, read_rows, read_texts

EXPECTED_ROWS = [{"id": "007", "text": '雨, "風"'}, {"id": "2", "text": "雪"}]
CELLS = st.text('a雪 ,"\r\n\t', max_size=6)


@given(
    st.lists(st.tuples(CELLS, CELLS), max_size=8),
    st.integers(1, 30),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_output_of_the_csv_module_is_read_back_at_any_chunk_size(tmp_path, rows, chunk_bytes, quoting):
    content = io.StringIO()
    csv.writer(content, quoting=quoting).writerows([("id", "text"), *rows])
    table, rejected_rows = read_rows(write_file(tmp_path / "a.csv", content.getvalue()), chunk_bytes)
    assert [tuple(row.values()) for row in table.to_pylist()] == rows
    assert not rejected_rows


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", '\ufeffid,text\r\n007,"雨, ""風"""\r\n2,雪'),
        ("a.CSV", 'id;text\n007;"雨, ""風"""\n2;雪\n'),
        ("a.csv", 'sep=|\r\nid|text\r\n007|"雨, ""風"""\r\n2|雪\r\n'),
        ("a.csv", 'Weather report,\n\nid,text\n007,"雨, ""風"""\n\n  \n2,雪\n\n'),
        ("a.csv", 'id ,Text \n007,"雨, ""風"""\n2,雪\n'),
        ("a.csv", 'id, text\n007, "雨, ""風"""\n2, 雪\n'),
        ("a.csv", 'id,text,\n007,"雨, ""風""",\n2,雪,\n'),
        ("a.tsv", 'id\ttext\n007\t雨, "風"\n2\t雪\n'),
        ("a.tsv", 'id\ttext\r\n007\t"雨, ""風"""\r\n2\t雪\r\n'),
        ("a.tsv", '"id"\t"text"\n"007"\t"雨, ""風"""\n"2"\t"雪"\n'),
    ],
)
@pytest.mark.parametrize("chunk_bytes", [5, 1000])
def test_spreadsheet_dialects_give_the_same_rows(tmp_path, name, content, chunk_bytes):
    table, rejected_rows = read_rows(write_file(tmp_path / name, content), chunk_bytes)
    assert (table.to_pylist(), rejected_rows) == (EXPECTED_ROWS, [])


def test_quotes_in_tsv_are_text(tmp_path):
    table, _ = read_rows(CASES / "quotes.tsv", names=("score", "en", "text"))
    assert table.to_pydict() == {
        "score": ["0.71", "0.80"],
        "en": ['"Open the door', 'A 5" disk'],
        "text": ["「扉を開けて", '5"のディスク'],
    }
    path = write_file(tmp_path / "a.tsv", 'id\ttext\n1\t"Open\n2\tthe door"\n3\t"Hello"\n')
    assert read_texts(path) == ['"Open', 'the door"', '"Hello"']


def test_tsv_from_a_spreadsheet_may_have_a_line_break_in_a_cell(tmp_path):
    assert read_texts(write_file(tmp_path / "a.tsv", 'id\ttext\n1\t"雨\n風"\n2\t雪\n')) == ["雨\n風", "雪"]


def test_short_row_does_not_disable_tsv_quoting(tmp_path):
    path = write_file(tmp_path / "a.tsv", 'id\ttext\n1\t"5"" disk"\nTotal\n')
    assert read_texts(path) == ['5" disk', None]


def test_unquoted_tsv_is_read_in_byte_ranges(tmp_path):
    path = write_file(tmp_path / "a.tsv", "id\ttext\n" + "1\t雪\n" * 100)
    assert [chunk.first_line for chunk in read_chunks(path, 250)] == [2, None, None]


def test_lone_cr_is_content(tmp_path):
    assert read_texts(write_file(tmp_path / "a.csv", "id,text\n1,駅は\rどこ\n")) == ["駅は\rどこ"]


def test_empty_line_of_a_one_column_file_is_an_empty_row(tmp_path):
    assert read_texts(write_file(tmp_path / "a.csv", "text\n雪\n\n雨\n")) == ["雪", "", "雨"]


@pytest.mark.parametrize("chunk_bytes", [1, 1000])
def test_malformed_rows_are_rejected_with_their_line_number(tmp_path, chunk_bytes):
    content = 'id,text\n1,"雨\n風"\n2\n3,a,b\r\n4,"a"b\n5,雪\n'.encode() + b'6,\xff\n"7\n8"\n'
    table, rejected_rows = read_rows(write_file(tmp_path / "a.csv", content), chunk_bytes)
    assert table["text"].to_pylist() == ["雨\n風", None, None, None, "雪", None, None]
    assert [(row.line, row.data) for row in rejected_rows] == [
        (4, b"2"),
        (5, b"3,a,b"),
        (6, b'4,"a"b'),
        (8, b"6,\xff"),
        (9, b'"7\n8"'),
    ]


@pytest.mark.parametrize(
    ("content", "line"),
    [
        pytest.param((CASES / "stray-quote.csv").read_bytes(), 2, id="closed by the next quoted cell"),
        pytest.param('id,text\n1,a\n2,"b\n3,c\n', 3, id="never closed"),
        pytest.param('id,text\n1,"a\nb"\n2,"c\n3,"d"\n4,"e\n', 4, id="the first of two"),
        pytest.param('id,text\n1,"a\n2,",b"\n3,c\n', 2, id="closed before a delimiter"),
        pytest.param('text\na\n"b\nc\n"d"\n', 3, id="one column"),
        pytest.param('text,"id\na,1\n"b",2\n', 1, id="in the header"),
    ],
)
@pytest.mark.parametrize("chunk_bytes", [1, 1000])
def test_stray_quote_fails_at_its_line_and_merges_no_rows(tmp_path, content, line, chunk_bytes):
    with pytest.raises(InputError, match=rf"a\.csv, line {line}: a quote is never closed"):
        read_rows(write_file(tmp_path / "a.csv", content), chunk_bytes)


def test_stray_quote_before_more_than_the_line_limit_names_its_line(tmp_path, monkeypatch):
    monkeypatch.setattr(lines, "MAX_LINE_BYTES", 1_000_000)
    path = write_file(tmp_path / "a.csv", 'id,text\n1,a\n2,"b\n' + "3,c\n" * 500_000)
    with pytest.raises(InputError, match=r"a\.csv, line 3: a quote is never closed"):
        read_rows(path, 1000)


def test_stray_quote_is_text_if_quoting_is_disabled():
    assert read_texts(CASES / "stray-quote.csv", quoted=False) == ['"猫だ', "犬だ", "鳥だ", None, "魚だ"]


def test_rows_after_many_blank_lines_are_not_dropped(tmp_path):
    path = write_file(tmp_path / "a.csv", "\n" * HEAD_BYTES + "1,雪\n")
    with pytest.raises(InputError, match="has no header"):
        read_rows(path)
    assert read_texts(path, names=("id", "text")) == ["雪"]


def test_error_for_a_file_without_header_names_the_setting():
    with pytest.raises(UsageError, match=r"input\.names"):
        read_rows(CASES / "quotes.tsv")


def test_duplicate_column_is_refused(tmp_path):
    with pytest.raises(UsageError, match="two columns named `id`"):
        read_rows(write_file(tmp_path / "a.csv", "id,text,id\n1,a,2\n"))


def test_csv_in_cp932_needs_its_encoding(tmp_path):
    path = write_file(tmp_path / "a.csv", "番号,本文\r\n1,表ソ\r\n".encode("cp932"))
    with pytest.raises(InputError, match=r"line 1: .*input\.encoding"):
        read_rows(path, column=("本文",))
    table, _ = read_rows(path, column=("本文",), encoding="cp932")
    assert table.to_pylist() == [{"番号": "1", "本文": "表ソ"}]
