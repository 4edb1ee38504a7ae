"""Fit the preprocessors of the transformers, and of models of symbolic tables."""

from dataclasses import dataclass, field, replace

import numpy as np

from fastlvq.kernels.runtime.jit import Array
from fastlvq.model_selection.scaling import PreprocessorFitter
from fastlvq.models.scalers import VALUE_COST, EncoderModel, ScalerModel
from fastlvq.parallel.row_ranges import sum_row_ranges
from fastlvq.preprocessing.fitting import RawRows
from fastlvq.preprocessing.piecewise import PiecewiseLinear, compute_reciprocals
from fastlvq.preprocessing.preprocessor import MISSING_INDICATOR, NUMBER, Preprocessor
from fastlvq.preprocessing.scaling import Distribution, Scaling
from fastlvq.preprocessing.schema import FeatureKind
from fastlvq.preprocessing.table import MAGNITUDE_LIMITS, Table
from fastlvq.symbolic.encoding import (
    SymbolicFeature,
    get_source_columns,
    get_unit_ranges,
    make_encoded_schema,
)

_FLOAT64 = np.dtype(np.float64)
_MAX_MAGNITUDE = MAGNITUDE_LIMITS[_FLOAT64]


def fit_scaler(table: Table, *, use_standard_deviation: bool) -> ScalerModel:
    """Fit the range, or the mean and standard deviation, of each feature, including outliers."""
    raw = RawRows(table.schema, *table.read_rows())
    schema = raw.schema
    # Only the extrema are needed, which come from all rows, so the subsample is a single row.
    distribution = Distribution.from_rows(raw.rows[:1], schema.n_bounds, raw.rows)
    offsets, scales = distribution.minima, _compute_ranges(distribution.minima, distribution.maxima)
    transforms = _make_minmax_transforms(distribution.minima, distribution.maxima)
    if use_standard_deviation:
        # Moments of values scaled to [0, 1] neither overflow nor underflow.
        means, deviations = _compute_moments(raw, transforms)
        offsets, scales = offsets + means * scales, deviations * scales
        scales = np.where(scales > 0, scales, 1)
        transforms = PiecewiseLinear.from_affine(
            offsets, compute_reciprocals(scales), transforms.fill_values
        )
    kinds = [schema.get_feature(j).kind for j in range(schema.n_features)]
    if FeatureKind.CATEGORY not in kinds:
        return ScalerModel(
            Preprocessor.from_elementwise(schema, transforms, _FLOAT64, _MAX_MAGNITUDE),
            offsets,
            scales,
        )
    is_categorical = np.array([kind is FeatureKind.CATEGORY for kind in kinds])
    preprocessor = _drop_missing_indicators(
        raw.fit_preprocessor(
            Scaling(None, lambda _: transforms, indicator_scale=1.0), encodes_dates=False
        )
    )
    return ScalerModel(
        preprocessor, np.where(is_categorical, 0, offsets), np.where(is_categorical, 1, scales)
    )


def fit_encoder(features: list[SymbolicFeature]) -> EncoderModel:
    """Fit the scaling that gives each of the symbolic `features` equal weight."""
    minima, maxima = get_unit_ranges(features)
    transforms = _make_minmax_transforms(minima, maxima)
    preprocessor = Preprocessor.from_elementwise(
        make_encoded_schema(features), transforms, _FLOAT64, _MAX_MAGNITUDE
    )
    return EncoderModel(preprocessor, minima, _compute_ranges(minima, maxima), features)


@dataclass(frozen=True)
class SymbolicPreprocessorFitter(PreprocessorFitter):
    """A fitter for the encoded table of symbolic `features`.

    With `keeps_numeric_units`, it scales as `fit_encoder` does.
    """

    features: list[SymbolicFeature] = field(kw_only=True)

    def fit(self, raw: RawRows, n_jobs: int | None) -> Preprocessor:
        """Fit a preprocessor to `raw`, with at most one missing indicator per symbolic feature."""
        empty_features = raw.schema.non_numeric_features
        raw = replace(
            raw, schema=make_encoded_schema(self.features).replace_features(empty_features)
        )
        if self.keeps_numeric_units:
            preprocessor = replace(
                raw.fit_preprocessor(
                    Scaling(None, self._make_transforms, indicator_scale=1.0), encodes_dates=False
                ),
                limit=_MAX_MAGNITUDE,
            )
        else:
            preprocessor = super().fit(raw, n_jobs)
        is_first_column = np.diff(get_source_columns(self.features), prepend=-1) > 0
        return preprocessor.select_outputs(
            (preprocessor.roles != MISSING_INDICATOR) | is_first_column[preprocessor.sources],
        )

    def _make_transforms(self, distribution: Distribution) -> PiecewiseLinear:
        transforms = _make_minmax_transforms(*get_unit_ranges(self.features))
        return transforms._replace(
            fill_values=transforms.evaluate(distribution.medians[:, None])[:, 0]
        )


def _compute_ranges(minima: Array, maxima: Array) -> Array:
    return np.where(maxima > minima, maxima - minima, 1)


def _make_minmax_transforms(minima: Array, maxima: Array) -> PiecewiseLinear:
    """Return linear transforms from `minima` to 0 and `maxima` to 1, which preserve NaN."""
    slopes = compute_reciprocals(_compute_ranges(minima, maxima))
    # A range times its reciprocal can round below 1, so a second piece starts at the maximum.
    return PiecewiseLinear(
        knots=np.column_stack([minima, np.where(maxima > minima, maxima, np.inf)]),
        values=np.tile([0.0, 1.0], (len(minima), 1)),
        slopes=np.column_stack([slopes, slopes]),
        fill_values=np.full(len(minima), np.nan),
    )


def _compute_moments(raw: RawRows, transforms: PiecewiseLinear) -> tuple[Array, Array]:
    """Return the mean and standard deviation of each transformed feature, ignoring NaN."""
    schema = raw.schema
    preprocessor = Preprocessor.from_elementwise(schema, transforms, _FLOAT64, _MAX_MAGNITUDE)

    def compute_moment(centres: Array, power: int) -> Array:
        def sum_terms(row_range: slice) -> Array:
            transformed = preprocessor.transform_rows(raw.rows[row_range], raw.has_missing)
            terms = (transformed - centres.repeat(schema.n_bounds)) ** power
            is_present = terms == terms  # False for NaN
            return np.array([terms.sum(axis=0, where=is_present), is_present.sum(axis=0)])

        by_bound = sum_row_ranges(sum_terms, len(raw.rows), VALUE_COST * schema.n_coordinates, None)
        totals, counts = by_bound.reshape(2, schema.n_features, -1).sum(axis=2)
        return totals / np.maximum(counts, 1)

    means = compute_moment(np.zeros(schema.n_features), 1)
    return means, np.sqrt(compute_moment(means, 2))


def _drop_missing_indicators(preprocessor: Preprocessor) -> Preprocessor:
    """Adapt `preprocessor` for a transformer, in which an unknown category sets no indicator.

    A feature with no frequent category, such as an identifier, keeps one indicator, for infrequent
    categories.
    """
    is_indicator = preprocessor.roles == MISSING_INDICATOR
    is_only_output = is_indicator & (np.bincount(preprocessor.sources)[preprocessor.sources] == 1)
    fill_values = np.where(
        preprocessor.roles == NUMBER, preprocessor.transforms.fill_values, is_only_output
    )
    # Role 0 marks the indicator of the pooled infrequent categories, whose first code is 0.
    roles = np.where(is_only_output, 0, preprocessor.roles)
    transforms = preprocessor.transforms._replace(fill_values=fill_values)
    preprocessor = replace(preprocessor, roles=roles, transforms=transforms)
    return preprocessor.select_outputs(is_only_output | ~is_indicator)
