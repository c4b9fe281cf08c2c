"""Scores from 0 to 100 for sequences, where a predicted row may be longer or shorter than its gold row."""

from collections.abc import Sequence

from corpusflow.metrics.words import TokenRows, compute_f1


def compute_lcs_length(first: Sequence[str], second: Sequence[str]) -> int:
    """Return the length of the longest common subsequence."""
    lengths = [0] * (len(second) + 1)
    for item in first:
        previous_lengths = lengths.copy()
        for index, candidate in enumerate(second):
            if item == candidate:
                lengths[index + 1] = previous_lengths[index] + 1
            else:
                lengths[index + 1] = max(lengths[index], previous_lengths[index + 1])
    return lengths[-1]


def compute_ordered_f1(gold_rows: TokenRows, predicted_rows: TokenRows) -> float:
    """Return the F1 in which items are correct only if they occur in their gold row's order."""
    correct_count = sum(
        compute_lcs_length(gold, predicted) for gold, predicted in zip(gold_rows, predicted_rows, strict=True)
    )
    return compute_f1(correct_count, sum(map(len, predicted_rows)), sum(map(len, gold_rows)))


def count_length_mismatches(gold_rows: TokenRows, predicted_rows: TokenRows) -> dict[str, float]:
    """Return the percentage of rows that have the wrong length, and their summed difference in length."""
    differences = [
        abs(len(gold) - len(predicted)) for gold, predicted in zip(gold_rows, predicted_rows, strict=True)
    ]
    return {
        "mismatch_rate": compute_percentage([difference > 0 for difference in differences]),
        "mismatch_units": sum(differences),
    }


def compute_percentage(flags: Sequence[bool]) -> float:
    """Return the percentage of `flags` that are true."""
    return 100 * sum(flags) / len(flags)
