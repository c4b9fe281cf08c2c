"""Transcode a file to UTF-8, and check which of its rows are valid."""

import codecs
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusflow.errors import InputError
from corpusflow.formats.readers.base import RejectedRow, find_oversized_rows


def make_encoding_error(file_name: str, line: int, encoding: str) -> InputError:
    """Build the error for a file that is not in `encoding`, as its 1-based `line` shows."""
    return InputError(
        f"{file_name}, line {line}: this is not {encoding} text. Set `input.encoding` to the file's "
        "encoding, such as cp932 (Shift_JIS), euc_jp, utf-16 or utf-8."
    )


def is_wrong_encoding(undecodable_line_count: int, non_ascii_line_count: int) -> bool:
    """Return whether a file is in another encoding, as opposed to having a few corrupt lines."""
    return 2 * undecodable_line_count > non_ascii_line_count


def _get_error_handler(encoding: str) -> str:
    """Choose a handler that decodes invalid bytes to surrogates: invalid UTF-8, so their row is rejected."""
    return "surrogatepass" if encoding.startswith(("utf-16", "utf-32")) else "surrogateescape"


def transcode_blocks(blocks: Iterable[bytes], encoding: str, file_name: str) -> Iterator[bytes]:
    """Convert the consecutive, non-empty blocks of a file from `encoding` to UTF-8.

    Raises:
        InputError: The decoder cannot continue, for example because the file ends inside a character.
    """
    decoder = codecs.getincrementaldecoder(encoding)(_get_error_handler(encoding))
    remaining_blocks = iter(blocks)
    line = 1
    while True:
        block = next(remaining_blocks, b"")
        try:
            text = decoder.decode(block, final=not block)
        except UnicodeError as error:
            valid_text = block[: getattr(error, "start", 0)].decode(encoding, "ignore")
            raise make_encoding_error(file_name, line + valid_text.count("\n"), encoding) from None
        line += text.count("\n")
        yield text.encode("utf-8", "surrogatepass")
        if not block:
            return


def restore_encoding(row: bytes, encoding: str) -> bytes:
    """Convert a row that `transcode_blocks` produced back to its original bytes."""
    if encoding == "utf-8":
        return row
    bom = "".encode(encoding)
    text = row.decode("utf-8", "surrogatepass")
    return text.encode(encoding, _get_error_handler(encoding)).removeprefix(bom)


@dataclass(frozen=True, kw_only=True)
class ValidatedSpans:
    """Spans of a buffer, with those that are too long or not UTF-8 identified.

    Attributes:
        interleaved: A zero-copy view of the buffer: item 2i is span i, and item 2i + 1 is the gap after it.
        rejected_rows: The invalid spans in order. Their `line` is the index of the span.
        non_ascii_count: The number of spans with non-ASCII bytes, valid or not.
    """

    interleaved: pa.StringArray
    rejected_rows: list[RejectedRow]
    non_ascii_count: int

    def to_strings(self) -> pa.StringArray:
        """Copy the spans into an array, with null for each rejected one."""
        span_count = len(self.interleaved) // 2
        validity = None
        if self.rejected_rows:
            is_valid = np.ones(span_count, bool)
            is_valid[[row.line for row in self.rejected_rows]] = False
            validity = pa.py_buffer(np.packbits(is_valid, bitorder="little"))
        indices = pa.py_buffer(np.arange(0, 2 * span_count, 2, dtype=np.int32))
        # Built from buffers, because `pa.array` imports pandas.
        return self.interleaved.take(pa.Array.from_buffers(pa.int32(), span_count, [validity, indices]))


def validate_spans(data: bytes, starts: np.ndarray, ends: np.ndarray, encoding: str) -> ValidatedSpans:
    """Check that each span of `data` is valid UTF-8 and within `MAX_ROW_BYTES`.

    Args:
        data: A chunk, transcoded to UTF-8. The gaps between the spans must be ASCII.
        starts: int64 (span_count,), ascending byte offsets.
        ends: int64 (span_count,), the offset after each span.
        encoding: The file's encoding, in which rejected rows are reported.
    """
    offsets = np.zeros(2 * len(starts) + 1, np.int32)
    offsets[0:-1:2] = starts
    offsets[1::2] = ends
    offsets[-1] = len(data)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
    interleaved = pa.Array.from_buffers(pa.string(), 2 * len(starts), buffers)

    causes = find_oversized_rows(ends - starts)
    undecodable_indices = set()
    try:
        interleaved.validate(full=True)
    except pa.ArrowInvalid:
        for index, (start, end) in enumerate(zip(starts.tolist(), ends.tolist(), strict=True)):
            try:
                data[start:end].decode()
            except UnicodeDecodeError:
                causes[index] = f"the bytes are not valid {encoding}"
                undecodable_indices.add(index)
    rejected_rows = [
        RejectedRow(
            line=index,
            cause=causes[index],
            data=restore_encoding(data[starts[index] : ends[index]], encoding),
            undecodable=index in undecodable_indices,
        )
        for index in sorted(causes)
    ]
    return ValidatedSpans(
        interleaved=interleaved,
        rejected_rows=rejected_rows,
        non_ascii_count=pc.string_is_ascii(interleaved).false_count,
    )
