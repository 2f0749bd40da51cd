"""Generated problems, and refits that share no code with the package."""

import numpy as np
from scipy.optimize import nnls

from ..reference import center_columns, solve_reference, to_dense


def make_problem(n_samples=90, n_features=6, target_shape=(), seed=0, density=1.0):
    rng = np.random.default_rng(seed)
    X = (rng.normal(size=(n_samples, n_features)) + 0.5) * (
        rng.random((n_samples, n_features)) < density
    )
    y = (
        X @ rng.normal(size=(n_features, *target_shape))
        + rng.normal(size=(n_samples, *target_shape))
        + 3
    )
    return X, y, rng.uniform(0.2, 3, n_samples) * (np.arange(n_samples) % 7 > 0)


def refit_reference(model, alpha, X, y, weights):
    alpha = alpha * (1 if model.scale_alpha else weights.sum())
    if not model.positive:
        return solve_reference(X, y, alpha, weights, model.penalty_factor, model.fit_intercept)
    augmented = np.sqrt(weights)[:, None] * center_columns(np.column_stack([X, y]), weights)
    augmented = np.vstack([augmented, alpha**0.5 * np.eye(X.shape[1], augmented.shape[1])])
    coef = nnls(augmented[:, :-1], augmented[:, -1])[0]
    return coef, np.average(y - X @ coef, weights=weights)


def predict_out_of_fold(model, X, y, weights=None, splits=None):
    """Return `cv_results_` by a refit for each split and alpha. No splits means leave-one-out."""
    X, rows = to_dense(X), np.arange(len(y))
    weights = np.ones(len(y)) if weights is None else weights
    predictions = np.full((*y.shape, len(model.alphas_)), np.nan)
    for train, test in splits or [(rows != row, [row]) for row in rows]:
        for index, alpha in enumerate(model.alphas_):
            coef, intercept = refit_reference(model, alpha, X[train], y[train], weights[train])
            predictions[test, ..., index] = X[test] @ coef.T + intercept
    return predictions
