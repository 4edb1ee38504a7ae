"""Running lists of the k nearest neighbours of each query in a tile, ordered by (distance, id).

For a small k the lists are sorted and stored in tiles, ``ranked[0]`` for the distances and
``ranked[1]`` for the ids, so one branch-free pass inserts into all of them. That takes k steps, so
for a large k `ranked` has no columns and each lane has a max-heap in its row of `distances` and
`ids`. In both cases `finalize_lists` leaves the sorted result in those two arrays.
"""

import math
from typing import Any

from numpy.typing import DTypeLike

from fastlvq.kernels.runtime.jit import Array, inline
from fastlvq.kernels.simd.primitives import (
    Panel,
    count_trailing_zeros,
    full_like,
    load_panel,
    make_lane_indices,
    maximum,
    minimum,
    pack_mask,
    store_panel,
    where,
)
from fastlvq.kernels.simd.tiles import MAX_PROTOTYPES, allocate_tiles

NO_NEIGHBOR = 2**31 - 1  # the id of an empty heap entry
# The tiles of `workspace`: the queries, the search radius of each, and a scratch tile.
QUERIES, RADIUS, SCRATCH = range(3)
# The largest k that uses sorted lists instead of heaps. An estimate; to tune it, run the benchmark
# table `all_rows_knn` with k on both sides of it.
_MAX_SORTED_LIST_SIZE = 48


def allocate_ranked_tiles(k: int, max_id: int, dtype: DTypeLike) -> Array:
    """Allocate the workspace `ranked` for lists of length `k`, with ids up to `max_id`."""
    uses_tiles = k <= _MAX_SORTED_LIST_SIZE and max_id <= MAX_PROTOTYPES  # ids are floats in tiles
    return allocate_tiles(2, k if uses_tiles else 0, dtype)


@inline
def is_nearer(distance: Any, id_: Any, other_distance: Any, other_id: Any) -> Any:
    """Return ``(distance, id_) < (other_distance, other_id)``, elementwise for arrays."""
    return (distance < other_distance) | ((distance == other_distance) & (id_ < other_id))


@inline
def replace_worst(
    distances: Array, ids: Array, lane: int, size: int, distance: Any, id_: int
) -> None:
    """Replace the root of the max-heap of `size` entries in row `lane` with a new neighbour."""
    slot = 0
    while 2 * slot + 1 < size:
        child = 2 * slot + 1
        if child + 1 < size:
            sibling = distances[lane, child + 1], ids[lane, child + 1]
            child += is_nearer(distances[lane, child], ids[lane, child], *sibling)
        if not is_nearer(distance, id_, distances[lane, child], ids[lane, child]):
            break
        distances[lane, slot], ids[lane, slot] = distances[lane, child], ids[lane, child]
        slot = child
    distances[lane, slot], ids[lane, slot] = distance, id_


@inline
def sort_heap(distances: Array, ids: Array, lane: int) -> None:
    """Sort the heap in row `lane` in place, nearest first."""
    for size in range(ids.shape[1] - 1, 0, -1):
        distance, id_ = distances[lane, size], ids[lane, size]
        distances[lane, size], ids[lane, size] = distances[lane, 0], ids[lane, 0]
        replace_worst(distances, ids, lane, size, distance, id_)


@inline
def clear_lists(workspace: Array, ranked: Array, distances: Array, ids: Array) -> None:
    """Empty the lists. Lanes from ``len(ids)`` on get a negative radius, to exclude all rows."""
    lane_indices = make_lane_indices(load_panel(workspace, RADIUS, 0))
    radii = where(lane_indices < len(ids), full_like(lane_indices, math.inf), -1)
    store_panel(workspace, RADIUS, 0, radii)
    for slot in range(ranked.shape[1]):
        store_panel(ranked, (0, 1), slot, radii)
    for lane in range(0 if ranked.shape[1] else len(ids)):
        for slot in range(ids.shape[1]):
            distances[lane, slot], ids[lane, slot] = math.inf, NO_NEIGHBOR


@inline
def push_candidate(
    workspace: Array, ranked: Array, distances: Array, ids: Array, new_distances: Panel, id_: int
) -> None:
    """Insert row `id_`, at `new_distances`, into the lists that it improves; update their radii."""
    hit_mask = pack_mask(new_distances <= load_panel(workspace, RADIUS, 0))
    if hit_mask and ranked.shape[1]:
        new_ids = full_like(new_distances, id_)
        for slot in range(ranked.shape[1]):
            old_distances, old_ids = load_panel(ranked, 0, slot), load_panel(ranked, 1, slot)
            is_tied = new_distances == old_distances
            is_better = where(is_tied, new_ids, new_distances) < where(
                is_tied, old_ids, old_distances
            )
            store_panel(ranked, 0, slot, minimum(new_distances, old_distances))
            store_panel(ranked, 1, slot, where(is_better, new_ids, old_ids))
            new_distances, new_ids = (
                maximum(new_distances, old_distances),
                where(is_better, old_ids, new_ids),
            )
        store_panel(workspace, RADIUS, 0, load_panel(ranked, 0, ranked.shape[1] - 1))
    elif hit_mask:
        store_panel(workspace, SCRATCH, 0, new_distances)
        while hit_mask:
            lane = count_trailing_zeros(hit_mask)
            hit_mask &= hit_mask - 1
            if is_nearer(workspace[SCRATCH, 0, lane], id_, distances[lane, 0], ids[lane, 0]):
                replace_worst(distances, ids, lane, ids.shape[1], workspace[SCRATCH, 0, lane], id_)
                workspace[RADIUS, 0, lane] = distances[lane, 0]


@inline
def finalize_lists(ranked: Array, distances: Array, ids: Array) -> None:
    """Write the lists into `distances` and `ids`, nearest first."""
    for lane in range(len(ids)):
        for slot in range(ranked.shape[1]):
            distances[lane, slot], ids[lane, slot] = ranked[0, slot, lane], ranked[1, slot, lane]
        if not ranked.shape[1]:
            sort_heap(distances, ids, lane)
