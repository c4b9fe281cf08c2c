"""The rules of grapheme clusters (UAX #29): where one ends, and what identifies it.

In every function, `table` is the result of `load_char_table`, and `data` is valid UTF-8 as uint8.
"""

import numpy as np
from numba import int64, uint64

from corpusflow.jit.decorators import inlined, kernel
from corpusflow.jit.hashing import mix_hash
from corpusflow.text import char_table
from corpusflow.text.char_table import CHAR_ID_MASK, CODE_POINT_COUNT
from corpusflow.text.utf8 import INVALID, is_continuation_byte, read_code_point

# A Hangul syllable is numbered by its leading consonant (L), its vowel (V) and its trailing consonant (T).
_FIRST_SYLLABLE, _SYLLABLES_END = 0xAC00, 0xD7A4
_FIRST_L, _FIRST_V, _NO_T = 0x1100, 0x1161, 0x11A7
_L_COUNT, _V_COUNT, _T_COUNT = 19, 21, 28


@inlined
def is_voicing_mark(code_point: int) -> bool:
    """Return whether `code_point` is the combining dakuten or handakuten of kana."""
    return 0x3099 <= code_point <= 0x309A


@inlined
def _is_hangul_syllable(code_point: int) -> bool:
    return _FIRST_SYLLABLE <= code_point < _SYLLABLES_END


@inlined
def _is_open_hangul_syllable(code_point: int) -> bool:
    """Return whether `code_point` is a syllable with no trailing consonant."""
    return _is_hangul_syllable(code_point) and (code_point - _FIRST_SYLLABLE) % _T_COUNT == 0


@inlined
def compose_char_ids(table: np.ndarray, base: int, mark: int) -> int:
    """Return the char id that `base` and `mark` compose to, or `base` if they do not compose."""
    if _FIRST_L <= base < _FIRST_L + _L_COUNT and _FIRST_V <= mark < _FIRST_V + _V_COUNT:
        return _FIRST_SYLLABLE + ((base - _FIRST_L) * _V_COUNT + mark - _FIRST_V) * _T_COUNT
    if _is_open_hangul_syllable(base) and _NO_T < mark < _NO_T + _T_COUNT:
        return base + mark - _NO_T
    pair = base << 16 | mark
    pair_count = (len(table) - CODE_POINT_COUNT) // 2
    low, high = CODE_POINT_COUNT, CODE_POINT_COUNT + pair_count - 1
    while low < high:
        middle = (low + high) // 2
        if table[middle] < pair:
            low = middle + 1
        else:
            high = middle
    return int64(table[low + pair_count]) if table[low] == pair else base


@inlined
def _get_break_class(table: np.ndarray, code_point: int) -> int:
    return table[code_point] >> char_table.BREAK_CLASS_SHIFT & char_table.BREAK_CLASS_MASK


@inlined
def _is_extend(break_class: int) -> bool:
    return (
        break_class == char_table.EXTEND
        or break_class == char_table.LINKER
        or break_class == char_table.INDIC_EXTEND
    )


@kernel
def continues_cluster(data: np.ndarray, start: int, offset: int, code_point: int, table: np.ndarray) -> bool:
    """Return whether `code_point`, at `offset`, continues the cluster in `data[start:offset]`.

    Unlike in UAX #29, a white-space character is always a cluster of its own.
    """
    previous_offset = offset - 1
    while is_continuation_byte(data[previous_offset]):
        previous_offset -= 1
    previous = read_code_point(data, previous_offset, offset)[0]
    for entry in (table[previous], table[code_point]):
        if entry & CHAR_ID_MASK == char_table.SPACE or entry >> char_table.ROLE_SHIFT == char_table.CONTROL:
            return False

    left, right = _get_break_class(table, previous), _get_break_class(table, code_point)
    if _is_extend(right) or right in (char_table.ZWJ, char_table.SPACING_MARK) or left == char_table.PREPEND:
        return True
    if left == char_table.JAMO_L:
        return right in (char_table.JAMO_L, char_table.JAMO_V) or _is_hangul_syllable(code_point)
    if right == char_table.JAMO_V:
        return left == char_table.JAMO_V or _is_open_hangul_syllable(previous)
    if right == char_table.JAMO_T:
        return left in (char_table.JAMO_V, char_table.JAMO_T) or _is_hangul_syllable(previous)
    if right == char_table.REGIONAL_INDICATOR:  # Two of these, of four bytes each, make a flag.
        earlier = (
            read_code_point(data, previous_offset - 4, offset)[0] if previous_offset - 4 >= start else INVALID
        )
        is_complete = earlier != INVALID and _get_break_class(table, earlier) == char_table.REGIONAL_INDICATOR
        return left == char_table.REGIONAL_INDICATOR and not is_complete

    # An emoji after a joiner looks back over marks for another emoji, and an Indic consonant for a virama.
    role = table[code_point] >> char_table.ROLE_SHIFT
    is_emoji = role == char_table.PICTOGRAPH and left == char_table.ZWJ
    if is_emoji or role == char_table.CONSONANT:
        for earlier_offset in range(previous_offset - 1 if is_emoji else previous_offset, start - 1, -1):
            if not is_continuation_byte(data[earlier_offset]):
                earlier = read_code_point(data, earlier_offset, offset)[0]
                break_class = _get_break_class(table, earlier)
                if is_emoji and not _is_extend(break_class):
                    return table[earlier] >> char_table.ROLE_SHIFT == char_table.PICTOGRAPH
                if not is_emoji and break_class not in (char_table.ZWJ, char_table.INDIC_EXTEND):
                    return break_class in (char_table.LINKER, char_table.SPACING_LINKER)
    return False


@inlined
def _hash_code_point(code_point: int) -> int:
    # One round is nearly linear, so sums of its results would collide.
    return mix_hash(mix_hash(code_point, 0), 1)


@inlined
def _hash_decomposition(table: np.ndarray, code_point: int) -> int:
    """Sum the hashes of a character's base and marks, so that the result ignores how they are composed."""
    hash_sum, entry = uint64(0), table[code_point]
    base = code_point if entry & char_table.AMBIGUOUS_ID else int64(entry & CHAR_ID_MASK)
    pair = compose_char_ids(table, base, 0)
    while pair != base:
        base = pair >> 16
        hash_sum += _hash_code_point(pair & CHAR_ID_MASK)
        pair = compose_char_ids(table, base, 0)
    return hash_sum + _hash_code_point(base)


@inlined
def read_cluster(data: np.ndarray, offset: int, end: int, table: np.ndarray) -> tuple[int, int]:
    """Return the char id and the identity of the cluster in `data[offset:end]`.

    The identity is the char id where that identifies the cluster, and otherwise a hash with bit 31 set.
    """
    code_point, length = read_code_point(data, offset, end)
    char_id = int64(table[code_point] & CHAR_ID_MASK)
    hash_sum = _hash_decomposition(table, code_point)
    flags = int64(table[code_point] & char_table.AMBIGUOUS_ID)
    while offset + length < end:
        offset += length
        code_point, length = read_code_point(data, offset, end)
        entry = table[code_point]
        if entry & char_table.IGNORABLE:
            continue
        composed = compose_char_ids(table, char_id, entry & CHAR_ID_MASK)
        if composed == char_id:
            flags |= entry & char_table.SPELLING_MARK | char_table.AMBIGUOUS_ID
        break_class = _get_break_class(table, code_point)
        if not (_is_extend(break_class) or break_class == char_table.SPACING_MARK):
            hash_sum = mix_hash(hash_sum, 0)  # Only marks may come in any order.
        char_id = composed
        hash_sum += _hash_decomposition(table, code_point)
    identity = int64(hash_sum >> uint64(33)) | 1 << 31 if flags else char_id
    if flags & char_table.SPELLING_MARK:
        char_id = char_table.FIRST_HASHED_ID + identity % char_table.HASHED_ID_COUNT
    return char_id, identity
