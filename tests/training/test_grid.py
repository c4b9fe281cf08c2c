"""A grid of sequence-to-sequence variants, on a real Ray."""

import json

import pytest

from corpusflow.reports.seq2seq import PUBLISHED_SCORES
from corpusflow.spec.loading import load_job
from tests.harness.browser import Page
from tests.harness.jobs import ROOT, write_file
from tests.harness.texts import format_conllu, make_toy_sentences
from tests.harness.training import submit_in_process


def write_grid_job(directory, **keys):
    # The HTML in the dev split reaches the report, as an error.
    splits = {
        "train": make_toy_sentences(60),
        "dev": [*make_toy_sentences(9, skip=60), [("<b>", "<img>", "X")]],
    }
    data = {
        name: str(write_file(directory / f"{name}.conllu", format_conllu(sentences)))
        for name, sentences in splits.items()
    }
    job = {"kind": "seq2seq", "data": data | {"test": data["train"]}, "output": {"path": "run"}}
    return write_file(directory / "job.yaml", json.dumps(job | keys))


def test_shipped_job_has_every_published_variant():
    names = {job.design.name for job in load_job(ROOT / "jobs/train_lemmatisers_ja.yaml").expand_jobs()}
    context_variants = {
        f"word2word-{symbols}{size}" for symbols in ("char", "bpe", "worpheme") for size in range(5, 31, 5)
    }
    assert names == PUBLISHED_SCORES.keys() | context_variants


@pytest.mark.parametrize(
    ("task", "expected"), [("word2word", (300, 100, 2, False)), ("joint", (512, 256, 3, True))]
)
def test_default_settings_depend_on_the_task(tmp_path, task, expected):
    [job] = load_job(write_grid_job(tmp_path, variants=[{"task": task}])).expand_jobs()
    config = job.design
    assert (config.word_size, config.state_size, config.decoder_depth, config.layer_norm) == expected


def test_variant_settings_override_the_grid_which_overrides_the_task(tmp_path):
    job_file = write_grid_job(
        tmp_path,
        settings={"word_size": 8, "state_size": 8},
        variants=[{"task": "joint", "settings": {"state_size": 4}}],
        segmenter={"members": 2},
    )
    ensemble, job = load_job(job_file).expand_jobs()
    assert (job.design.decoder_depth, job.design.word_size, job.design.state_size) == (3, 8, 4)
    assert ensemble.segmenter.members == 2


def test_failure_does_not_stop_other_variants_and_a_second_submit_keeps_them(ray_cluster, cli, tmp_path):
    settings = {"word_size": 16, "state_size": 16, "epochs": 30, "patience": 2, "beam": 2}
    converging = {
        "task": "word2word",
        "context": 5,
        "maxratio": [0, 2],
        "settings": {"optimiser": "adam", "learning_rate": 0.02},
    }
    diverging = {"task": "lenpred", "symbols": "digits", "settings": {"learning_rate": 1e38}}
    job_file = write_grid_job(tmp_path, settings=settings, variants=[converging, diverging])
    assert "lenpred-digits failed: The loss is not finite" in submit_in_process(job_file).error
    result = json.loads((tmp_path / "run/word2word-char5-maxratio2/result.json").read_bytes())
    assert len(result["learning"]["curve"]) == result["learning"]["best_epoch"] + 2 < 30

    job_file = write_grid_job(tmp_path, settings=settings, variants=[converging, {"task": "copying"}])
    plan = cli("submit", job_file, "--dry-run").stdout
    assert [line.split()[0] for line in plan.splitlines()] == ["Kept", "Kept", "Would"]
    assert "make base-copying from" in plan

    assert cli("report", "run", cwd=tmp_path).returncode == 0
    page = Page(tmp_path / "run-report.html")
    assert page.tags.isdisjoint({"b", "img"})
    assert "polyline" in page.tags
    assert page.get_texts_after("word2word-char5", 3)[2] == f"{result['scores']['test']['accuracy']:.2f}"
    assert {"<img>", "<lc>"} <= set(page.texts)
