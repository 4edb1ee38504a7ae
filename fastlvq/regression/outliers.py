"""Find the rows whose target is a gross outlier, which would dominate a squared error."""

import numpy as np

from fastlvq.kernels.runtime.jit import Array
from fastlvq.neighbors.index import Index
from fastlvq.preprocessing.dataset import Dataset
from fastlvq.preprocessing.subsampling import subsample_evenly

_MAX_FRACTION = 0.1  # of the rows, at each end
_N_NEIGHBORS, _MAX_TESTED_ROWS = 5, 500
_STANDARD_ERRORS = 4  # by which outliers must be each other's neighbours to count as signal


def _find_upper_limit(values: Array) -> float:
    """Return the first of the ascending `values` that precedes a gap wider than the bulk below."""
    n_outer = int(_MAX_FRACTION * len(values))
    ranges = values[-n_outer - 1 : -1] - values[n_outer]
    # The bulk lacks its lowest tenth, so 1.5 times its range is about the range of all inliers.
    is_gap = (np.diff(values[-n_outer - 1 :]) > 1.5 * ranges) & (ranges[:1] > 0)
    return values[-n_outer - 1 + is_gap.argmax()] if is_gap.any() else np.inf


def find_target_outliers(dataset: Dataset, n_jobs: int | None) -> Array:
    """Return the mask of the rows with an output beyond a wide gap, unless their rows predict it.

    A heavy tail has no such gap, so its mean stays unbiased.
    """
    is_outlier = np.zeros(dataset.n_rows, bool)
    for column in dataset.continuous_target.outputs.T:
        values = np.sort(column)
        is_outlier |= (column > _find_upper_limit(values)) | (
            -column > _find_upper_limit(-values[::-1])
        )
    if (count := int(is_outlier.sum())) < 2:
        return is_outlier
    rows = np.flatnonzero(is_outlier)[subsample_evenly(count, _MAX_TESTED_ROWS)]
    neighbors = Index(dataset.X).search_excluding_self(rows, _N_NEIGHBORS, n_jobs)
    expected = neighbors.size * (count - 1) / (dataset.n_rows - 1)
    # Neighbours are often mutual, which doubles the variance of their count.
    is_signal = is_outlier[neighbors].sum() > expected + _STANDARD_ERRORS * np.sqrt(
        2 * expected + 1
    )
    return is_outlier & ~is_signal
