"""The trainer of `kind: train`: an ensemble of BiGRU-CRF taggers, and a labeller."""

from collections.abc import Sequence

import numpy as np

from corpusflow.models.tagger.features import ORDERS, NgramVocabulary, compute_ngram_keys
from corpusflow.models.tagger.members import quantise_member
from corpusflow.models.tagger.tags import get_tag_count
from corpusflow.models.tokenisers import project_text
from corpusflow.spec.training import Pretraining, Schedule, TaggerSettings, TrainJob
from corpusflow.text.graphemes import decode_batch
from corpusflow.training.components import Component, assemble_model, fit_labeller
from corpusflow.training.data import read_raw_text
from corpusflow.training.interfaces import Stage, StatusCallback, TrainedMember, TrainedModel, TrainingPlan
from corpusflow.training.job_data import JobData, load_job_data
from corpusflow.training.ngram_lexicon import build_recurring_token_lexicon, build_wordhood_lexicon
from corpusflow.training.run_key import compute_run_key
from corpusflow.training.segmenter_data import SegmenterDataset, build_segmenter_dataset
from corpusflow.training.tagger_task import TaggerTask, build_examples


def plan_training(job: TrainJob, on_status: StatusCallback) -> TrainingPlan:
    """Fit the labeller, and plan the members' runs: on the teacher's text, if any, and then on gold data."""
    settings = job.segmenter
    data = load_job_data(job, on_status)
    uses_word_lexicon = data.mode == "words" and bool(job.teacher or job.data.lexicon)
    labeller = fit_labeller(
        data,
        job.lemmatiser,
        lexicon_file=job.data.lexicon,
        on_status=on_status,
        needs_lexicon=uses_word_lexicon,
    )

    on_status("Training the segmenter")
    gold, teacher = data.build_gold_dataset(), data.build_teacher_dataset()
    vocabulary = build_vocabulary([gold] if teacher is None else [gold, teacher], settings)
    sections = {"vocabulary": vocabulary._asdict()}
    lexicon = _build_ngram_lexicon(job, data, gold)
    if lexicon is not None:
        sections["evidence"] = {"slots": lexicon}
    elif uses_word_lexicon:
        lexicon = labeller.sections["labeller"]["slots"]

    def build_model(members: Sequence[TrainedMember]) -> TrainedModel:
        member_sections = {
            f"member-{index}": quantise_member(member.weights) for index, member in enumerate(members)
        }
        segmenter = Component(
            settings={"members": len(members), "window": settings.window, "evidence": lexicon is not None},
            sections=sections | member_sections,
        )
        return assemble_model(
            model_kind="tagger", name=job.output.path, data=data, segmenter=segmenter, labeller=labeller
        )

    stages = _build_stages(
        settings=settings, data=data, gold=gold, teacher=teacher, vocabulary=vocabulary, lexicon=lexicon
    )
    seeds = range(settings.seed, settings.seed + settings.members)
    return TrainingPlan(stages=stages, seeds=seeds, build_model=build_model)


def build_vocabulary(datasets: Sequence[SegmenterDataset], settings: TaggerSettings) -> NgramVocabulary:
    """Select the `max_ngrams` most frequent n-grams of each order that occur at least `min_count` times."""
    char_ids = np.concatenate([dataset.graphemes.char_ids for dataset in datasets])
    keys_by_order = []
    for order in range(ORDERS):
        keys, counts = np.unique(compute_ngram_keys(char_ids, order), return_counts=True)
        size = min(settings.max_ngrams, np.count_nonzero(counts >= settings.min_count))
        most_frequent = np.argsort(-counts, kind="stable")[:size]
        keys_by_order.append(np.sort(keys[most_frequent]))
    return NgramVocabulary._make(keys_by_order)


def _build_ngram_lexicon(job: TrainJob, data: JobData, gold: SegmenterDataset) -> np.ndarray | None:
    """Return the hash table that `data.raw` or `recurring_pieces` asks for, or None if neither is set."""
    if job.data.raw:
        batch = read_raw_text(job.data.raw)
        return build_wordhood_lexicon(project_text(data.mode, batch, decode_batch(batch)).graphemes, gold)
    if job.segmenter.recurring_pieces:
        return build_recurring_token_lexicon(gold)
    return None


def _build_stages(
    *,
    settings: TaggerSettings,
    data: JobData,
    gold: SegmenterDataset,
    teacher: SegmenterDataset | None,
    vocabulary: NgramVocabulary,
    lexicon: np.ndarray | None,
) -> list[Stage]:
    """Chain the run keys, so that each covers its own stage and all earlier ones.

    The values passed to `compute_run_key`, and their order, are a stored format.
    """
    dev, tag_count = build_segmenter_dataset(data.mode, data.dev), get_tag_count(data.mode)
    architecture = settings.model_dump(exclude={"members", "seed", "pretraining", *Schedule.model_fields})
    run_key = compute_run_key(architecture, lexicon, *vocabulary, dev.graphemes.char_ids, dev.tokens.starts)
    stages = []
    for name, dataset, schedule in (("teacher", teacher, settings.pretraining), ("gold", gold, settings)):
        if dataset is None:
            continue
        examples = build_examples(dataset, settings.window, tag_count)
        run_key = compute_run_key(
            run_key,
            schedule.model_dump(include=set(Pretraining.model_fields)),
            examples.char_ids,
            examples.scripts,
            examples.tags,
            examples.starts,
            examples.lengths,
        )
        task = TaggerTask(
            examples=examples,
            dev=dev,
            vocabulary=vocabulary,
            lexicon=lexicon,
            settings=settings,
            tag_count=tag_count,
        )
        stages.append(Stage(name=name, run_key=run_key, task=task, schedule=schedule))
    return stages
