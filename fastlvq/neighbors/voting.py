"""Count the votes of neighbours."""

import numpy as np

from fastlvq.kernels.probabilities.votes import tally_votes
from fastlvq.kernels.runtime.arrays import as_kernel_weights, as_readonly_contiguous
from fastlvq.kernels.runtime.jit import Array

# A rough estimate of the cost of one vote, in cost units.
VOTE_COST = 400


def predict_by_vote(
    neighbors: Array,
    y: Array,
    n_classes: int,
    *,
    distances: Array | None = None,
    weights: Array | None = None,
    multiply_by_count: bool = False,
    fractions: Array | None = None,
    for_each_k: bool = False,
) -> Array:
    """Return the class that each row of `neighbors` votes for; see `tally_votes`.

    With `for_each_k`, the result is a matrix whose column j is the vote of the j + 1 nearest
    neighbours. `fractions`, if given, is zeros that receive each class's fraction of the votes.
    """
    winners = np.empty((len(neighbors), neighbors.shape[1] if for_each_k else 1), np.intp)
    empty = np.empty((0, 0))
    tally_votes(
        as_readonly_contiguous(neighbors, np.int32),
        as_readonly_contiguous(empty if distances is None else distances, np.float64),
        as_readonly_contiguous(y, np.intp),
        as_kernel_weights(weights),
        multiply_by_count and distances is not None,
        np.zeros((3, n_classes)),
        winners,
        empty if fractions is None else fractions,
    )
    return winners if for_each_k else winners[:, 0]
