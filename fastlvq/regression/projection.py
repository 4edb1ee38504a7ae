"""Fit a local linear mixture to a smooth function by variable projection (Golub and Pereyra).

Given the responsibilities, the local models are one ridge solve. L-BFGS then minimizes the
logarithm of the remaining squared error over w, log λ and b.
"""

from collections.abc import Generator
from dataclasses import replace

import numpy as np
from scipy import linalg, optimize

from fastlvq.kernels.regression.training import add_gradients, fill_design_matrix
from fastlvq.kernels.runtime.jit import Array
from fastlvq.kernels.simd.tiles import allocate_tiles, from_tiles
from fastlvq.parallel.row_ranges import iterate_row_ranges, sum_row_ranges
from fastlvq.preprocessing.dataset import Dataset
from fastlvq.regression.parameters import MixtureParameters

# These were tuned on the table `surrogate` of `asv_bench.compare`.
_RIDGE = 1e-6  # in units of rows
_RELATIVE_RIDGE = 1e-13  # of the diagonal, which keeps it positive definite after rounding
_EPOCH_ITERATIONS = 8, 12, 20, 30, 30, 40
_RANGE_COUNT = 4  # few, since each range of rows gives a whole Gram matrix
_BLAS_COST, _PARAMETER_COST = 1, 20  # of one multiplication; of one parameter and row


def solve_local_models(
    state: MixtureParameters, dataset: Dataset, n_jobs: int | None
) -> MixtureParameters:
    """Return `state` with the local models that minimize the penalized squared error."""
    tiles, X, Y = state.tiles, dataset.X, dataset.continuous_target.outputs
    factors = np.sqrt(dataset.get_relative_weights())
    shape = (len(tiles), X.shape[1] + 1, tiles.shape[2])

    def sum_range(rows: slice) -> Array:
        design = allocate_tiles(len(X[rows]), shape[0] * shape[1], np.float64)
        fill_design_matrix(
            tiles, X[rows], factors[rows], allocate_tiles(len(tiles), 1, float), design
        )
        design = design.reshape(len(design), -1)
        return np.hstack([design.T @ design, design.T @ (Y[rows] * factors[rows, None])])

    n_terms = int(np.prod(shape))
    moments = sum_row_ranges(sum_range, len(X), _BLAS_COST * n_terms**2, n_jobs, _RANGE_COUNT)
    gram, diagonal = moments[:, :n_terms], np.diag_indices(n_terms)
    gram[diagonal] += _RIDGE + _RELATIVE_RIDGE * gram[diagonal]
    solution = linalg.cho_solve(linalg.cho_factor(gram), moments[:, n_terms:])
    by_prototype = (
        solution.reshape(*shape, -1).transpose(0, 2, 3, 1).reshape(-1, Y.shape[1], shape[1])
    )
    solved = replace(state, values=state.values.copy())
    solved.local_models[:] = by_prototype[: len(state.values)]
    return solved


def compute_error_gradient(
    state: MixtureParameters, dataset: Dataset, n_jobs: int | None
) -> tuple[float, Array]:
    """Return the weighted squared error on `dataset`, and its gradient by ``state.values``."""
    tiles = state.tiles
    Y = dataset.continuous_target.outputs
    weights = dataset.get_relative_weights()

    def sum_range(rows: slice) -> tuple[float, Array]:
        gradient, workspace = np.zeros_like(tiles), allocate_tiles(len(tiles), 3, float)
        error = add_gradients(tiles, dataset.X[rows], Y[rows], weights[rows], workspace, gradient)
        return error, gradient

    row_cost = _PARAMETER_COST * tiles.size
    error, gradient = 0.0, np.zeros_like(tiles)
    for range_error, range_gradient in iterate_row_ranges(sum_range, len(Y), row_cost, n_jobs):
        error, gradient = error + range_error, gradient + range_gradient
    return error, 2 * from_tiles(gradient, len(state.values))


def iterate_projection_epochs(
    state: MixtureParameters, dataset: Dataset, n_jobs: int | None
) -> Generator[MixtureParameters]:
    """Yield the mixture after each of a few runs of L-BFGS."""
    n_free = 2 * state.n_coordinates + 1

    def project(free_values: Array) -> MixtureParameters:
        values = state.values.copy()
        values[:, :n_free] = free_values.reshape(-1, n_free)
        return solve_local_models(replace(state, values=values), dataset, n_jobs)

    def compute_objective(free_values: Array) -> tuple[float, Array]:
        solved = project(free_values)
        # The local models are optimal, so their own change adds nothing to the gradient.
        error, gradient = compute_error_gradient(solved, dataset, n_jobs)
        error += _RIDGE * (np.square(solved.local_models).sum() + 1)
        return np.log(error), gradient[:, :n_free].ravel() / error

    for n_iterations in _EPOCH_ITERATIONS:
        start, options = state.values[:, :n_free].ravel(), {"maxiter": n_iterations, "maxcor": 25}
        result = optimize.minimize(
            compute_objective, start, jac=True, method="L-BFGS-B", options=options
        )
        state = project(result.x)
        yield state
