"""The display of a search's scores and coefficients against alpha."""

from typing import Any, Self

import numpy as np

from .._estimators import SGDRidgeClassifierCV, SGDRidgeCV, get_feature_names
from .axes import add_legend, get_fitted_model, get_two_axes, merge_line_style

LINE_STYLES = ("-", "--", "-.", ":")


class AlphaPathDisplay:
    """The cross-validated score and the coefficients of an :class:`SGDRidgeCV`, against alpha.

    It is best made by :meth:`from_estimator`. All parameters are stored as attributes.

    Parameters
    ----------
    alphas : array-like of shape (n_alphas,)
        The alphas, in any order.
    fold_scores : array-like of shape (n_folds, n_alphas) or (n_folds, n_alphas, n_targets)
        Drawn as their mean, in a band of one standard deviation if there are several folds.
    coef_path : array-like of shape (n_alphas, n_features) or (n_alphas, n_targets, n_features)
        The coefficients for each alpha.
    best_alpha : float or array-like of shape (n_targets,), default=None
        Marked by a vertical line.
    feature_names : array-like of shape (n_features,), default=None
        The coefficients' labels. None means "x0", "x1" and so on.
    feature_std : array-like of shape (n_features,), default=None
        The features' standard deviations. A coefficient at `best_alpha` times this is its effect
        on the predictions, by which the coefficients are ranked. None means all ones.
    score_name : str, default="Score"
        What the scores measure.
    name : str, default=None
        The model's label in the legend.

    Attributes
    ----------
    figure_ : matplotlib Figure
        The figure.
    ax_ : ndarray of two matplotlib Axes
        The score's and the coefficients'. Pass them as `ax` to overlay another model, which
        then gets the next line style.
    lines_ : list of matplotlib Line2D
        The mean score; one for each target with `alpha_per_target`.
    coef_lines_ : list of matplotlib Line2D
        The coefficients, in descending order of their effect on the predictions.

    See Also
    --------
    ConvergenceDisplay : The loss and estimated error of an :class:`SGDRidge` by epoch.
    """

    def __init__(
        self,
        *,
        alphas: Any,
        fold_scores: Any,
        coef_path: Any,
        best_alpha: Any = None,
        feature_names: Any = None,
        feature_std: Any = None,
        score_name: str = "Score",
        name: str | None = None,
    ) -> None:
        self.alphas, self.fold_scores, self.coef_path = alphas, fold_scores, coef_path
        self.best_alpha, self.feature_names = best_alpha, feature_names
        self.feature_std, self.score_name, self.name = feature_std, score_name, name

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        *,
        ax: Any = None,
        name: str | None = None,
        max_coefs: int = 10,
        **kwargs: Any,
    ) -> Self:
        """Plot the search of a fitted model.

        Parameters
        ----------
        estimator : SGDRidgeCV, SGDRidgeClassifierCV or Pipeline
            A fitted model, or a Pipeline that ends in one.
        ax : sequence of two matplotlib Axes, default=None
            Where to draw the score and the coefficients. None makes a new figure.
        name : str, default=None
            The label in the legend.
        max_coefs : int, default=10
            How many coefficients to draw: those with the largest effect on the predictions.
        **kwargs : dict
            Passed to matplotlib's ``plot``.

        Returns
        -------
        AlphaPathDisplay
            The display, which holds the values and the artists.
        """
        model = get_fitted_model(estimator, (SGDRidgeCV, SGDRidgeClassifierCV), cls)
        scoring = model.scoring or ("R²" if isinstance(model, SGDRidgeCV) else "Score")
        return cls(
            alphas=model.alphas_,
            fold_scores=model.fold_scores_,
            coef_path=model.coef_path_,
            best_alpha=model.alpha_,
            feature_names=get_feature_names(estimator),
            feature_std=getattr(model, "feature_std_", None),  # absent in format 1
            score_name=scoring if isinstance(scoring, str) else "Score",
            name=name,
        ).plot(ax, max_coefs=max_coefs, **kwargs)

    def plot(
        self, ax: Any = None, *, name: str | None = None, max_coefs: int = 10, **kwargs: Any
    ) -> Self:
        """Draw the stored values.

        Parameters
        ----------
        ax : sequence of two matplotlib Axes, default=None
            Where to draw the score and the coefficients. None makes a new figure.
        name : str, default=None
            The label in the legend. None means the stored `name`.
        max_coefs : int, default=10
            How many coefficients to draw: those with the largest effect on the predictions.
        **kwargs : dict
            Passed to matplotlib's ``plot``.

        Returns
        -------
        self
            The display.
        """
        self.figure_, self.ax_ = get_two_axes(ax, self)
        left, right = self.ax_
        order = np.argsort(self.alphas)
        alphas = np.asarray(self.alphas)[order]
        used = {line.get_linestyle() for line in left.lines}
        unused = next((dashes for dashes in LINE_STYLES if dashes not in used), "-")
        style = merge_line_style(kwargs, len(alphas), linestyle=unused)
        scores = np.atleast_3d(self.fold_scores)[:, order]
        self._plot_scores(left, alphas, scores, self.name if name is None else name, style)
        coefs = np.asarray(self.coef_path)[order]
        self._plot_coefs(right, alphas, coefs, max_coefs, style)
        left.set(xlabel="alpha", ylabel=f"{self.score_name} on held-out rows")
        right.set(xlabel="alpha", ylabel="Coefficient")
        for axes in self.ax_:
            drawn = np.concatenate([line.get_xdata() for line in axes.lines] or [alphas])
            if drawn.min() > 0:
                axes.set_xscale("log")
            else:
                axes.set_xscale("symlog", linthresh=drawn.min(where=drawn > 0, initial=1))
            axes.autoscale_view()
        add_legend(left)
        add_legend(right, loc="upper left", bbox_to_anchor=(1, 1))  # the lines leave no room inside
        return self

    def _plot_scores(
        self, axes: Any, alphas: Any, scores: Any, name: str | None, style: dict[str, Any]
    ) -> None:
        self.lines_ = []
        chosen = np.broadcast_to(self.best_alpha, scores.shape[2])
        for target, (folds, best) in enumerate(zip(scores.T, chosen, strict=True)):
            mean, spread = folds.mean(axis=1), folds.std(axis=1)
            words = [name, f"y{target}" if len(chosen) > 1 else None]
            words += [] if best is None else [f"best alpha {best:.3g}"]
            label = ", ".join(filter(None, words))
            (line,) = axes.plot(alphas, mean, **{"label": label} | style)
            color, dashes = line.get_color(), line.get_linestyle()
            axes.fill_between(alphas, mean - spread, mean + spread, color=color, alpha=0.15, lw=0)
            for each in self.ax_ if best is not None else ():
                each.axvline(best, color="gray", linestyle=dashes, linewidth=0.8)
            self.lines_.append(line)

    def _plot_coefs(
        self, axes: Any, alphas: Any, coefs: Any, max_coefs: int, style: dict[str, Any]
    ) -> None:
        self.coef_lines_ = []
        # A feature keeps its color, and its one entry in the legend, from model to model.
        colors = {line.get_label(): line.get_color() for line in axes.lines}
        style = style | {"label": None, "marker": "." if len(alphas) == 1 else ""}
        flat = coefs.reshape(len(alphas), -1)
        for index in np.argsort(-self._compute_effects(alphas, coefs), kind="stable")[:max_coefs]:
            target, column = divmod(index, coefs.shape[-1])
            label = f"x{column}" if self.feature_names is None else str(self.feature_names[column])
            if coefs.ndim == 3:
                label += f" for y{target}"
            line_properties = {"color": colors[label]} if label in colors else {"label": label}
            self.coef_lines_ += axes.plot(alphas, flat[:, index], **style | line_properties)

    def _compute_effects(self, alphas: Any, coefs: Any) -> Any:
        """Return the standard deviation of each term of the prediction, at the best alpha."""
        sizes = np.abs(coefs.reshape(len(alphas), -1, coefs.shape[-1]))
        if self.best_alpha is None:
            sizes = sizes.max(axis=0)
        else:
            nearest = np.abs(alphas[:, None] - np.ravel(self.best_alpha)).argmin(axis=0)
            sizes = sizes[nearest, np.arange(sizes.shape[1])]
        return np.ravel(sizes * (1.0 if self.feature_std is None else np.asarray(self.feature_std)))
