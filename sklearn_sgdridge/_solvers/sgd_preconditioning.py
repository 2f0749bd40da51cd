"""The preconditioner of SGD's automatic rate. It has no fallback step, so it cannot be declined."""

import numpy as np

from .._data import LocalMatrix, MatrixShape
from .._preconditioners import (
    DiagonalPreconditioner,
    HessianDiagonal,
    LowRankPreconditioner,
    Preconditioner,
)
from .._types import Array
from .cost_model import MIN_BUCKETS, CostModel
from .preconditioning import build_preconditioner
from .selection import SolverStep, select_solver
from .systems import PrimalSystem
from .task import SolverTask

# A sparse row has at most about this many entries in the preconditioner's dense block, which then
# costs a few passes. On text, the block that "cg" takes cost 40 passes and saved two epochs.
MAX_BLOCK_ENTRIES = 24


def select_sgd_step(task: SolverTask) -> SolverStep:
    """Return the step for the rows of nonzero weight. The plan's step counted all rows."""
    shape, spec = _get_nonzero_weight_shape(task), task.step.gram_spec
    if shape == task.system.matrix.shape:
        return task.step
    step = select_solver(shape, task.config)[0]
    if step.gram_spec and spec:
        has_enough_buckets = (
            shape.n_samples / spec.rows_per_bucket >= MIN_BUCKETS * shape.n_features
        )
        if has_enough_buckets:  # the first pass has already formed this Gram matrix
            return task.step
    return step


def build_sgd_preconditioner(task: SolverTask) -> Preconditioner:
    system, method = task.system, task.step.method
    assert isinstance(system, PrimalSystem)
    hessian = HessianDiagonal(system.diagonal, system.penalty[0])
    shape = _get_nonzero_weight_shape(task)
    if (spec := task.step.gram_spec) is not None:
        if preconditioner := build_preconditioner(task):
            return preconditioner
        gram = system.get_gram(spec)  # it is singular, and as a block it gets jitter
        return DiagonalPreconditioner(hessian, system.size, lambda j: gram[np.ix_(j, j)], False)
    if method == "diagonal":
        block_size = CostModel(shape).get_block_size()
        if shape.n_entries > MAX_BLOCK_ENTRIES * shape.n_samples:
            block_size = min(block_size, MAX_BLOCK_ENTRIES)
        return DiagonalPreconditioner(hessian, block_size, system.compute_block_gram, False)
    if method == "rows":
        # The tail of the spectrum is estimated from a sketch's last rows, and here there is none.
        rows = _read_nonzero_weight_rows(system)
        sketch = np.pad(rows, [(0, len(rows) // 7 + 2), (0, 0)])
    else:
        size, seed = CostModel(shape).get_sketch_size(), task.config.random.draw_seed()
        sketch = system.compute_sketch(size, seed)
    if shape.n_features >= shape.n_samples:
        hessian = hessian._replace(null_space_columns=np.ones(system.size, bool))
    return LowRankPreconditioner(hessian, sketch)


def _get_nonzero_weight_shape(task: SolverTask) -> MatrixShape:
    """Return the shape without the rows of zero weight, assuming that they have average length."""
    shape, n_samples = task.system.matrix.shape, task.system.matrix.statistics.n_samples
    n_entries = shape.n_entries * n_samples // shape.n_samples
    return shape._replace(n_samples=n_samples, n_entries=n_entries)


def _read_nonzero_weight_rows(system: PrimalSystem) -> Array:
    """Return the centered and weighted rows of nonzero weight, which are fewer than the columns."""
    matrix = system.matrix
    assert isinstance(matrix, LocalMatrix)
    if matrix.weights is None or matrix.weights.all():
        return system.get_factor()[0]
    rows = np.flatnonzero(matrix.weights)
    subset = LocalMatrix(matrix.X[rows], matrix.Y[rows], matrix.weights[rows], matrix.fit_intercept)
    return subset.with_statistics(matrix.statistics).compute_factor()[:, : system.size]
