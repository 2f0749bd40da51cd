"""Every container, dtype and memory layout gives the same result as a float64 ndarray."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_sgdridge import SGDRidge, SGDRidgeCV

from ..covering import mark_exhaustive, mark_exhaustive_except
from ..input_formats import (
    ALPHA,
    FORMS,
    LARGE,
    LAYOUTS,
    SMALL,
    SOLVERS,
    WIDE,
    as_readonly,
    as_unaligned,
    make_estimator,
    make_feature_names,
    make_integer_data,
    make_pandas_frame,
    make_polars_frame,
)
from ..reference import compute_relative_error, solve_reference

# Each of these formats makes numba compile the kernels for another signature.
EXTRA_SIGNATURES = {"uint8", "csr, int64", "csr, strided", "csr, uint8", "csr, float16"}


def parametrize_format(formats):
    default_formats = formats.keys() - EXTRA_SIGNATURES
    return pytest.mark.parametrize(
        "input_format", mark_exhaustive_except(formats, *default_formats)
    )


def assert_matches_reference(solver, X_input, X, y):
    """Check the results for `X_input` against the ndarray X, of shape (n_samples, n_features)."""
    model = make_estimator(solver).fit(X_input, y)
    coef, intercept = solve_reference(X, y, ALPHA)
    tolerance = 2e-2 if solver == "sgd" else 1e-6
    assert compute_relative_error(X, model.coef_, coef) < tolerance
    assert_allclose(model.intercept_, intercept, atol=tolerance * y.std())
    predictions = model.predict(X_input)
    assert type(predictions) is np.ndarray
    assert predictions.dtype == model.coef_.dtype
    atol = 100 * np.finfo(predictions.dtype).eps * np.abs(y).max()
    assert_allclose(predictions, X @ model.coef_ + model.intercept_, rtol=0, atol=atol)
    return model


@pytest.mark.filterwarnings("ignore:Constructing a DIA matrix")
@pytest.mark.parametrize("solver", SOLVERS)
@parametrize_format(FORMS)
def test_small_input(input_format, solver):
    X, y = make_integer_data(SMALL)
    model = assert_matches_reference(solver, FORMS[input_format](X), X, y)
    assert model.coef_.dtype == (np.float32 if input_format == "float32" else np.float64)
    has_names = input_format.startswith(("pandas", "polars"))
    assert list(getattr(model, "feature_names_in_", [])) == (
        make_feature_names(X) if has_names else []
    )


@pytest.mark.parametrize("solver", SOLVERS)
@parametrize_format(LAYOUTS)
def test_large_input(input_format, solver):
    X, y = make_integer_data(LARGE)
    assert_matches_reference(solver, FORMS[input_format](X), X, y)


@pytest.mark.parametrize("solver", ["direct", "svrg", "sdca"])
@pytest.mark.parametrize("input_format", ["column-major", "strided", "float16", "csr, duplicates"])
def test_wide_input(input_format, solver):
    X, y = make_integer_data(WIDE)
    model = make_estimator(solver).fit(FORMS[input_format](X), y)
    X -= X.mean(axis=0)
    coef = X.T @ np.linalg.solve(X @ X.T + ALPHA * np.eye(len(X)), y - y.mean())
    assert compute_relative_error(X, model.coef_, coef) < 1e-6


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("shape", [SMALL, LARGE])
def test_memory_mapped_input(shape, solver, tmp_path):
    X, y = make_integer_data(shape)
    np.save(tmp_path / "X.npy", X)
    np.save(tmp_path / "y.npy", y)
    X_memmap, y = (np.load(tmp_path / name, mmap_mode="r") for name in ("X.npy", "y.npy"))
    assert_array_equal(
        assert_matches_reference(solver, X_memmap, X, y).coef_,
        make_estimator(solver).fit(X, y).coef_,
    )


@pytest.mark.parametrize("solver", mark_exhaustive_except(SOLVERS, "auto", "cg"))
@pytest.mark.parametrize(
    "convert",
    [
        lambda X: X.astype(bool),
        *mark_exhaustive(lambda X: sp.csr_array(X.astype(bool))),
        lambda X: make_pandas_frame(X, "bool"),
        lambda X: make_pandas_frame(X, "boolean", "bool", "float64"),
        lambda X: make_polars_frame(X, pl.Boolean),
        lambda X: make_polars_frame(X, pl.Boolean, pl.Float64),
    ],
    ids=["array", "csr", "pandas", "pandas, mixed", "polars", "polars, mixed"],
)
def test_boolean_input(convert, solver):
    X, y = make_integer_data(SMALL)
    X = np.sign(X)
    assert_matches_reference(solver, convert(X), X, y)


@pytest.mark.parametrize("solver", mark_exhaustive_except(SOLVERS, "auto", "direct"))
@pytest.mark.parametrize("shape", [SMALL, LARGE])
@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
def test_integers_do_not_overflow(convert, shape, solver):
    X, y = make_integer_data(shape)
    X *= 28  # up to 252
    model = (
        make_estimator(solver).set_params(alpha=ALPHA * 28**2).fit(convert(X.astype(np.uint8)), y)
    )
    error = compute_relative_error(X, model.coef_, solve_reference(X, y, model.alpha)[0])
    assert error < (2e-2 if solver == "sgd" else 1e-6)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("shape", [SMALL, SMALL[::-1]])
def test_sparse_matrix_with_no_entries(shape, solver):
    y = np.arange(shape[0]) * 1.0
    model = make_estimator(solver).fit(sp.csr_array(shape), y)
    assert not model.coef_.any()
    assert_allclose(model.predict(sp.csr_array(shape)), y.mean())


VECTOR_FORMATS = {
    "list": np.ndarray.tolist,
    "uint8": lambda v: v.astype(np.uint8),
    "float16": lambda v: v.astype(np.float16),
    "big-endian": lambda v: v.astype(">f8"),
    "object": lambda v: v.astype(object),
    "strided": lambda v: np.repeat(v, 2)[::2],
    "read-only": as_readonly,
    "unaligned": as_unaligned,
    "pandas": lambda v: pd.Series(v, index=np.arange(len(v))[::-1]),
    "pandas, nullable": lambda v: pd.Series(v).astype("Int64"),
    "pandas, sparse": lambda v: pd.Series(v).astype(pd.SparseDtype(float, 0.0)),
    "polars": lambda v: pl.Series(v).cast(pl.Int32),
}


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("shape", [SMALL, LARGE])
def test_target_and_weight_formats(shape, solver):
    X, y = make_integer_data(shape)
    y, weights = np.round(y - y.min()) % 256, np.arange(len(y)) % 3 * 1.0
    model = make_estimator(solver).set_params(tol=1e-2)
    expected = model.fit(X, y, weights).coef_
    for input_format, convert in VECTOR_FORMATS.items():
        assert_array_equal(model.fit(X, convert(y), convert(weights)).coef_, expected, input_format)


@pytest.mark.parametrize("weight", [2, 2.0, np.float32(2), np.array(2.0)], ids=repr)
def test_scalar_sample_weight(weight):
    X, y = make_integer_data(SMALL)
    assert_allclose(SGDRidge(2).fit(X, y, weight).coef_, solve_reference(X, y, 1)[0], atol=1e-12)


@pytest.mark.parametrize("make_frame", [make_pandas_frame, make_polars_frame])
def test_dataframe_target(make_frame):
    X, y = make_integer_data(SMALL)
    Y = np.column_stack([y, X[:, 0]])
    Y_frame = (
        make_frame(Y, "Float64", "int8")
        if make_frame is make_pandas_frame
        else make_frame(Y, pl.Float64, pl.Int8)
    )
    assert_allclose(SGDRidge().fit(X, Y_frame).coef_, solve_reference(X, Y)[0], atol=1e-12)


@pytest.mark.filterwarnings("ignore:Constructing a DIA matrix")
@parametrize_format(FORMS)
def test_partial_fit_and_cv_accept_every_format(input_format):
    X, y = make_integer_data(SMALL)
    stream = SGDRidge(ALPHA).partial_fit(FORMS[input_format](X[:60]), y[:60])
    stream.partial_fit(FORMS[input_format](X[60:]), y[60:])
    search = SGDRidgeCV([ALPHA], scoring="r2").fit(FORMS[input_format](X), y)
    for model in stream, search:
        assert compute_relative_error(X, model.coef_, solve_reference(X, y, ALPHA)[0]) < 1e-6
    assert_allclose(search.scores_, SGDRidgeCV([ALPHA]).fit(X, y).scores_, rtol=1e-5)


@pytest.mark.parametrize("input_format", ["strided", "float16", "uint8", "big-endian", "float32"])
def test_predict_in_multiple_blocks(input_format):
    X, y = make_integer_data((2**16 + 1, 32))
    model = SGDRidge().fit(X[:100], np.column_stack([y, -y])[:100])
    assert_allclose(
        model.predict(FORMS[input_format](X)), X @ model.coef_.T + model.intercept_, atol=1e-10
    )


@pytest.mark.parametrize("estimator_class", [SGDRidge, SGDRidgeCV])
@pytest.mark.filterwarnings("ignore:X has feature names")
@pytest.mark.parametrize("input_format", ["row-major", "list", "csr", "pandas", "polars"])
def test_predict_with_assigned_coefficients(input_format, estimator_class):
    X, _ = make_integer_data(SMALL)
    model, convert = estimator_class(), FORMS[input_format]
    for coef in np.arange(6.0), np.arange(12.0).reshape(2, 6):
        model.coef_, model.intercept_ = coef, 0.5
        assert_allclose(model.predict(convert(X)), X @ coef.T + 0.5)
        with pytest.raises(ValueError, match=r"X has 5 features, but SGDRidge\w* is expecting 6"):
            model.predict(convert(X[:, :5]))
