"""A labeled `penalty_factor` is aligned with the feature names."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.preprocessing import OneHotEncoder

from sklearn_sgdridge import SGDRidge, SGDRidgeCV

from ..reference import make_regression_data, solve_reference

ALPHA = 100.0
FEATURE_NAMES = ["age", "dose", "weight"]
X, y = make_regression_data(100, 3)
FRAME = pd.DataFrame(X, columns=FEATURE_NAMES)


def fit_ridge(penalty_factor, X):
    return SGDRidge(ALPHA, penalty_factor=penalty_factor).fit(X, y)


def fit_search(penalty_factor, X):
    return SGDRidgeCV([ALPHA], penalty_factor=penalty_factor).fit(X, y)


def fit_stream(penalty_factor, X):
    model = SGDRidge(ALPHA, penalty_factor=penalty_factor)
    return model.partial_fit(X[:60], y[:60]).partial_fit(X[60:], y[60:])


def assert_uses_factors(model, expected_factors):
    expected_coef = solve_reference(X, y, ALPHA, penalty_factor=expected_factors)[0]
    assert_allclose(model.coef_, expected_coef, rtol=1e-6)


parametrize_fit = pytest.mark.parametrize("fit", [fit_ridge, fit_search, fit_stream])
parametrize_container = pytest.mark.parametrize("container", [dict, pd.Series])


@parametrize_fit
@parametrize_container
@pytest.mark.parametrize(
    "frame", [FRAME, pl.DataFrame(X, schema=FEATURE_NAMES, orient="row")], ids=["pandas", "polars"]
)
def test_labels_are_aligned_with_feature_names(frame, container, fit):
    penalty_factor = container({"weight": 5.0, "age": 2.0, "dose": 0.0})
    model = fit(penalty_factor, frame)
    assert_uses_factors(model, [2, 0, 5])
    assert model.penalty_factor is penalty_factor


@parametrize_fit
@pytest.mark.parametrize(
    ("penalty_factor", "expected_factors"), [({"dose": 0}, [1, 0, 1]), ({}, [1, 1, 1])], ids=str
)
def test_features_missing_from_dict_get_factor_one(penalty_factor, expected_factors, fit):
    original = penalty_factor.copy()
    assert_uses_factors(fit(penalty_factor, FRAME), expected_factors)
    assert penalty_factor == original


@parametrize_fit
@parametrize_container
def test_error_lists_unknown_feature_names(container, fit):
    penalty_factor = container(dict.fromkeys([*FEATURE_NAMES, "height", "income"], 2.0))
    with pytest.raises(ValueError, match="penalty_factor") as error:
        fit(penalty_factor, FRAME)
    assert "height" in str(error.value)
    assert "income" in str(error.value)


@parametrize_fit
def test_dict_requires_feature_names(fit):
    with pytest.raises(ValueError, match="penalty_factor"):
        fit({"dose": 0.0}, X)


@parametrize_fit
@parametrize_container
@pytest.mark.parametrize("value", [-1.0, np.nan])
def test_invalid_labeled_factor_is_rejected(value, container, fit):
    with pytest.raises(ValueError, match="penalty_factor"):
        fit(container({"age": 1.0, "dose": value, "weight": 1.0}), FRAME)


@parametrize_container
@pytest.mark.parametrize("fit", [fit_ridge, fit_search])
def test_refit_aligns_labels_with_new_column_order(fit, container):
    model = fit(container({"weight": 5.0, "age": 2.0, "dose": 0.0}), FRAME[FEATURE_NAMES[::-1]])
    for estimator in clone(model), model:
        assert_uses_factors(estimator.fit(FRAME, y), [2, 0, 5])


def test_integer_column_labels_are_matched():
    X = np.random.default_rng(0).normal(size=(30, 3))
    model = SGDRidge(1e9, penalty_factor={1: 0}).fit(pd.DataFrame(X, columns=[1, 2, 3]), X[:, 0])
    assert_allclose(model.coef_, [1, 0, 0], atol=1e-6)


def test_advice_for_named_factors_on_sparse_input_works():
    encoder = OneHotEncoder().fit(categories := np.arange(30)[:, None] % 3)
    X, y = encoder.transform(categories), np.arange(30.0)
    with pytest.raises(ValueError, match="dict by column index") as caught:
        SGDRidge(penalty_factor={"x0_1": 0}).fit(X, y)
    assert "set_output" not in str(caught.value)
    index = list(encoder.get_feature_names_out()).index("x0_1")
    expected = SGDRidge(penalty_factor=[1, 0, 1]).fit(X, y).coef_
    np.testing.assert_array_equal(SGDRidge(penalty_factor={index: 0}).fit(X, y).coef_, expected)
