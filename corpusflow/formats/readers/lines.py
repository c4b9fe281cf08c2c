"""Split a line-based file into chunks of whole rows: the base class of the text, JSON and CSV readers."""

import codecs
import itertools
from collections.abc import Generator, Iterator
from dataclasses import dataclass, replace
from typing import IO

from corpusflow.errors import InputError
from corpusflow.formats.lines import make_line_ending_error
from corpusflow.formats.readers.base import HEAD_BYTES, Chunk, FileRange, InputFile, Reader, ReadOptions
from corpusflow.formats.readers.encoding import make_encoding_error, transcode_blocks
from corpusflow.formats.readers.signatures import refuse_container_file
from corpusflow.storage.errors import translate_read_errors
from corpusflow.storage.files import open_raw, wrap_decompressor

# A row over `MAX_ROW_BYTES` is still held in memory, to be rejected. A line over this limit fails the job.
MAX_LINE_BYTES = 512_000_000
_STREAM_BLOCK_BYTES = 1 << 18
_COUNTING_BLOCK_BYTES = 1 << 24


@dataclass(frozen=True, kw_only=True)
class Header:
    """What precedes a file's first row, and what it says about the rows.

    Attributes:
        size: Its length in bytes.
        line_count: The number of lines in it.
        has_multiline_rows: Whether a line feed can occur inside a row. Such a file can only be streamed.
        parser_options: Copied to every `Chunk` of the file.
    """

    size: int = 0
    line_count: int = 0
    has_multiline_rows: bool = False
    parser_options: str = ""


class LineReader(Reader):
    """A format whose rows end at LF or CRLF. Ranges are in bytes, and chunks hold UTF-8."""

    allows_empty_file = True

    def parse_header(
        self, head: bytes, is_entire_file: bool, source: InputFile, options: ReadOptions
    ) -> Header:
        """Check the start of a file and find its first row. By default a file has no header.

        Args:
            head: Up to `HEAD_BYTES` bytes from the start of the file, as UTF-8 and without a BOM.
            is_entire_file: Whether nothing follows `head`.
            source: The file.
            options: The job's read options.
        """
        if b"\n" not in head and b"\r" in head[:-1]:
            raise make_line_ending_error(source.name)
        return Header()

    def find_row_end(self, buffer: bytearray, min_offset: int, header: Header) -> int | None:
        """Return the first offset at or after `min_offset` where a row in `buffer` is known to end."""
        line_feed = buffer.find(b"\n", min_offset - 1)
        return None if line_feed < 0 else line_feed + 1

    def make_unterminated_row_error(
        self, buffer: bytearray, first_line: int, source: InputFile, header: Header
    ) -> InputError:
        """Build the error for a last row of `buffer` over `MAX_LINE_BYTES`. `first_line` is the buffer's."""
        line = first_line + buffer.count(b"\n")
        if line == 1 and buffer.count(b"\r") > 1:
            return make_line_ending_error(source.name)
        return _make_long_line_error(source, line)

    def needs_streaming(self, source: InputFile) -> bool:
        """Return True for a compressed or HTTP file."""
        return not source.seekable

    def plan_ranges(
        self, source: InputFile, options: ReadOptions, chunk_bytes: int
    ) -> list[FileRange] | None:
        """Split a file into byte ranges of equal size, if every line feed in it ends a row."""
        if not source.seekable or options.encoding != "utf-8":
            return None
        with open_raw(source.location) as file, translate_read_errors(source.location):
            header = self._read_stored_header(file, source, options)
        if header.has_multiline_rows:
            return None
        range_count = -(-source.size // chunk_bytes)
        boundaries = [source.size * index // range_count for index in range(range_count + 1)]
        return [
            FileRange(start=start, stop=stop, stored_bytes=stop - start)
            for start, stop in itertools.pairwise(boundaries)
        ]

    def read_range(self, source: InputFile, options: ReadOptions, file_range: FileRange) -> Chunk:
        """Read the lines whose first byte is in the range, so that each line belongs to exactly one range."""
        start, stop = file_range.start, file_range.stop
        with open_raw(source.location) as file, translate_read_errors(source.location):
            header = self._read_stored_header(file, source, options)
            offset = file.seek(max(start - 1, header.size))
            if start > header.size:
                offset += len(file.readline(stop - offset))  # The end of the previous range's last line.
            content = b""
            if offset < stop:
                file.seek(stop - 1)
                tail = file.readline(MAX_LINE_BYTES)
                if len(tail) == MAX_LINE_BYTES:
                    raise _make_long_line_error(source, get_line_number(source, stop - 1))
                file.seek(offset)
                content = file.read(stop - 1 + len(tail) - offset)
        return Chunk(
            source=source,
            content=content,
            stored_bytes=stop - start,
            first_line=header.line_count + 1 if start <= header.size else None,
            opens_file=start == 0,
            offset=offset,
            parser_options=header.parser_options,
        )

    def iter_chunks(
        self, source: InputFile, options: ReadOptions, chunk_bytes: int
    ) -> Generator[Chunk, None, None]:
        """Stream a file. Each chunk ends with the row that brings it to `chunk_bytes` bytes."""
        stored_file = open_raw(source.location)
        with wrap_decompressor(stored_file, source.location) as stream:
            blocks = _iter_blocks(stream, source)
            if options.encoding != "utf-8":
                blocks = transcode_blocks(blocks, options.encoding, source.name)
            buffer = bytearray()
            _fill_buffer(buffer, blocks, HEAD_BYTES)
            header = self._parse_head(bytes(buffer[:HEAD_BYTES]), source, options)
            del buffer[: header.size]

            line = header.line_count + 1
            reported_bytes = 0
            for chunk_index in itertools.count():
                lookahead = HEAD_BYTES
                while True:
                    is_full = _fill_buffer(buffer, blocks, chunk_bytes + lookahead)
                    end = self.find_row_end(buffer, chunk_bytes, header)
                    if end is not None or not is_full:
                        break
                    if lookahead == MAX_LINE_BYTES:
                        raise self.make_unterminated_row_error(buffer, line, source, header)
                    lookahead = min(4 * lookahead, MAX_LINE_BYTES)
                content = bytes(memoryview(buffer)[:end])  # If `end` is None, the rest of the file.
                del buffer[:end]
                is_last = not _fill_buffer(buffer, blocks, 1)
                stored_position = stored_file.tell()
                yield Chunk(
                    source=source,
                    content=content,
                    stored_bytes=stored_position - reported_bytes,
                    first_line=line,
                    opens_file=chunk_index == 0,
                    ends_file=is_last,
                    parser_options=header.parser_options,
                )
                if is_last:
                    return
                line += content.count(b"\n")
                reported_bytes = stored_position

    def _read_stored_header(self, file: IO[bytes], source: InputFile, options: ReadOptions) -> Header:
        """Read the header of an uncompressed UTF-8 file."""
        head = file.read(HEAD_BYTES)
        refuse_container_file(head, source.name)
        return self._parse_head(head, source, options)

    def _parse_head(self, head: bytes, source: InputFile, options: ReadOptions) -> Header:
        """Return the header of the file that starts with `head`. Its size includes any BOM."""
        body = head.removeprefix(codecs.BOM_UTF8)
        if options.encoding == "utf-8" and _is_ascii_in_utf16(body):
            raise make_encoding_error(source.name, 1, options.encoding)
        header = self.parse_header(body, len(head) < HEAD_BYTES, source, options)
        return replace(header, size=header.size + len(head) - len(body))


def _is_ascii_in_utf16(head: bytes) -> bool:
    """Detect UTF-16 of mostly ASCII text, which is also valid UTF-8 and so would not be rejected."""
    return (b"\n\0" in head or b"\0\n" in head) and 4 * head.count(0) > len(head)


def _iter_blocks(stream: IO[bytes], source: InputFile) -> Iterator[bytes]:
    """Read a stream to its end, after checking that it is not a container file."""
    block = stream.read(_STREAM_BLOCK_BYTES)
    refuse_container_file(block, source.name)
    while block:
        yield block
        block = stream.read(_STREAM_BLOCK_BYTES)


def _fill_buffer(buffer: bytearray, blocks: Iterator[bytes], min_size: int) -> bool:
    """Append blocks until `buffer` has `min_size` bytes. Return False if the file ends first."""
    while len(buffer) < min_size:
        if (block := next(blocks, None)) is None:
            return False
        buffer.extend(block)
    return True


def get_line_number(source: InputFile, offset: int) -> int:
    """Return the 1-based number of the line that contains the byte at `offset` of an uncompressed file.

    This reads everything before `offset`, so it is only for error messages.
    """
    line = 1
    with open_raw(source.location) as file, translate_read_errors(source.location):
        for position in range(0, offset, _COUNTING_BLOCK_BYTES):
            line += file.read(min(_COUNTING_BLOCK_BYTES, offset - position)).count(b"\n")
    return line


def _make_long_line_error(source: InputFile, line: int) -> InputError:
    return InputError(
        f"{source.name}, line {line}: the line is longer than {MAX_LINE_BYTES // 10**6} MB. "
        "Put each document on a separate line."
    )
