"""The fitted model of an editor."""

from dataclasses import dataclass

from fastlvq.kernels.runtime.jit import Array
from fastlvq.models.base import Model


@dataclass(frozen=True, eq=False)
class RowSelection(Model):
    """The indices of the `kept` rows, and row counts by class and by pass.

    Attributes
    ----------
    added_per_sweep : ndarray or None
        For Hart's rule, the number of rows that each sweep added.
    links : ndarray of shape (n_links, 2) or None
        For `TomekLinks`, the indices of the linked rows.
    """

    classes: Array
    kept: Array
    kept_per_class: Array
    removed_per_class: Array
    removed_per_pass: Array
    added_per_sweep: Array | None
    links: Array | None
