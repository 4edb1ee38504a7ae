"""The state of one run of an editor, and the class size limits that all editors apply."""

from dataclasses import dataclass, field

import numpy as np

from fastlvq.editing.tomek import find_tomek_partners
from fastlvq.kernels.runtime.jit import Array
from fastlvq.models.selection import RowSelection
from fastlvq.neighbors.index import Index
from fastlvq.neighbors.voting import predict_by_vote
from fastlvq.parallel.context import ExecutionContext
from fastlvq.parallel.row_ranges import ProgressCallback
from fastlvq.preprocessing.constraints import check_neighbor_count
from fastlvq.preprocessing.preprocessor import Preprocessor

# A class is rare if it has fewer rows than this fraction of the largest class.
_RARE_CLASS_FRACTION = 0.25


@dataclass
class EditState:
    """The state of one run of an editor: the rows, the mask of kept rows, and class size limits.

    Attributes
    ----------
    X, y : ndarray
        The rows, and their class indices.
    class_sizes, min_class_sizes : ndarray of shape (n_classes,)
        The initial row count of each class, and the minimum that must remain.
    is_protected : ndarray of shape (n_classes,)
        Whether the `protect` parameter forbids removing rows of each class.
    is_rare_restore_pending : bool
        Whether `restore_rare_classes` is enabled and has not run yet.
    kept : ndarray of bool
        The mask of kept rows. Modified only by `remove_sorted_indices` and `restore_rare_classes`.
    added_per_sweep, links
        Additional results of some editors; see `RowSelection`.
    """

    X: Array
    y: Array
    class_sizes: Array
    min_class_sizes: Array
    is_protected: Array
    context: ExecutionContext
    progress_callback: ProgressCallback
    removed_per_pass: list[int] = field(default_factory=list)
    added_per_sweep: Array | None = None
    links: Array | None = None
    is_rare_restore_pending: bool = False

    def __post_init__(self) -> None:
        self.kept, self._kept_counts = np.ones(len(self.y), bool), self.class_sizes.copy()
        self._removed_counts: list[Array] = []  # the removed count of each class, per pass
        self.n_jobs = self.context.n_jobs

    def find_neighbors(self, k: int) -> Array:
        """Return the `k` nearest other rows to every row."""
        check_neighbor_count(k, len(self.y) - 1, "other rows")
        _, neighbors = Index(self.X).search_all_rows(
            k, self.n_jobs, self.progress_callback, return_distances=False
        )
        return neighbors

    def find_tomek_partners(self) -> Array:
        """Return for each row a row that it has a Tomek link with, or -1."""
        return find_tomek_partners(
            self.X, self.y, self.class_sizes, self.n_jobs, self.progress_callback
        )

    def is_outvoted(self, rows: Array | slice, neighbors: Array) -> Array:
        """Return whether the `neighbors` of each of `rows` vote for another class."""
        return predict_by_vote(neighbors, self.y, len(self.class_sizes)) != self.y[rows]

    @property
    def n_kept(self) -> int:
        """The number of rows that are still kept."""
        return int(self._kept_counts.sum())

    def remove_rows(self, rows: Array) -> int:
        """Call `remove_sorted_indices` for a mask or any indices, and return the number removed."""
        is_requested = np.zeros(len(self.y), bool)
        is_requested[rows] = True
        return len(self.remove_sorted_indices(np.flatnonzero(is_requested & self.kept)))

    def remove_sorted_indices(self, rows: Array) -> Array:
        """Remove kept `rows` as one pass, subject to `min_class_sizes`, and return those removed.

        `rows` is ascending. A class that would fall below its minimum size keeps those of `rows`
        that are nearest its mean.
        """
        labels, is_removed = self.y[rows], np.ones(len(rows), bool)
        n_requested = np.bincount(labels, minlength=len(self.class_sizes))
        n_removed = np.minimum(n_requested, self._kept_counts - self.min_class_sizes)
        for label in np.flatnonzero(n_removed < n_requested):
            retained = rows[labels == label]
            if n_removed[label]:
                retained = self.sort_by_distance_to_mean(retained, self.kept & (self.y == label))
                retained = retained[: -n_removed[label]]
            is_removed[rows.searchsorted(retained)] = False
        removed = rows[is_removed]
        self.kept[removed] = False
        self._kept_counts = self._kept_counts - n_removed
        self._removed_counts.append(n_removed)
        self.removed_per_pass.append(len(removed))
        return removed

    def sort_by_distance_to_mean(self, rows: Array, members: Array) -> Array:
        """Return `rows`, sorted by ascending distance to the mean of the rows `members`."""
        differences = self._evaluate(self.X[rows] - self.X[members].mean(axis=0, dtype=np.float64))
        return rows[np.argsort(np.square(differences).sum(axis=1), kind="stable")]

    def _evaluate(self, array: Array) -> Array:
        """Return the values of an `array` derived from `X`, which is lazy in a subclass."""
        return array

    def restore_rare_classes(self) -> None:
        """Restore and protect all rows of each rare class that has lost most of its rows.

        It takes effect only once, so an editor that cleans and then condenses calls it in between.
        """
        is_rare = self.class_sizes < _RARE_CLASS_FRACTION * self.class_sizes.max()
        is_depleted = is_rare & (2 * self._kept_counts < self.class_sizes)
        if self.is_rare_restore_pending and is_depleted.any():
            self.kept[is_depleted[self.y]] = True
            self.min_class_sizes = np.where(is_depleted, self.class_sizes, self.min_class_sizes)
            self._kept_counts = np.maximum(self._kept_counts, self.min_class_sizes)
            self.removed_per_pass = [
                int(n_removed[~is_depleted].sum()) for n_removed in self._removed_counts
            ]
        self.is_rare_restore_pending = False

    def make_selection(self, preprocessor: Preprocessor, classes: Array) -> RowSelection:
        """Return the current state as a `RowSelection`."""
        kept_per_class = np.bincount(self.y[self.kept], minlength=len(classes))
        return RowSelection(
            preprocessor,
            classes,
            kept=np.flatnonzero(self.kept),
            kept_per_class=kept_per_class,
            removed_per_class=self.class_sizes - kept_per_class,
            removed_per_pass=np.array(self.removed_per_pass),
            added_per_sweep=self.added_per_sweep,
            links=self.links,
        )
