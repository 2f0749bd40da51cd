"""Solver selection, and that `solver_` names the method that ran."""

import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal, assert_array_less
from sklearn.exceptions import ConvergenceWarning

from sklearn_sgdridge import SGDRidge
from sklearn_sgdridge._data import MatrixShape, count_useful_threads
from sklearn_sgdridge._solvers import PlanRequest, select_plan
from sklearn_sgdridge.datasets import load_demo

from ...reference import assert_optimal, compute_relative_error, make_regression_data
from ..problems import make_text_data


def make_sparse_data(n_samples, n_features):
    X, y = make_regression_data(n_samples, n_features, density=0.2)
    return sp.csr_array(X), y


SMALL_PROBLEMS = {
    "demo": lambda: load_demo()[::2],
    "20 rows": lambda: make_regression_data(20, 3),
    "several targets": lambda: make_regression_data(300, 11, n_targets=3),
    "wide": lambda: make_regression_data(40, 120),
    "sparse": lambda: make_sparse_data(400, 30),
    "sparse and wide": lambda: make_sparse_data(60, 300),
}
LARGE_PROBLEMS = {
    "tall": lambda: make_regression_data(60_000, 150),
    "many columns": lambda: make_regression_data(15_000, 600),
    "square": lambda: make_regression_data(1200, 1000),
    "large and sparse": lambda: make_text_data(20_000, 4000, 5),
    "skewed columns": lambda: make_text_data(3000, 9000, 20, skew=4),
}
parametrize_small_problem = pytest.mark.parametrize(
    "make_data", SMALL_PROBLEMS.values(), ids=SMALL_PROBLEMS
)


@pytest.mark.parametrize(
    ("make_data", "params", "solver"),
    [
        pytest.param(lambda: make_regression_data(200, 50), {}, "direct", id="small"),
        pytest.param(lambda: make_regression_data(100_000, 8), {}, "direct", id="few columns"),
        pytest.param(lambda: make_regression_data(30, 2000), {}, "direct", id="few rows"),
        pytest.param(lambda: make_regression_data(15_000, 600), {}, "cg", id="large and dense"),
        pytest.param(lambda: make_text_data(20_000, 4000, 5), {}, "cg", id="sparse and tall"),
        pytest.param(
            lambda: make_text_data(3000, 9000, 20, skew=2), {}, "sdca", id="sparse and wide"
        ),
        pytest.param(lambda: make_text_data(3000, 9000, 20, skew=4), {}, "cg", id="skewed columns"),
        pytest.param(
            lambda: make_text_data(3000, 9000, 20, skew=2), {"alpha": 1e-4}, "cg", id="small alpha"
        ),
        pytest.param(
            lambda: make_text_data(3000, 9000, 20, skew=2), {"alpha": 50}, "cg", id="large alpha"
        ),
        pytest.param(
            lambda: make_regression_data(50, 3), {"learning_rate": 1e-3}, "sgd", id="learning_rate"
        ),
        pytest.param(
            lambda: make_regression_data(50, 3), {"batch_size": 8}, "svrg", id="batch_size"
        ),
    ],
)
def test_auto_selects_solver(make_data, params, solver):
    assert SGDRidge(tol=0.1, random_state=0, **params).fit(*make_data()).solver_ == solver


@pytest.mark.parametrize(
    ("solver", "params"),
    [
        ("sgd", {"positive": True}),
        ("sdca", {"positive": True}),
        ("sdca", {"alpha": 0}),
        ("sdca", {"alpha": [1, 0]}),
        ("sdca", {"penalty_factor": [1, 0, 1]}),
    ],
    ids=str,
)
def test_unsupported_solver_error_lists_alternatives(solver, params):
    X, y = make_regression_data(40, 3, n_targets=2)
    with pytest.raises(
        ValueError, match=f'"{solver}".*Use solver="auto", "cg", "svrg" or "direct"'
    ):
        SGDRidge(solver=solver, **params).fit(X, y)
    for alternative in ("auto", "cg", "svrg", "direct"):
        assert_optimal(SGDRidge(solver=alternative, random_state=0, **params).fit(X, y), X, y)


@parametrize_small_problem
def test_named_svrg_takes_minibatch_steps_in_every_epoch(make_data):
    X, y = make_data()
    model = SGDRidge(solver="svrg", random_state=0).fit(X, y)
    assert model.solver_ == "svrg"
    assert len(model.history_["batch_size"]) == model.n_iter_ >= 1
    assert_array_less(model.history_["batch_size"], len(y))
    assert_optimal(model, X, y)


@parametrize_small_problem
def test_first_svrg_epoch_depends_on_random_state(make_data):
    X, y = make_data()
    models = [SGDRidge(solver="svrg", max_iter=1, random_state=seed) for seed in (0, 0, 1)]
    with pytest.warns(ConvergenceWarning, match="after 1 epoch"):
        first, repeated, second = (model.fit(X, y).coef_ for model in models)
    assert_array_equal(first, repeated)
    assert compute_relative_error(X, first, second) > 1e-10  # more than summation order explains


@parametrize_small_problem
def test_cg_uses_all_rows_in_every_epoch(make_data):
    X, y = make_data()
    model = SGDRidge(solver="cg", random_state=0).fit(X, y)
    assert model.solver_ == "cg"
    assert model.history_["batch_size"].tolist() == [len(y)] * model.n_iter_
    assert_optimal(model, X, y)


@pytest.mark.parametrize("name", SMALL_PROBLEMS | LARGE_PROBLEMS)
def test_auto_reports_svrg_exactly_when_it_takes_minibatch_steps(name):
    X, y = (SMALL_PROBLEMS | LARGE_PROBLEMS)[name]()
    model = SGDRidge(random_state=0).fit(X, y)
    has_minibatch_epoch = (model.history_["batch_size"] < len(y)).any()
    assert (model.solver_ == "svrg") == has_minibatch_epoch


def select_first_method(shape, n_threads=2):
    return select_plan(PlanRequest(shape, n_threads=n_threads, is_sdca_suitable=True))[0].method


def test_auto_takes_minibatch_steps_where_the_sketch_is_costly():
    assert select_first_method(MatrixShape(10**6, 3000, 1, 3 * 10**9)).solver == "svrg"


@pytest.mark.parametrize(("n_threads", "solver"), [(1, "cg"), (2, "cg"), (16, "direct")])
def test_many_threads_favor_products_over_passes(n_threads, solver):
    assert select_first_method(MatrixShape(10**6, 100, 1, 10**8), n_threads).solver == solver


@pytest.mark.parametrize(("n_threads", "solver"), [(1, "sdca"), (2, "sdca"), (8, "cg")])
def test_many_threads_favor_passes_over_sequential_steps(n_threads, solver):
    shape = MatrixShape(25_000, 75_000, 1, 3_000_000, is_sparse=True)
    assert select_first_method(shape, n_threads).solver == solver


def test_short_passes_use_fewer_threads():
    counts = [count_useful_threads(MatrixShape(n, 10, 1, 10 * n), 64, 1) for n in (1e3, 1e6, 1e9)]
    assert counts == [1, 7, 64]
