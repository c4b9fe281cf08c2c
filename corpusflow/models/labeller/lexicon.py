"""The lexicon: a hash table of words, with linear probing. It stores hashes, and not the words themselves.

An entry is a uint32, and an empty bucket is 0:

    bits 0-12   the id of the word's candidate set, which lists its possible labels; never 0
    bits 13-15  its frequency level
    bits 16-31  the same bits of its 64-bit key

Frequent words are inserted first, so nearly every token of real text is found at the first probe.

About one unknown word in 2,000 collides with a known word or suffix. That may decide its part of speech, but
must not edit it. So an entry whose candidates can change a word also has a fingerprint: 15 more bits of
hash, in a second table of uint16.
"""

import numpy as np
from numba import int64, uint64

from corpusflow.jit.decorators import inlined, kernel
from corpusflow.jit.hashing import mix_hash
from corpusflow.jit.intrinsics import load64, unlikely

CANDIDATE_SET_BITS = 13
CANDIDATE_SET_MASK = (1 << CANDIDATE_SET_BITS) - 1
# Level 0 is a word that only the gold data has. The tagger does not use it as a feature, because in training
# such a word would always be present, and on new text it would not.
MAX_FREQUENCY_LEVEL = 7

_KEY_MASK, _VALUE_MASK = 0xFFFF0000, 0xFFFF
_LOAD_FACTOR, _FINGERPRINT_LOAD_FACTOR = 0.7, 0.5


@inlined
def finalise_key(key: int, last_char_ids: int) -> int:
    """Mix the last one to four char ids of a word, packed in 64 bits, into the hash of those before them."""
    return mix_hash(key, last_char_ids) * uint64(0xD6E8FEB86659FD93)


@inlined
def hash_word(char_ids: np.ndarray, start: int, end: int) -> int:
    """Return the key of the word `char_ids[start:end]`. The uint16 array needs three items after `end`."""
    key, index, remaining = uint64(0), int64(start), int64(end) - int64(start)
    while unlikely(remaining > 4):
        key = mix_hash(key, load64(char_ids, index))
        index += 4
        remaining -= 4
    return finalise_key(key, load64(char_ids, index) & ~uint64(0) >> uint64(64 - 16 * remaining))


@inlined
def hash_suffix(char_ids: np.ndarray, start: int, end: int) -> int:
    """Return the key of a suffix. Suffixes share the table, and give the candidates of unknown words."""
    return mix_hash(hash_word(char_ids, start, end), 1)


@inlined
def scale_hash(key: int, size: int) -> int:
    """Map the high 32 bits of `key` to an index below `size`."""
    return (key >> uint64(32)) * uint64(size) >> uint64(32)


@inlined
def get_first_bucket(table: np.ndarray, key: int) -> int:
    """Return the index at which probing for `key` starts, in the hash table or the fingerprint table."""
    return scale_hash(key, len(table))


@inlined
def _get_next_bucket(table: np.ndarray, bucket: int) -> int:
    return bucket + uint64(1) if bucket + uint64(1) < uint64(len(table)) else uint64(0)


@inlined
def entry_matches(entry: int, key: int) -> bool:
    """Return whether `entry` holds the bits of `key`."""
    return (uint64(entry) ^ key) & uint64(_KEY_MASK) == 0


@inlined
def find_entry(hash_table: np.ndarray, key: int) -> int:
    """Return the frequency level and the candidate set id of `key`, as its entry packs them, or 0."""
    bucket = get_first_bucket(hash_table, key)
    while hash_table[bucket] and not entry_matches(hash_table[bucket], key):
        bucket = _get_next_bucket(hash_table, bucket)
    return int64(hash_table[bucket]) & _VALUE_MASK


@inlined
def compute_fingerprint(key: int, candidate_set: int) -> int:
    """Return a hash whose high bits choose a bucket, and whose low 16 bits, never 0, are stored there."""
    return mix_hash(key, candidate_set) | uint64(1)


@inlined
def _find_fingerprint_bucket(fingerprints: np.ndarray, fingerprint: int) -> int:
    bucket = get_first_bucket(fingerprints, fingerprint)
    while fingerprints[bucket] and fingerprints[bucket] != np.uint16(fingerprint):
        bucket = _get_next_bucket(fingerprints, bucket)
    return bucket


@inlined
def has_fingerprint(fingerprints: np.ndarray, key: int, candidate_set: int) -> bool:
    """Return whether the fingerprint table confirms that `key` has this candidate set."""
    return fingerprints[_find_fingerprint_bucket(fingerprints, compute_fingerprint(key, candidate_set))] != 0


@kernel
def hash_words(char_ids: np.ndarray, starts: np.ndarray, ends: np.ndarray, are_suffixes: bool) -> np.ndarray:
    """Return uint64 (word_count,), the key of each span of `char_ids` as a word or as a suffix."""
    keys = np.empty(len(starts), np.uint64)
    for index in range(len(keys)):
        start, end = starts[index], ends[index]
        keys[index] = hash_suffix(char_ids, start, end) if are_suffixes else hash_word(char_ids, start, end)
    return keys


@kernel
def build_hash_table(keys: np.ndarray, levels: np.ndarray, candidate_sets: np.ndarray) -> np.ndarray:
    """Build the uint32 hash table. Earlier keys are found in fewer probes.

    Args:
        keys: uint64 (entry_count,).
        levels: int64 (entry_count,), from 0 to MAX_FREQUENCY_LEVEL.
        candidate_sets: int64 (entry_count,), from 1 to CANDIDATE_SET_MASK.
    """
    hash_table = np.zeros(int(len(keys) / _LOAD_FACTOR) + 1, np.uint32)
    for index, key in enumerate(keys):
        bucket = get_first_bucket(hash_table, key)
        while hash_table[bucket]:
            bucket = _get_next_bucket(hash_table, bucket)
        value = levels[index] << CANDIDATE_SET_BITS | candidate_sets[index]
        hash_table[bucket] = key & uint64(_KEY_MASK) | uint64(value)
    return hash_table


@kernel
def build_fingerprints(keys: np.ndarray, candidate_sets: np.ndarray) -> np.ndarray:
    """Build the uint16 fingerprint table, from arrays like those of `build_hash_table`."""
    fingerprints = np.zeros(int(len(keys) / _FINGERPRINT_LOAD_FACTOR) + 1, np.uint16)
    for index, key in enumerate(keys):
        fingerprint = compute_fingerprint(key, candidate_sets[index])
        fingerprints[_find_fingerprint_bucket(fingerprints, fingerprint)] = fingerprint
    return fingerprints
