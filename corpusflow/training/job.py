"""The steps of a job that trains one model: plan, train each ensemble member, and write the bundle."""

import dataclasses
import functools
from collections.abc import Callable, Iterator

from corpusflow.models.bundle import BundleMetadata
from corpusflow.spec.training import ModelJob, Resources
from corpusflow.training.interfaces import TrainedMember, TrainingEvent, TrainingPlan
from corpusflow.training.output import back_up_model, get_work_directory, write_model
from corpusflow.training.provenance import build_training_record, compute_input_digests
from corpusflow.training.registry import load_trainer

Step = Callable[[], None]


class ModelBuild:
    """The state that the steps of one job share. It starts no threads: the scheduler calls the steps."""

    metadata: BundleMetadata
    """Of the bundle that was written. The last step sets it."""
    _input_digests: dict[str, str]
    _plan: TrainingPlan
    _run_member: Callable[[int, int], TrainedMember]

    def __init__(self, job: ModelJob, on_event: Callable[[TrainingEvent], None], overwrite: bool) -> None:
        self._job = job
        self._on_event = on_event
        self._overwrite = overwrite
        self._members: dict[int, TrainedMember] = {}

    def iter_phases(self) -> Iterator[list[Step]]:
        """Yield non-empty lists of steps that may run concurrently. Finish one before asking for the next."""
        yield [self._plan_training]
        if self._plan.seeds:
            yield [functools.partial(self._train_member, index) for index in range(len(self._plan.seeds))]
        yield [self._write_model]

    def _plan_training(self) -> None:
        # Hashed before it is read, so an input that changes during training makes the model stale.
        self._input_digests = compute_input_digests(self._job)
        self._plan = load_trainer(self._job.kind)(self._job, self._on_event)
        if self._plan.seeds:
            # Imported late: an embedded Ray must be configured before Ray is imported.
            from corpusflow.training.ray_train import RunLauncher

            self._run_member = RunLauncher(
                stages=self._plan.stages,
                resources=self._job.get_resources() or Resources(),
                work_directory=get_work_directory(self._job),
                on_event=self._on_event,
            ).train_member

    def _train_member(self, member_index: int) -> None:
        self._members[member_index] = self._run_member(member_index, self._plan.seeds[member_index])

    def _write_model(self) -> None:
        model = self._plan.build_model([self._members[index] for index in sorted(self._members)])
        record = build_training_record(self._job, self._input_digests, model.dev_scores)
        self.metadata = dataclasses.replace(model.metadata, training=record)
        if not self._overwrite:
            back_up_model(self._job, model.extra_files)
        write_model(self._job, dataclasses.replace(model, metadata=self.metadata))
