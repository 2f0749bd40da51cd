"""Sparse data with a few unscaled dense columns, such as TF-IDF with a price or a timestamp."""

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse as sp

from sklearn_sgdridge import SGDRidge

from ..covering import mark_exhaustive_except
from ..memory import measure_peak_bytes
from ..reference import assert_optimal, center_columns, compute_relative_error, solve_high_precision

# (mean, standard deviation) of each dense column
PRICE, TIMESTAMP, AREA, YEAR = (5e6, 2e6), (1.7e9, 1e7), (120, 40), (2000, 15)
DENSE_COLUMNS = {
    "price": [PRICE],
    "timestamp": [TIMESTAMP],
    "several": [PRICE, TIMESTAMP, AREA, YEAR],
}
parametrize_dense_columns = pytest.mark.parametrize(
    "moments", DENSE_COLUMNS.values(), ids=DENSE_COLUMNS
)


def make_problem(shape, density, moments, seed=0, signal=1.0):
    """Return a CSR block of `shape`, a dense block of shape (n_samples, len(moments)), and y."""
    rng = np.random.default_rng(seed)
    X_sparse = sp.random_array(shape, density=density, rng=rng, format="csr")
    X_sparse.data = rng.standard_normal(X_sparse.nnz)
    means, scales = np.transpose(moments)
    standardized = rng.standard_normal((shape[0], len(moments)))
    y = rng.standard_normal(shape[0]) + X_sparse @ rng.standard_normal(shape[1])
    return X_sparse, means + scales * standardized, y + signal * standardized.sum(axis=1)


def stack_columns(*blocks):
    return sp.hstack([sp.csr_array(block) for block in blocks], format="csr")


def solve_by_block_elimination(X_sparse, X_dense, y):
    """Return the coefficients of both blocks at alpha=1, with an intercept.

    The sparse block is eliminated through its (n_samples, n_samples) kernel matrix. That leaves a
    generalized least squares problem in the dense block, whose scale never enters the kernel.
    """
    kernel = center_columns(center_columns((X_sparse @ X_sparse.T).toarray(), None).T, None)
    factor = scipy.linalg.cho_factor(kernel + np.eye(len(y)))
    X_dense, y = center_columns(X_dense, None), y - y.mean()
    whitened = scipy.linalg.cho_solve(factor, X_dense)
    schur_complement = X_dense.T @ whitened + np.eye(X_dense.shape[1])
    dense_coef = scipy.linalg.cho_solve(scipy.linalg.cho_factor(schur_complement), y @ whitened)
    dual_coef = scipy.linalg.cho_solve(factor, y - X_dense @ dense_coef)
    return np.concatenate([X_sparse.T @ (dual_coef - dual_coef.mean()), dense_coef])


@pytest.mark.parametrize("signal", [0, 1])
@pytest.mark.parametrize("seed", mark_exhaustive_except(range(15), 0, 1, 2))
def test_nearly_square_data_meets_tol(seed, signal):
    X_sparse, X_dense, y = make_problem((200, 250), 0.2, [(3e6, 1e5)], seed, signal)
    X = stack_columns(X_sparse, X_dense)
    assert_optimal(SGDRidge(random_state=0).fit(X, y), X, y)


@parametrize_dense_columns
@pytest.mark.parametrize("shape", [(60, 400), (200, 250), (900, 120)], ids=str)
@pytest.mark.parametrize("solver", ["auto", "cg", "svrg"])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_weighted_fit_with_leading_dense_columns(fit_intercept, solver, shape, moments):
    X_sparse, X_dense, y = make_problem(shape, 0.05, moments)
    X, weights = stack_columns(X_dense, X_sparse), np.arange(len(y)) % 4 / 2
    model = SGDRidge(fit_intercept=fit_intercept, solver=solver, random_state=0)
    assert_optimal(model.fit(X, y, weights), X, y, weights)


@parametrize_dense_columns
@pytest.mark.parametrize(
    ("shape", "density"),
    [((500, 30_000), 0.003), ((2000, 50_000), 0.001), ((1500, 3000), 0.01)],
    ids=str,
)
def test_wide_fit_is_accurate_in_at_most_three_times_the_memory(shape, density, moments):
    X_sparse, X_dense, y = make_problem(shape, density, moments)
    X, model = stack_columns(X_sparse, X_dense), SGDRidge(random_state=0)
    baseline_bytes = measure_peak_bytes(lambda: model.fit(X_sparse, y))
    assert measure_peak_bytes(lambda: model.fit(X, y)) <= 3 * baseline_bytes
    expected_coef = solve_by_block_elimination(X_sparse, X_dense, y)
    assert np.linalg.norm(model.coef_ - expected_coef) < 1e-5 * np.linalg.norm(expected_coef)
    expected = center_columns(X @ expected_coef, None) + y.mean()
    assert np.linalg.norm(model.predict(X) - expected) < 1e-5 * np.linalg.norm(expected - y.mean())


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("alpha", [1e-3, 1.0, 100.0])
@pytest.mark.parametrize("shape", [(20, 20_000), (250, 10_000), (1200, 1000)], ids=str)
def test_weighted_fit_takes_at_most_three_times_the_memory(shape, alpha, fit_intercept):
    X_sparse, X_dense, y = make_problem(shape, 60 / shape[1], DENSE_COLUMNS["several"])
    X, weights = stack_columns(X_sparse, X_dense), np.arange(len(y)) % 7 / 2
    model = SGDRidge(alpha, fit_intercept=fit_intercept, random_state=0)
    baseline_bytes = measure_peak_bytes(lambda: model.fit(X_sparse, y, weights))
    assert measure_peak_bytes(lambda: model.fit(X, y, weights)) <= 3 * baseline_bytes


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("solver", ["direct", "cg"])
@pytest.mark.parametrize("delay", [0, 1e5], ids=["duplicate", "collinear"])
def test_dependent_timestamps_match_high_precision(delay, solver, fit_intercept):
    X_sparse, X_dense, y = make_problem((24, 70), 0.2, [TIMESTAMP, PRICE])
    updated = X_dense[:, :1] + delay * np.random.default_rng(1).random((len(y), 1))
    X, weights = stack_columns(X_sparse, X_dense, updated), np.arange(len(y)) % 7 / 2
    Y, alphas = np.column_stack([y, y[::-1]]), [1e-3, 100.0]
    model = SGDRidge(alphas, fit_intercept=fit_intercept, solver=solver, random_state=0)
    model.fit(X, Y, weights)
    for coef, target, alpha in zip(model.coef_, Y.T, alphas, strict=True):
        expected_coef = solve_high_precision(X, target, alpha, weights, None, fit_intercept)
        assert compute_relative_error(X, coef, expected_coef) < 1e-6


@pytest.mark.parametrize("factor", [0.0, 1e-6])
def test_weakly_penalized_columns_enter_dense_block(factor):
    """All columns are standardized, so only `penalty_factor` distinguishes the correlated ones."""
    rng, n_samples, n_sparse, n_dense = np.random.default_rng(0), 6000, 2000, 20
    sparse = sp.random_array((n_samples, n_sparse), density=10 / n_sparse, rng=0, format="csr")
    noise = rng.normal(size=(n_samples, n_dense)) * np.logspace(-1, -3, n_dense)
    X = sp.hstack([sparse, sp.csr_array(rng.normal(size=(n_samples, 1)) + noise)], format="csr")
    X = X @ sp.diags_array(1 / np.sqrt((X * X).mean(axis=0)))
    y = X @ rng.normal(size=X.shape[1]) + rng.normal(size=n_samples)
    factors = np.repeat([1.0, factor], [n_sparse, n_dense])
    model = SGDRidge(solver="cg", penalty_factor=factors).fit(X, y)
    assert model.solver_ == "cg"
    assert model.n_iter_ < 100
