"""The passes of partition editing and Multiedit."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import cycle
from operator import call
from typing import Any

import numpy as np

from fastlvq.editing.state import EditState
from fastlvq.kernels.editing.partition import (
    END,
    FREE,
    NEVER,
    NeighborLists,
    extend_lists,
    find_due_passes,
    remove_from_lists,
    search_rows,
    select_block_neighbors,
)
from fastlvq.kernels.runtime.jit import Array
from fastlvq.neighbors.bvh import build_bvh, rebuild_sparse_bvh
from fastlvq.neighbors.costs import estimate_scan_cost
from fastlvq.neighbors.index import Index
from fastlvq.parallel.row_ranges import choose_task_thread_count, gather_rows, map_row_ranges
from fastlvq.parallel.thread_pool import map_tasks

# The length of a neighbour list, as a multiple of ``n_blocks * k``. With 10, 1 list in 200,000 is
# exhausted.
_DEFAULT_ENTRIES = 10
# The cache is not used if `_MAX_LIST_LENGTH` reduces that multiple below this value.
_MIN_ENTRIES = 4
_MAX_LIST_LENGTH = 100
# Rough costs, in cost units.
_LOOKAHEAD_COST = 6000  # of `find_due_passes`, per row and per voting neighbour
_SEARCH_COST = 5000  # of `search_rows`, per row, neighbour and coordinate
_REINDEXING_COST = 100  # of one entry of a list
# Neighbours are cached once a pass removes less than this fraction of the kept rows. Removals would
# soon exhaust lists that were built earlier.
_MAX_REMOVED_FRACTION = 0.02
# The minimum mean block size for the cache. The cache assigns rows to blocks independently, so
# blocks of this mean size vary by about 6%.
_MIN_BLOCK_ROWS = 256
# The number of passes that one call of `find_due_passes` covers. They fill four AVX-512 vectors.
_LOOKAHEAD_PASSES = 64


def choose_list_length(n_blocks: int, k: int) -> int:
    """Return the neighbour list length; 0 if the maximum would often lack `k` rows of a block."""
    if _MIN_ENTRIES * n_blocks * k > _MAX_LIST_LENGTH:
        return 0
    return min(_DEFAULT_ENTRIES * n_blocks * k, _MAX_LIST_LENGTH)


def _find_nearest_others(state: EditState, rows: Array, count: int) -> Array:
    """Return the `count` nearest other `rows` to each of `rows`."""
    index = Index(gather_rows(state.X, rows, state.n_jobs))
    neighbors = index.search_all_rows(count, state.n_jobs, return_distances=False)[1]

    def reindex_neighbors(row_range: slice) -> None:
        neighbors[row_range] = rows.take(neighbors[row_range])

    map_row_ranges(reindex_neighbors, len(rows), _REINDEXING_COST * count, state.n_jobs)
    return neighbors


class NeighborCache:
    """The `NeighborLists` of the rows that `state` keeps, and the searches that fill them."""

    def __init__(self, state: EditState, n_blocks: int, k: int) -> None:
        self.state, self.n_blocks, self.k = state, n_blocks, k
        n_rows, list_length = len(state.y), choose_list_length(n_blocks, k)
        rows = np.flatnonzero(state.kept)
        tasks: list[Callable[[], Any]] = [
            partial(build_bvh, state.X, rows),
            partial(_find_nearest_others, state, rows, list_length),
        ]
        self._bvh, neighbors = map_tasks(call, tasks, state.n_jobs)
        link_type = np.int32 if n_rows * list_length < 2**31 else np.int64
        self._lists = NeighborLists(
            entries=np.arange(n_rows, dtype=np.int32)[:, None].repeat(list_length, axis=1),
            heads=np.full(n_rows, END, link_type),
            links=np.full(n_rows * list_length, FREE, link_type),
            due=np.zeros(n_rows, np.uint8),
            n_read=np.zeros(n_rows, np.uint8),
        )
        extend_lists(rows, neighbors, self._lists)

    def find_removal_candidates(self, keys: Array, pass_index: int) -> Array:
        """Return the rows that could be outvoted in pass `pass_index`.

        `keys` holds the key of each pass of a series of `_LOOKAHEAD_PASSES`. Call this for each
        pass in order. Soon after the first series, the candidates are very few.
        """
        due = self._lists.due
        if pass_index == 0:
            due[:] = np.where(self.state.kept, 0, NEVER)
        rows = np.flatnonzero(due <= pass_index)
        arguments = self._lists, self.state.y, keys, pass_index, self.n_blocks, self.k

        def update_due_passes(row_range: slice) -> None:
            find_due_passes(rows[row_range], *arguments, np.empty_like(keys), np.empty_like(keys))

        map_row_ranges(update_due_passes, len(rows), _LOOKAHEAD_COST * self.k, self.state.n_jobs)
        return rows[due[rows] == pass_index]

    def find_block_neighbors(self, rows: Array, key: np.uint32) -> Array:
        """Return the k nearest neighbours of each of `rows` in its reference block.

        If that block has fewer than k rows, the last entry is -1.
        """
        selected = self._select_neighbors(rows, self._lists.entries.take(rows, axis=0), key)
        n_neighbors = self._lists.entries.shape[1]
        while (
            len(incomplete := np.flatnonzero(selected[:, -1] < 0))
            and n_neighbors < self.state.n_kept
        ):
            n_neighbors += n_neighbors // 2
            queries = rows[incomplete]
            neighbors = self._find_kept_neighbors(queries, n_neighbors)
            extend_lists(queries, neighbors, self._lists)
            selected[incomplete] = self._select_neighbors(queries, neighbors, key)
        return selected

    def remove_rows(self, removed: Array) -> None:
        """Delete the `removed` rows from all neighbour lists."""
        remove_from_lists(removed, self._lists)

    def _select_neighbors(self, rows: Array, neighbors: Array, key: np.uint32) -> Array:
        selected = np.empty((len(rows), self.k), np.int32)
        select_block_neighbors(rows, neighbors, key, self.n_blocks, selected)
        return selected

    def _find_kept_neighbors(self, rows: Array, count: int) -> Array:
        """Return the `count` nearest other kept rows to each of `rows`, padded with -1."""
        state, neighbors = self.state, np.empty((len(rows), count), np.int32)
        self._bvh = rebuild_sparse_bvh(self._bvh, state.X, state.kept, state.n_kept)

        def search_row_range(row_range: slice) -> None:
            distances = np.empty(count, state.X.dtype)
            search_rows(
                self._bvh, state.X, rows[row_range], state.kept, distances, neighbors[row_range]
            )

        map_row_ranges(
            search_row_range, len(rows), _SEARCH_COST * count * state.X.shape[1], state.n_jobs
        )
        return neighbors


def iterate_partition_passes(state: EditState, n_blocks: int, k: int) -> Iterator[int]:
    """Yield the number of rows that each pass removes, while each block can have `k` rows."""
    min_cache_rows = _MIN_BLOCK_ROWS * n_blocks
    while state.n_kept >= n_blocks * k:
        n_removed = _run_uncached_pass(state, n_blocks, k)
        yield n_removed
        is_stable = n_removed < _MAX_REMOVED_FRACTION * state.n_kept
        if is_stable and choose_list_length(n_blocks, k) and state.n_kept >= min_cache_rows:
            yield from _iterate_cached_passes(state, n_blocks, k, min_cache_rows)


def _run_uncached_pass(state: EditState, n_blocks: int, k: int) -> int:
    """Split the rows into equal random blocks, and remove those that the next block outvotes."""
    rows = np.flatnonzero(state.kept)
    blocks = state.context.rng.permutation(len(rows)) % n_blocks
    members = [rows[blocks == block] for block in range(n_blocks)]

    def find_outvoted(block: int) -> Array:
        tested, voters = members[block], members[(block + 1) % n_blocks]
        queries, stored = (
            gather_rows(state.X, indices, state.n_jobs) for indices in (tested, voters)
        )
        _, ids = Index(stored).search(queries, k, state.n_jobs, state.progress_callback)
        return tested[state.is_outvoted(tested, voters[ids])]

    # Concurrently, one block's searches use the cores while another block's tree is built.
    block_size = len(rows) // n_blocks
    block_cost = block_size * estimate_scan_cost(block_size, state.X.shape[1])
    outvoted = map_tasks(
        find_outvoted, range(n_blocks), choose_task_thread_count(block_cost, state.n_jobs)
    )
    return len(state.remove_sorted_indices(np.sort(np.concatenate(outvoted))))


def _iterate_cached_passes(state: EditState, n_blocks: int, k: int, min_rows: int) -> Iterator[int]:
    """Run passes that examine only rows near a class boundary, while `min_rows` are kept."""
    cache = NeighborCache(state, n_blocks, k)
    for pass_index in cycle(range(_LOOKAHEAD_PASSES)):
        if pass_index == 0:
            keys = state.context.rng.integers(2**32, size=_LOOKAHEAD_PASSES, dtype=np.uint32)
        candidates = cache.find_removal_candidates(keys, pass_index)
        voters = cache.find_block_neighbors(candidates, keys[pass_index])
        has_voters = voters[:, -1] >= 0
        tested = candidates[has_voters]
        state.progress_callback(state.n_kept)
        removed = state.remove_sorted_indices(tested[state.is_outvoted(tested, voters[has_voters])])
        cache.remove_rows(removed)
        yield len(removed)
        if state.n_kept < min_rows:
            return
