"""Find duplicate rows."""

from typing import NamedTuple

import numpy as np

from fastlvq.kernels.neighbors.duplicates import find_originals, hash_rows, write_digests
from fastlvq.kernels.runtime.arrays import as_readonly_contiguous
from fastlvq.kernels.runtime.jit import Array
from fastlvq.parallel.row_ranges import map_row_ranges
from fastlvq.parallel.thread_pool import map_tasks

# The cost of hashing one coordinate. A rough estimate, which only sizes the row ranges.
_HASH_COST = 80
_BUCKET_ROWS = 15_000  # the target size of a bucket, whose hash table then fits in the L2 cache
_MAX_BUCKETS = 4096


class Duplicates(NamedTuple):
    """For each row, the first row equal to it, and its rank among them; see `find_originals`."""

    originals: Array
    ranks: Array


def find_duplicates(X: Array, tags: Array | None = None, n_jobs: int | None = 1) -> Duplicates:
    """Group the rows of `X` by their values and, if given, their `tags`."""
    tags = as_readonly_contiguous(np.empty(0) if tags is None else tags, np.intp)
    n_buckets, keys = min(len(X) // _BUCKET_ROWS + 1, _MAX_BUCKETS), np.empty(len(X), np.int64)

    def hash_row_range(row_range: slice) -> Array:
        bucket_bounds = np.zeros(n_buckets + 1, np.intp)
        bucket_bounds[0] = row_range.start
        hash_rows(X, tags, row_range.start, np.empty_like(keys[row_range]), keys, bucket_bounds[1:])
        return bucket_bounds

    bucket_bounds = np.array(
        map_row_ranges(hash_row_range, len(X), _HASH_COST * (X.shape[1] + 4), n_jobs)
    )
    bucket_sizes = np.diff(bucket_bounds.sum(axis=0)).tolist()
    duplicates = Duplicates(np.arange(len(X), dtype=np.int32), np.zeros(len(X), np.int32))

    def match_bucket(bucket: int) -> None:
        # A power of two that leaves at least half of the slots empty, so that probes stay short.
        table = np.full(1 << (2 * bucket_sizes[bucket]).bit_length(), -1, np.int64)
        find_originals(X, tags, keys, bucket_bounds, bucket, table, *duplicates)

    map_tasks(match_bucket, range(n_buckets), n_jobs)
    return duplicates


def compute_row_digests(X: Array, tags: Array | None = None) -> Array:
    """Return a 64-bit hash of each row of `X` and, if given, of its tag."""
    digests = np.empty(len(X), np.uint64)
    write_digests(
        X, as_readonly_contiguous(np.empty(0) if tags is None else tags, np.intp), digests
    )
    return digests


def order_by_content(X: Array, y: Array, weights: Array | None) -> Array:
    """Return a pseudo-random order of the rows that does not depend on their given order.

    Equal rows are interleaved by class, so that any leading few have the class fractions of all.
    """
    digests = compute_row_digests(X)
    order = np.argsort(digests)
    is_repeat = np.diff(digests[order]) == 0
    positions = np.flatnonzero(np.append(is_repeat, False) | np.append(False, is_repeat))
    if len(rows := order[positions]):
        row_weights = np.ones(len(rows)) if weights is None else weights[rows]
        by_class = np.lexsort((row_weights, y[rows], digests[rows]))
        rows = rows[by_class]
        is_start = np.append(True, (np.diff(digests[rows]) != 0) | (np.diff(y[rows]) != 0))
        starts, runs = np.flatnonzero(is_start), is_start.cumsum() - 1
        fractions = (np.arange(len(rows)) - starts[runs] + 0.5) / np.bincount(runs)[runs]
        order[positions] = rows[np.lexsort((fractions, digests[rows]))]
    return order
