"""Dask input on two worker processes, against `Ridge`, which gathers the rows.

dask-ml's `LinearRegression` is no peer: its L-BFGS solver fails on SciPy 1.18.
"""

from functools import partial

import dask
import dask.array as da
import numpy as np
from distributed import Client, LocalCluster, wait
from sklearn.linear_model import Ridge

from sklearn_sgdridge import SGDRidge

from .problems import make_correlated_data
from .reference import compute_relative_error
from .report import Result, select_cases
from .timing import measure_seconds, time_alternately

ALPHA, N_CHUNKS = 1.0, 8
SOLVERS = ["auto", "cg", "svrg"]
# name: (n_samples, n_features, decay of the singular values)
CASES = {
    "uncorrelated": (1_000_000, 100, 0.0),
    "correlated": (1_000_000, 100, 1.0),
    "broad": (50_000, 1000, 0.5),
}
LOOPBACK_OPTIONS = {
    "host": "127.0.0.1",
    "protocol": "tcp://",
    "scheduler_kwargs": {"dashboard": False},
    "dashboard_address": "127.0.0.1:0",
    "worker_dashboard_address": "127.0.0.1:0",
}


def scatter_array(client, values):
    """Distribute row chunks round-robin, so that matching chunks of X and y share a worker."""
    workers = list(client.nthreads())
    chunks = [
        da.from_delayed(client.scatter(chunk, workers[index % 2], hash=False), chunk.shape, float)
        for index, chunk in enumerate(np.array_split(values, N_CHUNKS))
    ]
    array = da.concatenate(chunks).persist()
    wait(array)
    return array


def measure_traffic(client, fit):
    """Return the bytes that the workers send in each graph evaluation of `fit()`."""

    def pop_sent_bytes(dask_worker):
        log = dask_worker.transfer_outgoing_log
        return sum(log.pop()["compressed"] for _ in range(len(log)))

    def compute_graph(graph, keys, **options):
        result = client.get(graph, keys, **options)
        sent_bytes.append(sum(client.run(pop_sent_bytes).values()))
        return result

    sent_bytes = []
    client.run(pop_sent_bytes)
    with dask.config.set(scheduler=compute_graph):
        fit()
    return sent_bytes


def compare_solvers(client, name, X, y, budget):
    X, y = X - X.mean(axis=0), y - y.mean()
    hessian = X.T @ X + ALPHA * np.eye(X.shape[1])  # well-conditioned in every case
    expected_coef = np.linalg.solve(hessian, y @ X)
    data = scatter_array(client, X), scatter_array(client, y)
    models = [SGDRidge(ALPHA, solver=solver, random_state=0) for solver in SOLVERS]
    # These fits also compile the workers' kernels.
    traffic = [measure_traffic(client, partial(model.fit, *data)) for model in models]
    timers = [
        partial(measure_seconds, partial(model.fit, *data)) for model in [*models, Ridge(ALPHA)]
    ]
    samples = time_alternately(timers, budget)
    for model, times, sent_bytes in zip(models, samples[: len(models)], traffic, strict=True):
        result = Result(f"{name}, {X.shape[0]:,} x {X.shape[1]:,}, solver {model.solver}", times)
        result.error = compute_relative_error(X, model.coef_, expected_coef)
        result.note = (
            f"passes {len(sent_bytes)}; sent {sum(sent_bytes) / 1e3:,.1f} kB, "
            f"{np.median(sent_bytes) / 1e3:,.1f} kB in the median pass"
        )
        result.peer, result.peer_times = "Ridge", samples[-1]
        yield result


def run_suite(options):
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **LOOPBACK_OPTIONS) as cluster,
        Client(cluster) as client,
    ):
        for name in select_cases(CASES, options.cases):
            n_samples, n_features, decay = CASES[name]
            X, y = make_correlated_data(n_samples, n_features, decay=decay)
            yield from compare_solvers(client, name, X, y, options.budget)
