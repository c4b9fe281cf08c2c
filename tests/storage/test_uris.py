"""Parsing locations, and keeping their secrets out of messages."""

import string
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from corpusflow.errors import UsageError
from corpusflow.storage.uris import (
    get_file_name,
    join_location,
    parse_uri,
    redact_location,
    redact_message,
    split_location,
    split_query,
    validate_uri,
)

# Fragments make host-like, port-like and query-like secrets frequent.
SECRETS = st.lists(
    st.sampled_from([*"/?#@:=+&%'\"[*", "7", "443", "abc", "x.y", "://"]) | st.text(string.ascii_letters),
    max_size=8,
).map("".join)


@pytest.mark.parametrize(
    ("location", "expected"),
    [
        ("s3://key:hunter2hunter2@bucket/a.txt", "s3://bucket/a.txt"),
        ("s3://key:hunter2/hunter2@bucket/a.txt?region=x", "s3://bucket/a.txt"),
        ("s3://KEY:7/rest@bucket", "s3://bucket"),
        ("s3://bucket/a@b/c:d.txt", "s3://bucket/a@b/c:d.txt"),
        ("gs://anonymous@bucket/a@b.txt", "gs://bucket/a@b.txt"),
        ("https://host:8443/a@b.txt?signature=hunter2", "https://host:8443/a@b.txt"),
        ("https://me:hunter2@host/a@b.txt", "https://host/a@b.txt"),
        ("https://host/data@1.2/a.txt", "https://host/data@1.2/a.txt"),
        ("http://me:hunter2@[::1]:8265", "http://[::1]:8265"),
        ("http://me:hunter/2@host:8265", "http://host:8265"),
        ("/corpus/what?.txt", "/corpus/what?.txt"),
    ],
)
def test_location_is_redacted(location, expected):
    assert redact_location(location) == expected
    assert redact_message(f"cannot open '{location}' now") == f"cannot open '{expected}' now"


@settings(max_examples=500)
@given(
    scheme=st.sampled_from(["s3", "gs", "https"]),
    secret=SECRETS,
    query=st.sampled_from(["", "?region=x&token=y"]),
)
@example(scheme="s3", secret="7/rest", query="")
@example(scheme="https", secret="7/rest", query="")
def test_no_part_of_any_secret_is_displayed(scheme, secret, query):
    location = f"{scheme}://KEY:{secret}@bucket/in/a.txt{query}"
    expected = f"{scheme}://bucket/in/a.txt"
    assert redact_location(location) == expected
    assert redact_message(f"cannot open '{location}' now") == f"cannot open '{expected}' now"
    assert split_location(location) == (f"{scheme}://KEY:{secret}@bucket", "/in/a.txt", query)
    assert parse_uri(location).userinfo == f"KEY:{secret}"


def test_every_uri_in_a_list_is_redacted():
    message = "['s3://bucket/a','s3://KEY:hunter2@bucket/b']"
    assert redact_message(message) == "['s3://bucket/a','s3://bucket/b']"


def test_uri_that_was_converted_to_a_path_is_redacted():
    path = str(Path("s3://KEY:7/hunter2@bucket/job.yaml"))
    assert redact_location(path) == redact_message(path) == "s3:/bucket/job.yaml"


def test_file_name_of_a_bucket_has_no_secret():
    assert get_file_name("s3://KEY:7/hunter2@bucket") == "bucket"


def test_secret_that_a_library_quotes_without_its_uri_is_redacted(monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "from-the-environment")
    message = "url: /a.txt?sig=abc, password hunter2hunter2, key from-the-environment"
    redacted = redact_message(message, "https://me:hunter2hunter2@host/a.txt?sig=abc")
    assert redacted == "url: /a.txt password ***, key $AWS_SECRET_ACCESS_KEY"


@pytest.mark.parametrize(
    "uri",
    [
        "s3://KEY:hunter2@bucket/a@b.txt",
        "https://me:7/hunter2@host/a.txt",
        "https://me:hunter2@host/data@1.2/a.txt",
    ],
)
def test_uri_with_two_readings_is_rejected_until_it_is_escaped(uri):
    with pytest.raises(UsageError, match="%40") as error:
        validate_uri(uri)
    assert "hunter2" not in str(error.value)
    validate_uri("%40".join(uri.rsplit("@", 1)))


@pytest.mark.parametrize(
    ("stem", "query"),
    [
        ("s3://bucket/part-?.txt", ""),
        ("s3://bucket/part-??", "?region=x"),
        ("gs://bucket/year=202?/month=1/*", "?scheme=http&endpoint_override=host"),
        ("https://host/a.txt", "?signature"),
    ],
)
def test_question_mark_is_a_wildcard_in_an_object_store_unless_an_option_follows(stem, query):
    assert split_query(stem + query) == (stem, query)
    assert redact_location(stem + query) == stem


def test_joined_name_is_escaped_and_the_query_stays_last():
    assert join_location("s3://KEY:a?b=@bucket/in/?region=x", "a@b?.txt") == (
        "s3://KEY:a?b=@bucket/in/a%40b%3F.txt?region=x"
    )
