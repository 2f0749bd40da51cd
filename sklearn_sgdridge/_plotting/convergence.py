"""The display of a model's `history_`."""

from inspect import signature
from textwrap import fill
from typing import Any, Self

import numpy as np

from .._estimators import SGDRidge, SGDRidgeClassifier
from .._solvers import DEFAULT_TOLERANCE
from .._types import EPS
from .axes import add_legend, get_fitted_model, get_two_axes, merge_line_style

ERROR_NAME, CHANGE_NAME = "Estimated relative error", "Relative change of coef_ per epoch"
# They do not describe the run, or `solver_` describes it better.
UNLABELED_PARAMETERS = "solver", "random_state", "verbose", "keep_statistics"
# In characters; a longer line would not fit half of the default figure.
MAX_LABEL_WIDTH = 48


class ConvergenceDisplay:
    """The losses of an :class:`SGDRidge` by epoch, or by rows seen in a stream, on log axes.

    Beside them is the estimated error or, for "sgd", the change of the coefficients.
    It is best made by :meth:`from_estimator`. All parameters are stored as attributes.

    Parameters
    ----------
    mse : array-like of shape (n_epochs,)
        The training error after each epoch.
    error : array-like of shape (n_epochs,)
        The value that is compared with a numeric `tol`.
    validation_mse : array-like of shape (n_epochs,), default=None
        The error on rows that the model had not learned, drawn as a dashed line.
    n_samples_seen : array-like of shape (n_epochs,), default=None
        For a stream, the horizontal axis in place of the epochs.
    error_name : str, default="Estimated relative error"
        What `error` measures.
    tol : float, default=None
        Drawn as a dotted line, if above zero.
    name : str, default=None
        The model's label in the legend.

    Attributes
    ----------
    figure_ : matplotlib Figure
        The figure.
    ax_ : ndarray of two matplotlib Axes
        The loss's and the error's. Pass them as `ax` to overlay another model.
    lines_ : list of two matplotlib Line2D
        The loss and the error.
    validation_line_ : matplotlib Line2D or None
        The validation error.

    See Also
    --------
    AlphaPathDisplay : The scores and coefficients of an :class:`SGDRidgeCV` against alpha.
    """

    def __init__(
        self,
        *,
        mse: Any,
        error: Any,
        validation_mse: Any = None,
        n_samples_seen: Any = None,
        error_name: str = ERROR_NAME,
        tol: float | None = None,
        name: str | None = None,
    ) -> None:
        self.mse, self.error, self.validation_mse = mse, error, validation_mse
        self.n_samples_seen, self.error_name = n_samples_seen, error_name
        self.tol, self.name = tol, name

    @classmethod
    def from_estimator(
        cls, estimator: Any, *, ax: Any = None, name: str | None = None, **kwargs: Any
    ) -> Self:
        """Plot the `history_` of a fitted model.

        Parameters
        ----------
        estimator : SGDRidge, SGDRidgeClassifier or Pipeline
            A fitted model, or a Pipeline that ends in one.
        ax : sequence of two matplotlib Axes, default=None
            Where to draw the loss and the error. None makes a new figure.
        name : str, default=None
            The label in the legend. None means the solver and the non-default parameters.
        **kwargs : dict
            Passed to matplotlib's ``plot``.

        Returns
        -------
        ConvergenceDisplay
            The display, which holds the values and the artists.
        """
        model = get_fitted_model(estimator, (SGDRidge, SGDRidgeClassifier), cls)
        history, is_sgd, tol = model.history_, model.solver_ == "sgd", model.tol
        if tol == "auto":
            tol = None if is_sgd else DEFAULT_TOLERANCE
        return cls(
            mse=history["mse"],
            error=history["error"],
            validation_mse=history.get("validation_mse"),
            n_samples_seen=history.get("n_samples_seen"),
            error_name=CHANGE_NAME if is_sgd else ERROR_NAME,
            tol=tol,
            name=_describe_run(model) if name is None else name,
        ).plot(ax, **kwargs)

    def plot(self, ax: Any = None, *, name: str | None = None, **kwargs: Any) -> Self:
        """Draw the stored values.

        Parameters
        ----------
        ax : sequence of two matplotlib Axes, default=None
            Where to draw the loss and the error. None makes a new figure.
        name : str, default=None
            The label in the legend. None means the stored `name`.
        **kwargs : dict
            Passed to matplotlib's ``plot``.

        Returns
        -------
        self
            The display.
        """
        self.figure_, self.ax_ = get_two_axes(ax, self)
        left, right = self.ax_
        is_stream = self.n_samples_seen is not None
        x = self.n_samples_seen if is_stream else np.arange(1, len(self.mse) + 1)
        label = _make_label_unique(self.name if name is None else name, left)
        style = merge_line_style(kwargs, len(x), label=label)
        (loss,) = left.plot(x, self.mse, **style)
        style["color"] = loss.get_color()
        # A logarithmic axis cannot show an error of exactly zero.
        (error,) = right.plot(x, np.maximum(self.error, EPS), **style)
        self.lines_, self.validation_line_ = [loss, error], None
        if self.validation_mse is not None:
            label = "before learning each chunk" if is_stream else "validation"
            style |= {"linestyle": "--", "label": label}
            errors = np.asarray(self.validation_mse, float)
            is_scored = ~np.isnan(errors)
            (self.validation_line_,) = left.plot(
                np.asarray(x)[is_scored], errors[is_scored], **style
            )
        label = f"tol = {self.tol:g}" if self.tol else None
        if label and label not in right.get_legend_handles_labels()[1]:
            right.axhline(self.tol, color="gray", linestyle=":", label=label)
        left.set_ylabel("Loss (MSE)")
        # Overlaid runs may measure different things.
        is_mixed = right.get_ylabel() not in ("", self.error_name)
        right.set_ylabel(f"{ERROR_NAME}\n(sgd: change per epoch)" if is_mixed else self.error_name)
        for axes in self.ax_:
            axes.set_xlabel("Rows seen" if is_stream else "Epochs run")
            if any(np.any(np.asarray(line.get_ydata()) > 0) for line in axes.lines):
                axes.set_yscale("log")
            axes.locator_params(axis="x", integer=True, min_n_ticks=1, nbins=6)
            add_legend(axes)
        return self


def _describe_run(model: Any) -> str:
    """Return the solver that ran, and each scalar parameter that differs from its default."""
    words = [model.solver_]
    for name, parameter in signature(type(model)).parameters.items():
        value = getattr(model, name)
        if name not in UNLABELED_PARAMETERS and np.isscalar(value) and value != parameter.default:
            words.append(f"{name}={value:g}" if isinstance(value, float) else f"{name}={value!s}")
    return fill(", ".join(words), MAX_LABEL_WIDTH)


def _make_label_unique(label: str | None, axes: Any) -> str | None:
    """Number a label that the axes already have, as for two seeds of one model."""
    used, unique, number = axes.get_legend_handles_labels()[1], label, 1
    while unique in used:
        number += 1
        unique = f"{label} ({number})"
    return unique
