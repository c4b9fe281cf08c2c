"""Inference and evaluation with seq2seq variants."""

import dataclasses
import json
import pickle
import random

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import corpusflow
from corpusflow.errors import InputError, UsageError
from corpusflow.models.interfaces import TokenisedBlock
from corpusflow.models.seq2seq import network
from corpusflow.models.seq2seq.evaluation import evaluate_variant
from corpusflow.models.seq2seq.gold import extract_gold_examples
from corpusflow.models.seq2seq.lemmatiser import Seq2SeqLemmatiser
from corpusflow.models.seq2seq.model import load_seq2seq_model
from corpusflow.models.seq2seq.transducer import Transducer
from corpusflow.reports.seq2seq import get_primary_score
from corpusflow.text.tokens import align_tokens
from tests.harness.jobs import encode_text_lines, make_job, replace_job, run_to_table, write_file
from tests.harness.seq2seq import DEV, make_config, make_task, make_treebank, train_bundle, write_bundle
from tests.harness.texts import assert_row_invariants, edge_case_texts, format_conllu, make_toy_sentences

LEMMATISER = make_config("word2word", context=5)
JOINT = make_config("joint", encoder_depth=1, bigrams=True)
EPOCH_COUNT = 12


def train_model(config, epoch_count=EPOCH_COUNT, device="cpu"):
    return load_seq2seq_model(train_bundle(config, epoch_count), device)


def get_variant_name(config):
    return config.name


@pytest.mark.parametrize(
    "config",
    [
        LEMMATISER,
        JOINT,
        make_config("word2word", "worpheme", context=2),
        make_config("sent2sent", "bpe", encoder_depth=1, layer_norm=True, weight_norm=False),
        make_config("segmentiser", "bpe", encoder_depth=1, decoder_depth=1),
    ],
    ids=get_variant_name,
)
def test_variant_learns_the_toy_grammar(config):
    model = train_model(config)
    for constrained in (True, False):
        assert get_primary_score(evaluate_variant(model, DEV, constrained=constrained)) > 97


def test_maxratio_truncates_only_unconstrained_output():
    bundle = train_bundle(JOINT, EPOCH_COUNT)
    bundle_settings = bundle.metadata.settings | {"design": JOINT._replace(maxratio=0.5)._asdict()}
    metadata = dataclasses.replace(bundle.metadata, settings=bundle_settings)
    model = load_seq2seq_model(dataclasses.replace(bundle, metadata=metadata), "cpu")
    assert evaluate_variant(model, DEV, constrained=False)["mismatch_rate"] == 100
    assert evaluate_variant(model, DEV)["mismatch_rate"] == 0


@pytest.fixture(
    scope="module",
    params=[JOINT, make_config("sent2sent", "bpe", preprocess=True), LEMMATISER],
    ids=get_variant_name,
)
def untrained_annotator(request, tmp_path_factory):
    directory = write_bundle(train_bundle(request.param, 0), tmp_path_factory.mktemp("model"))
    if request.param.takes_raw_text:
        return corpusflow.load(directory)
    return corpusflow.load("ja-fast", lemmatiser=directory)


@settings(max_examples=8)
@given(st.lists(edge_case_texts, max_size=4))
def test_constraints_keep_the_row_invariants_with_random_weights(untrained_annotator, texts):
    for text, row in zip(texts, untrained_annotator.annotate(texts).to_pylist(), strict=True):
        assert_row_invariants(text, {"pos": row["tokens"]} | row)


def test_long_text_is_not_truncated(tmp_path):
    text = "猫が手紙を書いた。" * 40 + "https://example.com/" + "a" * 400
    annotator = corpusflow.load(write_bundle(train_bundle(JOINT, EPOCH_COUNT), tmp_path))
    [row] = annotator.annotate([text]).to_pylist()
    assert "".join(row["tokens"]) == text
    assert len(row["lemmas"]) == len(row["tokens"]) > 100
    assert row["tokens"][-1] == row["lemmas"][-1] == text[360:]


@pytest.mark.parametrize("epoch_count", [0, EPOCH_COUNT])
@pytest.mark.parametrize("config", [LEMMATISER, JOINT], ids=get_variant_name)
def test_unseen_characters_are_never_altered(config, epoch_count):
    generator = random.Random(0)
    words = ["".join(generator.choices("兎悦豹麾惇梃𩸽😀", k=generator.randint(1, 4))) for _ in range(200)]
    batch, graphemes, tokens = align_tokens(make_treebank([[(word, word, "NOUN")] for word in words]))
    lemmatiser = Seq2SeqLemmatiser(train_model(config, epoch_count))
    assert lemmatiser.predict_changed_lemmas(TokenisedBlock(batch, graphemes, tokens), exhaustive=True) == {}


def test_word2word_decodes_only_ambiguous_words_and_each_example_once(tmp_path, monkeypatch):
    decoded_texts = []
    decode_batch = Transducer._decode_batch

    def record_batch(transducer, batch, **options):
        decoded_texts.extend(example.text for example in batch)
        return decode_batch(transducer, batch, **options)

    monkeypatch.setattr(Transducer, "_decode_batch", record_batch)
    annotator = corpusflow.load(write_bundle(train_bundle(LEMMATISER, 28), tmp_path))
    lemmas = annotator.annotate(["駅へ 行っ た", "式を 行っ た", "猫 が 書い た 兎"] * 5)[
        "lemmas"
    ].to_pylist()
    assert lemmas == [["駅へ", "行く", "た"], ["式を", "行う", "た"], ["猫", "が", "書く", "た", "兎"]] * 5
    assert decoded_texts == ["行っ", "行っ"]


def test_greedy_first_decoding_equals_beam_search():
    model = train_model(JOINT, epoch_count=3)
    examples = [gold.example for gold in extract_gold_examples(DEV, model.encoder)]
    expected = model.transducer.predict_actions(examples, exhaustive=True)
    assert model.transducer.predict_actions(examples) == expected


def test_lemmatiser_works_through_every_interface_and_the_dictionary_overrides_it(cli, tmp_path):
    directory = write_bundle(train_bundle(LEMMATISER, EPOCH_COUNT), tmp_path / "model")
    dictionary = write_file(tmp_path / "words.txt", "猫\tねこ\n")
    text = "猫が本を置いて読んだ"
    expected = ["ねこ", "が", "本", "を", "置く", "て", "読ん", "だ"]

    annotator = corpusflow.load("ja-fast", dictionary=dictionary, lemmatiser=directory)
    assert annotator.lemmas(text) == expected
    assert pickle.loads(pickle.dumps(annotator)).lemmas(text) == expected

    options = ["--field", "lemmas", "--lemmatiser", directory, "--dictionary", dictionary]
    assert cli("segment", *options, stdin=text).stdout.split() == expected

    job = make_job(write_file(tmp_path / "a.txt", encode_text_lines([text])), tmp_path / "out")
    job = replace_job(job, lemmatiser=str(directory), dictionary=str(dictionary))
    assert run_to_table(job)["lemmas"].to_pylist() == [expected]

    gold = write_file(tmp_path / "gold.conllu", format_conllu(make_toy_sentences(3)))
    assert json.loads(cli("evaluate", gold, "--model", directory, "--json").stdout)["lemma_accuracy"] == 100


def test_lemmatiser_of_another_kind_is_refused():
    with pytest.raises(UsageError, match="not a sequence-to-sequence model that makes lemmas"):
        corpusflow.load("ja-fast", lemmatiser="ja-fast")


def test_weight_of_the_wrong_shape_is_named(tmp_path):
    bundle = train_bundle(LEMMATISER, 0)
    weights = bundle.sections["network"] | {"attention": np.zeros(1, np.float32)}
    corrupt_bundle = dataclasses.replace(bundle, sections=bundle.sections | {"network": weights})
    with pytest.raises(InputError, match=r"is corrupt.*size mismatch for attention"):
        corpusflow.load(write_bundle(corrupt_bundle, tmp_path))


@pytest.mark.gpu
@pytest.mark.parametrize("config", [LEMMATISER, JOINT], ids=get_variant_name)
def test_beam_search_on_a_gpu_gives_the_cpu_scores(config):
    expected = evaluate_variant(train_model(config), DEV)
    assert evaluate_variant(train_model(config, device="cuda"), DEV) == expected


@pytest.mark.parametrize("layer_norm", [True, pytest.param(False, marks=pytest.mark.gpu)])
def test_mixed_precision_keeps_the_loss_and_its_gradients(layer_norm, monkeypatch):
    task = make_task(make_config("joint", layer_norm=layer_norm))
    torch.manual_seed(0)
    model = task.build_network(dropout=0)
    arguments = task.get_forward_arguments(np.arange(8))
    monkeypatch.setattr(network, "_SYMBOL_DROPOUT", 0)

    def compute_loss_and_gradients():
        loss = model(*arguments)
        gradients = torch.autograd.grad(loss, list(model.parameters()))
        return loss.item(), torch.cat([gradient.flatten() for gradient in gradients]).cpu()

    loss, gradients = compute_loss_and_gradients()
    if torch.cuda.is_available():
        model.cuda()
    else:
        monkeypatch.setattr(network, "use_mixed_precision", lambda _: torch.autocast("cpu", torch.half))
    half_loss, half_gradients = compute_loss_and_gradients()
    assert half_loss == pytest.approx(loss, rel=0.002)
    assert 0 < (half_gradients - gradients).norm() < 0.02 * gradients.norm()
