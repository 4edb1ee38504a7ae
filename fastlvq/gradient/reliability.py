"""Initial feature scales for SoftLVQ, from each feature's association with the class.

A feature without association adds only noise, above all if it has many categories. It starts small,
so that it gains weight only if training finds a use for it, such as an interaction.
"""

import numpy as np

from fastlvq.kernels.runtime.jit import Array
from fastlvq.preprocessing.dataset import Dataset
from fastlvq.preprocessing.preprocessor import Preprocessor
from fastlvq.preprocessing.subsampling import subsample_evenly

_MAX_VALUES = 1_000_000  # the rows times features of the sample
_MIN_ROWS = 1000  # the minimum row count of that sample, which takes precedence
_BIN_QUANTILES = 0.1, 0.3, 0.5, 0.7, 0.9
# Reliability is the fraction of a feature's chi-squared statistic above a threshold. That lies this
# many standard deviations above its mean without association, so that such features start equal.
_THRESHOLD_DEVIATIONS = 2
_MIN_RELIABILITY = 0.3
_FULL_FLOOR_CATEGORIES = 3  # with more categories, that floor is divided among them


def compute_reliability_scales(preprocessor: Preprocessor, dataset: Dataset) -> Array:
    """Return a factor in (0, 1] for each transformed feature; categories of a feature share one."""
    n_rows = max(_MAX_VALUES // dataset.n_features, _MIN_ROWS)
    rows = subsample_evenly(dataset.n_rows, n_rows)
    y, weights, n_classes = dataset.y[rows], dataset.get_row_weights()[rows], dataset.n_classes
    values = dataset.X[rows].reshape(len(y), -1, dataset.n_bounds).sum(axis=2)
    # A value equal to an edge has its own bin, which separates the two values of an indicator.
    bins, n_bins = np.zeros(values.shape, np.int8), 2 * len(_BIN_QUANTILES) + 1
    for edges in np.sort(values, axis=0)[(np.array(_BIN_QUANTILES) * len(y)).astype(np.intp)]:
        bins += values > edges
        bins += values >= edges
    cells = (np.arange(dataset.n_features) * n_bins + bins) * n_classes + y[:, None]
    counts = np.bincount(
        cells.ravel(),
        (weights / weights.mean()).repeat(dataset.n_features),
        dataset.n_features * n_bins * n_classes,
    ).reshape(-1, n_bins, n_classes)
    bin_sizes, class_sizes = counts.sum(axis=2), counts[0].sum(axis=0)
    expected = bin_sizes[..., None] * class_sizes / len(y)
    statistics = (np.square(counts - expected) / np.where(expected > 0, expected, 1)).sum(
        axis=(1, 2)
    )
    degrees = (np.count_nonzero(bin_sizes, axis=1) - 1) * (np.count_nonzero(class_sizes) - 1)

    outputs = np.arange(dataset.n_features)
    groups = np.where(preprocessor.roles >= 0, len(outputs) + preprocessor.sources, outputs)
    statistics, degrees = (np.bincount(groups, terms)[groups] for terms in (statistics, degrees))
    thresholds = degrees + _THRESHOLD_DEVIATIONS * np.sqrt(2 * degrees)
    reliabilities = 1 - thresholds / statistics.clip(np.finfo(np.float32).eps)
    floors = _MIN_RELIABILITY / (np.bincount(groups)[groups] / _FULL_FLOOR_CATEGORIES).clip(1)
    # A constant feature has no statistic. If no other is associated, all keep their scale.
    largest = reliabilities.max(where=degrees > 0, initial=_MIN_RELIABILITY)
    return np.sqrt((np.maximum(reliabilities, floors) / largest).clip(max=1))
