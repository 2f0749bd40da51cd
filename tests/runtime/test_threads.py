"""The thread pool and the BLAS limits."""

import os
import signal
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import CancelledError, ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from sklearn_sgdridge._runtime import (
    ThreadPoolContext,
    get_thread_count,
    parallel_map,
    raise_if_cancelled,
    use_blas_threads,
)
from sklearn_sgdridge._runtime import blas_limits as blas
from sklearn_sgdridge._runtime.threads import run_uninterruptible

from ..subprocesses import PACKAGE
from .blas_limits import get_blas_limits, requires_blas

pytestmark = requires_blas
TIMEOUT = 120


@pytest.fixture(autouse=True)
def limit_to_two_threads():
    with threadpool_limits(2):
        yield
        assert get_blas_limits() == {2}


class FakeBlas:
    def __init__(self, limit):
        self.limit = limit

    def get_limit(self):
        return self.limit

    def set_limit(self, limit):
        self.limit = limit


def run_threaded(function, flops):
    with use_blas_threads(flops):
        return function()


def install_library(monkeypatch, fake, is_thread_local):
    library = blas.Library(fake.get_limit, fake.set_limit, fake.get_limit, is_thread_local)
    monkeypatch.setattr(blas, "find_libraries", lambda: [library])


def test_parallel_map_preserves_order_and_uses_every_thread():
    with ThreadPoolContext():
        results = parallel_map(lambda item: (item, threading.get_ident()), range(5))
    items, thread_ids = zip(*results, strict=True)
    assert items == (0, 1, 2, 3, 4)
    assert len(set(thread_ids)) == 2


def test_worker_exception_propagates_and_pool_remains_usable():
    with ThreadPoolContext():
        with pytest.raises(ZeroDivisionError):
            parallel_map(lambda item: 1 / item, [1, 0])
        assert parallel_map(abs, [-1, -2]) == [1, 2]


def test_failed_fit_cancels_its_workers():
    started, cancelled = threading.Event(), threading.Event()

    def run_task(index):
        if index == 0:
            assert started.wait(TIMEOUT)
            raise KeyboardInterrupt
        started.set()
        try:
            for _ in range(1000 * TIMEOUT):
                raise_if_cancelled()
                cancelled.wait(1e-3)
        except CancelledError:
            cancelled.set()

    with pytest.raises(KeyboardInterrupt), ThreadPoolContext():
        parallel_map(run_task, range(2))
    assert cancelled.is_set()  # no worker outlives the fit


def test_context_is_reentrant():
    context = ThreadPoolContext()

    def get_nested_thread_count(_):
        with ThreadPoolContext():
            return get_thread_count()

    with context:
        with context:
            assert parallel_map(get_nested_thread_count, range(2)) == [1, 1]
        assert (get_thread_count(), get_blas_limits()) == (2, {1})
    assert get_thread_count() == 1


def test_tiny_context_only_disables_floating_point_warnings():
    with ThreadPoolContext(n_values=100):
        assert (get_thread_count(), get_blas_limits()) == (1, {2})
        assert set(np.geterr().values()) == {"ignore"}


def test_limit_is_restored_by_last_context_to_exit():
    with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:
        contexts = {first: ThreadPoolContext(), second: ThreadPoolContext()}
        for executor, context in contexts.items():
            executor.submit(context.__enter__).result()
        for executor, context in contexts.items():
            assert executor.submit(get_blas_limits).result() == {1}
            executor.submit(context.__exit__, None, None, None).result()
        assert get_blas_limits() == {2}


def test_limit_that_user_restores_during_fit_is_kept():
    user_limit = threadpool_limits(1)
    with ThreadPoolContext():
        user_limit.restore_original_limits()
    assert get_blas_limits() == {2}


@pytest.mark.parametrize("interrupted_call", range(6))
def test_interrupt_in_any_blas_call_leaves_limit_restored(interrupted_call, monkeypatch):
    fake, call_indices = FakeBlas(4), iter(range(100))

    def add_interrupt(method):
        def call(*args):
            result = method(*args)
            if next(call_indices) == interrupted_call:
                raise KeyboardInterrupt
            return result

        return call

    fake.get_limit, fake.set_limit = add_interrupt(fake.get_limit), add_interrupt(fake.set_limit)
    install_library(monkeypatch, fake, is_thread_local=False)
    with pytest.raises(KeyboardInterrupt), ThreadPoolContext():
        run_threaded(list, 1e9)
    assert fake.limit == 4
    assert get_thread_count() == 1
    assert set(np.geterr().values()) != {"ignore"}


def test_lock_left_held_by_interrupt_is_released():
    with ThreadPoolContext():
        blas._state.lock.acquire()
    with pytest.raises(RuntimeError, match="un-acquired"):
        blas._state.lock.release()


def test_blas_with_thread_local_limit(monkeypatch):
    class ThreadLocalBlas(FakeBlas, threading.local):
        pass

    fake = ThreadLocalBlas(8)
    fake.set_limit(3)
    install_library(monkeypatch, fake, is_thread_local=True)
    with ThreadPoolContext():
        assert get_thread_count() == 3
        assert [run_threaded(fake.get_limit, flops) for flops in (1, 1e9, 1e12)] == [1, 3, 3]
        assert parallel_map(lambda _: fake.limit, range(3)) == [1, 1, 1]
    assert fake.limit == 3


@pytest.mark.parametrize(
    ("variable", "expected"), [("", 6), ("3", 3), ("2,1", 2), ("64", 6), ("0", 6), ("many", 6)]
)
def test_thread_count_without_detected_blas(variable, expected, monkeypatch):
    monkeypatch.setattr(blas, "find_libraries", list)
    monkeypatch.setattr(joblib, "cpu_count", lambda: 6)
    monkeypatch.setenv("OMP_NUM_THREADS", variable)
    with ThreadPoolContext():
        assert get_thread_count() == expected


@pytest.mark.parametrize(("flops", "expected"), [(1e6, {1}), (1e9, {2}), (1e12, {2})])
def test_only_large_serial_calls_use_blas_threads(flops, expected):
    with ThreadPoolContext():
        assert run_threaded(get_blas_limits, flops) == expected
        assert get_blas_limits() == {1}
        worker_limits = parallel_map(lambda _: run_threaded(get_blas_limits, flops), range(2))
        assert worker_limits == [{1}, {1}]


@pytest.mark.parametrize("flops", [1e9, 1e12])
def test_large_call_may_nest_and_raise(flops):
    def run_nested():
        raise_if_cancelled()
        assert parallel_map(abs, [-1, -2]) == [1, 2]
        return run_threaded(lambda: 1 / 0, flops)

    with ThreadPoolContext():
        with pytest.raises(ZeroDivisionError):
            run_threaded(run_nested, flops)
        assert (get_thread_count(), get_blas_limits()) == (2, {1})


def test_blocked_fit_does_not_delay_another():
    def get_raised_limits():
        with ThreadPoolContext():
            return run_threaded(get_blas_limits, 1e9)

    with ThreadPoolExecutor(1) as executor, ThreadPoolContext():
        assert executor.submit(get_raised_limits).result(TIMEOUT) == {2}


@pytest.mark.parametrize("local_limit", [0, 3])
def test_mkl_is_restored_to_its_unset_state(local_limit, monkeypatch):
    class FakeMkl:
        internal_api, global_limit, limit = "mkl", 4, local_limit

        def get_num_threads(self):
            return self.limit or self.global_limit

        def set_num_threads(self, limit):
            previous, self.limit = self.limit, limit
            return previous

    fake = FakeMkl()
    monkeypatch.setattr(blas, "find_libraries", lambda: [blas._make_library(fake)])
    with ThreadPoolContext():
        assert (get_thread_count(), fake.limit) == (local_limit or 4, 1)
    assert fake.limit == local_limit


def test_run_uninterruptible_propagates_results_and_exceptions():
    assert run_uninterruptible(threading.current_thread) is not threading.main_thread()
    with pytest.raises(ZeroDivisionError):
        run_uninterruptible(divmod, 1, 0)


@pytest.mark.skipif(sys.platform == "win32", reason="needs setitimer")
@pytest.mark.parametrize(
    ("handler", "expected_status"), [("raise", -signal.SIGINT), ("raise SystemExit(3)", 3)]
)
@pytest.mark.parametrize(
    "call", ["with use_blas_threads(1e12): factorize()", "parallel_map(factorize, range(2))"]
)
def test_process_exits_after_interrupt_in_lapack(call, handler, expected_status):
    code = f"""
        import signal, threading
        import numpy as np
        from sklearn_sgdridge._runtime.threads import *

        X = np.random.default_rng(0).random((700, 700))
        signal.signal(signal.SIGALRM, signal.default_int_handler)

        def factorize(index=1):
            if index:
                signal.setitimer(signal.ITIMER_REAL, 0.2)
            while index:  # only an interrupt or a cancellation ends it
                raise_if_cancelled()
                np.linalg.qr(X, "r")

        try:
            with ThreadPoolContext():
                {call}
        except KeyboardInterrupt:
            print("interrupted")
            {handler}
    """
    process = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code)],
        cwd=PACKAGE.parent,
        env=os.environ | {"OMP_NUM_THREADS": "2"},
        capture_output=True,
        text=True,
        timeout=TIMEOUT,
    )
    assert (process.stdout, process.returncode) == ("interrupted\n", expected_status)
