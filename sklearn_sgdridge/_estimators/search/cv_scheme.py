"""What the `cv` parameter means for given data: exact leave-one-out, or a list of splits."""

from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.base import is_classifier
from sklearn.model_selection import GroupKFold, KFold, LeaveOneOut, PredefinedSplit, check_cv

from ..._data import to_host
from ..._model_selection import Split, validate_splits
from ..._validation import compute_if_dask, validate_labels

N_DEFAULT_FOLDS = 5
LEAVE_ONE_OUT = "leave-one-out"


class Scheme(NamedTuple):
    name: str  # `cv_scheme_`
    splits: list[Split] | None = None  # None for exact leave-one-out
    is_pooled: bool = True


def allows_formula(search: Any, groups: Any) -> bool:
    """Return whether the search asks for leave-one-out on weights that no split changes."""
    is_leave_one_out = search.cv is None or type(search.cv) is LeaveOneOut
    return is_leave_one_out and groups is None and not is_balanced(search)


def is_balanced(search: Any) -> bool:
    return getattr(search, "class_weight", None) == "balanced"


def build_folds(search: Any, X: Any, y: Any, params: dict[str, Any]) -> Scheme:
    """Return the scheme of a search that cannot use the leave-one-out formula."""
    n_samples, cv = np.shape(X)[0], search.cv
    # The library's own folds do not read y, unless they are stratified.
    is_plain = cv is None or (isinstance(cv, Integral) and not is_classifier(search))
    y = None if is_plain and not is_balanced(search) else _prepare_labels(y)
    name = "explicit"
    if cv is None:
        name, cv = _select_default_folds(n_samples, y, params.get("groups"))
    splitter = check_cv(cv, y, classifier=is_classifier(search))
    splits = validate_splits(splitter.split(X, y, **params), n_samples)
    is_disjoint = np.bincount(np.concatenate([split.test for split in splits])).max() == 1
    if search.store_cv_results and not is_disjoint:
        raise ValueError(
            "store_cv_results=True keeps one prediction for each row, but cv tests some rows more "
            "than once."
        )
    # Many metrics are constant or undefined on one row.
    has_single_rows = all(len(split.test) == 1 for split in splits)
    return Scheme(name, splits, search.cv is None or has_single_rows)


def _prepare_labels(y: Any) -> Any:
    y = to_host(compute_if_dask(y, "y"))
    if sp.issparse(y):  # a multilabel indicator
        return (y > 0).astype(np.int8).toarray()
    return y if hasattr(y, "iloc") else np.asarray(y)


def _select_default_folds(n_samples: int, y: Any, groups: Any) -> tuple[str, Any]:
    """Return the name and the splitter. The folds are stratified if there is one label per row."""
    if groups is not None:
        if (n_groups := len(np.unique(groups))) < 2:
            raise ValueError(f"groups must hold at least 2 distinct values. Got {n_groups}.")
        return "group-folds", GroupKFold(min(N_DEFAULT_FOLDS, n_groups))
    if y is None or n_samples < 2 or (labels := validate_labels(y)).ndim == 2:
        n_folds = min(N_DEFAULT_FOLDS, max(n_samples, 2))
        return "shuffled-folds", KFold(n_folds, shuffle=True, random_state=0)
    # StratifiedKFold would warn of, or reject, classes with fewer rows than there are folds.
    rows = np.random.RandomState(0).permutation(n_samples)
    folds = np.empty(n_samples, np.intp)
    folds[rows[np.argsort(labels[rows], kind="stable")]] = np.arange(n_samples) % N_DEFAULT_FOLDS
    return "stratified-folds", PredefinedSplit(folds)
