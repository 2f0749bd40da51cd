"""Scores equal those of refits where the weights or the metric depend on several rows."""

import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.metrics import (
    explained_variance_score,
    get_scorer,
    matthews_corrcoef,
    root_mean_squared_error,
)
from sklearn.model_selection import (
    KFold,
    LeaveOneGroupOut,
    LeaveOneOut,
    TimeSeriesSplit,
    cross_val_predict,
    cross_val_score,
)

from sklearn_sgdridge import SGDRidgeClassifier, SGDRidgeClassifierCV, SGDRidgeCV

from ..memory import measure_peak_bytes
from ..reference import make_regression_data

pytestmark = pytest.mark.filterwarnings("ignore:The best alpha")

RNG = np.random.default_rng(0)
LABELS = np.repeat([0, 1, 2], [30, 20, 10])
X = RNG.normal(size=(60, 8)) + np.eye(8)[LABELS]
MULTILABEL = (X[:, :3] > 0.8).astype(int)
COUNTS = RNG.integers(0, 4, 60) * (1 + (LABELS == 1))
FOLDS = KFold(5, shuffle=True, random_state=0)
FORMATS = [np.asarray, sp.csr_array, lambda X: da.from_array(X, chunks=(25, -1))]


@pytest.mark.parametrize("y", [LABELS, MULTILABEL], ids=["multiclass", "multilabel"])
@pytest.mark.parametrize("is_distributed", [False, True])
def test_balanced_sample_weight_equals_repeated_rows(y, is_distributed):
    expected = RidgeClassifier(class_weight="balanced").fit(
        X.repeat(COUNTS, 0), y.repeat(COUNTS, 0)
    )
    inputs = [da.from_array(values, 25) if is_distributed else values for values in (X, y, COUNTS)]
    model = SGDRidgeClassifier(class_weight="balanced").fit(*inputs)
    assert_allclose(model.decision_function(X), expected.decision_function(X), atol=1e-9)


def test_balanced_class_of_zero_weight_counts_as_removed():
    is_kept = LABELS != 1
    model = SGDRidgeClassifier(class_weight="balanced").fit(X, LABELS, is_kept * 1.0)
    expected = RidgeClassifier(class_weight="balanced").fit(X[is_kept], LABELS[is_kept])
    assert_allclose(model.decision_function(X)[:, 2], expected.decision_function(X), atol=1e-9)


@pytest.mark.parametrize("convert", FORMATS, ids=["dense", "sparse", "dask"])
@pytest.mark.parametrize("y", [LABELS, MULTILABEL], ids=["multiclass", "multilabel"])
def test_balanced_folds_equal_refits(y, convert):
    search = SGDRidgeClassifierCV([30.0], cv=FOLDS, class_weight="balanced", store_cv_results=True)
    search.fit(convert(X), y, COUNTS)
    for train, test in FOLDS.split(X):
        model = SGDRidgeClassifier(30.0, class_weight="balanced")
        expected = model.fit(X[train], y[train], COUNTS[train]).decision_function(X[test])
        assert_allclose(search.cv_results_[test, :, 0], expected, atol=1e-8)


def test_balanced_leave_one_out_equals_refits():
    reference = RidgeClassifier(1e4, class_weight="balanced")
    expected = cross_val_score(reference, X, LABELS, cv=LeaveOneOut()).mean()
    search = SGDRidgeClassifierCV([1e4], scoring="accuracy", class_weight="balanced")
    assert search.fit(X, LABELS).cv_scheme_ == "stratified-folds"
    assert search.best_score_ == pytest.approx(expected, abs=0.1)
    assert search.set_params(cv=LeaveOneOut()).fit(X, LABELS).best_score_ == pytest.approx(expected)


@pytest.mark.parametrize("cv", [LeaveOneOut(), KFold(60)], ids=["formula", "refits"])
@pytest.mark.parametrize(
    ("scoring", "metric"),
    [
        ("explained_variance", explained_variance_score),
        ("neg_root_mean_squared_error", lambda *pair: -root_mean_squared_error(*pair)),
        (lambda *args: get_scorer("explained_variance")(*args), explained_variance_score),
    ],
    ids=["explained variance", "RMSE", "function"],
)
def test_single_row_folds_are_pooled(scoring, metric, cv):
    X, y = make_regression_data(60, 20)
    search = SGDRidgeCV([0.03, 1000], cv=cv, scoring=scoring).fit(X, y)
    expected = [metric(y, cross_val_predict(Ridge(a), X, y, cv=cv)) for a in search.alphas_]
    assert_allclose(search.scores_, expected)


def test_single_row_folds_pool_only_the_tested_rows():
    X, y = make_regression_data(60, 5)
    predictions = [Ridge().fit(X[:row], y[:row]).predict(X[[row]])[0] for row in range(50, 60)]
    cv = TimeSeriesSplit(10, test_size=1)
    search = SGDRidgeCV([1.0], cv=cv, scoring="explained_variance").fit(X, y)
    assert search.best_score_ == pytest.approx(explained_variance_score(y[50:], predictions))


def test_leave_one_out_pools_matthews_correlation():
    search = SGDRidgeClassifierCV([1.0], cv=LeaveOneOut(), scoring="matthews_corrcoef")
    predictions = cross_val_predict(RidgeClassifier(), X, LABELS, cv=LeaveOneOut())
    assert search.fit(X, LABELS).best_score_ == pytest.approx(
        matthews_corrcoef(LABELS, predictions)
    )


def test_memory_grows_with_the_rows_and_not_with_the_groups():
    def measure(n_groups):
        X, y = make_regression_data(100 * n_groups, 5)
        search, groups = SGDRidgeCV([1.0], cv=LeaveOneGroupOut()), np.arange(len(y)) % n_groups
        return measure_peak_bytes(lambda: search.fit(X, y, groups=groups))

    assert measure(200) < 16 * measure(20)
