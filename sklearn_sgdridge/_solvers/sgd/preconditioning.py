"""The preconditioner of SGD's automatic rate. It has no fallback step, so it cannot be declined."""

import numpy as np

from ..._data import EXACT_GRAM, GramSpec, MatrixShape
from ..._preconditioners import (
    DiagonalPreconditioner,
    LowRankPreconditioner,
    Preconditioner,
    SketchedGramPreconditioner,
)
from ..cg.preconditioning import build_gram_preconditioner
from ..direct.closed_form import factorize_system
from ..selection.cost_model import CostModel, is_gram_feasible
from ..systems import PrimalSystem
from ..task import SolverTask

# A sparse row has at most about this many entries in the preconditioner's dense block, which then
# costs a few passes. On text, the block that "cg" takes cost 40 passes and saved two epochs.
MAX_BLOCK_ENTRIES = 24
# Wide rows of up to MAX_COPIED_VALUES (32 MiB) are their own preconditioner, at a setup of under a
# second. With a weak penalty they took 15 epochs where a sketch of a quarter of them took hundreds.
# Sparse rows lose their cheap epochs as a dense copy, so their limit is MAX_COPIED_SPARSE_VALUES.
MAX_COPIED_VALUES, MAX_COPIED_SPARSE_VALUES = 2**22, 2**20
# The epochs are about as many with either Gram matrix. The exact one also serves `partial_fit`, so
# a sketch must be this much faster to form.
MIN_SKETCH_GAIN = 1.5


def select_sgd_gram(shape: MatrixShape) -> GramSpec | None:
    """Return the Gram matrix to precondition with, if that is cheaper than the alternatives."""
    costs, spec = CostModel(shape), EXACT_GRAM
    if _can_copy_rows(shape) or not is_gram_feasible(costs.n, costs.d):
        return None
    if costs.list_rows_per_bucket():
        hashed = costs.select_hashed_gram("cg", np.float32)._replace(dtype=np.float64)
        if costs.estimate_products(EXACT_GRAM) > MIN_SKETCH_GAIN * costs.estimate_products(hashed):
            spec = hashed
    other_cost = costs.estimate_low_rank() if _has_sketch(shape) else costs.estimate_diagonal()
    return spec if costs.estimate_gram(spec) < other_cost else None


def build_sgd_preconditioner(task: SolverTask) -> Preconditioner:
    system, matrix = task.system, task.system.matrix.require_row_access()
    assert isinstance(system, PrimalSystem)
    hessian, shape = (
        system.get_hessian_diagonal(),
        matrix.describe_weighted_rows(),
    )
    if task.step.gram_spec is not None:
        if preconditioner := build_gram_preconditioner(task):
            return preconditioner
        # It is singular, and jitter would move the iterate out of the row space of X.
        if factorization := factorize_system(system):
            return SketchedGramPreconditioner(factorization, np.inf, 1.0)
    if _can_copy_rows(shape):
        rows = matrix.read_centered()[:, : system.size]
        # The tail of the spectrum is estimated from a sketch's last rows, and here there is none.
        sketch = np.pad(rows, [(0, len(rows) // 7 + 2), (0, 0)])
    elif _has_sketch(shape):
        size, seed = CostModel(shape).get_sketch_size(), task.config.random.draw_seed()
        sketch = system.compute_sketch(size, seed)
    else:
        block_size = CostModel(shape).get_block_size()
        if shape.n_entries > MAX_BLOCK_ENTRIES * shape.n_samples:
            block_size = min(block_size, MAX_BLOCK_ENTRIES)
        return DiagonalPreconditioner(hessian, block_size, system.compute_block_gram, False)
    if shape.n_features < shape.n_samples:
        preconditioner = LowRankPreconditioner(hessian, sketch)
        if not preconditioner.is_rank_deficient:  # as it is if few rows are repeated
            return preconditioner
    hessian = hessian._replace(null_space_columns=np.ones(system.size, bool))
    return LowRankPreconditioner(hessian, sketch)


def _can_copy_rows(shape: MatrixShape) -> bool:
    max_values = MAX_COPIED_SPARSE_VALUES if shape.is_sparse else MAX_COPIED_VALUES
    return shape.n_samples < shape.n_features and shape.n_samples * shape.n_features <= max_values


def _has_sketch(shape: MatrixShape) -> bool:
    """On dense data the diagonal alone takes hundreds of epochs if the columns are correlated."""
    return not shape.is_sparse and CostModel(shape).get_sketch_size() > 0
