"""Threads that read a model, or train it, while `partial_fit` runs."""

import copy
import pickle
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import Ridge

from sklearn_sgdridge import SGDRidge, SGDRidgeClassifier

from ..reference import make_regression_data

X, y = make_regression_data(1200, 100)
WIDE_X = sp.hstack([sp.csr_array(X), sp.csr_array((len(X), 5000))], format="csr")
CHUNKS = np.split(np.arange(len(X)), 60)
STREAMS = {
    "exact": (SGDRidge(), X, y, {}),
    "wide": (SGDRidge(random_state=0), WIDE_X, y, {}),
    "numeric rate": (SGDRidge(learning_rate=1e-4, random_state=0), X, y, {}),
    "classifier": (SGDRidgeClassifier(), X, y > y.mean(), {"classes": [False, True]}),
}
READERS = {
    "predict": lambda model: model,
    "pickle": lambda model: pickle.loads(pickle.dumps(model)),
    "deepcopy": copy.deepcopy,
}


@pytest.fixture(autouse=True)
def switch_threads_often():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


def compute_values(model, X):
    return getattr(model, "decision_function", model.predict)(X[:3])


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("stream", STREAMS)
def test_readers_see_completed_calls_and_lose_no_chunk(stream, reader):
    template, X, y, arguments = STREAMS[stream]
    serial, model, is_finished = clone(template), clone(template), threading.Event()
    expected = np.array(
        [compute_values(serial.partial_fit(X[rows], y[rows], **arguments), X) for rows in CHUNKS]
    )

    def read_model():
        observed = []
        while not (observed and is_finished.wait(1e-4)):
            observed.append(compute_values(READERS[reader](model), X))
        return observed

    model.partial_fit(X[CHUNKS[0]], y[CHUNKS[0]], **arguments)
    with ThreadPoolExecutor(2) as executor:
        futures = [executor.submit(read_model) for _ in range(2)]
        try:
            for rows in CHUNKS[1:]:
                model.partial_fit(X[rows], y[rows])
                is_finished.wait(1e-3)
        finally:
            is_finished.set()
    assert model.history_["n_samples_seen"][-1] == len(y)
    assert_allclose(model.coef_, serial.coef_, atol=1e-8)
    for values in [values for future in futures for values in future.result()]:
        assert np.abs(expected - values).max(axis=1).min() < 1e-6


def test_calls_from_several_threads_all_count():
    model = SGDRidge()
    with ThreadPoolExecutor(4) as executor:
        list(executor.map(lambda rows: model.partial_fit(X[rows], y[rows]), CHUNKS))
    assert_allclose(model.coef_, Ridge().fit(X, y).coef_, atol=1e-8)


def test_reading_changes_no_attribute():
    model = SGDRidge().partial_fit(X[:20], y[:20])
    state = dict(vars(model))
    assert {"coef_", "intercept_"} <= set(dir(model))
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.predict(X))
    assert vars(model).keys() == state.keys()
    assert all(vars(model)[name] is value for name, value in state.items())


@pytest.mark.parametrize("parameters", [{"solver": "direct"}, {"keep_statistics": True}], ids=str)
def test_exact_stream_above_the_feature_limit_raises(parameters):
    X = sp.random_array((100, 9000), density=0.003, rng=0, format="csr")
    for model in SGDRidge(), SGDRidge().fit(X, y[:100]), SGDRidge().partial_fit(X, y[:100]):
        with pytest.raises(ValueError, match=f"{next(iter(parameters))}.* at most 8192 features"):
            model.set_params(**parameters).partial_fit(X, y[:100])


def test_direct_does_not_continue_by_sgd_steps():
    model = SGDRidge(solver="sgd", random_state=0).partial_fit(X, y)
    with pytest.raises(ValueError, match="needs the statistics of the earlier rows"):
        model.set_params(solver="direct").partial_fit(X, y)
