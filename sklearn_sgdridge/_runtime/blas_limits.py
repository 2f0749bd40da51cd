"""BLAS thread limits, shared by all fits in the process.

Fits limit BLAS to one thread, because its idle threads spin and take cores from the workers.
A large call raises the limit again. The limit affects rounding and is usually process-wide, so
fits that run side by side in threads can differ in their last digits.
"""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

import joblib
from threadpoolctl import ThreadpoolController


@dataclass(frozen=True, eq=False)
class Library:
    get_limit: Callable[[], int]
    set_limit: Callable[[int], object]
    get_setting: Callable[[], int]  # the argument of `set_limit` that restores the current state
    is_thread_local: bool


class _ProcessState:
    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.fits: set[object] = set()
        self.settings: dict[Library, int] = {}  # before the first of those fits


_state = _ProcessState()


@cache
def find_libraries() -> list[Library]:
    controllers = ThreadpoolController().select(user_api="blas").lib_controllers
    return [_make_library(controller) for controller in controllers]


def _make_library(controller: Any) -> Library:
    uses_openmp = getattr(controller, "threading_layer", None) == "openmp"
    set_limit = controller.set_num_threads
    if controller.internal_api == "openblas" and not uses_openmp:
        # threadpoolctl ignores all but the first thread to set this limit, yet the last fit to
        # exit must restore it from any thread. So call OpenBLAS's own openblas_set_num_threads.
        symbol = next(name for name in controller.check_symbols if hasattr(controller.dynlib, name))
        set_limit = getattr(controller.dynlib, symbol.replace("_get_", "_set_"))
    if controller.internal_api != "mkl":
        return Library(
            controller.get_num_threads, set_limit, controller.get_num_threads, uses_openmp
        )

    def get_local_setting() -> int:
        # MKL reports a thread's own limit only on replacing it. 0 means that the global one holds.
        setting = set_limit(0)
        set_limit(setting)
        return setting

    return Library(controller.get_num_threads, set_limit, get_local_setting, True)


def set_limits(limit: int, libraries: Iterable[Library] | None = None) -> None:
    for library in find_libraries() if libraries is None else libraries:
        library.set_limit(limit)


def list_libraries(*, thread_local: bool) -> list[Library]:
    return [library for library in find_libraries() if library.is_thread_local == thread_local]


def _restore_settings(settings: dict[Library, int]) -> None:
    for library, setting in settings.items():
        if library.get_limit() == 1:  # any other value was set by the user during the fit
            library.set_limit(setting)


def _count_cpus() -> int:
    """Return the thread count for a BLAS that threadpoolctl misses, such as Apple's Accelerate."""
    cpu_count: int = joblib.cpu_count()  # respects affinity and cgroup quotas
    requested = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(int(requested) or cpu_count, cpu_count) if requested.isdecimal() else cpu_count


@contextmanager
def limit_to_one_thread() -> Iterator[int]:
    """Limit BLAS to one thread until the last fit exits, and yield the original limit."""
    fit, local, shared = (
        object(),
        list_libraries(thread_local=True),
        list_libraries(thread_local=False),
    )
    local_counts = [library.get_limit() for library in local]
    local_settings = {library: library.get_setting() for library in local}

    def release() -> None:
        _restore_settings(local_settings)
        with _state.lock:
            if _state.fits == {fit}:
                _restore_settings(_state.settings)
            _state.fits.discard(fit)
        with suppress(RuntimeError):  # raised once this thread no longer owns the lock
            while True:  # Ctrl-C between `with lock` and its body leaves the lock held
                _state.lock.release()

    try:
        with _state.lock:
            if not _state.fits:
                _state.settings = {library: library.get_setting() for library in shared}
            _state.fits.add(fit)
            set_limits(1, shared if len(_state.fits) == 1 else [])
        set_limits(1, local)
        yield min([*_state.settings.values(), *local_counts], default=0) or _count_cpus()
    finally:
        try:
            release()
        except KeyboardInterrupt:
            release()  # idempotent
            raise


def _reset_after_fork() -> None:
    global _state
    if _state.fits:
        _restore_settings(_state.settings)
    _state = _ProcessState()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_after_fork)
