"""This checkout against `--baseline`. A ratio below 1 means that this checkout is slower."""

from functools import partial
from pathlib import Path

import sklearn_sgdridge

from . import fit, interfaces, sweep
from .report import Result, select_cases
from .timing import time_alternately
from .worker import Worker


def prepare_interface(name):
    return interfaces.CASES[name][0](sklearn_sgdridge.SGDRidge)


def get_checkout(_case):
    return Path(sklearn_sgdridge.__file__).resolve().parents[1]


FACTORIES = {
    **{f"fit: {name}": partial(fit.FitCase, load) for name, load in fit.LOADERS.items()},
    **{f"sweep: {name}": partial(fit.FitCase, load) for name, load in sweep.LOADERS.items()},
    **{f"interfaces: {name}": partial(prepare_interface, name) for name in interfaces.CASES},
}


def compare_versions(name, workers, budget):
    for worker in workers:
        worker.load_case(FACTORIES[name])
    error, note = None, ""
    # The first call compiles kernels, and is not timed.
    if FACTORIES[name].func is fit.FitCase:
        candidate, baseline = (worker.apply(fit.FitCase.evaluate) for worker in workers)
        error = candidate.error
        note = f"{candidate.method}; baseline: {baseline.method}, error {baseline.error:.0e}"
    else:
        for worker in workers:
            worker.measure_seconds()
    samples = time_alternately([worker.measure_seconds for worker in workers], budget)
    return Result(name, *samples, "baseline", error, note)


def run_suite(options):
    checkouts = Path(__file__).resolve().parents[1], options.baseline.resolve()
    with Worker(checkouts[0]) as candidate, Worker(checkouts[1]) as baseline:
        imported = candidate.apply(get_checkout), baseline.apply(get_checkout)
        if imported != checkouts:
            raise RuntimeError(f"The workers imported {imported}, expected {checkouts}.")
        for name in select_cases(FACTORIES, options.cases):
            yield compare_versions(name, (candidate, baseline), options.budget)
