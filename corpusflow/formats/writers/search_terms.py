"""Turn words into the terms of a search index. Documents and queries go through the same code."""

import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import regex

from corpusflow.formats.arrow_utils import ArrowColumn, combine_chunks, flatten_inner_lists, get_list_lengths
from corpusflow.formats.writers.base import SearchOptions
from corpusflow.formats.writers.token_join import TokenColumn, join_tokens, map_vocabulary

_LETTER_OR_DIGIT = regex.compile(r"[\p{L}\p{N}]")
# Kana and kanji that no folding changes. Most distinct words contain nothing else, and need no Python call.
_FOLDING_INVARIANT_WORD = "^[\u3041-\u3096\u30a1-\u30fa\u30fc\u4e00-\u9fef]+$"


class TermFilter:
    """Folds words, and drops stop words, symbols and excluded parts of speech."""

    def __init__(self, options: SearchOptions):
        self._options = options
        self._stop_words = pa.array([self._fold_word(word) for word in options.stop_words], pa.string())

    def extract_terms(
        self, words: ArrowColumn, pos: ArrowColumn | None = None, min_morpheme_count: int = 1
    ) -> pa.Array:
        """Return string (row_count,): each row's terms, separated by spaces.

        Args:
            words: list<string> (row_count,), or list<list<string>> for the morphemes of each word.
            pos: list<string> (row_count,), the part of speech of each word, which its morphemes inherit.
                Required only if the options have `allowed_pos`.
            min_morpheme_count: A word with fewer morphemes gives no term.
        """
        words = combine_chunks(words)
        if self._options.allowed_pos is None:
            is_included = np.ones(len(words.flatten()), bool)
        else:
            allowed_pos = pa.array(self._options.allowed_pos, pa.string())
            is_included = pc.is_in(combine_chunks(pos).flatten(), allowed_pos).to_numpy(zero_copy_only=False)
        if pa.types.is_list(words.type.value_type):
            morpheme_counts = get_list_lengths(words.flatten())
            is_included = np.repeat(is_included & (morpheme_counts >= min_morpheme_count), morpheme_counts)
            words = flatten_inner_lists(words)
        terms = map_vocabulary(words, self._convert_vocabulary)
        # A dropped word points at an extra null entry, which `join_tokens` omits.
        null_index = np.int32(len(terms.vocabulary))
        included_terms = TokenColumn(
            vocabulary=pa.concat_arrays([terms.vocabulary, pa.nulls(1, pa.string())]),
            indices=np.where(is_included, terms.indices, null_index),
        )
        return join_tokens(words, [included_terms])

    def _convert_vocabulary(self, words: pa.Array) -> pa.Array:
        """Return the term of each word in a string array, or null if it has none."""
        needs_folding = pc.invert(pc.match_substring_regex(words, _FOLDING_INVARIANT_WORD))
        folded = pa.array(map(self._convert_word, words.filter(needs_folding).to_pylist()), pa.string())
        terms = pc.replace_with_mask(words, needs_folding, folded)
        return pc.if_else(pc.is_in(terms, self._stop_words), None, terms)

    def _convert_word(self, word: str) -> str | None:
        term = self._fold_word(word)
        if term and (self._options.keep_symbols or _LETTER_OR_DIGIT.search(term)):
            return term
        return None

    def _fold_word(self, word: str) -> str:
        if self._options.fold_width:
            word = unicodedata.normalize("NFKC", word)
        if self._options.fold_case:
            word = word.casefold()
        return "_".join(word.split())  # A search engine would split the term at a space.
