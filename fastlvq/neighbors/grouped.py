"""Find the nearest stored row of each group, such as the nearest prototype of each class."""

from functools import cached_property

import numpy as np

from fastlvq.kernels.runtime.jit import Array
from fastlvq.neighbors.index import Index

# Both constants are rough estimates that no benchmark covers; to tune them, time `predict_proba`
# with many prototypes per class.
# The mean ``group_size * itemsize`` above which a prefilter is faster than exact distances: 50
# vectors of float32, or 25 of float64.
_MIN_GROUP_BYTES = 200
# The minimum ``len(X) * row_cost`` per group that amortizes the call overhead of a prefilter.
_MIN_GROUP_COST = 2_000_000


class GroupedIndex:
    """The rows of `index`, each of which belongs to the group that `groups` gives for it."""

    def __init__(self, index: Index, groups: Array) -> None:
        self.index, self.groups = index, groups
        self._n_nonempty_groups = int(np.count_nonzero(np.bincount(groups)))

    @cached_property
    def _group_indexes(self) -> dict[int, tuple[Array, Index]]:
        """For each non-empty group, the indices of its rows and an `Index` of those rows."""
        members = {group: np.flatnonzero(self.groups == group) for group in np.unique(self.groups)}
        vectors, weights = self.index.rows, self.index.weights
        return {
            group: (ids, Index(vectors[ids], weights[ids], allows_search_structures=False))
            for group, ids in members.items()
        }

    def should_search_separately(self, X: Array) -> bool:
        """Return whether the groups and `X` are large enough to prefilter each group separately."""
        are_groups_large = (
            len(self.groups) * X.itemsize >= _MIN_GROUP_BYTES * self._n_nonempty_groups
        )
        return (
            are_groups_large
            and len(X) * self.index.row_cost >= _MIN_GROUP_COST * self._n_nonempty_groups
        )

    def compute_distances(self, X: Array, n_groups: int) -> tuple[Array, Array]:
        """Return the result of `Index.compute_group_distances`, prefiltering large groups."""
        if not self.should_search_separately(X):
            return self.index.compute_group_distances(X, self.groups, n_groups)
        distances = np.full((n_groups, len(X)), np.inf, X.dtype)
        winners = np.full((n_groups, len(X)), len(self.groups), np.int32)
        for group, (ids, index) in self._group_indexes.items():
            local_winners = index.find_winners(X)
            distances[group] = index.compute_paired_distances(X, local_winners)
            winners[group] = ids.take(local_winners)
        is_nearest = distances == distances.min(axis=0)
        return distances.T, np.where(is_nearest, winners, len(self.groups)).min(axis=0)
