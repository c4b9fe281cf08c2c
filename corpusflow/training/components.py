"""The components that `train`, `distil` and `join` share: fit the labeller, and assemble a scored model."""

from dataclasses import dataclass, field
from typing import Any

from corpusflow.formats.wordlist import read_wordlist
from corpusflow.models.bundle import Arrays, Bundle, BundleMetadata
from corpusflow.models.constraints import ConstraintOptions
from corpusflow.models.evaluation import evaluate_model, get_annotated_fields
from corpusflow.models.labeller.loader import get_stored_arrays
from corpusflow.models.loading import create_annotator, list_fields
from corpusflow.spec.training import LabellerSettings
from corpusflow.training.data import build_corpus
from corpusflow.training.interfaces import StatusCallback, TrainedModel
from corpusflow.training.job_data import JobData
from corpusflow.training.labeller import train_labeller
from corpusflow.training.lexicon import build_lexicon


@dataclass(frozen=True, kw_only=True)
class Component:
    """What a segmenter or a labeller adds to a bundle."""

    settings: dict[str, Any] = field(default_factory=dict)
    sections: dict[str, Arrays] = field(default_factory=dict)


def fit_labeller(
    data: JobData,
    settings: LabellerSettings,
    *,
    lexicon_file: str | None,
    on_status: StatusCallback,
    needs_lexicon: bool = False,
) -> Component:
    """Build the lexicon, and fit the classifier of parts of speech and lemmas.

    If the gold data has neither, the component is empty, unless `needs_lexicon` is set: a tagger can still
    take its lexicon features from it.
    """
    if not (needs_lexicon or get_annotated_fields(data.train)):
        return Component()
    on_status("Fitting the lemmatiser")
    # Rows from morpheme files have no lemmas. Mixed with a treebank, they would teach that no word changes.
    treebank_rows = data.train.filter(data.train["morphemes"].is_null())
    gold_corpus = build_corpus(treebank_rows if treebank_rows.num_rows else data.train)
    teacher_corpus = None if data.teacher is None else build_corpus(data.teacher)
    wordlist = read_wordlist(lexicon_file) if lexicon_file else None
    lexicon = build_lexicon(gold_corpus, teacher_corpus, wordlist, settings, data.mode == "syllables")
    tables = train_labeller(lexicon, gold_corpus, teacher_corpus, settings)
    return Component(
        settings={"label_features": tables.feature_count, "labels": lexicon.labels},
        sections={"labeller": get_stored_arrays(tables)},
    )


def assemble_model(
    *, model_kind: str, name: str, data: JobData, segmenter: Component, labeller: Component
) -> TrainedModel:
    """Combine the components into a model, and score it on the dev set. `name` is for error messages."""
    sections = labeller.sections | segmenter.sections
    # The order of the settings is part of the bundle's digest.
    settings = {"layout": data.mode} | segmenter.settings | labeller.settings
    fields = list_fields(data.mode, get_annotated_fields(data.train))
    metadata = BundleMetadata(kind=model_kind, fields=fields, settings=settings)
    bundle = Bundle(metadata=metadata, sections=sections, location=name)
    annotator = create_annotator(bundle, options=ConstraintOptions(protect=False))
    return TrainedModel(metadata=metadata, sections=sections, dev_scores=evaluate_model(annotator, data.dev))
