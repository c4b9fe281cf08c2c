"""The interfaces between a model kind and the Annotator.

A kind's loader returns Components. The Annotator calls them on one block of rows at a time, possibly from
several threads, so an implementation must not keep state between calls.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from corpusflow.models.edit_rules import WHOLE_WORD, EditRules, build_edit_rules
from corpusflow.models.labeller.classifier import Labels
from corpusflow.text.batch import TextBatch
from corpusflow.text.dictionary import DictionaryMatches
from corpusflow.text.graphemes import Graphemes
from corpusflow.text.tokens import Tokens


@dataclass(frozen=True)
class TokenisedBlock:
    """A block of rows with its tokens.

    Attributes:
        batch: The UTF-8 text.
        graphemes: Its grapheme clusters.
        tokens: The tokens, as spans of `graphemes`.
        morphemes: The morphemes inside the tokens, if they were requested.
        dictionary_matches: Where the words of the user's dictionary occur, if there is one.
    """

    batch: TextBatch
    graphemes: Graphemes
    tokens: Tokens
    morphemes: Tokens | None = None
    dictionary_matches: DictionaryMatches | None = None


@dataclass(frozen=True, kw_only=True)
class TokenEdits:
    """A string for each token of a block (its lemma or POS tag), with no Python object per token.

    Attributes:
        labels: Token `labels.tokens[i]` is rewritten by rule `labels.labels[i]`. A token that is not listed
            is unchanged.
        rules: The edit rules that `labels` indexes.
    """

    labels: Labels
    rules: EditRules


def build_token_edits(replacements: Mapping[int, str]) -> TokenEdits:
    """Build the edits that replace whole tokens. `replacements` maps a token index to its new string."""
    token_indices = sorted(replacements)
    # The last rule is unused. It is there because a rule table cannot be empty.
    strings = [*(replacements[index] for index in token_indices), ""]
    return TokenEdits(
        labels=Labels(np.array(token_indices, np.uint32), np.arange(len(token_indices), dtype=np.uint32)),
        rules=build_edit_rules([WHOLE_WORD] * len(strings), strings),
    )


class Segmenter(Protocol):
    """Predicts boundaries in a sequence of graphemes."""

    def predict_boundaries(self, graphemes: Graphemes, boundary_mask: np.ndarray, /) -> np.ndarray:
        """Decide for each grapheme whether a boundary precedes it.

        Args:
            graphemes: The rows to segment.
            boundary_mask: int8 (grapheme_count,). SPLIT forces a boundary, JOIN forbids one.

        Returns:
            uint8 (grapheme_count,), 1 where a boundary precedes the grapheme.
        """


class Tokeniser(Protocol):
    """Splits rows into tokens, and possibly tokens into morphemes."""

    def tokenise(
        self, graphemes: Graphemes, boundary_mask: np.ndarray, *, with_morphemes: bool
    ) -> tuple[Tokens, Tokens | None]:
        """Return the tokens and the morphemes inside them.

        Args:
            graphemes: The rows to tokenise.
            boundary_mask: int8 (grapheme_count,). The tokens must obey it.
            with_morphemes: Whether the caller needs the morphemes. If not, they may be None.
        """


class PosTagger(Protocol):
    """Predicts part-of-speech tags."""

    def predict_tags(self, graphemes: Graphemes, tokens: Tokens, /) -> TokenEdits:
        """Return edits that replace every token with its tag."""


class Lemmatiser(Protocol):
    """Predicts lemmas. Every lemma that an Annotator returns comes through this interface."""

    def predict_lemmas(self, block: TokenisedBlock, pos_tags: TokenEdits | None, /) -> TokenEdits:
        """Return edits that turn each token of `block` into its lemma.

        Args:
            block: The tokens in their context.
            pos_tags: The PosTagger's output for `block`, if the caller has it. A lemmatiser that shares
                the tagger's classifier reuses it. It must not change the lemmas.
        """

    def find_known_words(self, graphemes: Graphemes, tokens: Tokens, /) -> np.ndarray:
        """Return bool (token_count,): whether each token is in the lexicon, so its lemma is not a guess."""


# Takes the UTF-8 of one text and `protect`. Returns a buffer of bytes: the UTF-8 of one field's values,
# separated by white space.
SingleTextKernel = Callable[[bytes, bool], Any]


@dataclass(frozen=True, kw_only=True)
class Components:
    """The working parts of a loaded model.

    Attributes:
        tokeniser: The source of `tokens`, `morphemes`, `starts` and `ends`.
        lemmatiser: The source of `lemmas`, if the model has that field.
        pos_tagger: The source of `pos`, if the model has that field.
        single_text_kernels: Optional fast paths for one short text, by field. They must agree with the
            other components. They are not used with a dictionary or patterns.
    """

    tokeniser: Tokeniser
    lemmatiser: Lemmatiser | None = None
    pos_tagger: PosTagger | None = None
    single_text_kernels: Mapping[str, SingleTextKernel] = field(default_factory=dict)
