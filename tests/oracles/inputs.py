"""Reference implementations of the preprocessor."""

import math

import numpy as np


def transform_row(preprocessor, row):
    """Transform one raw `row`, of shape (p, n_bounds), by the fields of a `Preprocessor`."""
    schema, row = preprocessor.schema, np.array(row, float)
    for j, bounds in enumerate(row):
        feature = schema.get_feature(j)
        is_unknown = feature.has_codes and not 0 <= bounds[0] < max(len(feature.categories), 1)
        if is_unknown or np.isnan(bounds).any():
            row[j] = np.nan
    numeric = [j for j in range(len(row)) if j not in schema.non_numeric_features]
    if preprocessor.is_normalized:
        row[numeric] /= math.sqrt(np.nansum(row[numeric] ** 2)) or 1
    transformed = []
    for output, (source, knots, values, slopes, fill_value) in enumerate(
        zip(preprocessor.sources, *preprocessor.transforms, strict=True)
    ):
        clamp = preprocessor.encodings.get(output)  # without a target, dates have no other encoding
        for x in row[source] if clamp is None else row[source].clip(*clamp.table):
            piece = max([0, *np.flatnonzero(knots <= x)])
            value = values[piece] + slopes[piece] * (x - knots[piece])
            transformed.append(
                fill_value
                if np.isnan(x)
                else np.clip(value, -preprocessor.limit, preprocessor.limit)
            )
    return transformed


def scale_features(X, scaling):
    """Scale points or intervals that have no outliers, missing values or ties."""
    values = X.reshape(len(X), X.shape[1], -1)
    if scaling == "unit":
        values = values / np.sqrt((values**2).sum(axis=(1, 2), keepdims=True))
    elif scaling == "standard":
        values = values - values.mean(axis=(0, 2), keepdims=True)
        values = values / values.std(axis=(0, 2), keepdims=True)
    elif scaling == "minmax":
        values = values - values.min(axis=(0, 2), keepdims=True)
        values = values / values.max(axis=(0, 2), keepdims=True)
    elif scaling == "rank":
        features = values.transpose(1, 0, 2)
        ranks = [np.searchsorted(np.sort(x, axis=None), x) / (x.size - 1) for x in features]
        values = np.stack(ranks, axis=1)
    elif scaling == "blend":
        return scale_features(
            scale_features(X, "standard") + scale_features(scale_features(X, "rank"), "standard"),
            "standard",
        )
    return values.reshape(X.shape)
