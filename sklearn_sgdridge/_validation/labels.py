"""Class labels of any type: their validation, classes, weights and encoding as targets."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.validation import check_array, column_or_1d

from .._data import MAX_DENSE_VALUES, build_class_targets, to_host
from .._types import Array
from .arrays import check_row_count, check_target_given, validate_sample_weight
from .dataframes import reject_lazy_frame


class LabelCounts(NamedTuple):
    """For multilabel y, the classes are the column indices."""

    classes: Array
    totals: Array  # the rows' total weight, in the shape of `LabelEncoding.class_weights`
    is_multilabel: bool


class LabelEncoding(NamedTuple):
    classes: Array  # sorted
    is_multilabel: bool
    # (n_classes,), or for multilabel y (n_classes, 2): the weights of a zero and of a one.
    class_weights: Array | None = None

    @property
    def n_targets(self) -> int:
        return len(self.classes) if self.is_multilabel or len(self.classes) > 2 else 1

    def encode(self, y: Any, sample_weight: Any, n_samples: int) -> tuple[Any, Array | None]:
        """Return Y (n_samples, n_targets), and the sample weights times the class weights."""
        y = validate_labels(y)
        check_row_count(y.shape[0], n_samples)
        if y.shape[1:] != (self.classes.shape if self.is_multilabel else ()):
            expected = (
                f"{len(self.classes)} label columns" if self.is_multilabel else "one label per row"
            )
            raise ValueError(f"y has shape {y.shape}, but the model expects {expected}.")
        if self.is_multilabel:
            Y = build_class_targets(y)
        else:
            y = self._find_indices(y)
            Y = self._build_targets(y)
        weights = validate_sample_weight(sample_weight, n_samples)
        if self.class_weights is None:
            return Y, weights
        scales = _take_class_weights(self.class_weights, y)
        return Y, validate_sample_weight(scales if weights is None else scales * weights, n_samples)

    def decode(self, decision_values: Array) -> Array:
        """Return the labels for decision values of shape (n,) or (n, n_targets)."""
        if self.is_multilabel:
            return (decision_values > 0).astype(np.int64)
        if decision_values.ndim == 2:
            return self.classes[decision_values.argmax(axis=1)]
        return self.classes[np.where(decision_values > 0, len(self.classes) - 1, 0)]

    def _build_targets(self, indices: Array) -> Any:
        """Return Y for class indices (n,). A binary model has the column of class 1 alone."""
        if len(indices) * self.n_targets <= MAX_DENSE_VALUES or self.n_targets == 1:
            columns = np.arange(self.n_targets) if self.n_targets > 1 else 1
            return np.where(indices[:, None] == columns, 1.0, -1.0)
        entries = np.ones(len(indices), bool), indices, np.arange(len(indices) + 1)
        return build_class_targets(sp.csr_array(entries, (len(indices), self.n_targets)))

    def _find_indices(self, y: Array) -> Array:
        if y.dtype == self.classes.dtype and y.dtype.kind != "O":  # objects may not be ordered
            indices = np.searchsorted(self.classes, y)
            if (self.classes.take(indices, mode="clip") == y).all():
                return indices
        labels, inverse = np.unique(y, return_inverse=True)
        positions = {label: index for index, label in enumerate(self.classes.tolist())}
        if unknown := [label for label in labels.tolist() if label not in positions]:
            raise ValueError(f"y has labels that are not in classes: {unknown[:10]}.")
        return np.array([positions[label] for label in labels.tolist()], np.intp)[inverse]


class EncodedLabels(NamedTuple):
    """A classifier's y, in memory or as a Dask collection, with the encoding to apply to it."""

    y: Any
    encoding: LabelEncoding


def validate_labels(y: Any) -> Any:
    """Return labels of shape (n,), or a multilabel indicator (n, k) as a boolean CSR array."""
    if type(y) is np.ndarray and y.ndim == 1 and len(y) and y.dtype.kind in "biuU":
        return y  # `check_array` would double the time to learn one row
    check_target_given(y)
    reject_lazy_frame(y, "y")
    y = to_host(y)
    if np.ma.is_masked(y):
        raise ValueError("Input y contains masked values, which count as NaN.")
    y = check_array(y, accept_sparse="csr", ensure_2d=False, dtype=None, input_name="y")
    if y.ndim == 2 and y.shape[1] == 1:
        y = column_or_1d(y.toarray() if sp.issparse(y) else y, warn=True)
    if y.ndim == 2:
        if not np.isin(y.data if sp.issparse(y) else y, (0, 1, -1)).all():
            raise ValueError("y with several columns must be a multilabel indicator of 0 and 1.")
        return sp.csr_array(y > 0)
    if y.dtype.kind == "O" and any(label is None for label in y):
        raise ValueError("Input y contains None, which counts as NaN.")
    return y


def count_labels(y: Any, sample_weight: Any = None) -> LabelCounts:
    y = validate_labels(y)
    weights = validate_sample_weight(sample_weight, y.shape[0])
    if y.ndim == 2:
        weights = np.ones(y.shape[0]) if weights is None else weights
        return LabelCounts(np.arange(y.shape[1]), _sum_class_weights(y, weights), True)
    classes, totals = np.unique(y, return_counts=True)
    if classes.dtype.kind in "fO" and any(isinstance(c, float) and c % 1 for c in classes.tolist()):
        raise ValueError("Unknown label type: continuous. y must hold discrete classes.")
    if weights is not None:
        totals = _sum_class_weights(np.searchsorted(classes, y), weights)
    return LabelCounts(classes, totals, False)


def merge_label_counts(parts: Sequence[LabelCounts]) -> LabelCounts:
    if parts[0].is_multilabel:
        return parts[0]._replace(totals=np.sum([part.totals for part in parts], axis=0))
    classes, inverse = np.unique(
        np.concatenate([part.classes for part in parts]), return_inverse=True
    )
    totals = np.bincount(inverse, np.concatenate([part.totals for part in parts]))
    return LabelCounts(classes, totals, False)


def build_encoding(labels: LabelCounts, class_weight: Any) -> LabelEncoding:
    """Return the encoding, with `class_weight` as LogisticRegression reads it."""
    classes, totals, is_multilabel = labels
    if not class_weight:
        weights = None
    elif class_weight == "balanced":
        weights = _balance_classes(totals)
    elif not is_multilabel:
        weights = compute_class_weight(class_weight, classes=classes, y=classes)
    elif isinstance(class_weight, list) and len(class_weight) == len(classes):
        weights = np.array([[column.get(0, 1), column.get(1, 1)] for column in class_weight], float)
    else:
        raise ValueError(
            'For multilabel y, class_weight must be "balanced" or a dict for each column.'
        )
    return LabelEncoding(classes, is_multilabel, weights)


def build_fold_balancer(y: Any, sample_weight: Any) -> Callable[[Array], Array]:
    """Return the function that makes "balanced" weights those of a fold's own rows.

    It takes how often each row occurs in the fold (n,), and returns a factor for its weight.
    """
    y = validate_labels(y)
    y = y if y.ndim == 2 else np.unique(y, return_inverse=True)[1]
    given_weights = validate_sample_weight(sample_weight, y.shape[0])
    weights = np.ones(y.shape[0]) if given_weights is None else given_weights
    overall = _balance_classes(_sum_class_weights(y, weights))

    def compute_factors(counts: Array) -> Array:
        own = _balance_classes(_sum_class_weights(y, counts * weights))
        return counts * _take_class_weights(own / overall, y)

    return compute_factors


def _balance_classes(totals: Array) -> Array:
    """Return the weights that make the totals equal. A class of zero weight counts as absent."""
    n_present = np.maximum(np.count_nonzero(totals, axis=-1, keepdims=True), 1)
    mean = totals.sum(axis=-1, keepdims=True) / n_present
    return np.divide(mean, totals, out=np.ones(totals.shape), where=totals > 0)


def _sum_class_weights(y: Any, weights: Array) -> Array:
    """Return `LabelCounts.totals` for class indices (n,), or for a multilabel indicator."""
    if y.ndim == 1:
        return np.bincount(y, weights)
    ones = weights @ y
    has_zeros = (weights > 0).astype(np.intp) @ y < np.count_nonzero(weights)  # despite rounding
    return np.column_stack([np.where(has_zeros, weights.sum() - ones, 0.0), ones])


def _take_class_weights(class_weights: Array, y: Any) -> Array:
    """Return each row's weight (n,) for class indices (n,), or for a multilabel indicator."""
    if y.ndim == 1:
        return class_weights[y]
    weights, by_column = np.ones(y.shape[0]), y.tocsc()
    for column, (zero_weight, one_weight) in enumerate(class_weights):
        weights *= np.where(by_column[:, column].toarray(), one_weight, zero_weight)
    return weights
