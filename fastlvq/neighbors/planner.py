"""Choose the search method for each call, and build a method once the queries amortize it.

Thresholds are in the units of `fastlvq.neighbors.costs`, and affect only the time.
"""

import math
import threading
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastlvq.kernels.neighbors.codes import CODE_GROUP_SIZE, Quantizer
from fastlvq.kernels.neighbors.float32_prefilter import LANES
from fastlvq.kernels.neighbors.int16_prefilter import MAX_COORDINATES
from fastlvq.kernels.runtime.jit import Array
from fastlvq.kernels.simd.tiles import MAX_PROTOTYPES
from fastlvq.neighbors.brute_force import BruteForce
from fastlvq.neighbors.costs import (
    count_candidates,
    estimate_distance_cost,
    estimate_prefilter_cost,
    estimate_quantized_cost,
)
from fastlvq.neighbors.duplicates import Duplicates, find_duplicates
from fastlvq.neighbors.interface import Queries, SearchMethod
from fastlvq.neighbors.kd_tree import KDTree, choose_leaf_size
from fastlvq.neighbors.quantized import (
    SKETCH_LENGTHS,
    TRIAL_QUERY_COUNT,
    QuantizedIndex,
    fit_quantizer_unless_clustered,
    select_sketch_directions,
)
from fastlvq.parallel.row_ranges import plan_row_ranges
from fastlvq.parallel.thread_pool import resolve_thread_count

# The fixed cost of a query in a k-d tree: finding its leaf, sorting, and the first few leaves.
_TREE_QUERY_OVERHEAD = 8000
# Below this scan cost per query, a tree could save too little to justify building one for a trial.
_MIN_SCAN_COST_FOR_TREE = 2 * _TREE_QUERY_OVERHEAD
_MIN_LEAF_COUNT = 8  # a tree with fewer prunes too little
_BUILD_SCANS = 100  # the cost of building a tree or a prefilter, as a number of brute-force scans
_BUILD_COST_PER_ROW = 4000  # the additional cost of that build for each row

# With fewer coordinates or rows, the fixed costs of a query outweigh a quantized scan's saving.
_MIN_QUANTIZED_COORDINATES, _MIN_QUANTIZED_ROWS = 96, 2048
# The number of rows checked and reranked in noise-like data, as a multiple of the fewest possible.
_EXPECTED_EXCESS = 3
_CODE_BUILD_SCANS = 2 * LANES  # the cost of building the codes, as a number of brute-force scans
_QUANTIZER_COST, _QUANTIZER_COST_PER_COORDINATE = 1e8, 5e5  # the cost of fitting the quantizer
_SKETCH_BUILD_SCANS = 800  # the cost of building the sketches, as a number of scans of the codes
_DIRECTIONS_COST = 1e10  # the cost of fitting the directions of the sketches
# A call with more queries always starts with a *trial*, which measures the cost of the quantized
# index on a few of them, since they may be unlike the earlier queries.
_MAX_QUERIES_WITHOUT_TRIAL = 1000
_MIN_BATCH_COST = 5e7  # well above the cost of waking a thread


class SearchPlan(NamedTuple):
    """The `queries` in search order, their `batches`, and the `methods` to try in turn."""

    queries: Queries
    methods: list[SearchMethod]
    batches: list[slice]
    n_threads: int


class SearchPlanner:
    """Plans searches among the rows of `brute_force`, and owns the methods that it builds.

    Without `allows_search_structures`, or with weights, it only finds the nearest row by a scan.
    """

    def __init__(self, brute_force: BruteForce, *, allows_search_structures: bool) -> None:
        self._brute_force, self._rows = brute_force, brute_force.vectors
        # Only brute force takes weights.
        self._allows_search_structures = allows_search_structures and not brute_force.weights.size
        if not self._allows_search_structures and len(self._rows) > MAX_PROTOTYPES:
            raise ValueError(
                f"A brute-force search takes at most {MAX_PROTOTYPES:,} rows; "
                f"got {len(self._rows):,}."
            )
        self._query_count = 0
        self._tree: tuple[KDTree, float] | None = None  # with the largest k that it serves
        self._quantized: QuantizedIndex | None = None
        self._has_tried_sketches = False
        # By k, the query count at which a quantized index that was too slow gets another trial.
        self._next_trial_query_counts: dict[int, int] = {}
        self._build_lock = threading.Lock()  # so that concurrent calls build the codes only once

    def should_scan_for_winners(self, n_queries: int, n_jobs: int | None = 1) -> bool:
        """Return whether brute force is certain to be the plan for the single nearest row."""
        return not self._can_quantize(1) and self._is_scan_faster_than_tree(n_queries, n_jobs)

    def plan_search(self, X: Array, k: int, n_jobs: int | None) -> SearchPlan:
        """Plan the search for the `k` nearest rows to each row of `X`."""
        self._query_count += max(len(X), LANES)  # a single query takes a whole tile
        queries = Queries(X, np.arange(len(X), dtype=np.int32), is_consecutive=True)
        if plan := self._plan_quantized(queries, k, n_jobs):
            return plan
        if k == 1 and self._is_scan_faster_than_tree(0, n_jobs):
            batches, n_threads = plan_row_ranges(len(X), self._brute_force.row_cost, n_jobs)
            return SearchPlan(queries, [self._brute_force], batches, n_threads)
        tree = self._choose_tree(k, n_jobs)
        return self._plan_tree(tree, Queries(X, *tree.sort_queries(X, n_jobs)), k, n_jobs)

    def plan_self_search(self, k: int, duplicates: Duplicates, n_jobs: int | None) -> SearchPlan:
        """Plan the search for the `k` nearest rows to each stored row that is not a duplicate."""
        X, is_query = self._rows, duplicates.ranks <= 0
        self._query_count += len(X)
        if self._can_quantize(k) and (
            plan := self._plan_quantized(Queries(X, np.flatnonzero(is_query)), k, n_jobs)
        ):
            return plan
        tree = self._choose_tree(k, n_jobs, duplicates)
        queries = Queries(X, tree.arrays.ids, tree.get_row_leaves())
        if not is_query.all():
            queries = queries.select(is_query[queries.indices])
        return self._plan_tree(tree, queries, k, n_jobs)

    def _is_build_amortized(self, n_pending: int = 0) -> bool:
        """Return whether the queries so far, and `n_pending` more, amortize a tree or prefilter."""
        distance_cost = estimate_distance_cost(self._rows.shape[1])
        return self._query_count + n_pending > _BUILD_SCANS + _BUILD_COST_PER_ROW / distance_cost

    def _should_build_tree(self, n_pending: int = 0) -> bool:
        min_rows = _MIN_LEAF_COUNT * choose_leaf_size(self._rows.shape[1])
        return len(self._rows) >= min_rows and self._is_build_amortized(n_pending)

    def _is_scan_faster_than_tree(self, n_pending: int, n_jobs: int | None) -> bool:
        scan_cost = self._brute_force.row_cost
        if not self._allows_search_structures or scan_cost < _MIN_SCAN_COST_FOR_TREE:
            return True
        if len(self._rows) > MAX_PROTOTYPES:
            return False
        if not self._should_build_tree(n_pending):
            return True
        # The cost is measured on the tree's own rows. Each finds itself first, so k is 2, not 1.
        return _TREE_QUERY_OVERHEAD + self._get_tree(1, n_jobs).measure_query_cost(2) >= scan_cost

    def _get_tree(self, k: int, n_jobs: int | None, duplicates: Duplicates | None = None) -> KDTree:
        """Return a tree that serves `k` neighbours, and build it if there is none."""
        built = self._tree
        if built is None or built[1] < k:
            # No result holds more than the first k of a set of equal rows.
            ranks = (duplicates or find_duplicates(self._rows, None, n_jobs)).ranks
            ids = np.flatnonzero(ranks < k)
            max_k = math.inf if len(ids) == len(self._rows) else k
            built = self._tree = KDTree.build(self._rows, ids, n_jobs), max_k
        return built[0]

    def _choose_tree(
        self, k: int, n_jobs: int | None, duplicates: Duplicates | None = None
    ) -> KDTree:
        if self._should_build_tree():
            return self._get_tree(k, n_jobs, duplicates)
        return KDTree.from_single_leaf(self._rows)

    def _plan_tree(self, tree: KDTree, queries: Queries, k: int, n_jobs: int | None) -> SearchPlan:
        """Plan a search of `tree`, after the int16 prefilter if that is cheaper."""
        n_rows, n_coordinates = self._rows.shape
        methods: list[SearchMethod] = [tree]
        if (
            self._brute_force.allows_int16
            and self._is_build_amortized()
            and count_candidates(k) < n_rows
            and estimate_prefilter_cost(n_rows, n_coordinates, k) < tree.measure_query_cost(k)
        ):
            methods.insert(0, self._brute_force)
        n_queries = len(queries.indices)
        query_cost = tree.estimate_query_cost(k, n_queries)
        batches, n_threads = plan_row_ranges(n_queries, query_cost, n_jobs)
        return SearchPlan(queries, methods, batches, n_threads)

    def _estimate_unquantized_cost(self, k: int) -> float:
        n_rows, n_coordinates = self._rows.shape
        if k == 1:
            return self._brute_force.row_cost
        return estimate_prefilter_cost(n_rows, n_coordinates, k)

    def _can_quantize(self, k: int) -> bool:
        """Return whether a quantized index could be the cheapest method for rows of this shape."""
        n_rows, n_coordinates = self._rows.shape
        if not (
            self._allows_search_structures
            and n_rows >= _MIN_QUANTIZED_ROWS
            and _MIN_QUANTIZED_COORDINATES <= n_coordinates <= MAX_COORDINATES
        ):
            return False
        # The expected number of rows that enter the list of the k nearest, in a random scan order.
        n_insertions = k * (1 + math.log(n_rows / k))
        n_checked, n_reranked = _EXPECTED_EXCESS * n_insertions, _EXPECTED_EXCESS * k
        cost = estimate_quantized_cost(
            n_rows, n_coordinates, SKETCH_LENGTHS[0], n_checked, n_reranked
        )
        return cost < self._estimate_unquantized_cost(k)

    @cached_property
    def _quantizer(self) -> Quantizer | None:
        return fit_quantizer_unless_clustered(self._rows)

    def _get_quantized_index(self, n_jobs: int | None) -> QuantizedIndex | None:
        """Return the best quantized index that the queries so far amortize, built if need be."""
        n_rows, n_coordinates = self._rows.shape
        quantizer_cost = _QUANTIZER_COST + _QUANTIZER_COST_PER_COORDINATE * n_coordinates
        if self._query_count <= _CODE_BUILD_SCANS + quantizer_cost / self._brute_force.row_cost:
            return None
        code_scan_cost = estimate_quantized_cost(n_rows, n_coordinates, n_coordinates)
        should_sketch = self._query_count > _SKETCH_BUILD_SCANS + _DIRECTIONS_COST / code_scan_cost
        with self._build_lock:
            if self._quantizer is None:
                return None
            directions = None
            if should_sketch and not self._has_tried_sketches:
                directions = select_sketch_directions(self._rows, self._quantizer)
            if self._quantized is None or directions is not None:
                self._quantized = None  # frees the old codes first
                self._next_trial_query_counts = {}
                self._quantized = QuantizedIndex.build(
                    self._rows, self._quantizer, directions, n_jobs
                )
            self._has_tried_sketches |= should_sketch
            return self._quantized

    def _is_quantized_faster(self, index: QuantizedIndex, queries: Queries, k: int) -> bool:
        """Decide by the measured cost of `index`, after a trial on some `queries` if one is due."""
        n_queries = len(queries.indices)
        # The prefilter needs a full tile, and any quantized scan is faster than an exact scan.
        if n_queries < LANES:
            return True
        is_retry_due = self._next_trial_query_counts.get(k, math.inf) <= self._query_count
        if k not in index.query_costs or is_retry_due or n_queries > _MAX_QUERIES_WITHOUT_TRIAL:
            trial = queries.indices[:: n_queries // TRIAL_QUERY_COUNT][:TRIAL_QUERY_COUNT]
            index.find_candidates(Queries(queries.X, trial), k)
            self._next_trial_query_counts.pop(k, None)
        if index.query_costs[k] < self._estimate_unquantized_cost(k):
            return True
        # The queries may have been unusual, so try again once the query count has doubled.
        self._next_trial_query_counts.setdefault(k, 2 * self._query_count)
        return False

    def _plan_quantized(self, queries: Queries, k: int, n_jobs: int | None) -> SearchPlan | None:
        """Plan a search of the quantized index, or return None if another method is faster."""
        n_queries = len(queries.indices)
        index = self._get_quantized_index(n_jobs) if n_queries and self._can_quantize(k) else None
        if index is None or not self._is_quantized_faster(index, queries, k):
            return None
        # Each batch reads all codes, so use the fewest batches that keep every thread busy.
        n_rows, n_coordinates = self._rows.shape
        n_threads = resolve_thread_count(n_jobs)
        n_rounds = math.ceil(n_queries / (n_threads * index.compute_max_batch_size(k, n_threads)))
        scan_cost = estimate_quantized_cost(n_rows, n_coordinates, index.sketch_length)
        batch_size = max(n_queries / (n_rounds * n_threads), _MIN_BATCH_COST / scan_cost)
        batch_size = CODE_GROUP_SIZE * math.ceil(batch_size / CODE_GROUP_SIZE)
        batches = [slice(start, start + batch_size) for start in range(0, n_queries, batch_size)]
        return SearchPlan(queries, [index], batches, n_threads)
