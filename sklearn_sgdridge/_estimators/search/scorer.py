"""Calls a user's scorer on the models of a fold, or on out-of-fold predictions."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import check_scoring

from ..._data import take_rows, unwrap_tensor
from ..._solvers import SolverResult
from ..._types import Array
from ..convergence_warning import warn_at_caller


class MissingModelError(AttributeError, ValueError):
    """A scorer needs more of a model than its out-of-fold predictions."""


class OutOfFoldModel(BaseEstimator):
    """A proxy for the models of several folds, of which only the predictions exist."""

    def __init__(self, alpha: float, decision_values: Array) -> None:
        self.alpha, self.decision_values = alpha, decision_values

    def __getattr__(self, name: str) -> Any:
        hint = " Out-of-fold scoring has only predictions. Pass cv=5 to score fitted models."
        raise MissingModelError(f"The scorer read the model's {name!r}.{hint}")

    def _compute_decision_values(self, X: Any) -> Array:
        if np.shape(X)[0] != len(self.decision_values):
            raise MissingModelError(
                f"The scorer asked for predictions on {np.shape(X)[0]} rows, but out-of-fold ones "
                f"exist for the {len(self.decision_values)} that it was given. Pass cv=5."
            )
        return self.decision_values


class OutOfFoldRegressor(RegressorMixin, OutOfFoldModel):
    def predict(self, X: Any) -> Array:
        return self._compute_decision_values(X)


@dataclass
class UserScorer:
    """Implements `_model_selection.scoring.Scorer` for the `scoring` of a `BaseRidgeCV`."""

    search: Any
    X: Any  # as the scorer gets it; a placeholder for a Dask collection
    y: Any
    params: dict[str, Any]
    per_target: bool
    features: dict[str, Any]
    get_attributes: Callable[[SolverResult, bool], dict[str, Any]]

    def __post_init__(self) -> None:
        self.scorer = check_scoring(self.search, self.search.scoring)

    def score_models(self, rows: Array, alphas: Array, coef: Array, intercept: Array) -> Array:
        def create_model(index: int, targets: slice) -> Any:
            model = self.search._create_fold_model(float(alphas[index]))
            result = SolverResult(coef[index, targets], intercept=intercept[index, targets])
            model._commit(self.get_attributes(result, self.per_target))
            return model

        return self._score_rows(rows, len(alphas), create_model)

    def score_predictions(self, rows: Array | None, alphas: Array, predictions: Array) -> Array:
        def create_model(index: int, targets: slice) -> Any:
            values = predictions[index, targets].T
            values = values[:, 0] if values.shape[1] == 1 else values
            return self.search._create_out_of_fold_model(
                float(alphas[index]), values, self.features
            )

        return self._score_rows(rows, len(alphas), create_model)

    def _score_rows(
        self, rows: Array | None, n_alphas: int, create_model: Callable[[int, slice], Any]
    ) -> Array:
        X, y = _take_rows(self.X, rows), _take_rows(self.y, rows)
        params = {
            name: _take_rows(value, rows) if np.shape(value)[:1] == self.y.shape[:1] else value
            for name, value in self.params.items()
        }
        scores = [
            self._call_scorer(create_model(index, targets), X, part, params)
            for index in range(n_alphas)
            for targets, part in self._iter_targets(y)
        ]
        return np.reshape(scores, (n_alphas, -1))

    def _iter_targets(self, y: Any) -> Iterator[tuple[slice, Any]]:
        if not self.per_target:
            return iter([(slice(None), y)])
        return ((slice(index, index + 1), column) for index, column in enumerate(y.T))

    def _call_scorer(self, model: Any, X: Any, y: Any, params: dict[str, Any]) -> float:
        try:
            return float(self.scorer(model, X, y, **params))
        except TypeError as error:
            is_unrouted = params and not get_config()["enable_metadata_routing"]
            if not (is_unrouted and "sample_weight" in str(error)):
                raise
        warn_at_caller(
            "The scoring takes no sample_weight, so scores are not weighted.", UserWarning
        )
        params.clear()
        self.params = {}
        return float(self.scorer(model, X, y))


def _take_rows(values: Any, rows: Array | None) -> Any:
    if rows is None:
        return unwrap_tensor(values)
    if hasattr(values, "iloc"):
        return values.iloc[rows]
    if hasattr(values, "column_names"):  # an Arrow table
        return values.take(rows)
    values = np.asarray(values) if isinstance(values, list | tuple) else values
    return unwrap_tensor(take_rows(values, rows))
