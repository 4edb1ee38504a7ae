"""Grow trees on subsets of one dataset, which is sorted once for all of them."""

import math
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy.special import xlogy

from fastlvq.kernels.runtime.arrays import as_kernel_weights, as_readonly_contiguous
from fastlvq.kernels.runtime.jit import Array
from fastlvq.kernels.tree.categories import CategoryWorkspace
from fastlvq.kernels.tree.leaves import get_missing_sentinel
from fastlvq.kernels.tree.nodes import (
    MISSING_RANK,
    ROW_BITS,
    GrowthLimits,
    Nodes,
    Surrogates,
    Tree,
    TreeTrainingRows,
)
from fastlvq.kernels.tree.splits import N_PENDING, GrowthWorkspace, grow_nodes, select_entries
from fastlvq.parallel.row_ranges import ProgressCallback
from fastlvq.parallel.thread_pool import map_tasks, resolve_thread_count
from fastlvq.preprocessing.continuous import ContinuousTarget
from fastlvq.preprocessing.dataset import Dataset
from fastlvq.tree.folds import FoldFactory

MAX_ROWS = 2**30
# The column entries that one call of `grow_nodes` reads: about 0.1 s between checks for Ctrl-C,
# once the rows exceed the processor's caches.
_ENTRIES_PER_CALL = 5_000_000
# Above this `X.size`, the trees of the folds are grown on several threads.
_MIN_THREADED_SIZE = 2000
# Above this `X.size`, the columns are sorted on several threads.
_MIN_THREADED_SORT_SIZE = 200_000
# The arrays of a tree start with capacity for this many splits, and grow by half when full.
_INITIAL_SPLIT_CAPACITY = 1024


def make_kernel_rows(
    dataset: Dataset, n_codes: Array, costs: Array, entropy: bool = False
) -> TreeTrainingRows:
    """Return `dataset` in the form that the kernels take.

    Splits weight a class by the sum of its misclassification costs: Breiman's altered priors.
    """
    split_weights = dataset.weights
    if len(costs):
        class_costs = (costs / costs.max()).sum(axis=1)
        split_weights = dataset.get_row_weights() * class_costs[dataset.y]
    # Without weights every class total is an integer, so its entropy term can be looked up.
    integers = np.arange(dataset.n_rows + 1.0 if entropy and split_weights is None else 0.0)
    if isinstance(dataset.target, ContinuousTarget):
        targets = dataset.target.outputs
        y = np.ones((0, targets.shape[1] + 1))  # each tree allocates its own rows
    else:
        targets = as_readonly_contiguous(np.empty((0, 0)))
        y = as_readonly_contiguous(dataset.y, np.uint32)
    return TreeTrainingRows(
        dataset.X,
        dataset.n_bounds,
        y,
        as_kernel_weights(dataset.weights),
        as_kernel_weights(split_weights),
        as_readonly_contiguous(costs),
        as_readonly_contiguous(n_codes),
        np.zeros(len(n_codes), bool),
        xlogy(integers, integers),
        targets,
    )


class TreeBuilder:
    """Training rows with sorted columns, which are valid for one call of `grow_trees`."""

    def __init__(
        self, rows: TreeTrainingRows, n_classes: int, limits: GrowthLimits, n_jobs: int | None
    ) -> None:
        self.rows, self.n_classes, self.limits, X = rows, n_classes, limits, rows.X
        self.n_jobs = n_jobs if X.size > _MIN_THREADED_SIZE else 1
        if len(X) > MAX_ROWS:
            raise ValueError(f"A tree takes at most {MAX_ROWS:,} rows; got {len(X):,}.")
        self._columns = np.empty(X.shape[::-1], np.int64)
        sort_jobs = n_jobs if X.size > _MIN_THREADED_SORT_SIZE else 1
        map_tasks(self._sort_column, range(X.shape[1]), sort_jobs)

    def _sort_column(self, j: int) -> None:
        rows, entries = self.rows, self._columns[j]
        values = np.ascontiguousarray(rows.X[:, j])
        if rows.n_codes[j] and j % rows.n_bounds:
            # In interval data a category has two equal bounds. The second is made constant.
            values = np.zeros_like(values)
        is_missing = values >= get_missing_sentinel(values)
        rows.has_missing[j] = is_missing.any()
        if rows.n_codes[j]:
            entries[:] = np.minimum(values, rows.n_codes[j])
            entries[is_missing] = MISSING_RANK
            order, n_sorted = np.arange(len(values)), 0
        else:
            # Sorting is slow on the many zeros of sparse data, so the minimum is set apart.
            is_above = values > values.min()
            above = np.flatnonzero(is_above)
            order = np.append(np.flatnonzero(~is_above), above[np.argsort(values[above])])
            values, entries[0], n_sorted = values[order], 0, len(values) - len(above)
            np.cumsum(values[1:] != values[:-1], out=entries[1:])
            entries[len(values) - np.count_nonzero(is_missing) :] = MISSING_RANK
        entries <<= ROW_BITS
        entries |= order
        entries[n_sorted:].sort()  # equal values in the order of their rows, on any processor

    def grow_trees[Score](
        self,
        folds: Sequence[FoldFactory],
        evaluate: Callable[[Tree, FoldFactory], Score],
        progress_callback: ProgressCallback,
    ) -> tuple[Tree, list[Score]]:
        """Return the tree of all rows, and the result of `evaluate` for each fold's tree."""
        fold_limits, stop = self.limits._replace(is_final=False), threading.Event()

        def score_fold(fold: FoldFactory) -> Score:
            tree = self._grow_tree(
                self._select_rows(fold()[0]), fold_limits, progress_callback, stop
            )
            return evaluate(tree, fold)

        # The tree of all rows reorders the sorted columns in place after the folds have finished,
        # unless a thread would be idle during the last folds and can work on a copy instead.
        if len(folds) % resolve_thread_count(self.n_jobs) == 0:
            scores = map_tasks(score_fold, folds, self.n_jobs, stop)
            tree = self._grow_tree(self._columns, self.limits, progress_callback, threading.Event())
            return tree, scores

        def run_task(fold: FoldFactory | None) -> Any:
            if fold is None:
                return self._grow_tree(self._columns.copy(), self.limits, progress_callback, stop)
            return score_fold(fold)

        tree, *scores = map_tasks(run_task, [None, *folds], self.n_jobs, stop)
        return tree, scores

    def _select_rows(self, mask: Array) -> Array:
        columns = np.empty((len(self._columns), np.count_nonzero(mask)), np.int64)
        select_entries(self._columns, mask, columns)
        return columns

    def _grow_tree(
        self,
        columns: Array,
        limits: GrowthLimits,
        progress_callback: ProgressCallback,
        stop: threading.Event,
    ) -> Tree:
        """Grow the tree of the rows in the sorted `columns`, stopping early if `stop` is set."""
        n_rows, max_codes = columns.shape[1], self.rows.n_codes.max()
        # The most that one split adds to the nodes, surrogates, sides and pending nodes.
        increments = np.array(
            [2, limits.max_surrogates, (limits.max_surrogates + 2) * max_codes, 2]
        )
        capacities = increments * min(n_rows, _INITIAL_SPLIT_CAPACITY) + 1
        buffers = _allocate_buffers(capacities, self.rows.X.dtype)
        buffers[N_PENDING][0][0] = 0, 0, n_rows, 0, 0  # the root; see `grow_nodes`
        sizes, workspace = np.array([1, 0, 0, 1]), self._allocate_workspace(n_rows)
        rows, budget = self.rows, _ENTRIES_PER_CALL
        if rows.y.ndim == 2:
            rows = rows._replace(y=np.ones((len(rows.X), rows.y.shape[1])))
            budget = math.ceil(budget / rows.y.shape[1])  # an entry adds to each output
        while sizes[N_PENDING] and not stop.is_set():
            for buffer_index in np.flatnonzero(sizes + increments > capacities):
                capacities[buffer_index] += capacities[buffer_index] // 2 + increments[buffer_index]
                _resize_arrays(buffers[buffer_index], capacities[buffer_index])
            progress_callback(
                grow_nodes(
                    rows, columns, limits, budget, _as_tree(buffers),
                    buffers[N_PENDING][0], sizes, capacities - increments, workspace,
                )
            )  # fmt: skip
        for arrays, size in zip(buffers, sizes, strict=True):
            _resize_arrays(arrays, size)
        return _as_tree(buffers)

    def _allocate_workspace(self, n_rows: int) -> GrowthWorkspace:
        n_classes, max_codes = self.n_classes, self.rows.n_codes.max()
        codes, counts, order, sides, best_sides = np.empty((5, max_codes), np.intp)
        weights, keys = np.empty((max_codes, n_classes)), np.empty(max_codes)
        categories = CategoryWorkspace(
            weights, codes, counts, order, sides, best_sides, keys, np.empty(2, np.intp)
        )
        totals, non_missing_totals, left_totals = np.zeros((3, n_classes))
        return GrowthWorkspace(
            totals, non_missing_totals, left_totals, np.empty(n_classes, np.uint32),
            np.empty(len(self.rows.X), np.int8), np.empty(n_rows, np.int64),
            categories, np.empty((self.limits.max_surrogates + 1, 3)),
        )  # fmt: skip


def _allocate_buffers(capacities: Array, threshold_dtype: np.dtype[Any]) -> list[list[Array]]:
    """Allocate the arrays of the nodes, surrogates, sides and pending nodes, with `capacities`."""
    dtypes: dict[str, Any] = {"thresholds": threshold_dtype, "fallbacks": np.int8}
    dtypes |= dict.fromkeys(("masses", "risks", "gains", "agreements", "adjusted"), np.float64)
    n_nodes, n_surrogates, n_sides, n_pending = capacities
    return [
        [np.zeros(n_nodes, dtypes.get(name, np.int32)) for name in Nodes._fields],
        [np.zeros(n_surrogates, dtypes.get(name, np.int32)) for name in Surrogates._fields],
        [np.zeros(n_sides, np.int8)],
        [np.zeros((n_pending, 5), np.intp)],
    ]


def _resize_arrays(arrays: list[Array], length: int) -> None:
    """Truncate or zero-pad `arrays` to `length`, one at a time to limit the peak memory."""
    for index, array in enumerate(arrays):
        arrays[index] = np.zeros((length, *array.shape[1:]), array.dtype)
        arrays[index][: len(array)] = array[:length]


def _as_tree(buffers: list[list[Array]]) -> Tree:
    nodes, surrogates, (sides,), _ = buffers
    return Tree(Nodes(*nodes), Surrogates(*surrogates), sides)
