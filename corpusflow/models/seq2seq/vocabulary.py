"""Convert examples and actions to the integer ids that the network uses."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from corpusflow.models.seq2seq.actions import REQUIRED_ACTIONS, get_cursor_advance, get_inserted_text
from corpusflow.models.seq2seq.examples import SPECIAL_SYMBOLS, Example
from corpusflow.text import char_table
from corpusflow.text.mask import SPLIT

PADDING_ID = 0
UNKNOWN_ID = 1
FIRST_SYMBOL_ID = 2
# A bigram's key is `first_id << BIGRAM_SHIFT | second_id`.
BIGRAM_SHIFT = 32
CHAR_ID_COUNT = 1 << 16

# A symbol's type is the script of its last character or, for a Hangul syllable, its final consonant.
_SCRIPT_COUNT = 8
_FINAL_CONSONANT_COUNT = 28
_HANGUL_SYLLABLES = slice(0xAC00, 0xD7A4)
TYPE_COUNT = _SCRIPT_COUNT + _FINAL_CONSONANT_COUNT


class InputBatch(NamedTuple):
    """Examples as padded int32 arrays.

    The last three have a column for each character, one before the text, and at least one after it.

    Attributes:
        symbol_ids: (example_count, symbol_count).
        type_ids: (example_count, symbol_count), 0 for a special symbol.
        character_ids: (example_count, character_count + 2), each character's id as a symbol.
        symbol_indices: (example_count, character_count + 2), as in Example.
        boundary_mask: (example_count, character_count + 2), as in Example.
    """

    symbol_ids: np.ndarray
    type_ids: np.ndarray
    character_ids: np.ndarray
    symbol_indices: np.ndarray
    boundary_mask: np.ndarray

    def select_rows(self, rows: np.ndarray) -> "InputBatch":
        """Return the examples at the integer indices `rows`, without the padding that none of them needs."""
        symbol_count = (self.symbol_ids[rows] != PADDING_ID).sum(axis=1).max()
        column_count = (self.character_ids[rows] != PADDING_ID).sum(axis=1).max() + 2
        return InputBatch(
            symbol_ids=self.symbol_ids[rows, :symbol_count],
            type_ids=self.type_ids[rows, :symbol_count],
            character_ids=self.character_ids[rows, :column_count],
            symbol_indices=self.symbol_indices[rows, :column_count],
            boundary_mask=self.boundary_mask[rows, :column_count],
        )


class Seq2SeqVocabulary:
    """The symbols and actions of one model.

    Attributes:
        symbols: The input symbols, whose ids start at FIRST_SYMBOL_ID.
        actions: The actions, by id.
        bigram_keys: int64 (bigram_count,), sorted.
        cursor_advances: int64 (action_count,), the number of characters that each action consumes.
        is_insertion: bool (action_count,).
    """

    def __init__(self, settings: Mapping[str, Any]) -> None:
        """Read the lists `symbols`, `bigrams` and `actions` of a bundle's settings."""
        self.symbols = list(settings["symbols"])
        self.actions = list(settings["actions"])
        if (first_actions := self.actions[: len(REQUIRED_ACTIONS)]) != REQUIRED_ACTIONS:
            raise ValueError(f"settings.actions must start with {REQUIRED_ACTIONS}, got {first_actions}")
        self._symbol_ids = {symbol: index for index, symbol in enumerate(self.symbols, FIRST_SYMBOL_ID)}
        self._action_ids = {action: index for index, action in enumerate(self.actions)}
        bigram_keys = [
            self._symbol_ids[first] << BIGRAM_SHIFT | self._symbol_ids[second]
            for first, second in settings["bigrams"]
        ]
        self.bigram_keys = np.array(sorted(bigram_keys), np.int64)
        self.cursor_advances = np.array([get_cursor_advance(action) for action in self.actions])
        self.is_insertion = np.array([bool(get_inserted_text(action)) for action in self.actions])
        self._type_table = _build_type_table()

    def encode_examples(self, examples: Sequence[Example]) -> InputBatch:
        """Return the network's input for one or more examples."""
        last_char_ids = [
            [0 if symbol in SPECIAL_SYMBOLS else ord(symbol[-1]) for symbol in example.symbols]
            for example in examples
        ]
        symbol_indices = (example.symbol_indices for example in examples)
        return InputBatch(
            symbol_ids=pad_rows([self._encode_symbols(example.symbols) for example in examples]),
            type_ids=self._type_table[pad_rows(last_char_ids)],
            character_ids=pad_rows(
                [(PADDING_ID, *self._encode_symbols(example.text), PADDING_ID) for example in examples]
            ),
            symbol_indices=pad_rows([(row[0] - 1, *row, row[-1] + 1) for row in symbol_indices]),
            boundary_mask=pad_rows([(SPLIT, *example.boundary_mask, SPLIT) for example in examples], SPLIT),
        )

    def encode_actions(self, actions: Sequence[str]) -> list[int]:
        """Return the id of each action."""
        return [self._action_ids[action] for action in actions]

    def _encode_symbols(self, symbols: Sequence[str]) -> list[int]:
        return [self._symbol_ids.get(symbol, UNKNOWN_ID) for symbol in symbols]


def pad_rows(rows: Sequence[Sequence[int]], fill_value: int = PADDING_ID) -> np.ndarray:
    """Return int32 (row_count, max_length): `rows`, each followed by `fill_value`."""
    lengths = np.array([len(row) for row in rows])
    table = np.full((len(rows), lengths.max()), fill_value, np.int32)
    table[np.arange(table.shape[1]) < lengths[:, None]] = np.fromiter(chain.from_iterable(rows), np.int32)
    return table


def _build_type_table() -> np.ndarray:
    """Return int32 (CHAR_ID_COUNT,), the type of each character id."""
    entries = char_table.load_char_table()[:CHAR_ID_COUNT]
    types = ((entries >> char_table.SCRIPT_SHIFT) & (_SCRIPT_COUNT - 1)).astype(np.int32)
    syllable_indices = np.arange(_HANGUL_SYLLABLES.stop - _HANGUL_SYLLABLES.start)
    types[_HANGUL_SYLLABLES] = _SCRIPT_COUNT + syllable_indices % _FINAL_CONSONANT_COUNT
    types[0] = char_table.BLANK
    return types
