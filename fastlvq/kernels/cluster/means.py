"""Residual sums for k-means and batch LVQ, and k-means++ seeding."""

import math

from fastlvq.kernels.neighbors.distance import compute_fused_distance
from fastlvq.kernels.runtime.jit import Array, inline, kernel
from fastlvq.kernels.simd.primitives import (
    full_like,
    get_panel_row,
    load_panel,
    maximum,
    minimum,
    reduce_sum,
    store_panel,
    where,
)
from fastlvq.kernels.simd.tiles import (
    GROUP_SIZE,
    fill_tile,
    locate_row,
    make_index_group,
    prefetch_rows,
)


@inline
def _add_residual(X: Array, row: int, centres: Array, m: int, weights: Array, sums: Array) -> None:
    weight = weights[row] if len(weights) else 1.0
    for j in range(X.shape[1]):
        sums[m, j] += weight * (X[row, j] - centres[m, j])
    sums[m, X.shape[1]] += weight


@kernel
def add_residuals(X: Array, centres: Array, winners: Array, weights: Array, sums: Array) -> None:
    """Add each row's weighted residual from its winner to ``sums[winner, :-1]``.

    The weight is added to ``sums[winner, -1]``; it is 1 if `weights` is empty. Unlike sums of rows,
    sums of residuals lose no precision to a large common offset.
    """
    for row in range(len(X)):
        _add_residual(X, row, centres, winners[row], weights, sums)


@kernel
def run_lloyd_pass(
    X: Array,
    weights: Array,
    centres: Array,
    class_ranges: Array,
    start: int,
    stop: int,
    workspace: Array,
    sums: Array,
) -> None:
    """Assign ``X[start:stop]`` to the nearest centres of their class, and add the residuals.

    `X` and `centres` are sorted by class. `class_ranges` has a row for each class: its start and
    stop index in `X`, then its start and stop index in `centres`.

    `workspace` is tiles of shape (2, coordinates, lanes), and `sums` is as in `add_residuals`.
    """
    lanes = workspace.shape[2]
    for class_index in range(len(class_ranges)):
        rows = X[: minimum(class_ranges[class_index, 1], stop)]
        centre_start, centre_stop = class_ranges[class_index, 2], class_ranges[class_index, 3]
        for first_row in range(maximum(class_ranges[class_index, 0], start), len(rows), lanes):
            n_rows = fill_tile(workspace, rows, first_row, None)
            prefetch_rows(rows, first_row + lanes, first_row + 2 * lanes)
            min_distance = full_like(load_panel(workspace, 0, 0), math.inf)
            winner = full_like(min_distance, centre_start)
            for m in range(centre_start, centre_stop, 2 * GROUP_SIZE):
                group = make_index_group(m, centre_stop) + make_index_group(
                    m + GROUP_SIZE, centre_stop
                )
                panel = compute_fused_distance(workspace, 0, centres, group, None)
                for member in range(2 * GROUP_SIZE):
                    winner = where(get_panel_row(panel, member) < min_distance, m + member, winner)
                    min_distance = minimum(get_panel_row(panel, member), min_distance)
            store_panel(workspace, 1, 0, winner)
            for lane in range(n_rows):
                _add_residual(
                    X, first_row + lane, centres, int(workspace[1, 0, lane]), weights, sums
                )


@inline
def _sample_row(cumulative_weights: Array, uniform: float) -> int:
    """Sample a row in proportion to the increments of `cumulative_weights`, by binary search."""
    low, high = 0, len(cumulative_weights) - 1
    target = uniform * cumulative_weights[high]
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if cumulative_weights[middle] <= target else (low, middle)
    return low


@kernel
def seed_centres(
    X: Array,
    tiles: Array,
    weights: Array,
    uniforms: Array,
    min_distances: Array,
    workspace: Array,
    cumulative_weights: Array,
    seeds: Array,
) -> None:
    """Select rows as additional centres, by greedy k-means++ (Arthur and Vassilvitskii).

    Parameters
    ----------
    X, tiles
        The rows, as a matrix and as tiles.
    weights
        Tiles of shape (1, n_tiles, lanes): the weight of each row, and 0 in unused lanes.
    uniforms
        Uniform variates of shape (len(seeds), n_trials); n_trials is a multiple of `GROUP_SIZE`.
    min_distances
        Each row's distance to its nearest centre, with the shape of `weights`. Updated in place.
    workspace, cumulative_weights
        Workspace: tiles of shape (`GROUP_SIZE` + 1, n_tiles, lanes), and one float64 per row. The
        last entry of `workspace` holds the `min_distances` that the best candidate would give.
    seeds
        The output: row indices.
    """
    n_tiles = len(tiles)
    for seed in range(len(seeds)):
        total_weight = 0.0
        for row in range(len(X)):
            tile, lane = locate_row(tiles, row)
            total_weight += min_distances[0, tile, lane] * weights[0, tile, lane]
            cumulative_weights[row] = total_weight
        min_cost = math.inf
        for trial in range(0, uniforms.shape[1], GROUP_SIZE):
            candidates = (
                _sample_row(cumulative_weights, uniforms[seed, trial]),
                _sample_row(cumulative_weights, uniforms[seed, trial + 1]),
                _sample_row(cumulative_weights, uniforms[seed, trial + 2]),
            )
            costs = full_like(load_panel(workspace, (0, 1, 2), 0), 0)
            for tile in range(n_tiles):
                distances = compute_fused_distance(X, candidates, tiles, tile, None)
                distances = minimum(distances, load_panel(min_distances, 0, tile))
                store_panel(workspace, (0, 1, 2), tile, distances)
                costs = costs + distances * load_panel(weights, 0, tile)
            for member in range(GROUP_SIZE):
                cost = reduce_sum(get_panel_row(costs, member))
                if cost < min_cost or trial + member == 0:
                    min_cost, seeds[seed] = cost, candidates[member]
                    for tile in range(n_tiles):
                        store_panel(
                            workspace, GROUP_SIZE, tile, load_panel(workspace, member, tile)
                        )
        for tile in range(n_tiles):
            store_panel(min_distances, 0, tile, load_panel(workspace, GROUP_SIZE, tile))
