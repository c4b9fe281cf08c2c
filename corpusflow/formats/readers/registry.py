"""The registry of input formats.

To add a format, write a module with a `Reader` subclass and add one entry to `READERS`. This module imports
no reader, so listing the formats loads neither Arrow nor any format's library.
"""

import pkgutil
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from corpusflow.formats.readers.base import Reader


@dataclass(frozen=True)
class ReaderEntry:
    """Where a format's reader is defined, and which file names select it.

    Attributes:
        class_path: The `Reader` subclass, as `module:Class`. It is imported on first use.
        suffixes: Lower-case file name suffixes, with the dot and without a compression suffix.
    """

    class_path: str
    suffixes: tuple[str, ...]


_PACKAGE = "corpusflow.formats.readers"

# The keys are the values of `input.format`.
READERS: dict[str, ReaderEntry] = {
    "text": ReaderEntry(f"{_PACKAGE}.text:TextReader", (".txt",)),
    "jsonl": ReaderEntry(f"{_PACKAGE}.jsonl:JsonlReader", (".jsonl", ".ndjson", ".json")),
    "tsv": ReaderEntry(f"{_PACKAGE}.csv:TsvReader", (".tsv",)),
    "csv": ReaderEntry(f"{_PACKAGE}.csv:CsvReader", (".csv",)),
    "parquet": ReaderEntry(f"{_PACKAGE}.parquet:ParquetReader", (".parquet", ".pq")),
    "arrow": ReaderEntry(f"{_PACKAGE}.arrow:ArrowReader", (".arrow", ".arrows", ".feather", ".ipc")),
    # WARC and WAT files have the same container. The reader refuses them by their record types.
    "wet": ReaderEntry(f"{_PACKAGE}.wet:WetReader", (".wet", ".warc", ".wat")),
}
_DEFAULT_FORMAT = "text"


def find_format(suffix: str) -> str | None:
    """Return the format that a lower-case file name suffix selects, or None if it selects none."""
    return next((name for name, entry in READERS.items() if suffix in entry.suffixes), None)


def load_reader(format_name: str | None) -> "Reader":
    """Import and create the reader of a format. A file of unknown format (None) is read as text."""
    return pkgutil.resolve_name(READERS[format_name or _DEFAULT_FORMAT].class_path)()
