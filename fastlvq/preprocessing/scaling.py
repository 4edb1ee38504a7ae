"""Fit the scaling of each numeric feature from its distribution."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from fastlvq.kernels.runtime.jit import Array
from fastlvq.preprocessing.piecewise import PiecewiseLinear, compute_reciprocals

# The *trimmed range* of a feature excludes this fraction of the values at each end.
_TRIM_FRACTION = 0.05
# The distance from the trimmed range to the outlier fences, as a multiple of the range's width. For
# normal data, the fences are 11.5 standard deviations from the mean.
_FENCE_WIDTHS = 3
_NOISE_ULPS = 8  # a feature whose range is within these units in the last place is constant


@dataclass(frozen=True, eq=False)
class Distribution:
    """The empirical distribution of q features, over both bounds if they are intervals.

    Attributes
    ----------
    sorted_values : ndarray of shape (q, n)
        The values of a subsample of the rows, in ascending order, with missing values last.
    minima, maxima : ndarray of shape (q,)
        The extrema of all rows.
    """

    sorted_values: Array
    minima: Array
    maxima: Array

    @classmethod
    def from_rows(cls, subsample: Array, n_bounds: int, all_rows: Array | None = None) -> Self:
        """Estimate the distribution from `subsample`, and the extrema from `all_rows` if given."""
        by_feature = subsample.reshape(len(subsample), -1, n_bounds).transpose(1, 0, 2)
        sorted_values = by_feature.astype(np.float64, order="C").reshape(len(by_feature), -1)
        sorted_values.sort()
        minima, maxima = sorted_values[:, 0].copy(), np.fmax.reduce(sorted_values, axis=1)
        if all_rows is not None and len(all_rows) > len(subsample):
            minima = np.fmin(minima, _compute_extrema(np.fmin, all_rows, n_bounds))
            maxima = np.fmax(maxima, _compute_extrema(np.fmax, all_rows, n_bounds))
        # A feature with only missing values is treated as constant.
        minima, maxima = np.nan_to_num(minima), np.nan_to_num(maxima)
        sorted_values[:, 0] = np.where(np.isnan(sorted_values[:, 0]), minima, sorted_values[:, 0])
        # Scaling would amplify the rounding errors of a computed constant into a full range.
        resolution = np.spacing(np.abs(maxima).astype(subsample.dtype))
        if (is_constant := (minima < maxima) & (maxima - minima <= _NOISE_ULPS * resolution)).any():
            maxima[is_constant] = minima[is_constant]
            sorted_values = np.minimum(sorted_values, maxima[:, None])
        return cls(sorted_values, minima, maxima)

    @cached_property
    def last_indices(self) -> Array:
        """The index of each feature's largest value in `sorted_values`."""
        return np.count_nonzero(~np.isnan(self.sorted_values), axis=1)[:, None] - 1

    def compute_quantiles(self, levels: Array) -> Array:
        """Return the quantiles at `levels` in [0, 1], as an array of shape (q, levels)."""
        return np.take_along_axis(
            self.sorted_values, np.rint(self.last_indices * levels).astype(np.intp), 1
        )

    @cached_property
    def medians(self) -> Array:
        """The median of each feature, which is imputed for missing values."""
        return self.compute_quantiles(np.array([0.5]))[:, 0]

    @cached_property
    def inlier_bounds(self) -> tuple[Array, Array]:
        """The minimum and the maximum of each feature, excluding outliers."""
        n_trimmed = np.minimum(
            np.ceil(self.last_indices * _TRIM_FRACTION).astype(np.intp), self.last_indices // 2
        )
        end_indices = np.hstack([n_trimmed, self.last_indices - n_trimmed])
        low, high = np.take_along_axis(self.sorted_values, end_indices, axis=1).T
        # A nearly constant feature has no scale by which to define outliers.
        margin = np.where(high > low, _FENCE_WIDTHS * (high - low), np.inf)
        low_fence, high_fence = low - margin, high + margin
        is_inlier = (low_fence[:, None] <= self.sorted_values) & (
            self.sorted_values <= high_fence[:, None]
        )
        minima = self.sorted_values.min(axis=1, where=is_inlier, initial=np.inf)
        maxima = self.sorted_values.max(axis=1, where=is_inlier, initial=-np.inf)
        return (
            np.where(self.minima >= low_fence, self.minima, minima),
            np.where(self.maxima <= high_fence, self.maxima, maxima),
        )

    def compute_moments(self, transforms: PiecewiseLinear) -> tuple[Array, Array]:
        """Return the mean and standard deviation after `transforms`, with outliers winsorized."""
        low, high = self.inlier_bounds
        transformed = transforms.evaluate(np.clip(self.sorted_values, low[:, None], high[:, None]))
        is_present = ~np.isnan(transformed)
        return transformed.mean(axis=1, where=is_present), transformed.std(axis=1, where=is_present)


def _compute_extrema(reduction: np.ufunc, rows: Array, n_bounds: int) -> Array:
    """Reduce each feature of `rows` with `reduction`, ignoring missing values."""
    # NumPy reduces short rows slowly, so several are concatenated into one.
    rows_per_block = max(1, min(256 // rows.shape[1], len(rows)))
    n_blocked_rows = len(rows) - len(rows) % rows_per_block
    block_extrema = reduction.reduce(
        rows[:n_blocked_rows].reshape(-1, rows_per_block * rows.shape[1]), axis=0
    )
    candidates = np.concatenate([block_extrema, rows[n_blocked_rows:].ravel()])
    return reduction.reduce(
        candidates.reshape(-1, rows.shape[1] // n_bounds, n_bounds), axis=(0, 2)
    )


class Scaling(NamedTuple):
    """A scaling method for numeric features.

    Attributes
    ----------
    fit : callable
        Returns the transforms of the features, given their distribution.
    indicator_scale : float
        The value of a category or missing-value indicator, relative to the scaled features.
    is_normalized : bool
        Whether the numeric features of a row are first divided by their norm.
    """

    name: str | None
    fit: Callable[[Distribution], PiecewiseLinear]
    indicator_scale: float
    is_normalized: bool = False


def interpolate_knots(edges: Array, outputs: Array, distribution: Distribution) -> PiecewiseLinear:
    """Return increasing functions through the points (`edges`, `outputs`), which span the inliers.

    The functions extrapolate with their mean slope, so that distant rows stay distant. If a
    training outlier is further from the inliers than their span, the mean slope applies for only
    half a span. Beyond that the slope is lower, so that the output of the most extreme outlier is
    one range of `outputs` away from those of the inliers.
    """
    low, high, output_range = edges[:, 0], edges[:, -1], outputs[:, -1] - outputs[:, 0]
    span = high - low
    tail_lengths = np.column_stack([low - distribution.minima, distribution.maxima - high])
    inner_slopes = np.diff(outputs) * compute_reciprocals(np.diff(edges))
    mean_slope = output_range * compute_reciprocals(span)
    end_slopes = np.column_stack([mean_slope, mean_slope])
    if (tail_lengths > span[:, None]).any():
        edges = np.column_stack([low - span / 2, edges, high + span / 2])
        outputs = np.column_stack(
            [outputs[:, 0] - output_range / 2, outputs, outputs[:, -1] + output_range / 2]
        )
        inner_slopes = np.column_stack([mean_slope, inner_slopes, mean_slope])
        # The part of a tail beyond half the span covers the remaining half of the output range.
        end_spans = np.maximum(2 * tail_lengths - span[:, None], span[:, None])
        end_slopes = output_range[:, None] * compute_reciprocals(end_spans)
    knots, values = np.hstack([edges[:, :1], edges]), np.hstack([outputs[:, :1], outputs])
    slopes = np.column_stack([end_slopes[:, 0], inner_slopes, end_slopes[:, 1]])
    if (slopes == slopes[:, :1]).all():
        knots, values, slopes = knots[:, :1], values[:, :1], slopes[:, :1]
    transforms = PiecewiseLinear(knots, values, slopes, low)
    return transforms._replace(fill_values=transforms.evaluate(distribution.medians[:, None])[:, 0])


def fit_identity(distribution: Distribution) -> PiecewiseLinear:
    """Return identity transforms, which keep the input units."""
    n_features = len(distribution.sorted_values)
    return PiecewiseLinear.from_affine(
        np.zeros(n_features), np.ones(n_features), distribution.medians
    )


def fit_minmax(distribution: Distribution) -> PiecewiseLinear:
    """Fit transforms that scale the inliers to [0, 1]."""
    low, high = distribution.inlier_bounds
    return interpolate_knots(
        np.column_stack([low, high]), np.column_stack([0 * low, high > low]), distribution
    )


def fit_standard(distribution: Distribution) -> PiecewiseLinear:
    """Fit transforms to mean 0 and standard deviation 1."""
    return _standardize_transforms(fit_minmax(distribution), distribution)


def fit_rank(distribution: Distribution, n_pieces: int = 8) -> PiecewiseLinear:
    """Fit the empirical distribution function, approximated by `n_pieces` linear pieces."""
    return interpolate_knots(*_compute_rank_knots(distribution, n_pieces), distribution)


def fit_blend(distribution: Distribution, n_pieces: int = 16) -> PiecewiseLinear:
    """Fit the average of `fit_standard` and `fit_rank`, which reduces skew but keeps the tails."""
    edges, ranks = _compute_rank_knots(distribution, n_pieces)
    rank_transforms = _standardize_transforms(
        interpolate_knots(edges, ranks, distribution), distribution
    )
    outputs = fit_standard(distribution).evaluate(edges) + rank_transforms.evaluate(edges)
    return _standardize_transforms(interpolate_knots(edges, outputs, distribution), distribution)


def _compute_rank_knots(distribution: Distribution, n_pieces: int) -> tuple[Array, Array]:
    """Return quantiles of the inliers and their levels. Tied quantiles get their mean level."""
    low, high = distribution.inlier_bounds
    # Most values of a count feature are often 0. The first piece then extends from that minimum to
    # the next distinct value, and the other pieces divide the remaining values.
    n_at_minimum = np.count_nonzero(distribution.sorted_values <= low[:, None], axis=1)[:, None]
    fraction_at_minimum = n_at_minimum / np.maximum(distribution.last_indices, 1)
    inner_levels = np.linspace(fraction_at_minimum[:, 0].clip(1 / n_pieces, 1), 1, n_pieces, axis=1)
    edges = np.column_stack([low, distribution.compute_quantiles(inner_levels[:, :-1]), high])
    edges = edges.clip(low[:, None], high[:, None])
    levels = np.hstack([fraction_at_minimum.clip(0, 1) / 2, inner_levels])
    is_equal = edges[:, :, None] == edges[:, None, :]
    return edges, (is_equal * levels[:, None]).sum(axis=2) / is_equal.sum(axis=2)


def _standardize_transforms(
    transforms: PiecewiseLinear, distribution: Distribution
) -> PiecewiseLinear:
    means, deviations = distribution.compute_moments(transforms)
    low, high = distribution.inlier_bounds
    # If the subsample misses a rare value that the extrema include, the standard deviation can be
    # 0. Such a feature is divided by `output_range` instead.
    output_range = np.ptp(transforms.evaluate(np.column_stack([low, high])), axis=1)
    has_variance = deviations > 1e-9 * output_range
    return transforms.compose_affine(
        means,
        compute_reciprocals(np.where(has_variance, deviations, output_range) * (output_range > 0)),
    )


# `indicator_scale` puts two categories about as far apart as two random values of a scaled numeric
# feature. The table `mixed_tables` of `asv_bench.compare` shows the effect of other scales.
UNSCALED = Scaling(None, fit_identity, 1.0)
STANDARD = Scaling("standard", fit_standard, 1.25)
MINMAX = Scaling("minmax", fit_minmax, 0.3)
RANK = Scaling("rank", fit_rank, 0.4)
BLEND = Scaling("blend", fit_blend, 1.0)
UNIT = Scaling("unit", fit_identity, 1.0, is_normalized=True)
SCALINGS = {scaling.name: scaling for scaling in (UNSCALED, STANDARD, MINMAX, RANK, BLEND, UNIT)}
