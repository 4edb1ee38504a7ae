"""Deterministic subsampling of rows."""

import numpy as np

from fastlvq.kernels.runtime.jit import Array


def make_low_discrepancy_sequence(length: int) -> Array:
    """Return `length` numbers that cover [0, 1) evenly.

    The step is the golden ratio, which cannot alias with any period in a table. Random draws would
    advance the generator, and so make the later draws of a fit depend on the requested scaling.
    """
    steps = np.arange(length) * 0.6180339887498949
    return steps - np.floor(steps)


def subsample_evenly(n_rows: int, max_rows: int) -> Array | slice:
    """Return up to `max_rows` evenly distributed row indices, or a full slice if all rows fit."""
    if n_rows <= max_rows:
        return slice(None)
    indices = np.sort((make_low_discrepancy_sequence(max_rows) * n_rows).astype(np.intp))
    return indices[np.diff(indices, prepend=-1) > 0]  # several times as fast as `np.unique`


def subsample_by_weight(weights: Array, max_rows: int) -> Array:
    """Return up to `max_rows` row indices, each repeated in proportion to its weight."""
    if weights.size and weights.min() == weights.max():
        return np.arange(len(weights))[subsample_evenly(len(weights), max_rows)]
    cumulative = np.cumsum(weights)
    points = np.sort(make_low_discrepancy_sequence(min(len(weights), max_rows))) * cumulative[-1:]
    return cumulative[:-1].searchsorted(points, "right")
