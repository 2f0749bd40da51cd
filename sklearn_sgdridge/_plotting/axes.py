"""What the displays share. matplotlib is imported only when one is drawn."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._estimators import get_final_estimator, get_host_model

# Beyond this many points, markers would hide the line.
MAX_MARKERS = 40


def get_fitted_model(estimator: Any, kinds: tuple[type, type], display: type) -> Any:
    estimator = get_host_model(get_final_estimator(estimator))
    if not isinstance(estimator, kinds):
        raise TypeError(
            f"{display.__name__} needs an {kinds[0].__name__}, an {kinds[1].__name__}, or a "
            f"Pipeline that ends in one. Got {type(estimator).__name__} instead."
        )
    check_is_fitted(estimator)
    return estimator


def get_two_axes(ax: Any, display: Any) -> tuple[Any, Any]:
    name = type(display).__name__
    try:
        import matplotlib.pyplot as plt
    except ImportError as error:
        message = f"{name} needs matplotlib. Install it with `pip install matplotlib`."
        raise ImportError(message) from error
    if ax is None:
        return plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
    axes = np.ravel(ax)
    if len(axes) != 2:
        raise ValueError(f"{name} draws on two axes, but ax has {len(axes)}.")
    return axes[0].figure, axes


def merge_line_style(given: dict[str, Any], n_points: int, **defaults: Any) -> dict[str, Any]:
    """The user's line properties over ours, even if given by their short names."""
    from matplotlib.cbook import normalize_kwargs
    from matplotlib.lines import Line2D

    marker = "." if n_points <= MAX_MARKERS else ""
    return {"marker": marker} | defaults | normalize_kwargs(given, Line2D)


def add_legend(axes: Any, **options: Any) -> None:
    if axes.get_legend_handles_labels()[0]:
        axes.legend(fontsize="small", **options)
