import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastlvq import IntervalScaler, as_intervals
from fastlvq.datasets import make_thesis_intervals
from tests.data import make_blobs


@pytest.mark.parametrize(
    ("layout", "expected"),
    [
        ("pairs", [[1, 2], [3, 4]]),
        ("halves", [[1, 3], [2, 4]]),
        ("points", [[1, 1], [2, 2], [3, 3], [4, 4]]),
    ],
)
def test_layout_selects_bound_columns(layout, expected):
    assert_array_equal(as_intervals([[1, 2, 3, 4]], layout=layout), [expected])


def test_swap_does_not_modify_input():
    data = np.array([[[2, 1], [3, 4]]], np.float32)
    result = as_intervals(data, inverted="swap")
    assert (result.tolist(), result.dtype) == ([[[1, 2], [3, 4]]], np.float32)
    assert data[0, 0, 0] == 2


def test_interval_columns_combine_with_numeric_columns():
    frame = pd.DataFrame({"span": [pd.Interval(1.0, 2.0), pd.Interval(0.0, 5.0)], "plain": [7, 8]})
    assert_array_equal(as_intervals(frame), [[[1, 2], [7, 7]], [[0, 5], [8, 8]]])
    with pytest.raises(ValueError, match="Column 'name' holds 'a' in row 0"):
        as_intervals(frame.assign(name=["a", "b"]))
    frame.loc[1, "span"] = np.nan
    assert_array_equal(as_intervals(frame)[1], [[np.nan, np.nan], [8, 8]])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("inverted", ["raise", "swap"])
def test_interval_with_missing_bound_is_missing(dtype, inverted):
    data = np.array([[np.nan, -2], [3, np.nan], [np.nan, np.nan], [1, 2]], dtype)
    masked = np.ma.masked_equal(np.nan_to_num(data, nan=-999), -999)
    for container in (data, data[:, None], masked, pd.DataFrame(data)):
        result = as_intervals(container, inverted=inverted)
        assert_array_equal(result[:, 0], [[np.nan, np.nan]] * 3 + [[1, 2]])
    assert as_intervals(data).dtype == dtype
    assert data[0, 1] == -2


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([[1, 2, 3]], "3 columns, which do not pair"),
        ([[1, 2, 4, 3]], r"1 inverted.*row 0, feature 1: \[4.0, 3.0\]"),
        ([[np.nan, 2, 4, 3]], r"1 inverted.*row 0, feature 1: \[4.0, 3.0\]"),
        ([[np.nan, 2], [1, np.inf]], "infinity, first in row 1, feature 0"),
        ([[np.nan, np.inf]], "infinity, first in row 0"),
        ([[[1, 2, 3]]], r"shape \(1, 1, 3\)"),
    ],
)
def test_invalid_intervals_raise(data, message):
    with pytest.raises(ValueError, match=message):
        as_intervals(data)


def test_scaler_applies_same_transform_to_both_bounds(intervals):
    X, _ = make_blobs(intervals=intervals)
    X[:, 2] = 0.1
    axes = (0, 2) if intervals else 0
    minmax, standard = IntervalScaler().fit(X), IntervalScaler(method="standard").fit(X)
    assert_allclose(minmax.transform(X).min(axis=axes), 0)
    assert_allclose(minmax.transform(X).max(axis=axes), [1, 1, 0])
    assert_allclose(standard.transform(X).mean(axis=axes), 0, atol=1e-12)
    assert_allclose(standard.transform(X).std(axis=axes), [1, 1, 0])
    assert_allclose(standard.inverse_transform(standard.transform(X)), X)


@pytest.mark.parametrize(
    ("dataset_number", "sizes"), [(1, [200, 200]), (2, [500, 500]), (3, [40, 960])]
)
def test_thesis_datasets_have_expected_sizes_and_widths(dataset_number, sizes):
    X, y = make_thesis_intervals(dataset_number, 30, random_state=0)
    widths = np.diff(X)[..., 0]
    assert np.bincount(y)[1:].tolist() == sizes
    assert 1 <= widths.min() < widths.max() <= 30
    assert len(np.unique(widths.round(9), axis=0)) == (3 if dataset_number == 3 else 4)
    assert len(
        np.unique(np.diff(make_thesis_intervals(dataset_number, widths="row")[0]))
    ) == 2 * len(y)


def test_large_region_of_dataset_3_has_published_moments():
    datasets = [make_thesis_intervals(3, random_state=seed) for seed in range(20)]
    centres = np.concatenate([X[y == 2].mean(axis=2) for X, y in datasets])
    assert_allclose(centres.mean(axis=0), [253, 167], rtol=0.02)
    assert_allclose(centres.var(axis=0), 17424, rtol=0.04)
