"""Fit a `Preprocessor` with a given scaling."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastlvq.kernels.preprocessing.encodings import CLAMP, WAVE
from fastlvq.kernels.runtime.arrays import as_readonly_contiguous
from fastlvq.kernels.runtime.jit import Array
from fastlvq.preprocessing.dataset import Dataset
from fastlvq.preprocessing.encodings import DerivedFeature, Encoding, find_spanned_cycles
from fastlvq.preprocessing.piecewise import PiecewiseLinear, compute_reciprocals
from fastlvq.preprocessing.preprocessor import DERIVED, MISSING_INDICATOR, Preprocessor
from fastlvq.preprocessing.scaling import Distribution, Scaling, fit_identity, fit_standard
from fastlvq.preprocessing.schema import UNKNOWN_CODE, FeatureKind, Schema
from fastlvq.preprocessing.subsampling import subsample_evenly
from fastlvq.preprocessing.table import MAGNITUDE_LIMITS
from fastlvq.preprocessing.targets import Target

# Enough rows to estimate a feature's quantiles to within 0.01.
QUANTILE_SAMPLE_SIZE = 4096
# Enough rows for a rough median, which is all that a preprocessor without scaling needs.
_MEDIAN_SAMPLE_SIZE = 128
# Scaled values are clipped to this magnitude, so that float32 distances cannot overflow.
SCALED_LIMIT = 1e6
# The difference between a set and an unset indicator after `fit_standardizer`. It is tuned together
# with the constants of `gradient.parameter_groups`.
_STANDARDIZED_INDICATOR_SCALE = 1.5


@dataclass(frozen=True, eq=False)
class RawRows:
    """The validated raw `rows` that a preprocessor is fitted on.

    Attributes
    ----------
    target, groups
        As in `Dataset`.
    target_encodings : dict
        The encodings that were fitted on these rows, each with its held-out value in each row.
    """

    schema: Schema
    rows: Array
    has_missing: bool
    target: Target | None = None
    groups: Array | None = None
    target_encodings: dict[DerivedFeature, Array] = field(default_factory=dict)

    @property
    def is_complete_numeric(self) -> bool:
        """Whether all features are numeric and no value is missing, so no encoding is needed."""
        return not (self.schema.non_numeric_features or self.has_missing)

    def select_rows(self, selector: Array) -> RawRows:
        """Return the rows that `selector`, a mask or indices, selects."""
        rows = as_readonly_contiguous(self.rows[selector])
        return RawRows(
            self.schema,
            rows,
            self.has_missing and bool(np.isnan(rows).any()),
            self.target and self.target.select_rows(selector),
            None if self.groups is None else self.groups[selector],
            {derived: values[selector] for derived, values in self.target_encodings.items()},
        )

    def get_values(self, index: int) -> Array:
        """Return the values of the feature at `index`, of shape (n, n_bounds)."""
        return self.rows.reshape(len(self.rows), -1, self.schema.n_bounds)[:, index]

    def to_dataset(self, weights: Array | None = None) -> Dataset:
        """Return a dataset for splitting, in which equal missing values compare as equal."""
        rows = self.rows
        if self.has_missing:
            rows = as_readonly_contiguous(np.nan_to_num(rows, nan=np.finfo(rows.dtype).max))
        has_groups = self.groups is not None and self.groups.min() < self.groups.max()
        groups = self.groups if has_groups else None
        return Dataset(rows, self.schema.n_bounds, self.target, weights, groups)

    def transform(self, preprocessor: Preprocessor, n_jobs: int | None = 1) -> Array:
        """Return the transformed rows, with held-out values for the target encodings."""
        rows = preprocessor.transform_rows(self.rows, self.has_missing, n_jobs)
        held_out = {derived.encoding: values for derived, values in self.target_encodings.items()}
        if not held_out:
            return rows
        by_output = rows.reshape(len(rows), -1, self.schema.n_bounds).copy()
        for output, encoding in preprocessor.encodings.items():
            if encoding in held_out:
                is_known = ~np.isnan(held_out[encoding])
                transform = preprocessor.transforms.select_functions(np.array([output]))
                by_output[is_known, output] = transform.evaluate(
                    held_out[encoding][None, is_known]
                ).T
        return as_readonly_contiguous(by_output.reshape(rows.shape))

    def derive_features(self, cycle_encoding: int | None) -> list[DerivedFeature]:
        """Return the target encodings and, unless `cycle_encoding` is None, the calendar cycles."""
        derived = list(self.target_encodings)
        if cycle_encoding is None:
            return derived
        for index, seconds in self._dates.items():
            zone_name = self.schema.get_feature(index).time_zone
            derived += [
                DerivedFeature(index, encoding)
                for cycle in find_spanned_cycles(seconds[:, 0], zone_name)
                for encoding in cycle.make_encodings(cycle_encoding, zone_name)
            ]
        return derived

    @cached_property
    def _dates(self) -> dict[int, Array]:
        """The non-missing values of each date feature that has any."""
        dates = {}
        for index in self.schema.find_features(FeatureKind.DATE):
            values = self.get_values(index)
            if (is_present := ~np.isnan(values).any(axis=1)).any():
                dates[index] = values[is_present]
        return dates

    def fit_preprocessor(self, scaling: Scaling, *, encodes_dates: bool = True) -> Preprocessor:
        """Fit a preprocessor with `scaling`, and with indicators of categories and missingness.

        With `encodes_dates`, dates are clamped. If there is a target, they also get their cycles.
        """
        schema = self.schema
        transforms = scaling.fit(self._estimate_distribution(scaling))
        limit = MAGNITUDE_LIMITS[schema.dtype] if scaling.fit is fit_identity else SCALED_LIMIT
        preprocessor = replace(
            Preprocessor.from_elementwise(schema, transforms, schema.dtype, limit),
            scaling=scaling.name,
            is_normalized=scaling.is_normalized,
            had_missing=self.has_missing,
        )
        if self.is_complete_numeric:
            return preprocessor
        clamps = {
            index: Encoding(CLAMP, np.array([seconds.min(), seconds.max()], np.float64))
            for index, seconds in (self._dates.items() if encodes_dates else ())
        }
        is_used = ~np.isin(preprocessor.sources, schema.find_features(FeatureKind.EMPTY))
        preprocessor = replace(preprocessor, encodings=clamps).scale_outputs(is_used)
        is_numeric = ~np.isin(preprocessor.sources, schema.find_features(FeatureKind.CATEGORY))
        preprocessor = _add_indicators(
            preprocessor.select_outputs(is_numeric), self._indicators, scaling.indicator_scale
        )
        derived = self.derive_features(WAVE if encodes_dates and self.target else None)
        means, scales = np.array([(item.mean, item.scale) for item in derived]).reshape(-1, 2).T
        transforms = PiecewiseLinear.from_affine(means, scaling.indicator_scale / scales, 0 * means)
        return add_derived_features(preprocessor, derived, transforms)

    @cached_property
    def distribution(self) -> Distribution:
        """The distribution of each feature."""
        return Distribution.from_rows(
            self._subsample_rows(QUANTILE_SAMPLE_SIZE), self.schema.n_bounds, self.rows
        )

    def _estimate_distribution(self, scaling: Scaling) -> Distribution:
        if scaling.fit is not fit_identity and not scaling.is_normalized:
            return self.distribution
        # If missing values are common, a small subsample could contain nothing else.
        subsample = self._subsample_rows(
            QUANTILE_SAMPLE_SIZE
            if self.has_missing or scaling.is_normalized
            else _MEDIAN_SAMPLE_SIZE
        )
        if scaling.is_normalized:
            is_numeric = [
                j not in self.schema.non_numeric_features for j in range(self.schema.n_features)
            ]
            is_normalized = np.repeat(is_numeric, self.schema.n_bounds)
            norms = np.sqrt(np.nansum(np.square(subsample[:, is_normalized], dtype=float), axis=1))
            subsample = np.where(
                is_normalized, subsample * compute_reciprocals(norms)[:, None], subsample
            )
        return Distribution.from_rows(subsample, self.schema.n_bounds)

    def _subsample_rows(self, max_rows: int) -> Array:
        return self.rows[subsample_evenly(len(self.rows), max_rows)]

    @cached_property
    def _indicators(self) -> list[_Indicator]:
        schema, indicators = self.schema, []
        bounds = self.rows.reshape(len(self.rows), schema.n_features, schema.n_bounds)
        has_missing = np.asarray(np.isnan(bounds).any(axis=(0, 2)))
        has_missing[schema.find_features(FeatureKind.EMPTY)] = False
        for index in schema.find_features(FeatureKind.CATEGORY):
            feature = schema.get_feature(index)
            codes = np.nan_to_num(bounds[:, index, 0], nan=UNKNOWN_CODE)
            n_codes = feature.n_codes
            n_missing, *counts = np.bincount(
                (codes - UNKNOWN_CODE).astype(np.intp), minlength=n_codes + 1
            )
            has_missing[index] = n_missing > 0
            # Each frequent category gets one indicator, and the pooled categories share the last.
            for start in range(min(feature.n_frequent + 1, n_codes)):
                stop = start + 1 if start < feature.n_frequent else n_codes
                # A missing value is a separate category if training had any, and otherwise is
                # imputed with the mean.
                fill_fraction = 0 if n_missing else sum(counts[start:stop]) / len(codes)
                indicators.append(_Indicator(index, start, stop, fill_fraction))
        return indicators + [
            _Indicator(int(j), MISSING_INDICATOR, MISSING_INDICATOR, 1)
            for j in np.flatnonzero(has_missing)
        ]


class _Indicator(NamedTuple):
    """An indicator column: 1 for codes in [`start`, `stop`), and `fill_fraction` if missing."""

    source: int
    start: int
    stop: int
    fill_fraction: float


def _add_indicators(
    preprocessor: Preprocessor, indicators: list[_Indicator], scale: float
) -> Preprocessor:
    sources, starts, stops, fill_fractions = np.array(indicators).reshape(-1, 4).T
    zeros = np.zeros(len(indicators))
    step_functions = PiecewiseLinear(
        knots=np.column_stack([zeros, starts, stops]),
        values=np.column_stack([zeros, np.where(stops > starts, scale, 0), zeros]),
        slopes=np.zeros((len(indicators), 3)),
        fill_values=fill_fractions * scale,
    )
    return preprocessor.add_outputs(sources, starts, step_functions)


def add_derived_features(
    preprocessor: Preprocessor, derived: list[DerivedFeature], transforms: PiecewiseLinear
) -> Preprocessor:
    """Return `preprocessor` with an output for each of `derived`, and its transform."""
    return preprocessor.add_outputs(
        np.array([feature.source for feature in derived]),
        np.full(len(derived), DERIVED),
        transforms,
        {index: feature.encoding for index, feature in enumerate(derived)},
    )


def fit_standardizer(
    preprocessor: Preprocessor, dataset: Dataset, *, is_isotropic: bool
) -> Preprocessor:
    """Fit the affine stage that follows `preprocessor` in gradient descent, and gives float32.

    Numeric features get unit variance, and indicator columns the scale
    `_STANDARDIZED_INDICATOR_SCALE`. If the metric `is_isotropic`, all features are divided by the
    largest standard deviation instead.
    """
    subsample = dataset.X[subsample_evenly(dataset.n_rows, QUANTILE_SAMPLE_SIZE)]
    distribution = Distribution.from_rows(subsample, dataset.n_bounds, dataset.X)
    origins, factors = (
        array[:, 0]
        for array in fit_standard(distribution).invert(np.zeros((dataset.n_features, 1)))
    )
    if is_isotropic:
        factors = np.full_like(
            factors, factors.min(where=factors > 0, initial=np.inf) if factors.any() else 1
        )
    else:
        factors = np.where(
            preprocessor.is_indicator,
            (factors > 0) * _STANDARDIZED_INDICATOR_SCALE / preprocessor.get_indicator_scales(),
            factors,
        )
    magnitudes = np.abs(np.array(distribution.inlier_bounds) - origins) * factors
    limit = float(np.clip(2 * magnitudes.max(), 1, SCALED_LIMIT))
    schema = Schema(dataset.n_features, dataset.n_bounds, dataset.X.dtype)
    transforms = PiecewiseLinear.from_affine(origins, factors, np.zeros(dataset.n_features))
    return Preprocessor.from_elementwise(schema, transforms, np.dtype(np.float32), limit)
