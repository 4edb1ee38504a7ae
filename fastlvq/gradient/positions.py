"""Keep prototypes near the data, and a linear map within the span of the rows."""

import numpy as np

from fastlvq.cluster.kmeans import move_centres, sum_residuals
from fastlvq.kernels.gradient.metric import Metric
from fastlvq.kernels.runtime.arrays import as_readonly_contiguous
from fastlvq.kernels.runtime.jit import Array
from fastlvq.neighbors.index import Index
from fastlvq.parallel.thread_pool import check_cancellation
from fastlvq.preprocessing.dataset import Dataset

# A prototype stays at the mean of its Voronoi cell along the directions of the linear map whose
# squared singular value is below this fraction of the largest.
_RELATIVE_DAMPING = 1e-3
_POSITION_ITERATIONS = 20
_RANK_TOLERANCE = 1e-5  # relative to the norm of the rows, which are float32
_BLOCK_ROWS = 128


def compute_cell_means(dataset: Dataset, winners: Array, n_prototypes: int) -> Array:
    """Return the mean of the rows that each prototype wins, or 0 if it wins none."""
    origins = np.zeros((n_prototypes, dataset.X.shape[1]), dataset.X.dtype)
    return move_centres(origins, sum_residuals(dataset.X, origins, winners, dataset.weights), 1)


def find_row_span(X: Array) -> Array | None:
    """Return orthonormal rows that span the centred `X`; None if it has more rows than columns.

    Block Gram-Schmidt keeps each call short, so that Ctrl-C is served.
    """
    if len(X) > X.shape[1]:
        return None
    centred = X - X.mean(axis=0)
    tolerance, rank = _RANK_TOLERANCE * np.linalg.norm(centred), 0
    axes = np.empty_like(centred)
    for start in range(0, len(X), _BLOCK_ROWS):
        check_cancellation()
        block = centred[start : start + _BLOCK_ROWS]
        for _ in range(2):  # the second pass removes the rounding errors of the first
            block = block - block @ axes[:rank].T @ axes[:rank]
        _, singular_values, vectors = np.linalg.svd(block, full_matrices=False)
        vectors = vectors[singular_values > tolerance]
        axes[rank : rank + len(vectors)], rank = vectors, rank + len(vectors)
    return axes[:rank]


def restrict_to_row_span(metric: Metric, X: Array, axes: Array | None) -> Metric:
    """Return `metric` with its projection zeroed outside `axes`, the `find_row_span` of `X`.

    `metric` must have only a shared map. The distances of the rows of `X` are unchanged.
    """
    if axes is None:
        return metric
    mean, projection = X.mean(axis=0), metric.projection @ axes.T @ axes
    prototypes = metric.prototypes + (projection - metric.projection) @ mean
    return metric._replace(projection=projection, prototypes=prototypes)


def find_positions(metric: Metric, dataset: Dataset, bounding_box: Array) -> Array:
    """Return each prototype as a transformed row before the projection, within `bounding_box`.

    `metric` must have only a shared map. Many positions have nearly the same projection; the result
    is the one nearest to the mean of the rows that the prototype wins.
    """
    scales = np.sqrt(metric.weights[0])
    projection = scales[:, None] * metric.projection
    projected_prototypes = scales * metric.prototypes
    winners = Index(as_readonly_contiguous(projected_prototypes)).find_winners_parallel(
        as_readonly_contiguous(dataset.X @ projection.T), 1
    )
    positions = compute_cell_means(dataset, winners, len(projected_prototypes)).astype(np.float64)
    left_vectors, singular_values, right_vectors = np.linalg.svd(
        projection.astype(np.float64), full_matrices=False
    )
    damping = max(_RELATIVE_DAMPING * singular_values[0] ** 2, np.finfo(float).tiny)
    damped_pseudoinverse = (
        left_vectors * (singular_values / (singular_values**2 + damping))
    ) @ right_vectors
    for _ in range(_POSITION_ITERATIONS):
        positions = (
            positions + (projected_prototypes - positions @ projection.T) @ damped_pseudoinverse
        ).clip(*bounding_box)
    return positions
