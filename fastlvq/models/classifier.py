"""The stages that all classifiers share: imputation, costs and per-feature novelty checks."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from fastlvq.kernels.one_row.states import StateHeader, check_stack_size
from fastlvq.kernels.probabilities.decisions import enforce_row_argmax, minimize_expected_costs
from fastlvq.kernels.runtime.arrays import as_readonly_contiguous
from fastlvq.kernels.runtime.jit import Array
from fastlvq.models.base import check_invariant
from fastlvq.models.calibration import Calibration
from fastlvq.models.novelty import NoveltyReference
from fastlvq.models.states import make_state_header
from fastlvq.models.supervised import SupervisedModel
from fastlvq.preprocessing.table import Table

NO_COSTS = as_readonly_contiguous(np.empty((0, 0)))
NO_TYPICALITY = "This model is from a file of version 1, which holds no typicality. Fit it again."


class RowFunctions(NamedTuple):
    """A model's functions of transformed rows.

    `predict` returns class indices. `estimate` returns probabilities and their argmax.
    """

    predict: Callable[[Array], Array]
    estimate: Callable[[Array], tuple[Array, Array]]


@dataclass(frozen=True, eq=False)
class Classifier(SupervisedModel):
    """A model that predicts one of `classes`. `costs` is indexed by true and predicted class."""

    classes: Array
    costs: Array = field(default_factory=lambda: NO_COSTS, kw_only=True)

    def validate(self) -> None:
        """Raise a ValueError if the fields are inconsistent."""
        super().validate()
        n_classes = len(self.classes)
        check_invariant(
            len(self.costs) in (0, n_classes),
            f"costs has {len(self.costs)} rows; expected {n_classes}",
        )

    def _apply_costs(self, probabilities: Array, predictions: Array) -> Array:
        """Return the classes of least expected cost, given the most probable `predictions`."""
        if self.costs.size:
            predictions = predictions.astype(np.intp)
            minimize_expected_costs(probabilities, as_readonly_contiguous(self.costs), predictions)
        return predictions

    def _predict_row_range(self, table: Table, row_range: slice, functions: RowFunctions) -> Array:
        """Return the predicted class index of each row in `row_range` of `table`."""
        return self._predict_raw_rows(*self.preprocessor.read_rows(table, row_range), functions)

    def _predict_raw_rows(self, raw: Array, has_missing: bool, functions: RowFunctions) -> Array:
        predictions = functions.predict(self.preprocessor.transform_rows(raw, has_missing))
        if incomplete := self._average_imputations(raw, has_missing, functions):
            indices, probabilities, most_probable = incomplete
            predictions[indices] = self._apply_costs(probabilities, most_probable)
        return predictions

    def _estimate_row_range(
        self, table: Table, row_range: slice, functions: RowFunctions
    ) -> tuple[Array, Array]:
        """Return the class probabilities of the rows in `row_range`, and their argmax."""
        raw, has_missing = self.preprocessor.read_rows(table, row_range)
        rows = self.preprocessor.transform_rows(raw, has_missing)
        probabilities, predictions = functions.estimate(rows)
        if incomplete := self._average_imputations(raw, has_missing, functions):
            indices, probabilities[indices], predictions[indices] = incomplete
        return probabilities, predictions

    def _average_imputations(
        self, raw: Array, has_missing: bool, functions: RowFunctions
    ) -> tuple[Array, Array, Array] | None:
        """Return the rows that lack a value that training never lacked, or None if there are none.

        The result holds their indices, their mean probabilities over the imputations, and the
        argmax of those. Imputing a single value would give these rows full confidence.
        """
        if not (
            self.support.imputations.size and (has_missing or self.preprocessor.schema.has_codes)
        ):
            return None
        is_imputed = self.support.find_imputed_values(raw, self.preprocessor.schema.n_bounds)
        if not is_imputed.any():
            return None
        indices = np.flatnonzero(is_imputed.any(axis=1))
        raw, is_imputed = raw[indices], is_imputed[indices]
        probabilities = np.zeros((len(indices), len(self.classes)))
        for values in self.support.imputations.astype(raw.dtype):
            imputed = as_readonly_contiguous(np.where(is_imputed, values, raw))
            probabilities += functions.estimate(self.preprocessor.transform_rows(imputed, True))[0]
        probabilities /= len(self.support.imputations)
        predictions = np.zeros(len(indices), np.intp)
        minimize_expected_costs(probabilities, NO_COSTS, predictions)
        enforce_row_argmax(probabilities, predictions)
        return indices, probabilities, predictions

    def _compute_range_typicality(
        self, table: Table, row_range: slice, compute: Callable[[Array], Array]
    ) -> Array:
        """Return ``compute(rows)`` for the transformed rows, but 0 where they leave the support."""
        raw, has_missing = self.preprocessor.read_rows(table, row_range)
        typicality = compute(self.preprocessor.transform_rows(raw, has_missing))
        typicality[self.support.find_unsupported_rows(raw)] = 0
        return typicality

    def _make_state_header(
        self, calibration: Calibration | None, novelty: NoveltyReference | None
    ) -> StateHeader:
        """Return a `StateHeader` that owns its mutable arrays."""
        header = make_state_header(self.preprocessor, len(self.classes), self.support, novelty)
        header = header._replace(costs=self.costs.copy())
        if calibration:
            header = header._replace(
                constants=calibration.constants.copy(), class_terms=calibration.class_terms.copy()
            )
        check_stack_size(header)
        return header
