"""When numba is loaded, and how it runs."""

import threading

import pytest
from numba.core import event

from sklearn_sgdridge._runtime.jit import compile_kernel

from ...subprocesses import run_python


def test_small_dense_fits_import_no_heavy_package():
    code = """
        import pickle, sys
        import numpy as np
        from sklearn_sgdridge import SGDRidge, SGDRidgeCV, datasets, metrics

        X, _, y, _ = datasets.load_demo()
        for model in SGDRidge(), SGDRidge(0), SGDRidge(positive=True), SGDRidgeCV():
            pickle.loads(pickle.dumps(model.fit(X, y, np.arange(len(y))))).score(X, y)
        metrics.accuracy_within(y, SGDRidge().partial_fit(X, y).partial_fit(X, y).predict(X))
        SGDRidge().fit(np.random.default_rng(0).normal(size=(50, 300)), y[:50])
        print(*{"numba", "llvmlite", "dask", "matplotlib"} & set(sys.modules))
    """
    assert run_python(code) == ""


def test_interrupt_during_numba_import_does_not_affect_later_fits():
    code = """
        import signal, sys
        from sklearn_sgdridge import SGDRidge

        def interrupt(event, args):
            if event == "exec" and getattr(args[0], "co_filename", "").endswith("debuginfo.py"):
                signal.raise_signal(signal.SIGINT)

        signal.signal(signal.SIGINT, signal.default_int_handler)
        sys.addaudithook(interrupt)
        model = SGDRidge(0, learning_rate=0.05, random_state=0)
        for _ in range(2):
            try:
                print(model.fit([[0], [1], [2], [3]], [1, 3, 5, 7]).coef_.round(3))
            except KeyboardInterrupt:
                print("interrupted")
    """
    assert run_python(code).split() == ["interrupted", "[2.]"]


def test_compiler_runs_outside_main_thread():
    compiler_threads = []

    class ThreadRecorder(event.RecordingListener):
        def on_start(self, _):
            compiler_threads.append(threading.current_thread())

    with event.install_listener("numba:compile", ThreadRecorder()):
        assert compile_kernel(lambda value: value + 1)(1) == 2
    assert compiler_threads
    assert threading.main_thread() not in compiler_threads


@pytest.mark.exhaustive
def test_decorators_return_python_functions_with_jit_disabled():
    code = """
        from sklearn_sgdridge._runtime.jit import compile_helper, compile_kernel

        def increment(value):
            return value + 1

        print(compile_kernel(increment) is increment, compile_helper(increment) is increment)
    """
    assert run_python(code, NUMBA_DISABLE_JIT="1") == "True True"


@pytest.mark.parametrize(
    ("solver", "shape", "convert"),
    [
        pytest.param("auto", (3000, 40), "sp.csr_array", marks=pytest.mark.exhaustive),
        pytest.param("auto", (8192, 32), "np.asarray", marks=pytest.mark.exhaustive),
        pytest.param("sgd", (100, 4), "np.asarray", marks=pytest.mark.exhaustive),
        ("sdca", (100, 4), "sp.csr_array"),
    ],
    ids=["sparse", "large dense", "sgd", "sdca"],
)
def test_fit_with_jit_disabled(solver, shape, convert):
    code = f"""
        import numpy as np, scipy.sparse as sp
        from sklearn.linear_model import Ridge
        from sklearn_sgdridge import SGDRidge

        rng = np.random.default_rng(0)
        X = rng.normal(size={shape}) * (rng.random({shape}) < 0.3)
        y = X.sum(axis=1) + 5
        model = SGDRidge(solver="{solver}", tol=1e-3, random_state=0).fit({convert}(X), y)
        print(abs(model.coef_ - Ridge().fit(X, y).coef_).max())
    """
    assert float(run_python(code, NUMBA_DISABLE_JIT="1")) < 1e-2
