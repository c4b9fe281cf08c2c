"""Read, list, upload and delete objects in S3 and Google Cloud Storage, through Arrow's file systems."""

import functools
import io
import shutil
import tempfile
from collections.abc import Iterable
from typing import IO
from urllib.parse import quote, unquote

import pyarrow as pa
import pyarrow.fs

from corpusflow.errors import UsageError
from corpusflow.storage.errors import make_file_changed_error
from corpusflow.storage.file_info import FileInfo
from corpusflow.storage.remote_reader import REQUEST_BYTES, RemoteReader
from corpusflow.storage.retry import RETRY_TIMEOUT_SECONDS, call_with_retry
from corpusflow.storage.uris import (
    OBJECT_STORE_SCHEMES,
    parse_uri,
    redact_location,
    redact_message,
    validate_uri,
)

# A larger upload is staged in a temporary file.
_MAX_IN_MEMORY_UPLOAD_BYTES = 256 << 20
_UPLOAD_BLOCK_BYTES = 16 << 20


def get_object_store(location: str) -> tuple[pyarrow.fs.FileSystem, str]:
    """Return the file system of `location`, and its path there (`bucket/key`).

    Raises:
        UsageError: The scheme is not supported, or the URI is ambiguous or has an invalid option.
    """
    uri = parse_uri(location)
    if uri.scheme not in OBJECT_STORE_SCHEMES:
        raise UsageError(
            f"{redact_location(location)}: use a path, s3://, gs:// or, for an input file, https://."
        )
    validate_uri(location)

    userinfo = ":".join(quote(unquote(part), safe="") for part in uri.userinfo.split(":", 1))
    authority = f"{userinfo}@{uri.host}" if userinfo else uri.host
    query = uri.query
    if uri.scheme == "gs" and "retry_limit_seconds" not in query:
        query += f"{'&' if query else '?'}retry_limit_seconds={RETRY_TIMEOUT_SECONDS}"
    try:
        filesystem = _connect_to_bucket(f"{uri.scheme}://{authority}{query}")
    except pa.ArrowInvalid as error:
        raise UsageError(f"{redact_location(location)}: {redact_message(str(error), location)}") from None
    return filesystem, unquote(uri.host + uri.path).rstrip("/")


@functools.cache
def _connect_to_bucket(bucket_uri: str) -> pyarrow.fs.FileSystem:
    # Unless the URI gives a region or an endpoint, this requests the bucket's region from S3.
    return call_with_retry(lambda: pyarrow.fs.FileSystem.from_uri(bucket_uri)[0], is_first_contact=True)


def get_object_info(location: str, *, is_first_contact: bool) -> FileInfo | None:
    """Return an object's size and version, or None if there is none. See `call_with_retry`."""
    filesystem, path = get_object_store(location)
    info = call_with_retry(lambda: filesystem.get_file_info(path), is_first_contact=is_first_contact)
    return _convert_file_info(info) if info.is_file else None


def list_objects(directory: str, *, recursive: bool) -> dict[str, FileInfo]:
    """Return the objects under `directory`, by relative path."""
    filesystem, path = get_object_store(directory)
    selector = pyarrow.fs.FileSelector(path, allow_not_found=True, recursive=recursive)
    infos = call_with_retry(lambda: filesystem.get_file_info(selector))
    return {info.path.removeprefix(f"{path}/"): _convert_file_info(info) for info in infos if info.is_file}


def _convert_file_info(info: pyarrow.fs.FileInfo) -> FileInfo:
    # Whole seconds, because a listing has more precise times than the response for a single object.
    return FileInfo(size=info.size, version=str(info.mtime_ns // 10**9))


def upload_object(location: str, blocks: Iterable[bytes | pa.Buffer]) -> None:
    """Write the concatenation of `blocks` to an object, atomically."""
    filesystem, path = get_object_store(location)
    # Arrow completes an upload even when an exception ends it, so all content must exist beforehand.
    with tempfile.SpooledTemporaryFile(_MAX_IN_MEMORY_UPLOAD_BYTES) as staging_file:
        for block in blocks:
            staging_file.write(block)

        def upload_staging_file() -> None:
            staging_file.seek(0)
            with filesystem.open_output_stream(path, compression=None) as stream:
                shutil.copyfileobj(staging_file, stream, _UPLOAD_BLOCK_BYTES)

        call_with_retry(upload_staging_file)


def delete_object(location: str) -> None:
    """Delete an object, or raise `FileNotFoundError`."""
    filesystem, path = get_object_store(location)
    call_with_retry(lambda: filesystem.delete_file(path))


def open_object(location: str) -> IO[bytes]:
    """Open an object as a seekable stream, whose reads raise `FileChangedError` once it is replaced."""
    return io.BufferedReader(_ObjectReader(location), REQUEST_BYTES)


class _ObjectReader(RemoteReader):
    """Reads an object with one range request for each block."""

    def __init__(self, location: str):
        super().__init__(location)
        self._filesystem, self._path = get_object_store(location)
        self._file = call_with_retry(lambda: self._filesystem.open_input_file(self._path))
        self._size = self._file.size()
        self._etag = self._file.metadata().get("ETag")

    def _fetch_bytes(self, max_bytes: int) -> bytes:
        if self._position >= self._size:
            return b""
        try:
            return self._file.read_at(max_bytes, self._position)
        finally:
            # Also after an error: reading beyond the end of a shorter replacement looks like a transient one.
            self._check_unchanged()

    def _check_unchanged(self) -> None:
        """Compare the ETag after every block, because Arrow cannot send If-Match with a range request."""
        with self._filesystem.open_input_file(self._path) as current:
            if current.size() != self._size or current.metadata().get("ETag") != self._etag:
                raise make_file_changed_error(self._location)

    def seekable(self) -> bool:
        """Return True."""
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        """Set the position without making a request, and return it."""
        origins = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._size}
        self._position = origins[whence] + offset
        return self._position
