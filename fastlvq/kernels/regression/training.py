"""The gradient of a local linear mixture's squared error, its Adam steps, and its design matrix.

The *parameters* are the tiles of `kernels.regression.mixture`, with log2 λ in place of λ.
"""

from fastlvq.kernels.gradient.adam import LOG_LIMIT, apply_adam_update
from fastlvq.kernels.regression.mixture import (
    LN2,
    LOCAL_VALUES,
    RESPONSIBILITY,
    evaluate_member,
    fill_responsibilities,
    get_model_column,
)
from fastlvq.kernels.runtime.jit import Array, inline, kernel
from fastlvq.kernels.simd.elementary import exp2
from fastlvq.kernels.simd.primitives import (
    Panel,
    full_like,
    load_panel,
    minimum,
    multiply_add,
    store_panel,
)
from fastlvq.kernels.simd.tiles import prefetch_rows


@inline
def _add_product(tiles: Array, tile: int, column: int, a: Panel, b: Panel) -> None:
    store_panel(tiles, tile, column, multiply_add(a, b, load_panel(tiles, tile, column)))


@inline
def _add_row_gradient(
    tiles: Array, X: Array, Y: Array, row: int, weight: float, workspace: Array, gradient: Array
) -> float:
    """Add the gradient of half the weighted squared error of one row; return the squared error.

    `workspace` is tiles with the `LOCAL_VALUES`, and one more column.
    """
    n_tiles, n_coordinates, squared_error = len(tiles), X.shape[1], 0.0
    fill_responsibilities(tiles, 0, n_tiles, X, row, workspace)
    logit_gradients = LOCAL_VALUES + 1
    for tile in range(n_tiles):
        store_panel(workspace, tile, logit_gradients, full_like(load_panel(tiles, 0, 0), 0))
    for output in range(Y.shape[1]):
        value = evaluate_member(tiles, 0, n_tiles, X, row, output, workspace, LOCAL_VALUES)
        error, column = value - Y[row, output], get_model_column(n_coordinates, output)
        squared_error += weight * error * error
        for tile in range(n_tiles):
            errors = load_panel(workspace, tile, RESPONSIBILITY) * (weight * error)
            deviations = load_panel(workspace, tile, LOCAL_VALUES) - value
            _add_product(workspace, tile, logit_gradients, errors, deviations * LN2)
            _add_product(gradient, tile, column, errors, 1)
            for j in range(n_coordinates):
                difference = X[row, j] - load_panel(tiles, tile, j)
                _add_product(gradient, tile, column + 1 + j, errors, difference)
                _add_product(gradient, tile, j, 0 - errors, load_panel(tiles, tile, column + 1 + j))
    for tile in range(n_tiles):
        errors = load_panel(workspace, tile, logit_gradients)
        _add_product(gradient, tile, 2 * n_coordinates, errors, 1)
        for j in range(n_coordinates):
            difference = X[row, j] - load_panel(tiles, tile, j)
            slopes = difference * load_panel(tiles, tile, n_coordinates + j)
            _add_product(gradient, tile, j, errors * 2, slopes)
            _add_product(gradient, tile, n_coordinates + j, errors * -LN2, slopes * difference)
    return squared_error


@kernel
def add_gradients(
    tiles: Array, X: Array, Y: Array, weights: Array, workspace: Array, gradient: Array
) -> float:
    """Add the gradient over all rows with respect to the parameters; return the squared error."""
    squared_error = 0.0
    for row in range(len(X)):
        squared_error += _add_row_gradient(tiles, X, Y, row, weights[row], workspace, gradient)
    return squared_error


@kernel
def run_mixture_steps(
    planes: Array,
    parameters: Array,
    gradient: Array,
    X: Array,
    Y: Array,
    batches: Array,
    first_step: int,
    recency: float,
    tiles: Array,
    workspace: Array,
) -> None:
    """Take an Adam step for each row of `batches`, which holds row indices.

    `parameters` and `gradient` are views of `planes`; see `apply_adam_update`. `tiles` is workspace
    with their shape.
    """
    n_coordinates, batch_size = X.shape[1], batches.shape[1]
    for step in range(len(batches)):
        for tile in range(len(tiles)):
            for column in range(tiles.shape[1]):
                values = load_panel(parameters, tile, column)
                if n_coordinates <= column < 2 * n_coordinates:
                    values = exp2(minimum(values, LOG_LIMIT), tiles.itemsize)
                store_panel(tiles, tile, column, values)
        for index in range(batch_size):
            next_row = int(batches[step, minimum(index + 2, batch_size - 1)])
            prefetch_rows(X, next_row, next_row + 1)
            _add_row_gradient(
                tiles, X, Y, batches[step, index], 1 / batch_size, workspace, gradient
            )
        apply_adam_update(planes, first_step + step, 1.0, recency)


@kernel
def fill_design_matrix(
    tiles: Array, X: Array, factors: Array, workspace: Array, out: Array
) -> None:
    """Write each row's derivatives by c and A of one output, times its entry of `factors`.

    `out` is tiles of shape (n, n_tiles * (d + 1), lanes).
    """
    for row in range(len(X)):
        fill_responsibilities(tiles, 0, len(tiles), X, row, workspace)
        for tile in range(len(tiles)):
            column = tile * (X.shape[1] + 1)
            responsibilities = load_panel(workspace, tile, RESPONSIBILITY) * factors[row]
            store_panel(out, row, column, responsibilities)
            for j in range(X.shape[1]):
                difference = X[row, j] - load_panel(tiles, tile, j)
                store_panel(out, row, column + 1 + j, responsibilities * difference)
