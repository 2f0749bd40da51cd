"""Everything that the choice of a method depends on."""

from dataclasses import replace
from math import ceil
from typing import NamedTuple, Self

from ..._data import MatrixShape
from ..config import SolverConfig
from .condition_estimate import ConditionEstimate
from .cost_model import NONNEGATIVE_EPOCH_RATIO, CostModel, is_gram_feasible

# On a cluster each pass costs a round of scheduling, so one pass wins up to this width.
MAX_SINGLE_PASS_FEATURES = 2048


class PlanRequest(NamedTuple):
    shape: MatrixShape
    solver: str = "auto"
    positive: bool = False
    has_unpenalized_columns: bool = False
    has_learning_rate: bool = False
    n_threads: int = 1
    n_alphas: int = 1  # the distinct ones
    condition: ConditionEstimate | None = None  # of the dual system if the data is wide
    # For wide data, from the first pass.
    has_dominant_columns: bool = False  # that the dual form cannot eliminate
    is_sdca_suitable: bool = False

    @classmethod
    def from_config(cls, shape: MatrixShape, config: SolverConfig, n_alphas: int = 1) -> Self:
        return cls(
            shape,
            config.solver,
            config.positive,
            config.penalty_factor is not None and not config.penalty_factor.all(),
            config.learning_rate is not None,
            config.n_threads,
            n_alphas,
        )

    @property
    def has_dual_form(self) -> bool:
        is_wide = self.shape.n_samples < self.shape.n_features
        return (
            is_wide and self.shape.is_local and not (self.has_unpenalized_columns or self.positive)
        )

    @property
    def is_single_pass(self) -> bool:
        """Whether distributed rows get "direct" whatever their number, which may be unknown."""
        is_narrow = self.shape.n_features <= MAX_SINGLE_PASS_FEATURES
        return is_narrow and not self.shape.is_local and self.solver in ("auto", "direct")


class Problem:
    """The primal or the dual system of a request, with its cost models."""

    def __init__(self, request: PlanRequest, is_dual: bool) -> None:
        shape = request.shape
        self.request, self.shape, self.is_dual = request, shape, is_dual
        self.costs = CostModel(shape, is_dual, request.n_threads)
        self.has_gram = is_gram_feasible(self.costs.n, self.costs.d)
        # An iterative method solves for each alpha on its own, and with `positive` for each target.
        group_shape = replace(shape, n_targets=ceil(shape.n_targets / request.n_alphas))
        self.group_costs = CostModel(group_shape, is_dual, request.n_threads)
        self.n_solves = request.n_alphas
        if request.positive:
            self.n_solves *= NONNEGATIVE_EPOCH_RATIO * shape.n_targets
        is_described = is_dual or shape.n_samples >= shape.n_features
        self.condition = request.condition if is_described else None
