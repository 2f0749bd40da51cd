"""Invalid data raises an error that names the cause, and changes neither model nor data."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from sklearn.exceptions import NotFittedError

from sklearn_sgdridge import SGDRidge, SGDRidgeCV

from ..fitted_models import FIT_MODES, assert_unchanged, make_fitted_model
from ..input_formats import (
    FORMS,
    LARGE,
    SMALL,
    SOLVERS,
    make_integer_data,
    make_pandas_frame,
)

ENTRY_POINTS = ["auto", "partial_fit", "cv"]
SHAPES = {"small": SMALL, "large": LARGE, "wide": (20, 50)}
parametrize_fit_mode = pytest.mark.parametrize("fit_mode", FIT_MODES)
parametrize_shape = pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
parametrize_layout = pytest.mark.parametrize(
    "input_format", ["row-major", "column-major", "strided", "csr"]
)


def assert_rejected(fit_mode, message, X, y, weights=None):
    model, fit = make_fitted_model(
        fit_mode, np.shape(X)[1] if np.ndim(X) == 2 and np.shape(X)[1] > 2 else 6
    )
    before = pickle.dumps((model, X, y, weights))
    with pytest.raises(ValueError, match=message):
        fit(X, y, weights)
    assert pickle.dumps((model, X, y, weights)) == before


@parametrize_fit_mode
@parametrize_shape
@parametrize_layout
def test_fit_rejects_non_finite_values(input_format, shape, fit_mode):
    for value, description in (np.nan, "NaN"), (np.inf, "infinity"), (-np.inf, "infinity"):
        X, y = make_integer_data(shape)
        X_invalid, y_invalid, weights = X.copy(), y.copy(), np.ones(len(y))
        row = {"NaN": -1, "infinity": 0 if value > 0 else 11}[description]
        X_invalid[row, -1] = y_invalid[row] = weights[row] = value
        X, X_invalid = FORMS[input_format](X), FORMS[input_format](X_invalid)
        assert_rejected(fit_mode, f"X contains {description}", X_invalid, y)
        assert_rejected(fit_mode, f"y contains {description}", X, y_invalid)
        assert_rejected(fit_mode, f"sample_weight contains {description}", X, y, weights)
        weights[row] = 0
        assert_rejected(fit_mode, f"X contains {description}", X_invalid, y, weights)
        assert_rejected(fit_mode, f"y contains {description}", X, y_invalid, weights)


@parametrize_shape
@pytest.mark.parametrize("input_format", ["row-major", "column-major", "float16", "csr", "pandas"])
@pytest.mark.parametrize("column", [0, 2], ids=["nonzero coefficient", "zero coefficient"])
@pytest.mark.parametrize(("value", "description"), [(np.nan, "NaN"), (np.inf, "infinity")])
def test_predict_rejects_non_finite_values(value, description, column, input_format, shape):
    X, y = make_integer_data(shape)
    model = SGDRidge().fit(FORMS[input_format](X), y)
    X[-2, column] = value
    with pytest.raises(ValueError, match=f"X contains {description}"):
        model.predict(FORMS[input_format](X))


@pytest.mark.filterwarnings("ignore:X has feature names")
@pytest.mark.parametrize("fit_mode", ENTRY_POINTS)
@pytest.mark.parametrize(
    "encode_missing",
    [
        np.ma.masked_invalid,
        lambda X: pd.DataFrame(X).astype("Int64"),
        lambda X: pd.DataFrame(np.sign(X)).astype("boolean"),
        lambda X: pd.DataFrame(X).astype("Int64").astype(object),
        lambda X: pl.DataFrame(X).fill_nan(None).cast(pl.Int64),
        lambda X: pl.DataFrame(X).fill_nan(None).cast(pl.Boolean),
        lambda X: np.where(np.isnan(X), None, X),
    ],
    ids=["masked", "Int64", "boolean", "NA", "null", "null boolean", "None"],
)
def test_missing_values(encode_missing, fit_mode):
    X, y = make_integer_data(SMALL)
    X[5, 0] = np.nan
    model, fit = make_fitted_model(fit_mode)
    for call in lambda: fit(encode_missing(X), y), lambda: model.predict(encode_missing(X)):
        with pytest.raises(ValueError, match=r"X contains .*NaN"):
            call()
    with pytest.raises(ValueError, match=r"y contains .*NaN"):
        fit(make_integer_data(SMALL)[0], encode_missing(X[:, :1]))


@parametrize_fit_mode
@parametrize_shape
@parametrize_layout
def test_values_whose_squares_overflow(input_format, shape, fit_mode):
    X, y = make_integer_data(shape)
    convert = FORMS[input_format]
    assert_rejected(fit_mode, "squares overflow", convert(X * 1e160), y)
    assert_rejected(fit_mode, "squares overflow", convert(X), y * 1e160)
    X[3, 0], X[4, 0] = 1.7e308, -1.7e308
    assert_rejected(fit_mode, "squares overflow", convert(X), y)


@pytest.mark.parametrize("fit_mode", ["auto", "cv"])
def test_coefficients_that_overflow_float32(fit_mode):
    X, y = make_integer_data(SMALL)
    assert_rejected(fit_mode, "coefficients overflow float32", X.astype(np.float32), y * 1e60)


@parametrize_fit_mode
@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (np.arange(120) - 1, "Negative values in sample_weight"),
        (-1, "Negative values in sample_weight"),
        (np.full(120, 1e308), "Overflow in the sum of sample_weight"),
        (np.ones(119), r"sample_weight.shape == \(119,\), expected \(120,\)"),
        (np.ones((120, 1)), r"sample_weight.shape == \(120, 1\)"),
        ("balanced", "sample_weight.*'balanced'"),
    ],
    ids=["negative", "negative number", "huge", "short", "column", "text"],
)
def test_invalid_sample_weight(weights, message, fit_mode):
    assert_rejected(fit_mode, message, *make_integer_data(SMALL), weights)


@pytest.mark.parametrize("fit_mode", [*SOLVERS, "cv"])
@parametrize_shape
@parametrize_layout
def test_all_zero_sample_weight(input_format, shape, fit_mode):
    X, y = make_integer_data(shape)
    assert_rejected(
        fit_mode, "sample_weight is zero for every row", FORMS[input_format](X), y, np.zeros(len(y))
    )


@pytest.mark.parametrize("fit_mode", ENTRY_POINTS)
@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda X, y: (X, y[1:]), r"inconsistent numbers of samples: \[120, 119\]"),
        (lambda X, y: (sp.csr_array(X[1:]), y), r"inconsistent numbers of samples: \[119, 120\]"),
        (lambda X, y: (X, None), "y is None"),
        (lambda X, y: (X, 1.0), "y must have shape"),
        (lambda X, y: (X, y[:, None, None]), "y must have shape"),
        (lambda X, y: (X, X[:, :0]), "y must have shape"),
        (lambda X, y: (X, y + 1j), "Complex data"),
        (lambda X, y: (X, ["cat"] * 120), "y.*'cat'"),
        (lambda X, y: (X[:, 0], y), "Expected 2D array"),
        (lambda X, y: (X[:, :, None], y), "dim 3"),
        (lambda X, y: (X[:0], y[:0]), "0 sample"),
        (lambda X, y: (X[:, :0], y), "0 feature"),
        (lambda X, y: (sp.csr_array((0, 6)), y[:0]), "0 sample"),
        (lambda X, y: (sp.coo_array(y), y), "Expected 2D input"),
        (lambda X, y: (X + 1j, y), "Complex data"),
        (lambda X, y: (sp.csr_array(X + 1j), y), "Complex data"),
        (lambda X, y: (np.full(X.shape, "cat"), y), "X.*'cat'"),
    ],
)
def test_invalid_shape_or_dtype(corrupt, message, fit_mode):
    assert_rejected(fit_mode, message, *corrupt(*make_integer_data(SMALL)))


@pytest.mark.parametrize("estimator_class", [SGDRidge, SGDRidgeCV])
def test_predict_rejects_mismatched_features(estimator_class):
    X, y = make_integer_data(SMALL)
    with pytest.raises(NotFittedError):
        estimator_class().predict(X)
    for X_subset in X[:, :5], sp.csr_array(X[:, :5]):
        with pytest.raises(ValueError, match=r"X has 5 features, but .* is expecting 6"):
            estimator_class().fit(X, y).predict(X_subset)
    frame = make_pandas_frame(X, "float64")
    with pytest.raises(ValueError, match="feature names should match"):
        estimator_class().fit(frame, y).predict(frame.iloc[:, ::-1])


def set_element(name, index, value):
    return lambda X: getattr(X, name).__setitem__(index, value)


def replace_attribute(name, transform):
    return lambda X: setattr(X, name, transform(getattr(X, name)))


COMPRESSED_DEFECTS = {
    "index too large": (set_element("indices", -1, 120), "out of range"),
    "index far too large": (set_element("indices", 0, 2**31 - 1), "out of range"),
    "negative index": (set_element("indices", 3, -1), "out of range"),
    "indptr decreases": (set_element("indptr", 1, 10**6), "malformed"),
    "indptr past the end": (set_element("indptr", -1, 10**6), "malformed"),
    "indptr starts below zero": (set_element("indptr", 0, -5), "malformed"),
    "indptr short": (replace_attribute("indptr", lambda a: a[:-1]), "malformed"),
    "data short": (replace_attribute("data", lambda a: a[:2]), "malformed"),
    "indices not integers": (replace_attribute("indices", lambda a: a * 0.0), "malformed"),
}
SPARSE_DEFECTS = {
    (input_format, name): case
    for input_format in ("csr", "csc", "bsr")
    for name, case in COMPRESSED_DEFECTS.items()
}
SPARSE_DEFECTS |= {
    ("coo", "row too large"): (set_element("row", 0, 120), "out of range"),
    ("coo", "negative column"): (set_element("col", 0, -1), "out of range"),
    ("coo", "data short"): (replace_attribute("data", lambda a: a[:2]), "malformed"),
    ("lil", "index too large"): (lambda X: X.rows[1].__setitem__(0, 6), "out of range"),
    ("lil", "data long"): (set_element("data", 1, [1.0] * 10**5), "malformed"),
    ("dia", "data short"): (replace_attribute("data", lambda a: a[:1]), "malformed"),
}


@pytest.mark.filterwarnings("ignore:Constructing a DIA matrix")
@pytest.mark.parametrize(("input_format", "defect"), SPARSE_DEFECTS)
def test_malformed_sparse_matrices(input_format, defect):
    X, y = make_integer_data(SMALL)
    X, (corrupt, message) = (
        sp.csr_array(X).asformat(input_format),
        SPARSE_DEFECTS[input_format, defect],
    )
    corrupt(X)
    for fit_mode in ENTRY_POINTS:  # the structure is checked before a solver is selected
        assert_rejected(fit_mode, message, X, y)
        with pytest.raises(ValueError, match=message):
            make_fitted_model(fit_mode)[0].predict(X)


@pytest.mark.parametrize("estimator_class", [SGDRidge, SGDRidgeCV])
def test_failed_first_fit_leaves_model_unfitted(estimator_class):
    X, y = make_integer_data(SMALL)
    model = estimator_class()
    with pytest.raises(ValueError, match="NaN"):
        model.fit(make_pandas_frame(X, "float64"), y * np.nan)
    assert vars(model) == vars(estimator_class())


@parametrize_fit_mode
@pytest.mark.parametrize("input_format", ["row-major", "csr, unsorted", "csr, duplicates"])
def test_fit_and_predict_do_not_modify_input(input_format, fit_mode):
    X, y = make_integer_data(LARGE)
    data = FORMS[input_format](X), y, np.arange(len(y)) % 3 * 1.0
    model, fit = make_fitted_model(fit_mode, X.shape[1])
    with assert_unchanged(data):
        fit(*data)
        model.predict(data[0])
