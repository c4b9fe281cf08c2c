"""The labeller on a GPU, in two kernel launches. Its labels are exactly those of `classifier`."""

import numpy as np
import torch
import triton
import triton.language as tl

from corpusflow.models.gpu.self_test import KernelMismatchError, decode_test_text
from corpusflow.models.gpu.streams import StreamPool
from corpusflow.models.labeller import classifier, features, lexicon
from corpusflow.models.labeller.classifier import LabellerTables, Labels, predict_labels
from corpusflow.models.labeller.gpu_hashing import (
    get_local_features,
    get_wide_features,
    hash_feature,
    mix_hash,
    pack_nibbles,
    uint64,
)
from corpusflow.models.labeller.gpu_lexicon import find_entry, has_fingerprint, hash_word, load_char_ids
from corpusflow.models.torch_utils import to_device, to_numpy
from corpusflow.text.graphemes import ROW_PADDING, Graphemes
from corpusflow.text.mask import SPLIT
from corpusflow.text.tokens import Tokens, boundaries_to_tokens

_TOKENS_PER_PROGRAM = 128

# Triton kernels can read only the globals that are `constexpr`.
_CANDIDATE_COUNT = tl.constexpr(classifier.CANDIDATE_COUNT)
_LEMMA_CANDIDATE_COUNT = tl.constexpr(classifier.LEMMA_CANDIDATE_COUNT)
_FIRST_CANDIDATE = tl.constexpr(classifier.FIRST_CANDIDATE)
_SET_WIDTH = tl.constexpr(classifier.CANDIDATE_SET_WIDTH)
_MAX_SUFFIX_LENGTH = tl.constexpr(classifier.MAX_SUFFIX_LENGTH)
_UNKNOWN_KEY = tl.constexpr(int(classifier.UNKNOWN_KEY))
_LOCAL_FEATURE_COUNT = tl.constexpr(features.LOCAL_FEATURE_COUNT)
_MAX_SHAPE_LENGTH = tl.constexpr(features.MAX_SHAPE_LENGTH)
_CANDIDATE_SET_MASK = tl.constexpr(lexicon.CANDIDATE_SET_MASK)
_ROW_PADDING = tl.constexpr(ROW_PADDING)


class GpuLabeller:
    """A labeller whose tables are on `device`."""

    def __init__(self, tables: LabellerTables, device: torch.device) -> None:
        self._tables, self._device = tables, device
        self._hash_table = to_device(tables.hash_table, device)
        self._fingerprints = to_device(tables.fingerprints, device)
        self._candidate_sets = to_device(tables.candidate_sets.astype(np.int32), device)
        self._weights = to_device(tables.weights, device)
        self._streams = StreamPool(device)

    def predict(self, graphemes: Graphemes, tokens: Tokens, lemmas_only: bool) -> Labels:
        """Label every token, as `predict_labels` does. If the GPU is out of memory, the CPU does it."""
        try:
            with self._streams.acquire():
                labels = to_numpy(self._launch_kernels(graphemes, tokens, lemmas_only))
        except torch.OutOfMemoryError:
            return predict_labels(self._tables, graphemes, tokens, lemmas_only)
        return Labels(np.arange(len(labels), dtype=np.uint32), labels.view(np.uint32))

    def run_self_test(self) -> None:
        """Raise KernelMismatchError unless the GPU and the CPU give the same labels for a few sentences."""
        graphemes, mask = decode_test_text()
        tokens = boundaries_to_tokens(graphemes, (mask == SPLIT).astype(np.uint8))
        expected = predict_labels(self._tables, graphemes, tokens, False)
        if not np.array_equal(self.predict(graphemes, tokens, False).labels, expected.labels):
            raise KernelMismatchError(self._device)

    def _launch_kernels(self, graphemes: Graphemes, tokens: Tokens, lemmas_only: bool) -> torch.Tensor:
        token_count = len(tokens.starts)
        shared_arguments = {
            "set_ids": torch.empty(token_count, dtype=torch.int32, device=self._device),
            "keys": torch.empty(token_count, dtype=torch.int64, device=self._device),
            "char_ids": to_device(graphemes.char_ids, self._device),
            "scripts": to_device(graphemes.scripts, self._device),
            "starts": to_device(tokens.starts, self._device),
            "ends": to_device(tokens.ends, self._device),
            "token_count": token_count,
            "candidate_sets": self._candidate_sets,
            "TOKENS": _TOKENS_PER_PROGRAM,
        }
        grid = (triton.cdiv(token_count, _TOKENS_PER_PROGRAM),)
        _look_up_words[grid](
            hash_table=self._hash_table,
            hash_table_size=len(self._hash_table),
            fingerprints=self._fingerprints,
            fingerprints_size=len(self._fingerprints),
            **shared_arguments,
        )
        labels = torch.empty(token_count, dtype=torch.int32, device=self._device)
        _score_candidates[grid](
            labels=labels,
            count_column=classifier.LEMMA_CANDIDATE_COUNT if lemmas_only else classifier.CANDIDATE_COUNT,
            weights=self._weights,
            bucket_count=len(self._weights) - classifier.MAX_LABELS,
            FEATURE_COUNT=self._tables.feature_count,
            **shared_arguments,
        )
        return labels


@triton.jit
def _load_token_spans(
    starts: tl.tensor, ends: tl.tensor, token_count: int, TOKENS: tl.constexpr
) -> tuple[tl.tensor, ...]:
    """Return this program's tokens, with their starts and ends. Extra lanes repeat the last, unmasked."""
    token = tl.minimum(tl.program_id(0) * TOKENS + tl.arange(0, TOKENS), token_count - 1)
    return token, tl.load(starts + token), tl.load(ends + token)


@triton.jit
def _find_candidate_set(tables: tl.tuple, key: tl.tensor, is_active: tl.tensor) -> tl.tensor:
    candidate_sets, hash_table, hash_table_size, fingerprints, fingerprints_size = tables
    set_id = find_entry(hash_table, hash_table_size, key, is_active) & _CANDIDATE_SET_MASK
    can_edit = tl.load(candidate_sets + set_id * _SET_WIDTH + _LEMMA_CANDIDATE_COUNT) != 0
    is_verified = has_fingerprint(fingerprints, fingerprints_size, key, set_id, can_edit)
    return tl.where(is_verified == can_edit, set_id, 0)


@triton.jit(do_not_specialize=["token_count", "hash_table_size", "fingerprints_size"])
def _look_up_words(
    set_ids: tl.tensor,
    keys: tl.tensor,
    char_ids: tl.tensor,
    scripts: tl.tensor,
    starts: tl.tensor,
    ends: tl.tensor,
    token_count: int,
    candidate_sets: tl.tensor,
    hash_table: tl.tensor,
    hash_table_size: int,
    fingerprints: tl.tensor,
    fingerprints_size: int,
    TOKENS: tl.constexpr,
) -> None:
    """Store each token's candidate set in `set_ids`, and its key in `keys`."""
    token, start, end = _load_token_spans(starts, ends, token_count, TOKENS)
    tables = candidate_sets, hash_table, hash_table_size, fingerprints, fingerprints_size
    key = hash_word(char_ids, start, end)
    set_id = _find_candidate_set(tables, key, start < end)
    tl.store(keys + token, tl.where(set_id != 0, key, _UNKNOWN_KEY))
    for length in range(_MAX_SUFFIX_LENGTH, 0, -1):
        suffix_key = mix_hash(hash_word(char_ids, end - length, end), 1)
        set_id |= _find_candidate_set(tables, suffix_key, (set_id == 0) & (end - start > length))
    tl.store(set_ids + token, tl.where(set_id != 0, set_id, tl.load(scripts + end - 1)))


@triton.jit
def _get_neighbour(words: tl.tuple, token: tl.tensor, DISTANCE: tl.constexpr) -> tuple[tl.tensor, ...]:
    set_ids, keys, starts, ends, token_count, candidate_sets = words
    neighbour = token + DISTANCE
    is_in_row = (neighbour >= 0) & (neighbour < token_count)
    for step in tl.static_range(min(DISTANCE, 0), max(DISTANCE, 0)):
        gap = tl.load(starts + token + step + 1, is_in_row, 0) - tl.load(ends + token + step, is_in_row, 0)
        is_in_row &= gap < _ROW_PADDING
    set_id = tl.load(set_ids + neighbour, is_in_row, 0)
    default_label = tl.load(candidate_sets + set_id * _SET_WIDTH + _FIRST_CANDIDATE, is_in_row, -1)
    return uint64(tl.load(keys + neighbour, is_in_row, 0)), uint64(set_id), uint64(default_label + 1)


@triton.jit(do_not_specialize=["token_count", "count_column", "bucket_count"])
def _score_candidates(
    labels: tl.tensor,
    set_ids: tl.tensor,
    keys: tl.tensor,
    char_ids: tl.tensor,
    scripts: tl.tensor,
    starts: tl.tensor,
    ends: tl.tensor,
    token_count: int,
    candidate_sets: tl.tensor,
    count_column: int,
    weights: tl.tensor,
    bucket_count: int,
    FEATURE_COUNT: tl.constexpr,
    TOKENS: tl.constexpr,
) -> None:
    """Store each token's best candidate in `labels`."""
    token, start, end = _load_token_spans(starts, ends, token_count, TOKENS)
    word, set_id = uint64(tl.load(keys + token)), tl.load(set_ids + token)
    left, right = load_char_ids(char_ids, start - 4, 4), load_char_ids(char_ids, end, 4)
    outer_scripts = pack_nibbles(
        tl.load(scripts + start - 1), tl.load(scripts + start - 2), tl.load(scripts + end)
    )
    pairs = get_local_features(word, uint64(set_id), outer_scripts, left, right)
    if FEATURE_COUNT > _LOCAL_FEATURE_COUNT:
        shape_length = tl.minimum(end - start, _MAX_SHAPE_LENGTH)
        spelling = (
            pack_nibbles(tl.load(scripts + start), tl.load(scripts + end - 1), shape_length),
            load_char_ids(char_ids, start, 1),
            load_char_ids(char_ids, end - 1, 1),
            hash_word(char_ids, tl.maximum(start, end - 2), end),
        )
        words = set_ids, keys, starts, ends, token_count, candidate_sets
        neighbours = (
            _get_neighbour(words, token, -2),
            _get_neighbour(words, token, -1),
            _get_neighbour(words, token, 1),
            _get_neighbour(words, token, 2),
        )
        pairs += get_wide_features(word, uint64(set_id), outer_scripts, left, spelling, neighbours)

    candidate_set = candidate_sets + set_id * _SET_WIDTH
    is_ambiguous = tl.load(candidate_set + count_column) > 1
    candidate_count = tl.where(is_ambiguous, tl.load(candidate_set + _CANDIDATE_COUNT), 0)
    best_label, best_score = (
        tl.load(candidate_set + _FIRST_CANDIDATE),
        tl.full([TOKENS], -(1 << 30), tl.int32),
    )
    rank = tl.zeros([], tl.int32)
    while rank < tl.max(candidate_count):
        is_candidate, label = rank < candidate_count, tl.load(candidate_set + _FIRST_CANDIDATE + rank)
        score = tl.zeros_like(best_score)
        for feature in tl.static_range(FEATURE_COUNT):
            offset = hash_feature(bucket_count, feature, pairs[feature][0], pairs[feature][1])
            score += tl.load(weights + offset + label, is_candidate, 0)
        best_label = tl.where(is_candidate & (score > best_score), label, best_label)
        best_score = tl.maximum(best_score, score)
        rank += 1
    tl.store(labels + token, best_label)
