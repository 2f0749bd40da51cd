"""What the `cv` parameter means for given data: exact leave-one-out, or a list of splits."""

from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.base import is_classifier
from sklearn.model_selection import GroupKFold, KFold, LeaveOneOut, check_cv

from .._data.device_array import to_host
from .._data.validation import compute_if_dask
from .._model_selection.splits import Split, validate_splits

N_DEFAULT_FOLDS = 5
LEAVE_ONE_OUT = "leave-one-out"


class Scheme(NamedTuple):
    name: str  # `cv_scheme_`
    is_pooled: bool
    splitter: Any = None  # None for exact leave-one-out


def select_scheme(search: Any, groups: Any, has_fast_path: bool) -> Scheme:
    """`has_fast_path` says whether the data and the parameters allow exact leave-one-out."""
    cv, scoring = search.cv, search.scoring
    if cv is None and groups is not None:
        if (n_groups := len(np.unique(groups))) < 2:
            raise ValueError(f"groups must hold at least 2 distinct values. Got {n_groups}.")
        return Scheme("group-folds", True, GroupKFold(min(N_DEFAULT_FOLDS, n_groups)))
    if cv is None:
        shuffled = Scheme(
            "shuffled-folds", True, KFold(N_DEFAULT_FOLDS, shuffle=True, random_state=0)
        )
        return Scheme(LEAVE_ONE_OUT, True) if has_fast_path else shuffled
    if type(cv) is not LeaveOneOut:
        return Scheme("explicit", False, cv)
    # R² is undefined on one row. A plain function may read the model, so it needs one fitted.
    is_pooled = scoring is None or scoring == "r2"
    needs_models = callable(scoring) and not hasattr(scoring, "get_metadata_routing")
    if has_fast_path and not needs_models and groups is None:
        return Scheme(LEAVE_ONE_OUT, is_pooled)
    return Scheme("explicit", is_pooled, cv)


def list_splits(search: Any, scheme: Scheme, X: Any, y: Any, params: dict[str, Any]) -> list[Split]:
    n_samples, splitter = np.shape(X)[0], scheme.splitter
    if scheme.name == "shuffled-folds" and 1 < n_samples < N_DEFAULT_FOLDS:
        splitter = LeaveOneOut()
    # The library's own folds do not read y, unless they are stratified.
    is_plain = search.cv is None or (isinstance(search.cv, Integral) and not is_classifier(search))
    y = None if is_plain else to_host(compute_if_dask(y, "y"))
    if sp.issparse(y):  # a multilabel indicator
        y = (y > 0).astype(np.int8).toarray()
    y = y if y is None or hasattr(y, "iloc") else np.asarray(y)
    splitter = check_cv(splitter, y, classifier=is_classifier(search))
    splits = validate_splits(splitter.split(X, y, **params), n_samples)
    if search.store_cv_results and np.bincount(np.concatenate([s.test for s in splits])).max() > 1:
        raise ValueError(
            "store_cv_results=True keeps one prediction for each row, but cv tests some rows more "
            "than once."
        )
    return splits
