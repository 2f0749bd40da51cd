"""The compiled dense passes against plain NumPy, on shapes that end in partial vectors."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from sklearn_sgdridge._data import EXACT_GRAM, GramSpec, LocalMatrix, RowBlock
from sklearn_sgdridge._data.dense.block import DenseBlock
from sklearn_sgdridge._runtime import ThreadPoolContext, add_product, add_upper_gram

from ...covering import mark_exhaustive

SHAPES = [(2, 2), (7, 3), (33, 8), (130, 9), (1101, 31), (70, 203), (13, 601)]


def create_blocks(shape, order, is_transposed=False, dtype=np.float64):
    """Return a `DenseBlock` and a `RowBlock` of the same inner rows, with three targets."""
    rng, (n, d) = np.random.default_rng(0), shape
    X = np.asarray(rng.normal(size=(n + 2, d)) * 20 + 100, dtype, order=order)
    Y, weights = rng.normal(size=(n + 2, 3)), rng.random(n + 2)
    weights[::5] = 0
    if X.dtype.kind == "f":
        X[[0, -1]] = np.nan  # a read beyond the block would spoil a sum
    row_origin = rng.normal(size=n + 2) + 100 if is_transposed else None
    return [
        block_class(X, Y, weights, range(1, n + 1), row_origin)
        for block_class in (DenseBlock, RowBlock)
    ]


def assert_close(actual, expected):
    assert_allclose(actual, expected, rtol=0, atol=1e-11 * (np.abs(expected).max() + 1))


@pytest.mark.parametrize("is_transposed", [False, True])
@pytest.mark.parametrize("order", "CF")
def test_passes_match_numpy(order, is_transposed):
    rng = np.random.default_rng(1)
    for n, d in SHAPES:
        V, U, results = rng.normal(size=(3, d)), rng.normal(size=(3, n)), []
        for block in create_blocks((n, d), order, is_transposed):
            statistics = block.compute_statistics(not is_transposed, None)
            gram = block.compute_statistics(not is_transposed, EXACT_GRAM).gram
            block = block if is_transposed else block.center(statistics)
            results.append(
                [
                    gram,
                    statistics.sum_squares,
                    statistics.cross_products,
                    *block.compute_normal_product(V, np.arange(3)),
                    *block.compute_normal_product(V, np.arange(0), np.array([[1, 2], [2, n]])),
                    block.matmat(V),
                    block.rmatmat(U),
                    block.compute_sketch(5, seed=0),
                    block.compute_gram(GramSpec(1, np.float64, seed=1)),
                ]
            )
        for actual, expected in zip(*results, strict=True):
            assert_close(actual, expected)


@pytest.mark.parametrize("dtype", [np.float32, np.int16, *mark_exhaustive(np.uint8, bool)])
def test_vector_loads_convert_each_dtype(dtype):
    blocks = create_blocks((130, 11), "C", dtype=dtype)
    if dtype is np.int16:
        blocks[0].X[::2] *= -1
    assert_close(*(block.compute_statistics(True, EXACT_GRAM).gram for block in blocks))


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n_rows", [1, 6])
def test_in_place_products_take_strided_views(order, dtype, n_rows):
    tile = np.asarray(np.arange(70).reshape(7, 10) % 9, dtype, order=order)[:n_rows]
    out, expected = np.ones((2, 10, 12), dtype)
    add_upper_gram(out[:4, :4], tile[:, :4])
    add_product(out[4:, :4], tile[:, 4:], tile[:, :4])
    expected[:, :4] += np.vstack([np.triu(tile[:, :4].T @ tile[:, :4]), tile.T[4:] @ tile[:, :4]])
    np.testing.assert_array_equal(out, expected)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-12), (np.float32, 1e-5)])
def test_shared_gram_matrix_matches_numpy(dtype, tolerance):
    rng = np.random.default_rng(0)
    X, Y = rng.normal(size=(2500, 1030)) + 3, rng.normal(size=(2500, 1))
    with ThreadPoolContext():
        statistics = LocalMatrix(X, Y, None, True).compute_statistics(GramSpec(1, dtype))
    X -= X.mean(axis=0)
    assert_allclose(statistics.gram, X.T @ X, rtol=0, atol=tolerance * len(X))
    assert_allclose(statistics.cross_products, Y.T @ X, rtol=0, atol=1e-9)
