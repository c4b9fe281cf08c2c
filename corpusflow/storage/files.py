"""Read a local or remote file. A missing, corrupt or truncated file raises an error that names it."""

import codecs
import io
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path, PurePosixPath
from typing import IO, Any, BinaryIO

from corpusflow.errors import InputError, UsageError
from corpusflow.storage.compression import DECOMPRESSORS
from corpusflow.storage.errors import translate_decode_errors, translate_read_errors
from corpusflow.storage.uris import get_file_name, is_http_url, is_uri, redact_location

# `read_lines` holds the whole file in memory.
MAX_CHARACTERS = 1_000_000_000
_BYTE_ORDER_MARK = "\ufeff"


def get_compression(location: str) -> str | None:
    """Return the file's compression suffix in lower case, such as `.gz`, or None."""
    suffix = PurePosixPath(get_file_name(location)).suffix.lower()
    return suffix if suffix in DECOMPRESSORS else None


def open_raw(location: str) -> IO[bytes]:
    """Open a file without decompressing it. Read from it inside `translate_read_errors`."""
    # The remote back ends are imported on demand: `requests` and Arrow's S3 client are slow to import.
    with translate_read_errors(location):
        if is_http_url(location):
            from corpusflow.storage.download import open_download

            return open_download(location)
        if is_uri(location):
            from corpusflow.storage.object_store import open_object

            return open_object(location)
        return Path(location).open("rb")


def read_bytes(location: str) -> bytes:
    """Read a whole file without decompressing it."""
    with open_raw(location) as file, translate_read_errors(location):
        return file.read()


def open_decompressed(location: str) -> BinaryIO:
    """Open a file, and decompress it if its name has a compression suffix."""
    return wrap_decompressor(open_raw(location), location)


def wrap_decompressor(raw_file: IO[bytes], location: str) -> BinaryIO:
    """Return the decompressed content of the result of `open_raw`. Closing it closes `raw_file`."""
    stream: io.BufferedReader = io.BufferedReader(
        _ErrorTranslatingReader(raw_file, translate_read_errors, location=location, underlying=raw_file)
    )
    suffix = get_compression(location)
    if suffix is None:
        return stream
    decompressed = DECOMPRESSORS[suffix](stream)
    return io.BufferedReader(
        _ErrorTranslatingReader(decompressed, translate_decode_errors, location=location, underlying=stream)
    )


class _ErrorTranslatingReader(io.RawIOBase):
    """Makes every read of `stream` inside `translate_errors(location)`, and closes `underlying`."""

    def __init__(
        self,
        stream: Any,
        translate_errors: Callable[[str], AbstractContextManager[None]],
        *,
        location: str,
        underlying: IO[bytes],
    ):
        # From a pipe, `readinto1` returns the available bytes and does not block until the buffer is full.
        self._read_into = getattr(stream, "readinto1", stream.readinto)
        self._translate_errors = translate_errors
        self._location = location
        self._underlying = underlying

    def readable(self) -> bool:
        """Return True."""
        return True

    def readinto(self, buffer: Any) -> int:
        """Read into `buffer`, and return the byte count."""
        with self._translate_errors(self._location):
            return self._read_into(buffer)

    def close(self) -> None:
        """Close this stream and the underlying file."""
        super().close()
        self._underlying.close()


def read_lines(location: str, *, encoding: str = "utf-8", encoding_option: str | None = None) -> list[str]:
    """Read a text file of limited size, such as a dictionary or a treebank, into memory.

    Args:
        location: The file, which may be compressed.
        encoding: The name of a Python codec.
        encoding_option: The option with which the user sets `encoding`, if any, for error messages.

    Returns:
        The lines, without their LF, CRLF or CR. A byte order mark is removed from the start of every line,
        because a concatenation of files has one for each file.

    Raises:
        UsageError: `encoding` is not a text encoding.
        InputError: The file cannot be read or decoded, or is longer than `MAX_CHARACTERS`.
    """
    try:
        "".encode(encoding)
    except (LookupError, ValueError):
        raise UsageError(
            f"{encoding_option or '`encoding`'}: {encoding!r} is not a text encoding. "
            "Try utf-8, cp932, euc_jp or utf-16."
        ) from None

    lines: list[str] = []
    character_count = 0
    with io.TextIOWrapper(open_decompressed(location), encoding=encoding) as stream:
        try:
            while line := stream.readline(MAX_CHARACTERS + 1):
                character_count += len(line)
                if character_count > MAX_CHARACTERS:
                    raise InputError(
                        f"{redact_location(location)} exceeds the limit of {MAX_CHARACTERS:,} characters. "
                        "Use a sample."
                    )
                lines.append(line.removesuffix("\n").removeprefix(_BYTE_ORDER_MARK))
        except UnicodeError as error:
            line_number = len(lines) + 1
            if isinstance(error, UnicodeDecodeError):  # The stream decodes a block of lines at a time.
                line_number += error.object[: error.start].decode(encoding, "ignore").count("\n")
            raise _make_encoding_error(location, line_number, encoding, encoding_option) from None

    # ASCII text in UTF-16 without a byte order mark is valid UTF-8, in which every other character is NUL.
    sample = "".join(lines[:10])
    if 4 * sample.count("\0") > len(sample):
        raise _make_encoding_error(location, 1, encoding, encoding_option)
    return lines


def _make_encoding_error(location: str, line_number: int, encoding: str, option: str | None) -> InputError:
    advice = "Save it as UTF-8"
    if option:
        advice += f", or set {option} to its encoding, such as cp932 (Shift_JIS), euc_jp or utf-16"
    encoding_name = codecs.lookup(encoding).name.upper()
    return InputError(
        f"{redact_location(location)}, line {line_number}: the file is not {encoding_name}. {advice}."
    )
