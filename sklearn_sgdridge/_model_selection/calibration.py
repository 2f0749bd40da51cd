"""The temperature that turns decision values into probabilities (Guo et al., ICML 2017)."""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax

from .._data import MAX_DENSE_VALUES, DesignMatrix, RowBlock, add_results, find_class_indices
from .._types import TINY, Array

# The sample has SAMPLE_FRACTION of the rows, which bounds its share of the search's time, but at
# least MIN_SAMPLE_ROWS, with which the log loss was within 0.3% of its minimum. With many classes
# it is cut to `MAX_DENSE_VALUES`, but not below MIN_CUT_ROWS. Rare classes add up to as many again.
SAMPLE_FRACTION, MIN_SAMPLE_ROWS, MIN_CUT_ROWS = 1 / 16, 1000, 100
# Its multiples are evenly spread modulo 1, also over every k-th row.
GOLDEN_RATIO = (1 + 5**0.5) / 2
# Decision values without information get the least inverse temperature, which keeps their order.
# The greatest keeps the products within the range of float32.
MIN_INVERSE_TEMPERATURE, MAX_INVERSE_TEMPERATURE = 1e-3, 1e12
# Newton's method converges quadratically, so a relative step of STEP_TOLERANCE leaves about its
# square. A step changes the value by at most MAX_STEP_RATIO.
STEP_TOLERANCE, MAX_STEP_RATIO, MAX_ITERATIONS = 1e-2, 10, 100


class RowSample(NamedTuple):
    rows: Array  # (m,), ascending indices among all rows
    weights: Array  # (m,), which sum to about the total weight
    targets: Array  # (m, k)

    def select(self, indices: Array) -> "RowSample":
        return RowSample(*(values[indices] for values in self))


def sample_rows(matrix: DesignMatrix) -> RowSample:
    """Draw rows in proportion to their weights, and of a rare class as many as of an average one.

    Threads and chunks do not affect the sample.
    """
    n_classes = max(matrix.shape.n_targets, 2)
    n_samples, totals = matrix.map_reduce(partial(_sum_class_weights, n_classes), add_results)
    size = max(SAMPLE_FRACTION * n_samples, MIN_SAMPLE_ROWS)
    size = min(size, max(MAX_DENSE_VALUES / n_classes, MIN_CUT_ROWS))
    min_weights = np.minimum(totals.sum(), n_classes * totals) / size * (size < n_samples)
    return matrix.map_reduce(
        partial(_sample_block, min_weights),
        lambda parts: RowSample(*map(np.concatenate, zip(*parts, strict=True))),
    )


def _read_labels(block: RowBlock) -> tuple[Array, Array, Array]:
    """Return the block's rows of nonzero weight, their class indices and their weights."""
    rows = block.list_weighted_rows()
    weights = np.ones(len(rows)) if block.weights is None else block.weights[rows]
    return rows, find_class_indices(block.Y, rows), weights


def _sum_class_weights(n_classes: int, block: RowBlock) -> tuple[int, Array]:
    rows, classes, weights = _read_labels(block)
    return len(rows), np.bincount(classes, weights, n_classes)


def _sample_block(min_weights: Array, block: RowBlock) -> RowSample:
    rows, classes, weights = _read_labels(block)
    multiples, limits = block.get_matrix_indices(rows) * GOLDEN_RATIO, min_weights[classes]
    is_drawn = (multiples - np.floor(multiples)) * limits < weights
    rows, weights = rows[is_drawn], np.maximum(weights, limits)[is_drawn]
    return RowSample(block.get_matrix_indices(rows), weights, block.Y[rows])


def fit_temperature(sample: RowSample, decision_values: Array) -> float:
    """Minimize the log loss of softmax(decision_values / temperature), for values (k, m).

    As in Platt's method, the labels are smoothed by the rule of succession, so that separable
    classes give a finite minimum.
    """
    values, is_label = _expand_binary(decision_values), _expand_binary(sample.targets.T) > 0
    values = values - values.max(axis=0)
    weights, n_rows = (
        sample.weights / sample.weights.sum(),
        max(sample.weights.sum(), len(sample.rows)),
    )
    smoothed_values = (values * is_label).sum(axis=0) * n_rows + 2 * values.mean(axis=0)
    mean_label_value = weights @ smoothed_values / (n_rows + 2)

    # The loss is convex in the inverse temperature, so the slope's sign brackets the minimum.
    lower, upper = MIN_INVERSE_TEMPERATURE, MAX_INVERSE_TEMPERATURE
    inverse = max(3 / (3 / upper - weights @ values.mean(axis=0)), lower)
    for _ in range(MAX_ITERATIONS):
        terms = np.exp(inverse * values)
        totals = terms.sum(axis=0)
        terms *= values
        means = terms.sum(axis=0) / totals
        slope = weights @ means - mean_label_value
        curvature = weights @ (np.einsum("km,km->m", terms, values) / totals - means**2)
        lower, upper = (lower, inverse) if slope > 0 else (inverse, upper)
        previous, inverse = inverse, inverse - slope / (curvature + TINY)
        if lower <= inverse <= min(upper, MAX_STEP_RATIO * previous):
            if abs(inverse - previous) <= STEP_TOLERANCE * inverse:
                break
        elif upper <= (1 + STEP_TOLERANCE) * lower:
            return 1 / lower
        else:
            inverse = min((lower * upper) ** 0.5, MAX_STEP_RATIO * previous)
    return float(1 / inverse)


def compute_probabilities(decision_values: Array, temperature: float, is_log: bool) -> Array:
    """Return the probabilities (n, n_classes) or their logarithms, for values (n,) or (n, k)."""
    # With a row for each class, NumPy reduces over few classes several times as fast.
    values = _expand_binary(np.atleast_2d(decision_values.T))
    result = log_softmax(np.divide(values, temperature, order="C"), axis=0)
    result = result if is_log else np.exp(result)
    # Where rounding has tied two classes, the one with the larger decision value must stay first.
    peaks = result.max(axis=0)
    rows = np.flatnonzero((result == peaks).sum(axis=0) > 1)
    rows = rows[result[:, rows].argmax(axis=0) != values[:, rows].argmax(axis=0)]
    result[values[:, rows].argmax(axis=0), rows] = np.nextafter(peaks[rows], np.inf)
    return np.ascontiguousarray(result.T)


def _expand_binary(values: Array) -> Array:
    """Return a row for each class. One row of `values` (k, m) stands for two, as -v and v."""
    return np.vstack([-values, values]) if len(values) == 1 else values
