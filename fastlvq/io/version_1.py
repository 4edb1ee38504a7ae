"""The parts of a model that behave differently because it was first saved in format version 1.

Such a model has no fill values, and its k-NN has no calibration. A file of a
later version stores NaN or a flag for these, and `format` then constructs these classes.
"""

from typing import Self

import numpy as np

from fastlvq.kernels.one_row.states import NeighborsState
from fastlvq.kernels.runtime.jit import Array
from fastlvq.models.classifier import NO_TYPICALITY
from fastlvq.models.neighbors import NeighborsModel, SymbolicNeighborsModel
from fastlvq.models.voters import Voting
from fastlvq.parallel.context import ExecutionContext
from fastlvq.preprocessing.preprocessor import Preprocessor
from fastlvq.preprocessing.table import Table


class Version1Preprocessor(Preprocessor):
    """A preprocessor that rejects missing values."""

    def read_rows(self, table: Table, row_range: slice = slice(None)) -> tuple[Array, bool]:
        """Return validated raw rows of `table`, and False."""
        raw, has_missing = table.read_rows(row_range)
        if has_missing:
            raise ValueError(
                f"{table.name} contains NaN, {table.describe_first_match(np.isnan)}. This model is "
                "from a file of version 1, which allows no missing values. Fit it again, or "
                "impute them."
            )
        return raw, has_missing


class Version1NeighborsModel(NeighborsModel):
    """k-NN whose probabilities are the vote fractions, and whose `zero_weight_rows` is None."""

    @property
    def has_typicality(self) -> bool:
        """False."""
        return False

    def predict_proba(self, table: Table, voting: Voting, context: ExecutionContext) -> Array:
        """Return the fraction of the vote for each class."""
        return self.compute_vote_fractions(table, voting, context)

    def compute_typicality(self, table: Table, voting: Voting, context: ExecutionContext) -> Array:
        """Raise a ValueError."""
        raise ValueError(NO_TYPICALITY)

    def with_stored_calibration(self, voting: Voting, context: ExecutionContext) -> Self:
        """Return the model, which has no calibration to store."""
        return self

    def make_kernel_state(self, voting: Voting, context: ExecutionContext) -> NeighborsState:
        """Return a kernel state that gives the vote fractions."""
        return self._make_state(voting, self._make_state_header(None, None))

    def _insert_zero_weight_rows(
        self, distances: Array, ids: Array, context: ExecutionContext
    ) -> tuple[Array, Array]:
        return distances, ids


class Version1SymbolicNeighborsModel(Version1NeighborsModel, SymbolicNeighborsModel):
    """The `Version1NeighborsModel` of `SymbolicKNN`."""
