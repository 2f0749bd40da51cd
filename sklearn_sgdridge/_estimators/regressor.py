"""SGDRidge: its parameters and scikit-learn's contract."""

from typing import Any, Self

import numpy as np

from .base_sgd_ridge import BaseSGDRidge
from .callbacks import run_with_callbacks
from .concurrency import run_exclusively
from .linear_model import LinearRegressor
from .sgd_controls import FitArguments


class SGDRidge(BaseSGDRidge, LinearRegressor):
    """Ridge regression by stochastic gradient descent, to the exact answer and without tuning.

    It minimizes ``sum_i s_i (y_i - x_i.w - b)^2 + A * sum_j f_j w_j^2``, where ``s`` is
    `sample_weight` and ``f`` is `penalty_factor`. If it cannot get within `tol` of the
    minimizer, a :class:`~sklearn.exceptions.ConvergenceWarning` says how far it got.

    Parameters
    ----------
    alpha : float or array-like of shape (n_targets,), default=1.0
        Strength of the penalty. Zero gives the least-squares solution of least norm.
    scale_alpha : bool, default=True
        If True, ``A = alpha``, as in ``Ridge``: each row's step carries ``alpha / n``.
        If False, ``A = alpha * sum(s)``, as in ``SGDRegressor``: each step carries `alpha`.
    fit_intercept : bool, default=True
        Whether to fit an intercept. It is never penalized.
    standardize : bool, default=False
        Whether to penalize each coefficient as if its column had unit variance. The predictions are
        those of a Pipeline with a ``StandardScaler``, but X is not copied, and `coef_` is in the
        units of X. The variances use the rows' weights. Not for a numeric `learning_rate`.
    penalty_factor : array-like of shape (n_features,), Series or dict, default=None
        A non-negative multiplier of each feature's penalty. Zero leaves it unpenalized. A dict or
        a pandas Series is matched to the feature names, and features that it omits get 1.
    positive : bool, default=False
        Whether to hold the coefficients at zero or above. Not for "sgd" or "sdca".
    half_life : float, default=None
        Forget old rows: a row that ``k`` rows follow has its weight multiplied by
        ``0.5 ** (k / half_life)``, in `fit` and across calls of `partial_fit`.
    solver : {"auto", "sgd", "svrg", "sdca", "cg", "direct"}, default="auto"
        "sgd" is plain SGD, "svrg" is variance-reduced minibatch SGD, "sdca" is stochastic dual
        coordinate ascent, "cg" is preconditioned conjugate gradients, and "direct" is the closed
        form. "auto" takes "sgd" with a numeric `learning_rate`, `average` or `early_stopping`,
        "svrg" with a numeric `batch_size`, and otherwise the cheapest of the last four.
    learning_rate : float or "auto", default="auto"
        For "sgd": the size of the first step, or "auto" for preconditioned minibatch steps that
        need no tuning and end within about 0.1% of the minimal objective.
    learning_rate_schedule : {"constant", "invscaling", "adaptive"}, default="constant"
        How a numeric `learning_rate` falls. "invscaling" divides it by ``t ** power_t`` in step
        ``t``, and "adaptive" by 5 whenever the loss has stopped improving.
    power_t : float, default=0.25
        The exponent of "invscaling".
    batch_size : int or "auto", default="auto"
        For "sgd" and "svrg": the rows in each stochastic step. With a numeric `learning_rate`,
        "auto" is one row.
    average : bool or int, default=False
        For "sgd": whether the result is the mean of the iterates, or the number of rows from
        which it is. With ``learning_rate="auto"``, the mean is taken within each epoch.
    early_stopping : bool, default=False
        For "sgd": whether to stop when the validation error has stopped improving, and keep the
        best epoch's coefficients.
    validation_fraction : float, default=0.1
        The fraction of the rows that `early_stopping` holds out, unless `fit` gets `X_val`.
    max_iter : int, default=None
        The most epochs. None means 1,000 for "sgd", 5,000 for "sdca" and 20,000 otherwise.
    tol : float or "auto", default="auto"
        The relative error to be left in the coefficients and in the centered predictions, with
        1e-6 for "auto". For "sgd", "auto" stops when the objective has stopped improving, and a
        number bounds the largest change of a coefficient in an epoch, over the largest coefficient.
        Zero runs all of `max_iter`, or for the exact solvers until rounding prevents progress.
    n_iter_no_change : int, default=3
        For "sgd": how many epochs in a row must meet `tol`, or fail to improve the loss.
    shuffle : bool, default=True
        For "sgd": whether each epoch reorders the rows.
    warm_start : bool, default=False
        Whether `fit` starts from the last fit's coefficients, if they have the right shape.
    keep_statistics : bool or "auto", default="auto"
        Whether a saved model holds the Gram matrix that `partial_fit` needs, which can reveal
        training rows. "auto" saves it after `partial_fit` but not after `fit`. True also makes
        `fit` form an exact one, whichever solver runs. False saves no statistics.
    random_state : int or RandomState, default=None
        Seeds the stochastic solvers. A seed and a thread count give one result, to the bit.
    verbose : int, default=0
        If not zero, print the solver and each epoch's losses.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
        The coefficients: float32 if X is, and otherwise float64.
    intercept_ : float or ndarray of shape (n_targets,)
        The intercept, or 0.0 if `fit_intercept` is False.
    n_iter_ : int
        The number of epochs. The closed form counts as one.
    solver_ : str
        The solver that gave the result. It is "approximate" if `partial_fit` continued a fit
        from an estimate of its Gram matrix.
    history_ : dict of ndarray
        For each epoch: "mse" is the training error and "objective" is the minimized function, both
        averaged over the targets, and for "sdca" summed during the epoch. "batch_size" is the rows
        in a step, and "validation_mse" the error on any validation rows. "error" is the estimated
        relative error, but for "sgd" the relative change of the coefficients. After `partial_fit`
        there is an entry for each call, merged beyond 256, with "n_samples_seen" in place of
        "objective", and with each chunk's error before it was learned as "validation_mse".
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if X had names that are all strings.

    See Also
    --------
    SGDRidgeCV : The same model, with alpha chosen by cross-validation.

    Examples
    --------
    >>> from sklearn_sgdridge import SGDRidge
    >>> model = SGDRidge(alpha=0).fit([[0], [1], [2], [3]], [0, 1, 0, 3])
    >>> print(model.coef_.round(6), round(model.intercept_, 6))
    [0.8] -0.2
    """

    __module__ = "sklearn_sgdridge"  # the path that saved models name

    def __init__(
        self,
        alpha: Any = 1.0,
        *,
        scale_alpha: bool = True,
        fit_intercept: bool = True,
        standardize: bool = False,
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
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            Their targets.
        sample_weight : float or array-like of shape (n_samples,), default=None
            A non-negative weight for each row. A weight of two counts the row twice.
        coef_init : array-like of shape (n_features,) or (n_targets, n_features), default=None
            The coefficients from which an iterative solver starts.
        intercept_init : float or array-like of shape (n_targets,), default=None
            The intercept from which steps at a numeric `learning_rate` start.
        X_val : {array-like, sparse matrix} of shape (n_validation, n_features), default=None
            For "sgd": rows whose error is recorded in each epoch, and used by `early_stopping`.
        y_val : array-like of shape (n_validation,) or (n_validation, n_targets), default=None
            Their targets.

        Returns
        -------
        self
            The fitted model.
        """
        arguments = FitArguments(X, y, sample_weight, coef_init, intercept_init, X_val, y_val)
        run_with_callbacks(self, "fit", arguments)
        return self

    @run_exclusively
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add a chunk of rows to those already seen by `fit` or by earlier calls.

        Up to 4,096 features, a stream ends at the answer of one `fit` on all its rows.
        ``solver="direct"`` and ``keep_statistics=True`` raise that limit to 8,192, and reject more.
        Wider data, and ``solver="sgd"``, get one epoch of stochastic
        steps over the chunk. After an iterative `fit` the result is approximate, with a warning,
        unless ``keep_statistics=True``.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The chunk's rows.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            Their targets.
        sample_weight : float or array-like of shape (n_samples,), default=None
            A non-negative weight for each row.

        Returns
        -------
        self
            The updated model.
        """
        run_with_callbacks(self, "partial_fit", FitArguments(X, y, sample_weight))
        return self
