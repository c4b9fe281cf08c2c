"""Current code reads what corpusflow 0.1.0 stored. `write_fixtures.py` wrote the fixtures."""

import json
import os
import re
import shutil

import pytest
import yaml
from safetensors.numpy import load_file, save_file

import corpusflow
from corpusflow.errors import UsageError
from corpusflow.pipeline.job import run
from corpusflow.spec.annotate import AnnotateJob
from tests.compatibility.write_fixtures import (
    BUILD_DIRECTORY,
    FIXTURE_DIRECTORY,
    INPUT_MTIME_NS,
    TABLE_FORMATS,
    extract_report_rows,
    parse_epoch_losses,
    read_parquet_rows,
    read_rejected_rows,
)
from tests.harness.training import submit_in_process


@pytest.fixture
def fixture_root(tmp_path):
    """A copy of the fixtures, with the stored path prefix replaced and the inputs' mtimes restored."""
    root = shutil.copytree(FIXTURE_DIRECTORY, tmp_path.resolve() / "fixtures")
    old_prefix, new_prefix = os.fsencode(BUILD_DIRECTORY), os.fsencode(root)
    for file in root.rglob("*"):
        if file.is_file() and old_prefix in (content := file.read_bytes()):
            file.write_bytes(content.replace(old_prefix, new_prefix))
    for file in (root / "inputs").iterdir():
        os.utime(file, ns=(INPUT_MTIME_NS, INPUT_MTIME_NS))
    return root


def read_json(file):
    return json.loads(file.read_bytes())


def read_expected(directory):
    return read_json(directory / "expected.json")


def run_job(directory):
    job = yaml.safe_load((directory / "job.yaml").read_bytes())
    run(AnnotateJob.model_validate(job | {"resources": {"executor": "local"}}))


def snapshot_parts(output_directory):
    """Include the inode and mtime, which change even if a part is rewritten with the same bytes."""
    parts = sorted(output_directory.glob("part-*"))
    assert parts
    return {part.name: (part.stat().st_ino, part.stat().st_mtime_ns, part.read_bytes()) for part in parts}


def replace_stored_setting(output_directory, key, value):
    """Replace `settings[key]` in the plan and, if the job is finished, in the manifest."""
    for file in [output_directory / "_state/plan", *output_directory.glob("_manifest.json")]:
        content = read_json(file)
        assert content["settings"][key] != value
        content["settings"][key] = value
        file.write_text(json.dumps(content))


def assert_resubmit_keeps_parts(directory):
    output_directory, expected = directory / "output", read_expected(directory)
    parts = snapshot_parts(output_directory)
    run_job(directory)
    assert snapshot_parts(output_directory) == parts
    manifest = read_json(output_directory / "_manifest.json")
    assert [part["name"] for part in manifest["parts"]] == list(parts)
    assert (manifest["rows"], manifest["rejected"]) == (expected["row_count"], 1)
    assert read_rejected_rows(output_directory) == expected["rejected_rows"]


def assert_resume_finishes_job(directory):
    output_directory, expected = directory / "output", read_expected(directory)
    finished_parts = snapshot_parts(output_directory)
    assert len(read_parquet_rows(output_directory)) < len(expected["rows"])
    run_job(directory)
    assert finished_parts.items() < snapshot_parts(output_directory).items()
    assert read_parquet_rows(output_directory) == expected["rows"]
    assert read_rejected_rows(output_directory) == expected["rejected_rows"]
    manifest = read_json(output_directory / "_manifest.json")
    assert (manifest["rows"], manifest["rejected"]) == (len(expected["rows"]), len(expected["rejected_rows"]))


def assert_query_terms_match(directory):
    expected_terms = read_expected(directory)["terms"]
    analyse = corpusflow.query_analyser(directory / "output")
    assert {query: analyse(query) for query in expected_terms} == expected_terms


@pytest.mark.parametrize("kind", ["compiled", "tagger", "seq2seq", "join"])
def test_bundle_gives_stored_annotations(kind):
    expected = read_expected(FIXTURE_DIRECTORY / "bundles" / kind)
    model = corpusflow.load(FIXTURE_DIRECTORY / expected["bundle"])
    assert model.annotate(expected["texts"]).to_pylist() == expected["rows"]


@pytest.mark.parametrize("table_format", TABLE_FORMATS)
def test_export_of_finished_job_gives_stored_text(cli, fixture_root, tmp_path, table_format):
    directory, export_file = fixture_root / "finished" / table_format, tmp_path / "export.conllu"
    expected = read_expected(directory)
    result = cli("export", directory / "output", export_file, *expected["export_options"])
    assert result.returncode == 0, result.stderr
    assert export_file.read_bytes().decode() == expected["export"]


@pytest.mark.parametrize("table_format", TABLE_FORMATS)
def test_report_of_finished_job_has_stored_rows(cli, fixture_root, tmp_path, table_format):
    directory, report_file = fixture_root / "finished" / table_format, tmp_path / "report.html"
    result = cli("report", directory / "output", "--to", report_file)
    assert result.returncode == 0, result.stderr
    report_rows = extract_report_rows(report_file.read_bytes().decode())
    assert report_rows == read_expected(directory)["report_rows"]


@pytest.mark.parametrize("table_format", TABLE_FORMATS)
def test_resubmit_of_finished_job_keeps_every_part(fixture_root, table_format):
    assert_resubmit_keeps_parts(fixture_root / "finished" / table_format)


def test_interrupted_job_keeps_finished_parts_and_gives_uninterrupted_rows(fixture_root):
    assert_resume_finishes_job(fixture_root / "interrupted")


def test_query_analyser_gives_stored_terms(fixture_root):
    assert_query_terms_match(fixture_root / "index")


def test_different_version_does_not_refuse_resubmit(fixture_root):
    replace_stored_setting(fixture_root / "finished/parquet/output", "corpusflow", "0.0.9")
    assert_resubmit_keeps_parts(fixture_root / "finished/parquet")


def test_different_version_does_not_refuse_resume(fixture_root):
    replace_stored_setting(fixture_root / "interrupted/output", "corpusflow", "0.0.9")
    assert_resume_finishes_job(fixture_root / "interrupted")


def test_different_version_does_not_refuse_query_analyser(fixture_root):
    replace_stored_setting(fixture_root / "index/output", "corpusflow", "0.0.9")
    assert_query_terms_match(fixture_root / "index")


def test_different_model_digest_refuses_resume(fixture_root):
    output_directory = fixture_root / "interrupted/output"
    replace_stored_setting(output_directory, "model", "0" * 64)
    parts = snapshot_parts(output_directory)
    with pytest.raises(UsageError, match="`model`"):
        run_job(fixture_root / "interrupted")
    assert snapshot_parts(output_directory) == parts


def test_different_model_digest_refuses_query_analyser(fixture_root):
    replace_stored_setting(fixture_root / "index/output", "model", "0" * 64)
    with pytest.raises(UsageError, match="`model`"):
        corpusflow.query_analyser(fixture_root / "index/output")


def test_training_resumes_from_checkpoint_epoch(ray_cluster, fixture_root):
    directory = fixture_root / "checkpoint"
    expected = read_expected(directory)
    result = submit_in_process(directory / "job.yaml")
    assert result.error is None
    # A restart would log epoch 1. Weights or optimiser state that were not restored would change the losses.
    remaining_losses = dict(list(enumerate(expected["losses"], 1))[expected["finished_epoch_count"] :])
    assert parse_epoch_losses(result.stderr) == pytest.approx(remaining_losses, abs=0.015)
    # The tagger bundle is the same job's uninterrupted result. Rounding differs between CPUs, so only a
    # sentence from the training grammar is compared.
    uninterrupted = read_expected(fixture_root / "bundles/tagger")
    model = corpusflow.load(directory / "output")
    assert model.annotate(uninterrupted["texts"][:1]).to_pylist() == uninterrupted["rows"][:1]


def test_checkpoint_with_later_format_version_is_refused(ray_cluster, fixture_root):
    directory = fixture_root / "checkpoint"
    (state_file,) = directory.rglob("state.safetensors")
    save_file(load_file(state_file), state_file, {"format_version": "999"})
    stored_state = state_file.read_bytes()
    result = submit_in_process(directory / "job.yaml")
    message = result.error.replace(str(fixture_root), "")
    for pattern in ("checkpoint", r"\b999\b", "upgrade"):
        assert re.search(pattern, message, re.IGNORECASE), result.error
    assert state_file.read_bytes() == stored_state
    assert not (directory / "output/bundle.json").exists()
