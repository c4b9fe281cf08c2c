"""The stored weights of an ensemble member: `TaggerNetwork`'s parameters by name, with int8 embeddings."""

from collections.abc import Mapping, Sequence

import numpy as np

from corpusflow.models.tagger.features import ORDERS, NgramVocabulary

MemberWeights = dict[str, np.ndarray]

EMBEDDING_NAMES = [f"tables.{order}.weight" for order in range(ORDERS)]
DIRECTION_SUFFIXES = ("l0", "l0_reverse")
"""How `nn.GRU` ends the names of its forward and its backward parameters."""


def quantise_member(parameters: Mapping[str, np.ndarray]) -> MemberWeights:
    """Convert float32 parameters to float16, and embeddings to int8 with a scale for each column."""
    member = {
        name: values.astype(np.float16) for name, values in parameters.items() if name not in EMBEDDING_NAMES
    }
    for name in EMBEDDING_NAMES:
        scales = np.maximum(np.abs(parameters[name]).max(axis=0), 1e-6) / 127
        member[name] = np.rint(parameters[name] / scales).astype(np.int8)
        member[f"{name}.scales"] = scales
    return member


def dequantise_member(member: MemberWeights) -> dict[str, np.ndarray]:
    """Convert stored weights back to float32 parameters."""
    return {
        name: values.astype(np.float32) * member.get(f"{name}.scales", 1)
        for name, values in member.items()
        if not name.endswith(".scales")
    }


def sum_transitions(members: Sequence[MemberWeights]) -> np.ndarray:
    """Sum the members' CRF scores, laid out as by `TaggerNetwork.get_transitions`.

    A sum has the same best path as a mean.
    """
    matrices = []
    for member in members:
        from_tags = np.column_stack([member["crf.transitions"], member["crf.end_transitions"]])
        from_start = np.append(member["crf.start_transitions"], 0)
        matrices.append(np.vstack([from_tags, from_start]).astype(np.float32))
    return np.sum(matrices, axis=0)


def get_expected_shapes(
    member: MemberWeights, vocabulary: NgramVocabulary, lexicon_feature_count: int, tag_count: int
) -> dict[str, tuple[int, ...]]:
    """Return the shape of every array of a network with the embedding and state sizes of `member`."""
    embedding_sizes = [member[name].shape[1] for name in EMBEDDING_NAMES]
    state_size = member["gru.weight_hh_l0"].shape[1]
    shapes: dict[str, tuple[int, ...]] = {
        "output.weight": (tag_count, 2 * state_size),
        "output.bias": (tag_count,),
        "crf.transitions": (tag_count, tag_count),
        "crf.start_transitions": (tag_count,),
        "crf.end_transitions": (tag_count,),
    }
    for name, keys, size in zip(EMBEDDING_NAMES, vocabulary, embedding_sizes, strict=True):
        shapes |= {name: (len(keys) + 1, size), f"{name}.scales": (size,)}
    for suffix in DIRECTION_SUFFIXES:
        for source, size in (("ih", sum(embedding_sizes) + lexicon_feature_count), ("hh", state_size)):
            shapes[f"gru.weight_{source}_{suffix}"] = (3 * state_size, size)
            shapes[f"gru.bias_{source}_{suffix}"] = (3 * state_size,)
    return shapes
