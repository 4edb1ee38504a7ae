import datetime
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import clone
from sklearn.preprocessing import MinMaxScaler, StandardScaler

import fastlvq
from fastlvq import IntervalScaler, SymbolicEncoder, SymbolicKNN
from tests.data import make_blobs
from tests.symbolic.frames import make_frame, parametrize_library

NAN = np.nan
parametrize_transformer = pytest.mark.parametrize(
    "estimator_class", [IntervalScaler, SymbolicEncoder]
)
MIXED = {
    "n": [2.0, None, 4.0, 10.0, 6.0],
    "town": ["a", "b", None, "a", "b"],
    "day": [*(datetime.date(2020, 1, day) for day in (1, 2, 3)), None, datetime.date(2020, 1, 5)],
    "ok": [True, False, True, False, None],
}
SCALED = np.array(
    [
        [0, 1, 0, 0, 1],
        [NAN, 0, 1, 0.25, 0],
        [0.25, NAN, NAN, 0.5, 1],
        [1, 1, 0, NAN, 0],
        [0.5, 0, 1, 1, NAN],
    ]
)


def save_and_load(model, directory):
    fastlvq.save(model, directory / "model")
    return fastlvq.load(directory / "model")


@parametrize_transformer
@parametrize_library
def test_mixed_columns_are_encoded_and_missing_values_preserved(estimator_class, library, tmp_path):
    frame = make_frame(library, MIXED)
    model, expected = save_and_load(estimator_class().fit(frame), tmp_path), SCALED
    if estimator_class is SymbolicEncoder:
        expected = np.stack([SCALED / np.sqrt([1, 2, 2, 1, 1])] * 2, axis=2)
    assert_allclose(model.transform(frame), expected)
    assert model.get_feature_names_out().tolist() == ["n", "town=a", "town=b", "day", "ok"]
    assert (model.n_features_in_, model.feature_names_in_.tolist()) == (4, list(MIXED))
    assert not model.transform(make_frame(library, MIXED | {"town": ["new"] * 5}))[:, 1:3].any()
    with pytest.raises(ValueError, match="cannot be restored"):
        model.inverse_transform(expected)


@parametrize_transformer
def test_order_is_preserved_and_identifier_adds_no_distance(estimator_class, tmp_path):
    sizes = pd.Categorical(list("SML") * 100, list("SML"), ordered=True)
    frame = pd.DataFrame({"id": [f"row {i}" for i in range(300)], "size": sizes})
    with pytest.warns(UserWarning, match="'id' holds values such as 'row 0'"):
        result = save_and_load(estimator_class().fit(frame), tmp_path).transform(frame)
    assert result.shape[1] <= 2
    assert (result[:, :-1] == result[0, :-1]).all()
    assert_array_equal(result.reshape(300, -1)[:, -1], [0, 0.5, 1] * 100)


@pytest.mark.parametrize(
    ("method", "reference_class"), [("minmax", MinMaxScaler), ("standard", StandardScaler)]
)
def test_scaler_matches_sklearn_on_stacked_bounds(method, reference_class):
    X = make_blobs(9000, intervals=True)[0] * 7 + 1e4
    X[::7, 0] = X[5:, 1][::9] = NAN
    stacked = X.transpose(0, 2, 1).reshape(-1, X.shape[1])
    expected = reference_class().fit_transform(stacked).reshape(len(X), 2, -1).transpose(0, 2, 1)
    model = IntervalScaler(method=method).fit(X)
    assert_allclose(model.transform(X), expected, atol=1e-9)
    assert_allclose((X - model.offset_[:, None]) / model.scale_[:, None], expected, atol=1e-9)
    assert_allclose(model.inverse_transform(expected), X)


@pytest.mark.parametrize("fit_dtype", ["f4", "f8"])
@pytest.mark.parametrize("transform_dtype", ["f4", "f8"])
@pytest.mark.parametrize("container", [np.asarray, pd.DataFrame])
def test_scaled_range_is_exact_in_input_dtype(fit_dtype, transform_dtype, container):
    X = np.random.default_rng(0).integers(-999, 999, (5, 300))
    result = (
        IntervalScaler()
        .fit(container(X.astype(fit_dtype)))
        .transform(container(X.astype(transform_dtype)))
    )
    assert result.dtype == transform_dtype
    assert_array_equal([result.min(axis=0), result.max(axis=0)], [[0] * 300, [1] * 300])


@pytest.mark.parametrize("method", ["minmax", "standard"])
def test_fit_transform_allocates_no_full_size_temporary(method):
    X, model = np.random.default_rng(0).random((400_000, 40), "f4"), IntervalScaler(method=method)
    model.fit_transform(X[:9])
    tracemalloc.start()
    model.fit_transform(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.5 * X.nbytes


@parametrize_transformer
def test_interval_output_supports_pandas_but_not_polars(estimator_class):
    intervals = pd.arrays.IntervalArray.from_arrays([0, 1, NAN, 2], [2, 4, NAN, 2])
    frame = pd.DataFrame({"span": intervals, "town": list("abab")}, index=list("wxyz"))
    result = clone(estimator_class().set_output(transform="pandas")).fit_transform(frame)
    assert (list(result), list(result.index)) == (["span", "town=a", "town=b"], list("wxyz"))
    assert_array_equal(fastlvq.as_intervals(result), estimator_class().fit_transform(frame))
    with config_context(transform_output="pandas"):
        assert estimator_class().fit_transform([[[0, 2]], [[1, 4]]])["x0"][0] == pd.Interval(
            0, 0.5, "both"
        )
    with pytest.raises(ValueError, match="which a polars frame cannot"):
        estimator_class().set_output(transform="polars").fit_transform(frame)


def test_inverse_transform_returns_dates_as_seconds():
    frame = pd.DataFrame({"day": pd.to_datetime([10, 30, None], unit="s")})
    model = IntervalScaler().set_output(transform="pandas")
    assert_allclose(model.inverse_transform(model.fit_transform(frame)), [[10], [30], [NAN]])


@pytest.mark.parametrize(
    "cells",
    [
        [frozenset("ab"), frozenset("cd")],
        [{"a": 0.5, "b": 0.5}, {"c": 1}],
        [{pd.Interval(0, 1): 1}, {pd.Interval(1, 2): 1}],
        [pd.Interval(1, 1), pd.Interval(5, 9)],
    ],
    ids=["set", "modal", "histogram", "interval"],
)
def test_missing_symbolic_cell_has_one_indicator(cells, tmp_path):
    frame = pd.DataFrame({"v": [cells[0]] * 3 + [cells[1], None], "same": "x"})
    encoded = SymbolicEncoder().fit_transform(frame)
    assert np.isnan(encoded[4, :-1]).all()
    assert not np.isnan(encoded[:4]).any()
    model = save_and_load(SymbolicKNN(1, scaling=None).fit(frame, [0, 0, 0, 1, 2]), tmp_path)
    assert model.predict(frame).tolist() == [0, 0, 0, 1, 2]
    assert model.predict(frame[4:]).tolist() == [2]
    assert model.feature_names_in_.tolist() == ["v", "same"]
    # The missing value is imputed with the median, the first cell, so only its indicator counts.
    distance_to_other = ((encoded[0] - encoded[3]) ** 2).sum()
    assert_allclose(
        model.kneighbors(frame[:1], 5)[0][0] ** 2, sorted([0, 0, 0, distance_to_other, 2])
    )


@parametrize_library
@pytest.mark.parametrize("scaling", ["mixed", "auto", "rank"])
def test_symbolic_knn_accepts_mixed_columns(library, scaling):
    frame = make_frame(library, MIXED)
    model = SymbolicKNN(1, scaling=scaling).fit(frame, range(5))
    assert model.predict(frame).tolist() == list(range(5))


@pytest.mark.parametrize("estimator_class", [fastlvq.LVQ1, fastlvq.CART, SymbolicKNN])
def test_fit_accepts_aggregated_table(estimator_class):
    key = np.arange(400) // 5
    days = pd.Timestamp("2020-01-01", tz="CET") + pd.to_timedelta(np.arange(400), "D")
    readings = pd.DataFrame({"key": key, "day": days, "x": key % 3, "late": key >= 40})
    table = fastlvq.aggregate(readings, "key", label="late")
    y = table.pop("late")
    assert estimator_class().fit(table, y).score(table, y) > 0.9
    with pytest.raises(ValueError, match=r"Column 'x'.*SymbolicEncoder"):
        fastlvq.LVQ1().fit(fastlvq.aggregate(readings, "key", modal=["x"]), y)
