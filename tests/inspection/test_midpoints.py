import numpy as np
import pandas as pd
from numpy.testing import assert_allclose, assert_array_equal

import fastlvq
from fastlvq import MidpointsAndWidths
from tests.data import make_blobs


def test_intervals_become_midpoints_and_widths_and_points_are_unchanged(tmp_path):
    X, _ = make_blobs(intervals=True)
    fastlvq.save(MidpointsAndWidths().fit(X), tmp_path / "model.npz")
    result = fastlvq.load(tmp_path / "model.npz").transform(X)
    assert_allclose(result, np.c_[X.mean(axis=2), np.ptp(X, axis=2)])
    assert_array_equal(MidpointsAndWidths().fit_transform(X[..., 0]), X[..., 0])


def test_frame_keeps_names_categories_and_missing_values():
    prices = pd.arrays.IntervalArray.from_tuples([(1, 3), (2, 8), None, (0, 1)], closed="both")
    X = pd.DataFrame({"price": prices, "town": ["a", "b", "b", "a"]}, index=list("wxyz"))
    result = MidpointsAndWidths().set_output(transform="pandas").fit_transform(X)
    expected = {
        "price_midpoint": [2, 5, np.nan, 0.5],
        "town=a": [1.0, 0, 0, 1],
        "town=b": [0.0, 1, 1, 0],
        "price_width": [2, 6, np.nan, 1],
    }
    pd.testing.assert_frame_equal(result, pd.DataFrame(expected, X.index))
