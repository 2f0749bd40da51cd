"""SGD with a numeric learning rate, against a Python loop and against SGDRegressor."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import SGDRegressor

from sklearn_sgdridge import SGDRidge
from sklearn_sgdridge.datasets import load_demo

from ...reference import make_regression_data

FACTORS = np.array([0, 1, 0.5, 4, 0, 1])
INVSCALING = {"learning_rate_schedule": "invscaling"}


def make_model(**overrides):
    model = SGDRidge(0.005, scale_alpha=False, learning_rate=0.01, random_state=5)
    return model.set_params(**{"max_iter": 4, "tol": 0, "n_iter_no_change": 1} | overrides)


def run_reference_sgd(X, Y, weights, model):
    """Run the loop with the model's parameters. Return [coef | intercept] and the epoch count."""
    rng, order, is_below_tol = np.random.RandomState(model.random_state), np.arange(len(X)), []
    W = np.pad(rng.uniform(-0.01, 0.01, (Y.shape[1], X.shape[1])), [(0, 0), (0, 1)])
    X = np.column_stack([X, np.full(len(X), model.fit_intercept)])
    factors = np.ones(X.shape[1] - 1) if model.penalty_factor is None else model.penalty_factor
    penalty = model.alpha / (weights.sum() if model.scale_alpha else 1) * np.append(factors, 0)
    batch_size = 1 if model.batch_size == "auto" else model.batch_size
    power = model.power_t * (model.learning_rate_schedule == "invscaling")
    n_steps, n_rows, iterates, result = 0, 0, [], W
    while len(is_below_tol) < model.max_iter:
        if model.shuffle:
            rng.shuffle(order)
        for rows in np.split(order, range(batch_size, len(order), batch_size)):
            n_steps, n_rows = n_steps + 1, n_rows + len(rows)
            errors = (W @ X[rows].T - Y[rows].T) * weights[rows] / weights.mean()
            gradient = errors @ X[rows] / len(rows) + penalty * W
            W = W - model.learning_rate / n_steps**power * gradient
            iterates += [W] * (0 < model.average <= n_rows)
        previous, result = result, np.mean(iterates or [W], axis=0)
        change = abs(result - previous)[:, :-1].max(axis=1) / abs(result[:, :-1]).max(axis=1)
        is_below_tol.append(change.max() < model.tol)
        if sum(is_below_tol[-model.n_iter_no_change :]) == model.n_iter_no_change:
            break
    return result, len(is_below_tol)


def get_parameters(model):
    """Return [coef | intercept], of shape (n_targets, n_features + 1)."""
    coef = np.atleast_2d(model.coef_)
    return np.column_stack([coef, np.broadcast_to(model.intercept_, len(coef))])


@pytest.mark.parametrize(
    ("layout", "is_weighted", "n_targets"),
    [
        (np.asarray, False, 1),
        (np.asarray, True, 2),
        (np.asfortranarray, True, 1),
        (sp.csr_array, False, 2),
        (sp.csr_array, True, 1),
    ],
)
@pytest.mark.parametrize(
    "overrides",
    [
        {},
        {"alpha": 3.0, "scale_alpha": True},
        {"alpha": 0.5, "penalty_factor": FACTORS},
        {"alpha": 60.0},  # the lazy scale factor would underflow without renormalization
        {"alpha": 60.0, "average": True},
        {"fit_intercept": False},
        {"shuffle": False},
        {"tol": 0.05, "n_iter_no_change": 3, "max_iter": 100},
        INVSCALING,
        {"batch_size": 7},
        {"batch_size": 500},
        {"average": 70},
        {"average": 10**6},
        {"alpha": 20.0, "penalty_factor": FACTORS, "average": True},
        {"power_t": 0.6, "batch_size": 8, "average": 30, "penalty_factor": FACTORS} | INVSCALING,
    ],
    ids=" ".join,
)
def test_kernel_matches_python_reference(overrides, layout, is_weighted, n_targets):
    X, Y = make_regression_data(50, 6, n_targets, density=0.5)
    weights = np.linspace(0.1, 3, len(X)) if is_weighted else np.ones(len(X))
    model = make_model(**overrides)
    expected, n_epochs = run_reference_sgd(X, Y, weights, model)
    model.fit(layout(X), Y, weights if is_weighted else None)
    assert_allclose(get_parameters(model), expected, rtol=1e-10, atol=1e-14)
    assert model.n_iter_ == n_epochs


@pytest.mark.parametrize("average", [False, True, 130])
@pytest.mark.parametrize(
    ("schedule", "alpha"),
    [("constant", 0.01), ("invscaling", 0.01), ("constant", 150.0)],  # the last shrinks to zero
)
def test_fit_and_partial_fit_match_sgdregressor(schedule, average, alpha):
    X, y = make_regression_data(100, 6)
    shared = {"alpha": alpha, "average": average, "max_iter": 3, "shuffle": False}
    peer = SGDRegressor(learning_rate=schedule, eta0=0.01, tol=None, **shared).fit(X, y)
    model = make_model(learning_rate_schedule=schedule, **shared).fit(X, y, coef_init=np.zeros(6))
    assert_allclose(get_parameters(model), get_parameters(peer), rtol=1e-10)
    for rows in np.split(np.arange(100), [30, 31]):
        model = pickle.loads(pickle.dumps(model)).partial_fit(X[rows], y[rows])
        peer.partial_fit(X[rows], y[rows])
        assert_allclose(get_parameters(model), get_parameters(peer), rtol=1e-10)


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
def test_stream_of_chunks_equals_one_epoch(layout):
    X, Y = make_regression_data(60, 6, 2, density=0.5)
    controls = {"shuffle": False, "batch_size": 5, "average": 25, "max_iter": 1} | INVSCALING
    streamed, expected = make_model(**controls), make_model(**controls).fit(X, Y)
    for rows in np.split(np.arange(60), 3):
        streamed = pickle.loads(pickle.dumps(streamed.partial_fit(layout(X[rows]), Y[rows])))
    assert_allclose(get_parameters(streamed), get_parameters(expected), rtol=1e-10)


def test_each_alpha_continues_its_own_average():
    X, Y = make_regression_data(60, 6, 2)
    controls, start = {"shuffle": False, "average": True} | INVSCALING, np.zeros(6)
    model = make_model(alpha=[0.01, 2.0], **controls).fit(X, Y, coef_init=start).partial_fit(X, Y)
    for alpha, y, coef in zip(model.alpha, Y.T, model.coef_, strict=True):
        single = make_model(alpha=alpha, **controls).fit(X, y, coef_init=start).partial_fit(X, y)
        assert_allclose(coef, single.coef_, rtol=1e-10)


def test_warm_start_restarts_the_schedule():
    X, y = make_regression_data(60, 6)
    model = make_model(shuffle=False, warm_start=True, **INVSCALING).fit(X, y)
    start = {"coef_init": model.coef_, "intercept_init": model.intercept_}
    expected = make_model(shuffle=False, **INVSCALING).fit(X, y, **start)
    assert_array_equal(model.fit(X, y).coef_, expected.coef_)


@pytest.mark.parametrize("y_scale", [1e-3, 1.0, 1e6])
def test_constant_rate_stops_in_any_units(y_scale):
    X, _, y, _ = load_demo()
    model = SGDRidge(learning_rate=0.01, random_state=0)
    n_epochs = model.fit(X, y, coef_init=np.zeros(5)).n_iter_
    assert model.fit(X, y * y_scale, coef_init=np.zeros(5)).n_iter_ == n_epochs < 50


@pytest.mark.parametrize("tol", ["auto", 1e-4])
def test_adaptive_schedule_removes_the_noise_of_a_constant_rate(tol):
    X, y = make_regression_data(300, 6)
    minimum = SGDRidge().fit(X, y).history_["objective"][-1]
    with pytest.warns(ConvergenceWarning, match="more than 10% above"):
        constant = SGDRidge(learning_rate=0.02, random_state=0).fit(X, y)
    adaptive = SGDRidge(
        learning_rate=0.02, learning_rate_schedule="adaptive", tol=tol, random_state=0
    ).fit(X, y)
    constant_history, history = constant.history_["objective"], adaptive.history_["objective"]
    assert_array_equal(history[: constant.n_iter_], constant_history)
    assert history[-1] < 1.001 * minimum < 1.1 * minimum < constant_history[-1]


def test_many_noisy_targets_do_not_delay_the_stop():
    X, Y = make_regression_data(100, 4, 200)
    with pytest.warns(ConvergenceWarning, match="more than 10% above"):
        model = SGDRidge(learning_rate=0.02, random_state=0).fit(X, Y)
    assert model.n_iter_ < 50


@pytest.mark.parametrize("learning_rate", [1.5, 2.0, 2.5])
def test_rising_objective_is_not_a_plateau(learning_rate):
    # With X'X / n = 2 I, gradient descent diverges at every rate above 1.
    X, y = np.sqrt(2) * np.array([[1, 1], [1, -1], [-1, 1], [-1, -1]]), np.array([3.0, 1, -1, -3])
    model = SGDRidge(0, learning_rate=learning_rate, batch_size=4, fit_intercept=False)
    with pytest.raises(ValueError, match="diverged"):
        model.set_params(random_state=0).fit(X, y)
    assert model.set_params(learning_rate_schedule="adaptive").fit(X, y).score(X, y) > 0.999
