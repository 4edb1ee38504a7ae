"""Statistics of the training rows under a fitted model."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np

from fastlvq.kernels.runtime.arrays import as_readonly_contiguous
from fastlvq.kernels.runtime.jit import Array
from fastlvq.preprocessing.dataset import Dataset
from fastlvq.preprocessing.subsampling import subsample_evenly

# The target size, in rows times coordinates, of the subsample that a fit keeps for its summary.
_MAX_VALUES = 2_000_000
# The row limit that follows from `_MAX_VALUES` is clipped to this range.
_MIN_ROWS, _MAX_ROWS = 500, 50_000


def sample_summary_rows(dataset: Dataset, raw: Array, raw_indices: Array) -> Dataset:
    """Return a subsample of `dataset`, with its rows copied from `raw`.

    `raw_indices` holds the index in `raw` of each row of `dataset`. The rows are raw because
    training may change the preprocessor, and are copied because the caller may own `raw`.
    """
    max_rows = int(np.clip(_MAX_VALUES // raw.shape[1], _MIN_ROWS, _MAX_ROWS))
    indices = subsample_evenly(dataset.n_rows, max_rows)
    rows = as_readonly_contiguous(raw.take(raw_indices[indices], axis=0))
    weights = None if dataset.weights is None else dataset.weights[indices]
    return Dataset(
        rows, dataset.n_bounds, dataset.target and dataset.target.select_rows(indices), weights
    )


class TrainingSummary(NamedTuple):
    """Statistics of rows under a model with M prototypes, p features and D coordinates.

    Attributes
    ----------
    rows_won, purity : ndarray of shape (M,)
        The number of rows that each prototype is nearest to, and the fraction with its class.
    importances : ndarray of shape (p,)
    means, deviations : ndarray of shape (D,)
        The mean and the standard deviation of each coordinate of the transformed rows.
    typical_rows, mode_fractions : ndarray
        The result of `describe_rows`; empty if the rows are unknown.
    n_described : ndarray of shape (M or 0,)
        The number of sampled rows behind each of `typical_rows`.
    """

    rows_won: Array
    purity: Array
    importances: Array
    means: Array
    deviations: Array
    typical_rows: Array = np.empty((0, 0))
    mode_fractions: Array = np.empty((0, 0))
    n_described: Array = np.empty(0, np.intp)


class LazySummary:
    """A `TrainingSummary` that is computed on first access, which keeps ``fit`` fast.

    It references training rows. A pickle or a file stores only the summary, and so leaks no row.
    """

    def __init__(self, compute: Callable[[], TrainingSummary]) -> None:
        self._compute = compute

    @classmethod
    def from_summary(cls, stored_summary: TrainingSummary) -> Self:
        """Wrap a summary that is already computed."""
        return cls(partial(TrainingSummary, *stored_summary))

    @property
    def stored_summary(self) -> TrainingSummary:
        """The summary without the description of any single row, which would be that row."""
        summary = self.summary
        if not summary.typical_rows.size:
            return summary
        is_single = summary.n_described[:, None] == 1
        return summary._replace(
            typical_rows=np.where(is_single, np.nan, summary.typical_rows),
            mode_fractions=np.where(is_single, np.nan, summary.mode_fractions),
        )

    @cached_property
    def summary(self) -> TrainingSummary:
        """The computed summary."""
        summary = self._compute()
        self._compute = partial(TrainingSummary, *summary)  # releases the training rows
        return summary
