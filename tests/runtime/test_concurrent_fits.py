"""The estimators in threads, in other processes and in forked children."""

import multiprocessing
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext

import joblib
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.callback import FitCallback
from sklearn.utils import check_random_state
from threadpoolctl import threadpool_limits

from sklearn_sgdridge import SGDRidgeCV
from sklearn_sgdridge._runtime import get_thread_count

from ..covering import mark_exhaustive
from ..input_formats import ALPHA, LARGE, SMALL, SOLVERS, make_estimator, make_integer_data
from ..subprocesses import run_python
from .blas_limits import get_blas_limits, requires_blas

TIMEOUT = 300
TWO_THREAD_SHAPE = 4 * LARGE[0], LARGE[1]


class EpochCallback(FitCallback):
    def __init__(self, function):
        self.function = function

    def on_fit_task_end(self, estimator, context):
        if context.task_name == "epoch":
            self.function()


def fit_coefficients(model, X, y):
    return clone(model).fit(X, y).coef_


def run_jobs(jobs, thread_count):
    with threadpool_limits(thread_count):
        return np.concatenate([fit_coefficients(*job) for job in jobs])


@pytest.fixture(scope="module")
def jobs():
    """Every solver and a search, on small, dense and sparse data; and a large factorization."""
    X, y = make_integer_data(TWO_THREAD_SHAPE)
    search = SGDRidgeCV([ALPHA], cv=2, solver="svrg", tol=1e-8, random_state=0)
    models = [*map(make_estimator, SOLVERS), search]
    datasets = make_integer_data(SMALL), (X, y), (sp.csr_array(X), y)
    factorization = make_estimator("direct").set_params(alpha=0), *make_integer_data((900, 700))
    return [factorization, *((model, *dataset) for dataset in datasets for model in models)]


@pytest.fixture(scope="module")
def expected(jobs):
    """The coefficients of all jobs, by thread count."""
    return {thread_count: run_jobs(jobs, thread_count) for thread_count in (1, 2)}


@contextmanager
def run_blocked_fit():
    """Keep a fit in another thread blocked at the end of its first epoch."""
    started, resumed = threading.Event(), threading.Event()

    def block():
        started.set()
        assert resumed.wait(TIMEOUT)

    model = make_estimator("svrg").set_callbacks(EpochCallback(block))
    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(model.fit, *make_integer_data(LARGE))
        try:
            assert started.wait(TIMEOUT)
            yield
        finally:
            resumed.set()
        future.result()


@pytest.mark.parametrize("thread_count", [2, *mark_exhaustive(1)])
def test_same_seed_and_thread_count_give_identical_results(thread_count, jobs, expected):
    assert_array_equal(run_jobs(jobs, thread_count), expected[thread_count])


def test_thread_count_changes_only_rounding(expected):
    assert_allclose(expected[1], expected[2], atol=1e-7)


def test_seeded_fit_does_not_advance_global_random_state(jobs):
    original_state = check_random_state(None).get_state()
    run_jobs(jobs, 2)
    np.testing.assert_equal(check_random_state(None).get_state(), original_state)


def test_joblib_threads(jobs, expected):
    tasks = [joblib.delayed(fit_coefficients)(*job) for job in jobs]
    with threadpool_limits(2):
        original_limits = get_blas_limits()
        actual = joblib.Parallel(4, "threading")(tasks)
        assert get_blas_limits() == original_limits
    assert_allclose(np.concatenate(actual), expected[2], atol=1e-7)


def test_joblib_processes_with_thread_limit_and_readonly_memmaps(jobs, expected):
    with joblib.parallel_config("loky", n_jobs=2, inner_max_num_threads=1, max_nbytes=0):
        actual = joblib.Parallel()(joblib.delayed(fit_coefficients)(*job) for job in jobs)
    assert_array_equal(np.concatenate(actual), expected[1])


@pytest.mark.parametrize("shape", [(120, 120), (16, 1000), (1000, 16), (16_000, 1)])
def test_tiny_fit_is_unaffected_by_concurrent_fit(shape):
    rng = np.random.default_rng(0)
    job = make_estimator("direct"), rng.normal(size=shape), rng.normal(size=(shape[0], 40))
    with threadpool_limits(2):
        expected_coefficients = fit_coefficients(*job)
        with run_blocked_fit():
            assert_array_equal(fit_coefficients(*job), expected_coefficients)


@pytest.mark.skipif(sys.platform != "linux", reason="fork is safe only on Linux")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("fork_time", ["during fit", *mark_exhaustive("after fit", "in callback")])
def test_forked_child(fork_time, jobs, expected):
    def run_child():
        assert get_blas_limits() == original_limits
        assert_array_equal(np.concatenate([fit_coefficients(*job) for job in jobs]), expected[2])

    process = multiprocessing.get_context("fork").Process(target=run_child, daemon=True)
    with threadpool_limits(2):
        original_limits = get_blas_limits()
        if fork_time == "in callback":
            callback = EpochCallback(lambda: process.pid or process.start())
            make_estimator("svrg").set_callbacks(callback).fit(*make_integer_data(TWO_THREAD_SHAPE))
        else:
            with run_blocked_fit() if fork_time == "during fit" else nullcontext():
                process.start()
    process.join(TIMEOUT)
    assert process.exitcode == 0


@requires_blas
@pytest.mark.parametrize("limit", [1, 2, 3])
@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array], ids=["dense", "sparse"])
@pytest.mark.parametrize("solver", SOLVERS)
def test_fit_respects_and_restores_thread_limit(solver, convert, limit):
    X, y = make_integer_data(TWO_THREAD_SHAPE)
    original_threads, observations = set(threading.enumerate()), []

    def observe():
        worker_count = len(set(threading.enumerate()) - original_threads)
        observations.append((get_blas_limits(), get_thread_count(), worker_count))

    with threadpool_limits(limit):
        make_estimator(solver).set_callbacks(EpochCallback(observe)).fit(convert(X), y)
        assert get_blas_limits() == {limit}
    assert set(threading.enumerate()) <= original_threads
    blas_limits, thread_count, worker_count = observations[-1]
    assert (blas_limits, thread_count) == ({1}, limit)
    assert min(limit, 2) <= worker_count + 1 <= limit


def test_fit_in_thread_that_outlives_main_thread():
    code = """
        import threading
        import numpy as np, scipy.sparse as sp
        from sklearn_sgdridge import SGDRidge

        def run_fit():
            threading.main_thread().join()
            X = sp.random_array((30_000, 300), density=0.05, rng=0, format="csr")
            print(SGDRidge(1e-6, random_state=0).fit(X, X @ np.ones(300)).coef_.mean().round(3))

        threading.Thread(target=run_fit).start()
    """
    assert run_python(code, OMP_NUM_THREADS="2") == "1.0"
