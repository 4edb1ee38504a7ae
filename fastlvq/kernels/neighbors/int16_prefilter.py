"""An int16 prefilter, with twice the multiplication throughput of float32.

Rows and unweighted prototypes are quantized to a grid, on which dot products are exact. By the
triangle inequality, the error of a Euclidean distance on the grid is at most the sum of the
quantization errors of its endpoints. `Prefilter.terms` is int32 here: the packed pairs of -w, and
then sum(w²) / 2.
"""

import math
from typing import NamedTuple

from fastlvq.kernels.neighbors.float32_prefilter import (
    LANES,
    PREFILTER_GROUP_SIZE,
    Prefilter,
    find_two_best,
    load_tile,
    score_group,
    store_winners,
)
from fastlvq.kernels.neighbors.top_k import RADIUS, clear_lists, finalize_lists, push_candidate
from fastlvq.kernels.runtime.jit import Array, inline, kernel
from fastlvq.kernels.simd.primitives import (
    Panel,
    add_products,
    full_like,
    get_panel_row,
    load_panel,
    maximum,
    minimum,
    multiply_add,
    pack_mask,
    pack_pairs,
    reduce_min,
    sqrt,
    store_panel,
    to_float,
    where,
)

# The maximum distances of a prototype and of a row from the origin, in units of the grid. Within
# them, scores fit 32 bits.
PROTOTYPE_RADIUS, _MAX_ROW_NORM = 28_000, 60_000
MAX_COORDINATES = 2**16
WORST_SCORE = 2**31 - 1
_MAX_INT16 = 32767
# Adding this to a float32 and subtracting it again rounds to an integer.
_ROUNDING_OFFSET = 1.5 * 2**23
# These two are error bounds, not tuning constants: smaller values could accept a wrong winner.
_CENTRING_ERROR = 0.1  # covers the rounding of z itself, in units of the grid
_SCORE_ERROR = 2048  # covers a score's overwritten bits, and its conversion to float32


class GridPrefilter(NamedTuple):
    """The prototypes on the `grid`, and the largest distance by which quantization moved one."""

    grid: Prefilter
    rounding_error: float


@inline
def quantize_tile(
    workspace: Array, pairs: Array, scale: Panel, prototype_error: float
) -> tuple[Panel, Panel]:
    """Quantize ``workspace[0] * scale`` into `pairs`; return sum(z²) and a bound on the error."""
    squared_norm = squared_error = full_like(load_panel(workspace, 0, 0), 0)
    for j in range(pairs.shape[1]):
        a, b = load_panel(workspace, 0, 2 * j) * scale, load_panel(workspace, 0, 2 * j + 1) * scale
        clipped_a = minimum(maximum(a, -_MAX_INT16), _MAX_INT16)
        rounded_a = (clipped_a + _ROUNDING_OFFSET) - _ROUNDING_OFFSET
        clipped_b = minimum(maximum(b, -_MAX_INT16), _MAX_INT16)
        rounded_b = (clipped_b + _ROUNDING_OFFSET) - _ROUNDING_OFFSET
        store_panel(pairs, 0, j, pack_pairs(rounded_a, rounded_b))
        squared_norm = squared_norm + multiply_add(rounded_a, rounded_a, rounded_b * rounded_b)
        error_a, error_b = a - rounded_a, b - rounded_b
        squared_error = squared_error + multiply_add(error_a, error_a, error_b * error_b)
    error = sqrt(squared_error) * (1 + _compute_relative_error(pairs)) + (
        prototype_error + _CENTRING_ERROR
    )
    return squared_norm, where(squared_norm < _MAX_ROW_NORM**2, error, math.inf)


@inline
def _compute_relative_error(pairs: Array) -> float:
    """Return a bound on the relative error of any float32 sum over the coordinates."""
    return (2 * pairs.shape[1] + 8) * 2.0**-23


@inline
def _bound_distance(
    score: Panel, squared_norm: Panel, error: Panel, pairs: Array, sign: float
) -> Panel:
    """Bound the root of the exact distance from above (`sign` 1) or from below (`sign` -1)."""
    relative_error = sign * _compute_relative_error(pairs)
    squared_distance = score * 2 + squared_norm * (1 + relative_error) + sign * _SCORE_ERROR
    return (sqrt(maximum(squared_distance, 0)) + error * sign) * (1 + relative_error)


@kernel
def quantize_prototypes(
    X: Array,
    negated_prefilter: Prefilter,
    rows: Array,
    workspace: Array,
    pairs: Array,
    terms: Array,
) -> float:
    """Fill `terms` for the prototypes `X`, and return their maximum quantization error.

    `negated_prefilter` has a negated scale, because `terms` holds -w. The buffers are as in
    `find_int16_winners`.
    """
    max_error = 0.0
    for start in range(0, len(X), LANES):
        first_row = minimum(start, len(X) - LANES)
        load_tile(X, first_row, negated_prefilter, rows, workspace)
        errors = quantize_tile(workspace, pairs, 1.0, 0.0)[1]
        max_tile_error = -reduce_min(0 - errors)
        max_error = maximum(max_error, max_tile_error)
        squared_norm = full_like(load_panel(pairs, 0, 0), 0)
        for j in range(pairs.shape[1]):
            squared_norm = add_products(
                squared_norm, load_panel(pairs, 0, j), load_panel(pairs, 0, j)
            )
            for lane in range(LANES):
                terms[first_row + lane, j] = pairs[0, j, lane]
        store_panel(pairs, 0, 0, squared_norm)
        for lane in range(LANES):
            terms[first_row + lane, pairs.shape[1]] = pairs[0, 0, lane] >> 1
    return max_error


@kernel
def find_int16_winners(
    X: Array,
    prefilter: Prefilter,
    prototype_error: float,
    rows: Array,
    workspace: Array,
    pairs: Array,
    winners: Array,
) -> None:
    """Write each row's winner, or `NEEDS_RERANK`, into `winners`; see `find_float32_winners`.

    `prototype_error` is the result of `quantize_prototypes`. `workspace` is padded with zeros to an
    even number of columns; `pairs` is int32 with half as many.
    """
    for start in range(0, len(X), LANES):
        first_row = minimum(start, len(X) - LANES)
        load_tile(X, first_row, prefilter, rows, workspace)
        squared_norm, error = quantize_tile(workspace, pairs, 1.0, prototype_error)
        zero = full_like(load_panel(pairs, 0, 0), 0)
        best, runner_up, candidates = find_two_best(pairs, prefilter.terms, zero, WORST_SCORE)
        upper_bound = _bound_distance(to_float(best), squared_norm, error, pairs, 1.0)
        lower_bound = _bound_distance(to_float(runner_up), squared_norm, error, pairs, -1.0)
        store_winners(upper_bound < lower_bound, candidates, pairs, winners[first_row:])


@kernel
def find_int16_candidates(
    X: Array,
    prefilter: Prefilter,
    prototype_error: float,
    rows: Array,
    workspace: Array,
    pairs: Array,
    ranked: Array,
    scores: Array,
    ids: Array,
    lower_bounds: Array,
) -> None:
    """List the prototypes that are nearest on the grid to each row of `X`.

    Parameters
    ----------
    X, prefilter, prototype_error, rows, workspace, pairs
        As in `find_int16_winners`, but `workspace` has three tiles.
    ranked, scores
        Workspace for `top_k`, in float32.
    ids, lower_bounds
        The outputs: the candidates, and a lower bound on the root of the exact distance to any
        other prototype, in units of the grid.
    """
    terms = prefilter.terms
    for start in range(0, len(X), LANES):
        first_row = minimum(start, len(X) - LANES)
        lists = ranked, scores, ids[first_row : first_row + LANES]
        load_tile(X, first_row, prefilter, rows, workspace)
        squared_norm, error = quantize_tile(workspace, pairs, 1.0, prototype_error)
        clear_lists(workspace, *lists)
        for m in range(0, len(terms), PREFILTER_GROUP_SIZE):
            group_scores = score_group(pairs, terms, m, full_like(load_panel(pairs, 0, 0), 0))
            min_score = get_panel_row(group_scores, 0)
            for member in range(1, PREFILTER_GROUP_SIZE):
                min_score = minimum(get_panel_row(group_scores, member), min_score)
            if pack_mask(to_float(min_score) <= load_panel(workspace, RADIUS, 0)):
                for member in range(PREFILTER_GROUP_SIZE):
                    push_candidate(
                        workspace, *lists, to_float(get_panel_row(group_scores, member)), m + member
                    )
        store_panel(
            workspace,
            RADIUS,
            0,
            _bound_distance(load_panel(workspace, RADIUS, 0), squared_norm, error, pairs, -1.0),
        )
        finalize_lists(*lists)
        for lane in range(LANES):
            lower_bounds[first_row + lane] = workspace[RADIUS, 0, lane]
