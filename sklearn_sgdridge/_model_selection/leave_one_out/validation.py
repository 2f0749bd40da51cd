"""Exact leave-one-out cross-validation, for all alphas and targets from one decomposition."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..._data import RowBlock, sum_squares
from ..._runtime import parallel_map
from ..._solvers import SolverResult
from ..._types import Array
from ..calibration import RowSample, sample_rows
from ..path import RidgePath
from .leverage import (
    MIN_TILE_ROWS,
    VANISHING_COMPLEMENT,
    RowProjector,
    refine_terms,
    split_by_leverage,
)
from .low_leverage import LowLeverageModel
from .residuals import ResidualModel, RowTerms


class _Pass[T](NamedTuple):
    function: Callable[[RowTerms], T]
    merge: Callable[[Sequence[T]], T]
    # Returns the result for some rows of a tile without their terms, and the remaining rows.
    shortcut: Callable[[RowBlock, Array | slice], tuple[T, Array]] | None = None
    rows: Array | None = None  # ascending indices to which a pass after the first is restricted


class LeaveOneOut:
    """Each evaluation is one pass. The first takes another if some leverages are near 1."""

    def __init__(self, path: RidgePath) -> None:
        self.path, self.matrix, self.spectrum = path, path.matrix, path.spectrum
        eigen, matrix = self.spectrum.eigen, path.matrix
        leverage = 1 / matrix.statistics.total_weight if matrix.fit_intercept else 0.0
        self.projector = RowProjector(eigen.basis, eigen.projections, leverage)
        self.refined: RowTerms | None = None
        self.results: list[SolverResult] = []  # no fold is solved

    def get_alpha_range(self) -> tuple[float, float]:
        """Return that of all rows, lowered where a row of high leverage sets an eigenvalue."""
        complements = np.ones(1) if self.refined is None else self.refined.complements
        return self.path.get_alpha_range(
            complements.min(initial=1.0, where=complements > VANISHING_COMPLEMENT)
        )

    def compute_squared_errors(self, alphas: Array) -> Array:
        """Return the weighted sums of squared residuals, of shape (1, n_alphas, n_targets)."""
        model = self._create_model(alphas)
        low = LowLeverageModel.create(self.matrix, model, self.path.config.tol)
        task: _Pass[Any] = _Pass(
            partial(_sum_squares, model), sum, low.sum_squares if low else None
        )
        return self._run_pass(task)[None]

    def predict(self, alphas: Array) -> Array:
        """Return each row's predictions by the model without it: (n_alphas, n_targets, n)."""
        matrix = self.matrix
        Y = matrix.map_reduce(lambda block: block.Y[block.start : block.stop], np.concatenate)
        predictions = np.full((len(alphas), *Y.T.shape), np.nan)
        is_unweighted = np.ones(len(Y), bool)
        task = _Pass(partial(_list_residuals, self._create_model(alphas)), _join_lists)
        for indices, targets, residuals in self._run_pass(task):
            predictions[:, targets, indices] = Y[indices, targets].T - residuals
            is_unweighted[indices] = False
        if len(rows := np.flatnonzero(is_unweighted)):  # no fit depends on these
            predictions[:, :, rows] = self.path.predict(matrix, rows, alphas)
        return predictions

    def predict_sample(self, alpha: Array) -> tuple[RowSample, Array]:
        """Return a sample of the rows, and its predictions (k, m) at `alpha` (1,)."""
        sample = sample_rows(self.matrix)
        predictions = sample.targets.T.copy()
        task = _Pass(
            partial(_list_residuals, self._create_model(alpha)), _join_lists, rows=sample.rows
        )
        for indices, targets, residuals in self._run_pass(task):
            predictions[targets, np.searchsorted(sample.rows, indices)] -= residuals[0]
        return sample, predictions

    def _create_model(self, alphas: Array) -> ResidualModel:
        weight = None if self.path.config.scale_alpha else self.matrix.statistics.total_weight
        return ResidualModel(self.spectrum.eigen, self.spectrum.shift, alphas, weight)

    def _run_pass[T](self, task: _Pass[T]) -> T:
        result, high = self.spectrum.rows.map_reduce(
            partial(_map_block, self.projector, task), partial(_merge_blocks, task.merge)
        )
        if not high:
            return result
        if self.refined is None:
            self.refined = refine_terms(self.spectrum, self.projector, RowTerms.concatenate(high))
        refined = self.refined
        if task.rows is not None:
            refined = refined.select(np.isin(refined.indices, task.rows))
        starts = range(0, len(refined.indices), MIN_TILE_ROWS)
        tiles = [refined.select(slice(start, start + MIN_TILE_ROWS)) for start in starts]
        return task.merge([result, *parallel_map(task.function, tiles)])


def _map_block[T](
    projector: RowProjector, task: _Pass[T], block: RowBlock
) -> tuple[T, list[RowTerms]]:
    """Return the merged result of the rows whose terms are accurate, and the others' terms."""
    result, high_terms = task.merge([]), []
    for rows in projector.iter_tiles(block, task.rows):
        if task.shortcut is not None:
            part, rows = task.shortcut(block, rows)
            result = task.merge([result, part])
            if not len(rows):
                continue
        low, high = split_by_leverage(projector.compute_terms(block, rows))
        result = task.merge([result, task.function(low)]) if len(low.indices) else result
        high_terms += [high] if len(high.indices) else []
    return result, high_terms


def _merge_blocks[T](
    merge: Callable[[Sequence[T]], T], parts: Sequence[tuple[T, list[RowTerms]]]
) -> tuple[T, list[RowTerms]]:
    return merge([result for result, _ in parts]), _join_lists([high for _, high in parts])


def _join_lists(parts: Sequence[list[Any]]) -> list[Any]:
    return [item for part in parts for item in part]


def _sum_squares(model: ResidualModel, terms: RowTerms) -> Any:
    return np.hstack([sum_squares(values) for _, values in model.iter_residuals(terms)])


def _list_residuals(model: ResidualModel, terms: RowTerms) -> list[tuple[Array, slice, Array]]:
    roots = np.sqrt(terms.weights)
    return [
        (terms.indices, targets, values / roots) for targets, values in model.iter_residuals(terms)
    ]
