"""Fit a local linear mixture to noisy residuals by Adam."""

from collections.abc import Generator
from dataclasses import replace

import numpy as np

from fastlvq.kernels.gradient import adam
from fastlvq.kernels.regression.training import run_mixture_steps
from fastlvq.kernels.runtime.arrays import as_readonly_contiguous
from fastlvq.kernels.runtime.jit import Array
from fastlvq.kernels.simd.tiles import allocate_tiles, from_tiles
from fastlvq.models.local_mixture import pack_parameters
from fastlvq.parallel.context import ExecutionContext
from fastlvq.parallel.row_ranges import MAX_RANGE_COST
from fastlvq.parallel.thread_pool import check_cancellation
from fastlvq.preprocessing.dataset import Dataset
from fastlvq.regression.parameters import MixtureParameters

# These were tuned on the table `regression` of `asv_bench.compare`.
_BATCH_ROWS = 64
_RECENCY = 3.0  # the result is the mean over about the last 1 / `_RECENCY` of the steps
# The learning rates of w, log λ, b, c and A, and their decay towards the initial values.
_RATES = 0.03, 0.16, 0.04, 0.04, 0.02
_DECAYS = 0.0, 0.0, 0.0, 0.0, 0.1
_FULL_RATE_COORDINATES = 10  # with more, the rate of A falls, since the noise of all slopes adds up
# The steps of the first epoch, the growth of later ones, and the limit in passes and in all.
_FIRST_EPOCH_STEPS, _EPOCH_GROWTH = 30, 1.6
_MAX_PASSES, _MAX_STEPS = 300, 10_000
_PARAMETER_COST = 10  # of one parameter and row, in cost units


def iterate_adam_epochs(
    initial: MixtureParameters,
    X: Array,
    residuals: Array,
    dataset: Dataset,
    rows: Array,
    context: ExecutionContext,
) -> Generator[MixtureParameters]:
    """Yield `initial`, and then the mixture after each epoch on the `residuals` of `rows`.

    `X` is the rows of `dataset` in float32.
    """
    yield initial
    n_coordinates, n_outputs = X.shape[1], residuals.shape[1]
    tiles = pack_parameters(initial.values.astype(np.float32), n_coordinates)
    planes = allocate_tiles(adam.AVERAGE + 1, len(tiles) * tiles.shape[1], np.float32)
    by_tile = planes.reshape(len(planes), *tiles.shape)
    by_tile[:] = 0
    by_tile[[adam.VALUE, adam.ANCHOR, adam.AVERAGE]] = tiles
    model_groups = np.tile(np.append(3, np.full(n_coordinates, 4)), n_outputs)
    groups = np.append(np.repeat([0, 1, 2], [n_coordinates, n_coordinates, 1]), model_groups)
    rates = np.array(_RATES)
    rates[-1] *= min(_FULL_RATE_COORDINATES / n_coordinates, 1) ** 0.5
    by_tile[adam.RATE], by_tile[adam.DECAY] = rates[groups, None], np.take(_DECAYS, groups)[:, None]

    # In units of its own error, no output dominates the gradient, and one rate suits any noise.
    scales = np.sqrt(np.square(residuals[rows]).mean(axis=0))
    Y = as_readonly_contiguous(residuals / np.where(scales > 0, scales, 1), np.float32)
    weights = None if dataset.weights is None else dataset.weights[rows]
    sample_rows = Dataset(rows[:, None], 1, None, weights).make_row_sampler(context.rng)
    workspace = allocate_tiles(len(tiles), 3, np.float32)
    steps_per_call = max(MAX_RANGE_COST // (_PARAMETER_COST * _BATCH_ROWS * tiles.size), 1)
    max_steps = max(
        min(_MAX_PASSES * len(rows) // _BATCH_ROWS, _MAX_STEPS), 2 * len(rows) // _BATCH_ROWS
    )
    step, stop_step = 0, _FIRST_EPOCH_STEPS
    while step < max_steps:
        for first_step in range(step, stop_step, steps_per_call):
            check_cancellation()
            n_steps = min(steps_per_call, stop_step - first_step)
            batches = rows[sample_rows(n_steps * _BATCH_ROWS)].reshape(n_steps, _BATCH_ROWS)
            run_mixture_steps(
                planes, by_tile[adam.VALUE], by_tile[adam.GRADIENT], X, Y, batches, first_step,
                _RECENCY, tiles, workspace,
            )  # fmt: skip
        step, stop_step = stop_step, min(round(stop_step * _EPOCH_GROWTH), max_steps)
        values = from_tiles(by_tile[adam.AVERAGE], len(initial.values)).astype(np.float64)
        state = replace(initial, values=values)
        state.local_models[:] *= scales[:, None]
        yield state
