"""Reference implementations by brute force, on the whole distance matrix."""

from collections import Counter

import numpy as np


def compute_distances(A, B, weights=None):
    """Return the canonical distances: in coordinate order and in the data's dtype."""
    n_bounds = A.ndim - 1
    A, B = A.reshape(len(A), -1), B.reshape(len(B), -1)
    total = np.zeros((len(A), len(B)), A.dtype)
    for j in range(A.shape[1]):
        square = (A[:, j, None] - B[:, j]) * (A[:, j, None] - B[:, j])
        total += square if weights is None else square * weights[:, j // n_bounds]
    return total


def compute_distances_to_others(X):
    d = compute_distances(X, X)
    np.fill_diagonal(d, np.inf)
    return d


def find_nearest(d, k):
    return np.argsort(d, axis=1, kind="stable")[:, :k]


def count_votes(y, neighbors):
    """Return the majority classes. `Counter` gives a tie to the class of the nearest voter."""
    return np.array([Counter(y[row].tolist()).most_common(1)[0][0] for row in neighbors])


def edit_wilson(X, y, k):
    return count_votes(y, find_nearest(compute_distances_to_others(X), k)) == y


def edit_wilson_repeatedly(X, y, k):
    kept = np.arange(len(y))
    while len(kept) > k and not (correct := edit_wilson(X[kept], y[kept], k)).all():
        kept = kept[correct]
    return kept


def find_tomek_links(X, y):
    d = compute_distances_to_others(X)
    min_distances = d.min(axis=1)
    return (d == min_distances[:, None]) & (d == min_distances) & (y[:, None] != y)


def run_partition_pass(d, y, kept, k, n_blocks, blocks):
    """Return the `kept` rows that the next of the `blocks` classifies correctly."""
    correct = []
    for block in range(n_blocks):
        queries, references = kept[blocks == block], kept[blocks == (block + 1) % n_blocks]
        correct += list(
            queries[
                count_votes(y[references], find_nearest(d[np.ix_(queries, references)], k))
                == y[queries]
            ]
        )
    return np.sort(np.array(correct, int))


def condense_hart(X, y, seeds):
    d, store, size = compute_distances(X, X), np.isin(np.arange(len(y)), seeds), 0
    while size < store.sum():
        size = store.sum()
        for row in range(len(y)):
            winner = np.where(store, d[row], np.inf).argmin()
            store[row] |= y[winner] != y[row] and d[row, winner] > 0
    return np.flatnonzero(store)


def reduce_gates(X, y, store):
    d = compute_distances(X, X)
    for member in store:
        rest = store[store != member]
        if y[member] in y[rest]:
            before, after = (y[rows[d[:, rows].argmin(axis=1)]] == y for rows in (store, rest))
            store = store if (before & ~after).any() else rest
    return store


def condense_fcnn(X, y):
    d, flat, store = compute_distances(X, X), X.reshape(len(X), -1), set()
    for label in np.unique(y):
        rows = np.flatnonzero(y == label)
        differences = flat[rows] - flat[rows].mean(axis=0, dtype=float)
        store.add(rows[np.square(differences).sum(axis=1).argmin()])
    while True:
        members = np.array(sorted(store))
        winners = members[d[:, members].argmin(axis=1)]
        for member in members:
            wrong = np.flatnonzero((winners == member) & (y != y[member]) & (d[member] > 0))
            if len(wrong):
                store.add(wrong[d[member, wrong].argmin()])
        if len(store) == len(members):
            return members


def reduce_drop3(X, y, k):
    """Run DROP3 by counting correct predictions on all rows, without lists of associates."""
    d, store = compute_distances_to_others(X), np.flatnonzero(edit_wilson(X, y, k))

    def count_correct(members):
        lists = members[find_nearest(d[:, members], k)]
        voters = [neighbors[neighbors != row] for row, neighbors in enumerate(lists)]
        return sum(
            len(neighbors) > 0 and count_votes(y, [neighbors])[0] == y[row]
            for row, neighbors in enumerate(voters)
        )

    ranks = [sum(np.array_equal(X[row], X[other]) for other in store[store < row]) for row in store]
    store = store[np.less(ranks, k + 2)]
    enemies = [d[row, store[y[store] != y[row]]].min(initial=np.inf) for row in store]
    for member in store[np.argsort(np.negative(enemies), kind="stable")]:
        rest = store[store != member]
        store = rest if count_correct(rest) >= count_correct(store) else store
    return store
