"""LVQ1 in batch form."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastlvq.cluster.kmeans import move_centres, sum_residuals
from fastlvq.cluster.nearest import NearestPrototypeTrainer, ShardReducer
from fastlvq.cluster.voronoi_votes import VoronoiVotes
from fastlvq.kernels.runtime.jit import Array
from fastlvq.model_selection.trainer import EpochIterator
from fastlvq.models.prototypes import Prototypes
from fastlvq.parallel.context import ExecutionContext
from fastlvq.parallel.row_ranges import sum_row_ranges
from fastlvq.preprocessing.dataset import Dataset

# Signed weights that cancel leave a rounding error far below this fraction of the cell's weight.
_CANCELLATION_TOLERANCE = 1e-9


class _CellStatistics(NamedTuple):
    """The class votes and the residual sums of each prototype's Voronoi cell.

    `sums` is the result of `sum_residuals`, with negative weights for the rows of other classes.
    """

    votes: VoronoiVotes
    sums: Array

    @classmethod
    def from_dataset(
        cls, state: Prototypes, labels: Array, n_jobs: int | None, dataset: Dataset
    ) -> _CellStatistics:
        winners = np.empty(dataset.n_rows, np.intp)

        def sum_row_range(row_range: slice) -> Array:
            rows = dataset.slice_rows(row_range)
            winners[row_range] = range_winners = state.find_winners(rows.X)
            signs = np.where(labels.take(range_winners) == rows.y, 1.0, -1.0)
            weights = signs if rows.weights is None else signs * rows.weights
            return sum_residuals(rows.X, state.vectors, range_winners, weights)

        sums = sum_row_ranges(sum_row_range, dataset.n_rows, state.row_cost, n_jobs)
        # Counting all votes at once is faster than merging those of the row ranges.
        return cls(VoronoiVotes.from_winners(winners, dataset, len(labels)), sums)

    def __add__(self, other: Any) -> _CellStatistics:
        return _CellStatistics(self.votes + other.votes, self.sums + other.sums)


@dataclass(frozen=True, eq=False)
class BatchLVQ1Trainer(NearestPrototypeTrainer):
    """Trains by batch LVQ1.

    With `reduce_shards`, a run with ``budget_fraction=1`` uses all rows of a Dask table.
    """

    max_iter: int
    reduce_shards: ShardReducer | None = None

    def iterate_epochs(
        self,
        state: Prototypes,
        dataset: Dataset,
        context: ExecutionContext,
        budget_fraction: float = 1,
    ) -> EpochIterator:
        """Yield the state of lowest training error, initially and after each iteration.

        The run ends when an iteration changes nothing. With ``budget_fraction < 1``, it takes
        fewer iterations, and uses only the rows of `dataset`.
        """
        max_iter = math.ceil(budget_fraction * self.max_iter)

        def compute_statistics(state: Prototypes, labels: Array) -> _CellStatistics:
            if self.reduce_shards and budget_fraction == 1:
                return self.reduce_shards(partial(_CellStatistics.from_dataset, state, labels, 1))
            return _CellStatistics.from_dataset(state, labels, context.n_jobs, dataset)

        has_converged, best, best_error = False, state, math.inf
        with context.track_progress(max_iter, "it") as progress_callback:
            for iteration in range(max_iter + 1):
                votes, sums = compute_statistics(state, state.labels)
                correct_weights = votes.get_weights(np.arange(len(state.labels)), state.labels)
                if (error := (votes.sum_by_prototype() - correct_weights).sum()) < best_error:
                    best, best_error = state, error
                yield best.with_step_count(state.step_count)
                if has_converged or iteration == max_iter:
                    return
                labels = votes.relabel(state.labels)
                has_same_labels = np.array_equal(labels, state.labels)
                if not has_same_labels:  # the signs in `sums` depend on the labels
                    _, sums = compute_statistics(state, labels)
                sums[sums[:, -1] < _CANCELLATION_TOLERANCE * votes.sum_by_prototype()] = 0
                vectors = move_centres(state.vectors, sums, dataset.n_bounds)
                has_converged = has_same_labels and np.array_equal(vectors, state.vectors)
                state = replace(
                    state,
                    vectors=vectors,
                    labels=labels,
                    step_count=state.step_count + dataset.n_rows,
                )
                progress_callback(1)
