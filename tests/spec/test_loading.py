"""Loading job files and the command line's overrides."""

import pickle
from pathlib import Path

import jsonschema
import pytest
import yaml

from corpusflow.errors import UsageError
from corpusflow.spec.loading import build_job_schema, load_job
from tests.harness.jobs import ROOT, write_file

JOB = "# 雪\nkind: annotate\nmodel: ja-fast\ninput:\n  paths: [corpus/*.txt]\noutput:\n  path: 012\n"


@pytest.fixture
def job_file(tmp_path):
    return write_file(tmp_path / "jobs/job.yaml", JOB)


def test_paths_resolve_from_the_job_file_and_overrides_from_the_working_directory(
    job_file, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    job = load_job(job_file)
    assert job.input.paths == (f"{job_file.parent}/corpus/*.txt",)
    assert job.output.path == f"{job_file.parent}/012"

    job = load_job(job_file, ["a.txt", "s3://bucket/b"], settings=["output.path=out", "model=./mine"])
    assert job.input.paths == (f"{tmp_path}/a.txt", "s3://bucket/b")
    assert (job.output.path, job.model) == (f"{tmp_path}/out", f"{tmp_path}/mine")


def test_job_records_its_file_but_not_as_a_setting(job_file, monkeypatch):
    monkeypatch.chdir(job_file.parent)
    job = load_job(Path(job_file.name))
    assert pickle.loads(pickle.dumps(job)).job_file == str(job_file)
    copy = type(job)(**job.model_dump())
    assert copy.job_file is None
    assert copy == job
    assert hash(copy.input) == hash(job.input)
    assert job != load_job(job_file, settings=["model=ja"])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_file_saved_on_windows_is_the_same_job(job_file, encoding):
    other_file = write_file(job_file.with_name("other.yaml"), JOB.replace("\n", "\r\n").encode(encoding))
    assert load_job(other_file) == load_job(job_file)


def test_schema_accepts_every_job_file_and_rejects_an_unknown_key():
    validator = jsonschema.Draft202012Validator(build_job_schema())
    for path in ROOT.glob("jobs/*.yaml"):
        validator.validate(yaml.safe_load(path.read_bytes()))
    job = {"kind": "annotate", "model": "ja", "input": {"paths": "a.txt"}, "output": {"path": "out"}}
    assert validator.is_valid(job)
    assert not validator.is_valid(job | {"input": {"path": "a.txt"}})


def test_text_output_has_tokens_by_default(job_file):
    assert load_job(job_file, settings=["output.format=text"]).output.fields == ("tokens",)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("input.colum=body", r"unknown key `input\.colum`\. Did you mean `column`\?"),
        ("ouptut.path=x", r"unknown key `ouptut`\. Did you mean `output`\?"),
        ("kind=anotate", "Did you mean `annotate`"),
        ("output.format=csv", r"`output\.format` cannot be 'csv'[^\n]*$"),
        ("output.fields=[lemma]", r"`output\.fields` cannot be 'lemma'.*'lemmas'"),
        ("output={path: x, format: text, fields: [tokens, pos]}", "takes one of the fields"),
        ("resources.workers=0", r"`resources\.workers` cannot be '0'"),
        ("input.encoding=shift-jys", "not a text encoding"),
        ("input.encoding=base64", "not a text encoding"),
        ("input.paths=[]", "either `paths` or `dataset`"),
        ("input.paths=[part-?.txt]", "Put quotes around a glob"),
        ("input.paths=*.txt", "Put quotes around a glob"),
        ("models.en=none", "`models` names `en`"),
        ("output.bpe=codes", "`bpe` is for one field"),
        ("output.search.fold_case=false", "`search` is for the formats"),
        ("output.search.drop_pos=[NOUNS]", "cannot be 'NOUNS'"),
        ("output=out", "`output` takes keys: path"),
        ("model.name=ja", "`model` has a value"),
        ("model", "key.path=value"),
    ],
)
def test_invalid_setting_is_named(job_file, setting, message):
    with pytest.raises(UsageError, match=message):
        load_job(job_file, settings=[setting])


@pytest.mark.parametrize("prefix", ["", "kind=", "output.format=", "resources.workers="])
def test_misplaced_uri_is_reported_without_its_secret(job_file, prefix):
    with pytest.raises(UsageError, match="s3://bucket/out") as error:
        load_job(job_file, settings=[f"{prefix}s3://KEY:7/hunter2=@bucket/out"])
    assert "hunter2" not in str(error.value)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not a job file"),
        (JOB + "model: ja\n", "line 8: `model` is given twice"),
        (JOB.replace("  path:", "\tpath:"), "line 7"),
        (JOB.encode("cp932"), "Save it as UTF-8"),
        (JOB.replace("model: ja-fast\n", ""), "`model` is missing"),
    ],
)
def test_invalid_file_is_rejected_with_its_cause(tmp_path, content, message):
    with pytest.raises(UsageError, match=message):
        load_job(write_file(tmp_path / "job.yaml", content))
