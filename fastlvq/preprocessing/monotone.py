"""The monotone piecewise-linear transform of each feature that SoftLVQ learns.

It is applied to standardized rows in training, and then composed into the model's preprocessor.
"""

from dataclasses import replace

import numpy as np

from fastlvq.kernels.gradient.monotone_transform import MonotoneTransform
from fastlvq.kernels.runtime.jit import Array
from fastlvq.preprocessing.piecewise import PiecewiseLinear
from fastlvq.preprocessing.preprocessor import NUMBER, Preprocessor

# With more features than this, the transform costs more than a small codebook and mostly overfits.
_MAX_FEATURES = 256
NO_TRANSFORM = MonotoneTransform(
    np.empty((0, 1), np.intp), np.empty((0, 1), np.float32), np.empty((0, 0), np.float32)
)


def initialize_monotone_transform(preprocessor: Preprocessor) -> MonotoneTransform:
    """Return an identity transform over the inner pieces of ``preprocessor.transforms``."""
    knots, values, _, _ = preprocessor.transforms
    edges = values[:, 1:].astype(np.float32)
    # A single piece could only learn the feature's scale, which the relevances already learn.
    has_several_pieces = np.isfinite(knots).all(axis=1) & ((np.diff(edges) > 0).sum(axis=1) > 1)
    features = np.flatnonzero(has_several_pieces & (preprocessor.roles == NUMBER))
    n_bounds = preprocessor.schema.n_bounds
    if not 0 < len(features) <= _MAX_FEATURES:
        return NO_TRANSFORM
    columns = features[:, None] * n_bounds + np.arange(n_bounds)
    return MonotoneTransform(columns, edges[features], np.ones_like(edges[features, 1:]))


def _compute_edge_shifts(transform: MonotoneTransform) -> Array:
    """Return ``transform(edge) - edge`` for each edge of each feature, given that 0 maps to 0."""
    low, high = transform.edges[:, :-1].astype(float), transform.edges[:, 1:].astype(float)
    excess_slopes = transform.slopes.astype(float) - 1
    shift_at_zero = (excess_slopes * (np.clip(0, low, high) - low)).sum(axis=1, keepdims=True)
    shifts = np.hstack([0 * shift_at_zero, np.cumsum(excess_slopes * (high - low), axis=1)])
    return shifts - shift_at_zero


def apply_monotone_transform(X: Array, transform: MonotoneTransform) -> Array:
    """Return the rows `X` after applying `transform`."""
    if not len(transform.columns):
        return X
    transformed = X.copy()
    for columns, edges, shifts in zip(
        transform.columns, transform.edges, _compute_edge_shifts(transform), strict=True
    ):
        for j in columns:
            transformed[:, j] += np.interp(X[:, j], edges, shifts)
    return transformed


def compose_monotone_transform(
    preprocessor: Preprocessor, transform: MonotoneTransform
) -> Preprocessor:
    """Return `preprocessor` followed by `transform`, which must have been initialized from it."""
    if not len(transform.columns):
        return preprocessor
    base = preprocessor.transforms
    n_bounds = transform.columns.shape[1]
    # One row for the knot values of each piece, and a last row for the fill values.
    values = np.vstack([base.values.T, base.fill_values]).repeat(n_bounds, axis=1)
    values = apply_monotone_transform(values, transform)[:, ::n_bounds]
    slopes = base.slopes.copy()
    slopes[transform.columns[:, 0] // n_bounds, 1:-1] *= transform.slopes
    transforms = PiecewiseLinear(base.knots, values[:-1].T.copy(), slopes, values[-1].copy())
    return replace(preprocessor, transforms=transforms)
