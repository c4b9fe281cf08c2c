"""Score a model on gold data. Every score is from 0 to 100, and the score names are released."""

import pkgutil

import pyarrow as pa
import pyarrow.compute as pc

from corpusflow.errors import UsageError
from corpusflow.metrics.morphemes import compute_affix_f1, compute_morpheme_f1
from corpusflow.metrics.sequences import compute_ordered_f1
from corpusflow.metrics.words import compute_labelled_f1, compute_word_f1
from corpusflow.models.annotator import Annotator
from corpusflow.models.bundle import load_bundle, read_metadata
from corpusflow.models.interfaces import TokenisedBlock
from corpusflow.models.kinds import get_model_kind
from corpusflow.models.loading import load
from corpusflow.text.tokens import align_tokens

_F1_NAMES_BY_FIELD = {"lemmas": "lemma_f1", "pos": "pos_f1"}


def get_annotated_fields(gold: pa.Table) -> list[str]:
    """Return those of `lemmas` and `pos` for which a table from `read_treebank` has any value."""
    return [field for field in _F1_NAMES_BY_FIELD if pc.count(pc.list_flatten(gold[field])).as_py()]


def evaluate_bundle(
    location: str, gold: pa.Table, *, lemmatiser: str | None, device: str, constrained: bool
) -> dict[str, float]:
    """Load a model and score it, as the `evaluate` command does.

    Args:
        location: The bundled name, directory or URI of the model.
        gold: A table from `read_treebank`.
        lemmatiser: A model whose lemmas replace the first one's. It adds `ordered_f1`.
        device: As for `load`.
        constrained: False lets the decoder output any string. Only a kind's own evaluator supports that.
    """
    evaluator = get_model_kind(read_metadata(location)).evaluator
    if evaluator is not None and not lemmatiser:
        evaluate = pkgutil.resolve_name(evaluator)
        return evaluate(load_bundle(location), gold, device=device, constrained=constrained)
    if not constrained:
        raise UsageError("--unconstrained is for a sequence-to-sequence model, with no --lemmatiser.")
    annotator = load(location, device=device, protect=False, lemmatiser=lemmatiser)
    scores = evaluate_model(annotator, gold)
    if lemmatiser and "lemmas" in get_annotated_fields(gold):
        predicted = annotator.annotate(gold["text"], ["lemmas"])["lemmas"]
        scores["ordered_f1"] = compute_ordered_f1(gold["lemmas"].to_pylist(), predicted.to_pylist())
    return scores


def evaluate_model(annotator: Annotator, gold: pa.Table) -> dict[str, float]:
    """Return each standard score that applies to the model and to a table from `read_treebank`.

    Rows that mark morphemes count for the word scores only if there are no other rows.
    """
    has_morphemes = gold["morphemes"].is_valid()
    word_rows = gold.filter(pc.invert(has_morphemes))
    morpheme_rows = gold.filter(has_morphemes)
    scores = _compute_word_scores(annotator, word_rows if len(word_rows) else gold)
    if len(morpheme_rows) and "morphemes" in annotator.fields:
        expected = morpheme_rows["morphemes"].to_pylist()
        predicted = annotator.annotate(morpheme_rows["text"], ["morphemes"])["morphemes"].to_pylist()
        scores["morpheme_f1"] = compute_morpheme_f1(expected, predicted)
        scores["affix_f1"] = compute_affix_f1(expected, predicted)
    return scores


def compute_lemma_accuracy(annotator: Annotator, gold: pa.Table) -> dict[str, float]:
    """Return `lemma_accuracy` on the gold tokens, or no score if the model or `gold` has no lemmas."""
    if "lemmas" not in annotator.fields or "lemmas" not in get_annotated_fields(gold):
        return {}
    batch, graphemes, tokens = align_tokens(gold)
    block = TokenisedBlock(batch=batch, graphemes=graphemes, tokens=tokens)
    predicted = annotator.annotate_tokens(block, ["lemmas"])["lemmas"]
    return {"lemma_accuracy": 100 * pc.mean(pc.equal(predicted, pc.list_flatten(gold["lemmas"]))).as_py()}


def _compute_word_scores(annotator: Annotator, gold: pa.Table) -> dict[str, float]:
    label_fields = [field for field in get_annotated_fields(gold) if field in annotator.fields]
    expected = gold.to_pydict()
    predicted = annotator.annotate(gold["text"], ["tokens", *label_fields]).to_pydict()
    scores = {"word_f1": compute_word_f1(expected["tokens"], predicted["tokens"])}
    for field in label_fields:
        scores[_F1_NAMES_BY_FIELD[field]] = compute_labelled_f1(
            expected["tokens"], expected[field], predicted["tokens"], predicted[field]
        )
    return scores | compute_lemma_accuracy(annotator, gold)
