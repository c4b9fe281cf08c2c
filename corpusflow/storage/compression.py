"""Streaming decompression that reads every stream of a multi-stream file, or fails."""

import bz2
import gzip
import io
import lzma
import sys
from collections.abc import Callable
from typing import Any

# The largest window of the format, 2 GiB, which `zstd --long=31` uses. The library's default limit is 27.
# A frame allocates only the window that its header declares.
_ZSTD_MAX_WINDOW_LOG = 31
# The xz format allows null bytes after any stream, in multiples of four.
_XZ_PADDING_ALIGNMENT = 4


class _MultiStreamReader(io.RawIOBase):
    """Decompresses concatenated bzip2 or xz streams.

    `bz2.open` and `lzma.open` are not used, because they report the end of the file at xz stream padding
    and at a later stream that starts with corrupt data, and so drop the rest of the file without an error.
    """

    def __init__(
        self,
        source: io.BufferedReader,
        *,
        make_decompressor: Callable[[], bz2.BZ2Decompressor | lzma.LZMADecompressor],
        padding_alignment: int | None,
    ):
        """`padding_alignment` is None for a format that has no padding between streams."""
        self._source = source
        self._make_decompressor = make_decompressor
        self._padding_alignment = padding_alignment
        self._decompressor = make_decompressor()
        self._is_exhausted = False

    def readable(self) -> bool:
        """Return True."""
        return True

    def readinto(self, buffer: Any) -> int:
        """Decompress at most `len(buffer)` bytes, and return their count, which is 0 at the end."""
        while len(buffer) and not self._is_exhausted:
            compressed = b""
            if self._decompressor.eof:
                compressed = self._skip_padding(self._decompressor.unused_data)
                if not compressed:
                    self._is_exhausted = True
                    break
                self._decompressor = self._make_decompressor()
            elif self._decompressor.needs_input:
                compressed = self._read_block()
                if not compressed:
                    raise EOFError("the file ends before the end-of-stream marker.")
            if data := self._decompressor.decompress(compressed, len(buffer)):
                buffer[: len(data)] = data
                return len(data)
        return 0

    def _read_block(self) -> bytes:
        return self._source.read1(io.DEFAULT_BUFFER_SIZE)

    def _skip_padding(self, unused_data: bytes) -> bytes:
        """Skip the null bytes after a stream. Return the start of the next stream, or nothing at the end."""
        padding_bytes, next_stream = 0, b""
        block = unused_data or self._read_block()
        while block:
            next_stream = block.lstrip(b"\0")
            padding_bytes += len(block) - len(next_stream)
            if next_stream:
                break
            block = self._read_block()

        # Null bytes at the end of the file hide no data, and block devices and archivers append them.
        if next_stream and padding_bytes:
            alignment = self._padding_alignment
            if alignment is None or padding_bytes % alignment:
                raise ValueError(f"{padding_bytes:,} null bytes between two streams are not valid padding.")
        return next_stream


def _open_gzip(source: io.BufferedReader) -> io.BufferedIOBase:
    # `GzipFile` reads every member, and raises for anything else but null bytes.
    return gzip.GzipFile(fileobj=source, mode="rb")


def _open_bzip2(source: io.BufferedReader) -> io.RawIOBase:
    return _MultiStreamReader(source, make_decompressor=bz2.BZ2Decompressor, padding_alignment=None)


def _open_xz(source: io.BufferedReader) -> io.RawIOBase:
    return _MultiStreamReader(
        source, make_decompressor=lzma.LZMADecompressor, padding_alignment=_XZ_PADDING_ALIGNMENT
    )


def _open_zstd(source: io.BufferedReader) -> io.BufferedIOBase:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd

    # `ZstdFile` reads every frame, and raises for anything else.
    return zstd.ZstdFile(source, options={zstd.DecompressionParameter.window_log_max: _ZSTD_MAX_WINDOW_LOG})


# By file suffix, a function that wraps a compressed stream. Closing the result leaves that stream open.
DECOMPRESSORS: dict[str, Callable[[io.BufferedReader], io.RawIOBase | io.BufferedIOBase]] = {
    ".gz": _open_gzip,
    ".bz2": _open_bzip2,
    ".xz": _open_xz,
    ".zst": _open_zstd,
}
