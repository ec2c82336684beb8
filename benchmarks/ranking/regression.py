"""Fits linear models to named features by gradient descent, with an L2 penalty."""

from collections import Counter

import numpy as np

_STEP_COUNT = 400
_LEARNING_RATE = 0.15


def compute_group_weights(groups):
    """Return weights with a sum of 1, in which each group counts by the square root of its size."""
    sizes = Counter(groups)
    weights = np.array([sizes[group] ** -0.5 for group in groups])
    return weights / weights.sum()


def fit_softmax(candidate_lists, list_weights, names, penalty):
    """Return the weights that maximize the probability of selecting an answer from each list.

    Each list has `(features, is_answer)` pairs, and at least one answer.
    """
    matrix = _build_matrix([features for rows in candidate_lists for features, _ in rows], names)
    labels = np.array([is_answer for rows in candidate_lists for _, is_answer in rows])
    lengths = [len(rows) for rows in candidate_lists]
    starts, row_weights = np.cumsum([0, *lengths[:-1]]), np.repeat(list_weights, lengths)

    def compute_probabilities(scores):
        values = np.exp(scores - np.repeat(np.maximum.reduceat(scores, starts), lengths))
        return values / np.repeat(np.add.reduceat(values, starts), lengths)

    def compute_gradient(weights):
        scores = matrix @ weights
        errors = compute_probabilities(scores) - compute_probabilities(np.where(labels, scores, -np.inf))
        return (row_weights * errors) @ matrix + penalty * weights

    return _minimize_loss(compute_gradient, names)


def fit_logistic(rows, labels, row_weights, names, penalty):
    """Return the weights of a logistic regression. The penalty applies to standardized features."""
    matrix = _build_matrix(rows, names)
    is_bias = np.array([name == "bias" for name in names])
    means, deviations = matrix.mean(axis=0) * ~is_bias, np.where(is_bias, 1, matrix.std(axis=0) + 1e-3)
    matrix = (matrix - means) / deviations

    def compute_gradient(weights):
        errors = 1 / (1 + np.exp(-matrix @ weights)) - np.array(labels)
        return (row_weights * errors) @ matrix + penalty * weights * ~is_bias

    weights = np.array(list(_minimize_loss(compute_gradient, names).values())) / deviations
    return dict(zip(names, (weights - is_bias * (weights @ means)).tolist(), strict=True))


def _build_matrix(rows, names):
    return np.array([[features.get(name, 0.0) for name in names] for features in rows], float)


def _minimize_loss(compute_gradient, names):
    """Run Adam from zero, with a linearly decreasing learning rate."""
    weights, momentum, variance = np.zeros((3, len(names)))
    for step in range(_STEP_COUNT):
        gradient = compute_gradient(weights)
        momentum = 0.9 * momentum + 0.1 * gradient
        variance = 0.99 * variance + 0.01 * gradient**2
        weights -= _LEARNING_RATE * (1 - step / _STEP_COUNT) * momentum / (np.sqrt(variance) + 1e-8)
    return dict(zip(names, weights.tolist(), strict=True))
