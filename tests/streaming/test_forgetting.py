"""`half_life`: the result equals Ridge with exponentially decayed weights."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from sklearn_sgdridge import SGDRidge

from ..covering import mark_exhaustive
from ..reference import solve_reference
from .test_partial_fit import assert_exact, compute_mse, fit_in_chunks, make_problem, make_text_data


def compute_decay(n_samples, half_life):
    return 0.5 ** (np.arange(n_samples)[::-1] / half_life)


@given(
    chunk_size=st.sampled_from([1, 7, 100, 300]),
    n_features=st.sampled_from([4, 70]),
    half_life=st.sampled_from([3.5, 40, 1e9]),
    transform=st.sampled_from(["plain", "large offset", "one-hot"]),
    layout=st.sampled_from([np.asarray, sp.csr_array]),
    scale_alpha=st.booleans(),
)
def test_stream_and_fit_equal_weighted_ridge(
    chunk_size, n_features, half_life, transform, layout, scale_alpha
):
    X, y = make_problem(150, n_features, transform)
    weights = (np.arange(150) + 1) % 4 / 2
    decayed = weights * compute_decay(150, half_life)
    params = {"half_life": half_life, "scale_alpha": scale_alpha}
    streamed = fit_in_chunks(SGDRidge(0.1, **params), layout(X), y, chunk_size, weights)
    for model in streamed, SGDRidge(0.1, **params).fit(layout(X), y, weights):
        assert_exact(
            model, X, y, 0.1 * (1 if scale_alpha else decayed.sum()), sample_weight=decayed
        )


def test_dask_fit_forgets_by_row_position():
    da = pytest.importorskip("dask.array")
    X, y = make_problem(300, 4)
    X_lazy, is_kept = da.from_array(X, (70, -1)), da.ones(300, dtype=bool, chunks=70)
    for values in X_lazy, X_lazy[is_kept]:  # the second has chunks of unknown size
        model = SGDRidge(half_life=30).fit(values, y)
        assert_exact(model, X, y, sample_weight=compute_decay(300, 30))


@pytest.mark.parametrize("alpha", [0, 1])
@pytest.mark.parametrize("chunk_size", [50, 30_000])
def test_column_that_is_constant_for_thousands_of_half_lives(chunk_size, alpha):
    X, y = make_problem(30_200, 3)
    X[100:-200, 1] = 7.1
    model = fit_in_chunks(SGDRidge(alpha, half_life=10), X[:-200], y[:-200], chunk_size)
    recent = slice(-1000, -200)
    coef, _ = solve_reference(X[recent, ::2], y[recent], alpha, compute_decay(800, 10))
    assert_allclose(model.coef_, [coef[0], 0, coef[1]], atol=1e-12)
    fit_in_chunks(model, X[-200:], y[-200:], 50)
    assert_exact(model, X[-800:], y[-800:], alpha, sample_weight=compute_decay(800, 10))


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("chunk_size", [500, *mark_exhaustive(10)])
def test_sgd_stream_follows_a_change_of_regime(chunk_size, layout):
    X, y = make_problem(12_000, 10)
    y[8000:] = 20 - y[8000:]
    forgetful, plain = (
        fit_in_chunks(SGDRidge(solver="sgd", half_life=h), layout(X[:-500]), y[:-500], chunk_size)
        for h in (100, None)
    )
    assert compute_mse(forgetful, X[-500:], y[-500:]) < 0.13  # the noise variance is 0.09
    assert compute_mse(plain, X[-500:], y[-500:]) > 1


def test_wide_stream_forgets_columns_that_no_longer_occur():
    X, y = make_text_data(2000, 5000)
    model = SGDRidge(half_life=50, random_state=0).partial_fit(X, y)
    before = np.abs(model.coef_[1:]).max()
    only_first = sp.csr_array((np.ones(100), np.zeros(100, int), np.arange(101)), (100, 5000))
    for _ in range(100):
        model.partial_fit(only_first, np.ones(100))
    assert np.abs(model.coef_[1:]).max() < 1e-9 * before
    assert model.predict(only_first[:1]) == pytest.approx(1, abs=0.01)
