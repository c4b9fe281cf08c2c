"""The base class of streams that read a remote file and retry failed requests."""

import io
from typing import Any

from corpusflow.storage.errors import translate_read_errors
from corpusflow.storage.retry import call_with_retry

# The read buffer's size: large, because each read from an object store is a request.
REQUEST_BYTES = 4 << 20


class RemoteReader(io.RawIOBase):
    """A read-only stream of a remote file. Subclasses implement `_fetch_bytes`."""

    def __init__(self, location: str):
        self._location = location
        self._position = 0

    def _fetch_bytes(self, max_bytes: int) -> bytes:
        """Return up to `max_bytes` from `_position`, or nothing at the end. It is retried if it fails."""
        raise NotImplementedError

    def readable(self) -> bool:
        """Return True."""
        return True

    def tell(self) -> int:
        """Return the offset of the next byte."""
        return self._position

    def readinto(self, buffer: Any) -> int:
        """Read into `buffer`, and return the byte count, which is 0 at the end of the file."""
        with translate_read_errors(self._location):
            data = call_with_retry(lambda: self._fetch_bytes(len(buffer)))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def readall(self) -> bytes:
        """Read to the end of the file. The inherited method would make a request for every 8 KB."""
        return b"".join(iter(lambda: self.read(REQUEST_BYTES), b""))
