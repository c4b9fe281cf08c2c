"""Rows of UTF-8 text as spans of one buffer, made from Arrow arrays without a copy."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from corpusflow.errors import InputError

Texts: TypeAlias = Iterable[str | None] | pa.Array | pa.ChunkedArray

MAX_ROW_BYTES = 256 << 20
"""Keeps every offset, in a text and in the output that is made from it, within 32 bits."""

# What a row adds to the size of its block, so that a block of empty rows is bounded too.
_ROW_OVERHEAD_BYTES = 8


class TextBatch(NamedTuple):
    """Rows of text. Row r is `data[starts[r]:ends[r]]`, and the bytes between two rows are ignored."""

    data: np.ndarray  # uint8 (byte_count,), read-only
    starts: np.ndarray  # int64 (row_count,), ascending
    ends: np.ndarray  # int64 (row_count,)

    def iter_blocks(self, block_bytes: int) -> Iterator[tuple[int, "TextBatch"]]:
        """Yield runs of whole rows of about `block_bytes`, each with the index of its first row.

        Raises:
            InputError: A row is longer than `MAX_ROW_BYTES`.
        """
        cumulative_sizes = self.ends + _ROW_OVERHEAD_BYTES * np.arange(len(self.ends))
        first_row = 0
        while first_row < len(cumulative_sizes):
            base = self.starts[first_row]
            size_limit = base + _ROW_OVERHEAD_BYTES * first_row + block_bytes
            end_row = max(first_row + 1, int(cumulative_sizes.searchsorted(size_limit)))
            starts, ends = self.starts[first_row:end_row] - base, self.ends[first_row:end_row] - base
            if ends[-1] > MAX_ROW_BYTES:
                raise InputError(f"A text of {ends[-1]:,} bytes is over the limit of {MAX_ROW_BYTES:,}.")
            yield first_row, TextBatch(self.data[base : base + ends[-1]], starts, ends)
            first_row = end_row


def to_string_chunks(texts: Texts) -> list[pa.Array]:
    """Convert `texts` to Arrow arrays of type `string` or `large_string`.

    Raises:
        TypeError: `texts` is not an ordered, one-dimensional collection of strings.
        InputError: A text holds a lone surrogate.
    """
    if not isinstance(texts, pa.Array | pa.ChunkedArray):
        _require_sequence(texts)
        try:
            texts = pa.array(texts, pa.large_string(), from_pandas=True)
        except UnicodeEncodeError as error:
            raise InputError(f"A text holds a lone surrogate, at character {error.start}.") from None
    value_type = texts.type.value_type if pa.types.is_dictionary(texts.type) else texts.type
    if value_type not in (pa.string(), pa.large_string(), pa.string_view(), pa.null()):
        raise TypeError(f"Expected texts, not an array of {texts.type}.")
    if texts.type != pa.string():
        texts = texts.cast(pa.large_string())
    return texts.chunks if isinstance(texts, pa.ChunkedArray) else [texts]


def _require_sequence(texts: object) -> None:
    """Reject what iterates over strings that are not its rows in order: characters, keys or column names."""
    type_name = type(texts).__name__
    if isinstance(texts, str | bytes):
        raise TypeError("Expected a list of texts, not one text.")
    # Tables of Arrow, pandas, Polars and `datasets` share no base class, but all have a 2-D shape.
    if isinstance(texts, Mapping) or len(getattr(texts, "shape", ())) > 1:
        raise TypeError(f"Expected a list of texts, not a {type_name}. Pass one of its columns.")
    if isinstance(texts, set | frozenset):
        raise TypeError(f"Expected a list of texts, not a {type_name}, whose items have no order.")


def make_text_batch(strings: pa.Array) -> TextBatch:
    """Wrap the buffers of a `string` or `large_string` array. A null row becomes an empty one."""
    if strings.null_count:
        strings = strings.fill_null("")  # Arrow allows any bytes under a null.
    _, offset_buffer, data_buffer = strings.buffers()
    offset_type = np.int32 if strings.type == pa.string() else np.int64
    offsets = np.frombuffer(offset_buffer if len(strings) else bytes(8), offset_type)
    offsets = offsets[strings.offset : strings.offset + len(strings) + 1].astype(np.int64)
    data = np.frombuffer(data_buffer or b"", np.uint8)
    data.flags.writeable = False  # numba compiles a kernel again for each array type.
    return TextBatch(data, offsets[:-1], offsets[1:])
