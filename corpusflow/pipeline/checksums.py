"""The checksum of a part, as commit records and manifests store it: XXH3-64 in hexadecimal."""

import pyarrow as pa
import xxhash

from corpusflow.storage.errors import translate_read_errors
from corpusflow.storage.files import open_raw

_READ_BYTES = 8 << 20


def compute_checksum(content: bytes | pa.Buffer) -> str:
    """Return the checksum of a part that is in memory."""
    return xxhash.xxh3_64_hexdigest(memoryview(content))


def compute_file_checksum(location: str) -> str:
    """Return the checksum of a stored part, which is read in blocks."""
    checksum = xxhash.xxh3_64()
    with open_raw(location) as file, translate_read_errors(location):
        while block := file.read(_READ_BYTES):
            checksum.update(block)
    return checksum.hexdigest()
