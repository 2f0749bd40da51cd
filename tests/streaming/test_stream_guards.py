"""Streams either do what their parameters say, or raise."""

import numpy as np
import pytest
import scipy.sparse as sp

from sklearn_sgdridge import SGDRidge


def make_wide_data(n_samples, n_features):
    X = sp.random_array((n_samples, n_features), density=0.003, rng=0, format="csr")
    return X, X @ np.random.default_rng(0).normal(size=n_features)


@pytest.mark.parametrize("parameters", [{}, {"solver": "sgd"}, {"learning_rate": 0.01}], ids=str)
def test_statistics_of_too_many_features_are_rejected(parameters):
    with pytest.raises(ValueError, match="keep_statistics=True needs a Gram matrix"):
        SGDRidge(keep_statistics=True, **parameters).partial_fit(*make_wide_data(20, 9000))


def test_statistics_cannot_be_requested_after_sgd_steps():
    X, y = make_wide_data(20, 4200)
    model = SGDRidge().partial_fit(X, y).set_params(keep_statistics=True)
    with pytest.raises(ValueError, match="keep_statistics=True needs the statistics"):
        model.partial_fit(X, y)


@pytest.mark.parametrize(("n_proportions", "n_decimals"), [(5, 4), (5, 2), (50, 15)])
def test_rounded_proportions_fit_the_target_mean(n_proportions, n_decimals):
    X, y = make_wide_data(3000, 4200)
    proportions = np.random.default_rng(1).dirichlet(np.ones(n_proportions), len(y))
    X, y = sp.hstack([X, proportions.round(n_decimals)], format="csr"), y + 100
    model = SGDRidge(0.1, fit_intercept=False, random_state=0)
    for start in range(0, len(y), 500):
        model.partial_fit(X[start : start + 500], y[start : start + 500])
    assert model.score(X, y) > 0.8


def test_unhashable_subclass_can_be_trained():
    class ComparableRidge(SGDRidge):
        __hash__ = None

    X, y = np.eye(3), np.arange(3.0)
    model = ComparableRidge().fit(X, y).partial_fit(X, y)
    assert model.coef_ == pytest.approx(SGDRidge(0.5).fit(X, y).coef_)
