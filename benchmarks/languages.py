"""Score a trained model of another language beside its ensemble members and its usual peer, and time them.

The peer is Morfessor for morphemes, and jieba for Chinese. It gets the same training data, and Morfessor's
smoothing is chosen on dev. Speed is measured on the scored text, repeated.
"""

import argparse
import collections
import dataclasses
import functools
import logging
import random
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pyarrow as pa
from timing import measure_seconds

import corpusflow
from corpusflow.formats.treebank import read_treebank
from corpusflow.metrics.morphemes import compute_affix_f1, compute_morpheme_f1
from corpusflow.metrics.words import compute_word_f1
from corpusflow.models.bundle import load_bundle
from corpusflow.models.constraints import ConstraintOptions
from corpusflow.models.evaluation import evaluate_model
from corpusflow.models.loading import create_annotator

Peer = Callable[[str], Any]  # from a text to its tokens, or to the morphemes of each word


def evaluate_members(name: str, gold: pa.Table) -> list[dict[str, float]]:
    """Return the scores of each member of the model's ensemble on its own."""
    bundle, scores = load_bundle(name), []
    metadata = dataclasses.replace(bundle.metadata, settings=bundle.metadata.settings | {"members": 1})
    for section, arrays in bundle.sections.items():
        if section.startswith("member-"):
            member = dataclasses.replace(
                bundle, metadata=metadata, sections=bundle.sections | {"member-0": arrays}
            )
            scores.append(
                evaluate_model(create_annotator(member, options=ConstraintOptions(protect=False)), gold)
            )
    return scores


def evaluate_peer(peer: Peer, gold: pa.Table) -> dict[str, float]:
    """Return the peer's scores for words or, if `gold` marks them, for morphemes."""
    expected = gold.to_pydict()
    predicted = list(map(peer, expected["text"]))
    if gold["morphemes"].null_count:
        return {"word_f1": compute_word_f1(expected["tokens"], predicted)}
    return {
        "morpheme_f1": compute_morpheme_f1(expected["morphemes"], predicted),
        "affix_f1": compute_affix_f1(expected["morphemes"], predicted),
    }


def train_morfessor(train: pa.Table, dev: pa.Table) -> Peer:
    """Train Morfessor 2.0 with every training word annotated, which leaves it only morphs to count."""
    from morfessor import BaselineModel

    segmentations = {
        "".join(word).lower(): [morpheme.lower() for morpheme in word]
        for row in train["morphemes"].to_pylist()
        for word in row
    }
    random.seed(0)
    model = BaselineModel()
    model.load_segmentations((1, word, morphs) for word, morphs in segmentations.items())

    def segment_text(text: str, smoothing: float) -> list[list[str]]:
        words = []
        for word in text.split():
            characters, morphs = iter(word), model.viterbi_segment(word.lower(), smoothing)[0]
            words.append(["".join(next(characters, "") for _ in morph) for morph in morphs])
        return words

    peers = (functools.partial(segment_text, smoothing=smoothing) for smoothing in (0, 0.01, 1))
    return max(peers, key=lambda peer: evaluate_peer(peer, dev)["morpheme_f1"])


def train_jieba(train: pa.Table, dev: pa.Table) -> Peer:
    """Add the training words to jieba, whose own dictionary has simplified characters."""
    import jieba

    jieba.setLogLevel(logging.ERROR)
    for word, count in collections.Counter(
        word for row in train["tokens"].to_pylist() for word in row
    ).items():
        jieba.add_word(word, 600 * count)  # The ratio of the two corpora's sizes.
    return lambda text: [word for word in jieba.cut(text) if word.strip()]


PEER_TRAINERS = {"morfessor": train_morfessor, "jieba": train_jieba}


def measure_speed(
    function: Callable[[Any], object], texts: list[str], prepare_input: Callable[[list[str]], Any] = list
) -> float:
    """Return millions of characters per CPU second, with `texts` repeated until they take half a second."""
    repeat_count, seconds = 1, 0.0
    function(prepare_input(texts))
    while seconds < 0.5:
        repeat_count *= 2
        seconds = measure_seconds(
            functools.partial(function, prepare_input(texts * repeat_count)), time.process_time
        )
    return repeat_count * sum(map(len, texts)) / seconds / 1e6


def print_scores(name: str, scores: dict[str, float], speed: float | None = None) -> None:
    """Print one line of results."""
    figures = [f"{metric} {score:.2f}" for metric, score in scores.items()]
    if speed is not None:
        figures.append(f"{speed:.3g} M characters/s")
    print(f"{name}:", ", ".join(figures), flush=True)


def main() -> None:
    """Run the benchmark."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a directory with train, dev and test files")
    parser.add_argument("models", nargs="+")
    parser.add_argument("--peer", choices=list(PEER_TRAINERS))
    parser.add_argument("--split", choices=["dev", "test"], default="test")
    parser.add_argument("--time", action="store_true")
    options = parser.parse_args()
    splits = {
        name: read_treebank(str(next(options.data.glob(f"{name}.*")))) for name in ("train", "dev", "test")
    }
    gold = splits[options.split]
    texts = gold["text"].to_pylist()
    for name in options.models:
        if members := evaluate_members(name, gold):
            means = {metric: statistics.mean(scores[metric] for scores in members) for metric in members[0]}
            print_scores(f"{name}, members' mean", means)
        model = corpusflow.load(name, protect=False)
        annotate = functools.partial(
            model.annotate, fields=["morphemes" if "morphemes" in model.fields else "tokens"]
        )
        print_scores(
            name,
            evaluate_model(model, gold),
            measure_speed(annotate, texts, pa.array) if options.time else None,
        )
    if options.peer:
        peer = PEER_TRAINERS[options.peer](splits["train"], splits["dev"])
        speed = measure_speed(lambda inputs: list(map(peer, inputs)), texts) if options.time else None
        print_scores(options.peer, evaluate_peer(peer, gold), speed)


if __name__ == "__main__":
    main()
