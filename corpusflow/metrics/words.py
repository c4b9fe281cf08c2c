"""Word-level scores from 0 to 100, as the CoNLL 2018 shared task defines them.

A word is correct if it covers the same characters as a gold word, ignoring white space. Its lemma or part of
speech is correct if it also equals the gold one, or if the gold data gives none.
"""

from collections.abc import Sequence

TokenRows = Sequence[Sequence[str]]
LabelRows = Sequence[Sequence[str | None]]
_Span = tuple[int, int, int]  # row index, start and end, in characters that are not white space


def compute_f1(correct_count: int, predicted_count: int, gold_count: int) -> float:
    """Return the harmonic mean of precision and recall. It is 100 if there is nothing to find."""
    if predicted_count + gold_count == 0:
        return 100.0
    return 200 * correct_count / (predicted_count + gold_count)


def compute_word_f1(gold_tokens: TokenRows, predicted_tokens: TokenRows) -> float:
    """Return the F1 of the predicted tokens' spans."""
    gold = _index_by_span(gold_tokens, gold_tokens)
    predicted = _index_by_span(predicted_tokens, predicted_tokens)
    return compute_f1(len(gold.keys() & predicted.keys()), len(predicted), len(gold))


def compute_labelled_f1(
    gold_tokens: TokenRows, gold_labels: LabelRows, predicted_tokens: TokenRows, predicted_labels: LabelRows
) -> float:
    """Return the F1 of the predicted tokens whose span and label are both correct."""
    gold = _index_by_span(gold_tokens, gold_labels)
    predicted = _index_by_span(predicted_tokens, predicted_labels)
    correct_count = sum(span in gold and gold[span] in (None, label) for span, label in predicted.items())
    return compute_f1(correct_count, len(predicted), len(gold))


def _index_by_span(tokens: TokenRows, labels: LabelRows) -> dict[_Span, str | None]:
    labels_by_span = {}
    for row_index, (row_tokens, row_labels) in enumerate(zip(tokens, labels, strict=True)):
        start = 0
        for token, label in zip(row_tokens, row_labels, strict=True):
            end = start + len("".join(token.split()))
            labels_by_span[row_index, start, end] = label
            start = end
    return labels_by_span
