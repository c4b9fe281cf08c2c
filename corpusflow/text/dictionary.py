"""Match a user's dictionary against text, leftmost-longest, and write the matches into the boundary mask.

The entries form a trie whose nodes are hashes of prefixes, in one hash table with linear probing. The hashes
are of grapheme identities. Char ids only feed a filter that says where a match may start.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numba import int64, uint32, uint64

from corpusflow.jit.arrays import find_bytes
from corpusflow.jit.decorators import inlined, kernel
from corpusflow.jit.hashing import mix_hash
from corpusflow.jit.intrinsics import load64, prefetch, unlikely
from corpusflow.jit.memory import copy_to_huge_pages
from corpusflow.text.graphemes import ROW_PADDING, Graphemes, get_identities
from corpusflow.text.mask import JOIN, SPLIT
from corpusflow.text.tokens import TokenisedText, align_tokens

# The columns of a node. Its value is `entry_number << 1 | _HAS_CHILDREN`, where entries are numbered from 1
# and 0 means that no entry ends here. An empty bucket has the value 0.
_KEY, _VALUE = 0, 1
_HAS_CHILDREN = 1
_ROOT_KEY = 1

# Flags of the prefix filter: the hashed graphemes are an entry of two, or the first two or the first three
# graphemes of a longer entry.
_IS_ENTRY, _IS_BIGRAM_PREFIX, _IS_TRIGRAM_PREFIX = 1, 2, 4
_FILTER_BITS = 18
_PREFETCH_DISTANCE = 16


class DictionaryEntry(NamedTuple):
    """A word of the user's dictionary."""

    word: str
    tokens: list[str]  # what the word is split into
    lemmas: list[str]  # one for each token; empty where the dictionary gives none


class Trie(NamedTuple):
    """A dictionary in the form that `apply_dictionary` searches."""

    nodes: np.ndarray  # uint64 (a power of two, 2)
    is_entry: np.ndarray  # uint8 (65536,), by char id: 1 if an entry is that one grapheme
    prefix_filter: np.ndarray  # uint8 (1 << _FILTER_BITS,), flags by the hash of two or three char ids
    token_offsets: np.ndarray  # int32 (entry_count + 1,). Entry n has the tokens up to token_offsets[n + 1].
    token_spans: np.ndarray  # int32 (token_count, 2), start and end in graphemes from the entry's start


class DictionaryMatches(NamedTuple):
    """The dictionary's tokens in a text."""

    starts: np.ndarray  # uint32 (match_count,), the first grapheme, ascending
    token_indices: np.ndarray  # uint32 (match_count,), the index among the tokens of all entries


class _Cursors(NamedTuple):
    """The searches that are still descending the trie."""

    starts: np.ndarray  # uint32, the grapheme at which each began
    keys: np.ndarray  # uint64, the hash of the graphemes so far


def align_entries(entries: Sequence[DictionaryEntry]) -> TokenisedText:
    """Decode the entries as rows of text, each with its tokens."""
    words = pa.array([entry.word for entry in entries], pa.string())
    tokens = pa.array([entry.tokens for entry in entries], pa.list_(pa.string()))
    return align_tokens(pa.table({"text": words, "tokens": tokens}))


def build_trie(entries: TokenisedText) -> Trie:
    """Build the trie from the result of `align_entries`. Of two entries for one word, the first wins."""
    graphemes, tokens = entries.graphemes, entries.tokens
    entry_starts = np.repeat(graphemes.row_offsets[:-1], np.diff(tokens.row_offsets))
    max_node_count = len(graphemes.char_ids) - ROW_PADDING * len(graphemes.row_offsets)
    bucket_count = 2 << (max_node_count * 3 // 4).bit_length()
    trie = Trie(
        nodes=copy_to_huge_pages(np.zeros((bucket_count, 2), np.uint64)),
        is_entry=np.zeros(1 << 16, np.uint8),
        prefix_filter=np.zeros(1 << _FILTER_BITS, np.uint8),
        token_offsets=tokens.row_offsets,
        token_spans=np.stack([tokens.starts - entry_starts, tokens.ends - entry_starts], 1).astype(np.int32),
    )
    _insert_entries(trie, graphemes)
    return trie


@inlined
def _hash_prefix(char_ids: np.ndarray, start: int, length: int) -> int:
    """Return the index in the prefix filter of two or three char ids."""
    prefix = load64(char_ids, start) << uint64(64 - 16 * length) >> uint64(16)
    return prefix * uint64(0x9E3779B97F4A7C15) >> uint64(64 - _FILTER_BITS)


@inlined
def _find_bucket(nodes: np.ndarray, key: int) -> int:
    """Return the bucket that holds `key`, or the empty one that it would take."""
    bucket = key & uint64(len(nodes) - 1)
    while nodes[bucket, _KEY] != key and nodes[bucket, _VALUE]:
        bucket = bucket + uint64(1) & uint64(len(nodes) - 1)
    return bucket


@kernel
def _insert_entries(trie: Trie, graphemes: Graphemes) -> None:
    nodes, char_ids, identities = trie.nodes, graphemes.char_ids, get_identities(graphemes)
    for entry in range(len(graphemes.row_offsets) - 1):
        start, end = graphemes.row_offsets[entry], graphemes.row_offsets[entry + 1] - ROW_PADDING
        if end == start + 1:
            trie.is_entry[char_ids[start]] = 1
        elif end == start + 2:
            trie.prefix_filter[_hash_prefix(char_ids, start, 2)] |= _IS_ENTRY
        else:
            trie.prefix_filter[_hash_prefix(char_ids, start, 2)] |= _IS_BIGRAM_PREFIX
            trie.prefix_filter[_hash_prefix(char_ids, start, 3)] |= _IS_TRIGRAM_PREFIX
        key = uint64(_ROOT_KEY)
        for index in range(start, end):
            key = mix_hash(key, identities[index])
            bucket = _find_bucket(nodes, key)
            nodes[bucket, _KEY] = key
            if index < end - 1:
                nodes[bucket, _VALUE] |= uint64(_HAS_CHILDREN)
            elif nodes[bucket, _VALUE] <= _HAS_CHILDREN:
                nodes[bucket, _VALUE] |= uint64(entry + 1 << 1)


@inlined
def _advance_cursors(
    nodes: np.ndarray, identities: np.ndarray, cursors: _Cursors, count: int, depth: int, longest: np.ndarray
) -> int:
    """Move the first `count` cursors on by one grapheme, keep those that can go further, and count them.

    All cursors move before any moves again, so that their nodes can be prefetched. No entry contains
    padding, so none leaves its row. `longest` receives the number of each entry that a cursor completes.
    """
    starts, keys = cursors.starts, cursors.keys
    active_count = 0
    for index in range(count):
        keys[uint64(index)] = mix_hash(
            keys[uint64(index)], identities[uint64(starts[uint64(index)]) + uint64(depth)]
        )
    for index in range(count):
        upcoming_key = keys[uint64(min(index + _PREFETCH_DISTANCE, count - 1))]
        prefetch(nodes, 2 * int64(upcoming_key & uint64(len(nodes) - 1)))
        start, key = starts[uint64(index)], keys[uint64(index)]
        value = nodes[_find_bucket(nodes, key), _VALUE]
        # Branch-free, as neither outcome can be predicted: an entry that ends here replaces a shorter one.
        longest[start] = max(uint32(value >> uint64(1)), longest[start] * uint32(value <= _HAS_CHILDREN))
        starts[uint64(active_count)], keys[uint64(active_count)] = start, key
        active_count += int64(value) & _HAS_CHILDREN
    return active_count


@inlined
def _mark_matches(
    trie: Trie, starts: np.ndarray, longest: np.ndarray, mask: np.ndarray, matches: DictionaryMatches
) -> int:
    """Write the entries at `starts` that overlap no earlier one to `mask` and `matches`; count tokens."""
    match_count = previous_end = 0
    last_index = len(starts) - 1
    for index, start in enumerate(starts):
        prefetch(trie.token_offsets, longest[starts[uint64(min(index + _PREFETCH_DISTANCE, last_index))]])
        upcoming_entry = longest[starts[uint64(min(index + _PREFETCH_DISTANCE // 2, last_index))]]
        prefetch(trie.token_spans, 2 * trie.token_offsets[uint64(upcoming_entry - 1)])
        if start < previous_end:
            continue
        entry = int64(longest[start]) - 1
        for token in range(trie.token_offsets[uint64(entry)], trie.token_offsets[uint64(entry + 1)]):
            token_start = start + trie.token_spans[uint64(token), 0]
            token_end = start + trie.token_spans[uint64(token), 1]
            if token_start >= previous_end:  # Two tokens of an entry can share a grapheme cluster.
                for inner in range(token_start + 1, token_end):
                    mask[uint64(inner)] = JOIN
                mask[uint64(token_start)] = mask[uint64(token_end)] = SPLIT
                matches.starts[uint64(match_count)] = token_start
                matches.token_indices[uint64(match_count)] = token
                match_count += 1
                previous_end = token_end
    return match_count


@kernel
def apply_dictionary(trie: Trie, graphemes: Graphemes, mask: np.ndarray) -> DictionaryMatches:
    """Find the entries of `trie` in `graphemes`, and mark their tokens in `mask`, int8 (grapheme_count,)."""
    char_ids, is_entry, prefix_filter, nodes = (
        graphemes.char_ids,
        trie.is_entry,
        trie.prefix_filter,
        trie.nodes,
    )
    flags = np.zeros(len(char_ids), np.uint8)
    for index in range(len(char_ids) - ROW_PADDING):
        bigram_flags = prefix_filter[_hash_prefix(char_ids, index, 2)]
        trigram_flags = prefix_filter[_hash_prefix(char_ids, index, 3)]
        # The shifts bring _IS_BIGRAM_PREFIX and _IS_TRIGRAM_PREFIX down to bit 0, which is _IS_ENTRY.
        is_prefix = bigram_flags >> 1 & trigram_flags >> 2
        flags[uint64(index)] = (is_entry[char_ids[uint64(index)]] | bigram_flags | is_prefix) & _IS_ENTRY

    starts, identities = find_bytes(flags, 1), get_identities(graphemes)
    longest = np.zeros(len(char_ids), np.uint32)  # the number of the longest entry at each grapheme, or 0
    cursors = _Cursors(starts, np.empty(len(starts), np.uint64))
    for index in range(len(starts)):
        start = starts[uint64(index)]
        key = cursors.keys[uint64(index)] = mix_hash(_ROOT_KEY, identities[start])
        if unlikely(is_entry[char_ids[start]] != 0):
            longest[start] = nodes[_find_bucket(nodes, key), _VALUE] >> uint64(1)
    active_count, depth = len(starts), 1
    while active_count:
        active_count = _advance_cursors(nodes, identities, cursors, active_count, depth, longest)
        depth += 1

    for index in range(len(flags)):
        flags[uint64(index)] = longest[uint64(index)] != 0
    matches = DictionaryMatches(np.empty(len(char_ids), np.uint32), np.empty(len(char_ids), np.uint32))
    match_count = _mark_matches(trie, find_bytes(flags, 1), longest, mask, matches)
    return DictionaryMatches(matches.starts[:match_count], matches.token_indices[:match_count])
