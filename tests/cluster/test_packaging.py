import json

import pytest
import yaml

from corpusflow.cluster.packaging import JOB_FILE, package_job
from corpusflow.errors import UsageError
from corpusflow.spec.loading import load_job
from tests.harness.jobs import make_job, replace_job, write_file


def write_bundle(directory, array_bytes=10):
    write_file(directory / "bundle.json", "{}")
    write_file(directory / "arrays.safetensors", bytes(array_bytes))
    return str(directory)


@pytest.fixture
def working_directory(tmp_path):
    (tmp_path / "working").mkdir()
    return tmp_path / "working"


def test_model_named_twice_is_shipped_and_counted_once(tmp_path, working_directory):
    model = write_bundle(tmp_path / "model", array_bytes=100_000)
    job = make_job(tmp_path / "a.tsv", tmp_path / "out", model=model, column=["a", "b"])

    package_job(replace_job(job, models={"b": model}), working_directory, max_bytes=150_000)

    packaged = load_job(working_directory / JOB_FILE)
    assert packaged.model == packaged.models["b"] == str(working_directory / "shipped-0/model")
    assert (working_directory / "shipped-0/model/arrays.safetensors").stat().st_size == 100_000
    assert packaged.input.paths == job.input.paths


def test_limit_applies_to_the_total_size(tmp_path, working_directory):
    job = make_job(tmp_path / "a.txt", tmp_path / "out", model=write_bundle(tmp_path / "model", 100_000))
    job = replace_job(job, dictionary=str(write_file(tmp_path / "words.txt", bytes(100_000))))
    with pytest.raises(UsageError, match="local files total"):
        package_job(job, working_directory, max_bytes=150_000)


def test_teacher_that_the_group_trains_is_not_shipped(tmp_path, working_directory):
    stale_teacher = write_bundle(tmp_path / "teacher")
    data = {"train": "train.conllu", "dev": "dev.conllu"}
    jobs = {
        "teacher.yaml": {"kind": "train", "data": data, "output": {"path": stale_teacher}},
        "student.yaml": {
            "kind": "distil",
            "data": data,
            "teacher": {"model": stale_teacher, "raw": ["raw.txt"]},
            "output": {"path": "student"},
        },
        "group.yaml": {"kind": "group", "jobs": ["teacher.yaml", "student.yaml"]},
    }
    for name, job in jobs.items():
        write_file(tmp_path / name, json.dumps(job))

    package_job(load_job(tmp_path / "group.yaml"), working_directory, max_bytes=10**6)

    _, student_file = yaml.safe_load((working_directory / JOB_FILE).read_text())["jobs"]
    assert load_job(working_directory / student_file).teacher.model == stale_teacher
