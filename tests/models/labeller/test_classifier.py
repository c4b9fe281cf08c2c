import functools

import pyarrow as pa
import pytest

from corpusflow.models.bundle import load_bundle
from corpusflow.models.interfaces import TokenisedBlock
from corpusflow.models.labeller.classifier import find_known_words
from corpusflow.models.labeller.loader import load_labeller
from corpusflow.text.tokens import align_tokens
from tests.harness.jobs import load_model
from tests.harness.texts import make_unknown_words


def make_block(words):
    text = align_tokens(pa.table({"text": [" ".join(words)], "tokens": [words]}))
    return TokenisedBlock(text.batch, text.graphemes, text.tokens)


@functools.cache
def make_unknown_word_block():
    return make_block(make_unknown_words(200_000))


@pytest.mark.parametrize("name", ["ja", "ja-fast", "ja-long", "vi"])
@pytest.mark.parametrize("fields", [["tokens", "lemmas"], ["tokens", "lemmas", "pos"]], ids="+".join)
def test_no_unknown_word_is_edited_because_its_hash_collides(name, fields):
    columns = load_model(name).annotate_tokens(make_unknown_word_block(), fields)
    assert len(columns["tokens"]) == 200_000
    assert columns["lemmas"] == columns["tokens"]


def test_known_words_are_those_in_the_lexicon():
    tables, block = load_labeller(load_bundle("ja"), "cpu").tables, make_block(["読ん", "ぞぬぺぐ", "本"])
    assert find_known_words(tables, block.graphemes, block.tokens).tolist() == [True, False, True]
