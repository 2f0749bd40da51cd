"""The arguments that every solver takes."""

from typing import NamedTuple

import numpy as np

from .config import SolverConfig
from .result import EpochLog, SolverResult
from .selection import SolverStep
from .systems import RidgeSystem


class Fallback(NamedTuple):
    """The next step of the plan, in epochs of this one."""

    cost: float = np.inf
    min_trial: float = np.inf  # before this step may be judged slower


class SolverTask(NamedTuple):
    """One step of a plan, on one system. Only "eigen" takes more than one alpha."""

    system: RidgeSystem
    step: SolverStep
    config: SolverConfig
    log: EpochLog
    start: SolverResult | None = None  # a warm start, or the result of the previous step
    fallback: Fallback = Fallback()
