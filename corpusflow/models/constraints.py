"""Apply the user's options, which take precedence over the model: `protect`, patterns and a dictionary."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numba import uint64

from corpusflow.jit.decorators import kernel
from corpusflow.models.edit_rules import (
    WHOLE_WORD,
    EditRules,
    build_edit_rules,
    concat_edit_rules,
    normalise_kana,
)
from corpusflow.models.interfaces import Lemmatiser, TokenEdits, TokenisedBlock
from corpusflow.models.labeller.classifier import Labels
from corpusflow.text.batch import TextBatch
from corpusflow.text.dictionary import (
    DictionaryEntry,
    DictionaryMatches,
    align_entries,
    apply_dictionary,
    build_trie,
)
from corpusflow.text.graphemes import Graphemes
from corpusflow.text.mask import build_boundary_mask
from corpusflow.text.patterns import apply_patterns, compile_patterns
from corpusflow.text.pretokenise import free_syllable_spaces
from corpusflow.text.tokens import Tokens

_END_OF_BLOCK = 1 << 32  # Greater than any grapheme index, since those are uint32.


@dataclass(frozen=True, kw_only=True)
class ConstraintOptions:
    """The user's constraints on the output.

    Attributes:
        protect: Keep URLs, e-mail addresses, numbers and runs of Latin letters whole.
        entries: The user's dictionary.
        patterns: Regular expressions whose matches are each one token.
    """

    protect: bool = True
    entries: Sequence[DictionaryEntry] = ()
    patterns: Sequence[str] = ()


class Constraints:
    """ConstraintOptions compiled for one model.

    Attributes:
        lemmatiser: The model's lemmatiser, wrapped so that the dictionary's lemmas take precedence.
    """

    def __init__(
        self,
        options: ConstraintOptions,
        *,
        allows_spaces_in_tokens: bool,
        lemmatiser: Lemmatiser | None = None,
    ) -> None:
        self._protect = options.protect
        self._allows_spaces_in_tokens = allows_spaces_in_tokens
        self._patterns = compile_patterns(options.patterns)
        self._trie = None
        self.lemmatiser = lemmatiser
        if options.entries:
            words = align_entries(options.entries)
            self._trie = build_trie(words)
            if lemmatiser is not None:
                self.lemmatiser = DictionaryLemmatiser(
                    lemmatiser,
                    lemmas=[lemma for entry in options.entries for lemma in entry.lemmas],
                    is_known=lemmatiser.find_known_words(words.graphemes, words.tokens),
                )

    def build_mask(
        self, batch: TextBatch, graphemes: Graphemes
    ) -> tuple[np.ndarray, DictionaryMatches | None]:
        """Build the boundary mask. The dictionary overrides patterns, which override `protect`.

        Returns:
            The mask, int8 (grapheme_count,) of SPLIT, JOIN or FREE; and the dictionary's matches, or None
            if there is no dictionary.
        """
        boundary_mask = build_boundary_mask(graphemes, self._protect)
        if self._allows_spaces_in_tokens:
            free_syllable_spaces(batch.data, graphemes, boundary_mask)
        if self._patterns:
            apply_patterns(self._patterns, batch, graphemes, boundary_mask)
        if self._trie is None:
            return boundary_mask, None
        return boundary_mask, apply_dictionary(self._trie, graphemes, boundary_mask)


class DictionaryLemmatiser:
    """A Lemmatiser that overrides another one's lemmas where the user's dictionary matches.

    A dictionary token with no lemma keeps the model's lemma if the model knows the word. Otherwise it is its
    own lemma, because a guess would invent a word.
    """

    def __init__(self, model_lemmatiser: Lemmatiser, *, lemmas: Sequence[str], is_known: np.ndarray) -> None:
        """Compile one edit rule for each dictionary token.

        Args:
            model_lemmatiser: The source of all other lemmas.
            lemmas: The lemma of each token of each entry, in order; "" where the dictionary gives none.
            is_known: bool (len(lemmas),), whether `model_lemmatiser` knows each of those tokens.
        """
        self._model_lemmatiser = model_lemmatiser
        self._dictionary_rules = build_edit_rules(
            [WHOLE_WORD if lemma else 0 for lemma in lemmas], [normalise_kana(lemma) for lemma in lemmas]
        )
        has_lemma = np.array([lemma != "" for lemma in lemmas])
        self._overrides_model = has_lemma | np.logical_not(is_known)
        self._rule_cache: tuple[EditRules, EditRules] | None = None

    def predict_lemmas(self, block: TokenisedBlock, pos_tags: TokenEdits | None) -> TokenEdits:
        """Return the model's edits, with the dictionary's in their place at `block.dictionary_matches`."""
        edits = self._model_lemmatiser.predict_lemmas(block, pos_tags)
        if block.dictionary_matches is None:
            return edits
        labels = _merge_dictionary_labels(
            edits.labels, block.tokens, block.dictionary_matches, self._overrides_model, edits.rules.size
        )
        return TokenEdits(labels=labels, rules=self._append_dictionary_rules(edits.rules))

    def find_known_words(self, graphemes: Graphemes, tokens: Tokens) -> np.ndarray:
        """Return bool (token_count,): whether each token is in the model's own lexicon."""
        return self._model_lemmatiser.find_known_words(graphemes, tokens)

    def _append_dictionary_rules(self, model_rules: EditRules) -> EditRules:
        # Most lemmatisers return the same table for every block, and copying a large dictionary's rules
        # would cost more than the block does. The cache is replaced as one tuple, so threads need no lock.
        cache = self._rule_cache
        if cache is None or cache[0] is not model_rules:
            cache = self._rule_cache = (model_rules, concat_edit_rules(model_rules, self._dictionary_rules))
        return cache[1]


@kernel
def _merge_dictionary_labels(
    model_labels: Labels,
    tokens: Tokens,
    matches: DictionaryMatches,
    overrides_model: np.ndarray,
    first_dictionary_rule: int,
) -> Labels:
    """Merge the dictionary's rules into the model's labels, in one pass as both are in text order.

    Args:
        model_labels: The model's rule index for some of `tokens`.
        tokens: The tokens of the block.
        matches: The start of each dictionary token in the block, and its index in the dictionary.
        overrides_model: bool (dictionary_token_count,), whether the token's rule replaces the model's.
        first_dictionary_rule: Dictionary token i has rule `first_dictionary_rule + i`.
    """
    capacity = len(model_labels.tokens) + len(matches.starts)
    token_indices, rule_indices = np.empty(capacity, np.uint32), np.empty(capacity, np.uint32)
    label_index = merged_count = token = 0
    # One more iteration than there are matches, to copy the labels that follow the last match.
    for match in range(len(matches.starts) + 1):
        start = matches.starts[uint64(match)] if match < len(matches.starts) else _END_OF_BLOCK
        while token < len(tokens.starts) and tokens.starts[uint64(token)] < start:
            token += 1
        while label_index < len(model_labels.tokens) and model_labels.tokens[uint64(label_index)] < token:
            token_indices[uint64(merged_count)] = model_labels.tokens[uint64(label_index)]
            rule_indices[uint64(merged_count)] = model_labels.labels[uint64(label_index)]
            label_index += 1
            merged_count += 1
        if token < len(tokens.starts) and tokens.starts[uint64(token)] == start:
            dictionary_token = matches.token_indices[match]
            if overrides_model[dictionary_token]:
                token_indices[merged_count] = token
                rule_indices[merged_count] = first_dictionary_rule + dictionary_token
                merged_count += 1
                if label_index < len(model_labels.tokens) and model_labels.tokens[label_index] == token:
                    label_index += 1
    return Labels(token_indices[:merged_count], rule_indices[:merged_count])
