"""The estimate of conditioning, and Gram matrices near the limits of their dtype."""

import numpy as np
import pytest
import scipy.sparse as sp

from sklearn_sgdridge import SGDRidge
from sklearn_sgdridge._data import LocalMatrix
from sklearn_sgdridge._solvers import (
    PrimalSystem,
    ProductCache,
    RandomSource,
    SolverConfig,
    solve,
)
from sklearn_sgdridge._solvers.cg.preconditioning import _has_uniform_columns
from sklearn_sgdridge._solvers.direct.closed_form import factorize_by_cholesky
from sklearn_sgdridge._solvers.selection.condition_estimate import estimate_condition
from sklearn_sgdridge._solvers.selection.methods import FLOAT32_GRAM, METHODS, _select_float32_gram
from sklearn_sgdridge._solvers.systems import DualSystem
from sklearn_sgdridge._solvers.task import Step

from ...covering import mark_exhaustive
from ...reference import assert_optimal

CONFIG = SolverConfig(RandomSource.from_seed(0))


def make_decaying_data(n_samples, n_features, decay):
    """Return X with unit columns and singular values k ** -decay, and a noisy y."""
    rng, size = np.random.default_rng(0), min(n_samples, n_features)
    mixing = np.linalg.qr(rng.normal(size=(n_features, size)))[0] * np.arange(1, size + 1) ** -decay
    X = rng.normal(size=(n_samples, size)) @ mixing.T
    X /= X.std(axis=0)
    return X + 5, X @ rng.normal(size=n_features) + rng.normal(size=n_samples)


def estimate_data_condition(X, alpha=0.0):
    return estimate_condition(LocalMatrix(X, X[:, :1], None, True), alpha, CONFIG)


@pytest.mark.parametrize("decay", [0.0, 0.8, 1.5])
@pytest.mark.parametrize("is_wide", [False, True])
def test_estimate_is_near_the_least_eigenvalue(is_wide, decay):
    X, _ = make_decaying_data(1500, 500, decay)
    expected = np.linalg.eigvalsh(np.corrcoef(X.T))[0]
    assert (
        expected / 5 < estimate_data_condition(X.T if is_wide else X).min_eigenvalue < 5 * expected
    )


def test_penalty_raises_the_estimate():
    X, _ = make_decaying_data(1500, 500, 1.5)
    assert estimate_data_condition(X, alpha=150.0).min_eigenvalue == pytest.approx(0.1, rel=0.3)


@pytest.mark.parametrize("value", [0.0, np.nan, np.inf, 1e300])
def test_unusable_sample_gives_no_estimate(value):
    X = np.full((600, 300), value) * np.random.default_rng(0).random((600, 300))
    with np.errstate(all="ignore"):
        assert estimate_data_condition(X) is None


@pytest.mark.parametrize(("alpha", "solver"), [(1e-4, "direct"), (1e5, "cg")])
def test_estimate_selects_the_final_method_at_once(alpha, solver):
    X, y = make_decaying_data(1100, 1000, 1.5)
    model = SGDRidge(alpha, random_state=0).fit(X, y)
    assert model.solver_ == solver
    assert model.n_iter_ == 1 if solver == "direct" else model.n_iter_ < 10
    assert_optimal(model, X, y)


@pytest.mark.parametrize("has_null_space", [False, True])
def test_float32_gram_matrix_is_kept_below_its_rounding_level(has_null_space, monkeypatch):
    X, y = make_decaying_data(2000, 200, 1.4)
    if has_null_space:  # repeated values round systematically, which hides the dependence
        X[:, :4] = np.eye(4)[np.arange(2000) % 4] * 0.7
    method = next(method for method in METHODS if method.select_gram is _select_float32_gram)
    plan = [Step(method, 1.0, FLOAT32_GRAM, is_dual=False)]
    monkeypatch.setattr(solve, "select_plan", lambda *_: plan)
    model = SGDRidge(2e-3).fit(X, y)
    assert model.n_iter_ > 1
    assert_optimal(model, X, y)


@pytest.mark.parametrize("scale", [1e-21, 1e19, *mark_exhaustive(1e-25, 1e-30)])
@pytest.mark.parametrize("shape", [(6000, 500), *mark_exhaustive((500, 6000))], ids=str)
def test_values_whose_float32_products_underflow_or_overflow(shape, scale):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=shape), rng.normal(size=shape[0])
    model = SGDRidge(scale**2, random_state=0).fit(X * scale, y)
    expected = SGDRidge(solver="direct").fit(X, y).coef_
    assert np.linalg.norm(model.coef_ * scale - expected) < 1e-5 * np.linalg.norm(expected)


@pytest.mark.parametrize("is_wide", [False, True])
def test_estimate_ignores_rows_of_zero_weight(is_wide):
    X = make_decaying_data(1500, 500, 1.0)[0]
    X = X.T.copy() if is_wide else X
    weights = np.arange(len(X)) % 7 > 0
    matrix = LocalMatrix(X, X[:, :1], weights * 1.0, True)
    expected = estimate_condition(matrix, 1.0, CONFIG)
    X[~weights] = 1e200
    assert estimate_condition(matrix, 1.0, CONFIG) == expected is not None
    assert estimate_condition(matrix.with_weights(0.0 * weights), 1.0, CONFIG) is None


@pytest.mark.parametrize("column", ["ordinary", "large", "frequent", "unpenalized"])
def test_only_uniform_sparse_columns_get_no_dense_block(column):
    X = sp.random_array((4000, 50), density=0.05, rng=0).toarray()
    if column == "large":
        X[:, 0] *= 10
    if column == "frequent":
        X[:, 0] = np.random.default_rng(0).normal(size=4000) * X.std()
    factors = np.r_[column != "unpenalized", np.ones(49)]
    products = ProductCache(LocalMatrix(sp.csr_array(X), X[:, :1], None, True).center())
    with np.errstate(all="ignore"):
        system = PrimalSystem(products, np.arange(1), np.ones(1), factors)
        is_uniform = _has_uniform_columns(system, system.diagonal)
    assert is_uniform == (column == "ordinary")


@pytest.mark.parametrize("shape", [(60, 4), (20, 90)], ids=str)
def test_quick_rounding_bound_is_never_below_the_estimate(shape):
    rng = np.random.default_rng(0)
    for _ in range(40):
        X = rng.normal(size=shape) * 10 ** rng.uniform(-2, 2, shape[1]) + 3
        matrix = LocalMatrix(X, rng.normal(size=(shape[0], 1)), None, True).center()
        system = PrimalSystem(ProductCache(matrix), np.arange(1), 10 ** rng.uniform(-6, 6, 1), None)
        if shape[0] < shape[1]:
            system = DualSystem(system, None, np.ones(shape[1]))
        cholesky = factorize_by_cholesky(system)
        W = cholesky.solve(system.rhs)
        bound = system.bound_rounding_error(cholesky, W)
        assert system.estimate_rounding_error(cholesky, W, 0.0) <= bound < np.inf
