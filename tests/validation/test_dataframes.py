"""pandas input is read without a dense copy, whether its columns are dense or sparse."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from sklearn_sgdridge import SGDRidge, SGDRidgeCV

from ..reference import solve_reference

pytestmark = pytest.mark.filterwarnings("error")


def make_dummies(n_samples=200, n_categories=20, dtype=bool):
    """Return a sparse one-hot frame (n_samples, n_categories) and y (n_samples,)."""
    rng = np.random.default_rng(0)
    labels = pd.Series(rng.integers(n_categories, size=n_samples)).astype(str)
    return pd.get_dummies(labels, sparse=True, dtype=dtype), rng.standard_normal(n_samples)


def measure_peak_bytes(function):
    function()  # imports and compilation are not measured
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


VALUES = np.arange(200) % 7
EXTRA_COLUMNS = {
    "dense": VALUES / 2,
    "nullable": pd.array(VALUES, "Int64"),
    "categorical": pd.Categorical(VALUES),
    "non-zero fill": pd.arrays.SparseArray(VALUES, fill_value=3),
    "true fill": pd.arrays.SparseArray(VALUES > 0, fill_value=True),
    "unused NaN fill": pd.arrays.SparseArray(VALUES / 2, fill_value=np.nan),
    "block index": pd.arrays.SparseArray(VALUES, fill_value=0, kind="block"),
    "no entries": pd.arrays.SparseArray(0 * VALUES, fill_value=0),
}


@pytest.mark.parametrize("n_dummies", [1, 20], ids=["mostly dense", "mostly sparse"])
@pytest.mark.parametrize("column", EXTRA_COLUMNS.values(), ids=EXTRA_COLUMNS)
def test_sparse_frame_matches_dense_values(column, n_dummies):
    X, y = make_dummies()
    X = X.iloc[:, :n_dummies].assign(extra=column)
    dense = np.column_stack([np.asarray(X[name], float) for name in X])
    coef, intercept = solve_reference(dense, y)
    for model in (
        SGDRidge().fit(X, y),
        SGDRidge().partial_fit(X[:90], y[:90]).partial_fit(X[90:], y[90:]),
        SGDRidgeCV([1.0]).fit(X, y),
    ):
        assert list(model.feature_names_in_) == list(X)
        assert_allclose(model.coef_, coef, atol=1e-9)
        assert_allclose(model.predict(X), dense @ coef + intercept, atol=1e-9)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_sparse_frame_keeps_float_dtype(dtype):
    assert SGDRidge().fit(*make_dummies(dtype=dtype)).coef_.dtype == dtype


def test_empty_sparse_frame_is_rejected():
    X, y = make_dummies()
    with pytest.raises(ValueError, match="0 sample"):
        SGDRidge().fit(X[:0], y[:0])


def test_sparse_frame_as_target():
    Y, x = make_dummies()
    expected = SGDRidge().fit(x[:, None], Y.to_numpy(float)).coef_
    assert_allclose(SGDRidge().fit(x[:, None], Y).coef_, expected)


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (pd.arrays.SparseArray(np.where(VALUES, np.nan, 1)), r"NaN.*'extra'.*fillna\(0\)"),
        (pd.arrays.SparseArray(np.where(VALUES, 0, np.nan), fill_value=0), "X contains NaN"),
        (pd.Series(VALUES, dtype="Int64").shift(), "X contains NaN"),
        (pd.arrays.SparseArray(VALUES * 1j, fill_value=0), "Complex data"),
        ("cat", "X must hold numbers"),
        (pd.Timestamp("2024-01-01"), "duration values in column 'extra'"),
    ],
    ids=["NaN fill", "NaN entry", "NA", "complex", "string", "datetime"],
)
def test_invalid_column_in_sparse_frame(column, message):
    X, y = make_dummies()
    model = SGDRidge().fit(X.assign(extra=VALUES), y)
    for method in model.predict, lambda X: model.fit(X, y):
        with pytest.raises(ValueError, match=message):
            method(X.assign(extra=column))


@pytest.mark.parametrize("has_dense_column", [False, True])
def test_sparse_frame_is_not_densified(has_dense_column):
    X, y = make_dummies(20_000, 200)
    if has_dense_column:
        X = pd.concat([X, pd.Series(y**2, name="price")], axis=1)
    peak_bytes = measure_peak_bytes(lambda: SGDRidge().fit(X, y).predict(X))
    assert peak_bytes < 8 * X.size / 4


def test_float_frame_is_not_copied():
    X = pd.DataFrame(np.random.default_rng(0).standard_normal((100_000, 20)))
    peak_bytes = measure_peak_bytes(lambda: SGDRidge().fit(X, X[0]).predict(X))
    assert peak_bytes < 8 * X.size / 2
