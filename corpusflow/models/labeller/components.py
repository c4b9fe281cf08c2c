"""Adapt the labeller to the Lemmatiser and PosTagger interfaces.

One label stands for both a POS tag and a lemma rule, so one prediction serves both fields.
"""

from dataclasses import dataclass

import numpy as np

from corpusflow.models.bundle import Bundle
from corpusflow.models.interfaces import Components, TokenEdits, TokenisedBlock, Tokeniser
from corpusflow.models.labeller.classifier import find_known_words
from corpusflow.models.labeller.loader import Labeller, load_labeller
from corpusflow.text.graphemes import Graphemes
from corpusflow.text.tokens import Tokens


@dataclass(frozen=True)
class LabellerAdapter:
    """The labeller as a Lemmatiser and a PosTagger."""

    labeller: Labeller

    def predict_tags(self, graphemes: Graphemes, tokens: Tokens) -> TokenEdits:
        """Label every token, and pair the labels with the rules that write POS tags."""
        labels = self.labeller.predict(graphemes, tokens, False)
        return TokenEdits(labels=labels, rules=self.labeller.rules["pos"])

    def predict_lemmas(self, block: TokenisedBlock, pos_tags: TokenEdits | None) -> TokenEdits:
        """Reuse the labels of `pos_tags` if they are this labeller's; else label the tokens that inflect."""
        if pos_tags is not None and pos_tags.rules is self.labeller.rules.get("pos"):
            labels = pos_tags.labels
        else:
            labels = self.labeller.predict(block.graphemes, block.tokens, True)
        return TokenEdits(labels=labels, rules=self.labeller.rules["lemmas"])

    def find_known_words(self, graphemes: Graphemes, tokens: Tokens) -> np.ndarray:
        """Return bool (token_count,): whether each token is in the labeller's lexicon."""
        return find_known_words(self.labeller.tables, graphemes, tokens)


def load_labeller_adapter(bundle: Bundle, device: str) -> LabellerAdapter | None:
    """Load the bundle's labeller on `device`, or return None if the bundle has none."""
    if "labeller" not in bundle.sections:
        return None
    return LabellerAdapter(load_labeller(bundle, device))


def build_components(tokeniser: Tokeniser, adapter: LabellerAdapter | None) -> Components:
    """Combine a tokeniser with a labeller, which provides those fields that it has rules for."""
    fields = adapter.labeller.rules.keys() if adapter else ()
    return Components(
        tokeniser=tokeniser,
        lemmatiser=adapter if "lemmas" in fields else None,
        pos_tagger=adapter if "pos" in fields else None,
    )
