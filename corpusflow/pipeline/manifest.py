"""Build and read `_manifest.json`. It holds no timestamp, so the same job always writes the same bytes."""

import json
from collections.abc import Iterator
from typing import Any

from corpusflow.errors import UsageError
from corpusflow.formats.schemas import deserialise_schema
from corpusflow.formats.writers.registry import get_writer_class
from corpusflow.pipeline.commit_log import CommitRecord, PartRecord
from corpusflow.pipeline.output_directory import MANIFEST_FILE
from corpusflow.pipeline.plan import FORMAT_VERSION, Plan
from corpusflow.pipeline.settings import describe_job, describe_output
from corpusflow.spec.annotate import AnnotateJob
from corpusflow.spec.output import Output
from corpusflow.storage.errors import translate_decode_errors
from corpusflow.storage.files import read_bytes
from corpusflow.storage.filesystem import get_file_info
from corpusflow.storage.uris import join_location, redact_location

Manifest = dict[str, Any]
"""The JSON content of a manifest. `build_manifest` shows its keys."""

_REQUIRED_KEYS = ("job", "settings", "rows", "parts")


def build_manifest(job: AnnotateJob, plan: Plan, records: list[CommitRecord], job_schema: str) -> Manifest:
    """Return the manifest of a job, given all its records in input order and its serialised schema."""
    suffix = job.output.writer_class.suffix
    file_entries = _describe_input_files(records, suffix)
    return {
        "format_version": FORMAT_VERSION,
        "model": redact_location(job.model),
        "job": describe_job(job),
        "settings": plan.settings,
        "rows": sum(record.row_count for record in records),
        "rejected": sum(record.rejected_count for record in records),
        "columns": {field.name: str(field.type) for field in deserialise_schema(job_schema)},
        "schema": job_schema,
        "inputs": [{"file": name, "bytes": info.size, **file_entries[name]} for name, info in plan.files],
        "parts": [_describe_part(part, suffix) for record in records for part in record.parts],
    }


def _describe_part(part: PartRecord, suffix: str) -> dict[str, Any]:
    entry = {"name": part.name + suffix, "rows": part.row_count, "bytes": part.size}
    if part.checksum:
        entry["checksum"] = part.checksum
    return entry


def _describe_input_files(records: list[CommitRecord], suffix: str) -> dict[str, dict[str, Any]]:
    """Return, by file name, which output rows come from the file and which parts hold them."""
    entries: dict[str, dict[str, Any]] = {}
    next_row = 0
    for record in records:
        part_rows, part_start = {}, next_row
        for part in record.parts:
            part_rows[part.name + suffix] = range(part_start, part_start + part.row_count)
            part_start += part.row_count
        for file_range in record.file_ranges:
            start, next_row = next_row, next_row + file_range.output_row_count
            entry = entries.setdefault(
                file_range.file, {"first_row": start, "rows": 0, "rejected": 0, "parts": []}
            )
            entry["rows"] += file_range.output_row_count
            entry["rejected"] += file_range.rejected_count
            entry["parts"] += [
                name for name, rows in part_rows.items() if max(rows.start, start) < min(rows.stop, next_row)
            ]
    return entries


def build_export_manifest(manifest: Manifest, output: Output, parts: list[dict[str, Any]]) -> Manifest:
    """Return the manifest of an export to `output`, with the entries `parts`, of the job in `manifest`."""
    copied = {key: manifest[key] for key in ("format_version", "model", "rows", "rejected")}
    settings = {key: value for key, value in manifest["settings"].items() if not key.startswith("output.")}
    job = manifest["job"] | {"output": describe_output(output) | {"bpe": []}}
    return copied | {"job": job, "settings": settings | {"output.bpe": []}, "parts": parts}


def iter_sidecar_files(manifest: Manifest) -> Iterator[tuple[str, bytes]]:
    """Yield the name and content of each file that accompanies the parts, the manifest last."""
    writer_class = get_writer_class(manifest["job"]["output"]["format"])
    documents = {**writer_class.sidecar_files, MANIFEST_FILE: {**manifest, **writer_class.manifest_extras}}
    for name, document in documents.items():
        yield name, json.dumps(document, ensure_ascii=False, indent=1).encode() + b"\n"


def read_manifest(directory: str) -> Manifest:
    """Return the manifest of an output directory.

    Raises:
        UsageError: There is none, or it has another format version.
        InputError: It is corrupt.
    """
    location = join_location(directory, MANIFEST_FILE)
    if not get_file_info(location):
        raise UsageError(
            f"{redact_location(directory)} is not the output of a finished job: it has no {MANIFEST_FILE}."
        )
    with translate_decode_errors(location):
        manifest = json.loads(read_bytes(location))
        version = manifest["format_version"]
        missing_keys = [key for key in _REQUIRED_KEYS if key not in manifest]
        if version == FORMAT_VERSION and missing_keys:
            raise ValueError(f"it has no `{missing_keys[0]}`.")
    if version != FORMAT_VERSION:
        raise UsageError(
            f"{redact_location(location)} is in format {version}. Upgrade corpusflow to read it."
        )
    return manifest


def restore_job(manifest: Manifest, directory: str) -> AnnotateJob:
    """Return a job with the settings in `manifest`, and `directory` as both its input and its output."""
    with translate_decode_errors(join_location(directory, MANIFEST_FILE)):
        description = manifest["job"]
        sections = {
            "input": description["input"] | {"paths": [directory]},
            "output": description["output"] | {"path": directory},
        }
        return AnnotateJob.model_validate(description | sections)
