"""The boundary mask: the constraints that hold whatever a model predicts.

The mask is int8 (grapheme_count,), with a value for the position before each grapheme. SPLIT forces a
boundary there, JOIN forbids one, and FREE leaves it to the model. White space and the ends of a row always
split. With `protect`, a URL, an e-mail address and a number are each one token, and a run of Latin letters
is not split. Those spans are matched on char ids, so the width of their characters does not matter.
"""

import numpy as np
from numba import uint64

from corpusflow.jit.decorators import inlined, kernel
from corpusflow.jit.intrinsics import load64
from corpusflow.text.char_table import BLANK, DIGIT, LATIN, SIGN
from corpusflow.text.graphemes import ROW_PADDING, Graphemes

JOIN, FREE, SPLIT = -1, 0, 1

# Flags of an ASCII character: which spans it may be part of, and whether it may follow a URL in a sentence.
_IN_URL, _IN_MAILBOX, _IN_HOST, _TRAILING_PUNCTUATION = 1, 2, 4, 8
_NON_ASCII = 128


def _build_ascii_flags() -> np.ndarray:
    flags = np.zeros(_NON_ASCII + 1, np.uint8)
    flags[[code for code in range(_NON_ASCII) if chr(code).isalnum()]] = _IN_URL | _IN_MAILBOX | _IN_HOST
    for flag, characters in {
        _IN_URL: b"-._~:/?#[]@!$&'()*+,;=%",
        _IN_MAILBOX: b"._%+-",
        _IN_HOST: b".-",
        _TRAILING_PUNCTUATION: b".,:;!?'*",
    }.items():
        flags[list(characters)] |= flag
    return flags


_ASCII_FLAGS = _build_ascii_flags()
_COLON, _SLASH, _AT_SIGN, _DOT, _COMMA, _LETTER_W = b":/@.,w"
_OPENING_BRACKETS, _CLOSING_BRACKETS = tuple(b"(["), tuple(b")]")


@kernel
def build_boundary_mask(graphemes: Graphemes, protect: bool) -> np.ndarray:
    """Return the mask for white space, the ends of rows and, with `protect`, the protected spans."""
    scripts = graphemes.scripts
    mask = np.empty(len(scripts), np.int8)
    mask[0] = SPLIT
    for index in range(len(scripts) - 1):
        is_at_blank = (scripts[uint64(index)] == BLANK) | (scripts[uint64(index + 1)] == BLANK)
        mask[uint64(index + 1)] = SPLIT if is_at_blank else FREE
    if protect:
        _protect_spans(graphemes, mask)
    return mask


@kernel
def _protect_spans(graphemes: Graphemes, mask: np.ndarray) -> None:
    char_ids, scripts = graphemes.char_ids, graphemes.scripts
    text_end = len(char_ids) - ROW_PADDING
    index = previous_span_end = 1
    while index < text_end:
        # Every span starts with LATIN or DIGIT, the scripts 0b10x. Skip other graphemes eight at a time.
        if index + 8 <= len(scripts):
            eight_scripts = load64(scripts, index)
            if eight_scripts & ~(eight_scripts << uint64(1)) & uint64(0x0404040404040404) == 0:
                index += 8
                continue
        while index < text_end and scripts[uint64(index)] != LATIN and scripts[uint64(index)] != DIGIT:
            index += 1

        start = index
        if scripts[start] == DIGIT:
            index = _find_number_end(graphemes, start)
        while scripts[start] == LATIN and scripts[uint64(index)] == LATIN:
            index += 1
        for inner in range(start + 1, index):
            mask[uint64(inner)] = JOIN
        if index == start or scripts[index] != SIGN:
            continue

        # The run is followed by punctuation, so it may start a URL or be part of an e-mail address.
        end, separator_length = index, _measure_url_separator(char_ids, start, index)
        if separator_length and scripts[start] == LATIN:
            end = _find_url_end(graphemes, index + separator_length)
        else:
            at_sign = index
            while scripts[at_sign] == SIGN and _has_flag(char_ids[at_sign], _IN_MAILBOX):
                at_sign += 1
            if char_ids[at_sign] == _AT_SIGN:
                start, end = _find_email_span(graphemes, at_sign, previous_span_end)
        if end > max(start, index + separator_length):
            _mark_token(mask, start, end)
            index = previous_span_end = end


@inlined
def _has_flag(char_id: int, flag: int) -> bool:
    return _ASCII_FLAGS[min(char_id, _NON_ASCII)] & flag != 0


@inlined
def _mark_token(mask: np.ndarray, start: int, end: int) -> None:
    if mask[start] != JOIN:  # A run of Latin letters that reaches into the span stays joined.
        mask[start] = SPLIT
    for index in range(start + 1, end):
        mask[index] = JOIN
    mask[end] = SPLIT


@inlined
def _measure_url_separator(char_ids: np.ndarray, start: int, end: int) -> int:
    """Return 3 if `://` follows the run from `start` to `end`, 1 if it is `www` before a dot, and else 0."""
    if char_ids[end] == _COLON and char_ids[end + 1] == _SLASH and char_ids[end + 2] == _SLASH:
        return 3
    is_www = end - start == 3 and char_ids[start] == char_ids[start + 1] == char_ids[start + 2] == _LETTER_W
    return 1 if is_www and char_ids[end] == _DOT else 0


@inlined
def _find_url_end(graphemes: Graphemes, start: int) -> int:
    """A URL ends before a bracket that it did not open, and excludes the sentence's punctuation after it."""
    char_ids, byte_offsets = graphemes.char_ids, graphemes.byte_offsets
    end, bracket_depth = start, 0
    while _has_flag(char_ids[end], _IN_URL):
        if char_ids[end] in _OPENING_BRACKETS:
            bracket_depth += 1
        elif char_ids[end] in _CLOSING_BRACKETS:
            bracket_depth -= 1
        # Full-width punctuation after an ASCII URL belongs to the Japanese sentence around it.
        is_wider = byte_offsets[end + 1] - byte_offsets[end] > byte_offsets[start] - byte_offsets[start - 1]
        if bracket_depth < 0 or (is_wider and graphemes.scripts[end] == SIGN):
            break
        end += 1
    while end > start and _has_flag(char_ids[end - 1], _TRAILING_PUNCTUATION):
        end -= 1
    return end


@inlined
def _find_email_span(graphemes: Graphemes, at_sign: int, min_start: int) -> tuple[int, int]:
    """Return the span of the e-mail address around the index `at_sign`. It is empty if there is none."""
    char_ids, scripts = graphemes.char_ids, graphemes.scripts
    start, end = at_sign, at_sign + 1
    while start > min_start and _has_flag(char_ids[start - 1], _IN_MAILBOX):
        start -= 1
    while start < at_sign and char_ids[start] == _DOT:
        start += 1
    while _has_flag(char_ids[end], _IN_HOST) and (char_ids[end] != _DOT or scripts[end + 1] != SIGN):
        end += 1
    while end > at_sign + 1 and scripts[end - 1] == SIGN:
        end -= 1
    has_domain = False
    for index in range(at_sign + 2, end):
        has_domain |= char_ids[index] == _DOT and scripts[index + 1] == LATIN
    return (start, end) if has_domain and start < at_sign else (at_sign, at_sign)


@inlined
def _skip_digits(scripts: np.ndarray, index: int) -> int:
    while scripts[uint64(index)] == DIGIT:
        index += 1
    return index


@inlined
def _find_number_end(graphemes: Graphemes, start: int) -> int:
    """A number is digits, then groups of exactly three digits after commas, then digits after dots."""
    char_ids, scripts = graphemes.char_ids, graphemes.scripts
    end = _skip_digits(scripts, start)
    if end - start <= 3:
        while char_ids[end] == _COMMA and _skip_digits(scripts, end + 1) == end + 4:
            end += 4
    while char_ids[end] == _DOT and scripts[end + 1] == DIGIT:
        end = _skip_digits(scripts, end + 1)
    return end
