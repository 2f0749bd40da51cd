"""Decorators that compile functions with numba."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib import import_module
from typing import Any

from ..threads import run_uninterruptible

# A partial import, ended by Ctrl-C, would fail every later fit.
run_uninterruptible(import_module, "numba.extending")

import numba  # noqa: E402

from .cache import install_cache  # noqa: E402

# Enough to vectorize sums. Full fastmath would also let the compiler assume that there is no NaN.
_OPTIONS = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy"}


def compile_kernel(function: Callable[..., Any]) -> Any:
    """Compile `function` on first use, to run without the GIL, and cache it on disk."""
    if numba.config.DISABLE_JIT:
        return function
    kernel = numba.njit(function, nogil=True, **_OPTIONS)
    install_cache(kernel, function)
    # Of 180 interrupts at random times in numba 0.68's compiler, 26 were lost, and another run
    # ended in a segmentation fault. numba has no hook that runs it in another thread.
    with suppress(AttributeError):  # `compile` is not in numba's documented API
        kernel.compile = partial(_call_uninterruptibly, kernel.compile)
    return kernel


def _call_uninterruptibly(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    return run_uninterruptible(partial(function, *args, **kwargs))


def compile_helper(function: Callable[..., Any], **overrides: Any) -> Any:
    """Compile a function that only kernels call. It is cached as part of each of them."""
    # A helper that is not inlined leaves atomic reference counting in the row loop.
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "forceinline": True}
    return numba.njit(function, **options, **(_OPTIONS | overrides))


def compile_vector_helper(function: Callable[..., Any]) -> Any:
    """Compile a helper of explicit SIMD, whose order of operations LLVM must keep."""
    return compile_helper(function, fastmath={"contract"})


def compile_inline(function: Callable[..., Any]) -> Any:
    """Inline a helper in numba's IR, so that LLVM does not first optimize it on its own."""
    return numba.njit(function, inline="always")
