"""The losses of SoftLVQ and GLVQ, and their gradients.

A prototype's *cost* for a row is its distance plus its offset, and its *slope* is the derivative of
the loss with respect to that cost. Both losses compare the costs in the row's class with those
outside it, and under both few prototypes have a significant slope. So costs and slopes are computed
with one row per lane, and gradients for one pair of row and prototype at a time.
"""

import math
from typing import NamedTuple

from fastlvq.kernels.gradient.metric import Metric, compute_costs, project_tile
from fastlvq.kernels.runtime.jit import Array, inline
from fastlvq.kernels.simd.elementary import exp2, log2
from fastlvq.kernels.simd.primitives import (
    Panel,
    count_trailing_zeros,
    full_like,
    load_panel,
    maximum,
    minimum,
    multiply_add,
    pack_mask,
    reduce_sum,
    store_panel,
    where,
)
from fastlvq.kernels.simd.tiles import fill_tile

_LN2 = math.log(2)
# The next four constants keep values in the range of float32, and are not hyperparameters.
_MIN_TOTAL = 1e-30  # keeps GLVQ's ratio finite where both distances are zero
_MIN_LOG_LIKELIHOOD = -40  # keeps products of likelihoods from being subnormal, which is slow
_MIN_LOG_ODDS, _MAX_LOG_ODDS = -40, 60  # keep the odds from being subnormal or infinite
# The fractional part of a row's sum of likelihoods times this factor serves as the random offset of
# the systematic sampling in `_compute_slopes`.
_DITHER_SCALE = 1024


class Loss(NamedTuple):
    """The loss function to minimise.

    Attributes
    ----------
    steepness : float
        0 selects SoftLVQ's ``-log2 (P(true class) + floor)``, with P proportional to the sum of
        ``2 ** -cost``. Otherwise GLVQ's ``1 / (1 + 2 ** (-steepness * (d+ - d-) / (d+ + d-)))``.
    quantum : float
        A SoftLVQ slope whose magnitude is below `quantum` is rounded at random to 0 or ±`quantum`,
        so that most pairs of row and prototype can be skipped.
    """

    steepness: float
    quantum: float


class GradientWorkspace(NamedTuple):
    """A batch of T tiles of rows, and the workspace for its gradient.

    Attributes
    ----------
    raw, inputs : tiles of shapes (T, D) and (T + 1, D)
        The rows, before and after the monotone transform and the noise. The last tile is workspace.
    projected, row_gradients : tiles of shape (T, R)
        The rows in the space of the metric, and the gradient of the loss with respect to those.
    labels : tiles of shape (T, 2)
        The class indices, as floats, and the floors of SoftLVQ's loss. A row whose probability is
        far below its floor is treated as label noise, and has a negligible gradient.
    slopes : tiles of shape (1, M)
    rows : ndarray of shape (2 * lanes, R)
        One tile of `projected` and then its gradient, in row-major order.
    """

    raw: Array
    inputs: Array
    projected: Array
    row_gradients: Array
    labels: Array
    slopes: Array
    rows: Array


@inline
def _compute_slopes(costs: Array, labels: Array, y: Panel, floor: Panel, loss: Loss) -> Panel:
    """Replace ``costs[0]`` by the slopes, and return the loss of each row.

    `labels` holds the class index of each prototype, and `y` that of each row.
    """
    true_cost = other_cost = full_like(y, math.inf)
    for m in range(len(labels)):
        cost, is_true_class = load_panel(costs, 0, m), y == labels[m]
        true_cost = minimum(where(is_true_class, cost, math.inf), true_cost)
        other_cost = minimum(where(is_true_class, math.inf, cost), other_cost)

    if loss.steepness:  # GLVQ
        total = true_cost + other_cost + _MIN_TOTAL
        value = 1 / (1 + exp2((other_cost - true_cost) / total * loss.steepness, costs.itemsize))
        slope = value * (1 - value) * (2 * _LN2 * loss.steepness) / total
        for m in range(len(labels)):
            cost, is_true_class = load_panel(costs, 0, m), y == labels[m]
            factor = where(is_true_class, other_cost, 0 - true_cost) / total
            is_nearest = cost == where(is_true_class, true_cost, other_cost)
            store_panel(costs, 0, m, where(is_nearest, factor * slope, 0))
        return value

    # SoftLVQ. Each sum is relative to its own minimum cost, so that neither can underflow.
    true_sum = other_sum = full_like(y, 0)
    for m in range(len(labels)):
        is_true_class = y == labels[m]
        log_likelihood = where(is_true_class, true_cost, other_cost) - load_panel(costs, 0, m)
        likelihood = exp2(maximum(log_likelihood, _MIN_LOG_LIKELIHOOD), costs.itemsize)
        store_panel(costs, 0, m, likelihood)
        true_sum = true_sum + where(is_true_class, likelihood, 0)
        other_sum = other_sum + where(is_true_class, 0, likelihood)
    log_odds = minimum(maximum(true_cost - other_cost, _MIN_LOG_ODDS), _MAX_LOG_ODDS)
    odds = other_sum / true_sum * exp2(log_odds, costs.itemsize)
    inverse_probability = (1 + odds) / (1 + floor * (1 + odds))
    true_class_slope = odds / (1 + odds) / (1 + floor * (1 + odds))
    true_scale, other_scale = true_class_slope / true_sum, (0 - true_class_slope) / other_sum
    # Systematic sampling: a small slope becomes `quantum` or zero, which is unbiased. Dropping
    # small slopes instead would favour attraction over repulsion, and the model could collapse.
    quantum = loss.quantum
    # Adding and then subtracting this rounds to an integer.
    rounding_bias = 1.5 / (2.0**-23 if costs.itemsize == 4 else 2.0**-52)
    inverse_quantum = 1 / quantum if quantum else 0.0
    cumulative = (true_sum + other_sum) * _DITHER_SCALE
    cumulative = cumulative - ((cumulative + rounding_bias) - rounding_bias)
    rounded = full_like(cumulative, 0)
    for m in range(len(labels)):
        slope = load_panel(costs, 0, m) * where(y == labels[m], true_scale, other_scale)
        is_small = maximum(slope, 0 - slope) < quantum
        cumulative = cumulative + where(is_small, maximum(slope, 0 - slope) * inverse_quantum, 0)
        previous, rounded = rounded, (cumulative + rounding_bias) - rounding_bias
        sampled = (rounded - previous) * where(slope < 0, -quantum, full_like(slope, quantum))
        store_panel(costs, 0, m, where(is_small, sampled, slope))
    return log2(inverse_probability, costs.itemsize)


@inline
def _add_pair_gradient(
    metric: Metric, gradient: Metric, m: int, rows: Array, lane: int, slope: float
) -> None:
    """Add `slope` times the gradient of the cost of prototype `m` for ``rows[lane]``.

    ``gradient.weights`` is with respect to the logarithms of the weights.
    """
    prototypes, n_coordinates = metric.prototypes, rows.shape[1]
    gradient_row, twice_slope = lane + (len(rows) >> 1), slope + slope
    gradient.offsets[m] += slope
    for start in range(0, metric.local_maps.shape[1], n_coordinates):
        map_row, map_gradient = metric.local_maps[m, start:], gradient.local_maps[m, start:]
        component = full_like(slope, 0)
        for j in range(n_coordinates):
            component += map_row[j] * (rows[lane, j] - prototypes[m, j])
        for j in range(n_coordinates):
            map_gradient[j] += twice_slope * component * (rows[lane, j] - prototypes[m, j])
            gradient.prototypes[m, j] -= twice_slope * component * map_row[j]
    for j in range(0 if metric.local_maps.shape[1] else n_coordinates):
        difference = rows[lane, j] - prototypes[m, j]
        half_gradient = slope * metric.weights[m, j] * difference
        gradient.prototypes[m, j] -= half_gradient + half_gradient
        gradient.weights[m, j] += half_gradient * difference
        rows[gradient_row, j] += half_gradient + half_gradient


@inline
def add_gradient(
    metric: Metric, labels: Array, loss: Loss, batch: GradientWorkspace, gradient: Metric
) -> float:
    """Add the gradient of the total loss of `batch` to `gradient`, and return that loss."""
    _, inputs, projected, row_gradients, targets, slopes, rows = batch
    n_tiles, n_coordinates, lanes = projected.shape
    n_projected, total_loss = len(metric.projection), 0.0
    for tile in range(n_tiles):
        project_tile(inputs, projected, tile, metric.projection)
        compute_costs(projected, tile, metric, False, slopes)
        y, floor = load_panel(targets, tile, 0), load_panel(targets, tile, 1)
        total_loss += reduce_sum(_compute_slopes(slopes, labels, y, floor, loss))
        for lane in range(lanes):
            for j in range(n_coordinates):
                rows[lane, j], rows[lanes + lane, j] = projected[tile, j, lane], 0
        for m in range(len(labels)):
            slope = load_panel(slopes, 0, m)
            active_lanes = pack_mask(maximum(slope, 0 - slope) > 0)
            while active_lanes:
                lane = count_trailing_zeros(active_lanes)
                active_lanes &= active_lanes - 1
                _add_pair_gradient(metric, gradient, m, rows, lane, slopes[0, m, lane])
        fill_tile(row_gradients[tile:], rows, lanes, None)

    for row in range(n_projected):
        coordinate = n_coordinates - n_projected + row
        for j in range(inputs.shape[1]):
            products = load_panel(row_gradients, 0, coordinate) * load_panel(inputs, 0, j)
            for tile in range(1, n_tiles):
                products = multiply_add(
                    load_panel(row_gradients, tile, coordinate),
                    load_panel(inputs, tile, j),
                    products,
                )
            gradient.projection[row, j] += reduce_sum(products)
    return total_loss
