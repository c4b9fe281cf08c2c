"""The output directory of a training job: validate it, and write the bundle and its model card."""

import contextlib
import itertools
from collections.abc import Iterable

from corpusflow.errors import UsageError
from corpusflow.models.bundle import ARRAYS_FILE, CARD_FILE, METADATA_FILE, BundleMetadata, serialise_bundle
from corpusflow.spec.training import ModelJob
from corpusflow.storage.errors import translate_write_errors
from corpusflow.storage.files import open_raw, read_bytes, read_lines
from corpusflow.storage.filesystem import delete_file, get_file_info, get_filesystem, write_atomic
from corpusflow.storage.uris import get_file_name, join_location, redact_location
from corpusflow.training.interfaces import TrainedModel

# Checkpoints and teacher-labelled text.
WORK_DIRECTORY = "_work"
# The stale model that a group replaced without --overwrite.
BACKUP_DIRECTORY = "_previous"


def validate_locations(job: ModelJob) -> None:
    """Raise now what would otherwise fail only after hours of training.

    Raises:
        InputError: A file under `data`, or `notice`, cannot be opened.
        UsageError: `output.path` is a file.
    """
    for location in itertools.chain(*job.data.get_files().values(), [job.notice] if job.notice else []):
        open_raw(location).close()
    if get_file_info(job.output.path):
        raise UsageError(f"The output {redact_location(job.output.path)} is a file, not a directory.")


def has_model(job: ModelJob) -> bool:
    """Return whether the output directory contains a complete bundle."""
    return get_file_info(join_location(job.output.path, METADATA_FILE)) is not None


def get_work_directory(job: ModelJob) -> str:
    """Return the location of the job's checkpoints and teacher-labelled text."""
    return join_location(job.output.path, WORK_DIRECTORY)


def back_up_model(job: ModelJob, extra_file_names: Iterable[str]) -> None:
    """Copy the model in the output directory, if there is one, to `BACKUP_DIRECTORY` inside it."""
    if not has_model(job):
        return
    backup_directory = join_location(job.output.path, BACKUP_DIRECTORY)
    for name in (*extra_file_names, CARD_FILE, ARRAYS_FILE, METADATA_FILE):
        source = join_location(job.output.path, name)
        if get_file_info(source):
            write_atomic(join_location(backup_directory, name), read_bytes(source))


def write_model(job: ModelJob, model: TrainedModel) -> None:
    """Write `model`, and delete the work directory unless `output.keep_work` is set.

    The metadata file marks a complete bundle, so it is deleted first and written last.
    """
    files = {
        **model.extra_files,
        CARD_FILE: _render_model_card(job, model.metadata).encode(),
        **serialise_bundle(model.metadata, model.sections),
    }
    work_directory = get_work_directory(job)
    delete_file(join_location(job.output.path, METADATA_FILE))
    for name, content in files.items():
        write_atomic(join_location(job.output.path, name), content, work_directory)
    if not job.output.keep_work:
        filesystem, path = get_filesystem(work_directory)
        with translate_write_errors(work_directory), contextlib.suppress(FileNotFoundError):
            filesystem.delete_dir(path)


def _render_model_card(job: ModelJob, metadata: BundleMetadata) -> str:
    record = metadata.training
    paragraphs = [
        f"# {get_file_name(job.output.path)}",
        f"A {metadata.kind} model for corpusflow. It gives: {', '.join(metadata.fields) or 'lengths'}.",
        "## Data",
        "\n".join(f"- {key}: `{source}`" for key, source in record["data"].items()),
        "## Scores on the dev set",
        "\n".join(f"- {metric}: {score:.2f}" for metric, score in record["dev"].items()),
    ]
    if job.notice:
        paragraphs.append("\n".join(read_lines(job.notice)).strip())
    return "\n\n".join(paragraphs) + "\n"
