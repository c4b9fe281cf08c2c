"""Read plain text: each line is a row with the single column `text`."""

import re

import numpy as np
import pyarrow as pa

from corpusflow.errors import UsageError
from corpusflow.formats.lines import find_line_spans, validate_line_endings
from corpusflow.formats.readers.base import Chunk, InputFile, ParsedRows, ReadOptions
from corpusflow.formats.readers.encoding import validate_spans
from corpusflow.formats.readers.lines import Header, LineReader

# A first line that is a JSON object, or the start of one that continues past the inspected bytes.
_JSON_OBJECT = re.compile(rb'\{\s*"[^\n]*"\s*:[^\n]*(\}\s*\n|$)')


class TextReader(LineReader):
    """Plain text. It also reads every file whose format is unknown."""

    def parse_header(
        self, head: bytes, is_entire_file: bool, source: InputFile, options: ReadOptions
    ) -> Header:
        """Refuse a file of unknown format that looks like JSON Lines."""
        if source.format is None and _JSON_OBJECT.match(head):
            raise UsageError(f"{source.name} may be JSON Lines or text. Set `input.format` to jsonl or text.")
        return Header()

    def parse(self, chunk: Chunk, options: ReadOptions) -> ParsedRows:
        """Return a row for each line, including empty lines."""
        data = chunk.content
        # A lone CR is content, so the head of a file cannot tell CR line endings from a long first line.
        # The first chunk can: it extends to the first LF, so one without LF is the whole file.
        if chunk.first_line == 1:
            validate_line_endings(data, chunk.source.name)
        starts, ends = find_line_spans(np.frombuffer(data, np.uint8))
        spans = validate_spans(data, starts, ends, options.encoding)
        return ParsedRows(
            table=pa.table({"text": spans.to_strings()}),
            rejected_rows=spans.rejected_rows,
            line_count=len(starts),
            non_ascii_line_count=spans.non_ascii_count,
        )
