"""A fitted k-nearest-neighbour regressor."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fastlvq.kernels.one_row.regression_states import (
    NeighborsRegressorState,
    RegressorState,
    check_regressor_state,
)
from fastlvq.kernels.regression.neighbors import average_all_neighbors
from fastlvq.kernels.runtime.arrays import as_kernel_weights, as_readonly_contiguous
from fastlvq.kernels.runtime.jit import Array
from fastlvq.models.base import check_invariant
from fastlvq.models.neighbors import split_query_batches
from fastlvq.models.regressor import Estimates, Regressor
from fastlvq.neighbors.bvh import build_bvh
from fastlvq.neighbors.index import Index


@dataclass(frozen=True, eq=False)
class NeighborMeansModel(Regressor):
    """A regressor by the mean of the `outputs` of the `k` nearest `rows`.

    Attributes
    ----------
    row_indices : ndarray
        The index of each of `rows` in the training table.
    min_error_scale : float
        A query's error scale is this, plus the mean absolute deviation of its neighbours' outputs.
    """

    rows: Array
    outputs: Array
    weights: Array | None
    row_indices: Array
    k: int
    by_distance: bool
    min_error_scale: float

    @cached_property
    def index(self) -> Index:
        """The search index of `rows`."""
        return Index(self.rows)

    @property
    def has_typicality(self) -> bool:
        """True, since the training rows give the novelty scores."""
        return True

    @property
    def row_cost(self) -> float:
        """The cost of predicting one row by a scan, in cost units."""
        return self.index.row_cost

    def validate(self) -> None:
        """Raise a ValueError if the fields are inconsistent."""
        super().validate()
        check_invariant(self.k <= len(self.rows), f"k is {self.k}, above the {len(self.rows)} rows")

    def _plan_rows(self, n_rows: int, n_jobs: int | None) -> tuple[list[slice], int]:
        return split_query_batches(n_rows, self.k), 1  # the search uses the threads

    def estimate(self, X: Array, n_jobs: int | None, *, needs_novelty: bool = False) -> Estimates:
        """Return the estimates for the transformed rows `X`."""
        return self.average_neighbors(*self.index.search(X, self.k, n_jobs))

    def average_neighbors(self, distances: Array, ids: Array) -> Estimates:
        """Return the estimates from the neighbours `ids`, at the squared `distances`."""
        outputs, deviations = np.empty((len(ids), self.outputs.shape[1])), np.empty(len(ids))
        average_all_neighbors(
            as_readonly_contiguous(ids, np.int32), as_readonly_contiguous(distances),
            as_readonly_contiguous(self.outputs), as_kernel_weights(self.weights),
            self.by_distance, outputs, deviations,
        )  # fmt: skip
        return Estimates(outputs, deviations + self.min_error_scale, distances[:, 0].astype(float))

    def make_kernel_state(self) -> RegressorState:
        """Copy the model into the state that `fastlvq.kernels.predict_values_one` takes."""
        state = NeighborsRegressorState(
            **self._make_state_fields(),
            **build_bvh(self.index.rows, np.arange(len(self.rows)))._asdict(),
            targets=self.outputs.copy(),
            row_weights=as_kernel_weights(self.weights).copy(),
            k=self.k,
            by_distance=self.by_distance,
            min_error_scale=self.min_error_scale,
        )
        return check_regressor_state(state)
