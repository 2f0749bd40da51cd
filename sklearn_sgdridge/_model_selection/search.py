"""The search for alpha: score a grid, adapt it if it was not given, and fit the best."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._data import EXACT_GRAM, DesignMatrix, MatrixShape
from .._linalg import factorize_pivoted, scatter_columns
from .._solvers import SolverConfig, SolverResult, check_solver_supported, is_qr_feasible
from .._types import Array
from .calibration import fit_temperature
from .grid import N_DEFAULT_ALPHAS, propose_alphas
from .k_fold.fold_data import FoldData
from .k_fold.splits import Split
from .k_fold.validation import KFoldValidation
from .leave_one_out.validation import LeaveOneOut
from .path import RidgePath, select_path_method
from .scoring import Evaluator, ScoringOptions

# The largest eigendecomposition that leave-one-out takes on: about ten seconds on two cores.
MAX_LEAVE_ONE_OUT_SIZE = 4096
# The largest path of coefficients that is kept by default: 32 MiB.
MAX_DEFAULT_PATH_VALUES = 2**22
# An eigenvalue above this fraction of the largest one is not rounding error.
MIN_EIGENVALUE_RATIO = 1e-6
# A sketch tests for a rank of at least MIN_RANK_TEST_VALUES / n_features, which takes milliseconds.
MIN_RANK_TEST_VALUES = 2**17
# Eigenvalues of a sketch's Gram matrix below this fraction of the largest may be rounding errors.
SKETCH_RANK_TOLERANCE = 1e-10


class SearchOptions(NamedTuple):
    alphas: Array | int  # a grid, or the size of the first one
    splits: list[Split] | None  # None means exact leave-one-out
    scoring: ScoringOptions
    keep_predictions: bool
    keep_path: bool | None  # None means where it is small
    reweight: Callable[[Array], Array] | None  # see `FoldData`
    calibrate: bool = False  # whether to fit a temperature, to targets that code classes


class SearchResult(NamedTuple):
    """T is 1, or k with an alpha for each target."""

    alphas: Array  # (A,)
    fold_scores: Array  # (n_folds, A, T)
    best_indices: Array  # (T,)
    model: SolverResult  # the coefficients for those, and the last solve on all rows
    worst: SolverResult  # of all solves, the farthest from `tol`
    feature_std: Array  # (d,)
    coef_path: Array | None  # (A, k, d)
    predictions: Array | None  # (A, k, n), out of fold
    path_reveals_rows: bool
    temperature: float | None


def supports_leave_one_out(shape: MatrixShape, config: SolverConfig) -> bool:
    """Return whether one decomposition is affordable, and gives each row's exact residual."""
    n, d = shape.n_samples, shape.n_features
    is_wide_feasible = n <= MAX_LEAVE_ONE_OUT_SIZE and (shape.is_local or is_qr_feasible(n, d))
    return not config.positive and (d <= MAX_LEAVE_ONE_OUT_SIZE or is_wide_feasible)


def search_alphas(
    matrix: DesignMatrix, config: SolverConfig, options: SearchOptions
) -> SearchResult:
    """`matrix` needs its row offsets, unless leave-one-out is scored by squared errors alone."""
    check_solver_supported(matrix.shape, config)
    n_features, n_targets = matrix.shape.n_features, matrix.shape.n_targets
    matrix, columns = matrix.drop_empty_columns() or (matrix, None)
    if columns is not None and config.penalty_factor is not None:
        config = config._replace(penalty_factor=config.penalty_factor[columns])

    def restore_columns(values: Array) -> Array:
        return values if columns is None else scatter_columns(values, columns, n_features)

    validation = _prepare_validation(matrix, config, options)
    score: Callable[[Array], Array] = Evaluator(validation, options.scoring, restore_columns).score
    score = _print_scores(score) if config.verbose else score
    if isinstance(options.alphas, int):
        alphas, fold_scores = _adapt_grid(score, validation.get_alpha_range, options.alphas)
        alphas, fold_scores = _drop_inaccurate_alphas(validation.path, alphas, fold_scores)
    else:
        alphas, fold_scores = options.alphas, _check_scores(score(options.alphas))
    best_indices = np.nanargmax(fold_scores.mean(axis=0), axis=0)
    predictions = validation.predict(alphas) if options.keep_predictions else None
    temperature = _calibrate(validation, alphas[best_indices]) if options.calibrate else None
    path, fold_results = validation.path, validation.results
    del validation, score  # frees the folds
    is_small = len(alphas) * n_targets * n_features <= MAX_DEFAULT_PATH_VALUES
    coef_path = None
    if is_small if options.keep_path is None else options.keep_path:
        coef_path = path.solve(alphas)
        coef = coef_path[best_indices, np.arange(n_targets)]
    else:
        coef = path.solve_targets(np.resize(alphas[best_indices], n_targets))
    statistics, model = path.matrix.statistics, path.results[-1]
    model.coef, model.intercept = restore_columns(coef), statistics.compute_intercept(coef)
    worst = max(
        [*fold_results, *path.results], key=lambda r: (not r.has_converged(config.tol), r.error)
    )
    std = restore_columns(
        np.sqrt(statistics.sum_squares[: coef.shape[1]] / statistics.total_weight)
    )
    reveals_rows = coef_path is not None and _has_small_row_space(path, len(alphas))
    coef_path = None if coef_path is None else restore_columns(coef_path)
    return SearchResult(
        alphas,
        fold_scores,
        best_indices,
        model,
        worst,
        std,
        coef_path,
        predictions,
        reveals_rows,
        temperature,
    )


def _calibrate(validation: LeaveOneOut | KFoldValidation, alpha: Array) -> float | None:
    """Return the temperature at `alpha` (1,), or None if no test row has a weight."""
    sample, predictions = validation.predict_sample(alpha)
    return fit_temperature(sample, predictions) if len(sample.rows) else None


def _has_small_row_space(path: RidgePath, n_alphas: int) -> bool:
    """Return whether the rows may span so few directions that their span can identify them.

    Every solution lies in that span. It is small on wide data, and where few rows are repeated.
    """
    statistics = path.matrix.statistics
    n_features = statistics.n_features
    if statistics.n_samples <= n_features:
        return True
    # A lower bound on the rank avoids a factorization, and a transfer of a device's Gram matrix.
    if "spectrum" in vars(path) and not path.spectrum.shift:
        values = path.spectrum.eigen.values
        values = values[np.isfinite(values)]
        if (
            2 * np.count_nonzero(values > MIN_EIGENVALUE_RATIO * values.max(initial=0))
            >= n_features
        ):
            return False
    gram = statistics.gram
    if statistics.factor is not None:
        gram = statistics.factor[:, :n_features].T @ statistics.factor[:, :n_features]
    norms = np.sqrt(statistics.sum_squares[:n_features])
    min_rank = (int(np.count_nonzero(norms)) + 1) // 2
    if gram is not None:
        return len(factorize_pivoted(np.asarray(gram), statistics.cross_products[:1]).X) < min_rank
    # A sketch's rank is a lower bound too. The path cannot span more directions than its size.
    path_size = n_alphas * path.matrix.shape.n_targets
    min_rank = min(min_rank, max(2 * path_size, MIN_RANK_TEST_VALUES // n_features))
    sketch = np.asarray(path.matrix.compute_sketch(2 * min_rank + 1, seed=0))
    sketch = sketch[:, norms > 0] / norms[norms > 0]
    rank = np.linalg.matrix_rank(sketch @ sketch.T, hermitian=True, rtol=SKETCH_RANK_TOLERANCE)
    return bool(rank < min_rank)


def _prepare_validation(
    matrix: DesignMatrix, config: SolverConfig, options: SearchOptions
) -> LeaveOneOut | KFoldValidation:
    """Make the first pass over the rows."""
    alphas, verbose, config = options.alphas, bool(config.verbose), config._replace(verbose=0)
    min_alpha = 0.0 if isinstance(alphas, int) else float(alphas.min())
    n, d = matrix.shape.n_samples, matrix.shape.n_features
    is_tall = d <= n or not (matrix.shape.is_local or d > MAX_LEAVE_ONE_OUT_SIZE)
    if options.splits is not None:
        n_alphas = max(alphas, N_DEFAULT_ALPHAS) if isinstance(alphas, int) else len(alphas)
        method = select_path_method(matrix.shape, config, n_alphas)
        needs_products = is_tall and method != "iterative"
        data = FoldData(matrix, options.splits, needs_products, options.reweight, config)
        data.matrix.check_total_weight()
        path = RidgePath(data.get_training_matrix(), config, method, min_alpha)
        return KFoldValidation(path, data, options.splits, verbose)
    matrix = matrix.center(EXACT_GRAM if is_tall else None)
    matrix.check_total_weight()
    if matrix.statistics.n_samples < 2:
        raise ValueError("Cross-validation needs 2 rows of nonzero weight, but got 1 sample.")
    method = "spectrum" if config.solver in ("auto", "direct") else "iterative"
    return LeaveOneOut(RidgePath(matrix, config, method, min_alpha))


def _adapt_grid(
    score: Callable[[Array], Array], get_range: Callable[[], tuple[float, float]], n_alphas: int
) -> tuple[Array, Array]:
    """Return ascending alphas and their fold scores, from a logarithmic grid of `n_alphas`."""
    alphas = np.unique(np.geomspace(*get_range(), n_alphas))
    fold_scores = _check_scores(score(alphas))
    while len(new := propose_alphas(alphas, fold_scores.mean(axis=0), get_range())):
        order = np.argsort(alphas := np.concatenate([alphas, new]))
        alphas, fold_scores = alphas[order], np.hstack([fold_scores, score(new)])[:, order]
    return alphas, fold_scores


def _drop_inaccurate_alphas(
    path: RidgePath, alphas: Array, fold_scores: Array
) -> tuple[Array, Array]:
    """Drop the alphas below the best that are too small for float64, rather than warn of them."""
    first_best = np.nanargmax(fold_scores.mean(axis=0), axis=0).min()
    first = min(first_best, path.is_in_spectrum(alphas).argmax())
    return alphas[first:], fold_scores[:, first:]


def _check_scores(fold_scores: Array) -> Array:
    if np.isnan(fold_scores.mean(axis=0)).all(axis=0).any():
        raise ValueError("scoring gave NaN for every alpha, so none can be chosen.")
    return fold_scores


def _print_scores(score: Callable[[Array], Array]) -> Callable[[Array], Array]:
    def score_and_print(alphas: Array) -> Array:
        fold_scores = score(alphas)
        for alpha, value in zip(alphas, fold_scores.mean(axis=(0, 2)), strict=True):
            print(f"alpha {alpha:<12.6g} score {value:.6g}", flush=True)
        return fold_scores

    return score_and_print
