"""Tagger training on a real Ray. Each run takes seconds to start, so the tests share two fixtures."""

import json
import signal
from types import SimpleNamespace

import pytest
import torch

import corpusflow
from corpusflow.models.bundle import load_bundle, read_metadata
from corpusflow.spec.loading import load_job
from tests.harness.jobs import write_file
from tests.harness.processes import PythonProcess, kill_all, watch_sockets
from tests.harness.training import train_models, write_training_job, write_treebank

SMALL_NETWORK = {"character_size": 8, "bigram_size": 8, "trigram_size": 4, "state_size": 16}
GOLD_EPOCH_COUNT = 5


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_treebank(tmp_path_factory.mktemp("treebank"))


@pytest.fixture(scope="module")
def data_parallel(ray_cluster, data, tmp_path_factory):
    """A model trained by two workers from the command line, and an ensemble trained by single workers."""
    directory = tmp_path_factory.mktemp("data_parallel")
    segmenter = SMALL_NETWORK | {"members": 1, "epochs": 2, "dropout": 0}
    # Where torch has no GPU, Ray is told of two, as on a node whose driver is too old.
    has_gpu = torch.cuda.is_available()
    environment = {} if has_gpu else {"RAY_OVERRIDE_RESOURCES": json.dumps({"GPU": 2})}
    resources = {"workers_per_model": 2, "gpus": 0 if has_gpu else "auto"}
    job_file = write_training_job(
        directory, "two_workers", kind="train", data=data, segmenter=segmenter, resources=resources
    )
    with PythonProcess("-m", "corpusflow", "submit", job_file, env=environment) as process:
        try:
            observed = watch_sockets(process)
        finally:
            process.kill_process_tree()
    assert process.returncode == 0, observed.stderr

    ensemble_file = write_training_job(
        directory,
        "ensemble",
        kind="train",
        data=data,
        segmenter=segmenter | {"members": 2},
        resources={"gpus": 0},
    )
    (ensemble_reports,) = train_models(load_job(ensemble_file))
    return SimpleNamespace(directory=directory, observed=observed, ensemble_reports=ensemble_reports)


def read_output_weights(directory, member_index):
    return load_bundle(str(directory)).sections[f"member-{member_index}"]["output.weight"]


@pytest.mark.slow
def test_two_workers_stay_on_loopback(data_parallel):
    assert data_parallel.observed.listeners
    assert not data_parallel.observed.external_addresses


@pytest.mark.slow
def test_two_workers_learn_the_same_weights_as_one(data_parallel):
    expected = read_output_weights(data_parallel.directory / "ensemble", 0)
    assert read_output_weights(data_parallel.directory / "two_workers", 0) == pytest.approx(
        expected, abs=0.01
    )


@pytest.mark.slow
def test_ensemble_members_learn_different_weights(data_parallel):
    first, second = (read_output_weights(data_parallel.directory / "ensemble", index) for index in (0, 1))
    assert first != pytest.approx(second, abs=0.01)


@pytest.mark.slow
def test_each_epoch_of_each_member_is_reported_once(data_parallel):
    reported = [(report.member_index, report.metrics.epoch) for report in data_parallel.ensemble_reports]
    assert sorted(reported) == [(0, 1), (0, 2), (1, 1), (1, 2)]
    log_lines = [line for line in data_parallel.observed.stderr.splitlines() if line.startswith("member")]
    assert [line.partition(", loss")[0] for line in log_lines] == [
        "member 1, data gold, epoch 1/2",
        "member 1, data gold, epoch 2/2",
    ]


@pytest.mark.slow
def test_output_directory_contains_only_the_bundle(data_parallel):
    names = sorted(file.name for file in (data_parallel.directory / "two_workers").iterdir())
    assert names == ["CARD.md", "arrays.safetensors", "bundle.json"]


@pytest.mark.skipif(torch.cuda.is_available(), reason="torch can use this machine's GPU")
@pytest.mark.slow
def test_unusable_gpu_is_reported_once_in_the_log_and_in_the_summary(data_parallel):
    assert data_parallel.observed.stderr.count("falls back to the CPU") == 1
    assert data_parallel.observed.stdout.count("falls back to the CPU") == 1


@pytest.fixture(scope="module")
def resumed(ray_cluster, data, tmp_path_factory):
    """One job with a teacher and a lexicon: killed in its gold stage and resumed, and also uninterrupted."""
    directory = tmp_path_factory.mktemp("resumed")
    corpus = write_file(directory / "spaced.txt", "犬 が 走っ た 。\n" * 40)
    lexicon = write_file(directory / "words.tsv", "磨い\t磨く\tVERB\n歯\n")
    schedule = {"members": 1, "epochs": GOLD_EPOCH_COUNT, "dropout": 0.1, "pretraining": {"epochs": 1}}
    killed_file, uninterrupted_file = (
        write_training_job(
            directory,
            name,
            kind="train",
            data=data | {"lexicon": str(lexicon)},
            teacher={"corpus": str(corpus)},
            segmenter=SMALL_NETWORK | schedule,
            resources={"gpus": 0},
            # The checkpoints then remain, however late the kill arrives.
            output={"path": name, "keep_work": True},
        )
        for name in ("killed", "uninterrupted")
    )
    with PythonProcess("-m", "corpusflow", "submit", killed_file) as process:
        try:
            has_checkpoint = any("data gold, epoch 2/" in line for line in process.stderr)
        finally:
            kill_all(process.get_process_tree())
    assert has_checkpoint
    assert process.returncode == -signal.SIGKILL
    reports = train_models(load_job(killed_file), load_job(uninterrupted_file))
    return SimpleNamespace(directory=directory, resumed_reports=reports[0], uninterrupted_reports=reports[1])


def test_resumed_job_repeats_no_checkpointed_epoch(resumed):
    assert all(report.stage_name == "gold" for report in resumed.resumed_reports)
    assert all(report.metrics.epoch > 2 for report in resumed.resumed_reports)


def test_resumed_job_writes_the_same_model_as_an_uninterrupted_one(resumed):
    killed, uninterrupted = (
        read_metadata(str(resumed.directory / name)) for name in ("killed", "uninterrupted")
    )
    assert killed.digest == uninterrupted.digest
    assert uninterrupted.training["dev"]["lemma_f1"] > 95


def test_teacher_stage_precedes_gold_stage(resumed):
    stage_names = [report.stage_name for report in resumed.uninterrupted_reports]
    assert stage_names == ["teacher"] + ["gold"] * GOLD_EPOCH_COUNT


def test_tagger_takes_lemmas_from_the_lexicon(resumed):
    model = corpusflow.load(resumed.directory / "uninterrupted")
    assert model.lemmas("猫が歯を 磨い た。") == ["猫", "が", "歯", "を", "磨く", "た", "。"]
