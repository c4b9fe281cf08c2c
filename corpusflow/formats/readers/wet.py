"""Read WET files, the text that Common Crawl extracts from web pages, as the columns `text` and `url`."""

from collections.abc import Generator, Iterator
from typing import IO, NamedTuple

import pyarrow as pa
from warcio.archiveiterator import WARCIterator

from corpusflow.errors import InputError
from corpusflow.formats.readers.base import Chunk, InputFile, ParsedRows, Reader, ReadOptions
from corpusflow.formats.readers.lines import MAX_LINE_BYTES
from corpusflow.formats.readers.record_batches import validate_batch
from corpusflow.storage.errors import translate_decode_errors
from corpusflow.storage.files import open_raw, wrap_decompressor


class _Document(NamedTuple):
    text: bytes
    url: str | None


class WetReader(Reader):
    """WET: a WARC file in which each `conversion` record is the UTF-8 text of one page, and is one row."""

    def iter_chunks(
        self, source: InputFile, options: ReadOptions, chunk_bytes: int
    ) -> Generator[Chunk, None, None]:
        """Stream a file as chunks with at most `chunk_bytes` bytes of text, unless one page has more."""
        stored_file = open_raw(source.location)
        with (
            wrap_decompressor(stored_file, source.location) as stream,
            translate_decode_errors(source.location),
        ):
            pending_documents: list[_Document] = []
            pending_bytes = reported_bytes = 0
            first_row = 1

            def build_chunk(stored_bytes: int, ends_file: bool) -> Chunk:
                return Chunk(
                    source=source,
                    content=_build_batch(pending_documents),
                    stored_bytes=stored_bytes,
                    first_line=first_row,
                    opens_file=first_row == 1,
                    ends_file=ends_file,
                )

            for document in _iter_documents(stream, source):
                document_bytes = len(document.text) + len(document.url or "")
                if pending_documents and pending_bytes + document_bytes > chunk_bytes:
                    stored_position = stored_file.tell()
                    yield build_chunk(stored_position - reported_bytes, ends_file=False)
                    first_row += len(pending_documents)
                    pending_documents, pending_bytes = [], 0
                    reported_bytes = stored_position
                pending_documents.append(document)
                pending_bytes += document_bytes
            yield build_chunk(stored_file.tell() - reported_bytes, ends_file=True)

    def parse(self, chunk: Chunk, options: ReadOptions) -> ParsedRows:
        """Reject the pages that are too long or not UTF-8."""
        return validate_batch(chunk.content, options)


def _build_batch(documents: list[_Document]) -> pa.RecordBatch:
    """Build a batch whose `text` is not yet validated as UTF-8."""
    texts = pa.array([document.text for document in documents], pa.binary()).view(pa.string())
    urls = pa.array([document.url for document in documents], pa.string())
    return pa.record_batch({"text": texts, "url": urls})


def _iter_documents(stream: IO[bytes], source: InputFile) -> Iterator[_Document]:
    """Yield each page. warcio tolerates truncation and wrong lengths, so those raise `ValueError` here."""
    records = WARCIterator(stream, no_record_parse=True)
    for record_number, record in enumerate(records, 1):
        declared_length = record.rec_headers.get_header("Content-Length", "")
        if not declared_length.isdecimal() or record.rec_type is None:
            raise ValueError(f"record {record_number} lacks a valid Content-Length or WARC-Type header.")
        if record.rec_type not in ("warcinfo", "conversion"):
            raise InputError(
                f"{source.name} is a WARC file of `{record.rec_type}` records: it holds HTTP responses or "
                "crawl metadata, not extracted text. Use the crawl's WET files, or extract the text first."
            )
        if record.length > MAX_LINE_BYTES:
            raise ValueError(f"record {record_number} has a Content-Length of {record.length:,} bytes.")
        payload = record.raw_stream.read()
        records.read_to_end()  # Increments `err_count` unless a blank line follows the payload.
        if len(payload) != record.length or records.err_count:
            raise ValueError(f"record {record_number} does not have its Content-Length, {record.length:,}.")
        if record.rec_type == "conversion":
            yield _Document(text=payload, url=record.rec_headers.get_header("WARC-Target-URI"))
