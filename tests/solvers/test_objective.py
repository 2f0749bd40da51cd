"""The objective: positive, penalty_factor, minimum-norm solutions, and degenerate data."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_sgdridge import SGDRidge

from ..reference import (
    assert_optimal,
    compute_relative_error,
    has_optimal_support,
    make_regression_data,
    solve_high_precision,
    solve_reference,
)

parametrize_layout = pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
parametrize_shape = pytest.mark.parametrize("shape", [(200, 12), (20, 60)], ids=["tall", "wide"])
parametrize_general_solver = pytest.mark.parametrize("solver", ["direct", "cg", "svrg"])
parametrize_solver = pytest.mark.parametrize("solver", ["direct", "cg", "svrg", "sdca", "sgd"])


def fit_model(X, y, weights=None, **params):
    return SGDRidge(random_state=0, **params).fit(X, y, weights)


def get_tolerance(solver):
    """Plain SGD has a noise floor, so its tolerance is looser."""
    return 1e-2 if solver == "sgd" else 1e-5


@parametrize_general_solver
def test_line_through_four_points(solver):
    model = fit_model([[0], [1], [2], [3]], [0, 1, 0, 3], alpha=0, solver=solver)
    assert_allclose([*model.coef_, model.intercept_], [0.8, -0.2])


@parametrize_general_solver
@parametrize_layout
@parametrize_shape
@pytest.mark.parametrize("decades", [0, 3])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_positive(fit_intercept, decades, shape, layout, solver):
    X, y = make_regression_data(*shape, n_targets=2, density=0.6)
    X, weights = X * np.logspace(-decades, decades, shape[1]), np.arange(shape[0]) % 3
    model = fit_model(
        layout(X), y, weights, positive=True, fit_intercept=fit_intercept, solver=solver
    )
    assert_optimal(model, X, y, weights)
    assert model.coef_.min() == 0


@parametrize_general_solver
@parametrize_layout
@pytest.mark.parametrize("alpha", [0, 1])
def test_positive_at_any_scale_of_columns(alpha, layout, solver):
    X, y = make_regression_data(200, 12)
    X = X * np.logspace(-20, 20, 12)
    model = fit_model(layout(X), y, alpha=alpha, positive=True, solver=solver)
    assert_optimal(model, X, y)
    support = model.coef_ > 0
    assert_allclose(model.coef_[support], solve_high_precision(X[:, support], y, alpha), rtol=1e-5)


@parametrize_general_solver
@pytest.mark.parametrize("alpha", [0, 1e-8])
@pytest.mark.parametrize("seed", range(8))
def test_positive_selects_minimum_norm_interpolant(seed, alpha, solver):
    rng = np.random.default_rng(seed)
    X, y = 1e3 * rng.normal(size=(8, 24)), rng.normal(size=8)
    coef = fit_model(X, y, alpha=alpha, positive=True, solver=solver).coef_
    assert has_optimal_support(X, y, alpha, coef)
    assert_allclose(coef[coef > 0], solve_high_precision(X[:, coef > 0], y, alpha), rtol=1e-5)


@parametrize_general_solver
def test_positive_with_only_negatively_correlated_columns(solver):
    X, y = make_regression_data(50, 3)
    X = -y[:, None] + 0.1 * X
    model = fit_model(X, y, positive=True, solver=solver)
    assert_array_equal(model.coef_, 0)
    assert model.intercept_ == pytest.approx(y.mean())


@parametrize_general_solver
@pytest.mark.parametrize("alpha", [0, 1e-10, 1])
def test_positive_splits_coefficient_between_duplicates(alpha, solver):
    X, _ = make_regression_data(50, 2)
    model = fit_model(X[:, [0, 0, 1]], X @ [4, -1], alpha=alpha, positive=True, solver=solver)
    half_coef = solve_reference(X[:, :1], X @ [4, -1], alpha / 2)[0][0] / 2
    assert_allclose(model.coef_, [half_coef, half_coef, 0], rtol=1e-5)


@parametrize_general_solver
@parametrize_layout
@parametrize_shape
@pytest.mark.parametrize("positive", [False, True])
def test_penalty_factor(positive, shape, layout, solver):
    X, y = make_regression_data(*shape, density=0.6)
    factors = np.resize([0, 1e-2, 1, 3, 30, 1e6], shape[1])
    model = fit_model(
        layout(X), y, alpha=5, penalty_factor=factors, positive=positive, solver=solver
    )
    assert_optimal(model, X, y)


@parametrize_solver
@parametrize_layout
def test_penalty_factor_equals_rescaled_columns(layout, solver):
    X, y = make_regression_data(200, 6, density=0.6)
    factors = np.array([0.25, 1, 4, 9, 1, 100])
    model = fit_model(layout(X), y, alpha=20, penalty_factor=factors, solver=solver)
    expected_coef = solve_reference(X / np.sqrt(factors), y, 20)[0] / np.sqrt(factors)
    assert compute_relative_error(X, model.coef_, expected_coef) < get_tolerance(solver)


@parametrize_general_solver
@parametrize_layout
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("alpha", [0, 1e-16, 1e-4])
@pytest.mark.parametrize(
    ("n_samples", "rank", "n_features"), [(40, 3, 9), (400, 5, 12), (15, 15, 40), (15, 4, 40)]
)
def test_rank_deficient_solution_has_minimum_norm(
    n_samples, rank, n_features, alpha, fit_intercept, layout, solver
):
    rng = np.random.default_rng(0)
    # Integers, so that the dependence survives rounding.
    X = 1e3 * rng.integers(-9, 10, (n_samples, rank)) @ rng.integers(-9, 10, (rank, n_features))
    y, params = rng.normal(size=n_samples), {"alpha": alpha, "fit_intercept": fit_intercept}
    model = fit_model(layout(X), y, solver=solver, **params)
    assert compute_relative_error(X, model.coef_, solve_high_precision(X, y, **params)) < 1e-5


@parametrize_general_solver
@parametrize_layout
def test_minimum_norm_on_many_rows(layout, solver):
    X, y = make_regression_data(20_000, 30)
    X = np.c_[X, X[:, :2] * 4, np.eye(5)[np.arange(len(X)) % 5]]
    assert_optimal(fit_model(layout(X), y, alpha=0, solver=solver), X, y)


@parametrize_general_solver
@pytest.mark.parametrize("alpha", [0, 1e-4])
def test_columns_that_differ_only_by_rounding_count_as_dependent(alpha, solver):
    rng = np.random.default_rng(0)
    Z, y = 1e3 * rng.normal(size=(40, 3)), rng.normal(size=40)
    basis = np.linalg.qr(rng.normal(size=(9, 3)))[0]
    model = fit_model(Z @ basis.T, y, alpha=alpha, solver=solver)
    assert_allclose(model.coef_, basis @ solve_high_precision(Z, y, alpha), rtol=1e-6)


@pytest.mark.parametrize("alpha", [0, 1e-6])
def test_minimum_norm_on_ten_thousand_skewed_one_hot_columns(alpha):
    rng, n_samples, category_counts = np.random.default_rng(0), 40_000, (9950, 50)
    blocks = []
    for count in category_counts:
        codes = rng.permutation(np.r_[:count, :count, rng.zipf(1.3, n_samples - 2 * count) % count])
        blocks.append(sp.csr_array((np.ones(n_samples), (np.arange(n_samples), codes))))
    X = sp.hstack(blocks, format="csr")
    # Each block is collinear with the intercept, so its minimum-norm coefficients sum to 0.
    expected_coef = np.concatenate(
        [w - w.mean() for w in map(rng.standard_normal, category_counts)]
    )
    model = fit_model(X, X @ expected_coef + 3, alpha=alpha)
    assert np.linalg.norm(model.coef_ - expected_coef) < 1e-5 * np.linalg.norm(expected_coef)
    assert model.intercept_ == pytest.approx(3, abs=1e-5)


@parametrize_general_solver
@parametrize_layout
@pytest.mark.parametrize("base", [1, 0.1])
@pytest.mark.parametrize("noise", [0, 1e3])
def test_quintic_polynomial_is_accurate_to_five_digits(noise, base, layout, solver):
    powers, expected_coef = np.arange(21.0)[:, None] ** np.arange(6), base ** np.arange(6.0)
    # The weights of a sixth difference are orthogonal to every quintic.
    residuals = noise * np.tile([1, -6, 15, -20, 15, -6, 1], 3)
    model = fit_model(
        layout(powers[:, 1:]), powers @ expected_coef + residuals, alpha=0, solver=solver
    )
    assert_allclose([model.intercept_, *model.coef_], expected_coef, rtol=1e-5)


@parametrize_general_solver
@parametrize_layout
@parametrize_shape
@pytest.mark.parametrize("alpha", [1e-16, 1e16])
def test_extreme_alphas(alpha, shape, layout, solver):
    X, y = make_regression_data(*shape, density=0.6)
    model = fit_model(layout(X), y, alpha=alpha, solver=solver)
    assert compute_relative_error(X, model.coef_, solve_high_precision(X, y, alpha)) < 1e-5


@parametrize_solver
@parametrize_layout
def test_one_row(layout, solver):
    X = layout(np.array([[3.0, 0, 4]]))
    model = fit_model(X, [13], solver=solver)
    assert_allclose([*model.coef_, model.intercept_], [0, 0, 0, 13], atol=1e-12)
    model = fit_model(X, [13], solver=solver, fit_intercept=False)
    assert_allclose(model.coef_, [1.5, 0, 2], rtol=get_tolerance(solver))


@parametrize_solver
@parametrize_layout
@pytest.mark.parametrize("constant", [0, 0.1, 1e8 + 0.1])
def test_constant_columns_and_targets(constant, layout, solver):
    X, y = make_regression_data(60, 3)
    X, weights = np.c_[X, np.full(60, constant)], np.linspace(0.1, 2, 60)
    model = fit_model(layout(X), y, weights, solver=solver)
    assert model.coef_[3] == 0
    assert_optimal(model, X, y, weights, rtol=get_tolerance(solver))
    model = fit_model(layout(X[:, 3:]), y, weights, solver=solver)
    assert_allclose([*model.coef_, model.intercept_], [0, np.average(y, weights=weights)])
    model = fit_model(layout(X), X[:, 3], weights, solver=solver)
    assert_allclose([*model.coef_, model.intercept_], [0, 0, 0, 0, constant], atol=1e-12)


@parametrize_solver
@parametrize_layout
@pytest.mark.parametrize("shape", [(60, 4), (21, 60), (9000, 30)], ids=str)
@pytest.mark.parametrize("fill_value", [1e9, -1.7e308])
def test_zero_weight_equals_dropped_row(fill_value, shape, layout, solver):
    X, y = make_regression_data(*shape)
    weights = np.arange(len(X)) % 3
    X[::3], y[::3], kept = fill_value, -fill_value, weights > 0
    model = fit_model(layout(X), y, weights, alpha=100, solver=solver)
    dropped = fit_model(layout(X[kept]), y[kept], weights[kept], alpha=100, solver=solver)
    assert_allclose(
        model.predict(X[kept]), dropped.predict(X[kept]), rtol=0, atol=1e-4 * y[kept].std()
    )
    assert compute_relative_error(X[kept], model.coef_, dropped.coef_) < 1e-5
