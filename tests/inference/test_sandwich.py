"""Standard errors from the training rows: plain, robust and clustered."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_sgdridge import SGDRidge
from sklearn_sgdridge.inference import summarize_coefficients

from ..memory import measure_peak_bytes
from ..reference import make_regression_data

COV_TYPES = "nonrobust", "HC1", "cluster"
LAYOUTS = {
    "dense": np.asarray,
    "sparse": sp.csr_array,
    "frame": pd.DataFrame,
    "dask": lambda X: pytest.importorskip("dask.array").from_array(X, (len(X) // 3, -1)),
}


def summarize(model, X, y, weights, cov_type, groups, **options):
    groups = groups if cov_type == "cluster" else None
    rows = {"X": X, "y": y, "sample_weight": weights}
    return pd.DataFrame(
        summarize_coefficients(model, cov_type=cov_type, groups=groups, **rows, **options)
    )


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("shape", [(60, 3), (9000, 60)], ids=str)
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("cov_type", COV_TYPES)
def test_zero_alpha_equals_statsmodels(cov_type, layout, shape, is_weighted, fit_intercept):
    WLS = pytest.importorskip("statsmodels.regression.linear_model").WLS
    X, y = make_regression_data(*shape)
    rows = np.arange(len(y))
    groups, weights = rows**2 % 23, 7.0 * (rows % 4) if is_weighted else np.ones(len(y))
    weights[groups == 1] *= not is_weighted
    design, used = np.column_stack([np.ones(len(X)), X]) if fit_intercept else X, weights > 0
    options = {"cov_kwds": {"groups": groups[used]}} if cov_type == "cluster" else {}
    expected = WLS(y[used], design[used], weights[used]).fit(
        cov_type=cov_type, use_t=True, **options
    )
    X, weights = LAYOUTS[layout](X), weights if is_weighted else None
    model = SGDRidge(0, fit_intercept=fit_intercept, solver="direct").fit(X, y, weights)
    table = summarize(
        pickle.loads(pickle.dumps(model)), X, y, weights, cov_type, groups.astype(str)
    )
    assert_allclose(table.std_error, expected.bse, rtol=1e-8)
    assert_allclose(table[["lower", "upper"]], expected.conf_int(), rtol=1e-8, atol=1e-10)
    assert_allclose(table.p_value, expected.pvalues, rtol=1e-8, atol=1e-12)


@pytest.mark.parametrize("cov_type", COV_TYPES)
def test_frequency_weights_equal_repeated_rows(cov_type):
    X, Y = make_regression_data(40, 3, n_targets=2)
    counts, groups, model = np.arange(40) % 3, np.arange(40) % 7, SGDRidge([1.0, 30.0])
    table = summarize(
        model.fit(X, Y, counts), X, Y, counts, cov_type, groups, weight_type="frequency"
    )
    X, Y, groups = (values.repeat(counts, axis=0) for values in (X, Y, groups))
    assert_allclose(table.upper, summarize(model.fit(X, Y), X, Y, None, cov_type, groups).upper)


@pytest.mark.parametrize("cov_type", ["HC1", "cluster"])
def test_penalized_errors_approach_the_posterior_under_equal_noise(cov_type):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000, 3)) + 2
    y, groups = X @ [0.01, 0, -0.01] + rng.normal(size=len(X)), np.arange(len(X)) // 2
    model = SGDRidge(20_000).fit(X, y)
    actual, expected = (
        summarize(model, X, y, None, name, groups) for name in (cov_type, "nonrobust")
    )
    assert_allclose(actual.std_error, expected.std_error, rtol=0.03)


def test_pipeline_transforms_the_rows():
    X, y = make_regression_data(50, 2)
    frame = pd.DataFrame(X, columns=["age", "dose"])
    pipeline = make_pipeline(StandardScaler(), SGDRidge(0)).fit(frame, y)
    table = summarize(pipeline, frame, y, None, "HC1", None)
    expected = summarize(SGDRidge(0).fit(X, y), X, y, None, "HC1", None)
    assert list(table.feature) == ["intercept", "age", "dose"]
    assert_allclose(table.p_value[1:], expected.p_value[1:])


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("solver", ["auto", "cg", "svrg", "sdca", "sgd"])
def test_only_the_rows_of_the_fit_are_accepted(solver, dtype):
    X, y = make_regression_data(500, 20)
    X, weights = (X + 100).astype(dtype), 1.0 + np.arange(500) % 5
    model = SGDRidge(100, solver=solver, random_state=0).fit(X, y, weights)
    assert np.isfinite(summarize(model, X, y, weights, "HC1", None).std_error).all()
    others = [(X, y[::-1], weights), (X[:50], y[:50], weights[:50]), (X, y, 2 * weights)]
    if solver != "sgd":
        others += [(X, y, None), (X[5:], y[5:], weights[5:])]
    for rows in others:
        with pytest.raises(ValueError, match="not the rows of the fit"):
            summarize(model, *rows, "nonrobust", None)


def test_fixed_effects_need_no_dense_copy_and_no_rows_times_groups():
    rng, n_samples, n_levels = np.random.default_rng(0), 60_000, 300
    levels = np.arange(n_samples) % n_levels
    effects = sp.csr_array((np.ones(n_samples), (np.arange(n_samples), levels)))
    x, noise = rng.normal(size=(2, n_samples))
    X, y = sp.hstack([x[:, None], effects], format="csr"), x + levels + noise
    model, tables = SGDRidge(0).fit(X, y), []
    for cov_type in "HC1", "cluster":  # with a group for each row, they are equal
        tables.append(summarize(model, X, y, None, cov_type, np.arange(n_samples)))
    assert_allclose(*(table.std_error for table in tables))
    assert tables[0].std_error[1] == pytest.approx(n_samples**-0.5, rel=0.02)
    peak = measure_peak_bytes(
        lambda: summarize(model, X, y, None, "cluster", np.arange(n_samples) // 100)
    )
    assert peak < 8 * n_samples * n_levels / 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"cov_type": "HC3"}, "cov_type must be one of"),
        ({"weight_type": "counts"}, "weight_type must be one of"),
        ({"cov_type": "HC1", "X": None}, "needs the training rows"),
        ({"y": None}, "X and y must be passed together"),
        ({"cov_type": "cluster"}, "must be passed together"),
        ({"groups": np.arange(30)}, "must be passed together"),
        ({"cov_type": "cluster", "groups": np.arange(29)}, "groups must have shape"),
        ({"cov_type": "cluster", "groups": np.zeros(30)}, "at least 2 groups"),
        ({"cov_type": "cluster", "groups": np.tile([np.nan, 1], 15)}, "groups contains NaN"),
        ({"cov_type": "cluster", "groups": [np.nan, "a"] * 15}, "none missing"),
        ({"cov_type": "cluster", "groups": [None, "a"] * 15}, "none missing"),
        ({"X": np.ones((30, 2))}, "X has 2 features"),
        ({"y": np.ones((30, 2))}, "y has 2 targets"),
    ],
)
def test_invalid_arguments(arguments, message):
    X, y = make_regression_data(30, 3)
    with pytest.raises(ValueError, match=message):
        summarize_coefficients(SGDRidge().fit(X, y), **{"X": X, "y": y} | arguments)


def test_other_rows_without_a_gradient_are_rejected():
    X, y = make_regression_data(50, 3)
    model = SGDRidge(0).fit(X, y)
    for rows in (np.tile(X, (4, 1)), np.tile(y, 4)), (X, model.predict(X)):
        with pytest.raises(ValueError, match="not the rows of the fit"):
            summarize(model, *rows, None, "nonrobust", None)


def test_forgotten_groups_do_not_count():
    rng, groups = np.random.default_rng(0), np.arange(1000) // 10
    X, y = rng.normal(size=(1000, 1)), rng.normal(size=1000)
    table = summarize(SGDRidge(0, half_life=20).fit(X, y), X, y, None, "cluster", groups)
    decay = 0.5 ** (np.arange(100) / 2)
    expected = stats.t.ppf(0.975, decay.sum() ** 2 / np.sum(decay**2) - 1)
    assert_allclose((table.upper - table.coef) / table.std_error, expected)
