"""Cross-fitted target encoding (Micci-Barreca, 2001): a category becomes its mean target."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from fastlvq.kernels.preprocessing.encodings import LOOKUP
from fastlvq.kernels.runtime.jit import Array
from fastlvq.model_selection.splits import assign_folds
from fastlvq.preprocessing.dataset import Dataset
from fastlvq.preprocessing.encodings import DerivedFeature, Encoding
from fastlvq.preprocessing.fitting import RawRows
from fastlvq.preprocessing.messages import warn_user
from fastlvq.preprocessing.schema import FeatureKind, Schema

_N_FOLDS = 10
# A category's mean is shrunk to the global mean by this many pseudo-rows, chosen by held-out error.
_SMOOTHING_CANDIDATES = 4.0 ** np.arange(-1, 5)


def encode_targets(raw: RawRows, weights: Array | None) -> RawRows:
    """Return `raw` with the target encodings of its features that have many categories."""
    schema, features = raw.schema, {}
    for index in schema.find_features(FeatureKind.CATEGORY):
        feature, codes = schema.get_feature(index), raw.get_values(index)[:, 0]
        hashed_codes = codes[codes >= len(feature.categories)]
        if len(hashed_codes) > len(feature.hashes):  # a hashed category recurs
            features[index] = replace(feature, n_frequent=len(feature.categories))
    if raw.target is None:
        _warn_if_unused(schema, features)
    if raw.target is None or not features:
        return raw
    dataset, encodings = raw.to_dataset(weights), dict[DerivedFeature, Array]()
    folds = assign_folds(dataset, _N_FOLDS, np.random.default_rng(0))
    for index, feature in features.items():
        codes = raw.get_values(index)[:, 0]
        encodings |= _encode_feature(index, codes, feature.n_codes, dataset, folds)
    return replace(raw, schema=schema.replace_features(features), target_encodings=encodings)


def _warn_if_unused(schema: Schema, indices: Iterable[int]) -> None:
    for index in indices:
        if not (feature := schema.get_feature(index)).n_frequent:
            warn_user(
                f"Column {schema.get_display_names()[index]!r} has {feature.n_codes:,} categories, "
                "none of them frequent, so it has no effect without labels. Merge or drop them."
            )


def _encode_feature(
    source: int, codes: Array, n_codes: int, dataset: Dataset, folds: Array
) -> dict[DerivedFeature, Array]:
    """Return the encodings of the feature `source`, each with its held-out value in each row.

    A row's held-out value comes from the other `folds` of `dataset`, so it does not reveal the
    row's own target. It is NaN if the row's code is missing or unknown. There are no encodings
    unless the held-out values predict the target better than its mean, by one standard error.
    """
    is_known = codes >= 0
    codes, weights = codes[is_known].astype(np.intp), dataset.get_row_weights()[is_known]
    weights = weights / weights.mean()
    _, cells = np.unique(folds[is_known] * n_codes + codes, return_inverse=True)

    def sum_by_code(terms: Array) -> tuple[Array, Array]:
        """Return the sum of `terms` for each code, and for each row's code in the other folds."""
        totals = np.bincount(codes, terms, n_codes)
        return totals, totals[codes] - np.bincount(cells, terms)[cells]

    assert dataset.target is not None
    labels, targets = dataset.target.select_rows(is_known).get_encoded_columns()
    means = np.average(targets, axis=1, weights=weights)
    residuals = targets - means[:, None]
    sums, held_out_sums = map(np.array, zip(*map(sum_by_code, residuals * weights), strict=True))
    counts, held_out_counts = sum_by_code(weights)

    def compute_gains(smoothing: float) -> Array:
        estimates = held_out_sums / (held_out_counts + smoothing)
        return weights * (estimates * (2 * residuals - estimates)).sum(axis=0)

    smoothing = max(_SMOOTHING_CANDIDATES, key=lambda value: compute_gains(value).sum())
    gains = compute_gains(smoothing)
    if gains.mean() <= max(gains.std() / np.sqrt(len(gains)), np.finfo(float).eps):
        return {}
    tables = means[:, None] + sums / (counts + smoothing)
    held_out = np.full((len(labels), len(is_known)), np.nan)
    held_out[:, is_known] = means[:, None] + held_out_sums / (held_out_counts + smoothing)
    # The scale is that of the target, so a feature that tells little gets little weight.
    scale = float(np.sqrt(np.average(np.square(residuals).sum(axis=0), weights=weights)))
    return {
        DerivedFeature(source, Encoding(LOOKUP, table, label), float(mean), scale): values
        for label, table, mean, values in zip(labels, tables, means, held_out, strict=True)
    }
