"""Errors that the user can fix. The command line prints their message without a traceback."""

EXIT_ROWS_REJECTED = 3
"""The exit status of a job that finished, but rejected some input rows."""

EXIT_INTERRUPTED = 130
"""The exit status of a command that was stopped by SIGINT or SIGTERM."""


class CorpusflowError(Exception):
    """An operation failed.

    Attributes:
        exit_status: The exit status of a command that fails with this error.
    """

    exit_status = 1


class UsageError(CorpusflowError):
    """A job file, an option or an argument is invalid."""

    exit_status = 2


class InputError(CorpusflowError):
    """An input file or text cannot be read in its declared format."""
