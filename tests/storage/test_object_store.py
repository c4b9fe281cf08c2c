"""Reading from an S3 server that fails or replaces its objects."""

import pytest

from corpusflow.storage.errors import FileChangedError
from corpusflow.storage.files import open_raw
from corpusflow.storage.filesystem import get_file_info

# Arrow's S3 client makes up to 31 attempts for one request by itself, 200 ms apart.
FAILURES_BEYOND_ARROW_RETRIES = 35


@pytest.mark.parametrize("failure", ["pending_503s", "pending_drops"])
def test_outage_that_outlasts_arrows_retries_is_survived_at_the_first_contact(empty_bucket, failure):
    empty_bucket.put_object("a.txt", b"text")
    setattr(empty_bucket.relay, failure, FAILURES_BEYOND_ARROW_RETRIES)
    assert get_file_info(empty_bucket.get_uri("a.txt")).size == len(b"text")


@pytest.mark.parametrize("replacement", [b"new text", b"longer text", b"new"])
def test_object_that_is_replaced_during_a_read_is_an_error(empty_bucket, replacement):
    empty_bucket.put_object("a.txt", b"old text")
    with open_raw(empty_bucket.get_uri("a.txt")) as file:
        assert file.raw.read(4) == b"old "  # Unbuffered, so that the next read is a new request.
        empty_bucket.put_object("a.txt", replacement)
        with pytest.raises(FileChangedError, match=r"a\.txt changed while it was being read"):
            file.read()
