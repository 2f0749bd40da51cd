"""SGDRidgeCV: its parameters and scikit-learn's contract."""

from inspect import signature
from typing import Any, Self

import numpy as np

from ..._model_selection import N_DEFAULT_ALPHAS, SQUARED_ERROR_METRICS
from ..._runtime import ThreadPoolContext
from ..._streaming import GramStream, StreamSettings, check_gram_size
from ..._types import Array
from ..._validation import validate_targets
from ..linear_model import LinearRegressor
from ..parameters import build_solver_config, validate_parameter
from ..regressor import SGDRidge
from ..training_data import TrainingData, prepare_training_data
from .base import BaseRidgeCV
from .scorer import OutOfFoldRegressor


class SGDRidgeCV(LinearRegressor, BaseRidgeCV):
    """:class:`SGDRidge` with alpha chosen by cross-validation, at little more than one fit's cost.

    By default it finds the range of alpha and scores it by exact leave-one-out. With an explicit
    `cv`, the scores are those of ``GridSearchCV``. Training folds are never copied.

    Parameters
    ----------
    alphas : int or array-like of shape (n_alphas,), default=20
        The alphas to try, or the size of a logarithmic grid over the spectrum of X. That grid is
        extended and refined until no other alpha could lower the validation error by 0.5%.
    cv : int, cross-validation splitter or iterable of splits, default=None
        None means exact leave-one-out, up to 4,096 features or 4,096 rows. Beyond that, and with
        `positive`, it means five shuffled folds, and with `groups` five folds of whole groups.
        Their out-of-fold predictions are pooled into one score. Anything else goes to
        :func:`~sklearn.model_selection.check_cv`, and the folds' scores are averaged, unless each
        fold tests one row.
    scoring : str or callable, default=None
        Any scorer. None means R², weighted by `sample_weight` and averaged over the targets.
    alpha_per_target : bool, default=False
        Whether each target gets its own alpha.
    store_cv_results : bool, default=False
        Whether to keep the out-of-fold predictions, in `cv_results_`.
    store_coef_path : bool or "auto", default="auto"
        Whether to keep `coef_path_`. "auto" keeps it up to 2**22 values, and does not save it where
        it could reveal training rows, as on wide data.
    scale_alpha : bool, default=True
        As in :class:`SGDRidge`. If False, each fold multiplies alpha by its own total weight.
    fit_intercept : bool, default=True
        Whether to fit an intercept. Each fold is centered on its own training rows.
    standardize : bool, default=False
        As in :class:`SGDRidge`. Each fold uses the variances of its own training rows, and exact
        leave-one-out those of all rows.
    penalty_factor : array-like of shape (n_features,), default=None
        A non-negative multiplier of each feature's penalty. Zero leaves it unpenalized.
    positive : bool, default=False
        Whether to hold the coefficients at zero or above.
    solver : {"auto", "sgd", "svrg", "sdca", "cg", "direct"}, default="auto"
        As in :class:`SGDRidge`. "auto" counts the work for all the alphas together. Exact
        leave-one-out always uses a decomposition, and the solver then fits the final model.
    max_iter : int, default=None
        The most epochs for each fold and alpha. None lets the solver choose.
    tol : float or "auto", default="auto"
        As in :class:`SGDRidge`.
    keep_statistics : bool or "auto", default="auto"
        If True, keep and save the exact statistics that ``predict(return_std=True)`` needs. They
        cost another pass, take at most 8,192 features, and can reveal training rows. Otherwise none
        are kept or saved.
    random_state : int or RandomState, default=None
        Seeds the stochastic solvers. It has no effect on the splits.
    verbose : int, default=0
        If not zero, print the score of each alpha, and the progress of a long search.

    Attributes
    ----------
    alpha_ : float or ndarray of shape (n_targets,)
        The alpha with the best score; one for each target with `alpha_per_target`.
    best_score_ : float or ndarray of shape (n_targets,)
        Its score.
    alphas_ : ndarray of shape (n_alphas,)
        The alphas that were tried: in the order given, or ascending.
    scores_ : ndarray of shape (n_alphas,) or (n_alphas, n_targets)
        Their scores; one for each target with `alpha_per_target`.
    fold_scores_ : ndarray of shape (n_folds, n_alphas) or (n_folds, n_alphas, n_targets)
        The scores on each test fold. Pooled predictions count as one fold.
    cv_scheme_ : {"leave-one-out", "shuffled-folds", "stratified-folds", "group-folds", "explicit"}
        The validation that ran. The first is the exact formula, and the last the splits of `cv`.
    cv_results_ : ndarray of shape (n_samples, n_alphas) or (n_samples, n_targets, n_alphas)
        The out-of-fold predictions, with `store_cv_results`; NaN for a row that no fold tests.
    coef_path_ : ndarray of shape (n_alphas, n_features) or (n_alphas, n_targets, n_features)
        The coefficients for each alpha, fitted on all the rows. See `store_coef_path`.
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
        The coefficients for `alpha_`.
    intercept_ : float or ndarray of shape (n_targets,)
        The intercept for `alpha_`.
    feature_std_ : ndarray of shape (n_features,)
        Each feature's weighted standard deviation; its root mean square without an intercept.
    solver_ : str
        The solver that ran on all the rows: for the smallest alpha of `coef_path_`, if that is
        kept, and otherwise for `alpha_`.
    n_iter_ : int
        Its number of epochs. The closed form counts as one.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if X had names that are all strings.

    See Also
    --------
    SGDRidge : The model with a given alpha.

    Examples
    --------
    >>> from sklearn_sgdridge import SGDRidgeCV, datasets
    >>> X, _, y, _ = datasets.load_demo()
    >>> SGDRidgeCV([0.01, 0.1, 1, 10, 100]).fit(X, y).alpha_
    0.1
    """

    __module__ = "sklearn_sgdridge"  # the path that saved models name

    def __init__(
        self,
        alphas: Any = N_DEFAULT_ALPHAS,
        *,
        cv: Any = None,
        scoring: Any = None,
        alpha_per_target: bool = False,
        store_cv_results: bool = False,
        store_coef_path: bool | str = "auto",
        scale_alpha: bool = True,
        fit_intercept: bool = True,
        standardize: bool = False,
        penalty_factor: Any = None,
        positive: bool = False,
        solver: str = "auto",
        max_iter: int | None = None,
        tol: float | str = "auto",
        keep_statistics: bool | str = "auto",
        random_state: int | np.random.RandomState | None = None,
        verbose: int = 0,
    ) -> None:
        self.alphas = alphas
        self.cv = cv
        self.scoring = scoring
        self.alpha_per_target = alpha_per_target
        self.store_cv_results = store_cv_results
        self.store_coef_path = store_coef_path
        self.scale_alpha = scale_alpha
        self.fit_intercept = fit_intercept
        self.standardize = standardize
        self.penalty_factor = penalty_factor
        self.positive = positive
        self.solver = solver
        self.max_iter = max_iter
        self.tol = tol
        self.keep_statistics = keep_statistics
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Score each alpha by cross-validation, and fit the best on all the rows.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask collection} of shape (n_samples, n_features)
            The training rows.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            Their targets.
        sample_weight : float or array-like of shape (n_samples,), default=None
            A non-negative weight for each row, in fitting and in scoring.
        **params : dict
            `groups` for the splits; or, with metadata routing, whatever the splitter and the
            scorer request.

        Returns
        -------
        self
            The fitted model.
        """
        fit_intercept = validate_parameter(self, "fit_intercept")
        data = prepare_training_data(X, y, sample_weight, fit_intercept)
        if keep_statistics := validate_parameter(self, "keep_statistics") is True:
            check_gram_size(data.matrix.shape.n_features)
        attributes = self._search(data, (X, y, sample_weight), params)
        if keep_statistics:
            alphas = np.resize(attributes["alpha_"], data.matrix.shape.n_targets)
            config = build_solver_config(self, data.features, X)
            settings = StreamSettings(alphas, config, fit_intercept, None)
            with ThreadPoolContext():
                attributes["_stream"] = GramStream(fit_intercept).add_rows(data.matrix, settings)
        self._commit(attributes, removed=() if keep_statistics else ("_stream",))
        return self

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if (stream := state.pop("_stream", None)) and validate_parameter(
            self, "keep_statistics"
        ) is True:
            state["_stream"] = stream.to_dict()
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_stream" in state:
            self._stream = GramStream.from_dict(state["_stream"])

    def _is_per_target(self, data: TrainingData) -> bool:
        return validate_parameter(self, "alpha_per_target") and data.matrix.shape.n_targets > 1

    def _get_metric_name(self, sample_weight: Any, score_params: dict[str, Any]) -> str | None:
        name = "r2" if self.scoring is None else self.scoring
        is_weighted_alike = score_params.get("sample_weight") is sample_weight
        is_known = isinstance(name, str) and name in SQUARED_ERROR_METRICS
        return name if is_known and is_weighted_alike else None

    def _validate_scoring_targets(self, y: Any, n_samples: int) -> Array:
        return validate_targets(y, n_samples)

    def _create_fold_model(self, alpha: float) -> SGDRidge:
        params, shared_names = self.get_params(deep=False), signature(SGDRidge).parameters
        return SGDRidge(alpha, **{name: params[name] for name in params if name in shared_names})

    def _create_out_of_fold_model(
        self, alpha: float, values: Array, features: dict[str, Any]
    ) -> OutOfFoldRegressor:
        return OutOfFoldRegressor(alpha, values)
