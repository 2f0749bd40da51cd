"""The state of a model that keeps no products of columns, and plain SGD epochs on its chunks."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._data import LocalMatrix, SufficientStatistics, merge_statistics, raise_not_finite
from ..._linalg import scatter_columns
from ..._solvers import EpochRecord, RandomSource, SolverResult, solve_ridge
from ..._types import Array
from ..state import Chunk, StreamSettings, statistics_from_dict, statistics_to_dict


@dataclass(frozen=True, slots=True)
class ColumnSums:
    """What `fit` leaves on wide data or after "sgd", and the state for a numeric learning rate."""

    fit_intercept: bool
    statistics: SufficientStatistics
    # By how much the columns' correlation multiplies the curvature that a row meets.
    curvature_scale: float = 1.0
    seed: int | None = None
    # Whether the model could have continued exactly, had its statistics been saved.
    has_lost_products: bool = False
    # After a fit on mostly empty columns: the indices of those in `statistics`, and the full width.
    columns: Array | None = None
    n_features: int = 0

    def run_epoch(
        self, chunk: Chunk, settings: StreamSettings, start: SolverResult | None
    ) -> tuple["ColumnSums", SolverResult]:
        """Take one epoch of steps at the numeric learning rate."""
        weighted, decay = settings.forget(chunk)
        sums = LocalMatrix(*weighted, self.fit_intercept).compute_statistics().drop_products()
        merged = merge_statistics([self.statistics.scale_weights(decay), sums])
        if not merged.sum_squares.sum() < np.inf:
            raise_not_finite(chunk.X, chunk.Y)
        if not sums.total_weight:
            coef = np.zeros((chunk.Y.shape[1], chunk.X.shape[1]))
            result = start or SolverResult(coef, intercept=coef[:, 0])
            result.solver, result.history = "sgd", [EpochRecord(np.nan, np.nan, 1)]
            return ColumnSums(self.fit_intercept, merged, seed=self.seed), result
        start = start if self.statistics.total_weight else None
        totals = merged.n_samples, merged.total_weight
        result, seed = run_stream_epoch(chunk, settings, start, totals, self.seed)
        return ColumnSums(self.fit_intercept, merged, seed=seed), result

    def get_column_sums(self) -> SufficientStatistics:
        if self.columns is None:
            return self.statistics
        saved, k = statistics_to_dict(self.statistics), len(self.statistics.cross_products)
        columns = np.concatenate([self.columns, self.n_features + np.arange(k)])
        for name in "mean", "sum_squares":
            saved[name] = scatter_columns(saved[name], columns, self.n_features + k)
        return statistics_from_dict(saved)

    def to_dict(self) -> dict[str, Any]:
        return statistics_to_dict(self.statistics) | {
            "kind": "column_sums",
            "fit_intercept": self.fit_intercept,
            "curvature_scale": self.curvature_scale,
            "seed": self.seed,
            "has_lost_products": self.has_lost_products,
            "columns": self.columns,
            "n_features": self.n_features,
        }

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> "ColumnSums":
        names = "curvature_scale", "seed", "has_lost_products", "columns", "n_features"
        return cls(
            saved["fit_intercept"], statistics_from_dict(saved), *map(saved.__getitem__, names)
        )


def run_stream_epoch(
    chunk: Chunk,
    settings: StreamSettings,
    start: SolverResult | None,
    totals: tuple[int, float],
    seed: int | None,
) -> tuple[SolverResult, int]:
    """Return the model and the next seed. `totals` are the count and weight of all rows so far."""
    (n_samples, total_weight), config = totals, settings.config
    if seed is not None:
        config = config._replace(random=RandomSource.from_seed(seed))
    n_rows = float(n_samples)
    if settings.half_life is not None:  # the steps forget, so it enters only the penalty's share
        mean_weight = 1.0 if chunk.weights is None else chunk.weights[chunk.weights > 0].mean()
        n_rows = total_weight / mean_weight
    alphas = settings.alphas * config.get_alpha_scale(total_weight)
    config = config._replace(max_iter=1, tol=0.0, early_stopping=False)
    config = config._replace(scale_alpha=True, stream_size=(n_rows, total_weight))
    result = solve_ridge(LocalMatrix(*chunk, settings.fit_intercept), alphas, config, start)
    return result, config.random.draw_seed()
