"""A fitted mixture of local linear models."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastlvq.kernels.one_row.regression_states import (
    MixtureRegressorState,
    RegressorState,
    check_regressor_state,
)
from fastlvq.kernels.regression.decoding import apply_chain_rule_to_rows
from fastlvq.kernels.regression.mixture import (
    PADDING_BIAS,
    RAMP_COEFFICIENTS,
    RAMP_COORDINATE,
    LocalMixture,
    predict_mixture_rows,
)
from fastlvq.kernels.runtime.arrays import as_readonly_contiguous
from fastlvq.kernels.runtime.jit import Array
from fastlvq.kernels.simd.tiles import allocate_tiles, to_tiles
from fastlvq.models.base import check_invariant
from fastlvq.models.regressor import Estimates, Regressor, decode_outputs
from fastlvq.neighbors.index import Index
from fastlvq.preprocessing.table import Table

DESCENT, PROJECTION = "gradient descent", "variable projection"
_PARAMETER_COST = 15  # of one parameter and row, in cost units


def pack_parameters(parameters: Array, n_coordinates: int) -> Array:
    """Return the tiles of `parameters`, whose unused lanes have no responsibility."""
    tiles = to_tiles(parameters, 0)
    tiles[-1, 2 * n_coordinates, len(parameters) % tiles.shape[2] or tiles.shape[2] :] = (
        PADDING_BIAS
    )
    return tiles


class MixtureEnsemble(NamedTuple):
    """The fields of `LocalMixture`, with an axis of members and one of their prototypes."""

    parameters: Array
    ramps: Array
    error_scales: Array
    centres: Array

    def to_tiles(self) -> LocalMixture:
        """Return a read-only copy in the form that kernels take."""
        n_coordinates = self.centres.shape[2]

        def concatenate(members: list[Array]) -> Array:
            tiles = allocate_tiles(sum(map(len, members)), members[0].shape[1], np.float64)
            return as_readonly_contiguous(np.concatenate(members, out=tiles))

        return LocalMixture(
            concatenate([pack_parameters(member, n_coordinates) for member in self.parameters]),
            as_readonly_contiguous(self.ramps),
            concatenate([to_tiles(member[:, None], 0) for member in self.error_scales]),
            as_readonly_contiguous(to_tiles(self.centres.reshape(-1, n_coordinates), np.inf)),
            len(self.parameters),
        )


def predict_outputs(
    mixture: LocalMixture, X: Array, jacobians: Array | None = None, *, needs_novelty: bool = False
) -> Estimates:
    """Return the estimates for the transformed rows `X`, and fill any `jacobians`."""
    outputs = np.empty((len(X), mixture.ramps.shape[1] - RAMP_COEFFICIENTS))
    estimates = Estimates(outputs, np.empty(len(X)), np.empty(len(X) * needs_novelty))
    jacobians = np.empty((len(X), 0, 0)) if jacobians is None else jacobians
    workspace = allocate_tiles(len(mixture.tiles), 2, np.float64)
    predict_mixture_rows(mixture, X, workspace, *estimates, jacobians)
    return estimates


class PrototypeDescription(NamedTuple):
    """For each prototype, its training row count, their median target, and their `describe_rows`.

    The last three are NaN for a single row, which they would reveal.
    """

    rows_won: Array
    targets: Array
    typical_rows: Array
    mode_fractions: Array


@dataclass(frozen=True, eq=False)
class LocalMixtureModel(Regressor):
    """A regressor by an `ensemble` of mixtures.

    Attributes
    ----------
    selected_model : str
        How they were trained.
    validation_losses : ndarray
        The standardized squared error after each epoch.
    n_outliers : int
        The number of training rows that were left out for their target.
    """

    ensemble: MixtureEnsemble
    description: PrototypeDescription
    selected_model: str
    validation_losses: Array
    n_outliers: int

    @cached_property
    def _mixture(self) -> LocalMixture:
        return self.ensemble.to_tiles()

    @cached_property
    def index(self) -> Index:
        """The search index of the centres of all members' prototypes."""
        return Index(self.ensemble.centres.reshape(-1, self.preprocessor.n_coordinates))

    @property
    def has_typicality(self) -> bool:
        """True, since the prototypes give the novelty scores."""
        return True

    @property
    def row_cost(self) -> float:
        """The cost of predicting one row, in cost units."""
        return _PARAMETER_COST * (self.ensemble.parameters.size + self.ensemble.ramps.size)

    def validate(self) -> None:
        """Raise a ValueError if the fields are inconsistent."""
        super().validate()
        parameters, ramps, _, _ = self.ensemble
        n_coordinates, n_outputs = self.preprocessor.n_coordinates, len(self.target.offsets)
        n_columns = 2 * n_coordinates + 1 + n_outputs * (n_coordinates + 1)
        check_invariant(
            parameters.size and parameters.shape[2] == n_columns,
            f"parameters has shape {parameters.shape}; expected {n_columns} columns",
        )
        check_invariant(
            ramps.shape[1] == RAMP_COEFFICIENTS + n_outputs
            and np.isin(ramps[:, RAMP_COORDINATE], np.arange(n_coordinates)).all(),
            "ramps does not match the coordinates or the outputs",
        )
        check_invariant(
            self.preprocessor.dtype == np.float64 and not self.preprocessor.is_normalized,
            "the preprocessor must give float64 rows that are not normalized",
        )

    def estimate(self, X: Array, n_jobs: int | None, *, needs_novelty: bool = False) -> Estimates:
        """Return the estimates for the transformed rows `X`."""
        return predict_outputs(self._mixture, X, needs_novelty=needs_novelty)

    def find_winners(self, table: Table, n_jobs: int | None) -> Array:
        """Return the prototype with the nearest centre to each row of `table`."""
        result = np.empty(len(table), np.intp)
        return self._map_rows(table, n_jobs, result, lambda _, X: self.index.find_winners(X))

    def predict_jacobian(self, table: Table, n_jobs: int | None) -> Array:
        """Return the derivative of each predicted value by each raw coordinate."""
        n_outputs, preprocessor = len(self.target.offsets), self.preprocessor
        schema = preprocessor.schema

        def compute(raw: Array, X: Array) -> Array:
            inner = np.empty((len(X), n_outputs, X.shape[1]))
            decode_outputs(self.target, predict_outputs(self._mixture, X, inner).outputs, inner)
            jacobians = np.empty((len(X), n_outputs, raw.shape[1]))
            apply_chain_rule_to_rows(
                preprocessor.row_transform, schema.n_bounds, raw, X, inner, jacobians
            )
            return jacobians

        result = np.empty((len(table), n_outputs, schema.n_coordinates))
        return self._map_rows(table, n_jobs, result, compute)

    def make_kernel_state(self) -> RegressorState:
        """Copy the model into the state that `fastlvq.kernels.predict_values_one` takes."""
        fields = self._make_state_fields() | self.ensemble.to_tiles()._asdict()
        fields["is_identity"] = False  # the Jacobian reads the raw row
        return check_regressor_state(MixtureRegressorState(**fields))
