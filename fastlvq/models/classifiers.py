"""Fitted prototype classifiers."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from fastlvq.kernels.neighbors.cascade import InputSpec
from fastlvq.kernels.one_row.states import (
    MixtureState,
    NearestState,
    State,
    make_mixture_state,
)
from fastlvq.kernels.online.rules import NO_RULE, Rule
from fastlvq.kernels.probabilities.decisions import enforce_row_argmax
from fastlvq.kernels.runtime.arrays import as_readonly_contiguous
from fastlvq.kernels.runtime.jit import Array
from fastlvq.models.base import check_invariant
from fastlvq.models.calibration import Calibration
from fastlvq.models.classifier import NO_TYPICALITY, Classifier, RowFunctions
from fastlvq.models.codebook import InspectableCodebook, PrototypeModel
from fastlvq.models.learning_states import make_learning_state
from fastlvq.models.mixture import Mixture
from fastlvq.models.novelty import NoveltyReference
from fastlvq.models.prototypes import Prototypes
from fastlvq.models.states import make_frozen_state
from fastlvq.models.stream import StreamState
from fastlvq.parallel.row_ranges import map_row_ranges
from fastlvq.preprocessing.table import MAGNITUDE_LIMITS, Table

# The cost of one class probability, in cost units. It only affects the thread count.
_PROBABILITY_COST = 1000


# The values of `TrainingHistory.selected_model`.
TRAINED, INITIALIZATION, CLASS_MEANS = "trained", "initialization", "class means"


class TrainingHistory(NamedTuple):
    """How a model was trained.

    Attributes
    ----------
    validation_errors : ndarray
        The error after each epoch, if it was measured.
    n_epochs, n_steps : int
        The epochs that were run, and the steps that led to the model.
    selected_model : str or None
        The kind of candidate that model selection kept; None if a file does not say.
    validation_losses : ndarray
        The loss that early stopping monitored after each epoch; empty for an old file.
    best_epoch : int
        The epoch that it selected, counted from 1.
    """

    validation_errors: Array
    n_epochs: int
    n_steps: int
    selected_model: str | None = TRAINED
    validation_losses: Array = np.empty(0)
    best_epoch: int = 0


@dataclass(frozen=True, eq=False)
class ClassifierModel[AnyCodebook: InspectableCodebook](Classifier, PrototypeModel[AnyCodebook]):
    """A codebook, with the maps from its distances to probabilities and to typicality."""

    calibration: Calibration
    novelty: NoveltyReference | None
    history: TrainingHistory

    def validate(self) -> None:
        """Raise a ValueError if the fields are inconsistent."""
        super().validate()
        n_offsets, n_classes = len(self.calibration.class_offsets), len(self.classes)
        check_invariant(
            n_offsets in (0, n_classes),
            f"class_offsets has length {n_offsets}; expected {n_classes}",
        )
        if self.lazy_summary is not None:
            summary, schema = self.lazy_summary.summary, self.preprocessor.schema
            shape = (*summary.typical_rows.shape, summary.mode_fractions.shape[1])
            expected = len(self.codebook.labels), schema.n_coordinates, schema.n_features
            check_invariant(
                shape in ((0, 0, 0), expected),
                f"typical_rows and mode_fractions have the sizes {shape}; expected {expected}",
            )

    def make_kernel_state(self) -> State:
        """Copy the model into the state that `fastlvq.kernels.predict_one` takes."""
        raise NotImplementedError

    def get_reference_rows(self) -> Array:
        """Return the stored marginals or, for an old file, the prototypes."""
        references = super().get_reference_rows()
        return references if len(references) else self.input_space_prototypes.vectors

    @property
    def predicts_nearest_class(self) -> bool:
        """Whether the codebook alone decides the class of a complete row."""
        return not (self.calibration.class_offsets.size or self.costs.size)

    def _predict_rows(self, X: Array) -> Array:
        """Predict the class index of each transformed row."""
        if self.costs.size:
            return self._apply_costs(*self._estimate_rows(X))
        if self.predicts_nearest_class:
            return self.codebook.predict_indices(X)
        return self.calibration.predict_indices(self.codebook.score(X, len(self.classes)))

    def _estimate_rows(self, X: Array) -> tuple[Array, Array]:
        return self.calibration.estimate_probabilities(self.codebook.score(X, len(self.classes)))

    def predict(self, table: Table, n_jobs: int | None) -> Array:
        """Predict the label of each row of `table`."""
        labels = np.empty(len(table), self.classes.dtype)

        def fill(row_range: slice) -> None:
            # The indices are in range. The default mode, "raise", would copy `out` to a buffer.
            self.classes.take(
                self._predict_indices(table, row_range), out=labels[row_range], mode="clip"
            )

        map_row_ranges(fill, len(table), self.codebook.row_cost, n_jobs)
        return labels

    def _predict_indices(self, table: Table, row_range: slice) -> Array:
        """Predict the class index of each row in `row_range` of `table`."""
        return self.predict_raw_rows(*self.preprocessor.read_rows(table, row_range))

    def predict_raw_rows(self, raw: Array, has_missing: bool) -> Array:
        """Predict the class index of each validated `raw` row."""
        functions = RowFunctions(self._predict_rows, self._estimate_rows)
        return self._predict_raw_rows(raw, has_missing, functions)

    def predict_proba(self, table: Table, n_jobs: int | None, *, return_log: bool = False) -> Array:
        """Return class probabilities, or their logarithms, with the same argmax."""
        result = np.empty((len(table), len(self.classes)))
        functions = RowFunctions(self._predict_rows, self._estimate_rows)

        def fill(row_range: slice) -> None:
            result[row_range], predictions = self._estimate_row_range(table, row_range, functions)
            if return_log:
                enforce_row_argmax(np.log(result[row_range], out=result[row_range]), predictions)

        row_cost = self.codebook.row_cost + _PROBABILITY_COST * len(self.classes)
        map_row_ranges(fill, len(table), row_cost, n_jobs)
        return result

    def compute_typicality(self, table: Table, n_jobs: int | None) -> Array:
        """Return the typicality of each row of `table`."""
        if (novelty := self.novelty) is None:
            raise ValueError(NO_TYPICALITY)

        def compute(X: Array) -> Array:
            return novelty.compute_typicality(self.codebook.compute_novelty_scores(X))

        compute_range = partial(self._compute_range_typicality, table, compute=compute)
        return np.concatenate(
            map_row_ranges(compute_range, len(table), self.codebook.row_cost, n_jobs)
        )

    @property
    def has_typicality(self) -> bool:
        """Whether the model has the novelty scores of validation rows."""
        return self.novelty is not None


@dataclass(frozen=True, eq=False)
class NearestPrototypeModel(ClassifierModel[Prototypes]):
    """A nearest-prototype classifier. `rule` is the update rule for further training."""

    rule: Rule = NO_RULE
    stream: StreamState | None = None

    def validate(self) -> None:
        """Raise a ValueError if the fields are inconsistent."""
        super().validate()
        self.codebook.validate(len(self.preprocessor.sources))
        dtype, raw_dtype = self.preprocessor.dtype, self.preprocessor.schema.dtype
        check_invariant(dtype == raw_dtype, f"the preprocessor converts {raw_dtype} to {dtype}")
        n_variances = self.codebook.variances.shape[1]
        n_relevances = self.codebook.relevances.shape[1]
        check_invariant(
            n_variances in (0, n_relevances),
            f"spreads has {n_variances} columns; expected 0 or {n_relevances}",
        )
        check_invariant(
            0 < self.rule.rate <= 1 or self.rule == NO_RULE,
            f"rate is {self.rule.rate}; expected a number in (0, 1]",
        )

    def _predict_indices(self, table: Table, row_range: slice) -> Array:
        """Predict in one kernel call if that is faster.

        Invalid or missing values fall back to the separate stages, which report or impute them.
        """
        index, is_one_stage = (
            self.codebook.index,
            self.predicts_nearest_class and not self.preprocessor.schema.has_codes,
        )
        if is_one_stage and index.can_predict_raw_rows(row_range.stop - row_range.start):
            labels = as_readonly_contiguous(self.codebook.labels, np.intp)
            indices = index.predict_raw_labels(
                table.read_unchecked_rows(row_range), self._make_input_spec(), labels
            )
            if indices is not None:
                return indices
        return super()._predict_indices(table, row_range)

    def _make_input_spec(self) -> InputSpec:
        preprocessor, schema = self.preprocessor, self.preprocessor.schema
        return InputSpec(
            schema.n_bounds,
            MAGNITUDE_LIMITS[schema.dtype],
            preprocessor.is_identity,
            preprocessor.row_transform,
        )

    def get_stream(self) -> StreamState:
        """Return `stream` or, if there is none yet, one that keeps the present class sizes."""
        counts = np.bincount(self.codebook.labels, minlength=len(self.classes))
        return self.stream or StreamState.from_requested_counts(counts, has_fixed_classes=False)

    def make_kernel_state(
        self, capacity: int | None = None, insertion_typicality: float | None = None
    ) -> NearestState:
        """Copy the model into the state that `fastlvq.kernels.predict_one` takes."""
        header = self._make_state_header(self.calibration, self.novelty)
        if self.rule == NO_RULE:
            return make_frozen_state(header, self.codebook)
        return make_learning_state(self, header, capacity, insertion_typicality)


@dataclass(frozen=True, eq=False)
class MixtureModel(ClassifierModel[Mixture]):
    """A classifier whose prototypes have a learnt metric."""

    def validate(self) -> None:
        """Raise a ValueError if the fields are inconsistent."""
        super().validate()
        self.codebook.validate()
        dtype = self.preprocessor.dtype
        check_invariant(dtype == np.float32, f"dtype is {dtype}; a learnt metric requires float32")
        check_invariant(
            len(set(self.codebook.labels)) == len(self.classes), "a class has no prototype"
        )

    def make_kernel_state(self) -> MixtureState:
        """Copy the model into the state that `fastlvq.kernels.predict_one` takes."""
        header, mixture = self._make_state_header(self.calibration, self.novelty), self.codebook
        return make_mixture_state(header, mixture.metric, mixture.labels, mixture.soft)
