"""Adding an input format, and importing only the readers that a job uses."""

import subprocess
import sys

import pyarrow as pa
import pytest
from pydantic import ValidationError

from corpusflow.formats.readers.base import Chunk, ParsedRows, Reader
from corpusflow.formats.readers.registry import READERS, ReaderEntry
from corpusflow.storage.files import read_bytes
from tests.harness.jobs import ROOT, make_job, run_to_table, write_file


class PipeSeparatedReader(Reader):
    """A toy format: documents separated by `|`."""

    def iter_chunks(self, source, options, chunk_bytes):
        content = read_bytes(source.location)
        yield Chunk(source=source, content=content, stored_bytes=source.size, first_line=1, opens_file=True)

    def parse(self, chunk, options):
        texts = chunk.content.decode().split("|")
        return ParsedRows(table=pa.table({"text": texts}), rejected_rows=[], line_count=len(texts))


@pytest.mark.parametrize(("name", "input_keys"), [("a.pipes", {}), ("a.txt", {"format": "pipes"})])
def test_one_registry_entry_adds_a_format(tmp_path, monkeypatch, name, input_keys):
    path = write_file(tmp_path / name, "雪が降る|雨だ")
    with pytest.raises(ValidationError, match="parquet"):
        make_job(path, tmp_path / "out", format="pipes")

    monkeypatch.setitem(READERS, "pipes", ReaderEntry(f"{__name__}:PipeSeparatedReader", (".pipes",)))

    table = run_to_table(make_job(path, tmp_path / "out", **input_keys))
    assert table["tokens"].to_pylist() == [["雪", "が", "降る"], ["雨", "だ"]]


def test_reading_a_small_text_file_imports_no_heavy_library():
    script = (
        "import sys; from tests.harness.reading import read_texts; read_texts('jobs/sample/ja.txt'); "
        "print(*sys.modules)"
    )
    result = subprocess.run(
        [sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True, check=True
    )
    modules = set(result.stdout.split())
    assert "corpusflow.formats.readers.text" in modules
    assert not modules & {"pandas", "datasets", "requests", "numba", "warcio", "fsspec", "pyarrow.parquet"}
