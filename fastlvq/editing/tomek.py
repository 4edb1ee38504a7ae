"""Find Tomek links, exactly even with ties and duplicates."""

import numpy as np

from fastlvq.kernels.runtime.jit import Array
from fastlvq.neighbors.duplicates import find_duplicates
from fastlvq.neighbors.index import Index
from fastlvq.parallel.row_ranges import ProgressCallback

# Rows with ties are searched again, and each round multiplies k by this factor. It is a rough
# choice; the Tomek rows of the benchmark table `editing` show its effect on data with many ties.
_K_GROWTH_FACTOR = 4
# The approximate maximum of neighbours that one such search returns. It bounds the memory.
_NEIGHBORS_PER_SEARCH = 2**20


def find_tomek_partners(
    X: Array,
    y: Array,
    class_sizes: Array,
    n_jobs: int | None,
    progress_callback: ProgressCallback,
    known_radii: Array | None = None,
) -> Array:
    """Return for each row of `X` a row that it has a Tomek link with, or -1.

    A row with several links gets the first partner of the smallest class. If `X` is only a subset
    of the data, `known_radii` gives each row's distance to its nearest other row in all the data.
    """
    originals, ranks = find_duplicates(X, y)
    # One row represents its duplicates of the same class. Its rank is negative if it has any, and 0
    # otherwise.
    unique_rows = np.flatnonzero(ranks <= 0).astype(np.int32)
    has_duplicates = ranks[ranks <= 0] < 0
    del ranks
    progress_callback(len(X) - len(unique_rows))
    if has_duplicates.any():
        index, labels = Index(X.take(unique_rows, axis=0)), y[unique_rows]
    else:
        index, labels = Index(X), y
    n_others = len(unique_rows) - 1
    distances, ids = index.search_all_rows(min(2, n_others), n_jobs, progress_callback)
    radii = np.where(has_duplicates, 0, distances[:, 0])
    if known_radii is not None:
        radii = known_radii[unique_rows]
    partners = np.full(len(unique_rows), -1, np.int32)

    def assign_partners(rows: Array, distances: Array, ids: Array) -> Array:
        """Set the partners of `rows`, and return those that may have more tied neighbours."""
        is_nearest = distances == radii[rows, None]
        is_linked = is_nearest & (radii[ids] == distances) & (labels[ids] != labels[rows, None])
        matched = np.flatnonzero(is_linked.any(axis=1))
        partner_class_sizes = np.where(
            is_linked[matched], class_sizes[labels[ids[matched]]], np.inf
        )
        partners[rows[matched]] = unique_rows[ids[matched, partner_class_sizes.argmin(axis=1)]]
        return rows[distances[:, -1] <= radii[rows]]

    # Most rows have a unique nearest neighbour of the same class, and so no link.
    rows = np.flatnonzero((labels[ids[:, 0]] != labels) | (distances[:, -1] <= radii))
    tied, k = assign_partners(rows, distances[rows], ids[rows]), ids.shape[1]
    while len(tied) and k <= n_others:
        k = min(_K_GROWTH_FACTOR * k, n_others + 1)
        n_searches = len(tied) * k // _NEIGHBORS_PER_SEARCH + 1
        tied = np.concatenate(
            [
                assign_partners(rows, *index.search(index.rows[rows], k, n_jobs))
                for rows in np.array_split(tied, n_searches)
                if len(rows)
            ]
        )
    row_partners = np.empty(len(X), np.intp)
    row_partners[unique_rows] = partners
    return row_partners[originals]
