"""Wide sparse rows beside raw columns, with little or no penalty."""

from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

from sklearn_sgdridge import SGDRidge

from ..memory import measure_peak_bytes


def make_data(n_samples, n_features, density, scales):
    rng = np.random.default_rng(6)
    sparse = sp.random_array((n_samples, n_features), density=density, rng=rng, format="csr")
    raw = rng.uniform(1, 1.2, (n_samples, len(scales))) * scales
    return sparse, sp.hstack([sparse, raw], format="csr"), rng.normal(size=n_samples)


def solve_rational(X, y, weights, alpha, fit_intercept):
    """Solve the dual equations, bordered by the intercept, without rounding."""
    X, y, weights = map(np.vectorize(Fraction, otypes=[object]), (X, y, weights))
    table = np.column_stack([X @ X.T + np.diag(Fraction(alpha) / weights), y])
    if fit_intercept:
        table = np.insert(table, -1, Fraction(1), axis=1)
        table = np.vstack([table, [Fraction(1)] * len(y) + [Fraction(0)] * 2])
    for index in range(len(table)):
        pivot_row = table[index] / table[index, index]
        table -= np.outer(table[:, index], pivot_row)
        table[index] = pivot_row
    return (table[: len(y), -1] @ X).astype(float)


@pytest.mark.parametrize("alpha", [0.0, 1e-9, 1.0])
@pytest.mark.parametrize("scales", [[1.5e9], [1e2], [1e9, 1e5]], ids=str)
@pytest.mark.parametrize("fit_intercept", [False, True])
def test_coefficients_have_minimum_norm(fit_intercept, scales, alpha):
    _, X, y = make_data(10, 80, 0.2, scales)
    weights = np.arange(10) % 3 + 1.0
    model = SGDRidge(alpha, fit_intercept=fit_intercept).fit(X, y, weights)
    expected = solve_rational(X.toarray(), y, weights, alpha, fit_intercept)
    assert_allclose(model.coef_, expected, rtol=1e-8, atol=1e-20)


@pytest.mark.parametrize("alpha", [0.0, 1e-9])
def test_raw_column_at_most_triples_memory(alpha):
    sparse, X, y = make_data(250, 10_000, 0.006, [1.5e9])
    baseline = measure_peak_bytes(lambda: SGDRidge(alpha).fit(sparse, y))
    assert measure_peak_bytes(lambda: SGDRidge(alpha).fit(X, y)) < 3 * baseline
