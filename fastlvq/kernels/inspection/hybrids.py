"""Rows that take some features from a row to explain, and the others from a reference row."""

from typing import NamedTuple

from fastlvq.kernels.runtime.jit import Array, kernel

# The columns of `Design.hybrids`.
REFERENCE, ORDER, SIZE = range(3)


class Design(NamedTuple):
    """The hybrids of any one row.

    Attributes
    ----------
    references : ndarray of shape (references, coordinates)
    ranks : int32 ndarray of shape (orders, coordinates)
        The rank of each coordinate's feature in each order.
    hybrids : ndarray of shape (hybrids, 3)
        A hybrid has the row's values in the first `SIZE` features of its `ORDER`, and otherwise
        those of its `REFERENCE`.
    """

    references: Array
    ranks: Array
    hybrids: Array


@kernel
def fill_hybrids(X: Array, design: Design, start: int, out: Array) -> None:
    """Write into `out` the hybrids from index `start` on, counted through the rows of `X`."""
    references, ranks, hybrids = design
    row, hybrid = divmod(start, len(hybrids))
    for index in range(len(out)):
        reference, order, size = (
            hybrids[hybrid, REFERENCE],
            hybrids[hybrid, ORDER],
            hybrids[hybrid, SIZE],
        )
        for j in range(X.shape[1]):
            value, other = X[row, j], references[reference, j]
            out[index, j] = value if ranks[order, j] < size else other
        hybrid += 1
        if hybrid == len(hybrids):
            row, hybrid = row + 1, 0
