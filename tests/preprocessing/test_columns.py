"""Conversion of each column type, and the errors for invalid columns."""

import datetime
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from fastlvq import CART, LVQ1, SymbolicEncoder, aggregate
from fastlvq.preprocessing.validation import take_rows
from tests.catalogue import CLASSIFIERS, EDITORS, create_seeded
from tests.data import make_blobs
from tests.preprocessing.mixed import (
    LIBRARIES,
    TABLE_CLASSIFIERS,
    TABLE_ESTIMATORS,
    get_library_name,
    make_frame,
    make_mixed_cells,
    make_mixed_frame,
)

DAYS = [datetime.datetime(2020, 1, 1), datetime.datetime(2020, 2, 1), None]
DAY_SECONDS = [1577836800, 1580515200]
DATES = pd.Series(DAYS)
TEXT_DATES = ["2020-01-01", "2020-02-01T09:00+09:00", None]
DURATIONS = [datetime.timedelta(hours=1), datetime.timedelta(hours=2), None]
TIMES = [datetime.time(1), datetime.time(2), None]
DECIMALS = [Decimal(1), Decimal("2.5"), None]
# Each column has two values and a missing one, and is paired with the raw values of the first two.
COLUMNS = {
    "nullable integers": (pd.Series([1, 2, None], dtype="Int64"), [1, 2]),
    "nullable floats": (pd.Series([1, 2, None], dtype="Float32"), [1, 2]),
    "nullable booleans": (pd.Series([True, False, None], dtype="boolean"), [1, 0]),
    "object booleans": (pd.Series([True, False, None]), [1, 0]),
    "sparse": (pd.Series([1, 0, np.nan], dtype="Sparse[float]"), [1, 0]),
    "decimals": (pd.Series(DECIMALS), [1, 2.5]),
    "numbers as text": (pd.Series(["1", " 2.5", ""]), [1, 2.5]),
    "nullable text": (pd.Series(["b", "a", None], dtype="string"), [1, 0]),
    "mixed objects": (pd.Series(["a", 7, pd.NA]), [1, 0]),
    "other objects": (pd.Series([uuid.UUID(int=1), uuid.UUID(int=2), None]), [0, 1]),
    "integer categories": (pd.Series([20, 10, None], dtype="category"), [1, 0]),
    "ordered integers": (pd.Series(pd.Categorical([3, 1, None], [3, 2, 1], True)), [0, 2]),
    "bins": (pd.Series(pd.cut([11, 3, np.nan], [0, 2, 10, 20])), [2, 1]),
    "date categories": (DATES.astype("category"), [0, 1]),
    "dates": (DATES, DAY_SECONDS),
    "dates in seconds": (DATES.astype("M8[s]"), DAY_SECONDS),
    "dates with a time zone": (
        DATES.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"),
        DAY_SECONDS,
    ),
    "date objects": (DATES.dt.date, DAY_SECONDS),
    "dates as text": (pd.Series(TEXT_DATES), DAY_SECONDS),
    "dates with the year first": (pd.Series(["2020/1/1", "2020/02/01 00:00", ""]), DAY_SECONDS),
    "dates with month names": (pd.Series(["01-JAN-2020", "February 1, 2020", None]), DAY_SECONDS),
    "versions": (pd.Series(["1.2.10", "1.2.11", None]), [0, 1]),
    "ambiguous dates as categories": (
        pd.Series(["01/01/2020", "01/02/2020", None], dtype="category"),
        [0, 1],
    ),
    "periods": (DATES.dt.to_period("M"), DAY_SECONDS),
    "durations": (pd.Series(DURATIONS), [3600, 7200]),
    "times": (pd.Series(TIMES), [3600, 7200]),
    "polars integers": (pl.Series([1, 2, None]), [1, 2]),
    "polars NaN": (pl.Series([1, 2, np.nan], dtype=pl.Float32), [1, 2]),
    "polars booleans": (pl.Series([True, False, None]), [1, 0]),
    "polars decimals": (pl.Series(DECIMALS), [1, 2.5]),
    "polars categories": (pl.Series(["b", "a", None], dtype=pl.Categorical), [1, 0]),
    "polars dates": (pl.Series(DAYS).dt.date(), DAY_SECONDS),
    "polars dates with a time zone": (
        pl.Series(DAYS).dt.replace_time_zone("UTC").dt.convert_time_zone("Asia/Tokyo"),
        DAY_SECONDS,
    ),
    "polars dates as text": (pl.Series(TEXT_DATES), DAY_SECONDS),
    "polars durations": (pl.Series(DURATIONS), [3600, 7200]),
    "polars times": (pl.Series(TIMES), [3600, 7200]),
}
OTHER_COLUMNS = [{}, {"number": [0.5, 1, 2]}, {"number": [0.5, 1, 2], "text": list("aba")}]
parametrize_library = pytest.mark.parametrize("library", LIBRARIES, ids=get_library_name)
parametrize_row_count = pytest.mark.parametrize("n_rows", [6, 240])


def assert_raw_values_equal(frame, expected):
    for n_rows in (6, 21_000):
        indices = np.arange(n_rows) % 3
        rows = take_rows(frame, indices)
        model = LVQ1(n_prototypes=3, n_steps=0, init="random").fit(rows, indices)
        assert_array_equal(model.as_rows(rows)[:, 0], np.array([*expected, np.nan])[indices])
        assert model.score(rows, indices) == 1


@pytest.mark.parametrize("name", COLUMNS)
def test_column_is_converted_to_raw_values(name):
    column, expected = COLUMNS[name]
    library = pl if isinstance(column, pl.Series) else pd
    for others in OTHER_COLUMNS:
        assert_raw_values_equal(library.DataFrame({"column": column} | others), expected)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([1, 2, None], [1, 2]),
        ([True, False, None], [1, 0]),
        (["b", "a", None], [1, 0]),
        (DECIMALS, [1, 2.5]),
        (DAYS, DAY_SECONDS),
        (DURATIONS, [3600, 7200]),
    ],
)
def test_arrow_column_is_converted_to_raw_values(cells, expected):
    table = pytest.importorskip("pyarrow").table({"column": cells, "number": [0.5, 1, 2]})
    assert_raw_values_equal(table, expected)
    assert_raw_values_equal(table.to_pandas(types_mapper=pd.ArrowDtype), expected)


@pytest.mark.parametrize("order", [["small", "medium", "large"], [30, 20, 10]])
@pytest.mark.parametrize("n_chunks", [1, 2])
@pytest.mark.parametrize("in_pandas", [False, True])
def test_ordered_arrow_dictionary_preserves_order(order, n_chunks, in_pandas):
    pa = pytest.importorskip("pyarrow")
    chunk = pa.DictionaryArray.from_arrays([2, 0, None], order, ordered=True)
    table = pa.table({"size": pa.chunked_array([chunk] * n_chunks), "x": [0.5, 1, 2] * n_chunks})
    table = table.to_pandas(types_mapper=pd.ArrowDtype) if in_pandas else table
    assert_raw_values_equal(table, [2, 0])
    assert LVQ1().fit(table, [0, 1, 1] * n_chunks).categories_ == {"size": order}
    assert SymbolicEncoder().fit_transform(table)[:2, 0, 0].tolist() == [1, 0]
    assert aggregate(table, "size").index[:2].tolist() == [order[0], order[2]]


@pytest.mark.parametrize("unit", ["D", "s", "ns"])
def test_datetime_array_is_converted_to_seconds(unit):
    assert_raw_values_equal(np.array(DAYS, f"M8[{unit}]")[:, None], DAY_SECONDS)


@parametrize_library
@parametrize_row_count
@pytest.mark.parametrize("name", ["income", "colour", "member", "day", "wait"])
def test_all_missing_column_is_accepted_in_fit_and_predict(library, name, n_rows):
    cells, y = make_mixed_cells()
    complete = make_frame(cells, library)
    empty = make_frame(cells | {name: [None] * len(y)}, library)
    model = create_seeded(LVQ1).fit(empty, y)
    assert_array_equal(model.predict_proba(complete[:n_rows]), model.predict_proba(empty[:n_rows]))
    model.fit(complete, y)
    all_nan = make_frame(cells | {name: [np.nan] * len(y)}, library)
    assert_array_equal(model.as_rows(all_nan[:n_rows]), model.as_rows(empty[:n_rows]))
    assert model.score(empty, y) > 0.85


@parametrize_library
@parametrize_row_count
@pytest.mark.parametrize(
    ("name", "cell", "message"),
    [
        ("income", np.inf, "infinity, first in row 0, feature 'income'.*Clip"),
        ("income", "high", "'income' holds 'high', but it held numbers in training. Convert"),
        ("income", DAYS[0], "'income' holds .*, but it held numbers in training. Convert"),
        ("day", 3.5, "'day' holds 3.5, but it held dates in training. Convert"),
        ("day", "31/01/2020", "'day' holds '31/01/2020', but it held dates.*Convert"),
        ("colour", 3, "'colour' holds numbers, but its categories were text.*Convert"),
    ],
)
def test_invalid_value_in_predict_error_names_column(library, n_rows, name, cell, message):
    cells, y = make_mixed_cells()
    cells = {other: cells[other] for other in {"income", "colour", name}}
    model = LVQ1().fit(make_frame(cells, library), y)
    with pytest.raises(ValueError, match=message):
        model.predict(make_frame(cells | {name: [cell] * len(y)}, library)[:n_rows])


@parametrize_row_count
@pytest.mark.parametrize("dtype", [object, "category"])
def test_category_type_change_between_numbers_and_words_raises(n_rows, dtype):
    y = np.arange(240) % 2
    numbers, texts = pd.DataFrame({"zip": y}), pd.DataFrame({"zip": np.array(["a", "b"])[y]})
    for train, test, type_name in [(numbers, texts, "text"), (texts, numbers, "numbers")]:
        model = LVQ1().fit(train.astype("category"), y)
        with pytest.raises(
            ValueError, match=f"'zip' holds {type_name}, but its categories.*Convert"
        ):
            model.predict(test.astype(dtype)[:n_rows])


@parametrize_library
@pytest.mark.parametrize("estimator_class", TABLE_CLASSIFIERS)
def test_column_mismatch_error_names_column(library, estimator_class):
    cells, y = make_mixed_cells(60)
    model, names = create_seeded(estimator_class).fit(make_frame(cells, library), y), list(cells)
    frame = make_frame(cells | {"extra": y}, library)
    for columns, message in [
        (names[1:], "lacks the column 'income'. Pass the columns"),
        ([*names, "extra"], "new column 'extra'. Pass the columns"),
        (names[::-1], "'wait' at a different index. Put the columns in the same order"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.predict(frame[columns])


@pytest.mark.parametrize("estimator_class", TABLE_ESTIMATORS)
@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([1j] * 120, "'odd'.*complex. Split it"),
        ([[1, 2]] * 120, "'odd'.*list. Split it"),
        ([{"a"}] * 120, "'odd'.*set. Put SymbolicEncoder"),
        ([pd.Interval(0, 1)] * 119 + [3], "'odd'.*Interval.*astype"),
        (["?", *map(str, np.arange(119) / 4)], r"'odd' holds numbers, but also '\?'.*replace it"),
        ([0.0] * 119 + [np.inf], "infinity, first in row 119, feature 'odd'.*Clip"),
    ],
    ids=["complex", "lists", "sets", "intervals", "missing marker", "infinity"],
)
def test_invalid_training_column_error_names_column(estimator_class, cells, message):
    frame, y = make_mixed_frame(n_rows=120)
    with pytest.raises(ValueError, match=message):
        estimator_class().fit(frame.assign(odd=cells), y)


@parametrize_library
@pytest.mark.parametrize(
    "date_format",
    ["%d/%m/%Y", "%m-%d-%Y %H:%M", "%d.%m.%Y", "%m/%d/%y", "%d-%b-%y"],
)
def test_ambiguous_date_format_raises(library, date_format):
    texts = ["", *pd.date_range("2024-01-03", periods=39).strftime(date_format)]
    with pytest.raises(ValueError, match=f"'day' holds dates such as '{texts[1]}'.*to_datetime"):
        LVQ1().fit(library.DataFrame({"day": texts}), np.arange(40) % 2)


@pytest.mark.parametrize("n_markers", [1, 2, 3, 11])
def test_column_of_exactly_90_percent_numbers_raises(n_markers):
    numbers = [f"{number}.5" for number in range(9 * n_markers)]
    texts = numbers + [f"marker {index}" for index in range(n_markers)]
    with pytest.raises(ValueError, match="'dose' holds numbers, but also 'marker 0'"):
        LVQ1().fit(pd.DataFrame({"dose": texts * 4}), np.arange(4 * len(texts)) % 2)


def test_word_among_dates_raises_and_date_among_words_is_category():
    texts, y = ["n/a", *pd.date_range("2024-01-03", periods=39).astype(str)], np.arange(40) % 2
    with pytest.raises(ValueError, match=r"'day' holds dates, but also 'n/a'.*replace it"):
        LVQ1().fit(pd.DataFrame({"day": texts}), y)
    notes = ["03/01/2024", "never", "soon", "today"]
    assert LVQ1().fit(pd.DataFrame({"due": notes * 10}), y).categories_ == {"due": notes}


@pytest.mark.parametrize(
    "template",
    ["1,2{}", "1,2{}.50", "{},5", "1.2{},50", "1 2{},5", "1'2{}", "${}", "{} %", "\u2212{}"],
)
def test_many_numbers_with_separators_or_units_raise(template):
    texts, y = [template.format(number) for number in range(10, 50)], np.arange(40) % 2
    with pytest.raises(ValueError, match=r"'price' holds numbers as text, such as .*thousands="):
        LVQ1().fit(pd.DataFrame({"price": texts}), y)
    assert LVQ1().fit(pd.DataFrame({"price": texts[:2] * 20}), y).categories_["price"] == texts[:2]


def test_duplicate_names_text_array_and_lazy_frame_raise():
    frame, y = make_mixed_frame()
    with pytest.raises(ValueError, match=r"'income' occurs twice. Rename"):
        LVQ1().fit(frame[["income", "colour", "income"]], y)
    with pytest.raises(ValueError, match=r"holds text.*Pass a data frame"):
        LVQ1().fit(frame[["income", "colour"]].to_numpy(), y)
    with pytest.raises(TypeError, match=r"lazy frame. Collect it"):
        LVQ1().fit(make_mixed_frame(pl)[0].lazy(), y)


@pytest.mark.parametrize("estimator_class", CLASSIFIERS + EDITORS)
@pytest.mark.parametrize(
    "y",
    [
        ["a", "b", float("nan")] * 40,
        np.ma.masked_equal([0, 1, -999] * 40, -999),
        pd.Series(["a", "b", None] * 40, dtype="string"),
        pd.Series(["a", "b", None] * 40, dtype="category"),
        pd.Series([0, 1, None] * 40, dtype="Int64"),
        pd.Series([False, True, None] * 40, dtype="boolean"),
        pd.Series(DAYS * 40),
        pl.Series(["a", "b", None] * 40),
        pl.Series([0, 1, None] * 40),
    ],
    ids=lambda y: f"{type(y).__name__}-{getattr(y, 'dtype', '')}",
)
def test_missing_labels_raise(estimator_class, y):
    with pytest.raises(ValueError, match="Drop the unlabelled rows"):
        estimator_class().fit(make_blobs()[0], y)


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical, pl.Enum(["b", "new", "a"])])
@pytest.mark.parametrize(
    "cells", [["a", None, "new", "b"], [None] * 4], ids=["mixed", "all missing"]
)
def test_polars_text_encoding_is_independent_of_length(cells, dtype):
    model = CART().fit(pl.DataFrame({"v": ["a", "b", None] * 4}), [0, 1, 1] * 4)
    short, long = (pl.DataFrame({"v": pl.Series(cells * n, dtype=dtype)}) for n in (1, 2000))
    assert_array_equal(model.as_rows(long), np.tile(model.as_rows(short), (2000, 1)))


def test_time_zone_aware_intervals_are_converted_to_utc():
    breaks = pd.date_range("1970-01-01 01:00", periods=5, freq="h", tz="Europe/Paris")
    X = pd.DataFrame({"stay": pd.arrays.IntervalArray.from_breaks(breaks)})
    rows = CART().fit(X, [0, 0, 1, 1]).as_rows(X)
    assert_array_equal(rows[:, 0] / 3600, [[0, 1], [1, 2], [2, 3], [3, 4]])
