"""Reading from an HTTP server that fails, interrupts its responses or replaces its files."""

import base64
import socket

import pytest

from corpusflow.errors import InputError
from corpusflow.storage.errors import FileChangedError, StorageError
from corpusflow.storage.files import read_bytes
from corpusflow.storage.filesystem import get_file_info
from tests.harness.servers import FileServer, run_server

CONTENT = "".join(f"{index}\n" for index in range(1000)).encode()
FILES = {"a.txt": CONTENT}
SERVER_OPTIONS = {
    "etag": {},
    "last-modified": {"validator": "last-modified"},
    "ignores-if-range": {"supports_if_range": False},
    "ignores-if-range-with-dates": {"supports_if_range": False, "validator": "last-modified"},
    "partial-response-has-no-validator": {"supports_if_range": False, "repeats_validator": False},
    "no-ranges": {"supports_ranges": False},
    "no-validator": {"validator": None},
    "weak-etag": {"validator": "weak-etag"},
    "modified-in-this-second": {"validator": "just-modified"},
}

parametrize_server = pytest.mark.parametrize("options", SERVER_OPTIONS.values(), ids=SERVER_OPTIONS)


def download_file(server):
    with run_server(server):
        return read_bytes(server.get_url("a.txt"))


@parametrize_server
def test_interrupted_download_of_an_unchanged_file_completes(options):
    assert download_file(FileServer(FILES, max_body_bytes=1000, interruption_count=1, **options)) == CONTENT


@parametrize_server
@pytest.mark.parametrize("replacement", [CONTENT[::-1], CONTENT[:500]], ids=["same-size", "shorter"])
def test_file_that_changes_during_a_download_is_an_error(options, replacement):
    server = FileServer(
        FILES, max_body_bytes=1000, interruption_count=1, replacements={"a.txt": replacement}, **options
    )
    with pytest.raises(FileChangedError, match=r"a\.txt changed while it was being read"):
        download_file(server)


@pytest.mark.parametrize("validator", ["etag", "last-modified"])
def test_download_resumes_with_conditional_range_requests(validator):
    server = FileServer(FILES, validator=validator, max_body_bytes=1500)
    assert download_file(server) == CONTENT
    requests = [(headers["Range"], "If-Range" in headers) for headers in server.request_headers]
    assert requests == [(None, False), ("bytes=1500-", True), ("bytes=3000-", True)]


@pytest.mark.parametrize("name", ["no-ranges", "no-validator"])
def test_download_that_cannot_be_completed_is_not_a_shorter_file(name):
    with pytest.raises(StorageError, match="interrupted at byte 1,000, and the server cannot resume"):
        download_file(FileServer(FILES, max_body_bytes=1000, **SERVER_OPTIONS[name]))


def test_transient_statuses_are_retried_at_the_first_contact():
    with run_server(FileServer(FILES, failure_statuses=[503, 429, 500, 502, 408])) as server:
        assert get_file_info(server.get_url("a.txt")).size == len(CONTENT)


def test_permanent_status_is_not_retried():
    with pytest.raises(StorageError, match="HTTP status 403"):
        download_file(FileServer(FILES, failure_statuses=[403]))


def test_password_with_delimiters_is_sent_as_typed():
    with run_server(FileServer(FILES)) as server:
        assert read_bytes(server.get_url("a.txt", userinfo="me:a/b?c#d@e")) == CONTENT
    assert base64.b64decode(server.request_headers[0]["Authorization"].split()[1]) == b"me:a/b?c#d@e"


def test_unreachable_server_is_named_without_the_secret():
    with socket.socket() as closed_port, pytest.raises(InputError, match="does not respond") as error:
        closed_port.bind(("127.0.0.1", 0))
        get_file_info(f"http://127.0.0.1:{closed_port.getsockname()[1]}/a.txt?signature=hunter2")
    assert "hunter2" not in str(error.value)
