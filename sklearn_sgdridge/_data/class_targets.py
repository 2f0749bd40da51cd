"""The targets of a classifier: +1 where a row has a class and -1 elsewhere, stored sparsely."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from .._types import Array, Matrix

# Targets are made dense this many values at a time: 8 MiB.
MAX_DENSE_VALUES = 2**20
# With fewer classes than this, dense targets take no more memory than the solvers' own vectors.
MIN_SPARSE_CLASSES = 16


class ClassTargets:
    """A sparse Y (n, k). Indexing by rows, or by rows and columns, gives a float64 array."""

    ndim = 2

    def __init__(self, indicator: Matrix) -> None:
        self.indicator, self.shape = indicator, indicator.shape

    def __len__(self) -> int:
        return int(self.shape[0])

    def __getitem__(self, key: Any) -> Array:
        rows, columns = key if isinstance(key, tuple) else (key, slice(None))
        is_all_rows = isinstance(rows, slice) and rows == slice(None)
        selected = self._by_column[:, columns] if is_all_rows else self.indicator[rows]
        values = np.where(selected.toarray(order="C"), 1.0, -1.0)
        return values if is_all_rows else values[..., columns]

    @cached_property
    def _by_column(self) -> Matrix:
        return self.indicator.tocsc()


def build_class_targets(indicator: Matrix) -> Any:
    """Return Y (n, k) for a boolean CSR array: as an array if that is small."""
    targets, (n_rows, n_classes) = ClassTargets(indicator), indicator.shape
    is_small = n_classes < MIN_SPARSE_CLASSES or n_rows * n_classes <= MAX_DENSE_VALUES
    return targets[0:n_rows] if is_small else targets


def iter_target_batches(Y: Any, n_targets: int) -> Iterator[slice]:
    """Split `n_targets` columns of Y into batches that may be dense: one, if Y is dense already."""
    size = MAX_DENSE_VALUES // len(Y) + 1 if isinstance(Y, ClassTargets) else max(n_targets, 1)
    return (slice(start, start + size) for start in range(0, max(n_targets, 1), size))


def find_strata(Y: Any) -> Array:
    """Return each row's class (n,): its rarest for multilabel Y (n, k), or -1 if it has none."""
    indicator = sp.csc_array(Y.indicator if isinstance(Y, ClassTargets) else Y > 0)
    strata = np.full(len(Y), -1)
    for column in np.argsort(-np.diff(indicator.indptr), kind="stable"):
        strata[indicator.indices[indicator.indptr[column] : indicator.indptr[column + 1]]] = column
    return strata


def find_class_indices(Y: Any, rows: Array) -> Array:
    """Return the class of those rows, for Y (n, k) with one class in each. k=1 stands for two."""
    if isinstance(Y, ClassTargets):
        return Y.indicator.indices[rows]
    return Y[rows].argmax(axis=1) if Y.shape[1] > 1 else (Y[rows, 0] > 0).astype(np.intp)
