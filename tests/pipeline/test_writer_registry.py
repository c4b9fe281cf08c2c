"""A new output format takes one class and one entry in `WRITERS`."""

import json
import subprocess
import sys
from typing import ClassVar

import pytest
from pydantic import ValidationError

from corpusflow.formats.arrow_utils import get_list_lengths
from corpusflow.formats.writers.base import Writer
from corpusflow.formats.writers.registry import WRITERS
from corpusflow.spec.output import Output
from tests.harness.exports import read_lines, read_parts, run_export
from tests.harness.jobs import encode_text_lines, make_job, read_manifest_json, run_locally, write_file


class TokenCountWriter(Writer):
    """Writes the number of tokens in each row."""

    suffix = ".counts"
    default_fields = allowed_fields = ("tokens",)
    sidecar_files: ClassVar = {"_unit.json": {"unit": "tokens"}}
    manifest_extras: ClassVar = {"counted": True}

    def encode(self, table, part_name):
        if table.num_rows == 0:
            return b""
        (annotated,) = self.options.annotated_columns
        return encode_text_lines(get_list_lengths(table[annotated.field_columns["tokens"]]))


@pytest.fixture
def corpus(tmp_path):
    return write_file(tmp_path / "a.txt", "本を読む\n雪\n")


@pytest.fixture(autouse=True)
def register_writer(monkeypatch):
    monkeypatch.setitem(WRITERS, "counts", f"{__name__}:TokenCountWriter")


def assert_holds_token_counts(directory):
    assert read_parts(directory) == {"part-0000000-0000000.counts": b"3\n1\n"}
    assert json.loads((directory / "_unit.json").read_bytes()) == {"unit": "tokens"}
    assert read_manifest_json(directory)["counted"] is True


def test_job_writes_resumes_and_overwrites_a_registered_format(corpus, tmp_path):
    for _ in range(2):
        run_locally(make_job(corpus, tmp_path / "out", output_format="counts"))
        assert_holds_token_counts(tmp_path / "out")
    run_locally(make_job(corpus, tmp_path / "out"), overwrite=True)
    assert list(read_parts(tmp_path / "out")) == ["part-0000000-0000000.parquet"]
    assert not (tmp_path / "out/_unit.json").exists()


def test_export_writes_a_registered_format(corpus, tmp_path):
    run_locally(make_job(corpus, tmp_path / "out"))
    run_export(tmp_path / "out", tmp_path / "file", "--format", "counts")
    assert read_lines(tmp_path / "file") == ["3", "1"]
    run_export(tmp_path / "out", tmp_path / "shards", "--format", "counts", "--shards")
    assert_holds_token_counts(tmp_path / "shards")


def test_validation_and_the_json_schema_follow_the_registry():
    assert "counts" in Output.model_json_schema()["properties"]["format"]["enum"]
    with pytest.raises(ValidationError, match="the format counts takes any of the fields tokens"):
        Output(path="out", format="counts", fields=["lemmas"])
    with pytest.raises(ValidationError, match="or 'counts'"):
        Output(path="out", format="count")


def test_validating_a_job_in_any_format_does_not_import_numba():
    script = """
import sys
from corpusflow.formats.writers.registry import WRITERS
from corpusflow.spec.annotate import AnnotateJob

for name in WRITERS:
    AnnotateJob(model="ja-fast", input={"paths": "a.txt"}, output={"path": "out", "format": name})
print(sorted({"numba", "ray", "torch"} & sys.modules.keys()))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"
