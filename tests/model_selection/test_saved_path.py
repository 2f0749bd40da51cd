"""A default saved search keeps `coef_path_` only where the path cannot span the rows."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.model_selection import ShuffleSplit

from sklearn_sgdridge import SGDRidgeClassifierCV

SEARCHES_WITHOUT_GRAM = {
    "balanced": {"class_weight": "balanced"},
    "many row groups": {"cv": ShuffleSplit(10, random_state=0)},
    "iterative": {"cv": 3, "solver": "cg"},
}


@pytest.mark.parametrize("name", SEARCHES_WITHOUT_GRAM)
@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(("n_distinct_rows", "is_saved"), [(20, False), (300, True)])
def test_path_is_saved_only_for_many_distinct_rows(n_distinct_rows, is_saved, convert, name):
    rows = np.arange(300) % n_distinct_rows
    X = (np.random.default_rng(0).random((300, 100)) < 0.2).astype(float)[rows]
    search = SGDRidgeClassifierCV([1.0], **SEARCHES_WITHOUT_GRAM[name]).fit(convert(X), rows % 10)
    assert hasattr(search, "coef_path_")
    assert hasattr(pickle.loads(pickle.dumps(search)), "coef_path_") == is_saved


def test_path_is_saved_for_tall_sparse_data_with_many_features():
    X = sp.random_array((6000, 5000), density=0.002, rng=0, format="csr")
    search = SGDRidgeClassifierCV([1.0], cv=2).fit(X, np.arange(6000) % 2)
    assert hasattr(pickle.loads(pickle.dumps(search)), "coef_path_")
