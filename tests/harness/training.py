"""Toy data for training jobs, and a way to run them in this process."""

import io
import json
from collections import defaultdict
from contextlib import nullcontext, redirect_stderr, redirect_stdout
from types import SimpleNamespace

from corpusflow.cli.train import run_training_job
from corpusflow.errors import CorpusflowError
from corpusflow.spec.loading import load_job
from corpusflow.training.interfaces import EpochReport
from corpusflow.training.scheduler import run_jobs
from tests.harness.jobs import write_file
from tests.harness.texts import format_conllu, make_toy_sentences


def write_treebank(directory, train_count=205, dev_count=40):
    """Write two disjoint splits, and return them as a job's `data`."""
    splits = {
        "train": make_toy_sentences(train_count),
        "dev": make_toy_sentences(dev_count, skip=train_count),
    }
    return {
        name: str(write_file(directory / f"{name}.conllu", format_conllu(sentences)))
        for name, sentences in splits.items()
    }


def write_training_job(directory, name, **keys):
    """Write NAME.yaml, whose output directory is NAME unless `keys` has an `output`."""
    return write_file(directory / f"{name}.yaml", json.dumps({"output": {"path": name}} | keys))


def submit_in_process(job_file):
    """Run what `corpusflow submit` runs, but on the Ray of this process, which saves starting one.

    Returns:
        The `stdout` and `stderr` that it printed, and the message of its `error`, or None.
    """
    with redirect_stdout(io.StringIO()) as stdout, redirect_stderr(io.StringIO()) as stderr:
        try:
            run_training_job(load_job(job_file), False, False, lambda *_: nullcontext())
            error = None
        except CorpusflowError as raised:
            error = str(raised)
    return SimpleNamespace(stdout=stdout.getvalue(), stderr=stderr.getvalue(), error=error)


def train_models(*jobs):
    """Run `jobs` concurrently, raise the first error, and return the list of epoch reports of each."""
    reports = defaultdict(list)

    def record_event(job, event):
        if isinstance(event, EpochReport):
            reports[job.output.path].append(event)

    for result in list(run_jobs(jobs, record_event)):
        if result.error:
            raise result.error
    return [reports[job.output.path] for job in jobs]
