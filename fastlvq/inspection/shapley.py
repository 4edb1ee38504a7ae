"""Interventional Shapley values of any function of raw rows.

A feature that is absent from a coalition takes its value from a reference row. With few features,
all coalitions are enumerated. Otherwise each *walk* adds the features in a random order (Štrumbelj
and Kononenko, 2014). The steps of a walk telescope, so the values add up exactly either way.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
lazy from scipy import sparse, special

from fastlvq.kernels.inspection.hybrids import Design, fill_hybrids
from fastlvq.kernels.runtime.arrays import as_readonly_contiguous
from fastlvq.kernels.runtime.jit import Array

# The walks are as many as give this many hybrids for each row, within the two limits.
_HYBRIDS_PER_ROW, _MIN_WALKS, _MAX_WALKS = 8192, 16, 128
_MAX_ENUMERATION_RATIO = 8  # enumerate, if that takes at most this multiple of the walks' hybrids
_VALUES_PER_BATCH = 2**20  # bounds the memory, and the time between checks for Ctrl-C

# Takes hybrids, and the index of the row that each comes from. Returns one number for each.
type HybridFunction = Callable[[Array, Array], Array]


class ShapleyPlan(NamedTuple):
    """A `design`, and the `weights` that turn its outputs into contributions and a base value."""

    design: Design
    weights: sparse.csr_array


def count_walks(n_features: int) -> int:
    """Return the default number of walks for `n_features` features."""
    return int(np.clip(_HYBRIDS_PER_ROW // n_features, _MIN_WALKS, _MAX_WALKS))


def make_design(references: Array, ranks: Array, features: Array, *columns: Array) -> Design:
    """Return a design from the `ranks` by feature, and the feature of each coordinate."""
    return Design(
        as_readonly_contiguous(references),
        as_readonly_contiguous(ranks[:, features], np.int32),
        as_readonly_contiguous(np.column_stack(np.broadcast_arrays(*columns)), np.int32),
    )


def make_plan(
    references: Array, features: Array, n_features: int, min_walks: int, seed: int = 0
) -> ShapleyPlan:
    """Return a plan that uses all `references` equally. `features` has that of each coordinate."""
    n_references = len(references)
    n_laps = -(-min_walks // n_references)
    if n_features < np.log2(_MAX_ENUMERATION_RATIO * n_laps * n_features) + 1e-9:
        return _make_enumeration(references, features, n_features)
    n_walks, rng = n_laps * n_references, np.random.default_rng(seed)
    ranks = rng.permuted(np.tile(np.arange(n_features), (n_laps, n_references, 1)), axis=2)
    ranks[1::2] = n_features - 1 - ranks[: n_laps - 1 : 2]  # reversal cancels pairwise interactions
    ranks = ranks.reshape(n_walks, n_features)
    walks, sizes = np.divmod(np.arange(n_walks * (n_features + 1)), n_features + 1)
    starts = np.arange(n_walks) * (n_features + 1)
    before, outputs = (starts[:, None] + ranks).ravel(), np.tile(np.arange(n_features), n_walks)
    signs = np.repeat([1, -1, 1], [len(before), len(before), n_walks])
    indices = (
        np.concatenate([outputs, outputs, np.full(n_walks, n_features)]),
        np.concatenate([before + 1, before, starts]),
    )
    design = make_design(references, ranks, features, walks % n_references, walks, sizes)
    return ShapleyPlan(design, sparse.csr_array((signs / n_walks, indices)))


def _make_enumeration(references: Array, features: Array, n_features: int) -> ShapleyPlan:
    is_member = (np.arange(2**n_features)[:, None] >> np.arange(n_features) & 1).astype(bool)
    n_others = is_member.sum(axis=1, keepdims=True) - is_member
    weights = np.where(is_member, 1, -1) / (n_features * special.comb(n_features - 1, n_others))
    weights = np.column_stack([weights, ~is_member.any(axis=1)]) / len(references)
    indices, coalitions = np.divmod(np.arange(len(references) * len(weights)), len(weights))
    design = make_design(references, ~is_member, features, indices, coalitions, np.array(1))
    return ShapleyPlan(design, sparse.csr_array(weights[coalitions].T))


def iterate_outputs(X: Array, design: Design, function: HybridFunction) -> Iterator[Array]:
    """Yield `function` of the hybrids of consecutive rows of `X`, in shape (rows, hybrids)."""
    X, n_hybrids = as_readonly_contiguous(X), len(design.hybrids)
    batch_size = max(_VALUES_PER_BATCH // X.shape[1], 1)
    block_size = max(batch_size // n_hybrids, 1) * n_hybrids
    buffer = np.empty((min(batch_size, block_size, len(X) * n_hybrids), X.shape[1]), X.dtype)
    for block_start in range(0, len(X) * n_hybrids, block_size):
        block_stop, outputs = min(block_start + block_size, len(X) * n_hybrids), []
        for start in range(block_start, block_stop, len(buffer)):
            hybrids = buffer[: block_stop - start]
            fill_hybrids(X, design, start, hybrids)
            outputs.append(function(hybrids, np.arange(start, start + len(hybrids)) // n_hybrids))
        yield np.concatenate(outputs).reshape(-1, n_hybrids)


def compute_shapley_values(
    X: Array, plan: ShapleyPlan, function: HybridFunction
) -> tuple[Array, Array]:
    """Return the (n, p) contributions to `function` of the raw rows `X`, and the base values."""
    blocks = iterate_outputs(X, plan.design, function)
    values = np.hstack([plan.weights @ outputs.T for outputs in blocks])
    return np.ascontiguousarray(values[:-1].T), values[-1]


def compute_log_odds(probabilities: Array, classes: Array) -> Array:
    """Return the log-odds of each row's class index in `classes`. Overwrite `probabilities`."""
    flat, tiny = probabilities.reshape(-1), np.finfo(np.float32).tiny
    positions = np.arange(0, flat.size, probabilities.shape[1]) + classes
    own, flat[positions] = flat[positions], 0
    # Summing the other classes keeps the digits that 1 - own would lose.
    others = np.einsum("ik->i", flat.reshape(probabilities.shape))
    return np.log(own.clip(tiny) / others.clip(tiny))
