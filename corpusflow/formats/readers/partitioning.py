"""Hive partitioning: columns whose values are stored in `key=value` directory names.

The rules are those of `pyarrow.parquet.read_table`.
"""

from collections import defaultdict
from dataclasses import replace
from urllib.parse import unquote

import pyarrow as pa

from corpusflow.formats.readers.base import InputFile, Partition
from corpusflow.formats.readers.registry import load_reader
from corpusflow.storage.uris import is_uri, redact_location

_NULL_VALUE = "__HIVE_DEFAULT_PARTITION__"
_VALUE_TYPES = {int: pa.int32(), str: pa.string(), type(None): pa.null()}


def assign_partitions(sources: list[InputFile], root: str | None) -> list[InputFile]:
    """Return `sources` with `partition` set, for the formats that use Hive partitioning.

    Args:
        sources: All input files of a job, since a key is an integer only if it is one in every file.
        root: The job's input path, if it has only one. If that is a directory or a file, and not a glob,
            only the directory names below it are partitions.
    """
    format_names = {source.format for source in sources}
    partitioned_formats = {name for name in format_names if load_reader(name).uses_hive_partitioning}
    partitions = {
        source: _parse_partition(source.location, root)
        for source in sources
        if source.format in partitioned_formats
    }
    distinct_values: dict[str, set[str]] = defaultdict(set)
    for partition in partitions.values():
        for key, value in partition.items():
            if value is not None:
                distinct_values[key].add(value)
    typed_values = {key: _infer_values(list(values)) for key, values in distinct_values.items()}

    def convert_values(partition: dict[str, str | None]) -> Partition:
        return tuple(
            (key, None if value is None else typed_values[key][value]) for key, value in partition.items()
        )

    return [replace(source, partition=convert_values(partitions.get(source, {}))) for source in sources]


def _split_path(location: str) -> list[str]:
    """Return the names in a location as they are stored, without the escaping that a URI adds."""
    names = redact_location(location).rstrip("/").split("/")
    return [unquote(name) for name in names] if is_uri(location) else names


def _parse_partition(location: str, root: str | None) -> dict[str, str | None]:
    names = _split_path(location)
    root_names = _split_path(root) if root else []
    if names[: len(root_names)] == root_names:
        names = names[len(root_names) :]
    partition: dict[str, str | None] = {}
    for directory_name in names[:-1]:
        key, separator, value = map(unquote, directory_name.partition("="))
        if separator:
            partition[key] = None if value == _NULL_VALUE else value
    return partition


def _infer_values(texts: list[str]) -> dict[str, str | int]:
    """Map each value of one key to an integer if all of them are int32, and otherwise to itself."""
    try:
        values = pa.array(texts).cast(pa.int32()).to_pylist()
    except pa.ArrowInvalid:
        values = texts
    return dict(zip(texts, values, strict=True))


def append_partition_columns(batch: pa.RecordBatch, partition: Partition) -> pa.RecordBatch:
    """Append a constant column for each partition key. A column that the file itself stores is kept as is."""
    for key, value in partition:
        if key not in batch.schema.names:
            batch = batch.append_column(
                key, pa.repeat(pa.scalar(value, _VALUE_TYPES[type(value)]), len(batch))
            )
    return batch
