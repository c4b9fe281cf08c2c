"""The tagger's n-gram ids and lexicon features in Triton. They are exactly those of `tagger.features`."""

import torch
import triton
import triton.language as tl

from corpusflow.models.gpu.spans import RowSpans, load_program_spans
from corpusflow.models.labeller.gpu_hashing import finalise_key, mix_hash
from corpusflow.models.labeller.gpu_lexicon import find_entry
from corpusflow.models.labeller.lexicon import CANDIDATE_SET_BITS, MAX_FREQUENCY_LEVEL
from corpusflow.models.tagger import features as reference
from corpusflow.text.char_table import BLANK

_GRAPHEMES_PER_PROGRAM, _ROWS_PER_PROGRAM = 128, 8
# MAX_WORD_LENGTH and LEXICON_FEATURE_COUNT, rounded up to powers of two.
_LENGTH_WIDTH, _FEATURE_WIDTH = tl.constexpr(16), tl.constexpr(32)

_MAX_WORD_LENGTH = tl.constexpr(reference.MAX_WORD_LENGTH)
_MAX_LENGTH_BUCKET = tl.constexpr(reference.MAX_LENGTH_BUCKET)
_WORD_STARTS, _WORD_ENDS = tl.constexpr(reference.WORD_STARTS), tl.constexpr(reference.WORD_ENDS)
_WORD_INSIDE, _SCRIPT = tl.constexpr(reference.WORD_INSIDE), tl.constexpr(reference.SCRIPT)
_PATH_STARTS, _PATH_ENDS = tl.constexpr(reference.PATH_STARTS), tl.constexpr(reference.PATH_ENDS)
_FEATURE_COUNT, _FEATURE_ONE = (
    tl.constexpr(reference.LEXICON_FEATURE_COUNT),
    tl.constexpr(reference.FEATURE_ONE),
)
_BASE_STRENGTH = tl.constexpr(reference.BASE_STRENGTH)
_STRENGTH_PER_LEVEL = tl.constexpr(reference.STRENGTH_PER_LEVEL)
_MIN_WORD_COST, _COST_PER_LEVEL = (
    tl.constexpr(reference.MIN_WORD_COST),
    tl.constexpr(reference.COST_PER_LEVEL),
)
_UNKNOWN_COST = tl.constexpr(reference.UNKNOWN_COST)
_MAX_LEVEL, _LEVEL_SHIFT = tl.constexpr(MAX_FREQUENCY_LEVEL), tl.constexpr(CANDIDATE_SET_BITS)
_BLANK = tl.constexpr(BLANK)


def look_up_ngrams(char_ids: torch.Tensor, keys: torch.Tensor, order_offsets: torch.Tensor) -> torch.Tensor:
    """Return int32 (ORDERS, grapheme_count), the id of each n-gram.

    Args:
        char_ids: int16 (grapheme_count,).
        keys: int64, the vocabulary's keys of every order, end to end.
        order_offsets: int64 (ORDERS + 1,), where each order starts in `keys`.
    """
    ngram_ids = char_ids.new_empty((reference.ORDERS, len(char_ids)), dtype=torch.int32)
    grid = triton.cdiv(len(char_ids), _GRAPHEMES_PER_PROGRAM), reference.ORDERS
    _search_ngrams[grid](ngram_ids, char_ids, keys, order_offsets, len(char_ids), _GRAPHEMES_PER_PROGRAM)
    return ngram_ids


def compute_lexicon_features(
    char_ids: torch.Tensor, scripts: torch.Tensor, rows: RowSpans, lexicon: torch.Tensor
) -> torch.Tensor:
    """Return int8 (grapheme_count, LEXICON_FEATURE_COUNT).

    Args:
        char_ids: int16 (grapheme_count,).
        scripts: uint8 (grapheme_count,).
        rows: The rows of those graphemes.
        lexicon: int32, the lexicon's hash table.
    """
    count = len(char_ids)
    grid = (triton.cdiv(count, _GRAPHEMES_PER_PROGRAM),)
    levels = char_ids.new_empty((count, _LENGTH_WIDTH.value), dtype=torch.int8)
    features = char_ids.new_empty((count, reference.LEXICON_FEATURE_COUNT), dtype=torch.int8)
    _look_up_levels[grid](
        levels, char_ids, scripts, lexicon, len(lexicon), count, _GRAPHEMES_PER_PROGRAM, num_warps=2
    )
    _write_word_features[grid](features, levels, scripts, count, _GRAPHEMES_PER_PROGRAM)
    _write_path_features[rows.get_grid(_ROWS_PER_PROGRAM)](
        features=features,
        word_lengths=torch.empty_like(scripts),
        levels=levels,
        row_starts=rows.starts,
        row_lengths=rows.lengths,
        row_count=len(rows.starts),
        ROWS=_ROWS_PER_PROGRAM,
        num_warps=1,
    )
    return features


@triton.jit
def _load_char_id(char_ids: tl.tensor, index: tl.tensor, count: int) -> tl.tensor:
    return tl.load(char_ids + index, (index >= 0) & (index < count), 0).to(tl.int64) & 0xFFFF


@triton.jit(do_not_specialize=["count"])
def _search_ngrams(
    ngram_ids: tl.tensor,
    char_ids: tl.tensor,
    keys: tl.tensor,
    order_offsets: tl.tensor,
    count: int,
    GRAPHEMES: tl.constexpr,
) -> None:
    index, order = tl.program_id(0).to(tl.int64) * GRAPHEMES + tl.arange(0, GRAPHEMES), tl.program_id(1)
    key = _load_char_id(char_ids, index, count)
    key |= tl.where(order > 0, _load_char_id(char_ids, index - 1, count) << 16, 0)
    key |= tl.where(order > 1, _load_char_id(char_ids, index + 1, count) << 32, 0)
    first = tl.load(order_offsets + order)
    low, span = tl.zeros_like(key), tl.load(order_offsets + order + 1) - first
    while span > 1:
        low += tl.where(tl.load(keys + first + low + span // 2) <= key, span // 2, 0)
        span -= span // 2
    is_found = tl.load(keys + first + low, (index < count) & (span > 0), -1) == key
    tl.store(ngram_ids + order.to(tl.int64) * count + index, tl.where(is_found, low + 1, 0), index < count)


@triton.jit(do_not_specialize=["lexicon_size", "count"])
def _look_up_levels(
    levels: tl.tensor,
    char_ids: tl.tensor,
    scripts: tl.tensor,
    lexicon: tl.tensor,
    lexicon_size: int,
    count: int,
    GRAPHEMES: tl.constexpr,
) -> None:
    """Store the frequency level of the word of each length that starts at each grapheme."""
    index = tl.program_id(0).to(tl.int64) * GRAPHEMES + tl.arange(0, GRAPHEMES)
    key, packed_ids = tl.zeros([GRAPHEMES], tl.uint64), tl.zeros([GRAPHEMES], tl.uint64)
    is_active = index < count
    for last in tl.static_range(_MAX_WORD_LENGTH):
        if last and not last % 4:
            key, packed_ids = mix_hash(key, packed_ids), tl.zeros_like(packed_ids)
        is_active &= tl.load(scripts + index + last, is_active, _BLANK) != _BLANK
        packed_ids |= _load_char_id(char_ids, index + last, count).to(tl.uint64) << 16 * (last % 4)
        entry = find_entry(lexicon, lexicon_size, finalise_key(key, packed_ids), is_active)
        tl.store(levels + index * _LENGTH_WIDTH + last, entry >> _LEVEL_SHIFT, index < count)


@triton.jit(do_not_specialize=["count"])
def _write_word_features(
    features: tl.tensor, levels: tl.tensor, scripts: tl.tensor, count: int, GRAPHEMES: tl.constexpr
) -> None:
    """Write every column of `features`, with 0 in those of the cheapest path."""
    index = (tl.program_id(0).to(tl.int64) * GRAPHEMES + tl.arange(0, GRAPHEMES))[:, None]
    column, length = tl.arange(0, _FEATURE_WIDTH)[None, :], tl.arange(0, _LENGTH_WIDTH)[None, :] + 1
    # For words of each length: the highest level of those that start here, end here, and pass through here.
    is_valid = (index < count) & (length <= _MAX_WORD_LENGTH)
    starting = tl.load(levels + index * _LENGTH_WIDTH + length - 1, is_valid, 0).to(tl.int32)
    ending, passing = tl.zeros_like(starting), tl.zeros_like(starting)
    for distance in tl.static_range(1, _MAX_WORD_LENGTH):
        pointer = levels + (index - distance) * _LENGTH_WIDTH + length - 1
        level = tl.load(pointer, (index >= distance) & is_valid, 0).to(tl.int32)
        ending = tl.where(length == distance + 1, level, ending)
        passing = tl.where(length > distance + 1, tl.maximum(passing, level), passing)
    length_bucket = tl.minimum(length, _MAX_LENGTH_BUCKET)
    best_levels = tl.zeros([GRAPHEMES, _FEATURE_WIDTH], tl.int32)
    for feature in tl.static_range(_PATH_STARTS):
        # In Triton's interpreter, an operator's left operand must be the tensor and not the constant.
        if feature < _WORD_ENDS:
            matching = tl.where(length_bucket + _WORD_STARTS - 1 == feature, starting, 0)
        elif feature < _WORD_INSIDE:
            matching = tl.where(length_bucket + _WORD_ENDS - 2 == feature, ending, 0)
        else:
            matching = tl.where((length > 3).to(tl.int32) + _WORD_INSIDE == feature, passing, 0)
        best_levels = tl.where(column == feature, tl.max(matching, 1, keep_dims=True), best_levels)
    strength = tl.where(best_levels > 0, best_levels * _STRENGTH_PER_LEVEL + _BASE_STRENGTH, 0)
    strength = tl.where(
        column == tl.load(scripts + index, index < count, 0) + _SCRIPT, _FEATURE_ONE, strength
    )
    tl.store(
        features + index * _FEATURE_COUNT + column, strength, (index < count) & (column < _FEATURE_COUNT)
    )


@triton.jit(do_not_specialize=["row_count"])
def _write_path_features(
    features: tl.tensor,
    word_lengths: tl.tensor,
    levels: tl.tensor,
    row_starts: tl.tensor,
    row_lengths: tl.tensor,
    row_count: int,
    ROWS: tl.constexpr,
) -> None:
    """Find each row's cheapest segmentation, and mark its words. `word_lengths` holds the backpointers."""
    start, row_length = load_program_spans(row_starts, row_lengths, row_count, ROWS)
    # A ring buffer of the costs of reaching the latest positions.
    ring_index, costs = tl.arange(0, _LENGTH_WIDTH)[None, :], tl.zeros([ROWS, _LENGTH_WIDTH], tl.int64)
    end, max_length = tl.zeros([], tl.int64), tl.max(row_length)
    while end < max_length:
        end += 1
        length = ((end - 1 - ring_index) & (_LENGTH_WIDTH - 1)) + 1
        is_valid = (end <= row_length[:, None]) & (length <= end) & (length <= _MAX_WORD_LENGTH)
        level = tl.load(levels + (start[:, None] + end - length) * _LENGTH_WIDTH + length - 1, is_valid, 0)
        rarity = -level.to(tl.int32) + _MAX_LEVEL
        cost = costs + tl.where(level > 0, rarity * _COST_PER_LEVEL + _MIN_WORD_COST, _UNKNOWN_COST)
        # The inverted length is packed into the low bits, so that of equal costs the longest word wins.
        packed = cost * _LENGTH_WIDTH + _LENGTH_WIDTH - length
        best = tl.min(tl.where((level > 0) | (length == 1), packed, 1 << 62), 1)
        costs = tl.where(ring_index == end & (_LENGTH_WIDTH - 1), (best // _LENGTH_WIDTH)[:, None], costs)
        best_length = -(best % _LENGTH_WIDTH) + _LENGTH_WIDTH
        tl.store(word_lengths + start + end - 1, best_length, end <= row_length)
    tl.debug_barrier()
    remaining = row_length
    while tl.max(remaining) > 0:
        word_length = tl.load(word_lengths + start + remaining - 1, remaining > 0, 0)
        tl.store(
            features + (start + remaining - 1) * _FEATURE_COUNT + _PATH_ENDS, _FEATURE_ONE, remaining > 0
        )
        word_start = start + remaining - word_length
        tl.store(features + word_start * _FEATURE_COUNT + _PATH_STARTS, _FEATURE_ONE, remaining > 0)
        remaining -= word_length
