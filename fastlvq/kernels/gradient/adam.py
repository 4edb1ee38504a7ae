"""Minibatch gradient descent with Adam (Kingma and Ba) and decoupled weight decay."""

import math
from typing import NamedTuple

from fastlvq.kernels.gradient.losses import GradientWorkspace, Loss, add_gradient
from fastlvq.kernels.gradient.metric import Metric
from fastlvq.kernels.gradient.monotone_transform import (
    MonotoneTransform,
    add_transform_gradient,
    add_transform_shifts,
)
from fastlvq.kernels.runtime.jit import Array, inline, kernel
from fastlvq.kernels.simd.elementary import exp2
from fastlvq.kernels.simd.primitives import (
    full_like,
    load_panel,
    maximum,
    minimum,
    sqrt,
    store_panel,
)
from fastlvq.kernels.simd.tiles import fill_tile

# The planes of `OptimizerState.planes`.
VALUE, GRADIENT, FIRST_MOMENT, SECOND_MOMENT, RATE, DECAY, ANCHOR, AVERAGE = range(8)
# Adam's hyperparameters. β1 has the usual value. β2 and ε, usually 0.999 and 1e-8, are not tuned;
# tune them by the errors in the benchmark tables `accuracy` and `softlvq`.
_BETA_1, _BETA_2, _EPSILON = 0.9, 0.99, 1e-3
# Added to every gradient, so that the moments of an inactive parameter do not become subnormal.
_GRADIENT_OFFSET = 1e-15
# The bound on the magnitude of a relevance's base-2 logarithm, so that no distance overflows.
LOG_LIMIT = 20.0
_LN2 = math.log(2)


class OptimizerState(NamedTuple):
    """All trainable parameters, as one padded vector and as named views of it.

    A relevance is ``2 ** (shared + local)``, so that either term can be frozen or decayed.

    Attributes
    ----------
    planes : tiles of shape (8, n_lines)
        For each parameter: its value, its gradient, Adam's two moments, its learning rate, its rate
        of decay towards its anchor, that anchor, and the running mean of its values.
    metric, gradient : Metric
        Views of the first two planes, except that ``metric.weights`` is a view of `weight_lines`.
    weight_lines : tiles of shape (1, n)
        Workspace for the relevances.
    local_log_weights, shared_log_weights, shared_gradient
        Views of shapes (M, R), (R,) and (R,).
    transform, log_slopes, transform_gradient
        The monotone transform, whose slopes are workspace; their base-2 logarithms; and the
        gradient with respect to those.
    bounds : ndarray of shape (2, R)
        The minimum and the maximum of each prototype coordinate.
    sparsity : float
        The coefficient of the sum of the square roots of the relevances in the loss of a batch.
    n_tied : int
        The number of adjacent coordinates that share a relevance.
    n_rigid : int
        The number of leading coordinates that are pairs of interval bounds with a fixed width.
    """

    planes: Array
    metric: Metric
    gradient: Metric
    weight_lines: Array
    local_log_weights: Array
    shared_log_weights: Array
    shared_gradient: Array
    transform: MonotoneTransform
    log_slopes: Array
    transform_gradient: Array
    bounds: Array
    sparsity: float
    n_tied: int
    n_rigid: int


class BatchSource(NamedTuple):
    """The data from which batches are sampled.

    Attributes
    ----------
    X, y, floors
        The rows, their class indices, and the probability floor of the loss for each class.
    noise, swaps : ndarray of shape (any, D)
        Noise rows to add after the transform, and for each a mask of swap noise: 1 for the values
        to take from another row.
    """

    X: Array
    y: Array
    floors: Array
    noise: Array
    swaps: Array


@inline
def _prepare_parameters(state: OptimizerState) -> None:
    """Clip the prototypes to their bounds, and exponentiate the log relevances and log slopes."""
    prototypes, bounds = state.metric.prototypes, state.bounds
    for m in range(len(prototypes)):
        for j in range(prototypes.shape[1]):
            prototypes[m, j] = minimum(maximum(prototypes[m, j], bounds[0, j]), bounds[1, j])
    for feature in range(len(state.log_slopes)):
        for segment in range(state.log_slopes.shape[1]):
            log_slope = state.log_slopes[feature, segment]
            state.transform.slopes[feature, segment] = math.exp(log_slope * _LN2)
    weights, lines = state.metric.weights, state.weight_lines
    for m in range(len(weights)):
        for j in range(weights.shape[1]):
            weights[m, j] = state.local_log_weights[m, j] + state.shared_log_weights[j]
    for line in range(lines.shape[1]):
        log_weights = minimum(maximum(load_panel(lines, 0, line), -LOG_LIMIT), LOG_LIMIT)
        store_panel(lines, 0, line, exp2(log_weights, lines.itemsize))


@inline
def _fill_batch(
    source: BatchSource, indices: Array, transform: MonotoneTransform, batch: GradientWorkspace
) -> None:
    """Fill `batch` from `source`.

    The three rows of `indices` select the data rows, their partners for swap noise, and the noise.
    """
    raw, inputs = batch.raw, batch.inputs
    n_tiles, n_inputs, lanes = raw.shape
    for tile in range(n_tiles):
        start = tile * lanes
        for lane in range(lanes):
            label = source.y[indices[0, start + lane]]
            batch.labels[tile, 0, lane], batch.labels[tile, 1, lane] = label, source.floors[label]
        fill_tile(raw[tile:], source.X, start, indices[0])
        # Swap noise: ``raw += mask * (partner - raw)``, with `inputs` as workspace.
        if len(source.swaps):
            fill_tile(inputs[tile:], source.X, start, indices[1])
            for j in range(n_inputs):
                store_panel(inputs, tile, j, load_panel(inputs, tile, j) - load_panel(raw, tile, j))
            fill_tile(inputs[n_tiles:], source.swaps, start, indices[2])
            for j in range(n_inputs):
                change = load_panel(inputs, tile, j) * load_panel(inputs, n_tiles, j)
                store_panel(raw, tile, j, load_panel(raw, tile, j) + change)
        fill_tile(inputs[tile:], source.noise, start, indices[2])
        for j in range(n_inputs):
            store_panel(inputs, tile, j, load_panel(inputs, tile, j) + load_panel(raw, tile, j))
    add_transform_shifts(transform, raw, inputs)


@inline
def add_penalty(weights: Array, sparsity: float, gradient: Array) -> None:
    """Add the gradient of ``sparsity * sqrt(weights).sum()`` with respect to ``log(weights)``."""
    half_sparsity = full_like(weights[0, 0], sparsity / 2)
    for m in range(len(weights) if sparsity else 0):
        for j in range(weights.shape[1]):
            gradient[m, j] += half_sparsity * math.sqrt(weights[m, j])


@inline
def _sum_tied_gradients(state: OptimizerState) -> None:
    """Give tied parameters the sum of their gradients, so that they take equal steps."""
    local, shared, n_tied = state.gradient.weights, state.shared_gradient, state.n_tied
    prototype_gradient = state.gradient.prototypes
    for m in range(len(local)):
        for start in range(0, local.shape[1] if n_tied > 1 else 0, n_tied):
            for j in range(start + 1, start + n_tied):
                local[m, start] += local[m, j]
            for j in range(start + 1, start + n_tied):
                local[m, j] = local[m, start]
        for j in range(local.shape[1]):
            shared[j] += local[m, j]
        for j in range(0, state.n_rigid, 2):
            total = prototype_gradient[m, j] + prototype_gradient[m, j + 1]
            prototype_gradient[m, j] = prototype_gradient[m, j + 1] = total


@inline
def apply_adam_update(planes: Array, step: int, rate_multiplier: float, recency: float) -> None:
    """Apply one Adam step to `planes`, and zero the gradient."""
    first_correction = 1 / (1 - _BETA_1 ** (step + 1.0))
    second_correction = 1 / (1 - _BETA_2 ** (step + 1.0))
    average_weight = recency / (step + recency)
    for line in range(planes.shape[1]):
        value = load_panel(planes, VALUE, line)
        gradient = load_panel(planes, GRADIENT, line) + _GRADIENT_OFFSET
        first_moment = load_panel(planes, FIRST_MOMENT, line) * _BETA_1 + gradient * (1 - _BETA_1)
        second_moment = load_panel(planes, SECOND_MOMENT, line) * _BETA_2
        second_moment = second_moment + gradient * gradient * (1 - _BETA_2)
        denominator = sqrt(second_moment * second_correction) + _EPSILON
        update = first_moment * first_correction / denominator
        deviation = value - load_panel(planes, ANCHOR, line)
        update = update + deviation * load_panel(planes, DECAY, line)
        value = value - update * load_panel(planes, RATE, line) * rate_multiplier
        average = load_panel(planes, AVERAGE, line)
        store_panel(planes, VALUE, line, value)
        store_panel(planes, AVERAGE, line, average + (value - average) * average_weight)
        store_panel(planes, GRADIENT, line, gradient * 0)
        store_panel(planes, FIRST_MOMENT, line, first_moment)
        store_panel(planes, SECOND_MOMENT, line, second_moment)


@kernel
def run_adam_steps(
    state: OptimizerState,
    labels: Array,
    loss: Loss,
    source: BatchSource,
    indices: Array,
    first_step: int,
    rate_multipliers: Array,
    recency: float,
    batch: GradientWorkspace,
) -> None:
    """Run one step for each entry of `indices`, of shape (steps, 3, rows); see `_fill_batch`.

    `labels` holds the class index of each prototype, and `rate_multipliers` scales the learning
    rates of each step. The running mean of the parameters covers about the most recent fraction
    ``1 / recency`` of all steps.
    """
    metric, gradient, transform = state.metric, state.gradient, state.transform
    for step in range(len(indices)):
        _prepare_parameters(state)
        _fill_batch(source, indices[step], transform, batch)
        add_gradient(metric, labels, loss, batch, gradient)
        add_transform_gradient(
            transform, batch.raw, batch.row_gradients, metric.projection, state.transform_gradient
        )
        add_penalty(metric.weights, state.sparsity, gradient.weights)
        _sum_tied_gradients(state)
        apply_adam_update(state.planes, first_step + step, rate_multipliers[step], recency)
