"""Reference solutions and test data. This module shares no code with the package."""

from decimal import Decimal, localcontext

import numpy as np
import scipy.linalg
import scipy.sparse as sp
from numpy.testing import assert_array_less
from scipy.optimize import nnls


def to_dense(X):
    return np.asarray(X.toarray() if sp.issparse(X) else X, np.float64)


def center_columns(values, weights):
    """Subtract the weighted mean twice, since one pass leaves rounding error at large offsets."""
    for _ in range(2):
        values = values - np.average(values, axis=0, weights=weights)
    return values


def solve_reference(
    X, y, alpha=1.0, sample_weight=None, penalty_factor=None, fit_intercept=True, positive=False
):
    """Return `(coef, intercept)` by SVD of X augmented with the penalty rows.

    `coef` has shape (n_features,) or (n_targets, n_features), and minimum norm at alpha=0.
    """
    X, y = to_dense(X), np.asarray(y, np.float64)
    weights = np.ones(len(X)) if sample_weight is None else np.asarray(sample_weight, np.float64)
    X, y, weights = X[weights > 0], y[weights > 0], weights[weights > 0]
    augmented = np.column_stack([X, y])
    if fit_intercept:
        augmented = center_columns(augmented, weights)
    n_features = X.shape[1]
    factors = np.ones(n_features) if penalty_factor is None else np.asarray(penalty_factor)
    penalty_rows = np.sqrt(alpha * factors)[:, None] * np.eye(n_features, augmented.shape[1])
    augmented = np.vstack([np.sqrt(weights)[:, None] * augmented, penalty_rows])
    A, B = augmented[:, :n_features], augmented[:, n_features:]
    scales = np.linalg.norm(A, axis=0) + 1e-300
    if positive:
        coef = np.array([nnls(A / scales, b, maxiter=100 * n_features)[0] for b in B.T]) / scales
    else:
        coef, _, rank, _ = scipy.linalg.lstsq(A / scales, B, cond=1e-13)
        # Scaling the columns would change which solution has minimum norm.
        coef = coef.T / scales if rank == n_features else scipy.linalg.lstsq(A, B, cond=1e-13)[0].T
    coef = coef[0] if y.ndim == 1 else coef
    means = [np.average(values, axis=0, weights=weights) for values in (X, y)]
    return coef, (means[1] - coef @ means[0]) * fit_intercept


def solve_high_precision(
    X, y, alpha=1.0, sample_weight=None, penalty_factor=None, fit_intercept=True
):
    """Return coef, of shape (n_features,), in 200-digit arithmetic for one target.

    It needs no rank threshold, so it stays accurate where the float64 SVD does not.
    """
    to_decimal = np.vectorize(lambda value: Decimal(float(value)), [object])
    n_samples, n_features = X.shape
    with localcontext(prec=200):
        augmented = to_decimal(np.column_stack([to_dense(X), y]))
        weights = to_decimal(np.ones(n_samples) if sample_weight is None else sample_weight)
        if fit_intercept:
            augmented -= weights @ augmented / weights.sum()
        system = (augmented[:, :n_features].T * weights) @ augmented
        factors = to_decimal(np.ones(n_features) if penalty_factor is None else penalty_factor)
        # A vanishing penalty selects the minimum-norm solution.
        system[:, :n_features] += np.diag(Decimal(float(alpha)) * factors + Decimal("1e-80"))
        for j in range(n_features):
            pivot = system[j] / system[j, j]
            system -= np.outer(system[:, j], pivot)
            system[j] = pivot
        return system[:, n_features].astype(np.float64)


def compute_relative_error(X, coef, expected_coef):
    """Return the larger of the relative errors of `coef` and of the centered predictions."""
    X, norm = center_columns(to_dense(X), None), scipy.linalg.norm
    difference = np.subtract(coef, expected_coef)
    pairs = (difference, expected_coef), (X @ difference.T, X @ np.transpose(expected_coef))
    return max(
        norm(np.ravel(error)) / (norm(np.ravel(reference)) or 1.0) for error, reference in pairs
    )


def assert_optimal(model, X, y, sample_weight=None, rtol=1e-5):
    """Compare a fitted model with `solve_reference` at the model's parameters."""
    X, Y = to_dense(X), to_dense(y).reshape(X.shape[0], -1)
    weights = np.ones(len(X)) if sample_weight is None else sample_weight
    alphas = np.broadcast_to(model.alpha, Y.shape[1]) * (1 if model.scale_alpha else weights.sum())
    options = model.penalty_factor, model.fit_intercept, model.positive
    coefs, intercepts = np.atleast_2d(model.coef_), np.broadcast_to(model.intercept_, Y.shape[1])
    for target, alpha, coef, intercept in zip(Y.T, alphas, coefs, intercepts, strict=True):
        expected_coef, expected_intercept = solve_reference(X, target, alpha, weights, *options)
        assert_array_less(compute_relative_error(X, coef, expected_coef), rtol)
        # The intercept is checked through the mean prediction, up to the dtype's precision.
        mean = np.average(X, axis=0, weights=weights) * model.fit_intercept
        magnitude = abs(mean) @ abs(expected_coef) + abs(expected_intercept)
        rounding = 16 * np.finfo(coef.dtype).eps * magnitude
        error = mean @ (coef - expected_coef) + (intercept - expected_intercept)
        assert abs(error) <= rtol * np.std(X @ expected_coef) + rounding


def has_optimal_support(X, y, alpha, coef):
    """Return whether `coef` has the support of the non-negative optimum.

    This checks the KKT conditions, since NNLS is inaccurate at tiny alpha: the unconstrained
    solution on the support is positive, and any added column gets a non-positive coefficient.
    """
    support = np.flatnonzero(coef)
    added_coefs = (
        solve_high_precision(X[:, [*support, j]], y, alpha)[-1] for j in np.flatnonzero(coef == 0)
    )
    support_coef = solve_high_precision(X[:, support], y, alpha)
    return support_coef.min() > 0 and max(added_coefs, default=0) <= 0


def make_regression_data(n_samples, n_features, n_targets=None, density=1.0, seed=0):
    """Return correlated X with unequal column means and scales, and noisy y with an intercept."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_samples, n_features)) + 0.5 * rng.normal(size=(n_samples, 1))
    X *= rng.uniform(0.5, 2, n_features)
    X = (X + rng.normal(size=n_features)) * (rng.random((n_samples, n_features)) < density)
    Y = X @ rng.normal(size=(n_features, n_targets or 1)) + 3
    Y += rng.normal(size=Y.shape)
    return X, Y if n_targets else Y[:, 0]
