"""A fitted regressor's posterior: from the statistics that it keeps, or from its rows."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._data import EXACT_GRAM, DesignMatrix, StatisticsMatrix, SufficientStatistics, to_host
from .._inference import (
    Penalty,
    Posterior,
    center_exactly,
    compute_posterior,
    count_observations,
    measure_excess,
)
from .._runtime import ThreadPoolContext
from .._solvers import DEFAULT_TOLERANCE, MAX_NUMERIC_RATE_GAP
from .._streaming import GramStream, check_gram_size, forget_old_rows, sum_decay_factors
from .._validation import check_features
from .convergence_warning import warn_at_caller
from .parameters import build_solver_config, validate_alphas, validate_parameter
from .training_data import prepare_training_data

# The distance of `coef_` from the posterior mean, in standard errors, above which coverage is lost.
MAX_STANDARDIZED_ERROR = 0.25
# `tol` bounds an estimate of the error, and rounding errors add up over the columns.
ERROR_MARGIN = 10
# Above the effect of rounding y or the weights to float32.
SUM_TOLERANCE = 1e-6
INEXACT_SOLVERS = "sgd", "approximate"


def get_posterior(model: Any, weight_type: str = "precision") -> Posterior:
    """Return the posterior from the statistics that `model` keeps."""
    model = _get_solved_model(model)
    stream = vars(model).get("_stream")
    posterior = None
    if isinstance(stream, GramStream) and not stream.is_estimate:
        if weight_type not in stream.cache:
            with ThreadPoolContext():
                stream.cache[weight_type] = _compute_stream_posterior(stream.flush(), weight_type)
        posterior = stream.cache[weight_type]
    if posterior is None:
        raise ValueError(
            "Standard errors need exact statistics of the training rows. Fit with "
            "keep_statistics=True, or pass X and y to summarize_coefficients."
        )
    _warn_if_inexact(model, posterior)
    return posterior


def compute_row_posterior(
    model: Any, X: Any, y: Any, sample_weight: Any, weight_type: str
) -> tuple[DesignMatrix, Posterior]:
    """Return the centered training rows and their posterior. Raise if they are other rows."""
    model = _get_solved_model(model)
    coef = np.array(to_host(model.coef_), np.float64, ndmin=2)
    check_gram_size(coef.shape[1], "summarize_coefficients", "Fit fewer features.")
    data = prepare_training_data(X, y, sample_weight, validate_parameter(model, "fit_intercept"))
    check_features(
        model, X if hasattr(X, "columns") else np.empty((0, data.matrix.shape.n_features))
    )
    if data.matrix.shape.n_targets != len(coef):
        raise ValueError(
            f"y has {data.matrix.shape.n_targets} targets, but the model has {len(coef)}."
        )
    half_life = get_half_life(model)
    matrix = forget_old_rows(data.matrix, half_life).center(EXACT_GRAM)
    matrix.check_total_weight()
    config = build_solver_config(model, data.features, X)
    statistics = config.measure_columns(matrix).statistics
    is_search = hasattr(model, "alpha_")
    alphas = (
        np.resize(to_host(model.alpha_), len(coef))
        if is_search
        else validate_alphas(model, len(coef))
    )
    factors = config.get_penalty_factor(statistics)
    factors = np.ones(coef.shape[1]) if factors is None else factors
    penalty = Penalty(alphas * config.get_alpha_scale(statistics.total_weight), factors)
    decay_sums = sum_decay_factors(matrix, statistics.n_samples, half_life)
    n_observations = count_observations(statistics.total_weight, decay_sums, weight_type)
    matrix = center_exactly(matrix, penalty)
    posterior = compute_posterior(matrix, penalty, n_observations)
    _check_training_rows(model, matrix, posterior, penalty, config.tol)
    _warn_if_inexact(model, posterior)
    return matrix, posterior


def get_half_life(model: Any) -> float | None:
    return validate_parameter(model, "half_life") if hasattr(model, "half_life") else None


def _get_solved_model(model: Any) -> Any:
    model = model._solve_deferred()
    check_is_fitted(model, "coef_")
    if model.positive:
        raise ValueError("Standard errors are not defined with positive=True.")
    return model


def _compute_stream_posterior(stream: GramStream, weight_type: str) -> Posterior | None:
    """Return None after a plain fit, whose statistics are exact only at some sizes."""
    if (statistics := stream.statistics) is None or stream.alphas is None:
        return None
    matrix, factors = StatisticsMatrix(statistics, stream.fit_intercept), stream.penalty_factor
    matrix.check_total_weight()
    penalty = Penalty(stream.alphas, np.ones(statistics.n_features) if factors is None else factors)
    n_observations = count_observations(statistics.total_weight, stream.decay_sums, weight_type)
    return compute_posterior(matrix, penalty, n_observations)


def _check_training_rows(
    model: Any, matrix: DesignMatrix, posterior: Posterior, penalty: Penalty, tol: float
) -> None:
    """Raise unless the model minimizes the objective on these rows, as closely as it was fitted."""
    statistics, fitted = matrix.statistics, np.atleast_2d(to_host(model.coef_))
    coef, d = fitted.astype(np.float64), fitted.shape[1]
    excess = measure_excess(matrix, posterior, penalty, coef, to_host(model.intercept_))
    # The norm of the error in the predictions that rounding the model, and `tol`, can explain.
    terms = np.abs(coef) @ statistics.column_norms[:d] + statistics.column_norms[d:]
    errors = np.finfo(np.result_type(fitted, np.float32)).eps * terms
    errors += max(tol, DEFAULT_TOLERANCE) * np.sqrt(statistics.sum_squares[d:])
    limits = (ERROR_MARGIN * errors) ** 2
    if getattr(model, "solver_", None) in INEXACT_SOLVERS:
        minimum = statistics.sum_squares[d:] - np.vecdot(posterior.coef, statistics.cross_products)
        limits += MAX_NUMERIC_RATE_GAP * minimum
    if not ((excess <= limits).all() and _has_same_sums(model, statistics)):
        raise ValueError(
            "X, y and sample_weight are not the rows of the fit: their sums differ, or the "
            "gradient of the objective is not zero on them. Pass the same rows and weights, and "
            "keep the model's parameters. Other causes are early_stopping, a fit that has not "
            "converged, and a step whose fit_transform differs from transform, as TargetEncoder's."
        )


def _has_same_sums(model: Any, statistics: SufficientStatistics) -> bool:
    """Compare the sums that the model keeps. Repeated rows, for one, have no gradient."""
    if (stream := vars(model).get("_stream")) is None:
        return True
    kept, targets = stream.get_column_sums(), slice(-len(statistics.cross_products), None)
    if not np.isclose(kept.total_weight, statistics.total_weight, SUM_TOLERANCE, 0):
        return False
    if not len(kept.sum_squares) or model.solver_ in INEXACT_SOLVERS:  # those may be estimates
        return True
    rounding = SUM_TOLERANCE**2 * statistics.column_norms[targets] ** 2
    return np.allclose(
        kept.sum_squares[targets], statistics.sum_squares[targets], SUM_TOLERANCE, rounding
    )


def _warn_if_inexact(model: Any, posterior: Posterior) -> None:
    if getattr(model, "solver_", None) in INEXACT_SOLVERS:
        limits = MAX_STANDARDIZED_ERROR * np.sqrt(posterior.compute_coef_variances()[:, 1:])
        if ((np.abs(to_host(model.coef_) - posterior.coef) > limits) & (limits > 0)).any():
            warn_at_caller(
                f"coef_ is more than {MAX_STANDARDIZED_ERROR} standard errors from the exact "
                'solution, which the intervals assume. Use solver="direct".'
            )
