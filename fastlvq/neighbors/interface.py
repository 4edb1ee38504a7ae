"""The interface of search methods: each returns candidates, and a lower bound for the rest."""

from abc import ABC, abstractmethod
from typing import NamedTuple, Self

import numpy as np

from fastlvq.kernels.runtime.arrays import as_readonly_contiguous
from fastlvq.kernels.runtime.jit import Array


class Queries(NamedTuple):
    """A subset of the rows of a query matrix.

    Attributes
    ----------
    X : ndarray of shape (n, coordinates)
    indices : ndarray of shape (m,)
        The rows of `X` to search for.
    leaves : ndarray of shape (m,) or (0,)
        The leaf that contains each query, if the search uses a k-d tree.
    is_consecutive : bool
        Whether `indices` is a range, so that its rows need no copy.
    """

    X: Array
    indices: Array
    leaves: Array = np.empty(0, np.int32)
    is_consecutive: bool = False

    def select(self, positions: Array | slice) -> Self:
        """Return the queries at the given `positions` of `indices`."""
        leaves = self.leaves[positions] if len(self.leaves) else self.leaves
        is_consecutive = self.is_consecutive and isinstance(positions, slice)
        return type(self)(self.X, self.indices[positions], leaves, is_consecutive)

    @property
    def selector(self) -> Array | slice:
        """The `indices`, as a slice if they are consecutive, since that is faster to index with."""
        if self.is_consecutive:
            start = self.indices.item(0)
            return slice(start, start + len(self.indices))
        return self.indices

    def get_rows(self) -> Array:
        """Return ``X[indices]``."""
        if self.is_consecutive:
            return self.X[self.selector]
        return as_readonly_contiguous(self.X.take(self.indices, axis=0))


class Candidates(NamedTuple):
    """The stored rows that may be among the k nearest of each of m queries.

    Attributes
    ----------
    ids : ndarray of shape (m, at least k)
    distances : ndarray of shape (m, k) or None
        The exact distances, if the method's kernel has ranked the k nearest itself.
    lower_bounds : ndarray of shape (m,) or None
        A lower bound on the exact distance to every other row; None if all are ruled out.
    """

    ids: Array
    distances: Array | None = None
    lower_bounds: Array | None = None


class SearchMethod(ABC):
    """A neighbour search algorithm. `Index` reranks its candidates with the exact distance."""

    @abstractmethod
    def find_candidates(self, queries: Queries, k: int) -> Candidates | None:
        """Search on the caller's thread. Return None to pass all `queries` to the next method."""

    def record_unresolved(self, unresolved_count: int, query_count: int) -> None:  # noqa: B027
        """Record how many queries of a batch the lower bounds did not resolve."""
