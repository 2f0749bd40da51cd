"""The operations that the cost model counts, on random data: nanoseconds for each unit."""

from functools import partial
from statistics import median

import numpy as np
import scipy.sparse as sp
from scipy.optimize import nnls

from sklearn_sgdridge._data import EXACT_GRAM, GramSpec, LocalMatrix
from sklearn_sgdridge._linalg import decompose_symmetric, factorize_cholesky
from sklearn_sgdridge._runtime import ThreadPoolContext
from sklearn_sgdridge._solvers.selection import cost_model

from .report import Result, select_cases
from .timing import measure_seconds, time_alternately

N_SAMPLES, N_FEATURES, ROW_LENGTH = 30_000, 1000, 30


def list_operations():
    """Return (function, number of units, the model's constant) by name."""
    rng, n, d = np.random.default_rng(0), N_SAMPLES, N_FEATURES
    X_sparse = sp.random_array((10 * n, d), density=ROW_LENGTH / d, format="csr", rng=rng)
    dense, short, sparse = (
        LocalMatrix(X, rng.random((X.shape[0], 1)), None, True).center()
        for X in (rng.random((n, d)), rng.random((4 * d, d)), X_sparse)
    )
    gram, ones = dense.compute_gram(), np.ones(d)
    product = cost_model.GRAM_PRODUCT
    return {
        "DENSE_READ": (
            partial(dense.compute_normal_product, ones[None]),
            n * d,
            cost_model.DENSE_READ,
        ),
        "SPARSE_READ": (
            partial(sparse.compute_normal_product, ones[None]),
            X_sparse.nnz,
            cost_model.SPARSE_READ,
        ),
        "GRAM_PRODUCT, float64": (
            partial(dense.compute_gram, EXACT_GRAM),
            n * d * d,
            product[np.float64],
        ),
        "GRAM_PRODUCT, float32": (
            partial(dense.compute_gram, GramSpec(1, np.float32)),
            n * d * d,
            product[np.float32],
        ),
        "SPARSE_PRODUCT": (
            sparse.compute_gram,
            X_sparse.nnz * ROW_LENGTH,
            cost_model.SPARSE_PRODUCT,
        ),
        "QR": (short.compute_factor, 4 * d**3, cost_model.QR),
        "CHOLESKY": (partial(factorize_cholesky, gram, 1.0, ones), d**3, cost_model.CHOLESKY),
        "EIGEN": (partial(decompose_symmetric, gram, ones, n), d**3, cost_model.EIGEN),
        "NNLS": (partial(nnls, rng.normal(size=(d, d)), rng.normal(size=d)), d**3, cost_model.NNLS),
    }


def run_suite(options):
    with ThreadPoolContext():
        operations = list_operations()
        for name in select_cases(operations, options.cases):
            function, n_units, constant = operations[name]
            function()
            (times,) = time_alternately([partial(measure_seconds, function)], options.budget)
            note = f"measured {1e9 * median(times) / n_units:.3g}; model {constant}"
            yield Result(name, times, note=note)
