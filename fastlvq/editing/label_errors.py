"""Score how strongly each row's neighbours disagree with its label."""

import numpy as np

from fastlvq.kernels.runtime.jit import Array
from fastlvq.neighbors.index import Index
from fastlvq.neighbors.voting import VOTE_COST, predict_by_vote
from fastlvq.parallel.context import ExecutionContext
from fastlvq.parallel.row_ranges import map_row_ranges
from fastlvq.preprocessing.dataset import Dataset

# The extra weight of the votes for the strongest other class, because a row whose votes are spread
# over many classes is often just ambiguous. The benchmark table `label_errors` shows its effect.
_TOP_COMPETING_CLASS_WEIGHT = 0.25
_MIN_RELABEL_SCORE = 0.5
# The number of vote fractions that a thread holds at a time. It bounds memory with many classes.
_MAX_BUFFERED_FRACTIONS = 2**20


def score_label_errors(dataset: Dataset, k: int, context: ExecutionContext) -> tuple[Array, Array]:
    """Return a score in [0, 1] for each row, and the class that its `k` neighbours suggest."""
    with context.track_progress(dataset.n_rows, "row") as progress_callback:
        _, neighbors = Index(dataset.X).search_all_rows(
            k, context.n_jobs, progress_callback, return_distances=False
        )
    scores, winners = np.empty(dataset.n_rows), np.empty(dataset.n_rows, np.intp)
    agreements = np.empty(dataset.n_rows)
    # The r-th neighbour votes as if it lay at distance r + 1. True distances would give one very
    # near row, which may itself be mislabelled, the whole vote.
    squared_distances = np.square(np.arange(2.0, k + 2))

    def score_row_range(row_range: slice) -> None:
        batch_size = _MAX_BUFFERED_FRACTIONS // dataset.n_classes + 1
        for start in range(row_range.start, row_range.stop, batch_size):
            rows = slice(start, min(start + batch_size, row_range.stop))
            voters, fractions = neighbors[rows], np.zeros((rows.stop - start, dataset.n_classes))
            distances = np.broadcast_to(squared_distances, voters.shape)
            winners[rows] = predict_by_vote(
                voters, dataset.y, dataset.n_classes, distances=distances, fractions=fractions
            )
            label_cells = np.arange(len(fractions)), dataset.y[rows]
            agreements[rows], fractions[label_cells] = fractions[label_cells], 0
            disagreement = (
                1 - agreements[rows] + _TOP_COMPETING_CLASS_WEIGHT * fractions.max(axis=1)
            )
            scores[rows] = disagreement / (1 + _TOP_COMPETING_CLASS_WEIGHT)

    map_row_ranges(score_row_range, dataset.n_rows, VOTE_COST * k, context.n_jobs)
    # As in confident learning, a score is relative to its class. Disagreement is weak evidence in a
    # class with under half the agreement of the best, because it is rare or overlaps others.
    class_agreements = np.bincount(dataset.y, agreements) / dataset.get_stratum_sizes()
    scores *= np.minimum(2 * class_agreements / (class_agreements.max() or 1), 1)[dataset.y]
    return scores, np.where(scores > _MIN_RELABEL_SCORE, winners, dataset.y)
