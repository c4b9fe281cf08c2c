"""What the settings of a schedule do, and the stored names and formats of checkpoints. No Ray is started."""

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from corpusflow.spec.training import Pretraining, Schedule, TrainJob
from corpusflow.training.checkpoint import STATE_FILE, CheckpointError, TrainingState, read_state, write_state
from corpusflow.training.loop import find_best_epoch, is_finished
from corpusflow.training.tagger import plan_training
from tests.harness.jobs import write_file
from tests.harness.training import write_treebank


def make_history(dev_scores):
    return np.array([[1.0, score] for score in dev_scores]).reshape(-1, 2)


@pytest.mark.parametrize(("choose_from_epoch", "expected"), [(1, 1), (2, 3), (4, 4), (9, 5)])
def test_best_epoch_is_the_first_maximum_from_choose_from_epoch(choose_from_epoch, expected):
    history = make_history([90, 70, 80, 80, 60])
    assert find_best_epoch(history, Schedule(choose_from_epoch=choose_from_epoch)) == expected


@pytest.mark.parametrize(
    ("dev_scores", "settings", "expected"),
    [
        ([], {"patience": 1}, False),
        ([90, 80], {"patience": 2}, False),
        ([90, 80, 90], {"patience": 2}, True),
        ([90, 80, 91], {"patience": 2}, False),
        ([90, 80, 70], {"patience": 2, "choose_from_epoch": 2}, False),
        ([90, 80, 70], {}, False),
        ([70, 80, 90], {"epochs": 3}, True),
    ],
)
def test_run_ends_at_epochs_or_by_early_stopping(dev_scores, settings, expected):
    schedule = Schedule(**{"choose_from_epoch": 1} | settings)
    assert is_finished(make_history(dev_scores), schedule) == expected


@pytest.fixture(scope="module")
def job_keys(tmp_path_factory):
    directory = tmp_path_factory.mktemp("data")
    corpus = write_file(directory / "spaced.txt", "犬 が 走っ た 。\n" * 40)
    return {
        "data": write_treebank(directory, train_count=30, dev_count=5),
        "teacher": {"corpus": str(corpus)},
        "output": {"path": str(directory / "model")},
    }


def plan_stages(job_keys, **segmenter):
    return plan_training(TrainJob(**job_keys, segmenter=segmenter), lambda _status: None).stages


def list_run_keys(job_keys, **segmenter):
    return [stage.run_key for stage in plan_stages(job_keys, **segmenter)]


def test_run_keys_equal_those_of_version_0_1_0(job_keys):
    # That version computed these values. They cover every default of `segmenter` but `members` and `seed`.
    assert list_run_keys(job_keys) == ["d1d9364c83233a64", "be869795c066f843"]
    assert list_run_keys(job_keys, recurring_pieces=True) == ["7ca9e64d0587d32c", "0be47673eafc50ce"]


def test_setting_changes_the_run_keys_from_its_own_stage_on(job_keys):
    teacher_key, gold_key = list_run_keys(job_keys)
    assert list_run_keys(job_keys, members=9) == [teacher_key, gold_key]
    new_teacher_key, new_gold_key = list_run_keys(job_keys, learning_rate=0.5)
    assert new_teacher_key == teacher_key and new_gold_key != gold_key
    assert {teacher_key, gold_key}.isdisjoint(list_run_keys(job_keys, pretraining={"dropout": 0.3}))


def test_pretraining_epochs_together_make_the_requested_passes(job_keys):
    task = plan_stages(job_keys)[0].task
    schedule = Pretraining(epochs=4, passes=2, batch_size=8)
    epochs = [np.concatenate(list(task.iter_batches(schedule, epoch, seed=1))) for epoch in range(1, 5)]
    assert [len(example_indices) for example_indices in epochs] == [20] * 4
    assert np.bincount(np.concatenate(epochs)).tolist() == [2] * 40


def test_sentence_longer_than_the_window_is_split_between_tokens(job_keys):
    unsplit = plan_stages(job_keys)[1].task.examples
    split = plan_stages(job_keys, window=10)[1].task.examples
    assert split.lengths.max() <= 10 < unsplit.lengths.max()
    assert split.lengths.sum() == unsplit.lengths.sum()
    assert set(split.tags[split.starts]) == set(unsplit.tags[unsplit.starts])


@pytest.fixture
def state_file(tmp_path):
    arrays = {"bias": np.ones(2, np.float32)}
    state = TrainingState(
        weights=arrays, best_weights=arrays, optimiser_state=arrays, history=make_history([90])
    )
    write_state(str(tmp_path), state)
    assert read_state(str(tmp_path)).history.tolist() == [[1, 90]]
    return tmp_path / STATE_FILE


def test_checkpoint_with_a_later_version_is_rejected(state_file):
    save_file(load_file(state_file), state_file, {"format_version": "2"})
    with pytest.raises(CheckpointError, match=r"format version 2, .* up to 1\. Upgrade"):
        read_state(str(state_file.parent))


def test_truncated_checkpoint_is_rejected(state_file):
    state_file.write_bytes(state_file.read_bytes()[:-4])
    with pytest.raises(CheckpointError, match="is corrupt"):
        read_state(str(state_file.parent))
