"""What a solver returns, and the record of its epochs. Arrays have one row for each target."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np

from .._data import SufficientStatistics
from .._preconditioners import CurvatureEstimate
from .._types import Array

# A solver that rounding stops has converged if it is this close, whatever `tol` is: float64 leaves
# half of its digits in a badly conditioned least-squares problem.
STALLED_TOLERANCE = 1e-8
# "sgd" warns if it stops with the objective more than the fraction MAX_GAP above its minimum. A
# numeric rate has MAX_NUMERIC_RATE_GAP instead, since the noise of a well-chosen constant rate
# alone adds a few percent.
MAX_GAP, MAX_NUMERIC_RATE_GAP = 1e-2, 1e-1
PER_TARGET_FIELDS = "coef", "intercept", "dual_coef", "step_counts", "iterates"


class TerminationStatus(Enum):
    CONVERGED = auto()
    MAX_ITER = auto()
    CALLBACK = auto()
    STALLED = auto()  # rounding prevents progress
    SUBOPTIMAL = auto()  # "sgd" stopped with the objective a fraction `error` above its minimum
    RANK_AMBIGUOUS = auto()  # the result depends on which columns count as dependent
    PRECISION_LOST = auto()  # the statistics were summed for a larger penalty
    SLOW = auto()  # the next step of the plan would finish sooner
    NULL_SPACE = auto()  # the preconditioner hides part of the error


class EpochRecord(NamedTuple):
    """One entry of `history_`. The losses are averaged over the targets."""

    mse: float
    error: float  # for "sgd", the relative change of the coefficients
    batch_size: int
    objective: float = np.nan
    validation_mse: float = np.nan


@dataclass(slots=True)
class SolverResult:
    """The result for some targets. It is also the form in which a warm start is given."""

    coef: Array  # (k, d)
    solver: str = ""
    error: float = 0.0  # estimated, relative, for the worst target
    status: TerminationStatus = TerminationStatus.CONVERGED
    mse: float = 0.0  # on the training rows
    intercept: Array | None = None  # (k,); None means the optimal one for `coef`
    history: list[EpochRecord] = field(default_factory=list)
    # The state for a warm start, or for the next step of the plan.
    dual_coef: Array | None = None  # (k, n)
    step_counts: Array | None = None  # (k, 3), see `sgd_kernels.run_steps`
    iterates: Array | None = None  # (k, 2, d + 1), the same, once averaging has started
    plan_index: int = 0
    null_space_columns: Array | None = None
    # What the fit learned about the rows, restricted to `columns` if the others are empty.
    statistics: SufficientStatistics | None = None
    columns: Array | None = None
    curvature: CurvatureEstimate | None = None

    def select_targets(self, targets: Array) -> "SolverResult":
        arrays: dict[str, Any] = {name: getattr(self, name) for name in PER_TARGET_FIELDS}
        return replace(self, **{name: a[targets] for name, a in arrays.items() if a is not None})

    def has_converged(self, tol: float) -> bool:
        is_stalled = self.status is TerminationStatus.STALLED
        return self.error <= (max(tol, STALLED_TOLERANCE) if is_stalled else tol)


# Takes the epoch's index and record, and a function that returns the model so far. Returning True
# stops the fit.
type EpochCallback = Callable[[int, EpochRecord, Callable[[], SolverResult]], bool]


def convert_callback(
    callback: EpochCallback | None, convert: Callable[[SolverResult], SolverResult]
) -> EpochCallback | None:
    """Return a callback that shows `callback` each model after `convert`."""
    if callback is None:
        return None
    return lambda index, record, get_result: callback(index, record, lambda: convert(get_result()))


@dataclass(slots=True)
class EpochLog:
    """The epochs of one group of targets, across all steps of the plan."""

    callback: EpochCallback | None = None
    records: list[EpochRecord] = field(default_factory=list)
    is_stopped: bool = False

    def append(self, record: EpochRecord, get_result: Callable[[], SolverResult]) -> None:
        self.records.append(record)
        if self.callback is not None and not self.is_stopped:
            self.is_stopped = bool(self.callback(len(self.records) - 1, record, get_result))

    def allows_epoch(self, max_iter: int) -> bool:
        return not self.is_stopped and len(self.records) < max_iter


def merge_results(parts: Sequence[tuple[Array, SolverResult]], n_targets: int) -> SolverResult:
    """Merge (targets, result) pairs. Targets in none of them get zeros."""
    if len(parts) == 1 and len(parts[0][0]) == n_targets:
        return parts[0][1]

    def merge_attribute(name: str) -> Any:
        values = [getattr(result, name) for _, result in parts]
        if any(value is None for value in values):
            return None
        merged = np.zeros((n_targets, *values[0].shape[1:]), values[0].dtype)
        for (targets, _), value in zip(parts, values, strict=True):
            merged[targets] = value
        return merged

    def rank_result(result: SolverResult) -> tuple[bool, bool, float]:
        is_stopped = result.status is TerminationStatus.CALLBACK
        return is_stopped, not result.has_converged(0), result.error

    return replace(
        max((result for _, result in parts), key=rank_result),
        **{name: merge_attribute(name) for name in PER_TARGET_FIELDS},
        error=max(result.error for _, result in parts),
        history=_merge_histories([(len(t), r.history) for t, r in parts if r.history]),
    )


def _merge_histories(runs: list[tuple[int, list[EpochRecord]]]) -> list[EpochRecord]:
    """Merge (n_targets, history) pairs by epoch. A run that ended early keeps its last record."""
    if not runs:
        return []
    epochs = np.arange(max(len(history) for _, history in runs))
    padded = np.array(
        [np.array(history)[np.minimum(epochs, len(history) - 1)] for _, history in runs]
    )
    means = np.average(padded, axis=0, weights=[count for count, _ in runs]).tolist()
    return [
        EpochRecord(*mean)._replace(error=error, batch_size=int(batch_size))
        for mean, (_, error, batch_size, *_) in zip(means, padded.max(axis=0).tolist(), strict=True)
    ]
