"""The disk cache of compiled kernels.

numba invalidates a cached kernel only when the kernel's own file changes, although the functions and
constants that it imports are compiled in too. This cache is keyed by all of those source files. It is stored
beside the package or, where that is read-only, in the user's cache directory.
"""

import functools
import hashlib
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numba.core.caching import FunctionCache, IndexDataCacheFile

_IMPORT_ROOT = Path(__file__).parents[2]
# A module-level `from corpusflow.x import y`. Nothing that a function imports lazily can be compiled in.
_IMPORT_STATEMENT = re.compile(r"^from (corpusflow[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


class KernelCache(FunctionCache):
    """numba's function cache, with the digest of the kernel's sources in the names of its files."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        # In the name and not in the index key, because an index is a pickle of argument types: one that an
        # earlier version left behind may name classes that no longer exist.
        digest = compute_source_digest(Path(function.__code__.co_filename))
        self._cache_file = IndexDataCacheFile(
            cache_path=self.cache_path,
            filename_base=f"{self._impl.filename_base}-{digest}",
            source_stamp=digest,
        )

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Return the cached machine code for `signature`, or None if it must be compiled."""
        overload = super().load_overload(signature, context)
        if overload is None:
            _announce_compilation()
        return overload


@functools.cache
def compute_source_digest(module_file: Path) -> str:
    """Hash `module_file` and every module of this package that it imports, directly or not."""
    visited, pending = set(), [module_file]
    while pending:
        if (file := pending.pop()) not in visited:
            visited.add(file)
            pending.extend(_scan_module(file)[1])
    return hashlib.sha256(b"".join(sorted(_scan_module(file)[0] for file in visited))).hexdigest()[:16]


@functools.cache
def _scan_module(module_file: Path) -> tuple[bytes, list[Path]]:
    """Return the digest of one source file, and the files of this package that it imports directly."""
    source = module_file.read_bytes()
    imported_files = []
    for module_name, names in _IMPORT_STATEMENT.findall(source.decode()):
        path = _IMPORT_ROOT.joinpath(*module_name.split("."))
        if path.is_dir():
            submodules = (path / f"{name}.py" for name in re.findall(r"\w+", names))
            imported_files += [path / "__init__.py", *filter(Path.exists, submodules)]
        else:
            imported_files.append(path.with_suffix(".py"))
    return hashlib.sha256(source).digest(), imported_files


@functools.cache
def _announce_compilation() -> None:
    if sys.stderr and sys.stderr.isatty():
        print("corpusflow is compiling for this machine. Later runs start sooner.", file=sys.stderr)
