"""A learnt increasing, piecewise-linear transform of each feature, which maps 0 to 0."""

from typing import NamedTuple

from fastlvq.kernels.runtime.jit import Array, inline
from fastlvq.kernels.simd.primitives import (
    Panel,
    full_like,
    load_panel,
    maximum,
    minimum,
    multiply_add,
    reduce_sum,
    store_panel,
)


class MonotoneTransform(NamedTuple):
    """The transforms of V features, each of P segments. Outside its segments, the slope is 1.

    Attributes
    ----------
    columns : ndarray of shape (V, n_bounds)
        The coordinate indices of each feature.
    edges : ndarray of shape (V, P + 1)
        The boundaries of the segments, ascending.
    slopes : ndarray of shape (V, P)
    """

    columns: Array
    edges: Array
    slopes: Array


@inline
def _compute_overlap(x: Panel, edges: Array, feature: int, segment: int) -> Panel:
    """Return the length of `segment` that lies between 0 and `x`, with the sign of `x`."""
    low, high = edges[feature, segment], edges[feature, segment + 1]
    return minimum(maximum(x, low), high) - minimum(maximum(full_like(low, 0), low), high)


@inline
def add_transform_shifts(transform: MonotoneTransform, raw: Array, inputs: Array) -> None:
    """Add ``transform(raw) - raw`` to `inputs`. Both are tiles."""
    for feature in range(len(transform.columns)):
        for bound in range(transform.columns.shape[1]):
            j = transform.columns[feature, bound]
            for tile in range(len(raw)):
                x, total = load_panel(raw, tile, j), load_panel(inputs, tile, j)
                for segment in range(transform.slopes.shape[1]):
                    overlap = _compute_overlap(x, transform.edges, feature, segment)
                    total = total + (overlap * transform.slopes[feature, segment] - overlap)
                store_panel(inputs, tile, j, total)


@inline
def add_transform_gradient(
    transform: MonotoneTransform,
    raw: Array,
    row_gradients: Array,
    projection: Array,
    gradient: Array,
) -> None:
    """Add the gradient with respect to the natural logarithms of the slopes to `gradient`.

    `row_gradients` holds the gradients with respect to the transformed coordinates, followed by
    those with respect to their `projection`. It is overwritten.
    """
    n_inputs = raw.shape[1]
    for feature in range(len(transform.columns)):
        for bound in range(transform.columns.shape[1]):
            j = transform.columns[feature, bound]
            for tile in range(len(raw)):
                row_gradient = load_panel(row_gradients, tile, j)
                for direction in range(len(projection)):
                    row_gradient = (
                        row_gradient
                        + load_panel(row_gradients, tile, n_inputs + direction)
                        * projection[direction, j]
                    )
                store_panel(row_gradients, tile, j, row_gradient)
            for segment in range(transform.slopes.shape[1]):
                total = full_like(load_panel(raw, 0, j), 0)
                for tile in range(len(raw)):
                    overlap = _compute_overlap(
                        load_panel(raw, tile, j), transform.edges, feature, segment
                    )
                    total = multiply_add(overlap, load_panel(row_gradients, tile, j), total)
                gradient[feature, segment] += reduce_sum(total) * transform.slopes[feature, segment]
