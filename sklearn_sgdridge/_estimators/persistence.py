"""The saved format's version, and the migration from earlier ones."""

from inspect import signature
from typing import Any

import numpy as np

from .._data import complete_factor
from .._streaming import ColumnSums, GramStream, statistics_from_dict

# Increase this when the saved attributes change, and migrate the previous format below.
FORMAT_VERSION = 3
# The diagonal of an exact Gram matrix equals the sums of squares to rounding. That of a sketched
# or float32 one differs by 1e-8 or more.
EXACT_DIAGONAL_TOLERANCE = 1e-11


def migrate_state(estimator_class: type, saved: dict[str, Any]) -> dict[str, Any]:
    """Return a saved state in the current format, without its version."""
    state = dict(saved)
    version = state.pop("_format_version")
    if version > FORMAT_VERSION:
        raise ValueError(
            f"This model was saved in format {version}, by a newer sklearn_sgdridge; this one "
            f"reads formats up to {FORMAT_VERSION}. Upgrade sklearn_sgdridge to load it."
        )
    # Format 3 adds only entries that a wide stream may lack.
    return _migrate_format_1(estimator_class, state) if version == 1 else state


def _migrate_format_1(estimator_class: type, state: dict[str, Any]) -> dict[str, Any]:
    for name, parameter in signature(estimator_class).parameters.items():
        state.setdefault(name, parameter.default)
    if "alphas_" in state:
        state["cv_scheme_"] = "explicit"
    state.pop("_rung", None)  # an index into a list of preconditioners that has changed
    if summary := state.pop("_summary", None):
        state["_stream"] = _migrate_summary(summary, len(np.atleast_2d(state["coef_"])))
    return state


def _migrate_summary(summary: dict[str, Any], n_targets: int) -> dict[str, Any]:
    """Return the saved form of a stream that keeps everything that the summary stored."""
    names = {"count": "n_samples", "weight": "total_weight", "squares": "sum_squares"}
    names |= {"offset": "mean_offset", "cross": "cross_products"}
    renamed = {names.get(name, name): value for name, value in summary.items()}
    statistics = statistics_from_dict(renamed | {"n_targets": n_targets})
    d = statistics.n_features
    if statistics.factor is not None:
        R, rotated_targets = np.split(statistics.factor, [d], axis=1)
        factor = complete_factor(statistics, R, rotated_targets)
        statistics = statistics._replace(
            factor=factor, cross_products=rotated_targets.T @ R, is_exact=True
        )
    elif statistics.gram is not None:
        squares = statistics.sum_squares[:d]
        is_exact = np.allclose(statistics.gram.diagonal(), squares, EXACT_DIAGONAL_TOLERANCE, 0)
        statistics = statistics._replace(is_exact=is_exact or "floor" in summary)
    else:
        return ColumnSums(summary["centred"], statistics, seed=summary.get("seed")).to_dict()
    return GramStream(summary["centred"], statistics).to_dict()
