"""Class labels of any type: their validation, classes, weights and encoding as targets."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.validation import check_array, column_or_1d

from .._types import Array
from .class_targets import build_class_targets
from .dataframes import reject_lazy_frame
from .device_array import to_host
from .validation import check_row_count, check_target_given, validate_sample_weight


class LabelCounts(NamedTuple):
    """For multilabel y, the classes are the column indices, and `counts` those of ones."""

    classes: Array
    counts: Array
    n_samples: int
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
        scales = None
        if self.is_multilabel:
            Y = build_class_targets(y)
            if self.class_weights is not None:
                scales = np.ones(n_samples)
                for column, (zero_weight, one_weight) in enumerate(self.class_weights):
                    scales *= np.where(Y[:, column] > 0, one_weight, zero_weight)
        else:
            indices = self._find_indices(y)
            entries = np.ones(n_samples, bool), indices, np.arange(n_samples + 1)
            indicator = sp.csr_array(entries, (n_samples, max(len(self.classes), 2)))
            Y = build_class_targets(indicator if self.n_targets > 1 else indicator[:, 1:])
            scales = None if self.class_weights is None else self.class_weights[indices]
        weights = validate_sample_weight(sample_weight, n_samples)
        if scales is None:
            return Y, weights
        return Y, validate_sample_weight(scales if weights is None else scales * weights, n_samples)

    def decode(self, decision_values: Array) -> Array:
        """Return the labels for decision values of shape (n,) or (n, n_targets)."""
        if self.is_multilabel:
            return (decision_values > 0).astype(np.int64)
        if decision_values.ndim == 2:
            return self.classes[decision_values.argmax(axis=1)]
        return self.classes[np.where(decision_values > 0, len(self.classes) - 1, 0)]

    def _find_indices(self, y: Array) -> Array:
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


def count_labels(y: Any) -> LabelCounts:
    y = validate_labels(y)
    if y.ndim == 2:
        return LabelCounts(np.arange(y.shape[1]), y.sum(axis=0), y.shape[0], True)
    classes, counts = np.unique(y, return_counts=True)
    if classes.dtype.kind in "fO" and any(isinstance(c, float) and c % 1 for c in classes.tolist()):
        raise ValueError("Unknown label type: continuous. y must hold discrete classes.")
    return LabelCounts(classes, counts, len(y), False)


def merge_label_counts(parts: Sequence[LabelCounts]) -> LabelCounts:
    classes, inverse = np.unique(
        np.concatenate([part.classes for part in parts]), return_inverse=True
    )
    counts = np.bincount(inverse, np.concatenate([part.counts for part in parts]))
    return LabelCounts(
        classes, counts, sum(part.n_samples for part in parts), parts[0].is_multilabel
    )


def build_encoding(labels: LabelCounts, class_weight: Any) -> LabelEncoding:
    """Return the encoding, with `class_weight` as RidgeClassifier reads it."""
    classes, counts, n_samples, is_multilabel = labels
    if not class_weight:
        return LabelEncoding(classes, is_multilabel)
    if not is_multilabel:
        return LabelEncoding(
            classes,
            False,
            compute_class_weight(class_weight, classes=classes, y=classes, sample_weight=counts),
        )
    if class_weight != "balanced" and not (
        isinstance(class_weight, list) and len(class_weight) == len(classes)
    ):
        raise ValueError(
            'For multilabel y, class_weight must be "balanced" or a dict for each column.'
        )
    if class_weight == "balanced":
        pairs = np.column_stack([n_samples - counts, counts])
        weights = n_samples / np.maximum(pairs * np.count_nonzero(pairs, axis=1)[:, None], 1)
    else:
        weights = np.array([[column.get(0, 1), column.get(1, 1)] for column in class_weight], float)
    return LabelEncoding(classes, True, weights)
