"""The values that each raw feature takes in training, whatever weight the model gives it."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fastlvq.kernels.probabilities import support as kernel
from fastlvq.kernels.runtime.arrays import as_readonly_contiguous
from fastlvq.kernels.runtime.jit import Array
from fastlvq.preprocessing.preprocessor import NUMBER, Preprocessor
from fastlvq.preprocessing.scaling import Distribution
from fastlvq.preprocessing.schema import FeatureKind, Schema
from fastlvq.preprocessing.subsampling import subsample_evenly

# The support is estimated from half of the rows, up to this many, and then extended to all rows.
_SAMPLE_ROWS = 500
# The support extends beyond an extreme by this multiple of a range that ends there. For the tail,
# that is the range of the outer 5% of the values, so a heavy tail gets a wide margin. For a gap,
# it starts at the opposite quartile.
_MARGIN_FACTOR = 3
_MIN_TAIL_ROWS, _MIN_MARGIN = 10, 0.5  # the margin is relative to the distance from the median
_ROUNDING_MARGIN = 1e-6  # relative to the value, so that a recomputed constant is unchanged
# With many sparse features, most rows have some value that training lacked. A row is novel if it
# has more such values than this fraction of the training rows had, each against the earlier ones.
_TOLERANCE_QUANTILE = 0.95
_N_IMPUTATIONS, _N_MARGINALS = 16, 64


@dataclass(frozen=True, eq=False)
class Support:
    """Per-feature checks of raw rows, and values for the features that training never lacked.

    Attributes
    ----------
    table : ndarray of shape (10, raw coordinates or 0)
        See `kernels.probabilities.support`.
    imputations : ndarray of shape (16 or 0, raw coordinates)
        Each column holds quantiles of its coordinate, in an order that differs between features.
    marginals : ndarray of shape (64 or 0, raw coordinates)
        The same, with missing values in their training proportion. Its rows are not training rows.
    """

    table: Array
    imputations: Array
    marginals: Array

    def find_unsupported_rows(self, raw: Array) -> Array:
        """Return the mask of the `raw` rows that fail the checks."""
        mask = np.empty(len(raw), bool)
        kernel.find_unsupported_rows(raw, as_readonly_contiguous(self.table), mask)
        return mask

    def find_imputed_values(self, raw: Array, n_bounds: int) -> Array:
        """Return the mask of the values of `raw` that `imputations` replace."""
        mask = np.zeros(raw.shape, bool)
        kernel.find_imputed_values(raw, n_bounds, as_readonly_contiguous(self.table), mask)
        return mask

    def cover_rows(self, raw: Array) -> Self:
        """Return the support extended to the `raw` rows."""
        table = self.table.copy()
        kernel.cover_rows(raw, table, np.empty(len(raw), np.intp))
        return replace(self, table=table)

    def clamp_numbers(self, preprocessor: Preprocessor) -> Preprocessor:
        """Return `preprocessor` with each number clamped to the limits of its support."""
        if preprocessor.is_normalized:
            return preprocessor
        schema = preprocessor.schema
        limits = self.table[[kernel.LOWER + kernel.LIMIT, kernel.LIMIT]]
        lower, upper = limits.reshape(2, schema.n_features, -1).max(axis=2) * [[-1], [1]]
        is_number = np.isfinite(upper - lower)
        is_number[list(schema.non_numeric_features)] = False
        selector = is_number[preprocessor.sources] & (preprocessor.roles == NUMBER)
        sources = preprocessor.sources[selector]
        transforms = preprocessor.transforms.clamp_inputs(selector, lower[sources], upper[sources])
        return replace(preprocessor, transforms=transforms)

    def exclude_from_imputation(self, mask: Array) -> Self:
        """Return the support without imputation of the coordinates in `mask`."""
        table = self.table.copy()
        table[kernel.IMPUTED_CODES, mask] = kernel.NOT_IMPUTED
        return replace(self, table=table)


NO_SUPPORT = Support(np.empty((kernel.N_SUPPORT_ROWS, 0)), np.empty((0, 0)), np.empty((0, 0)))


def fit_support(schema: Schema, raw: Array) -> Support:
    """Return the support of the `raw` training rows."""
    sample = raw[subsample_evenly(len(raw), min(_SAMPLE_ROWS, (len(raw) + 1) // 2))]
    distribution = Distribution.from_rows(sample, 1)
    values, last = distribution.sorted_values, distribution.last_indices
    # Missing values are sorted last. Stretching the others over their columns removes them.
    if (last < len(sample) - 1).any():
        values = distribution.compute_quantiles(np.linspace(0, 1, len(sample)))
    table = np.zeros((kernel.N_SUPPORT_ROWS, raw.shape[1]))
    edges = _fit_upper_edges(np.vstack([values, -values[:, ::-1]]))
    table[: 2 * kernel.LOWER] = np.vstack(np.hsplit(edges, 2))
    table[kernel.MISSING_PENALTY] = 1
    by_feature = table.reshape(len(table), schema.n_features, schema.n_bounds)
    for index, feature in schema.non_numeric_features.items():
        if feature.has_codes:
            n_codes = max(feature.n_codes, 1)
            by_feature[: kernel.LOWER, index], by_feature[kernel.IMPUTED_CODES, index] = (
                n_codes - 1,
                n_codes,
            )
            by_feature[kernel.LOWER : 2 * kernel.LOWER, index] = 0
        elif feature.kind in (FeatureKind.DATE, FeatureKind.EMPTY):  # later values will differ
            by_feature[: 2 * kernel.LOWER, index] = np.inf

    uncovered_counts = np.empty(len(raw), np.intp)
    kernel.cover_rows(raw, table, uncovered_counts)
    tolerance = np.sort(uncovered_counts)[int(_TOLERANCE_QUANTILE * (len(raw) - 1))]
    table[kernel.RANGE_PENALTY] = np.where(table[kernel.IMPUTED_CODES], 1, 1 / (tolerance + 0.5))
    had_missing = (by_feature[kernel.MISSING_PENALTY] == 0).any(axis=1)
    by_feature[kernel.MISSING_PENALTY, had_missing] = 0
    # The rare values of a column of identifiers have the unknown code in training too.
    had_unknown = (
        by_feature[kernel.IMPUTED_CODES] * by_feature[kernel.LOWER + kernel.LIMIT].clip(0, 1)
    ).any(axis=1)
    by_feature[kernel.IMPUTED_CODES, had_missing | had_unknown] = kernel.NOT_IMPUTED

    imputations = distribution.compute_quantiles(_make_latin_hypercube(schema, _N_IMPUTATIONS))
    ranks = (_make_latin_hypercube(schema, _N_MARGINALS) * len(sample)).astype(np.intp)
    marginals = np.take_along_axis(distribution.sorted_values, ranks, axis=1)
    return Support(table, np.ascontiguousarray(imputations.T), np.ascontiguousarray(marginals.T))


def _make_latin_hypercube(schema: Schema, n_levels: int) -> Array:
    """Return shuffled quantile levels for each coordinate. The bounds of an interval share them."""
    ranks = np.tile(np.arange(n_levels), (schema.n_features, 1))
    ranks = np.random.default_rng(0).permuted(ranks, axis=1).repeat(schema.n_bounds, axis=0)
    return (ranks + 0.5) / n_levels


def _fit_upper_edges(values: Array) -> Array:
    """Return the gap start, the gap stop and the limit above each ascending row of `values`."""
    n_values, rows, maxima = values.shape[1], np.arange(len(values)), values[:, -1]
    tail_start = values[:, -min(max(n_values // 20, _MIN_TAIL_ROWS), n_values)]
    margins = np.maximum(
        _MARGIN_FACTOR * (maxima - tail_start), _MIN_MARGIN * (maxima - values[:, n_values // 2])
    )
    # Outliers are the values above the widest gap of the upper half, if that exceeds its margins.
    upper_half = values[:, n_values // 2 :]
    split = np.diff(upper_half, append=upper_half[:, -1:]).argmax(axis=1)
    last_inlier = upper_half[rows, split]
    first_outlier = upper_half[rows, (split + 1).clip(max=upper_half.shape[1] - 1)]
    gap_margins = _MARGIN_FACTOR * (last_inlier - values[:, n_values // 4])
    start, stop = last_inlier + gap_margins, first_outlier - gap_margins
    has_gap = (start < stop) & (n_values >= _MIN_TAIL_ROWS)
    outlier_margins = np.maximum(gap_margins, _MARGIN_FACTOR * (maxima - first_outlier))
    limits = maxima + np.where(has_gap, outlier_margins, margins)
    edges = np.array([np.where(has_gap, start, limits), np.where(has_gap, stop, limits), limits])
    return edges + _ROUNDING_MARGIN * np.abs(edges) * [[1], [-1], [1]]
