"""The warning for a result that did not reach `tol`."""

import os
import warnings
from pathlib import Path

from sklearn.exceptions import ConvergenceWarning

from .._solvers import MAX_GAP, MAX_NUMERIC_RATE_GAP, SolverConfig, SolverResult, TerminationStatus

PACKAGE_DIRECTORY = f"{Path(__file__).parent.parent}{os.sep}"
CAUSES = {
    TerminationStatus.STALLED: (
        "The error is limited by float64 precision. Increase alpha, or drop nearly dependent "
        "columns."
    ),
    TerminationStatus.RANK_AMBIGUOUS: (
        "Some columns are numerically dependent, so float64 cannot determine their coefficients. "
        "Increase alpha, drop such columns, or center a column before taking its powers."
    ),
    TerminationStatus.PRECISION_LOST: (
        "The earlier rows were summed with less precision than their nearly dependent columns "
        "need at this penalty. Increase alpha, or pass the rows again to a new model with "
        "keep_statistics=True."
    ),
}


def warn_at_caller(message: str, category: type[Warning] = ConvergenceWarning) -> None:
    """Warn, and attribute the warning to the first frame outside this package."""
    warnings.warn(message, category, skip_file_prefixes=(PACKAGE_DIRECTORY,))


def warn_unless_converged(result: SolverResult, config: SolverConfig) -> None:
    if result.has_converged(config.tol) or result.status is TerminationStatus.CALLBACK:
        return
    n_epochs = len(result.history)
    epochs = "1 epoch" if n_epochs == 1 else f"{n_epochs} epochs"
    alternative = _describe_alternative(config)
    if result.status is TerminationStatus.SUBOPTIMAL:
        if config.learning_rate is None:
            max_gap, advice = MAX_GAP, "Increase alpha or n_iter_no_change, or lower a numeric tol."
        else:
            max_gap = MAX_NUMERIC_RATE_GAP
            advice = (
                f"learning_rate={config.learning_rate:g} is too high or too low for these columns. "
                "Change it, scale the columns, or increase n_iter_no_change."
            )
        return warn_at_caller(
            f'The "sgd" solver did not reach the optimum: it stopped after {epochs} with the '
            f"objective more than {max_gap:.0%} above its minimum. {advice}{alternative}"
        )
    tol = f"{config.tol:g}"
    if result.solver == "sgd" and config.is_tol_auto:
        loss = "validation error" if config.early_stopping else "objective"
        tol, problem = '"auto"', f"the {loss} was still falling"
        advice = f"Increase max_iter.{alternative}"
    elif result.solver == "sgd":
        problem = f"the coefficients still changed by {result.error:.1e} in an epoch"
        advice = f"Increase max_iter or tol.{alternative}"
    else:
        problem = f"the estimated relative error is {min(result.error, 1):.1e}"
        advice = CAUSES.get(result.status, f"Increase max_iter, tol or alpha.{alternative}")
    warn_at_caller(
        f'The "{result.solver}" solver did not reach tol={tol}: after {epochs} {problem}. {advice}'
    )


def _describe_alternative(config: SolverConfig) -> str:
    """Return a sentence on how to get the default solver, unless that one ran."""
    if config.solver_origin:
        return (
            f" {config.solver_origin} selected this solver: leave it at its default for the exact "
            "answer."
        )
    if config.solver == "auto":
        return ""
    if config.solver == "sgd" and _has_selecting_control(config):
        return (
            ' For the exact answer, use solver="auto" and leave the SGD controls at their defaults.'
        )
    return ' For the exact answer, use solver="auto".'


def _has_selecting_control(config: SolverConfig) -> bool:
    """Return whether solver="auto" would still select "sgd"."""
    return config.learning_rate is not None or config.early_stopping or config.average > 0
