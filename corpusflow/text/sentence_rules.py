"""The rules that decide whether a terminator (。！？ or a full stop) ends a sentence.

Text is not decoded as a whole: the rules read only the characters next to a terminator. In every function,
`data` is UTF-8 as uint8, `table` is the result of `load_char_table`, and an entry is an item of that table.
"""

import numpy as np
from numba import int64, uint64

from corpusflow.jit.decorators import inlined, kernel
from corpusflow.text.char_table import BLANK, CHAR_ID_MASK, DIGIT, HIRAGANA, LATIN, SCRIPT_MASK, SCRIPT_SHIFT
from corpusflow.text.utf8 import INVALID, is_continuation_byte, read_code_point

# A character's role is these flags and, from bit PAIR_SHIFT on, the index of its pair of brackets. Roles are
# looked up by char id, so the full-width and half-width forms of a character have the same one.
TERMINATOR, COMMA, PARTICLE, OPENING, CLOSING = 1, 2, 4, 8, 16
PAIR_SHIFT = 5
_BRACKET_PAIRS = ("「」", "『』", "()", "[]", "【】", "〈〉", "《》", "〔〕", "“”", "〝〟", '""')


def _build_roles() -> np.ndarray:
    roles = np.zeros(1 << 16, np.uint16)
    for role, characters in {TERMINATOR: "。.!?‼⁇⁈⁉", COMMA: "、,", PARTICLE: "とのはがをにへでもや"}.items():
        roles[list(map(ord, characters))] = role
    for pair_index, pair in enumerate(_BRACKET_PAIRS):
        opening, closing = map(ord, pair)
        roles[opening] |= OPENING | pair_index << PAIR_SHIFT
        roles[closing] |= CLOSING | pair_index << PAIR_SHIFT
    return roles


_ROLES = _build_roles()
_DOT, _IDEOGRAPHIC_STOP, _LOWER_A, _LOWER_Z = map(ord, ".。az")
_KANA_WO, _KANA_TO, _KANA_SMALL_TSU, _KANA_I = map(ord, "をとっい")
_REPLACEMENT_CHARACTER = 0xFFFD


@inlined
def read_next(data: np.ndarray, offset: int, end: int, table: np.ndarray) -> tuple[int, int]:
    """Return the entry of the character that starts at `offset`, or 0 at `end`, and the offset after it."""
    if offset >= end:
        return 0, end
    code_point, length = read_code_point(data, offset, end)
    return int64(
        table[uint64(_REPLACEMENT_CHARACTER if code_point == INVALID else code_point)]
    ), offset + length


@inlined
def read_previous(data: np.ndarray, offset: int, start: int, table: np.ndarray) -> tuple[int, int]:
    """Return the entry of the character that ends at `offset`, or 0 at `start`, and where it starts."""
    first_byte = max(offset - 1, start)
    while first_byte > max(start, offset - 4) and is_continuation_byte(data[uint64(first_byte)]):
        first_byte -= 1
    entry, end = read_next(data, first_byte, offset, table)
    return (entry, first_byte) if end == offset else (int64(table[_REPLACEMENT_CHARACTER]), offset - 1)


@inlined
def get_script(entry: int) -> int:
    """Return the script of a table entry."""
    return entry >> SCRIPT_SHIFT & SCRIPT_MASK


@inlined
def get_role(entry: int) -> int:
    """Return the role of a table entry."""
    return int64(_ROLES[uint64(entry & CHAR_ID_MASK)])


@inlined
def _is_lower_case(entry: int) -> bool:
    return _LOWER_A <= entry & CHAR_ID_MASK <= _LOWER_Z


@inlined
def _is_ascii_graphic(entry: int) -> bool:
    return get_script(entry) >= LATIN and entry & CHAR_ID_MASK < 0x80


@kernel
def _is_full_stop(
    data: np.ndarray, dot_start: int, dot_end: int, start: int, end: int, table: np.ndarray
) -> bool:
    """Return whether a dot is not part of a number, a name, a list marker or an abbreviation."""
    previous, previous_start = read_previous(data, dot_start, start, table)
    following, following_end = read_next(data, dot_end, end, table)
    if get_script(previous) == DIGIT or previous & CHAR_ID_MASK == _DOT:
        return (
            get_script(following) == BLANK
            and get_script(read_next(data, following_end, end, table)[0]) == LATIN
            and dot_start > start + 3
        )
    if get_script(previous) != LATIN:
        is_full_width = dot_end - dot_start > 1
        return get_script(previous) != BLANK and (
            is_full_width or get_script(following) not in (LATIN, DIGIT)
        )
    letter_count, initial = 0, previous
    while get_script(previous) == LATIN and letter_count < 4:
        letter_count += 1
        initial = previous
        previous, previous_start = read_previous(data, previous_start, start, table)
    is_abbreviation = letter_count == 1 or (letter_count <= 3 and not _is_lower_case(initial))
    return (
        get_script(following) == BLANK
        and not is_abbreviation
        and not _is_lower_case(read_next(data, following_end, end, table)[0])
    )


@kernel
def is_sentence_end(
    data: np.ndarray, terminator_start: int, terminator_end: int, start: int, end: int, table: np.ndarray
) -> bool:
    """Return whether a terminator, the last of its run, ends the sentence that began at `start`.

    `end` is the end of the row. All offsets are in bytes.
    """
    terminator = read_next(data, terminator_start, end, table)[0] & CHAR_ID_MASK
    following, following_end = read_next(data, terminator_end, end, table)
    if get_role(following) & COMMA:
        return False
    if terminator == _IDEOGRAPHIC_STOP:
        return True
    if terminator == _DOT:
        return _is_full_stop(data, terminator_start, terminator_end, start, end, table)
    # Inside a URL, as before a query or after a hash.
    if _is_ascii_graphic(following):
        previous = read_previous(data, terminator_start, start, table)[0]
        if _is_ascii_graphic(previous) and not get_role(previous) & TERMINATOR:
            return False
    # At the end of a name or of an unmarked quotation, which a particle follows.
    char_id, second = following & CHAR_ID_MASK, read_next(data, following_end, end, table)[0]
    if char_id in (_KANA_WO, _KANA_SMALL_TSU) or (char_id == _KANA_TO and second & CHAR_ID_MASK == _KANA_I):
        return False
    return not (get_role(following) & PARTICLE and get_script(second) != HIRAGANA)
