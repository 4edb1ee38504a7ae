"""Fitted regressors as flat named tuples; see `states`. `n_classes` is their number of outputs."""

from collections import namedtuple
from typing import Any

from fastlvq.kernels.neighbors.bvh import BVH
from fastlvq.kernels.one_row.states import StateHeader, check_stack_bytes, count_stack_bytes
from fastlvq.kernels.regression.mixture import LocalMixture
from fastlvq.kernels.tree.leaves import RoutingTable

DEFAULT_COVERAGE = 0.9  # of the interval whose half-width is compared with a tolerance

type RegressorState = Any


def _define_state(name: str, *fields: str) -> Any:
    # `units` is that of `decode_outputs`, and `quantiles` turns an error scale into half-widths.
    shared_fields = *StateHeader._fields, "units", "has_interval_targets", "quantiles"
    return namedtuple(name, (*shared_fields, *fields), module=__name__)


MixtureRegressorState = _define_state("MixtureRegressorState", *LocalMixture._fields)
NeighborsRegressorState = _define_state(
    "NeighborsRegressorState",
    *BVH._fields,
    *("targets", "row_weights", "k", "by_distance", "min_error_scale"),
)
TreeRegressorState = _define_state(
    "TreeRegressorState", *RoutingTable._fields, "node_means", "error_scales"
)
REGRESSOR_STATES = MixtureRegressorState, NeighborsRegressorState, TreeRegressorState


def count_regressor_stack_bytes(state: RegressorState) -> int:
    """Return the maximum stack workspace of one call, in bytes, in Numba or in exported C."""
    n_bytes = count_stack_bytes(state)
    if isinstance(state, MixtureRegressorState):
        n_bytes += 2 * state.tiles[:, 0].nbytes + 8 * state.n_classes * len(state.sources)
    return n_bytes + 16 * getattr(state, "k", 0)


def check_regressor_state(state: RegressorState) -> RegressorState:
    """Return `state`, or raise a ValueError if one call would need too much stack."""
    check_stack_bytes(count_regressor_stack_bytes(state))
    return state
