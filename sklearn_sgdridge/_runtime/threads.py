"""The thread pool of one fit, with as many threads as BLAS is allowed.

Each fit has its own pool, so concurrent fits share no queue and no thread remains at a fork.
ThreadPoolExecutor is unsuitable: it rejects tasks once the main thread has ended, and the
interpreter waits for its tasks at exit.
"""

import atexit
import ctypes
import math
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, wait
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from queue import SimpleQueue
from typing import Any, Literal

import numpy as np

from . import blas

# BLAS starts no threads on fewer values, and setting its limit would add a tenth to the fit.
MIN_THREADED_VALUES = 2**14
# OpenBLAS's threads spin for 0.13 s after a call, which took 35 ms of CPU time from the next
# parallel pass on two cores. A product or factorization of this size takes 30 to 100 ms on one.
MIN_THREADED_BLAS_FLOPS = 1e9
# About a quarter of a second in LAPACK's slower routines.
MIN_INTERRUPTIBLE_FLOPS = 2e9

# Only "serial" code starts parallel work. "blas" is the function given to `run_interruptible`.
type _Role = Literal["serial", "worker", "blas"]


class _ThreadPool:
    """Daemon threads, started on first use."""

    def __init__(self, thread_count: int) -> None:
        self.thread_count = thread_count
        self.is_cancelled = False
        self.tasks: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self.threads: list[threading.Thread] = []

    def submit[T](self, function: Callable[[], T]) -> Future[T]:
        if len(self.threads) < max(self.thread_count - 1, 1):
            thread = threading.Thread(target=self._run_tasks, daemon=True)
            self.threads.append(thread)
            thread.start()
        future: Future[T] = Future()
        self.tasks.put(partial(_set_future, future, function))
        return future

    def _run_tasks(self) -> None:
        _current.pool = self
        blas.set_limits(1, thread_local=True)
        with _ignore_float_errors():
            while task := self.tasks.get():
                task()
                del task  # release its arrays before blocking
        self.tasks.put(None)  # for the next thread


class _ThreadState(threading.local):
    pool: _ThreadPool | None = None
    role: _Role = "serial"


_current = _ThreadState()
_running_futures: set[Future[Any]] = set()


def _set_future[T](future: Future[T], function: Callable[[], T]) -> None:
    _running_futures.add(future)
    future.add_done_callback(_running_futures.discard)
    try:
        future.set_result(function())
    except BaseException as error:
        future.set_exception(error)


def _ignore_float_errors() -> np.errstate:
    return np.errstate(all="ignore")  # fits check for overflow explicitly


@contextmanager
def _open_pool() -> Iterator[None]:
    with _ignore_float_errors(), blas.limit_to_one_thread() as thread_count:
        pool = _ThreadPool(thread_count)
        try:
            _current.pool = pool
            yield
        finally:
            _current.pool, pool.is_cancelled = None, True
            pool.tasks.put(None)
    for thread in pool.threads:  # not reached after an exception, when they may still be busy
        thread.join()


class ThreadPoolContext:
    """Context in which `parallel_map` uses threads and floating-point warnings are off.

    A nested context uses the pool of the outer one. With `n_values`, the number of input values,
    below `MIN_THREADED_VALUES`, it opens no pool and leaves the BLAS limit unchanged.
    """

    def __init__(self, n_values: float = math.inf) -> None:
        self._is_threaded = n_values >= MIN_THREADED_VALUES
        self._contexts: list[AbstractContextManager[Any]] = []

    def __enter__(self) -> None:
        needs_pool = self._is_threaded and _current.pool is None
        context = _open_pool() if needs_pool else _ignore_float_errors()
        context.__enter__()
        self._contexts.append(context)

    def __exit__(self, *exception_info: Any) -> None:
        self._contexts.pop().__exit__(*exception_info)


def get_thread_count() -> int:
    """Return the number of threads that `parallel_map` would use here."""
    pool = _current.pool
    return pool.thread_count if pool and _current.role == "serial" else 1


def raise_if_cancelled() -> None:
    """Raise CancelledError if the fit has ended; pause during another fit's large BLAS call."""
    if pool := _current.pool:
        if pool.is_cancelled:
            raise CancelledError
        if _current.role != "blas":
            blas.acquire_read_lock()


def parallel_map[Item, T](function: Callable[[Item], T], items: Sequence[Item]) -> list[T]:
    """Apply `function` to each item, round-robin over the threads, including the calling one."""
    pool, worker_count = _current.pool, min(get_thread_count(), len(items))
    raise_if_cancelled()
    if pool is None or worker_count < 2:
        return [function(item) for item in items]
    results: list[Any] = [None] * len(items)

    def run_worker(worker_index: int) -> None:
        try:
            _current.role = "worker"
            for index in range(worker_index, len(items), worker_count):
                raise_if_cancelled()
                results[index] = function(items[index])
        finally:
            _current.role = "serial"
            blas.release_read_lock()

    futures = [pool.submit(partial(run_worker, index)) for index in range(1, worker_count)]
    try:
        run_worker(0)
        for future in futures:
            future.result()
    except Exception:  # the fit may handle it and continue; after Ctrl-C it must not wait
        blas.acquire_read_lock()
        raise
    blas.acquire_read_lock()
    return results


def run_interruptible[T](function: Callable[[], T], flops: float) -> T:
    """Run a BLAS or LAPACK call of about `flops` operations on all of the fit's threads.

    In a worker, or below `MIN_THREADED_BLAS_FLOPS`, this is a plain call. Ctrl-C abandons a long
    call, provided that it releases the GIL: numpy.linalg and dpotrf do, most of SciPy does not.
    """
    pool = _current.pool
    if pool is None or _current.role != "serial" or flops < MIN_THREADED_BLAS_FLOPS:
        return function()

    def run_threaded() -> T:
        try:
            _current.role = "blas"
            blas.set_limits(pool.thread_count, thread_local=True)
            return function()
        finally:
            _current.role = "serial"
            blas.set_limits(1, thread_local=True)

    with blas.raise_process_limit(pool.thread_count):
        if flops >= MIN_INTERRUPTIBLE_FLOPS and _receives_signals():
            return pool.submit(run_threaded).result()
        return run_threaded()


def run_uninterruptible[T](function: Callable[..., T], *args: Any) -> T:
    """Run `function(*args)` to completion. Ctrl-C ends only the caller's wait for it."""
    if not _receives_signals():
        return function(*args)
    future: Future[T] = Future()
    thread = threading.Thread(target=_set_future, args=(future, partial(function, *args)))
    thread.start()
    thread.join()
    return future.result()


def _receives_signals() -> bool:
    return threading.current_thread() is threading.main_thread()


@atexit.register
def _protect_abandoned_calls() -> None:
    """Keep OpenBLAS's destructor, which would crash or hang, from running during a BLAS call."""
    if not _running_futures:
        return
    libc = ctypes.CDLL(None) if os.name == "posix" else None
    if libc and hasattr(libc, "on_exit"):
        # After Python has finalized, glibc calls _exit(status) before any library's destructor.
        libc.on_exit(libc._exit, None)
    else:
        wait(_running_futures.copy())


def _reset_after_fork() -> None:
    _current.pool, _current.role = None, "serial"
    _running_futures.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_after_fork)
