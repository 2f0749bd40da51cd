"""Where SGD ends with warm starts, early stopping and zero weights, and when it warns."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_diabetes
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Ridge
from sklearn.metrics import mean_squared_error

from sklearn_sgdridge import SGDRidge, SGDRidgeClassifier

from ...covering import mark_exhaustive
from ...reference import make_regression_data
from .test_sgd_preconditioned import PROBLEMS, compute_gap, compute_objective

LAYOUTS = pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
ONE_EPOCH = {"solver": "sgd", "warm_start": True, "max_iter": 1, "tol": 0, "random_state": 0}


def make_polynomial_data(seed, degree):
    """Return 100 training rows and 60 validation rows of a noisy parabola."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(-2, 2, 160)
    y = 1 - x + x**2 + rng.normal(size=160)
    X = np.vander(x, degree + 1, increasing=True)[:, 1:]
    X = (X - X[:100].mean(axis=0)) / X[:100].std(axis=0)
    return X[:100], y[:100], X[100:], y[100:]


def compute_early_stopping_mse(X, y, X_val, y_val, weights=None, **parameters):
    model = SGDRidge(0, early_stopping=True, random_state=0, **parameters)
    model.fit(X, y, weights, X_val=X_val, y_val=y_val)
    return mean_squared_error(y_val, model.predict(X_val))


@pytest.mark.parametrize("max_iter", [1, 3])
@pytest.mark.parametrize(
    "problem", ["raw columns", "wide", *mark_exhaustive("square", "text", "outliers")]
)
def test_warm_start_epochs_converge_at_the_automatic_rate(problem, max_iter):
    X, y = PROBLEMS[problem]()
    model = SGDRidge(**ONE_EPOCH).set_params(max_iter=max_iter)
    for _ in range(100 // max_iter):
        model.fit(X, y)
    assert compute_gap(model, X, y) < 1e-3


@LAYOUTS
@pytest.mark.parametrize(("learning_rate", "max_gap"), [("auto", 1e-9), (0.001, 1e-2)])
def test_warm_start_epochs_converge_with_weights_and_targets(learning_rate, max_gap, layout):
    X, Y = make_regression_data(300, 10, 2, density=0.5)
    weights = np.arange(300) % 3 * 1.0
    model = SGDRidge(learning_rate=learning_rate, **ONE_EPOCH)
    for _ in range(100):
        model.fit(layout(X), Y, weights)
    objective, minimum = (
        compute_objective(X, Y, fitted.coef_.T, fitted.intercept_, weights=weights[:, None])
        for fitted in (model, Ridge().fit(X, Y, weights))
    )
    assert objective < (1 + max_gap) * minimum


def test_warm_start_epochs_converge_for_a_classifier():
    X, Y = make_regression_data(300, 10, 3)
    labels = (Y - Y.mean(axis=0)).argmax(axis=1)
    model = SGDRidgeClassifier(**ONE_EPOCH)
    for _ in range(40):
        model.fit(X, labels)
    assert_allclose(model.coef_, SGDRidgeClassifier().fit(X, labels).coef_, atol=1e-6)


@pytest.mark.parametrize("learning_rate", ["auto", 0.01])
def test_warm_start_epochs_are_deterministic_across_pickling(learning_rate):
    X, y = make_regression_data(100, 5)
    model, restored = (SGDRidge(learning_rate=learning_rate, **ONE_EPOCH) for _ in range(2))
    for _ in range(3):
        model.fit(X, y)
        restored = pickle.loads(pickle.dumps(restored.fit(X, y)))
    assert_array_equal(restored.coef_, model.coef_)


@pytest.mark.parametrize("degree", [15, *mark_exhaustive(5, 40, 90)])
def test_early_stopping_regularizes_like_a_numeric_rate(degree):
    problems = [make_polynomial_data(seed, degree) for seed in range(10)]
    automatic = np.array([compute_early_stopping_mse(*data) for data in problems])
    numeric = [compute_early_stopping_mse(*data, learning_rate=0.001) for data in problems]
    assert np.median(automatic / numeric) < 1.05
    assert np.max(automatic / numeric) < 1.3


@LAYOUTS
def test_early_stopping_regularizes_with_weights_targets_and_any_units(layout):
    X, y, X_val, y_val = make_polynomial_data(4, 40)
    units, signs, weights = np.logspace(-4, 4, 40), [1, -1], np.linspace(0, 2, 100)
    Y, Y_val = np.outer(y, signs), np.outer(y_val, signs)
    expected = compute_early_stopping_mse(X, Y, X_val, Y_val, weights, learning_rate=0.001)
    mse = compute_early_stopping_mse(layout(X * units), Y, layout(X_val * units), Y_val, weights)
    assert mse < 1.1 * expected


def test_early_stopping_regularizes_a_classifier():
    X, y, X_val, y_val = make_polynomial_data(4, 40)

    def compute_validation_mse(learning_rate):
        model = SGDRidgeClassifier(0, learning_rate=learning_rate, early_stopping=True)
        model.set_params(random_state=0).fit(X, y > 2, X_val=X_val, y_val=y_val > 2)
        return mean_squared_error(np.sign(y_val - 2), model.decision_function(X_val))

    assert compute_validation_mse("auto") < 1.1 * compute_validation_mse(0.001)


@pytest.mark.parametrize("problem", ["tall", "square", "wide", "one-hot", "text", "duplicated"])
def test_early_stopping_matches_a_tuned_alpha(problem):
    X, y = PROBLEMS[problem]()
    is_training = np.arange(len(y)) % 4 > 0
    training, (X_val, y_val) = ((X[rows], y[rows]) for rows in (is_training, ~is_training))
    expected = min(
        mean_squared_error(y_val, SGDRidge(alpha).fit(*training).predict(X_val))
        for alpha in np.logspace(-1, 3, 5)
    )
    assert compute_early_stopping_mse(*training, X_val, y_val) < 1.1 * expected


def test_early_stopping_continues_past_a_gap_in_the_spectrum():
    X = np.random.default_rng(0).normal(size=(400, 4)) + 1000
    y = X @ [3, -2, 1, -1] + np.random.default_rng(1).normal(size=400)
    data = X[:300], y[:300], X[300:], y[300:]
    assert compute_early_stopping_mse(*data, fit_intercept=False) < 1.5


@LAYOUTS
@pytest.mark.parametrize("learning_rate", ["auto", 0.003])
@pytest.mark.parametrize("start", [0.0, -1.0])
def test_early_stopping_keeps_a_start_that_no_epoch_improves(start, learning_rate, layout):
    X, _ = make_regression_data(100, 4)
    y, coef = X.sum(axis=1), np.full(4, start)
    model = SGDRidge(learning_rate=learning_rate, early_stopping=True, random_state=0)
    model.fit(layout(X), y, X_val=layout(X), y_val=X @ coef, coef_init=coef, intercept_init=0)
    assert_array_equal(model.coef_, coef)
    assert model.intercept_ == 0


@pytest.mark.parametrize("coef", [[0.0, 0.0, 0.0], [1.0, -2.0, 3.0]])
def test_early_stopping_reaches_and_keeps_a_perfect_fit(coef):
    X, _ = make_regression_data(200, 3)
    model = SGDRidge(0, early_stopping=True, warm_start=True, random_state=0)
    for _ in range(2):
        assert_allclose(model.fit(X, X @ coef + 5).coef_, coef, atol=1e-5)


@LAYOUTS
@pytest.mark.parametrize("learning_rate", [1e-5, 1.0])
def test_numeric_rate_far_from_the_minimum_warns(learning_rate, layout):
    X, y = load_diabetes(return_X_y=True)
    model = SGDRidge(0.01, learning_rate=learning_rate, random_state=0)
    with pytest.warns(ConvergenceWarning, match=r"10% above its minimum. learning_rate="):
        model.fit(layout(X), y)
    assert compute_gap(model, X, y) > 0.1
    # These do not ask for the minimum, so they must not warn.
    model.set_params(tol=10.0).fit(layout(X), y)
    model.set_params(tol="auto").partial_fit(layout(X), y)


@LAYOUTS
@pytest.mark.parametrize("n_features", [10, 200])
@pytest.mark.parametrize("relative_rate", [0.01, 0.03, 0.1, 0.3])
def test_numeric_rate_warns_only_above_ten_percent(relative_rate, n_features, layout, recwarn):
    X, Y = make_regression_data(600, n_features, 2, density=0.5)
    weights = np.arange(600) % 3 * 1.0
    model = SGDRidge(30, learning_rate=relative_rate / n_features, random_state=0)
    model.fit(layout(X), Y, weights)
    objectives, minima = (
        weights @ (fitted.predict(X) - Y) ** 2 + 30 * np.sum(fitted.coef_**2, axis=1)
        for fitted in (model, Ridge(30).fit(X, Y, weights))
    )
    expected = [ConvergenceWarning] if np.max(objectives / minima) > 1.1 else []
    assert [warning.category for warning in recwarn] == expected


@LAYOUTS
@pytest.mark.parametrize("fit_intercept", [False, True])
@pytest.mark.parametrize("n_copies", [2, 4, 200])
def test_zero_weights_equal_deleted_rows(n_copies, fit_intercept, layout):
    rng = np.random.default_rng(9)
    standardized = rng.normal(size=(40, 120))
    X = standardized * 10.0 ** rng.integers(-2, 6, 120) + 10.0 ** rng.integers(0, 7, 120)
    Y = standardized @ rng.normal(size=(120, 2)) + 1000
    weights = np.zeros(40 * n_copies)
    weights[::n_copies] = np.linspace(1, 2, 40)
    model = SGDRidge(solver="sgd", fit_intercept=fit_intercept, random_state=0)

    def compute_fitted_objective(*arguments):
        model.fit(*arguments)
        row_weights = weights[::n_copies, None]
        return compute_objective(X, Y, model.coef_.T, model.intercept_, weights=row_weights)

    expected = compute_fitted_objective(layout(X), Y, weights[::n_copies])
    repeated = layout(np.repeat(X, n_copies, axis=0)), np.repeat(Y, n_copies, axis=0)
    assert compute_fitted_objective(*repeated, weights) == pytest.approx(expected, rel=1e-2)


@pytest.mark.parametrize(
    ("controls", "advice"),
    [
        ({}, 'use solver="auto".'),
        ({"learning_rate": 0.001}, 'use solver="auto" and leave the SGD controls'),
    ],
)
def test_warning_of_a_named_solver_advises_the_default_solver(controls, advice):
    X, y = PROBLEMS["square"]()
    with pytest.warns(ConvergenceWarning, match=advice):
        SGDRidge(solver="sgd", max_iter=1, random_state=0, **controls).fit(X, y)
