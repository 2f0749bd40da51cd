"""The counted work by which solvers are selected, and the limits on size.

Work is in nanoseconds of a two-core x86 machine. `python -m benchmarks constants` times each
operation on random data. Only the ratios matter, and no clock is read, so a seed gives one result.
"""

from math import ceil, log, sqrt

import numpy as np

from ..._data import GramSpec, MatrixShape, count_useful_threads
from ..._linalg import MIN_EIGENVALUE
from .condition_estimate import ConditionEstimate

# The widest Gram matrix: 512 MiB, of which a fit holds a few.
MAX_GRAM_SIZE = 8192
# The most values that QR may copy from data with fewer rows than columns: 1 GiB.
MAX_WIDE_VALUES = 2**27
# The most values in the dense part of a diagonal or low-rank preconditioner: 128 MiB.
MAX_SKETCH_VALUES = 2**24
MIN_SKETCH_SIZE = 8  # the last eighth of its pivots estimates the rest of the spectrum

DENSE_READ, SPARSE_READ = 0.36, 1.0  # for each value in a pass
NARROW_DTYPE_READ = 0.55  # the fraction of that for values of four bytes or fewer
EXTRA_TARGET = 0.3  # as a fraction of a dense pass
VECTOR_UPDATE = 5  # for each feature and target in an epoch
EPOCH_OVERHEAD, THREAD_OVERHEAD = 1.5e5, 1e5  # in each pass, and for each of its threads
MINIBATCH_OVERHEAD = 3e5
GRAM_PRODUCT: dict[type, float] = {np.float64: 0.0135, np.float32: 0.007}  # times n * d**2
GRAM_COPY = 6  # times d**2
SPARSE_PRODUCT = 0.9  # for each pair of entries in a row
QR = 0.12  # times n * d * min(n, d)
CHOLESKY, EIGEN, NNLS = 0.006, 0.12, 0.3  # times d**3

# The constants above are for REFERENCE_THREADS threads. With more, products are assumed to scale in
# proportion, and passes up to MAX_READ_THREADS, which saturate a socket's memory bandwidth.
REFERENCE_THREADS, MAX_READ_THREADS = 2, 8

# The work on a device. Portable passes convert each tile to float64 before they multiply it, and
# fused ones read X once. The reads, the hashes and the product are scaled to the times of six
# whole fits on an H200, which docs/gpu.md lists. The others are estimates from bytes and flops.
# `python -m benchmarks.gpu constants` measures each.
DEVICE_READ = {"device": 0.018, "fused": 0.0015}
DEVICE_HASH = {"device": 0.05, "fused": 0.005}  # for each value in the pass that hashes the rows
DEVICE_EXTRA_TARGET, DEVICE_EPOCH_OVERHEAD = 0.01, 8e5
DEVICE_GRAM_PRODUCT, DEVICE_CHOLESKY = 1.7e-5, 1e-4

# Typical epochs to six digits in the `fit` and `sweep` benchmarks, by preconditioner.
LOW_RANK_EPOCHS, DENSE_DIAGONAL_EPOCHS, SPARSE_DIAGONAL_EPOCHS, FLOAT32_GRAM_EPOCHS = 35, 45, 80, 1
# Half of the sparse problems take about this many. The others give way to a factorization after a
# short trial, unless many alphas, the least of which is always hard, share the choice.
SPARSE_TRIAL_EPOCHS = 20
NONNEGATIVE_EPOCH_RATIO = 5  # the epochs with `positive`, over those without
# In "svrg", eight minibatches that cover a quarter of the rows halved the epochs on Gaussian data.
N_MINIBATCHES, MINIBATCH_FRACTION = 8, 1 / 4
MINIBATCH_READ = 1.4  # the time for a row in a minibatch, over that in a pass
MINIBATCH_GAIN_LOSS = 1.35  # how much of the convergence rate noisy directions lose
LOG_ERROR_REDUCTION = log(1e6)
ROWS_PER_BUCKET = (3, 4, 6, 8, 12, 16, 24, 32, 64, 128)
# A sketch needs MIN_BUCKETS buckets per feature to be a spectral approximation. Up to
# MAX_CHEAP_GRAM_FEATURES, NARROW_MIN_BUCKETS cost little, and let `partial_fit` continue to within
# 1% of the optimum.
MIN_BUCKETS, NARROW_MIN_BUCKETS, MAX_CHEAP_GRAM_FEATURES = 4, 32, 400


def is_gram_feasible(n_rows: int, size: int) -> bool:
    """Return whether the Gram matrix fits, and is small or not far larger than the data."""
    return size <= min(MAX_GRAM_SIZE, max(3 * n_rows, 256))


def is_qr_feasible(n_rows: int, size: int) -> bool:
    if n_rows >= size:
        return size <= MAX_GRAM_SIZE
    return n_rows <= MAX_GRAM_SIZE and n_rows * size <= MAX_WIDE_VALUES


class CostModel:
    """Estimates of time for the primal system, or for the dual one, which reads X as dense."""

    def __init__(
        self,
        shape: MatrixShape,
        is_dual: bool = False,
        n_threads: int = 1,
    ) -> None:
        self.n, self.d = shape.n_samples, shape.n_features
        if is_dual:
            self.n, self.d = self.d, self.n
        self.n_entries, self.is_sparse = shape.n_entries, shape.is_sparse and not is_dual
        k = self.n_targets = shape.n_targets
        self.reader = "device" if is_dual and shape.reader == "fused" else shape.reader
        self.product_scale = REFERENCE_THREADS / max(
            count_useful_threads(shape, n_threads, self.d * GRAM_PRODUCT[np.float64] / DENSE_READ),
            REFERENCE_THREADS,
        )
        self.n_pass_threads = max(count_useful_threads(shape, n_threads, 1), REFERENCE_THREADS)
        read_scale = REFERENCE_THREADS / min(self.n_pass_threads, MAX_READ_THREADS)
        overhead = EPOCH_OVERHEAD + THREAD_OVERHEAD * self.n_pass_threads
        if self.reader != "host":
            self.read = DEVICE_READ[self.reader] * self.n * self.d
            self.epoch = self.read * (1 + DEVICE_EXTRA_TARGET * (k - 1)) + DEVICE_EPOCH_OVERHEAD
        elif self.is_sparse:
            self.read = SPARSE_READ * self.n_entries * read_scale
            self.epoch = (self.read + VECTOR_UPDATE * self.d) * k + overhead
        else:
            read_scale *= NARROW_DTYPE_READ if shape.itemsize <= 4 else 1
            self.read = DENSE_READ * self.n * self.d * read_scale
            self.epoch = self.read * (1 + EXTRA_TARGET * (k - 1)) + overhead

    def estimate_gram(self, spec: GramSpec, solver: str = "cg") -> float:
        """Forming and factorizing a Gram matrix, and the epochs of `solver` that then remain."""
        n_buckets, epoch = self.n / spec.rows_per_bucket, self.epoch + self._estimate_solve()
        setup = self.estimate_products(spec) + self.estimate_cholesky()
        if spec.rows_per_bucket == 1:
            return setup + epoch * FLOAT32_GRAM_EPOCHS if spec.dtype is np.float32 else setup
        rate = log(n_buckets / self.d) / 2  # an epoch reduces the error by sqrt(d / n_buckets)
        if solver == "svrg":  # its minibatches count as more buckets
            n_buckets += MINIBATCH_FRACTION * self.n
            rate = max(rate, log(n_buckets / self.d) / 2 / MINIBATCH_GAIN_LOSS)
            overhead = MINIBATCH_OVERHEAD * self.n_pass_threads + self._estimate_solve()
            epoch += MINIBATCH_FRACTION * MINIBATCH_READ * self.epoch + N_MINIBATCHES * overhead
        return setup + epoch * ceil(LOG_ERROR_REDUCTION / rate - 0.6)  # the last needs no pass

    def _estimate_solve(self) -> float:
        """Two triangular solves, which read a Gram matrix's factor on one thread."""
        return REFERENCE_THREADS * DENSE_READ * self.d**2 if self.reader == "host" else 0.0

    def estimate_products(self, spec: GramSpec) -> float:
        n_products = self.n / spec.rows_per_bucket * self.d**2
        if self.reader != "host":
            read = DEVICE_HASH[self.reader] if spec.rows_per_bucket > 1 else DEVICE_READ["device"]
            return read * self.n * self.d + DEVICE_GRAM_PRODUCT * n_products
        products = GRAM_PRODUCT[spec.dtype] * n_products
        if self.is_sparse:
            products = min(SPARSE_PRODUCT * self.n_entries**2 / self.n, 2 * products)
        return 2 * self.read + products * self.product_scale

    def estimate_cholesky(self) -> float:
        if self.reader != "host":
            return DEVICE_CHOLESKY * self.d**3
        return CHOLESKY * self.d**3 * self.product_scale + GRAM_COPY * self.d**2

    def estimate_eigen(self) -> float:
        return EIGEN * self.d**3

    def estimate_qr(self) -> float:
        return QR * min(self.n, self.d) * self.n * self.d * self.product_scale

    def estimate_nnls(self) -> float:
        return NNLS * min(self.n, self.d) * self.d**2 * self.n_targets

    def estimate_diagonal(
        self, condition: ConditionEstimate | None = None, is_trial: bool = False
    ) -> float:
        if is_trial and self.is_sparse:
            return self.epoch * SPARSE_TRIAL_EPOCHS
        if condition:
            return self.epoch * condition.diagonal_epochs
        return self.epoch * (SPARSE_DIAGONAL_EPOCHS if self.is_sparse else DENSE_DIAGONAL_EPOCHS)

    def estimate_low_rank(self, condition: ConditionEstimate | None = None) -> float:
        products = GRAM_PRODUCT[np.float64] * self.get_sketch_size() ** 2 * self.d
        n_epochs = condition.low_rank_epochs if condition else LOW_RANK_EPOCHS
        solve = 2 * self.read * self.get_sketch_size() / self.n  # it reads the sketch twice
        epoch = self.epoch + solve if self.reader == "host" else self.epoch
        return 3 * (self.read + products * self.product_scale) + epoch * n_epochs

    def get_sketch_size(self) -> int:
        return min(min(self.n, self.d) // 4, MAX_SKETCH_VALUES // self.d)

    def get_block_size(self) -> int:
        """Return the size at which the block's solve is a small part of a sparse pass.

        It is smaller on very short rows, whose columns seldom occur together, and with more
        threads, which shorten the pass but not the solve.
        """
        if not self.is_sparse:
            return 0
        n_entries = self.n_entries * REFERENCE_THREADS / self.n_pass_threads
        size = sqrt(n_entries) * min(self.n_entries / self.n / 14, 1 / 2)
        return int(min(size, self.d / 2, sqrt(MAX_SKETCH_VALUES) / 2))

    def allows_float32(self, condition: ConditionEstimate | None) -> bool:
        """Return whether a float32 Gram matrix may be accurate enough to precondition.

        One serves down to a tenth of `MIN_EIGENVALUE`. The estimate is as much too high where the
        columns' norms vary.
        """
        is_singular = condition and condition.min_eigenvalue < MIN_EIGENVALUE[np.float32]
        return self.reader == "host" and not is_singular

    def list_rows_per_bucket(self) -> list[int]:
        """Return those that leave enough buckets for a hashed sketch of dense rows."""
        if self.is_sparse or not is_gram_feasible(self.n, self.d):
            return []
        ratio = NARROW_MIN_BUCKETS if self.d <= MAX_CHEAP_GRAM_FEATURES else MIN_BUCKETS
        return [count for count in ROWS_PER_BUCKET if self.n >= count * ratio * self.d]

    def select_hashed_gram(self, solver: str, dtype: type) -> GramSpec:
        specs = [GramSpec(count, dtype) for count in self.list_rows_per_bucket()]
        return min(specs, key=lambda spec: self.estimate_gram(spec, solver))
