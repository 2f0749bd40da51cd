"""SGDRidgeClassifierCV: SGDRidgeCV on targets of +1 and -1."""

from functools import partial
from inspect import signature
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import ClassifierMixin
from sklearn.utils.metaestimators import available_if

from ..._data import to_device, to_host
from ..._model_selection import N_DEFAULT_ALPHAS, compute_probabilities
from ..._types import Array
from ..._validation import LabelEncoding, compute_if_dask, is_dask, validate_labels
from ..classifier import SGDRidgeClassifier
from ..concurrency import run_on_snapshot
from ..linear_classifier import LinearClassifier
from ..parameters import validate_parameter
from ..training_data import TrainingData, prepare_training_data
from .base import BaseRidgeCV
from .scorer import OutOfFoldModel


class OutOfFoldClassifier(ClassifierMixin, OutOfFoldModel):
    def __init__(self, alpha: float, decision_values: Array, encoding: LabelEncoding) -> None:
        super().__init__(alpha, decision_values)
        self.encoding, self.classes_ = encoding, encoding.classes

    def decision_function(self, X: Any) -> Array:
        return self._compute_decision_values(X)

    def predict(self, X: Any) -> Array:
        return self.encoding.decode(self.decision_function(X))


def _has_temperature(model: Any) -> bool:
    """An unfitted model counts, since meta-estimators look for the method before they fit it."""
    return "temperature_" in vars(model) or "coef_" not in vars(model)


class SGDRidgeClassifierCV(LinearClassifier, BaseRidgeCV):
    """:class:`SGDRidgeClassifier` with alpha chosen by cross-validation, as in :class:`SGDRidgeCV`.

    Parameters
    ----------
    alphas : int or array-like of shape (n_alphas,), default=20
        As in :class:`SGDRidgeCV`.
    cv : int, cross-validation splitter or iterable of splits, default=None
        As in :class:`SGDRidgeCV`. An integer gives stratified folds.
    scoring : str or callable, default=None
        Any scorer for classifiers. As in ``RidgeClassifierCV``, None means the squared error on +1
        and -1 if `cv` is None, and otherwise accuracy.
    store_cv_results : bool, default=False
        As in :class:`SGDRidgeCV`.
    store_coef_path : bool or "auto", default="auto"
        As in :class:`SGDRidgeCV`.
    scale_alpha : bool, default=True
        As in :class:`SGDRidgeCV`.
    fit_intercept : bool, default=True
        As in :class:`SGDRidgeCV`.
    standardize : bool, default=False
        As in :class:`SGDRidgeCV`.
    class_weight : dict or "balanced", default=None
        A weight for each class, which multiplies `sample_weight`. "balanced" makes it inversely
        proportional to the class's total `sample_weight` in the rows of each fit, so the default
        `cv` is then five stratified folds. For multilabel targets, a list of dicts.
    penalty_factor : array-like of shape (n_features,), default=None
        As in :class:`SGDRidgeCV`.
    positive : bool, default=False
        As in :class:`SGDRidgeCV`.
    solver : {"auto", "sgd", "svrg", "sdca", "cg", "direct"}, default="auto"
        As in :class:`SGDRidgeCV`.
    max_iter : int, default=None
        As in :class:`SGDRidgeCV`.
    tol : float or "auto", default="auto"
        As in :class:`SGDRidgeCV`.
    random_state : int or RandomState, default=None
        As in :class:`SGDRidgeCV`.
    verbose : int, default=0
        As in :class:`SGDRidgeCV`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels; for multilabel targets, the column indices.
    coef_ : ndarray of shape (n_features,) or (n_classes, n_features)
        The coefficients: one vector for two classes, and otherwise one for each class.
    intercept_ : float or ndarray of shape (1,) or (n_classes,)
        The intercepts, or 0.0 if `fit_intercept` is False.
    temperature_ : float
        What :meth:`predict_proba` divides the decision values by. Multilabel targets have none.
    alpha_, best_score_, alphas_, scores_, fold_scores_, cv_scheme_, cv_results_, coef_path_
        As in :class:`SGDRidgeCV`, with one target for each row of `coef_`.
    n_iter_, solver_, n_features_in_, feature_names_in_
        As in :class:`SGDRidgeCV`.

    See Also
    --------
    SGDRidgeClassifier : The model with a given alpha.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_sgdridge import SGDRidgeClassifierCV
    >>> SGDRidgeClassifierCV([0.01, 1, 100]).fit(*load_iris(return_X_y=True)).alpha_
    1.0
    """

    __module__ = "sklearn_sgdridge"  # the path that saved models name

    temperature_: float

    def __init__(
        self,
        alphas: Any = N_DEFAULT_ALPHAS,
        *,
        cv: Any = None,
        scoring: Any = None,
        store_cv_results: bool = False,
        store_coef_path: bool | str = "auto",
        scale_alpha: bool = True,
        fit_intercept: bool = True,
        standardize: bool = False,
        class_weight: Any = None,
        penalty_factor: Any = None,
        positive: bool = False,
        solver: str = "auto",
        max_iter: int | None = None,
        tol: float | str = "auto",
        random_state: int | np.random.RandomState | None = None,
        verbose: int = 0,
    ) -> None:
        self.alphas = alphas
        self.cv = cv
        self.scoring = scoring
        self.store_cv_results = store_cv_results
        self.store_coef_path = store_coef_path
        self.scale_alpha = scale_alpha
        self.fit_intercept = fit_intercept
        self.standardize = standardize
        self.class_weight = class_weight
        self.penalty_factor = penalty_factor
        self.positive = positive
        self.solver = solver
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Score each alpha by cross-validation, and fit the best on all the rows.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask collection} of shape (n_samples, n_features)
            The training rows.
        y : array-like of shape (n_samples,) or (n_samples, n_labels)
            Their labels, of any type, or a multilabel indicator matrix, which may be sparse.
        sample_weight : float or array-like of shape (n_samples,), default=None
            A non-negative weight for each row, in fitting and in scoring.
        **params : dict
            As in :meth:`SGDRidgeCV.fit`.

        Returns
        -------
        self
            The fitted model.
        """
        labels, fit_intercept = (
            self._encode_labels(X, y, sample_weight),
            validate_parameter(self, "fit_intercept"),
        )
        data = prepare_training_data(X, labels, sample_weight, fit_intercept)
        self._commit(self._search(data, (X, y, sample_weight), params))
        return self

    @available_if(_has_temperature)
    @run_on_snapshot
    def predict_proba(self, X: Any) -> Any:
        """Return the softmax of the decision values over `temperature_`.

        The temperature minimizes the log loss of the search's out-of-fold decision values. The
        method is absent for multilabel targets, and in models that were saved without one.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask collection} of shape (n_samples, n_features)
            The rows to predict for.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The probabilities, in the order of `classes_`. The largest is that of the class that
            :meth:`predict` gives. A lazy Dask array if X is a Dask collection.
        """
        return self._compute_probabilities(X, "predict_proba")

    @available_if(_has_temperature)
    @run_on_snapshot
    def predict_log_proba(self, X: Any) -> Any:
        """Return the logarithm of :meth:`predict_proba`, which stays finite where that is zero.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask collection} of shape (n_samples, n_features)
            The rows to predict for.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The logarithms; a lazy Dask array if X is a Dask collection.
        """
        return self._compute_probabilities(X, "predict_log_proba")

    def _compute_probabilities(self, X: Any, method: str) -> Any:
        values, is_log = self._compute_decision_values(X, method), method == "predict_log_proba"
        convert = partial(compute_probabilities, temperature=self.temperature_, is_log=is_log)
        if not is_dask(values):
            return to_device(convert(to_host(values)), values)
        chunks = values.chunks[0], (len(self.classes_),)
        new_axis = 1 if values.ndim == 1 else None
        return values.map_blocks(convert, chunks=chunks, new_axis=new_axis, dtype=values.dtype)

    def _has_probabilities(self, data: TrainingData) -> bool:
        return not data.features["_is_multilabel"] and data.features["classes_"].shape[0] > 1

    def _get_metric_name(self, sample_weight: Any, score_params: dict[str, Any]) -> str | None:
        return "neg_mean_squared_error" if self.scoring is None and self.cv is None else None

    def _validate_scoring_targets(self, y: Any, n_samples: int) -> Array:
        labels = validate_labels(compute_if_dask(y, "y"))
        return labels.astype(np.int8).toarray() if sp.issparse(labels) else labels

    def _create_fold_model(self, alpha: float) -> SGDRidgeClassifier:
        params, shared_names = self.get_params(deep=False), signature(SGDRidgeClassifier).parameters
        return SGDRidgeClassifier(
            alpha, **{name: params[name] for name in params if name in shared_names}
        )

    def _create_out_of_fold_model(
        self, alpha: float, values: Array, features: dict[str, Any]
    ) -> OutOfFoldClassifier:
        encoding = LabelEncoding(to_host(features["classes_"]), features["_is_multilabel"])
        return OutOfFoldClassifier(alpha, values, encoding)
