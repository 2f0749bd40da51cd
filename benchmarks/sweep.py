"""`fit` over a range of shapes, spectra, row distributions and alphas."""

import re
from functools import lru_cache, partial

import numpy as np
import scipy.sparse as sp
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer
from sklearn.kernel_approximation import RBFSampler
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures

from .fit import compare_fits
from .problems import load_cached, read_reviews
from .reference import solve_reference

ALPHAS = [1e-4, 1.0, 1e4]


def make_gaussian(rng, n_samples, n_features, spectrum="decaying", rows=None):
    rank = min(n_samples, n_features)
    singular_values = {
        "flat": np.ones(rank),
        "decaying": np.arange(1, rank + 1) ** -1.3,
        "clustered": 10.0 ** -(np.arange(rank) * 3 // rank),
    }[spectrum]
    X = (rng.standard_normal((n_samples, rank)) * singular_values) @ np.linalg.qr(
        rng.normal(size=(n_features, rank))
    )[0].T
    X = X / X.std() + 2
    if rows == "heavy":
        X *= np.abs(rng.standard_t(2, (n_samples, 1)))
    return X[np.argsort(X[:, 0])] if rows == "sorted" else X


def make_random_sparse(rng, n_samples, n_features, density):
    return sp.random_array((n_samples, n_features), density=density, format="csr", rng=rng)


def make_one_hot(rng, n_samples, levels):
    codes = np.column_stack([rng.zipf(1.2, n_samples) % count for count in levels])
    return OneHotEncoder().fit_transform(codes)


def vectorize_reviews(vectorizer):
    return vectorizer.fit_transform(read_reviews("imdb").text[:6000]).astype(float)


INPUTS = {
    "tiny, nearly singular": lambda rng: rng.normal(size=(40, 3)) @ rng.normal(size=(3, 9)) * 1e3,
    "small": lambda rng: make_gaussian(rng, 1500, 30),
    "small, wide": lambda rng: make_gaussian(rng, 60, 350),
    "medium": lambda rng: make_gaussian(rng, 20_000, 60, "clustered"),
    "medium, broad": lambda rng: make_gaussian(rng, 4000, 400),
    "medium, square": lambda rng: make_gaussian(rng, 1200, 1000),
    "narrow": lambda rng: make_gaussian(rng, 600_000, 8, "flat"),
    "tall, heavy rows": lambda rng: make_gaussian(rng, 200_000, 180, rows="heavy"),
    "tall, sorted rows": lambda rng: make_gaussian(rng, 60_000, 600, "clustered", "sorted"),
    "square, flat": lambda rng: make_gaussian(rng, 7000, 2500, "flat"),
    "square, decaying": lambda rng: make_gaussian(rng, 7000, 2500),
    "square, clustered": lambda rng: make_gaussian(rng, 7000, 2500, "clustered"),
    "wide": lambda rng: make_gaussian(rng, 900, 25_000),
    "polynomial": lambda rng: PolynomialFeatures(4).fit_transform(rng.random((50_000, 7))),
    "random Fourier": lambda rng: RBFSampler(
        gamma=0.1, n_components=1200, random_state=0
    ).fit_transform(rng.normal(size=(25_000, 10))),
    "sparse, 5%": lambda rng: make_random_sparse(rng, 60_000, 400, 0.05),
    "sparse, 0.1%": lambda rng: make_random_sparse(rng, 80_000, 15_000, 0.001),
    "one-hot": lambda rng: make_one_hot(rng, 120_000, [12, 300, 2000, 6000]),
    "word counts": lambda rng: vectorize_reviews(CountVectorizer()),
    "hashed text": lambda rng: vectorize_reviews(HashingVectorizer()),
}


@lru_cache(maxsize=1)
def load_input(name):
    """Return X, y and a dict of the expected coefficients by alpha."""

    def build():
        rng = np.random.default_rng(1)
        X = INPUTS[name](rng)
        signal = X @ rng.standard_normal(X.shape[1])
        y = signal + 0.5 * signal.std() * rng.standard_normal(len(signal))
        return X, y, dict(zip(ALPHAS, solve_reference(X, y, ALPHAS), strict=True))

    return load_cached("sweep/" + re.sub(r"\W+", "_", name), build)


def load_case(name, alpha):
    X, y, expected_coefs = load_input(name)
    return X, y, alpha, expected_coefs[alpha]


LOADERS = {
    f"{name}, alpha {alpha:g}": partial(load_case, name, alpha)
    for name in INPUTS
    for alpha in ALPHAS
}


def run_suite(options):
    return compare_fits(LOADERS, options.peers or ["Ridge"], options)
