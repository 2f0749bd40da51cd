"""Import and first `fit` in a new process, against `Ridge`."""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial

import numpy as np

from .report import Result, select_cases
from .timing import time_alternately

CASES = {
    "small dense": "rng.random((200, 5))",
    "large dense": "rng.random((40_000, 300))",
    "sparse": "sp.random_array((20_000, 5000), density=0.002, format='csr', rng=rng)",
}
SCRIPT = """
import numpy as np, scipy.sparse as sp
from {module} import {class_name}
rng = np.random.default_rng(0)
X = {data}
{class_name}().fit(X, rng.random(X.shape[0]))
"""


def time_script(module, class_name, data, cache_directory):
    script = SCRIPT.format(module=module, class_name=class_name, data=data)
    environment = os.environ | {"NUMBA_CACHE_DIR": cache_directory}
    start = time.perf_counter()
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)
    return time.perf_counter() - start


def run_suite(options):
    for name in select_cases(CASES, options.cases):
        with tempfile.TemporaryDirectory() as cache_directory:
            timers = [
                partial(time_script, *estimator, CASES[name], cache_directory)
                for estimator in [
                    ("sklearn_sgdridge", "SGDRidge"),
                    ("sklearn.linear_model", "Ridge"),
                ]
            ]
            cold = [[timer()] for timer in timers]  # one round, which fills the cache
            warm = time_alternately(timers, 10 * options.budget)  # a round takes seconds
        for state, (times, peer_times) in ("empty", cold), ("full", warm):
            note = f"difference {np.median(np.subtract(times, peer_times)):+.2f} s"
            yield Result(f"{name}, {state} compile cache", times, peer_times, "Ridge", note=note)
