"""What a saved model holds, and how `partial_fit` continues a fit."""

import copy
import pickle
import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Ridge

from sklearn_sgdridge import SGDRidge

from ..reference import compute_relative_error, solve_reference
from .test_partial_fit import assert_exact, compute_mse, fit_in_chunks, make_problem, make_text_data

ESTIMATE_WARNING = "approximate.*keep_statistics=True"


def reload_model(model):
    return pickle.loads(pickle.dumps(model))


def make_factor_data(n_samples, n_features):
    """Return columns with 20 latent factors, and a target whose noise variance is 1."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_samples, 20)) @ rng.standard_normal((20, n_features))
    X += 0.5 * rng.standard_normal(X.shape)
    return X, X @ rng.standard_normal(n_features) + rng.standard_normal(n_samples)


def compute_objective(model, X, y):
    return len(y) * compute_mse(model, X, y) + model.alpha * model.coef_ @ model.coef_


@pytest.mark.parametrize("shape", [(900, 200), (60, 200)], ids=str)
@pytest.mark.parametrize("solver", ["auto", "direct", "cg", "svrg", "sdca", "sgd"])
def test_fit_saves_nothing_for_each_row_or_pair_of_columns(solver, shape):
    model = SGDRidge(300, solver=solver, tol=1e-2, random_state=0).fit(*make_problem(*shape))
    state = model.__getstate__()
    arrays = [*state.values(), *state["_stream"].values()]
    assert {array.size for array in arrays if isinstance(array, np.ndarray)} <= {200, 201}


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("solver", ["auto", "sgd"])
def test_model_without_statistics_has_the_size_of_ridge(solver, method):
    X, y = make_problem(300, 500)
    model = SGDRidge(300, solver=solver, tol=1e-2, keep_statistics=False, random_state=0)
    saved = pickle.dumps(getattr(model, method)(X, y))
    assert len(saved) < len(pickle.dumps(Ridge().fit(X, y))) + 1000 + 48 * model.n_iter_
    assert_array_equal(pickle.loads(saved).predict(X), model.predict(X))


@pytest.mark.parametrize(
    ("method", "keep_statistics"), [("fit", "auto"), ("fit", False), ("partial_fit", False)]
)
def test_loaded_model_without_statistics_names_the_alternatives(method, keep_statistics):
    X, y = make_problem(3000, 30, "raw")
    model = getattr(SGDRidge(keep_statistics=keep_statistics), method)(X[:1000], y[:1000])
    loaded = reload_model(reload_model(model))
    with pytest.raises(ValueError, match=r'keep_statistics=True.*solver="sgd"'):
        loaded.partial_fit(X[1000:1100], y[1000:1100])
    loaded.set_params(solver="sgd", random_state=0).partial_fit(X[1000:1100], y[1000:1100])
    assert compute_mse(loaded, X[2000:], y[2000:]) < 1.02 * compute_mse(model, X[2000:], y[2000:])
    for duplicate in copy.copy(model), copy.deepcopy(model), model:
        assert_exact(duplicate.partial_fit(X[1000:], y[1000:]), X, y)


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("shape", [(3000, 20), (60, 420)], ids=str)
@pytest.mark.parametrize("solver", ["auto", "cg", "svrg", "sdca", "sgd"])
def test_kept_statistics_continue_exactly_with_a_new_penalty(solver, shape, layout):
    X, y = make_problem(*shape, "mostly zero")
    model = SGDRidge(30, solver=solver, tol=1e-2, keep_statistics=True, random_state=0)
    factors = 1 + np.arange(shape[1]) % 3
    loaded = reload_model(model.fit(layout(X[:-20]), y[:-20]))
    loaded.set_params(alpha=2, penalty_factor=factors, solver="auto", tol=1e-6)
    assert_exact(loaded.partial_fit(X[-20:], y[-20:]), X, y, 2, penalty_factor=factors)


def test_kept_statistics_have_a_width_limit():
    with pytest.raises(ValueError, match=r"keep_statistics=True.*8192 features. Got 9000"):
        SGDRidge(keep_statistics=True).fit(*make_text_data(50, 9000))


@pytest.mark.parametrize(("n_samples", "n_features"), [(1500, 450), (300, 450)])
def test_direct_fit_on_many_columns_continues_exactly(n_samples, n_features):
    X, y = make_factor_data(n_samples + 200, n_features)
    model = SGDRidge(solver="direct").fit(X[:n_samples], y[:n_samples])
    assert_exact(fit_in_chunks(model, X[n_samples:], y[n_samples:], 70), X, y)


@pytest.mark.parametrize(
    ("make_data", "n_fitted"),
    [
        (lambda: make_factor_data(25_000, 150), 20_000),
        (lambda: make_factor_data(6000, 600), 4000),
        (lambda: make_text_data(20_000, 1500), 15_000),
    ],
    ids=["sketch", "search directions", "sparse block"],
)
def test_iterative_fit_continues_near_the_optimum_and_says_so(make_data, n_fitted):
    X, y = make_data()
    model = SGDRidge(solver="cg", random_state=0).fit(X[:n_fitted], y[:n_fitted])
    with pytest.warns(ConvergenceWarning, match=ESTIMATE_WARNING):
        fit_in_chunks(model.set_params(alpha=3.0), X[n_fitted:], y[n_fitted:], 1000)
    assert model.solver_ == "approximate"
    assert np.isnan(model.history_["error"][-1])
    optimum = SGDRidge(3.0, solver="direct").fit(X, y)
    assert compute_objective(model, X, y) < 1.01 * compute_objective(optimum, X, y)


@pytest.mark.parametrize("chunk_size", [1, 100])
@pytest.mark.parametrize(
    "make_data",
    [lambda: make_factor_data(900, 4200), lambda: make_text_data(6000, 20_000)],
    ids=["dense", "sparse"],
)
def test_chunk_does_not_spoil_a_wide_fit(make_data, chunk_size):
    X, y = make_data()
    n_fitted = len(y) * 2 // 3
    model, held_out = SGDRidge(random_state=0), (X[n_fitted + 100 :], y[n_fitted + 100 :])
    before = compute_mse(model.fit(X[:n_fitted], y[:n_fitted]), *held_out)
    rows = slice(n_fitted, n_fitted + 100)
    model = fit_in_chunks(reload_model(model), X[rows], y[rows], chunk_size)
    assert model.solver_ == "sgd"
    assert compute_mse(model, *held_out) < 1.02 * before


def test_lower_alpha_warns_if_it_needs_digits_that_were_not_kept():
    X, y = make_problem(20_000, 3)  # fewer rows would be kept as a triangular factor
    X[:, 1] = X[:, 0] + 1e-7 * X[:, 1]
    model = SGDRidge(100.0).partial_fit(X[:-1], y[:-1])
    with pytest.warns(ConvergenceWarning, match="less precision"):
        model.set_params(alpha=0).partial_fit(X[-1:], y[-1:])


def test_lower_alpha_stays_exact_on_exactly_dependent_columns():
    X, y = make_problem(300, 5, "one-hot")
    model = SGDRidge(1.0).partial_fit(X[:200], y[:200])
    assert_exact(model.set_params(alpha=0).partial_fit(X[200:], y[200:]), X, y, 0)


OPERATIONS = st.one_of(
    st.tuples(st.sampled_from(["fit", "partial_fit", "partial_fit"]), st.sampled_from([1, 7, 90])),
    st.tuples(st.just("pickle"), st.none()),
    st.tuples(st.just("alpha"), st.sampled_from([1e-3, 1.0, 1e3])),
    st.tuples(st.just("keep_statistics"), st.sampled_from(["auto", True, False])),
    st.tuples(st.just("solver"), st.sampled_from(["auto", "direct", "cg"])),
    st.tuples(st.just("penalty_factor"), st.sampled_from([None, 0.5])),
)


@settings(max_examples=3 * settings().max_examples)
@given(
    operations=st.lists(OPERATIONS, min_size=2, max_size=9),
    n_features=st.sampled_from([3, 12, 70]),
    transform=st.sampled_from(["plain", "raw", "large offset", "one-hot", "repeated"]),
    half_life=st.sampled_from([None, 50.0]),
)
def test_any_sequence_equals_ridge_or_says_so(operations, n_features, transform, half_life):
    X, y = make_problem(900, n_features, transform)
    model, start, stop = SGDRidge(half_life=half_life, random_state=0), 0, 0
    for name, value in operations:
        if name == "pickle":
            model = reload_model(model)
        elif name == "penalty_factor":
            model.set_params(penalty_factor=value and value + np.arange(n_features) % 3)
        elif name not in ("fit", "partial_fit"):
            model.set_params(**{name: value})
        else:
            rows = slice(stop, stop + value)
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                try:
                    getattr(model, name)(X[rows], y[rows])
                except ValueError as error:
                    if "keep_statistics=True" not in str(error):
                        raise
                    continue
            start, stop = stop if name == "fit" else start, stop + value
            weights = 0.5 ** (np.arange(stop - start)[::-1] / (half_life or np.inf))
            data = X[start:stop], y[start:stop]
            coef, _ = solve_reference(*data, model.alpha, weights, model.penalty_factor)
            for warning in caught:
                assert str(warning.message).startswith("partial_fit continues from an estimate")
            assert caught or compute_relative_error(data[0], model.coef_, coef) < 1e-5


def test_deferred_solve_uses_the_parameters_of_its_call():
    X, y = make_problem(300, 80)
    model = SGDRidge(2.0).partial_fit(X, y).set_params(alpha=1e6)
    assert_allclose(model.predict(X), Ridge(2.0).fit(X, y).predict(X))
