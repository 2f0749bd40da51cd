"""`fit` at default parameters against the fastest peer that reaches the same accuracy."""

import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from importlib import import_module
from importlib.metadata import version
from importlib.util import find_spec
from math import inf
from statistics import median
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from .problems import PROBLEMS, load_cached, load_problem
from .reference import compute_relative_error, get_max_error
from .report import Result, compute_ratio_quartiles, select_cases
from .timing import time_alternately, wait_until_idle
from .worker import Worker, WorkerError

LOADERS = {name: partial(load_problem, name) for name in PROBLEMS}
TOLERANCES = [10.0**-exponent for exponent in range(3, 15)]
MAX_SLOWDOWN = 20  # relative to SGDRidge; a slower peer is terminated
RIDGE = "sklearn.linear_model.Ridge"


class Contender(NamedTuple):
    class_path: str
    get_params: Callable  # of (alpha, n_samples)
    layouts: tuple = ("dense", "sparse")
    iterative_layouts: tuple = ()  # those on which `tol` is searched
    needs_warm_up: bool = False


def make_ridge_contender(solver, layouts, iterative_layouts):
    def get_params(alpha, n_samples):
        return {"alpha": alpha, "solver": solver, "max_iter": 20_000}

    return Contender(RIDGE, get_params, layouts, iterative_layouts)


DENSE, SPARSE = ("dense",), ("sparse",)
PEERS = {
    "Ridge": make_ridge_contender("auto", DENSE + SPARSE, SPARSE),  # sparse_cg on sparse data
    "sklearnex": Contender(
        "sklearnex.linear_model.Ridge", lambda alpha, _: {"alpha": alpha}, DENSE
    ),
    "sparse_cg": make_ridge_contender("sparse_cg", DENSE, DENSE),
    "lsqr": make_ridge_contender("lsqr", DENSE + SPARSE, DENSE + SPARSE),
    "sag": make_ridge_contender("sag", DENSE, DENSE),
    "glum": Contender(
        "glum.GeneralizedLinearRegressor",
        lambda alpha, n_samples: {"alpha": alpha / n_samples, "l1_ratio": 0},
    ),
    "skglm": Contender(
        "skglm.ElasticNet",
        lambda alpha, n_samples: {"alpha": alpha / n_samples, "l1_ratio": 0.0, "p0": 10**6},
        iterative_layouts=DENSE + SPARSE,
        needs_warm_up=True,
    ),
}
CONTENDERS = PEERS | {
    "SGDRidge": Contender(
        "sklearn_sgdridge.SGDRidge", lambda alpha, _: {"alpha": alpha, "random_state": 0}
    )
}


class Evaluation(NamedTuple):
    seconds: float
    error: float
    is_accurate: bool
    layout: str
    shape: str
    method: str


class FitCase:
    """One contender on one problem, inside a worker."""

    def __init__(self, load, name="SGDRidge"):
        self.X, self.y, alpha, self.expected_coef = load()
        contender = CONTENDERS[name]
        module, _, class_name = contender.class_path.rpartition(".")
        estimator_class = getattr(import_module(module), class_name)
        self.model = estimator_class(**contender.get_params(alpha, len(self.y)))
        if contender.needs_warm_up and self.y.ndim == 1:
            X = self.X if sp.issparse(self.X) else np.asarray(self.X)
            self.model.fit(X[:100, :10].copy(), self.y[:100])

    def __call__(self):
        self.model.fit(self.X, self.y)

    def evaluate(self, tol=None):
        """Fit once, after setting `tol` if it is given."""
        model, X = self.model, self.X
        if tol:
            model.set_params(tol=tol)
        start = time.perf_counter()
        self()
        seconds = time.perf_counter() - start
        error = compute_relative_error(X, model.coef_, self.expected_coef)
        wait_until_idle()
        return Evaluation(
            seconds,
            error,
            is_accurate=error <= get_max_error(X),
            layout="sparse" if sp.issparse(X) else "dense",
            shape=f"{X.shape[0]:,} x {X.shape[1]:,}",
            method=f"{getattr(model, 'solver_', '')}, n_iter {getattr(model, 'n_iter_', None)}",
        )


def search_tolerance(worker, timeout):
    """Return the loosest of TOLERANCES at which the peer is accurate, or else the tightest."""
    for tol in TOLERANCES:
        if worker.apply(FitCase.evaluate, tol, timeout=timeout).is_accurate:
            break
    return tol


def calibrate_peer(worker, case_name, load, name, layout, timeout):
    """Load a peer's case, set its `tol`, and return its Evaluation."""
    worker.load_case(FitCase, load, name)
    tol = None
    if layout in PEERS[name].iterative_layouts:
        package = PEERS[name].class_path.partition(".")[0]
        peer_version = version("scikit-learn" if package == "sklearn" else package)
        key = f"tolerances/{name} {peer_version}/{case_name}"
        tol = load_cached(key, partial(search_tolerance, worker, timeout))
    evaluation = worker.apply(FitCase.evaluate, tol, timeout=timeout)
    if evaluation.seconds < 0.5:  # a first call is dominated by initialization
        evaluation = evaluation._replace(seconds=worker.measure_seconds())
    return evaluation


def compare_fit(case_name, load, peers, workers, budget):
    workers["SGDRidge"].load_case(FitCase, load)
    candidate = workers["SGDRidge"].apply(FitCase.evaluate)
    notes = [candidate.shape, candidate.method] + ["inaccurate"] * (not candidate.is_accurate)
    max_seconds = MAX_SLOWDOWN * workers["SGDRidge"].measure_seconds()
    seconds = {}
    for name in (name for name in peers if candidate.layout in PEERS[name].layouts):
        timeout = 3 + min(max_seconds, 2 * min(seconds.values(), default=inf))
        try:
            evaluation = calibrate_peer(
                workers[name], case_name, load, name, candidate.layout, timeout
            )
        except TimeoutError:
            notes.append(f"{name} stopped at {timeout:.0f} s")
        except WorkerError as error:  # some peers reject several targets, for example
            notes.append(f"{name} failed: {str(error).splitlines()[-1][:60]}")
        else:
            if not evaluation.is_accurate:
                notes.append(f"{name} error {evaluation.error:.0e}")
            # Default Ridge is the usual choice, so it counts on dense data even if inaccurate.
            if evaluation.is_accurate or (name, candidate.layout) == ("Ridge", "dense"):
                seconds[name] = evaluation.seconds
    # One sample cannot rank peers within a factor of 1.5, so all of those are timed.
    fastest = min(seconds.values(), default=inf)
    candidates = [name for name in seconds if name == "Ridge" or seconds[name] < 1.5 * fastest]
    timers = [workers[name].measure_seconds for name in ["SGDRidge", *candidates]]
    times, *samples = time_alternately(timers, budget)
    peer_times = dict(zip(candidates, samples, strict=True))
    peer = min(candidates, key=lambda name: median(peer_times[name]), default="")
    if peer != "Ridge" and "Ridge" in peer_times:
        notes.append(f"{compute_ratio_quartiles(times, peer_times['Ridge'])[1]:.2f}x Ridge")
    return Result(
        case_name, times, peer_times.get(peer, []), peer, candidate.error, "; ".join(notes)
    )


def compare_fits(loaders, peers, options):
    """Yield a Result for each selected loader, which returns (X, y, alpha, expected_coef)."""
    if unavailable := sorted(set(peers) - set(installed := list_installed_peers())):
        raise SystemExit(f"--peers: {unavailable} are not among the installed peers {installed}.")
    with ExitStack() as stack:
        workers = defaultdict(lambda: stack.enter_context(Worker()))
        for name in select_cases(loaders, options.cases):
            yield compare_fit(name, loaders[name], peers, workers, options.budget)


def list_installed_peers():
    return [name for name, peer in PEERS.items() if find_spec(peer.class_path.partition(".")[0])]


def run_suite(options):
    return compare_fits(LOADERS, options.peers or list_installed_peers(), options)
