"""scikit-learn's estimator contract, and compatibility with Ridge."""

import subprocess
import sys
import tracemalloc

import joblib
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.linear_model import Ridge
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

from sklearn_sgdridge import SGDRidge

from ..convergence_warnings import record_convergence_warnings
from ..covering import mark_exhaustive
from ..reference import make_regression_data, to_dense

SOLVERS = ["direct", "cg", "svrg", "sdca", "sgd"]
ESTIMATORS = [SGDRidge(solver=solver) for solver in ["auto", *SOLVERS]]
WEIGHT_CHECKS = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]


def get_expected_failures(model):
    return dict.fromkeys(WEIGHT_CHECKS, "plain SGD is noisy") if model.solver == "sgd" else {}


def run_estimator_check(estimator, check):
    if estimator.solver in ("cg", "svrg", "sdca") and check.func.__name__ in WEIGHT_CHECKS:
        estimator = clone(estimator).set_params(tol=1e-10)  # these checks use rtol=1e-7
    with record_convergence_warnings() as messages:
        check(estimator)
    for message in messages:  # some checks' data needs more than max_iter
        assert estimator.solver in ("sgd", "sdca")
        assert message.startswith(f'The "{estimator.solver}" solver did not reach')


@parametrize_with_checks(
    [SGDRidge(solver=solver) for solver in ("auto", "cg", "sgd")],
    expected_failed_checks=get_expected_failures,
)
def test_estimator_checks(estimator, check):
    run_estimator_check(estimator, check)


@pytest.mark.exhaustive
@parametrize_with_checks([SGDRidge(solver=solver) for solver in ("direct", "svrg", "sdca")])
def test_estimator_checks_of_other_solvers(estimator, check):
    run_estimator_check(estimator, check)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_feature_names(estimator):
    check_dataframe_column_names_consistency("SGDRidge", estimator)


def test_is_a_regressor():
    assert issubclass(SGDRidge, RegressorMixin)
    assert issubclass(SGDRidge, BaseEstimator)


@pytest.mark.parametrize("solver", ["auto", "svrg"])
def test_grid_search_in_processes_agrees_with_ridge(solver):
    X, y = make_regression_data(60, 30)
    actual, expected = (
        GridSearchCV(
            Pipeline([("scale", StandardScaler()), ("model", model)]),
            {"model__alpha": np.logspace(-3, 3, 7)},
            n_jobs=n_jobs,
        ).fit(X, y)
        for model, n_jobs in ((SGDRidge(solver=solver, random_state=0), 2), (Ridge(), 1))
    )
    assert_allclose(*(s.cv_results_["mean_test_score"] for s in (actual, expected)), atol=1e-6)
    assert actual.best_params_ == expected.best_params_
    assert 0 < actual.best_index_ < 6


def test_sample_weight_is_routed():
    X, y = make_regression_data(80, 4)
    weights = np.random.default_rng(0).exponential(size=80)

    def compute_scores(model, weighted):
        scaler = StandardScaler().set_fit_request(sample_weight=True)
        scorer = get_scorer("r2").set_score_request(sample_weight=True)
        pipeline = make_pipeline(scaler, model.set_fit_request(sample_weight=weighted))
        return cross_val_score(pipeline, X, y, scoring=scorer, params={"sample_weight": weights})

    with config_context(enable_metadata_routing=True):
        assert_allclose(compute_scores(SGDRidge(), True), compute_scores(Ridge(), True))
        assert_allclose(compute_scores(SGDRidge(), False), compute_scores(Ridge(), False))
        assert not np.allclose(compute_scores(SGDRidge(), True), compute_scores(SGDRidge(), False))


@pytest.mark.exhaustive
def test_joblib_round_trip_into_a_new_process(tmp_path):
    X, y = make_regression_data(80, 4)
    models = [make_pipeline(StandardScaler(), SGDRidge(solver=s, random_state=0)) for s in SOLVERS]
    joblib.dump(([model.fit(X, y) for model in models], X), tmp_path / "saved")
    script = """if True:
        import joblib, sys
        models, X = joblib.load(sys.argv[1])
        joblib.dump([model.predict(X) for model in models], sys.argv[1])
    """
    subprocess.run([sys.executable, "-c", script, tmp_path / "saved"], check=True)
    assert_array_equal(joblib.load(tmp_path / "saved"), [model.predict(X) for model in models])


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("n_targets", [None, 1, 3])
@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int64])
def test_shapes_and_dtypes_match_ridge(dtype, n_targets, fit_intercept, solver):
    X, y = make_regression_data(40, 4, n_targets)
    X = X.astype(dtype)

    def get_shapes_and_dtypes(model):
        model.set_params(fit_intercept=fit_intercept, random_state=0).fit(X, y)
        results = model.coef_, model.intercept_, model.predict(X)
        return [(np.shape(result), np.asarray(result).dtype) for result in results]

    assert get_shapes_and_dtypes(SGDRidge(solver=solver, tol=1e-3)) == get_shapes_and_dtypes(
        Ridge()
    )


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("dtype", [np.float64, *mark_exhaustive(np.float32)])
@pytest.mark.parametrize("layout", [np.ascontiguousarray, np.asfortranarray, sp.csr_array])
def test_input_is_neither_modified_nor_copied(layout, dtype, solver):
    values, targets = make_regression_data(40_000, 64, density=0.9)
    values = values.astype(dtype)
    X, y, weights = layout(values.copy()), targets.copy(), np.full(len(values), 0.5)
    model = SGDRidge(100.0, solver=solver, tol=0.5, n_iter_no_change=1, random_state=0)
    model.fit(X, y, weights)  # compiles outside the measurement
    tracemalloc.start()
    try:
        model.fit(X, y, weights).predict(X)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 0.8 * values.nbytes
    assert np.array_equal(to_dense(X), values)
    assert np.array_equal(y, targets)
    assert (weights == 0.5).all()
