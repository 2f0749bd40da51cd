"""Standard errors, against statsmodels, explicit formulas and a simulation."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.base import clone
from sklearn.datasets import load_diabetes
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_sgdridge import SGDRidge, SGDRidgeClassifier, SGDRidgeCV, merge_models
from sklearn_sgdridge.inference import summarize_coefficients

from ..reference import make_regression_data


def fit_stream(model, X, y):
    for rows in np.array_split(np.arange(len(y)), 5):
        model.partial_fit(X[rows], y[rows])
    return model


def fit_dask(model, X, y):
    da = pytest.importorskip("dask.array")
    return model.fit(da.from_array(X, (len(y) // 3, -1)), y)


FIT_METHODS = {
    "fit": lambda model, X, y: model.fit(X, y),
    "sparse": lambda model, X, y: model.fit(sp.csr_array(X), y),
    "cg": lambda model, X, y: model.set_params(solver="cg", tol=1e-12).fit(X, y),
    "loaded": lambda model, X, y: pickle.loads(pickle.dumps(model.fit(X, y))),
    "stream": lambda model, X, y: fit_stream(model.set_params(keep_statistics="auto"), X, y),
    "dask": fit_dask,
}


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("shape", [(40, 3), (1500, 70)], ids=str)
@pytest.mark.parametrize("method", FIT_METHODS)
def test_zero_alpha_equals_ols(method, shape, fit_intercept):
    OLS = pytest.importorskip("statsmodels.regression.linear_model").OLS
    X, y = make_regression_data(*shape)
    model = SGDRidge(0, fit_intercept=fit_intercept, keep_statistics=True)
    model = FIT_METHODS[method](model, X, y)
    design = np.column_stack([np.ones(len(X)), X]) if fit_intercept else X
    expected, table = OLS(y, design).fit(), pd.DataFrame(summarize_coefficients(model, 0.9))
    assert list(table) == ["feature", "coef", "std_error", "lower", "upper", "p_value"]
    assert table.feature[0] == ("intercept" if fit_intercept else "x0")
    assert_allclose(table.std_error, expected.bse, rtol=1e-8)
    assert_allclose(table[["lower", "upper"]], expected.conf_int(0.1), rtol=1e-8, atol=1e-10)
    mean, std = model.predict(X[:9], return_std=True)
    assert_allclose(mean, expected.fittedvalues[:9], rtol=1e-8)
    assert_allclose(std, expected.get_prediction(design[:9]).se_obs, rtol=1e-8)


@pytest.mark.parametrize("n_samples", [50, 5000])
@pytest.mark.parametrize("method", ["fit", "stream", "dask"])
def test_residuals_of_a_near_perfect_fit_are_not_lost(method, n_samples):
    X, _ = make_regression_data(n_samples, 8)
    noise = np.random.default_rng(1).normal(size=n_samples)
    tables = (
        summarize_coefficients(FIT_METHODS[method](SGDRidge(0, keep_statistics=True), X, y))
        for y in (X.sum(axis=1) + 1e-10 * noise, 1e-10 * noise)
    )
    assert_allclose(*(table["std_error"] for table in tables), rtol=1e-4)


@pytest.mark.parametrize("shape", [(60, 5), (12, 20), (3000, 8)], ids=str)
def test_weights_penalties_and_targets_follow_the_formulas(shape):
    X, Y = make_regression_data(*shape, n_targets=2)
    weights, factors = 1.0 + np.arange(len(X)) % 3, np.arange(shape[1]) / 2
    model = SGDRidge([3.0, 40.0], penalty_factor=factors, half_life=500, keep_statistics=True)
    table = pd.DataFrame(summarize_coefficients(model.fit(X, Y, weights).set_params(alpha=1)))
    std = model.predict(X, return_std=True)[1]
    decay = 0.5 ** (np.arange(len(X))[::-1] / 500)
    weights, n_observations = weights * decay, decay.sum() ** 2 / np.sum(decay**2)
    design = np.column_stack([np.ones(len(X)), X])
    gram = design.T * weights @ design
    for target, alpha in enumerate([3.0, 40.0]):
        inverse = np.linalg.inv(gram + alpha * np.diag([0, *factors]))
        squares = weights @ (Y - model.predict(X))[:, target] ** 2
        variance = squares / (n_observations - np.trace(gram @ inverse))
        rows = table[table.target == target]
        assert_allclose(rows.std_error, np.sqrt(variance * inverse.diagonal()), rtol=1e-8)
        leverages = np.vecdot(design @ inverse, design)
        expected_std = np.sqrt(variance * (n_observations / weights.sum() + leverages))
        assert_allclose(std[:, target], expected_std, rtol=1e-8)


def test_frequency_weights_equal_repeated_rows():
    X, y = make_regression_data(30, 3)
    counts, model = np.arange(30) % 3, SGDRidge(keep_statistics=True)
    weighted = summarize_coefficients(model.fit(X, y, counts), weight_type="frequency")
    repeated = summarize_coefficients(model.fit(X.repeat(counts, axis=0), y.repeat(counts)))
    assert_allclose(weighted["upper"], repeated["upper"])


def test_dependent_columns_give_the_predictive_std_of_independent_ones():
    X, y = make_regression_data(4000, 4)
    model, columns = SGDRidge(0, keep_statistics=True), [0, 1, 2, 3, 0, 0]
    expected = model.fit(X, y).predict(X[:5], return_std=True)
    assert_allclose(model.fit(X[:, columns], y).predict(X[:5, columns], return_std=True), expected)


@pytest.mark.parametrize("alpha", [0, 25])
def test_intervals_cover_the_truth_at_their_confidence(alpha):
    """With alpha, the truth is drawn from the prior that it stands for."""
    rng, n_trials = np.random.default_rng(0), 2000
    X, coef = rng.normal(size=(41, 4)), rng.normal(size=(4, n_trials)) / 5
    Y = X @ coef + rng.normal(size=(41, n_trials))
    model = SGDRidge(alpha, keep_statistics=True).fit(X[1:], Y[1:])
    table = pd.DataFrame(summarize_coefficients(model, 0.9)).query("feature != 'intercept'")
    is_covered = (table.lower < coef.T.ravel()) & (coef.T.ravel() < table.upper)
    assert is_covered.mean() == pytest.approx(0.9, abs=0.015)
    mean, std = model.predict(X[:1], return_std=True)
    assert np.mean(np.abs(Y[0] - mean) < 1.645 * std) == pytest.approx(0.89, abs=0.025)


def test_pipeline_and_lazy_predictions():
    X, y = make_regression_data(50, 2)
    frame = pd.DataFrame(X, columns=["age", "dose"])
    pipeline = make_pipeline(StandardScaler(), SGDRidge(0, keep_statistics=True)).fit(frame, y)
    assert list(summarize_coefficients(pipeline)["feature"]) == ["intercept", "age", "dose"]
    model = SGDRidge(0, keep_statistics=True).fit(X, y)
    expected = model.predict(X, return_std=True)
    assert_allclose(pipeline.predict(frame, return_std=True), expected)
    lazy = model.predict(pytest.importorskip("dask.array").from_array(X, 20), return_std=True)
    assert_allclose([part.compute() for part in lazy], expected)


@pytest.mark.parametrize(
    ("model", "n_samples", "message"),
    [
        (SGDRidge(), 30, "keep_statistics=True"),
        (SGDRidge(solver="sgd"), 30, "keep_statistics=True"),
        (SGDRidgeCV(), 30, "keep_statistics=True"),
        (SGDRidge(positive=True, keep_statistics=True), 30, "positive=True"),
        (SGDRidge(0, keep_statistics=True), 4, "degrees of freedom"),
    ],
)
def test_models_without_a_posterior_are_rejected(model, n_samples, message):
    X, y = make_regression_data(n_samples, 3)
    model.fit(X, y)
    for call in lambda: summarize_coefficients(model), lambda: model.predict(X, return_std=True):
        with pytest.raises(ValueError, match=message):
            call()


def test_invalid_arguments():
    X, y = make_regression_data(30, 3)
    with pytest.raises(ValueError, match="confidence must be above 0 and below 1"):
        summarize_coefficients(SGDRidge(keep_statistics=True).fit(X, y), 95)
    with pytest.raises(TypeError, match="Got SGDRidgeClassifier"):
        summarize_coefficients(SGDRidgeClassifier().fit(X, y > 3))


@pytest.mark.filterwarnings("error")
def test_inexact_sgd_coefficients_warn():
    X, y = load_diabetes(return_X_y=True)
    model = SGDRidge(0, solver="sgd", keep_statistics=True, random_state=0)
    summarize_coefficients(model.fit(X, y))
    model.set_params(learning_rate=0.01).fit(X, y)
    with pytest.warns(ConvergenceWarning, match="standard errors from the exact solution"):
        summarize_coefficients(model)


@pytest.mark.parametrize("scale", [1e-3, 1e6])
def test_precision_weights_equal_wls_at_any_scale(scale):
    WLS = pytest.importorskip("statsmodels.regression.linear_model").WLS
    X, y = make_regression_data(40, 2)
    weights = np.linspace(1, 5, 40) * (np.arange(40) % 2)
    design = np.column_stack([np.ones(40), X])
    expected = WLS(y[1::2], design[1::2], weights[1::2]).fit()
    model = SGDRidge(0, keep_statistics=True).fit(X, y, scale * weights)
    table = summarize_coefficients(model)
    assert_allclose(table["std_error"], expected.bse, rtol=1e-8)
    assert_allclose(table["p_value"], expected.pvalues, rtol=1e-8)
    prediction = expected.get_prediction(design, weights=np.full(40, weights[1::2].mean()))
    assert_allclose(model.predict(X, return_std=True)[1], prediction.se_obs, rtol=1e-8)


@pytest.mark.parametrize("scale", [1, 30, 1e3, 1e5])
@pytest.mark.parametrize("has_rows", [False, True])
def test_wide_intervals_follow_the_formulas_at_any_scale(has_rows, scale):
    rng = np.random.default_rng(0)
    X = scale * rng.normal(size=(30, 200))
    y = X @ rng.normal(size=200) + rng.normal(size=30)
    U, singular_values, Vt = np.linalg.svd(X - X.mean(axis=0), full_matrices=False)
    values = 1 / (1 + singular_values[:-1] ** 2)  # the eigenvalues of M
    variance = np.sum((values * (y @ U[:, :-1])) ** 2) / values.sum()
    std_error = np.sqrt(variance * (1 - (1 - values) @ Vt[:-1] ** 2))
    expected = std_error * stats.t.ppf(0.975, values.sum() ** 2 / np.sum(values**2))
    rows = {"X": X, "y": y} if has_rows else {}
    table = summarize_coefficients(SGDRidge(keep_statistics=not has_rows).fit(X, y), **rows)
    assert_allclose((table["upper"] - table["coef"])[1:], expected, rtol=1e-4)


def test_forgetting_counts_the_same_rows_in_fits_streams_and_merges():
    X, y = make_regression_data(200, 3)
    weights, template = (
        1.0 * (np.arange(200) % 70 < 40),
        SGDRidge(half_life=30, keep_statistics=True),
    )
    expected = summarize_coefficients(clone(template).fit(X, y, weights))["upper"]
    stream, parts = clone(template), []
    for rows in np.array_split(np.arange(200), 4):
        stream = pickle.loads(pickle.dumps(stream.partial_fit(X[rows], y[rows], weights[rows])))
        parts.append(clone(template).fit(X[rows], y[rows], weights[rows]))
    continued = SGDRidge(half_life=30).fit(X[:150], y[:150], weights[:150])
    for model in (
        stream,
        merge_models(parts),
        continued.partial_fit(X[150:], y[150:], weights[150:]),
    ):
        assert_allclose(summarize_coefficients(model)["upper"], expected)
    table = summarize_coefficients(stream, X=X, y=y, sample_weight=weights)
    assert_allclose(table["upper"], expected)


DEPENDENT_COLUMNS = {
    "zero": (lambda X: np.zeros((len(X), 1)), []),
    "constant": (lambda X: np.full((len(X), 1), 0.1), ["intercept"]),
    "multiple": (lambda X: 2.0**30 * X[:, :1], ["x0"]),
    "sum": (lambda X: X[:, :1] + X[:, 1:2], ["x0", "x1"]),
    "shifted": (lambda X: X[:, :1] + 2.0**-8, ["intercept", "x0"]),
    "one-hot": (lambda X: np.eye(3)[np.arange(len(X)) % 3], ["intercept"]),
}


@pytest.mark.parametrize("cov_type", ["statistics", "nonrobust", "HC1"])
@pytest.mark.parametrize("n_samples", [60, 20_000])
@pytest.mark.parametrize("name", DEPENDENT_COLUMNS)
def test_only_unidentified_coefficients_have_infinite_errors(name, n_samples, cov_type):
    def summarize(X):
        rows = {} if cov_type == "statistics" else {"X": X, "y": y, "cov_type": cov_type}
        model = SGDRidge(0, keep_statistics=not rows).fit(X, y)
        return pd.DataFrame(summarize_coefficients(model, **rows)).set_index("feature")

    (X, y), (build_columns, involved) = make_regression_data(n_samples, 3), DEPENDENT_COLUMNS[name]
    X = np.round(64 * X) + np.array([0, 0, 1.7e9])
    X = np.hstack([X, build_columns(X)])
    table, expected = summarize(X), summarize(X[:, :-1])
    unidentified = involved + [f"x{index}" for index in range(3, X.shape[1])]
    assert list(table.index[np.isinf(table.std_error)]) == unidentified
    assert (table.p_value[unidentified] == 1).all()
    identified = table.index.difference(unidentified)
    assert_allclose(table.std_error[identified], expected.std_error[identified], rtol=1e-6)


def test_prediction_outside_the_span_of_the_rows_has_an_infinite_std():
    X, y = make_regression_data(50, 2)
    model = SGDRidge(0, keep_statistics=True).fit(X[:, [0, 1, 1]], y)
    assert np.isinf(model.predict([[1, 2, 2], [1, 2, 3]], return_std=True)[1]).tolist() == [
        False,
        True,
    ]


@pytest.mark.parametrize(
    "parameters", [{}, {"scale_alpha": False, "penalty_factor": [0, 1, 2]}], ids=str
)
def test_search_keeps_statistics_on_request(parameters):
    X, y = make_regression_data(60, 3)
    search = SGDRidgeCV(keep_statistics=True, **parameters).fit(X, y)
    model = SGDRidge(search.alpha_, keep_statistics=True, **parameters).fit(X, y)
    saved = pickle.dumps(search)
    assert b"sklearn_sgdridge._" not in saved
    assert_allclose(
        pickle.loads(saved).predict(X, return_std=True), model.predict(X, return_std=True)
    )
    with pytest.raises(ValueError, match="keep_statistics=True"):
        search.set_params(keep_statistics="auto").fit(X, y).predict(X, return_std=True)
    table = summarize_coefficients(search, X=X, y=y)
    assert_allclose(table["upper"], summarize_coefficients(model)["upper"])


def test_dependence_between_timestamps_and_a_duration_spares_other_columns():
    rng = np.random.default_rng(0)
    start, duration = 17 * 10**11 + rng.integers(10**11, size=500), rng.integers(10, size=500)
    x, y = rng.normal(size=(2, 500))
    X = np.column_stack([start, start + duration, duration, x])
    std_error = summarize_coefficients(SGDRidge(0).fit(X, y), X=X, y=y)["std_error"]
    assert np.isinf(std_error[1:4]).all()
    X = X[:, [0, 2, 3]]
    expected = summarize_coefficients(SGDRidge(0).fit(X, y), X=X, y=y)["std_error"]
    assert std_error[4] == pytest.approx(expected[3], rel=1e-4)
