"""Allocation-free functions of a regressor on one row; see `calls` for `state` and `x`.

`out` receives ``model.predict(X)[row].ravel()``: a value for each output, or two for an interval.
"""

import math
from typing import Any

from fastlvq.kernels.neighbors.bvh import search_bvh
from fastlvq.kernels.one_row.arguments import compile_public
from fastlvq.kernels.one_row.calls import ABSTAINED, BAD_THRESHOLD, raise_for_status
from fastlvq.kernels.one_row.pipeline import (
    WRONG_SHAPE,
    compute_row_typicality,
    count_raw_values,
    read_row,
)
from fastlvq.kernels.one_row.regression_states import (
    MixtureRegressorState,
    NeighborsRegressorState,
    RegressorState,
    TreeRegressorState,
)
from fastlvq.kernels.one_row.states import get_bvh, get_row_transform
from fastlvq.kernels.regression.decoding import apply_chain_rule, decode_outputs
from fastlvq.kernels.regression.mixture import LocalMixture, compute_novelty, evaluate_mixture
from fastlvq.kernels.regression.neighbors import average_neighbors
from fastlvq.kernels.runtime.jit import Array, dispatch_by_state, inline
from fastlvq.kernels.simd.primitives import allocate_on_stack
from fastlvq.kernels.tree.leaves import find_leaf


def _estimate_by_mixture(
    state: RegressorState, row: Array, out: Array, jacobian: Array, needs_novelty: bool
) -> tuple[float, float]:
    tiles = state.tiles
    mixture = LocalMixture(tiles, state.ramps, state.error_scales, state.centres, state.n_members)
    workspace = allocate_on_stack(state.units, (len(tiles), 2, tiles.shape[2]))
    error_scale = evaluate_mixture(mixture, row, 0, workspace, out, jacobian)
    return error_scale, compute_novelty(state.centres, row, 0) if needs_novelty else 0.0


def _estimate_by_neighbors(
    state: RegressorState, row: Array, out: Array, jacobian: Array, needs_novelty: bool
) -> tuple[float, float]:
    ids = allocate_on_stack(state.level_starts, (state.k,))
    distances = allocate_on_stack(state.units, (state.k,))
    for slot in range(state.k):  # the result if the distances overflow
        ids[slot] = slot
    search_bvh(get_bvh(state), row, None, -1, distances, ids)
    deviation = average_neighbors(
        ids, distances, state.targets, state.row_weights, state.by_distance, out
    )
    return deviation + state.min_error_scale, distances[0]


def _estimate_by_tree(
    state: RegressorState, row: Array, out: Array, jacobian: Array, needs_novelty: bool
) -> tuple[float, float]:
    leaf = find_leaf(state, row, 0)
    for output in range(len(out)):
        out[output] = state.node_means[leaf, output]
    return state.error_scales[leaf], 0.0


# Writes the standardized outputs of a row, and returns its error scale and novelty score.
_estimate_row = dispatch_by_state(
    {
        MixtureRegressorState: _estimate_by_mixture,
        NeighborsRegressorState: _estimate_by_neighbors,
        TreeRegressorState: _estimate_by_tree,
    }
)


@inline
def regress_row(
    state: RegressorState, x: Array, out: Array, jacobian: Array, needs_typicality: bool
) -> tuple[int, float, float]:
    """Fill `out`, and `jacobian` if it has rows; return a status, error scale and typicality."""
    raw = allocate_on_stack(state.raw_dtype_array, (1, count_raw_values(state)))
    row = allocate_on_stack(state.transformed_dtype_array, (1, len(state.sources)))
    status = read_row(state, x, raw, row) if len(out) == state.n_classes else WRONG_SHAPE
    if status < 0:
        return status, math.nan, math.nan
    inner = allocate_on_stack(state.units, (len(jacobian), row.shape[1]))
    error_scale, novelty_score = _estimate_row(state, row, out, inner, needs_typicality)
    decode_outputs(state.units, state.has_interval_targets, out, inner)
    apply_chain_rule(get_row_transform(state), state.n_bounds, raw, row, 0, inner, jacobian)
    if not needs_typicality:
        return 0, error_scale, math.nan
    return 0, error_scale, compute_row_typicality(state, raw, row, novelty_score)


@inline
def _get_tolerance(tolerance: Any, output: int) -> float:
    if isinstance(tolerance, (int, float)):
        return tolerance
    return tolerance[output]


@inline
def _has_output_count(tolerance: Any, n_outputs: int) -> bool:
    if isinstance(tolerance, (int, float)):
        return True
    return len(tolerance) == n_outputs


@inline
def _check_output_count(state: RegressorState, out: Array) -> None:
    if len(out) != state.n_classes:
        raise ValueError("out must hold one float64 for each output, or two for an interval.")


@compile_public
def try_predict_values_one(state: RegressorState, x: Array, out: Array) -> int:
    """Call `predict_values_one`, and return 0; on error return a negative code."""
    return regress_row(state, x, out, state.units[:0], False)[0]


@compile_public
def predict_values_one(state: RegressorState, x: Array, out: Array) -> None:
    """Predict the values of one row, exactly as ``predict`` does. Threads may share the state.

    Parameters
    ----------
    state : named tuple
        From a regressor's ``kernel_state()``.
    x : ndarray of shape (p,) or (p, 2)
        The row. An invalid shape or value raises a ValueError.
    out : float64 ndarray of shape (outputs,)
        Receives the values; for intervals, the lower and the upper bound of each in turn.
    """
    _check_output_count(state, out)
    raise_for_status(try_predict_values_one(state, x, out))


@compile_public
def try_predict_jacobian_one(state: RegressorState, x: Array, out: Array, jacobian: Array) -> int:
    """Call `predict_jacobian_one`, and return 0; on error return a negative code."""
    if len(jacobian) != state.n_classes or jacobian.shape[1] != state.n_coordinates:
        return WRONG_SHAPE
    return regress_row(state, x, out, jacobian, False)[0]


@compile_public
def predict_jacobian_one(state: RegressorState, x: Array, out: Array, jacobian: Array) -> None:
    """Predict the values of one row and their derivatives, as ``predict_jacobian`` does.

    Parameters
    ----------
    state, x, out
        As in `predict_values_one`. The model must be a `SoftLVQRegressor`.
    jacobian : float64 ndarray of shape (len(out), x.size)
        Receives the derivatives.
    """
    _check_output_count(state, out)
    if jacobian.shape != (len(out), state.n_coordinates):
        raise ValueError("jacobian must have a row for each output and a column for each input.")
    raise_for_status(try_predict_jacobian_one(state, x, out, jacobian))


@compile_public
def try_predict_values_or_abstain_one(
    state: RegressorState, x: Array, out: Array, tolerance: Any, min_typicality: float = 0.01
) -> int:
    """Call `predict_values_or_abstain_one`, but on error return a negative code."""
    if not _has_output_count(tolerance, state.n_classes):
        return WRONG_SHAPE
    is_valid = 0 <= min_typicality <= 1
    for output in range(state.n_classes):
        is_valid &= _get_tolerance(tolerance, output) >= 0
    if not is_valid:
        return BAD_THRESHOLD
    status, error_scale, typicality = regress_row(state, x, out, state.units[:0], True)
    abstains = typicality < min_typicality
    for output in range(state.n_classes):
        abstains |= error_scale * state.quantiles[output] > _get_tolerance(tolerance, output)
    return ABSTAINED if abstains else status


@compile_public
def predict_values_or_abstain_one(
    state: RegressorState, x: Array, out: Array, tolerance: Any, min_typicality: float = 0.01
) -> int:
    """Predict one row, and report if it is uncertain or novel, as ``predict_or_abstain`` does.

    Parameters
    ----------
    state, x, out
        As in `predict_values_one`.
    tolerance : float or ndarray of shape (len(out),)
        Abstain if the half-width of any value's 90% prediction interval exceeds this.
    min_typicality : float, default=0.01
        Also abstain if the typicality is below this.

    Returns
    -------
    int
        0 or `ABSTAINED`, which is negative. `out` is filled either way.
    """
    _check_output_count(state, out)
    if not _has_output_count(tolerance, len(out)):
        raise ValueError("tolerance must be a number, or hold one for each output.")
    status = try_predict_values_or_abstain_one(state, x, out, tolerance, min_typicality)
    raise_for_status(status)
    return status
