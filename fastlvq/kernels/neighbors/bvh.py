"""Exact neighbours of a single row, for callers that cannot batch a tile of queries.

Nearby stored rows share a *leaf* of `GROUP_SIZE` tiles. The bounding boxes of the leaves are tiled
too, each such tile has a box on the level above, and so on. So one panel of distances covers all
children of a box. Neighbours are ordered by (exact distance, id).
"""

import math
from typing import NamedTuple

from fastlvq.kernels.neighbors.distance import compute_box_distance, compute_exact_distance
from fastlvq.kernels.neighbors.top_k import is_nearer
from fastlvq.kernels.runtime.jit import Array, inline, kernel
from fastlvq.kernels.simd.panels import LINE_BYTES
from fastlvq.kernels.simd.primitives import (
    allocate_on_stack,
    count_trailing_zeros,
    get_panel_row,
    load_panel,
    pack_mask,
    reduce_min,
    store_panel,
)
from fastlvq.kernels.simd.tiles import GROUP_SIZE, make_index_group

_MAX_LEVELS = 10  # at eight boxes per tile, enough for more rows than a search supports


class BVH(NamedTuple):
    """A bounding volume hierarchy of rows. All unused lanes hold infinity.

    Attributes
    ----------
    tiles, ids : ndarray
        The rows in leaf order, and their original indices.
    lower, upper : ndarray
        Tiles of the corners of the boxes, in level order from the root.
    level_starts : ndarray
        The index of the first such tile on each level. The root level has only one.
    """

    tiles: Array
    ids: Array
    lower: Array
    upper: Array
    level_starts: Array


@inline
def _insert_sorted(distance: float, id_: int, distances: Array, ids: Array) -> None:
    """Insert a neighbour into the sorted `distances` and `ids`, if it precedes the last entry."""
    slot = len(ids) - 1
    if is_nearer(distance, id_, distances[slot], ids[slot]):
        while slot > 0 and is_nearer(distance, id_, distances[slot - 1], ids[slot - 1]):
            distances[slot], ids[slot] = distances[slot - 1], ids[slot - 1]
            slot -= 1
        distances[slot], ids[slot] = distance, id_


@inline
def search_bvh(
    bvh: BVH, X: Array, is_active: Array | None, excluded_id: int, distances: Array, ids: Array
) -> None:
    """Fill the vectors `distances` and `ids` with the neighbours of ``X[0]``, nearest first.

    Row `excluded_id` is skipped, as are rows where `is_active` is false, unless it is None. Slots
    for which no row has a finite distance keep their previous `ids`.
    """
    tiles, row_ids, lower, upper, level_starts = bvh
    lanes = LINE_BYTES // tiles.itemsize
    # For each level, the current tile of boxes and the distances to its unvisited boxes.
    current_tiles = allocate_on_stack(level_starts, (_MAX_LEVELS,))
    box_distances = allocate_on_stack(tiles, (_MAX_LEVELS, 1, lanes))
    leaf_distances = allocate_on_stack(tiles, (1, 1, lanes))
    distances[:] = math.inf
    level = current_tiles[0] = 0
    store_panel(box_distances, 0, 0, compute_box_distance(X, (0,), lower, upper, 0))
    while level >= 0:
        min_box_distance = reduce_min(load_panel(box_distances, level, 0))
        if not (min_box_distance <= distances[len(ids) - 1] and min_box_distance < math.inf):
            level -= 1
            continue
        lane = count_trailing_zeros(
            pack_mask(load_panel(box_distances, level, 0) == min_box_distance)
        )
        box_distances[level, 0, lane] = math.inf  # marks the box as visited
        box = current_tiles[level] * lanes + lane
        if level + 1 < len(level_starts):
            level += 1
            current_tiles[level] = box
            store_panel(
                box_distances,
                level,
                0,
                compute_box_distance(X, (0,), lower, upper, level_starts[level] + box),
            )
            continue

        panel = compute_exact_distance(
            X, (0,), tiles, make_index_group(GROUP_SIZE * box, len(tiles)), None
        )
        for member in range(GROUP_SIZE):
            hit_mask = pack_mask(get_panel_row(panel, member) <= distances[len(ids) - 1])
            store_panel(leaf_distances, 0, 0, get_panel_row(panel, member))
            while hit_mask:
                lane = count_trailing_zeros(hit_mask)
                hit_mask &= hit_mask - 1
                index = (GROUP_SIZE * box + member) * lanes + lane
                id_ = row_ids[index] if index < len(row_ids) else excluded_id
                if id_ != excluded_id and (is_active is None or is_active[id_]):
                    _insert_sorted(leaf_distances[0, 0, lane], id_, distances, ids)


@kernel
def search_bvh_excluding_self(
    bvh: BVH, X: Array, row: int, is_active: Array, distances: Array, ids: Array
) -> None:
    """Run `search_bvh` for ``X[row]`` among the other rows of `X`. Unfilled slots get id -1."""
    ids[:] = -1
    search_bvh(bvh, X[row:], is_active, row, distances, ids)
