"""The interface that every output format implements, and the options that a writer takes."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Literal, get_args

import numpy as np
import pyarrow as pa

from corpusflow.formats.arrow_utils import ArrowColumn, concat_strings, flatten_inner_lists, format_tokens
from corpusflow.formats.lines import MORPHEME_SEPARATOR
from corpusflow.formats.schemas import get_text_column

if TYPE_CHECKING:
    from corpusflow.formats.bpe import BpeEncoder

OutputField = Literal["tokens", "lemmas", "pos", "morphemes", "starts", "ends"]

# The columns that `sentences: true` adds: a sentence's index in its document, and its character offsets.
SENTENCE_NUMBER = "sentence"
SENTENCE_COLUMNS = (SENTENCE_NUMBER, "sentence_start", "sentence_end")


@dataclass(frozen=True)
class AnnotatedColumn:
    """An input column that a job annotates.

    Attributes:
        column: The name of the text column. A nested column is named with dots.
        field_columns: For each field, such as `lemmas`, the name of the output column that holds it.
        has_model: False if the text is only split at white space, which gives no field but `tokens`.
        sentences: Whether each row is one sentence of an input row.
    """

    column: str
    field_columns: dict[str, str]
    has_model: bool
    sentences: bool

    def select_fields(self, fields: Sequence[str]) -> Sequence[str]:
        """Return the fields to write for this column, given those that the output requests."""
        return fields if self.has_model else ["tokens"]


@dataclass(frozen=True, kw_only=True)
class SearchOptions:
    """How a search format makes document ids and terms.

    Attributes:
        id_columns: The columns that may hold a document's id, in order of preference.
        fold_width: Normalise terms with NFKC.
        fold_case: Apply Unicode case folding to terms.
        keep_symbols: Keep terms that contain no letter or digit.
        stop_words: Terms to drop. They are folded as the terms are.
        allowed_pos: The parts of speech to keep, or None for all.
    """

    id_columns: Sequence[str] = ()
    fold_width: bool = True
    fold_case: bool = True
    keep_symbols: bool = False
    stop_words: Sequence[str] = ()
    allowed_pos: Sequence[str] | None = None


@dataclass(frozen=True, kw_only=True)
class WriterOptions:
    """The settings of a writer. Each format reads those that apply to it.

    Attributes:
        annotated_columns: The columns to write, in order.
        fields: The fields to write for each annotated column.
        compression: A Parquet codec, or "none".
        morpheme_separator: The string between the morphemes of a word in a line of text.
        bpe_encoders: One encoder for each annotated column, or empty for no BPE.
        search: The settings of a search format.
    """

    annotated_columns: Sequence[AnnotatedColumn] = ()
    fields: Sequence[str] = ()
    compression: str = "none"
    morpheme_separator: str = MORPHEME_SEPARATOR
    bpe_encoders: Sequence["BpeEncoder"] = ()
    search: SearchOptions = SearchOptions()


class Writer(ABC):
    """Encodes annotated rows as the bytes of one part file. Threads may share an instance.

    The class attributes describe the format to job validation, so a writer's module must be quick to
    import: it imports numba only inside functions.

    Attributes:
        suffix: What follows `part-NNNNNNN-NNNNNNN` in a part's file name.
        default_fields: The default of `output.fields`.
        allowed_fields: The values that `output.fields` may contain.
        implied_fields: Fields that the format needs even if `output.fields` omits them.
        is_table_format: It keeps the input's columns and can be decoded. See `TableWriter`.
        is_search_format: It writes documents for a search engine. See `search.SearchWriter`.
        is_line_aligned: It writes exactly one line for each row, so parallel files stay aligned.
        supports_bpe: It applies `WriterOptions.bpe_encoders`.
        supports_compression: It applies `WriterOptions.compression`.
        supports_multiple_columns: One part can hold more than one annotated column.
        requires_model: It cannot write a column that was only split at white space.
        requires_text: It writes the original text as well as the fields.
        sidecar_files: By file name, the JSON documents to write beside the parts.
        manifest_extras: Keys to add to the manifest.
    """

    suffix: ClassVar[str]
    default_fields: ClassVar[tuple[str, ...]] = ("tokens", "lemmas")
    allowed_fields: ClassVar[tuple[str, ...]] = get_args(OutputField)
    implied_fields: ClassVar[tuple[str, ...]] = ()
    is_table_format: ClassVar[bool] = False
    is_search_format: ClassVar[bool] = False
    is_line_aligned: ClassVar[bool] = False
    supports_bpe: ClassVar[bool] = False
    supports_compression: ClassVar[bool] = False
    supports_multiple_columns: ClassVar[bool] = True
    requires_model: ClassVar[bool] = False
    requires_text: ClassVar[bool] = False
    sidecar_files: ClassVar[Mapping[str, dict[str, Any]]] = {}
    manifest_extras: ClassVar[Mapping[str, Any]] = {}

    def __init__(self, options: WriterOptions):
        self.options = options

    @classmethod
    def validate_fields(cls, fields: Sequence[str]) -> None:
        """Raise ValueError if the format cannot write `fields`. The message follows "the format NAME"."""
        if not set(fields) <= set(cls.allowed_fields):
            raise ValueError(f"takes any of the fields {', '.join(cls.allowed_fields)}")

    @abstractmethod
    def encode(self, table: pa.Table, part_name: str) -> bytes | pa.Buffer:
        """Return the content of a part file.

        Args:
            table: Annotated rows, possibly none.
            part_name: The part's file name without its suffix, from which row ids are derived.
        """

    def select_input_columns(self, table: pa.Table) -> pa.Table:
        """Return the columns of parsed input that a job must pass on to annotation and `encode`.

        The other columns are dropped early, so their types need not agree between input files.
        """
        names = [annotated.column for annotated in self.options.annotated_columns]
        return pa.table({name: get_text_column(table, name) for name in names})

    def get_required_columns(self) -> list[str]:
        """Return the columns of an annotated table that `encode` reads, so an export can skip the rest."""
        names: list[str] = []
        for annotated in self.options.annotated_columns:
            names += annotated.field_columns.values()
            if self.requires_text:
                names.append(annotated.column)
        return names

    def extract_words(self, table: pa.Table) -> ArrowColumn:
        """Return the words to count for a frequency list or for learning BPE codes.

        Returns:
            list<string> (row_count,): the first field of the first annotated column, spelt as `encode`
            writes it before BPE. Each morpheme counts as a word.
        """
        annotated = self.options.annotated_columns[0]
        field = annotated.select_fields(self.options.fields)[0]
        values = table[annotated.field_columns[field]]
        if field == "morphemes":
            return flatten_inner_lists(values)
        return format_tokens(values, self.options.morpheme_separator)


class TableWriter(Writer):
    """A format that stores every column of a table, and from which an export can read it back."""

    is_table_format = True

    def select_input_columns(self, table: pa.Table) -> pa.Table:
        """Return `table` unchanged: a table format can store every column."""
        return table

    @classmethod
    @abstractmethod
    def decode(cls, content: bytes, schema: pa.Schema, columns: Sequence[str] | None = None) -> pa.Table:
        """Read a part back.

        Args:
            content: What `encode` returned.
            schema: The schema of the result. It may be wider than the part's own.
            columns: The top-level columns that the caller needs, or None for all. A format that cannot
                skip columns may return more.
        """


def make_row_ids(prefix: str, row_count: int) -> pa.Array:
    """Return string (row_count,): `PREFIX-1`, `PREFIX-2` and so on."""
    return concat_strings(f"{prefix}-", pa.array(np.arange(1, row_count + 1)).cast(pa.string()))
