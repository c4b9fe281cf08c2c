"""The labeller's Triton kernels against its numba kernels."""

from unittest.mock import Mock

import numpy as np
import pytest
import torch

pytest.importorskip("triton")

from corpusflow.errors import CorpusflowError
from corpusflow.models.bundle import load_bundle
from corpusflow.models.labeller.classifier import predict_labels
from corpusflow.models.labeller.gpu import GpuLabeller
from corpusflow.models.labeller.loader import load_labeller
from corpusflow.models.tokenisers import WhitespaceSegmenter
from corpusflow.text.tokens import boundaries_to_tokens
from tests.harness.gpu import DEVICE, decode_texts, make_random_texts
from tests.harness.jobs import load_model

# The interpreter computes on lanes that the kernels then mask.
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def load_tables(name):
    return load_labeller(load_bundle(name), "cpu").tables


def split_at_spaces(texts):
    graphemes, mask = decode_texts(texts)
    return graphemes, boundaries_to_tokens(
        graphemes, WhitespaceSegmenter().predict_boundaries(graphemes, mask)
    )


@pytest.mark.parametrize(("name", "lemmas_only"), [("ja", False), ("ja", True), ("ja-fast", False)])
def test_labels_equal_those_of_the_cpu(name, lemmas_only):
    texts = [" ".join(load_model(name).tokens(text)) for text in make_random_texts(5, count=12)]
    graphemes, tokens = split_at_spaces([*texts, "インターナショナルスクール で ググっ て      バズら ない"])
    tables = load_tables(name)
    actual = GpuLabeller(tables, DEVICE).predict(graphemes, tokens, lemmas_only)
    np.testing.assert_array_equal(actual, predict_labels(tables, graphemes, tokens, lemmas_only))


def test_a_word_is_edited_only_if_its_fingerprint_matches():
    tables, (graphemes, tokens) = load_tables("ja"), split_at_spaces(["本 を 読ん だ"])
    # With no fingerprints, every word that could be edited looks like a hash collision.
    unverified = tables._replace(fingerprints=np.zeros(1, np.uint16))
    actual = GpuLabeller(unverified, DEVICE).predict(graphemes, tokens, False).labels.tolist()
    assert actual == predict_labels(unverified, graphemes, tokens, False).labels.tolist()
    assert actual != predict_labels(tables, graphemes, tokens, False).labels.tolist()


def test_a_text_with_no_tokens_has_no_labels():
    graphemes, tokens = split_at_spaces(["", " "])
    assert len(GpuLabeller(load_tables("ja"), DEVICE).predict(graphemes, tokens, False).labels) == 0


def test_the_cpu_takes_over_when_the_gpu_is_out_of_memory(monkeypatch):
    tables, (graphemes, tokens) = load_tables("ja"), split_at_spaces(["本 を 読ん だ"])
    labeller = GpuLabeller(tables, DEVICE)
    monkeypatch.setattr(labeller, "_launch_kernels", Mock(side_effect=torch.OutOfMemoryError))
    expected = predict_labels(tables, graphemes, tokens, False)
    np.testing.assert_array_equal(labeller.predict(graphemes, tokens, False), expected)


def test_the_self_test_rejects_kernels_that_differ_from_the_cpu():
    labeller = GpuLabeller(load_tables("ja"), DEVICE)
    labeller.run_self_test()
    labeller._weights = -labeller._weights
    with pytest.raises(CorpusflowError, match="do not give the CPU's results"):
        labeller.run_self_test()
