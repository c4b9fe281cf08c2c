"""Convert a labeller to and from a bundle's section, validate it, and copy it to a device."""

import functools
from dataclasses import dataclass

import numpy as np

from corpusflow.models.bundle import Arrays, Bundle
from corpusflow.models.edit_rules import WHOLE_WORD, EditRules, build_edit_rules
from corpusflow.models.labeller.classifier import (
    CANDIDATE_COUNT,
    CANDIDATE_SET_WIDTH,
    FIRST_CANDIDATE,
    MAX_LABELS,
    LabellerTables,
    LabelPredictor,
    predict_labels,
)
from corpusflow.models.labeller.features import ALL_FEATURE_COUNT, LOCAL_FEATURE_COUNT
from corpusflow.models.labeller.lexicon import CANDIDATE_SET_MASK
from corpusflow.models.validation import get_array, get_gpu
from corpusflow.text.char_table import SCRIPT_COUNT


@dataclass(frozen=True, kw_only=True)
class Labeller:
    """A loaded labeller.

    Attributes:
        tables: Its arrays, on the host.
        predict: Labels tokens, on the device that it was loaded for.
        rules: The edit rules that turn labels into `lemmas` and `pos`, for those that the model has.
    """

    tables: LabellerTables
    predict: LabelPredictor
    rules: dict[str, EditRules]


def get_stored_arrays(tables: LabellerTables) -> Arrays:
    """Return the section `labeller` of a bundle, from which `load_labeller` restores `tables`."""
    return {
        "slots": tables.hash_table,
        "proofs": tables.fingerprints,
        "classes": tables.candidate_sets,
        "inflecting": tables.inflecting,
        "weights": tables.weights,
    }


def load_labeller(bundle: Bundle, device: str) -> Labeller:
    """Load the section `labeller` of `bundle`, and raise ValueError if it is invalid."""
    arrays, settings = bundle.sections["labeller"], bundle.metadata.settings
    tables = LabellerTables(
        hash_table=get_array(arrays, "slots", np.uint32, 1),
        fingerprints=get_array(arrays, "proofs", np.uint16, 1),
        candidate_sets=get_array(arrays, "classes", np.uint16, 2),
        inflecting=get_array(arrays, "inflecting", np.uint8, 2),
        weights=get_array(arrays, "weights", np.int8, 1),
        feature_count=int(settings["label_features"]),
    )
    pos_tags, drop_counts, endings = zip(*settings["labels"], strict=True)
    if min(drop_counts) < 0:
        raise ValueError(f"settings.labels must not drop a negative count, got {min(drop_counts)}")
    _validate_tables(tables, label_count=len(pos_tags))
    rules = {
        "lemmas": build_edit_rules(drop_counts, endings),
        "pos": build_edit_rules([WHOLE_WORD] * len(pos_tags), pos_tags),
    }
    return Labeller(
        tables=tables,
        predict=_create_predictor(tables, device),
        rules={field: rules[field] for field in rules if field in bundle.metadata.fields},
    )


def _validate_tables(tables: LabellerTables, label_count: int) -> None:
    """Check every size and index that the kernels rely on."""
    if tables.feature_count not in (LOCAL_FEATURE_COUNT, ALL_FEATURE_COUNT):
        raise ValueError(
            f"settings.label_features must be {LOCAL_FEATURE_COUNT} or {ALL_FEATURE_COUNT}, "
            f"got {tables.feature_count}"
        )
    if len(tables.weights) <= MAX_LABELS:
        raise ValueError(f"labeller/weights must have over {MAX_LABELS} items, got {len(tables.weights)}")
    if tables.inflecting.shape != (2, 1 << 16) or tables.inflecting.max() > 1:
        raise ValueError("labeller/inflecting must be flags of shape (2, 65536)")
    if tables.hash_table.all() or tables.fingerprints.all():  # Probing stops only at an empty bucket.
        raise ValueError("labeller/slots and labeller/proofs must each have an empty bucket")

    candidate_sets = tables.candidate_sets
    min_set_count = max(int((tables.hash_table & CANDIDATE_SET_MASK).max()) + 1, SCRIPT_COUNT)
    if len(candidate_sets) < min_set_count or candidate_sets.shape[1] != CANDIDATE_SET_WIDTH:
        raise ValueError(
            f"labeller/classes must have at least {min_set_count} rows of {CANDIDATE_SET_WIDTH}, "
            f"got shape {candidate_sets.shape}"
        )
    counts, max_count = candidate_sets[:, CANDIDATE_COUNT], CANDIDATE_SET_WIDTH - FIRST_CANDIDATE
    if counts.min() < 1 or counts.max() > max_count:
        raise ValueError(f"each row of labeller/classes must have 1 to {max_count} candidates")
    if (max_label := candidate_sets[:, FIRST_CANDIDATE:].max()) >= label_count:
        raise ValueError(f"labeller/classes has the label {max_label}, but settings.labels has {label_count}")


def _create_predictor(tables: LabellerTables, device: str) -> LabelPredictor:
    if device == "cpu":
        return functools.partial(predict_labels, tables)
    gpu = get_gpu(device)
    from corpusflow.models.labeller.gpu import GpuLabeller

    labeller = GpuLabeller(tables, gpu)
    labeller.run_self_test()
    return labeller.predict
