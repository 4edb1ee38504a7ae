"""A float32 prefilter that finds the winners of most rows at the processor's peak throughput.

Let z be a row and w a prototype, both relative to an origin, and λ the feature weights. The
distance expands to

    sum(λ w²) - 2 sum(λ w z) + sum(λ z²),

a constant plus a dot product with the *inputs*: z and, if weighted, each feature's z². That costs
one fused operation per input, but suffers from cancellation. So the prefilter also tracks the
runner-up, and reports a winner only if the two scores differ by more than the rounding error.
"""

import math
from typing import NamedTuple

from fastlvq.kernels.runtime.jit import Array, inline, kernel
from fastlvq.kernels.simd.primitives import (
    Panel,
    add_products,
    bitwise_maximum,
    bitwise_minimum,
    disable_unrolling,
    full_like,
    get_low_bits,
    get_panel_row,
    load_panel,
    maximum,
    minimum,
    multiply_add,
    set_low_bits,
    store_panel,
    where,
)
from fastlvq.kernels.simd.tiles import fill_tile, prefetch_rows

# The number of prototypes scored against a tile at once. It is twice `tiles.GROUP_SIZE`, because
# dot products need no registers for differences.
PREFILTER_GROUP_SIZE = 6
_MEMBER_MASK = 7  # the bits that hold an index within a group
LANES = 16  # the float32 values in one row of a panel
NEEDS_RERANK = -1
# These two are error bounds, not tuning constants.
UNDERFLOW_MARGIN = 2.0**-60
MAX_SQUARED_NORM = 2.0**40  # above this, scores could overflow, so the row needs reranking


class Prefilter(NamedTuple):
    """Prototypes in expanded form.

    Attributes
    ----------
    origin : ndarray of shape (LANES * coordinates,)
        The origin in ``z = (x - origin) * scale``, repeated for each row of a tile.
    scale : scalar with the dtype of `origin`
        For float32 `terms` it is a power of two, so it adds no rounding error.
    terms : ndarray of shape (M rounded up to `PREFILTER_GROUP_SIZE`, n_inputs + 1)
        The coefficients, then the constant. Weights are divided by their maximum.
    """

    origin: Array
    scale: float
    terms: Array


@inline
def load_tile(
    X: Array, first_row: int, prefilter: Prefilter, rows: Array, workspace: Array
) -> None:
    """Write z for `LANES` rows from `first_row` on into ``workspace[0]``; `rows` is scratch."""
    origin, scale, _ = prefilter
    source, target = X[first_row:].flat, rows.flat
    for i in range(len(origin)):
        target[i] = (source[i] - origin[i]) * scale
    fill_tile(workspace, rows, 0, None)
    prefetch_rows(X, first_row + LANES, first_row + 2 * LANES)


@inline
def load_inputs(
    X: Array, first_row: int, prefilter: Prefilter, n_inputs: int, rows: Array, workspace: Array
) -> Panel:
    """Call `load_tile`, append the squares among the `n_inputs` inputs, and return sum(z²)."""
    n_coordinates, n_weights = X.shape[1], n_inputs - X.shape[1]
    load_tile(X, first_row, prefilter, rows, workspace)
    squared_norm = full_like(load_panel(workspace, 0, 0), 0)
    for j in range(n_coordinates):
        squared_norm = multiply_add(
            load_panel(workspace, 0, j), load_panel(workspace, 0, j), squared_norm
        )
    for j in range(n_weights):
        if n_weights == n_coordinates:
            squares = load_panel(workspace, 0, j) * load_panel(workspace, 0, j)
        else:
            lower, upper = load_panel(workspace, 0, 2 * j), load_panel(workspace, 0, 2 * j + 1)
            squares = multiply_add(lower, lower, upper * upper)
        store_panel(workspace, 0, n_coordinates + j, squares)
    return squared_norm


@inline
def score_group(inputs: Array, terms: Array, m: int, offset: Panel) -> Panel:
    """Score ``inputs[0]`` for `PREFILTER_GROUP_SIZE` prototypes from `m` on, and add `offset`."""
    group, n_inputs = (m, m + 1, m + 2, m + 3, m + 4, m + 5), terms.shape[1] - 1
    scores = load_panel(terms, group, n_inputs) + offset
    for j in range(n_inputs):
        disable_unrolling()
        scores = add_products(scores, load_panel(inputs, 0, j), load_panel(terms, group, j))
    return scores


@inline
def find_two_best(
    inputs: Array, terms: Array, offset: Panel, worst_score: float
) -> tuple[Panel, ...]:
    """Return each lane's two lowest scores (lowest 3 bits overwritten) and its winner's index."""
    best = runner_up = full_like(offset, worst_score)
    best_group = full_like(offset, 0)
    for m in range(0, len(terms), PREFILTER_GROUP_SIZE):
        scores, previous_best = score_group(inputs, terms, m, offset), best
        for member in range(PREFILTER_GROUP_SIZE):
            # Store the index within the group in the lowest bits of the score.
            score = set_low_bits(get_panel_row(scores, member), member, _MEMBER_MASK)
            runner_up = bitwise_minimum(bitwise_maximum(score, best), runner_up)
            best = bitwise_minimum(score, best)
        best_group = where(best == previous_best, best_group, m)
    return best, runner_up, best_group + get_low_bits(best, _MEMBER_MASK)


@inline
def store_winners(is_certain: Panel, candidates: Panel, workspace: Array, winners: Array) -> None:
    """Write `candidates` into ``winners[:LANES]``, or `NEEDS_RERANK` where not `is_certain`."""
    store_panel(workspace, 0, 0, where(is_certain, candidates, NEEDS_RERANK))
    for lane in range(LANES):
        winners[lane] = workspace[0, 0, lane]


@kernel
def find_float32_winners(
    X: Array, prefilter: Prefilter, rows: Array, workspace: Array, winners: Array
) -> None:
    """Write each row's winner by the exact distance, or `NEEDS_RERANK`, into `winners`.

    `X` has at least `LANES` rows. The buffers are float32: `rows` has shape (LANES, coordinates),
    and `workspace` is tiles of shape (1, n_inputs, LANES).
    """
    n_inputs = prefilter.terms.shape[1] - 1
    # A score's error is at most (n_inputs + 9) * 2**-24 * (2 sum(λ w²) + 2 sum(λ z²)), where
    # sum(λ w²) <= 2 sum(λ z²) + 2 d for the distance d. `relative_error` covers the errors of two
    # scores and of the exact distance.
    relative_error = 13 * (n_inputs + 9) * 2.0**-24
    for start in range(0, len(X), LANES):
        first_row = minimum(start, len(X) - LANES)  # the last tile overlaps, so that it is full
        squared_norm = load_inputs(X, first_row, prefilter, n_inputs, rows, workspace)
        offset = full_like(squared_norm, 0) if n_inputs > X.shape[1] else squared_norm
        best, runner_up, candidates = find_two_best(workspace, prefilter.terms, offset, math.inf)
        margin = multiply_add(squared_norm + maximum(best, 0), relative_error, UNDERFLOW_MARGIN)
        is_certain = where(squared_norm < MAX_SQUARED_NORM, best + margin, math.inf) < runner_up
        store_winners(is_certain, candidates, workspace, winners[first_row:])
