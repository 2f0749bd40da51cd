"""Timing in alternation, so that changes in machine load affect all contenders equally."""

import time
import warnings
from functools import partial
from statistics import median

from .report import Result

MIN_SAMPLE_SECONDS = 0.02
MIN_ROUNDS, MAX_ROUNDS = 3, 25
SLOW_CASE_SECONDS = 10.0  # beyond the budget; a case then ends with fewer than MIN_ROUNDS


def wait_until_idle(timeout=0.5, interval=0.01):
    """Sleep until this process uses no CPU. BLAS and TBB threads spin after their last task."""
    for _ in range(round(timeout / interval)):
        start = time.process_time()
        time.sleep(interval)
        if time.process_time() - start < interval / 10:
            return


def measure_seconds(function):
    """Return one sample: the median time of the calls that fill MIN_SAMPLE_SECONDS."""
    times, deadline = [], time.perf_counter() + MIN_SAMPLE_SECONDS
    with warnings.catch_warnings(action="ignore"):
        while not times or time.perf_counter() < deadline:
            start = time.perf_counter()
            function()
            times.append(time.perf_counter() - start)
    wait_until_idle()
    return median(times)


def time_alternately(timers, budget=1.0):
    """Return a list of samples in seconds for each timer, with one sample per round.

    A timer is a function that returns one sample. The order is reversed after every round, and
    rounds continue for at least `budget` seconds.
    """
    samples = [[] for _ in timers]
    order, start = list(range(len(timers))), time.perf_counter()
    for n_rounds in range(1, MAX_ROUNDS + 1):
        for index in order:
            samples[index].append(timers[index]())
        order.reverse()
        if time.perf_counter() - start > budget + (n_rounds < MIN_ROUNDS) * SLOW_CASE_SECONDS:
            break
    return samples


def compare_functions(name, function, peer_function, peer, budget=1.0):
    """Time two functions in this process, after a call that compiles the kernels."""
    measure_seconds(function)
    timers = [partial(measure_seconds, function), partial(measure_seconds, peer_function)]
    return Result(name, *time_alternately(timers, budget), peer)
