"""Translate the exceptions that libraries raise for a file into errors that name the file."""

from collections.abc import Iterator
from contextlib import contextmanager

from corpusflow.errors import CorpusflowError, InputError
from corpusflow.storage.uris import redact_location, redact_message


class StorageError(InputError):
    """The disk or the server failed. The file's name and content may be correct."""


class FileChangedError(InputError):
    """A remote file was replaced while it was being read."""


def make_file_changed_error(location: str) -> FileChangedError:
    """Build the error for a file whose version differs between two requests of one read."""
    return FileChangedError(
        f"{redact_location(location)} changed while it was being read. "
        "Run the command again when the file is no longer being written."
    )


@contextmanager
def translate_read_errors(location: str) -> Iterator[None]:
    """Turn an `OSError` into `InputError` if `location` is wrong, and otherwise into `StorageError`."""
    try:
        yield
    except FileNotFoundError:
        raise InputError(f"{redact_location(location)} does not exist.") from None
    except OSError as error:
        is_wrong_path = isinstance(error, IsADirectoryError | NotADirectoryError)
        error_class = InputError if is_wrong_path else StorageError
        cause = _describe_os_error(error, location)
        raise error_class(f"{redact_location(location)} cannot be read: {cause}.") from None


@contextmanager
def translate_write_errors(location: str) -> Iterator[None]:
    """Turn an `OSError` into a `CorpusflowError` that names `location`."""
    try:
        yield
    except OSError as error:
        raise CorpusflowError(
            f"{redact_location(location)} cannot be written: {_describe_os_error(error, location)}. "
            "Fix that and run the command again: a job keeps its finished parts."
        ) from None


@contextmanager
def translate_decode_errors(location: str) -> Iterator[None]:
    """Turn any exception of a decompressor or parser into an `InputError` that names `location`.

    These libraries share no exception class narrower than `Exception`.
    """
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        cause = redact_message(str(error), location)
        raise InputError(f"{redact_location(location)} is truncated or corrupt: {cause}") from None


def _describe_os_error(error: OSError, location: str) -> str:
    return redact_message(error.strerror or str(error), location).rstrip(".")
