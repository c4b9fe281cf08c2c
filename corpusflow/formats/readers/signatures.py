"""Recognise a binary or container file that is about to be read as lines of text."""

import re

from corpusflow.errors import UsageError

_UNPACK = "Unpack it, or save it as CSV or text."

# The magic number at the start of a file, what the file then is, and what the user can do. Where a magic
# number is printable, its pattern includes the bytes that follow, so that no text matches.
_SIGNATURES = (
    (rb"PK(\x03\x04|\x05\x06|\x07\x08)", "a zip archive (as .xlsx, .ods and .docx files are)", _UNPACK),
    (rb".{257}ustar(\x0000|  \x00)", "a tar archive", _UNPACK),
    (rb"7z\xbc\xaf\x27\x1c", "a 7z archive", _UNPACK),
    (rb"Rar!\x1a\x07", "a RAR archive", _UNPACK),
    (rb"\x04\x22\x4d\x18", "an LZ4 file", _UNPACK),
    (rb"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "a Microsoft Office file", "Save it as CSV or text."),
    (rb"%PDF-\d\.\d[ \t]*[\r\n]", "a PDF document", "Extract its text first."),
    (rb"SQLite format 3\x00", "an SQLite database", "Export a table as CSV."),
    (rb"Obj\x01", "an Avro file", "Convert it to Parquet."),
    (rb"\x1f\x8b\x08", "a gzip file", "Add .gz to its name."),
    (rb"BZh[1-9]1AY&SY", "a bzip2 file", "Add .bz2 to its name."),
    (rb"\xfd7zXZ\x00", "an xz file", "Add .xz to its name."),
    (rb"\x28\xb5\x2f\xfd", "a Zstandard file", "Add .zst to its name."),
    (rb"PAR1\x15", "a Parquet file", "Set `input.format: parquet`."),
    (rb"ARROW1\x00\x00|\xff{4}.{2}\x00\x00", "an Arrow IPC file", "Set `input.format: arrow`."),
    (rb"WARC/\d\.\d+\r?\n[\w-]+:", "a WARC or WET file", "For WET, set `input.format: wet`."),
)


def refuse_container_file(head: bytes, file_name: str) -> None:
    """Raise `UsageError` if `head`, the start of a file after decompression, has a known magic number."""
    for pattern, description, advice in _SIGNATURES:
        if re.match(pattern, head, re.DOTALL):
            raise UsageError(f"{file_name} is {description}, not lines of text. {advice}")
