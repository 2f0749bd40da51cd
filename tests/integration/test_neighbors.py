"""The estimators inside meta-estimators, SHAP and skops, with Ridge as the reference."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.ensemble import StackingRegressor
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from sklearn_sgdridge import SGDRidge, SGDRidgeCV

rng = np.random.default_rng(0)
X = rng.normal(size=(80, 5))
Y = X @ rng.normal(size=(5, 3)) + rng.normal(size=(80, 3)) + 20
y = Y[:, 0]
FRAME = pd.DataFrame(X, columns=list("abcde"))
MIXED_FRAME = FRAME.assign(town=rng.choice(list("pqrstuvw"), 80))
RIDGE = Ridge(2.0, tol=1e-12)


@pytest.fixture(params=[SGDRidge(2.0), SGDRidgeCV([2.0])], ids=["SGDRidge", "SGDRidgeCV"])
def model(request):
    return clone(request.param)


def make_one_hot_pipeline(model):
    transformers = (StandardScaler(), list("abc")), (OneHotEncoder(), ["town"])
    return make_pipeline(make_column_transformer(*transformers, sparse_threshold=1), model)


def make_stacking_regressor(model):
    return StackingRegressor([("a", model), ("b", Ridge(50.0))], final_estimator=model, cv=2)


@pytest.mark.parametrize(
    ("wrap", "data"),
    [
        (make_one_hot_pipeline, MIXED_FRAME),
        (lambda model: TransformedTargetRegressor(model, func=np.log, inverse_func=np.exp), X),
        (lambda model: RFE(model, n_features_to_select=2), FRAME),
        (lambda model: make_pipeline(SelectFromModel(model), Ridge()), FRAME),
        (make_stacking_regressor, X),
    ],
    ids=["ColumnTransformer", "TransformedTarget", "RFE", "SelectFromModel", "Stacking"],
)
def test_meta_estimator_predictions_match_ridge(model, wrap, data):
    actual, expected = (wrap(clone(estimator)).fit(data, y) for estimator in (model, RIDGE))
    assert_allclose(actual.predict(data), expected.predict(data), rtol=1e-7)
    assert wrap is not make_one_hot_pipeline or sp.issparse(actual[0].transform(data))


@pytest.mark.parametrize("target", [y, Y], ids=["one target", "three targets"])
def test_shap_linear_explainer(model, target):
    shap = pytest.importorskip("shap")
    explanation = shap.LinearExplainer(model.fit(FRAME, target), FRAME)(FRAME)
    expected = np.einsum("nd,...d->nd...", X - X.mean(axis=0), model.coef_)
    assert_allclose(explanation.values, expected, atol=1e-10)
    assert_allclose(explanation.values.sum(axis=1) + explanation.base_values, model.predict(FRAME))


def round_trip_with_skops(model):
    skops = pytest.importorskip("skops.io")
    serialized, trusted = skops.dumps(model), [f"sklearn_sgdridge.{type(model).__name__}"]
    assert skops.get_untrusted_types(data=serialized) == trusted
    return skops.loads(serialized, trusted=trusted)


@pytest.mark.parametrize("solver", ["direct", "svrg", "sdca", "sgd"])
def test_skops_needs_to_trust_only_the_estimator_class(model, solver):
    model.set_params(solver=solver, tol=1e-2, random_state=0).fit(FRAME, Y)
    assert_array_equal(round_trip_with_skops(model).predict(FRAME), model.predict(FRAME))


@pytest.mark.parametrize("solver", ["auto", "sgd"])
def test_partial_fit_resumes_after_skops_round_trip(solver):
    model = SGDRidge(solver=solver, random_state=0).partial_fit(X[:40], y[:40])
    loaded = round_trip_with_skops(model).partial_fit(X[40:], y[40:])
    assert_allclose(loaded.coef_, model.partial_fit(X[40:], y[40:]).coef_, rtol=1e-12)
