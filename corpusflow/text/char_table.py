"""The properties of every Unicode code point, as one table of 32-bit entries.

    bits 0-15   the char id: the normalised code point that a model sees
    bits 16-18  the script
    bits 19-22  the grapheme break class; 0 for most characters
    bits 23-27  the flags HALF_WIDTH_KANA, SURROGATE, AMBIGUOUS_ID, IGNORABLE and SPELLING_MARK
    bits 28-29  the grapheme role

The table ships with the package, so that results do not depend on the machine's Unicode version.
`scripts/write_char_table.py` generates it.
"""

import functools
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

TABLE_FILE = Path(__file__).with_name("char_table.safetensors")
CODE_POINT_COUNT = 0x110000

# Char ids. PADDING separates rows, and every white-space character has the id SPACE.
CHAR_ID_MASK = 0xFFFF
PADDING, SPACE = 0, 0x20

# Scripts. BLANK is white space or padding, and belongs to no token. LETTER is any other alphabet, and SIGN
# is punctuation and symbols.
BLANK, HIRAGANA, KATAKANA, HAN, LATIN, DIGIT, LETTER, SIGN = range(8)
SCRIPT_COUNT = 8
SCRIPT_SHIFT, SCRIPT_MASK = 16, 7

# The grapheme break classes of UAX #29 that can join a neighbour of any class.
EXTEND, ZWJ, SPACING_MARK, PREPEND, REGIONAL_INDICATOR, JAMO_L, JAMO_V, JAMO_T = range(1, 9)
LINKER, SPACING_LINKER, INDIC_EXTEND = range(9, 12)
BREAK_CLASS_SHIFT, BREAK_CLASS_MASK = 19, 15

HALF_WIDTH_KANA = 1 << 23
SURROGATE = 1 << 24
# Other characters, which are not mere variants of this one, have the same char id.
AMBIGUOUS_ID = 1 << 25
# The decoder's fast path stops at an entry with any of these bits.
SLOW_PATH_MASK = BREAK_CLASS_MASK << BREAK_CLASS_SHIFT | HALF_WIDTH_KANA | SURROGATE | AMBIGUOUS_ID

# After a cluster's first character: it changes only the cluster's appearance, as a variation selector does.
IGNORABLE = 1 << 26
# After a cluster's first character: it is part of the spelling, as a vowel sign in Hindi or Thai is.
SPELLING_MARK = 1 << 27
# A cluster with a spelling mark is hashed into this range of char ids, which it shares with rare Han.
FIRST_HASHED_ID, HASHED_ID_COUNT = 0x3400, 0x19C0

# Grapheme roles, which matter only next to a character that has a break class.
CONTROL, PICTOGRAPH, CONSONANT = 1, 2, 3
ROLE_SHIFT = 28


@functools.cache
def load_char_table() -> np.ndarray:
    """Load the table.

    Returns:
        uint32 (CODE_POINT_COUNT + 2 * pair_count,). After the entries come the sorted pairs
        `base << 16 | mark` that compose, and then the char id that each pair composes to. The pair
        `composed << 16` maps back to the pair that `composed` is made of.
    """
    # Neighbouring entries mostly differ by one, so the file holds run-length encoded differences.
    arrays = load_file(TABLE_FILE)
    differences = np.repeat(arrays["steps"], arrays["repeats"])
    return np.cumsum(differences, out=differences)
