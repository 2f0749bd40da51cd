"""Fits on a CUDA device, beside scikit-learn and himalaya on the same device.

`python -m benchmarks.gpu [fit] [targets] [constants]` needs PyTorch, and uses CuPy and himalaya
where they are installed.
"""

import os
import sys
from functools import partial
from importlib.util import find_spec
from unittest.mock import patch

os.environ["SCIPY_ARRAY_API"] = "1"  # scikit-learn requires it before SciPy is imported

import numpy as np
import torch
from sklearn import set_config
from sklearn.linear_model import Ridge, RidgeCV

from sklearn_sgdridge import SGDRidge, SGDRidgeCV
from sklearn_sgdridge._data import EXACT_GRAM, DeviceArray, GramSpec, LocalMatrix
from sklearn_sgdridge._linalg import factorize_cholesky

from .report import HEADER, format_row
from .timing import compare_functions, measure_seconds

SHAPES = (10_000_000, 100), (2_000_000, 1000), (1_000_000, 4096)
TARGET_SHAPES = (3000, 2000, 2000), (100_000, 1000, 1000)
ALPHAS = np.geomspace(1e-2, 1e6, 20)
BATCH_ROWS = 50_000


def make_problem(n_samples, n_features, n_targets=1):
    """Return float32 X, whose singular values fall as 1 / rank, with an offset, and noisy Y."""
    draw = partial(torch.randn, device="cuda", generator=torch.Generator("cuda").manual_seed(0))
    rotation = torch.linalg.qr(draw(n_features, n_features))[0]
    mixing = rotation / torch.arange(1, n_features + 1, device="cuda")[:, None]
    X, offset = torch.empty(n_samples, n_features, device="cuda"), draw(n_features)
    for rows in X.split(BATCH_ROWS):
        rows[:] = draw(rows.shape) @ mixing + offset
    Y = X @ draw(n_features, n_targets) + draw(n_samples, n_targets)
    return X, Y.squeeze(1)


def solve_reference(X, y, alphas):
    """Return the coefficients (k, d) from an eigendecomposition of the float64 Gram matrix."""
    mean = sum(rows.double().sum(dim=0) for rows in X.split(BATCH_ROWS)) / len(X)
    gram = cross = 0
    for rows, targets in zip(X.split(BATCH_ROWS), y.split(BATCH_ROWS), strict=True):
        rows = rows - mean
        gram, cross = gram + rows.T @ rows, cross + targets.double().reshape(len(rows), -1).T @ rows
    values, vectors = torch.linalg.eigh(gram)
    alphas = torch.as_tensor(alphas, device="cuda").reshape(-1, 1)
    return (cross @ vectors / (values + alphas)) @ vectors.T


def compute_error(coef, expected):
    """Return the largest relative error over the targets."""
    difference = torch.as_tensor(coef, device="cuda") - expected
    return float((difference.norm(dim=1) / expected.norm(dim=1)).max())


def run_synchronized(function, *arguments):
    function(*arguments)
    torch.cuda.synchronize()


def compare_fits(name, model, peer, X, y, peer_name=None):
    fits = [partial(run_synchronized, estimator.fit, X, y) for estimator in (model, peer)]
    fits[1]()  # its first call loads libraries too
    result = compare_functions(name, *fits, peer_name or type(peer).__name__)
    result.note = f"{model.solver_}, {model.n_iter_} epochs"
    return result


def disable_fused_kernels():
    return patch.dict(os.environ, SKLEARN_SGDRIDGE_TRITON="0")


def iter_fit_results():
    for shape in SHAPES:
        X, y = make_problem(*shape)
        expected = solve_reference(X, y, 1.0)
        yield compare_ridge("PyTorch, Triton", X, y, expected)
        with disable_fused_kernels():
            yield compare_ridge("PyTorch, portable", X, y, expected)
        if find_spec("cupy"):
            import cupy

            torch.cuda.empty_cache()
            yield compare_ridge("CuPy", cupy.asarray(X), cupy.asarray(y), expected)
            cupy.get_default_memory_pool().free_all_blocks()


def compare_ridge(library, X, y, expected):
    model, peer = SGDRidge(random_state=0), Ridge()
    result = compare_fits(f"{X.shape[0]:,} x {X.shape[1]:,}, {library}", model, peer, X, y)
    result.error = compute_error(model.coef_, expected)
    result.note += f"; peer's error {compute_error(peer.coef_, expected):.0e}"
    return result


def iter_target_results():
    from himalaya import ridge
    from himalaya.backend import set_backend

    set_backend("torch_cuda")
    for shape in TARGET_SHAPES:
        (X, Y), name = make_problem(*shape), "{:,} x {:,}, {:,} targets".format(*shape)
        search = SGDRidgeCV(ALPHAS, alpha_per_target=True)
        for case, model, peer, peer_name in [
            ("one alpha", SGDRidge(), ridge.Ridge(fit_intercept=True), "himalaya"),
            ("search", search, ridge.RidgeCV(ALPHAS, fit_intercept=True), "himalaya, five folds"),
            ("search", search, RidgeCV(ALPHAS, alpha_per_target=True), "RidgeCV"),
        ]:
            result = compare_fits(f"{name}, {case}", model, peer, X, Y, peer_name)
            expected = solve_reference(X, Y, getattr(model, "alpha_", 1.0))
            result.error = compute_error(model.coef_, expected)
            yield result


def print_constants():
    """Print the nanoseconds for each unit that the cost model counts on a device."""
    for shape in SHAPES:
        X, y = map(DeviceArray, make_problem(*shape))
        (n, d), fused = shape, LocalMatrix.from_arrays(X, y, None, True)
        with disable_fused_kernels():
            portable = LocalMatrix.from_arrays(X, y, None, True)
            centered = portable.center(EXACT_GRAM)
            centered.compute_gram()  # a view selects its block class in its first pass
        gram, ones, sketch = centered.statistics.gram, np.ones(d), GramSpec(128)
        operations = {
            "DEVICE_READ device": (partial(centered.compute_normal_product, ones[None]), n * d),
            "DEVICE_READ fused": (
                partial(fused.center().compute_normal_product, ones[None]),
                n * d,
            ),
            "DEVICE_HASH device": (partial(portable.compute_statistics, sketch), n * d),
            "DEVICE_HASH fused": (partial(fused.compute_statistics, sketch), n * d),
            "DEVICE_GRAM_PRODUCT": (centered.compute_gram, n * d**2),
            "DEVICE_CHOLESKY": (partial(factorize_cholesky, gram, 1.0, ones), d**3),
        }
        for name, (operation, n_units) in operations.items():
            operation()
            seconds = measure_seconds(partial(run_synchronized, operation))
            print(f"{n} x {d}, {name}: {1e9 * seconds / n_units:.2g} ({1000 * seconds:.3g} ms)")


def main(suites):
    set_config(array_api_dispatch=True)
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}\n\n{HEADER}")
    for suite, iter_results in ("fit", iter_fit_results), ("targets", iter_target_results):
        for result in iter_results() if suite in suites else ():
            print(format_row(result), flush=True)
    if "constants" in suites:
        print_constants()


if __name__ == "__main__":
    main(sys.argv[1:] or ["fit", "targets"])
