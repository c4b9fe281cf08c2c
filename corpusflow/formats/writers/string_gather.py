"""The kernel that concatenates strings, selected by index, into rows."""

import numpy as np
import pyarrow as pa
from numba import int64, uint64

from corpusflow.errors import InputError
from corpusflow.jit.arrays import COPY_PADDING, copy_padded
from corpusflow.jit.decorators import kernel
from corpusflow.text.batch import make_text_batch

# An Arrow string array has int32 offsets.
_MAX_OUTPUT_BYTES = 2**31 - 1


def gather_strings(
    strings: pa.Array, indices: np.ndarray, row_offsets: np.ndarray, trim_bytes: int
) -> pa.Array:
    """Return string (row_count,): for each row, the concatenation of the strings that it selects.

    Args:
        strings: string (string_count,). A null one must span no bytes, and adds nothing.
        indices: int32 (index_count,), indices into `strings`.
        row_offsets: int64 (row_count + 1,). Row r selects `indices[row_offsets[r]:row_offsets[r + 1]]`.
        trim_bytes: How many bytes to remove from the end of each non-empty row: its last separator.

    Raises:
        InputError: The result would exceed 2 GB.
    """
    data, starts, ends = make_text_batch(strings)
    padded_data = np.append(data, np.zeros(COPY_PADDING, np.uint8))
    string_offsets = np.append(starts[:1], ends).astype(np.int32)
    output, output_offsets = _copy_strings(padded_data, string_offsets, indices, row_offsets, trim_bytes)
    row_count = len(row_offsets) - 1
    return pa.StringArray.from_buffers(row_count, pa.py_buffer(output_offsets), pa.py_buffer(output))


@kernel
def _copy_strings(
    data: np.ndarray,
    string_offsets: np.ndarray,
    indices: np.ndarray,
    row_offsets: np.ndarray,
    trim_bytes: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Do the work of `gather_strings`, which describes the last three arguments.

    Args:
        data: uint8, the strings' bytes followed by COPY_PADDING more.
        string_offsets: int32 (string_count + 1,), offsets into `data`.

    Returns:
        The result's uint8 data and its int32 (row_count + 1,) offsets.
    """
    capacity = COPY_PADDING
    for index in indices:
        capacity += string_offsets[uint64(index) + uint64(1)] - string_offsets[uint64(index)]
    if capacity > _MAX_OUTPUT_BYTES:
        raise InputError("The lines of one part would exceed 2 GB. Lower `input.piece_bytes`.")
    output = np.empty(capacity, np.uint8)
    output_offsets = np.zeros(len(row_offsets), np.int32)
    size = 0
    for row in range(len(row_offsets) - 1):
        for position in range(row_offsets[row], row_offsets[row + 1]):
            string_index = uint64(indices[uint64(position)])
            start = int64(string_offsets[string_index])
            length = string_offsets[string_index + uint64(1)] - start
            copy_padded(output, size, data, start, length)
            size += length
        size = max(size - trim_bytes, output_offsets[row])
        output_offsets[row + 1] = size
    return output[:size], output_offsets
