"""The metrics of seq2seq variants. Every score but `mismatch_units` is from 0 to 100."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from corpusflow.metrics.sequences import compute_ordered_f1, compute_percentage, count_length_mismatches
from corpusflow.models.bundle import Bundle, translate_bundle_errors
from corpusflow.models.constraints import ConstraintOptions
from corpusflow.models.edit_rules import normalise_kana
from corpusflow.models.evaluation import compute_lemma_accuracy, evaluate_model
from corpusflow.models.loading import create_annotator
from corpusflow.models.seq2seq.actions import BOUNDARY, get_inserted_text, make_copy_action, parse_actions
from corpusflow.models.seq2seq.config import Seq2SeqConfig
from corpusflow.models.seq2seq.examples import ExampleEncoder
from corpusflow.models.seq2seq.gold import GoldExample, build_target_actions, extract_gold_examples
from corpusflow.models.seq2seq.known_words import KnownWords
from corpusflow.models.seq2seq.model import Seq2SeqModel, load_seq2seq_model
from corpusflow.models.seq2seq.transducer import Transducer


class Predictions(NamedTuple):
    """Gold and predicted output, with a row for each sentence or, if scored by accuracy, each example."""

    expected: list[list[str]]
    predicted: list[list[str]]


def evaluate_bundle(bundle: Bundle, gold: pa.Table, *, device: str, constrained: bool) -> dict[str, float]:
    """Return the scores that `evaluate` prints: the standard ones that apply, then the variant's own."""
    with translate_bundle_errors(bundle):
        model = load_seq2seq_model(bundle, device)
    scores = evaluate_variant(model, gold, constrained=constrained)
    if not constrained or model.config.predicts_length:
        return scores
    annotator = create_annotator(bundle, options=ConstraintOptions(protect=False), device=device)
    compute_standard_scores = evaluate_model if model.config.takes_raw_text else compute_lemma_accuracy
    return compute_standard_scores(annotator, gold) | scores


def evaluate_variant(model: Seq2SeqModel, gold: pa.Table, *, constrained: bool = True) -> dict[str, float]:
    """Decode every token of a table from `read_treebank`, and score it. No example gives no score."""
    examples = extract_gold_examples(gold, model.encoder)
    if not examples:
        return {}
    predictions = predict_examples(examples, model.encoder, model.transducer, constrained=constrained)
    return compute_scores(examples, predictions, model.config, model.known_words)


def predict_examples(
    examples: Sequence[GoldExample],
    encoder: ExampleEncoder,
    transducer: Transducer | None,
    *,
    constrained: bool,
) -> Predictions:
    """Decode `examples`, and pair the output with the gold output. No `transducer` copies each word."""
    inputs = [gold.example for gold in examples]
    if transducer is None:
        results = [[make_copy_action(len(example.text)), BOUNDARY] for example in inputs]
    else:
        results = transducer.predict_actions(inputs, constrained=constrained)
    expected_rows: dict[int, list[str]] = defaultdict(list)
    predicted_rows: dict[int, list[str]] = defaultdict(list)
    for index, (gold, actions) in enumerate(zip(examples, results, strict=True)):
        row = index if _is_scored_by_accuracy(encoder.config) else gold.sentence_index
        expected, predicted = _build_outputs(gold, actions, encoder)
        expected_rows[row] += expected
        predicted_rows[row] += predicted
    return Predictions(list(expected_rows.values()), list(predicted_rows.values()))


def compute_scores(
    examples: Sequence[GoldExample],
    predictions: Predictions,
    config: Seq2SeqConfig,
    known_words: KnownWords | None = None,
) -> dict[str, float]:
    """Return scores by name, the primary one first. `known_words` adds ambiguous and unseen accuracy."""
    expected, predicted = predictions
    if not _is_scored_by_accuracy(config):
        mismatches = count_length_mismatches(expected, predicted)
        return {"ordered_f1": compute_ordered_f1(expected, predicted), **mismatches}
    is_correct = np.array([first == second for first, second in zip(expected, predicted, strict=True)])
    subsets = {"accuracy": is_correct}
    if known_words is not None and config.predicts_lemmas:
        lemma_counts = known_words.count_lemmas([gold.example.text for gold in examples])
        subsets["ambiguous_accuracy"] = is_correct[lemma_counts > 1]
        subsets["unseen_accuracy"] = is_correct[lemma_counts == 0]
    return {name: compute_percentage(flags.tolist()) for name, flags in subsets.items() if len(flags)}


def _is_scored_by_accuracy(config: Seq2SeqConfig) -> bool:
    return config.is_word_level or config.predicts_length


def _build_outputs(
    gold: GoldExample, actions: Sequence[str], encoder: ExampleEncoder
) -> tuple[list[str], list[str]]:
    """Return the expected and the predicted lemmas, tokens or length of one example."""
    if encoder.config.predicts_length:
        target_actions = build_target_actions(gold.words, encoder)
        return ["".join(map(get_inserted_text, target_actions))], ["".join(map(get_inserted_text, actions))]
    characters = [character for word in gold.words for character in word.characters]
    tokens = parse_actions(actions)
    if encoder.config.predicts_lemmas:
        lemmas = [normalise_kana(token.build_lemma(characters)) for token in tokens]
        return [word.written_lemma for word in gold.words], lemmas
    forms = ["".join(characters[token.start : token.end]) for token in tokens]
    return ["".join(word.characters) for word in gold.words], forms
