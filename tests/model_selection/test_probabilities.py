"""`SGDRidgeClassifierCV.predict_proba`: one temperature on the out-of-fold decision values."""

import pickle
import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax
from sklearn.calibration import CalibratedClassifierCV
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import log_loss
from sklearn.model_selection import LeaveOneOut

from sklearn_sgdridge import SGDRidgeClassifierCV

from ..estimators.test_saved_models import load_fixture


def make_classes(n_samples, n_features, n_classes, seed=0, separation=1.0):
    rng = np.random.default_rng(seed)
    y = np.sort(np.arange(n_samples) % n_classes)
    centers = separation * rng.normal(size=(n_classes, n_features)) * 2 / n_features**0.5
    return centers[y] + rng.normal(size=(n_samples, n_features)), y


@given(n_classes=st.integers(2, 5), cv=st.sampled_from([None, 5]), seed=st.integers(0, 1000))
def test_matches_temperature_scaling_of_ridge_classifier(n_classes, cv, seed):
    X, y = make_classes(400, 6, n_classes, seed, separation=0.7)
    model = SGDRidgeClassifierCV([3.0], cv=cv).fit(X, y)
    peer = CalibratedClassifierCV(RidgeClassifier(3.0), method="temperature", ensemble=False)
    assert np.abs(model.predict_proba(X) - peer.fit(X, y).predict_proba(X)).mean() < 0.015
    assert_allclose(model.predict_proba(X).sum(axis=1), 1)
    assert_allclose(np.exp(model.predict_log_proba(X)), model.predict_proba(X))


@pytest.mark.parametrize("cv", [None, 3])
@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("shape", [(150, 5), (45, 60)])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_temperature_minimizes_the_smoothed_log_loss(is_weighted, shape, layout, cv):
    X, y = make_classes(*shape, 3)
    X[0] *= 100  # a row of high leverage
    weights = np.arange(len(y)) % 4 if is_weighted else np.ones(len(y))
    model = SGDRidgeClassifierCV([3.0], cv=cv, store_cv_results=True, solver="direct")
    values = model.fit(layout(X), y, weights).cv_results_[:, :, 0]
    labels = (np.eye(3)[y] * weights.sum() + 2 / 3) / (weights.sum() + 2)
    expected = minimize_scalar(
        lambda inverse: -weights @ (labels * log_softmax(inverse * values, axis=1)).sum(axis=1),
        bounds=(1e-3, 100),
    )
    assert_allclose(1 / model.temperature_, expected.x, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("cv", [None, 4])
def test_sample_of_sorted_rows_is_enough_and_independent_of_chunks(cv):
    X, y = make_classes(30_000, 5, 4)
    model = SGDRidgeClassifierCV([1.0], cv=cv).fit(X, y)
    values, temperature = model.decision_function(X), model.temperature_
    best = minimize_scalar(
        lambda t: -log_softmax(values / t, axis=1)[np.arange(len(y)), y].mean(), bounds=(0.01, 9)
    )
    assert log_loss(y, model.predict_proba(X)) < 1.003 * best.fun
    da = pytest.importorskip("dask.array")
    expected, chunks = model.predict_proba(X), da.from_array(X, (7000, -1))
    assert_allclose(model.fit(chunks, da.from_array(y, 7000)).temperature_, temperature)
    assert_allclose(model.predict_proba(chunks).compute(), expected)


def test_binary_probabilities_of_dask_rows_are_lazy():
    X, y = make_classes(60, 3, 2)
    model = SGDRidgeClassifierCV().fit(X, y)
    lazy = model.predict_log_proba(pytest.importorskip("dask.array").from_array(X, (25, -1)))
    assert lazy.shape == (60, 2)
    assert_allclose(lazy.compute(), model.predict_log_proba(X))


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("separation", "alpha"), [(0, 1.0), (1, 1e9), (1e4, 1e-3), (0, 1e300)])
def test_most_probable_class_is_predicted_and_values_are_finite(
    separation, alpha, dtype, n_classes
):
    X, y = make_classes(80, 4, n_classes, separation=separation)
    model = SGDRidgeClassifierCV([alpha]).fit(X := X.astype(dtype), y)
    for rows in X, 1000 * X:
        for values in model.predict_proba(rows), model.predict_log_proba(rows):
            assert np.isfinite(values).all()
            assert values.dtype == dtype
            assert_array_equal(values.argmax(axis=1), model.predict(rows))
    if separation > 1:
        assert 0.95 < model.predict_proba(X).max(axis=1).mean() < 1


def test_single_row_folds_give_the_temperature_of_the_formula():
    X, y = make_classes(40, 3, 2)
    formula, folds = (
        SGDRidgeClassifierCV([1.0], cv=cv).fit(X, y) for cv in (None, list(LeaveOneOut().split(X)))
    )
    assert_allclose(folds.temperature_, formula.temperature_)


def test_memory_is_bounded_with_many_rows_and_classes():
    X, y = make_classes(60_000, 4, 500)
    tracemalloc.start()
    model = SGDRidgeClassifierCV([1.0]).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert model.temperature_ > 0
    assert peak < 0.5 * 8 * 60_000 * 500


def test_method_is_absent_without_a_temperature():
    X, y = make_classes(40, 3, 3)
    model = SGDRidgeClassifierCV()
    with pytest.raises(NotFittedError):
        model.predict_proba(X)
    assert_array_equal(
        pickle.loads(pickle.dumps(model.fit(X, y))).predict_proba(X), model.predict_proba(X)
    )
    for other in model.fit(X, np.eye(3)[y]), load_fixture("classifier_search", 2):
        for name in "predict_proba", "predict_log_proba", "temperature_":
            assert not hasattr(other, name)


def test_rare_class_gets_its_rate_in_any_row_order():
    rng, y = np.random.default_rng(0), np.arange(16_000) < 32
    X = rng.normal(size=(len(y), 4)) + y[:, None]
    for rows in (rng.permutation(len(y)) for _ in range(4)):
        model = SGDRidgeClassifierCV([1.0]).fit(X[rows], y[rows])
        assert_allclose(model.predict_proba(X)[:, 1].mean(), y.mean(), rtol=0.2)


def test_every_row_of_a_small_test_fold_is_used():
    X, y = make_classes(20_000, 4, 2)
    is_test = np.arange(len(y)) % 100 == 0
    splits = [(np.flatnonzero(~is_test), np.flatnonzero(is_test))]
    model = SGDRidgeClassifierCV([1.0], cv=splits, store_cv_results=True).fit(X, y)
    margins = 2 * model.cv_results_[is_test, 0, 0] * (2 * y[is_test] - 1)
    expected = minimize_scalar(
        lambda t: np.mean(201 * np.logaddexp(0, -margins / t) + np.logaddexp(0, margins / t)),
        bounds=(0.05, 9),
    )
    assert_allclose(model.temperature_, expected.x, rtol=1e-3)


def test_decision_values_of_zero_give_equal_probabilities():
    X = np.zeros((20, 2), np.float32)
    model = SGDRidgeClassifierCV(fit_intercept=False).fit(X, np.arange(20) % 2)
    assert_allclose(model.predict_proba(X), 0.5)
