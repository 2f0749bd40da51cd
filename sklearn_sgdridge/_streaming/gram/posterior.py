"""The posterior of a ridge model, from exact sufficient statistics alone."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ..._data import (
    CONVERSION_BATCH_VALUES,
    StatisticsMatrix,
    SufficientStatistics,
    check_finite,
    sum_squares,
    to_device,
    unwrap_tensor,
)
from ..._solvers import PrimalSystem, ProductCache, factorize_system
from ..._types import Array, Matrix


class Posterior(NamedTuple):
    """Target t has the covariance noise_variances[t] * L L', with L = roots[root_indices[t]]."""

    mean: tuple[Array, Array]  # of X, as origin and offset, each (d,)
    intercept_variance: float  # at that mean, over the noise variance; zero without an intercept
    roots: list[Array]  # (d, rank) for each distinct alpha
    root_indices: Array  # (k,)
    noise_variances: Array  # (k,)
    residual_dof: Array  # (k,), the total weight less the effective degrees of freedom
    coef: Array  # (k, d), the posterior mean

    def compute_coef_variances(self) -> Array:
        """Return the variance of each coefficient, of shape (k, d)."""
        diagonals = np.array([np.vecdot(root, root) for root in self.roots])
        return self.noise_variances[:, None] * diagonals[self.root_indices]

    def compute_mean_variances(self, X: Matrix) -> Array:
        """Return the variance of the fitted mean at each row of X (n, d), of shape (n, k)."""
        check_finite(X, "X")
        leverages = np.empty((X.shape[0], len(self.roots)))
        step = CONVERSION_BATCH_VALUES // X.shape[1] + 1
        X = unwrap_tensor(X)
        origin, offset, *roots = (to_device(values, X) for values in (*self.mean, *self.roots))
        for start in range(0, X.shape[0], step):
            rows = X[start : min(start + step, X.shape[0]), :]
            rows = (rows.toarray() if sp.issparse(rows) else rows) - origin
            rows -= offset
            for index, root in enumerate(roots):
                leverages[start : start + step, index] = sum_squares(rows @ root)
        return (self.intercept_variance + leverages[:, self.root_indices]) * self.noise_variances

    def compute_prediction_std(self, X: Matrix) -> Array:
        """Return the standard deviation of a new observation, of shape (n,) or (n, k)."""
        std = np.sqrt(self.compute_mean_variances(X) + self.noise_variances)
        return std[:, 0] if std.shape[1] == 1 else std


def compute_posterior(
    statistics: SufficientStatistics,
    alphas: Array,
    penalty_factor: Array | None,
    fit_intercept: bool,
) -> Posterior:
    """`alphas` (k,) are the penalties of the objective, for exact `statistics`."""
    d, k, total_weight = statistics.n_features, len(alphas), statistics.total_weight
    factors = np.ones(d) if penalty_factor is None else penalty_factor
    distinct_alphas, root_indices = np.unique(alphas, return_inverse=True)
    coef, model_dof, roots = np.empty((k, d)), np.empty(k), []
    n_intercepts = 1 if fit_intercept else 0
    for index, alpha in enumerate(distinct_alphas):
        targets = np.flatnonzero(root_indices == index)
        root, coef[targets] = invert_gram(statistics, float(alpha), factors, targets)
        # The trace of G (G + P)^-1 is the rank less that of P (G + P)^-1.
        model_dof[targets] = n_intercepts + root.shape[1] - alpha * factors @ np.vecdot(root, root)
        roots.append(root)
    residual_dof = total_weight - model_dof
    if not (residual_dof > 1e-9 * total_weight).all():
        raise ValueError(
            f"The noise variance needs a total weight above the model's {model_dof.max():.3g} "
            f"degrees of freedom. Got {total_weight:.3g}; a weight of one counts as one row."
        )
    squares = StatisticsMatrix(statistics, fit_intercept).compute_squared_errors(coef, np.arange(k))
    mean = statistics.origin[:d], statistics.offset[:d]
    noise_variances = np.maximum(squares, 0) / residual_dof
    return Posterior(
        mean, n_intercepts / total_weight, roots, root_indices, noise_variances, residual_dof, coef
    )


def invert_gram(
    statistics: SufficientStatistics, alpha: float, factors: Array, targets: Array
) -> tuple[Array, Array]:
    """Return L (d, rank) with L L' = (G + P)^-1, and the exact coefficients of `targets`."""
    # With the penalty among the rows, only directions that it leaves undetermined are dependent.
    penalized = ProductCache(StatisticsMatrix(statistics.add_penalty(alpha * factors), False))
    system = PrimalSystem(penalized, targets, np.zeros(1), factors)
    factorization = factorize_system(system)
    assert factorization is not None  # QR is feasible wherever statistics are kept
    return factorization.compute_inverse_root(), factorization.solve_least_squares(system.rhs)
