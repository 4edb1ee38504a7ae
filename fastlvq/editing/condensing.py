"""The condensing rules of Hart, of Angiulli (FCNN1), and of Wilson and Martinez (DROP3)."""

from collections.abc import Callable
from functools import partial
from operator import call
from typing import Any

import numpy as np

from fastlvq.editing.state import EditState
from fastlvq.kernels.editing.associates import drop_redundant_rows, link_associates
from fastlvq.kernels.editing.condensing import condense_row_range
from fastlvq.kernels.neighbors.top_k import NO_NEIGHBOR, is_nearer
from fastlvq.kernels.runtime.arrays import as_readonly_contiguous
from fastlvq.kernels.runtime.jit import Array
from fastlvq.kernels.simd.tiles import allocate_tiles
from fastlvq.neighbors.bvh import build_bvh, rebuild_sparse_bvh
from fastlvq.neighbors.costs import estimate_distance_cost
from fastlvq.neighbors.duplicates import find_duplicates
from fastlvq.neighbors.index import Index
from fastlvq.parallel.row_ranges import choose_thread_count, split_rows
from fastlvq.parallel.thread_pool import map_tasks
from fastlvq.preprocessing.dataset import group_indices_by_class

# The target number of row ranges in a sweep. Long ranges keep the threads busy, but the sequential
# cost of one grows with its squared length and with the number of coordinates. The table
# `condensing` of `asv_bench.compare` shows the trade-off.
_RANGES_PER_SWEEP = 16
# The lower bound on the range size, in rows.
_MIN_RANGE_SIZE = 1024
# The upper bound exceeds the lower by this value divided by ``sqrt(n_coordinates)``.
_RANGE_SIZE_SCALE = 40_000
# DROP3 lists this many neighbours beyond those that vote. An exhausted list costs a search.
_EXTRA_NEIGHBORS = 24
# The worst-case cost of removing one row, in scans of all rows. It sizes the row ranges of DROP3,
# and so sets the latency of Ctrl-C.
_SCANS_PER_REMOVAL = 8


class _Store:
    """Hart's store in insertion order, with search indexes of its latest members."""

    def __init__(self, X: Array, seeds: Array) -> None:
        self.X, self.members, self.size = X, np.empty(len(X), np.int32), len(seeds)
        self.members[: self.size] = seeds
        self._shared: tuple[Array, Index] | None = None
        self._shared_span, self._n_indexed = range(0), 0

    def _build_index(self, span: range) -> tuple[Array, Index]:
        rows = np.sort(self.members[span.start : span.stop])
        self._n_indexed += len(rows)
        return rows, Index(self.X.take(rows, axis=0))

    def get_unseen_indexes(self, n_seen: int, n_queries: int) -> list[tuple[Array, Index]]:
        """Return (rows, index) pairs that cover at least the members after the first `n_seen`.

        Successive row ranges have nearly the same unseen members, so one shared index serves many
        ranges. Later members get a small supplementary index. The shared index is rebuilt once the
        supplementary indexes have together indexed as many rows as it holds.
        """
        span = self._shared_span
        if self.size - n_seen < n_queries:
            return [self._build_index(range(n_seen, self.size))]
        if not (self._shared and n_seen in span and self._n_indexed < len(span)):
            self._shared_span = span = range(n_seen, self.size)
            self._shared, self._n_indexed = self._build_index(span), 0
        remaining = range(span.stop, self.size)
        return [self._shared, self._build_index(remaining)] if remaining else [self._shared]


class _Sweeps:
    """Each row's nearest member of the store, and the member count that each row range has seen."""

    def __init__(self, state: EditState, store: _Store, range_size: int) -> None:
        self.state, self.store, X = state, store, state.X
        self.row_ranges = [
            slice(start, min(start + range_size, len(X))) for start in range(0, len(X), range_size)
        ]
        self._n_seen = [0] * len(self.row_ranges)
        self._distances = np.full((len(X), 1), np.inf, X.dtype)
        self._winners = np.full((len(X), 1), NO_NEIGHBOR, np.int32)
        tiles = allocate_tiles(3, X.shape[1], X.dtype), allocate_tiles(2, 0, X.dtype)
        self._workspace = *tiles, np.empty_like(X[:range_size])

    def update_winners(self, range_index: int) -> None:
        """Update the winners of one row range with its unseen members, on several threads."""
        row_range, n_seen = self.row_ranges[range_index], self._n_seen[range_index]
        if n_seen == self.store.size:
            return
        rows = self.state.X[row_range]
        distances, winners = self._distances[row_range], self._winners[row_range]
        for members, index in self.store.get_unseen_indexes(n_seen, len(rows)):
            new_distances, positions = index.search(rows, 1, self.state.n_jobs)
            ids = members.take(positions)
            np.copyto(winners, ids, where=is_nearer(new_distances, ids, distances, winners))
            np.minimum(distances, new_distances, out=distances)
        self._n_seen[range_index] = self.store.size

    def add_misclassified(self, range_index: int) -> int:
        """Append the misclassified rows of an updated range to the store, and return their count.

        The rows are visited sequentially. The caller increases the size of the store.
        """
        X, y, row_range = self.state.X, self.state.y, self.row_ranges[range_index]
        free_slots = self.store.members[self.store.size :]
        nearest = self._distances, self._winners
        return condense_row_range(
            X, y, row_range.start, row_range.stop, *nearest, *self._workspace, free_slots
        )


def condense_hart(state: EditState, seeds: Array) -> tuple[Array, list[int]]:
    """Return the sorted row indices of Hart's store, and the number that each sweep added.

    Only the additions within one row range are sequential. When they take long, the other threads
    meanwhile compare the next range with all earlier members.
    """
    n_rows, n_coordinates = state.X.shape
    max_range_size = _MIN_RANGE_SIZE + _RANGE_SIZE_SCALE / np.sqrt(n_coordinates)
    range_size = int(np.clip(n_rows // _RANGES_PER_SWEEP, _MIN_RANGE_SIZE, max_range_size))
    store = _Store(state.X, seeds)
    sweeps = _Sweeps(state, store, range_size)

    added_per_sweep: list[int] = []
    n_added = 0
    while not added_per_sweep or added_per_sweep[-1]:
        added_per_sweep.append(0)
        for range_index, row_range in enumerate(sweeps.row_ranges):
            sweeps.update_winners(range_index)
            tasks: list[Callable[[], Any]] = [partial(sweeps.add_misclassified, range_index)]
            sequential_cost = range_size * n_added * estimate_distance_cost(n_coordinates)
            if (
                range_index + 1 < len(sweeps.row_ranges)
                and choose_thread_count(sequential_cost, state.n_jobs) > 1
            ):
                tasks.append(partial(sweeps.update_winners, range_index + 1))
            n_added = map_tasks(call, tasks, state.n_jobs)[0]
            store.size += n_added
            added_per_sweep[-1] += n_added
            state.progress_callback(row_range.stop - row_range.start)
    return np.sort(store.members[: store.size]), added_per_sweep


def condense_fcnn(state: EditState) -> Array:
    """Return the row indices of the FCNN1 store.

    Each row caches its nearest member, so a round searches only the new members.
    """
    X, y = state.X, state.y
    seeds = [
        state.sort_by_distance_to_mean(rows, rows)[: max(min_size, 1)]
        for rows, min_size in zip(
            group_indices_by_class(y, len(state.class_sizes)), state.min_class_sizes, strict=True
        )
    ]
    distances = np.full((len(y), 1), np.inf, X.dtype)
    winners = np.full((len(y), 1), NO_NEIGHBOR, np.int32)
    added_per_round = [np.concatenate(seeds)]
    while len(added_per_round[-1]):
        new_members = np.sort(added_per_round[-1])
        new_distances, ids = Index(X[new_members]).search(
            X, 1, state.n_jobs, state.progress_callback
        )
        is_improved = is_nearer(new_distances, new_members[ids], distances, winners)
        distances[is_improved] = new_distances[is_improved]
        winners[is_improved] = new_members[ids[is_improved]]
        # At distance 0 the row is in the store, or its duplicate is and no addition can fix it.
        misclassified = np.flatnonzero((y[winners[:, 0]] != y) & (distances[:, 0] > 0))
        misclassified = misclassified[np.argsort(distances[misclassified, 0], kind="stable")]
        _, nearest_per_winner = np.unique(winners[misclassified, 0], return_index=True)
        added_per_round.append(misclassified[nearest_per_winner])
    return np.concatenate(added_per_round)


def remove_redundant_rows(state: EditState, k: int) -> None:
    """Remove each kept row that its associates do not need (DROP3).

    The associates of a row are the rows that have it among their `k` nearest neighbours.
    """
    if not state.n_kept:
        return
    X, kept = state.X, _drop_surplus_duplicates(state, k + 2)
    members = np.flatnonzero(kept)
    order = members[np.argsort(-_compute_enemy_distances(state, members), kind="stable")]
    lists = _find_nearest_members(state, members, k + _EXTRA_NEIGHBORS)
    heads, links = np.full(len(X), -1, np.intp), np.empty(len(X) * (k + 1), np.intp)
    link_associates(lists, k, heads, links)
    class_sizes = np.bincount(state.y[members], minlength=len(state.class_sizes))
    n_removable = class_sizes - state.min_class_sizes
    workspace, bvh = np.empty(lists.shape[1], X.dtype), build_bvh(X, members)
    for row_range in split_rows(len(order), _SCANS_PER_REMOVAL * X.size):
        bvh = rebuild_sparse_bvh(bvh, X, kept, int(np.count_nonzero(kept)))
        drop_redundant_rows(
            X, state.y, order[row_range], k, bvh, lists, heads, links, n_removable, kept, workspace
        )
        state.progress_callback(row_range.stop - row_range.start)
    state.remove_rows(~kept)


def _drop_surplus_duplicates(state: EditState, max_count: int) -> Array:
    """Return the mask of kept rows, less those after the first `max_count` of equal ones.

    Those have no associates, so DROP3 removes them at no cost if it takes them first. Otherwise
    each would in turn become a neighbour of all its duplicates, which takes quadratic time.
    """
    kept, members = state.kept.copy(), np.flatnonzero(state.kept)
    ranks = find_duplicates(as_readonly_contiguous(state.X[members]), None, state.n_jobs).ranks
    class_sizes = np.bincount(state.y[members], minlength=len(state.class_sizes))
    surplus = members[ranks >= max_count]
    by_class = group_indices_by_class(state.y[surplus], len(class_sizes))
    for indices, n_removable in zip(by_class, class_sizes - state.min_class_sizes, strict=True):
        kept[surplus[indices[:n_removable]]] = False
    return kept


def _compute_enemy_distances(state: EditState, members: Array) -> Array:
    """Return the distance from each of `members` to the nearest member of another class."""
    labels, distances = state.y[members], np.full(len(members), np.inf)
    for label in np.unique(labels):
        is_in_class = labels == label
        if not is_in_class.all():
            enemies, queries = Index(state.X[members[~is_in_class]]), state.X[members[is_in_class]]
            nearest_distances, _ = enemies.search(queries, 1, state.n_jobs, state.progress_callback)
            distances[is_in_class] = nearest_distances[:, 0]
    return distances


def _find_nearest_members(state: EditState, members: Array, list_length: int) -> Array:
    """Return the nearest other `members` of every row, padded with -1 to `list_length`."""
    n_neighbors = min(list_length, len(members))
    _, ids = Index(state.X[members]).search(
        state.X, n_neighbors, state.n_jobs, state.progress_callback
    )
    lists = np.full((len(ids), list_length), -1, np.int32)
    lists[:, :n_neighbors] = members[ids]
    lists[lists == np.arange(len(lists))[:, None]] = -1
    return np.take_along_axis(lists, np.argsort(lists < 0, axis=1, kind="stable"), axis=1)
