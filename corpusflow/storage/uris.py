"""Parse, join and redact locations. A location is a local path or a URI, as a string."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, unquote

from corpusflow.errors import UsageError

_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+.-]*)://")
OBJECT_STORE_SCHEMES = ("s3", "gs")
_HTTP_SCHEMES = ("http", "https")

# The authority as RFC 3986 delimits it. An unescaped password may continue past its end.
_AUTHORITY = re.compile(r"[^/?#]*")
_VALID_AUTHORITY = re.compile(r"(.*@)?(\[.*\]|[^:@]+)(:\d+)?", re.DOTALL)
# Greedy, so that group 1 ends at the last `@` that is followed by a host and a path.
_USERINFO_BEFORE_HTTP_HOST = re.compile(r"(.*)@[^\s/?#@]+/", re.DOTALL)
_BUCKET_INSIDE_USERINFO = re.compile(r"@[a-z0-9._-]{3,}[/?]")
# In an object store's URI, any other `?` is a glob wildcard.
_OBJECT_STORE_QUERY_START = re.compile(r"\?[A-Za-z][A-Za-z0-9_-]*=")
_HTTP_QUERY_START = re.compile(r"\?")
# `pathlib.Path` and typing errors reduce `://` to `:/`. The result is a local path that contains a secret.
_USERINFO_IN_MALFORMED_URI = re.compile(r"\b((?:s3|gs|https?):/)(?!/)[^\s/:]*:\S*@")

# In a message, a URI ends at whitespace, and its query also at a quote.
_NON_WHITESPACE = re.compile(r"\S*")
_QUERY_IN_MESSAGE = re.compile(r"\?[^\s'\"]*")
_SECRET_VARIABLE_NAME = re.compile(r"SECRET|TOKEN|PASSWORD|ACCESS_KEY")
# Outside a URI, replacing a shorter string would garble unrelated words of the message.
_MIN_SECRET_LENGTH = 8


@dataclass(frozen=True, kw_only=True, repr=False)
class Uri:
    """The components of a URI, exactly as they were typed. It has no `repr`, which would show secrets."""

    scheme: str
    userinfo: str
    """`user:password` or `user`, without the `@`. Empty if there is none."""
    host: str
    """A bucket, or a host name with its port."""
    path: str
    """Starts with `/`, or is empty."""
    query: str
    """Starts with `?`, or is empty."""

    def decode_credentials(self) -> tuple[str, str]:
        """Return the user and the password without their percent-escapes."""
        user, _, password = self.userinfo.partition(":")
        return unquote(user), unquote(password)


def is_uri(location: str) -> bool:
    """Return whether `location` starts with `scheme://`."""
    return _SCHEME.match(location) is not None


def is_http_url(location: str) -> bool:
    """Return whether `location` is an `http://` or `https://` URL."""
    return location.lower().startswith(("http://", "https://"))


def parse_uri(uri: str) -> Uri:
    """Split a URI into its components.

    Unlike `urllib.parse`, this accepts a password with an unescaped `/`, `?`, `#` or `@`, because secret
    keys are pasted as they are. Where a URI has two readings, it takes the one with the longer password,
    so that no part of a secret is displayed. `validate_uri` rejects such a URI before it is used.
    """
    scheme, _, remainder = uri.partition("://")
    userinfo = _find_userinfo(scheme, remainder)
    remainder = remainder.removeprefix(f"{userinfo}@")
    query_start = _find_query_start(scheme, remainder)
    host, slash, path = remainder[:query_start].partition("/")
    return Uri(scheme=scheme, userinfo=userinfo, host=host, path=slash + path, query=remainder[query_start:])


def _find_userinfo(scheme: str, remainder: str) -> str:
    """Return the `user:password` at the start of `remainder`, which is the text after `://`."""
    authority = _match_prefix(_AUTHORITY, remainder)
    may_have_password = ":" in authority and not authority.startswith("[")  # `[` starts an IPv6 address.
    if not may_have_password:
        return authority.rpartition("@")[0]
    if scheme.lower() in _HTTP_SCHEMES:
        # The colon may also precede a port, as in `https://host:8443/a@b.txt`.
        if match := _USERINFO_BEFORE_HTTP_HOST.match(remainder):
            return match[1]
        if _VALID_AUTHORITY.fullmatch(authority):
            return authority.rpartition("@")[0]
    return remainder.rpartition("@")[0]


def _find_query_start(scheme: str, text: str) -> int:
    """Return the index of the query's `?` in `text`, which has no userinfo, or else `len(text)`."""
    pattern = _OBJECT_STORE_QUERY_START if scheme.lower() in OBJECT_STORE_SCHEMES else _HTTP_QUERY_START
    match = pattern.search(text)
    return match.start() if match else len(text)


def _match_prefix(pattern: re.Pattern[str], text: str) -> str:
    match = pattern.match(text)
    return match[0] if match else ""


def validate_uri(uri: str) -> None:
    """Raise `UsageError` if an `@` could belong either to the password or to the path.

    The two readings name different servers, and only the one that the user meant may be contacted.
    """
    userinfo = parse_uri(uri).userinfo
    if is_http_url(uri):
        authority = _match_prefix(_AUTHORITY, userinfo)
        is_ambiguous = authority != userinfo and _VALID_AUTHORITY.fullmatch(authority) is not None
    else:
        is_ambiguous = _BUCKET_INSIDE_USERINFO.search(userinfo) is not None
    if is_ambiguous:
        raise UsageError(
            f"The URI that ends in {redact_location(uri).partition('://')[2]} is ambiguous: the text before "
            "its last `@` may be a password or a path. Write `@` as %40 in a path or password, and `/`, `?` "
            "and `#` as %2F, %3F and %23 in a password."
        )


def resolve_location(location: str, base_directory: Path) -> str:
    """Return a URI unchanged, and a path or `file://` URI as an absolute path from `base_directory`."""
    if location.startswith("file://"):
        location = unquote(location.removeprefix("file://"))
    if is_uri(location):
        return location
    # `Path.expanduser` would raise for a file name such as `~corpus.txt`.
    return os.path.normpath(base_directory.absolute() / os.path.expanduser(location))  # noqa: PTH111


def split_location(location: str) -> tuple[str, str, str]:
    """Return the root (`scheme://userinfo@host`), the path and the query, which concatenate to `location`.

    A local path has an empty root and an empty query.
    """
    if not is_uri(location):
        return "", location, ""
    uri = parse_uri(location)
    return location.removesuffix(uri.path + uri.query), uri.path, uri.query


def split_query(location: str) -> tuple[str, str]:
    """Return `location` without its query, and the query with its `?`. A local path has no query."""
    root, path, query = split_location(location)
    return root + path, query


def join_location(directory: str, relative_path: str) -> str:
    """Return the location of `relative_path` in `directory`, keeping a URI's credentials and query."""
    root, path, query = split_location(directory)
    if root:
        relative_path = quote(relative_path)
    return f"{root}{path.rstrip('/')}/{relative_path}{query}"


def get_relative_path(location: str, directory: str) -> str | None:
    """Return the path from `directory` to `location`, or None if it is outside. Symlinks are resolved."""
    path = _canonicalise_location(location)
    prefix = _canonicalise_location(directory).rstrip("/") + "/"
    return path[len(prefix) :] if f"{path}/".startswith(prefix) else None


def _canonicalise_location(location: str) -> str:
    return unquote(redact_location(location)) if is_uri(location) else os.path.realpath(location)


def get_file_name(location: str) -> str:
    """Return the last component of the path, or the host of a URI that has no path."""
    path = redact_location(location) if is_uri(location) else location
    return path.rstrip("/").rpartition("/")[2]


def redact_location(location: str) -> str:
    """Return `location` without user, password and query: the form for messages and manifests."""
    if is_uri(location):
        uri = parse_uri(location)
        return f"{uri.scheme}://{uri.host}{uri.path}"
    # A file name may be any bytes, and JSON accepts only text.
    path = os.fsencode(location).decode(errors="backslashreplace")
    return _USERINFO_IN_MALFORMED_URI.sub(r"\1", path)


def redact_message(message: str, location: str = "") -> str:
    """Remove the credentials of every URI, and those of the environment, from a message.

    Args:
        message: Any text, typically a library's error message.
        location: The location that the message is about. Libraries also quote a password or a query
            without the rest of the URI, and those can only be recognised from the location.
    """
    placeholders = {
        value: f"${name}" for name, value in os.environ.items() if _SECRET_VARIABLE_NAME.search(name)
    }
    has_query = False
    if is_uri(location):
        uri = parse_uri(location)
        has_query = bool(uri.query)
        message = message.replace(f"://{uri.userinfo}@", "://")
        placeholders |= dict.fromkeys([*uri.userinfo.split(":", 1), *uri.decode_credentials()], "***")

    message = _USERINFO_IN_MALFORMED_URI.sub(r"\1", _redact_uris(message))
    for secret, placeholder in placeholders.items():
        if len(secret) >= _MIN_SECRET_LENGTH:
            message = message.replace(secret, placeholder)
    return _QUERY_IN_MESSAGE.sub("", message) if has_query else message


def _redact_uris(message: str) -> str:
    """Remove the userinfo and the query from every URI in `message`."""
    offset = 0
    while match := _SCHEME.search(message, offset):
        scheme, offset = match[1], match.end()
        original = _match_prefix(_NON_WHITESPACE, message[offset:])
        redacted = original.removeprefix(f"{_find_userinfo(scheme, original)}@")
        query_start = _find_query_start(scheme, redacted)
        redacted = redacted[:query_start] + _QUERY_IN_MESSAGE.sub("", redacted[query_start:], count=1)
        message = message[:offset] + redacted + message[offset + len(original) :]
    return message
