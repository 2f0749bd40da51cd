"""partial_fit: exact with few features, stable with many, and able to continue from `fit`."""

import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import Ridge, SGDRegressor

from sklearn_sgdridge import SGDRidge

from ..convergence_warnings import assert_warns_if_approximate
from ..reference import center_columns, compute_relative_error, solve_reference, to_dense

WIDE_N_FEATURES = 4097
TRANSFORMS = {
    "plain": lambda X: X,
    "raw": lambda X: X * np.logspace(-3, 5, X.shape[1]),
    "large offset": lambda X: X + 1.7e9 * (np.arange(X.shape[1]) % 2),
    "mostly zero": lambda X: X * (X > 0.5),
    "one-hot": lambda X: np.eye(X.shape[1])[X.argmax(axis=1)],
    "repeated": lambda X: X[:, np.arange(X.shape[1]) // 2],
    "constant": lambda X: np.where(np.arange(X.shape[1]) == 1, 0.1, X),
}
# (n_features, params) for each update method of partial_fit.
STREAM_MODES = {
    "gram": (6, {}),
    "factor": (150, {}),
    "wide": (WIDE_N_FEATURES, {}),
    "sgd": (6, {"solver": "sgd"}),
    "constant rate": (6, {"learning_rate": 0.01}),
}
parametrize_stream_mode = pytest.mark.parametrize(
    ("n_features", "params"), STREAM_MODES.values(), ids=STREAM_MODES
)


def make_problem(n_samples, n_features, transform="plain", target_shape=(), seed=0):
    rng = np.random.default_rng(seed)
    X = TRANSFORMS[transform](rng.standard_normal((n_samples, n_features)))
    signal = (
        center_columns(X, None)
        / (X.std(axis=0) + 1e-3)
        @ rng.standard_normal((n_features, *target_shape))
    )
    return X, 5 + signal / n_features**0.5 + 0.3 * rng.standard_normal(signal.shape)


def make_text_data(n_samples, n_features=3000):
    """Return CSR rows of unit norm with a power-law word frequency, and a target."""
    rng = np.random.default_rng(0)
    word_indices = (n_features ** rng.random(30 * n_samples)).astype(np.int32) - 1
    X = sp.csr_matrix(
        (np.full(30 * n_samples, 30**-0.5), (np.arange(30 * n_samples) // 30, word_indices)),
        (n_samples, n_features),
    )
    return X, 2 + X @ rng.standard_normal(n_features) + 0.5 * rng.standard_normal(n_samples)


def fit_in_chunks(model, X, y, chunk_size, weights=None):
    for start in range(0, len(y), chunk_size):
        rows = slice(start, start + chunk_size)
        model.partial_fit(X[rows], y[rows], None if weights is None else weights[rows])
    return model


def compute_mse(model, X, y):
    return np.mean((model.predict(X) - y) ** 2)


def assert_exact(model, X, y, alpha=1.0, **options):
    coef, intercept = solve_reference(X, y, alpha, **options)
    assert compute_relative_error(X, model.coef_, coef) < 1e-6
    intercept_scale = np.linalg.norm(coef) * np.linalg.norm(to_dense(X).mean(axis=0))
    assert_allclose(model.intercept_, intercept, rtol=1e-6, atol=1e-6 * intercept_scale + 1e-12)


@settings(max_examples=4 * settings().max_examples)
@given(
    chunk_sizes=st.lists(st.sampled_from([1, 1, 2, 5, 30, 200]), min_size=1, max_size=10),
    n_features=st.sampled_from([1, 2, 5, 20]),
    transform=st.sampled_from(list(TRANSFORMS)),
    target_shape=st.sampled_from([(), (3,)]),
    alpha=st.sampled_from([1.0, 1e-3, 1e4]),
    seed=st.integers(0, 999),
    flags=st.fixed_dictionaries(dict.fromkeys(["sorted", "weighted", "sparse"], st.booleans())),
)
def test_any_chunking_matches_reference(
    chunk_sizes, n_features, transform, target_shape, alpha, seed, flags
):
    n_samples, rng = sum(chunk_sizes), np.random.default_rng(seed)
    X, y = make_problem(n_samples, n_features, transform, target_shape, seed)
    weights = rng.choice([0, 0.01, 1, 30], n_samples) if flags["weighted"] else np.ones(n_samples)
    weights[rng.integers(n_samples)] = 1
    model = SGDRidge(alpha)
    for rows in np.split(
        np.argsort(X[:, 0]) if flags["sorted"] else np.arange(n_samples),
        np.cumsum(chunk_sizes)[:-1],
    ):
        chunk = sp.csr_array(X[rows]) if flags["sparse"] and rng.random() < 0.7 else X[rows]
        model.partial_fit(chunk, y[rows], weights[rows] if flags["weighted"] else None)
    assert_exact(model, X, y, alpha, sample_weight=weights)


@pytest.mark.parametrize("chunk_size", [1, 7, 100])
@pytest.mark.parametrize("transform", ["plain", "one-hot", "raw"])
@pytest.mark.parametrize(
    "params",
    [
        {"alpha": 0},
        {"alpha": 1e30},
        {"alpha": [0.1, 50]},
        {"alpha": 0.1, "scale_alpha": False},
        {"fit_intercept": False},
        {"penalty_factor": [0, 1, 2, 30, 400]},
        {"positive": True},
        {"tol": 0},
        {"solver": "direct"},
        {"solver": "cg", "tol": 1e-8},
        {"solver": "svrg", "tol": 1e-8},
    ],
    ids=str,
)
def test_stream_matches_fit_for_each_parameter(params, transform, chunk_size):
    X, y = make_problem(120, 5, transform, (2,))
    streamed = fit_in_chunks(SGDRidge(**params, random_state=0), X, y, chunk_size)
    fitted = SGDRidge(**params, random_state=0).fit(X, y)
    assert compute_relative_error(X, streamed.coef_, fitted.coef_) < 1e-6
    assert_allclose(streamed.predict(X), fitted.predict(X), atol=1e-6)
    assert streamed.solver_ == "direct"
    assert streamed.history_["mse"][-1] == pytest.approx(compute_mse(fitted, X, y), rel=1e-5)


@pytest.mark.parametrize("chunk_size", [1, 13, 200])
@pytest.mark.parametrize("alpha", [0, 1e-3])
def test_polynomial_columns_are_accurate(alpha, chunk_size):
    rng = np.random.default_rng(0)
    year = rng.uniform(1900, 2020, 600)
    X, y = year[:, None] ** np.arange(1, 6), np.sin(year / 20) + rng.normal(0, 0.1, 600)
    assert_exact(fit_in_chunks(SGDRidge(alpha), X, y, chunk_size), X, y, alpha)


@pytest.mark.parametrize("scale", [1e2, 1e4, 1e7])
@pytest.mark.parametrize("chunk_size", [1, 50])
def test_stream_that_becomes_ill_conditioned(scale, chunk_size):
    X, y = make_problem(200, 4)
    X[100:] += scale * np.random.default_rng(1).standard_normal((100, 1))
    assert_exact(fit_in_chunks(SGDRidge(), X, y, chunk_size), X, y)


@pytest.mark.parametrize("correlation", [60, 70, 80, 90])
def test_gram_stream_with_zero_tol(correlation):
    X = make_problem(600, 5)[0] @ (np.eye(5) + correlation)
    y = X.sum(axis=1)
    assert_exact(fit_in_chunks(SGDRidge(1e-6, tol=0), X, y, 100), X, y, 1e-6)


@pytest.mark.parametrize("tol", [1e-6, 0])
@pytest.mark.parametrize("unit", [0, 1e-170, 1e100])
def test_targets_of_any_magnitude(unit, tol):
    X, y = make_problem(200, 4)
    model = fit_in_chunks(SGDRidge(tol=tol), X, unit * y, 40)
    assert_allclose(model.coef_, unit * solve_reference(X, y)[0], rtol=1e-9)


@pytest.mark.parametrize(
    ("n_features", "solver"),
    [(4096, "auto"), pytest.param(WIDE_N_FEATURES, "direct", marks=pytest.mark.exhaustive)],
)
def test_widest_exact_stream(n_features, solver):
    X, y = make_problem(120, n_features)
    order = np.argsort(y)
    model = fit_in_chunks(SGDRidge(solver=solver), X[order], y[order], 50)
    assert model.solver_ == "direct"
    assert compute_relative_error(X, model.coef_, Ridge(solver="svd").fit(X, y).coef_) < 1e-6


@pytest.mark.parametrize("scale_alpha", [True, False])
def test_repeated_rows_are_counted_again(scale_alpha):
    X, y = make_problem(40, 5)
    model = fit_in_chunks(
        SGDRidge(6, scale_alpha=scale_alpha), np.tile(X, (3, 1)), np.tile(y, 3), 40
    )
    assert_exact(model, X, y, 6 / 3 if scale_alpha else 6 * 40)


def test_new_alpha_applies_to_all_rows():
    X, y = make_problem(100, 5)
    model = SGDRidge(1e4).partial_fit(X[:99], y[:99]).set_params(alpha=2)
    assert_exact(model.partial_fit(X[99:], y[99:]), X, y, 2)


def test_float32_chunks_are_summed_in_float64():
    X, y = make_problem(300, 5)
    X = (X + 1000).astype(np.float32)
    model = fit_in_chunks(SGDRidge(), X[:-1], y[:-1], 1)
    assert model.coef_.dtype == np.float32
    assert_exact(model.partial_fit(X[-1:].astype(float), y[-1:]), X, y)
    assert model.partial_fit(X, y).coef_.dtype == np.float64


@parametrize_stream_mode
def test_state_size_is_independent_of_n_samples(n_features, params):
    X, y = make_problem(1000, n_features)
    model = fit_in_chunks(SGDRidge(**params), X[:400], y[:400], 200)

    def get_saved_size():  # less history_, whose own bound is tested elsewhere
        return len(pickle.dumps(model)) - sum(values.nbytes for values in model.history_.values())

    initial_size = get_saved_size()
    fit_in_chunks(model, X, y, 500)
    assert get_saved_size() <= initial_size + 16
    assert initial_size < 3000 + (
        40 * n_features if model.solver_ == "sgd" else 9 * n_features * n_features
    )


@parametrize_stream_mode
def test_chunks_are_neither_modified_nor_referenced(n_features, params):
    X, y = make_problem(60, n_features)
    model, buffer = SGDRidge(**params, random_state=0), (np.empty((1, n_features)), np.empty(1))
    for row in range(len(y)):
        buffer[0][:], buffer[1][:] = X[row], y[row]
        model.partial_fit(*buffer)
        assert_array_equal(buffer[0][0], X[row])
    assert_array_equal(
        model.coef_, fit_in_chunks(SGDRidge(**params, random_state=0), X, y, 1).coef_
    )


@parametrize_stream_mode
@pytest.mark.parametrize("is_first", [True, False])
def test_zero_weight_chunk_has_no_effect(n_features, params, is_first):
    X, y = make_problem(150, n_features)
    model, expected = (SGDRidge(**params, shuffle=False, random_state=0) for _ in range(2))
    for index, rows in enumerate(np.split(np.arange(150), 3)):
        if index == (not is_first):
            model.partial_fit(X[:9] * 1e9, y[:9], np.zeros(9))
        for estimator in (model, expected):
            estimator.partial_fit(X[rows], y[rows])
    assert_allclose(model.predict(X), expected.predict(X), rtol=1e-9)


# Wide streams


@pytest.mark.parametrize("chunk_size", [20, 6000])
def test_one_wide_epoch_outperforms_best_constant_learning_rate(chunk_size):
    X, y = make_text_data(8000)
    (X, y), held_out = (X[:6000], y[:6000]), (X[6000:], y[6000:])
    peer = SGDRegressor(alpha=1 / len(y), learning_rate="constant", random_state=0)
    peers = (clone(peer).set_params(eta0=2.0**-k).partial_fit(X, y) for k in range(8))
    model = fit_in_chunks(SGDRidge(solver="sgd", random_state=0), X, y, chunk_size)
    assert model.solver_ == "sgd"
    assert compute_mse(model, *held_out) < min(compute_mse(peer, *held_out) for peer in peers)


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(("alpha", "chunk_size"), [(0, 1), (0, 100), (1, 100)])
@pytest.mark.parametrize("transform", [*TRANSFORMS, "correlated", "heavy rows", "growing"])
def test_wide_steps_need_no_tuning(transform, alpha, chunk_size, layout):
    X, y = make_problem(600, 1025, transform if transform in TRANSFORMS else "plain")
    if transform == "correlated":
        X = 0.01 * X + y[:, None]
    elif transform not in TRANSFORMS:
        row_scales = np.random.default_rng(0).standard_cauchy(600)
        X = X * (np.logspace(-6, 6, 600) if transform == "growing" else row_scales)[:, None]
        y = X.mean(axis=1)
    model = SGDRidge(alpha, solver="sgd", random_state=0)
    fit_in_chunks(model, layout(X[:100]), y[:100], chunk_size)
    errors = [compute_mse(fit_in_chunks(model, layout(X), y, 100), X, y) for _ in range(3)]
    assert max(errors) < y.var()


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(
    "params",
    [
        {},
        {"alpha": [1, 3000]},
        {"alpha": 0.5, "scale_alpha": False},
        {"fit_intercept": False},
        {"alpha": 3000, "penalty_factor": np.arange(8) % 3},
    ],
    ids=str,
)
def test_stochastic_steps_approach_optimum(params, layout):
    X, y = make_problem(6000, 8, "mostly zero", (2,))
    weights = np.random.default_rng(1).choice([0, 1, 3], len(y))
    model = fit_in_chunks(
        SGDRidge(**params, solver="sgd", random_state=0), layout(X), y - 5, 200, weights
    )
    expected = SGDRidge(**params).fit(X, y - 5, weights)
    assert compute_relative_error(X, model.coef_, expected.coef_) < 0.1
    assert compute_mse(model, X, expected.predict(X)) < 0.01 * y.var()


def test_wide_steps_stay_positive():
    X, y = make_text_data(3000, WIDE_N_FEATURES)
    model = fit_in_chunks(SGDRidge(positive=True, random_state=0), X, y, 500)
    assert model.coef_.min() == 0
    assert compute_mse(model, X, y) < 0.7 * y.var()


def test_each_call_with_constant_learning_rate_is_one_epoch():
    X, y = make_problem(50, 4)
    params = {"alpha": 0.1, "scale_alpha": False, "learning_rate": 0.01, "shuffle": False}
    model = fit_in_chunks(SGDRidge(**params, random_state=0), np.tile(X, (3, 1)), np.tile(y, 3), 25)
    fitted = SGDRidge(**params, max_iter=3, tol=0, random_state=0).fit(X, y)
    assert model.n_iter_ == 1
    assert_allclose(model.predict(X), fitted.predict(X), rtol=1e-12)


# After fit


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("n_fitted", [1, 8, 150])
def test_stream_after_direct_fit_is_exact(n_fitted, layout, transform):
    X, y = make_problem(200, 20, transform)
    model = SGDRidge().fit(layout(X[:n_fitted]), y[:n_fitted])
    assert_exact(fit_in_chunks(model, X[n_fitted:], y[n_fitted:], 30), X, y)


@pytest.mark.parametrize(
    ("n_samples", "n_features", "params"),
    [
        (40_000, 300, {}),
        (4000, 400, {}),
        (100, 400, {}),
        (40_000, 100, {"solver": "cg"}),
        (40_000, 100, {"solver": "svrg"}),
        (40_000, 100, {"solver": "svrg", "alpha": 0.1, "scale_alpha": False}),
        (40_000, 100, {"positive": True}),
        (2000, 30, {"solver": "sdca", "alpha": 30}),
        (2000, 30, {"solver": "sgd", "tol": 1e-2}),
    ],
    ids=str,
)
def test_partial_fit_retains_rows_from_fit(n_samples, n_features, params):
    """The new rows have a different mean and coefficients, so dropping old rows raises the loss."""
    (X, y) = make_problem(n_samples, n_features)
    (X_new, y_new) = make_problem(n_samples // 4, n_features, seed=1)
    model = SGDRidge(**params, random_state=0).fit(X, y)
    with assert_warns_if_approximate(model):
        fit_in_chunks(model, X_new + 0.2, y_new, n_samples // 8)
    X, y = np.vstack([X, X_new + 0.2]), np.concatenate([y, y_new])
    best = SGDRidge(**params | {"solver": "direct"}).fit(X, y)
    penalty = model.alpha * (1 if model.scale_alpha else len(y))
    losses = [len(y) * compute_mse(m, X, y) + penalty * m.coef_ @ m.coef_ for m in (model, best)]
    assert losses[0] < 1.01 * losses[1]


@pytest.mark.parametrize("n_features", [401, 3000, 9000])
def test_wide_fit_state_is_small_and_weights_previous_rows(n_features):
    X, y = make_text_data(6000, n_features)
    model = SGDRidge(random_state=0).fit(X, y)
    assert len(pickle.dumps(model)) < 5000 + 25 * n_features
    before, chunk_mse = compute_mse(model, X, y), compute_mse(model, X[:50], 4 - y[:50])
    with assert_warns_if_approximate(model):
        model.partial_fit(X[:50], 4 - y[:50])
    assert compute_mse(model, X[:50], 4 - y[:50]) < chunk_mse
    assert compute_mse(model, X, y) < 1.1 * before


@parametrize_stream_mode
def test_fit_resets_stream_state(n_features, params):
    X, y = make_problem(100, n_features)
    model, reference_model = (SGDRidge(**params, tol=0.1, random_state=0) for _ in range(2))
    model.partial_fit(X[:, :3], -y)
    for estimator in (model, reference_model):
        estimator.fit(X[:60], y[:60]).partial_fit(X[60:], y[60:])
    assert_array_equal(model.coef_, reference_model.coef_)


# Serialization and invalid chunks


@parametrize_stream_mode
@pytest.mark.parametrize("mmap_mode", [None, "r"])
def test_stream_continues_after_serialization(n_features, params, mmap_mode, tmp_path):
    X, y = make_problem(200, n_features)
    model = fit_in_chunks(SGDRidge(**params, random_state=0), X[:100], y[:100], 50)
    joblib.dump(model, tmp_path / "model")
    loaded = joblib.load(tmp_path / "model", mmap_mode)
    for estimator in (model, loaded):
        fit_in_chunks(estimator, X[100:], y[100:], 33)
    assert_array_equal(loaded.predict(X), model.predict(X))


def replace_last_value(values, value):
    values = values.copy()
    values.flat[-1] = value
    return values


INVALID_CHUNKS = [
    ("X contains NaN", lambda X, y: (replace_last_value(X, np.nan), y)),
    ("X contains NaN", lambda X, y: (replace_last_value(X, np.nan), y, np.zeros(len(y)))),
    ("X contains infinity", lambda X, y: (sp.csr_array(replace_last_value(X, np.inf)), y)),
    ("y contains NaN", lambda X, y: (X, replace_last_value(y, np.nan))),
    ("y contains infinity", lambda X, y: (X, replace_last_value(y, -np.inf))),
    ("overflow", lambda X, y: (replace_last_value(X, 1e200), y)),
    ("overflow", lambda X, y: (X, replace_last_value(y, 1e200))),
    ("Negative", lambda X, y: (X, y, -np.ones(len(y)))),
    ("features", lambda X, y: (X[:, 1:], y)),
    ("2 targets", lambda X, y: (X, np.column_stack([y, y]))),
    ("inconsistent", lambda X, y: (X, np.append(y, 1))),
    ("0 sample", lambda X, y: (X[:0], y[:0])),
]


@parametrize_stream_mode
@pytest.mark.parametrize("chunk_size", [1, 30])
def test_invalid_chunks_leave_model_unchanged(n_features, params, chunk_size):
    X, y = make_problem(100, n_features)
    model = SGDRidge(**params, random_state=0).partial_fit(X, y)
    before = pickle.dumps(model)
    for message, corrupt in INVALID_CHUNKS:
        with pytest.raises(ValueError, match=message):
            model.partial_fit(*corrupt(X[:chunk_size], y[:chunk_size]))
        assert pickle.dumps(model) == before


@parametrize_stream_mode
def test_invalid_first_chunk_leaves_model_unfitted(n_features, params):
    X, y = make_problem(10, n_features)
    model = SGDRidge(**params)
    with pytest.raises(ValueError, match="NaN"):
        model.partial_fit(replace_last_value(X, np.nan), y)
    assert vars(model) == vars(SGDRidge(**params))


def test_diverging_chunk_is_rejected():
    X, y = make_problem(100, 4)
    model = SGDRidge(learning_rate=0.01, random_state=0).partial_fit(X, y)
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match="diverged"):
        model.partial_fit(1000 * X, y)
    assert pickle.dumps(model) == before


def test_columns_and_intercept_are_fixed_by_the_first_chunk():
    X, y = make_problem(40, 3)
    frame = pd.DataFrame(X, columns=list("abc"))
    model = fit_in_chunks(SGDRidge(), frame, y, 20)
    assert list(model.feature_names_in_) == list("abc")
    with pytest.raises(ValueError, match="same order"):
        model.partial_fit(frame[list("cba")], y)
    with pytest.raises(ValueError, match="fit_intercept cannot change"):
        model.set_params(fit_intercept=False).partial_fit(frame, y)
    assert_exact(model, X, y)


@pytest.mark.parametrize("n_fitted", [0, 3000])
@pytest.mark.parametrize("density", [0.5, 0.95])
def test_frequent_column_of_a_wide_sparse_stream(density, n_fitted):
    rng = np.random.default_rng(0)
    flag = (rng.random((5000, 1)) < density) * 1.0
    rest = sp.random_array((5000, WIDE_N_FEATURES), density=10 / WIDE_N_FEATURES, rng=rng)
    X = sp.hstack([flag, rest], format="csr")
    y = 20 * flag[:, 0] + rest @ rng.normal(0, 0.3, WIDE_N_FEATURES) + rng.normal(0, 0.5, 5000)
    model = SGDRidge(random_state=0)
    if n_fitted:
        model.fit(X[:n_fitted], y[:n_fitted])
    fit_in_chunks(model, X[n_fitted:4000], y[n_fitted:4000], 100)
    expected = Ridge().fit(X[:4000], y[:4000])
    actual_mse, exact_mse = (np.mean((m.predict(X) - y)[4000:] ** 2) for m in (model, expected))
    assert actual_mse < 2 * exact_mse


def test_deferred_solve_uses_the_parameters_of_its_call():
    X, y = make_problem(200, 100)
    model = SGDRidge().partial_fit(X, y + 50).set_params(fit_intercept=False)
    assert_allclose(model.intercept_, Ridge().fit(X, y + 50).intercept_)


def test_small_chunk_that_overflows_float32_is_rejected_by_its_own_call():
    X, y = make_problem(300, 5)
    model = SGDRidge().fit(X := X.astype(np.float32), y)
    expected = model.predict(X)
    with pytest.raises(ValueError, match="overflow float32"):
        model.partial_fit(X[:1], [1e60])
    assert_array_equal(model.predict(X), expected)


def test_chunks_are_scored_only_by_a_current_model():
    X, y = make_problem(400, 100)
    model = fit_in_chunks(SGDRidge(), X[:300], y[:300], 100)
    expected = np.mean((model.predict(X[300:]) - y[300:]) ** 2)
    errors = model.partial_fit(X[300:], y[300:]).history_["validation_mse"]
    assert_allclose(errors, [np.mean(y[:100] ** 2), np.nan, np.nan, expected])
