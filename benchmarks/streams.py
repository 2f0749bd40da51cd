"""`partial_fit`: exact streams against sklearnex, and wide ones against `SGDRegressor`."""

from dataclasses import replace
from functools import cache, partial

import numpy as np
import scipy.sparse as sp
from sklearn.base import clone, is_classifier
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.linear_model import SGDClassifier, SGDRegressor

from sklearn_sgdridge import SGDRidge, SGDRidgeClassifier

from .problems import load_problem, read_reviews
from .report import Result, select_cases
from .timing import compare_functions, time_alternately
from .worker import Worker

PEER = "SGDRegressor"
LEARNING_RATES = 2.0 ** np.arange(-8, 0.5, 0.5)


def split_chunks(X, y, chunk_size):
    starts = range(0, len(y), chunk_size)
    return [(X[start : start + chunk_size], y[start : start + chunk_size]) for start in starts]


def fit_chunks(model, chunks, predict_each=False):
    """Return the model after one pass. The last prediction makes it finish any deferred work."""
    for X, y in chunks:
        model.partial_fit(X, y)
        if predict_each:
            model.predict(X)
    model.predict(chunks[0][0])
    return model


def build_exact_case(peer, problem, n_samples, chunk_size, predict_each):
    """Return the function to time. It runs in a worker, since sklearnex has its own threads."""
    X, y, alpha, _ = load_problem(problem)
    chunks, model_class = split_chunks(X[:n_samples], y[:n_samples], chunk_size), SGDRidge
    if peer:
        from sklearnex.linear_model import IncrementalRidge as model_class
    return lambda: fit_chunks(model_class(alpha=alpha), chunks, predict_each)


def compare_exact_stream(name, budget, *case, build_case=build_exact_case):
    with Worker() as candidate, Worker() as peer:
        for worker in candidate, peer:
            worker.load_case(build_case, worker is peer, *case)
        candidate.measure_seconds()
        times = time_alternately([candidate.measure_seconds, peer.measure_seconds], budget)
    return Result(name, *times, "IncrementalRidge")


@cache
def load_hashed_reviews():
    table = read_reviews("imdb").sample(frac=1, random_state=0)
    return HashingVectorizer().transform(table.text), 2.0 * table.label.to_numpy() - 1


def compare_hashed_stream(name, budget, n_samples, chunk_size):
    """The peer's learning rate is selected on the test rows, which favors it."""
    X, y = load_hashed_reviews()
    chunks = split_chunks(X[:n_samples], y[:n_samples], chunk_size)

    def fit_candidate():
        return fit_chunks(SGDRidge(random_state=0), chunks)

    def fit_peer(eta0, chunks=chunks):
        options = {"learning_rate": "constant", "eta0": eta0, "random_state": 0}
        return fit_chunks(SGDRegressor(alpha=1 / n_samples, **options), chunks)

    def compute_mse(model):
        return np.mean((model.predict(X[-5000:]) - y[-5000:]) ** 2)

    whole = [(X[:n_samples], y[:n_samples])]
    _, eta0 = min((compute_mse(fit_peer(eta0, whole)), eta0) for eta0 in LEARNING_RATES)
    note = f"test MSE {compute_mse(fit_candidate()):.4f}; peer {compute_mse(fit_peer(eta0)):.4f}"
    result = compare_functions(name, fit_candidate, partial(fit_peer, eta0), PEER, budget)
    return replace(result, note=note)


def compare_dense_rows(name, budget, n_features):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((500, n_features)) / n_features**0.5
    chunks = split_chunks(X, X @ rng.standard_normal(n_features), 1)
    functions = (lambda cls=cls: fit_chunks(cls(), chunks) for cls in (SGDRidge, SGDRegressor))
    return compare_functions(name, *functions, PEER, budget)


def compare_sparse_rows(name, budget, chunk_size, parameters):
    X = sp.random_array((50 * chunk_size, 2**18), density=50 / 2**18, rng=0, format="csr")
    chunks = split_chunks(X, X @ np.random.default_rng(0).standard_normal(2**18), chunk_size)
    functions = (
        lambda: fit_chunks(SGDRidge(**parameters), chunks),
        lambda: fit_chunks(SGDRegressor(), chunks),
    )
    return compare_functions(name, *functions, PEER, budget)


def build_online_loop(model, n_features, n_entries=None, chunk_size=1, n_events=1000):
    """Return a function that predicts and then learns `n_events` chunks, on a running stream."""
    rng, n_initial = np.random.default_rng(0), 2 * n_features + 100
    shape = n_initial + n_events * chunk_size, n_features
    if n_entries:
        X = sp.random_array(shape, density=n_entries / n_features, rng=rng, format="csr")
    else:
        X = rng.standard_normal(shape) / n_features**0.5
    y, arguments = X @ rng.standard_normal(n_features) + rng.standard_normal(shape[0]), {}
    if is_classifier(model):
        y, arguments = (y > 0).astype(int), {"classes": [0, 1]}
    model.partial_fit(X[:n_initial], y[:n_initial], **arguments)
    chunks = split_chunks(X[n_initial:], y[n_initial:], chunk_size)

    def run_events():
        for X, y in chunks:
            model.predict(X)
            model.partial_fit(X, y)

    return run_events


def compare_online_loop(name, budget, model, n_features, n_entries=None):
    """The events span at least one factorization, so the time is amortized."""
    peer = SGDClassifier(loss="squared_error", learning_rate="invscaling", eta0=0.01)
    peer = peer if is_classifier(model) else SGDRegressor()
    loops = (build_online_loop(m, n_features, n_entries, 1, 1100) for m in (clone(model), peer))
    return compare_functions(name, *loops, type(peer).__name__, budget)


def build_chunk_loop(peer, n_features, chunk_size):
    model_class = SGDRidge
    if peer:
        from sklearnex.linear_model import IncrementalRidge as model_class
    return build_online_loop(model_class(), n_features, None, chunk_size, 100)


CASES = {
    "tall, 10,000 rows per call": (compare_exact_stream, "tall", 10**6, 10_000, False),
    "tall, 1,000 rows per call": (compare_exact_stream, "tall", 10**6, 1000, False),
    "fashion, 1,000 rows per call": (compare_exact_stream, "fashion", 60_000, 1000, False),
    "fashion, 100 rows per call": (compare_exact_stream, "fashion", 60_000, 100, False),
    "fashion, 1,000 rows per call, predicting": (
        compare_exact_stream,
        "fashion",
        20_000,
        1000,
        True,
    ),
    "fashion, 100 rows per call, predicting": (compare_exact_stream, "fashion", 5000, 100, True),
    "hashed reviews, 1 row per call": (compare_hashed_stream, 1000, 1),
    "hashed reviews, 100 rows per call": (compare_hashed_stream, 20_000, 100),
    "hashed reviews, 10,000 rows per call": (compare_hashed_stream, 20_000, 10_000),
    "dense, 1 row of 100 per call": (compare_dense_rows, 100),
    "dense, 1 row of 5,000 per call": (compare_dense_rows, 5000),
    "random sparse, 100 rows per call": (compare_sparse_rows, 100, {}),
    "random sparse, 100 rows per call, numeric rate": (
        compare_sparse_rows,
        100,
        {"learning_rate": 0.01},
    ),
}
ONLINE_MODELS = {
    "": SGDRidge(),
    ", half_life": SGDRidge(half_life=10_000),
    ", scale_alpha=False": SGDRidge(1e-4, scale_alpha=False),
    ", classifier": SGDRidgeClassifier(),
}
for suffix, model in ONLINE_MODELS.items():
    for width in 10, 100, 300, 1024, 4096:
        CASES[f"online, {width} features{suffix}"] = compare_online_loop, model, width
    CASES[f"online, 20 of 4096 features{suffix}"] = compare_online_loop, model, 4096, 20
for width in 10, 100, 784:
    for size in 2, 10, 100:
        compare = partial(compare_exact_stream, build_case=build_chunk_loop)
        CASES[f"online chunks, {size} rows of {width}"] = compare, width, size


def run_suite(options):
    for name in select_cases(CASES, options.cases):
        function, *arguments = CASES[name]
        yield function(name, options.budget, *arguments)
