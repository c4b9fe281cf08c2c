"""Score each possible boundary with a linear model, in integer arithmetic.

Five patterns end at each grapheme: its 2-, 3- and 4-gram, the grapheme itself, and the scripts of the last
five graphemes. Each pattern selects a uint32 row of four one-byte weights, called lanes. Lane k (bits 8k to
8k + 7) scores the boundary k graphemes before the one that follows the pattern. Weights are small and biased
to be positive, so rows add as plain integers with no carry between lanes.

N-grams are hashed. A hashed row's weights take the low six bits of each byte, and are XORed with check bits
in the top two, so that an n-gram with no row scores zero rather than taking another n-gram's weights.
"""

from typing import NamedTuple

import numpy as np
from numba import uint32, uint64

from corpusflow.jit.decorators import inlined, kernel
from corpusflow.text.graphemes import ROW_PADDING, Graphemes

LANES = 4  # Weights in a row.
HASHED_ORDERS = 3  # Patterns 0 to 2 are the hashes of the 2-, 3- and 4-gram.
_UNIGRAM_PATTERN, _SCRIPT_PATTERN = 3, 4  # These two index the direct table, with no hashing.
PATTERNS = 5

# The direct table has a row for each 16-bit character id, then one for each sequence of five 3-bit scripts.
_SCRIPT_CONTEXT, _SCRIPT_BITS = 5, 3
_FIRST_SCRIPT_ROW = 1 << 16
DIRECT_ROWS = _FIRST_SCRIPT_ROW + (1 << _SCRIPT_CONTEXT * _SCRIPT_BITS)

# The stored value of a zero weight. Three 6-bit hashed weights sum within a byte, as do two 7-bit direct.
HASHED_BIAS, DIRECT_BIAS = 32, 64
_CHECK_MASK = 0xC0C0C0C0
_ZERO_HASHED_ROW = HASHED_BIAS * 0x01010101
# The sum of all the biases in a score. A greater score predicts a boundary.
_THRESHOLD = LANES * (HASHED_ORDERS * HASHED_BIAS + 2 * DIRECT_BIAS)
# Boundaries scored in one pass. With LANES more it is 1,024, so the scratch arrays stay in the CPU cache.
_CHUNK_SIZE = 1020


class CompiledSegmenter(NamedTuple):
    """A Segmenter. The field names are the names of the arrays in a bundle's section "boundaries"."""

    hashed: np.ndarray  # uint32 (hashed_row_count,), the rows of n-grams
    direct: np.ndarray  # uint32 (DIRECT_ROWS,), the rows of characters and of script sequences

    def predict_boundaries(self, graphemes: Graphemes, boundary_mask: np.ndarray) -> np.ndarray:
        """Implement `Segmenter.predict_boundaries`."""
        return predict_boundaries(
            self.hashed, self.direct, graphemes.char_ids, graphemes.scripts, boundary_mask
        )


@inlined
def _extend_hash(ngram_hash: int, char_id: int) -> int:
    """Mix one more character into a 32-bit hash. The multipliers are xxHash's and MurmurHash3's."""
    product = uint32(uint32(ngram_hash ^ uint32(char_id)) * uint32(0x9E3779B1))
    return uint32(uint32(product ^ product >> uint32(15)) * uint32(0x85EBCA6B))


@inlined
def compute_check_bits(ngram_hash: int) -> int:
    """Return the eight check bits of an n-gram, in the top two bits of each byte of a uint32."""
    return uint32(uint32(ngram_hash * uint32(0x2C1B3C6D)) & uint32(_CHECK_MASK))


@inlined
def get_hashed_row_index(ngram_hash: int, row_count: int) -> int:
    """Map a 32-bit hash to range(row_count) by multiplying and shifting, which needs no division."""
    return uint32(uint64(ngram_hash) * uint64(uint32(row_count)) >> uint64(32))


@inlined
def compute_pattern_keys(
    keys: np.ndarray, char_ids: np.ndarray, scripts: np.ndarray, first: int, count: int
) -> None:
    """Compute the keys of the patterns that end at each of `count` graphemes from index `first`.

    Args:
        keys: uint32 (PATTERNS, at least count), the output: three n-gram hashes, then two direct row indices.
        char_ids: uint16 (grapheme_count,).
        scripts: uint8 (grapheme_count,).
        first: At least 4, since the patterns read that many earlier graphemes.
        count: The number of graphemes.
    """
    for index in range(count):
        grapheme = first + index
        ngram_hash = _extend_hash(
            uint32(uint32(char_ids[uint64(grapheme)]) << uint32(16)), char_ids[uint64(grapheme - 1)]
        )
        keys[0, uint64(index)] = ngram_hash
        ngram_hash = _extend_hash(ngram_hash, char_ids[uint64(grapheme - 2)])
        keys[1, uint64(index)] = ngram_hash
        keys[2, uint64(index)] = _extend_hash(ngram_hash, char_ids[uint64(grapheme - 3)])
    for index in range(count):
        keys[_UNIGRAM_PATTERN, uint64(index)] = char_ids[uint64(first + index)]
    for index in range(count):
        row_index = uint32(_FIRST_SCRIPT_ROW)
        for distance in range(_SCRIPT_CONTEXT):
            script = uint32(scripts[uint64(first + index - distance)])
            row_index = uint32(row_index | script << uint32(_SCRIPT_BITS * distance))
        keys[_SCRIPT_PATTERN, uint64(index)] = row_index


@inlined
def _sum_rows(sums: np.ndarray, keys: np.ndarray, hashed: np.ndarray, direct: np.ndarray, count: int) -> None:
    """Sum each grapheme's hashed rows into sums[0], and its direct rows into sums[1].

    `sums` is uint32 (2, at least count), and sums[1] is scratch space until the last loop. Fetching rows has
    a loop to itself, so that its cache misses overlap and the other loops vectorise.
    """
    for index in range(count):
        sums[0, uint64(index)] = 0
    for order in range(HASHED_ORDERS):
        for index in range(count):
            sums[1, uint64(index)] = get_hashed_row_index(keys[order, uint64(index)], len(hashed))
        for index in range(count):
            sums[1, uint64(index)] = hashed[sums[1, uint64(index)]]
        for index in range(count):
            row = uint32(sums[1, uint64(index)] ^ compute_check_bits(keys[order, uint64(index)]))
            sums[0, uint64(index)] += uint32(_ZERO_HASHED_ROW) if uint32(row & uint32(_CHECK_MASK)) else row
    for index in range(count):
        sums[1, uint64(index)] = (
            direct[keys[_UNIGRAM_PATTERN, uint64(index)]] + direct[keys[_SCRIPT_PATTERN, uint64(index)]]
        )


@inlined
def _write_boundaries(
    boundaries: np.ndarray, sums: np.ndarray, boundary_mask: np.ndarray, first: int, count: int
) -> None:
    """Set boundaries[first : first + count] from the mask or, where that is FREE, from `_sum_rows`' sums."""
    for index in range(count):
        score = uint32(0)
        for lane in range(LANES):
            for table in range(2):
                weight = uint32(sums[table, uint64(index + lane)] >> uint32(8 * lane) & uint32(255))
                score = uint32(score + weight)
        # SPLIT is positive and FREE is 0. Bitwise operators keep the loop branch-free, so it vectorises.
        constraint = boundary_mask[uint64(first + index)]
        is_predicted = np.int32(score) > np.int32(_THRESHOLD)
        boundaries[uint64(first + index)] = (constraint > 0) | (constraint == 0) & is_predicted


@kernel
def predict_boundaries(
    hashed: np.ndarray,
    direct: np.ndarray,
    char_ids: np.ndarray,
    scripts: np.ndarray,
    boundary_mask: np.ndarray,
) -> np.ndarray:
    """Decide for each grapheme whether a boundary precedes it.

    Args:
        hashed: uint32 (hashed_row_count,), `CompiledSegmenter.hashed`.
        direct: uint32 (DIRECT_ROWS,), `CompiledSegmenter.direct`.
        char_ids: uint16 (grapheme_count,), with ROW_PADDING around each row.
        scripts: uint8 (grapheme_count,).
        boundary_mask: int8 (grapheme_count,). SPLIT forces a boundary, JOIN forbids one.

    Returns:
        uint8 (grapheme_count,), 1 where a boundary precedes the grapheme.
    """
    grapheme_count = len(boundary_mask)
    boundaries = np.ones(grapheme_count, np.uint8)
    capacity = min(_CHUNK_SIZE, grapheme_count) + LANES
    keys, sums = np.empty((PATTERNS, capacity), np.uint32), np.empty((2, capacity), np.uint32)
    # The boundaries to score run from the first row's second grapheme to the start of the final padding.
    for first in range(ROW_PADDING + 1, grapheme_count - ROW_PADDING, _CHUNK_SIZE):
        count = min(_CHUNK_SIZE, grapheme_count - ROW_PADDING - first)
        compute_pattern_keys(keys, char_ids, scripts, first - 1, count + LANES - 1)
        _sum_rows(sums, keys, hashed, direct, count + LANES - 1)
        _write_boundaries(boundaries, sums, boundary_mask, first, count)
    return boundaries
