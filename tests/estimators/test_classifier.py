"""The classifiers, against RidgeClassifier and RidgeClassifierCV."""

import datetime
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.linear_model import RidgeClassifier, RidgeClassifierCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.estimator_checks import parametrize_with_checks

from sklearn_sgdridge import SGDRidgeClassifier, SGDRidgeClassifierCV

from ..covering import mark_exhaustive
from ..memory import measure_peak_bytes

pytestmark = pytest.mark.filterwarnings("ignore:The best alpha")
ALPHAS = [0.03, 1.0, 30.0, 1000.0]
LABEL_TYPES = {
    "integers": lambda codes: 7 - 3 * codes,
    "strings": lambda codes: np.array(list("zebra"))[codes],
    "objects": lambda codes: np.array(list("zebra"), object)[codes],
    "floats": lambda codes: codes * 1.0,
    "categorical": lambda codes: pd.Series(np.array(list("zebra"))[codes], dtype="category"),
}


def make_classes(n_samples=90, n_features=6, n_classes=3, seed=0, multilabel=False):
    """Return X, and class codes of unequal frequency or an indicator matrix."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_samples, n_features)) + 1
    scores = X @ rng.normal(size=(n_features, n_classes)) / n_features**0.5
    scores += rng.normal(size=scores.shape) - scores.mean(axis=0)
    if multilabel:
        return X, (scores > 0.5).astype(int)
    codes = (scores + np.linspace(0, 1, n_classes)).argmax(axis=1)
    codes[: 3 * n_classes] = np.arange(3 * n_classes) % n_classes
    return X, codes


def assert_same_model(actual, expected, X, atol=1e-6):
    assert_array_equal(actual.classes_, expected.classes_)
    assert np.shape(actual.intercept_) == np.shape(expected.intercept_)
    assert actual.coef_.shape == expected.coef_.shape
    assert_allclose(
        actual.decision_function(X), expected.decision_function(X), atol=atol, strict=True
    )
    assert_array_equal(actual.predict(X), expected.predict(X))


@parametrize_with_checks([SGDRidgeClassifier(), SGDRidgeClassifierCV()])
def test_estimator_checks(estimator, check):
    check(estimator)


@given(
    shape=st.tuples(
        st.integers(20, 80), st.integers(1, 50), st.integers(2, 5), st.integers(0, 999)
    ),
    label_type=st.sampled_from([*LABEL_TYPES, "multilabel"]),
    class_weight=st.sampled_from([None, "balanced", "dict"]),
    solver=st.sampled_from(["auto", "cg", "svrg", "sdca"]),
    layout=st.sampled_from([np.asarray, sp.csr_array]),
    flags=st.tuples(st.booleans(), st.booleans()),
)
def test_decision_values_match_ridge_classifier(
    shape, label_type, class_weight, solver, layout, flags
):
    X, y = make_classes(*shape, multilabel=label_type == "multilabel")
    y = y if y.ndim == 2 else LABEL_TYPES[label_type](y)
    if class_weight == "dict":
        class_weight = [{0: 1, 1: 3}] * shape[2] if y.ndim == 2 else {np.unique(y)[0]: 4.0}
    params = {"alpha": 20.0, "class_weight": class_weight, "fit_intercept": flags[0]}
    weights = 1.0 + np.arange(len(X)) % 3 if flags[1] else None
    model = SGDRidgeClassifier(**params, solver=solver, tol=1e-9, random_state=0)
    reference_weights = weights
    if isinstance(class_weight, list):  # RidgeClassifier rejects a dict for each column
        reference_weights = compute_sample_weight(params.pop("class_weight"), y) * (
            1 if weights is None else weights
        )
    elif class_weight == "balanced" and weights is not None:  # a weight of two is two rows
        counts = weights.astype(int)
        repeated = compute_sample_weight(params.pop("class_weight"), y.repeat(counts, axis=0))
        reference_weights = weights * repeated[counts.cumsum() - 1]
    expected = RidgeClassifier(**params, solver="svd").fit(X, y, reference_weights)
    assert_same_model(model.fit(layout(X), y, weights), expected, X)
    assert model.score(X, y, weights) == expected.score(X, y, weights)


@pytest.mark.parametrize("class_weight", [None, "balanced"])
@pytest.mark.parametrize(
    ("cv", "scoring"), [(None, None), (3, None), (3, "neg_mean_squared_error")]
)
@pytest.mark.parametrize("problem", [(90, 6, 2), (40, 70, 4)], ids=str)
def test_search_matches_ridge_classifier_cv(problem, cv, scoring, class_weight):
    X, y = make_classes(*problem)
    params = {"cv": cv, "scoring": scoring, "class_weight": class_weight}
    model = SGDRidgeClassifierCV(ALPHAS, **params).fit(X, y)
    if cv is None or class_weight is None:  # otherwise RidgeClassifierCV weights its scores too
        assert model.alpha_ == RidgeClassifierCV(ALPHAS, **params).fit(X, y).alpha_
    assert_same_model(model, RidgeClassifier(model.alpha_, class_weight=class_weight).fit(X, y), X)


@pytest.mark.parametrize("multilabel", [False, True])
def test_leave_one_out_accuracy_equals_refitting(multilabel):
    X, y = make_classes(30, multilabel=multilabel)
    y = y if multilabel else LABEL_TYPES["strings"](y)
    model = SGDRidgeClassifierCV(ALPHAS[:2], scoring="accuracy").fit(X, y)
    for alpha, score in zip(ALPHAS, model.scores_, strict=False):
        fits = (
            RidgeClassifier(alpha).fit(np.delete(X, i, 0), np.delete(y, i, 0)) for i in range(30)
        )
        assert score == pytest.approx(
            np.mean([m.score(X[[i]], y[[i]]) for i, m in enumerate(fits)])
        )


def test_sparse_multilabel_targets():
    X, y = make_classes(multilabel=True)
    assert_same_model(SGDRidgeClassifier().fit(X, sp.csr_array(y)), RidgeClassifier().fit(X, y), X)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("n_features", [6, 70])
def test_stream_with_one_class_in_each_chunk_is_exact(n_features, n_classes):
    X, codes = make_classes(90, n_features, n_classes)
    y, model = LABEL_TYPES["strings"](codes), SGDRidgeClassifier(class_weight={"z": 3})
    for label in np.unique(y):
        model.partial_fit(X[y == label], y[y == label], classes=np.unique(y))
        model = pickle.loads(pickle.dumps(model))
    assert_same_model(model, RidgeClassifier(class_weight={"z": 3}).fit(X, y), X)


def test_sgd_with_validation_labels():
    X, codes = make_classes(600)
    y = LABEL_TYPES["strings"](codes)
    model = SGDRidgeClassifier(early_stopping=True, random_state=0)
    model.fit(X[:500], y[:500], X_val=X[500:], y_val=y[500:])
    errors = model.decision_function(X[500:]) - np.where(y[500:, None] == model.classes_, 1, -1)
    assert model.history_["validation_mse"].min() == pytest.approx(np.mean(errors**2), rel=0.02)


@pytest.mark.parametrize(
    ("params", "arguments", "message"),
    [
        ({}, {"y": [9, 9]}, r"not in classes: \[9\]"),
        ({}, {"classes": [0, 1]}, "differs from the fitted classes_"),
        ({}, {"y": [[0, 1], [1, 0]]}, "one label per row"),
        ({}, {"y": [0, np.nan]}, "NaN"),
        ({}, {"y": [0, 1, 2]}, "inconsistent numbers of samples"),
        ({"class_weight": "balanced"}, {}, "partial_fit cannot use it"),
        ({"class_weight": "even"}, {}, "'class_weight' parameter"),
        ({"class_weight": {0: -1}}, {}, "Negative"),
    ],
)
def test_invalid_chunk_leaves_the_model_unchanged(params, arguments, message):
    X, y = make_classes()
    model = SGDRidgeClassifier().partial_fit(X, y, [0, 1, 2]).set_params(**params)
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=message):
        model.partial_fit(**{"X": X[:2], "y": y[:2]} | arguments)
    assert pickle.dumps(model) == before


def test_explicit_cv_accepts_sparse_multilabel_targets():
    X, Y = make_classes(multilabel=True)
    model = SGDRidgeClassifierCV(ALPHAS, cv=3)
    expected = clone(model).fit(X, Y)
    assert_array_equal(model.fit(X, sp.csr_array(Y)).scores_, expected.scores_)


def test_first_chunk_needs_classes():
    with pytest.raises(ValueError, match="classes must be passed"):
        SGDRidgeClassifier().partial_fit(*make_classes())


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(
    "model",
    [
        SGDRidgeClassifier(),
        *mark_exhaustive(SGDRidgeClassifier(solver="cg")),
        SGDRidgeClassifierCV([1.0]),
        "stream",
    ],
    ids=str,
)
def test_targets_of_many_classes_are_never_dense(model, layout):
    rng, n_samples, n_classes = np.random.default_rng(0), 40_000, 300
    y = rng.integers(n_classes, size=n_samples)
    X = rng.normal(size=(n_classes, 3))[y] + rng.normal(size=(n_samples, 3))
    fitted = SGDRidgeClassifier() if model == "stream" else clone(model)
    options = {"classes": range(n_classes)} if model == "stream" else {}

    def fit_and_predict():
        nonlocal fitted
        fit = clone(fitted).partial_fit if options else fitted.fit
        fitted = fit(layout(X), y, **options)
        fitted.predict(layout(X))

    assert measure_peak_bytes(fit_and_predict) < 8 * n_samples * n_classes / 2
    expected = RidgeClassifier().fit(X, y == 7)
    assert_allclose(fitted.coef_[7], expected.coef_, rtol=1e-5)


@pytest.mark.parametrize("multilabel", [False, True])
@pytest.mark.parametrize(
    "model",
    [
        SGDRidgeClassifier(class_weight="balanced"),
        SGDRidgeClassifierCV(ALPHAS),
        SGDRidgeClassifierCV(ALPHAS, cv=2),
    ],
    ids=str,
)
def test_dask_labels(model, multilabel):
    da = pytest.importorskip("dask.array")
    X, y = make_classes(multilabel=multilabel)
    if not multilabel:  # sorted, so that no chunk has every class
        X, y = X[np.argsort(y)], LABEL_TYPES["strings"](np.sort(y))
    X_lazy, y_lazy = da.from_array(X, (25, -1)), da.from_array(y, 40)
    actual, expected = clone(model).fit(X_lazy, y_lazy), clone(model).fit(X, y)
    assert_same_model(actual, expected, X)
    assert_array_equal(actual.predict(X_lazy).compute(), expected.predict(X))
    assert actual.score(X_lazy, y_lazy) == pytest.approx(expected.score(X, y))


@pytest.mark.parametrize("model", [SGDRidgeClassifier(), SGDRidgeClassifierCV([1.0])], ids=str)
def test_meta_estimators_shap_and_skops(model):
    X, y = make_classes()
    # The calibrator prefers `predict_proba`, whose own temperature only this method undoes.
    calibration = "temperature" if hasattr(model, "predict_proba") else "sigmoid"
    for wrap, method in (
        (lambda m: CalibratedClassifierCV(m, method=calibration), "predict_proba"),
        (OneVsRestClassifier, "decision_function"),
    ):
        actual, expected = (
            getattr(wrap(m).fit(X, y), method)(X) for m in (model, RidgeClassifier())
        )
        assert_allclose(actual, expected, atol=1e-6)
    model = clone(model).fit(X, y)
    explanation = pytest.importorskip("shap").LinearExplainer(model, X)(X)
    assert_allclose(
        explanation.values.sum(axis=1) + explanation.base_values,
        model.decision_function(X),
        atol=1e-12,
    )
    skops = pytest.importorskip("skops.io")
    loaded = skops.loads(skops.dumps(model), trusted=[f"sklearn_sgdridge.{type(model).__name__}"])
    assert_same_model(loaded, model, X, atol=0)


def test_sdca_solves_many_classes_in_batches():
    rng, n_samples, n_classes = np.random.default_rng(0), 8000, 500
    X, y = rng.normal(size=(n_samples, 3)), np.arange(n_samples) % n_classes
    model = SGDRidgeClassifier(1e4, solver="sdca", random_state=0).fit(X[:9], y[:9])
    # All classes at once would take eight dense copies of the targets.
    assert measure_peak_bytes(lambda: model.fit(X, y), False) < 4 * 8 * n_samples * n_classes
    assert_allclose(model.coef_, RidgeClassifier(1e4).fit(X, y).coef_, atol=1e-8)


def test_validation_labels_of_many_classes():
    X, y = np.random.default_rng(0).normal(size=(4000, 3)), np.arange(4000) % 300
    model = SGDRidgeClassifier(solver="sgd", random_state=0).fit(X[:900], y[:900], X_val=X, y_val=y)
    errors = model.decision_function(X) - np.where(y[:, None] == model.classes_, 1, -1)
    assert model.history_["validation_mse"][-1] == pytest.approx(np.mean(errors**2))
    with pytest.raises(ValueError, match="inconsistent numbers of samples"):
        model.fit(X[:900], y[:900], X_val=X[1:], y_val=y)


@pytest.mark.parametrize(
    "convert",
    [lambda y: pd.cut(y, 3), lambda y: [datetime.date(2020, 1, 1 + code) for code in y]],
    ids=["intervals", "dates"],
)
def test_sortable_objects_are_labels(convert):
    X, y = make_classes()
    model, expected = SGDRidgeClassifier().fit(X, convert(y)), SGDRidgeClassifier().fit(X, y)
    assert_array_equal(model.predict(X), model.classes_[expected.predict(X)])
