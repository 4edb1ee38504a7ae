"""The kernel's loss against a NumPy reference, and its gradient against finite differences."""

import numpy as np
import pytest
from numba import njit
from numpy.testing import assert_allclose
from scipy.special import logsumexp

from fastlvq.gradient.adam import allocate_batch
from fastlvq.kernels.gradient.adam import add_penalty
from fastlvq.kernels.gradient.losses import Loss, add_gradient
from fastlvq.kernels.gradient.metric import Metric
from fastlvq.kernels.gradient.monotone_transform import (
    MonotoneTransform,
    add_transform_gradient,
    add_transform_shifts,
)
from fastlvq.kernels.simd.tiles import to_tiles
from fastlvq.preprocessing.monotone import apply_monotone_transform

N_ROWS, SPARSITY, FLOORS = 64, 0.7, np.array([0.0, 0.02, 0.3])
add_gradient_compiled = njit(lambda *arguments: add_gradient(*arguments))


@njit
def add_full_gradient(metric, transform, labels, loss, batch, gradient, transform_gradient):
    add_transform_shifts(transform, batch.raw, batch.inputs)
    value = add_gradient(metric, labels, loss, batch, gradient)
    add_transform_gradient(
        transform, batch.raw, batch.row_gradients, metric.projection, transform_gradient
    )
    add_penalty(metric.weights, SPARSITY, gradient.weights)
    return value


def apply_reference_transform(X, transform):
    """Interpolate linearly between the knots of `transform`, shifted so that 0 maps to 0."""
    X = X.copy()
    for columns, edges, slopes in zip(*transform, strict=True):
        knots = np.r_[-100, edges, 100]
        knot_values = np.r_[0, np.cumsum(np.diff(knots) * np.r_[1, slopes, 1])]
        X[:, columns] = np.interp(X[:, columns], knots, knot_values) - np.interp(
            0, knots, knot_values
        )
    return X


def compute_reference_loss(model, X, y, labels, steepness):
    """Return the summed loss of `model`, a `Metric` whose weights are base-2 logarithms."""
    projection, prototypes, log_weights, local_maps, offsets = model
    n_kept = prototypes.shape[1] - len(projection)
    differences = np.hstack([X[:, :n_kept], X @ projection.T])[:, None] - prototypes
    if local_maps.size:
        maps = local_maps.reshape(len(labels), -1, X.shape[1])
        costs = (np.einsum("mrj,nmj->nmr", maps, differences) ** 2).sum(axis=2) + offsets
    else:
        costs = (2**log_weights * differences**2).sum(axis=2) + offsets
    is_true_class = y[:, None] == labels
    if steepness:
        true_costs, rival_costs = (
            np.where(mask, costs, np.inf).min(axis=1) for mask in (is_true_class, ~is_true_class)
        )
        return (
            1 / (1 + 2 ** (-steepness * (true_costs - rival_costs) / (true_costs + rival_costs)))
        ).sum()
    scores = -np.log(2) * costs
    probabilities = np.exp(logsumexp(scores, axis=1, b=is_true_class) - logsumexp(scores, axis=1))
    return -np.log2(probabilities + FLOORS[y]).sum()


@pytest.mark.parametrize("steepness", [0.0, 3.0], ids=["soft", "glvq"])
@pytest.mark.parametrize(
    ("rank", "width", "local_rank", "n_transformed"),
    [(0, 5, 0, 2), (2, 2, 0, 0), (4, 9, 0, 2), (0, 5, 3, 0)],
    ids=["relevances and a transform", "low-rank map", "combined", "local maps"],
)
def test_gradient_matches_finite_differences(steepness, rank, width, local_rank, n_transformed):
    rng = np.random.default_rng(0)
    X, y, labels = rng.normal(size=(N_ROWS, 5)), rng.integers(3, size=N_ROWS), np.arange(7) % 3
    shapes = (rank, 5), (7, width), (7, width), (7, 5 * local_rank)
    model = Metric(*(rng.normal(0, 0.5, shape) for shape in shapes), offsets=rng.random(7))
    columns = np.array([[0, 1], [3, 4]])[:n_transformed]
    edges = np.sort(rng.normal(size=(n_transformed, 5)))
    log_slopes = rng.normal(0, 0.5, (n_transformed, 4))
    transform = MonotoneTransform(columns, edges, 2**log_slopes)
    assert_allclose(
        apply_monotone_transform(X, transform), apply_reference_transform(X, transform), atol=1e-12
    )

    def compute_data_loss():
        transformed = apply_reference_transform(X, MonotoneTransform(columns, edges, 2**log_slopes))
        return compute_reference_loss(model, transformed, y, labels, steepness)

    batch = allocate_batch(N_ROWS, 5, model.prototypes)
    batch.raw[:] = batch.inputs[:-1] = to_tiles(X, 0)
    batch.labels[:] = to_tiles(np.column_stack([y, FLOORS[y]]), 0)
    gradient, transform_gradient = Metric(*map(np.zeros_like, model)), np.zeros_like(log_slopes)
    metric, loss = model._replace(weights=2**model.weights), Loss(steepness, 0.0)
    value = add_full_gradient(metric, transform, labels, loss, batch, gradient, transform_gradient)
    gradient.weights[:] *= np.log(2)  # the kernel differentiates by natural logarithms
    transform_gradient *= np.log(2)

    assert value == pytest.approx(compute_data_loss(), rel=1e-9)
    for values, actual in zip([*model, log_slopes], [*gradient, transform_gradient], strict=True):
        expected = np.zeros_like(values)
        for index in np.ndindex(values.shape):
            for step in (1e-6, -1e-6):
                values[index] += step
                penalty = SPARSITY * np.sqrt(2**model.weights).sum()
                expected[index] += (compute_data_loss() + penalty) / (2 * step)
                values[index] -= step
        assert_allclose(actual, expected, atol=1e-6)


def test_sampled_gradient_is_unbiased():
    rng = np.random.default_rng(0)
    labels, empty = np.arange(300) % 3, np.empty((300, 0))
    model = Metric(
        np.empty((0, 2)), rng.normal(size=(300, 2)), np.full((300, 2), 0.1), empty, np.zeros(300)
    )
    batch = allocate_batch(N_ROWS, 2, model.prototypes)
    exact, sampled = (Metric(*map(np.zeros_like, model)) for _ in range(2))
    batch.labels[:] = 0
    for _ in range(300):
        batch.inputs[:] = rng.normal(size=batch.inputs.shape)
        add_gradient_compiled(model, labels, Loss(0.0, 0.0), batch, exact)
        add_gradient_compiled(model, labels, Loss(0.0, 0.05), batch, sampled)
    assert 0 < np.abs(sampled.offsets / exact.offsets - 1).mean() < 0.03
