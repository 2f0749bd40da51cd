"""The warning for a result that did not reach `tol`."""

import os
import warnings
from pathlib import Path

from sklearn.exceptions import ConvergenceWarning

from .._solvers import SolverConfig, SolverResult, TerminationStatus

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
        "The earlier rows were summed with the precision that a larger penalty needed, and their "
        "columns are nearly dependent. Increase alpha, or pass the rows again to a new model."
    ),
}


def warn_at_caller(message: str, category: type[Warning] = ConvergenceWarning) -> None:
    """Warn, and attribute the warning to the first frame outside this package."""
    warnings.warn(message, category, skip_file_prefixes=(PACKAGE_DIRECTORY,))


def warn_unless_converged(result: SolverResult, config: SolverConfig) -> None:
    if result.has_converged(config.tol) or result.status is TerminationStatus.CALLBACK:
        return
    n_epochs = len(result.history)
    epochs = f"{n_epochs} epoch{'s' * (n_epochs != 1)}"
    if result.status is TerminationStatus.SUBOPTIMAL:
        return warn_at_caller(
            f'The "sgd" solver did not reach the optimum: it stopped after {epochs} with the '
            f"objective more than 1% above its minimum. Increase alpha or n_iter_no_change, lower "
            'a numeric tol, or use solver="auto" for the exact answer.'
        )
    tol = f"{config.tol:g}"
    if result.solver == "sgd" and config.is_tol_auto:
        loss = "validation error" if config.early_stopping else "objective"
        tol, problem = '"auto"', f"the {loss} was still falling"
        advice = 'Increase max_iter, or use solver="auto" for the exact answer.'
    elif result.solver == "sgd":
        problem = f"the coefficients still changed by {result.error:.1e} in an epoch"
        advice = 'Increase max_iter or tol, or use solver="auto" for the exact answer.'
    else:
        problem = f"the estimated relative error is {min(result.error, 1):.1e}"
        alternative = "" if config.solver == "auto" else ', or use solver="auto"'
        advice = CAUSES.get(result.status, f"Increase max_iter, tol or alpha{alternative}.")
    warn_at_caller(
        f'The "{result.solver}" solver did not reach tol={tol}: after {epochs} {problem}. {advice}'
    )
