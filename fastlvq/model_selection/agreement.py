"""Compare preprocessors by how often the nearest neighbours of a row have its class."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from fastlvq.kernels.runtime.arrays import as_readonly_contiguous
from fastlvq.kernels.runtime.jit import Array
from fastlvq.neighbors.costs import estimate_scan_cost
from fastlvq.neighbors.index import Index
from fastlvq.neighbors.leave_group_out import find_split_groups
from fastlvq.parallel.row_ranges import choose_task_thread_count
from fastlvq.parallel.thread_pool import map_tasks
from fastlvq.preprocessing.dataset import group_indices_by_class
from fastlvq.preprocessing.fitting import RawRows
from fastlvq.preprocessing.subsampling import subsample_evenly

# The rows are split into this many folds, and each row is compared with its nearest row in every
# other fold. That approximates its five nearest neighbours at the cost of one brute-force scan.
_N_FOLDS = 6
# The cost of the score is quadratic in the sample size, so a sample of this factor times
# sqrt(n_rows) costs a fixed fraction of a fit. The table `scalings` of `asv_bench.compare` measures
# both.
_SAMPLE_SQRT_FACTOR, _MIN_SAMPLE_ROWS, _MAX_SAMPLE_ROWS = 6, 600, 2000
# A class with fewer rows in the sample counts less than the others, since its score is noisy.
_FULL_WEIGHT_ROWS = 10
# The scores of neighbouring rows are correlated, so their standard error is underestimated.
_PREDICTIVE_STANDARD_ERRORS = 4
_EXACT_SCAN_COST = 4  # relative to a prefiltered scan


@dataclass(frozen=True, eq=False)
class AgreementSample:
    """Sampled `raw` rows, their fold indices, and `weights` that make each class count equally."""

    raw: RawRows
    folds: Array
    weights: Array
    n_threads: int

    @classmethod
    def from_rows(cls, raw: RawRows, n_jobs: int | None) -> Self:
        """Sample about equally many rows of each class of `raw`, as far as the classes allow."""
        assert raw.target is not None
        size = np.clip(
            _SAMPLE_SQRT_FACTOR * math.sqrt(len(raw.rows)), _MIN_SAMPLE_ROWS, _MAX_SAMPLE_ROWS
        )
        by_class = group_indices_by_class(raw.target.strata, raw.target.n_strata)
        selected = []
        for rank, rows in enumerate(sorted(by_class, key=len)):
            quota = max(int(size / (len(by_class) - rank)), 2)
            selected.append(rows[subsample_evenly(len(rows), quota)])
            size -= len(selected[-1])
        sample = raw.select_rows(np.concatenate(selected))
        class_sizes = np.array(list(map(len, selected)))
        weights = (1 / class_sizes.clip(_FULL_WEIGHT_ROWS)).repeat(class_sizes)
        # The rows are sorted by class, so a cycle over their split groups stratifies the folds.
        split_groups = find_split_groups(sample.to_dataset())
        ranks = np.arange(len(weights))
        if split_groups is not None:
            _, firsts, inverse = np.unique(split_groups, return_index=True, return_inverse=True)
            ranks = firsts.argsort().argsort()[inverse]
        cost = _EXACT_SCAN_COST * len(ranks) * estimate_scan_cost(*sample.rows.shape)
        n_threads = choose_task_thread_count(cost, n_jobs)
        return cls(sample, ranks % _N_FOLDS, weights / weights.sum(), n_threads)

    def score_candidates(self, candidates: list[Array]) -> list[Array]:
        """Return the agreement of each row, for each of the `candidates` of transformed rows."""
        return map_tasks(self._compute_agreement, candidates, self.n_threads)

    def _compute_agreement(self, X: Array) -> Array:
        assert self.raw.target is not None
        y, n_agreeing, X = self.raw.target.strata, np.zeros(len(X)), as_readonly_contiguous(X)
        n_folds = self.folds.max() + 1
        for fold in range(n_folds):
            is_in_fold = self.folds == fold
            index = Index(X[is_in_fold])
            _, nearest = index.compute_group_distances(X, np.zeros(len(index.rows), np.intp), 1)
            n_agreeing += (y[is_in_fold][nearest] == y) & ~is_in_fold
        return n_agreeing / max(n_folds - 1, 1)

    def is_predictive(self, X: Array) -> bool:
        """Return whether the agreement in `X` is clearly above that of random neighbours."""
        assert self.raw.target is not None
        y = self.raw.target.strata
        gain, standard_error = self.compute_gain(
            self._compute_agreement(X), np.bincount(y)[y] / len(y)
        )
        return gain > _PREDICTIVE_STANDARD_ERRORS * standard_error

    def compute_gain(self, scores: Array, baseline: Array) -> tuple[float, float]:
        """Return the mean gain of `scores` over `baseline`, and its standard error."""
        gain = float(self.weights @ (scores - baseline))
        return gain, math.hypot(*(self.weights * (scores - baseline - gain)).tolist())
