"""Compute a variant's result.json, which the report displays. Its keys are a stored format."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from typing import Any

import pyarrow as pa
import ray
import torch

from corpusflow.metrics.sequences import compute_percentage
from corpusflow.models.bundle import Bundle
from corpusflow.models.seq2seq.actions import BOUNDARY, DROP, END, get_cursor_advance, get_inserted_text
from corpusflow.models.seq2seq.evaluation import Predictions, compute_scores, predict_examples
from corpusflow.models.seq2seq.examples import compute_context_lengths
from corpusflow.models.seq2seq.gold import GoldExample, Sentence, extract_gold_examples
from corpusflow.models.seq2seq.model import load_seq2seq_model
from corpusflow.models.seq2seq.transducer import Transducer

_MAX_REPORTED_ERRORS = 12
# The preferred number of symbols in an attention map.
_ATTENTION_MAP_WIDTH = 24


def analyse_variant(bundle: Bundle, splits: Mapping[str, pa.Table]) -> dict[str, Any]:
    """Score each of `splits` with and without constraints, and take errors and attention from dev alone.

    It runs as a Ray task, on the task's GPU if there is one.
    """
    model = load_seq2seq_model(bundle, "cuda" if ray.get_gpu_ids() and torch.cuda.is_available() else "cpu")
    result: dict[str, Any] = {"scores": {}, "unconstrained": {}, "design": model.config._asdict()}
    for split, gold in splits.items():
        examples = extract_gold_examples(gold, model.encoder)
        unconstrained = predict_examples(examples, model.encoder, model.transducer, constrained=False)
        constrained = predict_examples(examples, model.encoder, model.transducer, constrained=True)
        for key, predictions in (("unconstrained", unconstrained), ("scores", constrained)):
            result[key][split] = compute_scores(examples, predictions, model.config, model.known_words)
        if split == "dev":
            inputs = [example.example for example in examples]
            result["errors"] = Counter(_iter_errors(constrained)).most_common(_MAX_REPORTED_ERRORS)
            result["attention"] = (
                _build_attention_map(examples, model.transducer) if model.transducer else None
            )
            result["context"] = compute_context_lengths(inputs) if model.config.context else 0
    return result


def compute_corpus_statistics(sentences: Sequence[Sentence]) -> dict[str, float]:
    """Return the token count, and the percentages of tokens that are ambiguous or are their own lemma."""
    words = [word for sentence in sentences for word in sentence]
    lemma_counts = Counter(form for form, _ in {(word.form, word.lemma) for word in words})
    return {
        "words": len(words),
        "ambiguous": compute_percentage([lemma_counts[word.form] > 1 for word in words]),
        "copies": compute_percentage([word.form == word.lemma for word in words]),
    }


def _iter_errors(predictions: Predictions) -> Iterator[tuple[str, str]]:
    """Yield the expected and the predicted text of each span in which they differ."""
    for expected, predicted in zip(predictions.expected, predictions.predicted, strict=True):
        if expected == predicted:
            continue
        opcodes = SequenceMatcher(None, expected, predicted, autojunk=False).get_opcodes()
        for tag, start, end, predicted_start, predicted_end in opcodes:
            if tag != "equal":
                yield " ".join(expected[start:end]), " ".join(predicted[predicted_start:predicted_end])


def _build_attention_map(examples: Sequence[GoldExample], transducer: Transducer) -> dict[str, Any]:
    """Return the labels and the attention weights of one example."""
    example = min(examples, key=_rank_for_display).example
    actions = [*transducer.predict_actions([example])[0], END]
    labels, cursor = [], 0
    for action in actions:
        advance = get_cursor_advance(action)
        if action in (END, BOUNDARY, DROP):
            labels.append(action)
        else:
            labels.append(get_inserted_text(action) or example.text[cursor : cursor + advance])
        cursor += advance
    weights = transducer.compute_attention(example, actions).astype(float).round(2).tolist()
    return {"symbols": example.symbols, "actions": labels, "weights": weights}


def _rank_for_display(gold: GoldExample) -> tuple[bool, int]:
    """Sort first an example that has an inflected word, the preferred width and at least three characters."""
    has_no_inflection = all(word.form == word.lemma for word in gold.words)
    width_error = abs(len(gold.example.symbols) - _ATTENTION_MAP_WIDTH)
    return has_no_inflection, width_error - min(len(gold.example.text), 3)
