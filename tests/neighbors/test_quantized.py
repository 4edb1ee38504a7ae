import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from fastlvq.kernels.neighbors.codes import ERROR, NORM, STEP
from fastlvq.kernels.runtime.arrays import as_readonly_contiguous
from fastlvq.kernels.simd.tiles import to_tiles
from fastlvq.neighbors import costs
from fastlvq.neighbors.index import Index
from fastlvq.neighbors.kd_tree import KDTree
from fastlvq.neighbors.quantized import (
    NO_DIRECTIONS,
    QuantizedIndex,
    equalize_components,
    estimate_principal_components,
    fit_quantizer,
    normalize_rows,
    quantize_rows,
)
from tests.neighbors.test_index import assert_nearest, spy_on_method
from tests.oracles.neighbors import compute_distances


def make_low_rank_rows(rng, n, p, rank=12, noise=0.1):
    signal = rng.normal(size=(n, rank)) @ rng.normal(size=(rank, p))
    return signal + rng.normal(0, noise, (n, p))


def make_exactly_quantized_rows(rng, n, p):
    """Return rows that quantize to bytes exactly, which leaves only arithmetic errors."""
    X = rng.integers(-1, 2, (n // 2, p)) + np.eye(1, p) * rng.integers(120, 127, (n // 2, 1))
    X[:, -1] = 127
    return np.concatenate([X, -X, np.zeros((n % 2, p))])


GENERATORS = {
    "flat spectrum": lambda rng, n, p: rng.normal(size=(n, p)),
    "low rank": make_low_rank_rows,
    "no residual": lambda rng, n, p: make_low_rank_rows(rng, n, p, 3, 0),
    "heavy tails": lambda rng, n, p: rng.standard_cauchy((n, p)),
    "lattice": lambda rng, n, p: rng.integers(0, 2, (n, p)) * 1.0,
    "one-hot": lambda rng, n, p: np.eye(p)[rng.integers(p, size=n)],
    "duplicates": lambda rng, n, p: rng.normal(size=(n, p))[rng.zipf(1.3, n) % n],
    "near duplicates": lambda rng, n, p: (
        rng.normal(size=(9, p))[rng.integers(9, size=n)] + rng.normal(0, 1e-6, (n, p))
    ),
    "all equal": lambda rng, n, p: np.full((n, p), 0.1),
    "any scale by row": lambda rng, n, p: (
        rng.normal(size=(n, p)) * 10.0 ** rng.choice([-30, -14, 0, 0, 0, 9, 14], (n, 1))
    ),
    "any scale by column": lambda rng, n, p: rng.normal(size=(n, p)) * rng.lognormal(0, 3, p),
    "exactly quantized": make_exactly_quantized_rows,
}


@st.composite
def draw_high_dimensional_rows(draw):
    """Draw rows, their quantizer, and no directions, the principal ones or random ones."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n, p = rng.choice([17, 65, 400]), rng.choice([17, 64, 131])
    X = GENERATORS[draw(st.sampled_from(list(GENERATORS)))](rng, n, p)
    dtype = rng.choice(["f4", "f8"])
    # The smallest of these scales make the exact distance underflow, and the largest overflow.
    offset, scales = (1e5, [1e-22, 1e-7, 1e18]) if dtype == "f4" else (1e12, [1e-161, 1e100, 1e153])
    X = (X + rng.choice([0, 0, offset])) * rng.choice([1, 1, 1, *scales])
    X = as_readonly_contiguous(X.clip(-1e37, 1e37) if dtype == "f4" else X, dtype)
    quantizer = fit_quantizer(X)
    source = draw(st.sampled_from([None, "principal", "noise"]))
    if source is None:
        return X, quantizer, None
    Z = normalize_rows(X, quantizer) if source == "principal" else rng.normal(size=X.shape)
    components = estimate_principal_components(Z, 15 if min(n, p) < 64 else 31)
    return X, quantizer, equalize_components(components)


def compute_exact_distances(A, B):
    with np.errstate(over="ignore"):
        return compute_distances(A, np.asfortranarray(B))  # the reference reads by columns


@settings(max_examples=300)
@given(draw_high_dimensional_rows())
def test_codes_bound_the_exact_distance_from_both_sides_and_sketches_from_below(data):
    X, quantizer, directions = data
    tiles = NO_DIRECTIONS if directions is None else as_readonly_contiguous(to_tiles(directions, 0))
    codes = quantize_rows(X, np.arange(len(X)), quantizer, tiles, 0, 1)
    values = codes.lines.reshape(len(X), -1).view(np.int8).astype(float)
    step, norm, error = codes.terms[:, STEP], codes.terms[:, NORM], codes.terms[:, ERROR]
    cross = (values @ values.T).astype(np.float32) * step * step[:, None]  # rounded as in a scan
    approximate = np.sqrt((norm + norm[:, None] - 2 * cross).clip(0))
    root = np.sqrt(compute_exact_distances(X, X).astype(float)) * quantizer.scale
    errors = error + error[:, None]
    assert (approximate - errors <= root).all()
    assert directions is not None or (approximate + errors >= root).all()


@settings(max_examples=300)
@given(draw_high_dimensional_rows(), st.sampled_from([1, 2, 10, 60]), st.sampled_from([1, 7, 40]))
def test_quantized_index_matches_brute_force(data, k, n_queries):
    X, quantizer, directions = data
    rows, k = X[3:], min(k, len(X) - 3)
    midpoints = X[:-1] / 2 + X[1:] / 2  # near ties
    queries = as_readonly_contiguous(np.concatenate([X[:9], midpoints])[:n_queries])
    indices = np.arange(len(queries))[::-1]
    result = QuantizedIndex.build(rows, quantizer, directions, 1).search(queries, indices, k)
    assert_nearest(result, compute_exact_distances(queries[indices], rows), k)


@pytest.mark.parametrize("offset", [0, 1e4])
@pytest.mark.parametrize("sort", [False, True])
def test_bounds_prune_most_rows_despite_an_outlier(offset, sort):
    X = make_low_rank_rows(np.random.default_rng(0), 4000, 128) + offset
    X = X[np.argsort(X[:, 0])] if sort else X
    X[0] *= 1e6
    X = as_readonly_contiguous(X, np.float32)
    quantizer = fit_quantizer(X[:256])
    directions = equalize_components(
        estimate_principal_components(normalize_rows(X[:1000], quantizer), 31)
    )
    result = QuantizedIndex.build(X, quantizer, directions, 1).search(X, np.arange(3900, 4000), 10)
    assert result.n_checked < 0.05 * len(X)
    assert result.n_reranked < 20


@pytest.fixture
def _fix_byte_product_cost(monkeypatch):
    """Make the planner choose the same methods on every processor."""
    monkeypatch.setattr(costs, "_BYTE_PRODUCT_COST", 0.375)


def make_rows_and_queries(case, dtype="f4", n=6000, p=256):
    X = as_readonly_contiguous(GENERATORS[case](np.random.default_rng(0), n + 100, p), dtype)
    return X[100:], X[:100]


@pytest.mark.usefixtures("_fix_byte_product_cost")
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("case", ["flat spectrum", "low rank", "lattice"])
def test_all_index_searches_use_the_quantized_index_and_match_brute_force(case, dtype):
    rows, queries = make_rows_and_queries(case, dtype)
    rows = as_readonly_contiguous(np.concatenate([rows, rows[:50], rows[:9]]))
    index, counts, self_distances = Index(rows), [], compute_exact_distances(rows[:60], rows)
    np.fill_diagonal(self_distances, np.inf)
    with spy_on_method(KDTree, "search") as tree_search:
        result, ids = index.search_all_rows(3, 2, counts.append)
        assert_nearest((result[:60], ids[:60]), self_distances, 3)
        assert_array_equal(ids[-9:, :2], np.arange(9)[:, None] + [0, 6000])
        matrix = compute_exact_distances(queries, rows)
        for n_queries in (1, 16, 100):
            assert_nearest(index.search(queries[:n_queries], 5, 2), matrix[:n_queries], 5)
    assert not tree_search.called
    assert sum(counts) == len(rows)
    with spy_on_method(QuantizedIndex, "search") as searched:
        assert_array_equal(index.find_winners_parallel(queries, 2), matrix.argmin(axis=1))
    assert searched.called


@pytest.mark.usefixtures("_fix_byte_product_cost")
def test_unprunable_queries_fall_back_without_disabling_the_quantized_index():
    rows, _ = make_rows_and_queries("flat spectrum")
    index, distant = Index(rows), as_readonly_contiguous(rows[:400] + 1000)
    with spy_on_method(QuantizedIndex, "search") as searched:
        result, ids = index.search(distant, 3, 1)
    assert 0 < sum(len(call.args[2]) for call in searched.call_args_list) < 20
    assert_nearest((result[:20], ids[:20]), compute_exact_distances(distant[:20], rows), 3)
    with spy_on_method(KDTree, "sort_queries") as sorted_for_tree:
        index.search(rows[:400], 3, 1)
    assert not sorted_for_tree.called


@pytest.mark.usefixtures("_fix_byte_product_cost")
def test_concurrent_searches_share_one_quantized_index():
    rows, _ = make_rows_and_queries("flat spectrum")
    index = Index(rows)
    with spy_on_method(QuantizedIndex, "search") as searched, ThreadPoolExecutor(4) as pool:
        winners = list(pool.map(index.find_winners, np.split(rows[:1600], 4)))
    assert_array_equal(np.concatenate(winners), np.arange(1600))
    assert len({call.args[0] for call in searched.call_args_list}) == 1


@pytest.mark.usefixtures("_fix_byte_product_cost")
def test_extra_memory_stays_within_four_times_the_rows():
    rows, _ = make_rows_and_queries("low rank", n=2100, p=512)
    queries = as_readonly_contiguous(np.tile(rows, (12, 1)))
    Index(rows).search(queries[:999], 3, 1)  # compiling takes memory too
    index = Index(rows)
    tracemalloc.start()
    index.search(queries, 3, 2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(index._planner._quantized.directions)
    assert peak < 4 * rows.nbytes
