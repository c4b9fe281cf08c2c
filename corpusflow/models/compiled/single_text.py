"""Annotate one text in one kernel call. For a short query, call overhead exceeds the work itself."""

import functools

import numpy as np

from corpusflow.jit.decorators import kernel
from corpusflow.models.compiled.segmenter import CompiledSegmenter, predict_boundaries
from corpusflow.models.edit_rules import EditRules, write_tokens
from corpusflow.models.interfaces import SingleTextKernel
from corpusflow.models.labeller.classifier import LabellerTables, predict_labels
from corpusflow.models.labeller.components import LabellerAdapter
from corpusflow.text.char_table import load_char_table
from corpusflow.text.graphemes import decode_graphemes
from corpusflow.text.mask import build_boundary_mask
from corpusflow.text.tokens import boundaries_to_tokens


def build_single_text_kernels(
    segmenter: CompiledSegmenter, adapter: LabellerAdapter | None
) -> dict[str, SingleTextKernel]:
    """Bind the kernel to a model's tables, for `tokens` and for each field of its labeller."""
    # Arguments are positional, because numba dispatches keyword arguments more slowly.
    segment = functools.partial(_annotate_text, load_char_table(), segmenter.hashed, segmenter.direct)
    kernels: dict[str, SingleTextKernel] = {"tokens": functools.partial(segment, None, None, False)}
    if adapter is not None:
        for field, rules in adapter.labeller.rules.items():
            lemmas_only = field == "lemmas"
            kernels[field] = functools.partial(segment, adapter.labeller.tables, rules, lemmas_only)
    return kernels


@kernel
def _annotate_text(
    char_table: np.ndarray,
    hashed: np.ndarray,
    direct: np.ndarray,
    labeller_tables: LabellerTables | None,
    rules: EditRules | None,
    lemmas_only: bool,
    text: bytes,
    protect: bool,
) -> np.ndarray:
    """Decode, segment, label and write one text.

    Args:
        char_table: The result of `load_char_table`.
        hashed: uint32 (hashed_row_count,), `CompiledSegmenter.hashed`.
        direct: uint32 (DIRECT_ROWS,), `CompiledSegmenter.direct`.
        labeller_tables: None to write the tokens themselves.
        rules: What each label makes of its token. None if `labeller_tables` is.
        lemmas_only: Whether `rules` are lemma rules, for which most tokens need no label.
        text: Valid UTF-8.
        protect: As in ConstraintOptions.

    Returns:
        uint8 (byte_count,), one line of UTF-8 with a space between tokens.
    """
    data = np.frombuffer(text, np.uint8)
    graphemes = decode_graphemes(data, np.zeros(1, np.int64), np.full(1, len(data), np.int64), char_table)
    boundary_mask = build_boundary_mask(graphemes, protect)
    boundaries = predict_boundaries(hashed, direct, graphemes.char_ids, graphemes.scripts, boundary_mask)
    tokens = boundaries_to_tokens(graphemes, boundaries)
    if labeller_tables is None:
        return write_tokens(data, graphemes, tokens, None, None, char_table, True)[0]
    labels = predict_labels(labeller_tables, graphemes, tokens, lemmas_only)
    return write_tokens(data, graphemes, tokens, labels, rules, char_table, True)[0]
