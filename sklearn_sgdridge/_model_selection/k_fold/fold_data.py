"""The training and test rows of each split as views of one matrix, so that none is copied."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from ..._data import (
    EXACT_GRAM,
    DesignMatrix,
    LocalMatrix,
    RowBlock,
    StatisticsMatrix,
    SufficientStatistics,
    merge_statistics,
)
from ..._solvers import SolverConfig
from ..._types import Array
from ..row_passes import summarize_block_targets, summarize_targets
from .splits import Split, count_rows, label_row_groups

# Products are kept for at most MAX_GROUPS row groups, with MAX_GROUP_VALUES (256 MiB) in all.
MAX_GROUP_VALUES, MAX_GROUPS = 2**25, 64


class RowGroupSums(NamedTuple):
    statistics: SufficientStatistics
    targets: SufficientStatistics  # see `summarize_targets`


class FoldData:
    """With `needs_products`, one pass sums each group, and a fold's statistics merge those.

    Subtracting a fold from the whole would lose digits. For distributed rows each group also gets a
    triangular factor, which stands in for its rows, so that no further pass is needed.
    """

    def __init__(
        self,
        matrix: DesignMatrix,
        splits: list[Split],
        needs_products: bool,
        reweight: Callable[[Array], Array] | None,
        config: SolverConfig,
    ) -> None:
        """`reweight` maps the counts of a fold's training rows to the factors of their weights."""
        self.reweight, self.config = reweight, config
        needs_products = needs_products and reweight is None
        shape = matrix.shape
        n_samples, d, n_targets = shape.n_samples, shape.n_features, shape.n_targets
        max_groups = min(MAX_GROUP_VALUES // (d * (d + n_targets)), MAX_GROUPS)
        self.labels = label_row_groups(splits, n_samples, max_groups) if needs_products else None
        self.has_factors = self.labels is not None and not matrix.shape.is_local
        if self.labels is None:
            self.matrix = matrix.center()
            return
        self.group_sizes = np.bincount(self.labels)
        sum_groups = partial(_sum_groups, self.labels, matrix.fit_intercept, self.has_factors)
        self.groups = matrix.map_reduce(sum_groups, _merge_groups)
        self.matrix = matrix.with_statistics(
            merge_statistics([group.statistics for group in self.groups.values()])
        )

    def get_training_matrix(self, split: Split | None = None) -> DesignMatrix:
        """Return the centered matrix of the split's training rows, or of all rows."""
        matrix = self.matrix if split is None else self._weight_rows(split.training_counts)
        if not self.has_factors:
            return matrix
        statistics = self.config.measure_columns(matrix).statistics  # while there are rows
        return StatisticsMatrix(statistics, matrix.fit_intercept)

    def get_test_matrix(self, rows: Array, training: SufficientStatistics) -> DesignMatrix:
        """Return a matrix with the squared errors of those rows, centered on `training`."""
        counts = count_rows(rows, self.matrix.shape.n_samples)
        if not self.has_factors:
            return self.scale_rows(counts).with_statistics(training)
        parts: list[Array] = []
        for statistics, _ in self._list_groups(counts):
            mean = statistics.origin - training.origin + statistics.offset - training.offset
            assert statistics.factor is not None
            parts += [statistics.factor, statistics.total_weight**0.5 * mean]
        X, Y = np.split(np.vstack(parts), [training.n_features], axis=1)
        return LocalMatrix(X, Y, None, False)

    def summarize_targets(self, counts: Array) -> SufficientStatistics:
        """`counts` (n,) says how often each row occurs."""
        if self.labels is None:
            return summarize_targets(self.scale_rows(counts))
        return merge_statistics([group.targets for group in self._list_groups(counts)])

    def _weight_rows(self, counts: Array) -> DesignMatrix:
        """Return the centered matrix in which each row occurs `counts` (n,) times."""
        if self.labels is None:
            return self.scale_rows(self.reweight(counts) if self.reweight else counts).center()
        statistics = merge_statistics([group.statistics for group in self._list_groups(counts)])
        return self.scale_rows(counts).with_statistics(statistics)

    def scale_rows(self, factors: Array) -> DesignMatrix:
        return self.matrix.scale_weights(partial(_take_counts, factors))

    def _list_groups(self, counts: Array) -> list[RowGroupSums]:
        """Return the groups of the rows, each as often as its rows occur."""
        assert self.labels is not None
        repeats = np.bincount(self.labels, counts).astype(np.intp) // self.group_sizes
        return [group for label, group in self.groups.items() for _ in range(repeats[label])]


def _take_counts(counts: Array, indices: Array, n_samples: int) -> Array:
    return counts[indices].astype(np.float64)


def _sum_groups(
    labels: Array, center: bool, with_factor: bool, block: RowBlock
) -> dict[int, RowGroupSums]:
    rows, groups = slice(block.start, block.stop), {}
    own_labels = labels[block.first_row :][: block.stop - block.start]
    for label in np.flatnonzero(np.bincount(own_labels)).tolist():
        weights = np.zeros(block.stop)
        weights[rows] = np.where(
            own_labels == label, 1 if block.weights is None else block.weights[rows], 0
        )
        view = block.with_weights(weights)
        statistics = view.compute_statistics(center, None if with_factor else EXACT_GRAM)
        if with_factor:
            factor = view.center(statistics).compute_factor()
            statistics = statistics._replace(factor=factor, is_exact=True)
        groups[label] = RowGroupSums(statistics, summarize_block_targets(view))
    return groups


def _merge_groups(parts: Sequence[dict[int, RowGroupSums]]) -> dict[int, RowGroupSums]:
    groups: dict[int, list[RowGroupSums]] = {}
    for label, group in (item for part in parts for item in part.items()):
        groups.setdefault(label, []).append(group)
    return {
        label: RowGroupSums(*map(merge_statistics, zip(*groups, strict=True)))
        for label, groups in sorted(groups.items())
    }
