"""How hard a dense problem is, from a few of its rows, before any pass.

The distance of a row from the span of m others is about the sum of the eigenvalues after the m-th.
Its decay with m gives a power law for the spectrum. This only orders the plan: a wrong estimate
costs time, since each step checks its own convergence.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from ..._data import DesignMatrix, MatrixShape
from ..._linalg import divide_safely
from ..._types import TINY, Array
from ..config import SolverConfig

# The distances are measured to spans of SPAN_SIZES rows. SAMPLE_SIZE exceeds the largest of
# SPAN_SIZES by a third, so that centering the sample does not affect them.
SPAN_SIZES, SAMPLE_SIZE = (18, 36, 72), 96
# If the Gram matrix takes at least MIN_GRAM_FLOPS, the estimate adds under 5% to a fit.
MIN_GRAM_FLOPS = 1e9
JITTER = 1e-12  # of the mean squared row norm, so that repeated rows can be factorized


class ConditionEstimate(NamedTuple):
    """For H + penalty with its diagonal scaled to one."""

    min_eigenvalue: float
    diagonal_epochs: float  # to six digits, with that preconditioner
    low_rank_epochs: float


def is_estimate_useful(shape: MatrixShape, config: SolverConfig) -> bool:
    size = min(shape.n_samples, shape.n_features)
    return (
        shape.n_entries * size >= MIN_GRAM_FLOPS
        and size >= 2 * SAMPLE_SIZE
        and shape.is_in_host_memory
        and not shape.is_sparse
        and config.solver == "auto"
        and config.penalty_factor is None
        and not config.positive
    )


def estimate_condition(
    matrix: DesignMatrix, alpha: float, config: SolverConfig
) -> ConditionEstimate | None:
    """Describe the primal system, or the dual one of wide data. None means no usable sample."""
    matrix = matrix.require_row_access()
    n_samples, n_features, weights = matrix.shape.n_samples, matrix.shape.n_features, matrix.weights
    total_weight = n_samples if weights is None else float(weights.sum())
    if not total_weight:
        return None
    sample = matrix.read_sample(SAMPLE_SIZE)
    if config.standardize:
        axis = 1 if n_samples < n_features else 0
        sample = divide_safely(sample, np.sqrt(np.mean(sample**2, axis=axis, keepdims=True)))
    variances = np.vecdot(sample.T, sample.T) / len(sample)
    is_used = (variances > 0) & (variances < np.inf)
    if (size := int(np.count_nonzero(is_used))) < 2 * SAMPLE_SIZE:
        return None
    sample = sample[:, is_used] / np.sqrt(variances[is_used])
    if not (distances := _measure_distances(sample)).min() > 0:
        return None
    n_rows = max(n_samples, n_features)
    mean_square = np.median(variances[is_used]) * n_rows * total_weight / n_samples
    penalty = alpha * config.get_alpha_scale(total_weight) / mean_square
    estimate = _extrapolate_spectrum(
        distances / (size - np.array(SPAN_SIZES)), size, n_rows, penalty
    )
    return estimate if np.isfinite(estimate).all() else None


def _measure_distances(sample: Array) -> Array:
    """Return the median squared distance of a row from the span of the others, by `SPAN_SIZES`."""
    rows = sample[: SPAN_SIZES[-1]]
    kernel = rows @ rows.T + JITTER * rows.shape[1] * np.eye(len(rows))
    inverse = lapack.dtrtri(lapack.dpotrf(kernel)[0])[0]
    return np.array([1 / np.median((inverse[:m, :m] ** 2).sum(axis=1)) for m in SPAN_SIZES])


def _extrapolate_spectrum(
    tails: Array, size: int, n_rows: int, penalty: float
) -> ConditionEstimate:
    """`tails` holds the mean of the eigenvalues after each of `SPAN_SIZES`.

    The coefficients were fitted to Gaussian rows with eigenvalues k ** -(0 to 3.4), 1.25 and 4 rows
    for each unknown, and relative penalties from 1e-4 to 10. On other data, the least
    eigenvalue came out 2 to 40 times too high, and 1,000 times on a spectrum with late steps.
    """
    # The lesser slope, so that one step in the spectrum is not taken for a decay.
    slope = max(np.log2(tails[:-1] / tails[1:]).min(), 0.0)
    root_aspect = (size / n_rows) ** 0.5

    def extrapolate_tail(rank: float) -> float:
        return float(tails[-1] * (rank / SPAN_SIZES[-1]) ** -slope)

    last_tail = extrapolate_tail(size)
    min_eigenvalue = penalty + last_tail * ((1 - root_aspect) ** 2 + 0.03) / (1 + 3 * slope)
    max_eigenvalue = size * min(slope * extrapolate_tail(1), 1.0)
    bulk_epochs = 7 * ((penalty + last_tail * (1 + root_aspect) ** 2) / min_eigenvalue) ** 0.5
    diagonal_epochs = max(bulk_epochs, 3 * (max_eigenvalue / min_eigenvalue) ** (1 / 3))
    low_rank_epochs = max(42 * (3 * extrapolate_tail(size / 4) / min_eigenvalue) ** 0.28, 8.0)
    # Both must bound their error by the penalty, or else solve a test problem as well.
    bound_factor = min(1 + np.log(min_eigenvalue / (penalty + TINY)) / np.log(1e6), 2.0)
    return ConditionEstimate(
        min_eigenvalue, bound_factor * diagonal_epochs, bound_factor * low_rank_epochs
    )
