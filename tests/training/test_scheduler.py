"""Which jobs of a group run, and in what order. The jobs here need no Ray."""

import json
import os
import shutil
from contextlib import nullcontext

import pytest

import corpusflow
from corpusflow.cli import train as train_command
from corpusflow.errors import CorpusflowError, UsageError
from corpusflow.models.bundle import BundleMetadata, load_bundle, read_metadata
from corpusflow.spec.loading import load_job
from corpusflow.spec.training import ModelJob
from corpusflow.training.interfaces import TrainedModel, TrainingPlan
from corpusflow.training.registry import TRAINERS
from corpusflow.training.scheduler import run_jobs, select_jobs
from tests.harness.jobs import write_file
from tests.harness.texts import format_conllu, make_toy_sentences
from tests.harness.training import train_models, write_training_job, write_treebank

SMALL_MODEL = {"kind": "distil", "segmenter": {"rows": 4096}, "lemmatiser": {"weight_bytes": 4096}}
JOB_NAMES = ["teacher", "student", "other"]


def write_group(directory, names):
    job = {"kind": "group", "jobs": [f"{name}.yaml" for name in names]}
    return write_file(directory / "group.yaml", json.dumps(job))


def write_jobs(directory, release="r2.9"):
    """`student` is distilled from `teacher`. Only `teacher` reads the treebank in RELEASE/ud."""
    teacher_data = {split: f"{release}/ud/{split}.conllu" for split in ("train", "dev")}
    data = {"train": "train.conllu", "dev": "dev.conllu"}
    write_training_job(directory, "teacher", **SMALL_MODEL, data=teacher_data)
    write_training_job(
        directory,
        "student",
        **SMALL_MODEL,
        data=data,
        teacher={"model": "./teacher", "raw": "raw/*.txt"},
        output={"path": "student", "keep_work": True},
    )
    write_training_job(directory, "other", **SMALL_MODEL, data=data | {"lexicon": "words.tsv"})
    write_group(directory, JOB_NAMES)


def submit_group(directory, overwrite=False):
    train_command.run_training_job(
        load_job(directory / "group.yaml"), overwrite, False, lambda *_: nullcontext()
    )


def select_names(directory, overwrite=False):
    selection = select_jobs(load_job(directory / "group.yaml"), overwrite)
    return [job.output.path.rpartition("/")[2] for job in selection.pending]


def edit_training_record(model_directory, edit):
    metadata_file = model_directory / "bundle.json"
    content = json.loads(metadata_file.read_bytes())
    edit(content["training"])
    metadata_file.write_text(json.dumps(content))


@pytest.fixture(scope="module")
def trained_group(tmp_path_factory):
    directory = tmp_path_factory.mktemp("trained_group")
    write_treebank(directory / "r2.9/ud", train_count=40, dev_count=5)
    write_treebank(directory, train_count=20, dev_count=5)
    write_file(directory / "raw/a.txt", "猫が本を見た。\n")
    write_file(directory / "words.tsv", "歯\n")
    write_jobs(directory)
    submit_group(directory)
    return directory


@pytest.fixture
def group(trained_group, tmp_path):
    """A copy of the finished group, so every input has a new path and modification time."""
    return shutil.copytree(trained_group, tmp_path / "group", copy_function=shutil.copyfile)


def test_moved_inputs_with_the_same_content_are_not_retrained(group):
    (group / "r2.9").rename(group / "r2.14")
    (group / "raw/a.txt").rename(group / "raw/b.txt")
    write_jobs(group, release="r2.14")
    assert select_names(group) == []
    assert select_names(group, overwrite=True) == JOB_NAMES


def test_another_corpusflow_version_is_not_retrained(group):
    edit_training_record(group / "teacher", lambda record: record.update(version="0.0.9"))
    assert select_names(group) == []


def test_new_data_under_the_same_names_retrains_the_teacher_and_its_student(group, capsys):
    old_digests = {name: read_metadata(str(group / name)).digest for name in JOB_NAMES}
    shutil.copytree(group / "r2.9", group / "r2.14")
    new_sentence = [("猫が", "猫が", "NOUN"), ("本を見た", "本を見る", "VERB"), ("。", "。", "PUNCT")]
    write_file(group / "r2.14/ud/train.conllu", format_conllu([new_sentence] * 20))
    write_jobs(group, release="r2.14")

    submit_group(group)

    assert "the content of `data.train` has changed" in capsys.readouterr().out
    assert corpusflow.load(group / "teacher").tokens("猫が本を見た。") == ["猫が", "本を見た", "。"]
    assert read_metadata(str(group / "student")).digest != old_digests["student"]
    for name in ("teacher", "student"):
        assert load_bundle(str(group / name / "_previous")).metadata.digest == old_digests[name]
    assert not (group / "other/_previous").exists()
    assert select_names(group) == []


@pytest.mark.parametrize(
    ("file", "content", "expected"),
    [
        ("words.tsv", "爪\n", ["other"]),
        ("raw/a.txt", "猫が本を見る。\n", ["student"]),
        ("raw/new.txt", "犬\n", ["student"]),
        ("dev.conllu", format_conllu(make_toy_sentences(1)), ["student", "other"]),
    ],
    ids=["lexicon", "raw text", "new raw file", "dev"],
)
def test_changed_input_selects_only_the_jobs_that_read_it(group, file, content, expected):
    write_file(group / file, content)
    assert select_names(group) == expected


def test_teacher_replaced_outside_the_group_selects_its_student(group):
    shutil.copytree(group / "other", group / "teacher", dirs_exist_ok=True)
    write_group(group, ["student"])
    assert select_names(group) == ["student"]


def test_changed_base_model_selects_a_join_job(group):
    data = {"train": "train.conllu", "dev": "dev.conllu"}
    write_training_job(group, "long", kind="join", base="ja-fast", data=data)
    write_group(group, ["long"])
    submit_group(group)
    assert select_names(group) == []
    write_training_job(group, "long", kind="join", base="ja", data=data)
    assert select_names(group) == ["long"]


def test_changed_raw_text_is_labelled_again_despite_keep_work(group):
    submit_group(group, overwrite=True)  # Labels the raw text at its new path.
    assert not (group / "student/_previous").exists()
    old_digest = read_metadata(str(group / "student")).digest
    write_file(group / "raw/a.txt", "医者も地図を探した。\n" * 20)
    submit_group(group)
    assert read_metadata(str(group / "student")).digest != old_digest


def test_model_without_digests_is_retrained_and_backed_up(group, capsys):
    edit_training_record(group / "other", lambda record: record.pop("input_digests"))
    old_metadata = (group / "other/bundle.json").read_bytes()
    submit_group(group)
    assert "stored no digests" in capsys.readouterr().out
    assert (group / "other/_previous/bundle.json").read_bytes() == old_metadata
    assert select_names(group) == []


def test_model_with_other_settings_is_not_replaced_without_overwrite(group):
    edit_training_record(group / "other", lambda record: record["segmenter"].update(epochs=99))
    with pytest.raises(UsageError, match=r"other `segmenter` settings.*--overwrite"):
        select_names(group)


def test_failure_stops_only_the_dependent_job(group):
    for name in JOB_NAMES:
        shutil.rmtree(group / name)
    write_file(group / "r2.9/ud/train.conllu", "not CoNLL-U\n")
    with pytest.raises(CorpusflowError, match=r"student failed: It depends on .*teacher, which failed"):
        submit_group(group)
    assert [name for name in JOB_NAMES if (group / name / "bundle.json").exists()] == ["other"]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["student", "teacher"], "list a teacher before its students"),
        (["other", "duplicate"], "its own output"),
        (["group"], "`kind: group`, which cannot be in a group"),
        (["annotate"], "`kind: annotate`, which cannot be in a group"),
    ],
)
def test_invalid_group_is_rejected(group, names, message):
    shutil.copyfile(group / "other.yaml", group / "duplicate.yaml")
    write_training_job(group, "annotate", kind="annotate", model="ja-fast", input={"paths": "raw"})
    write_group(group, names)
    with pytest.raises(UsageError, match=message):
        select_names(group)


def plan_toy_training(job, on_status):
    on_status("Planning")
    model = TrainedModel(
        metadata=BundleMetadata(kind="compiled", fields=["tokens"], settings={}),
        sections={},
        dev_scores={"toy_f1": 12.345},
        extra_files={"toy.txt": b"toy"},
    )
    return TrainingPlan(build_model=lambda _members: model)


@pytest.fixture
def make_toy_job(monkeypatch, tmp_path):
    monkeypatch.setitem(TRAINERS, "toy", f"{__name__}:plan_toy_training")
    data = write_treebank(tmp_path, train_count=1, dev_count=1)
    return lambda name: ModelJob(kind="toy", data=data, output={"path": str(tmp_path / name)})


def test_new_job_kind_needs_only_a_trainer_and_a_registry_entry(make_toy_job, tmp_path):
    train_models(*select_jobs(make_toy_job("model"), overwrite=False).pending)
    assert (tmp_path / "model/toy.txt").read_bytes() == b"toy"
    assert "- toy_f1: 12.35" in (tmp_path / "model/CARD.md").read_text()


def test_later_job_starts_only_when_a_slot_is_free(make_toy_job, monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 2)
    jobs = [make_toy_job(f"model-{index}") for index in range(6)]
    active_jobs, active_counts = set(), []

    def record_start(job, _event):
        active_jobs.add(job.output.path)
        active_counts.append(len(active_jobs))

    for result in run_jobs(jobs, record_start):
        assert result.error is None
        active_jobs.remove(result.job.output.path)
    assert len(active_counts) == 6
    assert max(active_counts) <= 2


@pytest.mark.parametrize(
    ("keys", "status", "message"),
    [
        ({"segmenter": {"epoch": 3}}, 2, "Did you mean `epochs`?"),
        ({"teacher": {"model": "ja"}}, 2, "together with `raw`"),
        ({"data": {"train": "a", "dev": "a", "raw": "a", "lexicon": "a"}}, 2, "`data.raw` or `data.lexicon`"),
        ({"data": {"train": "missing.conllu", "dev": "b"}}, 1, "missing.conllu does not exist"),
        ({"output": {"path": "existing"}}, 2, "--overwrite"),
    ],
)
def test_invalid_job_is_rejected_before_ray_is_imported(cli, tmp_path, keys, status, message):
    write_file(tmp_path / "existing/bundle.json", "{}")
    data = write_treebank(tmp_path, train_count=1, dev_count=1)
    job_file = write_training_job(tmp_path, "model", **{"kind": "train", "data": data} | keys)
    result = cli("submit", job_file, env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert result.returncode == status and message in result.stderr
    assert "ray._private" not in result.stderr and "Traceback" not in result.stderr
