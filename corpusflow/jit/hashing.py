"""The hash function behind every hashed table. Bundles store its results, so it can never change."""

from numba import uint64

from corpusflow.jit.decorators import inlined


@inlined
def mix_hash(key: int, value: int) -> int:
    """Combine `value` into the 64-bit hash `key`, by Fibonacci hashing and an xor-shift."""
    product = (uint64(key) ^ uint64(value)) * uint64(0x9E3779B97F4A7C15)
    return product ^ product >> uint64(32)
