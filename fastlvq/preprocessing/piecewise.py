"""Piecewise-linear functions."""

from typing import NamedTuple, Self

import numpy as np

from fastlvq.kernels.runtime.jit import Array

# A smaller extent is treated as constant, so that slopes stay finite even after rescaling.
_MIN_EXTENT = 1e-250


class PiecewiseLinear(NamedTuple):
    """One function for each of q features; see `kernels.preprocessing.transform.RowTransform`.

    `knots`, `values` and `slopes` have shape (q, pieces). `fill_values`, of shape (q,), has the
    output for a missing value.
    """

    knots: Array
    values: Array
    slopes: Array
    fill_values: Array

    @classmethod
    def from_affine(cls, origins: Array, slopes: Array, fill_values: Array) -> Self:
        """Return the functions ``(x - origins) * slopes``."""
        return cls(origins[:, None], np.zeros((len(origins), 1)), slopes[:, None], fill_values)

    def compose_affine(self, origins: Array, factors: Array) -> Self:
        """Return the functions ``(f(x) - origins) * factors``, where f is the current function."""
        knots, values = self.knots.copy(), self.values - origins[:, None]
        # An affine function is anchored at its new origin to avoid cancellation of large offsets.
        is_affine = np.isinf(knots[:, 1:]).all(axis=1) & (self.slopes[:, 0] > 0)
        knots[is_affine, 0] -= values[is_affine, 0] / self.slopes[is_affine, 0]
        values[is_affine, 0] = 0
        fill_values = (self.fill_values - origins) * factors
        return type(self)(
            knots, values * factors[:, None], self.slopes * factors[:, None], fill_values
        )

    def clamp_inputs(self, selector: Array, lower: Array, upper: Array) -> Self:
        """Make the functions at `selector` constant below `lower` and above `upper`."""
        selected = self.select_functions(selector)
        padded = self._pad_pieces(self.knots.shape[1] + 2)
        lower, upper = lower[:, None], upper[:, None]
        knots = np.hstack([lower, lower, selected.knots[:, 1:], upper]).clip(lower, upper)
        slopes = np.where(knots < upper, selected._gather_pieces(knots, selected.knots)[2], 0)
        slopes[:, 0] = 0  # the first piece also extends below its knot
        for target, source in zip(
            padded[:3], (knots, selected.evaluate(knots), slopes), strict=True
        ):
            target[selector] = source
        return padded

    def select_functions(self, selector: Array) -> Self:
        """Return the functions that `selector`, a mask or indices, selects."""
        return type(self)(*(array[selector] for array in self))

    def concatenate(self, other: PiecewiseLinear) -> Self:
        """Return these functions followed by `other`, padded to one number of pieces."""
        blocks = [block for block in (self, other) if len(block.knots)]
        n_pieces = max(block.knots.shape[1] for block in blocks)
        padded = [block._pad_pieces(n_pieces) for block in blocks]
        return type(self)(*map(np.concatenate, zip(*padded, strict=True)))

    def _pad_pieces(self, n_pieces: int) -> Self:
        padding = (0, 0), (0, n_pieces - self.knots.shape[1])
        knots = np.pad(self.knots, padding, constant_values=np.inf)
        values, slopes = np.pad(self.values, padding), np.pad(self.slopes, padding)
        return type(self)(knots, values, slopes, self.fill_values)

    def evaluate(self, x: Array) -> Array:
        """Evaluate at `x`, of shape (q, n), for fitting. Rows are transformed by the kernel."""
        knots, values, slopes = self._gather_pieces(x, self.knots)
        return values + slopes * (x - knots)

    def invert(self, y: Array) -> tuple[Array, Array]:
        """Invert increasing functions at `y`, of shape (q, n). Return the preimages and slopes."""
        starts = np.where(np.isfinite(self.knots), self.values, np.inf)
        knots, values, slopes = self._gather_pieces(y, starts)
        shifts = np.divide(y - values, slopes, out=np.zeros(y.shape), where=slopes > 0)
        return knots + shifts, slopes

    def _gather_pieces(self, x: Array, starts: Array) -> list[Array]:
        """Return the knot, value and slope of the piece of each `x`. Pieces begin at `starts`."""
        arrays = self.knots, self.values, self.slopes
        if starts.shape[1] == 1:
            return [np.broadcast_to(array, x.shape) for array in arrays]
        # Indices into the flattened arrays, which give the fastest gather.
        piece_indices = np.empty(x.shape, np.intp)
        piece_indices[:] = np.arange(0, starts.size, starts.shape[1])[:, None]
        for start in starts.T[1:]:
            piece_indices += x >= start[:, None]
        return [array.take(piece_indices) for array in arrays]


def compute_reciprocals(extents: Array) -> Array:
    """Return ``1 / extents``, with 0 for an extent of 0, so that a constant feature is ignored."""
    return np.where(extents > _MIN_EXTENT, 1 / np.maximum(extents, _MIN_EXTENT), 0)
