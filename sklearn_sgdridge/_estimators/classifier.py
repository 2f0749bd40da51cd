"""SGDRidgeClassifier: SGDRidge on targets of +1 and -1."""

from typing import Any, Self

import numpy as np

from .._data import to_host
from .._validation import (
    EncodedLabels,
    LabelCounts,
    build_encoding,
    compute_if_dask,
    count_labels,
    validate_labels,
)
from .base_sgd_ridge import BaseSGDRidge
from .callbacks import run_with_callbacks
from .concurrency import run_exclusively
from .linear_classifier import LinearClassifier
from .sgd_controls import FitArguments


class SGDRidgeClassifier(BaseSGDRidge, LinearClassifier):
    """Ridge classification: :class:`SGDRidge` on a target of +1 or -1 for each class.

    Its decision values are those of ``RidgeClassifier``, for binary, multiclass and multilabel
    targets. It takes every solver and input of :class:`SGDRidge`.

    Parameters
    ----------
    alpha : float or array-like of shape (n_targets,), default=1.0
        Strength of the penalty: one value, or one for each row of `coef_`.
    scale_alpha : bool, default=True
        As in :class:`SGDRidge`.
    fit_intercept : bool, default=True
        As in :class:`SGDRidge`.
    standardize : bool, default=False
        As in :class:`SGDRidge`. The variances use `class_weight` too.
    class_weight : dict or "balanced", default=None
        A weight for each class, which multiplies `sample_weight`. "balanced" makes it inversely
        proportional to the class's total `sample_weight`. For multilabel targets, a list of dicts.
    penalty_factor : array-like of shape (n_features,), Series or dict, default=None
        As in :class:`SGDRidge`.
    positive : bool, default=False
        As in :class:`SGDRidge`.
    half_life : float, default=None
        As in :class:`SGDRidge`.
    solver : {"auto", "sgd", "svrg", "sdca", "cg", "direct"}, default="auto"
        As in :class:`SGDRidge`.
    learning_rate : float or "auto", default="auto"
        As in :class:`SGDRidge`.
    learning_rate_schedule : {"constant", "invscaling", "adaptive"}, default="constant"
        As in :class:`SGDRidge`.
    power_t : float, default=0.25
        As in :class:`SGDRidge`.
    batch_size : int or "auto", default="auto"
        As in :class:`SGDRidge`.
    average : bool or int, default=False
        As in :class:`SGDRidge`.
    early_stopping : bool, default=False
        As in :class:`SGDRidge`.
    validation_fraction : float, default=0.1
        As in :class:`SGDRidge`.
    max_iter : int, default=None
        As in :class:`SGDRidge`.
    tol : float or "auto", default="auto"
        As in :class:`SGDRidge`.
    n_iter_no_change : int, default=3
        As in :class:`SGDRidge`.
    shuffle : bool, default=True
        As in :class:`SGDRidge`.
    warm_start : bool, default=False
        As in :class:`SGDRidge`.
    keep_statistics : bool or "auto", default="auto"
        As in :class:`SGDRidge`.
    random_state : int or RandomState, default=None
        As in :class:`SGDRidge`.
    verbose : int, default=0
        As in :class:`SGDRidge`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels; for multilabel targets, the column indices.
    coef_ : ndarray of shape (n_features,) or (n_classes, n_features)
        The coefficients: one vector for two classes, and otherwise one for each class.
    intercept_ : float or ndarray of shape (1,) or (n_classes,)
        The intercepts, or 0.0 if `fit_intercept` is False.
    n_iter_, solver_, history_, n_features_in_, feature_names_in_
        As in :class:`SGDRidge`. Errors are those of the regression on +1 and -1.

    See Also
    --------
    SGDRidgeClassifierCV : The same model, with alpha chosen by cross-validation.

    Examples
    --------
    >>> from sklearn_sgdridge import SGDRidgeClassifier
    >>> model = SGDRidgeClassifier().fit([[0], [1], [2], [3]], ["low", "low", "high", "high"])
    >>> print(model.predict([[0.5], [4]]))
    ['low' 'high']
    """

    __module__ = "sklearn_sgdridge"  # the path that saved models name

    def __init__(
        self,
        alpha: Any = 1.0,
        *,
        scale_alpha: bool = True,
        fit_intercept: bool = True,
        standardize: bool = False,
        class_weight: Any = None,
        penalty_factor: Any = None,
        positive: bool = False,
        half_life: float | None = None,
        solver: str = "auto",
        learning_rate: float | str = "auto",
        learning_rate_schedule: str = "constant",
        power_t: float = 0.25,
        batch_size: int | str = "auto",
        average: bool | int = False,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        max_iter: int | None = None,
        tol: float | str = "auto",
        n_iter_no_change: int = 3,
        shuffle: bool = True,
        warm_start: bool = False,
        keep_statistics: bool | str = "auto",
        random_state: int | np.random.RandomState | None = None,
        verbose: int = 0,
    ) -> None:
        self.alpha = alpha
        self.scale_alpha = scale_alpha
        self.fit_intercept = fit_intercept
        self.standardize = standardize
        self.class_weight = class_weight
        self.penalty_factor = penalty_factor
        self.positive = positive
        self.half_life = half_life
        self.solver = solver
        self.learning_rate = learning_rate
        self.learning_rate_schedule = learning_rate_schedule
        self.power_t = power_t
        self.batch_size = batch_size
        self.average = average
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.max_iter = max_iter
        self.tol = tol
        self.n_iter_no_change = n_iter_no_change
        self.shuffle = shuffle
        self.warm_start = warm_start
        self.keep_statistics = keep_statistics
        self.random_state = random_state
        self.verbose = verbose

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        coef_init: Any = None,
        intercept_init: Any = None,
        X_val: Any = None,
        y_val: Any = None,
    ) -> Self:
        """Fit the model. X is never changed, and after an error the model is as it was.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask collection} of shape (n_samples, n_features)
            The training rows.
        y : array-like of shape (n_samples,) or (n_samples, n_labels)
            Their labels, of any type, or a multilabel indicator matrix, which may be sparse.
        sample_weight : float or array-like of shape (n_samples,), default=None
            A non-negative weight for each row.
        coef_init : array-like of the shape of `coef_`, default=None
            As in :meth:`SGDRidge.fit`.
        intercept_init : array-like of the shape of `intercept_`, default=None
            As in :meth:`SGDRidge.fit`.
        X_val : {array-like, sparse matrix} of shape (n_validation, n_features), default=None
            As in :meth:`SGDRidge.fit`.
        y_val : array-like of shape (n_validation,) or (n_validation, n_labels), default=None
            Their labels.

        Returns
        -------
        self
            The fitted model.
        """
        labels = self._encode_labels(X, y, sample_weight)
        arguments = FitArguments(X, labels, sample_weight, coef_init, intercept_init, X_val, y_val)
        run_with_callbacks(self, "fit", arguments)
        return self

    @run_exclusively
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add a chunk of rows. The result is exact wherever that of :class:`SGDRidge` is.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The chunk's rows.
        y : array-like of shape (n_samples,) or (n_samples, n_labels)
            Their labels, which may all be the same.
        classes : array-like of shape (n_classes,), default=None
            Every label of the whole stream. The first call needs it, unless y is multilabel.
        sample_weight : float or array-like of shape (n_samples,), default=None
            A non-negative weight for each row.

        Returns
        -------
        self
            The updated model.
        """
        self._validate_class_weight()
        if self.class_weight == "balanced":
            raise ValueError(
                'class_weight="balanced" needs the whole of y, so partial_fit cannot use it. Pass '
                "a dict, such as from sklearn.utils.class_weight.compute_class_weight."
            )
        y = compute_if_dask(y, "y")
        encoding = build_encoding(self._get_stream_labels(y, classes), self.class_weight)
        run_with_callbacks(
            self, "partial_fit", FitArguments(X, EncodedLabels(y, encoding), sample_weight)
        )
        return self

    def _get_stream_labels(self, y: Any, classes: Any) -> LabelCounts:
        given = None if classes is None else count_labels(classes)
        if "classes_" in vars(self):
            fitted = to_host(self.classes_)
            if given is not None and not np.array_equal(given.classes, fitted):
                raise ValueError(
                    f"classes={given.classes!r} differs from the fitted classes_={self.classes_!r}."
                )
            return LabelCounts(fitted, np.ones(len(fitted)), self._is_multilabel)
        if validate_labels(y).ndim == 2:
            return count_labels(y)
        if given is None:
            raise ValueError("classes must be passed on the first call to partial_fit.")
        return given
