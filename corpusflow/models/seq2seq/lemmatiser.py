"""A seq2seq model as a Lemmatiser, for tokens from any segmenter."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from corpusflow.models.edit_rules import normalise_kana
from corpusflow.models.interfaces import TokenEdits, TokenisedBlock, build_token_edits
from corpusflow.models.seq2seq.actions import DecodedToken, parse_actions
from corpusflow.models.seq2seq.examples import (
    MAX_EXAMPLE_LENGTH,
    Example,
    get_normalised_forms,
    iter_word_groups,
    make_boundary_mask,
)
from corpusflow.models.seq2seq.known_words import AMBIGUOUS, UNSEEN
from corpusflow.models.seq2seq.model import Seq2SeqModel
from corpusflow.text import char_table
from corpusflow.text.graphemes import Graphemes
from corpusflow.text.tokens import Tokens


class Seq2SeqLemmatiser:
    """Implements `interfaces.Lemmatiser`."""

    def __init__(self, model: Seq2SeqModel) -> None:
        self._model = model

    def predict_lemmas(self, block: TokenisedBlock, pos_tags: TokenEdits | None) -> TokenEdits:
        """Return edits that turn each token into its lemma. `pos_tags` is not used."""
        return build_token_edits(self.predict_changed_lemmas(block))

    def find_known_words(self, graphemes: Graphemes, tokens: Tokens) -> np.ndarray:
        """Return bool (token_count,): whether each token was in the training data."""
        return self._model.known_words.find_entries(graphemes, tokens) != UNSEEN

    def predict_changed_lemmas(self, block: TokenisedBlock, *, exhaustive: bool = False) -> dict[int, str]:
        """Return the lemmas that differ from their tokens, by token index.

        A word-level model looks up unambiguous words, and decodes only those that may be inflected. With
        `exhaustive`, it decodes every token by beam search.
        """
        model, graphemes, tokens = self._model, block.graphemes, block.tokens
        if model.transducer is None:
            return {}
        is_visible = tokens.ends - tokens.starts <= MAX_EXAMPLE_LENGTH
        if model.config.preprocess:
            is_visible &= ~np.isin(graphemes.scripts[tokens.ends - 1], (char_table.SIGN, char_table.DIGIT))

        lemmas: dict[int, str] = {}
        needs_decoding = is_visible
        if model.config.is_word_level and not exhaustive:
            entries = model.known_words.find_entries(graphemes, tokens)
            for index in np.flatnonzero(entries >= 0).tolist():
                lemmas[index] = model.known_words.lemmas[entries[index]]
            may_inflect = model.known_words.inflects[graphemes.char_ids[tokens.ends - 1]] > 0
            needs_decoding = is_visible & ((entries == AMBIGUOUS) | ((entries == UNSEEN) & may_inflect))

        inputs = list(self._iter_examples(block, is_visible, needs_decoding))
        results = model.transducer.predict_actions([example for _, example in inputs], exhaustive=exhaustive)
        for (token_indices, _), actions in zip(inputs, results, strict=True):
            for index, decoded in zip(token_indices, parse_actions(actions), strict=True):
                if decoded.is_changed:
                    lemmas[index] = _build_lemma(decoded, block, index)
        return lemmas

    def _iter_examples(
        self, block: TokenisedBlock, is_visible: np.ndarray, needs_decoding: np.ndarray
    ) -> Iterator[tuple[list[int], Example]]:
        """Yield each example after the indices of the tokens that it lemmatises.

        Args:
            block: The tokens.
            is_visible: bool (token_count,), the tokens that the model sees, if only as context.
            needs_decoding: bool (token_count,), those of them that a word-level model lemmatises.
        """
        encoder = self._model.encoder
        all_forms = get_normalised_forms(block.graphemes, block.tokens)
        visible_indices = np.flatnonzero(is_visible)
        for row_start, row_end in pairwise(visible_indices.searchsorted(block.tokens.row_offsets).tolist()):
            token_indices = visible_indices[row_start:row_end].tolist()
            forms = [all_forms[index] for index in token_indices]
            if encoder.config.is_word_level:
                for position in np.flatnonzero(needs_decoding[token_indices]).tolist():
                    yield [token_indices[position]], encoder.encode_word(forms, position)
                continue
            for group in iter_word_groups(forms):
                # A joint model reads raw text, and the mask forces it to produce these words.
                spans = ["".join(forms[group])] if encoder.config.takes_raw_text else forms[group]
                yield token_indices[group], encoder.encode_sentence(spans, make_boundary_mask(forms[group]))


def _build_lemma(decoded: DecodedToken, block: TokenisedBlock, token_index: int) -> str:
    """Build a lemma whose copied characters come from the original text, not the normalised text."""
    start, end = int(block.tokens.starts[token_index]), int(block.tokens.ends[token_index])
    byte_spans = pairwise(block.graphemes.byte_offsets[start : end + 1].tolist())
    characters = [block.batch.data[slice(*span)].tobytes().decode() for span in byte_spans]
    # The spans in `decoded` count from the start of its example.
    return normalise_kana(decoded.build_lemma([""] * decoded.start + characters))
