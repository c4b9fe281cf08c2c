"""Decompressing and decoding local files."""

import bz2
import gzip
import io
import lzma
import subprocess
import sys
import tracemalloc

import pytest

from corpusflow.errors import InputError, UsageError
from corpusflow.storage.files import open_decompressed, read_lines, wrap_decompressor

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

COMPRESSORS = {
    ".gz": gzip.compress,
    ".bz2": bz2.compress,
    ".xz": lambda data: lzma.compress(data, preset=0),
    ".zst": lambda data: zstd.compress(data, options={zstd.CompressionParameter.checksum_flag: 1}),
}
BLOCKS = [f"{index}番目の文。\n".encode() * 20 for index in range(3)]
CONTENT = b"".join(BLOCKS)

parametrize_compression = pytest.mark.parametrize("suffix", COMPRESSORS)


def compress_blocks(suffix):
    return [COMPRESSORS[suffix](block) for block in BLOCKS]


def decompress_bytes(data, suffix):
    with wrap_decompressor(io.BytesIO(data), f"a.txt{suffix}") as stream:
        return stream.read()


def assert_rejected(data, suffix):
    with pytest.raises(InputError, match=rf"^a\.txt\{suffix} is truncated or corrupt"):
        decompress_bytes(data, suffix)


@parametrize_compression
def test_every_stream_is_read(suffix):
    first, *others = compress_blocks(suffix)
    assert decompress_bytes(b"".join([first, COMPRESSORS[suffix](b""), *others]), suffix) == CONTENT


@parametrize_compression
def test_no_corrupt_byte_of_a_later_stream_changes_the_content_silently(suffix):
    first, second, third = compress_blocks(suffix)
    rejected_count = 0
    for offset in range(len(second)):
        corrupt = bytearray(second)
        corrupt[offset] ^= 0xFF
        try:
            # Some bytes, such as gzip's timestamp, do not affect the content.
            assert decompress_bytes(first + corrupt + third, suffix) == CONTENT
        except InputError as error:
            assert str(error).startswith(f"a.txt{suffix} is truncated or corrupt")
            rejected_count += 1
    assert rejected_count > len(second) // 2


@parametrize_compression
def test_truncation_inside_a_later_stream_is_rejected(suffix):
    first, second, _ = compress_blocks(suffix)
    for length in range(1, len(second)):
        assert_rejected(first + second[:length], suffix)


@parametrize_compression
def test_uncompressed_text_after_the_last_stream_is_rejected(suffix):
    assert_rejected(b"".join(compress_blocks(suffix)) + CONTENT, suffix)


@pytest.mark.parametrize("padding_bytes", [4, 3 * io.DEFAULT_BUFFER_SIZE])
def test_xz_stream_padding_is_skipped(padding_bytes):
    padded = b"".join(stream + bytes(padding_bytes) for stream in compress_blocks(".xz"))
    assert decompress_bytes(padded, ".xz") == CONTENT


@pytest.mark.parametrize(("suffix", "null_count"), [(".xz", 3), (".bz2", 4), (".zst", 4)])
def test_null_bytes_between_streams_are_rejected_unless_the_format_allows_them(suffix, null_count):
    assert_rejected(bytes(null_count).join(compress_blocks(suffix)), suffix)


def test_zstd_with_the_largest_window_is_read():
    # Streaming compression does not know the content's size, so the header declares the full window.
    compressor = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: 31})
    data = compressor.compress(CONTENT) + compressor.flush()
    with pytest.raises(zstd.ZstdError, match="too much memory"):
        zstd.decompress(data)
    assert decompress_bytes(data, ".zst") == CONTENT


@parametrize_compression
def test_memory_does_not_grow_with_the_compression_ratio(tmp_path, suffix):
    content_bytes = 16 << 20
    path = tmp_path / f"a.txt{suffix}"
    path.write_bytes(COMPRESSORS[suffix](b"a" * content_bytes))
    tracemalloc.start()
    try:
        with open_decompressed(str(path)) as stream:
            byte_count = sum(map(len, iter(lambda: stream.read(1 << 16), b"")))
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert byte_count == content_bytes
    assert peak_bytes < content_bytes // 4


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16"])
def test_lines_have_no_line_endings_or_byte_order_marks(tmp_path, encoding):
    path = tmp_path / "a.txt"
    path.write_bytes("\ufeff猫\r\n\ufeff犬\r鳥\u2028\n\n魚".encode(encoding))
    assert read_lines(str(path), encoding=encoding) == ["猫", "犬", "鳥\u2028", "", "魚"]


def test_decoding_error_names_the_line(tmp_path):
    path = tmp_path / "a.txt"
    path.write_bytes("猫\n".encode() * 5000 + b"\xff\n")
    with pytest.raises(InputError, match=r"a\.txt, line 5001: the file is not UTF-8"):
        read_lines(str(path))
    with pytest.raises(UsageError, match="'base64' is not a text encoding"):
        read_lines(str(path), encoding="base64")


def test_local_files_need_no_network_library(tmp_path):
    script = """
import sys
from corpusflow.storage import files, filesystem
filesystem.write_atomic("out/a.txt", b"text")
assert filesystem.get_file_info("out/a.txt") == filesystem.list_files("out", bool)["a.txt"]
assert files.read_lines("out/a.txt") == ["text"]
filesystem.delete_file("out/a.txt")
print(sorted({"requests", "urllib3", "tenacity", "pyarrow.fs"} & sys.modules.keys()))
""".replace("out", str(tmp_path))
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"
