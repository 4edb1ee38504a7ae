"""The stored rows of a k-NN model, and their votes."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fastlvq.kernels.runtime.jit import Array
from fastlvq.models.calibration import CALIBRATION_ROWS, Scores
from fastlvq.neighbors.index import Index
from fastlvq.neighbors.leave_group_out import search_outside_split_group
from fastlvq.neighbors.voting import predict_by_vote
from fastlvq.parallel.context import ExecutionContext
from fastlvq.parallel.row_ranges import ProgressCallback
from fastlvq.preprocessing.dataset import Dataset
from fastlvq.preprocessing.subsampling import subsample_by_weight


class Voting(NamedTuple):
    """The number of voting neighbours and their weighting; see `tally_votes`."""

    k: int
    by_distance: bool
    multiply_by_count: bool = False


@dataclass(frozen=True, eq=False)
class Voters:
    """The rows that vote. The distance of a class is 1 minus its fraction of the vote."""

    dataset: Dataset
    is_cosine: bool

    @cached_property
    def index(self) -> Index:
        """The search index of the rows."""
        return Index(self.dataset.X)

    def predict_by_vote(
        self, voting: Voting, distances: Array, ids: Array, **options: Any
    ) -> Array:
        """Apply `fastlvq.neighbors.voting.predict_by_vote` to the neighbours `ids`."""
        if self.is_cosine and voting.by_distance:
            # Cosine distance is proportional to `distances`, but the kernel takes a square root.
            distances = np.square(distances, dtype=np.float64)
        return predict_by_vote(
            ids,
            self.dataset.y,
            self.dataset.n_classes,
            distances=distances if voting.by_distance else None,
            weights=self.dataset.weights,
            multiply_by_count=voting.multiply_by_count,
            **options,
        )

    def score_votes(self, voting: Voting, distances: Array, ids: Array) -> Scores:
        """Return the scores of queries. Their novelty is the nearest of the squared `distances`."""
        fractions = np.zeros((len(ids), self.dataset.n_classes))
        predictions = self.predict_by_vote(voting, distances, ids, fractions=fractions)
        return Scores(np.subtract(1, fractions, out=fractions), predictions, distances[:, 0])

    def iterate_held_out_neighbors(
        self,
        rows: Array,
        k: int,
        context: ExecutionContext,
        progress_callback: ProgressCallback | None = None,
    ) -> Iterator[tuple[Array, Array, Array]]:
        """Find the `k` neighbours of the stored rows at the indices `rows`.

        The duplicates and the group of each row are excluded. Each item holds the row indices,
        squared distances and neighbours of a batch, as from `search_outside_group`.
        """
        return search_outside_split_group(
            self.index, self.dataset, rows, k, context.n_jobs, progress_callback
        )

    def score_held_out_rows(
        self, voting: Voting, context: ExecutionContext
    ) -> tuple[Scores, Array]:
        """Return the leave-one-out scores and the classes of rows that are sampled by weight."""
        dataset = self.dataset
        sample = subsample_by_weight(dataset.get_row_weights(), CALIBRATION_ROWS)
        n_draws = np.bincount(sample, minlength=dataset.n_rows)
        no_rows = np.empty(0, np.intp)
        scores, y = [Scores(np.empty((0, dataset.n_classes)), no_rows, np.empty(0))], [no_rows]
        for batch in self.iterate_held_out_neighbors(np.flatnonzero(n_draws), voting.k, context):
            rows, distances, ids = (array.repeat(n_draws[batch[0]], axis=0) for array in batch)
            scores.append(self.score_votes(voting, distances, ids))
            y.append(dataset.y[rows])
        return Scores.concatenate(scores), np.concatenate(y)
