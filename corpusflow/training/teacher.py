"""Obtain the teacher's text: read labelled corpora, and have a model label raw text."""

from collections.abc import Sequence

import pyarrow as pa

from corpusflow.errors import UsageError
from corpusflow.models.bundle import read_metadata
from corpusflow.pipeline import job as corpus_job
from corpusflow.spec.annotate import AnnotateJob
from corpusflow.spec.training import Teacher
from corpusflow.storage.uris import join_location, redact_location
from corpusflow.training.data import read_labelled_text
from corpusflow.training.interfaces import StatusCallback
from corpusflow.training.run_key import compute_run_key


def load_teacher_text(
    teacher: Teacher, *, needs_morphemes: bool, work_directory: str, on_status: StatusCallback
) -> pa.Table:
    """Return `teacher.corpus`, followed by `teacher.raw` as labelled by `teacher.model`.

    Raises:
        UsageError: `needs_morphemes` is set, but `teacher.model` does not produce morphemes.
    """
    locations = list(teacher.corpus)
    if teacher.model:
        locations.append(
            _label_raw_text(teacher.model, teacher.raw, needs_morphemes, work_directory, on_status)
        )
    return read_labelled_text(locations)


def _label_raw_text(
    model_name: str,
    raw_locations: Sequence[str],
    needs_morphemes: bool,
    work_directory: str,
    on_status: StatusCallback,
) -> str:
    """Run or resume a corpus job inside `work_directory`, and return its output directory."""
    metadata = read_metadata(model_name)
    fields: list[str] = [field for field in ("tokens", "lemmas", "pos") if field in metadata.fields]
    if needs_morphemes:
        if "morphemes" not in metadata.fields:
            raise UsageError(
                f"`data.train` marks morphemes, which {redact_location(model_name)} does not produce."
            )
        fields.append("morphemes")
    on_status("Labelling the raw text")
    directory = join_location(work_directory, f"labelled-{compute_run_key(metadata.digest, raw_locations)}")
    # `resources.executor` stays `auto`, which uses the Ray that the training is running on.
    job = AnnotateJob.model_validate(
        {
            "model": model_name,
            "protect": False,  # The student must learn the model's own boundaries.
            "input": {"paths": raw_locations},
            "output": {"path": directory, "fields": fields},
        }
    )
    try:
        corpus_job.run(job)
    except UsageError:
        # The directory may hold the labels of an earlier version of the raw text, which are only a cache.
        # Any other cause is raised again.
        corpus_job.run(job, overwrite=True)
    return directory
