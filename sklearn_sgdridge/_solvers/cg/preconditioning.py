"""Build each kind of preconditioner for a task."""

import numpy as np

from ..._linalg import MIN_EIGENVALUE, divide_safely, factorize_cholesky
from ..._preconditioners import (
    MAX_DEFLATED_CONDITION,
    DiagonalPreconditioner,
    HessianDiagonal,
    LowRankPreconditioner,
    OneHotPreconditioner,
    Preconditioner,
    SketchedGramPreconditioner,
    find_one_hot_groups,
)
from ..._types import Array
from ..elimination import EliminationPreconditioner, decompose_block
from ..selection.column_norms import (
    find_dominant_columns,
    find_eliminated_columns,
    get_column_statistics,
    is_remainder_well_conditioned,
    zero_diagonal,
)
from ..selection.cost_model import CostModel
from ..systems import PrimalSystem, RidgeSystem
from ..task import SolverTask

# On ten float32 Gram matrices, rounding was 1% to 70% of `MIN_EIGENVALUE`. With eigenvalues below
# MIN_ROUNDING_FRACTION of it, or a margin above MAX_ERROR_MARGIN, the next step should be faster.
MIN_ROUNDING_FRACTION, MAX_ERROR_MARGIN = 0.1, 2000
# Of the largest column to the mean one. It allows for the sampling noise of uniform columns.
MAX_UNIFORM_RATIO = 3


def is_wide(system: RidgeSystem) -> bool:
    """Return whether H must be singular, as it has more unknowns than there are rows."""
    return isinstance(system, PrimalSystem) and system.size >= system.n_rows


def build_low_rank_preconditioner(task: SolverTask) -> Preconditioner:
    size = CostModel(task.system.matrix.shape, task.step.is_dual).get_sketch_size()
    sketch = task.system.compute_sketch(size, task.config.random.draw_seed())
    return LowRankPreconditioner(_get_hessian_diagonal(task), sketch)


def _get_hessian_diagonal(task: SolverTask) -> HessianDiagonal:
    null_space_columns = task.start.null_space_columns if task.start else None
    return task.system.get_hessian_diagonal()._replace(null_space_columns=null_space_columns)


def build_diagonal_preconditioner(task: SolverTask) -> Preconditioner:
    system, hessian = task.system, _get_hessian_diagonal(task)
    if not isinstance(system, PrimalSystem):
        return DiagonalPreconditioner(hessian, 0, np.empty, is_wide=False)
    costs = CostModel(system.matrix.shape, n_threads=task.config.n_threads)
    columns = find_eliminated_columns(system)
    # On tall data the dense block takes them: on `flights_mixed`, in 15% fewer epochs.
    if len(columns) > (0 if is_wide(system) else costs.get_block_size()):
        hessian = hessian._replace(values=zero_diagonal(system, columns))
        if is_remainder_well_conditioned(system, columns):  # a common scale stays in the row space
            hessian = hessian._replace(null_space_columns=hessian.values > 0)
        inner = _build_block_diagonal(system, hessian, costs)
        return EliminationPreconditioner(system, decompose_block(system, columns), inner)
    return _deflate_groups(system, hessian, _build_block_diagonal(system, hessian, costs))


def _deflate_groups(
    system: PrimalSystem, hessian: HessianDiagonal, inner: Preconditioner
) -> Preconditioner:
    """Return `inner`, with the correction for any one-hot groups of tall sparse data."""
    is_eligible = (
        system.matrix.shape.is_sparse and system.free_columns is None and not is_wide(system)
    )
    is_penalized = hessian.null_space_columns is None and bool(
        (hessian.values < MAX_DEFLATED_CONDITION * hessian.penalty).all()
    )
    if not (is_eligible and is_penalized):
        return inner
    statistics = system.matrix.statistics
    variances = system.diagonal / statistics.total_weight
    groups = find_one_hot_groups(statistics.mean[: system.size], variances)
    return OneHotPreconditioner(inner, groups, variances > 0, hessian.penalty) if groups else inner


def _build_block_diagonal(
    system: PrimalSystem, hessian: HessianDiagonal, costs: CostModel
) -> DiagonalPreconditioner:
    # The block gains nothing on columns whose penalty exceeds their sum of squares.
    block_size = min(costs.get_block_size(), int((hessian.values > hessian.penalty).sum()))
    if block_size and _has_uniform_columns(system, hessian.values):
        block_size = 0
    if is_wide(system):
        is_dominant = find_dominant_columns(get_column_statistics(system), system.alphas[0])
        is_dominant = is_dominant[system.columns] & (hessian.values > 0)
        block_size = max(block_size, min(int(is_dominant.sum()), costs.get_sketch_size()))
    return DiagonalPreconditioner(hessian, block_size, system.compute_block_gram, is_wide(system))


def _has_uniform_columns(system: PrimalSystem, diagonal: Array) -> bool:
    """Return whether no sparse column stands out, so that a block on a few would gain nothing.

    `diagonal` is `system.diagonal` with zeros in the eliminated columns.
    """
    ratios = diagonal / system.penalty[0]
    if not ratios.max() < MAX_UNIFORM_RATIO * ratios.mean():
        return False
    counts = system.matrix.count_entries()  # standardizing hides a frequent column's size
    counts = np.where(diagonal > 0, counts[system.columns], 0)
    return bool(counts.max() < MAX_UNIFORM_RATIO * counts.mean())


def build_gram_preconditioner(task: SolverTask) -> Preconditioner | None:
    """Return None if the preconditioner would consist of rounding errors."""
    system, spec = task.system, task.step.gram_spec
    assert spec is not None
    curvatures = (system.raw_diagonal + system.penalty[0])[system.raw_diagonal > 0]
    if (curvatures < system.n_rows * float(np.finfo(spec.dtype).tiny)).any():
        return None  # products would underflow, and the penalty alone would pass for the matrix
    rounding, scales = MIN_EIGENVALUE[spec.dtype], np.sqrt(system.raw_diagonal)
    cholesky = factorize_cholesky(system.get_gram(spec), system.penalty[0], scales)
    if cholesky is None:
        return None
    error_margin = 1.0
    if not cholesky.has_eigenvalues_above(rounding):
        # Rounding may overstate a curvature, but no curvature is less than the penalty.
        error_margin += rounding * divide_safely(system.raw_diagonal, system.penalty[0]).max()
        is_usable = cholesky.has_eigenvalues_above(MIN_ROUNDING_FRACTION * rounding)
        if not (is_usable and error_margin < MAX_ERROR_MARGIN):
            return None
    sample_size = system.n_rows / spec.rows_per_bucket if spec.rows_per_bucket > 1 else np.inf
    return SketchedGramPreconditioner(cholesky, sample_size, error_margin)
