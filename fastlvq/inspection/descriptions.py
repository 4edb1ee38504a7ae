"""Describe the rows that each prototype wins: their typical values, and the most typical rows."""

import numpy as np

from fastlvq.kernels.runtime.jit import Array
from fastlvq.preprocessing.schema import UNKNOWN_CODE, Schema


def compute_medians(values: Array, winners: Array, n_prototypes: int) -> Array:
    """Return each prototype's median of each column of `values`; NaN if most are missing."""
    sizes = np.bincount(winners, minlength=n_prototypes)
    medians = np.full((n_prototypes, values.shape[1]), np.nan)
    order, stops = np.argsort(winners, kind="stable"), np.cumsum(sizes)
    for prototype in np.flatnonzero(sizes):
        size, stop = sizes[prototype], stops[prototype]
        ordered = np.sort(values[order[stop - size : stop]].T)  # missing values come last
        n_present = np.count_nonzero(ordered == ordered, axis=1)[:, None]
        middle = np.take_along_axis(ordered, np.hstack([n_present - 1, n_present]) // 2, axis=1)
        medians[prototype] = np.where(2 * n_present[:, 0] >= size, middle.mean(1, float), np.nan)
    return medians


def describe_rows(
    schema: Schema, raw: Array, winners: Array, n_prototypes: int
) -> tuple[Array, Array]:
    """Return a typical raw row for each prototype, and the fraction of rows with each mode.

    A number is the median. A category is the mode, where all without a name count as one. A value
    is NaN if it is missing in most rows.
    """
    values = raw.reshape(len(raw), schema.n_features, -1)
    values = np.where(np.isnan(values).any(axis=2, keepdims=True), np.nan, values)
    typical = compute_medians(values.reshape(raw.shape), winners, n_prototypes)
    by_feature = typical.reshape(n_prototypes, schema.n_features, -1)
    sizes = np.bincount(winners, minlength=n_prototypes).clip(1)
    fractions = np.full((n_prototypes, schema.n_features), np.nan)
    for index, feature in schema.non_numeric_features.items():
        if not feature.has_codes:
            continue
        codes, n_named = values[:, index, 0], len(feature.categories)
        is_present, is_described = codes == codes, ~np.isnan(by_feature[:, index, 0])
        codes = np.where(codes < 0, n_named, codes.clip(max=n_named))[is_present].astype(np.intp)
        cells = winners[is_present] * (n_named + 1) + codes
        counts = np.bincount(cells, minlength=n_prototypes * (n_named + 1)).reshape(
            n_prototypes, -1
        )
        modes = np.where(counts.argmax(axis=1) < n_named, counts.argmax(axis=1), UNKNOWN_CODE)
        by_feature[is_described, index] = modes[is_described, None]
        fractions[is_described, index] = (counts.max(axis=1) / sizes)[is_described]
    return typical, fractions


def find_exemplars(X: Array, winners: Array, n_prototypes: int, n_exemplars: int) -> Array:
    """Return the rows of `X` nearest to the median of each prototype's rows, padded with -1."""
    distances = np.square(X - compute_medians(X, winners, n_prototypes)[winners]).sum(axis=1)
    order = np.lexsort((distances, winners))
    ranks = np.arange(len(X)) - winners[order].searchsorted(winners[order])
    exemplars, is_kept = np.full((n_prototypes, n_exemplars), -1), ranks < n_exemplars
    exemplars[winners[order[is_kept]], ranks[is_kept]] = order[is_kept]
    return exemplars
