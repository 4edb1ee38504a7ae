"""Find a row's neighbours outside its split group: its duplicates and its user-given group."""

from collections.abc import Iterator

import numpy as np
lazy from scipy.sparse import coo_array, csgraph

from fastlvq.kernels.runtime.jit import Array
from fastlvq.neighbors.duplicates import find_duplicates
from fastlvq.neighbors.index import Index
from fastlvq.parallel.row_ranges import ProgressCallback
from fastlvq.preprocessing.dataset import Dataset
from fastlvq.preprocessing.subsampling import subsample_evenly

# Up to this group size, search for ``k + group_size`` neighbours and discard the query's group.
_MAX_SKIPPED_GROUP_SIZE = 32
# Larger groups would need too many extra neighbours, so they are assigned to this number of folds.
# The neighbours of a fold's rows are searched among the rows outside that fold.
_FOLD_COUNT = 10
# The negative fold indices of groups of one row, and of the other groups that are not large.
_SINGLETON_FOLD, _SMALL_GROUP_FOLD = -1, -2
# The approximate maximum of neighbours that one search returns. It bounds the memory.
_NEIGHBORS_PER_SEARCH = 2**20
# Rows of discrete features also match by chance at prediction time, so those stay neighbours.
# A row's matches count as chance if independent features would give it this many on average.
MIN_CHANCE_MATCHES = 0.1
_FREQUENCY_SAMPLE_SIZE = 2000  # the rows sampled to estimate the frequency of each value


def search_outside_group(
    index: Index,
    groups: Array | None,
    rows: Array,
    k: int,
    n_jobs: int | None,
    progress_callback: ProgressCallback | None = None,
) -> Iterator[tuple[Array, Array, Array]]:
    """Yield batches of `rows`, with the distances to and the indices of their neighbours.

    Each row gets the `k` nearest rows of `index` outside its group, or as many as there are. A row
    that has none is omitted. Without `groups`, every row is a separate group. For a group above
    `_MAX_SKIPPED_GROUP_SIZE`, the other groups of its fold are excluded too.
    """
    n_rows = len(index.rows)
    if groups is None and len(rows) == n_rows:
        distances, ids = index.search_all_rows(min(k, n_rows - 1), n_jobs, progress_callback)
        yield np.arange(n_rows), distances, ids
        return
    groups = np.arange(n_rows) if groups is None else groups
    group_sizes = np.bincount(groups)
    is_large = group_sizes > _MAX_SKIPPED_GROUP_SIZE
    # Groups of one row, the majority, are searched separately so that they need few neighbours.
    small_group_folds = np.where(group_sizes == 1, _SINGLETON_FOLD, _SMALL_GROUP_FOLD)
    folds = np.where(is_large, np.cumsum(is_large) % _FOLD_COUNT, small_group_folds)[groups]

    for fold in np.unique(folds[rows]):
        queries = rows[folds[rows] == fold]
        if fold < 0:
            candidates, fold_index = np.arange(n_rows), index
            n_skipped = group_sizes[groups[queries]].max()
        else:
            candidates, n_skipped = np.flatnonzero(folds != fold), 0
        n_neighbors = int(min(k, len(candidates) - n_skipped))
        if n_neighbors == 0:
            continue
        if fold >= 0:
            fold_index = Index(index.rows[candidates])
        n_searched = n_neighbors + int(n_skipped)
        for batch in np.array_split(
            queries, len(queries) * n_searched // _NEIGHBORS_PER_SEARCH + 1
        ):
            distances, ids = fold_index.search(
                index.rows[batch], n_searched, n_jobs, progress_callback
            )
            ids = candidates[ids]
            is_outside = groups[ids] != groups[batch, None]
            is_selected = is_outside & (is_outside.cumsum(axis=1) <= n_neighbors)
            yield (
                batch,
                distances[is_selected].reshape(-1, n_neighbors),
                ids[is_selected].reshape(-1, n_neighbors),
            )


def search_outside_split_group(
    index: Index,
    dataset: Dataset,
    rows: Array,
    k: int,
    n_jobs: int | None,
    progress_callback: ProgressCallback | None = None,
) -> Iterator[tuple[Array, Array, Array]]:
    """Apply `search_outside_group` with the split groups of `dataset`, whose rows `index` has."""
    if (split_groups := find_split_groups(dataset)) is not None:
        split_groups = np.unique(split_groups, return_inverse=True)[1]
    return search_outside_group(index, split_groups, rows, k, n_jobs, progress_callback)


def find_split_groups(dataset: Dataset, n_jobs: int | None = 1) -> Array | None:
    """Return a label for each row, shared with its duplicates and group; None if all are unique."""
    originals, ranks = find_duplicates(dataset.X, None, n_jobs)
    is_repeated_original = ranks < 0
    if not len(duplicated := np.flatnonzero(is_repeated_original)):
        return dataset.groups
    is_chance_match = np.zeros(dataset.n_rows, bool)
    is_chance_match[duplicated[_find_chance_matches(dataset.X, duplicated)]] = True
    originals = np.where(is_chance_match[originals], np.arange(dataset.n_rows), originals)
    has_duplicates = (originals != np.arange(dataset.n_rows)).any()
    if dataset.groups is None or not has_duplicates:
        return originals if has_duplicates else dataset.groups
    # A row with a duplicate in another group merges the two groups.
    n_groups = dataset.groups.max() + 1
    edges = dataset.groups, dataset.groups[originals]
    graph = coo_array((np.ones(dataset.n_rows, bool), edges), (n_groups, n_groups))
    return csgraph.connected_components(graph, directed=False)[1][dataset.groups]


def _find_chance_matches(X: Array, rows: Array) -> Array:
    """Return the positions in `rows` of rows with values frequent enough to recur by chance."""
    sample = X[subsample_evenly(len(X), _FREQUENCY_SAMPLE_SIZE)]
    positions, n_matches = np.arange(len(rows)), np.full(len(rows), float(len(X)))
    for j in range(X.shape[1]):
        column, values = np.sort(sample[:, j]), X[rows[positions], j]
        value_counts = column.searchsorted(values, "right") - column.searchsorted(values)
        n_matches *= value_counts / len(column)
        is_frequent = n_matches >= MIN_CHANCE_MATCHES
        positions, n_matches = positions[is_frequent], n_matches[is_frequent]
        if not len(positions):
            break
    return positions


def estimate_match_probability(X: Array) -> float:
    """Return the probability that two rows like `X` are equal, if features are independent."""
    if len(X) < 2:
        return 1.0
    values = np.sort(X[subsample_evenly(len(X), _FREQUENCY_SAMPLE_SIZE)], axis=0)
    positions = np.arange(len(values))[:, None]
    is_first = np.diff(values, axis=0, prepend=np.nan) != 0
    n_earlier_matches = positions - np.maximum.accumulate(positions * is_first)
    # One more match than observed, since a few rows cannot show that none occurs.
    return float(np.prod(np.minimum((n_earlier_matches.sum(axis=0) + 1) / positions.sum(), 1)))
