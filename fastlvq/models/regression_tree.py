"""A fitted regression tree."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fastlvq.kernels.one_row.regression_states import (
    RegressorState,
    TreeRegressorState,
    check_regressor_state,
)
from fastlvq.kernels.runtime.jit import Array
from fastlvq.kernels.tree.nodes import Nodes
from fastlvq.models.base import check_invariant
from fastlvq.models.regressor import Estimates, Regressor, decode_outputs
from fastlvq.models.tree import PrunedTree, route_rows

# A node's variance is shrunk towards the tree's held-out error by this many pseudo-rows.
_PRIOR_ROWS = 10


def compute_node_error_scales(nodes: Nodes, held_out_error: float) -> Array:
    """Return the error scale of each node, as a leaf of a tree with the `held_out_error`."""
    squares = nodes.risks / nodes.masses * nodes.counts + _PRIOR_ROWS * (held_out_error or 1)
    return np.sqrt(squares / (nodes.counts + _PRIOR_ROWS))


@dataclass(frozen=True, eq=False)
class RegressionTreeModel(PrunedTree, Regressor):
    """A regressor by the mean outputs of each leaf.

    Attributes
    ----------
    node_means : ndarray of shape (n_nodes, outputs)
    held_out_errors : ndarray
        The squared error of each subtree in `path`, and then of the unpruned tree; 0 if unknown.
    """

    node_means: Array
    held_out_errors: Array

    @cached_property
    def _error_scales(self) -> Array:
        return compute_node_error_scales(self.nodes, self.held_out_errors[self.subtree_index])

    @property
    def error_unit(self) -> float:
        """The factor from the tree's errors to the user's: 1 unless there is only one output."""
        scales = self.target.scales
        return float(scales[0] ** 2 or 1) if len(scales) == 1 else 1.0

    def compute_node_values(self) -> Array:
        """Return the prediction of each node, in the user's units."""
        return decode_outputs(self.target, self.node_means.copy())

    def describe_nodes(self) -> list[tuple[str, str]]:
        """Return the predicted values of each node, and the number of its rows."""
        template = "[{:.6g}, {:.6g}]" if self.target.n_bounds == 2 else "{:.6g}"
        values = self.compute_node_values().reshape(len(self.node_means), -1, self.target.n_bounds)
        return [
            (", ".join(template.format(*bounds) for bounds in outputs), f"{count} rows")
            for outputs, count in zip(values.tolist(), self.nodes.counts, strict=True)
        ]

    def validate(self) -> None:
        """Raise a ValueError if the fields are inconsistent."""
        super().validate()
        n_errors = len(self.path.alpha) + 1
        check_invariant(
            len(self.held_out_errors) == n_errors,
            f"held_out_errors has length {len(self.held_out_errors)}; expected {n_errors}",
        )

    def estimate(self, X: Array, n_jobs: int | None, *, needs_novelty: bool = False) -> Estimates:
        """Return the estimates for the transformed rows `X`."""
        leaves = route_rows(self.routing_table, X)
        return Estimates(
            self.node_means.take(leaves, axis=0), self._error_scales.take(leaves), np.empty(0)
        )

    def make_kernel_state(self) -> RegressorState:
        """Copy the model into the state that `fastlvq.kernels.predict_values_one` takes."""
        arrays = self.routing_table._asdict()
        arrays |= {"node_means": self.node_means, "error_scales": self._error_scales}
        copies = {name: array.copy() for name, array in arrays.items()}
        return check_regressor_state(TreeRegressorState(**self._make_state_fields(), **copies))
