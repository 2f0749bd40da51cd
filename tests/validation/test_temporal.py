"""Dates, times and durations are rejected in every container, with the column's name."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

from sklearn_sgdridge import SGDRidge, SGDRidgeCV

pa = pytest.importorskip("pyarrow")

NUMBERS = np.arange(20.0)
DURATIONS = np.arange(20).astype("timedelta64[D]").astype("timedelta64[us]")
DATES = np.datetime64("2024-01-01") + DURATIONS
INDEX = pd.DatetimeIndex(DATES)

PANDAS_COLUMNS = {
    "datetime": DATES,
    "datetime with null": pd.Series(DATES).shift(),
    "time zone": INDEX.tz_localize("UTC"),
    "timedelta": DURATIONS,
    "period": INDEX.to_period("D"),
    "date objects": INDEX.date,
    "time objects": INDEX.time,
    "one datetime64 object": pd.Series([*NUMBERS[1:], DATES[0]], dtype=object),
    "categorical": pd.Categorical(DATES),
    "categorical of date objects": pd.Categorical(INDEX.date),
    "sparse": pd.arrays.SparseArray(DATES),
}
ARROW_COLUMNS = {
    "timestamp with null": pa.array(DATES, mask=NUMBERS == 0),
    "date": pa.array(INDEX.date),
    "time": pa.array(INDEX.time),
    "duration": pa.array(DURATIONS),
    "dictionary": pa.array(DATES).dictionary_encode(),
}
ARROW_CONVERTERS = {
    "table": lambda table: table,
    "record batch": lambda table: table.to_batches()[0],
    "pandas": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.from_arrow,
}
FRAMES = {
    f"pandas, {name}": pd.DataFrame({"price": NUMBERS, "sold_at": column})
    for name, column in PANDAS_COLUMNS.items()
} | {
    f"arrow {container}, {name}": convert(pa.table({"price": NUMBERS, "sold_at": column}))
    for container, convert in ARROW_CONVERTERS.items()
    for name, column in ARROW_COLUMNS.items()
}
ARRAYS = {
    "datetime64": DATES,
    "timedelta64": DURATIONS,
    "structured": DATES.astype([("sold_at", DATES.dtype)]),
    "date objects": INDEX.date,
    "datetime64 objects": np.array(list(DATES), dtype=object),
}


def assert_rejected(message, X, y, sample_weight=None):
    """Check every method that takes the arguments, on models with the features of X."""
    X_valid = np.column_stack([NUMBERS, NUMBERS**2])
    if hasattr(X, "columns"):
        X_valid = pd.DataFrame(X_valid, columns=["price", "sold_at"])
    model = SGDRidge().fit(X_valid, NUMBERS)
    methods = [SGDRidge().fit, SGDRidge().partial_fit, SGDRidgeCV().fit]
    methods += [model.partial_fit, model.score]
    if message.startswith("X"):
        methods.append(lambda X, y, sample_weight: model.predict(X))
    for method in methods:
        with pytest.raises(ValueError, match=message):
            method(X, y, sample_weight)


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize("frame", FRAMES.values(), ids=FRAMES)
def test_temporal_column_is_rejected_by_name(frame):
    X, message = np.ones((20, 2)), "has date, time or duration values"
    assert_rejected(f"X {message} in column 'sold_at'.*Convert", frame, NUMBERS)
    assert_rejected(f"y {message} in column 'sold_at'", X, frame)
    assert_rejected(f"y {message}", X, frame["sold_at"])
    assert_rejected(f"sample_weight {message}", X, NUMBERS, frame["sold_at"])


@pytest.mark.parametrize("values", ARRAYS.values(), ids=ARRAYS)
@pytest.mark.parametrize("convert", [np.asarray, list])
def test_temporal_array_is_rejected(convert, values):
    X = np.ones((20, 2))
    assert_rejected("X has date", convert(np.column_stack([values, values])), NUMBERS)
    assert_rejected("y has date", X, convert(values))
    assert_rejected("sample_weight has date", X, NUMBERS, convert(values))


def test_object_array_error_names_the_column_index():
    assert_rejected("X has .* in column 1", list(zip(NUMBERS, DATES, strict=True)), NUMBERS)


def test_temporal_index_is_rejected_as_target():
    for index in INDEX, INDEX.tz_localize("UTC"), INDEX.to_period("D"):
        assert_rejected("y has date", np.ones((20, 2)), index)


def test_conversions_in_the_error_message_are_independent_of_the_unit():
    start = INDEX[0].to_pydatetime()
    for dates in DATES, DATES.astype("datetime64[ns]"):
        for X in (
            (pd.DataFrame({"sold_at": dates}) - start) / np.timedelta64(1, "D"),
            pl.DataFrame({"sold_at": dates}).select((pl.col("sold_at") - start).dt.total_days()),
        ):
            assert_allclose(SGDRidge(0).fit(X, NUMBERS).coef_, [1])


@pytest.mark.filterwarnings("error")
def test_lazy_frame_error_names_collect():
    frame, X = pl.LazyFrame({"price": NUMBERS, "sold_at": NUMBERS}), np.ones((20, 2))
    model = SGDRidge().fit(frame.collect(), NUMBERS)
    for method in model.fit, model.partial_fit, model.score, lambda X, y: model.predict(X):
        with pytest.raises(ValueError, match=r"X\.collect\(\)"):
            method(frame, NUMBERS)
    assert_rejected(r"y\.collect\(\)", X, frame)
    assert_rejected(r"sample_weight\.collect\(\)", X, NUMBERS, frame)
