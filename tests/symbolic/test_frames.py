from datetime import date, time

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline

from fastlvq import CART, IntervalScaler, as_intervals
from tests.data import get_data_path
from tests.symbolic.frames import make_frame, parametrize_library


@pytest.mark.parametrize(
    "names",
    [
        "v_min v_max",
        "min_v max_v",
        "v.MIN V.max",
        "v.1 v.2",
        "v v.1",
        "LB_v UB_v",
        "v_l v_u",
        "v_lo v_hi",
    ],
)
def test_bound_columns_are_paired_in_any_order(names):
    lower, upper = names.split()
    for pair in ((lower, upper), (lower.replace("_", " "), upper.replace("_", " "))):
        result = as_intervals(pd.DataFrame({pair[1]: [2], "plain": [7], pair[0]: [1]}))
        assert_array_equal(result, [[[1, 2], [7, 7]]])
        assert [name.lower() for name in result.columns] == ["v", "plain"]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["[1, 2]", "(-1.5,2e1]"], [[1, 2], [-1.5, 20]]),
        (["[1 : 2]", "[1,000.5 : 12,000]"], [[1, 2], [1000.5, 12000]]),
        (["1,2", " 1.5,234 ", "3"], [[1, 2], [1.5, 234], [3, 3]]),
        (["1,2", "[10,20]", "5:15"], [[1, 2], [10, 20], [5, 15]]),
        (["12, 50", "23,75"], [[12, 50], [23, 75]]),
        (["12 : 30", "1;2", "1.5:2.5"], [[12, 30], [1, 2], [1.5, 2.5]]),
        (["(1,2)", "(10,20)"], [[1, 2], [10, 20]]),
        ([pd.Interval(1, 2), pd.Interval(0, 1, "left")], [[1, 2], [0, 1]]),
    ],
)
def test_interval_cells_are_parsed(cells, expected):
    assert_array_equal(as_intervals(pd.DataFrame({"v": cells}))[:, 0], expected)


@pytest.mark.parametrize("decimals", [1, 2, 3])
@pytest.mark.parametrize("value_range", [(0, 1), (1.5, 2), (-5, 5), (10, 100), (0, 5000)])
@pytest.mark.parametrize("trimmed", [False, True])
def test_decimal_commas_are_not_parsed_as_intervals(decimals, value_range, trimmed):
    values = np.random.default_rng(0).uniform(*value_range, 30).round(decimals)
    cells = [
        (f"{value:g}" if trimmed else f"{value:.{decimals}f}").replace(".", ",") for value in values
    ]
    with pytest.raises(ValueError, match=r"an interval or one number.*decimal=','"):
        as_intervals(pd.DataFrame({"v": cells}), inverted="swap")


def test_columns_are_paired_explicitly_or_by_position():
    frame = pd.DataFrame({"b": [2], "volume_l": [5], "a": [1]})
    assert_array_equal(as_intervals(frame, pairs={"v": ("a", "b")}), [[[1, 2], [5, 5]]])
    assert_array_equal(as_intervals(frame[["a", "b"]], layout="pairs"), [[[1, 2]]])
    assert_array_equal(as_intervals(pd.DataFrame([[1, 2]])), [[[1, 2]]])


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"a_min": 1, "a_max": 2, "b_min": 3}, "'b_min' is named like a bound"),
        ({"a_min": 1, "A_MIN": 1, "a_max": 2}, "'a_min' is named like a bound"),
        ({"a.1": 1, "a.2": 2, "a.3": 3}, r"'a\.1' is named like a bound"),
        ({"a": 1, "a_min": 1, "a_max": 2}, "'a' has the name of a pair"),
        ({"height": 1, "weight": 2}, "No column names pair up"),
        ({"a_min": "1,5", "a_max": 2}, "'a_min' holds .*not numbers"),
        ({"a_min": 3, "a_max": 2}, "inverted.*feature 'a'"),
        ({"a_min": 1, "a_max": 2, "rainMin": 3}, "'rainMin' is named like a bound"),
        ({"rainMin": 1, "rain_min": 1, "rainMax": 2}, "'rainMin' is named like a bound"),
        ({"lowland": 1, "highland": 2}, "No column names pair up"),
        ({"a": "1,234"}, "'1,234', which may be an interval or one number"),
        ({"a": "1,5,2,5"}, "'1,5,2,5' in row 0"),
        ({"a": "[1,5 : 2,5]"}, "not clearly an interval"),
    ],
)
def test_ambiguous_or_invalid_columns_raise(columns, message):
    with pytest.raises(ValueError, match=message):
        as_intervals(pd.DataFrame([columns]))


@pytest.mark.parametrize(
    ("lower", "upper", "stem"),
    [
        ("rainMin", "rainMax", "rain"),
        ("RainMIN", "RainMAX", "Rain"),
        ("minRain", "maxRain", "Rain"),
        ("MinRain", "MaxRain", "Rain"),
        ("lowerBloodPressure", "upperBloodPressure", "BloodPressure"),
        ("windSpeedLo", "windSpeedHi", "windSpeed"),
        ("PM10Low", "PM10High", "PM10"),
        ("pHMin", "pHMax", "pH"),
        ("minT", "maxT", "T"),
        ("caféMin", "caféMax", "café"),
        ("rainL", "rainU", "rain"),
        ("rain_min", "rainMax", "rain"),
        ("maxHeatMin", "maxHeatMax", "maxHeat"),
        ("maxHeat_lo", "maxHeat_hi", "maxHeat"),
        ("maxHeat", "maxHeat.1", "maxHeat"),
        ("dewmin", "dewmax", "dew"),
        ("DEWMIN", "DEWMAX", "DEW"),
    ],
)
def test_names_without_separator_are_paired(lower, upper, stem):
    result = as_intervals(pd.DataFrame({upper: [2], "t_min": 3, "t_max": 4, lower: 1}))
    assert (result.tolist(), result.columns) == ([[[1, 2], [3, 4]]], [stem, "t"])


@pytest.mark.parametrize("convert_case", [str.lower, str.upper, str.title])
def test_ordinary_words_are_not_bounds(convert_case):
    words = "vitamin minute climax lowland highland minimum maximum halo chi bulb club tmin min"
    names = [*map(convert_case, words.split()), "vitaminC", "volumeL", "uRate", "LDL", "MinorAxis"]
    result = as_intervals(pd.DataFrame({"t_min": [0], "t_max": 1} | dict.fromkeys(names, 5)))
    assert result.columns == ["t", *names]


@parametrize_library
def test_pairing_by_name_supports_every_frame_library(library):
    columns = {"t_min": [1], "r_min": [10.0], "t_max": [2], "r_max": [20.0]}
    frame = make_frame(library, columns | {"cell": ["[3, 4]"], "wet": [True]})
    result = as_intervals(frame)
    assert result.tolist() == [[[1, 2], [10, 20], [3, 4], [1, 1]]]
    assert result.columns == ["t", "r", "cell", "wet"]
    frame = make_frame(library, columns)
    explicit = as_intervals(frame, pairs={"a": ("t_min", "r_max"), "b": ("t_max", "r_min")})
    assert (explicit.tolist(), explicit.columns) == ([[[1, 20], [2, 10]]], ["a", "b"])
    assert as_intervals(frame, layout="pairs").tolist() == [[[1, 10], [2, 20]]]


@parametrize_library
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int8])
def test_only_float32_stays_float32(library, dtype):
    frame = make_frame(library, {"v_min": np.zeros(2, dtype), "v_max": np.ones(2, dtype)})
    expected = np.float32 if dtype is np.float32 else np.float64
    assert as_intervals(frame).dtype == as_intervals(frame, layout="pairs").dtype == expected


@parametrize_library
@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"height": [1], "weight": [2]}, "No column names pair up"),
        ({"a_min": [1], "a_max": [2], "name": ["Ana"]}, "'name' holds 'Ana' in row 0"),
        ({"a_min": ["one"], "a_max": [2]}, "'a_min' holds .*not numbers"),
        ({"a_min": [date(2024, 1, 1)], "a_max": [2]}, "'a_min' holds .*not numbers"),
        ({"a_min": [1], "a_max": [2], "at": [time(12, 30)]}, "'at' holds '12:30:00'"),
        ({"a_min": [None, 3], "a_max": [1, 2]}, "1 inverted.*row 1, feature 'a'"),
        ({"a_min": [None, 1.0], "a_max": [1.0, np.inf]}, "infinity, first in row 1, feature 'a'"),
        ({"a_min": [], "a_max": []}, "empty frame"),
    ],
)
def test_errors_are_independent_of_frame_library(library, columns, message):
    with pytest.raises(ValueError, match=message):
        as_intervals(make_frame(library, columns))


def test_lazy_frame_raises():
    with pytest.raises(TypeError, match="lazy frame"):
        as_intervals(make_frame("polars", {"a_min": [1], "a_max": [2]}).lazy())


def test_duplicate_column_names_require_layout():
    frame = pd.DataFrame([[1, 3, 2, 4]], columns=["a", "b", "a", "b"])
    assert as_intervals(frame, layout="halves").tolist() == [[[1, 2], [3, 4]]]
    with pytest.raises(ValueError, match="'a' occurs twice"):
        as_intervals(frame)


@parametrize_library
def test_missing_cells_become_nan(library):
    columns = {
        "t_min": [1, None, 1],
        "t_max": [2.0, 2.0, None],
        "cell": ["[1, 2]", None, " "],
        "na_text": ["[1, 2]", "[NA, 2]", "[1 : NaN]"],
        "wet": [True, None, None],
        "empty": [None] * 3,
    }
    result = as_intervals(make_frame(library, columns))
    assert_array_equal(result[0], [[1, 2], [1, 2], [1, 2], [1, 1], [np.nan, np.nan]])
    assert np.isnan(result[1:]).all()


@pytest.mark.parametrize(
    "dtype",
    ["Int64", "Float32", "float16", "object", "string", "category", "Sparse[float]"],
)
def test_missing_values_become_nan_for_pandas_dtypes(dtype):
    column = pd.Series([1, None]).astype(dtype)
    result = as_intervals(pd.DataFrame({"v_min": column, "v_max": 2, "plain": column}))
    assert_array_equal(result, [[[1, 2], [1, 1]], [[np.nan] * 2] * 2])


@parametrize_library
@pytest.mark.parametrize(
    ("cells", "first_interval"),
    [
        (["12,50", "23,75"], [12, 50]),
        (["1,2", "10,20", None, "7"], [1, 2]),
        (["-12,50", "(3,75)"], [-12, 50]),
        (["1.234,56", "12,50"], [1.234, 56]),
        (["1,234.5", "12,500"], [1, 234.5]),
        (["1,5E3", "2,5E3"], [1, 5000]),
        (["12:30", "08:45"], [12, 30]),
        (["1:23.4", "0:59.9"], [1, 23.4]),
        (["3:4", "9:16"], [3, 4]),
    ],
)
def test_prices_and_times_are_intervals_only_if_declared(library, cells, first_interval):
    frame = make_frame(library, {"v": cells})
    with pytest.raises(ValueError, match=r"may be an interval or.*pass intervals=\['v'\]"):
        as_intervals(frame)
    for declared in (True, ["v"], "v"):
        assert as_intervals(frame, intervals=declared)[0, 0].tolist() == first_interval


def test_intervals_argument_applies_only_to_listed_columns():
    frame = pd.DataFrame({"maxLoad": ["1,2"], "price": ["12,50"], "t_min": 1, "t_max": 2})
    with pytest.raises(ValueError, match="'price' holds '12,50'"):
        as_intervals(frame, intervals=["maxLoad"])
    assert as_intervals(frame, intervals=True).tolist() == [[[1, 2], [12, 50], [1, 2]]]
    with pytest.raises(ValueError, match="intervals names the column 'cost'"):
        as_intervals(frame, intervals=["cost"])
    with pytest.raises(ValueError, match="intervals must be a list of column names"):
        as_intervals(frame, intervals=3)
    with pytest.raises(ValueError, match="cannot be combined with layout"):
        as_intervals(frame, intervals=True, layout="pairs")


def test_names_propagate_to_model_and_are_dropped_on_reordering():
    X = as_intervals(pd.DataFrame({"t_min": range(12), "t_max": range(1, 13), "rain": 5}))
    train, test, y, _ = train_test_split(X, np.arange(12) > 5, random_state=0)
    pipeline = make_pipeline(IntervalScaler(), CART(selection=None)).fit(train, y)
    assert pipeline[1].feature_names_in_.tolist() == ["t", "rain"]
    assert len(pipeline.predict(test)) == 3
    assert X[:, ::-1].columns is None


@pytest.mark.parametrize(
    ("name", "options", "dropped", "n_features"),
    [
        ("paired_minmax_european_climates.csv", {}, [-1], 16),
        ("paired_prefix_hdi.csv", {}, [0, 2], 3),
        ("paired_dot12_cars.txt", {"sep": " "}, [-1], 8),
        ("paired_dupname_fish.txt", {"sep": " "}, [-1], 13),
        ("made_igap_face.csv", {}, [0], 6),
    ],
)
def test_real_files_have_expected_shape(name, options, dropped, n_features):
    frame = pd.read_csv(get_data_path(f"formats/{name}"), **options)
    result = as_intervals(frame.drop(columns=frame.columns[dropped]), inverted="swap")
    assert result.shape == (len(frame), n_features, 2)
