"""Project graphemes to the sequence that a model of morphemes or syllables labels.

A projection is a `Graphemes` whose `byte_offsets` are not bytes: each is the index of the first source
grapheme that the item was made from. Letters are lower-cased, so that what a model learns from a word list
holds for running text.
"""

import functools

import numpy as np
from numba import uint64

from corpusflow.jit.decorators import kernel
from corpusflow.jit.hashing import mix_hash
from corpusflow.text.char_table import BLANK, DIGIT, HIRAGANA, KATAKANA, SIGN, SPACE
from corpusflow.text.graphemes import ROW_PADDING, Graphemes
from corpusflow.text.mask import FREE, JOIN, SPLIT
from corpusflow.text.tokens import Tokens

_CHAR_ID_COUNT = 1 << 16
# A syllable's char id is a hash of its letters, above the ids of padding and white space.
_FIRST_SYLLABLE_ID = SPACE + 1
# A syllable's script is that of its last grapheme, but two scripts are reused to show capital letters.
_TITLE_CASE, _UPPER_CASE = HIRAGANA, KATAKANA


def project_words(graphemes: Graphemes, words: Tokens, in_sentences: bool) -> tuple[Graphemes, np.ndarray]:
    """Lay out the words of each row with one space between them or, unless `in_sentences`, one to a row.

    Returns:
        The projection and its boundary mask. A word with no letter, such as a number, is not split.
    """
    if not in_sentences:
        words = words._replace(row_offsets=np.arange(len(words.starts) + 1, dtype=np.int32))
    return _project_words(graphemes, words, _build_lower_case_table())


def project_syllables(
    graphemes: Graphemes, syllables: Tokens, mask: np.ndarray
) -> tuple[Graphemes, np.ndarray]:
    """Make one item of each syllable. `mask` is int8 (grapheme_count,), the boundary mask of `graphemes`.

    Returns:
        The projection and its boundary mask. Only syllables that a space separates can be joined.
    """
    projection = _project_syllables(graphemes, syllables, _build_lower_case_table())
    source_indices = projection.byte_offsets
    previous_scripts = graphemes.scripts.take(source_indices - 1, mode="clip")
    is_after_space = (projection.scripts != BLANK) & (previous_scripts == BLANK)
    # A space splits two syllables if the mask on either side of it does.
    space_mask = np.maximum(mask[source_indices], mask.take(source_indices - 1, mode="clip"))
    return projection, np.where(is_after_space, space_mask, np.int8(SPLIT))


@functools.cache
def _build_lower_case_table() -> np.ndarray:
    return np.array([ord(chr(char_id).lower()[0]) for char_id in range(_CHAR_ID_COUNT)], np.uint16)


@kernel
def _allocate_projection(item_count: int, row_offset_count: int) -> Graphemes:
    """Return a projection that is all padding, with the capacity for `item_count` items."""
    capacity = item_count + ROW_PADDING * row_offset_count
    return Graphemes(
        np.zeros(capacity, np.uint16),
        np.zeros(capacity, np.uint8),
        np.zeros(capacity, np.uint32),
        np.empty(row_offset_count, np.int64),
        np.empty(0, np.uint32),
        np.empty((0, 2), np.uint32),
        -1,
    )


@kernel
def _truncate_projection(projection: Graphemes, count: int) -> Graphemes:
    return Graphemes(
        projection.char_ids[:count],
        projection.scripts[:count],
        projection.byte_offsets[:count],
        projection.row_offsets,
        projection.unnormalised_kana,
        projection.inexact_identities,
        -1,
    )


@kernel
def _project_words(
    graphemes: Graphemes, words: Tokens, lower_case: np.ndarray
) -> tuple[Graphemes, np.ndarray]:
    projection = _allocate_projection(len(graphemes.char_ids) + len(words.starts), len(words.row_offsets))
    char_ids, scripts, source_indices = projection.char_ids, projection.scripts, projection.byte_offsets
    mask = np.full(len(char_ids), SPLIT, np.int8)
    count = ROW_PADDING
    for row in range(len(words.row_offsets) - 1):
        projection.row_offsets[row] = count
        for word in range(words.row_offsets[row], words.row_offsets[row + 1]):
            if word > words.row_offsets[row]:
                char_ids[uint64(count)] = SPACE
                count += 1
            word_start, has_letter = count, False
            for index in range(words.starts[word], words.ends[word]):
                has_letter |= graphemes.scripts[uint64(index)] not in (DIGIT, SIGN)
                char_ids[uint64(count)] = lower_case[graphemes.char_ids[uint64(index)]]
                scripts[uint64(count)] = graphemes.scripts[uint64(index)]
                source_indices[uint64(count)] = index
                count += 1
            for index in range(word_start + 1, count):
                mask[uint64(index)] = FREE if has_letter else JOIN
        count += ROW_PADDING
    projection.row_offsets[-1] = count
    return _truncate_projection(projection, count), mask[:count]


@kernel
def _project_syllables(graphemes: Graphemes, syllables: Tokens, lower_case: np.ndarray) -> Graphemes:
    projection = _allocate_projection(len(syllables.starts), len(syllables.row_offsets))
    count = ROW_PADDING
    for row in range(len(syllables.row_offsets) - 1):
        projection.row_offsets[row] = count
        for syllable in range(syllables.row_offsets[row], syllables.row_offsets[row + 1]):
            start, end = syllables.starts[syllable], syllables.ends[syllable]
            key, capital_count = uint64(0), 0
            for index in range(start, end):
                char_id = lower_case[graphemes.char_ids[index]]
                if char_id != graphemes.char_ids[index]:
                    capital_count += 1
                key = mix_hash(key, ord("0") if graphemes.scripts[index] == DIGIT else char_id)
            id_count = uint64(_CHAR_ID_COUNT - _FIRST_SYLLABLE_ID)
            projection.char_ids[count] = uint64(_FIRST_SYLLABLE_ID) + key % id_count
            if capital_count:
                projection.scripts[count] = _UPPER_CASE if capital_count > 1 else _TITLE_CASE
            else:
                projection.scripts[count] = graphemes.scripts[end - 1]
            projection.byte_offsets[count] = start
            count += 1
        count += ROW_PADDING
    projection.row_offsets[-1] = count
    return _truncate_projection(projection, count)
