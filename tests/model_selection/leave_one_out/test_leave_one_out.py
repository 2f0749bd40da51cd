"""Exact leave-one-out against a refit without each row, and against RidgeCV."""

import pickle
from decimal import Decimal, localcontext

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Ridge, RidgeCV
from sklearn.metrics import make_scorer, mean_absolute_error, r2_score
from sklearn.model_selection import GridSearchCV, LeaveOneOut

from sklearn_sgdridge import SGDRidge, SGDRidgeCV

from ...memory import measure_peak_bytes
from ...reference import (
    assert_optimal,
    center_columns,
    compute_relative_error,
    solve_high_precision,
    to_dense,
)
from ...solvers.test_hard_inputs import CASES as HARD_INPUTS
from ..problems import make_problem, predict_out_of_fold, refit_reference

pytestmark = pytest.mark.filterwarnings("ignore:The best alpha")
ALPHAS = [3.0, 1e-3, 300.0]
SHAPES = {"tall": (24, 5), "square": (14, 13), "wide": (14, 30)}
parametrize_layout = pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])


def assert_matches_refits(model, X, y, weights=None, tol=1e-7):
    expected = predict_out_of_fold(model, X, y, weights)
    assert model.cv_scheme_ == "leave-one-out"
    assert_allclose(model.cv_results_, expected, rtol=tol, atol=tol * y.std(), strict=True)
    scores = [r2_score(y, each.T, sample_weight=weights) for each in expected.T]
    assert_allclose(model.scores_, scores, rtol=tol, atol=tol)
    weights = np.ones(len(y)) if weights is None else weights
    for alpha, coef in zip(model.alphas_, model.coef_path_, strict=True):
        expected_coef = refit_reference(model, alpha, to_dense(X), y, weights)[0]
        assert compute_relative_error(X, coef, expected_coef) < tol


@parametrize_layout
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("option", ["none", "scale_alpha", "fit_intercept", "factor", "free"])
def test_equals_refits(option, is_weighted, shape, layout):
    X, y, weights = make_problem(*SHAPES[shape], (2,) * is_weighted, density=0.7)
    options = {
        "scale_alpha": {"scale_alpha": False},
        "fit_intercept": {"fit_intercept": False},
        "factor": {"penalty_factor": 1 + np.arange(X.shape[1])},
        "free": {"penalty_factor": np.arange(X.shape[1]) % 11 / 4},
    }.get(option, {})
    weights = weights if is_weighted else None
    model = SGDRidgeCV(ALPHAS, store_cv_results=True, **options).fit(layout(X), y, weights)
    assert_matches_refits(model, X, y, weights)
    assert model.solver_ == "direct"


@parametrize_layout
@pytest.mark.parametrize("alphas", [[0, 1e-12, 1e-6, 1], [0.1, 1]], ids=["vanishing", "moderate"])
@pytest.mark.parametrize(
    "case", ["singletons", "free singletons", "square", "wide", "repeated rows", "dependent"]
)
def test_leverages_of_one(case, alphas, layout):
    X, y, weights = make_problem(*SHAPES.get(case, (16, 30 if case == "repeated rows" else 4)))
    factors = None
    if case == "repeated rows":
        X[3:6] = X[8]
    elif case == "dependent":
        X = np.column_stack([X, np.eye(6)[np.minimum(np.arange(16), 5)], X[:, 0]])
    elif case.endswith("singletons"):
        X = np.column_stack([X, np.eye(16, 3, -2) * [1, 5, 0.2]])
        factors = [1, 0, 1, 1, 0, 1, 0] if case == "free singletons" else None
        alphas = [alpha for alpha in alphas if alpha or not factors]
    model = SGDRidgeCV(alphas, store_cv_results=True, penalty_factor=factors)
    model.fit(layout(X), y, weights)
    # The reference's SVD is inaccurate for a tiny penalty, which changes nothing beyond 1e-9.
    model.alphas_ = np.where(model.alphas_ < 1e-9, 0, model.alphas_)
    assert_matches_refits(model, X, y, weights, tol=1e-6)


def assert_matches_high_precision(X, y, weights, rows, **options):
    """Compare dense and sparse searches with refits in 200-digit arithmetic."""
    alphas, table = [1e-6, 1, 1e6], np.column_stack([X, y])
    models = [
        SGDRidgeCV(alphas, store_cv_results=True, **options).fit(layout(X), y, weights)
        for layout in (np.asarray, sp.csr_array)
    ]
    for index, alpha in enumerate(alphas):
        coef = solve_high_precision(X, y, alpha, weights, **options)
        errors = [np.linalg.norm(model.coef_path_[index] - coef) for model in models]
        assert max(errors) < 1e-6 * np.linalg.norm(coef)
        for row in rows:
            others = weights * (np.arange(len(y)) != row)
            coef = solve_high_precision(X, y, alpha, others, **options)
            values = (center_columns(table, others) if models[0].fit_intercept else table)[row]
            residuals = [y[row] - model.cv_results_[row, index] for model in models]
            atol = 1e-6 * y.std() + 1e-15 * abs(y[row])
            assert_allclose(residuals, values[-1] - values[:-1] @ coef, rtol=1e-6, atol=atol)


@pytest.mark.parametrize("case", [name for name in HARD_INPUTS if "positive" not in name])
def test_hard_inputs(case):
    rng = np.random.default_rng(7)
    X = rng.normal(size=(30, 5))
    y = X @ np.linspace(1, 2, 5) + 3 + 0.3 * rng.normal(size=30)
    params = {"X": X, "y": y, "sample_weight": np.ones(30)} | HARD_INPUTS[case](rng, X, y)
    X, y, weights = (np.float64(params.pop(name)) for name in ("X", "y", "sample_weight"))
    params.pop("alpha", None)
    assert_matches_high_precision(X, y, weights, [0, 17], **params)


@pytest.mark.parametrize("case", ["timestamps", "mixed units", "powers"])
def test_raw_columns_in_wide_data(case):
    X, y, weights = make_problem(10, 14, density=0.6)
    rng = np.random.default_rng(1)
    if case == "timestamps":
        X[:, :2] = 1.7e12 + rng.uniform(0, 3e10, (10, 1)) + rng.uniform(0, 1e5, (10, 2))
    else:
        X = (
            X * 10.0 ** np.arange(-5, 9)
            if case == "mixed units"
            else rng.random((10, 1)) ** np.arange(1, 15)
        )
    assert_matches_high_precision(X, y, weights, [0, 9])


def compute_exact_residuals(X, y, weights, alpha, fit_intercept):
    """Return the leave-one-out residuals, from the inverse kernel in 100-digit arithmetic."""
    to_decimal, row_count = np.vectorize(Decimal), len(y)
    with localcontext(prec=100):
        X, y = to_decimal(X), to_decimal(y)
        kernel = X @ X.T + np.diag(Decimal(alpha) / to_decimal(weights))
        if fit_intercept:
            kernel += Decimal("1e50")  # a constant column with a negligible penalty
        system = np.hstack([kernel, to_decimal(np.eye(row_count))])
        for index in range(row_count):
            pivot_row = system[index] / system[index, index]
            system -= np.outer(system[:, index], pivot_row)
            system[index] = pivot_row
        inverse = system[:, row_count:]
        return (inverse @ y / np.diag(inverse)).astype(np.float64)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("scale", [1e3, 1e6, 1e9])
@pytest.mark.parametrize("case", ["one row", "three rows", "weights"])
@pytest.mark.parametrize(
    ("shape", "density"), [((20, 40), 1), ((20, 400), 0.04), ((21, 19), 1), ((30, 6), 1)], ids=str
)
def test_outlying_rows_match_high_precision(shape, density, case, scale, fit_intercept):
    rng = np.random.default_rng(1)
    X = rng.normal(size=shape) * (rng.random(shape) < density)
    y, weights = X[:, :5].sum(axis=1) + rng.normal(size=len(X)), np.ones(len(X))
    if case == "weights":
        weights[[2, 5]] = scale
    else:
        X[[4] if case == "one row" else [0, 7, 9]] *= scale
    expected = np.column_stack(
        [compute_exact_residuals(X, y, weights, alpha, fit_intercept) for alpha in ALPHAS]
    )
    # An outlying row's loadings are of size 1 / scale, with an absolute error of a few eps.
    tolerance = 1e-7 + 1e-14 * scale
    for layout in (np.asarray, sp.csr_array):
        model = SGDRidgeCV(ALPHAS, fit_intercept=fit_intercept, store_cv_results=True)
        residuals = y[:, None] - model.fit(layout(X), y, weights).cv_results_
        assert_allclose(residuals, expected, rtol=tolerance, atol=tolerance * y.std())


@pytest.mark.parametrize("factors", [None, np.arange(14) % 11 / 4], ids=["uniform", "unpenalized"])
def test_outlying_row_with_weights_and_penalty_factors(factors):
    X, y, weights = make_problem(10, 14, density=0.6)
    X[np.argmax(weights)] *= 1e7
    assert_matches_high_precision(X, y, weights, range(len(y)), penalty_factor=factors)


@pytest.mark.parametrize("shape", [(40, 30), (20, 30)])
def test_columns_without_a_clear_rank(shape):
    rng = np.random.default_rng(0)
    X = rng.random((shape[0], 1)) ** np.arange(1, shape[1] + 1)
    y = np.sin(12 * X[:, 0]) + 0.1 * rng.normal(size=len(X))
    model = SGDRidgeCV([1e-7, 1e-3], store_cv_results=True).fit(X, y)
    assert_matches_refits(model, X, y, tol=1e-6)
    assert SGDRidgeCV().fit(X, y).best_score_ > 0.9


@pytest.mark.parametrize("per_target", [False, True])
@pytest.mark.parametrize("shape", [(300, 270), (140, 200)])
def test_many_targets_equal_ridge_cv(shape, per_target):
    X, Y, weights = make_problem(*shape, (70,))
    Y += np.random.default_rng(1).normal(size=Y.shape) * np.geomspace(1, 100, 70)
    options = {"alphas": np.geomspace(0.1, 1e4, 12), "alpha_per_target": per_target}
    scoring = "neg_mean_squared_error"
    model = SGDRidgeCV(scoring=scoring, store_coef_path=False, **options).fit(X, Y, weights + 0.1)
    expected = RidgeCV(**options).fit(X, Y, weights + 0.1)
    assert_array_equal(model.alpha_, expected.alpha_)
    assert_allclose(model.best_score_ * (weights + 0.1).mean(), expected.best_score_, rtol=1e-7)
    assert_allclose(model.coef_, expected.coef_, atol=1e-8)
    assert_allclose(SGDRidge(model.alpha_).fit(X, Y, weights + 0.1).coef_, model.coef_, atol=1e-5)


@pytest.mark.parametrize("shape", [(60, 8), (20, 50)])
@pytest.mark.parametrize("case", ["plain", "unpenalized", "timestamps"])
def test_fit_with_an_alpha_for_each_target(case, shape):
    X, Y, weights = make_problem(*shape, (40,))
    X[:, 1] = X[:, 1] * 1e7 + 1.7e9 if case == "timestamps" else X[:, 1]
    factors = np.arange(shape[1]) if case == "unpenalized" else None
    model = SGDRidge(np.geomspace(0.01, 1e3, 40), penalty_factor=factors).fit(X, Y, weights)
    assert_optimal(model, X, Y, weights, rtol=1e-6)
    assert_allclose(
        model.history_["mse"], np.average((Y - model.predict(X)) ** 2, 0, weights).mean(), rtol=1e-5
    )


@pytest.mark.parametrize("outlier_scale", [1, 8, 3000])
def test_tall_data_equals_ridge_cv(outlier_scale):
    X, Y, weights = make_problem(2200, 70, (2,))
    X[[5, 2000]] *= outlier_scale
    alphas = [0.1, 100, 1e5]
    ridge = RidgeCV(alphas, store_cv_results=True, gcv_mode="svd").fit(X, Y, weights + 0.1)
    model = SGDRidgeCV(alphas, scoring="neg_mean_squared_error").fit(X, Y, weights + 0.1)
    expected = ridge.cv_results_.mean(axis=(0, 1)) / (weights + 0.1).mean()
    assert_allclose(-model.scores_, expected, rtol=1e-7)


@pytest.mark.parametrize("cv", [None, [(np.arange(6), [6, 7])]], ids=["leave-one-out", "split"])
def test_memory_does_not_grow_with_targets_times_alphas(cv):
    X, Y, _ = make_problem(8, 500, (600,))
    model = SGDRidgeCV(np.geomspace(1, 1e4, 80), cv=cv, alpha_per_target=True)
    path_bytes = 80 * 600 * 500 * 8
    assert measure_peak_bytes(lambda: model.fit(X, Y), warm_up=False) < path_bytes / 4


def compute_weighted_mae(model, X, y, sample_weight):
    return -mean_absolute_error(y, model.predict(X), sample_weight=sample_weight * (X["a"] > 0))


@pytest.mark.parametrize("per_target", [False, True])
@pytest.mark.parametrize("scoring", ["neg_mean_absolute_error", compute_weighted_mae])
def test_scorers_get_pooled_predictions(scoring, per_target):
    X, Y, weights = make_problem(20, 3, (2,))
    model = SGDRidgeCV(ALPHAS, scoring=scoring, alpha_per_target=per_target)
    model.fit(pd.DataFrame(X, columns=list("abc")), Y, weights)
    errors = np.abs(predict_out_of_fold(model, X, Y, weights) - Y[..., None])
    expected = -np.average(errors, 0, weights * (X[:, 0] > 0 if callable(scoring) else 1)).T
    assert_allclose(model.scores_, expected if per_target else expected.mean(axis=1))


@pytest.mark.parametrize(
    ("scoring", "error"),
    [
        (lambda model, X, y: model.coef_[0], AttributeError),
        (lambda model, X, y: model.score(X[:5], y[:5]), ValueError),
    ],
)
def test_scorer_that_needs_a_fitted_model_names_cv(scoring, error):
    with pytest.raises(error, match="Pass cv=5"):
        SGDRidgeCV(scoring=scoring).fit(*make_problem()[:2])


@pytest.mark.parametrize(
    ("scoring", "scheme"),
    [
        ("neg_mean_squared_error", "leave-one-out"),
        ("neg_mean_absolute_error", "leave-one-out"),
        (make_scorer(mean_absolute_error, greater_is_better=False), "leave-one-out"),
        (lambda model, X, y: -abs(X @ model.coef_ + model.intercept_ - y).sum(), "explicit"),
    ],
)
def test_splitter_matches_grid_search_on_means_over_rows(scoring, scheme):
    X, y, _ = make_problem(9, 3)
    options = {"cv": LeaveOneOut(), "scoring": scoring}
    model = SGDRidgeCV([0.1, 3], **options).fit(X, y)
    results = GridSearchCV(Ridge(), {"alpha": [0.1, 3]}, **options).fit(X, y).cv_results_
    assert_allclose(model.fold_scores_, [results["mean_test_score"]])
    assert model.cv_scheme_ == scheme


@pytest.mark.parametrize("positive", [False, True])
def test_splitter_pools_r2(positive):
    X, y, weights = make_problem(12, 3)
    model = SGDRidgeCV(ALPHAS, cv=LeaveOneOut(), positive=positive).fit(X, y, weights)
    predictions = predict_out_of_fold(model, X, y, weights)
    assert_allclose(model.scores_, [r2_score(y, p, sample_weight=weights) for p in predictions.T])


@pytest.mark.parametrize("cv", [None, LeaveOneOut()])
def test_saved_search_has_row_data_only_on_request(cv):
    X, y, _ = make_problem(5000)
    model = SGDRidgeCV(cv=cv, scoring="neg_mean_absolute_error").fit(X, y)
    assert len(pickle.dumps(model)) < len(y)
    assert_array_equal(pickle.loads(pickle.dumps(model)).scores_, model.scores_)
    loaded = pickle.loads(pickle.dumps(model.set_params(store_cv_results=True).fit(X, y)))
    assert loaded.cv_results_.shape == (5000, len(model.alphas_))
    assert_array_equal(loaded.fold_scores_, model.fold_scores_)


@pytest.mark.parametrize("solver", ["cg", "sdca"])
def test_named_solver_fits_the_final_model(solver):
    X, y, _ = make_problem(30, 4)
    model = SGDRidgeCV([3, 30], solver=solver, random_state=0, store_cv_results=True).fit(X, y)
    assert_matches_refits(model, X, y, tol=2e-6)
    assert model.solver_ == solver
