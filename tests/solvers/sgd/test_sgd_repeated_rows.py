"""The automatic rate on tall data whose rows span few directions."""

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.exceptions import ConvergenceWarning

from sklearn_sgdridge import SGDRidge


def make_repeated_rows(n_distinct_rows, n_features, n_copies, copy_weight):
    """Return X, y and weights with raw columns, and the exact model of the merged rows."""
    rng = np.random.default_rng(9)
    Z = rng.normal(size=(n_distinct_rows, n_features))
    X = Z * 10.0 ** rng.integers(-2, 6, n_features) + 10.0 ** rng.integers(0, 7, n_features)
    y = Z @ rng.normal(size=n_features) + 1000
    weights = np.full((n_copies, n_distinct_rows), copy_weight)
    weights[0] = 1
    expected = SGDRidge(fit_intercept=False).fit(X, y, weights.sum(axis=0))
    return (np.tile(X, (n_copies, 1)), np.tile(y, n_copies), weights.ravel()), expected


@pytest.mark.parametrize("copy_weight", [1.0, 1e-12])
@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
def test_repeated_rows_reach_minimum(convert, copy_weight):
    (X, y, weights), expected = make_repeated_rows(40, 120, 4, copy_weight)

    def compute_objective(model):
        return weights @ (model.predict(X) - y) ** 2 + model.coef_ @ model.coef_

    model = SGDRidge(solver="sgd", fit_intercept=False, random_state=0).fit(convert(X), y, weights)
    assert compute_objective(model) < 1.001 * compute_objective(expected)


@pytest.mark.parametrize("copy_weight", [1.0, 1e-12])
def test_repeated_rows_of_many_features_give_minimum_norm(copy_weight):
    data, expected = make_repeated_rows(100, 1500, 16, copy_weight)
    model = SGDRidge(solver="sgd", fit_intercept=False, random_state=0).fit(*data)
    assert np.linalg.norm(model.coef_ - expected.coef_) < 1e-4 * np.linalg.norm(expected.coef_)


def test_excess_penalty_of_perfect_fit_warns():
    rng = np.random.default_rng(0)
    X = sp.random_array((300, 6000), density=0.02, rng=rng, format="csr")
    X = X @ sp.diags_array(10.0 ** rng.uniform(5, 6, 6000))
    y = rng.normal(size=300)
    with pytest.warns(ConvergenceWarning, match="above its minimum"):
        model = SGDRidge(solver="sgd", random_state=0).fit(X, y)
    assert np.linalg.norm(model.coef_) > 1.01 * np.linalg.norm(SGDRidge().fit(X, y).coef_)
