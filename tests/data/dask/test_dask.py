"""Dask input: first on Dask's in-process scheduler, then on two worker processes."""

import contextlib
import os
import pickle
import subprocess
import sys

import joblib
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_sgdridge import SGDRidge, SGDRidgeClassifier, SGDRidgeClassifierCV, SGDRidgeCV

from ...covering import mark_exhaustive, mark_exhaustive_except
from ...reference import compute_relative_error, solve_reference

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")
distributed = pytest.importorskip("distributed")
psutil = pytest.importorskip("psutil")

pytestmark = pytest.mark.filterwarnings("ignore:X has feature names")

UNEVEN_CHUNKS = (1, 0, 170, 29, 3, 97)


@pytest.fixture(autouse=True)
def use_synchronous_scheduler_by_default(request):
    with dask.config.set({} if "client" in request.fixturenames else {"scheduler": "sync"}):
        yield


def make_data(n_samples=300, n_features=6, target_shape=()):
    """Return X (n_samples, n_features), y (n_samples, *target_shape) and weights (n_samples,).

    The rows are sorted, so that no chunk is representative. The first 171 have zero weight.
    """
    rng = np.random.default_rng(0)
    X = np.maximum(rng.standard_normal((n_samples, n_features)), 0)
    X = X[np.argsort(X[:, 0])]
    y = (
        3
        + X @ rng.standard_normal((n_features, *target_shape))
        + rng.standard_normal((n_samples, *target_shape))
    )
    return X, y, rng.choice([0, 0.5, 4], n_samples) * (np.arange(n_samples) > 170)


def to_dask_array(values, chunk_size=70):
    return da.from_array(values, (chunk_size, -1)[: values.ndim])


def to_unknown_chunks(values, chunk_size=70):
    return to_dask_array(values, chunk_size)[to_dask_array(np.ones(len(values), bool), chunk_size)]


def to_dask_frame(values, n_partitions=4):
    table = pd.Series(values) if values.ndim == 1 else pd.DataFrame(values).add_prefix("x")
    return dd.from_pandas(table, npartitions=n_partitions)


def to_sparse_chunks(values, chunk_size=70):
    return to_dask_array(values, chunk_size).map_blocks(sp.csr_matrix)


def to_mixed_chunks(values):
    def convert(block):
        return sp.csr_matrix(block) if block[0, 0] else block

    return to_dask_array(values).map_blocks(convert, meta=values[:0])


# The converter for X, and the converter for y and sample_weight.
LAYOUTS = {
    "arrays": (to_dask_array, to_dask_array),
    "one chunk": (lambda X: to_dask_array(X, -1), to_dask_array),
    "uneven": (lambda X: to_dask_array(X, UNEVEN_CHUNKS), lambda y: to_dask_array(y, 41)),
    "split columns": (lambda X: da.from_array(X, (70, 4)), lambda y: da.from_array(y, 100)),
    "y in memory": (lambda X: to_dask_array(X, UNEVEN_CHUNKS), np.asarray),
    "y as a list": (to_dask_frame, np.ndarray.tolist),
    "unknown": (to_unknown_chunks, to_unknown_chunks),
    "unknown, different chunks": (to_unknown_chunks, lambda y: to_unknown_chunks(y, 60)),
    "frames": (to_dask_frame, to_dask_frame),
    "frames, different chunks": (to_dask_frame, lambda y: to_dask_frame(y, 7)),
    "frame and array": (to_dask_frame, lambda y: to_dask_array(y, 90)),
    "sparse": (to_sparse_chunks, to_dask_array),
    "sparse and dense": (to_mixed_chunks, to_dask_array),
}


def assert_exact(model, X, y, weights=None):
    coef, intercept = solve_reference(X, y, model.alpha, weights)
    assert compute_relative_error(X, model.coef_, coef) < 1e-6
    assert_allclose(model.intercept_, intercept, rtol=1e-5)


@pytest.mark.parametrize(("solver", "target_shape"), [("auto", ()), ("svrg", (2,))])
@pytest.mark.parametrize(("convert_X", "convert_y"), LAYOUTS.values(), ids=LAYOUTS)
def test_fit_predict_and_score(convert_X, convert_y, solver, target_shape):
    X, y, weights = make_data(target_shape=target_shape)
    inputs = convert_X(X), convert_y(y), convert_y(weights)
    model = SGDRidge(solver=solver, random_state=0).fit(*inputs)
    assert model.solver_ == solver.replace("auto", "direct")
    assert_exact(model, X, y, weights)
    expected_predictions = X @ model.coef_.T + model.intercept_
    assert_allclose(model.predict(inputs[0]).compute(), expected_predictions, rtol=1e-12)
    assert model.score(*inputs) == pytest.approx(
        r2_score(y, expected_predictions, sample_weight=weights)
    )


@pytest.mark.parametrize("solver", ["direct", "svrg"])
@pytest.mark.parametrize(
    "params",
    [
        {"alpha": [0.1, 50]},
        {"alpha": 0.1, "scale_alpha": False},
        {"fit_intercept": False},
        {"penalty_factor": np.arange(6) ** 3},
        {"positive": True},
        {"batch_size": 50},
    ],
    ids=str,
)
@pytest.mark.filterwarnings("ignore:batch_size is ignored")
def test_parameters_match_in_memory_fit(params, solver):
    X, y, _ = make_data(target_shape=(2,))
    model = SGDRidge(**params, solver=solver, random_state=0).fit(
        to_dask_array(X), to_dask_array(y), 2.0
    )
    expected = SGDRidge(**params, solver="direct").fit(X, y, 2.0)
    assert compute_relative_error(X, model.coef_, expected.coef_) < 1e-6
    assert_allclose(model.predict(X), expected.predict(X), atol=1e-5)


@pytest.mark.parametrize("solver", ["auto", "svrg"])
@pytest.mark.parametrize("convert", [to_dask_array, to_sparse_chunks])
@pytest.mark.parametrize(
    ("alpha", "columns"),
    [
        pytest.param(1, lambda X: X + 1.7e9 * (np.arange(6) % 2), id="large offset"),
        pytest.param(0, lambda X: (1900 + 40 * X[:, :1]) ** np.arange(1, 5), id="polynomial"),
        pytest.param(0, lambda X: np.eye(6)[X.argmax(axis=1)], id="one-hot"),
        pytest.param(1, lambda X: (9 * X).astype(np.int16), id="integers"),
    ],
)
def test_ill_conditioned_and_integer_columns(alpha, columns, convert, solver):
    X, y, _ = make_data()
    model = SGDRidge(alpha, solver=solver, random_state=0).fit(
        convert(columns(X)), to_dask_array(y)
    )
    assert_exact(model, columns(X), y)


@pytest.mark.parametrize(
    ("n_features", "convert"),
    [
        (500, to_dask_array),
        (2100, to_dask_array),
        pytest.param(2**14, to_sparse_chunks, marks=pytest.mark.exhaustive),
    ],
)
def test_more_columns_than_rows(n_features, convert):
    X, y, _ = make_data(120, n_features)
    X *= X > 1.5
    model = SGDRidge(30, random_state=0).fit(convert(X), to_dask_array(y))
    assert compute_relative_error(X, model.coef_, Ridge(30).fit(X, y).coef_) < 1e-6
    assert_allclose(model.predict(convert(X)), model.predict(X))


def test_chunks_from_the_sparse_package():
    coo = pytest.importorskip("sparse").COO
    X, y, _ = make_data()
    assert_exact(SGDRidge().fit(to_dask_array(X).map_blocks(coo), y), X, y)


def test_filtered_frame_with_mixed_types():
    X, y, _ = make_data()
    table = pd.DataFrame({"a": X[:, 0], "b": X[:, 1] > 0, "c": (9 * X[:, 2]).astype(int), "y": y})
    table = table.astype({"c": "Int64", "y": "Float64"})
    dask_frame, filtered = dd.from_pandas(table, npartitions=6), table[table.a > 0].astype(float)
    dask_frame = dask_frame[dask_frame.a > 0]  # which empties the first partitions
    model = SGDRidge().fit(dask_frame[list("abc")], dask_frame.y)
    assert_exact(model, filtered[list("abc")], filtered.y)
    assert list(model.feature_names_in_) == list("abc")
    assert_allclose(model.predict(dask_frame[list("abc")]), model.predict(filtered[list("abc")]))
    for method in (model.predict, lambda X: model.score(X, dask_frame.y)):
        with pytest.raises(ValueError, match="same order"):
            method(dask_frame[list("cba")])


@pytest.mark.parametrize("convert", [to_dask_array, to_dask_frame])
def test_shapes_and_dtypes_match_in_memory_fit(convert):
    X, y, _ = make_data(target_shape=(1,))
    X = X.astype(np.float32)
    model, expected = SGDRidge().fit(convert(X), convert(y)), SGDRidge().fit(X, y)
    predictions = model.predict(convert(X))
    assert predictions.dtype == np.float32
    assert_allclose(predictions.compute(), expected.predict(X), atol=1e-5, strict=True)
    assert_allclose(model.coef_, expected.coef_, rtol=1e-6, strict=True)
    assert_allclose(model.intercept_, expected.intercept_, rtol=1e-6, strict=True)


def test_score_of_a_constant_target():
    X, y, _ = make_data()
    assert SGDRidge().fit(X, y).score(to_dask_array(X), np.ones(300)) == 0
    assert SGDRidge().fit(X, np.ones(300)).score(to_dask_array(X), np.ones(300)) == 1


def test_fit_reads_each_chunk_once_and_predict_reads_none():
    (X, y, _), reads = make_data(), []

    def read_chunk(block):
        reads.append(len(block))
        return block

    table = to_dask_array(np.column_stack([X, y])).map_blocks(read_chunk, meta=X[:0], name="read")
    predictions = SGDRidge().fit(table[:, :-1], table[:, -1]).predict(table[:, :-1])
    assert sorted(reads) == [20, 70, 70, 70, 70]
    assert isinstance(predictions, da.Array)
    assert predictions.chunks == table.chunks[:1]


@pytest.mark.parametrize("solver", ["auto", "svrg"])
def test_pickled_model_has_no_graph_and_supports_partial_fit(solver):
    X, y, _ = make_data()
    saved = pickle.dumps(
        SGDRidge(solver=solver, keep_statistics=True, random_state=0).fit(
            to_dask_array(X[:200]), y[:200]
        )
    )
    assert b"dask" not in saved
    assert_exact(pickle.loads(saved).partial_fit(X[200:], y[200:]), X, y)


@pytest.mark.parametrize(
    ("message", "corrupt"),
    [
        ("X contains NaN", lambda X, y: (to_dask_array(np.where(X > 2, np.nan, X)), y)),
        (
            "y contains infinity",
            lambda X, y: (to_dask_array(X), to_dask_array(np.where(y > 4, np.inf, y))),
        ),
        ("Negative", lambda X, y: (to_dask_array(X), y, to_dask_array(-np.ones(300)))),
        ("zero for every row", lambda X, y: (to_dask_array(X), y, np.zeros(300))),
        ("inconsistent", lambda X, y: (to_dask_array(X), to_dask_array(y[1:]))),
        ("inconsistent", lambda X, y: (to_dask_frame(X), to_dask_frame(y[1:]))),
        ("inconsistent", lambda X, y: (to_dask_frame(X), to_dask_frame(y), np.ones(299))),
        ("0 samples", lambda X, y: (to_dask_array(X[:0]), to_dask_array(y[:0]))),
        ("two dimensions", lambda X, y: (to_dask_array(y), y)),
        ("known, positive number", lambda X, y: (to_unknown_chunks(X).T, y)),
        ("known, positive number", lambda X, y: (to_dask_array(X), to_unknown_chunks(X.T).T)),
        ("requires y", lambda X, y: (to_dask_array(X), None)),
        ("column 'label'.*convert string", lambda X, y: (to_dask_frame(X).assign(label="a"), y)),
    ],
)
def test_invalid_input_leaves_model_unchanged(message, corrupt):
    X, y, _ = make_data()
    model = SGDRidge().fit(X, y)
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=message):
        model.fit(*corrupt(X, y))
    assert pickle.dumps(model) == before


@pytest.mark.parametrize(
    ("message", "method"),
    [
        ("after every row", SGDRidge(solver="sgd").fit),
        ("after every row", SGDRidge(solver="sdca").fit),
        ("after every row", SGDRidge(learning_rate=0.1).fit),
        ("Pass Dask collections to fit", SGDRidge().partial_fit),
        ("after every row", SGDRidgeCV(solver="sgd").fit),
    ],
)
def test_unsupported_method_error_names_the_cause(message, method):
    with pytest.raises(ValueError, match=message):
        method(da.ones((9, 2)), da.ones(9))


def test_dask_is_not_imported_for_other_input():
    script = """if True:
        import sys
        from sklearn_sgdridge import SGDRidge
        rows = [[0], [1]], [0, 1]
        SGDRidge().fit(*rows).partial_fit(*rows).score(*rows)
        assert "dask" not in sys.modules
    """
    subprocess.run([sys.executable, "-c", script], check=True)


# Row alignment

COLUMNS = ["a", "b", "c"]
SHUFFLES = {
    "shuffle": lambda frame: frame.shuffle("key", ignore_index=True),
    "merge": lambda frame: frame.merge(make_lookup_frame(2), on="key", broadcast=False),
    "set_index": lambda frame: frame.set_index("key"),
    "sort_values": lambda frame: frame.sort_values("key"),
    "groupby": lambda frame: frame.groupby("key").mean(split_out=2),
}
DETERMINISTIC_OPERATIONS = {
    "sample": lambda frame: frame.sample(frac=0.5, random_state=0),
    "groupby": lambda frame: frame.groupby("key").mean(split_out=1),
    "merge": lambda frame: make_lookup_frame(1).merge(frame, on="key"),
    "broadcast": lambda frame: frame.merge(make_lookup_frame(2), on="key", broadcast=True),
}


def make_table():
    """Return a pandas DataFrame with features COLUMNS, a target, a weight and a join key."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.standard_normal((300, 3)), columns=COLUMNS)
    y = 3 + table @ [1.0, 2.0, 3.0] + rng.standard_normal(300)
    return table.assign(y=y, weight=rng.random(300), key=rng.integers(37, size=300))


def make_lookup_frame(n_partitions):
    keys = np.random.default_rng(0).permutation(37)
    return dd.from_pandas(pd.DataFrame({"key": keys}), npartitions=n_partitions)


def select_inputs(frame):
    return frame[COLUMNS], frame.y, frame.weight


def assert_aligned(inputs, frame, solver="auto"):
    """Check `fit` and `score` on `inputs` against the rows of the Dask DataFrame `frame`."""
    X, y, weights = (values.to_numpy() for values in select_inputs(frame.compute()))
    model = SGDRidge(solver=solver, random_state=0).fit(*inputs)
    assert_exact(model, X, y, weights)
    expected = r2_score(y, X @ model.coef_ + model.intercept_, sample_weight=weights)
    assert model.score(*inputs) == pytest.approx(expected)


def assert_requires_persist(*inputs):
    model = SGDRidge().fit(np.eye(3), np.arange(3))
    for method in model.fit, model.score:
        with pytest.raises(ValueError, match=r"persist\(\)"):
            method(*inputs)


def check_shuffled_frame(frame):
    """Inputs that share the shuffle are aligned, and every other combination is rejected."""
    X, y, weights = select_inputs(frame)
    persisted = frame.persist()
    assert_aligned((X, y, weights), persisted)
    assert_aligned([values.values for values in select_inputs(persisted)], persisted)
    assert_requires_persist(X.values, y.values)
    assert_requires_persist(X.to_dask_array(lengths=True), y.to_dask_array(lengths=True))
    assert_requires_persist(X, y, weights.values)
    assert_requires_persist(X, y.compute())
    assert_requires_persist(X.compute(), y)


@pytest.mark.parametrize(
    ("operation", "method"),
    [
        ("shuffle", "disk"),
        *(
            pytest.param(name, "disk", marks=pytest.mark.exhaustive)
            for name in SHUFFLES
            if name != "shuffle"
        ),
        pytest.param("merge", "tasks", marks=pytest.mark.exhaustive),
    ],
)
def test_shuffled_frame_on_threads(operation, method):
    with dask.config.set({"scheduler": "threads", "dataframe.shuffle.method": method}):
        check_shuffled_frame(SHUFFLES[operation](dd.from_pandas(make_table(), npartitions=2)))


def test_slices_of_one_shuffled_array():
    with dask.config.set(scheduler="threads"):
        frame = dd.from_pandas(make_table(), npartitions=3).shuffle("key")
        array = frame[[*COLUMNS, "y", "weight"]].values
        assert_aligned((array[:, :3], array[:, 3], array[:, 4]), frame)


def test_shuffled_frame_in_an_iterative_fit():
    with dask.config.set(scheduler="threads"):
        frame = dd.from_pandas(make_table(), npartitions=3).shuffle("key")
        assert_aligned(select_inputs(frame), frame, "svrg")


@pytest.mark.parametrize("operation", mark_exhaustive_except(DETERMINISTIC_OPERATIONS, "merge"))
def test_arrays_from_a_deterministic_frame(operation):
    frame = DETERMINISTIC_OPERATIONS[operation](dd.from_pandas(make_table(), npartitions=4))
    assert_aligned([values.values for values in select_inputs(frame)], frame)


@pytest.mark.parametrize("solver", ["direct", "svrg"])
def test_row_order_that_changes_between_evaluations(solver):
    table, seeds = make_table(), iter(range(10**6))
    frame = dd.from_pandas(table, npartitions=3).map_partitions(
        lambda partition: partition.sample(frac=1, random_state=next(seeds)), meta=table
    )
    X, y, weights = select_inputs(frame)
    assert_aligned((X, y, weights), frame, solver)
    assert_aligned((X, y.repartition(npartitions=2), weights), frame, solver)
    assert_requires_persist(X.values, y.values)
    assert_requires_persist(X.persist(), y.persist())


@pytest.mark.parametrize("is_size_constant", [True, False])
def test_rows_that_change_between_passes_are_rejected(is_size_constant):
    table, seeds = make_table(), iter(range(10**6))

    def sample_rows(partition):
        seed = next(seeds)
        return partition.sample(50 if is_size_constant else 50 + seed, random_state=seed)

    X, y, _ = select_inputs(
        dd.from_pandas(table, npartitions=3).map_partitions(sample_rows, meta=table)
    )
    with pytest.raises(ValueError, match=r"changed between two passes.*persist\(\)"):
        SGDRidge(solver="svrg", random_state=0).fit(X, y)
    if not is_size_constant:
        with pytest.raises(ValueError, match=r"size changes.*persist\(\)"):
            SGDRidge().fit(X, y.repartition(npartitions=2))


def test_different_indexes_are_matched_by_position():
    table = make_table()
    frame = dd.from_pandas(table.assign(group=table.key % 2), npartitions=3)
    frame = frame.groupby(["key", "group"]).mean(split_out=1)
    X, y, weights = select_inputs(frame)
    assert_aligned((X, y.reset_index(drop=True), weights), frame)


def test_fused_parquet_partitions(tmp_path):
    table = make_table()
    padding = {f"unused_{index}": 0.0 for index in range(4)}
    dd.from_pandas(table.assign(**padding), npartitions=12).to_parquet(tmp_path)
    frame = dd.read_parquet(tmp_path).fillna(0)
    assert frame[COLUMNS].optimize().npartitions < frame.npartitions
    model = SGDRidge().fit(table[COLUMNS], table.y)
    assert_allclose(model.predict(frame[COLUMNS]).compute(), model.predict(table[COLUMNS]))
    assert_aligned([values.values for values in select_inputs(frame)], frame)

    # The row order of this join depends on the partitions, which differ between X and y.
    joined = make_lookup_frame(1).merge(frame, on="key")
    assert_aligned(select_inputs(joined), joined)
    assert_requires_persist(joined[COLUMNS].values, joined.y.values)
    assert_requires_persist(joined[COLUMNS], joined.y.compute())
    grouped = frame.groupby("key").mean()
    assert_requires_persist(grouped[COLUMNS].values, grouped.y.values)


ORDER_PRESERVING_OPERATIONS = {
    "projection": lambda frame: frame,
    "filter": lambda frame: frame[(frame.a > -1) & ~frame.key.isin([3])].query("b < 2").dropna(),
    "assign": lambda frame: frame.assign(a=np.exp(frame.a), b=frame.b.map(abs, meta=frame.b)),
    "astype": lambda frame: frame.astype({"key": float}).fillna(0).clip(-9, 9).round(3),
    "rename": lambda frame: frame.drop(columns="a").rename(columns={"key": "a"}).reset_index(),
    "accessor": lambda frame: frame.assign(a=frame.key.astype(str).str.len().astype(float)),
    "standardize": lambda frame: frame.assign(a=(frame.a - frame.a.mean()) / frame.a.std()),
    "window": lambda frame: frame.assign(a=frame.a.cumsum(), b=frame.b.shift().fillna(0)),
    "repartition": lambda frame: frame.repartition(npartitions=2),
    "concat": lambda frame: dd.concat([frame, frame[frame.a > 0]]),
}
REORDERING_OPERATIONS = {
    **SHUFFLES,
    **{f"deterministic {name}": each for name, each in DETERMINISTIC_OPERATIONS.items()},
    "join": lambda frame: make_lookup_frame(1).join(frame.set_index("key"), on="key"),
    "outer merge": lambda frame: frame.merge(make_lookup_frame(1), on="key", how="outer"),
    "filtered merge": lambda frame: make_lookup_frame(1).merge(frame, on="key").query("a > 0"),
    "drop_duplicates": lambda frame: frame.drop_duplicates("key"),
    "value_counts": lambda frame: frame.merge(frame.key.value_counts().reset_index(), on="key"),
    "map_partitions": lambda frame: frame.map_partitions(lambda rows: rows.sort_values("key")),
    "random_split": lambda frame: frame.random_split([0.5, 0.5], random_state=0)[0],
}


@pytest.fixture(params=["pandas", "csv", "fsspec", "arrow"])
def source_frame(request, tmp_path):
    """A Dask DataFrame whose target is an exact function of COLUMNS, from each reader."""
    table = make_table().assign(y=lambda rows: rows[COLUMNS] @ [1, 2, 3], unused=0.0)
    frame = dd.from_pandas(table, npartitions=6)
    if request.param == "csv":
        frame = dd.read_csv(frame.to_csv(tmp_path / "*.csv", index=False))
    elif request.param != "pandas":
        frame.to_parquet(tmp_path, write_index=False)
        frame = dd.read_parquet(tmp_path, filesystem=request.param)
    # Partitions are then fused according to the columns that are read, as for large files.
    with dask.config.set({"dataframe.parquet.minimum-partition-size": 1}):
        yield frame


def iter_separate_inputs(frame):
    """Yield pairs of X and y, of which at least one was optimized without the other."""
    X, y, _ = select_inputs(frame)
    yield X.values, y.values
    yield X, y.values
    yield X.values, y.compute()
    yield X.compute(), y


def check_aligned_or_rejected(frame):
    for inputs in iter_separate_inputs(frame):
        message = None
        try:
            assert_allclose(SGDRidge(1e-9).fit(*inputs).coef_, [1, 2, 3], rtol=1e-6)
        except ValueError as error:
            message = str(error)
        assert message is None or "persist()" in message


@pytest.mark.parametrize(
    "operation",
    mark_exhaustive_except(ORDER_PRESERVING_OPERATIONS, "projection", "filter", "assign", "concat"),
)
def test_order_preserving_operations_are_accepted(source_frame, operation):
    frame = ORDER_PRESERVING_OPERATIONS[operation](source_frame)
    X, y, _ = select_inputs(frame.compute())
    for inputs in iter_separate_inputs(frame):
        assert_exact(SGDRidge().fit(*inputs), X.to_numpy(), y.to_numpy())


@pytest.mark.parametrize(
    "source_frame", ["arrow", *mark_exhaustive("pandas", "csv", "fsspec")], indirect=True
)
def test_arrays_with_known_lengths_are_accepted(source_frame):
    frame = ORDER_PRESERVING_OPERATIONS["filter"](source_frame)
    assert_aligned([each.to_dask_array(lengths=True) for each in select_inputs(frame)], frame)


@pytest.mark.parametrize(
    "operation",
    mark_exhaustive_except(
        REORDERING_OPERATIONS, "merge", "sort_values", "deterministic merge", "map_partitions"
    ),
)
def test_reordered_frame_is_aligned_or_rejected(source_frame, operation):
    with dask.config.set(scheduler="threads"):
        frame = REORDERING_OPERATIONS[operation](source_frame)
        check_aligned_or_rejected(frame)
        X, y, _ = select_inputs(frame.persist())
        assert_allclose(SGDRidge(1e-9).fit(X.values, y.values).coef_, [1, 2, 3], rtol=1e-6)


@pytest.mark.parametrize("source_frame", ["fsspec", "arrow"], indirect=True)
@pytest.mark.parametrize(
    "estimator", [SGDRidge, SGDRidgeCV, SGDRidgeClassifier, SGDRidgeClassifierCV]
)
def test_every_estimator_rejects_a_parquet_merge(source_frame, estimator):
    frame = make_lookup_frame(1).merge(source_frame, on="key")
    frame, table = frame.assign(y=(frame.y > 0).astype(int)), make_table()
    model = estimator().fit(table[COLUMNS], table.y > 3)
    for inputs in iter_separate_inputs(frame):
        for method in model.score, estimator().fit:
            with pytest.raises(ValueError, match=r"cannot be aligned.*persist\(\)"):
                method(*inputs)


def test_unknown_operation_is_rejected():
    frame = dd.from_pandas(make_table(), npartitions=3)
    X = frame[COLUMNS].map_partitions(lambda rows: rows[::-1], enforce_metadata=False)
    assert_requires_persist(X.values, frame.y.values)
    assert_requires_persist(X, frame.y.compute())


def test_shuffle_is_detected_through_other_collections():
    X, y, _ = select_inputs(dd.from_pandas(make_table(), npartitions=3).shuffle("key"))
    assert_requires_persist((2 * X.values).map_blocks(np.abs), y.values + 1)
    assert_requires_persist(*dask.optimize(X.values), *dask.optimize(y.values))
    assert_requires_persist(dd.from_dask_array(X.values), dd.from_dask_array(y.values))
    assert_requires_persist(dd.from_delayed(X.to_delayed()), dd.from_delayed(y.to_delayed()))
    chunks = [da.from_delayed(each.values, (np.nan,), float) for each in y.to_delayed()]
    assert_requires_persist(np.ones((300, 3)), da.concatenate(chunks))


def test_random_order_after_the_first_partition_is_rejected():
    table, seeds = make_table(), iter(range(10**6))

    def permute_rows(rows):
        return rows if 0 in rows.index else rows.sample(frac=1, random_state=next(seeds))

    frame = dd.from_pandas(table, npartitions=3).map_partitions(permute_rows, meta=table)
    for inputs in iter_separate_inputs(frame):
        assert_requires_persist(*inputs)


def test_array_operations_are_accepted():
    X = da.random.default_rng(0).normal(size=(300, 3), chunks=(70, -1))
    X = (X - X.mean(axis=0)).map_blocks(np.tanh)[::-1]
    y = X @ np.array([1, 2, 3])
    frames = dd.from_dask_array(X), dd.from_dask_array(y)
    for inputs in (X, y), (X, y.compute()), frames, [each.values for each in frames]:
        assert_allclose(SGDRidge(1e-9).fit(*inputs).coef_, [1, 2, 3], rtol=1e-6)


# Input types


@pytest.mark.parametrize("convert", [to_dask_array, to_unknown_chunks, to_dask_frame])
@pytest.mark.parametrize("fit_mode", ["auto", "partial_fit", "cv"])
def test_in_memory_X_with_dask_y(fit_mode, convert):
    X, y, weights = make_data(target_shape=(2,))
    weights += 1

    def fit_model(*inputs):
        model = SGDRidgeCV([1.0], scoring="r2") if fit_mode == "cv" else SGDRidge()
        return (model.partial_fit if fit_mode == "partial_fit" else model.fit)(X, *inputs)

    for target in y, y[:, 0]:
        model = fit_model(convert(target), convert(weights))
        assert_array_equal(model.coef_, fit_model(target, weights).coef_)
        assert model.score(X, convert(target), convert(weights)) == model.score(X, target, weights)


def test_pipeline_on_a_dask_frame():
    table, pipeline = make_table(), make_pipeline(StandardScaler(), SGDRidge())
    frame = dd.from_pandas(table, npartitions=3)
    expected = pipeline.fit(table[COLUMNS], table.y)[-1].coef_
    assert_allclose(pipeline.fit(frame[COLUMNS], frame.y)[-1].coef_, expected)


@pytest.mark.parametrize("name", ["X", "y", "sample_weight"])
@pytest.mark.parametrize("chunks", [None, 70, 4])
def test_masked_values_are_rejected(name, chunks):
    X, y, weights = make_data(12)
    inputs = {"X": X, "y": y, "sample_weight": weights + 1}
    masked = np.ma.masked_equal(inputs[name], inputs[name].max())
    if chunks:
        masked = da.from_array(masked, chunks, asarray=False)
    for X_input in X, to_dask_array(X, 5):
        with pytest.raises(ValueError, match=f"{name} contains masked"):
            SGDRidge().fit(**inputs | {"X": X_input} | {name: masked})


def test_scalar_sample_weight():
    X, y, _ = make_data()
    weights = np.full(300, 2.0)
    for weight in 2, np.array(2.0), to_dask_array(weights).mean(), to_dask_frame(weights).mean():
        model = SGDRidge().fit(to_dask_array(X), to_dask_array(y), weight)
        assert_exact(model, X, y, weights)


@pytest.mark.parametrize("convert", [to_dask_array, to_dask_frame])
def test_temporal_values_are_rejected(convert):
    X, y, _ = make_data(n_features=1)
    durations = np.arange(300).astype("timedelta64[s]")
    dates, model = np.datetime64("2024-01-01") + durations, SGDRidge().fit(X, y)
    location = " in column 'x0'" if convert is to_dask_frame else " "
    for values in dates, durations:
        X_temporal = convert(values[:, None])
        with pytest.raises(ValueError, match=f"X has date, time or duration values{location}"):
            model.predict(X_temporal)  # without compute()
        for method in model.fit, model.score:
            for name, inputs in [
                ("X", (X_temporal, y)),
                ("y", (to_dask_array(X), convert(values))),
                ("y", (to_dask_array(X), values)),
                ("y", (X, convert(values))),
                ("sample_weight", (to_dask_array(X), y, convert(values))),
            ]:
                with pytest.raises(ValueError, match=f"{name} has date, time or duration"):
                    method(*inputs)


@pytest.mark.parametrize("convert_string", [True, False])
def test_object_column_of_dates_is_rejected_by_name(convert_string):
    table = make_table().assign(b=pd.date_range("2024-01-01", periods=300).date)
    with dask.config.set({"dataframe.convert-string": convert_string}):
        frame = dd.from_pandas(table, npartitions=3)
    with pytest.raises(ValueError, match="column 'b'"):
        SGDRidge().fit(frame[COLUMNS], frame.y)


def test_sparse_pandas_partitions():
    table = make_table()
    X = pd.get_dummies(table.key.astype(str), sparse=True).assign(a=table.a)
    frame, dense = dd.from_pandas(X, npartitions=3), X.to_numpy(float)
    model = SGDRidge().fit(frame, table.y)
    assert_exact(model, dense, table.y)
    assert_allclose(model.predict(frame).compute(), dense @ model.coef_ + model.intercept_)


@pytest.mark.parametrize("convert", [to_dask_array, to_dask_frame])
def test_assigned_coefficients(convert):
    (X, y, _), model = make_data(), SGDRidge()
    model.coef_, model.intercept_ = np.arange(6), 0.5
    expected = X @ model.coef_ + 0.5
    assert_allclose(model.predict(convert(X)).compute(), expected)
    assert model.score(convert(X), y) == pytest.approx(r2_score(y, expected))
    for method in model.predict, lambda X: model.score(X, y):
        with pytest.raises(ValueError, match="X has 5 features, but SGDRidge is expecting 6"):
            method(convert(X[:, :5]))


# Distributed scheduler


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    loopback = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": None}
    temporary_directory = str(tmp_path_factory.mktemp("dask"))
    with (
        # Otherwise an idle worker may copy a chunk from a busy one, depending on timing.
        dask.config.set(
            {
                "distributed.scheduler.work-stealing": False,
                "temporary-directory": temporary_directory,
            }
        ),
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **loopback) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


def scatter_chunks(client, values, chunk_size):
    """Return `values` as a Dask array whose chunks are assigned to the workers round-robin."""
    workers, chunks = list(client.nthreads()), np.split(values, len(values) // chunk_size)
    futures = (
        client.scatter(chunk, workers=workers[index % 2], hash=False)
        for index, chunk in enumerate(chunks)
    )
    return da.concatenate([da.from_delayed(each, chunks[0].shape, float) for each in futures])


def test_cluster_listens_on_loopback_only(client):
    pids = {os.getpid(), *client.run(os.getpid).values()}
    sockets = [each for pid in pids for each in psutil.Process(pid).net_connections()]
    listening = {each.laddr for each in sockets if each.status == psutil.CONN_LISTEN}
    http_ports = client.run(lambda dask_worker: dask_worker.http_server.port).values()
    assert len(pids) == 3
    assert {address.ip for address in listening} == {"127.0.0.1"}
    assert {client.cluster.scheduler.http_server.port, *http_ports} < {a.port for a in listening}


@pytest.mark.parametrize(
    "layout", ["uneven", *mark_exhaustive("frames, different chunks", "sparse")]
)
def test_cluster_matches_in_memory_fit(client, layout):
    (X, y, weights), (convert_X, convert_y) = make_data(), LAYOUTS[layout]
    inputs = dask.persist(convert_X(X))[0], convert_y(y), convert_y(weights)
    model = SGDRidge().fit(*inputs)
    assert_exact(model, X, y, weights)
    expected_predictions = model.predict(inputs[0]).compute()
    assert model.score(*inputs) == pytest.approx(
        r2_score(y, expected_predictions, sample_weight=weights)
    )


@pytest.mark.parametrize("operation", ["shuffle", *mark_exhaustive("merge")])
def test_shuffled_frame_on_a_cluster(client, operation):
    check_shuffled_frame(SHUFFLES[operation](dd.from_pandas(make_table(), npartitions=2)))


@pytest.mark.parametrize("source_frame", ["arrow", *mark_exhaustive("fsspec")], indirect=True)
@pytest.mark.parametrize(
    "operation", ["deterministic merge", *mark_exhaustive("merge", "sort_values")]
)
def test_reordered_parquet_on_a_cluster(client, source_frame, operation):
    frame = REORDERING_OPERATIONS[operation](source_frame)
    assert_requires_persist(frame[COLUMNS].values, frame.y.values)
    for inputs in iter_separate_inputs(frame.persist()):
        assert_allclose(SGDRidge(1e-9).fit(*inputs).coef_, [1, 2, 3], rtol=1e-6)


@pytest.mark.parametrize("solver", ["direct", *mark_exhaustive("svrg")])
def test_rows_stay_on_their_workers(client, solver):
    def pop_bytes_sent(dask_worker):
        """Return the bytes sent to other workers and to the client since the last call."""
        log = dask_worker.transfer_outgoing_log
        return sum(log.pop()["compressed"] for _ in range(len(log)))

    X, y, _ = make_data(40_000, 20)
    inputs = scatter_chunks(client, X, 5000), scatter_chunks(client, y, 5000)
    client.run(pop_bytes_sent)
    model = SGDRidge(solver=solver, random_state=0).fit(*inputs)
    assert_exact(model, X, y)
    assert model.predict(inputs[0]).mean().compute() == pytest.approx(y.mean())
    assert 0 < sum(client.run(pop_bytes_sent).values()) < X[:5000].nbytes / 2


def test_grid_search_on_joblib_dask_backend(client):
    X, y, _ = make_data()
    grid = {"alpha": [0.1, 10, 1000]}

    def get_scores(model, X, y):
        return {"r2": model.score(X, y), "pid": os.getpid()}

    search = GridSearchCV(SGDRidge(), grid, scoring=get_scores, refit="r2", cv=3, n_jobs=2)
    with joblib.parallel_config(backend="dask"):
        results = search.fit(X, y).cv_results_
    expected = GridSearchCV(Ridge(), grid, cv=3).fit(X, y).cv_results_["mean_test_score"]
    assert_allclose(results["mean_test_r2"], expected, rtol=1e-9)
    assert set(results["split0_test_pid"]) <= set(client.run(os.getpid).values())


@pytest.mark.parametrize(
    ("solver", "fatal_read"),
    [
        ("direct", 2),
        pytest.param("cg", 11, marks=pytest.mark.exhaustive),
        pytest.param("svrg", 11, marks=pytest.mark.exhaustive),
    ],
)
def test_worker_failure_does_not_change_result(client, solver, fatal_read, tmp_path):
    """The worker that performs read number `fatal_read` exits, in the first or a later pass."""
    X, y, _ = make_data()

    def read_chunk(block):
        for count in range(fatal_read):
            with contextlib.suppress(FileExistsError):
                (tmp_path / str(count)).touch(exist_ok=False)
                if count == fatal_read - 1:
                    os._exit(1)
                break
        return block

    client.wait_for_workers(2)
    workers, model = set(client.nthreads()), SGDRidge(solver=solver, random_state=0)
    expected = model.fit(to_dask_array(X), y).coef_
    model.fit(to_dask_array(X).map_blocks(read_chunk, meta=X[:0]), y)
    assert len(workers - set(client.nthreads())) == 1
    assert_array_equal(model.coef_, expected)
    assert_exact(model, X, y)
