"""The training and test rows of each split as views of one matrix, so that none is copied."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from .._data import (
    EXACT_GRAM,
    DesignMatrix,
    LocalMatrix,
    StatisticsMatrix,
    SufficientStatistics,
    merge_statistics,
)
from .._data.row_block import RowBlock
from .._types import Array
from .row_passes import summarize_block_targets, summarize_targets
from .splits import Split, count_rows, label_cells

# The limits on the cells whose products are kept: 256 MiB in all.
MAX_CELL_VALUES, MAX_CELLS = 2**25, 64


class Cell(NamedTuple):
    statistics: SufficientStatistics
    targets: SufficientStatistics  # see `summarize_targets`


class FoldData:
    """With `needs_products`, one pass sums each cell, and a fold's statistics merge those.

    Subtracting a fold from the whole would lose digits. For distributed rows each cell also gets a
    triangular factor, which stands in for its rows, so that no further pass is needed.
    """

    def __init__(
        self,
        matrix: DesignMatrix,
        splits: list[Split],
        needs_products: bool,
        reweight: Callable[[Array], Array] | None,
    ) -> None:
        """`reweight` maps the counts of a fold's training rows to the factors of their weights."""
        self.reweight = reweight
        needs_products = needs_products and reweight is None
        n_samples, d, n_targets, *_ = matrix.shape
        max_cells = min(MAX_CELL_VALUES // (d * (d + n_targets)), MAX_CELLS)
        self.labels = label_cells(splits, n_samples, max_cells) if needs_products else None
        self.has_factors = self.labels is not None and not matrix.shape.is_local
        if self.labels is None:
            self.matrix = matrix.center()
            return
        self.cell_sizes = np.bincount(self.labels)
        sum_cells = partial(_sum_cells, self.labels, matrix.fit_intercept, self.has_factors)
        self.cells = matrix.map_reduce(sum_cells, _merge_cells)
        self.matrix = matrix.with_statistics(
            merge_statistics([cell.statistics for cell in self.cells.values()])
        )

    def get_training_matrix(self, split: Split | None = None) -> DesignMatrix:
        """Return the centered matrix of the split's training rows, or of all rows."""
        if split is None:
            if self.has_factors:
                return StatisticsMatrix(self.matrix.statistics, self.matrix.fit_intercept)
            return self.matrix
        counts = split.training_counts
        if self.labels is None:
            return self._scale_rows(self.reweight(counts) if self.reweight else counts).center()
        statistics = merge_statistics([cell.statistics for cell in self._list_cells(counts)])
        if self.has_factors:
            return StatisticsMatrix(statistics, self.matrix.fit_intercept)
        return self._scale_rows(counts).with_statistics(statistics)

    def get_test_matrix(self, rows: Array, training: SufficientStatistics) -> DesignMatrix:
        """Return a matrix with the squared errors of those rows, centered on `training`."""
        counts = count_rows(rows, self.matrix.shape.n_samples)
        if not self.has_factors:
            return self._scale_rows(counts).with_statistics(training)
        parts: list[Array] = []
        for statistics, _ in self._list_cells(counts):
            mean = statistics.origin - training.origin + statistics.offset - training.offset
            assert statistics.factor is not None
            parts += [statistics.factor, statistics.total_weight**0.5 * mean]
        X, Y = np.split(np.vstack(parts), [training.n_features], axis=1)
        return LocalMatrix(X, Y, None, False)

    def summarize_targets(self, counts: Array) -> SufficientStatistics:
        """`counts` (n,) says how often each row occurs."""
        if self.labels is None:
            return summarize_targets(self._scale_rows(counts))
        return merge_statistics([cell.targets for cell in self._list_cells(counts)])

    def _scale_rows(self, factors: Array) -> DesignMatrix:
        return self.matrix.scale_weights(partial(_take_counts, factors))

    def _list_cells(self, counts: Array) -> list[Cell]:
        """Return the cells of the rows, each as often as its rows occur."""
        assert self.labels is not None
        repeats = np.bincount(self.labels, counts).astype(np.intp) // self.cell_sizes
        return [cell for label, cell in self.cells.items() for _ in range(repeats[label])]


def _take_counts(counts: Array, indices: Array, n_samples: int) -> Array:
    return counts[indices].astype(np.float64)


def _sum_cells(labels: Array, center: bool, with_factor: bool, block: RowBlock) -> dict[int, Cell]:
    rows, cells = slice(block.start, block.stop), {}
    own_labels = labels[block.first_row :][: block.stop - block.start]
    for label in np.flatnonzero(np.bincount(own_labels)).tolist():
        weights = np.zeros(block.stop)
        weights[rows] = (own_labels == label) * (
            1 if block.weights is None else block.weights[rows]
        )
        view = block.with_weights(weights)
        statistics = view.compute_statistics(center, None if with_factor else EXACT_GRAM)
        if with_factor:
            factor = view.center(statistics).compute_factor()
            statistics = statistics._replace(factor=factor, is_exact=True)
        cells[label] = Cell(statistics, summarize_block_targets(view))
    return cells


def _merge_cells(parts: Sequence[dict[int, Cell]]) -> dict[int, Cell]:
    groups: dict[int, list[Cell]] = {}
    for label, cell in (item for part in parts for item in part.items()):
        groups.setdefault(label, []).append(cell)
    return {
        label: Cell(*map(merge_statistics, zip(*cells, strict=True)))
        for label, cells in sorted(groups.items())
    }
