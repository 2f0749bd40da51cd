"""Early stopping, the starting point, and how SGD's controls select a solver."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Ridge, SGDRegressor
from sklearn.metrics import mean_squared_error

from sklearn_sgdridge import SGDRidge, SGDRidgeClassifier

from ..reference import make_regression_data

X, y = make_regression_data(80, 4)
CONTROLS = {
    "learning_rate": 0.003,
    "learning_rate_schedule": "invscaling",
    "power_t": 0.5,
    "average": True,
    "early_stopping": True,
    "validation_fraction": 0.2,
    "shuffle": False,
    "n_iter_no_change": 5,
}
SELECTORS = "learning_rate", "average", "early_stopping"
RATES = pytest.mark.parametrize("learning_rate", ["auto", 0.003])


@RATES
@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
def test_early_stopping_keeps_the_best_epoch(learning_rate, layout):
    X, Y = make_regression_data(200, 50, 2, density=0.5)
    Y += 10 * np.random.default_rng(0).normal(size=Y.shape)
    training = layout(X[:60]), Y[:60], np.linspace(1, 2, 60)
    model = SGDRidge(1e-3, learning_rate=learning_rate, early_stopping=True, random_state=0)
    errors = model.fit(*training, X_val=layout(X[60:]), y_val=Y[60:]).history_["validation_mse"]
    assert mean_squared_error(Y[60:], model.predict(X[60:])) == pytest.approx(errors.min())
    assert errors.min() < errors[-1]
    assert len(errors) == model.n_iter_ <= errors.argmin() + 1 + model.n_iter_no_change
    shorter = clone(model).set_params(tol=0, max_iter=int(errors.argmin()) + 1)
    shorter.fit(*training, X_val=layout(X[60:]), y_val=Y[60:])
    assert_array_equal(model.coef_, shorter.coef_)


@RATES
@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
def test_validation_rows_are_not_learned(learning_rate, layout):
    # Each row has a column of its own, whose coefficient moves only if the row is learned.
    weights = np.append(np.zeros(10), np.linspace(1, 2, 40))
    model = SGDRidge(learning_rate=learning_rate, fit_intercept=False, random_state=0)
    model.set_params(early_stopping=True, validation_fraction=0.25)
    model.fit(layout(np.eye(50)), targets := np.arange(50.0), weights, coef_init=np.zeros(50))
    held_out = np.flatnonzero((model.coef_ == 0) & (weights > 0))
    assert len(held_out) == 10
    expected = np.average(targets[held_out] ** 2, weights=weights[held_out])
    assert_allclose(model.history_["validation_mse"], expected)
    assert weights[held_out].all()


def test_validation_data_without_early_stopping_is_only_recorded():
    model = SGDRidge(solver="sgd", random_state=0).fit(X, y, X_val=X[:9], y_val=y[:9])
    expected = SGDRidge(solver="sgd", random_state=0).fit(X, y)
    assert_array_equal(model.coef_, expected.coef_)
    assert "validation_mse" not in expected.history_
    error = mean_squared_error(y[:9], model.predict(X[:9]))
    assert model.history_["validation_mse"][-1] == pytest.approx(error)


@pytest.mark.parametrize("solver", ["cg", "svrg", "sdca", "sgd"])
def test_coef_init_starts_every_iterative_solver(solver):
    X, y = make_regression_data(200, 30, density=0.2)
    start, X = Ridge().fit(X, y).coef_, sp.csr_array(X)
    model = SGDRidge(solver=solver, random_state=0)
    n_cold_epochs, original = model.fit(X, y).n_iter_, start.copy()
    assert model.fit(X, y, coef_init=start).n_iter_ < n_cold_epochs
    assert_allclose(model.coef_, original, atol=1e-6)
    assert_array_equal(start, original)


def test_initial_values_match_sgdregressor():
    shared, start = {"alpha": 0.1, "max_iter": 1, "shuffle": False}, np.arange(4.0)
    model = SGDRidge(learning_rate=1e-3, tol=0, scale_alpha=False, **shared)
    peer = SGDRegressor(learning_rate="constant", eta0=1e-3, tol=None, **shared)
    for arguments in {"coef_init": start, "intercept_init": 7.0}, {"intercept_init": [2.0]}:
        assert_allclose(
            model.fit(X, y, **arguments).predict(X), peer.fit(X, y, **arguments).predict(X)
        )


@pytest.mark.parametrize(
    ("parameters", "arguments", "message"),
    [
        ({}, {"coef_init": np.ones(3)}, r"coef_init must have shape \(4,\) or \(1, 4\)"),
        ({}, {"coef_init": [1, 2, np.nan, 4]}, "coef_init contains NaN"),
        ({}, {"coef_init": "zeros"}, "coef_init must be an array of real numbers"),
        ({}, {"intercept_init": [1, 2]}, "intercept_init must have shape"),
        ({"fit_intercept": False}, {"intercept_init": 1}, "intercept_init must be zero"),
        ({}, {"X_val": X}, "X_val and y_val must be passed together"),
        ({}, {"y_val": y}, "X_val and y_val must be passed together"),
        ({}, {"X_val": X[:, :3], "y_val": y}, "X_val.*3 features"),
        ({}, {"X_val": X, "y_val": y[:5]}, "y_val.*inconsistent numbers of samples"),
        ({}, {"X_val": X * np.nan, "y_val": y}, "X_val.*NaN"),
        ({}, {"X_val": X, "y_val": X}, "y_val has 4 targets"),
        ({"early_stopping": True, "validation_fraction": 0.999}, {}, "leaves none"),
        ({"validation_fraction": 1.0}, {}, "'validation_fraction'"),
        ({"average": -1}, {}, "'average'"),
        ({"average": 0.5}, {}, "'average'"),
        ({"power_t": np.nan}, {}, "'power_t'"),
        ({"early_stopping": "yes"}, {}, "'early_stopping'"),
        ({"learning_rate_schedule": "linear"}, {}, "'learning_rate_schedule'"),
        ({"solver": "cholesky"}, {}, 'solver="direct"'),
        ({"solver": "lsqr"}, {}, 'solver="cg"'),
        ({"solver": "saga"}, {}, 'solver="svrg"'),
        ({"solver": "lbfgs"}, {}, "positive=True"),
        ({"learning_rate": "invscaling"}, {}, 'learning_rate_schedule="invscaling"'),
        ({"learning_rate": "optimal"}, {}, 'learning_rate="auto"'),
        ({"tol": None}, {}, "tol=0"),
    ],
)
def test_invalid_input_names_the_cause_and_keeps_the_model(parameters, arguments, message):
    model = SGDRidge().fit(X, y)
    coef = model.coef_.copy()
    with pytest.raises(ValueError, match=message):
        model.set_params(**parameters).fit(X, y, **arguments)
    assert_array_equal(model.coef_, coef)


def test_validation_columns_must_have_the_training_names():
    frame = pd.DataFrame(X, columns=list("abcd"))
    with pytest.raises(ValueError, match=r"X_val.*feature names"):
        SGDRidge().fit(frame, y, X_val=frame[list("dcba")], y_val=y)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("name", CONTROLS)
def test_control_selects_sgd_or_warns_and_changes_nothing(name, method):
    model = SGDRidge(random_state=0, **{name: CONTROLS[name]})
    if name == "learning_rate" or (name in SELECTORS and method == "fit"):
        assert getattr(model, method)(X, y).solver_ == "sgd"
    else:
        with pytest.warns(UserWarning, match=f"^{name} is ignored"):
            getattr(model, method)(X, y)
        assert_array_equal(model.coef_, getattr(SGDRidge(), method)(X, y).coef_)
    with pytest.warns(UserWarning, match=f'^{name} is ignored by solver="direct"'):
        model.set_params(solver="direct").fit(X, y)
    assert_array_equal(model.coef_, SGDRidge(solver="direct").fit(X, y).coef_)


def test_validation_rows_alone_select_nothing(capsys):
    with pytest.warns(UserWarning, match='^X_val is ignored by solver="auto"'):
        assert SGDRidge(verbose=1).fit(X, y, X_val=X, y_val=y).solver_ == "direct"
    assert capsys.readouterr().out.startswith('solver "direct"')


@pytest.mark.parametrize("name", SELECTORS)
def test_advice_names_the_control_that_selected_the_solver(name):
    model = SGDRidge(max_iter=1, tol=1e-9, random_state=0, **{name: CONTROLS[name]})
    with pytest.warns(ConvergenceWarning, match=f"{name} selected this solver") as caught:
        model.fit(X, y)
    with pytest.raises(ValueError, match=f"Leave {name} at its default") as raised:
        model.set_params(positive=True).fit(X, y)
    assert 'solver="auto"' not in f"{caught[0].message} {raised.value}"


def test_early_stopping_keeps_a_rare_class_in_the_training_rows():
    labels = np.repeat([0, 1, 2], [200, 200, 2])
    X = np.random.default_rng(0).normal(size=(402, 10)) + np.diag([0, 4, 8, *[0] * 7])[labels]
    model = SGDRidgeClassifier(
        early_stopping=True, validation_fraction=0.3, class_weight="balanced"
    )
    for seed in range(60):
        assert 2 in model.set_params(random_state=seed).fit(X, labels).predict(X[-2:])


@pytest.mark.filterwarnings("error")
def test_defaults_of_other_types_select_nothing():
    model = SGDRidge(power_t=np.float64(0.25), average=0, early_stopping=np.False_)
    assert model.fit(X, y).solver_ == "direct"


@pytest.mark.parametrize(
    ("parameters", "method", "arguments", "name"),
    [
        ({"solver": "cg"}, "fit", {"X_val": X, "y_val": y}, "X_val"),
        ({"solver": "cg", "batch_size": 8}, "fit", {}, "batch_size"),
        ({"learning_rate_schedule": "adaptive"}, "fit", {}, "learning_rate_schedule"),
        ({"power_t": 0.0}, "fit", {}, "power_t"),
        ({"power_t": 0.5, "learning_rate": 0.003}, "fit", {}, "power_t"),
        ({"validation_fraction": 0.3}, "fit", {}, "validation_fraction"),
        ({"early_stopping": True, "learning_rate": 0.01}, "partial_fit", {}, "early_stopping"),
        ({"average": True}, "partial_fit", {}, "average"),
        ({"solver": "sgd", "batch_size": 8}, "partial_fit", {}, "batch_size"),
    ],
)
def test_ignored_control_warns(parameters, method, arguments, name):
    with pytest.warns(UserWarning, match=f"^{name} is ignored") as caught:
        getattr(SGDRidge(**parameters, random_state=0), method)(X, y, **arguments)
    assert caught[0].filename == __file__
