"""Methods that initialize prototypes from the data. Each is an `InitializationMethod`."""

from collections import deque
from collections.abc import Callable
from itertools import islice

import numpy as np

from fastlvq.cluster.kmeans import (
    RowsByClass,
    iterate_lloyd,
    scale_tolerance,
    seed_kmeans_plus_plus,
)
from fastlvq.cluster.voronoi_votes import VoronoiVotes, assign_majority_labels
from fastlvq.kernels.runtime.jit import Array
from fastlvq.neighbors.index import Index
from fastlvq.neighbors.voting import predict_by_vote
from fastlvq.parallel.context import ExecutionContext
from fastlvq.preprocessing.dataset import Dataset

# Takes a dataset and the prototype count of each class; returns vectors and class indices.
type InitializationMethod = Callable[[Dataset, Array, ExecutionContext], tuple[Array, Array]]

# The k of `sample_knn_verified_rows`, as in the `lvqinit` of R and the `eveninit` of LVQ_PAK.
_VERIFICATION_NEIGHBORS = 5
# An initialization can be approximate: a few iterations, on a sample of the rows.
_KMEANS_ITERATIONS, _KMEANS_TOLERANCE = 8, 1e-3
# A class is subsampled to `_ROWS_PER_CENTRE` * (its centre count + `_SAMPLE_MARGIN_CENTRES`) rows.
_ROWS_PER_CENTRE, _SAMPLE_MARGIN_CENTRES = 200, 10
_MAX_RELOCATION_ROUNDS = 3


def sample_random_rows(
    dataset: Dataset, counts: Array, context: ExecutionContext
) -> tuple[Array, Array]:
    """Return random rows of each class, oversampling in order to avoid duplicates."""

    def choose_rows(rows: Array, count: int) -> Array:
        candidates = _sample_rows(dataset, rows, 4 * count + 16, context.rng)
        return _move_duplicates_last(dataset.X, candidates)[:count]

    return _select_rows_per_class(dataset, counts, choose_rows)


def sample_knn_verified_rows(
    dataset: Dataset, counts: Array, context: ExecutionContext
) -> tuple[Array, Array]:
    """Return random rows that k-NN classifies correctly, and others if there are too few."""
    index, k = Index(dataset.X), min(_VERIFICATION_NEIGHBORS, dataset.n_rows - 1)

    def choose_rows(rows: Array, count: int) -> Array:
        candidates = _sample_rows(dataset, rows, len(rows), context.rng)
        is_correct, n_tested = np.zeros(len(rows), bool), 0
        while k and is_correct.sum() < count and n_tested < len(rows):
            tested = candidates[n_tested : 2 * n_tested + count + 8]
            neighbors = index.search_excluding_self(tested, k, context.n_jobs)
            predictions = predict_by_vote(
                neighbors, dataset.y, dataset.n_classes, weights=dataset.weights
            )
            is_correct[n_tested : n_tested + len(tested)] = predictions == dataset.y[tested]
            n_tested += len(tested)
        ranked = (
            _move_duplicates_last(dataset.X, candidates[is_correct]),
            candidates[~is_correct][:count],
        )
        return np.concatenate(ranked)[:count]

    return _select_rows_per_class(dataset, counts, choose_rows)


def sample_kmeans_seeds(
    dataset: Dataset, counts: Array, context: ExecutionContext
) -> tuple[Array, Array]:
    """Return the rows that k-means++ selects in each class."""
    seeds = seed_kmeans_plus_plus(dataset, dataset.get_stratum_indices(), counts, context)
    return dataset.X[seeds], _make_labels(counts)


def fit_class_centres(
    dataset: Dataset, counts: Array, context: ExecutionContext
) -> tuple[Array, Array]:
    """Return the centres of a short k-means run in each class."""
    centres = _fit_centres(dataset, dataset.get_stratum_indices(), counts, context)
    return centres, _make_labels(counts)


def fit_and_relocate_class_centres(
    dataset: Dataset, counts: Array, context: ExecutionContext
) -> tuple[Array, Array]:
    """Return the k-means centres of each class, relocating those that LVQ updates cannot move."""
    vectors, labels = fit_class_centres(dataset, counts, context)
    _relocate_stuck_prototypes(vectors, labels, dataset, context)
    return vectors, labels


def fit_unsupervised_centres(
    dataset: Dataset, counts: Array, context: ExecutionContext
) -> tuple[Array, Array]:
    """Return the centres of a short k-means run on all rows, labelled by majority."""
    vectors = _fit_centres(dataset, [np.arange(dataset.n_rows)], counts.sum(keepdims=True), context)
    return vectors, assign_majority_labels(vectors, dataset, context.n_jobs)


def _make_labels(counts: Array) -> Array:
    return np.repeat(np.arange(len(counts)), counts)


def _select_rows_per_class(
    dataset: Dataset, counts: Array, choose_rows: Callable[[Array, int], Array]
) -> tuple[Array, Array]:
    rows_and_counts = zip(dataset.get_stratum_indices(), counts, strict=True)
    selected = [choose_rows(rows, count) for rows, count in rows_and_counts if count]
    return dataset.X[np.concatenate(selected)], _make_labels(counts)


def _sample_rows(dataset: Dataset, rows: Array, count: int, rng: np.random.Generator) -> Array:
    """Sample up to `count` of `rows` without replacement, in proportion to their weights."""
    if dataset.weights is None:
        return rng.choice(rows, min(count, len(rows)), replace=False)
    # The largest keys are a weighted sample without replacement (Gumbel top-k sampling).
    keys = np.log(dataset.weights[rows]) + rng.gumbel(size=len(rows))
    return rows[np.argsort(keys)[::-1][:count]]


def _move_duplicates_last(X: Array, rows: Array) -> Array:
    """Return the indices `rows`, with those that duplicate an earlier row of `X` at the end."""
    row_bytes = X[rows].view(np.dtype((np.void, X.shape[1] * X.itemsize))).ravel()
    is_duplicate = np.ones(len(rows), bool)
    is_duplicate[np.unique(row_bytes, return_index=True)[1]] = False
    return rows[np.argsort(is_duplicate, kind="stable")]


def _fit_centres(
    dataset: Dataset, class_rows: list[Array], counts: Array, context: ExecutionContext
) -> Array:
    """Return the centres of a short k-means run on each index array of `class_rows`."""
    max_row_counts = _ROWS_PER_CENTRE * (counts + _SAMPLE_MARGIN_CENTRES)
    class_rows = [
        rows
        if len(rows) <= max_rows
        else np.sort(context.rng.choice(rows, max_rows, replace=False))
        for rows, max_rows in zip(class_rows, max_row_counts, strict=True)
    ]
    seeds = seed_kmeans_plus_plus(dataset, class_rows, counts, context)
    rows = RowsByClass(dataset, class_rows, counts, context.n_jobs)
    shift_tolerance = scale_tolerance(rows.X, _KMEANS_TOLERANCE)
    iterations = iterate_lloyd(
        rows.sum_residuals, dataset.X[seeds], counts, dataset.n_bounds, shift_tolerance
    )
    return deque(islice(iterations, _KMEANS_ITERATIONS), maxlen=1)[0]


def _relocate_stuck_prototypes(
    vectors: Array, labels: Array, dataset: Dataset, context: ExecutionContext
) -> None:
    """Relocate, in place, each prototype that equals a row whose majority class is another.

    A repulsive update is proportional to their difference, so it is zero. The prototype moves to a
    row of its class, in a Voronoi cell where that class is the majority.
    """
    dataset = dataset.subsample(_ROWS_PER_CENTRE * len(labels), context.rng)
    for _ in range(_MAX_RELOCATION_ROUNDS):
        index = Index(vectors)
        winners = index.find_winners_parallel(dataset.X, context.n_jobs)
        is_coincident = (vectors[winners] == dataset.X).all(axis=1)
        if not is_coincident.any():
            return
        votes = VoronoiVotes.from_winners(winners, dataset, len(labels))
        # Equal prototypes share the cell of the first. The others still affect the probabilities.
        cells = index.find_winners_parallel(vectors, context.n_jobs)
        row_counts = np.zeros((len(labels), dataset.n_classes), np.intp)
        np.add.at(row_counts, (winners[is_coincident], dataset.y[is_coincident]), 1)
        is_stuck = row_counts.sum(axis=1)[cells] > row_counts[cells, labels]
        is_stuck &= ~votes.is_majority(cells, labels)
        if not is_stuck.any():
            return
        is_in_majority = votes.is_majority(winners, dataset.y)
        for label in np.unique(labels[is_stuck]):
            is_relocated = is_stuck & (labels == label)
            rows = np.flatnonzero(is_in_majority & (dataset.y == label))
            if len(rows):
                vectors[is_relocated] = dataset.X[context.rng.choice(rows, is_relocated.sum())]
