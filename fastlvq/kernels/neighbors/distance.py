"""The distance (thesis equation 5.2), for both points and intervals.

An interval row is a point whose coordinates come in pairs that share a weight. `weights` has one
column per feature and is indexed like `b`. If it is None or has no columns, the distance is
unweighted.

Each of `a` and `b` is a matrix or tiles, as in `primitives.load_panel`. So the same code computes
one distance, a group of rows against a tile of prototypes, or a tile of queries against a group of
prototypes.
"""

from fastlvq.kernels.runtime.jit import Array, inline, inline_reassociated
from fastlvq.kernels.simd.panels import formula
from fastlvq.kernels.simd.primitives import (
    Panel,
    RowIndices,
    disable_unrolling,
    full_like,
    load_panel,
    maximum,
    minimum,
    multiply_add,
)


def _add_unweighted_term(total: Panel, x: Panel, w: Panel) -> Panel:
    return total + (x - w) * (x - w)


def _add_weighted_term(total: Panel, x: Panel, w: Panel, weight: Panel) -> Panel:
    return total + (x - w) * (x - w) * weight


@formula(fused=True)
def _add_fused_interval(
    total: Panel, x0: Panel, w0: Panel, x1: Panel, w1: Panel, weight: Panel
) -> Panel:
    return total + ((x0 - w0) * (x0 - w0) + (x1 - w1) * (x1 - w1)) * weight


_add_exact_unweighted = formula(fused=False)(_add_unweighted_term)
_add_exact_weighted = formula(fused=False)(_add_weighted_term)
_add_fused_unweighted = formula(fused=True)(_add_unweighted_term)
_add_fused_weighted = formula(fused=True)(_add_weighted_term)


@inline
def compute_exact_distance(
    a: Array, a_indices: RowIndices, b: Array, b_indices: RowIndices, weights: Array | None
) -> Panel:
    """Compute the canonical distance: summed in coordinate order, with every operation rounded."""
    total = full_like(load_panel(a, a_indices, 0) - load_panel(b, b_indices, 0), 0)
    if weights is None or weights.shape[1] == 0:
        for j in range(a.shape[1]):
            disable_unrolling()
            total = _add_exact_unweighted(
                total, load_panel(a, a_indices, j), load_panel(b, b_indices, j)
            )
    else:
        shift = 0 if weights.shape[1] == a.shape[1] else 1  # maps a coordinate to its feature
        for j in range(a.shape[1]):
            disable_unrolling()
            weight = load_panel(weights, b_indices, j >> shift)
            total = _add_exact_weighted(
                total, load_panel(a, a_indices, j), load_panel(b, b_indices, j), weight
            )
    return total


@inline
def compute_fused_distance(
    a: Array, a_indices: RowIndices, b: Array, b_indices: RowIndices, weights: Array | None
) -> Panel:
    """Compute the distance faster, with fused rounding; see `add_rounding_margin`."""
    total = full_like(load_panel(a, a_indices, 0) - load_panel(b, b_indices, 0), 0)
    if weights is None or weights.shape[1] == 0:
        for j in range(a.shape[1]):
            disable_unrolling()
            total = _add_fused_unweighted(
                total, load_panel(a, a_indices, j), load_panel(b, b_indices, j)
            )
    elif weights.shape[1] == a.shape[1]:
        for j in range(a.shape[1]):
            disable_unrolling()
            weight = load_panel(weights, b_indices, j)
            total = _add_fused_weighted(
                total, load_panel(a, a_indices, j), load_panel(b, b_indices, j), weight
            )
    else:
        for j in range(weights.shape[1]):
            disable_unrolling()
            x0, w0 = load_panel(a, a_indices, 2 * j), load_panel(b, b_indices, 2 * j)
            x1, w1 = load_panel(a, a_indices, 2 * j + 1), load_panel(b, b_indices, 2 * j + 1)
            total = _add_fused_interval(total, x0, w0, x1, w1, load_panel(weights, b_indices, j))
    return total


@inline_reassociated
def estimate_distance(a: Array, a_index: int, b: Array, b_index: int, weights: Array) -> Panel:
    """Compute one distance between matrix rows, in any order; see `add_rounding_margin`."""
    total = a.dtype.type(0)
    if weights.shape[1] == 0:
        for j in range(a.shape[1]):
            difference = a[a_index, j] - b[b_index, j]
            total += difference * difference
    elif weights.shape[1] == a.shape[1]:
        for j in range(a.shape[1]):
            difference = a[a_index, j] - b[b_index, j]
            total += difference * difference * weights[b_index, j]
    else:
        for j in range(weights.shape[1]):
            lower = a[a_index, 2 * j] - b[b_index, 2 * j]
            upper = a[a_index, 2 * j + 1] - b[b_index, 2 * j + 1]
            total += (lower * lower + upper * upper) * weights[b_index, j]
    return total


@inline
def compute_box_distance(
    a: Array, a_indices: RowIndices, lower: Array, upper: Array, box_indices: RowIndices
) -> Panel:
    """Compute the exact unweighted distance to the nearest point of each bounding box.

    Rounding is monotone, so the result never exceeds the exact distance to a row inside the box.
    """
    total = full_like(load_panel(a, a_indices, 0) - load_panel(lower, box_indices, 0), 0)
    for j in range(a.shape[1]):
        disable_unrolling()
        x = load_panel(a, a_indices, j)
        total = _add_exact_unweighted(
            total,
            x,
            minimum(
                maximum(x, load_panel(lower, box_indices, j)), load_panel(upper, box_indices, j)
            ),
        )
    return total


@inline
def add_rounding_margin(distance: Panel, X: Array) -> Panel:
    """Return `distance` plus a margin for the rounding error of distances between rows like `X`.

    An exact, fused or estimated distance above the result truly exceeds `distance`. All square the
    same differences and add non-negative terms, so each is within ``n_coordinates + 2`` roundings
    of the true sum. The constant term covers underflow.
    """
    epsilon, underflow = (2.0**-23, 2.0**-103) if X.itemsize == 4 else (2.0**-52, 2.0**-970)
    return multiply_add(distance, 1 + 4 * (X.shape[1] + 3) * epsilon, underflow)
