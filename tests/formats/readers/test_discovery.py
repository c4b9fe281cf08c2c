"""Expanding paths and globs to files."""

import os

import pytest

from corpusflow.errors import InputError, UsageError
from corpusflow.formats.readers.discovery import expand_pattern
from tests.harness.jobs import write_file
from tests.harness.reading import read_rows

DATA_NAMES = ["AA/wiki_00", "AB/deep/wiki_01", "a.txt", "b [1].txt", "c.jsonl"]
SKIPPED_NAMES = [".hidden.txt", "_SUCCESS", "README.md", ".git/x.txt", "__MACOSX/a.txt", "job.yaml"]


@pytest.fixture
def directory(tmp_path):
    for name in DATA_NAMES + SKIPPED_NAMES:
        write_file(tmp_path / "corpus [2024]" / name, "雪\n")
    return tmp_path / "corpus [2024]"


@pytest.mark.parametrize(
    ("pattern", "expected_names"),
    [
        ("", DATA_NAMES),
        ("**", DATA_NAMES),
        ("*.txt", ["a.txt", "b [1].txt"]),
        ("**/*.txt", ["a.txt", "b [1].txt"]),
        ("A?/wiki_*", ["AA/wiki_00"]),
        ("**/wiki_*", DATA_NAMES[:2]),
        ("A*", DATA_NAMES[:2]),
        ("b [1].txt", ["b [1].txt"]),
        ("[ac].*", ["a.txt", "c.jsonl"]),
        (".h*", [".hidden.txt"]),
        ("README.md", ["README.md"]),
        ("*.yaml", ["job.yaml"]),
        ("nowhere/*", []),
    ],
)
def test_pattern_yields_its_files_in_name_order(directory, pattern, expected_names):
    locations = [location for location, _ in expand_pattern(str(directory / pattern))]
    assert locations == [str(directory / name) for name in expected_names]


def test_symlink_cycle_is_not_followed(directory):
    (directory / "AA/parent").symlink_to(directory)
    assert len(list(expand_pattern(str(directory)))) == len(DATA_NAMES)


def test_dangling_symlink_is_named(directory):
    (directory / "dangling.txt").symlink_to(directory / "missing")
    with pytest.raises(InputError, match=r"dangling\.txt does not exist"):
        list(expand_pattern(str(directory)))


def test_named_pipe_is_refused_without_blocking(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(UsageError, match="not a regular file"):
        list(expand_pattern(str(tmp_path / "pipe")))


@pytest.mark.parametrize("name", ["a.tar.gz", "a.zip", "a.xlsx"])
def test_archive_is_refused_by_name(tmp_path, name):
    with pytest.raises(UsageError, match="Unpack it"):
        read_rows(write_file(tmp_path / name, b"PK"))
