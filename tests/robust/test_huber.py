"""SGDRidgeHuber against HuberRegressor, and against a high-precision reference."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import HuberRegressor
from sklearn.utils.estimator_checks import parametrize_with_checks

from sklearn_sgdridge import SGDRidgeHuber

from ..reference import compute_relative_error, make_regression_data
from .reference import solve_huber_reference


def make_outlier_data(n_samples=200, n_features=5, seed=0):
    X, y = make_regression_data(n_samples, n_features, seed=seed)
    y[::10] += 30
    return X, y


def assert_minimal(model, X, y, weights=None, factors=1.0):
    options = model.alpha * factors, model.epsilon, weights, model.fit_intercept
    coef, intercept, scale = solve_huber_reference(X, y, *options)
    assert compute_relative_error(X, model.coef_, coef) < 1e-6
    assert_allclose(model.predict(X), X @ coef + intercept, atol=1e-5 * np.std(X @ coef))
    assert_allclose(model.scale_, scale, 1e-5, 1e-7 * np.std(X @ coef))


@parametrize_with_checks([SGDRidgeHuber()])
def test_estimator_checks(estimator, check):
    check(estimator)


@given(
    alpha=st.sampled_from([1e-4, 1.0, 30.0]),
    epsilon=st.floats(1.2, 3),
    flags=st.tuples(*[st.booleans()] * 3),
    seed=st.integers(0, 1000),
)
def test_matches_huber_regressor(alpha, epsilon, flags, seed):
    (fit_intercept, is_sparse, is_weighted), (X, y) = flags, make_outlier_data(seed=seed)
    weights = np.random.default_rng(seed).integers(4, size=len(y)) if is_weighted else None
    params = {"alpha": alpha, "epsilon": epsilon, "fit_intercept": fit_intercept}
    model = SGDRidgeHuber(**params).fit(sp.csr_array(X) if is_sparse else X, y, weights)
    peer = HuberRegressor(**params, max_iter=1000).fit(X, y, weights)
    assert compute_relative_error(X, model.coef_, peer.coef_) < 1e-3
    assert_allclose(model.scale_, peer.scale_, 1e-2)
    assert_minimal(model, X, y, weights)


@pytest.mark.parametrize("solver", ["auto", "cg"])
@pytest.mark.parametrize("shape", [(200, 5), (60, 30), (30, 80), (12, 2)])
@pytest.mark.parametrize("kind", ["1e9", "mostly exact", "exact", "absolute", "raw", "zeros"])
def test_hard_problems_reach_the_minimizer(kind, shape, solver):
    X, y = make_outlier_data(*shape)
    if kind == "1e9":
        y[::10] = 1e9
    elif "exact" in kind:
        y = X @ np.linspace(-1, 2, shape[1]) + 2
        y[::10] += 50 * (kind == "mostly exact")
    elif kind == "raw":
        X, y = X * np.geomspace(1e-3, 1e4, shape[1]), 1e3 * y + 1e5
        X[:, 0] = 1.7e9 + 1e8 * X[:, 0]
    elif kind == "zeros":
        y[::2] = 0
    model = SGDRidgeHuber(epsilon=1 if kind == "absolute" else 1.35, solver=solver, random_state=0)
    assert_minimal(model.fit(X, y), X, y)


def test_levels_whose_rows_are_all_outliers_are_set_by_the_penalty():
    rng = np.random.default_rng(0)
    X = sp.csr_array(np.hstack([np.eye(k)[rng.zipf(1.3, 200) % k] for k in (100, 5)]))
    y = rng.normal(size=200)
    assert_minimal(SGDRidgeHuber(solver="cg", random_state=0).fit(X, y), X, y)


@pytest.mark.parametrize("n_outliers", [0, 3])
def test_constant_target(n_outliers):
    X, y = make_outlier_data(50, 3)[0], np.full(50, 7.0)
    y[:n_outliers] = 100
    model = SGDRidgeHuber().fit(X, y)
    assert_allclose(model.predict(X), 7, atol=1e-5)
    assert model.scale_ < 1e-5


@pytest.mark.parametrize("solver", ["direct", "cg", "svrg", "sdca"])
def test_named_solver_runs(solver):
    X, y = make_outlier_data(1000)
    model = SGDRidgeHuber(50.0, solver=solver, random_state=0).fit(X, y)
    assert model.solver_ == solver
    assert_minimal(model, X, y)


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_standardize_and_named_penalty_factors(fit_intercept):
    X, y = make_outlier_data()
    frame = pd.DataFrame(X := X * [1e-3, 1, 1e3, 10, 1], columns=list("abcde"))
    model = SGDRidgeHuber(20.0, standardize=True, penalty_factor={"b": 0, "c": 3})
    model.set_params(fit_intercept=fit_intercept).fit(frame, y)
    assert_minimal(model, frame, y, factors=X.var(axis=0) * [1, 0, 3, 1, 1])


def test_warm_start_takes_fewer_iterations():
    X, y = make_outlier_data()
    model = SGDRidgeHuber(warm_start=True).fit(X, y)
    n_iter = model.n_iter_
    assert model.fit(X, y).n_iter_ < n_iter
    assert_minimal(model.set_params(alpha=10.0).fit(X, y), X, y)
    assert_minimal(model.fit(X, -1e6 * y), X, -1e6 * y)


def test_warns_at_max_iter():
    with pytest.warns(ConvergenceWarning, match="did not reach tol=1e-06: after n_iter_=2"):
        assert SGDRidgeHuber(max_iter=2).fit(*make_outlier_data()).n_iter_ == 2


def test_saved_size_does_not_depend_on_the_rows():
    sizes = [len(pickle.dumps(SGDRidgeHuber().fit(*make_outlier_data(n)))) for n in (50, 5000)]
    assert sizes[0] == sizes[1]


@pytest.mark.parametrize(
    ("params", "convert", "message"),
    [
        ({"solver": "sgd"}, None, "'solver' parameter"),
        ({"epsilon": 0.9}, None, "at least 1"),
        ({"alpha": [1, 2]}, None, "'alpha' parameter"),
        ({"warm_start": "yes"}, None, "'warm_start' parameter"),
        ({}, lambda X, y: (X, np.column_stack([y, y])), "1d array"),
        ({}, lambda X, y: (X, np.where(y > 0, y, np.nan)), "y contains NaN"),
        ({}, lambda X, y: (X, y, 0 * y), "zero for every row"),
        ({}, lambda X, y: (pytest.importorskip("dask.array").from_array(X), y), "in memory"),
    ],
)
def test_bad_input_leaves_the_model(params, convert, message):
    data = make_outlier_data()
    model = SGDRidgeHuber().fit(*data)
    coef = model.coef_.copy()
    with pytest.raises(ValueError, match=message):
        model.set_params(**params).fit(*convert(*data) if convert else data)
    assert_array_equal(model.coef_, coef)


def test_outliers_do_not_set_the_least_scale_where_most_targets_are_equal():
    X, y = np.zeros((300, 1)), np.zeros(300)
    X[:10], y[:10], y[20:40] = 1, 2, 1e9
    model = SGDRidgeHuber().fit(X, y)
    assert_allclose([*model.coef_, model.intercept_, model.scale_], [2, 0, 0], atol=1e-6)


def test_outliers_of_little_weight_can_be_the_majority():
    (X, y), weights = make_outlier_data(300), np.ones(300)
    y[:200], weights[:200] = 1e9, 1e-6
    assert_minimal(SGDRidgeHuber().fit(X, y, weights), X, y, weights)


@pytest.mark.parametrize(("params", "factor"), [({"tol": 0}, 1), ({"alpha": 1e9}, 1), ({}, 0)])
def test_ends_soon_at_zero_tol_and_near_a_constant_model(params, factor):
    X, y = make_outlier_data()
    assert SGDRidgeHuber(**params).fit(factor * X, y).n_iter_ < 20


def test_solver_that_runs_out_of_epochs_is_named():
    with pytest.warns(ConvergenceWarning, match='Use solver="auto"'):
        SGDRidgeHuber(1e-9, solver="sdca", random_state=0).fit(*make_outlier_data(50))


def test_one_tiny_target_does_not_prolong_the_fit():
    X, y = make_outlier_data()[0], np.zeros(200)
    y[:10], y[10] = 100, 1e-150
    assert SGDRidgeHuber().fit(X, y).n_iter_ < 100
