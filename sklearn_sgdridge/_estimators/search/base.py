"""What the estimators that choose alpha share: parameters, metadata routing and attributes."""

from collections.abc import Callable
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.metrics import check_scoring
from sklearn.model_selection import GroupKFold
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing

from ..._data import DesignMatrix, to_host
from ..._model_selection import (
    MAX_LEAVE_ONE_OUT_SIZE,
    Scorer,
    ScoringOptions,
    SearchOptions,
    SearchResult,
    find_improving_edges,
    search_alphas,
    supports_leave_one_out,
)
from ..._runtime import ThreadPoolContext
from ..._solvers import RandomSource, SolverConfig, SolverResult
from ..._types import Array
from ..._validation import (
    build_fold_balancer,
    compute_if_dask,
    is_dask,
    validate_matrix,
    validate_sample_weight,
)
from ..convergence_warning import warn_at_caller, warn_unless_converged
from ..linear_model import LinearModel
from ..parameters import (
    COUNT,
    build_solver_config,
    raise_invalid_parameter,
    validate_nonnegative_array,
    validate_parameter,
)
from ..training_data import TrainingData
from .cv_scheme import LEAVE_ONE_OUT, Scheme, allows_formula, build_folds, is_balanced
from .scorer import MissingModelError, UserScorer

OPTIONAL_ATTRIBUTES = {
    "coef_path_": "By default it is kept only where it is small, and saved only where it cannot "
    "reveal training rows. Set store_coef_path=True",
    "cv_results_": "Set store_cv_results=True",
    "temperature_": "Only a classifier of two or more classes has it. Pass one label for each row",
}


class BaseRidgeCV(LinearModel):
    """A subclass's `fit` codes the targets, calls `_search`, and commits the attributes.

    It also defines `_create_fold_model(alpha)`, an unfitted estimator for a scorer, and
    `_create_out_of_fold_model(alpha, decision_values, features)`, an `OutOfFoldModel`.
    """

    alphas: Any
    cv: Any
    scoring: Any
    random_state: Any
    store_coef_path: bool | str

    def __getattr__(self, name: str) -> Any:
        message = f"{type(self).__name__!r} object has no attribute {name!r}"
        if name in OPTIONAL_ATTRIBUTES:
            message += f". {OPTIONAL_ATTRIBUTES[name]}, and call fit."
        raise AttributeError(message)

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if state.pop("_path_reveals_rows", False) and self.store_coef_path == "auto":
            state.pop("coef_path_", None)
        return state

    def get_metadata_routing(self) -> MetadataRouter:
        """Describe how `fit` passes metadata on to the splitter and the scorer.

        Returns
        -------
        MetadataRouter
            The routing information.
        """
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        to_split = MethodMapping().add(caller="fit", callee="split")
        splitter = GroupKFold() if self.cv is None else self.cv  # the default uses any groups
        if hasattr(splitter, "split"):  # inspecting an iterable of splits could consume it
            router.add(splitter=splitter, method_mapping=to_split)
        if self.scoring is not None:
            to_score = MethodMapping().add(caller="fit", callee="score")
            router.add(scorer=check_scoring(self, self.scoring), method_mapping=to_score)
        return router

    def _search(
        self, data: TrainingData, inputs: tuple[Any, Any, Any], params: dict[str, Any]
    ) -> dict[str, Any]:
        """Return the fitted attributes.

        `inputs` holds X, y and sample_weight for the splitter and the scorer, and `params` the
        other arguments of `fit`.
        """
        config, matrix = build_solver_config(self, data.features, inputs[0]), data.matrix
        if self.cv is None and self.random_state is None:  # rounding must not change the choice
            config = config._replace(random=RandomSource.from_seed(0))
        alphas, per_target = self._validate_alphas(), self._is_per_target(data)
        keep_predictions = validate_parameter(self, "store_cv_results")
        keep_path = validate_parameter(self, "store_coef_path")
        keep_path = None if keep_path == "auto" else keep_path
        X, y, sample_weight = inputs
        split_params, score_params = self._route_metadata(sample_weight, params)
        metric = self._get_metric_name(sample_weight, score_params)
        matrix, has_formula = self._prepare_matrix(matrix, config, split_params.get("groups"))
        calibrate = self._has_probabilities(data)
        if metric is None or keep_predictions or calibrate:
            matrix = matrix.with_row_offsets()
        shape = matrix.shape
        if not has_formula or metric is None:
            X = _prepare_table(X, shape.n_samples)
        reweight = None
        if is_balanced(self):
            reweight = build_fold_balancer(compute_if_dask(y, "y"), sample_weight)

        def get_attributes(result: SolverResult, is_one_target: bool = False) -> dict[str, Any]:
            y_ndim = 1 if is_one_target else data.y_ndim
            return data.features | self._get_linear_attributes(result, data.dtype, y_ndim)

        scorer: str | Scorer
        if metric is None:
            targets = self._validate_scoring_targets(y, shape.n_samples)
            params = _validate_weight_params(score_params, sample_weight, shape.n_samples)
            scorer = UserScorer(self, X, targets, params, per_target, data.features, get_attributes)
        else:
            scorer = metric

        def run_search(scheme: Scheme) -> SearchResult:
            scoring = ScoringOptions(scorer, scheme.is_pooled, per_target)
            options = SearchOptions(
                alphas, scheme.splits, scoring, keep_predictions, keep_path, reweight, calibrate
            )
            n_values = shape.n_entries + shape.n_samples * shape.n_targets
            with ThreadPoolContext(n_values if shape.is_local else np.inf):
                return search_alphas(matrix, config, options)

        create_folds = partial(build_folds, self, X, y, split_params)
        scheme = Scheme(LEAVE_ONE_OUT) if has_formula else create_folds()
        result, scheme = self._run_with_model_fallback(run_search, scheme, create_folds)
        if config.verbose:
            print(f'solver "{result.model.solver}"', flush=True)
        attributes = get_attributes(result.model)
        attributes |= _get_search_attributes(result, attributes["coef_"].dtype, data.y_ndim)
        warn_unless_converged(result.worst, config)
        if not isinstance(alphas, int):
            _warn_at_edges(result)
        return attributes | {"cv_scheme_": scheme.name}

    def _prepare_matrix(
        self, matrix: DesignMatrix, config: SolverConfig, groups: Any
    ) -> tuple[DesignMatrix, bool]:
        """Return the matrix for the scheme, and whether the leave-one-out formula applies."""
        if matrix.shape.n_features > MAX_LEAVE_ONE_OUT_SIZE:  # the row count decides
            matrix = matrix.with_row_offsets()
        if allows_formula(self, groups) and supports_leave_one_out(matrix.shape, config):
            return matrix, True
        return matrix.with_row_offsets(), False

    def _run_with_model_fallback(
        self,
        run_search: Callable[[Scheme], SearchResult],
        scheme: Scheme,
        create_folds: Callable[[], Scheme],
    ) -> tuple[SearchResult, Scheme]:
        """Run the search, and again fold by fold if the scorer needs more than predictions."""
        try:
            return run_search(scheme), scheme
        except MissingModelError:
            if self.cv is None:
                raise
        if scheme.splits is None:
            scheme = create_folds()
        result = run_search(scheme._replace(is_pooled=False))
        # A fold's score describes one row, so only their mean is kept.
        return result._replace(fold_scores=result.fold_scores.mean(axis=0, keepdims=True)), scheme

    def _commit(self, attributes: dict[str, Any], removed: tuple[str, ...] = ()) -> None:
        super()._commit(attributes, (*removed, *(OPTIONAL_ATTRIBUTES.keys() - attributes)))

    def _is_per_target(self, data: TrainingData) -> bool:
        return False

    def _has_probabilities(self, data: TrainingData) -> bool:
        return False

    def _get_metric_name(self, sample_weight: Any, score_params: dict[str, Any]) -> str | None:
        """Return the name of `scoring` if it follows from the fit's own squared errors."""
        return None

    def _validate_scoring_targets(self, y: Any, n_samples: int) -> Array:
        """Return y in memory, as a scorer gets it."""
        return np.asarray(compute_if_dask(y, "y"))

    def _validate_alphas(self) -> Array | int:
        if isinstance(self.alphas, Integral):
            return validate_parameter(self, "alphas", COUNT)
        expected = "a count, or a sequence of finite numbers of at least 0"
        return validate_nonnegative_array(self, "alphas", expected)

    def _route_metadata(
        self, sample_weight: Any, params: dict[str, Any]
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return the metadata for the splitter, and for the scorer."""
        if not (self.scoring is None or isinstance(self.scoring, str) or callable(self.scoring)):
            raise_invalid_parameter(self, "scoring", "None, the name of a scorer or a callable")
        params = {name: to_host(compute_if_dask(value, name)) for name, value in params.items()}
        weighted = {} if sample_weight is None else {"sample_weight": sample_weight}
        if get_config()["enable_metadata_routing"]:
            routed = process_routing(self, "fit", **weighted, **params)
            has_splitter = self.cv is None or hasattr(self.cv, "split")
            split_params = routed.splitter.split if has_splitter else {}
            return split_params, weighted if self.scoring is None else routed.scorer.score
        if unknown := sorted(set(params) - {"groups"}):
            raise ValueError(f"Passing {unknown} to fit needs enable_metadata_routing=True.")
        return params, weighted


def _prepare_table(X: Any, n_samples: int) -> Any:
    """Return X for splitters and scorers: with its labels, or without columns if distributed."""
    if is_dask(X):
        return np.empty((n_samples, 0))
    return X if hasattr(X, "columns") else validate_matrix(X)


def _validate_weight_params(
    params: dict[str, Any], sample_weight: Any, n_samples: int
) -> dict[str, Any]:
    """Replace `sample_weight`, which may be a scalar or distributed, by an array."""
    return {
        name: validate_sample_weight(value, n_samples) if value is sample_weight else value
        for name, value in params.items()
    }


def _get_search_attributes(result: SearchResult, dtype: Any, y_ndim: int) -> dict[str, Any]:
    scores, best = result.fold_scores.mean(axis=0), result.best_indices
    attributes: dict[str, Any] = {
        "alpha_": result.alphas[best],
        "best_score_": scores[best, np.arange(len(best))],
        "scores_": scores,
        "fold_scores_": result.fold_scores,
    }
    if len(best) == 1:
        attributes = {name: values[..., 0] for name, values in attributes.items()}
        attributes |= {name: attributes[name].item() for name in ("alpha_", "best_score_")}
    if (path := result.coef_path) is not None:
        attributes["coef_path_"] = (path if path.shape[1] > 1 else path[:, 0]).astype(
            dtype, copy=False
        )
    if result.predictions is not None:
        predictions = result.predictions.T.astype(dtype, copy=False)
        attributes["cv_results_"] = predictions if y_ndim == 2 else predictions[:, 0]
    if result.temperature is not None:
        attributes["temperature_"] = result.temperature
    return attributes | {
        "alphas_": result.alphas,
        "_path_reveals_rows": result.path_reveals_rows,
        "feature_std_": result.feature_std,
        "solver_": result.model.solver,
        "n_iter_": len(result.model.history),
    }


def _warn_at_edges(result: SearchResult) -> None:
    for side, alpha in find_improving_edges(result.alphas, result.fold_scores.mean(axis=0)).items():
        warn_at_caller(
            f"The best alpha, {alpha:g}, is the {side} of alphas, and the score is still improving "
            "at that edge. Extend the grid.",
            UserWarning,
        )
