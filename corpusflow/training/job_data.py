"""Load all the labelled text of a `train`, `distil` or `join` job."""

from dataclasses import dataclass

import pyarrow as pa

from corpusflow.errors import InputError
from corpusflow.models.tokenisers import MORPHEME_MODES, SegmentationMode
from corpusflow.spec.training import ModelJob
from corpusflow.training.data import read_labelled_text
from corpusflow.training.interfaces import StatusCallback
from corpusflow.training.output import get_work_directory
from corpusflow.training.segmenter_data import (
    SegmenterDataset,
    build_segmenter_dataset,
    infer_segmentation_mode,
)
from corpusflow.training.teacher import load_teacher_text


@dataclass(frozen=True, kw_only=True)
class JobData:
    """The tables are as `read_labelled_text` returns them."""

    mode: SegmentationMode
    train: pa.Table
    dev: pa.Table
    teacher: pa.Table | None
    """None if the job has no teacher, or its text has no rows."""

    def build_gold_dataset(self) -> SegmenterDataset:
        """Return `train` as a segmenter's input and targets."""
        return build_segmenter_dataset(self.mode, self.train)

    def build_teacher_dataset(self) -> SegmenterDataset | None:
        """Return `teacher` as a segmenter's input and targets."""
        return None if self.teacher is None else build_segmenter_dataset(self.mode, self.teacher)


def load_job_data(job: ModelJob, on_status: StatusCallback, mode: SegmentationMode | None = None) -> JobData:
    """Read the gold data and the teacher's text. By default, `mode` is inferred from `data.train`.

    Raises:
        InputError: `data.train` marks morphemes, but `data.dev` or the teacher's text does not.
    """
    train, dev = read_labelled_text(job.data.train), read_labelled_text(job.data.dev)
    mode = mode or infer_segmentation_mode(train)
    needs_morphemes = mode in MORPHEME_MODES
    if needs_morphemes:
        _require_morphemes(dev, "`data.dev`")
    teacher_text = None
    if job.teacher:
        table = load_teacher_text(
            job.teacher,
            needs_morphemes=needs_morphemes,
            work_directory=get_work_directory(job),
            on_status=on_status,
        )
        if needs_morphemes:
            _require_morphemes(table, "the teacher's text")
        teacher_text = table if table.num_rows else None
    return JobData(mode=mode, train=train, dev=dev, teacher=teacher_text)


def _require_morphemes(table: pa.Table, description: str) -> None:
    has_morphemes = "morphemes" in table.schema.names and table["morphemes"].null_count < table.num_rows
    if table.num_rows and not has_morphemes:
        raise InputError(f"`data.train` marks morphemes, but {description} does not.")
