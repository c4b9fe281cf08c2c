"""Write tokens, or the strings that edit rules make of them, as UTF-8: for an Arrow array or as lines.

An edit rule drops some graphemes from the end of a token, and appends an ending. It makes a lemma or, by
dropping the whole token, any fixed string, such as a part of speech.
"""

import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numba import int64, uint64

from corpusflow.jit.arrays import COPY_PADDING, copy_bytes, copy_padded
from corpusflow.jit.decorators import inlined, kernel
from corpusflow.jit.intrinsics import load64, store64, unlikely
from corpusflow.models.labeller.classifier import Labels
from corpusflow.text.char_table import CHAR_ID_MASK, HALF_WIDTH_KANA
from corpusflow.text.clusters import compose_char_ids, is_voicing_mark
from corpusflow.text.graphemes import Graphemes
from corpusflow.text.tokens import Tokens
from corpusflow.text.utf8 import is_continuation_byte, read_code_point

WHOLE_WORD = (1 << 31) - 1
"""A drop count that removes all of any token."""

# The items of one rule in `EditRules.edits`.
_DROP_COUNT, _ENDING_START, _ENDING_LENGTH = range(3)
_RULE_WIDTH = 3
_SPACE, _LINE_FEED = b" \n"
_UNNORMALISED_KANA = re.compile("[\u3041-\u30ff]?[\u3099\u309a\uff66-\uff9f]+")


class EditRules(NamedTuple):
    """One edit rule for each label."""

    edits: np.ndarray  # int32 (size * _RULE_WIDTH,)
    endings: np.ndarray  # uint8, read-only: the endings in UTF-8, then COPY_PADDING bytes
    size: int  # the number of rules
    max_ending_bytes: int


def build_edit_rules(drop_counts: Sequence[int], endings: Sequence[str]) -> EditRules:
    """Build the rules that drop `drop_counts[i]` graphemes and append `endings[i]`."""
    encoded_endings = [ending.encode() for ending in endings]
    lengths = np.array([len(ending) for ending in encoded_endings])
    edits = np.stack([np.array(drop_counts), lengths.cumsum() - lengths, lengths], axis=1).astype(np.int32)
    return EditRules(
        edits=edits.ravel(),
        endings=np.frombuffer(b"".join(encoded_endings) + bytes(COPY_PADDING), np.uint8),
        size=len(edits),
        max_ending_bytes=int(lengths.max()),
    )


def concat_edit_rules(first: EditRules, second: EditRules) -> EditRules:
    """Return both sets of rules, with those of `second` numbered from `first.size`."""
    second_edits = second.edits.copy()
    second_edits[_ENDING_START::_RULE_WIDTH] += len(first.endings)
    endings = np.append(first.endings, second.endings)
    endings.flags.writeable = False  # numba compiles a kernel again for each array type.
    return EditRules(
        edits=np.append(first.edits, second_edits),
        endings=endings,
        size=first.size + second.size,
        max_ending_bytes=max(first.max_ending_bytes, second.max_ending_bytes),
    )


def normalise_kana(lemma: str) -> str:
    """Make the kana of a string full-width and composed, as `write_tokens` does for the lemmas it builds."""
    return _UNNORMALISED_KANA.sub(lambda match: unicodedata.normalize("NFKC", match[0]), lemma)


@kernel
def write_tokens(
    data: np.ndarray,
    graphemes: Graphemes,
    tokens: Tokens,
    labels: Labels | None,
    rules: EditRules | None,
    table: np.ndarray,
    as_lines: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """Write a string for each token.

    Args:
        data: uint8 (byte_count,), the text that `graphemes` was decoded from.
        graphemes: The decoded text.
        tokens: The tokens to write.
        labels: The rule to apply to each labelled token, or None to write all tokens as they are.
        rules: The rules that `labels` refer to. With rules, kana are made full-width and composed.
        table: The result of `load_char_table`.
        as_lines: Put a space between tokens, and a line feed after each row.

    Returns:
        The output as uint8 and, unless `as_lines`, its Arrow offsets as int32 (token_count + 1,).
    """
    starts, ends = tokens.starts, tokens.ends
    # A token is first copied at the length of its lemma, which may reach past the end of the text.
    padding = COPY_PADDING if rules is None else COPY_PADDING + rules.max_ending_bytes
    if rules is not None and len(graphemes.unnormalised_kana) > 1:
        text, byte_offsets = _copy_with_normalised_kana(data, graphemes, table, padding)
    else:
        text, byte_offsets = np.empty(len(data) + padding, np.uint8), graphemes.byte_offsets
        copy_bytes(text, 0, data, 0, len(data))

    # `offsets` holds each token's length until `_copy_tokens` replaces that with its offset.
    source_offsets, offsets = np.empty(len(starts), np.uint32), np.empty(len(starts) + 1, np.int32)
    for token in range(len(starts)):
        source_offset = byte_offsets[starts[uint64(token)]]
        source_offsets[uint64(token)] = source_offset
        offsets[uint64(token)] = byte_offsets[ends[uint64(token)]] - source_offset
    separator_bytes = 1 if as_lines else 0
    capacity = len(data) + len(starts) * separator_bytes + COPY_PADDING
    if labels is not None and rules is not None:
        edited = _filter_edited(labels, rules)
        capacity += _set_edited_lengths(offsets, byte_offsets, tokens, edited, rules)
    if capacity >> 31:
        raise OverflowError("The output for one text would be over 2 GB.")

    output = np.empty(capacity, np.uint8)
    _copy_tokens(output, offsets, text, source_offsets, separator_bytes)
    if labels is not None and rules is not None:
        _write_endings(output, offsets, edited, rules, separator_bytes)
    output = output[: offsets[-1]]
    return _add_line_feeds(output, offsets, tokens.row_offsets) if as_lines else output, offsets


@kernel
def _copy_with_normalised_kana(
    data: np.ndarray, graphemes: Graphemes, table: np.ndarray, padding: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the text with full-width, composed kana, which is never longer, and its new byte offsets."""
    byte_offsets = graphemes.byte_offsets
    output, new_offsets = np.empty(len(data) + padding, np.uint8), np.empty_like(byte_offsets)
    size = offset = next_grapheme = 0
    for kana in graphemes.unnormalised_kana:
        if kana < next_grapheme:
            continue
        # Copy up to this grapheme. The last item of the list is past the end, and so copies the rest.
        last = min(int64(kana), len(byte_offsets) - 1)
        for index in range(next_grapheme, last + 1):
            new_offsets[uint64(index)] = byte_offsets[uint64(index)] - np.uint32(offset - size)
        size = copy_bytes(output, size, data, offset, int64(byte_offsets[last]))
        offset, next_grapheme, previous = int64(byte_offsets[last]), last + 1, 0
        while kana == last and offset < byte_offsets[next_grapheme]:
            code_point, length = read_code_point(data, offset, len(data))
            if table[code_point] & HALF_WIDTH_KANA:
                code_point = int64(table[code_point] & CHAR_ID_MASK)
            if is_voicing_mark(code_point) and previous >> 8 == 0x30:
                composed = compose_char_ids(table, previous, code_point)
                if composed != previous:  # Overwrite the three bytes of the base.
                    code_point = composed
                    size -= 3
            copy_bytes(output, size, data, offset, offset + length)
            if length == 3:
                output[size] = 0xE0 | code_point >> 12
                output[size + 1] = 0x80 | code_point >> 6 & 0x3F
                output[size + 2] = 0x80 | code_point & 0x3F
            previous = code_point
            offset += length
            size += length
    return output, new_offsets


@kernel
def _filter_edited(labels: Labels, rules: EditRules) -> Labels:
    """Keep the labels whose rule changes its token, which most do not."""
    tokens, edited_labels = np.empty_like(labels.tokens), np.empty_like(labels.labels)
    count = 0
    for index in range(len(tokens)):
        label = labels.labels[uint64(index)]
        # Always store, and advance only for an edit: a branch would often be mispredicted.
        tokens[uint64(count)], edited_labels[uint64(count)] = labels.tokens[uint64(index)], label
        drop_count = rules.edits[uint64(_RULE_WIDTH * label + _DROP_COUNT)]
        count += drop_count | rules.edits[uint64(_RULE_WIDTH * label + _ENDING_LENGTH)] != 0
    return Labels(tokens[:count], edited_labels[:count])


@inlined
def _set_edited_lengths(
    lengths: np.ndarray, byte_offsets: np.ndarray, tokens: Tokens, labels: Labels, rules: EditRules
) -> int:
    """Set the length of each labelled token to that of its edited form. Return the bytes of all endings."""
    total_ending_bytes = 0
    for index in range(len(labels.tokens)):
        token, rule = labels.tokens[uint64(index)], _RULE_WIDTH * int64(labels.labels[uint64(index)])
        start, ending_bytes = int64(tokens.starts[token]), int64(rules.edits[uint64(rule + _ENDING_LENGTH)])
        # A rule that would leave nothing leaves the first grapheme.
        min_end = start + 1 if ending_bytes == 0 else start
        end = max(int64(tokens.ends[token]) - rules.edits[uint64(rule + _DROP_COUNT)], min_end)
        lengths[token] = byte_offsets[uint64(end)] - byte_offsets[uint64(start)] + ending_bytes
        total_ending_bytes += ending_bytes
    return total_ending_bytes


@inlined
def _copy_tokens(
    output: np.ndarray,
    offsets: np.ndarray,
    text: np.ndarray,
    source_offsets: np.ndarray,
    separator_bytes: int,
) -> None:
    """Copy every token to `output`, and replace its length in `offsets` with its offset."""
    size = 0
    for token in range(len(source_offsets)):
        source_offset, length = int64(source_offsets[uint64(token)]), int64(offsets[uint64(token)])
        offsets[uint64(token)] = size
        copy_padded(output, size, text, source_offset, length)
        output[uint64(size + length)] = _SPACE  # With no separator, the next token overwrites it.
        size += length + separator_bytes
    offsets[-1] = size


@inlined
def _write_endings(
    output: np.ndarray, offsets: np.ndarray, labels: Labels, rules: EditRules, separator_bytes: int
) -> None:
    """Overwrite the end of each labelled token in `output` with its rule's ending."""
    for index in range(len(labels.tokens)):
        rule = _RULE_WIDTH * int64(labels.labels[uint64(index)])
        start = int64(rules.edits[uint64(rule + _ENDING_START)])
        length = int64(rules.edits[uint64(rule + _ENDING_LENGTH)])
        offset = offsets[labels.tokens[uint64(index)] + uint64(1)] - separator_bytes - length
        if unlikely(length > 7):
            copy_bytes(output, offset, rules.endings, start, start + length)
        else:
            keep_mask = ~uint64(0) << uint64(8 * length)
            merged = load64(output, offset) & keep_mask | load64(rules.endings, start) & ~keep_mask
            store64(output, offset, merged)


@kernel
def _add_line_feeds(output: np.ndarray, offsets: np.ndarray, row_offsets: np.ndarray) -> np.ndarray:
    """Turn the last space of each row into a line feed, and insert one for each row that has no tokens."""
    empty_row_count = 0
    for row in range(len(row_offsets) - 1):
        if row_offsets[row] < row_offsets[row + 1]:
            output[offsets[row_offsets[row + 1]] - 1] = _LINE_FEED
        else:
            empty_row_count += 1
    if not empty_row_count:
        return output
    lines = np.empty(len(output) + empty_row_count, np.uint8)
    size = copied = 0
    for row in range(len(row_offsets) - 1):
        if row_offsets[row] == row_offsets[row + 1]:
            size = copy_bytes(lines, size, output, copied, offsets[row_offsets[row]]) + 1
            lines[size - 1] = _LINE_FEED
            copied = offsets[row_offsets[row]]
    copy_bytes(lines, size, output, copied, len(output))
    return lines


@kernel
def compute_character_offsets(
    data: np.ndarray, graphemes: Graphemes, tokens: Tokens
) -> tuple[np.ndarray, np.ndarray]:
    """Return each token's start and end, as int32 (token_count,), in code points from the start of its row.

    `data` is uint8 (byte_count,), the text that `graphemes` was decoded from.
    """
    byte_offsets = graphemes.byte_offsets
    code_points_before, count = np.empty(len(data) + 1, np.int32), np.int32(0)
    for offset in range(len(data)):
        code_points_before[uint64(offset)] = count
        count += not is_continuation_byte(data[uint64(offset)])
    code_points_before[-1] = count
    starts, ends = np.empty(len(tokens.starts), np.int32), np.empty(len(tokens.starts), np.int32)
    for row in range(len(tokens.row_offsets) - 1):
        row_start = code_points_before[byte_offsets[graphemes.row_offsets[row]]]
        for token in range(tokens.row_offsets[row], tokens.row_offsets[row + 1]):
            starts[uint64(token)] = code_points_before[byte_offsets[tokens.starts[uint64(token)]]] - row_start
            ends[uint64(token)] = code_points_before[byte_offsets[tokens.ends[uint64(token)]]] - row_start
    return starts, ends
