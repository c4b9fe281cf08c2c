"""The job file of `kind: seq2seq`: a grid of variants, each of which becomes a job."""

import itertools
from collections.abc import Iterator
from typing import Annotated, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from corpusflow.models.seq2seq.config import TASKS, Seq2SeqConfig, SymbolType, TaskName
from corpusflow.spec.base import NON_EMPTY, Location, Spec
from corpusflow.spec.training import (
    Count,
    Locations,
    ModelJob,
    NeuralData,
    Output,
    Positive,
    Resources,
    Schedule,
    Splits,
    TaggerSettings,
    TrainJob,
)
from corpusflow.storage.uris import join_location

_ONE_OR_MORE = BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])
_ENSEMBLE_DIRECTORY = "ensemble"


# The names and order of the fields are hashed into the names of checkpoints.
class VariantSettings(Schedule):
    """How a variant is trained, and the size of its network."""

    epochs: Count = 1000
    patience: Count | None = 10
    batch_size: Count = 60
    optimiser: Literal["adagrad", "adadelta", "adam"] = "adadelta"
    learning_rate: Positive = 1
    decay: float = Field(default=0, ge=0)
    clip: Positive = 60
    """The maximum norm of the gradient, which is summed over the batch."""
    dropout: float = Field(default=0.2, ge=0, lt=1)
    choose_from_epoch: Count = 1
    seed: int = Field(default=1, ge=0, lt=1 << 31)
    """The random seed."""
    thin_out: bool = False
    """Subsample word2word: an epoch takes √n of a word's n occurrences, or 15√n if it is ever inflected."""
    merges: Count = 500
    """The number of BPE merges, which are learnt on words and lemmas together."""
    beam: Count = 12
    """The beam size."""
    word_size: Count = 300
    """The size of a symbol's embedding."""
    state_size: Count = 100
    """The size of a GRU's state."""
    encoder_depth: Count = 2
    """The number of encoder layers."""
    bidirectional_depth: Count = 1
    """How many of the encoder layers are bidirectional."""
    decoder_depth: Count = 2
    """The number of decoder layers."""
    layer_norm: bool = False
    """Use layer normalisation in the GRUs."""
    weight_norm: bool = True
    """Use weight normalisation."""
    bigrams: bool = False
    """Also embed each pair of symbols that recurs. It helps to segment unseen compounds."""

    def create_config(
        self,
        task: TaskName,
        symbols: SymbolType = "char",
        *,
        context: int = 0,
        maxratio: float = 0,
        preprocess: bool = False,
    ) -> Seq2SeqConfig:
        """Return the configuration of the variant that has these settings and the given keys."""
        return Seq2SeqConfig(
            task=task,
            symbols=symbols,
            context=context,
            maxratio=maxratio,
            preprocess=preprocess,
            **self.model_dump(include=set(Seq2SeqConfig._fields)),
        )


class VariantGroup(Spec):
    """The variants of one task: every combination of `symbols`, `context` and `maxratio`."""

    task: TaskName
    """What the model predicts, and from what."""
    symbols: Annotated[tuple[SymbolType, ...], _ONE_OR_MORE, NON_EMPTY] = ("char",)
    """The units of the input or, for lenpred, of the output."""
    context: Annotated[tuple[Annotated[int, Field(ge=0, le=100)], ...], _ONE_OR_MORE, NON_EMPTY] = (0,)
    """For word2word, the number of context symbols on each side."""
    maxratio: Annotated[tuple[Annotated[float, Field(ge=0, le=100)], ...], _ONE_OR_MORE, NON_EMPTY] = (0,)
    """The maximum actions per character when unconstrained. Variants that differ only here train once."""
    settings: VariantSettings = VariantSettings()
    """Overrides for these variants."""

    @model_validator(mode="after")
    def _validate_task_keys(self) -> Self:
        symbol_types = TASKS[self.task].symbol_types
        if not set(self.symbols) <= set(symbol_types):
            raise ValueError(f"the `symbols` of {self.task} are {', '.join(symbol_types)}")
        if any(self.context) and self.task != "word2word":
            raise ValueError("`context` is for word2word")
        return self


class Treebank(Splits):
    """The gold data of a grid."""

    test: Locations = ()
    """It is scored for the report, and never used to select a model."""


class VariantJob(ModelJob):
    """One variant of a grid. Bundles record its keys."""

    RECORDED_SECTIONS: ClassVar[tuple[str, ...]] = ("design", "settings")

    kind: Literal["variant"] = "variant"
    data: Treebank
    teacher: None = None
    design: Seq2SeqConfig
    settings: VariantSettings
    resources: Resources
    weights_from: Location | None = None
    """The directory of a variant that differs only in how it is decoded."""

    def get_dependency(self) -> str | None:
        """Return the location of the model that must be trained first, if there is one."""
        return self.weights_from

    def get_resources(self) -> Resources:
        """Return what the job's Ray Train run reserves."""
        return self.resources


class GridJob(Spec):
    """A grid of sequence-to-sequence models."""

    kind: Literal["seq2seq"] = "seq2seq"
    data: Treebank
    output: Output
    """It gets a subdirectory for each variant."""
    preprocess: bool = False
    """Drop punctuation and Arabic numbers from the data. At inference, they are their own lemmas."""
    settings: VariantSettings = VariantSettings()
    """For every variant. The defaults listed are word2word's; other tasks have their own."""
    variants: Annotated[tuple[VariantGroup, ...], NON_EMPTY]
    """Each entry gives every combination of its values. A variant replaces an earlier one of its name."""
    segmenter: TaggerSettings | None = None
    """Also train a BiGRU-CRF ensemble on the same data, into `ensemble`."""
    resources: Resources = Resources()

    def expand_jobs(self) -> list[TrainJob | VariantJob]:
        """Return the job of the ensemble, if there is one, and then that of each variant."""
        jobs: dict[str, TrainJob | VariantJob] = {}
        if self.segmenter:
            jobs[_ENSEMBLE_DIRECTORY] = TrainJob(
                data=NeuralData(train=self.data.train, dev=self.data.dev),
                output=self._get_output(_ENSEMBLE_DIRECTORY),
                segmenter=self.segmenter,
                resources=self.resources,
            )
        for group in self.variants:
            jobs |= {job.design.name: job for job in self._iter_variant_jobs(group)}
        return list(jobs.values())

    def _iter_variant_jobs(self, group: VariantGroup) -> Iterator[VariantJob]:
        settings = VariantSettings.model_validate(
            {
                **TASKS[group.task].default_settings,
                **self.settings.model_dump(exclude_unset=True),
                **group.settings.model_dump(exclude_unset=True),
            }
        )
        for symbols, context, ratio in itertools.product(
            group.symbols, group.context, sorted(group.maxratio)
        ):
            config = settings.create_config(
                group.task, symbols, context=context, maxratio=ratio, preprocess=self.preprocess
            )
            trained_name = config._replace(maxratio=min(group.maxratio)).name
            yield VariantJob(
                data=self.data,
                output=self._get_output(config.name),
                design=config,
                settings=settings,
                resources=self.resources,
                weights_from=None if trained_name == config.name else self._get_output(trained_name).path,
            )

    def _get_output(self, name: str) -> Output:
        return self.output.model_copy(update={"path": join_location(self.output.path, name)})
