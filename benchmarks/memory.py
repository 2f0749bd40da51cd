"""Time and peak memory beyond X, against `Ridge`."""

import sys
import tempfile
import tracemalloc
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import scipy.sparse as sp
from sklearn.linear_model import Ridge
from threadpoolctl import threadpool_limits

from sklearn_sgdridge import SGDRidge

from .report import Result, select_cases
from .timing import compare_functions, time_alternately
from .worker import Worker

MIB = 2**20
MEMORY_LIMIT = 768 * MIB  # for the whole process; the interpreter and libraries use over half


def make_target(rng, X):
    return X @ np.linspace(-1, 1, X.shape[1]) + rng.standard_normal(X.shape[0])


def make_dense(rng, shape):
    return rng.standard_normal(shape)


def make_hashed(rng, shape, nnz_per_row=30):
    indices = rng.integers(shape[1], size=shape[0] * nnz_per_row, dtype=np.int32)
    indptr = np.arange(shape[0] + 1, dtype=np.int32) * nnz_per_row
    X = sp.csr_array((rng.random(len(indices)), indices, indptr), shape)
    X.sum_duplicates()
    return X


def measure_peak_mib(function):
    """Return the peak memory that Python and NumPy allocate in a call, or None on MemoryError."""
    try:
        function()  # compiles kernels
        tracemalloc.start()
        function()
        return tracemalloc.get_traced_memory()[1] / MIB
    except MemoryError:
        return None
    finally:
        tracemalloc.stop()


def format_peaks(*peaks):
    candidate, peer = ("out of memory" if peak is None else f"{peak:,.1f} MiB" for peak in peaks)
    return f"peak {candidate}; Ridge {peer}"


def compare_in_memory(name, budget, make_X, shape, is_weighted=False):
    rng = np.random.default_rng(0)
    X = make_X(rng, shape)
    data = X, make_target(rng, X), rng.exponential(size=shape[0]) if is_weighted else None
    functions = [partial(model.fit, *data) for model in (SGDRidge(random_state=0), Ridge(tol=1e-6))]
    n_bytes = X.data.nbytes + X.indices.nbytes + X.indptr.nbytes if sp.issparse(X) else X.nbytes
    note = f"{format_peaks(*map(measure_peak_mib, functions))}; X {n_bytes / MIB:.0f} MiB"
    return replace(compare_functions(name, *functions, "Ridge", budget), note=note)


def prepare_limited_fit(model, path, y):
    import resource  # not available on Windows

    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_LIMIT, MEMORY_LIMIT))
    threadpool_limits(2)  # each thread's stack and buffers count against the limit
    return partial(model.fit, np.load(path, mmap_mode="r"), y)


def compare_memory_mapped(name, budget, n_features=256):
    rng, shape = np.random.default_rng(0), (4 * MEMORY_LIMIT // (8 * n_features), n_features)
    with tempfile.TemporaryDirectory() as directory, Worker() as candidate, Worker() as peer:
        path = Path(directory, "X.npy")
        X = np.lib.format.open_memmap(path, "w+", shape=shape)
        rng.random(out=X)
        y = make_target(rng, X)
        X.flush()
        candidate.load_case(prepare_limited_fit, SGDRidge(random_state=0), path, y)
        peer.load_case(prepare_limited_fit, Ridge(), path, y)
        peaks = candidate.apply(measure_peak_mib), peer.apply(measure_peak_mib)
        timers = [candidate.measure_seconds] + [peer.measure_seconds] * (peaks[1] is not None)
        samples = time_alternately(timers, budget)
    note = f"{format_peaks(*peaks)}; X {X.nbytes // MIB} MiB; limit {MEMORY_LIMIT // MIB} MiB"
    return Result(name, *samples, peer="Ridge", note=note)


CASES = {
    f"{shape[0]:,} x {shape[1]:,}" + ", weighted" * is_weighted: partial(
        compare_in_memory, make_X=make_dense, shape=shape, is_weighted=is_weighted
    )
    for shape in [(50_000, 100), (500_000, 100), (50_000, 1000)]
    for is_weighted in (False, True)
}
CASES["sparse, 100,000 x 2^24"] = partial(
    compare_in_memory, make_X=make_hashed, shape=(100_000, 2**24)
)
if sys.platform == "linux":  # elsewhere RLIMIT_DATA has no effect, or counts the mapping
    CASES["memory-mapped file"] = compare_memory_mapped


def run_suite(options):
    for name in select_cases(CASES, options.cases):
        yield CASES[name](name, options.budget)
