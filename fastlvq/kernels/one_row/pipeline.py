"""The stages from one raw row to its class: validate, impute, transform, calibrate and decide."""

import math

import numpy as np

from fastlvq.kernels.one_row.states import N_NOVELTY_SCORES, State, get_row_transform
from fastlvq.kernels.one_row.variants import find_winner, is_valid_row, learn_row, predict_row
from fastlvq.kernels.preprocessing.transform import transform_rows
from fastlvq.kernels.preprocessing.validation import FLOAT32_LIMIT, FLOAT64_LIMIT
from fastlvq.kernels.probabilities.calibration import (
    DISTANCE_FACTORS,
    WIDTH,
    compute_probabilities,
)
from fastlvq.kernels.probabilities.decisions import (
    enforce_argmax,
    find_nearest_class,
    minimize_expected_cost,
)
from fastlvq.kernels.probabilities.novelty import compute_p_value
from fastlvq.kernels.probabilities.support import cover_row, is_outside_support, should_impute
from fastlvq.kernels.runtime.jit import Array, inline
from fastlvq.kernels.simd.primitives import allocate_on_stack, disable_unrolling

# The status codes. They are negative, and so distinct from any class index.
BAD_VALUE, WRONG_SHAPE, BAD_CLASS, CANNOT_LEARN, UNSUPPORTED = -1, -2, -3, -4, -10


@inline
def _copy_row(state: State, x: Array, row: Array) -> bool:
    """Copy `x` into `row`, and return whether its values are valid."""
    limit, is_valid = FLOAT32_LIMIT if row.itemsize == 4 else FLOAT64_LIMIT, True
    for j in range(x.size):
        disable_unrolling()
        row[0, j] = x.flat[j]
        is_valid &= abs(row[0, j]) <= limit
    # NaN fails every comparison, so the negated comparisons below accept it.
    if state.allows_missing and not is_valid:
        is_valid = True
        for j in range(x.size):
            disable_unrolling()
            is_valid &= not abs(row[0, j]) > limit
    for j in range(x.size >> 1 if state.n_bounds == 2 else 0):
        disable_unrolling()
        is_valid &= not row[0, 2 * j] > row[0, 2 * j + 1]
    return is_valid


@inline
def count_raw_values(state: State) -> int:
    """Return the length of the raw row's buffer. Under the identity transform, `row` serves."""
    return 0 if state.is_identity else state.n_coordinates


@inline
def _transform_row(state: State, raw: Array, row: Array) -> None:
    workspace = allocate_on_stack(state.transforms, row.shape)
    transform_rows(
        raw, state.n_bounds, get_row_transform(state), state.allows_missing, workspace, row
    )


@inline
def read_row(state: State, x: Array, raw: Array, row: Array) -> int:
    """Validate `x`, copy it into `raw` and transform it into `row`; return 0 or an error code."""
    if x.size != state.n_coordinates or (x.ndim > 1 and x.shape[-1] != state.n_bounds):
        return WRONG_SHAPE
    if state.is_identity:
        return 0 if _copy_row(state, x, row) else BAD_VALUE
    if not _copy_row(state, x, raw):
        return BAD_VALUE
    _transform_row(state, raw, row)
    return 0 if is_valid_row(state, row) else BAD_VALUE


@inline
def _is_incomplete(state: State, raw: Array) -> bool:
    is_incomplete = False
    for j in range(raw.shape[1] if len(state.imputations) else 0):
        is_incomplete |= should_impute(raw, 0, j, state.n_bounds, state.support)
    return is_incomplete


@inline
def _estimate_row(
    state: State, raw: Array, row: Array, out: Array, needs_probabilities: bool
) -> tuple[int, float]:
    """Return the class index and the novelty score of a valid row.

    With `needs_probabilities`, they are written into `out`, which is otherwise workspace.
    """
    n_imputations = len(state.imputations) if _is_incomplete(state, raw) else 0
    imputed = allocate_on_stack(raw, (1, raw.shape[1] if n_imputations else 0))
    sums = allocate_on_stack(state.transforms, (len(out) if n_imputations else 0,))
    sums[:] = 0
    is_calibrated, novelty_score, prediction = len(state.constants) > 0, 0.0, 0
    # The first pass scores the row as it is, and each later one an imputation of it.
    for draw in range(-1, n_imputations):
        if draw >= 0:
            for j in range(raw.shape[1]):
                is_imputed = should_impute(raw, 0, j, state.n_bounds, state.support)
                imputed[0, j] = state.imputations[draw, j] if is_imputed else raw[0, j]
            _transform_row(state, imputed, row)
        prediction, score = predict_row(state, row, out)
        novelty_score = score if draw < 0 else novelty_score
        if state.class_terms.shape[1]:
            factors = state.class_terms[DISTANCE_FACTORS]
            prediction = find_nearest_class(out, state.constants[WIDTH], factors)
        if is_calibrated and (needs_probabilities or n_imputations > 0 or len(state.costs) > 0):
            matrix = out[np.newaxis, :]
            compute_probabilities(matrix, state.constants, state.class_terms, matrix)
            enforce_argmax(out, prediction)
        for k in range(len(sums) if draw >= 0 else 0):
            sums[k] += out[k]
    if n_imputations:
        for k in range(len(out)):
            out[k] = sums[k] / n_imputations
        prediction = minimize_expected_cost(out, state.costs[:0], 0)
        enforce_argmax(out, prediction)
    # The leaves of a tree are labelled by their costs already.
    if len(state.costs) and (is_calibrated or n_imputations > 0):
        prediction = minimize_expected_cost(out, state.costs, prediction)
    return prediction, novelty_score


@inline
def classify_row(state: State, x: Array) -> int:
    """Return the class index of `x`, or an error code."""
    raw = allocate_on_stack(state.raw_dtype_array, (1, count_raw_values(state)))
    row = allocate_on_stack(state.transformed_dtype_array, (1, len(state.sources)))
    status = read_row(state, x, raw, row)
    if status < 0:
        return status
    if state.class_terms.shape[1] or len(state.costs) or _is_incomplete(state, raw):
        workspace = allocate_on_stack(state.transforms, (state.n_classes,))
        return _estimate_row(state, raw, row, workspace, False)[0]
    return predict_row(state, row, None)[0]


@inline
def apply_row(state: State, x: Array) -> tuple[int, float]:
    """Return the nearest prototype of `x` or an error code, and its distance."""
    raw = allocate_on_stack(state.raw_dtype_array, (1, count_raw_values(state)))
    row = allocate_on_stack(state.transformed_dtype_array, (1, len(state.sources)))
    status = read_row(state, x, raw, row)
    if status < 0:
        return status, math.nan
    winner, distance = find_winner(state, row)
    return winner, distance * 1.0


@inline
def score_row(state: State, x: Array, out: Array, needs_typicality: bool) -> tuple[int, float]:
    """Write the probabilities into `out`; return the class index or a code, and the typicality."""
    raw = allocate_on_stack(state.raw_dtype_array, (1, count_raw_values(state)))
    row = allocate_on_stack(state.transformed_dtype_array, (1, len(state.sources)))
    status = read_row(state, x, raw, row) if state.n_classes else UNSUPPORTED
    if status < 0:
        return status, math.nan
    prediction, novelty_score = _estimate_row(state, raw, row, out, True)
    if not needs_typicality:
        return prediction, math.nan
    return prediction, compute_row_typicality(state, raw, row, novelty_score)


@inline
def compute_row_typicality(state: State, raw: Array, row: Array, novelty_score: float) -> float:
    """Return the typicality of a row that `read_row` has read; 1 or 0 if the model has none."""
    if (
        is_outside_support(row, 0, state.support)
        if state.is_identity
        else is_outside_support(raw, 0, state.support)
    ):
        return 0.0
    if not state.has_typicality:
        return 1.0
    return compute_p_value(
        novelty_score, state.validation_novelty[: state.counters[N_NOVELTY_SCORES]]
    )


@inline
def learn_raw_row(state: State, x: Array, class_index: int) -> int:
    """Update `state` with the row `x`, and return 0; on error return a negative code."""
    if not 0 <= class_index < state.n_classes:
        return BAD_CLASS if state.n_classes else CANNOT_LEARN
    raw = allocate_on_stack(state.raw_dtype_array, (1, count_raw_values(state)))
    row = allocate_on_stack(state.transformed_dtype_array, (1, len(state.sources)))
    status = read_row(state, x, raw, row)
    if status < 0:
        return status
    if not learn_row(state, row, np.intp(class_index)):  # it may be a boolean
        return CANNOT_LEARN
    if state.is_identity:
        cover_row(row, 0, state.support)
    else:
        cover_row(raw, 0, state.support)
    return 0
