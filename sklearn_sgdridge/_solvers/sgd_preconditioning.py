"""The preconditioner of SGD's automatic rate. It has no fallback step, so it cannot be declined."""

import numpy as np

from .._preconditioners import (
    DiagonalPreconditioner,
    HessianDiagonal,
    LowRankPreconditioner,
    Preconditioner,
)
from .cost_model import CostModel
from .preconditioning import build_preconditioner, is_wide
from .systems import PrimalSystem
from .task import SolverTask

# A sparse row has at most about this many entries in the preconditioner's dense block, which then
# costs a few passes. On text, the block that "cg" takes cost 40 passes and saved two epochs.
MAX_BLOCK_ENTRIES = 24


def build_sgd_preconditioner(task: SolverTask) -> Preconditioner:
    system, method = task.system, task.step.method
    assert isinstance(system, PrimalSystem)
    hessian, shape = HessianDiagonal(system.diagonal, system.penalty[0]), system.matrix.shape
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
        rows = system.get_factor()[0]
        sketch = np.pad(rows, [(0, len(rows) // 7 + 2), (0, 0)])
    else:
        size, seed = CostModel(shape).get_sketch_size(), task.config.random.draw_seed()
        sketch = system.compute_sketch(size, seed)
    if is_wide(system):
        hessian = hessian._replace(null_space_columns=np.ones(system.size, bool))
    return LowRankPreconditioner(hessian, sketch)
