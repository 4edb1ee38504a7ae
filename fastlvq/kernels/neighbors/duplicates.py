"""Find duplicate rows by hashing. Equal rows share a bucket, so threads can work per bucket."""

import numpy as np

from fastlvq.kernels.runtime.jit import Array, inline, kernel

DIGEST_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # 2**64 over the golden ratio
_HALF_DIGEST_BITS = np.uint64(32)
# A row's *key* has 31 bits of its digest in the high half, and its index in the low half.
_DIGEST_SHIFT, _ROW_MASK = np.uint64(33), 0xFFFFFFFF


@inline
def _are_rows_equal(X: Array, tags: Array, a: int, b: int) -> bool:
    for j in range(X.shape[1]):
        if X[a, j] != X[b, j]:
            return False
    return len(tags) == 0 or tags[a] == tags[b]


@inline
def _get_bucket(key: int, n_buckets: int) -> int:
    return (key >> 32) * n_buckets >> 31


@inline
def compute_digest(X: Array, tags: Array, row: int) -> np.uint64:
    """Return the hash of ``X[row]``, and of its tag unless `tags` is empty."""
    digest = np.uint64(tags[row] if len(tags) else 0)
    for j in range(X.shape[1]):
        digest ^= np.float64(X[row, j] + 0.0).view(np.uint64)  # the sum turns -0.0 into 0.0
        digest = (digest ^ (digest >> _HALF_DIGEST_BITS)) * DIGEST_MULTIPLIER
    return digest


@kernel
def write_digests(X: Array, tags: Array, digests: Array) -> None:
    """Write a hash of each row and its tag into `digests`; see `hash_rows`."""
    for row in range(len(X)):
        digests[row] = compute_digest(X, tags, row)


@kernel
def hash_rows(
    X: Array, tags: Array, start: int, unsorted_keys: Array, keys: Array, bucket_ends: Array
) -> None:
    """Hash ``len(unsorted_keys)`` rows from `start` on, and sort their keys by bucket.

    The keys go to the same range of `keys`. `tags` holds an integer per row, or is empty.
    `bucket_ends` is initially zeros, and receives the end of each bucket in `keys`.
    """
    for index in range(len(unsorted_keys)):
        row = start + index
        digest = compute_digest(X, tags, row)
        unsorted_keys[index] = np.int64(digest >> _DIGEST_SHIFT) << 32 | row
        bucket_ends[_get_bucket(unsorted_keys[index], len(bucket_ends))] += 1
    # Convert each bucket's size to its start in `keys`. The last loop advances that to its end.
    for bucket in range(len(bucket_ends)):
        bucket_ends[bucket], start = start, start + bucket_ends[bucket]
    for index in range(len(unsorted_keys)):
        bucket = _get_bucket(unsorted_keys[index], len(bucket_ends))
        keys[bucket_ends[bucket]] = unsorted_keys[index]
        bucket_ends[bucket] += 1


@kernel
def find_originals(
    X: Array,
    tags: Array,
    keys: Array,
    bucket_bounds: Array,
    bucket: int,
    table: Array,
    originals: Array,
    ranks: Array,
) -> None:
    """For each row in `bucket`, find the first row with the same values and the same tag.

    Parameters
    ----------
    X, tags, keys
        As in `hash_rows`.
    bucket_bounds
        For each row range, the start of its first bucket in `keys`, and then its `bucket_ends`.
    table
        A hash table, filled with -1. Its length is a power of two above the bucket's size.
    originals, ranks
        The outputs: the first equal row, and the number of equal rows before this one. For a first
        row, `ranks` holds minus the number of its later duplicates instead. The caller initializes
        both as if there were no duplicates.
    """
    slot_mask = len(table) - 1
    for row_range in range(len(bucket_bounds)):
        for index in range(bucket_bounds[row_range, bucket], bucket_bounds[row_range, bucket + 1]):
            key = keys[index]
            row, slot = key & _ROW_MASK, (key >> 32) & slot_mask
            while table[slot] >= 0 and not (
                table[slot] >> 32 == key >> 32
                and _are_rows_equal(X, tags, row, table[slot] & _ROW_MASK)
            ):
                slot = (slot + 1) & slot_mask
            if table[slot] < 0:
                table[slot] = key
            else:
                original = table[slot] & _ROW_MASK
                ranks[original] -= 1
                originals[row], ranks[row] = original, -ranks[original]
