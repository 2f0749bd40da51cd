"""The table of methods: where each applies, and what it costs."""

from functools import partial

import numpy as np

from ..._data import EXACT_GRAM, GramSpec, count_useful_threads
from ..cg.preconditioning import (
    build_diagonal_preconditioner,
    build_gram_preconditioner,
    build_low_rank_preconditioner,
)
from ..cg.solver import ConjugateGradientSolver
from ..direct.closed_form import (
    factorize_by_cholesky,
    factorize_by_gram_qr,
    factorize_by_qr,
    solve_by_spectrum,
    solve_direct,
)
from ..result import SolverResult
from ..sgd.preconditioning import select_sgd_gram
from ..svrg import SVRGSolver
from ..task import Method, Robustness, SolverTask
from .condition_estimate import ConditionEstimate
from .cost_model import EPOCH_OVERHEAD, MAX_CHEAP_GRAM_FEATURES, MIN_SKETCH_SIZE, is_qr_feasible
from .problem import Problem

# An exact Gram matrix lets `partial_fit` continue exactly. A float32 one must be predicted to be
# this much faster, which is about 10% in measured time.
MIN_FLOAT32_GAIN = 1.3
# Below this many flops, QR on the rows is faster than the attempt to avoid it.
MIN_GRAM_QR_FLOPS = 1e7
# SDCA's steps are sequential. On text it takes as long as "cg" does on this many threads.
SDCA_MAX_THREADS = 2

FLOAT32_GRAM = GramSpec(dtype=np.float32)


def _is_sgd_applicable(problem: Problem) -> bool:
    return problem.request.solver == "sgd"


def _select_sgd_gram(problem: Problem) -> GramSpec | None:
    return None if problem.request.has_learning_rate else select_sgd_gram(problem.shape)


def _run_sgd(task: SolverTask) -> SolverResult:
    from ..sgd.epochs import solve_sgd  # imports numba

    return solve_sgd(task)


def _is_sdca_applicable(problem: Problem) -> bool:
    request = problem.request
    if request.solver == "sdca":
        return True
    is_serial = count_useful_threads(problem.shape, request.n_threads, 1) <= SDCA_MAX_THREADS
    return request.is_sdca_suitable and problem.costs.is_sparse and is_serial


def _run_sdca(task: SolverTask) -> SolverResult:
    from ..sdca import solve_sdca  # imports numba

    return solve_sdca(task)


def _can_iterate(problem: Problem) -> bool:
    if problem.is_dual:
        return not (problem.shape.is_sparse or problem.request.has_dominant_columns)
    return not problem.request.is_single_pass


def _get_condition(problem: Problem) -> ConditionEstimate | None:
    """A hashed sketch's epochs ignore the penalty, so its rivals are counted without it too."""
    return None if problem.group_costs.list_rows_per_bucket() else problem.condition


def _estimate_later_gram(problem: Problem) -> float:
    """Return the cost of the Gram matrix that `fit` forms afterwards, for `partial_fit`."""
    is_cheap = problem.has_gram and problem.shape.n_features <= MAX_CHEAP_GRAM_FEATURES
    is_formed = is_cheap and problem.request.solver == "auto"
    return problem.group_costs.estimate_gram(EXACT_GRAM) if is_formed else 0.0


def _estimate_diagonal(problem: Problem) -> float:
    cost = problem.group_costs.estimate_diagonal(_get_condition(problem), problem.n_solves == 1)
    return problem.n_solves * (cost + _estimate_later_gram(problem))


def _is_low_rank_applicable(problem: Problem) -> bool:
    costs = problem.group_costs
    if not _can_iterate(problem) or costs.is_sparse or costs.get_sketch_size() < MIN_SKETCH_SIZE:
        return False
    cost = costs.estimate_low_rank(_get_condition(problem)) + _estimate_later_gram(problem)
    return not problem.has_gram or cost < costs.estimate_gram(EXACT_GRAM)


def _estimate_low_rank(problem: Problem) -> float:
    condition = _get_condition(problem)
    cost = problem.group_costs.estimate_low_rank(condition) + _estimate_later_gram(problem)
    # Without an estimate, the diagonal goes first, as the test of whether the problem is easy.
    return max(problem.n_solves * cost, 0.0 if condition else _estimate_diagonal(problem))


def _is_hashed_applicable(dtype: type, problem: Problem) -> bool:
    costs = problem.group_costs
    if dtype is np.float32 and not costs.allows_float32(problem.condition):
        return False
    return _can_iterate(problem) and bool(costs.list_rows_per_bucket())


def _get_costed_solver(solver: str, problem: Problem) -> str:
    """Minibatches have a cost model only in host memory. Elsewhere "svrg" ties with "cg"."""
    return solver if problem.shape.is_in_host_memory and not problem.is_dual else "cg"


def _select_hashed_gram(solver: str, dtype: type, problem: Problem) -> GramSpec:
    return problem.group_costs.select_hashed_gram(_get_costed_solver(solver, problem), dtype)


def _estimate_hashed(solver: str, dtype: type, problem: Problem) -> float:
    spec = _select_hashed_gram(solver, dtype, problem)
    return problem.n_solves * problem.group_costs.estimate_gram(
        spec, _get_costed_solver(solver, problem)
    )


def _is_float32_gram_applicable(problem: Problem) -> bool:
    """For a named solver, the whole Gram matrix would leave the iteration nothing to do."""
    request, costs = problem.request, problem.group_costs
    if request.solver != "auto" or request.positive or costs.is_sparse or not problem.has_gram:
        return False
    gain = costs.estimate_gram(EXACT_GRAM) / costs.estimate_gram(FLOAT32_GRAM)
    return (
        _can_iterate(problem)
        and costs.allows_float32(problem.condition)
        and gain > MIN_FLOAT32_GAIN
    )


def _estimate_float32_gram(problem: Problem) -> float:
    return problem.n_solves * problem.group_costs.estimate_gram(FLOAT32_GRAM)


def _select_float32_gram(problem: Problem) -> GramSpec:
    return FLOAT32_GRAM


def _can_form_gram(problem: Problem) -> bool:
    return problem.has_gram or problem.request.is_single_pass


def _is_eigen_applicable(problem: Problem) -> bool:
    request = problem.request
    return _can_form_gram(problem) and request.n_alphas > 1 and not request.positive


def _estimate_eigen(problem: Problem) -> float:
    return problem.costs.estimate_gram(EXACT_GRAM) + problem.costs.estimate_eigen()


def _is_cholesky_applicable(problem: Problem) -> bool:
    request, shape = problem.request, problem.shape
    if problem.is_dual and request.has_dominant_columns:  # it loses digits, so is a last resort
        is_last_resort = request.solver == "direct" and not is_qr_feasible(
            shape.n_samples, shape.n_features
        )
        return problem.has_gram and is_last_resort
    return _can_form_gram(problem)


def _estimate_cholesky(problem: Problem) -> float:
    costs, request = problem.costs, problem.request
    other_alphas = (request.n_alphas - 1) * (costs.estimate_cholesky() + EPOCH_OVERHEAD)
    return costs.estimate_gram(EXACT_GRAM) + other_alphas + _estimate_nnls(problem)


def _estimate_nnls(problem: Problem) -> float:
    return problem.costs.estimate_nnls() if problem.request.positive else 0.0


def _is_gram_qr_applicable(problem: Problem) -> bool:
    n, d = problem.shape.n_samples, problem.shape.n_features
    return _can_form_gram(problem) and n > d and n * d * d > MIN_GRAM_QR_FLOPS


def _is_qr_applicable(problem: Problem) -> bool:
    return not problem.is_dual and is_qr_feasible(problem.shape.n_samples, problem.shape.n_features)


def _estimate_qr(problem: Problem) -> float:
    """Its overhead exceeds any saving in flops, so it counts as an addition to Cholesky."""
    other_work = _estimate_cholesky(problem) if _can_form_gram(problem) else _estimate_nnls(problem)
    return other_work + problem.costs.estimate_qr()


def _select_exact_gram(problem: Problem) -> GramSpec:
    return EXACT_GRAM


def _list_iterative_methods(
    solver: str, solver_class: type[ConjugateGradientSolver]
) -> list[Method]:
    def describe_hashed(robustness: Robustness, dtype: type) -> Method:
        return Method(
            solver,
            robustness,
            partial(_is_hashed_applicable, dtype),
            partial(_estimate_hashed, solver, dtype),
            partial(solver_class.solve, build_gram_preconditioner),
            partial(_select_hashed_gram, solver, dtype),
        )

    run_diagonal = partial(solver_class.solve, build_diagonal_preconditioner)
    run_low_rank = partial(solver_class.solve, build_low_rank_preconditioner)
    return [
        Method(solver, Robustness.DIAGONAL, _can_iterate, _estimate_diagonal, run_diagonal),
        Method(
            solver, Robustness.LOW_RANK, _is_low_rank_applicable, _estimate_low_rank, run_low_rank
        ),
        describe_hashed(Robustness.HASHED_FLOAT32, np.float32),
        describe_hashed(Robustness.HASHED_FLOAT64, np.float64),
    ]


_run_gram_cg = partial(ConjugateGradientSolver.solve, build_gram_preconditioner)
_run_cholesky = partial(solve_direct, factorize_by_cholesky)
_run_gram_qr = partial(solve_direct, factorize_by_gram_qr)
_run_qr = partial(solve_direct, factorize_by_qr)

# Of two methods of equal cost, the earlier row is tried first.
METHODS = [
    Method(
        "sgd", Robustness.SGD, _is_sgd_applicable, _estimate_diagonal, _run_sgd, _select_sgd_gram
    ),
    Method("sdca", Robustness.SDCA, _is_sdca_applicable, _estimate_diagonal, _run_sdca),
    *_list_iterative_methods("cg", ConjugateGradientSolver),
    *_list_iterative_methods("svrg", SVRGSolver),
    Method(
        "cg",
        Robustness.GRAM_FLOAT32,
        _is_float32_gram_applicable,
        _estimate_float32_gram,
        _run_gram_cg,
        _select_float32_gram,
    ),
    Method(
        "direct",
        Robustness.EIGEN,
        _is_eigen_applicable,
        _estimate_eigen,
        solve_by_spectrum,
        _select_exact_gram,
        shares_alphas=True,
    ),
    Method(
        "direct",
        Robustness.CHOLESKY,
        _is_cholesky_applicable,
        _estimate_cholesky,
        _run_cholesky,
        _select_exact_gram,
    ),
    Method(
        "direct",
        Robustness.GRAM_QR,
        _is_gram_qr_applicable,
        _estimate_cholesky,
        _run_gram_qr,
        _select_exact_gram,
    ),
    Method("direct", Robustness.QR, _is_qr_applicable, _estimate_qr, _run_qr),
]
