import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal

from fastlvq import IOLVQ, OLVQ1, KMeansClassifier, SoftLVQ
from tests.catalogue import create_seeded
from tests.data import make_blobs
from tests.preprocessing.mixed import LIBRARIES, get_library_name, make_mixed_frame


@pytest.mark.parametrize("library", LIBRARIES, ids=get_library_name)
@pytest.mark.parametrize("model", [IOLVQ(), SoftLVQ(), OLVQ1(costs={(0, 2): 9})], ids=repr)
def test_counterfactuals_have_the_class_and_plausible_necessary_changes(library, model):
    X, y = make_mixed_frame(library)
    model.set_params(random_state=0).fit(X, y)
    result = model.find_counterfactuals(X, 2, immutable=["income", "shop"])
    is_found = result.notna().any(axis=1).to_numpy()
    assert is_found.mean() > 0.9
    assert (model.predict(result[is_found]) == 2).all()
    original, changed = model.as_rows(X)[is_found], model.as_rows(result[is_found])
    is_changed = ~np.isclose(original, changed, rtol=0, equal_nan=True)
    assert not is_changed[:, [0, 3]].any()
    assert not is_changed[model.predict(X)[is_found] == 2].any()
    assert is_changed.sum(axis=1).mean() < 2.5
    for index in range(8):
        assert np.isin(changed[is_changed[:, index], index], model.as_rows(X)[:, index]).all()


def test_smallest_change_is_found_and_impossible_row_is_missing():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {"debt": rng.integers(100, size=500), "age": rng.normal(size=500), "town": "Ely"},
        index=np.arange(500)[::-1],
    ).astype({"town": "category"})
    model = create_seeded(SoftLVQ).fit(X, np.where(X["debt"] < 50, "grant", "deny"))
    denied = X[X["debt"] > 60]
    result = model.find_counterfactuals(denied, "grant")
    assert_frame_equal(result.assign(debt=denied["debt"]), denied)
    assert result["debt"].dtype == np.int64
    assert result["debt"].between(38, 50).all()
    assert model.find_counterfactuals(denied, "grant", "debt").isna().all(axis=None)
    assert model.find_counterfactuals(denied, "grant", X.columns).isna().all(axis=None)
    with pytest.raises(ValueError, match="immutable holds 'dept'"):
        model.find_counterfactuals(denied, "grant", ["dept"])


def test_array_gives_an_array(intervals):
    X, y = make_blobs(intervals=intervals)
    model = create_seeded(KMeansClassifier).fit(X, y)
    result = model.find_counterfactuals(X, 1, immutable=[0])
    is_found = ~np.isnan(result).reshape(len(X), -1).any(axis=1)
    assert is_found.mean() > 0.5
    assert_array_equal(result[is_found, 0], X[is_found, 0])
    assert (model.predict(result[is_found]) == 1).all()


def test_interval_column_and_time_zone_are_kept():
    starts = np.arange(100.0)
    times = pd.date_range("2024-01-01", periods=100, tz="Asia/Tokyo")
    X = pd.DataFrame(
        {"span": pd.arrays.IntervalArray.from_arrays(starts, starts + 2), "time": times}
    )
    model = create_seeded(KMeansClassifier).fit(X, starts >= 50)
    for immutable in ("span", "time"):
        result = model.find_counterfactuals(X[40:48], True, immutable)
        assert result.dtypes.tolist() == X.dtypes.tolist()
        assert model.predict(result).all()


@pytest.mark.parametrize("dtype", ["bool", "boolean", "int64", "Int64", "float32", "category"])
def test_changed_column_keeps_its_dtype(dtype):
    y = np.arange(40) % 2
    X = pd.DataFrame({"flag": pd.Series(y).astype(dtype)})
    result = create_seeded(OLVQ1).fit(X, y).find_counterfactuals(X[:2], 1)
    assert_frame_equal(result, X.iloc[[1, 1]].reset_index(drop=True))


def test_missing_value_is_filled_as_near_to_the_median_as_the_class_allows():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.uniform(0, 100, 1000), rng.normal(size=1000)])
    model, rows = create_seeded(SoftLVQ).fit(X, X[:, 0] > 70), np.array([[np.nan, 0]])
    assert 70 < model.find_counterfactuals(rows, True)[0, 0] < 80
