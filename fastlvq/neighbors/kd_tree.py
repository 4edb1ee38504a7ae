"""Build and search a k-d tree."""

from functools import cached_property, partial
from typing import Self

import numpy as np

from fastlvq.kernels.neighbors.float32_prefilter import LANES
from fastlvq.kernels.neighbors.kd_tree_build import (
    CHILD,
    DEPTH,
    START,
    STOP,
    KDTreeArrays,
    compute_leaf_boxes,
    find_query_leaves,
    merge_child_boxes,
    split_nodes,
)
from fastlvq.kernels.neighbors.kd_tree_search import find_neighbors
from fastlvq.kernels.neighbors.top_k import allocate_ranked_tiles
from fastlvq.kernels.runtime.arrays import as_readonly_contiguous
from fastlvq.kernels.runtime.jit import Array
from fastlvq.kernels.simd.tiles import allocate_tiles
from fastlvq.neighbors.costs import estimate_distance_cost
from fastlvq.neighbors.interface import Candidates, Queries, SearchMethod
from fastlvq.parallel.row_ranges import gather_rows, map_row_ranges
from fastlvq.parallel.thread_pool import map_tasks

# The maximum leaf size after each early round of splits, as a fraction of all rows. The first round
# is a single split, since nothing can run in parallel with it.
_EARLY_LEAF_FRACTIONS = 0.75, 0.2, 0.03, 0.002
# An early round with a smaller leaf size is skipped: its leaves are too small for separate tasks.
_MIN_TASK_ROWS = 4000

# The terms of `choose_leaf_size`. Rough estimates; the benchmark table `all_rows_knn`, whose data
# sets have 3 to 256 coordinates, shows the effect of a change.
_LEAF_BASE, _LEAF_SQUARE_DIVISOR, _MAX_LEAF_SIZE = 24, 24, 768
# The number of tiles of adjacent rows that `measure_query_cost` uses as queries. More are more
# accurate and cost more, which shows on the smallest data set of the same table.
_TRIAL_TILE_COUNT = 6

# These rough estimates only size the row ranges, for threads and for Ctrl-C. Poor ones would show
# as idle cores in the same table, or as a long wait after Ctrl-C.
_BOX_COST = 50  # of extending a bounding box by one coordinate of one row
_LEAF_LOOKUP_COST = 4000  # of finding the leaf of one query
_NEIGHBOR_COST = 2000  # of keeping one of a query's k neighbours
_MAX_LEAF_COUNT_EXPONENT = 40  # keeps the estimate finite; no tree has 2**40 leaves


def split_into_leaves(
    X: Array, ids: Array, leaf_size: int, n_jobs: int | None
) -> tuple[Array, Array]:
    """Return the nodes and the thresholds of a tree of ``X[ids]``, and put `ids` in tree order."""
    nodes, thresholds = np.array([[0, len(ids), 0, 0, 0]], np.int32), np.zeros(1)
    early_sizes = [int(fraction * len(ids)) for fraction in _EARLY_LEAF_FRACTIONS]
    for max_size in [*(size for size in early_sizes if size >= _MIN_TASK_ROWS), leaf_size]:
        node_sizes = nodes[:, STOP] - nodes[:, START]
        leaves = np.flatnonzero((nodes[:, CHILD] == 0) & (node_sizes > max_size))
        leaves = leaves[np.argsort(-node_sizes[leaves])]  # so that the last tasks are short
        subtrees = map_tasks(partial(_build_subtree, X, ids, max_size), list(nodes[leaves]), n_jobs)
        nodes, thresholds = _attach_subtrees(nodes, thresholds, leaves, subtrees)
    return nodes, thresholds


def _build_subtree(X: Array, ids: Array, leaf_size: int, root: Array) -> tuple[Array, Array]:
    """Return the nodes and the thresholds of the subtree under `root`, numbered from 0."""
    n_rows = root[STOP] - root[START]
    # Capacity for the most unbalanced subtree; unused pages are never touched.
    nodes, thresholds = np.zeros((2 * n_rows, len(root)), np.int32), np.zeros(2 * n_rows)
    nodes[0] = root
    stack, right_ids = np.empty((2, n_rows + 1), np.int32)
    n_nodes = split_nodes(
        X, ids, leaf_size, nodes, thresholds, stack, right_ids, np.empty((2, X.shape[1]))
    )
    return nodes[:n_nodes].copy(), thresholds[:n_nodes].copy()


def _attach_subtrees(
    nodes: Array, thresholds: Array, leaves: Array, subtrees: list[tuple[Array, Array]]
) -> tuple[Array, Array]:
    """Return the tree in which each of the `leaves` is replaced by its entry of `subtrees`."""
    all_nodes, all_thresholds, n_nodes = [nodes], [thresholds], len(nodes)
    for leaf, (subtree_nodes, subtree_thresholds) in zip(leaves, subtrees, strict=True):
        children = subtree_nodes[:, CHILD]
        children += (n_nodes - 1) * (children > 0)
        nodes[leaf], thresholds[leaf] = subtree_nodes[0], subtree_thresholds[0]
        all_nodes.append(subtree_nodes[1:])
        all_thresholds.append(subtree_thresholds[1:])
        n_nodes += len(subtree_thresholds) - 1
    return np.concatenate(all_nodes), np.concatenate(all_thresholds)


def choose_leaf_size(n_coordinates: int) -> int:
    """Return the leaf size. It grows with `n_coordinates`, as boxes cost more and prune less."""
    size = _LEAF_BASE + n_coordinates + n_coordinates**2 // _LEAF_SQUARE_DIVISOR
    return min(size, _MAX_LEAF_SIZE)


class KDTree(SearchMethod):
    """A k-d tree: its `KDTreeArrays`, and the searches in them."""

    def __init__(self, *arrays: Array) -> None:
        self.arrays = tree = KDTreeArrays(*map(as_readonly_contiguous, arrays))
        self._query_costs: dict[int, float] = {}
        self._depth = int(tree.nodes[:, DEPTH].max())
        self._max_id = int(tree.ids.max())

    @classmethod
    def from_single_leaf(cls, X: Array) -> Self:
        """Return a tree whose only leaf holds the rows of `X`, without copying them."""
        nodes, no_box = np.array([[0, len(X), 0, 0, 0]], np.int32), X[:0]
        return cls(X, np.arange(len(X), dtype=np.int32), nodes, np.empty(1), no_box, no_box)

    @classmethod
    def build(cls, X: Array, ids: Array, n_jobs: int | None = 1) -> Self:
        """Build a tree of the rows ``X[ids]``."""
        ids = ids.astype(np.int32)
        nodes, thresholds = split_into_leaves(X, ids, choose_leaf_size(X.shape[1]), n_jobs)
        rows = gather_rows(X, ids, n_jobs)
        lower, upper = np.empty((2, len(nodes), X.shape[1]), X.dtype)

        def compute_range_boxes(node_range: slice) -> None:
            compute_leaf_boxes(rows, nodes[node_range], lower[node_range], upper[node_range])

        map_row_ranges(compute_range_boxes, len(nodes), _BOX_COST * rows.size / len(nodes), n_jobs)
        merge_child_boxes(nodes, lower, upper)
        return cls(rows, ids, nodes, thresholds, lower, upper)

    def get_row_leaves(self) -> Array:
        """Return the leaf of each of the tree's rows, in tree order."""
        nodes, leaves = self.arrays.nodes, self._leaves
        return np.repeat(leaves, nodes[leaves, STOP] - nodes[leaves, START])

    @cached_property
    def _leaves(self) -> Array:
        """The leaves, in the order of their rows."""
        nodes = self.arrays.nodes
        leaves = np.flatnonzero(nodes[:, CHILD] == 0).astype(np.int32)
        return leaves[np.argsort(nodes[leaves, START])]

    def sort_queries(self, X: Array, n_jobs: int | None) -> tuple[Array, Array]:
        """Return the row indices of `X` sorted by the leaf that contains each, and those leaves."""
        nodes, thresholds = self.arrays.nodes, self.arrays.thresholds
        leaves = np.zeros(len(X), np.int32)
        if len(nodes) == 1:
            return np.arange(len(X), dtype=np.int32), leaves
        map_row_ranges(
            lambda row_range: find_query_leaves(X[row_range], nodes, thresholds, leaves[row_range]),
            len(X),
            _LEAF_LOOKUP_COST,
            n_jobs,
        )
        # NumPy's sort of integers is much faster than its argsort. So each key holds the leaf's
        # position in its high half, and the row index in its low half.
        keys = nodes[leaves, START].astype(np.int64) << 32 | np.arange(len(X))
        keys.sort()
        queries = keys.astype(np.int32)
        return queries, leaves[queries]

    def search(self, X: Array, queries: Array, leaves: Array, k: int) -> tuple[Array, Array, float]:
        """Search for ``X[queries]``, with `queries` and `leaves` from `sort_queries` or a subset.

        Return the distances and indices of the `k` nearest rows, and the rows scanned per query.
        """
        workspace = allocate_tiles(3, X.shape[1], X.dtype)
        ranked = allocate_ranked_tiles(k, self._max_id, X.dtype)
        n_entries = self._depth + 2 + workspace.shape[2]
        stack, bounds = np.empty(n_entries, np.intp), allocate_tiles(n_entries, 1, X.dtype)
        distances, ids = np.empty((len(queries), k), X.dtype), np.empty((len(queries), k), np.int32)
        n_scanned = find_neighbors(
            self.arrays,
            X,
            as_readonly_contiguous(queries),
            leaves,
            workspace,
            ranked,
            stack,
            bounds,
            distances,
            ids,
        )
        return distances, ids, n_scanned * workspace.shape[2] / len(queries)

    def find_candidates(self, queries: Queries, k: int) -> Candidates:
        """Return the exact `k` nearest rows."""
        distances, ids, _ = self.search(queries.X, queries.indices, queries.leaves, k)
        return Candidates(ids, distances)

    def measure_query_cost(self, k: int) -> float:
        """Return the cost of finding `k` neighbours, with a few of the tree's rows as queries."""
        rows = self.arrays.rows
        if k not in self._query_costs:
            n_scanned = float(len(rows))
            if len(self.arrays.nodes) > 1:
                starts = np.linspace(0, max(len(rows) - LANES, 0), _TRIAL_TILE_COUNT)
                queries = np.minimum(np.add.outer(starts, np.arange(LANES)), len(rows) - 1)
                queries = queries.astype(np.int32).ravel()
                stops = self.arrays.nodes[self._leaves, STOP]
                leaves = self._leaves[stops.searchsorted(queries, "right")]
                *_, n_scanned = self.search(rows, queries, leaves, min(k, len(rows)))
            # A distance in a leaf costs `itemsize` prefilter distances: 4 in float32, 8 in float64.
            self._query_costs[k] = n_scanned * estimate_distance_cost(rows.shape[1]) * rows.itemsize
        return self._query_costs[k]

    def estimate_query_cost(self, k: int, n_queries: int) -> float:
        """Estimate the cost of one query, which in d dimensions may visit 2**d leaves."""
        n_rows, n_coordinates = self.arrays.rows.shape
        n_visited = (
            n_rows / len(self.arrays.nodes) * 2 ** min(n_coordinates + 1, _MAX_LEAF_COUNT_EXPONENT)
        )
        # With few queries per leaf, the queries of a tile lie far apart and visit different leaves.
        n_visited *= min(max(len(self.arrays.nodes) / max(n_queries, 1), 1), LANES)
        return min(n_rows, n_visited) * estimate_distance_cost(n_coordinates) + _NEIGHBOR_COST * k
