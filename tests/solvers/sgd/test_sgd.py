"""Plain SGD: the article's published run, and the demo."""

import re

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import mean_squared_error

from sklearn_sgdridge import SGDRidge
from sklearn_sgdridge.__main__ import main
from sklearn_sgdridge.datasets import load_demo
from sklearn_sgdridge.metrics import accuracy_within

from ...covering import mark_exhaustive
from ...reference import compute_relative_error, solve_reference

X_TRAIN, X_TEST, Y_TRAIN, Y_TEST = load_demo()
RIDGE_COEF = [-0.2618, 0.0331, -0.0453, 0.0353, -0.1132]


def make_article_model(**overrides):
    model = SGDRidge(0.005, scale_alpha=False, solver="sgd", learning_rate=0.001, random_state=0)
    return model.set_params(max_iter=100, tol=1e-4, n_iter_no_change=1).set_params(**overrides)


def test_demo_data():
    shapes = [part.shape for part in (X_TRAIN, X_TEST, Y_TRAIN, Y_TEST)]
    assert shapes == [(200, 5), (40, 5), (200,), (40,)]


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array, *mark_exhaustive(np.asfortranarray)])
def test_reproduces_article_results(layout):
    model = make_article_model().fit(layout(X_TRAIN), Y_TRAIN)
    assert model.coef_.round(4).tolist() == [-0.2614, 0.0331, -0.0457, 0.0351, -0.1129]
    assert (round(model.intercept_, 4), model.n_iter_, model.solver_) == (0.3618, 95, "sgd")
    for X, y, mse, accuracy in (X_TRAIN, Y_TRAIN, 0.00259, 0.48), (X_TEST, Y_TEST, 0.00193, 0.65):
        assert round(mean_squared_error(y, model.predict(X)), 5) == mse
        assert round(accuracy_within(y, model.predict(X)), 2) == accuracy


def test_verbose_prints_article_losses_without_changing_fit(capsys):
    quiet = make_article_model().fit(X_TRAIN, Y_TRAIN)
    assert capsys.readouterr().out == ""
    verbose = make_article_model(verbose=1).fit(X_TRAIN, Y_TRAIN)
    printed = np.array(re.findall(r"epoch +(\d+) +loss.* (\S+)", capsys.readouterr().out), float)
    assert_array_equal(printed[:, 0], range(95))
    assert printed[::20, 1].round(4).tolist() == [0.1133, 0.0045, 0.0027, 0.0026, 0.0026]
    assert_allclose(printed[:, 1], verbose.history_["mse"], rtol=1e-5)
    assert_array_equal(verbose.coef_, quiet.coef_)


def test_demo_prints_epochs_and_table(capsys):
    main()
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert sum(line.startswith("epoch") for line in lines) == 10
    header_index = lines.index('article\'s SGD SGDRidge() Ridge(solver="sag")')
    assert lines[header_index + 1 : header_index + 11] == [
        "weight 0 -0.2614 -0.2618 -0.2618",
        "weight 1 0.0331 0.0331 0.0331",
        "weight 2 -0.0457 -0.0453 -0.0453",
        "weight 3 0.0351 0.0353 0.0353",
        "weight 4 -0.1129 -0.1132 -0.1132",
        "intercept 0.3618 0.3618 0.3618",
        "MSE, train 0.00259 0.00259 0.00259",
        "MSE, test 0.00193 0.00194 0.00194",
        "accuracy, train 0.48 0.47 0.47",
        "accuracy, test 0.65 0.65 0.65",
    ]
    objectives = [float(line.split()[-1]) for line in lines if line.startswith("objective")]
    assert objectives == sorted(objectives, reverse=True)
    assert objectives[-1] < objectives[0]
    assert lines[-3].removeprefix("SGD") == lines[-2].removeprefix("Ridge")


@pytest.mark.parametrize("solver", ["auto", "cg", "svrg", "sdca", "direct"])
@pytest.mark.parametrize(("alpha", "scale_alpha"), [(1.0, True), (0.005, False)])
def test_both_alpha_conventions_match_ridge(solver, alpha, scale_alpha):
    model = SGDRidge(alpha, scale_alpha=scale_alpha, solver=solver, random_state=0)
    assert model.fit(X_TRAIN, Y_TRAIN).coef_.round(4).tolist() == RIDGE_COEF


@pytest.mark.parametrize("seed", range(5))
def test_automatic_learning_rate_converges_to_ridge(seed):
    model = SGDRidge(solver="sgd", random_state=seed).fit(X_TRAIN, Y_TRAIN)
    coef, intercept = solve_reference(X_TRAIN, Y_TRAIN)
    assert_allclose([*model.coef_, model.intercept_], [*coef, intercept], rtol=0, atol=3e-4)


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(
    "X",
    [X_TRAIN * 1e8, X_TRAIN * 1e-8, X_TRAIN * [1e-3, 1, 10, 1e3, 1e6], X_TRAIN + 1.7e9],
    ids=["huge", "tiny", "mixed", "offset"],
)
def test_automatic_learning_rate_needs_no_scaling(X, layout):
    model = SGDRidge(solver="sgd", random_state=0).fit(layout(X), Y_TRAIN)
    assert compute_relative_error(X, model.coef_, solve_reference(X, Y_TRAIN)[0]) < 1e-2


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(("learning_rate", "scale"), [(2.0, 1), (1e6, 1), (0.001, 100)])
def test_divergence_raises_error(learning_rate, scale, layout):
    model = make_article_model(learning_rate=learning_rate)
    with pytest.raises(ValueError, match=r"diverged.*learning_rate"):
        model.fit(layout(X_TRAIN * scale), Y_TRAIN)
    assert not hasattr(model, "coef_")


def test_reaching_max_iter_warns():
    with pytest.warns(ConvergenceWarning, match=r"after 94 epochs .* changed by .* max_iter"):
        make_article_model(max_iter=94).fit(X_TRAIN, Y_TRAIN)
