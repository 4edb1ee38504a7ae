"""Convert transformed rows, such as prototypes, back to raw rows."""

import numpy as np

from fastlvq.kernels.preprocessing.encodings import CLAMP, LOOKUP, WAVE
from fastlvq.kernels.runtime.jit import Array
from fastlvq.preprocessing.encodings import shift_to_phase
from fastlvq.preprocessing.preprocessor import MISSING_INDICATOR, NUMBER, Preprocessor
from fastlvq.preprocessing.schema import UNKNOWN_CODE, FeatureKind


def invert_rows(
    preprocessor: Preprocessor, transformed: Array, *, restores_missing: bool = False
) -> Array:
    """Return the raw rows for `transformed` rows, choosing the most likely known category.

    With `restores_missing`, a value is NaN if its missing indicator is more than half set, or if
    its feature was empty.
    """
    schema, n_rows = preprocessor.schema, len(transformed)
    if preprocessor.is_identity and transformed.dtype == schema.dtype:
        return transformed
    values = _to_feature_major(preprocessor, transformed)
    inputs = preprocessor.transforms.invert(values)[0]
    raw: Array = np.zeros((schema.n_features, values.shape[1]))
    is_numeric = preprocessor.roles == NUMBER
    raw[preprocessor.sources[is_numeric]] = inputs[is_numeric]
    for index, feature in schema.non_numeric_features.items():
        if feature.kind is FeatureKind.EMPTY and restores_missing:
            raw[index] = np.nan
        elif feature.kind is FeatureKind.ORDERED:
            raw[index] = np.rint(raw[index]).clip(0, max(feature.n_codes - 1, 0))
        elif feature.kind is FeatureKind.DATE:
            raw[index] = _adjust_dates(preprocessor, index, raw[index], inputs)
        elif feature.kind is FeatureKind.CATEGORY:
            raw[index] = _find_codes(preprocessor, index, values, inputs).repeat(schema.n_bounds)
    for output in np.flatnonzero(restores_missing & (preprocessor.roles == MISSING_INDICATOR)):
        unset, scale = (
            preprocessor.transforms.values[output, 0],
            preprocessor.get_indicator_scales(),
        )
        raw[preprocessor.sources[output], values[output] - unset > scale[output] / 2] = np.nan
    raw = raw.reshape(schema.n_features, n_rows, -1).transpose(1, 0, 2)
    # An interval whose lower bound is above its upper bound is replaced by its midpoint.
    is_inverted = raw[..., 0] > raw[..., -1]
    raw[is_inverted] = raw[is_inverted].mean(axis=1, keepdims=True)
    max_value = np.finfo(schema.dtype).max
    return raw.clip(-max_value, max_value).astype(schema.dtype, order="C").reshape(n_rows, -1)


def _adjust_dates(preprocessor: Preprocessor, index: int, seconds: Array, inputs: Array) -> Array:
    """Clamp the dates that the trend gives, and shift them to the phase of each cycle."""
    for output in preprocessor.find_encoded_outputs(index, CLAMP):
        seconds = seconds.clip(*preprocessor.encodings[output].table)
    waves = preprocessor.find_encoded_outputs(index, WAVE)
    bounds = seconds.reshape(-1, preprocessor.schema.n_bounds)
    for sine, cosine in zip(waves[::2], waves[1::2], strict=True):
        angles = np.arctan2(inputs[sine], inputs[cosine])[:: bounds.shape[1]]
        shifted = shift_to_phase(bounds[:, 0], preprocessor.encodings[sine], angles)
        bounds = bounds + (shifted - bounds[:, 0])[:, None]
    return bounds.ravel()


def _find_codes(preprocessor: Preprocessor, index: int, values: Array, inputs: Array) -> Array:
    """Return the code of the largest indicator. The target encoding decides among pooled codes."""
    n_bounds, roles = preprocessor.schema.n_bounds, preprocessor.roles
    codes = np.full(values.shape[1] // n_bounds, UNKNOWN_CODE)
    indicators = np.flatnonzero((preprocessor.sources == index) & (roles >= 0))
    if len(indicators):
        scores = values[indicators] - preprocessor.transforms.values[indicators, :1]
        scores = scores / preprocessor.get_indicator_scales()[indicators, None]
        scores = scores.reshape(len(indicators), -1, n_bounds).mean(axis=2)
        codes[:] = roles[indicators][scores.argmax(axis=0)]
    if lookups := preprocessor.find_encoded_outputs(index, LOOKUP):
        start = preprocessor.schema.get_feature(index).n_frequent if len(indicators) else 0
        tables = np.array([preprocessor.encodings[output].table[start:] for output in lookups])
        for row in (
            np.flatnonzero((codes == start) | (codes == UNKNOWN_CODE)) if tables.size else ()
        ):
            differences = tables - inputs[lookups, row * n_bounds, None]
            codes[row] = start + np.square(differences).sum(axis=0).argmin()
    return codes


def compute_slopes(preprocessor: Preprocessor, transformed: Array) -> Array:
    """Return the slope of each coordinate at `transformed` rows, per raw unit or category."""
    slopes = preprocessor.transforms.invert(_to_feature_major(preprocessor, transformed))[1]
    slopes = np.where(
        preprocessor.is_indicator[:, None], preprocessor.get_indicator_scales()[:, None], slopes
    )
    for output, encoding in preprocessor.encodings.items():
        if encoding.kind == WAVE:
            slopes[output] *= 2 * np.pi / encoding.table[0]
    by_row = slopes.reshape(len(slopes), len(transformed), -1).transpose(1, 0, 2)
    return by_row.reshape(transformed.shape)


def _to_feature_major(preprocessor: Preprocessor, transformed: Array) -> Array:
    """Return `transformed` rows as a matrix with one row per transformed feature."""
    n_outputs = len(preprocessor.sources)
    by_feature = transformed.reshape(len(transformed), n_outputs, -1).transpose(1, 0, 2)
    return by_feature.reshape(n_outputs, -1).astype(np.float64)
