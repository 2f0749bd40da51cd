"""The estimator's parameters as solvers see them."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._data import DesignMatrix, SufficientStatistics
from .._types import Array

# What tol="auto" means to the exact solvers.
DEFAULT_TOLERANCE = 1e-6


class RandomSource:
    """One random stream, created on first use, since seeding takes as long as a small fit."""

    def __init__(self, create_rng: Callable[[], np.random.RandomState]) -> None:
        self._create_rng = create_rng

    @classmethod
    def from_seed(cls, seed: int) -> "RandomSource":
        return cls(lambda: np.random.RandomState(seed))

    @cached_property
    def rng(self) -> np.random.RandomState:
        return self._create_rng()

    def draw_seed(self) -> int:
        return int(self.rng.randint(2**31 - 1))

    def draw_seeds(self, count: int) -> list[int]:
        return self.rng.randint(2**31 - 1, size=count).tolist()


class SolverConfig(NamedTuple):
    """Every parameter but alpha, with None for "auto". Copies share the random stream."""

    random: RandomSource
    solver: str = "auto"
    scale_alpha: bool = True
    penalty_factor: Array | None = None  # (n_features,)
    standardize: bool = False  # whether the variances have yet to multiply `penalty_factor`
    positive: bool = False
    tol: float = DEFAULT_TOLERANCE
    max_iter: int | None = None
    batch_size: int | None = None
    learning_rate: float | None = None
    n_iter_no_change: int = 3
    shuffle: bool = True
    verbose: int = 0
    # For "sgd". With `is_tol_auto`, it stops on the objective and ignores `tol`.
    is_tol_auto: bool = False
    learning_rate_schedule: str = "constant"
    power_t: float = 0.25
    average: int = 0  # the row count from which iterates are averaged; 0 for never
    early_stopping: bool = False
    validation: DesignMatrix | None = None  # centered
    n_threads: int = 1  # the thread count that the cost model assumes
    # Whether the result should estimate the Hessian even if no Gram matrix is formed.
    keep_curvature: bool = False
    # In a stream of SGD epochs: the number of rows so far, and their total weight.
    stream_size: tuple[float, float] | None = None
    # The control that selected `solver` under solver="auto"; empty if the user named the solver.
    solver_origin: str = ""

    def get_alpha_scale(self, total_weight: float) -> float:
        """Return the factor from the `alpha` parameter to the penalty in the objective."""
        return 1.0 if self.scale_alpha else total_weight

    def get_penalty_factor(self, statistics: SufficientStatistics) -> Array | None:
        """Return the factors (d,) in the objective on those rows. See `measure_columns`."""
        if not self.standardize:
            return self.penalty_factor
        variances = statistics.compute_variances()
        return variances if self.penalty_factor is None else variances * self.penalty_factor

    def with_variance_factors(self, statistics: SufficientStatistics) -> "SolverConfig":
        """Return the configuration in which `penalty_factor` alone does what `standardize` did."""
        if not self.standardize:
            return self
        return self._replace(penalty_factor=self.get_penalty_factor(statistics), standardize=False)

    def measure_columns(self, matrix: DesignMatrix) -> DesignMatrix:
        """Return a view of the centered `matrix` whose statistics serve `get_penalty_factor`."""
        return matrix.with_variances() if self.standardize else matrix
