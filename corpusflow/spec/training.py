"""The job files of `kind: train`, `kind: distil`, `kind: join` and `kind: group`.

The names, order and types of the fields of `Schedule` and its subclasses are hashed into the names of
checkpoint directories (see `training.run_key`). Changing them makes existing checkpoints unreachable.
"""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from corpusflow.spec.base import DISTINCT, NON_EMPTY, SCALAR_AS_LIST, Location, ModelName, Spec

Count = Annotated[int, Field(ge=1)]
Positive = Annotated[float, Field(gt=0)]
Locations = Annotated[tuple[Location, ...], SCALAR_AS_LIST]


class Splits(Spec):
    """The gold data."""

    train: Annotated[Locations, NON_EMPTY]
    """Training data: CoNLL-U, `.seg` or space-separated text."""
    dev: Annotated[Locations, NON_EMPTY]
    """Validation data, in the same formats. It selects the best epoch, and is scored for the model card."""

    def get_files(self) -> dict[str, tuple[str, ...]]:
        """Return the locations under each key that has any."""
        return {key: (value,) if isinstance(value, str) else value for key, value in self if value}


class Data(Splits):
    """The gold data and an optional lexicon."""

    lexicon: Location | None = None
    """One word per line, optionally followed by its lemma and part of speech, separated by tabs."""


class NeuralData(Data):
    """The gold data, and optional sources of lexicon features."""

    raw: Locations = ()
    """Unlabelled text. Its statistics tell the model which n-grams behave like words."""


class Teacher(Spec):
    """The source of model-labelled text: a model with raw text for it to label, or a labelled corpus."""

    model: ModelName | None = None
    """The model that labels `raw`, in a corpus job."""
    raw: Locations = ()
    """Unlabelled text."""
    corpus: Locations = ()
    """Text that is already labelled: files as for `data.train`, Parquet files, or a job's output."""

    @model_validator(mode="after")
    def _validate_source(self) -> Self:
        if bool(self.model) != bool(self.raw) or not (self.model or self.corpus):
            raise ValueError("set `model` together with `raw`, or `corpus`")
        return self


class Output(Spec):
    """Where the model is written."""

    path: Location
    """The model's directory."""
    keep_work: bool = False
    """Keep the checkpoints and labelled text, so that a changed job repeats only the affected steps."""


class Schedule(Spec):
    """The optimisation settings of one stage of neural training."""

    epochs: Count = 30
    """The maximum number of epochs."""
    patience: Count | None = None
    """Stop early after this many epochs without an improvement on dev."""
    batch_size: Count = 10
    """Examples per step. Batches are bucketed by length, and their loss is summed."""
    optimiser: Literal["adagrad", "adadelta", "adam"] = "adagrad"
    learning_rate: Positive = 0.1
    decay: float = Field(default=0.05, ge=0)
    """Epoch t uses the learning rate divided by `decay * (t - 1) + 1`."""
    accumulator: Positive = 0.1
    """The initial value of Adagrad's sums of squared gradients."""
    clip: Positive = 5
    """The maximum gradient norm."""
    dropout: float = Field(default=0.5, ge=0, lt=1)
    average: bool = False
    """Use the mean of the weights during an epoch as that epoch's model. It suits a high learning rate."""
    choose_from_epoch: Count = 5
    """The first epoch that can be selected as the best one on dev."""


class Pretraining(Schedule):
    """The schedule on the teacher's text."""

    epochs: Count = 10
    batch_size: Count = 32
    dropout: float = Field(default=0.1, ge=0, lt=1)
    decay: float = Field(default=0.2, ge=0)
    choose_from_epoch: Count = 10_000
    passes: Positive = 1
    """The number of passes over the text, summed over all epochs."""


class TaggerSettings(Schedule):
    """The BiGRU-CRF ensemble, and its schedule on the gold data."""

    members: Count = 4
    """The number of networks in the ensemble."""
    seed: int = Field(default=1, ge=0, lt=1 << 31)
    """The random seed of the first member. Each further member adds 1."""
    character_size: Count = 50
    """The dimension of character embeddings."""
    bigram_size: Count = 50
    """The dimension of bigram embeddings."""
    trigram_size: Count = 50
    """The dimension of trigram embeddings."""
    state_size: Count = 200
    """The hidden size of each direction of the GRU."""
    min_count: Count = 2
    """An n-gram with fewer occurrences gets the embedding for unknown n-grams."""
    max_ngrams: Count = 100_000
    """The vocabulary size for each n-gram order. The most frequent n-grams are kept."""
    window: int = Field(default=300, ge=10)
    """Longer text is scored in overlapping windows of this length, and decoded as a whole."""
    recurring_pieces: bool = False
    """For morphemes, instead of `data.raw` or a lexicon: take lexicon features from recurring gold ones."""
    pretraining: Pretraining = Pretraining()
    """The schedule on the teacher's text. Each epoch takes the next fraction of that text."""


class LabellerSettings(Spec):
    """The classifier that predicts parts of speech and lemmas."""

    features: Literal["few", "all"] = "all"
    """`few` uses only the characters around a word, and is much faster."""
    weight_bytes: int = Field(default=1 << 20, ge=1 << 10, le=1 << 28)
    """The size of the table of hashed features."""
    max_words: Count = 1_000_000
    """The size of the lexicon. The most frequent words are kept, at about six bytes each."""
    min_share: float = Field(default=0, ge=0, le=0.05)
    """A label with a lower relative frequency for a word is not a candidate. Fewer candidates are faster."""
    teacher_passes: Count = 1
    """The number of passes over the teacher's text."""
    epochs: Count = 8
    learning_rate: Positive = 0.2


class CompiledSettings(Spec):
    """The segmenter of a compiled model."""

    rows: int = Field(default=1 << 20, ge=1 << 8, le=1 << 28)
    """The capacity of the n-gram table, at four bytes per n-gram."""
    teacher_passes: Count = 3
    """The number of passes over the teacher's text."""
    epochs: Count = 4
    learning_rate: Positive = 0.2


class CompoundSettings(Spec):
    """The classifier that joins short words into long ones."""

    weight_bytes: int = Field(default=1 << 20, ge=1 << 10, le=1 << 28)
    """The size of the table of hashed features."""
    epochs: Count = 8
    learning_rate: Positive = 0.2


class Resources(Spec):
    """What the Ray Train runs of a job reserve."""

    workers_per_model: Count = 1
    """Workers divide each batch, so their number does not change a step. Gloo on CPUs, NCCL on GPUs."""
    gpus: Literal["auto"] | Annotated[int, Field(ge=0)] = "auto"
    """The number of GPUs that the job may use. By default, all."""
    models_per_gpu: Count = 4
    """How many single-worker runs share a GPU. One small model leaves a GPU mostly idle."""


class ModelJob(Spec):
    """The base class of the job kinds that train one model."""

    # The sections that are copied into the training record of `bundle.json`.
    RECORDED_SECTIONS: ClassVar[tuple[str, ...]] = ("segmenter", "lemmatiser")

    kind: str
    data: Splits
    teacher: Teacher | None = None
    output: Output
    notice: Location | None = None
    """A Markdown file with the licence and the credits, for the model card."""
    lemmatiser: LabellerSettings = LabellerSettings()

    def get_dependency(self) -> str | None:
        """Return the model that this job reads, which an earlier job of its group may write."""
        return self.teacher.model if self.teacher else None

    def get_resources(self) -> Resources | None:
        """Return what the job's Ray Train runs reserve, or None if it trains in the driver process."""
        return None

    def get_input_models(self) -> dict[str, str]:
        """Return the name or location of each model that the job file names, by its key."""
        if self.teacher and self.teacher.model:
            return {"teacher.model": self.teacher.model}
        return {}

    def get_teacher_files(self) -> dict[str, tuple[str, ...]]:
        """Return the locations of the teacher's text, under each key that has any."""
        if not self.teacher:
            return {}
        files = {"teacher.raw": self.teacher.raw, "teacher.corpus": self.teacher.corpus}
        return {key: locations for key, locations in files.items() if locations}


class TrainJob(ModelJob):
    """A neural model. The defaults under `segmenter` are those of the BiGRU-CRF of Shao (2017)."""

    kind: Literal["train"] = "train"
    data: NeuralData
    segmenter: TaggerSettings = TaggerSettings()
    resources: Resources = Resources()

    def get_resources(self) -> Resources:
        """Return what the job's Ray Train runs reserve."""
        return self.resources

    @model_validator(mode="after")
    def _validate_lexicon_feature_source(self) -> Self:
        sources = {
            "data.raw": self.data.raw,
            "segmenter.recurring_pieces": self.segmenter.recurring_pieces,
            "data.lexicon": self.data.lexicon,
            # The teacher's words are merged with `data.lexicon`, but would compete with `data.raw`.
            "teacher": self.teacher and self.data.raw,
        }
        keys = [key for key, value in sources.items() if value]
        if len(keys) > 1:
            raise ValueError(f"set `{keys[0]}` or `{keys[1]}`: lexicon features come from only one source")
        return self


class DistilJob(ModelJob):
    """A compiled model."""

    kind: Literal["distil"] = "distil"
    data: Data
    segmenter: CompiledSettings = CompiledSettings()
    lemmatiser: LabellerSettings = LabellerSettings(features="few")
    """Here `features` is `few` by default."""


class JoinJob(ModelJob):
    """A model that joins the words of a bundled model into longer ones."""

    kind: Literal["join"] = "join"
    data: Data
    base: str
    """The bundled model whose words are joined, and become morphemes."""
    teacher: None = None
    segmenter: CompoundSettings = CompoundSettings()

    def get_input_models(self) -> dict[str, str]:
        """Return the base model's name, by its key."""
        return {"base": self.base}


class GroupJob(Spec):
    """Several training jobs on one Ray cluster."""

    kind: Literal["group"] = "group"
    jobs: Annotated[Locations, NON_EMPTY, DISTINCT]
    """The job files. They run concurrently, except that a student waits for its teacher."""
