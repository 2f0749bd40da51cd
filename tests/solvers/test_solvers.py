"""Accuracy of each solver on each input layout, warm starts, and minibatch steps."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_limits

from sklearn_sgdridge import SGDRidge

from ..reference import (
    assert_optimal,
    compute_relative_error,
    make_regression_data,
    solve_reference,
)
from .problems import make_text_data

TOLERANCES = {"direct": 1e-6, "cg": 1e-5, "svrg": 1e-5, "sdca": 1e-5, "sgd": 5e-3}
MIN_PARALLEL_SIZE = 2**19  # X.size from which compiled kernels run on two threads
LAYOUTS = {"C": np.ascontiguousarray, "F": np.asfortranarray, "CSR": sp.csr_array}
parametrize_solver = pytest.mark.parametrize("solver", TOLERANCES)
parametrize_layout = pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
parametrize_dtype = pytest.mark.parametrize("dtype", [np.float64, np.float32])
parametrize_shape = pytest.mark.parametrize("shape", [(301, 11), (25, 70)], ids=["tall", "wide"])


def get_tolerance(model, X):
    is_slow = model.solver_ == "sgd" and X.shape[1] > X.shape[0]
    return 5e-2 if is_slow else TOLERANCES[model.solver_]


@parametrize_solver
@parametrize_layout
@parametrize_dtype
@parametrize_shape
@pytest.mark.parametrize(
    ("n_targets", "weighted", "params"),
    [
        pytest.param(None, False, {}, id="plain"),
        pytest.param(None, True, {"fit_intercept": False}, id="weights, no intercept"),
        pytest.param(3, False, {}, id="targets"),
        pytest.param(3, True, {"alpha": [6, 20, 6], "scale_alpha": False}, id="alpha per target"),
    ],
)
def test_solver_converges_to_optimum(n_targets, weighted, params, shape, dtype, layout, solver):
    X, y = (values.astype(dtype) for values in make_regression_data(*shape, n_targets, density=0.6))
    weights = np.arange(len(X)) % 4 / 2 if weighted else None
    model = SGDRidge(100, solver=solver, random_state=0).set_params(**params)
    assert model.fit(layout(X), y, weights).solver_ == solver
    assert_optimal(model, X, y, weights, get_tolerance(model, X))


@parametrize_solver
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize(
    ("shape", "n_targets", "dtype", "n_threads"),
    [
        ((30_011, 19), None, np.float64, 1),
        pytest.param((30_011, 19), 2, np.float32, 2, marks=pytest.mark.exhaustive),
        ((7_507, 71), 2, np.float64, 2),
    ],
    ids=str,
)
def test_compiled_dense_path(shape, n_targets, dtype, n_threads, order, solver):
    X, y = make_regression_data(*shape, n_targets)
    assert X.size >= MIN_PARALLEL_SIZE
    X, weights = (
        np.asarray(X + 100, dtype, order=order),
        np.arange(len(X)) % 4 if n_targets else None,
    )
    with threadpool_limits(n_threads):
        model = SGDRidge(1000, solver=solver, random_state=0).fit(X, y, weights)
        assert_allclose(model.predict(X), X @ model.coef_.T + model.intercept_, atol=2e-3)
    assert_optimal(model, X, y, weights, get_tolerance(model, X))


@pytest.mark.parametrize("solver", ["direct", "cg", "svrg", "sdca"])
@pytest.mark.parametrize("order", ["C", "F"])
def test_compiled_dense_path_on_wide_data(order, solver):
    X, y = make_regression_data(131, 4099)
    assert X.size >= MIN_PARALLEL_SIZE
    with threadpool_limits(2):
        model = SGDRidge(solver=solver, random_state=0).fit(np.asarray(X, order=order), y)
    basis = np.linalg.qr(X.T)[0]  # the solution lies in the row space
    assert compute_relative_error(X, model.coef_, basis @ solve_reference(X @ basis, y)[0]) < 1e-5


@pytest.mark.parametrize("solver", ["direct", "cg", "svrg"])
@parametrize_layout
def test_many_targets(layout, solver):
    X, y = make_regression_data(9000, 30, n_targets=17)
    model = SGDRidge(solver=solver, random_state=0).fit(layout(X), y)
    assert compute_relative_error(X, model.coef_, solve_reference(X, y)[0]) < 1e-5


@pytest.mark.parametrize("solver", ["direct", "cg", "svrg", "sdca"])
@parametrize_layout
@parametrize_shape
def test_warm_start_at_the_optimum_takes_at_most_two_epochs(shape, layout, solver):
    X, y = make_regression_data(*shape, n_targets=2, density=0.6)
    model = SGDRidge(10, solver=solver, warm_start=True, random_state=0).fit(layout(X), y)
    assert model.fit(layout(X), y).n_iter_ <= 2
    assert_optimal(model, X, y)


@parametrize_solver
@parametrize_shape
def test_warm_start_does_not_change_solution(shape, solver):
    model = SGDRidge(100, solver=solver, warm_start=True, random_state=0)
    for X, y in (
        make_regression_data(*shape),
        make_regression_data(*shape, seed=1),
        make_regression_data(50, 3, n_targets=2),
    ):
        assert_optimal(model.fit(X, y), X, y, rtol=get_tolerance(model, X))


def test_warm_start_continues_plain_sgd():
    X, y = make_regression_data(100, 4)
    params = {"learning_rate": 1e-3, "shuffle": False, "tol": 0, "random_state": 0}
    resumed = SGDRidge(max_iter=3, warm_start=True, **params).fit(X, y).fit(X, y)
    assert_allclose(resumed.predict(X), SGDRidge(max_iter=6, **params).fit(X, y).predict(X))


@parametrize_solver
@parametrize_shape
def test_history_ends_at_training_mse(shape, solver):
    X, y = make_regression_data(*shape)
    model = SGDRidge(100, solver=solver, random_state=0).fit(X, y)
    mse = np.mean((model.predict(X) - y) ** 2)
    assert model.history_["mse"][-1] == pytest.approx(mse, rel=1e-3)
    assert solver == "sgd" or model.history_["error"][-1] <= 1e-6


@pytest.mark.parametrize(("n_samples", "fit_intercept"), [(3, False), (4, False), (4, True)])
def test_sdca_with_linearly_dependent_updates(n_samples, fit_intercept):
    model = SGDRidge(0.3, fit_intercept=fit_intercept, solver="sdca", random_state=0)
    for X, y in (make_regression_data(n_samples, 1, seed=seed) for seed in range(5)):
        assert_optimal(model.fit(X, y), X, y)


def measure_minibatch_gain():
    """Return the error after one full-batch epoch divided by that after one minibatch epoch.

    The line search converges even along a wrong direction, so only the rate detects a defect.
    """
    X, y = make_regression_data(20_000, 10)
    expected_coef = solve_reference(X, y)[0]

    def compute_error(batch_size, seed):
        model = SGDRidge(batch_size=batch_size, max_iter=1, tol=0, random_state=seed)
        with pytest.warns(match="did not reach"):
            return compute_relative_error(X, model.fit(X, y).coef_, expected_coef)

    return np.median(
        [compute_error(len(X), seed) / compute_error(len(X) // 4, seed) for seed in range(7)]
    )


def test_minibatch_steps_gain_on_the_sketch():
    assert measure_minibatch_gain() > 2


def test_svrg_starts_with_minibatches_on_tall_data():
    X, y = make_regression_data(200_000, 10)
    model = SGDRidge(solver="svrg", random_state=0).fit(X, y)
    assert model.history_["batch_size"][0] == len(X) // 32
    assert 1 < model.n_iter_ <= 6
    assert_optimal(model, X, y)


@pytest.mark.parametrize("solver", ["auto", *TOLERANCES])
@pytest.mark.parametrize("n_samples", [150, 2000])
@pytest.mark.parametrize("factors", [None, np.resize([1, 3, 0.5], 2**15)], ids=["plain", "factors"])
def test_hashed_text_with_mostly_empty_columns(factors, n_samples, solver):
    X, y = make_text_data(n_samples, 2**15, nnz_per_row=10, vocabulary_size=300)
    nonempty_columns, weights = np.unique(X.indices), np.arange(n_samples) % 3
    model = SGDRidge(30, penalty_factor=factors, solver=solver, random_state=0).fit(X, y, weights)
    X_nonempty = X[:, nonempty_columns]
    coef, intercept = solve_reference(
        X_nonempty, y, 30, weights, None if factors is None else factors[nonempty_columns]
    )
    rtol = get_tolerance(model, X)
    assert compute_relative_error(X_nonempty, model.coef_[nonempty_columns], coef) < rtol
    assert model.intercept_ == pytest.approx(intercept, rel=rtol)
    assert_array_equal(np.delete(model.coef_, nonempty_columns), 0)
