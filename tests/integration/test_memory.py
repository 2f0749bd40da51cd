"""A fit allocates little memory beyond X, and rejects oversized problems before allocating."""

import sys

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

from sklearn_sgdridge import SGDRidge

from ..convergence_warnings import record_convergence_warnings
from ..covering import mark_exhaustive
from ..input_formats import SOLVERS
from ..memory import measure_peak_bytes
from ..reference import solve_reference
from ..subprocesses import run_python

requires_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's RLIMIT_DATA")
HASHED_N_FEATURES = 2**24
# Allocation limit in bytes for a whole process, including the interpreter and its libraries.
MEMORY_LIMIT = 2**29
LIMIT_PREAMBLE = f"""
        import resource, sys
        import numpy as np, scipy.sparse as sp
        from sklearn_sgdridge import SGDRidge, SGDRidgeCV

        resource.setrlimit(resource.RLIMIT_DATA, ({MEMORY_LIMIT}, {MEMORY_LIMIT}))
        try:
            np.empty({MEMORY_LIMIT}, np.uint8)
            sys.exit("RLIMIT_DATA has no effect")
        except MemoryError:
            pass
"""


def run_with_memory_limit(code, *args):
    # BLAS reserves a buffer for each thread.
    return run_python(LIMIT_PREAMBLE + code, *args, OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1")


@pytest.fixture(autouse=True)
def check_convergence_warnings(request):
    """Assert that only "sdca" warns, which `make_model` stops after three epochs."""
    solver = request.getfixturevalue("solver") if "solver" in request.fixturenames else None
    with record_convergence_warnings() as messages:
        yield
    assert bool(messages) == (solver == "sdca"), messages
    assert all("did not reach tol=0: after 3 epochs" in message for message in messages)


def make_model(solver):
    """Limit "sgd" and "sdca" to three epochs, in which they reach their peak memory."""
    params = {"max_iter": 3, "tol": 0} if solver in ("sgd", "sdca") else {}
    return SGDRidge(solver=solver, random_state=0, **params)


@pytest.fixture(scope="module")
def tall_data():
    rng = np.random.default_rng(0)
    X = rng.random((50_000, 100))
    return X, X @ rng.normal(size=100) + rng.normal(size=len(X)), rng.integers(4, size=len(X)) * 1.0


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    "convert",
    [
        np.asarray,
        np.asfortranarray,
        pd.DataFrame,
        sp.csr_array,
        *mark_exhaustive(lambda X: np.hstack([X, X[::-1]], dtype=np.float32)),
    ],
    ids=["row-major", "column-major", "pandas", "csr", "float32"],
)
def test_tall_fit_allocates_under_a_quarter_of_input_size(convert, weighted, solver, tall_data):
    X, model = convert(tall_data[0]), make_model(solver)
    y, weights = tall_data[1:]
    assert (
        measure_peak_bytes(lambda: model.fit(X, y, weights if weighted else None))
        < tall_data[0].nbytes / 4
    )


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("dtype", [">f8", "float16"])
def test_only_shuffling_solvers_copy_unsupported_dtypes(dtype, solver, tall_data):
    X, model, size = tall_data[0].astype(dtype), make_model(solver), tall_data[0].nbytes
    copy_size = X.size * max(X.itemsize, 4) if solver in ("sgd", "sdca") else 0
    assert measure_peak_bytes(lambda: model.fit(X, *tall_data[1:])) < copy_size + size / 4


@pytest.mark.parametrize(
    "params", [{"alpha": 0}, {"positive": True}, {"penalty_factor": np.arange(100)}], ids=str
)
def test_options_copy_no_data(params, tall_data):
    model = SGDRidge(random_state=0, **params)
    assert measure_peak_bytes(lambda: model.fit(*tall_data)) < tall_data[0].nbytes / 4


def test_dependent_columns_and_streams_copy_no_data(tall_data):
    X, y = tall_data[0].copy(), tall_data[1]
    X[:, 0] = X[:, 1] + 1e-9 * X[:, 0]
    for function in SGDRidge(0).fit, SGDRidge(0).partial_fit:
        assert measure_peak_bytes(lambda function=function: function(X, y)) < X.nbytes / 4


@pytest.mark.parametrize("convert", [pd.DataFrame, *mark_exhaustive(np.asarray)])
def test_uint8_input_is_not_converted_at_once(convert, tall_data):
    X, y = np.tile((256 * tall_data[0]).astype(np.uint8), (4, 1)), np.tile(tall_data[1], 4)
    table, model = convert(np.asfortranarray(X) if convert is np.asarray else X), SGDRidge()
    assert measure_peak_bytes(lambda: model.fit(table, y).predict(table)) < 8 * X.size / 4


@pytest.mark.parametrize("solver", ["auto", "cg", "svrg", "sgd"])
def test_sixteen_million_sparse_columns(solver):
    rng = np.random.default_rng(0)
    X_nonempty = sp.csr_array(rng.normal(size=(200, 300)) * (rng.random((200, 300)) < 0.1))
    columns = np.sort(rng.choice(HASHED_N_FEATURES, 300, replace=False)).astype(np.int32)
    X = sp.csr_array(
        (X_nonempty.data, columns[X_nonempty.indices], X_nonempty.indptr), (200, HASHED_N_FEATURES)
    )
    y = X_nonempty @ rng.normal(size=300) + 3
    if solver == "sgd":  # each epoch updates every coefficient
        model, compact_model = make_model(solver), make_model(solver).fit(X_nonempty, y)
        coef, intercept = compact_model.coef_, compact_model.intercept_
    else:
        model = SGDRidge(30, solver=solver, tol=1e-8, random_state=0)
        coef, intercept = solve_reference(X_nonempty, y, 30)
    assert measure_peak_bytes(lambda: model.fit(X, y), warm_up=False) < 10 * (8 * HASHED_N_FEATURES)
    assert_allclose(model.coef_[columns], coef, atol=1e-6)
    assert np.count_nonzero(model.coef_) == np.count_nonzero(model.coef_[columns])
    assert_allclose(model.predict(X), X_nonempty @ coef + intercept, atol=1e-5)


@requires_linux
def test_oversized_direct_solve_is_rejected_before_allocation():
    code = """
        def try_fit(X, estimator_class=SGDRidge, **params):
            try:
                estimator_class(solver="direct", **params).fit(X, np.arange(X.shape[0]))
            except ValueError as error:
                print(error)

        try_fit(sp.eye_array(8193, format="csr"))
        try_fit(sp.eye_array(200_000, format="csr"), SGDRidgeCV)
        try_fit(np.broadcast_to(1.0, (10**6, 10**4)))  # 80 GB if materialized
        try_fit(np.broadcast_to(1.0, (20_000, 20_000)), SGDRidgeCV)
        try_fit(np.broadcast_to(1.0, (2000, 10**5)), positive=True)
        try_fit(np.broadcast_to(1.0, (2000, 10**5)), penalty_factor=np.arange(10**5))
    """
    messages = run_with_memory_limit(code).splitlines()
    assert len(messages) == 6
    for message in messages:
        assert 'solver="direct" cannot take' in message
        assert "at most 8192 columns" in message
        assert 'Use solver="auto" or "cg"' in message


@pytest.mark.exhaustive
@requires_linux
def test_memory_mapped_file_of_four_times_the_memory_limit(tmp_path):
    """The file is sparse: most rows are zero and never written."""
    n_samples, n_features = 4 * MEMORY_LIMIT // (8 * 256), 256
    rng = np.random.default_rng(0)
    rows = np.linspace(0, n_samples - 1, 1000).astype(int)
    values = rng.normal(size=(1000, n_features + 1))
    X = np.memmap(tmp_path / "X", np.float64, "w+", shape=(n_samples, n_features))
    y = np.zeros(n_samples)
    X[rows], y[rows] = values[:, :n_features], values[:, n_features]
    X.flush()
    np.save(tmp_path / "y.npy", y)
    code = """
        y = np.load(sys.argv[1] + "/y.npy")
        X = np.memmap(sys.argv[1] + "/X", np.float64, "r").reshape(len(y), -1)
        model = SGDRidge(random_state=0).fit(X, y)
        print(model.predict(X)[-1], *model.coef_)
    """
    last_prediction, *actual_coef = map(float, run_with_memory_limit(code, tmp_path).split())
    (tmp_path / "X").unlink()
    table, counts = np.vstack([values, np.zeros(n_features + 1)]), [1] * 1000 + [n_samples - 1000]
    coef, intercept = solve_reference(table[:, :n_features], table[:, n_features], 1.0, counts)
    assert_allclose(actual_coef, coef, atol=1e-6)
    assert_allclose(last_prediction, values[-1, :n_features] @ coef + intercept, atol=1e-5)
