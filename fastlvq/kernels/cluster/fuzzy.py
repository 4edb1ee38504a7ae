"""One pass of fuzzy c-means (Bezdek; de Carvalho for intervals), with one row per lane."""

import math

from fastlvq.kernels.neighbors.distance import compute_fused_distance
from fastlvq.kernels.runtime.jit import Array, inline, kernel
from fastlvq.kernels.simd.elementary import exp2, log2
from fastlvq.kernels.simd.panels import formula
from fastlvq.kernels.simd.primitives import (
    Panel,
    disable_unrolling,
    full_like,
    get_panel_row,
    load_panel,
    minimum,
    reduce_sum,
    store_panel,
    where,
)
from fastlvq.kernels.simd.tiles import GROUP_SIZE, fill_tile, make_index_group, prefetch_rows

# The number of tiles processed together, so that their sums stay in registers. It is an estimate;
# the benchmark table `fuzzy` times it. Another value changes the summation order and the rounding.
TILES_PER_BLOCK = 16


@formula(fused=True)
def _add_weighted_residual(total: Panel, x: Panel, centre: Panel, coefficient: Panel) -> Panel:
    return total + (x - centre) * coefficient


@inline
def _raise_to_power(x: Panel, exponent: float, itemsize: int) -> Panel:
    if exponent == 1:
        return x
    return where(x == 0, x, exp2(log2(x, itemsize) * exponent, itemsize))


@inline
def _compute_memberships(
    tiles: Array,
    tile: int,
    centres: Array,
    weights: Array,
    fuzzifier: float,
    membership_tiles: Array,
    coefficients: Array,
) -> Panel:
    """Compute the memberships u of the rows in ``tiles[tile]``, and return their losses.

    Write u into ``membership_tiles[tile]`` and ``u ** fuzzifier`` into ``coefficients[:, tile]``.
    A row's loss is its term of the objective, before the row weight is applied.
    """
    n_centres = len(centres)
    min_distance = full_like(load_panel(tiles, tile, 0), math.inf)
    for start in range(0, n_centres, GROUP_SIZE):
        group = make_index_group(start, n_centres)
        panel = compute_fused_distance(tiles, tile, centres, group, weights)
        for member in range(GROUP_SIZE):
            store_panel(membership_tiles, tile, group[member], get_panel_row(panel, member))
            min_distance = minimum(get_panel_row(panel, member), min_distance)
    total = full_like(min_distance, 0)
    for m in range(n_centres):
        distance = load_panel(membership_tiles, tile, m)
        # Ratios to the minimum cannot overflow, and give a row on a centre a membership of 1.
        ratio = where(distance == min_distance, 1, min_distance / distance)
        unnormalized = _raise_to_power(ratio, 1 / (fuzzifier - 1), tiles.itemsize)
        store_panel(membership_tiles, tile, m, unnormalized)
        store_panel(coefficients, m, tile, ratio)
        total = total + unnormalized
    scale = 1 / total
    # A ratio times `factor` is u ** (fuzzifier - 1), which saves a second power for each centre.
    factor = _raise_to_power(scale, fuzzifier - 1, tiles.itemsize)
    for m in range(n_centres):
        u = load_panel(membership_tiles, tile, m) * scale
        store_panel(membership_tiles, tile, m, u)
        store_panel(coefficients, m, tile, u * load_panel(coefficients, m, tile) * factor)
    return min_distance * factor


@inline
def _add_moments(
    tiles: Array, centres: Array, coefficients: Array, is_squared: bool, sums: Array
) -> None:
    """Add the residuals of `tiles`, or their squares, times `coefficients` to `sums`."""
    for start in range(0, len(centres), GROUP_SIZE):
        group = make_index_group(start, len(centres))
        for j in range(tiles.shape[1]):
            centre_values = load_panel(centres, group, j)
            totals = full_like(centre_values, 0)
            for tile in range(len(tiles)):
                disable_unrolling()
                x, coefficient = load_panel(tiles, tile, j), load_panel(coefficients, group, tile)
                totals = _add_weighted_residual(
                    totals,
                    x,
                    centre_values,
                    coefficient * (x - centre_values) if is_squared else coefficient,
                )
            for member in range(GROUP_SIZE):
                if start + member < len(centres):
                    sums[start + member, j] += reduce_sum(get_panel_row(totals, member))


@kernel
def run_fuzzy_pass(
    X: Array,
    row_weights: Array,
    centres: Array,
    weights: Array,
    fuzzifier: float,
    tiles: Array,
    membership_tiles: Array,
    coefficients: Array,
    memberships: Array,
    sums: Array,
    squared_sums: Array,
) -> float:
    """Compute the memberships u of the rows of `X`, and store them or accumulate weighted sums.

    Parameters
    ----------
    X, row_weights
        The rows and their weights. Empty `row_weights` mean 1.
    centres, weights, fuzzifier
        The model. `weights` are the relevances of the distance; see `compute_fused_distance`.
    tiles, membership_tiles, coefficients
        Workspace: tiles of shapes (T, coordinates), (T, M + 1) and (M, T), where T is
        `TILES_PER_BLOCK`. The last column of `membership_tiles` holds the row weights.
    memberships
        The output for u, of shape (n, M); or empty, to accumulate the sums instead.
    sums, squared_sums
        Incremented, for each centre, by the residuals and, if there are `weights`, by their
        squares, times ``u ** fuzzifier``. `sums` has one more column, for the total weight.

    Returns
    -------
    float
        The objective: the sum of ``u ** fuzzifier`` times the distance.
    """
    n_centres, (_, n_coordinates, lanes) = len(centres), tiles.shape
    objective = 0.0
    for start in range(0, len(X), TILES_PER_BLOCK * lanes):
        n_tiles = minimum(TILES_PER_BLOCK, (len(X) - start + lanes - 1) // lanes)
        for tile in range(n_tiles):
            first_row = start + tile * lanes
            n_rows = fill_tile(tiles[tile:], X, first_row, None)
            prefetch_rows(X, first_row + lanes, first_row + 2 * lanes)
            losses = _compute_memberships(
                tiles, tile, centres, weights, fuzzifier, membership_tiles, coefficients
            )
            for lane in range(lanes):
                row = first_row + lane
                weight = row_weights[row] if lane < n_rows and len(row_weights) else 1.0
                membership_tiles[tile, n_centres, lane] = weight if lane < n_rows else 0.0
            objective += reduce_sum(losses * load_panel(membership_tiles, tile, n_centres))
            for lane in range(n_rows if len(memberships) else 0):
                for m in range(n_centres):
                    memberships[first_row + lane, m] = membership_tiles[tile, m, lane]

        for m in range(0 if len(memberships) else n_centres):
            total_weight = full_like(load_panel(membership_tiles, 0, 0), 0)
            for tile in range(n_tiles):
                coefficient = load_panel(coefficients, m, tile) * load_panel(
                    membership_tiles, tile, n_centres
                )
                store_panel(coefficients, m, tile, coefficient)
                total_weight = total_weight + coefficient
            sums[m, n_coordinates] += reduce_sum(total_weight)
        if not len(memberships):
            _add_moments(tiles[:n_tiles], centres, coefficients, False, sums)
            if weights.shape[1]:
                _add_moments(tiles[:n_tiles], centres, coefficients, True, squared_sums)
    return objective
