"""The thread pool of one fit, with as many threads as BLAS is allowed.

Each fit has its own pool, so concurrent fits share no queue and no thread remains at a fork.
ThreadPoolExecutor is unsuitable: it rejects tasks once the main thread has ended.
"""

import math
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from queue import SimpleQueue
from typing import Any

import numpy as np

from . import blas_limits

# BLAS starts no threads on fewer values, and setting its limit would add a tenth to the fit.
MIN_THREADED_VALUES = 2**14
# OpenBLAS's threads spin for 0.13 s after a call, which took 35 ms of CPU time from the next
# parallel pass on two cores. A product or factorization of this size takes 30 to 100 ms on one.
MIN_THREADED_BLAS_FLOPS = 1e9


class _ThreadPool:
    """Threads that are started on first use."""

    def __init__(self, thread_count: int) -> None:
        self.thread_count = thread_count
        self.is_cancelled = False
        self.tasks: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self.threads: list[threading.Thread] = []

    def submit[T](self, function: Callable[[], T]) -> Future[T]:
        if len(self.threads) < self.thread_count - 1:
            thread = threading.Thread(target=self._run_tasks, daemon=False)
            self.threads.append(thread)
            thread.start()
        future: Future[T] = Future()
        self.tasks.put(partial(_set_future, future, function))
        return future

    def _run_tasks(self) -> None:
        _current.pool = self
        blas_limits.set_limits(1, blas_limits.list_libraries(thread_local=True))
        with _ignore_float_errors():
            while task := self.tasks.get():
                task()
                del task  # release its arrays before blocking
        self.tasks.put(None)  # for the next thread


class _ThreadState(threading.local):
    pool: _ThreadPool | None = None
    is_parallel = False  # within a worker or a threaded BLAS call, which start no further threads


_current = _ThreadState()


def _set_future[T](future: Future[T], function: Callable[[], T]) -> None:
    try:
        future.set_result(function())
    except BaseException as error:
        future.set_exception(error)


def _ignore_float_errors() -> np.errstate:
    return np.errstate(all="ignore")  # fits check for overflow explicitly


@contextmanager
def _open_pool() -> Iterator[None]:
    with _ignore_float_errors(), blas_limits.limit_to_one_thread() as thread_count:
        pool = _ThreadPool(thread_count)
        try:
            _current.pool = pool
            yield
        finally:
            _current.pool, pool.is_cancelled = None, True
            pool.tasks.put(None)
            for thread in pool.threads:  # after an error, they end at their next check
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
    return pool.thread_count if pool and not _current.is_parallel else 1


def raise_if_cancelled() -> None:
    """Raise CancelledError in a worker whose fit has failed."""
    if (pool := _current.pool) and pool.is_cancelled:
        raise CancelledError


def parallel_map[Item, T](function: Callable[[Item], T], items: Sequence[Item]) -> list[T]:
    """Apply `function` to each item, round-robin over the threads, including the calling one."""
    pool, worker_count = _current.pool, min(get_thread_count(), len(items))
    raise_if_cancelled()
    if pool is None or worker_count < 2:
        return [function(item) for item in items]
    results: list[Any] = [None] * len(items)

    def run_worker(worker_index: int) -> None:
        try:
            _current.is_parallel = True
            for index in range(worker_index, len(items), worker_count):
                raise_if_cancelled()
                results[index] = function(items[index])
        finally:
            _current.is_parallel = False

    futures = [pool.submit(partial(run_worker, index)) for index in range(1, worker_count)]
    run_worker(0)
    for future in futures:
        future.result()
    return results


def use_blas_threads(flops: float) -> AbstractContextManager[None]:
    """Return the context for a BLAS or LAPACK call of about `flops` operations.

    It gives the call all of the fit's threads, except in a worker or below MIN_THREADED_BLAS_FLOPS.
    """
    if flops < MIN_THREADED_BLAS_FLOPS or get_thread_count() == 1:
        return nullcontext()
    return _raise_blas_limit(get_thread_count())


@contextmanager
def _raise_blas_limit(limit: int) -> Iterator[None]:
    try:
        _current.is_parallel = True
        blas_limits.set_limits(limit)
        yield
    finally:
        _current.is_parallel = False
        try:
            blas_limits.set_limits(1)
        except KeyboardInterrupt:  # a raised limit would be taken for the user's, and kept
            blas_limits.set_limits(1)
            raise


def run_uninterruptible[T](function: Callable[..., T], *args: Any) -> T:
    """Run `function(*args)` to completion. Ctrl-C ends only the caller's wait for it."""
    if threading.current_thread() is not threading.main_thread():  # only that one gets signals
        return function(*args)
    future: Future[T] = Future()
    thread = threading.Thread(target=_set_future, args=(future, partial(function, *args)))
    thread.start()
    thread.join()
    return future.result()


def _reset_after_fork() -> None:
    _current.pool, _current.is_parallel = None, False


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_after_fork)
