"""Name the directories in `_work` after the inputs that determine their content."""

import hashlib

import numpy as np


def compute_run_key(*inputs: object) -> str:
    """Return 16 hexadecimal digits that identify `inputs`.

    An array, which must be contiguous, is hashed by its bytes; any other value by its `repr`. The key is a
    stored format: if it changes for the same job, the checkpoints of earlier versions are not found.
    """
    digest = hashlib.sha256()
    for value in inputs:
        digest.update(value.data if isinstance(value, np.ndarray) else repr(value).encode())
    return digest.hexdigest()[:16]
