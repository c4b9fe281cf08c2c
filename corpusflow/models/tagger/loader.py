"""Validate a bundle of the kind `tagger`, and place its ensemble on a device."""

import numpy as np

from corpusflow.models.bundle import Bundle
from corpusflow.models.interfaces import Components, Segmenter
from corpusflow.models.labeller.components import build_components, load_labeller_adapter
from corpusflow.models.tagger.cpu.ensemble import CpuEnsemble
from corpusflow.models.tagger.features import LEXICON_FEATURE_COUNT, NgramVocabulary
from corpusflow.models.tagger.members import EMBEDDING_NAMES, MemberWeights, get_expected_shapes
from corpusflow.models.tagger.tags import get_tag_count
from corpusflow.models.tokenisers import build_tokeniser
from corpusflow.models.validation import get_array, get_gpu


def load_components(bundle: Bundle, device: str) -> Components:
    """Load the ensemble and the labeller of `bundle`, and raise ValueError if either is invalid."""
    tokeniser = build_tokeniser(bundle.metadata.segmentation_mode, load_ensemble(bundle, device))
    return build_components(tokeniser, load_labeller_adapter(bundle, device))


def load_ensemble(bundle: Bundle, device: str) -> Segmenter:
    """Load the ensemble of `bundle`. On a GPU, its kernels are first checked against the CPU's."""
    window_size = int(bundle.metadata.settings["window"])
    if window_size <= 0:
        raise ValueError(f"settings.window must be positive, got {window_size}")
    vocabulary = NgramVocabulary._make(
        get_array(bundle.sections["vocabulary"], name, np.int64, 1) for name in NgramVocabulary._fields
    )
    lexicon = _load_lexicon(bundle)
    members = _load_members(bundle, vocabulary, 0 if lexicon is None else LEXICON_FEATURE_COUNT)
    cpu_ensemble = CpuEnsemble(members, vocabulary, lexicon, window_size)
    if device == "cpu":
        return cpu_ensemble
    gpu = get_gpu(device)
    from corpusflow.models.tagger.gpu.ensemble import GpuEnsemble

    gpu_ensemble = GpuEnsemble(members, vocabulary, lexicon, window_size, gpu)
    gpu_ensemble.run_self_test(cpu_ensemble)
    return gpu_ensemble


def _load_lexicon(bundle: Bundle) -> np.ndarray | None:
    """Return the hash table behind the lexicon features: the tagger's own, or else the labeller's."""
    if not bundle.metadata.settings["evidence"]:
        return None
    section = "evidence" if "evidence" in bundle.sections else "labeller"
    hash_table = get_array(bundle.sections[section], "slots", np.uint32, 1)
    if hash_table.all():  # Probing stops only at an empty bucket.
        raise ValueError(f"{section}/slots must have an empty bucket")
    return hash_table


def _load_members(
    bundle: Bundle, vocabulary: NgramVocabulary, lexicon_feature_count: int
) -> list[MemberWeights]:
    member_count = bundle.metadata.settings["members"]
    if member_count <= 0:
        raise ValueError(f"settings.members must be positive, got {member_count}")
    tag_count = get_tag_count(bundle.metadata.segmentation_mode)
    members = []
    for section in (f"member-{index}" for index in range(member_count)):
        member = bundle.sections[section]
        expected_shapes = get_expected_shapes(member, vocabulary, lexicon_feature_count, tag_count)
        for name in sorted(member.keys() | expected_shapes.keys()):
            if member[name].shape != expected_shapes[name]:
                raise ValueError(
                    f"{section}/{name} must have shape {expected_shapes[name]}, got {member[name].shape}"
                )
            if name in EMBEDDING_NAMES and member[name].dtype != np.int8:
                raise ValueError(f"{section}/{name} must be int8, got {member[name].dtype}")
        members.append(member)
    return members
