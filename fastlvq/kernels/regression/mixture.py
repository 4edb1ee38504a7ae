"""A mixture of local linear models: y(z) = Σ r_m(z) (c_m + A_m (z - w_m)).

The *responsibilities* r are the softmax, in base 2, of b_m - Σ_j λ_mj (z_j - w_mj)². For d
coordinates, the tiles of the prototypes have these columns: w (d), λ (d), b, and then c and A (d)
for each output. No operation is fused, so that exported C gives the same bits.
"""

import math
from typing import NamedTuple

from fastlvq.kernels.neighbors.distance import compute_exact_distance
from fastlvq.kernels.runtime.jit import Array, inline, kernel
from fastlvq.kernels.simd.elementary import exp2
from fastlvq.kernels.simd.primitives import (
    Panel,
    full_like,
    load_panel,
    maximum,
    minimum,
    reduce_min,
    reduce_sum,
    store_panel,
    where,
)

LN2 = math.log(2)
PADDING_BIAS = -1e30  # gives the unused lanes no responsibility
MIN_LOGIT = -50.0  # a lower one, relative to the largest, gives a responsibility of 0
# The columns of `LocalMixture.ramps`, after which come the ramp's coefficients for the outputs.
RAMP_COORDINATE, RAMP_START, RAMP_SLOPE, RAMP_COEFFICIENTS = range(4)
# The columns of the workspace: the responsibilities, and then any values of the local models.
RESPONSIBILITY, LOCAL_VALUES = range(2)


class LocalMixture(NamedTuple):
    """The mean of `n_members` mixtures, plus a sum of ramps.

    Attributes
    ----------
    tiles : ndarray of shape (n_tiles, columns, lanes)
        Each member has equally many.
    ramps : ndarray of shape (n_ramps, 3 + outputs)
        A ramp rises linearly from 0 to 1, over a range of one coordinate.
    error_scales : tiles of shape (n_tiles, 1, lanes)
        The typical error near each prototype.
    centres : tiles of shape (n_tiles, d, lanes)
        The mean of each prototype's training rows; infinite in unused lanes.
    """

    tiles: Array
    ramps: Array
    error_scales: Array
    centres: Array
    n_members: int


@inline
def get_model_column(n_coordinates: int, output: int) -> int:
    """Return the column of c for `output`. The columns of A follow it."""
    return 2 * n_coordinates + 1 + output * (n_coordinates + 1)


@inline
def compute_logits(tiles: Array, tile: int, X: Array, row: int) -> Panel:
    """Return the logits of ``X[row]`` for one `tile` of prototypes."""
    n_coordinates = X.shape[1]
    logits = load_panel(tiles, tile, 2 * n_coordinates)
    for j in range(n_coordinates):
        difference = X[row, j] - load_panel(tiles, tile, j)
        logits = logits - difference * difference * load_panel(tiles, tile, n_coordinates + j)
    return logits


@inline
def fill_responsibilities(
    tiles: Array, start: int, stop: int, X: Array, row: int, workspace: Array
) -> None:
    """Write the responsibilities of ``tiles[start:stop]`` for ``X[row]`` into `workspace`."""
    lane_maxima = full_like(load_panel(tiles, 0, 0), -math.inf)
    for tile in range(start, stop):
        logits = compute_logits(tiles, tile, X, row)
        store_panel(workspace, tile, RESPONSIBILITY, logits)
        lane_maxima = maximum(logits, lane_maxima)
    max_logit, totals = -reduce_min(0 - lane_maxima), full_like(lane_maxima, 0)
    for tile in range(start, stop):
        logits = load_panel(workspace, tile, RESPONSIBILITY) - max_logit
        likelihoods = where(logits > MIN_LOGIT, exp2(logits, tiles.itemsize), 0)
        store_panel(workspace, tile, RESPONSIBILITY, likelihoods)
        totals = totals + likelihoods
    factor = 1 / reduce_sum(totals)
    for tile in range(start, stop):
        likelihoods = load_panel(workspace, tile, RESPONSIBILITY)
        store_panel(workspace, tile, RESPONSIBILITY, likelihoods * factor)


@inline
def evaluate_member(
    tiles: Array,
    start: int,
    stop: int,
    X: Array,
    row: int,
    output: int,
    workspace: Array,
    slot: int,
) -> float:
    """Return one `output` of ``tiles[start:stop]``, and keep its local values in column `slot`."""
    column, totals = get_model_column(X.shape[1], output), full_like(load_panel(tiles, 0, 0), 0)
    for tile in range(start, stop):
        values = load_panel(tiles, tile, column)
        for j in range(X.shape[1]):
            difference = X[row, j] - load_panel(tiles, tile, j)
            values = values + difference * load_panel(tiles, tile, column + 1 + j)
        store_panel(workspace, tile, slot, values)
        totals = totals + values * load_panel(workspace, tile, RESPONSIBILITY)
    return reduce_sum(totals)


@inline
def _differentiate_member(
    tiles: Array, start: int, stop: int, X: Array, row: int, output: int, j: int, value: float,
    workspace: Array,
) -> float:  # fmt: skip
    """Return the derivative by coordinate `j` of the `value` that `evaluate_member` just gave."""
    column, totals = get_model_column(X.shape[1], output), full_like(load_panel(tiles, 0, 0), 0)
    for tile in range(start, stop):
        slopes = (X[row, j] - load_panel(tiles, tile, j)) * load_panel(tiles, tile, X.shape[1] + j)
        deviations = (load_panel(workspace, tile, LOCAL_VALUES) - value) * (2 * LN2)
        derivatives = load_panel(tiles, tile, column + 1 + j) - slopes * deviations
        totals = totals + derivatives * load_panel(workspace, tile, RESPONSIBILITY)
    return reduce_sum(totals)


@inline
def evaluate_mixture(
    mixture: LocalMixture, X: Array, row: int, workspace: Array, outputs: Array, jacobian: Array
) -> float:
    """Write the `outputs` for ``X[row]``, and return its error scale.

    `jacobian` has shape (outputs, d), or no rows. `workspace` is tiles of 2 columns.
    """
    tiles, ramps, factor = mixture.tiles, mixture.ramps, 1 / mixture.n_members
    member_size, error_scale = len(tiles) // mixture.n_members, 0.0
    for output in range(len(outputs)):
        outputs[output] = 0
    for index in range(jacobian.size):
        jacobian.flat[index] = 0
    for start in range(0, len(tiles), member_size):
        stop = start + member_size
        fill_responsibilities(tiles, start, stop, X, row, workspace)
        for output in range(len(outputs)):
            value = evaluate_member(tiles, start, stop, X, row, output, workspace, LOCAL_VALUES)
            outputs[output] += factor * value
            for j in range(X.shape[1] if len(jacobian) else 0):
                jacobian[output, j] += factor * _differentiate_member(
                    tiles, start, stop, X, row, output, j, value, workspace
                )
        for tile in range(start, stop):
            scales = load_panel(mixture.error_scales, tile, 0)
            error_scale += factor * reduce_sum(scales * load_panel(workspace, tile, RESPONSIBILITY))
    for ramp in range(len(ramps)):
        j = int(ramps[ramp, RAMP_COORDINATE])
        height = (X[row, j] - ramps[ramp, RAMP_START]) * ramps[ramp, RAMP_SLOPE]
        for output in range(len(outputs)):
            coefficient = ramps[ramp, RAMP_COEFFICIENTS + output]
            outputs[output] += coefficient * minimum(maximum(height, 0), 1)
            if len(jacobian) and 0 <= height < 1:
                jacobian[output, j] += coefficient * ramps[ramp, RAMP_SLOPE]
    return error_scale


@inline
def compute_novelty(centres: Array, X: Array, row: int) -> float:
    """Return the unweighted distance from ``X[row]`` to the nearest of the tiled `centres`."""
    minima = full_like(load_panel(centres, 0, 0), math.inf)
    for tile in range(len(centres)):
        minima = minimum(compute_exact_distance(X, (row,), centres, tile, None), minima)
    return reduce_min(minima)


@kernel
def predict_mixture_rows(
    mixture: LocalMixture,
    X: Array,
    workspace: Array,
    outputs: Array,
    error_scales: Array,
    novelty_scores: Array,
    jacobians: Array,
) -> None:
    """Apply `evaluate_mixture` and, unless `novelty_scores` is empty, `compute_novelty`."""
    for row in range(len(X)):
        error_scales[row] = evaluate_mixture(
            mixture, X, row, workspace, outputs[row], jacobians[row]
        )
        if len(novelty_scores):
            novelty_scores[row] = compute_novelty(mixture.centres, X, row)


@kernel
def fill_row_responsibilities(tiles: Array, X: Array, workspace: Array, out: Array) -> None:
    """Write each row's responsibilities into `out`, tiles of shape (n, n_tiles, lanes)."""
    for row in range(len(X)):
        fill_responsibilities(tiles, 0, len(tiles), X, row, workspace)
        for tile in range(len(tiles)):
            store_panel(out, row, tile, load_panel(workspace, tile, RESPONSIBILITY))
