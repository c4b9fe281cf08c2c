"""The CRF's loss and gradients on a CPU. They equal those of pytorch-crf."""

import numpy as np

from corpusflow.jit.decorators import kernel


@kernel
def compute_crf_loss(
    emissions: np.ndarray, transitions: np.ndarray, tags: np.ndarray, lengths: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray]:
    """Run the scaled forward-backward algorithm on sentences that lie end to end.

    Args:
        emissions: float32 (grapheme_count, tag_count).
        transitions: float32 (tag_count + 1, tag_count + 1). The last row is BOS, the last column EOS.
        tags: uint8 (grapheme_count,), the gold tags.
        lengths: int64 (sentence_count,).

    Returns:
        The summed negative log-likelihood, and its gradients for `emissions` and `transitions`.
    """
    edge = emissions.shape[1]  # The state that stands for both BOS and EOS.
    d_emissions, d_transitions = (
        np.zeros(emissions.shape, np.float32),
        np.zeros(transitions.shape, np.float32),
    )
    transition_factors = np.exp(transitions.astype(np.float64))
    loss, start = 0.0, 0
    for length in lengths:
        # Steps 0 and length + 1 are the sentence's edges, where only the edge state is possible.
        emission_factors, forward = np.zeros((length + 2, edge + 1)), np.zeros((length + 2, edge + 1))
        forward[0, edge] = emission_factors[length + 1, edge] = 1
        previous_tag = edge
        for step in range(1, length + 2):
            tag = edge
            if step <= length:
                index = start + step - 1
                tag = tags[index]
                for state in range(edge):  # Relative to the gold tag, whose score then cancels out.
                    emission_factors[step, state] = np.exp(
                        np.float64(emissions[index, state] - emissions[index, tag])
                    )
                d_emissions[index, tag] = -1
            total = 0.0
            for state in range(edge + 1):
                for source in range(edge + 1):
                    forward[step, state] += forward[step - 1, source] * transition_factors[source, state]
                total += forward[step, state] * emission_factors[step, state]
            for state in range(edge + 1):
                emission_factors[step, state] /= total
                forward[step, state] *= emission_factors[step, state]
            loss += np.log(total) - transitions[previous_tag, tag]
            d_transitions[previous_tag, tag] -= 1
            previous_tag = tag
        backward = np.zeros((length + 2, edge + 1))
        backward[length + 1, edge] = 1
        for step in range(length, -1, -1):
            for source in range(edge + 1):
                for state in range(edge + 1):
                    factor = transition_factors[source, state] * emission_factors[step + 1, state]
                    continuation = factor * backward[step + 1, state]
                    backward[step, source] += continuation
                    d_transitions[source, state] += forward[step, source] * continuation
                if step and source < edge:
                    d_emissions[start + step - 1, source] += forward[step, source] * backward[step, source]
        start += length
    return loss, d_emissions, d_transitions
