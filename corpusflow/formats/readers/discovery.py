"""Find the input files that paths, directories, globs and `datasets` names refer to."""

import json
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from corpusflow.errors import InputError, UsageError
from corpusflow.formats.readers.base import InputFile
from corpusflow.formats.readers.registry import find_format, load_reader
from corpusflow.storage.errors import translate_decode_errors
from corpusflow.storage.files import get_compression, read_bytes
from corpusflow.storage.filesystem import FileInfo, get_file_info, list_files
from corpusflow.storage.uris import (
    get_file_name,
    join_location,
    redact_location,
    redact_message,
    split_location,
    split_query,
)

_CONTAINER_SUFFIXES = (".zip", ".tar", ".tgz", ".7z", ".rar", ".xlsx", ".xls", ".ods", ".docx", ".pdf")
# The names of files and directories that are skipped in a directory.
_NON_DATA_NAME = re.compile(r"[._].*|(README|LICEN[CS]E)(\..*)?|Thumbs\.db|desktop\.ini", re.DOTALL)
# Job files and other configuration. No reader takes YAML, so it would be annotated as text.
_CONFIGURATION_SUFFIXES = (".yaml", ".yml")
_WILDCARD = re.compile(r"[*?[]")
_MAX_DEPTH = 64


def make_input_file(location: str, info: FileInfo, format_name: str | None) -> InputFile:
    """Describe a file. Unless `format_name` is given, its name selects its format.

    Raises:
        UsageError: The name is that of an archive or a document.
        InputError: The file is empty, and a valid file of its format or compression never is.
    """
    compression = get_compression(location)
    suffix = PurePosixPath(get_file_name(location).lower().removesuffix(compression or "")).suffix
    format_name = format_name or find_format(suffix)
    source = InputFile(location=location, info=info, format=format_name)
    if format_name is None and suffix in _CONTAINER_SUFFIXES:
        raise UsageError(f"{source.name} cannot be read as it is. Unpack it, or save it as CSV or text.")
    if info.size == 0 and (compression or not load_reader(format_name).allows_empty_file):
        raise InputError(f"{source.name} is truncated: it has 0 bytes.")
    return source


def expand_pattern(pattern: str) -> Iterator[tuple[str, FileInfo]]:
    """Yield the location and info of each file that a path, directory or glob refers to, in name order."""
    if info := get_file_info(pattern):
        yield pattern, info
        return
    directory, glob = _split_glob(pattern)
    if glob:
        files = _match_glob(directory, glob)
        names = sorted(files)
    else:
        files = list_files(directory, _is_data_name)
        names = list(_iter_data_files(directory, files))
    for name in names:
        if not name.lower().endswith(_CONFIGURATION_SUFFIXES) or glob.lower().endswith(
            _CONFIGURATION_SUFFIXES
        ):
            yield join_location(directory, name), files[name]
    if glob and not names and "**" not in glob:  # The glob may match directories.
        stem, query = split_query(pattern)
        yield from expand_pattern(f"{stem.rstrip('/')}/**{query}")


def _is_data_name(name: str) -> bool:
    return not _NON_DATA_NAME.fullmatch(name)


def _split_glob(pattern: str) -> tuple[str, str]:
    """Return a directory and the glob to match below it, which is empty if `pattern` has no wildcard.

    Brackets in the name of an existing directory are not a wildcard.
    """
    root, path, query = split_location(pattern)
    names = path.rstrip("/").split("/")
    for index in range(1, len(names)):
        if _WILDCARD.search(names[index]) and (root or not Path("/".join(names[: index + 1])).is_dir()):
            directory = root + "/".join(names[:index])
            return (directory or "/") + query, "/".join(names[index:])
    return pattern, ""


def _match_glob(directory: str, glob: str) -> dict[str, FileInfo]:
    """Return the files below `directory` that match `glob`, by relative path."""
    from fsspec.utils import glob_translate  # Imported late: most jobs have no glob.

    # A name that a directory would skip is included only if the glob spells out its start.
    literal_prefixes = tuple(prefix for name in glob.split("/") if (prefix := _WILDCARD.split(name)[0]))
    max_depth = _MAX_DEPTH if "**" in glob else glob.count("/") + 1
    files = list_files(
        directory, lambda name: _is_data_name(name) or name.startswith(literal_prefixes), max_depth
    )
    # fsspec accepts `**` only as a whole name, so `**.txt` becomes `**/*.txt`.
    regex = re.compile(glob_translate(re.sub(r"\*\*(?=[^/])", "**/*", glob)))
    return {name: info for name, info in files.items() if regex.match(name)}


def _iter_data_files(directory: str, files: dict[str, FileInfo]) -> Iterator[str]:
    """Yield the relative paths in `files` in order.

    From a directory that `datasets` saved, yield only the shards that it lists: cache files lie beside them.
    """
    state_prefixes = {
        name.removesuffix("state.json") for name in files if get_file_name(name) == "state.json"
    }
    dataset_prefixes = {prefix for prefix in state_prefixes if f"{prefix}dataset_info.json" in files}
    for name in sorted(files):
        prefix = name.removesuffix(get_file_name(name))
        if prefix not in dataset_prefixes and get_file_name(name) != "dataset_dict.json":
            yield name
        elif name == f"{prefix}state.json":
            state_location = join_location(directory, name)
            with translate_decode_errors(state_location):
                state = json.loads(read_bytes(state_location))
                shard_names = [prefix + shard["filename"] for shard in state["_data_files"]]
            for shard_name in shard_names:
                if shard_name not in files:
                    shard_location = redact_location(join_location(directory, shard_name))
                    raise InputError(f"{shard_location} is missing from its dataset.")
            yield from shard_names


def list_dataset_files(path: str, **arguments: str | None) -> list[str]:
    """Fetch a dataset with `datasets.load_dataset(path, **arguments)`, and return its cached Arrow files."""
    import datasets

    try:
        dataset = datasets.load_dataset(path, **arguments)
    except Exception as error:  # Its loaders raise the exceptions of whichever libraries they use.
        cause = redact_message(str(error.__cause__ or error), path)
        raise UsageError(f"The dataset {redact_location(path)} cannot be loaded: {cause}") from None
    splits = dataset.values() if isinstance(dataset, dict) else [dataset]
    return [file["filename"] for split in splits for file in split.cache_files]
