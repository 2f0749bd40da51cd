"""`history_` after `fit`, and over the calls of a stream."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import mean_squared_error

from sklearn_sgdridge import SGDRidge
from sklearn_sgdridge._streaming.history import MAX_STREAM_RECORDS

from ..reference import make_regression_data


@pytest.mark.parametrize("shape", [(120, 8), (20, 300)])
@pytest.mark.parametrize(
    "parameters",
    [{"solver": name} for name in ("direct", "cg", "svrg", "sdca", "sgd")]
    + [{"learning_rate": 1e-4, "max_iter": 3, "tol": 0}, {"positive": True}],
    ids=str,
)
def test_history_ends_at_the_objective(parameters, shape):
    X, Y = make_regression_data(*shape, 2)
    weights, alphas = np.linspace(0.5, 2, len(X)), np.array([30.0, 300.0])
    model = SGDRidge(alphas, random_state=0, **parameters).fit(X, Y, weights)
    objectives = weights @ (model.predict(X) - Y) ** 2 + alphas * (model.coef_**2).sum(axis=1)
    assert model.history_["objective"][-1] == pytest.approx(objectives.mean(), rel=1e-4)


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("parameters", [{}, {"learning_rate": 1e-3}], ids=str)
@pytest.mark.parametrize("n_features", [5, 80])  # the wider exact stream defers its solves
def test_stream_records_each_error_before_learning(n_features, parameters, layout):
    X, Y = make_regression_data(100, n_features, 2, density=0.5)
    weights, model, expected = np.linspace(1, 2, 100), SGDRidge(random_state=0, **parameters), []
    for rows in np.split(np.arange(100), [30, 31, 70]):
        predictions = model.predict(X[rows]) if expected else np.zeros(Y[rows].shape)
        expected.append(mean_squared_error(Y[rows], predictions, sample_weight=weights[rows]))
        model = pickle.loads(
            pickle.dumps(model.partial_fit(layout(X[rows]), Y[rows], weights[rows]))
        )
    assert_allclose(model.history_["validation_mse"], expected)
    assert_array_equal(model.history_["n_samples_seen"], [30, 31, 70, 100])
    assert {len(values) for values in model.history_.values()} == {4}
    assert (
        "n_samples_seen" not in model.set_params(tol=0, max_iter=1, solver="sgd").fit(X, Y).history_
    )
    assert_array_equal(model.partial_fit(X[:7], Y[:7]).history_["n_samples_seen"], [7])


def test_sgd_stream_records_each_row_before_its_step():
    X, y = make_regression_data(400, 5)
    model = SGDRidge(solver="sgd", random_state=0)
    for rows in np.split(np.arange(400), 4):
        model.partial_fit(X[rows], y[rows])
    errors = model.history_["validation_mse"]
    assert len(errors) == 4
    assert errors[0] > 2 * errors[-1]
    assert errors[-1] > mean_squared_error(y[rows], model.predict(X[rows]))


def test_long_stream_merges_records_evenly():
    X, y = make_regression_data(2 * MAX_STREAM_RECORDS + 100, 2)
    model, errors = SGDRidge().partial_fit(X[:1], y[:1]), [y[0] ** 2]
    for row, target in zip(X[1:, None], y[1:, None], strict=True):
        errors.extend((model.predict(row) - target) ** 2)
        model.partial_fit(row, target)
    stops = model.history_["n_samples_seen"]
    assert MAX_STREAM_RECORDS / 2 < len(stops) <= MAX_STREAM_RECORDS
    assert stops[-1] == len(y)
    assert np.diff(stops).max() <= 8
    expected = [part.mean() for part in np.split(np.array(errors), stops[:-1])]
    assert_allclose(model.history_["validation_mse"], expected)
    saved = pickle.loads(pickle.dumps(model.set_params(keep_statistics=False)))
    assert_allclose(saved.history_["validation_mse"], [np.mean(errors)])
