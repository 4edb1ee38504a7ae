"""What classifiers and regressors share: per-feature novelty checks."""

from dataclasses import dataclass, field

from fastlvq.kernels.runtime.jit import Array
from fastlvq.models.base import Model, check_invariant
from fastlvq.models.support import NO_SUPPORT, Support


@dataclass(frozen=True, eq=False)
class SupervisedModel(Model):
    """A model that predicts a target, and knows the `support` of its training rows."""

    support: Support = field(default=NO_SUPPORT, kw_only=True)

    def validate(self) -> None:
        """Raise a ValueError if the fields are inconsistent."""
        n_values = self.preprocessor.schema.n_coordinates
        n_columns = self.support.table.shape[1]
        check_invariant(
            n_columns in (0, n_values), f"support has {n_columns} columns; expected {n_values}"
        )
        shape = self.support.imputations.shape
        check_invariant(
            shape == (0, 0) or shape[1] == n_columns == n_values,
            f"imputations has shape {shape}; expected the {n_values} columns of support",
        )
        shape = self.support.marginals.shape
        check_invariant(
            shape == (0, 0) or shape[1] == n_values,
            f"marginals has shape {shape}; expected {n_values} columns",
        )

    def get_reference_rows(self) -> Array:
        """Return raw rows whose features are distributed as in training; none for an old file."""
        return self.support.marginals.astype(self.preprocessor.schema.dtype)
