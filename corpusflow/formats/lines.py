"""Lines of text: where they end in a buffer, and which separators are safe inside one.

Only LF and CRLF end a line. A lone CR or U+2028 is content, because splitting there would shift one side of
a parallel corpus against the other.
"""

import numpy as np
from numpy.typing import NDArray

from corpusflow.errors import InputError, UsageError

LF = ord("\n")
CR = ord("\r")
# The default separator between the morphemes of a word in a line of text.
MORPHEME_SEPARATOR = "//"
# Below this size numpy is fast enough, so a process that only samples a file does not wait for numba.
_MIN_KERNEL_BYTES = 1 << 17


def validate_separator(separator: str) -> str:
    """Return `separator`, or raise `UsageError` if it has a character that is not printable."""
    if not separator.isprintable():
        raise UsageError(f"The separator {separator!r} could be taken for the end of a line or a cell.")
    return separator


def validate_line_endings(data: bytes, file_name: str) -> None:
    """Raise `InputError` if a text has no LF and more than one CR, so that its line ending is CR.

    Args:
        data: The start of the text, up to at least its first LF.
        file_name: Names the text in the message.
    """
    if b"\n" not in data and data.count(b"\r") > 1:
        raise make_line_ending_error(file_name)


def make_line_ending_error(file_name: str) -> InputError:
    """Build the error for a file whose lines end with CR only."""
    return InputError(f"{file_name} ends its lines with CR alone. Save it with LF or CRLF line endings.")


def find_line_feeds(data: NDArray[np.uint8]) -> NDArray[np.int64]:
    """Return the int64 (line_feed_count,) offsets of LF in `data`, a contiguous uint8 (byte_count,) array."""
    if len(data) < _MIN_KERNEL_BYTES:
        return np.flatnonzero(data == LF)
    from corpusflow.jit.arrays import find_bytes

    return find_bytes(data, LF).astype(np.int64)


def find_line_spans(data: NDArray[np.uint8]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Find the lines in a buffer. The last line needs no line ending.

    Args:
        data: uint8 (byte_count,), contiguous.

    Returns:
        Two int64 (line_count,) arrays: the offset of each line, and that of its LF or CRLF.
    """
    line_feeds = find_line_feeds(data)
    starts = np.append(0, line_feeds + 1)
    has_crlf = (line_feeds > starts[:-1]) & (data[line_feeds - 1] == CR)
    ends = np.where(has_crlf, line_feeds - 1, line_feeds)
    if starts[-1] == len(data):
        return starts[:-1], ends
    return starts, np.append(ends, len(data))
