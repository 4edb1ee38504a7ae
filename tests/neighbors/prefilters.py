"""Run the prefilters without the reranking stages."""

import numpy as np

from fastlvq.kernels.neighbors.float32_prefilter import find_float32_winners
from fastlvq.kernels.neighbors.int16_prefilter import find_int16_winners
from fastlvq.kernels.simd.tiles import allocate_tiles
from fastlvq.neighbors.prefilters import (
    NO_LABELS,
    Cascade,
    Int16Prefilter,
    allocate_int16_workspace,
    build_float32_prefilter,
)


def iterate_prefilter_winners(brute_force, X):
    """Yield the winners or `NEEDS_RERANK` of each prefilter, where they exist."""
    rows, *workspace = allocate_int16_workspace(X.shape[1])
    if float32 := build_float32_prefilter(brute_force.vectors, brute_force.weights):
        winners = np.empty(len(X), np.intp)
        find_float32_winners(
            X, float32, rows, allocate_tiles(1, float32.terms.shape[1] - 1, np.float32), winners
        )
        yield winners
        if brute_force.weights.size and (shortlists := brute_force.shortlist_prefilter):
            cascade = Cascade(brute_force.vectors, brute_force.weights, float32)
            yield cascade.find_winners(X, shortlists, None, NO_LABELS)[0]
    if not brute_force.weights.size and (int16 := Int16Prefilter.build(brute_force.vectors)):
        winners = np.empty(len(X), np.intp)
        find_int16_winners(X, int16.prefilter, int16.rounding_error, rows, *workspace, winners)
        yield winners
