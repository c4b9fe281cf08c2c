"""Logistic regression on sparse binary features."""

import numpy as np

from corpusflow.jit.decorators import kernel


@kernel
def fit_logistic_regression(
    feature_indices: np.ndarray,
    labels: np.ndarray,
    example_order: np.ndarray,
    weight_count: int,
    learning_rate: float,
) -> np.ndarray:
    """Take one Adagrad step for each entry of `example_order`.

    Args:
        feature_indices: Integer (example_count, features_per_example), each below `weight_count`.
        labels: bool or uint8 (example_count,), 0 or 1.
        example_order: int64 (step_count,): example indices, repeated for several epochs.

    Returns:
        float64 (weight_count,). The sum of an example's weights is its log odds.
    """
    weights, squared_gradient_sums = np.zeros(weight_count), np.ones(weight_count)
    for example in example_order:
        score = 0.0
        for index in feature_indices[example]:
            score += weights[index]
        gradient = 1 / (1 + np.exp(-score)) - labels[example]
        for index in feature_indices[example]:
            squared_gradient_sums[index] += gradient * gradient
            weights[index] -= learning_rate * gradient / np.sqrt(squared_gradient_sums[index])
    return weights
