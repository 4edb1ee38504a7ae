"""The typicality of one row, for classifiers and regressors; see `calls` for `state` and `x`."""

from typing import get_args

from fastlvq.kernels.one_row.arguments import compile_public
from fastlvq.kernels.one_row.calls import NO_TYPICALITY, raise_for_status
from fastlvq.kernels.one_row.pipeline import score_row
from fastlvq.kernels.one_row.regression import regress_row
from fastlvq.kernels.one_row.regression_states import REGRESSOR_STATES, RegressorState
from fastlvq.kernels.one_row.states import State
from fastlvq.kernels.runtime.jit import Array, dispatch_by_state
from fastlvq.kernels.simd.primitives import allocate_on_stack


def _score_by_classifier(state: State, x: Array, out: Array) -> tuple[int, float]:
    return score_row(state, x, out, True)


def _score_by_regressor(state: RegressorState, x: Array, out: Array) -> tuple[int, float]:
    status, _, typicality = regress_row(state, x, out, state.units[:0], True)
    return status, typicality


_score_row = dispatch_by_state(
    dict.fromkeys(get_args(State), _score_by_classifier)
    | dict.fromkeys(REGRESSOR_STATES, _score_by_regressor)
)


@compile_public
def try_typicality_one(state: State | RegressorState, x: Array) -> float:
    """Call `typicality_one`, but on error return a negative code."""
    status, typicality = _score_row(
        state, x, allocate_on_stack(state.transforms, (state.n_classes,))
    )
    if status < 0:
        return status
    return typicality if state.has_typicality else NO_TYPICALITY


@compile_public
def typicality_one(state: State | RegressorState, x: Array) -> float:
    """Compute how typical one row is of the training data, as ``typicality`` does.

    Parameters
    ----------
    state, x
        As in `predict_one`. The model must be one that has ``typicality``.

    Returns
    -------
    float
        From 0 to 1, and near 0 for an outlier.
    """
    typicality = try_typicality_one(state, x)
    raise_for_status(int(typicality))
    return typicality
