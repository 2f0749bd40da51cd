"""Standard errors and intervals for the coefficients."""

from typing import Any

import numpy as np
from scipy.special import stdtrit

from ._estimators import (
    LinearRegressor,
    get_feature_names,
    get_final_estimator,
    get_host_model,
    get_posterior,
    run_on_snapshot,
)
from ._types import Array

__all__ = ["summarize_coefficients"]


def summarize_coefficients(model: Any, confidence: float = 0.95) -> dict[str, Array]:
    """Return each coefficient with its standard error and interval, as columns of a table.

    The covariance is the noise variance times the inverse of the penalized Gram matrix: the
    Bayesian posterior, which at ``alpha=0`` is that of ordinary least squares.

    Parameters
    ----------
    model : SGDRidge or Pipeline
        A model fitted with ``keep_statistics=True`` or by an exact stream, or a Pipeline that
        ends in one.
    confidence : float, default=0.95
        The probability of each interval, above 0 and below 1.

    Returns
    -------
    dict of ndarray
        "feature", "coef", "std_error", "lower" and "upper", for ``pandas.DataFrame``. The first
        row is the intercept, if there is one. With several targets the rows repeat for each, and
        "target" gives its index.

    Examples
    --------
    >>> from sklearn_sgdridge import SGDRidge, inference
    >>> model = SGDRidge(0, keep_statistics=True).fit([[0], [1], [2], [3]], [0, 1, 0, 3])
    >>> table = inference.summarize_coefficients(model)
    >>> print(table["feature"], table["std_error"].round(4))
    ['intercept' 'x0'] [0.9899 0.5292]
    """
    estimator = get_host_model(get_final_estimator(model))
    if not isinstance(estimator, LinearRegressor):
        raise TypeError(
            f"summarize_coefficients needs an SGDRidge. Got {type(estimator).__name__}."
        )
    if not 0 < confidence < 1:
        raise ValueError(f"confidence must be above 0 and below 1. Got {confidence!r} instead.")
    return _build_table(estimator, get_feature_names(model), confidence)


@run_on_snapshot
def _build_table(estimator: LinearRegressor, names: Any, confidence: float) -> dict[str, Array]:
    posterior, coef = get_posterior(estimator), np.array(estimator.coef_, np.float64, ndmin=2)
    variances, (n_targets, n_features) = posterior.compute_coef_variances(), coef.shape
    features = [f"x{index}" for index in range(n_features)] if names is None else list(names)
    if posterior.intercept_variance:
        features.insert(0, "intercept")
        coef = np.column_stack([np.broadcast_to(estimator.intercept_, n_targets), coef])
        at_zero = posterior.compute_mean_variances(np.zeros((1, n_features)))
        variances = np.column_stack([at_zero[0], variances])
    std_error = np.sqrt(variances)
    margin = std_error * stdtrit(posterior.residual_dof, (1 + confidence) / 2)[:, None]
    table = {"target": np.arange(n_targets).repeat(len(features))} if n_targets > 1 else {}
    return table | {
        "feature": np.tile(np.array(features, object), n_targets),
        "coef": coef.ravel(),
        "std_error": std_error.ravel(),
        "lower": (coef - margin).ravel(),
        "upper": (coef + margin).ravel(),
    }
