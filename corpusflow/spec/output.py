"""The `output` section of a corpus job, which also holds the settings of `corpusflow export`."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, Field, model_validator

from corpusflow.formats.lines import MORPHEME_SEPARATOR, validate_separator
from corpusflow.formats.writers.base import (
    AnnotatedColumn,
    OutputField,
    SearchOptions,
    Writer,
    WriterOptions,
)
from corpusflow.formats.writers.registry import WRITERS, get_writer_class, list_formats
from corpusflow.spec.base import DISTINCT, NON_EMPTY, SCALAR_AS_LIST, Location, Spec
from corpusflow.spec.registry_keys import KeyOf

PartOfSpeech = Literal[
    "ADJ", "ADP", "ADV", "AUX", "CCONJ", "DET", "INTJ", "NOUN", "NUM", "PART", "PRON", "PROPN", "PUNCT",
    "SCONJ", "SYM", "VERB", "X",
]  # fmt: skip

# A question contains these and its answer seldom does, so their rarity misleads BM25.
QUESTION_WORDS = (
    "何", "なに", "なん", "誰", "だれ", "どこ", "いつ", "どれ", "どの", "どんな", "どう", "どちら", "なぜ",
    "いくつ", "いくら", "か",
)  # fmt: skip
_DEFAULT_ID_COLUMNS = ("id", "docid", "_id")

OutputFormat = Annotated[str, KeyOf(WRITERS)]


def _get_default_fields(validated_keys: dict[str, Any]) -> Any:
    if "format" not in validated_keys:  # It is invalid, and has its own error.
        return Writer.default_fields
    return get_writer_class(validated_keys["format"]).default_fields


class Search(Spec):
    id: str | None = None
    """The column that holds a document's id. By default `id`, `docid` or `_id`, or else a generated id."""
    fold_width: bool = True
    """Normalise terms with NFKC."""
    fold_case: bool = True
    """Apply case folding to terms."""
    symbols: bool = False
    """Keep terms that contain no letter or digit."""
    stop_words: Annotated[tuple[str, ...], SCALAR_AS_LIST] = QUESTION_WORDS
    """Terms to drop. `[]` keeps them all."""
    keep_pos: Annotated[tuple[PartOfSpeech, ...], SCALAR_AS_LIST] = ()
    """Keep only these parts of speech."""
    drop_pos: Annotated[tuple[PartOfSpeech, ...], SCALAR_AS_LIST] = ()
    """Drop these parts of speech."""

    def get_id_columns(self) -> Sequence[str]:
        """Return the columns that may hold a document's id, in order of preference."""
        return [self.id] if self.id else _DEFAULT_ID_COLUMNS

    def get_allowed_pos(self) -> list[str] | None:
        """Return the parts of speech to keep, or None if there is no filter."""
        if not (self.keep_pos or self.drop_pos):
            return None
        return [pos for pos in self.keep_pos or get_args(PartOfSpeech) if pos not in self.drop_pos]

    def build_options(self) -> SearchOptions:
        """Return these settings in the form that a writer takes."""
        return SearchOptions(
            id_columns=self.get_id_columns(),
            fold_width=self.fold_width,
            fold_case=self.fold_case,
            keep_symbols=self.symbols,
            stop_words=self.stop_words,
            allowed_pos=self.get_allowed_pos(),
        )


class Output(Spec):
    path: Location
    """A directory, on a disk or in an object store."""
    format: OutputFormat = "parquet"
    """A table format, a line format for translation, or documents for a search engine."""
    compression: Literal["none", "snappy", "zstd"] = "none"
    """The Parquet codec. Tokens are dictionary-encoded with any of them."""
    fields: Annotated[tuple[OutputField, ...], SCALAR_AS_LIST, NON_EMPTY, DISTINCT] = Field(
        default_factory=_get_default_fields
    )
    """The model's fields to write. By default `[tokens, lemmas]` in a table; other formats have their own."""
    keep_columns: Annotated[tuple[str, ...], SCALAR_AS_LIST, DISTINCT] | None = None
    """The top-level input columns that a table format keeps, besides the annotated ones. By default, all."""
    bpe: Annotated[tuple[Location, ...], SCALAR_AS_LIST] = ()
    """subword-nmt codes to apply: one file, or one for each annotated column."""
    separator: Annotated[str, AfterValidator(validate_separator)] = MORPHEME_SEPARATOR
    """The string between the morphemes of a word, in the format `text`."""
    search: Search = Search()
    """How a search format makes ids and terms."""

    @property
    def writer_class(self) -> type[Writer]:
        """The writer of `format`, whose class attributes describe the format."""
        return get_writer_class(self.format)

    @model_validator(mode="after")
    def _validate_against_format(self) -> Self:
        writer_class = self.writer_class
        if self.compression != "none" and not writer_class.supports_compression:
            raise self._make_format_error("`compression`", list_formats(lambda cls: cls.supports_compression))
        if self.keep_columns is not None and not writer_class.is_table_format:
            raise self._make_format_error("`keep_columns`", list_formats(lambda cls: cls.is_table_format))
        if self.search != Search() and not writer_class.is_search_format:
            raise self._make_format_error("`search`", list_formats(lambda cls: cls.is_search_format))
        if self.bpe:
            self.validate_bpe_support("`bpe`")
        try:
            writer_class.validate_fields(self.fields)
        except ValueError as error:
            raise ValueError(f"the format {self.format} {error}, not [{', '.join(self.fields)}]") from None
        return self

    def _make_format_error(self, key: str, supported_formats: Sequence[str]) -> ValueError:
        noun = "formats" if len(supported_formats) > 1 else "format"
        return ValueError(f"{key} is for the {noun} {', '.join(supported_formats)}, not {self.format}")

    def validate_bpe_support(self, setting: str) -> None:
        """Raise ValueError if BPE cannot be applied. `setting` is the key or option that requested it."""
        if not self.writer_class.supports_bpe or len(self.fields) > 1 or "morphemes" in self.fields:
            supported_formats = " or ".join(list_formats(lambda cls: cls.supports_bpe))
            raise ValueError(
                f"{setting} is for one field of whole words, with the format {supported_formats}; "
                f"got [{', '.join(self.fields)}] with {self.format}"
            )

    def validate_annotated_columns(self, annotated_columns: Sequence[AnnotatedColumn]) -> None:
        """Raise ValueError if one part in this format cannot hold `annotated_columns`."""
        column_count = len(annotated_columns)
        if column_count > 1 and not self.writer_class.supports_multiple_columns:
            raise ValueError(f"the format {self.format} takes one column, not {column_count}")
        for annotated in annotated_columns:
            if annotated.has_model:
                continue
            if self.writer_class.requires_model:
                raise ValueError(f"the format {self.format} needs a model, and `{annotated.column}` has none")
            if self.search.get_allowed_pos() is not None:
                raise ValueError(f"a part-of-speech filter needs a model, and `{annotated.column}` has none")

    def assign_bpe_codes(self, column_count: int) -> Sequence[str]:
        """Return one location of BPE codes for each of `column_count` annotated columns, or none at all.

        Raises:
            ValueError: `bpe` has neither one file nor one for each column.
        """
        if len(self.bpe) == 1:
            return self.bpe * column_count
        if len(self.bpe) not in (0, column_count):
            raise ValueError(
                f"`bpe` takes one file, or one for each annotated column ({column_count}), "
                f"not {len(self.bpe)}"
            )
        return self.bpe

    def get_required_fields(self) -> tuple[str, ...]:
        """Return `fields`, followed by any others that the writer needs."""
        required_fields = [*self.fields, *self.writer_class.implied_fields]
        if self.search.get_allowed_pos() is not None:
            required_fields.append("pos")
        return tuple(dict.fromkeys(required_fields))

    def create_writer(self, annotated_columns: Sequence[AnnotatedColumn]) -> Writer:
        """Return a writer of `annotated_columns` with these settings. It reads the files in `bpe`."""
        bpe_encoders = []
        if self.bpe:
            from corpusflow.formats.bpe import BpeEncoder  # Imports numba.

            encoders_by_location = {location: BpeEncoder.read(location) for location in set(self.bpe)}
            for location in self.assign_bpe_codes(len(annotated_columns)):
                bpe_encoders.append(encoders_by_location[location])
        options = WriterOptions(
            annotated_columns=annotated_columns,
            fields=self.fields,
            compression=self.compression,
            morpheme_separator=self.separator,
            bpe_encoders=bpe_encoders,
            search=self.search.build_options(),
        )
        return self.writer_class(options)
