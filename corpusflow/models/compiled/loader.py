"""Load a bundle of the kind "compiled"."""

import dataclasses

import numpy as np

from corpusflow.models.bundle import Arrays, Bundle
from corpusflow.models.compiled.segmenter import DIRECT_ROWS, CompiledSegmenter
from corpusflow.models.compiled.single_text import build_single_text_kernels
from corpusflow.models.interfaces import Components
from corpusflow.models.labeller.components import build_components, load_labeller_adapter
from corpusflow.models.tokenisers import WordTokeniser, build_tokeniser
from corpusflow.models.validation import get_array


def load_components(bundle: Bundle, device: str) -> Components:
    """Load the segmenter and the labeller. `device` is always "cpu"."""
    segmenter = _load_segmenter(bundle.sections["boundaries"])
    tokeniser = build_tokeniser(bundle.metadata.segmentation_mode, segmenter)
    adapter = load_labeller_adapter(bundle, device)
    components = build_components(tokeniser, adapter)
    if not isinstance(tokeniser, WordTokeniser):  # The single-text kernel has no projection step.
        return components
    return dataclasses.replace(components, single_text_kernels=build_single_text_kernels(segmenter, adapter))


def _load_segmenter(arrays: Arrays) -> CompiledSegmenter:
    hashed = get_array(arrays, "hashed", np.uint32, ndim=1)
    direct = get_array(arrays, "direct", np.uint32, ndim=1)
    if len(hashed) == 0:
        raise ValueError("boundaries/hashed must have at least 1 row, got 0")
    if len(direct) != DIRECT_ROWS:
        raise ValueError(f"boundaries/direct must have {DIRECT_ROWS} rows, got {len(direct)}")
    return CompiledSegmenter(hashed=hashed, direct=direct)
