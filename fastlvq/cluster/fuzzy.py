"""The iteration of fuzzy c-means."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from fastlvq.cluster.kmeans import move_centres, scale_tolerance
from fastlvq.kernels.online.relevance import SHRINKAGE, set_all_relevances
from fastlvq.kernels.runtime.arrays import as_readonly_contiguous
from fastlvq.kernels.runtime.jit import Array
from fastlvq.models.clusters import compute_fuzzy_sums, remove_shrinkage
from fastlvq.models.prototypes import Prototypes
from fastlvq.neighbors.index import Index
from fastlvq.parallel.row_ranges import sum_row_ranges
from fastlvq.preprocessing.dataset import Dataset

# The approximate costs for one pair of a row and a centre, in cost units.
_COORDINATE_COST = 6  # of each coordinate
_MEMBERSHIP_COST = 100  # of the membership
# The automatic fuzzifier is the first of these under which no centres merge. In more dimensions,
# centres merge at smaller fuzzifiers.
_CANDIDATE_FUZZIFIERS = [1 + 0.5**halvings for halvings in range(9)]
# The candidates are evaluated on the larger of these numbers of rows.
_SAMPLE_ROWS, _SAMPLE_ROWS_PER_CENTRE = 2000, 20
# Two centres have merged if their memberships differ by less than this fraction of their sum.
_MERGE_TOLERANCE = 0.1


@dataclass(frozen=True)
class FuzzyConfig:
    """The parameters of fuzzy c-means; see `FuzzyCMeans`. A `fuzzifier` of None is automatic."""

    fuzzifier: float | None
    adaptive: bool
    tol: float


def estimate_fuzzy_row_cost(centres: Prototypes) -> int:
    """Return the cost of one row in one iteration."""
    n_centres, n_coordinates = centres.vectors.shape
    return n_centres * (_COORDINATE_COST * n_coordinates + _MEMBERSHIP_COST)


def _update_relevances(centres: Prototypes, variances: Array) -> Array:
    """Return the distance weights, from the `variances` of each feature in each cluster.

    λ is computed from shrunk variances, so the objective decreases only if the distance has the
    same shrinkage. That is equivalent to adding `SHRINKAGE` times the mean λ to each λ.
    """
    relevances = np.array(remove_shrinkage(centres.relevances), order="C")
    set_all_relevances(relevances, np.ascontiguousarray(variances))
    return relevances + SHRINKAGE * relevances.mean(axis=1, keepdims=True)


def choose_fuzzifier(
    dataset: Dataset,
    initial_centres: Prototypes,
    config: FuzzyConfig,
    max_iter: int,
    n_jobs: int | None,
) -> float:
    """Return ``config.fuzzifier``, or if None, the largest candidate that merges no centres."""
    if config.fuzzifier is not None:
        return config.fuzzifier
    # Identical initial centres stay identical under any fuzzifier.
    initial_centres = initial_centres.select_prototypes(
        np.unique(initial_centres.vectors, axis=0, return_index=True)[1]
    )
    if len(initial_centres.labels) == 1:
        return _CANDIDATE_FUZZIFIERS[0]
    sample_size = max(_SAMPLE_ROWS, _SAMPLE_ROWS_PER_CENTRE * len(initial_centres.labels))
    sample = dataset.subsample_evenly(sample_size)
    for fuzzifier in _CANDIDATE_FUZZIFIERS[:-1]:
        iterations = iterate_fuzzy_cmeans(sample, initial_centres, fuzzifier, config.tol, n_jobs)
        centres, _ = deque(islice(iterations, max_iter), maxlen=1).pop()
        if not _has_merged_centres(centres, sample, fuzzifier, n_jobs):
            return fuzzifier
    return _CANDIDATE_FUZZIFIERS[-1]


def _has_merged_centres(
    centres: Prototypes, dataset: Dataset, fuzzifier: float, n_jobs: int | None
) -> bool:
    """Return whether any centre has nearly the same memberships as its nearest other centre."""
    memberships = np.empty((dataset.n_rows, len(centres.labels)), dataset.X.dtype)
    compute_fuzzy_sums(centres, dataset.X, None, fuzzifier, memberships)
    nearest = Index(centres.vectors).search(as_readonly_contiguous(centres.vectors), 2, n_jobs)[1]
    centre_memberships = memberships[:, nearest[:, 0]]
    neighbor_memberships = memberships[:, nearest[:, 1]]
    weights = dataset.get_row_weights()
    # Unlike a matrix product, `einsum` wakes no threads of the BLAS.
    excess_differences = np.einsum(
        "i,im->m",
        weights,
        np.abs(centre_memberships - neighbor_memberships)
        - _MERGE_TOLERANCE * (centre_memberships + neighbor_memberships),
    )
    return bool((excess_differences < 0).any())


def iterate_fuzzy_cmeans(
    dataset: Dataset, initial_centres: Prototypes, fuzzifier: float, tol: float, n_jobs: int | None
) -> Iterator[tuple[Prototypes, float]]:
    """Yield the centres after each iteration, and the objective before it, until convergence."""
    X, weights, n_bounds = dataset.X, dataset.weights, dataset.n_bounds
    shift_tolerance, no_memberships = scale_tolerance(X, tol), np.empty((0, 0), X.dtype)
    centres = replace(initial_centres, relevances=initial_centres.relevances * (1 + SHRINKAGE))
    while True:

        def sum_row_range(row_range: slice, centres: Prototypes = centres) -> Array:
            range_weights = None if weights is None else weights[row_range]
            return compute_fuzzy_sums(
                centres, X[row_range], range_weights, fuzzifier, no_memberships
            )

        row_cost = estimate_fuzzy_row_cost(centres)
        sums, squares = sum_row_ranges(sum_row_range, len(X), row_cost, n_jobs)
        previous_vectors = centres.vectors
        centres = replace(centres, vectors=move_centres(previous_vectors, sums, n_bounds))
        shifts = np.subtract(centres.vectors, previous_vectors, dtype=np.float64)
        if centres.relevances.size:
            centred_squares = np.maximum(squares[:, :-1] - sums[:, :-1] * shifts, 0)
            variances = centred_squares.reshape(len(previous_vectors), -1, n_bounds).sum(axis=2)
            centres = replace(centres, relevances=_update_relevances(centres, variances))
        objective = float(squares[0, -1])
        yield centres, objective
        if np.square(shifts).sum() <= shift_tolerance:
            return
