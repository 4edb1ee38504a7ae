"""Fit k-nearest-neighbour models, and select their number of neighbours."""

from dataclasses import replace
from functools import partial

import numpy as np

from fastlvq.kernels.runtime.jit import Array
from fastlvq.model_selection.splits import check_groups
from fastlvq.model_selection.training_data import TrainingData
from fastlvq.models.calibration import CALIBRATION_ROWS
from fastlvq.models.neighbor_means import NeighborMeansModel
from fastlvq.models.neighbors import NeighborsModel, SymbolicNeighborsModel
from fastlvq.models.regressor import ConformalScores
from fastlvq.models.voters import Voting
from fastlvq.neighbors.duplicates import compute_row_digests
from fastlvq.neighbors.leave_group_out import search_outside_split_group
from fastlvq.neighbors.voting import VOTE_COST
from fastlvq.parallel.context import ExecutionContext
from fastlvq.parallel.row_ranges import sum_row_ranges
from fastlvq.preprocessing.preprocessor import check_nonzero_rows
from fastlvq.preprocessing.row_metadata import has_weight
from fastlvq.preprocessing.subsampling import subsample_by_weight


def fit_neighbors_model(data: TrainingData, *, is_cosine: bool = False) -> NeighborsModel:
    """Return a model that stores a copy of the rows of `data`."""
    dataset = data.dataset
    if dataset.groups is not None:
        check_groups(dataset.groups, dataset.target)
    zero_weight_indices = np.flatnonzero([] if data.weights is None else ~has_weight(data.weights))
    if is_cosine:
        row_indices = np.delete(np.arange(len(data.rows)), zero_weight_indices)
        check_nonzero_rows(data.preprocessor, dataset.X, row_indices)
    return NeighborsModel(
        data.preprocessor,
        dataset.classes,
        dataset.X.copy(),
        dataset.y,
        dataset.weights,
        zero_weight_indices,
        zero_weight_rows=data.rows[zero_weight_indices],
        groups=dataset.groups,
        is_cosine=is_cosine,
        support=data.support,
        costs=data.costs,
    )


def select_neighbor_count(
    model: SymbolicNeighborsModel, k_limit: int, context: ExecutionContext
) -> SymbolicNeighborsModel:
    """Return `model` with the smallest k, up to `k_limit`, that minimizes the held-out error.

    One neighbour search serves all values of k.
    """
    n_rows, max_k = len(model.y), min(k_limit, len(model.y) - 1)
    voting = Voting(max_k, by_distance=True, multiply_by_count=True)
    voters = model.voters
    y, weights = voters.dataset.y, voters.dataset.get_row_weights()

    def count_errors(
        row_indices: Array, distances: Array, neighbor_indices: Array, row_range: slice
    ) -> Array:
        predictions = voters.predict_by_vote(
            voting, distances[row_range], neighbor_indices[row_range], for_each_k=True
        )
        return np.einsum(
            "i,ik->k",
            weights[row_indices[row_range]],
            predictions != y[row_indices[row_range], None],
        )

    error_weights = np.zeros(max_k)
    with context.track_progress(n_rows, "row") as progress_callback:
        for batch in voters.iterate_held_out_neighbors(
            np.arange(n_rows), max_k, context, progress_callback
        ):
            count_batch_errors = partial(count_errors, *batch)
            batch_errors = sum_row_ranges(
                count_batch_errors, len(batch[0]), VOTE_COST * max_k, context.n_jobs
            )
            # If a batch has fewer than `max_k` neighbours, a larger k has the same error.
            error_weights += np.pad(batch_errors, (0, max_k - len(batch_errors)), "edge")
    errors = error_weights / weights.sum()
    return replace(model, k=1 + int(errors.round(12).argmin()), errors_by_k=errors)


def fit_neighbor_means(
    data: TrainingData, k: int, by_distance: bool, context: ExecutionContext
) -> NeighborMeansModel:
    """Return a regressor that stores the rows of `data`, calibrated by leaving out each group."""
    target = data.dataset.continuous_target
    # Equal rows are ordered by a hash of their target, so that any leading few are a fair sample.
    digests = compute_row_digests(target.outputs)
    order = np.lexsort((digests, compute_row_digests(data.dataset.X)))
    dataset = data.dataset.select_rows(order, context.n_jobs)
    row_indices = order if data.weights is None else np.flatnonzero(has_weight(data.weights))[order]
    outputs, weights = dataset.continuous_target.outputs, dataset.get_row_weights()
    model = NeighborMeansModel(
        data.preprocessor, target.schema, ConformalScores.from_estimates(target.schema, []),
        dataset.X, outputs, dataset.weights, row_indices, k, by_distance, 0.0, support=data.support,
    )  # fmt: skip
    if dataset.n_rows < 2:
        return replace(model, min_error_scale=1.0)
    n_draws = np.bincount(subsample_by_weight(weights, CALIBRATION_ROWS), minlength=len(weights))
    sample = np.flatnonzero(n_draws)
    with context.track_progress(len(sample), "row") as progress_callback:
        batches = [
            (model.average_neighbors(distances, ids), outputs[rows], n_draws[rows].astype(float))
            for rows, distances, ids in search_outside_split_group(
                model.index, dataset, sample, k, context.n_jobs, progress_callback
            )
        ]
    # A few neighbours give a noisy deviation, so it counts as much as the mean deviation.
    deviations = np.concatenate([[], *(estimates.error_scales for estimates, _, _ in batches)])
    min_error_scale = float(deviations.sum() / max(len(deviations), 1)) or 1.0
    for estimates, _, _ in batches:
        estimates.error_scales[:] += min_error_scale
    scores = ConformalScores.from_estimates(target.schema, batches)
    return replace(model, scores=scores, min_error_scale=min_error_scale)
