"""The job file of `kind: annotate`. The docstring of a field is its entry in docs/keys.md."""

import codecs
from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from corpusflow.formats.readers.registry import READERS
from corpusflow.formats.writers.base import AnnotatedColumn
from corpusflow.spec.base import (
    DISTINCT,
    NO_MODEL,
    NON_EMPTY,
    SCALAR_AS_LIST,
    DatasetName,
    Location,
    ModelName,
    Spec,
)
from corpusflow.spec.output import Output
from corpusflow.spec.registry_keys import KeyOf

InputFormat = Annotated[str, KeyOf(READERS)]


def _normalise_encoding(name: str) -> str:
    """Return the canonical name of a codec. A byte order mark is always skipped, so `-sig` is dropped."""
    try:
        "".encode(name)
    except (LookupError, ValueError):
        raise ValueError(f"{name!r} is not a text encoding. Try utf-8, cp932, euc_jp or utf-16") from None
    return codecs.lookup(name).name.removesuffix("-sig")


def _expand_dataset_name(value: Any) -> Any:
    return {"path": value} if isinstance(value, str) else value


Encoding = Annotated[str, AfterValidator(_normalise_encoding)]


class Dataset(Spec):
    """A dataset that the `datasets` library loads."""

    path: DatasetName
    """A name on the Hugging Face Hub, or a directory."""
    name: str | None = None
    """The configuration."""
    split: str | None = Field(None, pattern=r"^[\w.]+$")
    """One whole split. By default, all of them."""
    revision: str | None = None
    """A branch, tag or commit."""


class Input(Spec):
    """The corpus, and how to read it."""

    paths: Annotated[tuple[Location, ...], SCALAR_AS_LIST] = ()
    """Files, directories and globs."""
    dataset: Annotated[Dataset | None, BeforeValidator(_expand_dataset_name)] = None
    """Instead of `paths`: a name, or these arguments of `datasets.load_dataset`."""
    column: Annotated[tuple[str, ...], SCALAR_AS_LIST, NON_EMPTY, DISTINCT] = ("text",)
    """The columns to annotate. A nested one is named with dots."""
    format: InputFormat | None = None
    """By default, from each file's name."""
    encoding: Encoding = "utf-8"
    """Any Python codec, such as `cp932`."""
    names: Annotated[tuple[str, ...], SCALAR_AS_LIST, NON_EMPTY] | None = None
    """The columns of a TSV or CSV file that has no header."""
    delimiter: str | None = Field(None, pattern=r"^[\t -!#-~]$")
    """One ASCII character between cells. By default, detected from the header."""
    quoted: bool | None = None
    """Whether quotes enclose cells. By default they do in CSV, and in TSV that a spreadsheet wrote."""
    max_bad_share: float = Field(0.05, ge=0, le=1)
    """The job stops once more than this fraction of its rows has been rejected."""
    piece_bytes: int | None = Field(None, ge=1, le=1 << 28)
    """The bytes of input in one shard. By default, a few seconds of work for the model."""

    @model_validator(mode="after")
    def _validate_single_source(self) -> Self:
        if bool(self.paths) == bool(self.dataset):
            raise ValueError("give either `paths` or `dataset`")
        return self


class Resources(Spec):
    """Where a job runs. None of this changes its result."""

    executor: Literal["auto", "local", "ray"] = "auto"
    """`local` is threads on this machine's CPUs. `auto` is Ray with `--address`, a running Ray or a GPU."""
    workers: Literal["auto"] | Annotated[int, Field(ge=1)] = "auto"
    """Threads or Ray actors. By default one per core and at most eight per GPU; they grow with a cluster."""
    cpu_workers: int = Field(default=0, ge=0)
    """In a job on GPUs: how many additional workers run the model on a CPU."""
    gpus: Literal["auto"] | Annotated[int, Field(ge=0)] = "auto"
    """By default, all of them if the model can use one."""

    @model_validator(mode="after")
    def _validate_executor(self) -> Self:
        if self.executor == "local" and self.gpus not in ("auto", 0):
            raise ValueError(f"`gpus: {self.gpus}` needs Ray, but `executor: local` runs on CPUs only")
        return self


class AnnotateJob(Spec):
    """A corpus job."""

    kind: Literal["annotate"] = "annotate"
    model: ModelName
    """A bundled model, a directory or a URI; or `none`, to split at white space."""
    models: dict[str, ModelName] = Field(default_factory=dict)
    """Another model for some columns, as in `{en: none}`."""
    lemmatiser: ModelName | None = None
    """A sequence-to-sequence model, whose lemmas replace those of `model`."""
    protect: bool = True
    """Never split a URL, an e-mail address or a number."""
    dictionary: Location | None = None
    """A file of words that are never split, or are split as it specifies."""
    dictionary_encoding: Encoding = "utf-8"
    """The encoding of `dictionary`: any Python codec, such as `cp932`."""
    patterns: Annotated[tuple[str, ...], SCALAR_AS_LIST] = ()
    """Regular expressions whose matches are never split."""
    sentences: bool = False
    """Write a row for each sentence."""
    input: Input
    output: Output
    resources: Resources = Resources()

    @model_validator(mode="after")
    def _validate_across_sections(self) -> Self:
        columns = self.input.column
        for column in self.models:
            if column not in columns:
                raise ValueError(f"`models` names `{column}`, which is not in `input.column`")
        if self.lemmatiser and self.model == NO_MODEL:
            raise ValueError("for text that is already split, give the lemmatiser as `model`")
        if self.dictionary is None and self.dictionary_encoding != "utf-8":
            raise ValueError(
                "`dictionary_encoding` needs a `dictionary`. For the corpus, set `input.encoding`"
            )
        if self.sentences and len(columns) > 1:
            raise ValueError(f"`sentences` takes one column, not {len(columns)}")
        self.output.assign_bpe_codes(len(columns))
        self.output.validate_annotated_columns(self.get_annotated_columns())
        return self

    def get_model_name(self, column: str) -> str:
        """Return the model that annotates one of `input.column`."""
        return self.models.get(column, self.model)

    def get_lemmatiser_name(self, column: str) -> str | None:
        """Return the lemmatiser of one of `input.column`. It applies to `model` only, not to `models`."""
        return None if column in self.models else self.lemmatiser

    def list_model_names(self) -> list[str]:
        """Return each model and lemmatiser that some column uses, once."""
        names = [
            *map(self.get_model_name, self.input.column),
            *map(self.get_lemmatiser_name, self.input.column),
        ]
        return [name for name in dict.fromkeys(names) if name]

    def get_annotated_columns(self) -> list[AnnotatedColumn]:
        """Return each of `input.column` with its output columns, which are prefixed if there are several."""
        annotated_columns = []
        for column in self.input.column:
            has_model = self.get_model_name(column) != NO_MODEL
            prefix = f"{column}_" if len(self.input.column) > 1 else ""
            fields = self.output.get_required_fields() if has_model else ["tokens"]
            annotated_columns.append(
                AnnotatedColumn(
                    column=column,
                    field_columns={field: prefix + field for field in fields},
                    has_model=has_model,
                    sentences=self.sentences,
                )
            )
        return annotated_columns

    def get_added_columns(self) -> list[str]:
        """Return the names of the output columns that the models fill."""
        return [
            name for annotated in self.get_annotated_columns() for name in annotated.field_columns.values()
        ]

    def select_kept_columns(self, input_columns: Sequence[str]) -> list[str]:
        """Return the top-level `input_columns` that are in `output.keep_columns` or hold annotated text."""
        keep_columns = self.output.keep_columns
        return [
            name
            for name in input_columns
            if keep_columns is None
            or name in keep_columns
            or any(f"{annotated}.".startswith(f"{name}.") for annotated in self.input.column)
        ]
