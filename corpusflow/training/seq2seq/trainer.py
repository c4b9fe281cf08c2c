"""Plan the training of one variant of a grid, and build its bundle and result file."""

import functools
import json
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
import ray

from corpusflow.errors import InputError
from corpusflow.models.bundle import Arrays, Bundle, BundleMetadata, load_bundle
from corpusflow.models.loading import list_fields
from corpusflow.models.seq2seq.config import Seq2SeqConfig
from corpusflow.models.seq2seq.gold import Sentence, extract_sentences
from corpusflow.models.seq2seq.known_words import KnownWords
from corpusflow.reports.seq2seq import RESULT_FILE, RESULT_VERSION
from corpusflow.spec.seq2seq import Treebank, VariantJob
from corpusflow.storage.files import read_bytes
from corpusflow.storage.uris import join_location, redact_location
from corpusflow.training.data import read_labelled_text
from corpusflow.training.interfaces import Stage, StatusCallback, TrainedMember, TrainedModel, TrainingPlan
from corpusflow.training.loop import find_best_epoch
from corpusflow.training.ray_train import plan_scaling
from corpusflow.training.run_key import compute_run_key
from corpusflow.training.seq2seq.analysis import analyse_variant, compute_corpus_statistics
from corpusflow.training.seq2seq.task import Seq2SeqTask
from corpusflow.training.seq2seq.vocabulary import (
    build_bundle_settings,
    build_known_words,
    learn_joint_bpe_codes,
)


class _GridData:
    """The data that the variants of a grid share, by split name."""

    def __init__(self, treebank: Treebank, preprocess: bool) -> None:
        files = treebank.get_files()
        self.tables = {split: read_labelled_text(locations) for split, locations in files.items()}
        self.sentences: dict[str, list[Sentence]] = {}
        for split, locations in files.items():
            if not {"lemmas", "pos"} <= set(self.tables[split].schema.names):
                raise InputError(f"{redact_location(locations[0])} needs the columns `lemmas` and `pos`.")
            self.sentences[split] = extract_sentences(self.tables[split], preprocess=preprocess)
            if not self.sentences[split]:
                raise InputError(f"`preprocess` leaves no word in {redact_location(locations[0])}.")
        self.digest = compute_run_key(self.sentences["train"], self.sentences["dev"])
        self.known_words = build_known_words(self.sentences["train"])
        self.statistics = {split: compute_corpus_statistics(rows) for split, rows in self.sentences.items()}
        self.get_bpe_codes = functools.cache(
            functools.partial(learn_joint_bpe_codes, self.sentences["train"])
        )


_get_grid_data = functools.lru_cache(2)(_GridData)
# Variants are planned on threads. One at a time, the data is read once and the first can start sooner.
_PLANNING_LOCK = threading.Lock()


def plan_training(job: VariantJob, on_status: StatusCallback) -> TrainingPlan:
    """Plan one run, or none if the variant has no network or takes it from `job.weights_from`."""
    config = job.design
    with _PLANNING_LOCK:
        data = _get_grid_data(job.data, config.preprocess)
        bpe_codes = data.get_bpe_codes(job.settings.merges) if config.symbols == "bpe" else ""
        settings = build_bundle_settings(config, bpe_codes, data.sentences["train"])
    build_model = functools.partial(_build_model, job, data, settings)
    if not config.task_definition.has_network or job.weights_from:
        return TrainingPlan(build_model=build_model)
    task = Seq2SeqTask(
        settings=settings, train=data.tables["train"], dev=data.tables["dev"], subsample=job.settings.thin_out
    )
    # An interrupted run resumes even with another `epochs` or `patience`.
    run_key = compute_run_key(settings, data.digest, job.settings.model_dump(exclude={"epochs", "patience"}))
    stage = Stage(name="gold", run_key=run_key, task=task, schedule=job.settings)
    return TrainingPlan(stages=[stage], seeds=[job.settings.seed], build_model=build_model)


def build_bundle(settings: dict[str, Any], known_words: KnownWords, weights: Arrays) -> Bundle:
    """Assemble a bundle from the result of `build_bundle_settings` and a state dict of float arrays."""
    config = Seq2SeqConfig(**settings["design"])
    label_fields = ["lemmas"] if config.predicts_lemmas else []
    fields = [] if config.predicts_length else list_fields("words", label_fields)
    return Bundle(
        metadata=BundleMetadata("seq2seq", fields, settings | {"lemmas": known_words.lemmas}),
        sections={"words": known_words.get_arrays(), "network": weights},
        location=config.name,
    )


def _build_model(
    job: VariantJob, data: _GridData, settings: dict[str, Any], members: Sequence[TrainedMember]
) -> TrainedModel:
    weights, learning = _get_weights_and_history(job, members)
    bundle = build_bundle(settings, data.known_words, weights)
    # With max_calls=1 the worker exits afterwards, which frees its GPU memory.
    analyse = ray.remote(num_gpus=plan_scaling(job.resources).gpus_per_worker, max_calls=1)(analyse_variant)
    held_out_splits = {split: table for split, table in data.tables.items() if split != "train"}
    result = ray.get(analyse.remote(bundle, held_out_splits))
    result |= {"format_version": RESULT_VERSION, "learning": learning, "corpus": data.statistics}
    return TrainedModel(
        metadata=bundle.metadata,
        sections=bundle.sections,
        dev_scores=result["scores"]["dev"],
        extra_files={RESULT_FILE: json.dumps(result).encode()},
    )


def _get_weights_and_history(
    job: VariantJob, members: Sequence[TrainedMember]
) -> tuple[Arrays, dict[str, Any]]:
    """Return the weights, and the `learning` object of the result file."""
    if not job.design.task_definition.has_network:
        return {}, {"curve": [], "best_epoch": 0}
    if job.weights_from:
        learning = json.loads(read_bytes(join_location(job.weights_from, RESULT_FILE)))["learning"]
        return load_bundle(job.weights_from).sections["network"], learning
    (member,) = members
    learning = {"curve": member.history.tolist(), "best_epoch": find_best_epoch(member.history, job.settings)}
    return {name: values.astype(np.float16) for name, values in member.weights.items()}, learning
