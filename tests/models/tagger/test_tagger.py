"""The tagger against plain PyTorch, and the properties of its windows and its decoder."""

import numpy as np
import pyarrow as pa
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.plain import PlainTagger, compute_plain_loss
from corpusflow.models.bundle import load_bundle
from corpusflow.models.tagger.cpu.viterbi import decode_boundaries
from corpusflow.models.tagger.features import SentenceBatch
from corpusflow.models.tagger.loader import load_ensemble
from corpusflow.models.tagger.network import TaggerNetwork
from corpusflow.models.tagger.windows import iter_window_batches
from corpusflow.text.batch import make_text_batch
from corpusflow.text.graphemes import ROW_PADDING, decode_batch
from corpusflow.text.mask import FREE, JOIN, SPLIT
from corpusflow.text.tokens import boundaries_to_tokens
from tests.harness.jobs import SENTENCES

# With no spaces and within one window, since the reference handles neither.
TEXTS = ["".join(text.split())[:300] for text in SENTENCES if text.strip()]


@pytest.mark.parametrize(
    ("device", "tolerance"), [("cpu", 1e-3), pytest.param("cuda", 2e-2, marks=pytest.mark.gpu)]
)
def test_loss_and_gradients_equal_those_of_plain_pytorch(device, tolerance):
    torch.manual_seed(0)
    random = np.random.default_rng(0)
    network = TaggerNetwork([(9, 5), (9, 3), (9, 4)], lexicon_feature_count=2, state_size=37).to(device)
    sentences = SentenceBatch(
        ngram_ids=random.integers(9, size=(36, 3), dtype=np.int32),
        lexicon_features=random.integers(127, size=(36, 2), dtype=np.int8),
        lengths=np.array([9, 9, 7, 4, 4, 2, 1]),
    )
    tags = random.integers(4, size=36, dtype=np.uint8)
    actual, expected = (
        [loss, *(gradient.to_dense() for gradient in torch.autograd.grad(loss, list(network.parameters())))]
        for loss in (network(sentences, tags), compute_plain_loss(network, sentences, tags))
    )
    torch.testing.assert_close(actual, expected, atol=tolerance, rtol=tolerance)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_boundaries_equal_those_of_plain_pytorch(device):
    plain, graphemes = PlainTagger("ja"), decode_batch(make_text_batch(pa.array(TEXTS)))
    expected = boundaries_to_tokens(graphemes, plain.predict_boundaries(plain.prepare_text(graphemes)))
    ensemble, mask = load_ensemble(load_bundle("ja"), device), np.full(len(graphemes.char_ids), FREE, np.int8)
    actual = boundaries_to_tokens(graphemes, ensemble.predict_boundaries(graphemes, mask))
    assert len(set(expected.starts) ^ set(actual.starts)) <= len(expected.starts) // 1000 + 1


@given(st.lists(st.integers(0, 200), min_size=1, max_size=8), st.integers(10, 60))
def test_each_grapheme_is_scored_by_exactly_one_window_that_gives_it_context(row_lengths, window_size):
    row_offsets = np.cumsum([ROW_PADDING, *np.add(row_lengths, ROW_PADDING)])
    scored_indices, context = [], window_size // 10
    for span, windows in iter_window_batches(row_offsets, window_size):
        for start, length, output_start, output_end in zip(*windows, strict=True):
            assert length <= window_size and start + length <= span.stop - span.start
            assert span.start + start in row_offsets or output_start - start >= context
            assert (
                span.start + output_end + ROW_PADDING in row_offsets or start + length - output_end >= context
            )
            scored_indices.extend(range(span.start + output_start, span.start + output_end))
    rows = zip(row_offsets, row_lengths, strict=False)
    assert sorted(scored_indices) == [start + index for start, length in rows for index in range(length)]


@given(st.lists(st.sampled_from([JOIN, FREE, SPLIT]), max_size=20), st.integers(0, 100))
def test_decoding_obeys_the_mask_whatever_the_scores(inner_mask, seed):
    mask = np.array([SPLIT] * (ROW_PADDING + 1) + inner_mask + [SPLIT] * ROW_PADDING, np.int8)
    random = np.random.default_rng(seed)
    emissions, transitions = (
        100 * random.standard_normal(shape, np.float32) for shape in ((len(mask), 4), (5, 5))
    )
    scripts, row_offsets = np.ones(len(mask), np.uint8), np.array([ROW_PADDING, len(mask)])
    boundaries = decode_boundaries(emissions, transitions, mask, scripts, row_offsets)
    assert boundaries[mask == SPLIT].all() and not boundaries[mask == JOIN].any()
