"""A fit is within ten times `tol` of the optimum, or warns with an error estimate."""

import re
import warnings
from functools import cache

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning

from sklearn_sgdridge import SGDRidge

from ..reference import (
    compute_relative_error,
    make_regression_data,
    solve_high_precision,
    solve_reference,
)


def rotate_columns(rng, X):
    return X @ np.linalg.qr(rng.normal(size=(X.shape[1],) * 2))[0]


# Each transform makes standard normal columns ill-conditioned.
TRANSFORMS = {
    "decaying": lambda rng, X: rotate_columns(
        rng, X * np.logspace(0, -rng.uniform(1, 5), X.shape[1])
    ),
    "one small singular value": lambda rng, X: rotate_columns(rng, np.c_[X[:, 1:], 1e-4 * X[:, 0]]),
    "common factor": lambda rng, X: X + 10 ** rng.uniform(1, 4) * X[:, :1],
    "mixed units": lambda rng, X: (X + X[:, :1]) * 10 ** rng.uniform(-4, 4, X.shape[1]),
    "near duplicates": lambda rng, X: np.c_[X, X[:, :3] + 1e-4 * rng.normal(size=(len(X), 3))],
    "heavy tails": lambda rng, X: X * rng.standard_cauchy((len(X), 1)),
    "powers": lambda rng, X: (1 + rng.random((len(X), 1))) ** np.arange(1, 8),
    "skewed one-hot": lambda rng, X: np.hstack(
        [np.eye(size)[rng.zipf(1.4, len(X)) % size] for size in (X.shape[1], 4)]
    ),
}


@cache
def make_problem(transform, seed):
    rng = np.random.default_rng(seed)
    X = TRANSFORMS[transform](rng, rng.normal(size=[(300, 12), (40, 30), (15, 35)][seed % 3]))
    y = X @ (rng.normal(size=X.shape[1]) / (X.std(axis=0) + 1e-3)) + rng.normal(size=len(X))
    weights = 10 ** rng.uniform(-2, 2, len(X)) if seed % 4 == 0 else None
    alpha = 10 ** rng.uniform(-8, 2)
    return X, y, weights, alpha, solve_high_precision(X, y, alpha, weights)


def parse_reported_error(warning):
    return float(re.search(r"relative error is (\S+)\.", str(warning.message))[1])


@pytest.mark.parametrize("solver", ["auto", "cg", "svrg", "sdca"])
@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("seed", range(12))
def test_error_is_within_tol_or_reported(seed, transform, solver):
    X, y, weights, alpha, expected_coef = make_problem(transform, seed)
    for tol, layout in (1e-2, np.asarray), (1e-3, sp.csr_array), (1e-6, np.asarray):
        model = SGDRidge(alpha, solver=solver, tol=tol, random_state=seed)
        model.set_params(max_iter=60 if solver == "sdca" else None)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", ConvergenceWarning)
            model.fit(layout(X), y, weights)
        # Only "sdca" may fail to converge on these problems.
        assert solver == "sdca" or not caught, tol
        reported_error = parse_reported_error(caught[0]) if caught else tol
        error = compute_relative_error(X, model.coef_, expected_coef)
        assert min(error, 1) < 10 * reported_error, tol


@pytest.mark.parametrize("solver", ["auto", "direct", "cg", "svrg", "sdca"])
@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("shape", [(400, 20), (30, 90)], ids=["tall", "wide"])
@pytest.mark.parametrize("tol", [1e-15, 1e-300])
def test_tol_below_machine_precision_terminates_early(tol, shape, layout, solver):
    X, y = make_regression_data(*shape, density=0.5)
    model = SGDRidge(30, solver=solver, tol=tol, random_state=0).fit(layout(X), y)
    assert compute_relative_error(X, model.coef_, solve_reference(X, y, 30)[0]) < 1e-12
    assert model.n_iter_ < 100


@pytest.mark.parametrize("solver", ["direct", "cg", "svrg", "sdca"])
def test_zero_solution_converges(solver):
    X, y = make_regression_data(100, 5)
    coef, intercept = solve_reference(X, y, 0)
    model = SGDRidge(10, solver=solver, random_state=0).fit(X, y - X @ coef - intercept)
    assert_allclose(model.coef_, 0, atol=1e-12)


@pytest.mark.parametrize("solver", ["cg", "svrg", "sdca", "sgd"])
@pytest.mark.parametrize(("x_unit", "y_unit"), [(1, 2.0**-60), (2.0**40, 1), (2.0**-40, 2.0**60)])
def test_tol_is_scale_invariant(x_unit, y_unit, solver):
    X, y = make_regression_data(300, 20)
    unscaled, scaled = (
        SGDRidge(10 * x_scale**2, solver=solver, tol=1e-3, random_state=0).fit(
            X * x_scale, y * y_scale
        )
        for x_scale, y_scale in ((1, 1), (x_unit, y_unit))
    )
    assert scaled.n_iter_ == unscaled.n_iter_
    assert_allclose(scaled.coef_ * x_unit / y_unit, unscaled.coef_, rtol=1e-6)


def test_zero_tol_runs_all_of_max_iter_for_sgd():
    model = SGDRidge(100, solver="sgd", tol=0, max_iter=150, random_state=0)
    model.fit(*make_regression_data(100, 5))
    assert {model.n_iter_, *map(len, model.history_.values())} == {150}


@pytest.mark.parametrize("solver", ["cg", "svrg", "sdca"])
@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
def test_zero_tol_stops_at_machine_precision(layout, solver, capsys):
    X, y = make_regression_data(100, 5)
    model = SGDRidge(100, solver=solver, tol=0, max_iter=150, verbose=1, random_state=0)
    model.fit(layout(X), y)
    n_printed_epochs = capsys.readouterr().out.count("loss (MSE)")
    assert model.n_iter_ < 150
    assert {n_printed_epochs, *map(len, model.history_.values())} == {model.n_iter_}
    assert compute_relative_error(X, model.coef_, solve_reference(X, y, 100)[0]) < 1e-12


@pytest.mark.parametrize("solver", ["cg", "svrg", "sdca"])
def test_warning_reports_error_and_remedy(solver):
    X, y = make_regression_data(200, 40)
    model = SGDRidge(30, solver=solver, max_iter=4, random_state=0)
    pattern = rf'"{solver}" .* tol=1e-06: after 4 epochs .* Increase max_iter, .* solver="auto"'
    with pytest.warns(ConvergenceWarning, match=pattern) as caught:
        model.fit(X, y)
    (warning,) = caught
    error = compute_relative_error(X, model.coef_, solve_reference(X, y, 30)[0])
    assert error / 3 < parse_reported_error(warning) < 30 * error
    assert warning.filename == __file__


def test_warning_reports_precision_limit():
    rng = np.random.default_rng(0)
    X = rotate_columns(rng, rng.normal(size=(100, 4)) * [1, 1, 1, 1e-10])
    with pytest.warns(ConvergenceWarning, match="limited by float64 precision. Increase alpha"):
        SGDRidge(0, tol=1e-9).fit(X, rng.normal(size=100))


def test_unconverged_positive_fit_warns_and_is_feasible():
    X, y = make_regression_data(200, 40)
    model = SGDRidge(solver="svrg", positive=True, max_iter=3, random_state=0)
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model.fit(X, y)
    assert model.coef_.min() == 0


@pytest.mark.parametrize("solver", ["auto", "direct", "cg", "svrg"])
@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("degree", [6, 7, 8])
@pytest.mark.parametrize("first_year", [1900, 1990])
def test_year_powers_are_accurate_or_warn_with_safe_estimate(first_year, degree, layout, solver):
    rng = np.random.default_rng(0)
    year = rng.uniform(first_year, 2020, 300)
    X = year[:, None] ** np.arange(1, degree + 1)
    y = np.sin(year / 20) + rng.normal(0, 0.1, len(year))
    model = SGDRidge(0, solver=solver, random_state=0)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ConvergenceWarning)
        model.fit(layout(X), y)
    assert [warning.category for warning in caught] in ([], [ConvergenceWarning])
    if caught and "numerically dependent" in str(caught[0].message):
        assert np.isfinite(model.coef_).all()
    else:
        reported_error = parse_reported_error(caught[0]) if caught else model.tol
        error = compute_relative_error(X, model.coef_, solve_high_precision(X, y, 0))
        assert min(error, 1) < 10 * reported_error
