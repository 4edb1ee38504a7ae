"""The nearest prototype of one transformed row, of shape (1, coordinates)."""

import math
from typing import Any

from fastlvq.kernels.neighbors.distance import compute_exact_distance
from fastlvq.kernels.one_row.states import NearestState, count_used_tiles
from fastlvq.kernels.runtime.jit import Array, inline
from fastlvq.kernels.simd.primitives import (
    Panel,
    allocate_on_stack,
    full_like,
    get_panel_row,
    load_panel,
    make_lane_indices,
    minimum,
    pack_mask,
    reduce_min,
    store_panel,
    where,
)
from fastlvq.kernels.simd.tiles import GROUP_SIZE, make_index_group


@inline
def _update_class_distances(
    minima: Array, state: NearestState, tile: int, distances: Panel, buffer: Array
) -> None:
    """Update the per-class `minima` with the `distances` of the prototypes in `tile`."""
    labels, lanes = state.labels, buffer.shape[2]
    first_index, label = tile * lanes, labels[tile * lanes]
    # Most tiles hold a single class.
    if pack_mask(load_panel(state.label_tiles, tile, 0) == label) == (1 << lanes) - 1:
        minima[label] = minimum(minima[label], reduce_min(distances))
        return
    store_panel(buffer, 0, 0, distances)
    for m in range(first_index, minimum(first_index + lanes, len(labels))):
        minima[labels[m]] = minimum(minima[labels[m]], buffer[0, 0, m - first_index])


@inline
def scan_tiles(
    state: Any, tiles: Array, weights: Array | None, row: Array, out: Array | None
) -> tuple[int, float]:
    """Return the nearest row of `tiles` and its distance. Ties go to the lowest index.

    Unless `out` is None, it receives the distance to each class of the `NearestState`.
    """
    n_tiles, _, lanes = tiles.shape
    lane_minima = full_like(load_panel(tiles, 0, 0), math.inf)
    winners, buffer = full_like(lane_minima, 0), allocate_on_stack(tiles, (1, 1, lanes))
    if out is not None:
        out[:] = math.inf
    for start in range(0, n_tiles, GROUP_SIZE):
        group = make_index_group(start, n_tiles)
        panel = compute_exact_distance(row, (0,), tiles, group, weights)
        for member in range(GROUP_SIZE):
            distances, first_index = get_panel_row(panel, member), group[member] * lanes
            winners = where(
                distances < lane_minima, make_lane_indices(lane_minima) + first_index, winners
            )
            lane_minima = minimum(distances, lane_minima)
            if out is not None:
                _update_class_distances(out, state, group[member], distances, buffer)
    is_nearest = lane_minima == reduce_min(lane_minima)
    return int(reduce_min(where(is_nearest, winners, math.inf))), reduce_min(lane_minima)


@inline
def find_nearest_prototype(state: NearestState, row: Array, out: Array | None) -> tuple[int, float]:
    """Apply `scan_tiles` to the prototypes that `state` has in use."""
    return scan_tiles(state, state.tiles[: count_used_tiles(state)], state.weights, row, out)
