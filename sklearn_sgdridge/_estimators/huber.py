"""SGDRidgeHuber: its parameters and scikit-learn's contract."""

from typing import Any, Self

import numpy as np
from sklearn.utils.validation import column_or_1d

from .._runtime import ThreadPoolContext
from .._solvers import TerminationStatus
from .._validation import is_dask
from .concurrency import run_on_snapshot
from .convergence_warning import CAUSES, warn_at_caller
from .linear_model import PointRegressor
from .parameters import NONNEGATIVE, build_solver_config, list_options, validate_parameter
from .training_data import count_input_values, prepare_training_data

EPSILON = NONNEGATIVE._replace(description="a finite number of at least 1", minimum=1)
EXACT_SOLVER = list_options("auto", "svrg", "sdca", "cg", "direct")
# Far above the iterations of the test problems, also of those whose scale vanishes.
MAX_ITERATIONS = 500


class SGDRidgeHuber(PointRegressor):
    """Ridge regression that resists outliers in y, with the objective of ``HuberRegressor``.

    It minimizes ``sum_i s_i (t + t H(r_i / t)) + alpha * sum_j f_j w_j^2`` over the model and the
    scale ``t``. ``r`` holds the residuals, ``s`` is `sample_weight`, ``f`` is `penalty_factor`, and
    ``H(z)`` is ``z^2`` up to ``|z| = epsilon`` and linear beyond. If it cannot get within `tol` of
    the minimizer, a :class:`~sklearn.exceptions.ConvergenceWarning` says how far it got.

    Parameters
    ----------
    alpha : float, default=0.0001
        Strength of the penalty.
    epsilon : float, default=1.35
        A row is an outlier if its residual exceeds this many times `scale_`. It is at least 1,
        which gives the least absolute deviations.
    fit_intercept : bool, default=True
        As in :class:`SGDRidge`.
    standardize : bool, default=False
        As in :class:`SGDRidge`. The variances include the outliers' rows.
    penalty_factor : array-like of shape (n_features,), Series or dict, default=None
        As in :class:`SGDRidge`.
    solver : {"auto", "svrg", "sdca", "cg", "direct"}, default="auto"
        The solver of each iteration's weighted ridge problem, as in :class:`SGDRidge`.
    max_iter : int, default=None
        The most iterations. None means 500.
    tol : float or "auto", default="auto"
        The relative error to be left in the coefficients and in the centered predictions, with
        1e-6 for "auto" and at least 1e-10.
    warm_start : bool, default=False
        Whether `fit` starts from the last fit's coefficients, if they have the right shape.
    random_state : int or RandomState, default=None
        As in :class:`SGDRidge`.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        The coefficients: float32 if X is, and otherwise float64.
    intercept_ : float
        The intercept, or 0.0 if `fit_intercept` is False.
    scale_ : float
        The scale ``t``. Where it vanishes, it is at most about 1e-8 times the spread of y.
    n_iter_ : int
        The number of weighted ridge problems that were solved.
    solver_ : str
        The solver that finished most of them.
    n_features_in_, feature_names_in_
        As in :class:`SGDRidge`.

    See Also
    --------
    SGDRidge : The model with the squared error.

    Examples
    --------
    >>> from sklearn_sgdridge import SGDRidgeHuber
    >>> model = SGDRidgeHuber().fit([[0], [1], [2], [3], [4], [5]], [0, 2, 4, 600, 8, 10])
    >>> print(model.coef_.round(4))
    [2.]
    """

    __module__ = "sklearn_sgdridge"  # the path that saved models name

    def __init__(
        self,
        alpha: float = 0.0001,
        *,
        epsilon: float = 1.35,
        fit_intercept: bool = True,
        standardize: bool = False,
        penalty_factor: Any = None,
        solver: str = "auto",
        max_iter: int | None = None,
        tol: float | str = "auto",
        warm_start: bool = False,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.alpha = alpha
        self.epsilon = epsilon
        self.fit_intercept = fit_intercept
        self.standardize = standardize
        self.penalty_factor = penalty_factor
        self.solver = solver
        self.max_iter = max_iter
        self.tol = tol
        self.warm_start = warm_start
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. X is never changed, and after an error the model is as it was.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The training rows.
        y : array-like of shape (n_samples,)
            Their targets.
        sample_weight : float or array-like of shape (n_samples,), default=None
            A non-negative weight for each row. A weight of two counts the row twice.

        Returns
        -------
        self
            The fitted model.
        """
        from .._robust import HuberOptions, solve_huber  # imports scipy.optimize

        if is_dask(X):
            raise ValueError("SGDRidgeHuber reweights rows in memory. Pass X.compute() instead.")
        validate_parameter(self, "solver", EXACT_SOLVER)
        options = HuberOptions(
            validate_parameter(self, "alpha", NONNEGATIVE),
            validate_parameter(self, "epsilon", EPSILON),
            validate_parameter(self, "max_iter") or MAX_ITERATIONS,
        )
        with ThreadPoolContext(count_input_values(X, y)):
            fit_intercept = validate_parameter(self, "fit_intercept")
            data = prepare_training_data(X, y, sample_weight, fit_intercept)
            matrix = data.matrix.require_row_access()
            if data.y_ndim == 2:  # raises for several targets, and warns for one column
                column_or_1d(np.asarray(matrix.Y), warn=True)
            config = build_solver_config(self, data.features, X)._replace(max_iter=None)
            is_warm = validate_parameter(self, "warm_start")
            start = self._get_start(1, matrix.shape.n_features) if is_warm else None
            model, scale, n_iter = solve_huber(matrix, options, config, start)
        attributes = data.features | self._get_linear_attributes(model, data.dtype, 1)
        if model.status is not TerminationStatus.CONVERGED:
            advice = CAUSES.get(model.status, "Increase max_iter, tol or alpha.")
            if model.status is TerminationStatus.MAX_ITER and n_iter < options.max_iter:
                advice = 'The ridge solves ran out of epochs. Use solver="auto", or increase alpha.'
            warn_at_caller(
                f"SGDRidgeHuber did not reach tol={config.tol:g}: after n_iter_={n_iter} the "
                f"estimated relative error is {model.error:.1e}. {advice}"
            )
        self._commit(attributes | {"scale_": scale, "n_iter_": n_iter, "solver_": model.solver})
        return self

    @run_on_snapshot
    def predict(self, X: Any) -> Any:
        """Predict with the linear model.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask collection} of shape (n_samples, n_features)
            The rows to predict for.

        Returns
        -------
        ndarray of shape (n_samples,)
            The predictions; a lazy Dask array if X is a Dask collection.
        """
        return self._compute_decision_values(X)
