"""Standard errors and intervals for the coefficients."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

from ._data import to_host
from ._estimators import (
    LinearRegressor,
    compute_row_posterior,
    get_feature_names,
    get_final_estimator,
    get_half_life,
    get_host_model,
    get_posterior,
    run_on_snapshot,
    transform_features,
)
from ._inference import compute_robust_variances, encode_groups
from ._runtime import ThreadPoolContext
from ._streaming import compute_row_decay
from ._types import Array
from ._validation import compute_if_dask

__all__ = ["summarize_coefficients"]

COV_TYPES = "nonrobust", "HC1", "cluster"
WEIGHT_TYPES = "precision", "frequency"


class _Estimates(NamedTuple):
    coef: Array  # (k, 1 + d), with the intercept first
    variances: Array  # (k, 1 + d)
    dof: Array  # (k,)
    has_intercept: bool


def summarize_coefficients(
    model: Any,
    confidence: float = 0.95,
    *,
    X: Any = None,
    y: Any = None,
    sample_weight: Any = None,
    cov_type: str = "nonrobust",
    groups: Any = None,
    weight_type: str = "precision",
) -> dict[str, Array]:
    """Return each coefficient with its standard error and interval, as columns of a table.

    At ``alpha=0`` they are those of ordinary or weighted least squares, with Student's t.

    Parameters
    ----------
    model : SGDRidge, SGDRidgeCV or Pipeline
        A fitted regressor, or a Pipeline that ends in one. Without `X` and `y` it needs exact
        statistics, as ``keep_statistics=True`` and exact streams give.
    confidence : float, default=0.95
        The probability of each interval, above 0 and below 1.
    X : {array-like, sparse matrix, Dask collection} of shape (n_samples, n_features), default=None
        The training rows, as `model` got them. A mismatch raises an error.
    y : array-like of shape (n_samples,) or (n_samples, n_targets), default=None
        Their targets.
    sample_weight : float or array-like of shape (n_samples,), default=None
        Their weights in the fit.
    cov_type : {"nonrobust", "HC1", "cluster"}, default="nonrobust"
        "nonrobust" is the Bayesian posterior, for independent noise of one variance. "HC1" allows
        unequal variances, and "cluster" also any correlation within `groups`. Both need `X`
        and `y`.
    groups : array-like of shape (n_samples,), default=None
        Each row's cluster, for ``cov_type="cluster"``.
    weight_type : {"precision", "frequency"}, default="precision"
        Whether a weight is proportional to the inverse of its row's noise variance, or is the
        number of times that the row was observed.

    Returns
    -------
    dict of ndarray
        "feature", "coef", "std_error", "lower", "upper" and the two-sided "p_value", for
        ``pandas.DataFrame``. The first row is the intercept, if there is one. With several targets
        the rows repeat for each, and "target" gives its index. A coefficient that the rows and
        the penalty leave undetermined has an infinite standard error.

    Examples
    --------
    >>> from sklearn_sgdridge import SGDRidge, inference
    >>> X, y = [[0], [1], [2], [3]], [0, 1, 0, 3]
    >>> table = inference.summarize_coefficients(SGDRidge(0).fit(X, y), X=X, y=y)
    >>> print(table["feature"], table["std_error"].round(4))
    ['intercept' 'x0'] [0.9899 0.5292]
    """
    estimator = get_host_model(get_final_estimator(model))
    if not isinstance(estimator, LinearRegressor):
        raise TypeError(
            "summarize_coefficients needs an SGDRidge or an SGDRidgeCV. Got "
            f"{type(estimator).__name__}."
        )
    if not 0 < confidence < 1:
        raise ValueError(f"confidence must be above 0 and below 1. Got {confidence!r} instead.")
    _check_option("cov_type", cov_type, COV_TYPES)
    _check_option("weight_type", weight_type, WEIGHT_TYPES)
    if (cov_type == "cluster") != (groups is not None):
        raise ValueError('groups and cov_type="cluster" must be passed together.')
    rows = None
    if X is not None and y is not None:
        rows = transform_features(model, X), y, sample_weight
    elif cov_type != "nonrobust":
        raise ValueError(f"cov_type={cov_type!r} needs the training rows, as X and y.")
    elif not (X is None and y is None and sample_weight is None):
        raise ValueError("X and y must be passed together, and sample_weight only with them.")
    estimates = _estimate_errors(estimator, rows, cov_type, groups, weight_type)
    return _build_table(estimates, get_feature_names(model), confidence)


def _check_option(name: str, value: Any, options: tuple[str, ...]) -> None:
    if not (isinstance(value, str) and value in options):
        raise ValueError(f"{name} must be one of {options}. Got {value!r} instead.")


@run_on_snapshot
def _estimate_errors(
    estimator: Any, rows: tuple[Any, Any, Any] | None, cov_type: str, groups: Any, weight_type: str
) -> _Estimates:
    with ThreadPoolContext():
        if rows is None:
            posterior = get_posterior(estimator, weight_type)
        else:
            matrix, posterior = compute_row_posterior(estimator, *rows, weight_type)
        if cov_type == "nonrobust":
            variances, dof = posterior.compute_coef_variances(), posterior.residual_dof
        else:
            matrix = matrix.with_row_offsets()
            n_samples, half_life = matrix.shape.n_samples, get_half_life(estimator) or np.inf
            if groups is not None:
                groups = encode_groups(to_host(compute_if_dask(groups, "groups")), n_samples)
            get_row_decay = partial(compute_row_decay, half_life, n_samples=n_samples)
            variances, dof = compute_robust_variances(
                matrix, posterior, groups, get_row_decay, weight_type
            )
    coef = np.array(estimator.coef_, np.float64, ndmin=2)
    coef = np.column_stack([np.broadcast_to(estimator.intercept_, len(coef)), coef])
    return _Estimates(coef, variances, dof, has_intercept=posterior.intercept_variance > 0)


def _build_table(estimates: _Estimates, names: Any, confidence: float) -> dict[str, Array]:
    coef, variances, dof, has_intercept = estimates
    features = [f"x{index}" for index in range(coef.shape[1] - 1)] if names is None else list(names)
    if has_intercept:
        features.insert(0, "intercept")
    coef, std_error = coef[:, -len(features) :], np.sqrt(variances[:, -len(features) :])
    margin = std_error * stdtrit(dof[:, None], (1 + confidence) / 2)
    with np.errstate(divide="ignore", invalid="ignore"):  # a perfect fit has errors of zero
        p_value = 2 * stdtr(dof[:, None], -np.abs(coef) / std_error)
    table = {"target": np.arange(len(coef)).repeat(len(features))} if len(coef) > 1 else {}
    return table | {
        "feature": np.tile(np.array(features, object), len(coef)),
        "coef": coef.ravel(),
        "std_error": std_error.ravel(),
        "lower": (coef - margin).ravel(),
        "upper": (coef + margin).ravel(),
        "p_value": p_value.ravel(),
    }
