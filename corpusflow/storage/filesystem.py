"""List, write and delete files, with the same functions for a local disk and an object store.

The remote back ends are imported on demand, because `requests` and Arrow's S3 client are slow to import.
"""

import os
import secrets
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import pyarrow as pa

from corpusflow.errors import UsageError
from corpusflow.storage.errors import translate_read_errors, translate_write_errors
from corpusflow.storage.file_info import FileInfo
from corpusflow.storage.uris import is_http_url, is_uri

if TYPE_CHECKING:
    from pyarrow.fs import FileSystem

Content: TypeAlias = bytes | pa.Buffer


def get_filesystem(location: str) -> tuple["FileSystem", str]:
    """Return the Arrow file system of `location`, and its path there."""
    if is_uri(location):
        from corpusflow.storage.object_store import get_object_store

        return get_object_store(location)
    from pyarrow.fs import LocalFileSystem

    return LocalFileSystem(), location


def get_file_info(location: str, *, wait_for_server: bool = False) -> FileInfo | None:
    """Return a file's size and version, or None for a directory or a missing file.

    Args:
        location: A path or URI. A missing HTTP file raises `InputError`, as a URL cannot be a directory.
        wait_for_server: Retry connection failures until the retry timeout. Set it only for a server that
            is known to exist, so that a mistyped address fails quickly. A 503 is always retried.
    """
    with translate_read_errors(location):
        if is_http_url(location):
            from corpusflow.storage.download import get_http_file_info

            return get_http_file_info(location, is_first_contact=not wait_for_server)
        if is_uri(location):
            from corpusflow.storage.object_store import get_object_info

            return get_object_info(location, is_first_contact=not wait_for_server)
        path = Path(location)
        return _get_local_file_info(path) if path.exists() and not path.is_dir() else None


def _get_local_file_info(path: Path) -> FileInfo:
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        raise UsageError(f"{path} is not a regular file. A job must be able to read its input again.")
    return FileInfo(size=status.st_size, version=str(status.st_mtime_ns))


def list_files(directory: str, include: Callable[[str], object], max_depth: int = 64) -> dict[str, FileInfo]:
    """Return the files under `directory`, by relative path. A missing directory has none.

    Args:
        directory: A path or an object store's URI.
        include: Receives each component of a relative path. A file is listed if all results are true.
        max_depth: The maximum number of components: 1 lists no subdirectory.
    """
    with translate_read_errors(directory):
        if not is_uri(directory):
            path = Path(directory)
            return dict(_walk_directory(path, include, max_depth)) if path.is_dir() else {}
        from corpusflow.storage.object_store import list_objects

        objects = list_objects(directory, recursive=max_depth > 1)
    return {
        relative_path: info
        for relative_path, info in objects.items()
        if relative_path.count("/") < max_depth and all(map(include, relative_path.split("/")))
    }


def _walk_directory(
    directory: Path, include: Callable[[str], object], max_depth: int
) -> Iterator[tuple[str, FileInfo]]:
    for path in directory.iterdir():
        if not include(path.name):
            continue
        if not path.is_dir():
            # A file may be deleted between the listing and `stat`, but a broken symlink is a missing input.
            with translate_read_errors(str(path)) if path.is_symlink() else suppress(FileNotFoundError):
                yield path.name, _get_local_file_info(path)
            continue
        is_cycle = path.is_symlink() and directory.resolve().is_relative_to(path.resolve())
        if max_depth > 1 and not is_cycle:
            for relative_path, info in _walk_directory(path, include, max_depth - 1):
                yield f"{path.name}/{relative_path}", info


def write_atomic(
    location: str, content: Content | Iterable[Content], temp_directory: str | None = None
) -> None:
    """Write a file so that it appears complete or not at all. Parent directories are created.

    Args:
        location: A path or an object store's URI.
        content: The bytes, whole or in blocks.
        temp_directory: For a local file, the directory of the temporary file, on the same file system. By
            default the temporary file is a hidden one beside `location`.
    """
    blocks: Iterable[Any] = [content] if isinstance(content, bytes | pa.Buffer) else content
    with translate_write_errors(location):
        if is_uri(location):
            from corpusflow.storage.object_store import upload_object

            upload_object(location, blocks)
            return
        path, temp_name = Path(location), secrets.token_hex(8)
        temp_path = Path(temp_directory, temp_name) if temp_directory else path.with_name(f".{temp_name}")
        for directory in (temp_path.parent, path.parent):
            directory.mkdir(parents=True, exist_ok=True)
        try:
            with temp_path.open("wb") as file:
                file.writelines(blocks)
                file.flush()
                # Without this, a power failure could leave an empty file under the final name.
                os.fsync(file.fileno())
            temp_path.replace(path)
        finally:
            temp_path.unlink(missing_ok=True)


def delete_file(location: str) -> None:
    """Delete a file if it exists."""
    with translate_write_errors(location), suppress(FileNotFoundError):
        if is_uri(location):
            from corpusflow.storage.object_store import delete_object

            delete_object(location)
        else:
            Path(location).unlink()
