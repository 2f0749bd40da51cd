"""`standardize=True` equals a Pipeline with a StandardScaler, in every estimator and input."""

import pickle
import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Ridge, RidgeClassifier, RidgeCV
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_sgdridge import (
    SGDRidge,
    SGDRidgeClassifier,
    SGDRidgeClassifierCV,
    SGDRidgeCV,
    merge_models,
)
from sklearn_sgdridge.inference import summarize_coefficients

from ..reference import compute_relative_error, make_regression_data, solve_reference, to_dense

ALPHAS = [0.1, 10.0, 1000.0]


def make_raw_data(n_samples, n_features, density=1.0, seed=0):
    """Return columns with scales from 1e-4 to 1e4, of which one is constant."""
    X, y = make_regression_data(n_samples, n_features, density=density, seed=seed)
    X *= np.random.default_rng(seed).permutation(np.geomspace(1e-4, 1e4, n_features))
    X[:, 1] = 0.1
    return X, y


def assert_matches_scaler(model, X, y, weights=None, rtol=1e-5):
    X = to_dense(X)
    with np.errstate(invalid="ignore"):  # with weights, its constant columns' variance can be < 0
        scales = StandardScaler().fit(X, sample_weight=weights).scale_
    options = weights, model.penalty_factor, model.fit_intercept, model.positive
    alpha = model.alpha_ if hasattr(model, "alpha_") else model.alpha
    coef, intercept = solve_reference(X / scales, y, alpha, *options)
    assert compute_relative_error(X / scales, model.coef_ * scales, coef) < rtol
    assert_allclose(model.predict(X), X / scales @ coef + intercept, atol=10 * rtol * y.std())


@given(
    shape=st.sampled_from([(60, 6), (25, 70)]),
    solver=st.sampled_from(["auto", "direct", "cg", "svrg", "sdca"]),
    flags=st.tuples(*[st.booleans()] * 4),
    seed=st.integers(0, 1000),
)
def test_fit_matches_scaler(shape, solver, flags, seed):
    fit_intercept, is_sparse, is_weighted, has_factors = flags
    rng, (X, y) = np.random.default_rng(seed), make_raw_data(*shape, 0.6, seed)
    weights = rng.integers(4, size=len(y)) if is_weighted else None
    model = SGDRidge(30.0, standardize=True, fit_intercept=fit_intercept, solver=solver)
    model.set_params(
        random_state=0, penalty_factor=rng.uniform(0.5, 5, shape[1]) if has_factors else None
    )
    assert_matches_scaler(model.fit(sp.csr_array(X) if is_sparse else X, y, weights), X, y, weights)


@pytest.mark.parametrize("solver", ["auto", "cg"])
@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("shape", [(20, 60), (60, 8)])
def test_zero_alpha_gives_least_norm_in_standardized_units(shape, layout, solver):
    X, y = make_raw_data(*shape)
    X[:, 3] = 1000 * X[:, 2]
    model = SGDRidge(0, standardize=True, solver=solver, random_state=0).fit(layout(X), y)
    assert_matches_scaler(model, X, y)


@pytest.mark.parametrize("solver", ["auto", "cg"])
def test_zero_alpha_is_the_limit_of_small_alphas_with_penalty_factor(solver):
    X, y = make_regression_data(20, 60)
    factors = np.geomspace(0.1, 10, 60)
    model = SGDRidge(0, penalty_factor=factors, solver=solver, random_state=0).fit(X, y)
    expected = solve_reference(X, y, 1e-9, penalty_factor=factors)[0]
    assert compute_relative_error(X, model.coef_, expected) < 1e-5


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("params", [{"positive": True}, {"penalty_factor": [0, 1, 2, 0, 1]}])
def test_constraints_and_unpenalized_columns(params, fit_intercept):
    X, y = make_raw_data(50, 5)
    model = SGDRidge(20.0, standardize=True, fit_intercept=fit_intercept, **params)
    assert_matches_scaler(model.fit(X, y), X, y)


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_timestamps_and_columns_that_are_constant_to_rounding(fit_intercept, layout):
    X, y = make_regression_data(80, 4)
    X[:, 0], X[:, 1] = 1.7e9 + 1e3 * X[:, 0], np.where(y > y.mean(), 0.3, 0.1 + 0.2)
    model = SGDRidge(5.0, standardize=True, fit_intercept=fit_intercept).fit(layout(X), y)
    pipeline = make_pipeline(StandardScaler(with_mean=fit_intercept), Ridge(5.0, solver="svd"))
    pipeline.set_params(ridge__fit_intercept=fit_intercept).fit(X, y)
    assert_allclose(model.predict(X), pipeline.predict(X), atol=1e-6)


def test_automatic_sgd_is_near_the_scaled_solution():
    X, y = make_raw_data(400, 6)
    model = SGDRidge(100.0, standardize=True, solver="sgd", random_state=0).fit(X, y)
    assert_matches_scaler(model, X, y, rtol=1e-2)


@pytest.mark.parametrize("shape", [(20_000, 40), (60, 20_000)])
@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
def test_memory_is_that_of_a_plain_fit(layout, shape):
    X, y = make_regression_data(*shape, density=0.3)
    X, peaks = layout(X), []
    for standardize in False, True:
        model = SGDRidge(standardize=standardize, random_state=0).fit(X, y)
        tracemalloc.start()
        model.fit(X, y)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] + 0.2 * 8 * X.size


def test_wide_sparse_rows_beside_a_weakly_penalized_column():
    X, y = make_regression_data(40, 900, density=0.05)
    X[:, 0], factors = np.arange(40), np.append(1e-10, np.ones(899))
    model = SGDRidge(standardize=True, penalty_factor=factors, solver="direct")
    assert_matches_scaler(model.fit(sp.csr_array(X), y), X, y)


@pytest.mark.parametrize(
    "model", [SGDRidgeClassifier(40.0), SGDRidgeClassifierCV([40.0])], ids=repr
)
def test_classifiers_match_scaler(model):
    X, y = make_raw_data(90, 6)
    labels = np.digitize(y, np.quantile(y, [0.3, 0.6]))
    expected = make_pipeline(StandardScaler(), RidgeClassifier(40.0)).fit(X, labels)
    model.set_params(standardize=True).fit(X, labels)
    assert_allclose(model.decision_function(X), expected.decision_function(X), atol=1e-8)


def convert_input(kind, X, y):
    if kind == "dask":
        da = pytest.importorskip("dask.array")
        return da.from_array(X, (17, -1)), da.from_array(y, 17)
    return sp.csr_array(X) if kind == "sparse" else X, y


@pytest.mark.filterwarnings("ignore:The best alpha")
@pytest.mark.parametrize("kind", ["dense", "sparse", "dask"])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("shape", [(80, 6), (30, 90)])
@pytest.mark.parametrize("solver", ["auto", "cg"])
def test_folds_use_their_own_variances(solver, shape, fit_intercept, kind):
    X, y = make_raw_data(*shape, density=0.7)
    X[:, 0] *= np.geomspace(1, 30, len(X))
    X[10:, 2] = 0  # constant in the first fold's training rows
    search = SGDRidgeCV(ALPHAS, cv=3, standardize=True, fit_intercept=fit_intercept, solver=solver)
    search.fit(*convert_input(kind, X, y))
    ridge = Ridge(fit_intercept=fit_intercept)
    pipeline = make_pipeline(StandardScaler(with_mean=fit_intercept), ridge)
    expected = GridSearchCV(pipeline, {"ridge__alpha": ALPHAS}).set_params(cv=3).fit(X, y)
    assert_allclose(search.scores_, expected.cv_results_["mean_test_score"], 1e-4, 1e-5)
    assert_matches_scaler(search, X, y)


@pytest.mark.filterwarnings("ignore:The best alpha")
@pytest.mark.parametrize("kind", ["dense", "sparse", "dask"])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("shape", [(80, 6), (30, 90)])
def test_leave_one_out_uses_the_variances_of_all_rows(shape, fit_intercept, kind):
    X, y = make_raw_data(*shape, density=0.7)
    options = {"fit_intercept": fit_intercept, "scoring": "r2", "store_cv_results": True}
    search = SGDRidgeCV(ALPHAS, standardize=True, **options).fit(*convert_input(kind, X, y))
    expected = RidgeCV(ALPHAS, **options).fit(
        StandardScaler(with_mean=fit_intercept).fit_transform(X), y
    )
    assert_allclose(search.cv_results_, expected.cv_results_, atol=1e-6)


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_dask_fit_matches_scaler(fit_intercept):
    X, y = make_raw_data(80, 6)
    model = SGDRidge(20.0, standardize=True, fit_intercept=fit_intercept)
    assert_matches_scaler(model.fit(*convert_input("dask", X, y)), X, y)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("half_life", [None, 150])
@pytest.mark.parametrize("chunk_size", [1, 7, 120])
@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
def test_stream_uses_the_variances_of_all_rows_so_far(layout, chunk_size, half_life, fit_intercept):
    X, y = make_raw_data(240, 5)
    X[:, 0] *= np.geomspace(1, 100, len(X))
    X[:150, 2] = 0
    model = SGDRidge(10.0, standardize=True, fit_intercept=fit_intercept, half_life=half_life)
    model.fit(X[:100], y[:100])
    for stop in range(100 + chunk_size, len(X), chunk_size):
        model.partial_fit(layout(X[stop - chunk_size : stop]), y[stop - chunk_size : stop])
        weights = 0.5 ** (np.arange(stop)[::-1] / (half_life or np.inf))
        assert_matches_scaler(model, X[:stop], y[:stop], weights)
        errors = model.predict(X[:stop]) - y[:stop]
        assert_allclose(model.history_["mse"][-1], np.average(errors**2, weights=weights), 1e-5)


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_saved_streams_continue_and_merge(fit_intercept):
    X, y = make_raw_data(90, 5)
    X[:30] *= 10
    params = {"standardize": True, "fit_intercept": fit_intercept, "keep_statistics": True}
    parts = [SGDRidge(10.0, **params).fit(X[rows], y[rows]) for rows in (slice(30), slice(30, 60))]
    merged = merge_models(pickle.loads(pickle.dumps(parts)))
    assert_matches_scaler(merged, X[:60], y[:60])
    assert_matches_scaler(pickle.loads(pickle.dumps(merged)).partial_fit(X[60:], y[60:]), X, y)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("has_rows", [True, False])
@pytest.mark.parametrize("model_class", [SGDRidge, SGDRidgeCV])
def test_standard_errors_are_in_raw_units(model_class, has_rows, fit_intercept):
    X, y = make_raw_data(80, 5)
    X = np.delete(X, 1, axis=1)
    tables = []
    for standardize, values in (True, X), (False, X / X.std(axis=0)):
        model = model_class([20.0], standardize=standardize, fit_intercept=fit_intercept)
        model.set_params(keep_statistics=not has_rows).fit(values, y)
        tables.append(summarize_coefficients(model, **{"X": values, "y": y} if has_rows else {}))
    assert_allclose(tables[0]["std_error"][-4:] * X.std(axis=0), tables[1]["std_error"][-4:])
    assert_allclose(tables[0]["p_value"], tables[1]["p_value"], 1e-6)


@pytest.mark.parametrize(
    ("method", "params", "n_features"),
    [
        ("fit", {"learning_rate": 0.01}, 3),
        ("partial_fit", {"learning_rate": 0.01}, 3),
        ("partial_fit", {"solver": "sgd"}, 3),
        ("partial_fit", {}, 5000),
    ],
)
def test_row_steps_name_the_scaler(method, params, n_features):
    model = SGDRidge(standardize=True, **params)
    with pytest.raises(ValueError, match="StandardScaler"):
        getattr(model, method)(*make_regression_data(10, n_features))
    assert not hasattr(model, "coef_")


def test_turning_it_on_during_a_stream():
    X, y = make_raw_data(400, 4)
    model = SGDRidge(10.0).partial_fit(X[:399], y[:399]).set_params(standardize=True)
    assert_matches_scaler(model.partial_fit(X[399:], y[399:]), X, y)
    model = SGDRidge(fit_intercept=False).partial_fit(X[:399], y[:399])
    coef = model.coef_.copy()
    with pytest.raises(ValueError, match="variances were not kept"):
        model.set_params(standardize=True).partial_fit(X[399:], y[399:])
    assert_array_equal(model.coef_, coef)
