"""The stages that all regressors share: the user's units, prediction intervals and abstention."""

import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
lazy from scipy.special import ndtri

from fastlvq.kernels.one_row.regression_states import DEFAULT_COVERAGE, RegressorState
from fastlvq.kernels.regression.decoding import decode_rows
from fastlvq.kernels.runtime.arrays import as_readonly_contiguous
from fastlvq.kernels.runtime.jit import Array
from fastlvq.models.base import check_invariant
from fastlvq.models.calibration import CALIBRATION_ROWS
from fastlvq.models.novelty import NoveltyReference
from fastlvq.models.states import make_state_header
from fastlvq.models.supervised import SupervisedModel
from fastlvq.parallel.row_ranges import fill_row_ranges, plan_row_ranges
from fastlvq.preprocessing.continuous import TargetSchema
from fastlvq.preprocessing.subsampling import subsample_by_weight
from fastlvq.preprocessing.table import Table


class Estimates(NamedTuple):
    """For each row: its standardized outputs, the scale of their error, and a novelty score.

    The error scale is positive, in any unit. `novelty_scores` may be empty.
    """

    outputs: Array
    error_scales: Array
    novelty_scores: Array


def decode_outputs(target: TargetSchema, outputs: Array, jacobians: Array | None = None) -> Array:
    """Convert `outputs` and any `jacobians` in place to the user's units; return the outputs."""
    jacobians = np.empty((len(outputs), 0, 0)) if jacobians is None else jacobians
    decode_rows(target.units, target.n_bounds == 2, outputs, jacobians)
    return outputs


class ConformalScores(NamedTuple):
    """The scores of held-out rows.

    `residuals` has a column for each predicted value: the absolute errors over their error scales,
    in ascending order.
    """

    residuals: Array
    novelty: NoveltyReference

    @classmethod
    def from_estimates(
        cls, target: TargetSchema, batches: list[tuple[Estimates, Array, Array]]
    ) -> ConformalScores:
        """Score `batches` of held-out rows: their estimates, true outputs and weights."""
        if not batches:
            return cls(np.empty((0, len(target.offsets))), NoveltyReference(np.empty(0)))
        estimates, true_outputs, weights = zip(*batches, strict=True)
        rows = subsample_by_weight(np.concatenate(weights), CALIBRATION_ROWS)
        outputs, error_scales, novelty_scores = map(np.concatenate, zip(*estimates, strict=True))
        errors = decode_outputs(target, outputs[rows]) - decode_outputs(
            target, np.concatenate(true_outputs)[rows]
        )
        return cls(
            np.sort(np.abs(errors) / error_scales[rows, None], axis=0),
            NoveltyReference(novelty_scores[rows] if len(novelty_scores) else novelty_scores),
        )

    def get_quantiles(self, coverage: float) -> Array:
        """Return the split-conformal quantile of each column; infinity if the rows are too few."""
        rank = math.ceil(round(coverage * (len(self.residuals) + 1), 9))
        if rank > len(self.residuals):
            return np.full(self.residuals.shape[1], np.inf)
        return self.residuals[max(rank, 1) - 1]


@dataclass(frozen=True, eq=False)
class Regressor(SupervisedModel):
    """A model that predicts numbers or intervals."""

    target: TargetSchema
    scores: ConformalScores

    @property
    @abstractmethod
    def row_cost(self) -> float:
        """The cost of predicting one row, in cost units."""

    @abstractmethod
    def estimate(self, X: Array, n_jobs: int | None, *, needs_novelty: bool = False) -> Estimates:
        """Return the estimates for the transformed rows `X`."""

    @abstractmethod
    def make_kernel_state(self) -> RegressorState:
        """Copy the model into the state that `fastlvq.kernels.predict_values_one` takes."""

    def validate(self) -> None:
        """Raise a ValueError if the fields are inconsistent."""
        super().validate()
        n_columns, target = len(self.target.offsets), self.target
        n_outputs, remainder = divmod(n_columns, target.n_bounds)
        check_invariant(
            n_outputs > 0
            and not remainder
            and (n_outputs == 1 or not target.is_vector)
            and (target.names is None or len(target.names) == n_outputs),
            f"target has {n_columns} offsets, which do not match its form or its names",
        )

    def _plan_rows(self, n_rows: int, n_jobs: int | None) -> tuple[list[slice], int]:
        return plan_row_ranges(n_rows, self.row_cost, n_jobs)

    def _map_rows(
        self,
        table: Table,
        n_jobs: int | None,
        result: Array,
        compute: Callable[[Array, Array], Array],
    ) -> Array:
        """Fill each row range of `result` with ``compute(raw_rows, transformed_rows)``."""

        def compute_range(row_range: slice) -> Array:
            raw, has_missing = self.preprocessor.read_rows(table, row_range)
            return compute(raw, self.preprocessor.transform_rows(raw, has_missing))

        return fill_row_ranges(result, compute_range, self._plan_rows(len(table), n_jobs))

    def predict(self, table: Table, n_jobs: int | None) -> Array:
        """Return the predicted values, with a column for each number or bound."""
        return self._map_rows(
            table,
            n_jobs,
            np.empty((len(table), len(self.target.offsets))),
            lambda _, X: decode_outputs(self.target, self.estimate(X, n_jobs).outputs),
        )

    def predict_interval(self, table: Table, coverage: float, n_jobs: int | None) -> Array:
        """Return bounds for each result of `predict`, on a last axis."""
        quantiles = self.scores.get_quantiles(coverage)

        def compute(raw: Array, X: Array) -> Array:
            outputs, error_scales, _ = self.estimate(X, n_jobs)
            values = decode_outputs(self.target, outputs)
            half_widths = error_scales[:, None] * quantiles
            is_imputed = self.support.find_imputed_values(raw, self.preprocessor.schema.n_bounds)
            if len(rows := np.flatnonzero(is_imputed.any(axis=1))):
                deviations = self._measure_imputation_error(
                    raw[rows], is_imputed[rows], values[rows]
                )
                half_widths[rows] = np.hypot(
                    half_widths[rows], ndtri(0.5 + coverage / 2) * deviations
                )
            return np.stack([values - half_widths, values + half_widths], axis=2)

        return self._map_rows(table, n_jobs, np.empty((len(table), len(quantiles), 2)), compute)

    def _measure_imputation_error(self, raw: Array, is_imputed: Array, values: Array) -> Array:
        """Return how far `values` would differ if the values that `raw` lacks were known.

        No held-out row lacked them, so the conformal scores do not include that error.
        """
        deviations = np.zeros(values.shape)
        for imputation in self.support.imputations.astype(raw.dtype):
            imputed = as_readonly_contiguous(np.where(is_imputed, imputation, raw))
            outputs = self.estimate(self.preprocessor.transform_rows(imputed, True), 1).outputs
            deviations = np.hypot(deviations, decode_outputs(self.target, outputs) - values)
        return deviations / math.sqrt(len(self.support.imputations))

    def _compute_typicality(self, raw: Array, novelty_scores: Array) -> Array:
        typicality = np.ones(len(raw))
        if self.has_typicality:
            typicality = self.scores.novelty.compute_typicality(novelty_scores)
        typicality[self.support.find_unsupported_rows(raw)] = 0
        return typicality

    def compute_typicality(self, table: Table, n_jobs: int | None) -> Array:
        """Return the typicality of each row of `table`."""

        def compute(raw: Array, X: Array) -> Array:
            return self._compute_typicality(raw, self.estimate(X, n_jobs, needs_novelty=True)[2])

        return self._map_rows(table, n_jobs, np.empty(len(table)), compute)

    def predict_or_abstain(
        self, table: Table, tolerances: Array, min_typicality: float, n_jobs: int | None
    ) -> tuple[Array, Array]:
        """Return the result of `predict`, and the mask of the rows that are uncertain or novel."""
        quantiles = self.scores.get_quantiles(DEFAULT_COVERAGE)

        def compute(raw: Array, X: Array) -> Array:
            outputs, error_scales, novelty_scores = self.estimate(X, n_jobs, needs_novelty=True)
            abstains = (error_scales[:, None] * quantiles > tolerances).any(axis=1)
            abstains |= self._compute_typicality(raw, novelty_scores) < min_typicality
            return np.column_stack([decode_outputs(self.target, outputs), abstains])

        result = self._map_rows(table, n_jobs, np.empty((len(table), len(quantiles) + 1)), compute)
        return result[:, :-1].copy(), result[:, -1] > 0

    def _make_state_fields(self) -> dict[str, Any]:
        """Return the fields that the states of all regressors have."""
        novelty = self.scores.novelty if self.has_typicality else None
        header = make_state_header(
            self.preprocessor, len(self.target.offsets), self.support, novelty
        )
        return header._replace(imputations=header.imputations[:0])._asdict() | {
            "units": self.target.units.copy(),
            "has_interval_targets": self.target.n_bounds == 2,
            "quantiles": self.scores.get_quantiles(DEFAULT_COVERAGE).copy(),
        }
