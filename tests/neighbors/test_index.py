import pickle
import tracemalloc
from unittest import mock
from unittest.mock import Mock

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from fastlvq.kernels.neighbors.float32_prefilter import NEEDS_RERANK
from fastlvq.kernels.runtime.arrays import as_readonly_contiguous
from fastlvq.kernels.simd.tiles import MAX_PROTOTYPES
from fastlvq.neighbors.brute_force import BruteForce
from fastlvq.neighbors.grouped import GroupedIndex
from fastlvq.neighbors.index import Index
from fastlvq.neighbors.kd_tree import KDTree
from fastlvq.neighbors.prefilters import Int16Prefilter
from tests.neighbors.prefilters import iterate_prefilter_winners
from tests.oracles.neighbors import compute_distances, compute_distances_to_others, find_nearest
from tests.strategies import tie_prone_rows


def flatten_rows(X):
    return as_readonly_contiguous(X.reshape(len(X), -1))


def spy_on_method(cls, method):
    """Return a context manager that records the calls of `method`, `self` included."""
    return mock.patch.object(cls, method, autospec=True, side_effect=getattr(cls, method))


def assert_nearest(result, matrix, k):
    assert_array_equal(result[1], find_nearest(matrix, k))
    assert_array_equal(result[0], np.sort(matrix, axis=1)[:, :k])


@given(tie_prone_rows(), st.sampled_from([1, 2, 5, 60]))
def test_tree_and_index_match_brute_force(data, k):
    X = flatten_rows(data[0])
    queries, rows = as_readonly_contiguous(X[: len(X) // 3]), X[len(X) // 4 :]
    k = min(k, len(rows))
    matrix = compute_distances(queries, rows)
    for tree in (KDTree.from_single_leaf(rows), KDTree.build(rows, np.arange(len(rows)))):
        order, leaves = tree.sort_queries(queries, 1)
        assert_nearest(tree.search(queries, order, leaves, k), matrix[order], k)
    assert_nearest(Index(rows).search(X, k, 2), compute_distances(X, rows), k)


@given(tie_prone_rows(), st.sampled_from([1, 3, 7, 50]))
def test_self_search_excludes_the_query_by_index(data, k):
    X = flatten_rows(data[0])
    k = min(k, len(X) - 1)
    assert_nearest(Index(X).search_all_rows(k, 2), compute_distances_to_others(X), k)
    subset = np.arange(0, len(X), 3)
    assert_array_equal(
        Index(X).search_excluding_self(subset, k, 1),
        find_nearest(compute_distances_to_others(X), k)[subset],
    )


@settings(max_examples=300)
@given(tie_prone_rows(min_rows=40), st.integers(1, 40), st.sampled_from([None, 0.1, 3]))
def test_prefilters_never_resolve_a_wrong_winner(data, count, weight_sigma):
    X, rng = data
    vectors, weights = X[:count], None
    if weight_sigma:
        weights = rng.lognormal(0, weight_sigma, vectors.shape[:2]).astype(X.dtype)
    pairs = vectors[rng.integers(len(vectors), size=(2, 200))]
    X = np.concatenate([X, pairs[0] / 2 + pairs[1] / 2])  # midpoints are near ties
    expected = compute_distances(X, vectors, weights).argmin(axis=1)
    brute_force = BruteForce(flatten_rows(vectors), weights)
    assert_array_equal(brute_force.find_winners(flatten_rows(X)), expected)
    prefiltered = list(iterate_prefilter_winners(brute_force, flatten_rows(X)))
    assume(prefiltered)
    for winners in prefiltered:
        assert ((winners == expected) | (winners == NEEDS_RERANK)).all()


@settings(max_examples=300)
@given(tie_prone_rows(min_rows=40), st.sampled_from([1, 4, 19, 60]), st.sampled_from([1, 1e3]))
def test_int16_lower_bound_holds_for_all_non_candidates(data, count, scale):
    X = flatten_rows(data[0])
    vectors, X = X[::2].copy(), as_readonly_contiguous(X[0] + (X - X[0]) * scale)
    prefilter = Int16Prefilter.build(vectors)
    assume(prefilter)
    ids, lower_bounds = prefilter.find_candidates(X, min(count, len(vectors) - 1))
    others = compute_distances(X, vectors)
    np.put_along_axis(others, ids, np.inf, axis=1)
    assert (others.min(axis=1) >= lower_bounds).all()


@settings(max_examples=300)
@given(
    tie_prone_rows(min_rows=40),
    st.sampled_from([None, 0.1, 3]),
    st.sampled_from([1e-3, 1, 1e3, 1e7]),
)
def test_shortlist_lower_bound_holds_for_all_other_rows(data, weight_sigma, scale):
    X, rng = data
    vectors, weights, X = X[::2], None, X[0] + (X - X[0]) * scale
    if weight_sigma:
        weights = rng.lognormal(0, weight_sigma, vectors.shape[:2]).astype(X.dtype)
    rows = rng.integers(len(X), size=rng.integers(1, 200))
    shortlists = Index(flatten_rows(vectors), weights).find_shortlists(flatten_rows(X), rows, 2)
    assume(shortlists)
    others = compute_distances(X[rows], vectors, weights)
    np.put_along_axis(others, shortlists[0], np.inf, axis=1)
    assert (others.min(axis=1) >= shortlists[1]).all()


@pytest.mark.parametrize("is_weighted", [False, True])
def test_shortlist_lower_bound_is_near_the_fifth_distance(is_weighted):
    rng = np.random.default_rng(0)
    X = as_readonly_contiguous(rng.normal(1e6, 1, (500, 20)))
    weights = rng.lognormal(0, 0.5, (100, 20)) if is_weighted else None
    _, lower_bounds = Index(X[:100], weights).find_shortlists(X, np.arange(500), 1)
    assert_allclose(lower_bounds, np.sort(compute_distances(X, X[:100], weights))[:, 4], rtol=0.01)


@pytest.mark.parametrize("offset", [0, 1e9])
def test_prefilters_resolve_nearly_all_gaussian_rows(offset):
    X = as_readonly_contiguous(np.random.default_rng(0).normal(offset, 1, (2000, 16)))
    brute_force = BruteForce(X[:100])
    float32_winners, int16_winners = iterate_prefilter_winners(brute_force, X)
    assert np.mean(float32_winners == NEEDS_RERANK) < 0.01
    assert np.mean(int16_winners == NEEDS_RERANK) < 0.02
    ids, lower_bounds = Int16Prefilter.build(X[:100]).find_candidates(X, 5)
    third_distances = np.sort(np.take_along_axis(compute_distances(X, X[:100]), ids, axis=1))[:, 2]
    assert np.count_nonzero(third_distances >= lower_bounds) < 20


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("case", ["smooth", "ties", "one outlier", "duplicates"])
def test_high_dimensional_search_matches_brute_force(case, dtype):
    rng = np.random.default_rng(0)
    X = rng.integers(0, 2, (2500, 41)) if case == "ties" else rng.normal(size=(2500, 41))
    X[0] *= 10**6 if case == "one outlier" else 1
    X = as_readonly_contiguous(
        X[rng.integers(900, size=2500)] if case == "duplicates" else X, dtype
    )
    index = Index(X)
    with spy_on_method(Int16Prefilter, "find_candidates") as prefiltered:
        assert_nearest(index.search_all_rows(3, 2), compute_distances_to_others(X), 3)
    assert prefiltered.called
    assert_nearest(Index(X[:1500]).search(X, 1, 2), compute_distances(X, X[:1500]), 1)


@given(tie_prone_rows(min_rows=40), st.booleans())
def test_separate_group_searches_match_brute_force(data, weighted):
    X, rng = data
    vectors = X[rng.integers(len(X), size=330)]
    weights = rng.lognormal(size=vectors.shape[:2]).astype(X.dtype) if weighted else None
    X, groups = X[rng.integers(len(X), size=6000)], rng.choice([0, 1, 3], 330)
    index = GroupedIndex(Index(flatten_rows(vectors), weights), groups)
    matrix = compute_distances(X, vectors, weights)
    with spy_on_method(BruteForce, "find_winners") as scanned:
        result, winners = index.compute_distances(flatten_rows(X), 4)
    sizes = [len(call.args[0].vectors) for call in scanned.call_args_list]
    assert sizes == [np.sum(groups == group) for group in (0, 1, 3)]
    assert_array_equal(winners, matrix.argmin(axis=1))
    assert_array_equal(
        result.T, [matrix[:, groups == k].min(axis=1, initial=np.inf) for k in range(4)]
    )


def test_many_duplicates_have_no_quadratic_cost():
    X = as_readonly_contiguous(np.eye(30, dtype=np.float32)[np.arange(120_000) % 30])
    index = Index(X)
    with spy_on_method(KDTree, "search") as searched:
        tracemalloc.start()
        result, ids = index.search_all_rows(3, 2)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    trees = {call.args[0] for call in searched.call_args_list}
    assert [len(tree.arrays.rows) for tree in trees] == [4 * 30]
    assert peak < X.nbytes
    assert not result.any()
    assert_array_equal(ids[[0, 30, 119_999]], [[30, 60, 90], [0, 60, 90], [29, 59, 89]])


def test_deduplicated_tree_is_rebuilt_for_larger_k():
    X = as_readonly_contiguous(np.random.default_rng(0).integers(0, 4, (1500, 2)), float)
    index = Index(X)
    for k in (2, 9):
        assert_nearest(index.search(X, k, 1), compute_distances(X, X), k)


@pytest.mark.parametrize("weighted", [False, True])
def test_brute_force_rejects_more_rows_than_float32_can_index(weighted):
    rows = np.zeros((MAX_PROTOTYPES + 1, 1), np.float32)
    with pytest.raises(ValueError, match="at most 16,777,216 rows; got 16,777,217"):
        Index(rows, rows if weighted else None, allows_search_structures=weighted)


@pytest.mark.parametrize("allows_search_structures", [False, True])
def test_unpickled_index_builds_a_tree_only_if_allowed(allows_search_structures):
    X = as_readonly_contiguous(np.random.default_rng(0).normal(size=(5000, 2)))
    index = pickle.loads(pickle.dumps(Index(X, allows_search_structures=allows_search_structures)))
    with spy_on_method(KDTree, "search") as searched:
        assert_array_equal(index.find_winners(X), np.arange(len(X)))
    assert searched.called == allows_search_structures


def test_int16_prefilter_backs_off_only_after_repeated_failures(monkeypatch):
    rng = np.random.default_rng(0)
    search, X = BruteForce(rng.normal(size=(200, 16))), rng.normal(size=(5000, 16))
    stage = Mock(wraps=search._get_int16_stage)
    monkeypatch.setattr(search, "_get_int16_stage", stage)

    def count_int16_batches(rows, batch_count):
        stage.reset_mock()
        for _ in range(batch_count):
            search.find_winners(as_readonly_contiguous(rows))
        return stage.call_count

    assert count_int16_batches(X * 1e6, 1) + count_int16_batches(X, 5) == 6
    assert count_int16_batches(X * 1e6, 30) == 5
    assert count_int16_batches(X, 10) == 9
