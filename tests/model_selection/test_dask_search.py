"""A search on Dask collections equals the one in memory, and reads the rows few times."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.model_selection import GroupKFold, LeaveOneOut, ShuffleSplit, TimeSeriesSplit

from sklearn_sgdridge import SGDRidgeCV

from .problems import make_problem

dask = pytest.importorskip("dask")
da, dd = pytest.importorskip("dask.array"), pytest.importorskip("dask.dataframe")
pytestmark = pytest.mark.filterwarnings("ignore:The best alpha")


@pytest.fixture(autouse=True)
def use_synchronous_scheduler():
    with dask.config.set(scheduler="synchronous"):
        yield


def assert_same_search(model, expected):
    assert model.cv_scheme_ == expected.cv_scheme_
    names = ["alphas_", "fold_scores_", "coef_path_", "intercept_", "feature_std_"]
    for name in names + ["cv_results_"] * model.store_cv_results:
        assert_allclose(getattr(model, name), getattr(expected, name), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(
    "params",
    [
        {"alphas": 20, "alpha_per_target": True},
        {"store_cv_results": True, "scoring": "neg_mean_absolute_error", "scale_alpha": False},
        {"cv": LeaveOneOut(), "scoring": "neg_mean_squared_error"},
        {"positive": True, "store_cv_results": True},
        {"cv": 3, "alphas": 20},
        {"cv": 3, "fit_intercept": False, "penalty_factor": np.arange(7)},
        {"cv": TimeSeriesSplit(2), "scoring": "neg_mean_absolute_error"},
        {"cv": ShuffleSplit(9, test_size=0.5, random_state=0), "alphas": [3.0]},
        {"cv": 2, "solver": "cg", "alphas": [30.0, 300.0], "random_state": 0},
    ],
    ids=lambda params: "-".join(params),
)
def test_arrays_equal_memory(params):
    X, Y, weights = make_problem(150 if "cv" in params else 40, target_shape=(2,))
    X = np.column_stack([X, np.arange(len(X)) == 5])
    model = SGDRidgeCV([0.1, 3, 30]).set_params(**params)
    inputs = [da.from_array(values, chunks=len(X) // 2 - 3) for values in (X, Y, weights)]
    assert_same_search(clone(model).fit(*inputs), model.fit(X, Y, weights))


@pytest.mark.parametrize("cv", [None, GroupKFold(3)])
def test_frame_with_timestamps_and_groups_equals_memory(cv):
    X, y, _ = make_problem(60, 2)
    table = pd.DataFrame(X, columns=["a", "b"]).assign(y=y, group=np.arange(60) % 7)
    table["time"] = 1.7e12 + 1e7 * np.arange(60)
    frame, model = dd.from_pandas(table, npartitions=3), SGDRidgeCV([0, 1, 100], cv=cv)
    features = ["a", "b", "time"]
    actual = clone(model).fit(frame[features], frame.y, groups=frame.group)
    assert_same_search(actual, model.fit(table[features], table.y, groups=table.group))
    assert list(actual.feature_names_in_) == features


@pytest.mark.parametrize("cv", [None, 3])
@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
def test_wide_chunks_equal_memory(convert, cv):
    X, y, _ = make_problem(20, 40, density=0.5)
    model, chunks = SGDRidgeCV([0.1, 10], cv=cv), da.from_array(X, chunks=(8, 40))
    actual = clone(model).fit(chunks.map_blocks(convert, meta=convert(X[:0, :0])), y)
    assert_same_search(actual, model.fit(X, y))


@pytest.mark.parametrize(("alphas", "cv"), [(20, 5), (np.geomspace(0.1, 1e3, 50), None)])
def test_alphas_cost_no_pass(alphas, cv):
    (X, y, _), reads = make_problem(), []

    def read_chunk(chunk):
        reads.append(len(chunk))
        return chunk

    chunks = da.from_array(X, chunks=(30, 6)).map_blocks(read_chunk, meta=X[:0])
    SGDRidgeCV(alphas, cv=cv).fit(chunks, y)
    assert sum(reads) <= 2 * len(X)
