"""Test data that several solver tests share."""

import numpy as np
import scipy.sparse as sp


def make_text_data(n_samples, n_features, nnz_per_row, vocabulary_size=None, skew=3):
    """Return CSR rows of unit norm that use at most `vocabulary_size` columns, and a target."""
    rng = np.random.default_rng(0)
    vocabulary = rng.choice(n_features, vocabulary_size or n_features, replace=False)
    columns = vocabulary[
        (len(vocabulary) * rng.random(n_samples * nnz_per_row) ** skew).astype(int)
    ]
    values = np.full(n_samples * nnz_per_row, nnz_per_row**-0.5)
    X = sp.csr_array(
        (values, (np.arange(n_samples).repeat(nnz_per_row), columns)), (n_samples, n_features)
    )
    return X, X @ rng.normal(size=n_features) + 0.1 * rng.normal(size=n_samples) + 2
