"""Rule-based boundaries for languages that are written with spaces."""

import numpy as np
from numba import uint64

from corpusflow.jit.decorators import inlined, kernel
from corpusflow.text.char_table import BLANK, DIGIT, SIGN, SPACE
from corpusflow.text.graphemes import ROW_PADDING, Graphemes
from corpusflow.text.mask import FREE, SPLIT

# Punctuation that is part of a word when it has a letter or a digit on both sides.
_WORD_JOINERS = np.array([ord(character) for character in "-‐'’._/"])
_DIGIT_JOINERS = (ord(","), ord(":"))
# The char id for white space that no word may contain.
_BREAKING_SPACE = ord("\n")


@kernel
def find_whitespace_boundaries(graphemes: Graphemes, mask: np.ndarray) -> np.ndarray:
    """Split at white space, and split punctuation off words. A run of one symbol stays together.

    Args:
        graphemes: The decoded text.
        mask: int8 (grapheme_count,), the boundary mask. It is obeyed everywhere but at white space.

    Returns:
        uint8 (grapheme_count,), 1 where a boundary precedes the grapheme.
    """
    char_ids, scripts = graphemes.char_ids, graphemes.scripts
    boundaries = np.ones(len(mask), np.uint8)
    previous_is_in_word = False
    for index in range(ROW_PADDING, len(mask) - ROW_PADDING):
        is_in_word = _is_word_character(char_ids, scripts, index)
        is_repeated = not previous_is_in_word and char_ids[uint64(index)] == char_ids[uint64(index - 1)]
        is_at_sign = (
            mask[uint64(index)] == FREE and not (is_in_word and previous_is_in_word) and not is_repeated
        )
        is_at_space = scripts[uint64(index)] == BLANK or scripts[uint64(index - 1)] == BLANK
        boundaries[uint64(index)] = is_at_sign or is_at_space or mask[uint64(index)] == SPLIT
        previous_is_in_word = is_in_word
    return boundaries


@inlined
def _is_word_character(char_ids: np.ndarray, scripts: np.ndarray, index: int) -> bool:
    """Return whether a grapheme is a letter, a digit, or punctuation as in "e-mail", "don't" or "1,5"."""
    if scripts[uint64(index)] != SIGN:
        return scripts[uint64(index)] != BLANK
    previous_script, next_script = scripts[index - 1], scripts[index + 1]
    if previous_script in (BLANK, SIGN) or next_script in (BLANK, SIGN):
        return False
    is_joiner = previous_script == DIGIT and next_script == DIGIT and char_ids[index] in _DIGIT_JOINERS
    for joiner in _WORD_JOINERS:
        is_joiner |= char_ids[index] == joiner
    return is_joiner


@kernel
def free_syllable_spaces(data: np.ndarray, graphemes: Graphemes, mask: np.ndarray) -> None:
    """Set `mask` to FREE around each single U+0020 between two syllables, so that a word may contain it.

    Any other white space gets a different char id, so that no dictionary entry matches across it.

    Args:
        data: uint8 (byte_count,), the text that `graphemes` was decoded from.
        graphemes: The decoded text. Its `char_ids` are changed in place.
        mask: int8 (grapheme_count,), the boundary mask, which is changed in place.
    """
    char_ids, scripts = graphemes.char_ids, graphemes.scripts
    for index in range(ROW_PADDING, len(mask) - ROW_PADDING):
        if char_ids[index] == SPACE:
            if data[graphemes.byte_offsets[index]] != SPACE:
                char_ids[index] = _BREAKING_SPACE
            elif _is_syllable(scripts, index - 1, -1) and _is_syllable(scripts, index + 1, 1):
                mask[index] = mask[index + 1] = FREE


@inlined
def _is_syllable(scripts: np.ndarray, start: int, step: int) -> bool:
    """Return whether letters run from `start`, in the direction `step`, to white space or outer signs."""
    index = start
    while scripts[index] not in (BLANK, SIGN, DIGIT):
        index += step
    has_letters = index != start
    while scripts[index] == SIGN:
        index += step
    return has_letters and scripts[index] == BLANK
