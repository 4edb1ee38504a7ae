"""Drive the Adam kernel: allocate the parameters, sample batches, and extract the model."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from fastlvq.kernels.gradient.adam import (
    ANCHOR,
    AVERAGE,
    DECAY,
    GRADIENT,
    LOG_LIMIT,
    RATE,
    VALUE,
    BatchSource,
    OptimizerState,
    run_adam_steps,
)
from fastlvq.kernels.gradient.losses import GradientWorkspace, Loss
from fastlvq.kernels.gradient.metric import Metric
from fastlvq.kernels.gradient.monotone_transform import MonotoneTransform
from fastlvq.kernels.runtime.arrays import as_readonly_contiguous
from fastlvq.kernels.runtime.jit import Array
from fastlvq.kernels.simd.tiles import allocate_tiles
from fastlvq.parallel.context import ExecutionContext
from fastlvq.parallel.row_ranges import MAX_RANGE_COST, ProgressCallback
from fastlvq.parallel.thread_pool import map_tasks

# The fixed cost of a row, in cost units. It only bounds the latency of Ctrl-C.
_ROW_COST = 20_000
# Replicas are averaged after this many steps. With more, the prototypes of the same index in
# different replicas diverge too far to be averaged.
_STEPS_PER_SYNCHRONIZATION = 16


class ParameterGroup(NamedTuple):
    """One parameter array: its initial values, learning rate (0 freezes it) and weight decay."""

    values: Array
    rate: float = 0.0
    decay: float = 0.0


class ParameterGroups(NamedTuple):
    """The parameter arrays of a model: those of `Metric`, in order, then two of logarithms."""

    projection: ParameterGroup
    prototypes: ParameterGroup
    local_log_weights: ParameterGroup
    local_maps: ParameterGroup
    offsets: ParameterGroup
    shared_log_weights: ParameterGroup
    log_slopes: ParameterGroup


class OptimizerConfig(NamedTuple):
    """The configuration of `AdamOptimizer`.

    See `run_adam_steps` for `recency`, and `OptimizerState` for `sparsity`, `n_tied` and `n_rigid`.
    """

    batch_rows: int
    n_replicas: int = 1
    recency: float = 1e30
    sparsity: float = 0.0
    n_tied: int = 1
    n_rigid: int = 0


def _split_plane(plane: Array, groups: ParameterGroups) -> list[Array]:
    """Return views of one of `OptimizerState.planes`, with the shapes of the `groups`."""
    flat, views = plane.reshape(-1), []
    for group in groups:
        views.append(flat[: group.values.size].reshape(group.values.shape))
        flat = flat[group.values.size :]
    return views


def allocate_parameters(
    groups: ParameterGroups, transform: MonotoneTransform, bounds: Array, config: OptimizerConfig
) -> OptimizerState:
    """Return an optimizer state that holds the initial values of `groups`."""
    dtype = groups.prototypes.values.dtype
    n_prototypes, n_coordinates = groups.prototypes.values.shape
    lanes = allocate_tiles(0, 0, dtype).shape[2]
    planes = allocate_tiles(
        AVERAGE + 1, sum(group.values.size for group in groups) // lanes + 1, dtype
    )
    weight_lines = allocate_tiles(1, n_prototypes * n_coordinates // lanes + 1, dtype)
    planes[:], weight_lines[:] = 0, 0
    for plane, field in (VALUE, "values"), (RATE, "rate"), (DECAY, "decay"):
        for view, group in zip(_split_plane(planes[plane], groups), groups, strict=True):
            view[:] = getattr(group, field)
    planes[ANCHOR] = planes[AVERAGE] = planes[VALUE]

    *values, shared_log_weights, log_slopes = _split_plane(planes[VALUE], groups)
    *gradients, shared_gradient, transform_gradient = _split_plane(planes[GRADIENT], groups)
    metric = Metric(*values)
    weights = weight_lines.reshape(-1)[: n_prototypes * n_coordinates].reshape(
        n_prototypes, n_coordinates
    )
    return OptimizerState(
        planes, metric._replace(weights=weights), Metric(*gradients), weight_lines,
        metric.weights, shared_log_weights, shared_gradient,
        transform._replace(slopes=transform.slopes.copy()), log_slopes, transform_gradient, bounds,
        float(config.sparsity), int(config.n_tied), int(config.n_rigid),
    )  # fmt: skip


def allocate_batch(n_rows: int, n_inputs: int, prototypes: Array) -> GradientWorkspace:
    """Return a workspace for `n_rows` rows of `n_inputs` coordinates."""
    (n_prototypes, n_coordinates), dtype = prototypes.shape, prototypes.dtype
    lanes = allocate_tiles(0, 0, dtype).shape[2]
    n_tiles = n_rows // lanes
    return GradientWorkspace(
        raw=allocate_tiles(n_tiles, n_inputs, dtype),
        inputs=allocate_tiles(n_tiles + 1, n_inputs, dtype),
        projected=allocate_tiles(n_tiles, n_coordinates, dtype),
        row_gradients=allocate_tiles(n_tiles, n_coordinates, dtype),
        labels=allocate_tiles(n_tiles, 2, dtype),
        slopes=allocate_tiles(1, n_prototypes, dtype),
        rows=np.empty((2 * lanes, n_coordinates), dtype),
    )


class AdamOptimizer:
    """Trains a model with Adam, on one or more replicas.

    A replica is a copy of the parameters and of Adam's moments. Replicas take a few steps in
    parallel, each on its own batches, and then continue from their mean parameters. Their number
    does not depend on the thread count.
    """

    def __init__(
        self,
        groups: ParameterGroups,
        transform: MonotoneTransform,
        labels: Array,
        loss: Loss,
        batch_source: BatchSource,
        config: OptimizerConfig,
    ) -> None:
        self.groups, self.loss, self.batch_source, self.config = groups, loss, batch_source, config
        self.labels, self.n_steps = as_readonly_contiguous(labels, np.intp), 0
        prototypes = groups.prototypes.values
        self.bounds = np.full((2, prototypes.shape[1]), [[-np.inf], [np.inf]], prototypes.dtype)
        self._replicas = [
            (
                allocate_parameters(groups, transform, self.bounds, config),
                allocate_batch(config.batch_rows, batch_source.X.shape[1], prototypes),
            )
            for _ in range(config.n_replicas)
        ]

    @property
    def step_rows(self) -> int:
        """The number of rows per step, over all replicas."""
        return self.config.batch_rows * len(self._replicas)

    def run_steps(
        self,
        sample_rows: Callable[[int], Array],
        stop_step: int,
        total_steps: int,
        context: ExecutionContext,
        progress_callback: ProgressCallback,
    ) -> None:
        """Train until `stop_step` of a schedule of `total_steps`, on rows from `sample_rows`."""
        batch_rows, n_replicas = self.config.batch_rows, len(self._replicas)
        step_cost = batch_rows * (self._replicas[0][0].planes[0].size + _ROW_COST)
        steps_per_call = (
            MAX_RANGE_COST // step_cost + 1 if n_replicas == 1 else _STEPS_PER_SYNCHRONIZATION
        )
        for start_step in range(self.n_steps, stop_step, steps_per_call):
            rate_multipliers = (
                1 - np.arange(start_step, min(start_step + steps_per_call, stop_step)) / total_steps
            )
            # For each step: the rows, the rows that they swap values with, and the noise rows.
            batch_indices = np.empty((n_replicas, len(rate_multipliers), 3, batch_rows), np.intp)
            shape = batch_indices[:, :, 0].shape
            batch_indices[:, :, 0] = sample_rows(len(rate_multipliers) * self.step_rows).reshape(
                shape
            )
            batch_indices[:, :, 1] = np.roll(batch_indices[:, :, 0], 1, axis=2)
            batch_indices[:, :, 2] = context.rng.integers(len(self.batch_source.noise), size=shape)
            map_tasks(
                partial(self._run_replica, batch_indices, rate_multipliers),
                range(n_replicas),
                context.n_jobs,
            )
            if n_replicas > 1:
                mean = self._average_plane(VALUE)
                for parameters, _ in self._replicas:
                    parameters.planes[VALUE] = mean
            self.n_steps += len(rate_multipliers)
            progress_callback(len(rate_multipliers) * self.step_rows)

    def _run_replica(
        self, batch_indices: Array, rate_multipliers: Array, replica_index: int
    ) -> None:
        parameters, workspace = self._replicas[replica_index]
        run_adam_steps(
            parameters, self.labels, self.loss, self.batch_source, batch_indices[replica_index],
            self.n_steps, rate_multipliers, float(self.config.recency), workspace,
        )  # fmt: skip

    def _average_plane(self, plane: int) -> Array:
        total = self._replicas[0][0].planes[plane].copy()
        for parameters, _ in self._replicas[1:]:
            total += parameters.planes[plane]
        return total / np.float32(len(self._replicas))

    def get_averaged_model(self) -> tuple[Metric, MonotoneTransform]:
        """Return a copy of the running mean of the parameters."""
        *values, shared_log_weights, log_slopes = _split_plane(
            self._average_plane(AVERAGE), self.groups
        )
        metric = Metric(*(array.copy() for array in values))
        weights = np.exp2((metric.weights + shared_log_weights).clip(-LOG_LIMIT, LOG_LIMIT))
        transform = self._replicas[0][0].transform._replace(slopes=np.exp2(log_slopes))
        return metric._replace(weights=weights), transform
