"""WET, and the refusal of other WARC files."""

import gzip

import pytest

from corpusflow.errors import InputError
from tests.harness.jobs import CASES, write_file
from tests.harness.reading import read_chunks, read_rows

WET_CONTENT = gzip.decompress((CASES / "crawl.warc.wet.gz").read_bytes())


def encode_record(payload):
    headers = (
        f"WARC/1.0\r\nWARC-Type: conversion\r\nWARC-Target-URI: urn:page\r\nContent-Length: {len(payload)}"
    )
    return headers.encode() + b"\r\n\r\n" + payload + b"\r\n\r\n"


@pytest.mark.parametrize(("chunk_bytes", "chunk_count"), [(1, 2), (1000, 1)])
def test_each_page_is_a_row_with_text_and_url(chunk_bytes, chunk_count):
    path = CASES / "crawl.warc.wet.gz"
    table, _ = read_rows(path, chunk_bytes)
    assert table.to_pylist() == [
        {"text": "港に船が着いた。\n荷物を降ろした。\n", "url": "https://example.com/0"},
        {"text": "山に雪が積もった。\n", "url": "https://example.com/1"},
    ]
    chunks = read_chunks(path, chunk_bytes)
    assert len(chunks) == chunk_count
    assert sum(chunk.stored_bytes for chunk in chunks) == path.stat().st_size


def test_page_is_delimited_by_its_length_and_rejected_if_it_is_not_utf8(tmp_path):
    payloads = [b"", encode_record(b"quoted"), b"\xff", "雪".encode()]
    content = b"".join(gzip.compress(encode_record(payload)) for payload in payloads)
    table, (rejected_row,) = read_rows(write_file(tmp_path / "a.wet.gz", content))
    assert table["text"].to_pylist() == ["", payloads[1].decode(), None, "雪"]
    assert (rejected_row.line, rejected_row.data) == (3, b"\xff")


def test_warc_of_http_responses_is_refused():
    with pytest.raises(InputError, match=r"crawl\.warc\.gz .*HTTP responses.*not extracted text"):
        read_rows(CASES / "crawl.warc.gz")


def test_file_truncated_anywhere_inside_a_record_is_refused(tmp_path):
    last_record_start = WET_CONTENT.rindex(b"WARC/1.0")
    last_payload_end = len(WET_CONTENT) - len(b"\r\n\r\n")
    for size in range(last_record_start + 1, last_payload_end):
        with pytest.raises(InputError, match=r"a\.wet is truncated or corrupt"):
            read_rows(write_file(tmp_path / "a.wet", WET_CONTENT[:size]))


@pytest.mark.parametrize("length", [b"30", b"70", b"x"])
def test_wrong_content_length_is_refused(tmp_path, length):
    content = WET_CONTENT.replace(b"Content-Length: 50", b"Content-Length: " + length)
    with pytest.raises(InputError, match=r"a\.wet is truncated or corrupt: record 2"):
        read_rows(write_file(tmp_path / "a.wet", content))
