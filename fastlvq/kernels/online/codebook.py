"""The mutable state of online training."""

from typing import Any, NamedTuple

from fastlvq.kernels.runtime.jit import Array

# The nearest prototype and its distance, then the second prototype and its distance.
type Winners = tuple[int, Any, int, Any]


class MutableCodebook(NamedTuple):
    """M prototypes of p features, tiled for a sweep, or as matrices for a snapshot.

    Attributes
    ----------
    vectors : ndarray of shape (n_tiles, p * n_bounds, lanes) or (M, p * n_bounds)
        The prototypes. Padding lanes hold infinity, so they never win.
    weights : ndarray of shape (n_tiles, p or 0, lanes) or (M, p or 0)
        Their relevances λ; no columns if the distance is unweighted.
    label_tiles : ndarray of shape (n_tiles, 1, lanes)
        `labels` as floats, for the search within a class.
    labels : ndarray of shape (M,)
        The class index of each prototype.
    net_updates : ndarray of shape (M,)
        Attractions minus repulsions, clipped at 0. It determines the learning rate of OLVQ1
        (equation 5.9 of the thesis).
    variances : ndarray of shape (M, p or 0)
        The variance of each feature around each prototype (Δ of equation 5.7); no columns if the
        relevances are not learnt.
    log_gamma : ndarray of shape (M,)
        The logarithm of the product of each prototype's relevances.
    n_bounds : int
        1 for points, 2 for intervals.
    """

    vectors: Array
    weights: Array
    label_tiles: Array
    labels: Array
    net_updates: Array
    variances: Array
    log_gamma: Array
    n_bounds: int
