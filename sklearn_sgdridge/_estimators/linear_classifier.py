"""What both classifiers share: labels in, decision values and labels out."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from .._data import MAX_DENSE_VALUES, predict_linear, take_rows, to_device, to_host, unwrap_tensor
from .._types import Array, Matrix
from .._validation import (
    EncodedLabels,
    LabelEncoding,
    build_encoding,
    compute_if_dask,
    count_labels,
    is_dask,
    validate_against_model,
)
from .concurrency import run_on_snapshot
from .device_attributes import check_same_device
from .linear_model import LinearModel
from .parameters import raise_invalid_parameter


class LinearClassifier(ClassifierMixin, LinearModel):
    class_weight: Any
    classes_: Array
    _is_multilabel: bool

    @run_on_snapshot
    def decision_function(self, X: Any) -> Any:
        """Return the regression's value for each class: positive where it predicts that class.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask collection} of shape (n_samples, n_features)
            The rows to predict for.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            The values; for two classes, only those of ``classes_[1]``. A lazy Dask array if X is
            a Dask collection.
        """
        return self._compute_decision_values(X, "decision_function")

    @run_on_snapshot
    def predict(self, X: Any) -> Any:
        """Predict the class with the largest decision value, or each label with a positive one.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask collection} of shape (n_samples, n_features)
            The rows to predict for.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_labels)
            The labels, or for multilabel targets an indicator matrix. A lazy Dask array if X is
            a Dask collection.
        """
        if "classes_" not in vars(self):
            check_is_fitted(self, "classes_")
        check_same_device(self, X, "predict")
        classes = np.asarray(to_host(self.classes_))
        encoding = LabelEncoding(classes, vars(self).get("_is_multilabel", False))
        if not is_dask(X):
            return _predict_labels(encoding, self._multiply_coef, validate_against_model(self, X))
        from .._validation.dask import map_row_chunks

        multiply_coef = partial(
            predict_linear, coef=np.asarray(self.coef_), intercept=self.intercept_
        )
        return map_row_chunks(self, X, partial(_predict_labels, encoding, multiply_coef))

    @run_on_snapshot
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy: for multilabel targets, the share of rows with every label right.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask collection} of shape (n_samples, n_features)
            The rows to predict for.
        y : array-like of shape (n_samples,) or (n_samples, n_labels)
            Their true labels.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row.

        Returns
        -------
        float
            The score, from 0 to 1.
        """
        if is_dask(X):
            from .._validation.dask import average_chunk_scores

            check_is_fitted(self, "classes_")
            return average_chunk_scores(self, X, y, sample_weight)
        y, sample_weight = compute_if_dask(y, "y"), compute_if_dask(sample_weight, "sample_weight")
        return float(super().score(X, y, sample_weight))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _encode_labels(self, X: Any, y: Any, sample_weight: Any) -> EncodedLabels:
        """Find the classes of all the training rows, and their weights."""
        self._validate_class_weight()
        if self.class_weight != "balanced":
            sample_weight = None
        if is_dask(X) and is_dask(y):
            from .._validation.dask import count_dask_labels

            counts = count_dask_labels(y, sample_weight)
        else:
            y = compute_if_dask(y, "y")
            counts = count_labels(y, sample_weight)
        return EncodedLabels(y, build_encoding(counts, self.class_weight))

    def _validate_class_weight(self) -> None:
        value = self.class_weight
        if not (
            value is None
            or isinstance(value, dict | list)
            or (isinstance(value, str) and value == "balanced")
        ):
            raise_invalid_parameter(self, "class_weight", "None, 'balanced' or a dict by class")


def _predict_labels(encoding: LabelEncoding, multiply_coef: Any, X: Matrix) -> Array:
    """Decode batches of rows, so that the decision values of many classes are never all held."""
    step = MAX_DENSE_VALUES // encoding.n_targets + 1
    slices = (slice(start, start + step) for start in range(0, X.shape[0], step))
    batches = (take_rows(X, rows) for rows in slices)
    values = map(multiply_coef, [X] if X.shape[0] <= step else batches)
    labels = np.concatenate([encoding.decode(to_host(batch)) for batch in values])
    return to_device(labels, unwrap_tensor(X)) if labels.dtype.kind in "biuf" else labels
