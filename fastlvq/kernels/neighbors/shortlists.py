"""An int16 prefilter that lists each row's nearest prototypes, for weighted distances too.

The distance is expanded as in `float32_prefilter`, to a constant plus a dot product. Both factors
are scaled to the norm `GRID_NORM` and rounded, so no outlier coarsens the grid of another vector.
The Cauchy-Schwarz inequality bounds the error of their product, and a *score* is the distance minus
that bound.
"""

import math
from typing import NamedTuple

import numpy as np

from fastlvq.kernels.neighbors.distance import compute_exact_distance
from fastlvq.kernels.neighbors.float32_prefilter import (
    LANES,
    MAX_SQUARED_NORM,
    NEEDS_RERANK,
    PREFILTER_GROUP_SIZE,
    UNDERFLOW_MARGIN,
    Prefilter,
    load_inputs,
    score_group,
)
from fastlvq.kernels.neighbors.int16_prefilter import quantize_tile
from fastlvq.kernels.neighbors.top_k import is_nearer
from fastlvq.kernels.runtime.jit import Array, helper, inline, inline_reassociated, kernel
from fastlvq.kernels.simd.primitives import (
    Panel,
    bitwise_maximum,
    bitwise_minimum,
    full_like,
    get_low_bits,
    get_panel_row,
    load_panel,
    maximum,
    minimum,
    multiply_add,
    set_low_bits,
    sqrt,
    store_panel,
    to_float,
    where,
)
from fastlvq.kernels.simd.tiles import prefetch_rows

SHORTLIST_LENGTH = 4  # `_rank_prototypes` keeps this many scores and one more in registers
# A score holds its prototype's index in its lowest bits, which must leave it some precision.
MAX_SHORTLIST_PROTOTYPES = 2**16
# The norm of a vector on the grid, and a bound on that norm after rounding.
GRID_NORM, _MAX_GRID_NORM = 32_000, 32_700
# The columns of ``workspace[1]`` that follow the shortlist.
_REST_BOUND, _IS_CERTAIN = SHORTLIST_LENGTH, SHORTLIST_LENGTH + 1
N_RESULT_COLUMNS = SHORTLIST_LENGTH + 2


class ShortlistPrefilter(NamedTuple):
    """Prototypes in expanded form, on the grid.

    Attributes
    ----------
    grid : Prefilter
        Its `terms` are the packed int16 pairs of the coefficients, and a constant of 0.
    factors : float32 ndarray of shape (len(grid.terms), 2)
        Each prototype's grid spacing, and its constant.
    n_inputs, n_prototypes : int
    index_mask : int
        The lowest bits of a score, which hold an index.
    rounding_error, max_spacing : float
        The maxima over the prototypes of the quantization error on the grid, and of the spacing.
    distance_unit : float
        The distance that a score of 1 stands for.
    """

    grid: Prefilter
    factors: Array
    n_inputs: int
    n_prototypes: int
    index_mask: int
    rounding_error: float
    max_spacing: float
    distance_unit: float


@inline_reassociated
def _expand_prototype(
    vector: Array, weights: Array, grid: Prefilter, weight_scale: float, coefficients: Array
) -> tuple[float, float]:
    """Write one prototype's `coefficients`; return its constant, and its unweighted sum(w²)."""
    n_coordinates, constant, squared_norm = len(vector), 0.0, 0.0
    for j in range(n_coordinates):
        coefficients[j] = 1
    for j in range(len(weights)):
        coefficients[n_coordinates + j] = weight = weights[j] * weight_scale
        if len(weights) == n_coordinates:
            coefficients[j] = weight
        else:
            coefficients[2 * j] = coefficients[2 * j + 1] = weight
    for j in range(n_coordinates):
        w = np.float64((vector[j] - grid.origin[j]) * grid.scale)
        constant, squared_norm = constant + coefficients[j] * w * w, squared_norm + w * w
        coefficients[j] *= -2 * w
    return constant, squared_norm


@inline_reassociated
def _round_to_grid(coefficients: Array, integers: Array) -> tuple[float, float]:
    """Quantize `coefficients` into `integers`; return the grid spacing and the rounding error."""
    squared_norm, squared_error = UNDERFLOW_MARGIN**4, 0.0
    for j in range(len(coefficients)):
        squared_norm += coefficients[j] * coefficients[j]
    scale = GRID_NORM / math.sqrt(squared_norm)
    for j in range(len(coefficients)):
        rounded = np.rint(coefficients[j] * scale)
        integers[j] = np.int32(rounded)
        squared_error += (coefficients[j] * scale - rounded) ** 2
    return 1 / scale, math.sqrt(squared_error)


@kernel
def quantize_expanded_prototypes(
    vectors: Array,
    weights: Array,
    grid: Prefilter,
    weight_scale: float,
    coefficients: Array,
    integers: Array,
    factors: Array,
) -> float:
    """Fill a `ShortlistPrefilter`; return its `rounding_error`, or NaN if a prototype is too far.

    `integers` is an int16 view of ``grid.terms``, and `coefficients` is a float64 for each input.
    """
    max_error = 0.0
    for m in range(len(vectors)):
        factors[m, 1], squared_norm = _expand_prototype(
            vectors[m], weights[m], grid, weight_scale, coefficients
        )
        if not squared_norm < MAX_SQUARED_NORM:
            return math.nan
        factors[m, 0], error = _round_to_grid(coefficients, integers[m])
        max_error = maximum(error, max_error)
    return max_error


@inline
def _quantize_inputs(
    workspace: Array, pairs: Array, prefilter: ShortlistPrefilter
) -> tuple[Panel, Panel]:
    """Quantize ``workspace[0]`` into `pairs`; return its grid spacing, and a product's error."""
    squared_norm = full_like(load_panel(workspace, 0, 0), UNDERFLOW_MARGIN)
    for j in range(prefilter.n_inputs):
        inputs = load_panel(workspace, 0, j)
        squared_norm = multiply_add(inputs, inputs, squared_norm)
    scale = GRID_NORM / sqrt(squared_norm)
    _, error = quantize_tile(workspace, pairs, scale, prefilter.rounding_error)
    return 1 / scale, error * _MAX_GRID_NORM / scale


@inline
def _insert_score(best: tuple[Panel, ...], score: Panel) -> tuple[Panel, ...]:
    a, b, c, d, e = best
    return (
        bitwise_minimum(score, a),
        bitwise_minimum(bitwise_maximum(score, a), b),
        bitwise_minimum(bitwise_maximum(score, b), c),
        bitwise_minimum(bitwise_maximum(score, c), d),
        bitwise_minimum(bitwise_maximum(score, d), e),
    )


@inline
def _rank_prototypes(
    pairs: Array, prefilter: ShortlistPrefilter, spacing: Panel, error: Panel, offset: Panel
) -> tuple[Panel, ...]:
    """Return each lane's five lowest scores in ascending order, with indices in the lowest bits."""
    terms, factors = prefilter.grid.terms, prefilter.factors
    zero, worst = full_like(load_panel(pairs, 0, 0), 0), full_like(spacing, math.inf)
    best: tuple[Panel, ...] = (worst, worst, worst, worst, worst)
    negated_error = 0 - error
    for start in range(0, len(terms), PREFILTER_GROUP_SIZE):
        products = score_group(pairs, terms, start, zero)
        for member in range(PREFILTER_GROUP_SIZE):
            m = start + member
            score = multiply_add(to_float(get_panel_row(products, member)), spacing, negated_error)
            score = multiply_add(score, factors[m, 0], offset + factors[m, 1])
            score = set_low_bits(maximum(score, UNDERFLOW_MARGIN), m, prefilter.index_mask)
            best = _insert_score(best, score)
    return best


@inline
def _list_tile_candidates(
    X: Array,
    first_row: int,
    prefilter: ShortlistPrefilter,
    rows: Array,
    workspace: Array,
    pairs: Array,
) -> None:
    """Write the results for `LANES` rows from `first_row` on into ``workspace[1]``.

    They are the shortlist, a score that bounds the exact distance to the other prototypes, and
    for a weighted distance, whether the first of the shortlist is certain to win. The buffers are
    as in `find_int16_winners`.
    """
    squared_norm = load_inputs(X, first_row, prefilter.grid, prefilter.n_inputs, rows, workspace)
    spacing, error = _quantize_inputs(workspace, pairs, prefilter)
    # It covers the rounding of `squared_norm`, of the constants and of the exact distance.
    relative_error = (prefilter.n_inputs + 32) * 2.0**-23
    is_weighted = prefilter.n_inputs > X.shape[1]
    offset = squared_norm * (0 if is_weighted else 1 - relative_error)
    best = _rank_prototypes(pairs, prefilter, spacing, error, offset)

    for rank in range(SHORTLIST_LENGTH):
        indices = get_low_bits(best[rank], prefilter.index_mask)
        store_panel(workspace, 1, rank, minimum(indices, prefilter.n_prototypes - 1))
    relative_error += prefilter.index_mask * 2.0**-22
    factor = where(squared_norm < MAX_SQUARED_NORM, full_like(spacing, 1 - relative_error), 0)
    rest_bound = maximum(best[SHORTLIST_LENGTH] * factor - 2 * UNDERFLOW_MARGIN, 0)
    store_panel(workspace, 1, _REST_BOUND, rest_bound)
    upper_bound = best[0] + error * (2 * prefilter.max_spacing)
    is_certain = multiply_add(upper_bound, 1 + relative_error, UNDERFLOW_MARGIN) < best[1] * factor
    store_panel(workspace, 1, _IS_CERTAIN, where(is_certain, full_like(spacing, 1), 0))


@kernel
def find_shortlists(
    X: Array,
    indices: Array,
    prefilter: ShortlistPrefilter,
    gathered: Array,
    rows: Array,
    workspace: Array,
    pairs: Array,
    ids: Array,
    lower_bounds: Array,
) -> None:
    """Write a shortlist for each of ``X[indices]`` into `ids`, and a bound for the rest.

    `gathered` is workspace for `LANES` rows of `X`.
    """
    last = len(indices) - 1
    for start in range(0, len(indices), LANES):
        for lane in range(LANES):
            row = indices[minimum(start + lane, last)]
            next_row = indices[minimum(start + lane + 2, last)]
            prefetch_rows(X, int(next_row), int(next_row) + 1)
            for j in range(X.shape[1]):
                gathered[lane, j] = X[row, j]
        _list_tile_candidates(gathered, 0, prefilter, rows, workspace, pairs)
        for lane in range(minimum(LANES, len(indices) - start)):
            for rank in range(SHORTLIST_LENGTH):
                ids[start + lane, rank] = workspace[1, rank, lane]
            lower_bounds[start + lane] = workspace[1, _REST_BOUND, lane] * prefilter.distance_unit


@helper
def find_shortlist_winners(
    X: Array,
    prefilter: ShortlistPrefilter,
    vectors: Array,
    weights: Array,
    rows: Array,
    workspace: Array,
    pairs: Array,
    winners: Array,
) -> None:
    """Write each row's winner, or `NEEDS_RERANK`, into `winners`; see `find_float32_winners`."""
    for start in range(0, len(X), LANES):
        first_row = minimum(start, len(X) - LANES)
        _list_tile_candidates(X, first_row, prefilter, rows, workspace, pairs)
        for lane in range(LANES):
            row, winner = first_row + lane, int(workspace[1, 0, lane])
            if not workspace[1, _IS_CERTAIN, lane]:
                min_distance = math.inf
                for rank in range(SHORTLIST_LENGTH):
                    m = int(workspace[1, rank, lane])
                    distance = compute_exact_distance(X, row, vectors, m, weights)
                    if is_nearer(distance, m, min_distance, winner):
                        winner, min_distance = m, distance
                if not min_distance < workspace[1, _REST_BOUND, lane] * prefilter.distance_unit:
                    winner = NEEDS_RERANK
            winners[row] = winner
