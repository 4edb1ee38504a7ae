"""The single-row search in a bounding volume hierarchy, against brute force."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numba import njit
from numpy.testing import assert_array_equal

from fastlvq.kernels.neighbors.bvh import search_bvh
from fastlvq.neighbors.bvh import build_bvh
from tests.oracles import neighbors as reference
from tests.strategies import tie_prone_rows


@njit
def search_rows(bvh, queries, alive, k):
    distances, ids = np.empty((len(queries), k), queries.dtype), np.full((len(queries), k), -1)
    for row in range(len(queries)):
        search_bvh(bvh, queries[row:], alive, -1, distances[row], ids[row])
    return distances, ids


def assert_matches_brute_force(X, queries, alive, k):
    expected = np.where(alive, reference.compute_distances(queries, X), np.inf)
    order = reference.find_nearest(expected, k)
    expected = np.take_along_axis(expected, order, axis=1)
    distances, ids = search_rows(build_bvh(X, np.arange(len(X))), queries, alive, len(order[0]))
    assert_array_equal(distances, expected)
    assert_array_equal(ids, np.where(np.isfinite(expected), order, -1))


@given(tie_prone_rows(), st.integers(1, 30), st.sampled_from([1, 0.3]))
def test_search_matches_brute_force_on_ties_and_outliers(data, k, alive_fraction):
    X, rng = data
    X = X.reshape(len(X), -1).copy()
    assert_matches_brute_force(X, X, rng.random(len(X)) < alive_fraction, k)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("n_rows", [1, 24, 25, 192, 193, 769, 13_001])
@pytest.mark.parametrize("decimals", [0, 9])
def test_search_matches_brute_force_at_any_depth(n_rows, decimals, dtype):
    rng = np.random.default_rng(0)
    X, queries = np.split(
        rng.normal(0, 3, (n_rows + 50, 3)).round(decimals).astype(dtype), [n_rows]
    )
    assert_matches_brute_force(X, queries, rng.random(n_rows) < 0.9, 7)


def test_leaf_box_volumes_sum_to_less_than_the_data_volume():
    X = np.random.default_rng(0).random((10_000, 2))
    bvh = build_bvh(X, np.arange(len(X)))
    leaves = slice(bvh.level_starts[-1], None)
    with np.errstate(invalid="ignore"):
        assert np.nansum((bvh.upper[leaves] - bvh.lower[leaves]).prod(axis=1)) < 1
