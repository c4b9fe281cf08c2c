"""The Annotator: the public interface of every model."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from corpusflow.errors import UsageError
from corpusflow.formats.lines import MORPHEME_SEPARATOR, validate_separator
from corpusflow.models.batching import BLOCK_BYTES, BatchConfig, map_ordered
from corpusflow.models.constraints import ConstraintOptions, Constraints
from corpusflow.models.edit_rules import compute_character_offsets, write_tokens
from corpusflow.models.interfaces import Components, TokenEdits, TokenisedBlock
from corpusflow.text.batch import TextBatch, Texts, make_text_batch, to_string_chunks
from corpusflow.text.char_table import load_char_table
from corpusflow.text.graphemes import decode_graphemes, validate_utf8

OFFSET_FIELDS = ("starts", "ends")
# The fields with one string per token, which `write_tokens` produces.
_STRING_FIELDS = ("tokens", "lemmas", "pos")
_COLUMN_TYPES = {
    **dict.fromkeys(_STRING_FIELDS, pa.list_(pa.string())),
    "morphemes": pa.list_(pa.list_(pa.string())),
    **dict.fromkeys(OFFSET_FIELDS, pa.list_(pa.int32())),
}


@dataclass(frozen=True, kw_only=True)
class _InputBlock:
    """Consecutive rows of the input."""

    batch: TextBatch
    first_row_index: int  # Within the whole input, for error messages.
    null_mask: pa.Array | None = None  # True for a null row. None if there is no such row.


class Annotator:
    """A loaded model, as `corpusflow.load` returns it.

    No call affects a later one, so threads may share it. A pickle contains the whole model and dictionary.

    Attributes:
        fields: The names of the fields that the model can output.
    """

    def __init__(
        self,
        components: Components,
        *,
        fields: Sequence[str],
        options: ConstraintOptions,
        allows_spaces_in_tokens: bool,
        batch_config: BatchConfig,
        recreate: Callable[[], "Annotator"],
    ) -> None:
        """Assemble a model. Use `loading.load` or `loading.create_annotator` rather than this.

        Args:
            components: What the kind's loader returned.
            fields: The fields that `components` can output.
            options: The user's constraints.
            allows_spaces_in_tokens: Whether a token can contain a space.
            batch_config: The block size and thread count.
            recreate: A picklable function that returns an equal Annotator.
        """
        self.fields = tuple(fields)
        self._tokeniser = components.tokeniser
        self._pos_tagger = components.pos_tagger
        self._constraints = Constraints(
            options, allows_spaces_in_tokens=allows_spaces_in_tokens, lemmatiser=components.lemmatiser
        )
        self._lemmatiser = self._constraints.lemmatiser
        self._single_text_kernels = (
            {} if options.entries or options.patterns else components.single_text_kernels
        )
        self._protect = options.protect
        self._allows_spaces_in_tokens = allows_spaces_in_tokens
        self._batch_config = batch_config
        self._recreate = recreate
        self._char_table = load_char_table()

    def __reduce__(self) -> tuple[Any, ...]:
        # Unpickling loads the stored arrays again, since the working ones are laid out for this processor.
        return self._recreate, ()

    def tokens(self, text: str) -> list[str]:
        """Return the tokens of one text."""
        return self._annotate_text(text, "tokens")

    def lemmas(self, text: str) -> list[str]:
        """Return the lemma of each token of one text."""
        return self._annotate_text(text, "lemmas")

    def pos(self, text: str) -> list[str]:
        """Return the part-of-speech tag of each token of one text."""
        return self._annotate_text(text, "pos")

    def morphemes(self, text: str) -> list[list[str]]:
        """Return the morphemes of each token of one text."""
        return self._annotate_text(text, "morphemes")

    def annotate(self, texts: Texts, fields: Sequence[str] | None = None) -> pa.Table:
        """Annotate many texts.

        Args:
            texts: An ordered collection of strings and nulls, such as a list or an Arrow array.
            fields: The columns to return. By default, all of `self.fields`.

        Returns:
            A row for each text. Each column holds a list with a value per token, or null for a null text.

        Raises:
            TypeError: `texts` is one string, a mapping, a set or a table.
            UsageError: The model lacks one of `fields`.
            InputError: A text is not valid Unicode.
        """
        requested_fields = self._validate_fields(self.fields if fields is None else fields)

        def annotate_block(input_block: _InputBlock) -> dict[str, pa.Array]:
            block = self._tokenise(input_block, requested_fields)
            row_offsets = _to_int32_array(block.tokens.row_offsets)
            return {
                field: pa.ListArray.from_arrays(row_offsets, values, mask=input_block.null_mask)
                for field, values in self.annotate_tokens(block, requested_fields).items()
            }

        chunks = list(map_ordered(annotate_block, self._iter_blocks(texts), self._batch_config.thread_count))
        return pa.table(
            {
                field: pa.chunked_array([chunk[field] for chunk in chunks], _COLUMN_TYPES[field])
                for field in requested_fields
            }
        )

    def extend(self, table: pa.Table, column: str = "text", fields: Sequence[str] | None = None) -> pa.Table:
        """Return `table` with the columns of `annotate(table[column], fields)` appended."""
        if not isinstance(table, pa.Table):
            raise TypeError(
                f"`table` must be a pyarrow.Table, got {type(table).__name__}. Request Arrow batches."
            )
        annotations = self.annotate(table[column], fields)
        for name in annotations.column_names:
            if name in table.column_names:
                raise UsageError(
                    f"The table already has a column `{name}`. Rename it, or pass other `fields`."
                )
            table = table.append_column(name, annotations[name])
        return table

    def lines(
        self,
        texts: Texts | TextBatch,
        field: str | Sequence[str] = "tokens",
        separator: str = MORPHEME_SEPARATOR,
    ) -> bytes:
        """Return a line of UTF-8 for each text, with one space between tokens. A null is an empty line.

        Args:
            texts: As for `annotate`.
            field: The field to write for each token. A space inside a token is written as `_`. Several
                fields are written in order as `token|pos`, and then `|` and `&` in a value are written as
                `&#124;` and `&amp;`, as in the factored text of Moses.
            separator: The text between the morphemes of a token.
        """
        return b"".join(self.iter_line_blocks(texts, field, separator))

    def iter_line_blocks(
        self,
        texts: Texts | TextBatch,
        field: str | Sequence[str] = "tokens",
        separator: str = MORPHEME_SEPARATOR,
    ) -> Iterator[memoryview | bytes]:
        """Yield the output of `lines` one block at a time."""
        fields = self.validate_line_fields(field)
        is_plain = len(fields) == 1 and fields[0] in _STRING_FIELDS and not self._allows_spaces_in_tokens

        def encode_block(input_block: _InputBlock) -> memoryview | bytes:
            block = self._tokenise(input_block, fields)
            if is_plain:
                edits = self._predict_edits(block, fields).get(fields[0])
                return self._write_strings(block, edits, as_lines=True)[0].data
            # Imported here, so that the plain case does not wait for pyarrow.compute to load.
            from corpusflow.models.line_format import format_lines

            values = self.annotate_tokens(block, fields)
            return format_lines(
                [values[name] for name in fields],
                row_offsets=_to_int32_array(block.tokens.row_offsets),
                morpheme_separator=validate_separator(separator),
            )

        return map_ordered(encode_block, self._iter_blocks(texts), self._batch_config.thread_count)

    def validate_line_fields(self, field: str | Sequence[str]) -> list[str]:
        """Return the `field` argument of `lines` as a list. Raise UsageError unless it can be written."""
        fields = self._validate_fields(field)
        if all(name in OFFSET_FIELDS for name in fields):
            text_fields = [name for name in self.fields if name not in OFFSET_FIELDS]
            raise UsageError(f"`field` must include one of {', '.join(text_fields)}, got {fields}.")
        return fields

    def annotate_tokens(self, block: TokenisedBlock, fields: Sequence[str]) -> dict[str, pa.Array]:
        """Return, for each of `fields`, an array with one value per token of already tokenised text."""
        edits = self._predict_edits(block, fields)
        values = {
            field: self._build_string_array(block, edits.get(field))
            for field in fields
            if field in _STRING_FIELDS
        }
        if "morphemes" in fields:
            values["morphemes"] = self._build_morpheme_array(block)
        if any(field in OFFSET_FIELDS for field in fields):
            starts, ends = compute_character_offsets(block.batch.data, block.graphemes, block.tokens)
            values |= {"starts": _to_int32_array(starts), "ends": _to_int32_array(ends)}
        return {field: values[field] for field in fields}

    def _validate_fields(self, fields: str | Sequence[str]) -> list[str]:
        """Return `fields` as a list without duplicates. Raise UsageError for one that the model lacks."""
        requested_fields = [fields] if isinstance(fields, str) else list(dict.fromkeys(fields))
        for field in requested_fields:
            if field not in self.fields:
                raise UsageError(f"This model has no field {field!r}. It has: {', '.join(self.fields)}.")
        return requested_fields

    def _annotate_text(self, text: str, field: str) -> list[Any]:
        if not isinstance(text, str):
            raise TypeError(f"Expected one text, got {type(text).__name__}. For many, use `annotate`.")
        if field in self._single_text_kernels and len(text) < BLOCK_BYTES:
            try:
                return str(self._single_text_kernels[field](text.encode(), self._protect), "utf-8").split()
            except UnicodeEncodeError:
                pass  # A lone surrogate: `annotate` raises the InputError that describes it.
        return self.annotate([text], [field])[field][0].as_py()

    def _iter_blocks(self, texts: Texts | TextBatch) -> Iterator[_InputBlock]:
        block_bytes = self._batch_config.block_bytes
        if isinstance(texts, TextBatch):
            for first_row, batch in texts.iter_blocks(block_bytes):
                yield _InputBlock(batch=batch, first_row_index=first_row)
            return
        chunk_start = 0
        for chunk in to_string_chunks(texts):
            for first_row, batch in make_text_batch(chunk).iter_blocks(block_bytes):
                null_mask = chunk.slice(first_row, len(batch.starts)).is_null() if chunk.null_count else None
                yield _InputBlock(batch=batch, first_row_index=chunk_start + first_row, null_mask=null_mask)
            chunk_start += len(chunk)

    def _tokenise(self, input_block: _InputBlock, fields: Sequence[str]) -> TokenisedBlock:
        batch = input_block.batch
        graphemes = decode_graphemes(batch.data, batch.starts, batch.ends, self._char_table)
        validate_utf8(batch, graphemes, input_block.first_row_index)
        boundary_mask, dictionary_matches = self._constraints.build_mask(batch, graphemes)
        tokens, morphemes = self._tokeniser.tokenise(
            graphemes, boundary_mask, with_morphemes="morphemes" in fields
        )
        return TokenisedBlock(
            batch=batch,
            graphemes=graphemes,
            tokens=tokens,
            morphemes=morphemes,
            dictionary_matches=dictionary_matches,
        )

    def _predict_edits(self, block: TokenisedBlock, fields: Sequence[str]) -> dict[str, TokenEdits]:
        """Return the edits for `pos` and `lemmas`, where they are among `fields`."""
        edits: dict[str, TokenEdits] = {}
        if "pos" in fields and self._pos_tagger is not None:
            edits["pos"] = self._pos_tagger.predict_tags(block.graphemes, block.tokens)
        if "lemmas" in fields and self._lemmatiser is not None:
            edits["lemmas"] = self._lemmatiser.predict_lemmas(block, edits.get("pos"))
        return edits

    def _write_strings(
        self, block: TokenisedBlock, edits: TokenEdits | None, *, as_lines: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the edited tokens as uint8 UTF-8, and their int32 (token_count + 1,) byte offsets."""
        labels, rules = (None, None) if edits is None else (edits.labels, edits.rules)
        return write_tokens(
            block.batch.data, block.graphemes, block.tokens, labels, rules, self._char_table, as_lines
        )

    def _build_string_array(self, block: TokenisedBlock, edits: TokenEdits | None) -> pa.Array:
        data, offsets = self._write_strings(block, edits, as_lines=False)
        return pa.StringArray.from_buffers(
            len(block.tokens.starts), pa.py_buffer(offsets), pa.py_buffer(data)
        )

    def _build_morpheme_array(self, block: TokenisedBlock) -> pa.Array:
        morphemes = block.morphemes
        if morphemes is None:
            raise ValueError("The field `morphemes` was requested, but block.morphemes is None.")
        list_offsets = np.append(morphemes.starts.searchsorted(block.tokens.starts), len(morphemes.starts))
        strings = self._build_string_array(dataclasses.replace(block, tokens=morphemes), edits=None)
        return pa.ListArray.from_arrays(_to_int32_array(list_offsets.astype(np.int32)), strings)


def _to_int32_array(values: np.ndarray) -> pa.Array:
    """Wrap a contiguous int32 vector. `pa.array` would be slower, as its first call imports pandas."""
    return pa.Array.from_buffers(pa.int32(), len(values), [None, pa.py_buffer(values)])
