"""Run `corpusflow export` in this process, and read what it wrote."""

from typer.testing import CliRunner

from corpusflow.cli.main import app
from tests.harness.jobs import list_parts


def run_export(*arguments):
    """Run the command. Its errors propagate as exceptions."""
    result = CliRunner().invoke(app, ["export", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0


def read_lines(path):
    """Return the lines of a file. Any Unicode line break ends one, so that a stray one fails a test."""
    return path.read_bytes().decode().splitlines()


def read_part_lines(directory):
    """Return the lines of all parts, in order."""
    return [line for part in list_parts(directory) for line in read_lines(part)]


def read_parts(directory):
    """Return the content of each part, by file name."""
    return {part.name: part.read_bytes() for part in list_parts(directory)}
