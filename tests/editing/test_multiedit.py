"""Multiedit's late passes, which read cached neighbours and skip rows that cannot be outvoted."""

import numpy as np
import pytest
from numba import njit
from numpy.testing import assert_array_equal
from scipy.stats import chisquare

import fastlvq
from fastlvq.editing import partition
from fastlvq.kernels.editing.partition import assign_block
from tests.data import make_blobs
from tests.oracles import neighbors as reference


@njit
def assign_blocks(rows, key, n_blocks):
    return np.array([np.intp(assign_block(row, key, n_blocks)) for row in rows])


def run_reference_passes(X, y, k, n_blocks, n_passes, protected, max_fraction=0.02):
    """Return the rows kept by each pass, by brute force, and the count of hashed passes."""
    rng, passes, keys, n_hashed = np.random.default_rng(5), [np.arange(len(y))], [], 0
    matrix = reference.compute_distances(X, X)
    for _ in range(n_passes):
        rows = passes[-1]
        is_stable = n_hashed or (len(passes) > 1 and len(passes[-2]) / len(rows) < 1 + max_fraction)
        if is_stable and len(rows) >= 256 * n_blocks:
            keys = keys or list(rng.integers(2**32, size=64, dtype=np.uint32))
            blocks, n_hashed = assign_blocks(rows, keys.pop(0), n_blocks), n_hashed + 1
        else:
            blocks = rng.permutation(len(rows)) % n_blocks
        correct = reference.run_partition_pass(matrix, y, rows, k, n_blocks, blocks)
        passes.append(np.union1d(correct, rows[np.isin(y[rows], protected)]))
    return passes, n_hashed


@pytest.mark.slow
@pytest.mark.parametrize(
    ("k", "n_blocks", "n_entries", "decimals", "protected"),
    [(1, 3, 10, 9, ()), (1, 3, 1, 9, ()), (1, 3, 2, 0, ()), (3, 3, 2, 9, ()), (1, 4, 2, 9, (0,))],
    ids=["default", "short lists", "ties", "three neighbours", "a protected class"],
)
def test_every_pass_matches_brute_force(k, n_blocks, n_entries, decimals, protected, monkeypatch):
    monkeypatch.setattr(partition, "_DEFAULT_ENTRIES", n_entries)
    X, y = make_blobs(1400, 4, deviation=1.2)
    X, n_passes = X.round(decimals), 72
    passes, n_hashed = run_reference_passes(X, y, k, n_blocks, n_passes, protected)
    parameters = {"n_blocks": n_blocks, "max_iter": n_passes, "n_iter_no_change": n_passes}
    editor = fastlvq.Multiedit(k, protect=protected, random_state=5, **parameters).fit(X, y)
    assert n_hashed > 64
    assert_array_equal(editor.removed_per_pass_, -np.diff([len(rows) for rows in passes]))
    assert_array_equal(editor.sample_indices_, passes[-1])


def test_blocks_have_equal_sizes_again_when_few_rows_remain(monkeypatch):
    monkeypatch.setattr(partition, "_MAX_REMOVED_FRACTION", 1)
    X = np.random.default_rng(0).normal(size=(1200, 5))
    X, y = X[:, :4], (X[:, 0] + X[:, 4] / 2 > 0).astype(int)
    passes, n_hashed = run_reference_passes(X, y, 1, 3, 60, (), max_fraction=1)
    editor = fastlvq.Multiedit(
        protect=(), scaling=None, random_state=5, max_iter=60, n_iter_no_change=60
    )
    assert n_hashed > 0
    assert len(passes[-10]) < 768
    assert_array_equal(editor.fit(X, y).sample_indices_, passes[-1])


@pytest.mark.parametrize("step", [1, 2, 16, 65_536, 65_537])
def test_blocks_are_independent_between_rows_and_between_passes(step):
    keys = np.random.default_rng(0).integers(2**32, size=20_001, dtype=np.uint32)
    blocks = np.array([assign_blocks(step * np.arange(4), key, 3) for key in keys])
    patterns = blocks[1:] @ [1, 3, 9, 27] + 81 * blocks[:-1, 0]
    assert chisquare(np.bincount(patterns, minlength=243)).pvalue > 1e-4
