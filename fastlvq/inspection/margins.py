"""The margin of a row: its distance to a rival prototype, minus that to the winner."""

import numpy as np

from fastlvq.kernels.runtime.jit import Array
from fastlvq.models.mixture import Mixture
from fastlvq.models.prototypes import Prototypes
from fastlvq.parallel.row_ranges import split_rows

type ExplainableCodebook = Prototypes | Mixture

_DISTANCE_COST = 1000  # far above the true cost, so that a row range holds few distances


def find_nearest_prototypes(
    codebook: ExplainableCodebook, X: Array, classes: Array, *, is_inside: bool = True
) -> Array:
    """Return each row's nearest prototype inside its class of `classes`, or outside; -1 if none.

    Ties go to the lowest index.
    """
    labels, nearest = codebook.labels, np.empty(len(X), np.intp)
    for rows in split_rows(len(X), _DISTANCE_COST * len(labels)):
        distances = np.empty((len(X[rows]), len(labels)), X.dtype)
        codebook.fill_distances(X[rows], distances)
        is_allowed = (labels == classes[rows, None]) == is_inside
        # A distance that has overflowed must still be lower than that of an excluded prototype.
        distances = np.where(is_allowed, np.fmin(distances, np.finfo(X.dtype).max), np.inf)
        nearest[rows] = np.where(is_allowed.any(axis=1), distances.argmin(axis=1), -1)
    return nearest


def decompose_margin_changes(codebook: ExplainableCodebook, X: Array, other: Array) -> Array:
    """Return each coordinate's term of the change in margin from the rows `other` to `X`.

    The two prototypes are those of `X`. The terms are integrated gradients: the margin is
    quadratic, so its gradient halfway between two rows gives the integral exactly.
    """
    predictions, midpoints = codebook.predict_indices(X), (X.astype(float) + other) / 2
    gradients = np.zeros(X.shape)
    for is_inside, sign in (True, -1), (False, 1):
        nearest = find_nearest_prototypes(codebook, X, predictions, is_inside=is_inside)
        for m in np.unique(nearest).tolist():
            rows = nearest == m
            gradients[rows] += sign * _compute_gradients(codebook, m, midpoints[rows])
    return gradients * (X.astype(float) - other)


def _compute_gradients(codebook: ExplainableCodebook, m: int, X: Array) -> Array:
    """Return the gradient of the distance to prototype `m` at each row of `X`."""
    if isinstance(codebook, Prototypes):
        weights = codebook.relevances[m] if codebook.relevances.size else np.ones(1)
        return 2 * (X - codebook.vectors[m]) * weights.repeat(X.shape[1] // len(weights))
    projection, prototypes, weights, local_maps, _ = codebook.metric
    n_copied = prototypes.shape[1] - len(projection)
    differences = np.hstack([X[:, :n_copied], X @ projection.T]) - prototypes[m]
    local_map = local_maps[m].reshape(-1, prototypes.shape[1])
    inner = differences @ local_map.T @ local_map if local_map.size else differences * weights[m]
    gradients = inner[:, n_copied:] @ projection
    gradients[:, :n_copied] += inner[:, :n_copied]
    return 2 * gradients
