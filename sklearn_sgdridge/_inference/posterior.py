"""The posterior of a ridge model, from exact sufficient statistics.

G is the centered Gram matrix, P the diagonal penalty, and M the identity less the hat matrix.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from .._data import (
    CONVERSION_BATCH_VALUES,
    DesignMatrix,
    StatisticsMatrix,
    SufficientStatistics,
    check_finite,
    sum_squares,
    to_device,
    unwrap_tensor,
)
from .._linalg import compute_norms
from .._solvers import invert_gram
from .._types import Array, Matrix

# The traces of M are differences of sums up to the rank. If that of M M is below this fraction of
# the rank, they have lost half of their digits.
MIN_RELATIVE_TRACE = 1e-8
# A column is in a dependence if it has this share of a null vector. Rounding leaves about 1e-14.
MIN_NULL_SHARE = 1e-8
# A row is outside the span of the training rows if it leaves it by this many standard deviations.
# Rounding a row to float32 moves it by less.
MAX_SPAN_DISTANCE = 1e-4
# One random vector could be nearly orthogonal to a null direction.
N_NULL_VECTORS = 3


class Penalty(NamedTuple):
    """That of the objective, so `scale_alpha` has been applied."""

    alphas: Array  # (k,)
    factors: Array  # (d,)


class Inverse(NamedTuple):
    """The inverse of G + P for one alpha."""

    root: Array  # L (d, rank), for which it is L L'
    # (d, m) random directions that neither rows nor penalty determine, per standard deviation.
    null_vectors: Array
    penalty: Array  # (d,), the diagonal of P


class Posterior(NamedTuple):
    """Target t has the covariance `noise_variances[t]` times `inverses[inverse_indices[t]]`."""

    mean: tuple[Array, Array]  # of X, as origin and offset, each (d,)
    intercept_variance: float  # at that mean, over the noise variance; zero without an intercept
    inverses: list[Inverse]
    inverse_indices: Array  # (k,)
    coef: Array  # (k, d), the posterior mean
    noise_variances: Array  # (k,), of a row of weight 1
    residual_traces: Array  # (k,), of M: the observations less the effective degrees of freedom
    residual_dof: Array  # (k,), Satterthwaite's degrees of freedom of the noise variances
    n_observations: float
    mean_weight: float  # of an observation

    def compute_coef_variances(self) -> Array:
        """Return the variances (k, 1 + d) of the intercept and of each coefficient."""
        diagonals = np.array([np.vecdot(root, root) for root, _, _ in self.inverses])
        is_unidentified = [inverse.null_vectors.any(axis=1) for inverse in self.inverses]
        leverages = np.where(is_unidentified, np.inf, diagonals)[self.inverse_indices]
        at_zero = np.array([self._compute_intercept_leverage(each) for each in self.inverses])
        leverages = np.column_stack([at_zero[self.inverse_indices], leverages])
        return _scale_finite(leverages, self.noise_variances[:, None])

    def compute_prediction_std(self, X: Matrix) -> Array:
        """Return the standard deviation of a new row of the mean weight, (n,) or (n, k)."""
        leverages = self._compute_leverages(X) + 1 / self.mean_weight
        std = np.sqrt(_scale_finite(leverages, self.noise_variances))
        return std[:, 0] if std.shape[1] == 1 else std

    def _compute_intercept_leverage(self, inverse: Inverse) -> float:
        """Unlike a row to predict, the row of zeros has not been rounded."""
        mean, null = np.add(*self.mean), inverse.null_vectors
        if (np.abs(mean @ null) > MIN_NULL_SHARE * (1 + np.abs(mean) @ np.abs(null))).any():
            return np.inf
        return self.intercept_variance + float(np.sum((mean @ inverse.root) ** 2))

    def _compute_leverages(self, X: Matrix) -> Array:
        """Return the variance (n, k) of the fitted mean at each row, over the noise variance."""
        check_finite(X, "X")
        leverages = np.empty((X.shape[0], len(self.inverses)))
        step = CONVERSION_BATCH_VALUES // X.shape[1] + 1
        X = unwrap_tensor(X)
        origin, offset = (to_device(values, X) for values in self.mean)
        pairs = [(to_device(root, X), to_device(null, X)) for root, null, _ in self.inverses]
        for start in range(0, X.shape[0], step):
            rows = X[start : min(start + step, X.shape[0]), :]
            rows = (rows.toarray() if sp.issparse(rows) else rows) - origin
            rows -= offset
            for index, (root, null) in enumerate(pairs):
                is_outside = sum_squares(rows @ null) > MAX_SPAN_DISTANCE**2
                values = np.where(is_outside, np.inf, sum_squares(rows @ root))
                leverages[start : start + step, index] = values
        return self.intercept_variance + leverages[:, self.inverse_indices]


def count_observations(total_weight: float, decay_sums: Array, weight_type: str) -> float:
    """Return the effective sample size. `decay_sums` are as `sum_decay_factors` returns them."""
    decay_sum, decay_squares = decay_sums.tolist()
    count = total_weight if weight_type == "frequency" else decay_sum
    return count * decay_sum / decay_squares if decay_squares else 0.0


def compute_posterior(matrix: DesignMatrix, penalty: Penalty, n_observations: float) -> Posterior:
    """`matrix.statistics` must have an accurate Gram matrix or a factor."""
    statistics, n_intercepts = matrix.statistics, 1 if matrix.fit_intercept else 0
    d, k, total_weight = statistics.n_features, len(penalty.alphas), statistics.total_weight
    distinct_alphas, inverse_indices = np.unique(penalty.alphas, return_inverse=True)
    coef, sums, inverses = np.empty((k, d)), np.empty((3, k)), []
    for index, alpha in enumerate(distinct_alphas.tolist()):
        targets, diagonal = np.flatnonzero(inverse_indices == index), alpha * penalty.factors
        root, coef[targets], is_independent = invert_gram(
            statistics, alpha, penalty.factors, targets
        )
        null_vectors = _find_null_vectors(statistics, root, diagonal)
        null_vectors[is_independent] = 0  # rounding, from columns of very different scales
        inverses.append(Inverse(root, null_vectors, diagonal))
        n_free = n_observations - n_intercepts
        sums[:, targets] = _measure_residuals(matrix, inverses[-1], coef, targets, n_free)
    squares, traces, square_traces = sums
    if not (traces > 0).all():
        raise ValueError(
            f"The noise variance needs more observations than the model's "
            f"{n_observations - traces.min():.3g} degrees of freedom. Got {n_observations:.3g}."
        )
    return Posterior(
        (statistics.origin[:d], statistics.offset[:d]),
        n_intercepts / total_weight,
        inverses,
        inverse_indices,
        coef,
        np.maximum(squares, 0) / traces,
        traces,
        # The second trace is at most the first, but a fractional count can make it negative.
        traces**2 / np.where(square_traces > 0, square_traces, traces),
        n_observations,
        total_weight / n_observations,
    )


def _measure_residuals(
    matrix: DesignMatrix, inverse: Inverse, coef: Array, targets: Array, n_free: float
) -> Array:
    """Return the squared errors, trace(M) and trace(M M) of `targets`, of shape (3, m).

    The eigenvalues of M are those of B = L'PL, with ones added or removed to make `n_free`.
    """
    (root, _, penalty), rank = inverse, inverse.root.shape[1]
    scaled = np.sqrt(penalty[penalty > 0, None]) * root[penalty > 0]
    trace = n_free - rank + np.sum(scaled**2)
    square_trace = n_free - rank + np.sum((scaled @ scaled.T) ** 2)
    if abs(square_trace) >= MIN_RELATIVE_TRACE * rank or not (0 < n_free <= rank and len(scaled)):
        squares = matrix.compute_squared_errors(coef[targets], targets)
    else:  # the model nearly interpolates, so only the small eigenvalues keep their digits
        _, singular_values, vectors = np.linalg.svd(scaled)
        values = np.pad(singular_values**2, (0, rank))[:rank][-round(n_free) :]
        trace, square_trace = values.sum(), np.sum(values**2)
        # At the solution, X'Sr = Pw for the residuals r.
        projections = (penalty * coef[targets]) @ root @ vectors[-round(n_free) :].T
        squares = projections**2 @ (1 / (1 - values))
    return np.array(np.broadcast_arrays(squares, trace, square_trace))


def _find_null_vectors(statistics: SufficientStatistics, root: Array, penalty: Array) -> Array:
    """Return `Inverse.null_vectors`: what remains of random vectors outside the range of L."""
    d = len(root)
    if root.shape[1] == d:
        return np.zeros((d, 1))
    norms = np.sqrt(statistics.sum_squares[:d] + penalty)
    norms = np.where(norms > 0, norms, statistics.column_norms[:d])  # for a constant column
    scales = np.where(norms > 0, norms / statistics.total_weight**0.5, 1.0)
    V = np.random.default_rng(0).standard_normal((N_NULL_VECTORS, d)) / scales
    matrix = StatisticsMatrix(statistics, False)
    for _ in range(2):  # the second projection removes the rounding error of the first
        V = V - (matrix.compute_normal_product(V)[0] + penalty * V) @ root @ root.T
    return np.where(compute_norms((V * scales).T) > MIN_NULL_SHARE, V, 0.0).T


def _scale_finite(values: Array, scales: Array) -> Array:
    """Multiply, except that infinity stays even for a scale of zero."""
    return np.where(values < np.inf, np.nan_to_num(values, posinf=0) * scales, np.inf)
