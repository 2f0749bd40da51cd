"""Sparse passes on more than two threads, whose results are merged in pairs."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

from sklearn_sgdridge._data import LocalMatrix, local_matrix
from sklearn_sgdridge._runtime import ThreadPoolContext
from sklearn_sgdridge._solvers.selection.cost_model import CostModel


@pytest.mark.parametrize("thread_count", [3, 5, 8])
def test_pairwise_merge_keeps_sums_and_row_order(thread_count, monkeypatch):
    monkeypatch.setattr(local_matrix, "get_thread_count", lambda: thread_count)
    monkeypatch.setattr(local_matrix, "THREAD_OVERHEAD_VALUES", 10)
    rng = np.random.default_rng(0)
    X, y = sp.random_array((900, 40), density=0.1, format="csr", rng=rng), rng.normal(size=900)
    centered, V = X.toarray() - X.mean(axis=0), rng.normal(size=(2, 40))
    with ThreadPoolContext():
        matrix = LocalMatrix.from_arrays(X, y, None, True).center()
        assert matrix.map_reduce(lambda block: 1, sum) == thread_count
        assert_allclose(matrix.statistics.cross_products[0], y @ centered)
        assert_allclose(matrix.matmat(V), V @ centered.T)
        assert_allclose(matrix.compute_normal_product(V)[0], V @ centered.T @ centered)
        assert_allclose(matrix.compute_gram(), centered.T @ centered)


def test_dense_block_shrinks_with_thread_count():
    shape = local_matrix.MatrixShape(100_000, 200_000, 1, 10**7, is_sparse=True)
    sizes = [CostModel(shape, n_threads=count).get_block_size() for count in (1, 2, 8)]
    assert sizes == [1581, 1581, 790]
