"""Distances under a learnt metric.

As in `kernels.neighbors.distance`, either operand may be tiled: many rows against a `Metric`, or
one row against a `Metric` whose arrays are tiled.
"""

from typing import NamedTuple

from fastlvq.kernels.neighbors.distance import compute_exact_distance, compute_fused_distance
from fastlvq.kernels.runtime.jit import Array, inline
from fastlvq.kernels.simd.primitives import (
    Panel,
    RowIndices,
    disable_unrolling,
    full_like,
    get_panel_row,
    load_panel,
    store_panel,
)
from fastlvq.kernels.simd.tiles import GROUP_SIZE, make_index_group


class Metric(NamedTuple):
    """M prototypes in a space of R coordinates, into which rows of D coordinates are projected.

    Attributes
    ----------
    projection : ndarray of shape (r, D)
        The shared linear map. It gives the last r coordinates; the others are copied from the row.
    prototypes, weights : ndarray of shape (M, R)
        The prototypes, and the relevance of each coordinate to each prototype.
    local_maps : ndarray of shape (M, rank * R or 0)
        A matrix for each prototype, applied to its difference from the row. If present, these
        replace `weights`.
    offsets : ndarray of shape (M,)
        Added to the distances.
    """

    projection: Array
    prototypes: Array
    weights: Array
    local_maps: Array
    offsets: Array


@inline
def project_coordinates(
    inputs: Array, selection: RowIndices, projection: Array, group: tuple[int, ...]
) -> Panel:
    """Return the projected coordinates `group` of ``inputs[selection]``.

    Each product is rounded separately: there is no fused multiply-add.
    """
    total = full_like(load_panel(projection, group, 0), 0)
    for j in range(inputs.shape[1]):
        disable_unrolling()
        total = total + load_panel(inputs, selection, j) * load_panel(projection, group, j)
    return total


@inline
def project_tile(inputs: Array, projected: Array, tile: int, projection: Array) -> None:
    """Write the projection of ``inputs[tile]`` into ``projected[tile]``."""
    n_projected = len(projection)
    n_copied = projected.shape[1] - n_projected
    for j in range(n_copied):
        store_panel(projected, tile, j, load_panel(inputs, tile, j))
    for start in range(0, n_projected, GROUP_SIZE):
        group = make_index_group(start, n_projected)
        panel = project_coordinates(inputs, tile, projection, group)
        for member in range(GROUP_SIZE):
            store_panel(projected, tile, n_copied + group[member], get_panel_row(panel, member))


@inline
def compute_learnt_distance(
    projected: Array, selection: RowIndices, metric: Metric, group: tuple[int, ...]
) -> Panel:
    """Return the exact distances from ``projected[selection]`` to the prototypes `group`.

    The offsets are not added.
    """
    if not metric.local_maps.shape[1]:
        return compute_exact_distance(
            projected, selection, metric.prototypes, group, metric.weights
        )
    n_coordinates = projected.shape[1]
    total = zero = full_like(load_panel(metric.prototypes, group, 0), 0)
    for start in range(0, metric.local_maps.shape[1], n_coordinates):
        component = zero
        for j in range(n_coordinates):
            disable_unrolling()
            difference = load_panel(projected, selection, j) - load_panel(
                metric.prototypes, group, j
            )
            component = component + difference * load_panel(metric.local_maps, group, start + j)
        total = total + component * component
    return total


@inline
def compute_costs(projected: Array, tile: int, metric: Metric, exact: bool, costs: Array) -> None:
    """Write each prototype's distance to the rows of `tile`, plus its offset, into ``costs[0]``."""
    n_prototypes = len(metric.prototypes)
    for start in range(0, n_prototypes, GROUP_SIZE):
        group = make_index_group(start, n_prototypes)
        if exact or metric.local_maps.shape[1]:
            panel = compute_learnt_distance(projected, tile, metric, group)
        else:
            panel = compute_fused_distance(
                projected, tile, metric.prototypes, group, metric.weights
            )
        for member in range(GROUP_SIZE):
            m = group[member]
            store_panel(costs, 0, m, get_panel_row(panel, member) + metric.offsets[m])
