"""`merge_models`, and random sequences of calls, reads, copies and merges."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import Ridge

from sklearn_sgdridge import SGDRidge, SGDRidgeClassifier, SGDRidgeCV, inference, merge_models

from ..fitted_models import assert_unchanged
from ..reference import compute_relative_error, make_regression_data, solve_high_precision

X, y = make_regression_data(300, 5)
SHARDS = np.split(np.arange(300), [3, 100, 220])


def fit_shards(template, X, y, weights=None):
    return [
        clone(template).fit(X[rows], y[rows], None if weights is None else weights[rows])
        for rows in SHARDS
    ]


@pytest.mark.parametrize(
    "parameters",
    [
        {"alpha": [0.0, 3.0]},
        {"alpha": 0.1, "scale_alpha": False, "fit_intercept": False},
        {"half_life": 70},
        {"positive": True},
        {"penalty_factor": np.arange(5.0)},
        {"solver": "cg", "tol": 1e-10},
    ],
    ids=str,
)
def test_merge_equals_one_fit_and_continues(parameters):
    Y, weights = np.column_stack([y, X[:, 0]]), np.arange(300) % 4
    template = SGDRidge(keep_statistics=True, **parameters)
    models = pickle.loads(pickle.dumps(fit_shards(template, X, Y, weights)))
    with assert_unchanged(*models):
        merged = merge_models(iter(models))
        assert_allclose(merged.predict(X), clone(template).fit(X, Y, weights).predict(X), atol=1e-7)
        merged.partial_fit(X[:50], -Y[:50])
    expected = template.fit(np.vstack([X, X[:50]]), np.vstack([Y, -Y[:50]]), [*weights, *[1] * 50])
    assert_allclose(merged.predict(X), expected.predict(X), atol=1e-7)


def test_merged_classifier_takes_shards_of_one_class():
    frame, labels = pd.DataFrame(X).add_prefix("x"), np.repeat(["a", "b", "c"], 100)
    template = SGDRidgeClassifier(class_weight={"a": 2.0})
    models = [
        clone(template).partial_fit(frame[labels == c], labels[labels == c], [*"abc"])
        for c in "abc"
    ]
    merged, expected = merge_models(models), template.fit(frame, labels)
    assert_allclose(merged.decision_function(frame), expected.decision_function(frame))
    assert_array_equal(pickle.loads(pickle.dumps(merged)).predict(frame), expected.predict(frame))


@pytest.mark.parametrize("n_features", [5, 40])
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_timestamps_and_distant_means(method, n_features):
    X, y = make_regression_data(300, n_features)
    X[:, 0] = 1.7e18 + 1e9 * np.arange(300)
    X[100:, 1:3] += 1e6
    template = SGDRidge(keep_statistics=True)
    merged = merge_models([getattr(clone(template), method)(X[rows], y[rows]) for rows in SHARDS])
    assert compute_relative_error(X, merged.coef_, solve_high_precision(X, y)) < 1e-7


def test_merged_model_has_standard_errors_and_the_precision_of_its_parts():
    template, single = SGDRidge(keep_statistics=True), X.astype(np.float32)
    merged = merge_models(fit_shards(template, single, y))
    actual, expected = map(inference.summarize_coefficients, (merged, template.fit(single, y)))
    assert_allclose(actual["std_error"], expected["std_error"])
    assert (merged.coef_.dtype, np.shape(merged.intercept_)) == (np.float32, ())
    assert (merged.solver_, merged.history_["n_samples_seen"].tolist()) == ("direct", [300])


def test_merge_of_plain_fits_is_saved_without_statistics():
    merged = merge_models(fit_shards(SGDRidge(), X, y))
    with pytest.raises(ValueError, match=r"models\[0\] holds no exact statistics"):
        merge_models([pickle.loads(pickle.dumps(merged))])


@pytest.mark.parametrize(
    ("fit_other", "message"),
    [
        (lambda: SGDRidge(2.0).fit(X, y), "differ in the parameter alpha: 1.0 and 2.0"),
        (lambda: SGDRidge().fit(X[:, :3], y), "differ in n_features_in_"),
        (lambda: SGDRidge().fit(pd.DataFrame(X).add_prefix("x"), y), "differ in feature_names_in_"),
        (lambda: SGDRidge().fit(X, X), "differ in the number of targets"),
        (lambda: SGDRidgeClassifier().fit(X, y > 3), "differ in their class"),
        (lambda: SGDRidge(solver="sgd").fit(X, y).set_params(solver="auto"), "no exact statistics"),
        (lambda: SGDRidgeCV().fit(X, y), "must be an SGDRidge or an SGDRidgeClassifier"),
        (SGDRidge, "is not fitted"),
    ],
)
def test_error_names_the_model_and_the_mismatch(fit_other, message):
    with pytest.raises((ValueError, TypeError), match=rf"models\[1\].* {message}"):
        merge_models([SGDRidge().fit(X, y), fit_other()])


def test_classifiers_must_have_the_same_classes_and_fixed_weights():
    with pytest.raises(ValueError, match="differ in classes_"):
        merge_models([SGDRidgeClassifier().fit(X, np.arange(300) % 2 + i) for i in range(2)])
    with pytest.raises(ValueError, match="balanced"):
        merge_models([SGDRidgeClassifier(class_weight="balanced").fit(X, y > 3)] * 2)
    with pytest.raises(ValueError, match="at least one"):
        merge_models([])


CHUNKS = {"seed": st.integers(0, 99), "n_rows": st.sampled_from([1, 1, 2, 30, 150])}


class StreamMachine(RuleBasedStateMachine):
    """After every step, the model equals Ridge on all the rows so far."""

    @initialize(
        n_features=st.sampled_from([3, 70]),
        half_life=st.sampled_from([None, 200]),
        scale_alpha=st.booleans(),
    )
    def start(self, n_features, half_life, scale_alpha):
        self.n_features, self.chunks = n_features, []
        self.model = SGDRidge(0.5, half_life=half_life, scale_alpha=scale_alpha)
        self.model.partial_fit(*self.add_chunk(0, 2))

    def add_chunk(self, seed, n_rows):
        X, y = make_regression_data(n_rows, self.n_features, density=0.5, seed=seed)
        self.chunks.append((X, y, np.arange(1, n_rows + 1) % 4))
        return self.chunks[-1]

    @rule(**CHUNKS, layout=st.sampled_from([np.asarray, sp.csr_array]), n_calls=st.integers(1, 3))
    def learn(self, seed, n_rows, layout, n_calls):
        for index in range(n_calls):
            X, y, weights = self.add_chunk(seed + index, n_rows)
            self.model.partial_fit(layout(X), y, weights)

    @rule(**CHUNKS, method=st.sampled_from(["fit", "partial_fit"]))
    def merge(self, seed, n_rows, method):
        other = getattr(clone(self.model), method)(*self.add_chunk(seed, n_rows))
        self.model = merge_models([self.model, other])

    @rule(alpha=st.sampled_from([0.1, 0.5, 0.55, 20.0]), seed=CHUNKS["seed"])
    def change_alpha(self, alpha, seed):
        self.model.set_params(alpha=alpha).partial_fit(*self.add_chunk(seed, 1))

    @rule(
        duplicate=st.sampled_from(
            [copy.copy, copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))]
        )
    )
    def replace_by_copy(self, duplicate):
        self.model = duplicate(self.model)

    @rule()
    def reject_chunk(self):
        with pytest.raises(ValueError, match="NaN"):
            self.model.partial_fit(np.full((1, self.n_features), np.nan), [1.0])

    @invariant()
    def read_model(self):
        X, y, weights = map(np.concatenate, zip(*self.chunks, strict=True))
        weights = weights * 0.5 ** (np.arange(len(y))[::-1] / (self.model.half_life or np.inf))
        alpha = self.model.alpha * (1 if self.model.scale_alpha else weights.sum())
        expected = Ridge(alpha, solver="svd").fit(X, y, weights)
        assert_allclose(self.model.predict(sp.csr_array(X[:1])), expected.predict(X[:1]), atol=1e-6)
        assert_allclose(self.model.coef_, expected.coef_, atol=1e-6)


TestStreamMachine = StreamMachine.TestCase
TestStreamMachine.settings = settings(
    max_examples=settings().max_examples * 3 // 8, stateful_step_count=15
)


def test_fits_and_streams_with_different_seeds_merge():
    X, y = make_regression_data(40, 3)
    fitted = SGDRidge(keep_statistics=True, random_state=0).fit(X[:20], y[:20])
    stream = SGDRidge(random_state=1).partial_fit(X[20:], y[20:])
    assert_allclose(merge_models([fitted, stream]).coef_, SGDRidge().fit(X, y).coef_)
