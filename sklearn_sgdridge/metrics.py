"""Scores for regression."""

from typing import Any

import numpy as np

from ._data import check_finite, to_host
from ._validation import validate_sample_weight, validate_targets

__all__ = ["accuracy_within"]


def accuracy_within(
    y_true: Any, y_pred: Any, *, rtol: float = 0.1, sample_weight: Any = None
) -> float:
    """Return the share of predictions with ``|error| < rtol * |y_true|``.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,) or (n_samples, n_targets)
        The true targets. Where one is zero, no prediction counts as right.
    y_pred : array-like of shape (n_samples,) or (n_samples, n_targets)
        The predictions.
    rtol : float, default=0.1
        The error allowed, as a share of the true value.
    sample_weight : array-like of shape (n_samples,), default=None
        The weight of each row.

    Returns
    -------
    float
        A share from 0 to 1, averaged over the targets.

    Examples
    --------
    >>> from sklearn_sgdridge.metrics import accuracy_within
    >>> accuracy_within([10, 20, 30, 40], [10.5, 25, 30, 30])
    0.5
    """
    if not 0 <= rtol < np.inf:
        raise ValueError(f"rtol must be a finite number of at least 0. Got {rtol!r} instead.")
    y_true, y_pred = to_host(y_true), to_host(y_pred)
    n_rows = len(y_true)
    if not n_rows:
        raise ValueError("y_true is empty.")
    if len(y_pred) != n_rows:
        raise ValueError(f"y_true has {n_rows} rows, but y_pred has {len(y_pred)}.")
    true, predicted = (validate_targets(y, n_rows).reshape(n_rows, -1) for y in (y_true, y_pred))
    if true.shape != predicted.shape:
        raise ValueError(
            f"y_true has {true.shape[1]} targets, but y_pred has {predicted.shape[1]}."
        )
    check_finite(true, "y_true")
    check_finite(predicted, "y_pred")
    weights = validate_sample_weight(sample_weight, n_rows)
    if weights is not None and not weights.any():
        raise ValueError("sample_weight is zero for every row; at least one must be positive.")
    close = np.abs(predicted - true) < rtol * np.abs(true)
    return float(np.average(close.mean(axis=1), weights=weights))
