"""The trainer of `kind: join`: a classifier of a base model's word boundaries, and a labeller."""

import numpy as np

from corpusflow.models.bundle import read_metadata
from corpusflow.models.compound.loader import load_base_model
from corpusflow.models.compound.segmenter import BaseModelComponents
from corpusflow.spec.training import CompoundSettings, JoinJob
from corpusflow.text.mask import FREE, build_boundary_mask
from corpusflow.text.tokens import tokens_to_boundaries
from corpusflow.training.components import Component, assemble_model, fit_labeller
from corpusflow.training.data import Corpus, build_corpus
from corpusflow.training.interfaces import StatusCallback, TrainingPlan
from corpusflow.training.job_data import load_job_data
from corpusflow.training.logistic import fit_logistic_regression

# The log odds that one unit of a stored int8 weight stands for.
_QUANTISATION_STEP = 1 / 32


def plan_training(job: JoinJob, on_status: StatusCallback) -> TrainingPlan:
    """Fit the whole model in this process. The plan has no Ray Train runs."""
    data = load_job_data(job, on_status, mode="joins")
    labeller = fit_labeller(data, job.lemmatiser, lexicon_file=job.data.lexicon, on_status=on_status)
    on_status("Training the segmenter")
    weights = fit_boundary_weights(load_base_model(job.base), build_corpus(data.train), job.segmenter)
    model = assemble_model(
        model_kind=read_metadata(job.base).kind,
        name=job.output.path,
        data=data,
        segmenter=Component(settings={"base": job.base}, sections={"joins": {"weights": weights}}),
        labeller=labeller,
    )
    return TrainingPlan(build_model=lambda _members: model)


def fit_boundary_weights(base: BaseModelComponents, gold: Corpus, settings: CompoundSettings) -> np.ndarray:
    """Learn which of the boundaries that `base` predicts are also in `gold`.

    Returns:
        int8 (settings.weight_bytes,): the weight of each hashed feature.
    """
    mask = build_boundary_mask(gold.graphemes, False)
    short_words, feature_indices = base.extract_features(gold.graphemes, mask, settings.weight_bytes)
    starts_long_word = tokens_to_boundaries(gold.graphemes, gold.tokens)[short_words.starts]
    free_examples = np.flatnonzero(mask[short_words.starts] == FREE)
    rng = np.random.default_rng(0)
    example_order = np.concatenate([rng.permutation(free_examples) for _ in range(settings.epochs)])
    weights = fit_logistic_regression(
        feature_indices, starts_long_word, example_order, settings.weight_bytes, settings.learning_rate
    )
    return np.rint(weights / _QUANTISATION_STEP).clip(-127, 127).astype(np.int8)
