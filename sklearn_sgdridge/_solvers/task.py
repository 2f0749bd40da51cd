"""The rows of the selection table, the steps of a plan, and the arguments of every solver."""

from collections.abc import Callable
from enum import IntEnum, auto
from typing import NamedTuple

import numpy as np

from .._data import GramSpec
from .config import SolverConfig
from .result import EpochLog, SolverResult
from .selection.problem import Problem
from .systems import RidgeSystem


class Robustness(IntEnum):
    """The order of fallbacks: a later member succeeds on more problems, and so can take over."""

    SGD = auto()  # it is inexact
    SDCA = auto()  # it has no preconditioner
    DIAGONAL = auto()  # it removes the columns' scales
    LOW_RANK = auto()  # it also removes the leading correlations
    HASHED_FLOAT32 = auto()  # it removes all correlations, up to sampling noise and rounding
    GRAM_FLOAT32 = auto()  # it has no sampling noise
    HASHED_FLOAT64 = auto()  # it resolves condition numbers that float32 cannot
    EIGEN = auto()  # it needs no iteration, but its accuracy depends on the columns' scales
    CHOLESKY = auto()  # its accuracy does not depend on them
    GRAM_QR = auto()  # it accepts exactly dependent columns
    QR = auto()  # it does not square the condition number


class Method(NamedTuple):
    """One row of the selection table."""

    solver: str  # the value of the `solver` parameter that it belongs to
    robustness: Robustness
    is_applicable: Callable[[Problem], bool]
    estimate_cost: Callable[[Problem], float]  # the time to set it up and finish with it
    run: Callable[["SolverTask"], SolverResult | None]  # None means that it could not be set up
    select_gram: Callable[[Problem], GramSpec | None] = lambda _: None  # the one that it forms
    shares_alphas: bool = False  # whether it solves for all alphas at once


class Step(NamedTuple):
    """A method as it applies to one problem."""

    method: Method
    cost: float
    gram_spec: GramSpec | None
    is_dual: bool


type Plan = list[Step]


class Fallback(NamedTuple):
    """The next step of the plan, in epochs of this one."""

    cost: float = np.inf
    min_trial: float = np.inf  # before this step may be judged slower


class SolverTask(NamedTuple):
    """One step of a plan, on a system with one alpha unless the method shares them."""

    system: RidgeSystem
    step: Step
    config: SolverConfig
    log: EpochLog
    start: SolverResult | None = None  # a warm start, or the result of the previous step
    fallback: Fallback = Fallback()
