"""The lookups of `lexicon` in Triton, with one word in each lane. A lane that is not active finds nothing."""

import triton
import triton.language as tl

from corpusflow.models.labeller.gpu_hashing import (
    compute_fingerprint,
    finalise_key,
    mix_hash,
    scale_hash,
    uint64,
)


@triton.jit
def load_char_ids(char_ids: tl.tensor, start: tl.tensor, count: tl.tensor) -> tl.tensor:
    """Pack `count` char ids from `start`, or the first four of them, into a uint64."""
    packed = uint64(start * 0)
    for step in tl.static_range(4):
        packed |= uint64(tl.load(char_ids + start + step, step < count, 0).to(tl.uint16)) << 16 * step
    return packed


@triton.jit
def hash_word(char_ids: tl.tensor, start: tl.tensor, end: tl.tensor) -> tl.tensor:
    """Return the key of the word `char_ids[start:end]`."""
    key = uint64(start * 0)
    while tl.max(end - start) > 4:
        is_long = end - start > 4
        key = tl.where(is_long, mix_hash(key, load_char_ids(char_ids, start, end - start)), key)
        start = tl.where(is_long, start + 4, start)
    return finalise_key(key, load_char_ids(char_ids, start, end - start))


@triton.jit
def _probe_table(
    table: tl.tensor, size: int, key: tl.tensor, is_active: tl.tensor, SHIFT: tl.constexpr
) -> tl.tensor:
    """Return the first entry whose 16 bits from `SHIFT` on are those of `key`, or 0."""
    bucket, key_bits = scale_hash(key, size).to(tl.int32), (key >> SHIFT).to(tl.uint16)
    result = tl.zeros_like(bucket)
    while tl.max(is_active.to(tl.int32)) > 0:
        entry = tl.load(table + bucket, is_active, 0)
        differs = (entry >> SHIFT).to(tl.uint16) != key_bits
        result = tl.where(is_active & ~differs, entry, result)
        is_active &= (entry != 0) & differs
        bucket = tl.where(bucket + 1 < size, bucket + 1, 0)
    return result


@triton.jit
def find_entry(hash_table: tl.tensor, size: int, key: tl.tensor, is_active: tl.tensor) -> tl.tensor:
    """Return the frequency level and the candidate set id of `key`, as its entry packs them, or 0."""
    return _probe_table(hash_table, size, key, is_active, 16) & 0xFFFF


@triton.jit
def has_fingerprint(
    fingerprints: tl.tensor, size: int, key: tl.tensor, candidate_set: tl.tensor, is_active: tl.tensor
) -> tl.tensor:
    """Return whether the fingerprint table confirms that `key` has this candidate set."""
    return _probe_table(fingerprints, size, compute_fingerprint(key, candidate_set), is_active, 0) != 0
