"""Streams too wide for a Gram matrix: their cost in memory, row order, and interruption."""

import copy
import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.callback import FitCallback
from sklearn.linear_model import SGDRegressor

from sklearn_sgdridge import SGDRidge

from ..memory import measure_peak_bytes
from .test_keep_statistics import make_factor_data
from .test_partial_fit import fit_in_chunks, make_problem, make_text_data


def test_sparse_call_and_prediction_allocate_nothing_of_the_width():
    X, y = make_text_data(200, 2**20)
    model = SGDRidge(random_state=0).partial_fit(X, y)
    assert measure_peak_bytes(lambda: model.partial_fit(X[:50], y[:50]).predict(X[50:99])) < 2**19
    predictions = model.predict(X)
    assert_allclose(predictions, X @ model.coef_ + model.intercept_, rtol=1e-12)


def test_intercept_is_optimal_for_the_coefficients():
    X, y = make_text_data(600, 5000)
    X = sp.hstack([X, 1.7e9 + 1e5 * y[:, None]], format="csr")
    model = fit_in_chunks(SGDRidge(random_state=0), X, y, 40)
    assert model.predict(X).mean() == pytest.approx(y.mean(), abs=1e-6)
    assert model.score(X, y) > 0.9


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    "make_data",
    [
        lambda: make_factor_data(3000, 500),
        lambda: make_problem(3000, 500),
        lambda: make_text_data(10_000, 2000),
    ],
    ids=["correlated", "independent", "text"],
)
def test_stream_sorted_by_target_matches_the_best_sgdregressor_schedule(make_data):
    X, y = make_data()
    (X, y), held_out = (X[500:], y[500:]), (X[:500], y[:500])
    X, y, chunk_size = X[np.argsort(y)], np.sort(y), len(y) // 10
    schedules = "constant", "optimal", "invscaling", "adaptive"
    peers = (SGDRegressor(learning_rate=name, random_state=0) for name in schedules)
    best = max(fit_in_chunks(peer, X, y, chunk_size).score(*held_out) for peer in peers)
    model = fit_in_chunks(SGDRidge(solver="sgd", random_state=0), X, y, chunk_size)
    assert model.score(*held_out) >= best


def test_coefficients_that_were_read_do_not_change():
    X, y = make_text_data(200, 5000)
    model = SGDRidge(random_state=0).partial_fit(X[:100], y[:100])
    coef, expected, duplicate = model.coef_, model.coef_.copy(), copy.copy(model)
    model.partial_fit(X[100:], y[100:])
    assert_array_equal(coef, expected)
    assert_array_equal(duplicate.partial_fit(X[100:], y[100:]).coef_, model.coef_)


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
def test_interrupted_call_is_undone(layout):
    class Interrupt(FitCallback):
        def on_fit_task_end(self, estimator, context):
            raise KeyboardInterrupt

    X, y = make_problem(200, 6, "large offset", (2,))
    model = SGDRidge(solver="sgd", random_state=0).partial_fit(layout(X[:50]), y[:50])
    expected = pickle.loads(pickle.dumps(model))
    with pytest.raises(KeyboardInterrupt):
        model.set_callbacks(Interrupt()).partial_fit(layout(X[50:]), y[50:])
    for estimator in model.set_callbacks(), expected:
        estimator.partial_fit(layout(X[50:]), y[50:])
    assert_array_equal(model.coef_, expected.coef_)


def test_origin_sample_is_not_aliased_with_periodic_rows():
    """With 6,000 rows in a chunk, a fixed stride would sample only the zeros of the last column."""
    rng, n_samples, n_features = np.random.default_rng(0), 24_000, 5000
    sparse = sp.random_array((n_samples, n_features), density=10 / n_features, rng=0, format="csr")
    column = (np.arange(n_samples) % 12 != 0) * 1000.0
    X = sp.hstack([sparse, sp.csr_array(column[:, None])], format="csr")
    y = sparse @ rng.normal(size=n_features) + column / column.std()
    y += 0.3 * rng.normal(size=n_samples)
    model = SGDRidge(shuffle=False)
    for start in range(0, 18_000, 6000):
        model.partial_fit(X[start : start + 6000], y[start : start + 6000])
    assert np.mean((model.predict(X[18_000:]) - y[18_000:]) ** 2) < 0.4
