"""Read a file over HTTP, resuming an interrupted download without ever mixing two versions of the file."""

import io
import re
import zlib
from email.utils import parsedate_tz
from http import HTTPStatus
from typing import IO

import requests
import urllib3

from corpusflow.storage.errors import make_file_changed_error
from corpusflow.storage.file_info import FileInfo
from corpusflow.storage.remote_reader import REQUEST_BYTES, RemoteReader
from corpusflow.storage.retry import call_with_retry
from corpusflow.storage.uris import parse_uri, validate_uri

_SOCKET_TIMEOUT_SECONDS = 60
# How often in a row a download may restart from byte 0 without getting further than before.
_MAX_RESTARTS = 3
_CONTENT_RANGE = re.compile(r"bytes (?P<start>\d+)-\d+/(?P<size>\d+|\*)")


def get_http_file_info(url: str, *, is_first_contact: bool) -> FileInfo:
    """Return the size and version that the server reports. See `call_with_retry`."""
    # GET rather than HEAD, because a signed URL is valid for one method only. The body is not read.
    with call_with_retry(lambda: _send_request(url), is_first_contact=is_first_contact) as response:
        version = response.headers.get("ETag") or response.headers.get("Last-Modified", "")
        return FileInfo(size=_get_content_length(response), version=version)


def open_download(url: str) -> IO[bytes]:
    """Open a URL as a sequential stream, whose reads raise `FileChangedError` if the file is replaced."""
    return io.BufferedReader(_DownloadReader(url), REQUEST_BYTES)


def _send_request(url: str, range_headers: dict[str, str] | None = None) -> requests.Response:
    """Send a GET request, and return the response with its body unread.

    Its status is 200 or, with `range_headers`, also 206 or 416. Any other status raises `OSError`.
    """
    validate_uri(url)
    uri = parse_uri(url)
    try:
        response = requests.get(
            f"{uri.scheme}://{uri.host}{uri.path}{uri.query}",
            auth=uri.decode_credentials() if uri.userinfo else None,
            headers={"Accept-Encoding": "identity", **(range_headers or {})},
            stream=True,
            timeout=_SOCKET_TIMEOUT_SECONDS,
        )
    except requests.exceptions.SSLError:
        raise  # A subclass of `requests.ConnectionError`, but not transient.
    except (requests.ConnectionError, requests.Timeout) as error:
        raise ConnectionError(f"the server does not respond ({type(error).__name__})") from None

    status = response.status_code
    is_range_response = status in (HTTPStatus.PARTIAL_CONTENT, HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE)
    if status == HTTPStatus.OK or (range_headers and is_range_response):
        return response
    response.close()
    if status == HTTPStatus.NOT_FOUND:
        raise FileNotFoundError
    raise OSError(f"HTTP status {status} ({response.reason})")


def _get_content_length(response: requests.Response) -> int | None:
    content_length = response.headers.get("Content-Length", "")
    return int(content_length) if content_length.isdecimal() else None


def _find_validator_header(response: requests.Response) -> str | None:
    """Return the name of the header that is a strong validator (RFC 9110, 8.8), or None if none is."""
    if etag := response.headers.get("ETag"):
        return None if etag.startswith("W/") else "ETag"
    last_modified = parsedate_tz(response.headers.get("Last-Modified", ""))
    response_date = parsedate_tz(response.headers.get("Date", ""))
    # A file that was modified in the current second can change again and keep its Last-Modified.
    return "Last-Modified" if last_modified and response_date and last_modified < response_date else None


def _read_body(response: requests.Response, max_bytes: int) -> bytes:
    try:
        return response.raw.read(max_bytes)
    except urllib3.exceptions.HTTPError as error:
        raise ConnectionError(f"the download was interrupted ({type(error).__name__})") from None


class _DownloadReader(RemoteReader):
    """Reads one response body, and continues in a new response if the connection fails.

    It resumes with a range request if the server proves, by a validator, that the file is unchanged.
    Otherwise it restarts from byte 0, and compares the bytes that it has already returned by checksum.
    """

    def __init__(self, url: str):
        super().__init__(url)
        self._response: requests.Response | None = None
        # These three describe the first response.
        self._size: int | None = None
        self._validator_header: str | None = None
        self._validator = ""
        self._checksum = 0  # The CRC-32 of the bytes before `_position`.
        self._restart_count = 0

    def _fetch_bytes(self, max_bytes: int) -> bytes:
        if self._position == self._size:
            return b""
        try:
            response = self._response
            if response is None:
                response = self._start_download() if self._position == 0 else self._resume_download()
            data = _read_body(response, max_bytes)
            if not data and self._size is not None and self._position < self._size:
                raise ConnectionError("the response ended before the end of the file")
        except BaseException:
            self._close_response()
            raise
        self._checksum = zlib.crc32(data, self._checksum)
        self._restart_count = 0
        return data

    def _replace_response(self, range_headers: dict[str, str] | None = None) -> requests.Response:
        self._close_response()
        self._response = _send_request(self._location, range_headers)
        return self._response

    def _start_download(self) -> requests.Response:
        response = self._replace_response()
        self._size = _get_content_length(response)
        self._validator_header = _find_validator_header(response)
        if self._validator_header:
            self._validator = response.headers[self._validator_header]
        return response

    def _resume_download(self) -> requests.Response:
        """Return a response of the same version of the file, whose next byte is at `_position`."""
        if self._validator_header:
            range_headers = {"Range": f"bytes={self._position}-", "If-Range": self._validator}
            response = self._replace_response(range_headers)
            if response.status_code == HTTPStatus.OK:  # The file changed, or the server has no ranges.
                return self._skip_verified_prefix(response)
            if self._is_verified_range(response):
                return response
        return self._skip_verified_prefix(self._replace_response())

    def _is_verified_range(self, response: requests.Response) -> bool:
        """Return whether a response continues the download. Some servers ignore If-Range."""
        content_range = _CONTENT_RANGE.fullmatch(response.headers.get("Content-Range", ""))
        if response.status_code != HTTPStatus.PARTIAL_CONTENT or not content_range:
            return False
        size = None if content_range["size"] == "*" else int(content_range["size"])
        self._check_unchanged(response, size)
        return self._validator_header in response.headers and int(content_range["start"]) == self._position

    def _skip_verified_prefix(self, response: requests.Response) -> requests.Response:
        """Advance a response of the whole file to `_position`, checking the bytes that it skips."""
        self._check_unchanged(response, _get_content_length(response))
        self._restart_count += 1
        if self._restart_count > _MAX_RESTARTS:
            raise OSError(
                f"the download was interrupted at byte {self._position:,}, and the server cannot resume it "
                "(that takes range requests and an ETag or Last-Modified header)"
            )
        checksum, remaining_bytes = 0, self._position
        while remaining_bytes and (block := _read_body(response, min(remaining_bytes, REQUEST_BYTES))):
            checksum = zlib.crc32(block, checksum)
            remaining_bytes -= len(block)
        if remaining_bytes or checksum != self._checksum:
            raise make_file_changed_error(self._location)
        return response

    def _check_unchanged(self, response: requests.Response, size: int | None) -> None:
        """Raise `FileChangedError` if the file's size or validator differs from the first response's."""
        validator = response.headers.get(self._validator_header) if self._validator_header else None
        size_differs = size is not None and self._size is not None and size != self._size
        if size_differs or validator not in (None, self._validator):
            raise make_file_changed_error(self._location)

    def _close_response(self) -> None:
        if self._response is not None:
            self._response.close()
            self._response = None

    def close(self) -> None:
        """Close the stream and its connection."""
        super().close()
        self._close_response()
