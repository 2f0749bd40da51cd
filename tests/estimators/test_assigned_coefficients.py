"""An estimator with assigned `coef_` and `intercept_` predicts without `fit`, as Ridge does."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn.metrics import r2_score

from sklearn_sgdridge import SGDRidge, SGDRidgeCV

from ..reference import make_regression_data

X = np.array([[1.0, 1.0], [0.0, 2.0], [3.0, 0.0]])
parametrize_estimator = pytest.mark.parametrize("estimator_class", [SGDRidge, SGDRidgeCV])


@parametrize_estimator
@pytest.mark.parametrize("container", [np.array, list])
@pytest.mark.parametrize("layout", [np.asarray, np.ndarray.tolist, sp.csr_array, pd.DataFrame])
@pytest.mark.parametrize(
    ("coef", "intercept", "expected"),
    [
        pytest.param([2.0, -1.0], 0.5, [1.5, -1.5, 6.5], id="one target"),
        pytest.param([2, -1], 1, [2.0, -1.0, 7.0], id="integers"),
        pytest.param([[2, -1], [0, 3]], [0.5, 1], [[1.5, 4], [-1.5, 7], [6.5, 1]], id="targets"),
        pytest.param([[2, -1], [0, 3]], 0.0, [[1.0, 3], [-2, 6], [6, 0]], id="scalar intercept"),
    ],
)
def test_predict_and_score(coef, intercept, expected, layout, container, estimator_class):
    model = estimator_class()
    model.coef_ = container(coef)
    model.intercept_ = container(intercept) if isinstance(intercept, list) else intercept
    assert_allclose(model.predict(layout(X)), expected, strict=True)
    y = np.square(expected)
    assert model.score(layout(X), y) == pytest.approx(r2_score(y, expected))


@parametrize_estimator
@pytest.mark.parametrize("n_targets", [None, 2])
def test_predict_on_large_input_with_list_coefficients(n_targets, estimator_class):
    X, _ = make_regression_data(30_000, 20)
    coef = np.linspace(-1, 1, 20 * (n_targets or 1)).reshape(-1, 20).squeeze()
    model = estimator_class()
    model.coef_, model.intercept_ = coef.tolist(), 0.5
    assert_allclose(model.predict(X), X @ coef.T + 0.5, atol=1e-12)


@parametrize_estimator
@pytest.mark.parametrize("shape", [(3, 3), (30_000, 20)], ids=str)
@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
def test_n_features_mismatch_raises_error(layout, shape, estimator_class):
    model = estimator_class()
    model.coef_, model.intercept_ = np.array([2.0, -1.0]), 0.5
    with pytest.raises(ValueError, match="features"):
        model.predict(layout(np.ones(shape)))
