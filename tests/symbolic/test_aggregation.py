import re
import subprocess
import sys
from collections import Counter
from datetime import UTC, date, datetime, time, timedelta

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from fastlvq import CART, SymbolicKNN, aggregate, as_intervals
from tests.data import ROOT, get_data_path
from tests.symbolic.frames import make_frame, parametrize_library


def load_census():
    """Parse table 2.2 from the text of the thesis, with job titles merged across sexes."""
    text = (
        get_data_path("../sources/thesis.txt")
        .read_text(encoding="utf-8")
        .split("Tabela 2.2 Dados Clássicos.")[1]
    )
    _, regions, _, _, people, contexts, incomes, ages = re.split(r"Y\d", text, maxsplit=7)
    city, employed, sex = zip(*re.findall(r"(\w[\w ]+?)\s+([SN]) ([MF])\b", people), strict=True)
    return pd.DataFrame(
        {
            "region": re.findall("[A-Z]+", regions),
            "city": city,
            "employed": employed,
            "sex": sex,
            "job": [re.sub("a$", "o", context) for context in contexts.split()],
            "income": map(float, incomes.split()),
            "age": map(int, ages.split()[:40]),
        }
    )


def test_census_aggregation_matches_thesis_tables():
    people = load_census()
    contexts = aggregate(people, "job", sets=["region", "city", "employed"], size="size")
    for context, group in people.groupby("job"):
        row = contexts.loc[context]
        assert (row["region"], row["city"], row["size"]) == (
            set(group["region"]),
            set(group["city"]),
            len(group),
        )
        assert row["sex"] == {
            sex: count / len(group) for sex, count in Counter(group["sex"]).items()
        }
        assert row["income"] == pd.Interval(group["income"].min(), group["income"].max(), "both")
    # Printed cells of tables 2.3 and 2.4.
    assert contexts.loc[
        ["Médico", "Engenheiro", "Advogado", "Porteiro", "Estudante"], "size"
    ].tolist() == [11, 10, 7, 6, 5]
    assert contexts.loc["Médico", "sex"] == {"M": 5 / 11, "F": 6 / 11}
    assert contexts.loc["Porteiro", "income"] == pd.Interval(8.4, 24, "both")
    assert contexts.loc["Estudante", "age"] == pd.Interval(16, 23, "both")
    south = aggregate(people, "region", histograms={"age": range(15, 75, 5)}).loc["S", "age"]
    assert {bin_.left: round(9 * frequency) for bin_, frequency in south.items()} == {
        20: 1,
        25: 2,
        30: 1,
        35: 3,
        40: 2,
    }


def test_missing_values_are_ignored_and_missing_key_is_group():
    table = pd.DataFrame(
        {
            "k": ["a"] * 4 + [None],
            "x": [0, 10, 20, np.nan, np.nan],
            "c": ["u", None, "v", "v", None],
        }
    )
    result = aggregate(table, "k", quantiles=(0.25, 0.75), size="n")
    assert result.iloc[0].tolist() == [pd.Interval(5, 15, "both"), {"u": 1 / 3, "v": 2 / 3}, 4]
    assert result.iloc[1].isna().tolist() == [True, True, False]
    assert list(aggregate(table, ["k"], histograms={"x": [0, 10, 20]})["x"].iloc[0].values()) == [
        1 / 3,
        2 / 3,
    ]
    for options, message in [
        ({"histograms": {"x": [0, 5]}}, "10.0 in row 1, outside the bins"),
        ({"intervals": ["c"]}, "intervals need numbers"),
        ({"sets": ["z"]}, "column 'z'"),
        ({"size": "x"}, "another name"),
    ]:
        with pytest.raises(ValueError, match=message):
            aggregate(table, "k", **options)


@parametrize_library
def test_result_is_independent_of_frame_library(library):
    large = 2**60  # these keys would collide as floats
    columns = {
        "key": [large + 1, large, large + 1, large],
        "count": [1, None, 3, 4],
        "weight": [0.5, 1.5, None, 2.5],
        "wet": [True, None, False, True],
        "city": ["a", "b", None, "c"],
        "class": ["x", "y", "x", None],
    }
    result = aggregate(make_frame(library, columns), "key", label="class", sets=["city"], size="n")
    assert result.index.tolist() == [large, large + 1]
    assert result.to_dict("list") == {
        "count": [pd.Interval(4, 4, "both"), pd.Interval(1, 3, "both")],
        "weight": [pd.Interval(1.5, 2.5, "both"), pd.Interval(0.5, 0.5, "both")],
        "wet": [{True: 1}, {True: 0.5, False: 0.5}],
        "city": [{"b", "c"}, {"a"}],
        "class": ["y", "x"],
        "n": [2, 2],
    }


def test_polars_dtypes_are_aggregated():
    pl = pytest.importorskip("polars")
    table = pl.DataFrame(
        {
            "size": pl.Series(["small", "large", "small"], dtype=pl.Enum(["small", "large"])),
            "id": pl.Series([2**63, 2**63 + 1, None], dtype=pl.UInt64),
            "price": pl.Series([1, 2, 3]).cast(pl.Decimal(scale=2)),
            "kind": pl.Series(["u", None, "v"], dtype=pl.Categorical),
        }
    )
    result = aggregate(table, "size", sets=["id"])
    assert result.index.tolist() == ["small", "large"]
    assert result.iloc[0].tolist() == [{2**63}, pd.Interval(1, 3, "both"), {"u": 0.5, "v": 0.5}]
    assert len(aggregate(table, "id")) == 3
    with pytest.raises(TypeError, match="lazy frame"):
        aggregate(table.lazy(), "id")


@pytest.mark.integration
def test_polars_input_does_not_require_pyarrow():
    pytest.importorskip("polars")
    script = """
import sys
sys.modules["pyarrow"] = None
import datetime, fastlvq, polars
frame = polars.DataFrame({"t_min": [1, None], "t_max": [2, 3], "cell": ["[1, 2]", None]})
assert fastlvq.as_intervals(frame).shape == (2, 2, 2)
dated = frame.with_columns(day=datetime.datetime.now(datetime.UTC))
assert fastlvq.aggregate(dated, "t_max").shape == (2, 3)
"""
    subprocess.run([sys.executable, "-c", script], cwd=ROOT, check=True)


@parametrize_library
def test_key_and_label_are_not_features(library):
    station = np.arange(20).repeat(np.arange(20) + 2)
    columns = {
        "station": station,
        "season": np.where(station % 2, "winter", "summer").tolist(),
        "heat": 30 - 20 * (station % 2) + np.random.default_rng(0).normal(size=len(station)),
    }
    stations = aggregate(make_frame(library, columns), "station", label="season")
    y = stations.pop("season")
    model = CART(selection=None).fit(stations, y)
    assert model.feature_names_in_.tolist() == ["heat"]
    assert model.predict(stations).tolist() == ["summer", "winter"] * 10


@pytest.mark.parametrize(
    "labels",
    [["u", "u", "v"], [7, 7, 3], [True, True, False], pd.Categorical(list("uuv"), list("vuw"))],
)
def test_label_preserves_value_and_dtype(labels):
    table = pd.DataFrame({"k": ["b", "b", "a"], "y": labels, "x": [1, 2, 3]})
    result = aggregate(table, "k", label="y")
    assert result["y"].tolist() == [labels[2], labels[0]]
    assert result["y"].dtype == table["y"].dtype


def test_group_with_several_classes_raises():
    table = pd.DataFrame({"k": list("abbc"), "j": 1, "y": ["u", "u", "v", None], "x": range(4)})
    with pytest.raises(ValueError, match=r"Group 'b' has several .* 'y', such as 'u' and 'v'"):
        aggregate(table, "k", label="y")
    with pytest.raises(ValueError, match=r"Group \('b', 1\) has several"):
        aggregate(table, ["k", "j"], label="y")
    split = aggregate(table, ["k", "y"], label="y")
    assert split["y"].fillna("none").tolist() == ["u", "u", "v", "none"]


@pytest.mark.parametrize(
    ("by", "options", "message"),
    [
        ("k", {"label": "z"}, "label names the column 'z'"),
        ("k", {"label": ["c"]}, "label must be the name of one column"),
        ("k", {"label": "c", "sets": ["c"]}, "in both label and sets"),
        (pd.Grouper(key="z", freq="D"), {}, "by names the column 'z'"),
        (pd.Grouper(key="c", freq="D"), {}, "needs dates, but column 'c' holds"),
        (pd.Grouper(freq="D"), {}, "needs dates, but the index holds"),
    ],
)
def test_invalid_key_or_label_raises(by, options, message):
    with pytest.raises(ValueError, match=message):
        aggregate(pd.DataFrame({"k": [1], "c": ["2024-01-01"]}), by, **options)


def test_invalid_table_raises():
    with pytest.raises(TypeError, match="must be a data frame; got a list"):
        aggregate([[1, 2]], 0)
    with pytest.raises(ValueError, match="'x' occurs twice"):
        aggregate(pd.DataFrame([[1, 2, 3]], columns=["k", "x", "x"]), "k")


@pytest.fixture
def readings():
    """Return unsorted rows with a duplicate index, an empty month and a missing date."""
    days = ["2024-03-05", "2024-01-31", None, "2024-03-01", "2024-01-02", "2024-03-31"]
    columns = {"day": pd.to_datetime(days), "x": range(6), "sky": list("abcabb")}
    return pd.DataFrame(columns | {"station": list("sstttt")}, index=[3, 3, 1, 0, 0, 2])


@pytest.mark.parametrize("other_keys", [[], ["station"]])
@pytest.mark.parametrize("key_source", ["column", "index", "level"])
@pytest.mark.parametrize("freq", ["MS", "ME"])
def test_grouper_matches_equivalent_key_column(readings, other_keys, key_source, freq):
    months = readings["day"].dt.to_period("M").dt.to_timestamp(how=freq[1]).dt.normalize()
    expected = aggregate(readings.assign(day=months), [*other_keys, "day"], size="n")
    table, grouper = {
        "column": (readings, pd.Grouper(key="day", freq=freq)),
        "index": (readings.set_index("day"), pd.Grouper(freq=freq)),
        "level": (readings.set_index("day", append=True), pd.Grouper(level="day", freq=freq)),
    }[key_source]
    for _ in range(2):  # a grouper is reusable
        result = aggregate(table, [*other_keys, grouper] if other_keys else grouper, size="n")
        assert_frame_equal(result.reset_index(), expected.reset_index(), check_dtype=False)


def test_grouper_without_frequency_matches_column_key(readings):
    expected = aggregate(readings, "station")
    assert_frame_equal(aggregate(readings, pd.Grouper(key="station")), expected)
    indexed = readings.set_index("station")
    assert_frame_equal(aggregate(indexed, pd.Grouper(level="station")), expected)


@parametrize_library
def test_grouper_supports_every_frame_library(library):
    days = [datetime(2024, 3, 5), datetime(2024, 1, 9), datetime(2024, 3, 1)]
    table = make_frame(library, {"day": days, "sky": ["a", "b", "a"]})
    result = aggregate(table, pd.Grouper(key="day", freq="MS"), label="sky")
    assert result["sky"].to_dict() == {datetime(2024, 1, 1): "b", datetime(2024, 3, 1): "a"}


@parametrize_library
@pytest.mark.parametrize(
    "start", [date(1970, 1, 1), datetime(1970, 1, 1), datetime.fromtimestamp(0, UTC), timedelta()]
)
def test_dates_and_durations_become_intervals(library, start):
    times = [start + timedelta(days) for days in (4, 0, 2)] + [None, None]
    table = make_frame(library, {"k": list("aaaab"), "when": times})
    result = aggregate(table, "k")
    convert = pd.Timedelta if isinstance(start, timedelta) else pd.Timestamp
    assert result.loc["a", "when"] == pd.Interval(convert(times[1]), convert(times[0]), "both")
    assert result["when"].isna().tolist() == [False, True]
    interquartile = as_intervals(aggregate(table, "k", quantiles=(0.25, 0.75)))
    np.testing.assert_array_equal(interquartile[:, 0] / 86_400, [[1, 3], [np.nan, np.nan]])
    assert len(aggregate(table, "k", modal=["when"]).loc["a", "when"]) == 3


@parametrize_library
def test_times_of_day_become_intervals(library):
    table = make_frame(library, {"k": [0, 0, 0], "at": [time(12, 30), None, time(8)]})
    assert aggregate(table, "k").loc[0, "at"] == pd.Interval(
        pd.Timedelta(hours=8), pd.Timedelta(hours=12.5), "both"
    )


@pytest.mark.parametrize("dtype", ["period[D]", "object", "timestamp[s][pyarrow]"])
def test_period_object_and_arrow_dates_become_intervals(dtype):
    if "pyarrow" in dtype:
        pytest.importorskip("pyarrow")
    days = pd.Series(pd.date_range("2024-01-01", periods=40)).astype(dtype)
    table = pd.DataFrame({"k": np.arange(40) // 4, "day": days, "sky": "clear"})
    result = aggregate(table, "k")
    assert table["day"].dtype == days.dtype
    assert result.loc[0, "day"].right == pd.Timestamp("2024-01-04")
    y = np.arange(10) // 5
    assert SymbolicKNN(1).fit(result, y).score(result, y) == 1
