"""The registry of output formats. A new format is one module and one line in `WRITERS`."""

import pkgutil
from collections.abc import Callable

from corpusflow.formats.writers.base import TableWriter, Writer

# For each value of `output.format`, its `Writer` subclass as "module:class", imported on first use.
WRITERS = {
    "parquet": "corpusflow.formats.writers.parquet:ParquetWriter",
    "arrow": "corpusflow.formats.writers.arrow:ArrowWriter",
    "jsonl": "corpusflow.formats.writers.jsonl:JsonLinesWriter",
    "text": "corpusflow.formats.writers.text:TextWriter",
    "moses": "corpusflow.formats.writers.moses:MosesWriter",
    "conllu": "corpusflow.formats.writers.conllu:ConlluWriter",
    "pyserini": "corpusflow.formats.writers.pyserini:PyseriniWriter",
    "elasticsearch": "corpusflow.formats.writers.elasticsearch:ElasticsearchWriter",
}


def get_writer_class(format_name: str) -> type[Writer]:
    """Return the writer of a format in `WRITERS`."""
    return pkgutil.resolve_name(WRITERS[format_name])


def get_table_writer_class(format_name: str) -> type[TableWriter]:
    """Return the writer of a table format, which can also decode. Any other format is a TypeError."""
    writer_class = get_writer_class(format_name)
    if not issubclass(writer_class, TableWriter):
        raise TypeError(f"format_name={format_name!r} is not a table format.")
    return writer_class


def list_formats(predicate: Callable[[type[Writer]], bool]) -> list[str]:
    """Return the names of the formats whose writer satisfies `predicate`."""
    return [name for name in WRITERS if predicate(get_writer_class(name))]


def list_part_suffixes() -> set[str]:
    """Return the suffixes of the part files of all formats."""
    return {get_writer_class(name).suffix for name in WRITERS}


def list_sidecar_names() -> set[str]:
    """Return the names of the files that any format writes beside its parts, without the manifest."""
    return {file_name for name in WRITERS for file_name in get_writer_class(name).sidecar_files}
