"""Plain text, and what all line-based formats share: line endings, encodings and compression."""

import bz2
import gzip
import io
import lzma
import sys
import tarfile
import zipfile

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from corpusflow.errors import InputError, UsageError
from corpusflow.formats.readers import lines
from corpusflow.formats.readers.base import HEAD_BYTES, MAX_ROW_BYTES
from tests.harness.jobs import CASES, encode_text_lines, make_sentences, write_file
from tests.harness.reading import read_chunks, read_rows, read_texts

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

COMPRESSORS = {".gz": gzip, ".bz2": bz2, ".xz": lzma, ".zst": zstd}
INCOMPLETE_CHARACTER = b"\xe4\xba"
FRAGMENTS = [
    *(text.encode() for text in ["\n", "\r\n", "\r", "a", " ", "雪", "\u2028", "\ufeff"]),
    INCOMPLETE_CHARACTER,
]


@given(st.lists(st.sampled_from(FRAGMENTS), max_size=30), st.integers(1, 40), st.booleans())
def test_every_line_is_read_once_at_any_chunk_size(tmp_path, fragments, chunk_bytes, is_compressed):
    content = "一\n三\n".encode() * 16 + b"".join(fragments)
    *terminated_lines, last_line = content.split(b"\n")
    expected_lines = [line.removesuffix(b"\r") for line in terminated_lines]
    if last_line:
        expected_lines.append(last_line)
    invalid_lines = {
        number: line for number, line in enumerate(expected_lines, 1) if INCOMPLETE_CHARACTER in line
    }
    if is_compressed:
        path = write_file(tmp_path / "a.txt.gz", gzip.compress(content))
    else:
        path = write_file(tmp_path / "a.txt", content)

    table, rejected_rows = read_rows(path, chunk_bytes)

    assert table["text"].to_pylist() == [
        None if number in invalid_lines else line.decode() for number, line in enumerate(expected_lines, 1)
    ]
    assert {row.line: row.data for row in rejected_rows} == invalid_lines


def test_stream_chunk_ends_with_the_line_that_reaches_its_size(tmp_path):
    """A resumed job relies on this rule, since it identifies finished shards by number."""
    path = write_file(tmp_path / "a.txt.gz", gzip.compress(b"\xef\xbb\xbfabcd\nef\ng\nhijklmn\no"))
    assert [chunk.content for chunk in read_chunks(path, 5)] == [b"abcd\n", b"ef\ng\n", b"hijklmn\n", b"o"]


def test_only_lf_and_crlf_end_a_line():
    expected = ["朝は晴れ\u2028夜は雨", "駅は\rどこ", "風が\x85強い", "", "\u3000", "いいえ"]
    assert read_texts(CASES / "line-ends.txt") == expected


@pytest.mark.parametrize("chunk_bytes", [1, 2, 3, 4, 1000])
def test_bom_and_crlf_are_not_content(chunk_bytes):
    assert read_texts(CASES / "bom-crlf.txt", chunk_bytes) == ["雪が降る", "雨が降る"]


@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_all_members_of_a_compressed_file_are_read(tmp_path, suffix):
    texts = make_sentences(300)
    members = [COMPRESSORS[suffix].compress(encode_text_lines(part)) for part in (texts[:100], texts[100:])]
    assert read_texts(write_file(tmp_path / f"a.txt{suffix}", b"".join(members)), 2000) == texts


@pytest.mark.parametrize("suffix", COMPRESSORS)
@pytest.mark.parametrize("kept_fraction", [0, 0.5, 0.999])
def test_truncated_compressed_file_is_named(tmp_path, suffix, kept_fraction):
    content = COMPRESSORS[suffix].compress(encode_text_lines(make_sentences(300)))
    with pytest.raises(InputError, match=rf"a\.txt\{suffix} is truncated"):
        read_texts(write_file(tmp_path / f"a.txt{suffix}", content[: int(len(content) * kept_fraction)]))


@pytest.mark.parametrize(
    "encoding", ["cp932", "euc_jp", "iso2022_jp", "utf-16", "utf-16-be", "utf-32", "gb18030"]
)
def test_declared_encoding_gives_the_same_rows(tmp_path, encoding):
    texts = ["表を作る", "上と下", "", "ソース"] * 50  # In UTF-16, 上 contains the byte of a line feed.
    path = write_file(tmp_path / "a.txt", "\r\n".join(texts).encode(encoding))
    assert read_texts(path, 100, encoding=encoding) == texts


def test_undeclared_cp932_error_names_the_setting():
    with pytest.raises(InputError, match=r"cp932\.txt, line 1: .*`input\.encoding`"):
        read_texts(CASES / "cp932.txt")
    assert read_texts(CASES / "cp932.txt", encoding="cp932") == ["①髙い表を作る"]


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("text", ["plain words\n" * 3, "雪が降る\n" * 3, "ありがとう\r\n" * 3])
def test_undeclared_utf16_is_refused(tmp_path, encoding, text):
    with pytest.raises(InputError, match=r"input\.encoding"):
        read_texts(write_file(tmp_path / "a.txt", text.encode(encoding)))


@pytest.mark.parametrize(
    ("encoding", "invalid_bytes"), [("cp932", b"\x82\x20"), ("utf-16-le", b"\x3d\xd8a\0")]
)
def test_rejected_row_keeps_its_original_encoding(tmp_path, encoding, invalid_bytes):
    line = "雪".encode(encoding) + invalid_bytes
    path = write_file(tmp_path / "a.txt", "一\n".encode(encoding) + line + "\n三\n".encode(encoding))
    table, rejected_rows = read_rows(path, encoding=encoding)
    assert table["text"].to_pylist() == ["一", None, "三"]
    assert [(row.line, row.data) for row in rejected_rows] == [(2, line)]


def test_utf16_file_that_ends_inside_a_character_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"a\.txt, line 2"):
        read_texts(write_file(tmp_path / "a.txt", "一\n二".encode("utf-16")[:-1]), encoding="utf-16")


@pytest.mark.parametrize("name", ["a.txt", "a.csv", "a.jsonl", "a.txt.gz"])
@pytest.mark.parametrize("line_count", [2, HEAD_BYTES])
@pytest.mark.parametrize("ending", [b"\r", b""])
def test_cr_line_endings_are_refused_at_any_file_size(tmp_path, name, line_count, ending):
    content = b"text" + b"\rone" * line_count + ending
    path = write_file(tmp_path / name, gzip.compress(content) if name.endswith(".gz") else content)
    with pytest.raises(InputError, match="CR alone"):
        read_texts(path, 50_000)


def test_long_first_line_may_contain_cr(tmp_path):
    texts = ["one\r" * HEAD_BYTES + "two", "a\rb\rc"]
    assert read_texts(write_file(tmp_path / "a.txt", "\n".join(texts)), 50_000) == texts


def test_file_of_unknown_format_is_text_unless_it_looks_like_json(tmp_path):
    assert read_texts(write_file(tmp_path / "train.ja", "雪だ\n")) == ["雪だ"]
    path = write_file(tmp_path / "wiki_00", '{"id": "1", "text": "雪だ"}\n')
    with pytest.raises(UsageError, match=r"input\.format"):
        read_texts(path)
    assert read_texts(path, format="jsonl") == ["雪だ"]


def build_containers():
    """Map the description of each container format to a file of it, written by its own library."""
    content = "text\n雪\n".encode()
    table = pa.table({"text": ["雪"]})
    zip_file, tar_file, parquet_file, arrow_file, arrow_stream = (io.BytesIO() for _ in range(5))
    with zipfile.ZipFile(zip_file, "w") as archive:
        archive.writestr("a.csv", content)
    with tarfile.open(fileobj=tar_file, mode="w") as archive:
        archive.addfile(tarfile.TarInfo("a.csv"))
    pq.write_table(table, parquet_file)
    for writer in pa.ipc.new_file(arrow_file, table.schema), pa.ipc.new_stream(arrow_stream, table.schema):
        with writer:
            writer.write_table(table)
    return [
        ("a zip archive", zip_file.getvalue()),
        ("a tar archive", tar_file.getvalue()),
        ("a Parquet file", parquet_file.getvalue()),
        ("an Arrow IPC file", arrow_file.getvalue()),
        ("an Arrow IPC file", arrow_stream.getvalue()),
        ("a gzip file", gzip.compress(content)),
        ("a bzip2 file", bz2.compress(content)),
        ("an xz file", lzma.compress(content)),
        ("a Zstandard file", zstd.compress(content)),
        ("a WARC or WET file", gzip.decompress((CASES / "crawl.warc.wet.gz").read_bytes())),
    ]


@pytest.mark.parametrize(
    ("name", "chunk_bytes", "encoding"),
    [("a.txt", 10, "utf-8"), ("a.jsonl", 1 << 20, "utf-8"), ("a.csv", 1 << 20, "cp932")],
)
def test_container_under_a_text_name_is_identified(tmp_path, name, chunk_bytes, encoding):
    for description, content in build_containers():
        with pytest.raises(UsageError, match=f"{name} is {description}"):
            read_rows(write_file(tmp_path / name, content), chunk_bytes, encoding=encoding)


def test_zip_named_csv_is_identified():
    with pytest.raises(UsageError, match=r"zip-named\.csv is a zip archive"):
        read_rows(CASES / "zip-named.csv")


@pytest.mark.parametrize("text", ["PK戦だ", "PAR1は遺伝子", "BZh9", "%PDF-1.7とは", "WARC/1.0", "ARROW1"])
def test_text_that_starts_like_a_magic_number_is_read(tmp_path, text):
    assert read_texts(write_file(tmp_path / "a.txt", f"{text}\n雪\n")) == [text, "雪"]


@pytest.mark.parametrize("name", ["a.txt", "a.jsonl", "a.csv", "a.tsv"])
def test_empty_file_has_no_rows(tmp_path, name):
    table, _ = read_rows(write_file(tmp_path / name, b""))
    assert len(table) == 0


def test_line_over_the_row_limit_is_rejected_and_one_at_the_limit_is_not(tmp_path):
    content = b"a" * MAX_ROW_BYTES + b"\r\n" + b"b" * (MAX_ROW_BYTES + 1) + b"\nc"
    table, (rejected_row,) = read_rows(write_file(tmp_path / "a.txt", content), 16 << 20)
    assert pc.binary_length(table["text"]).to_pylist() == [MAX_ROW_BYTES, None, 1]
    assert (rejected_row.line, len(rejected_row.data)) == (2, MAX_ROW_BYTES + 1)
    assert "64 MB" in rejected_row.cause


@pytest.mark.parametrize("name", ["a.txt", "a.txt.gz"])
def test_line_over_the_line_limit_is_refused(tmp_path, monkeypatch, name):
    monkeypatch.setattr(lines, "MAX_LINE_BYTES", 1_000_000)
    content = b"one\ntwo\n" + b"a" * 3_000_000
    path = write_file(tmp_path / name, gzip.compress(content) if name.endswith(".gz") else content)
    with pytest.raises(InputError, match="line 3: the line is longer than 1 MB"):
        read_texts(path, 1000)
