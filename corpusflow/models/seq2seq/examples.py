"""Turn words and sentences into the encoder's input symbols.

Every string here is normalised text: one character for each grapheme, namely its `char_ids` entry.
"""

import functools
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from corpusflow.formats.bpe import SUBWORD_SEPARATOR, BpeEncoder
from corpusflow.models.seq2seq.actions import BOUNDARY, END
from corpusflow.models.seq2seq.config import Seq2SeqConfig
from corpusflow.text.graphemes import Graphemes
from corpusflow.text.mask import FREE, JOIN, SPLIT
from corpusflow.text.tokens import Tokens

START = "<w>"
LEFT_CONTEXT_END = "<lc>"
RIGHT_CONTEXT_START = "<rc>"
SPECIAL_SYMBOLS = (START, END, BOUNDARY, LEFT_CONTEXT_END, RIGHT_CONTEXT_START)

# In characters. A longer sentence is decoded in parts, and a longer word is its own lemma.
MAX_EXAMPLE_LENGTH = 150


class Example(NamedTuple):
    """One input of the network. It is hashable, so that duplicates are decoded once.

    Attributes:
        symbols: What the encoder reads.
        text: What the cursor moves through.
        symbol_indices: For each character of `text`, the index of the symbol that contains it.
        boundary_mask: For each character of `text`, the mask value of the position before it.
    """

    symbols: tuple[str, ...]
    text: str
    symbol_indices: tuple[int, ...]
    boundary_mask: tuple[int, ...]


def get_normalised_text(graphemes: Graphemes) -> str:
    """Return a string with one character for each grapheme, row padding included."""
    return graphemes.char_ids.astype("<u4").tobytes().decode("utf-32-le", "surrogatepass")


def get_normalised_forms(graphemes: Graphemes, tokens: Tokens) -> list[str]:
    """Return the normalised text of each token."""
    text = get_normalised_text(graphemes)
    return [text[start:end] for start, end in zip(tokens.starts.tolist(), tokens.ends.tolist(), strict=True)]


def iter_word_groups(forms: Sequence[str]) -> Iterator[slice]:
    """Partition `forms` into runs of at most MAX_EXAMPLE_LENGTH characters, or of one longer word."""
    start = group_length = 0
    for index, form in enumerate(forms):
        if index > start and group_length + len(form) > MAX_EXAMPLE_LENGTH:
            yield slice(start, index)
            start, group_length = index, 0
        group_length += len(form)
    if forms:
        yield slice(start, len(forms))


def make_boundary_mask(spans: Sequence[str], inside: int = JOIN) -> tuple[int, ...]:
    """Return the mask that has SPLIT before each of `spans`, and `inside` before its other characters."""
    return tuple(value for span in spans for value in (SPLIT, *[inside] * (len(span) - 1)))


class ExampleEncoder:
    """Builds the examples of one variant.

    Attributes:
        config: The variant.
        split_subwords: Splits a string into BPE subwords or, if there are no codes, into characters.
    """

    def __init__(self, config: Seq2SeqConfig, bpe_codes: str = "") -> None:
        self.config = config
        self.split_subwords = functools.lru_cache(1 << 16)(self._split_subwords)
        self._bpe = BpeEncoder(bpe_codes.encode(), "the model's BPE codes") if bpe_codes else None

    def encode_word(self, forms: Sequence[str], index: int) -> Example:
        """Encode `forms[index]` in its context, as `<w> left <lc> w o r d <rc> right </w>`."""
        size, form = self.config.context, forms[index]
        left = self._encode_context(forms[max(index - size, 0) : index])[-size:]
        right = self._encode_context(forms[index + 1 : index + 1 + size])[:size]
        prefix = (START, *left, LEFT_CONTEXT_END)
        return Example(
            symbols=(*prefix, *form, RIGHT_CONTEXT_START, *right, END),
            text=form,
            symbol_indices=tuple(range(len(prefix), len(prefix) + len(form))),
            boundary_mask=make_boundary_mask([form]),
        )

    def encode_sentence(self, spans: Sequence[str], boundary_mask: Sequence[int] | None = None) -> Example:
        """Encode a sentence as `<w> o n e <s> t w o </w>`.

        Args:
            spans: Its words or, for a task on raw text, the text between its spaces.
            boundary_mask: A value for each character. By default words are fixed, and raw text is free.
        """
        symbols = [START]
        symbol_indices: list[int] = []
        for span in spans:
            for subword in self.split_subwords(span):
                symbol_indices += [len(symbols)] * len(subword)
                symbols.append(subword)
            symbols.append(BOUNDARY)
        if boundary_mask is None:
            boundary_mask = make_boundary_mask(spans, FREE if self.config.takes_raw_text else JOIN)
        return Example(
            symbols=(*symbols[:-1], END),
            text="".join(spans),
            symbol_indices=tuple(symbol_indices),
            boundary_mask=(SPLIT, *boundary_mask[1:]),
        )

    def _encode_context(self, forms: Sequence[str]) -> list[str]:
        if self.config.symbols == "worpheme":
            return list(forms)
        return [symbol for form in forms for symbol in (BOUNDARY, *self.split_subwords(form))][1:]

    def _split_subwords(self, text: str) -> Sequence[str]:
        if self._bpe is None:
            return text
        # The BPE encoder takes neither surrogates nor spaces. Replacing each by "?" keeps the offsets.
        encodable = text.encode(errors="replace").decode().replace(" ", "?")
        subwords = self._bpe.split_words(pa.array([encodable]))[0].as_py().split(f"{SUBWORD_SEPARATOR} ")
        return [text[start:end] for start, end in pairwise(accumulate(map(len, subwords), initial=0))]


def compute_context_lengths(examples: Sequence[Example]) -> list[float]:
    """Return the mean numbers of left and right context symbols in the results of `encode_word`."""
    special_symbols_per_side = 2
    sides = [
        (example.symbol_indices[0], len(example.symbols) - example.symbol_indices[-1] - 1)
        for example in examples
    ]
    return (np.array(sides) - special_symbols_per_side).mean(axis=0).tolist()
