"""What all estimators share: fitted attributes, prediction, uncertainty and the saved format."""

import copy
from functools import partial
from typing import Any, Self

import numpy as np
from scipy.linalg import blas
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from .._data import compute_score, get_host_dtype, predict_linear, to_device, to_host, wrap_tensor
from .._solvers import SolverResult
from .._types import Array, Matrix
from .._validation import is_dask, validate_against_model, validate_sample_weight, validate_targets
from .concurrency import build_model, get_lock, run_on_snapshot
from .device_attributes import DEVICE_REFERENCE, check_same_device, move_to_device, move_to_host
from .persistence import FORMAT_VERSION, migrate_state
from .uncertainty import get_posterior

MAX_VALUES = {dtype: float(np.finfo(dtype).max) for dtype in (np.float32, np.float64)}


class LinearModel(BaseEstimator):
    coef_: Array
    intercept_: Any
    fit_intercept: bool

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.array_api_support = True
        return tags

    @run_on_snapshot
    def __copy__(self) -> Self:
        state = dict(vars(self._solve_deferred()))
        if "_stream" in state:
            state["_stream"] = state["_stream"].copy()
        return build_model(type(self), state)

    @run_on_snapshot
    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """Copy everything, including what pickling would leave out."""
        return build_model(type(self), copy.deepcopy(self._solve_deferred().__dict__, memo))

    def __getstate__(self) -> dict[str, Any]:
        state = move_to_host(super().__getstate__())
        return state | {"_format_version": FORMAT_VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(migrate_state(type(self), state))

    def _solve_deferred(self) -> Self:
        """Return this model, or a copy with the attributes that `partial_fit` has deferred."""
        return self

    def _compute_decision_values(self, X: Any, method: str = "predict") -> Any:
        """Return X @ coef_.T + intercept_: a lazy array if X is a Dask collection."""
        if "n_features_in_" not in vars(self):
            check_is_fitted(self, "coef_")
        check_same_device(self, X, method)
        if is_dask(X):
            from .._validation.dask import map_row_chunks

            coef = np.asarray(to_host(self.coef_)) * np.float32(1)
            return map_row_chunks(
                self, X, partial(predict_linear, coef=coef, intercept=to_host(self.intercept_))
            )
        return self._multiply_coef(validate_against_model(self, X))

    def _multiply_coef(self, X: Matrix) -> Array:
        model = self._solve_deferred()
        return predict_linear(X, model.coef_, model.intercept_)

    def _get_linear_attributes(
        self, result: SolverResult, dtype: Any, y_ndim: int
    ) -> dict[str, Any]:
        return build_linear_attributes(result, dtype, y_ndim, self.fit_intercept)

    def _get_start(self, n_targets: int, n_features: int) -> SolverResult | None:
        """Return the fitted model as a start for the solvers, if there is one of this shape."""
        if not hasattr(self, "coef_"):
            return None
        coef = np.array(to_host(self.coef_), np.float64, ndmin=2)
        if coef.shape != (n_targets, n_features):
            return None
        intercept = np.zeros(n_targets) + to_host(getattr(self, "intercept_", 0.0))
        dual_coef, plan_index = vars(self).get("_warm_start", (None, 0))
        return SolverResult(coef, intercept=intercept, dual_coef=dual_coef, plan_index=plan_index)

    def _commit(self, attributes: dict[str, Any], removed: tuple[str, ...] = ()) -> None:
        """Become the new model in one step, so that no error or Ctrl-C leaves half of each."""
        if "n_features_in_" in attributes:
            removed = (*removed, *({"feature_names_in_", DEVICE_REFERENCE} - attributes.keys()))
        with get_lock(self):
            state = {**vars(self), **attributes}
            for name in removed:
                state.pop(name, None)
            self.__dict__ = move_to_device(state)


class PointRegressor(RegressorMixin, LinearModel):
    """A regressor without standard errors. A subclass defines `predict`."""

    @run_on_snapshot
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the coefficient of determination, R², averaged over the targets.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask collection} of shape (n_samples, n_features)
            The rows to predict for.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            Their true targets.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row.

        Returns
        -------
        float
            The score, which is 1 for perfect predictions.
        """
        if is_dask(X):
            from .._validation.dask import score_dask

            check_is_fitted(self)
            return score_dask(self, X, y, sample_weight)
        predictions = to_host(self.predict(X))
        y = validate_targets(y, len(predictions))
        weights = validate_sample_weight(sample_weight, len(predictions))
        return compute_score(y, predictions, weights)


class LinearRegressor(MultiOutputMixin, PointRegressor):
    @run_on_snapshot
    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Predict with the linear model.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask collection} of shape (n_samples, n_features)
            The rows to predict for.
        return_std : bool, default=False
            Whether to return the standard deviation of a new observation at each row too, for
            one of the mean training weight. It needs exact statistics, as
            ``keep_statistics=True`` gives.

        Returns
        -------
        y_mean : ndarray of shape (n_samples,) or (n_samples, n_targets)
            The predictions; a lazy Dask array if X is a Dask collection.
        y_std : ndarray of the same shape
            Their standard deviations, if `return_std` is true.
        """
        if not return_std:
            return self._compute_decision_values(X)
        compute_std = get_posterior(self).compute_prediction_std
        if is_dask(X):
            from .._validation.dask import map_row_chunks

            return self.predict(X), map_row_chunks(self, X, compute_std)
        check_same_device(self, X, "predict")
        mean = self._multiply_coef(X := validate_against_model(self, X))
        std = compute_std(X).astype(get_host_dtype(wrap_tensor(mean)), copy=False)
        return mean, to_device(std, mean)


def build_linear_attributes(
    result: SolverResult, dtype: Any, y_ndim: int, fit_intercept: bool
) -> dict[str, Any]:
    """Return `coef_` and `intercept_`, in the shapes and dtypes of Ridge."""
    assert result.intercept is not None
    dtype = np.float32 if dtype == np.float32 else np.float64
    if not blas.dasum(result.coef.ravel()) + blas.dasum(result.intercept) <= MAX_VALUES[dtype]:
        raise ValueError(f"The coefficients overflow {dtype.__name__}. Rescale X or y.")
    coef, intercept = result.coef.astype(dtype, copy=False), result.intercept.astype(dtype)
    coef = coef[0] if len(coef) == 1 else coef
    if not fit_intercept:
        return {"coef_": coef, "intercept_": 0.0}
    return {"coef_": coef, "intercept_": intercept[0] if y_ndim == 1 else intercept}
