"""The posterior of a ridge model, from exact sufficient statistics alone."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.linalg import lapack

from .._data import StatisticsMatrix, SufficientStatistics
from .._data.device_array import sum_squares, to_device, unwrap_tensor
from .._data.finite import check_finite
from .._data.prediction import CONVERSION_BATCH_VALUES
from .._linalg import QRFactorization, factorize_cholesky
from .._types import Array, Matrix
from .gram_accuracy import MIN_EIGENVALUE, convert_to_factor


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
    for index, alpha in enumerate(distinct_alphas):
        targets = np.flatnonzero(root_indices == index)
        root, coef[targets] = _invert_gram(statistics, float(alpha), factors, targets)
        # The trace of G (G + P)^-1 is the rank less that of P (G + P)^-1.
        model_dof[targets] = fit_intercept + root.shape[1] - alpha * factors @ np.vecdot(root, root)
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
        mean, fit_intercept / total_weight, roots, root_indices, noise_variances, residual_dof, coef
    )


def _invert_gram(
    statistics: SufficientStatistics, alpha: float, factors: Array, targets: Array
) -> tuple[Array, Array]:
    """Return L (d, rank) with L L' = (G + P)^-1, and the exact coefficients of `targets`."""
    d, rhs = statistics.n_features, statistics.cross_products[targets]
    if statistics.gram is not None:
        scales = np.sqrt(statistics.sum_squares[:d])
        if cholesky := factorize_cholesky(statistics.gram, alpha * factors, scales, MIN_EIGENVALUE):
            return np.triu(lapack.dtrtri(cholesky.upper)[0]), cholesky.solve(rhs)
    factor = convert_to_factor(statistics)[0].factor
    assert factor is not None
    # With the penalty as rows, only directions that it leaves undetermined count as dependent.
    X = np.vstack([factor[:, :d], np.diag(np.sqrt(alpha * factors))])
    Y = np.pad(factor[:, d + targets], [(0, d), (0, 0)])
    qr = QRFactorization(X, Y, 0.0, factors, statistics.column_norms[:d])
    root = np.triu(lapack.dtrtri(qr.upper)[0]) if len(qr.upper) else np.empty((0, 0))
    return root if qr.basis is None else qr.basis @ root, qr.solve_least_squares(rhs)
