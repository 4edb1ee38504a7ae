"""The one cost model of all search methods. Costs affect the time, never the result.

The unit is that of `fastlvq.parallel.row_ranges`: one pair of coordinates compared in the int16
prefilter, which takes about 1/48 of a processor cycle. All constants are rough estimates. The
tables `predict` and `all_rows_knn` of `asv_bench.compare`, and those of its module for
high-dimensional data, show the effect of a change.
"""

from typing import Any

from fastlvq.kernels.neighbors.float32_prefilter import LANES
from fastlvq.kernels.runtime.jit import Array
from fastlvq.kernels.simd.panels import HAS_AVX512_VNNI

# The cost of comparing a distance with the best so far, as an equivalent number of coordinates.
_EXTRA_COORDINATES = 3
_RANKING_COORDINATES = 20  # the same for keeping a shortlist
# The cost of reading, validating and transposing a query, as an equivalent number of stored rows.
_EXTRA_ROWS = 30

# The int16 prefilter lists a few more than k candidates; with only k, too many queries would be
# unresolved.
_EXTRA_CANDIDATES, _NEIGHBORS_PER_EXTRA_CANDIDATE = 2, 4
# The cost of a scan that lists candidates, relative to a scan for the nearest row alone.
_LISTING_FACTOR = 1.6
_CANDIDATE_COST = 10_000  # the fixed cost of each candidate
_CANDIDATE_COST_PER_COORDINATE = 100  # for its exact distance
_CANDIDATE_COST_PER_SLOT = 700  # for its insertion into the sorted list

# The costs in the quantized index.
_BYTE_PRODUCT_COST = 0.375 if HAS_AVX512_VNNI else 2  # a product of two bytes in the scan
_SCANNED_ROW_COST = 12  # comparing a scanned row's sketch distance with the search radius
_PROJECTION_COST = 4  # a float64 product in the projection of a query
# Checking the full code of a row that its sketch does not prune.
_CODE_CHECK_COST, _CODE_CHECK_COST_PER_COORDINATE = 1920, 1.5
_RERANK_COST_PER_COORDINATE = 29  # mostly the wait for memory


def estimate_distance_cost(n_coordinates: int) -> int:
    """Return the cost of one distance."""
    return n_coordinates + _EXTRA_COORDINATES


def estimate_scan_cost(n_rows: int | Array, n_coordinates: int) -> Any:
    """Return the cost of comparing one query with `n_rows` stored rows."""
    return (n_rows + _EXTRA_ROWS) * estimate_distance_cost(n_coordinates)


def estimate_shortlist_cost(n_rows: int, n_inputs: int) -> int:
    """Return the cost of one query's shortlist, with `n_inputs` coordinates and weights."""
    return int(estimate_scan_cost(n_rows, n_inputs + _RANKING_COORDINATES))


def count_candidates(k: int) -> int:
    """Return the number of candidates that usually resolves `k` neighbours."""
    return k + k // _NEIGHBORS_PER_EXTRA_CANDIDATE + _EXTRA_CANDIDATES


def estimate_prefilter_cost(n_rows: int, n_coordinates: int, k: int) -> float:
    """Return the cost of one query that lists candidates with the int16 prefilter."""
    n_candidates = count_candidates(k)
    candidate_cost = _CANDIDATE_COST + _CANDIDATE_COST_PER_COORDINATE * n_coordinates
    candidate_cost += _CANDIDATE_COST_PER_SLOT * n_candidates
    return (
        _LISTING_FACTOR * estimate_scan_cost(n_rows, n_coordinates) + n_candidates * candidate_cost
    )


def estimate_quantized_cost(
    n_rows: int, n_coordinates: int, sketch_length: int, n_checked: float = 0, n_reranked: float = 0
) -> float:
    """Return the cost of one query of the quantized index.

    The query scans `sketch_length` bytes of every row, checks the codes of `n_checked` rows, and
    computes the exact distance to `n_reranked` rows.
    """
    n_products = sketch_length * n_coordinates if sketch_length < n_coordinates else 0
    return (
        n_products * _PROJECTION_COST
        + n_rows * (sketch_length * _BYTE_PRODUCT_COST + _SCANNED_ROW_COST)
        + n_checked * (_CODE_CHECK_COST + _CODE_CHECK_COST_PER_COORDINATE * n_coordinates)
        + max(n_reranked, LANES) * _RERANK_COST_PER_COORDINATE * n_coordinates
    )
