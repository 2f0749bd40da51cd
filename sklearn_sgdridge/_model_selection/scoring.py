"""Scores of shape (n_folds, n_alphas, T), where T is 1, or n_targets with an alpha for each."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from .._data import SufficientStatistics, compute_r2
from .._types import Array
from .k_fold.splits import count_rows
from .k_fold.validation import KFoldValidation
from .leave_one_out.validation import LeaveOneOut
from .path import RidgePath
from .row_passes import summarize_targets

# A scorer is given predictions or coefficients in batches of BATCH_FRACTION of the size of X, but
# of at least MIN_BATCH_VALUES (32 MiB).
MIN_BATCH_VALUES, BATCH_FRACTION = 2**22, 0.25
# The metrics that need no predictions, from the squared errors, total squares and total weight.
SQUARED_ERROR_METRICS: dict[str, Callable[[Array, Array, float], Array]] = {
    "r2": lambda errors, total_squares, _: compute_r2(errors, total_squares),
    "neg_mean_squared_error": lambda errors, _, weight: -errors / weight,
    "neg_root_mean_squared_error": lambda errors, _, weight: -np.sqrt(errors / weight),
}


class Scorer(Protocol):
    """Any other metric. Each method takes `alphas` (A,), and returns (A, T) for the given rows."""

    def score_predictions(self, rows: Array | None, alphas: Array, predictions: Array) -> Array:
        """Score `predictions` (A, k, len(rows)). None means all rows."""

    def score_models(self, rows: Array, alphas: Array, coef: Array, intercept: Array) -> Array:
        """Score the models with `coef` (A, k, d) and `intercept` (A, k)."""


class ScoringOptions(NamedTuple):
    metric: str | Scorer  # a key of SQUARED_ERROR_METRICS, or a scorer
    is_pooled: bool  # one score of all out-of-fold predictions, rather than one for each fold
    per_target: bool


class Evaluator:
    def __init__(
        self,
        validation: LeaveOneOut | KFoldValidation,
        options: ScoringOptions,
        restore_columns: Callable[[Array], Array],
    ) -> None:
        """`restore_columns` restores the empty columns of coefficients (..., d)."""
        self.validation, self.options, self.restore_columns = validation, options, restore_columns

    def score(self, alphas: Array) -> Array:
        if isinstance(metric := self.options.metric, str):
            return self._score_squared_errors(metric, alphas)
        shape = self.validation.matrix.shape
        n, d = shape.n_samples, shape.n_features
        k, n_entries = shape.n_targets, shape.n_entries
        size = int(max(MIN_BATCH_VALUES, BATCH_FRACTION * n_entries) / (k * max(n, d))) + 1
        batches = np.split(alphas, range(size, len(alphas), size))
        return np.hstack([self._call_scorer(metric, batch) for batch in batches])

    def _score_squared_errors(self, metric: str, alphas: Array) -> Array:
        totals, errors = self._totals, self.validation.compute_squared_errors(alphas)
        if self.options.is_pooled:
            errors = errors.sum(axis=0, keepdims=True)
        function = SQUARED_ERROR_METRICS[metric]
        scores = np.array([function(e, *total) for e, total in zip(errors, totals, strict=True)])
        return scores if self.options.per_target else scores.mean(axis=2, keepdims=True)

    @cached_property
    def _totals(self) -> list[tuple[Array, float]]:
        """The targets' sums of squares (k,) and the total weight, for each score."""
        matrix, validation = self.validation.matrix, self.validation
        if isinstance(validation, LeaveOneOut):
            if matrix.fit_intercept:
                statistics = matrix.statistics
                return [(statistics.sum_squares[statistics.n_features :], statistics.total_weight)]
            return [_get_totals(summarize_targets(matrix))]
        test_folds = [split.test for split in validation.splits]
        if self.options.is_pooled:
            test_folds = [np.concatenate(test_folds)]
        if self.options.metric == "r2" and min(map(len, test_folds)) < 2:
            raise ValueError(
                "R² is undefined on a test fold of one sample. Use cv=None, fewer folds, or "
                'another scoring, such as "neg_mean_squared_error".'
            )
        summaries = [
            validation.data.summarize_targets(count_rows(rows, matrix.shape.n_samples))
            for rows in test_folds
        ]
        if not all(summary.total_weight for summary in summaries):
            raise ValueError(
                "sample_weight is zero for every row of a test fold, so it has no score."
            )
        return list(map(_get_totals, summaries))

    def _call_scorer(self, scorer: Scorer, alphas: Array) -> Array:
        validation, matrix = self.validation, self.validation.matrix
        if isinstance(validation, LeaveOneOut):
            return scorer.score_predictions(None, alphas, validation.predict(alphas))[None]
        if self.options.is_pooled:
            rows = np.concatenate([split.test for split in validation.splits])
            if (count_rows(rows, matrix.shape.n_samples) == 1).all():  # X needs no copy
                return scorer.score_predictions(None, alphas, validation.predict(alphas))[None]
            # A row that is in several test folds has a prediction from each.
            parts = validation.map_folds(lambda path, test: path.predict(matrix, test, alphas))
            order = np.argsort(rows, kind="stable")
            return scorer.score_predictions(rows[order], alphas, np.dstack(parts)[..., order])[None]

        def score_fold(path: RidgePath, rows: Array) -> Array:
            if not matrix.shape.is_local:
                return scorer.score_predictions(rows, alphas, path.predict(matrix, rows, alphas))
            coef = path.solve(alphas)
            intercept = path.matrix.statistics.compute_intercept(coef)
            return scorer.score_models(rows, alphas, self.restore_columns(coef), intercept)

        return np.array(validation.map_folds(score_fold, is_thread_safe=False))


def _get_totals(targets: SufficientStatistics) -> tuple[Array, float]:
    return targets.sum_squares[: targets.n_features], targets.total_weight
