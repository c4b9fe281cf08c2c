"""Tiny seq2seq variants, trained in this process on a toy grammar."""

import functools

import pyarrow as pa
import torch

from corpusflow.formats.treebank import SCHEMA
from corpusflow.models.bundle import serialise_bundle
from corpusflow.models.seq2seq.gold import extract_sentences
from corpusflow.spec.seq2seq import VariantSettings
from corpusflow.training.seq2seq.task import Seq2SeqTask
from corpusflow.training.seq2seq.trainer import build_bundle
from corpusflow.training.seq2seq.vocabulary import (
    build_bundle_settings,
    build_known_words,
    learn_joint_bpe_codes,
)
from tests.harness.jobs import write_file
from tests.harness.texts import make_toy_sentences


def make_config(task, symbols="char", *, context=0, preprocess=False, **settings):
    settings = VariantSettings(word_size=24, state_size=24, beam=3, **settings)
    return settings.create_config(task, symbols, context=context, preprocess=preprocess)


def make_treebank(sentences):
    """Return a gold table. Each sentence is a list of (token, lemma, POS tag)."""
    rows = []
    for sentence in sentences:
        tokens, lemmas, tags = zip(*sentence, strict=True)
        rows.append({"text": "".join(tokens), "tokens": tokens, "lemmas": lemmas, "pos": tags})
    return pa.Table.from_pylist(rows, SCHEMA)


# Only its context determines the lemma of 行っ.
_AMBIGUOUS_SENTENCES = [
    [(context, context, "NOUN"), ("行っ", lemma, "VERB"), ("た", "た", "AUX")]
    for context, lemma in (("駅へ", "行く"), ("式を", "行う"))
]
TRAIN = make_treebank(make_toy_sentences(80) + _AMBIGUOUS_SENTENCES * 30)
DEV = make_treebank(make_toy_sentences(20, skip=120))


def make_task(config):
    sentences = extract_sentences(TRAIN, preprocess=config.preprocess)
    bpe_codes = learn_joint_bpe_codes(sentences, 10) if config.symbols == "bpe" else ""
    return Seq2SeqTask(settings=build_bundle_settings(config, bpe_codes, sentences), train=TRAIN, dev=DEV)


@functools.cache
def train_bundle(config, epoch_count):
    task = make_task(config)
    schedule = VariantSettings(batch_size=60 if config.is_word_level else 14)
    torch.manual_seed(0)
    network = task.build_network(dropout=0)
    optimiser = torch.optim.Adam(network.parameters(), 0.01)
    for epoch in range(epoch_count):
        for batch in task.iter_batches(schedule, epoch, seed=0):
            optimiser.zero_grad()
            network(*task.get_forward_arguments(batch)).backward()
            optimiser.step()
    known_words = build_known_words(extract_sentences(TRAIN, preprocess=config.preprocess))
    weights = {name: values.numpy() for name, values in network.state_dict().items()}
    return build_bundle(task.settings, known_words, weights)


def write_bundle(bundle, directory):
    for name, content in serialise_bundle(bundle.metadata, bundle.sections).items():
        write_file(directory / name, content)
    return directory
