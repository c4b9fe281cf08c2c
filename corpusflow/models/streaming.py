"""Annotate a byte stream line by line, writing each line's result as soon as the line is complete."""

import codecs
import io
from collections.abc import Iterable, Iterator, Sequence
from typing import IO

import numpy as np

from corpusflow.errors import CorpusflowError, InputError
from corpusflow.formats.lines import MORPHEME_SEPARATOR, find_line_spans, validate_line_endings
from corpusflow.models.annotator import Annotator
from corpusflow.models.batching import BLOCK_BYTES
from corpusflow.text.batch import MAX_ROW_BYTES, TextBatch
from corpusflow.text.graphemes import InvalidTextError
from corpusflow.text.sentences import find_sentences

# A little under a block, so that one read and the incomplete line from the previous read make one block.
_READ_BYTES = BLOCK_BYTES * 7 // 8


def segment_stream(
    annotator: Annotator,
    *,
    source: io.BufferedIOBase,
    sink: IO[bytes],
    source_name: str,
    fields: Sequence[str],
    by_sentence: bool = False,
    separator: str = MORPHEME_SEPARATOR,
) -> None:
    """Write `annotator.lines` of each line of `source` to `sink`.

    Args:
        annotator: The model.
        source: UTF-8 text with LF or CRLF line ends, and an optional byte order mark.
        sink: Where to write. It is flushed after each read.
        source_name: What error messages call `source`.
        fields: The fields to write for each token.
        by_sentence: Write a line for each sentence instead.
        separator: The text between the morphemes of a token.

    Raises:
        InputError: A line is too long or is not UTF-8, or the lines end in CR alone. Every earlier line has
            been written.
    """
    annotator.validate_line_fields(fields)  # Before the first read, which may block.
    lines_written = 0
    for chunk in _iter_complete_lines(source):
        if lines_written == 0:
            chunk = chunk.removeprefix(codecs.BOM_UTF8)
            validate_line_endings(chunk, source_name)
        if len(chunk) > MAX_ROW_BYTES:
            raise InputError(
                f"{source_name}, line {lines_written + 1}: "
                f"over the limit of {MAX_ROW_BYTES >> 20} MB for one line."
            )
        data = np.frombuffer(chunk, np.uint8)
        line_starts, line_ends = find_line_spans(data)
        rows = TextBatch(data, line_starts, line_ends)
        if by_sentence:
            _, rows = find_sentences(rows)
        try:
            output_blocks = list(annotator.iter_line_blocks(rows, fields, separator))
        except InvalidTextError as error:
            line_index = int(line_starts.searchsorted(rows.starts[error.row], side="right")) - 1
            is_earlier = rows.starts < line_starts[line_index]
            earlier_rows = TextBatch(data, rows.starts[is_earlier], rows.ends[is_earlier])
            _write_blocks(sink, [annotator.lines(earlier_rows, fields, separator)])
            raise InputError(
                f"{source_name}, line {lines_written + line_index + 1}: "
                f"byte {error.byte:#04x} is not valid UTF-8. "
                "Convert it (for Shift_JIS: iconv -f cp932 -t utf-8), or run a job with `input.encoding`."
            ) from None
        _write_blocks(sink, output_blocks)
        lines_written += len(line_starts)


def _write_blocks(sink: IO[bytes], blocks: Iterable[bytes | memoryview]) -> None:
    try:
        sink.writelines(blocks)
        sink.flush()
    except BrokenPipeError:
        raise  # The command exits quietly when its reader has gone, as in `segment | head`.
    except OSError as error:
        raise CorpusflowError(f"The output cannot be written: {error.strerror}.") from None


def _iter_complete_lines(source: io.BufferedIOBase) -> Iterator[bytes]:
    """Yield the lines that each read completes, as one chunk that ends in LF.

    The last chunk may have no LF. It is then the input's unterminated last line, or the start of a line that
    exceeds MAX_ROW_BYTES.
    """
    incomplete_line: list[bytes] = []
    incomplete_bytes = 0
    while incomplete_bytes <= MAX_ROW_BYTES and (data := source.read1(_READ_BYTES)):
        complete_bytes = data.rfind(b"\n") + 1
        if complete_bytes:
            yield b"".join([*incomplete_line, memoryview(data)[:complete_bytes]])
            incomplete_line, incomplete_bytes = [], 0
        incomplete_line.append(data[complete_bytes:])
        incomplete_bytes += len(data) - complete_bytes
    if incomplete_bytes:
        yield b"".join(incomplete_line)
