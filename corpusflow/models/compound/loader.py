"""Load a bundle whose `settings.layout` is "joins", with the bundled base model that it names."""

import numpy as np

from corpusflow.errors import UsageError
from corpusflow.models.bundle import Bundle, list_bundled_models, load_bundle, read_metadata
from corpusflow.models.compound.segmenter import BaseModelComponents, CompoundTokeniser, hash_label_attributes
from corpusflow.models.interfaces import Components
from corpusflow.models.labeller.components import build_components, load_labeller_adapter
from corpusflow.models.loading import load_components as load_base_components
from corpusflow.models.validation import get_array


def load_components(bundle: Bundle, device: str) -> Components:
    """Load the join weights, the base model and the labeller of long words."""
    weights = get_array(bundle.sections["joins"], "weights", np.int8, ndim=1)
    if len(weights) == 0:
        raise ValueError("joins/weights must have at least 1 element, got 0")
    base = load_base_model(bundle.metadata.settings["base"], device)
    tokeniser = CompoundTokeniser(base=base, weights=weights)
    return build_components(tokeniser, load_labeller_adapter(bundle, device))


def load_base_model(name: str, device: str = "cpu") -> BaseModelComponents:
    """Load the source of short words.

    Only a bundled model can be a base, since any other would not be copied with the bundle that names it.

    Raises:
        UsageError: `name` is not a bundled model that segments words and tags them.
    """
    base_names = [bundled for bundled in list_bundled_models() if _can_be_base(bundled)]
    if name not in base_names:
        raise UsageError(f"`base` must be a bundled model of words ({', '.join(base_names)}), got {name!r}.")
    bundle = load_bundle(name)
    components = load_base_components(bundle, device)
    assert components.pos_tagger is not None  # The field `pos` implies it.
    return BaseModelComponents(
        tokeniser=components.tokeniser,
        pos_tagger=components.pos_tagger,
        label_attributes=hash_label_attributes(bundle.metadata.settings["labels"]),
    )


def _can_be_base(name: str) -> bool:
    metadata = read_metadata(name)
    return metadata.segmentation_mode == "words" and "pos" in metadata.fields
