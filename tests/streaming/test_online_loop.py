"""Streams that predict each chunk and then learn it."""

import copy
import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy.linalg import lapack
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_html_repr

from sklearn_sgdridge import SGDRidge, SGDRidgeClassifier

from ..memory import measure_peak_bytes
from ..reference import compute_relative_error, make_regression_data, solve_high_precision


def make_raw_data(n_samples):
    X, y = make_regression_data(n_samples, 6)
    X[:, 0], X[:, 1] = 1.7e9 + 60 * np.arange(n_samples), 1e5 * np.exp(X[:, 1] / 2)
    return X, y + 1e-5 * X[:, 0]


def make_nearly_dependent_data(n_samples):
    X, y = make_regression_data(n_samples, 6)
    X[:, 1] = X[:, 0] + 1e-6 * X[:, 1]
    return 1e3 * X, y


def make_one_hot_data(n_samples):
    X, y = make_regression_data(n_samples, 3)
    return np.hstack([X, np.eye(5)[np.arange(n_samples) * 5 // n_samples]]), y


PROBLEMS = {
    "plain": lambda n_samples: make_regression_data(n_samples, 12),
    "raw": make_raw_data,
    "nearly dependent": make_nearly_dependent_data,
    "one-hot": make_one_hot_data,
}
PARAMETERS = [
    {},
    {"alpha": 1e-6},
    {"half_life": 150},
    {"alpha": 0.01, "scale_alpha": False},
    {"alpha": 0.01, "scale_alpha": False, "half_life": 40},
    {"fit_intercept": False},
]


def iter_chunks(n_samples, size):
    return (slice(start, min(start + size, n_samples)) for start in range(0, n_samples, size))


@pytest.mark.parametrize("parameters", PARAMETERS, ids=str)
@pytest.mark.parametrize("problem", PROBLEMS)
def test_model_is_exact_from_the_first_row(problem, parameters):
    (X, y), model = PROBLEMS[problem](300), SGDRidge(**parameters)
    for stop in range(1, len(y) + 1):
        coef = model.partial_fit(X[stop - 1 : stop], y[stop - 1 : stop]).coef_
        if stop in (2, 3, 5, 9, 14, 40, 127, 300):
            weights = 0.5 ** (np.arange(stop)[::-1] / (model.half_life or np.inf))
            alpha = model.alpha * (1 if model.scale_alpha else weights.sum())
            expected = solve_high_precision(
                X[:stop], y[:stop], alpha, weights, None, model.fit_intercept
            )
            assert compute_relative_error(X[:stop], coef, expected) < 1e-6


@pytest.mark.parametrize("half_life", [None, 500])
@pytest.mark.parametrize(
    ("layout", "size"), [(np.asarray, 7), (sp.csr_array, 1), (sp.csr_array, 100)]
)
def test_predictions_and_history_equal_those_of_fits(layout, size, half_life):
    X, Y = make_regression_data(400 + 12 * size, 300, n_targets=2, density=0.03)
    weights = np.arange(len(X)) % 3 + (size < 100)
    model = SGDRidge(half_life=half_life, penalty_factor=np.linspace(0.5, 2, 300))
    model.partial_fit(X[:400], Y[:400], weights[:400])
    for rows in list(iter_chunks(len(X), size))[-(-400 // size) :]:
        seen = np.r_[:400, -(-400 // size) * size : rows.start]
        expected = clone(model).fit(X[seen], Y[seen], weights[seen])
        predictions = model.predict(layout(X[rows]))
        assert_allclose(predictions, expected.predict(X[rows]), atol=1e-7)
        assert copy.copy(model).history_["mse"][-1] == pytest.approx(expected.history_["mse"][-1])
        model.partial_fit(layout(X[rows]), Y[rows], weights[rows])
        mse = np.average(((predictions - Y[rows]) ** 2).mean(axis=1), weights=weights[rows])
        assert pickle.loads(pickle.dumps(copy.deepcopy(model))).history_["validation_mse"][
            -1
        ] == pytest.approx(mse)


@pytest.mark.parametrize("parameters", [{}, {"half_life": 1000}, {"scale_alpha": False}], ids=str)
@pytest.mark.parametrize("model_class", [SGDRidge, SGDRidgeClassifier])
def test_few_events_factorize(model_class, parameters, monkeypatch):
    X, y = make_regression_data(2300, 80)
    y, arguments = (y, {}) if model_class is SGDRidge else (y > 3, {"classes": [False, True]})
    model, sizes, factorize = model_class(**parameters), [], lapack.dpotrf
    model.partial_fit(X[:2000], y[:2000], **arguments)
    monkeypatch.setattr(
        lapack, "dpotrf", lambda A, **options: sizes.append(len(A)) or factorize(A, **options)
    )
    for rows in list(iter_chunks(len(y), 1))[2000:]:
        model.predict(X[rows])
        model.partial_fit(X[rows], y[rows])
    assert 0 < sizes.count(80) < 15
    assert_allclose(model.coef_, clone(model).fit(X, y).coef_, atol=1e-7)


def test_copies_continue_independently():
    X, y = make_regression_data(60, 5)
    model = SGDRidge()
    for rows in iter_chunks(40, 1):
        model.partial_fit(X[rows], y[rows]).predict(X)
    duplicate = copy.copy(model)
    for rows in list(iter_chunks(60, 1))[40:]:
        model.partial_fit(X[rows], y[rows]).predict(X)
        duplicate.partial_fit(-X[rows], y[rows]).predict(X)
    assert_allclose(model.coef_, SGDRidge().fit(X, y).coef_)
    assert_allclose(duplicate.coef_, SGDRidge().fit(np.vstack([X[:40], -X[40:]]), y).coef_)


def test_deferred_attributes_are_listed_and_displayed():
    X, y = make_regression_data(20, 100)
    assert "coef_" not in dir(SGDRidge())
    model = SGDRidge().partial_fit(X, y)
    assert {"coef_", "intercept_"} <= set(dir(model))
    for html in estimator_html_repr(model), estimator_html_repr(make_pipeline(model)):
        assert "coef_" in html
        assert "intercept_" in html


@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"average": 25, "learning_rate_schedule": "invscaling"},
        {"average": True, "alpha": [0.0, 3.0], "scale_alpha": False},
        {"half_life": 3, "fit_intercept": False},
    ],
    ids=str,
)
def test_sparse_steps_at_a_numeric_rate_equal_dense_ones(parameters):
    X = sp.random_array((120, 600), density=0.01, rng=0, format="csr")
    Y = X @ np.random.default_rng(0).normal(size=(600, 2)) + 3
    sparse, dense = (SGDRidge(learning_rate=0.1, random_state=0, **parameters) for _ in range(2))
    for rows in iter_chunks(120, 4):
        sparse.partial_fit(X[rows], Y[rows])
        dense.partial_fit(X[rows].toarray(), Y[rows])
        assert_allclose(sparse.predict(X[rows]), dense.predict(X[rows]), atol=1e-9)
    assert np.abs(sparse.coef_).max() > 0.05  # the random start is within 0.01 of zero
    for name, values in dense.history_.items():
        if name != "error":  # the change of the chunk's own columns
            assert_allclose(sparse.history_[name], values)
    sparse = pickle.loads(pickle.dumps(sparse))
    for rate in 0.1, "auto":  # the automatic rate continues from the column sums
        for model in sparse, dense:
            defaults = (
                {"average": False, "learning_rate_schedule": "constant"} if rate == "auto" else {}
            )
            model.set_params(learning_rate=rate, **defaults).partial_fit(X[:4], Y[:4])
        assert_allclose(sparse.coef_, dense.coef_, atol=1e-9)


def test_sparse_call_at_a_numeric_rate_allocates_nothing_of_the_width():
    X = sp.random_array((20, 2**21), density=1e-5, rng=0, format="csr")
    model, y = SGDRidge(learning_rate=0.01, average=True).partial_fit(X, np.ones(20)), np.ones(20)
    assert measure_peak_bytes(lambda: model.partial_fit(X, y).predict(X)) < 2**20


def run_online_loop(model, X, y):
    """Return the squared error of each prediction, from the second row on."""
    errors, _ = [], model.partial_fit(X[:1], y[:1])
    for rows in list(iter_chunks(len(y), 1))[1:]:
        errors.append((model.predict(X[rows]) - y[rows]).item() ** 2)
        model.partial_fit(X[rows], y[rows])
    return errors


@pytest.mark.parametrize("n_samples", [37, 193])
def test_small_penalty_beside_uncentered_timestamps_stays_exact(n_samples):
    rng = np.random.default_rng(0)
    start = 1.7e9 + np.cumsum(rng.exponential(30, n_samples))
    duration, (a, b, c, noise) = rng.exponential(5, n_samples), rng.normal(size=(4, n_samples))
    X = np.column_stack([start, start + duration, np.exp(10 + c), a, a + 1e-6 * b, 1e-4 * c])
    y = 0.3 * duration + X[:, 2:] @ [1e-4, 1, 2, 1e3] + noise
    model = SGDRidge(1e-4, fit_intercept=False)
    run_online_loop(model, X, y)
    expected = solve_high_precision(X, y, 1e-4, np.ones(n_samples), None, False)
    assert np.linalg.norm(model.coef_ - expected) < 1e-6 * np.linalg.norm(expected)


def test_large_target_mean_loses_no_digits():
    X, y = make_regression_data(49, 4)
    y, model = y + 1.7e15, SGDRidge()
    run_online_loop(model, X, y)
    assert_allclose(model.coef_, SGDRidge().fit(X, y - 1.7e15).coef_, rtol=1e-10)


@pytest.mark.parametrize("parameters", [{}, {"tol": 1e-10, "half_life": 200}], ids=str)
def test_history_has_the_error_of_every_prediction(parameters):
    (X, y), model = make_regression_data(250, 100), SGDRidge(**parameters)
    errors = run_online_loop(model, X, y)
    assert_allclose(model.history_["validation_mse"][1:], errors, rtol=1e-6)


@pytest.mark.parametrize("first_value", [0.0, 1.0])
@pytest.mark.parametrize("fit_intercept", [False, True])
def test_few_rows_are_not_saved_beside_a_constant_column(fit_intercept, first_value):
    X, y = make_regression_data(6, 100)
    X[:, 0] = first_value
    model = SGDRidge(fit_intercept=fit_intercept).partial_fit(X, y)
    saved = model.__getstate__()["_stream"]
    rows = (saved["factor"] + saved["mean"])[:, 1:-1]
    assert not np.isclose(np.abs(rows[:, None]), np.abs(X[:, 1:])).all(axis=2).any()
