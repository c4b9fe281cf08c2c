"""A seq2seq model that takes raw text, as a Segmenter."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from corpusflow.models.seq2seq.actions import parse_actions
from corpusflow.models.seq2seq.examples import (
    MAX_EXAMPLE_LENGTH,
    Example,
    ExampleEncoder,
    get_normalised_text,
)
from corpusflow.models.seq2seq.transducer import Transducer
from corpusflow.text import char_table
from corpusflow.text.graphemes import ROW_PADDING, Graphemes
from corpusflow.text.mask import FREE, JOIN, SPLIT


class Seq2SeqSegmenter:
    """Implements `interfaces.Segmenter`."""

    def __init__(self, encoder: ExampleEncoder, transducer: Transducer) -> None:
        self._encoder = encoder
        self._transducer = transducer

    def predict_boundaries(self, graphemes: Graphemes, boundary_mask: np.ndarray) -> np.ndarray:
        """Return uint8 (grapheme_count,), 1 at each boundary. `boundary_mask` is int8 of the same shape."""
        if self._encoder.config.preprocess:
            boundary_mask = _isolate_signs_and_numbers(graphemes, boundary_mask)
        is_boundary = boundary_mask == SPLIT
        inputs = list(self._iter_examples(graphemes, boundary_mask))
        results = self._transducer.predict_actions([example for _, example in inputs])
        for (grapheme_indices, _), actions in zip(inputs, results, strict=True):
            is_boundary[grapheme_indices[[token.start for token in parse_actions(actions)]]] = True
        return (is_boundary & (boundary_mask != JOIN)).astype(np.uint8)

    def _iter_examples(
        self, graphemes: Graphemes, boundary_mask: np.ndarray
    ) -> Iterator[tuple[np.ndarray, Example]]:
        """Yield each example after int64 (character_count,), the indices of its graphemes."""
        text, scripts = get_normalised_text(graphemes), graphemes.scripts
        ranks = _rank_split_positions(scripts, boundary_mask)
        for row_start, padded_end in pairwise(graphemes.row_offsets.tolist()):
            for window in _iter_windows(row_start, padded_end - ROW_PADDING, ranks):
                indices = window.start + np.flatnonzero(scripts[window] != char_table.BLANK)
                if len(indices):
                    spans = [span for span in text[window].split(chr(char_table.SPACE)) if span]
                    yield indices, self._encoder.encode_sentence(spans, boundary_mask[indices].tolist())


def _rank_split_positions(scripts: np.ndarray, boundary_mask: np.ndarray) -> np.ndarray:
    """Return int64 (grapheme_count,): from 0 to 5, how likely a word is to start at each grapheme."""
    previous_scripts = np.roll(scripts, 1)
    is_script_change = scripts != previous_scripts
    ranked_conditions = [
        (5, boundary_mask == SPLIT),
        (0, boundary_mask == JOIN),
        (4, is_script_change & (previous_scripts == char_table.SIGN)),
        (3, is_script_change & (previous_scripts == char_table.HIRAGANA)),
        (2, is_script_change),
    ]
    ranks, conditions = zip(*ranked_conditions, strict=True)
    return np.select(conditions, ranks, default=1)


def _iter_windows(start: int, row_end: int, ranks: np.ndarray) -> Iterator[slice]:
    """Split a long row at the last position of the highest rank in the second half of each window."""
    while start < row_end:
        end = start + MAX_EXAMPLE_LENGTH
        if end < row_end:
            end -= int(ranks[end : end - MAX_EXAMPLE_LENGTH // 2 : -1].argmax())
        yield slice(start, min(end, row_end))
        start = end


def _isolate_signs_and_numbers(graphemes: Graphemes, boundary_mask: np.ndarray) -> np.ndarray:
    """Return a mask in which each sign and number is a token, for a model that was trained without them."""
    is_sign = graphemes.scripts == char_table.SIGN
    is_digit = graphemes.scripts == char_table.DIGIT
    is_edge = is_sign | np.roll(is_sign, 1) | (is_digit != np.roll(is_digit, 1))
    conditions = [boundary_mask != FREE, is_edge, is_digit]
    return np.select(conditions, [boundary_mask, SPLIT, JOIN], default=FREE).astype(np.int8)
