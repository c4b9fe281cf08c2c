"""Group examples of similar length into batches, so that little of a batch is padding."""

from collections.abc import Iterator

import numpy as np

# Lengths with the same quotient by this width are in the same bucket.
_BUCKET_WIDTH = 10


def iter_bucketed_batches(
    example_indices: np.ndarray, lengths: np.ndarray, batch_size: int, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Yield batches of example indices in random order, each sorted by decreasing length.

    Args:
        example_indices: int64 (selected_count,): the examples of this epoch.
        lengths: int64 (example_count,): the length of every example.
    """
    shuffled = rng.permutation(example_indices)
    bucketed = shuffled[np.argsort(lengths[shuffled] // _BUCKET_WIDTH, kind="stable")]
    for start in rng.permutation(np.arange(0, len(bucketed), batch_size)):
        batch = bucketed[start : start + batch_size]
        yield batch[np.argsort(-lengths[batch], kind="stable")]
