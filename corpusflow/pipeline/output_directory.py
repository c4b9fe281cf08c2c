"""The output directory of a job: its files, who may write them, and in which order.

    part-*             the rows
    _manifest.json     written last
    _rejected/         the rejected rows
    _state/plan        see plan.py
    _state/receipts/   a commit record for each shard
    _state/rejected/   rejected rows whose line numbers are still relative; see rejected_rows.py
    _state/drafts/     temporary files, before their atomic rename
    _state/owner       the token of the run that may write
    _state/lock        on a disk, locked by that run

A shard is committed when its record exists and its parts have the sizes and checksums in that record.
"""

import functools
import re
import secrets
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import filelock
import pyarrow as pa
from pydantic import ValidationError

from corpusflow.errors import CorpusflowError, UsageError
from corpusflow.formats.writers.registry import WRITERS, list_part_suffixes, list_sidecar_names
from corpusflow.pipeline.checksums import compute_file_checksum
from corpusflow.pipeline.commit_log import CommitRecord
from corpusflow.pipeline.plan import FORMAT_VERSION, Plan
from corpusflow.spec.output import Output
from corpusflow.storage.errors import StorageError, translate_write_errors
from corpusflow.storage.files import read_bytes
from corpusflow.storage.filesystem import FileInfo, delete_file, get_file_info, list_files, write_atomic
from corpusflow.storage.uris import is_http_url, is_uri, join_location, redact_location

Listing = dict[str, FileInfo]
"""The files of an output directory, by relative path."""

MANIFEST_FILE = "_manifest.json"
REJECTED_DIRECTORY = "_rejected"
# No name under `_state` has the suffix of a data file, or `datasets` would load it as one.
PLAN_FILE = "_state/plan"
TIMING_FILE = "_state/timing"
_OWNER_FILE = "_state/owner"
_LOCK_FILE = "_state/lock"
_RECORD_DIRECTORY = "_state/receipts"
_STAGED_REJECTED_DIRECTORY = "_state/rejected"
_TEMP_DIRECTORY = "_state/drafts"

_SHARD_NAME = r"part-\d{7}-\d{7}"
_TEMP_NAME = "[0-9a-f]{16}"
_RECORD_PATH = re.compile(f"{_RECORD_DIRECTORY}/{_SHARD_NAME}")
_TEMP_PATH = re.compile(f"{_TEMP_DIRECTORY}/{_TEMP_NAME}")
# The path components that a listing follows, so that the user's own files, however many, are not visited.
_LISTED_NAME = re.compile(f"part-.*|_rejected|_state|plan|timing|owner|receipts|rejected|drafts|{_TEMP_NAME}")
_IO_THREAD_COUNT = 16


@functools.cache
def _compile_path_pattern(format_names: tuple[str, ...]) -> re.Pattern[str]:
    """Match every path that corpusflow writes, in any format. `format_names` is only the cache key."""
    suffixes = "|".join(map(re.escape, list_part_suffixes()))
    fixed_names = (MANIFEST_FILE, PLAN_FILE, TIMING_FILE, _OWNER_FILE, _LOCK_FILE, *list_sidecar_names())
    patterns = [
        rf"{_SHARD_NAME}(-\d{{7}})?({suffixes})",
        rf"{REJECTED_DIRECTORY}/{_SHARD_NAME}\.jsonl",
        f"{_STAGED_REJECTED_DIRECTORY}/{_SHARD_NAME}",
        _RECORD_PATH.pattern,
        _TEMP_PATH.pattern,
        *map(re.escape, fixed_names),
    ]
    return re.compile("|".join(patterns))


def is_corpusflow_file(path: str) -> bool:
    """Return whether corpusflow writes files with this path, relative to an output directory."""
    return _compile_path_pattern(tuple(WRITERS)).fullmatch(path) is not None


def list_part_files(listing: Listing) -> list[str]:
    """Return the part files in `listing`, of any format."""
    return [path for path in listing if path.startswith("part-") and is_corpusflow_file(path)]


def get_staged_rejected_path(record: CommitRecord) -> str:
    """Return where a shard's rejected rows are kept until their absolute line numbers are known."""
    return f"{_STAGED_REJECTED_DIRECTORY}/{record.name}"


class OutputDirectory:
    """One run's access to an output directory. Its pickled copies on workers share its owner token."""

    def __init__(self, output: Output):
        self.location = output.path
        self._part_suffix = output.writer_class.suffix
        self._owner_token = secrets.token_hex(16).encode()

    def __str__(self) -> str:
        return redact_location(self.location)

    # Files

    def get_part_file_name(self, part_name: str) -> str:
        """Return `part_name` with the suffix of the job's format."""
        return part_name + self._part_suffix

    def read(self, path: str) -> bytes:
        """Return the content of the file at a relative path."""
        return read_bytes(join_location(self.location, path))

    def write(self, path: str, content: bytes | pa.Buffer) -> None:
        """Atomically write the file at a relative path."""
        temp_directory = join_location(self.location, _TEMP_DIRECTORY)
        write_atomic(join_location(self.location, path), content, temp_directory)

    def delete(self, paths: Iterable[str]) -> None:
        """Delete the files at relative paths, in any order."""
        with ThreadPoolExecutor(_IO_THREAD_COUNT) as pool:
            list(pool.map(delete_file, [join_location(self.location, path) for path in paths]))

    def list_files(self) -> Listing:
        """Return the files of corpusflow, and any others named `part-*`."""
        return list_files(
            self.location, lambda name: _LISTED_NAME.fullmatch(name) or is_corpusflow_file(name), 3
        )

    def validate_location(self) -> None:
        """Raise UsageError if the location is a web address or an existing file."""
        if is_http_url(self.location) or get_file_info(self.location):
            raise UsageError(
                f"`output.path` must be a directory on a disk or in an object store, and {self} is not."
            )

    # Ownership

    @contextmanager
    def hold_lock(self) -> Iterator[None]:
        """Keep other runs out of a directory on a disk. The lock is released however the process ends."""
        if is_uri(self.location):
            yield
            return
        lock = filelock.FileLock(Path(self.location, _LOCK_FILE), blocking=False)
        with translate_write_errors(self.location):
            Path(lock.lock_file).parent.mkdir(parents=True, exist_ok=True)
            try:
                lock.acquire()
            except filelock.Timeout:
                raise CorpusflowError(f"Another job is writing to {self}. Wait for it, or stop it.") from None
        try:
            yield
        finally:
            lock.release()

    def take_ownership(self) -> None:
        """Make any other run stop at its next write. An object store has no locks, so the latest run wins."""
        self.write(_OWNER_FILE, self._owner_token)

    def check_ownership(self) -> None:
        """Raise CorpusflowError if another run has taken ownership since this one did."""
        try:
            is_owner = self.read(_OWNER_FILE) == self._owner_token
        except StorageError:
            raise
        except CorpusflowError:  # The other run has completed, and deleted the file.
            is_owner = False
        if not is_owner:
            raise CorpusflowError(f"Another job has taken over {self}, so this one has stopped.")

    # What earlier runs left

    def read_plan(self, listing: Listing) -> Plan | None:
        """Return the stored plan, or None if it is missing, corrupt or in another format version."""
        if PLAN_FILE not in listing:
            return None
        try:
            plan = Plan.model_validate_json(self.read(PLAN_FILE))
        except ValidationError:
            return None
        return plan if plan.format_version == FORMAT_VERSION else None

    def read_committed_records(self, listing: Listing, plan: Plan) -> list[CommitRecord]:
        """Return the records of `plan` whose files are intact, in input order. This reads every part."""

        def read_record(path: str) -> CommitRecord | None:
            try:
                record = CommitRecord.model_validate_json(self.read(path))
            except ValidationError:
                return None
            if record.plan_id == plan.id and self.has_files(listing, record) and self._has_checksums(record):
                return record
            return None

        with ThreadPoolExecutor(_IO_THREAD_COUNT) as pool:
            records = pool.map(read_record, sorted(filter(_RECORD_PATH.fullmatch, listing)))
            return [record for record in records if record]

    def has_files(self, listing: Listing, record: CommitRecord) -> bool:
        """Return whether `listing` has the files of `record`, and its parts have the recorded sizes."""
        for part in record.parts:
            file_info = listing.get(self.get_part_file_name(part.name))
            if file_info is None or file_info.size != part.size:
                return False
        return not record.rejected_count or get_staged_rejected_path(record) in listing

    def _has_checksums(self, record: CommitRecord) -> bool:
        return all(
            compute_file_checksum(join_location(self.location, self.get_part_file_name(part.name)))
            == part.checksum
            for part in record.parts
            if part.checksum
        )

    def find_foreign_files(self, listing: Listing) -> list[str]:
        """Return another program's files that a reader would take for this job's, or the job overwrite."""
        foreign = [path for path in listing if path.startswith("part-") and not is_corpusflow_file(path)]
        has_manifest_only = MANIFEST_FILE in listing and PLAN_FILE not in listing
        if has_manifest_only and b'"corpusflow"' not in self.read(MANIFEST_FILE):
            foreign.append(MANIFEST_FILE)
        return sorted(foreign)

    def clear(self, listing: Listing) -> None:
        """Delete what corpusflow wrote: the manifest first and the plan last, so that a kill is safe."""
        self.delete({MANIFEST_FILE} & listing.keys())
        self.delete(filter(is_corpusflow_file, listing.keys() - {MANIFEST_FILE, PLAN_FILE, _OWNER_FILE}))
        self.delete({PLAN_FILE} & listing.keys())

    def delete_temp_files(self, listing: Listing) -> None:
        """Delete the temporary files that killed processes left."""
        self.delete(filter(_TEMP_PATH.fullmatch, listing))

    # The commit protocol

    def write_plan(self, plan: Plan) -> None:
        """Store `plan`, which must precede any commit that refers to it."""
        self.write(PLAN_FILE, plan.model_dump_json(by_alias=True).encode())

    def write_part(self, part_name: str, content: bytes | pa.Buffer) -> None:
        """Write a part whose record is still to follow."""
        self.check_ownership()
        self.write(self.get_part_file_name(part_name), content)

    def write_record(self, record: CommitRecord) -> None:
        """Store or replace the commit record of a shard."""
        content = record.model_dump_json(by_alias=True, exclude_defaults=True)
        self.write(f"{_RECORD_DIRECTORY}/{record.name}", content.encode())

    def commit(
        self, record: CommitRecord, *, last_part: bytes | pa.Buffer | None, rejected_rows: bytes
    ) -> None:
        """Commit a shard.

        Args:
            record: Its record. All of its parts but the last must have been written with `write_part`.
            last_part: The content of the last part, or None if the shard has no rows.
            rejected_rows: Its rejected rows, with relative line numbers.
        """
        self.check_ownership()
        if rejected_rows:
            self.write(get_staged_rejected_path(record), rejected_rows)
        # The part follows its record, so that a shard whose last part is visible is committed.
        self.write_record(record)
        if last_part is not None:
            self.write(self.get_part_file_name(record.parts[-1].name), last_part)

    def mark_complete(self, sidecar_files: Iterable[tuple[str, bytes]]) -> None:
        """Write the `(name, content)` pairs in order, the manifest last, and give up ownership."""
        self.check_ownership()
        for name, content in sidecar_files:
            self.write(name, content)
        self.delete([_OWNER_FILE])
