"""The metadata that identifies one version of a file."""

from typing import NamedTuple


class FileInfo(NamedTuple):
    """A file's size and version. A job's plan stores it as a JSON array, so the field order is fixed."""

    size: int | None
    """In bytes. None if an HTTP server sends no Content-Length."""
    version: str
    """A modification time or an ETag, which changes when the file is rewritten."""
