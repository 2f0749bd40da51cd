"""The Gram matrices and factor of one design matrix, each computed at most once in a fit."""

import numpy as np

from .._data import EXACT_GRAM, DesignMatrix, GramSpec, SufficientStatistics
from .._types import Array


class ProductCache:
    """Memoizes passes over a centered `matrix`, whose statistics were computed with `spec`.

    Targets, alphas and subsets of columns share it. Callers must not modify what it returns.
    """

    def __init__(self, matrix: DesignMatrix, spec: GramSpec | None = None) -> None:
        statistics = matrix.statistics
        self.matrix, self._factor = matrix, statistics.factor
        self._grams: dict[GramSpec | None, Array] = {}
        self._transposed: ProductCache | None = None
        self._column_weights = np.empty(0)  # of `_transposed`
        if statistics.gram is not None:
            self._grams[EXACT_GRAM if statistics.is_exact else spec] = statistics.gram

    @property
    def has_factor(self) -> bool:
        return self._factor is not None

    def get_gram(self, spec: GramSpec = EXACT_GRAM) -> Array:
        if spec not in self._grams:
            self._grams[spec] = self.matrix.compute_gram(spec)
        return self._grams[spec]

    def get_factor(self) -> Array:
        if self._factor is None:
            self._factor = self.matrix.compute_factor()
        return self._factor

    def get_transposed(self, spec: GramSpec | None, column_weights: Array) -> "ProductCache":
        """Return the cache of the transposed matrix, whose first pass may form `spec`."""
        if self._transposed is None or not np.array_equal(column_weights, self._column_weights):
            weights = None if (column_weights == 1).all() else column_weights
            transposed = self.matrix.require_row_access().transpose(weights)
            self._transposed = ProductCache(transposed.center(spec), spec)
            self._column_weights = column_weights
        return self._transposed

    def collect_statistics(self) -> SufficientStatistics:
        """Return the matrix's statistics, with the most accurate products formed so far."""
        statistics = self.matrix.statistics
        if self._factor is not None:
            return statistics._replace(gram=None, factor=self._factor, is_exact=True)
        if statistics.is_exact or not self._grams:
            return statistics
        spec = min(
            self._grams, key=lambda s: (s.rows_per_bucket, s.dtype is np.float32) if s else ()
        )
        return statistics._replace(gram=self._grams[spec], is_exact=spec == EXACT_GRAM)
