"""Exact brute-force search of many rows against all prototypes.

The queries occupy the lanes, and the loop runs over the prototypes. Each lane tracks its own
winner, so the loop has no branch and no cross-lane operation, however few prototypes there are.
"""

import math

from fastlvq.kernels.neighbors.distance import compute_exact_distance
from fastlvq.kernels.runtime.jit import Array, kernel
from fastlvq.kernels.simd.primitives import (
    full_like,
    get_panel_row,
    load_panel,
    minimum,
    store_panel,
    where,
)
from fastlvq.kernels.simd.tiles import GROUP_SIZE, fill_tile, make_index_group


@kernel
def find_group_distances(
    X: Array,
    prototypes: Array,
    weights: Array,
    groups: Array,
    workspace: Array,
    group_minima: Array,
    winners: Array,
    distances: Array,
) -> None:
    """Find each row's exact distance to the nearest prototype of each group, and its winner.

    Parameters
    ----------
    X, prototypes, weights
        Of shapes (n, coordinates), (M, coordinates) and (M, features or 0).
    groups
        The group of each prototype, as a column index of `distances`.
    workspace, group_minima
        Workspace: tiles of shapes (2, coordinates, lanes) and (1, n_groups, lanes).
    winners, distances
        The outputs, of shapes (n,) and (n, n_groups). Ties go to the lowest index, and a group
        without prototypes has an infinite distance.
    """
    n_prototypes, n_groups = len(prototypes), distances.shape[1]
    for first_row in range(0, len(X), workspace.shape[2]):
        n_tile_rows = fill_tile(workspace, X, first_row, None)
        min_distance = full_like(load_panel(workspace, 0, 0), math.inf)
        winner = full_like(min_distance, 0)
        for column in range(n_groups):
            store_panel(group_minima, 0, column, min_distance)
        for start in range(0, n_prototypes, GROUP_SIZE):
            prototype_indices = make_index_group(start, n_prototypes)
            panel = compute_exact_distance(workspace, 0, prototypes, prototype_indices, weights)
            for member in range(GROUP_SIZE):
                m, distance = prototype_indices[member], get_panel_row(panel, member)
                winner = where(distance < min_distance, m, winner)
                min_distance = minimum(distance, min_distance)
                store_panel(
                    group_minima,
                    0,
                    groups[m],
                    minimum(distance, load_panel(group_minima, 0, groups[m])),
                )
        store_panel(workspace, 1, 0, winner)
        for lane in range(n_tile_rows):
            winners[first_row + lane] = workspace[1, 0, lane]
            for column in range(n_groups):
                distances[first_row + lane, column] = group_minima[0, column, lane]


@kernel
def compute_winner_distances(
    X: Array, prototypes: Array, weights: Array, winners: Array, distances: Array
) -> None:
    """Write the exact distance from each row to its winner into `distances`."""
    for row in range(len(X)):
        distances[row] = compute_exact_distance(X, row, prototypes, winners[row], weights)


@kernel
def find_all_distances(
    X: Array, tiles: Array, weights: Array, workspace: Array, distances: Array
) -> None:
    """Fill `distances`, of shape (n, M), with the exact distances from `X` to prototype `tiles`.

    The prototypes occupy the lanes, so that a row's distances are contiguous. `workspace` is tiles
    of shape (`GROUP_SIZE`, n_tiles, lanes).
    """
    for start in range(0, len(X), GROUP_SIZE):
        rows = make_index_group(start, len(X))
        for tile in range(len(tiles)):
            store_panel(
                workspace, (0, 1, 2), tile, compute_exact_distance(X, rows, tiles, tile, weights)
            )
        for member in range(GROUP_SIZE):
            source, target = workspace[member].flat, distances[rows[member]]
            for m in range(len(target)):
                target[m] = source[m]
