"""Editors that keep only the rows that 1-NN needs."""

from typing import Any

import numpy as np

from fastlvq.editing.condensing import condense_fcnn, condense_hart, remove_redundant_rows
from fastlvq.editing.state import EditState
from fastlvq.editing.tomek import find_tomek_partners
from fastlvq.estimators.declaration import estimator, parameter
from fastlvq.estimators.editors.base import N_NEIGHBORS_DESCRIPTION, Editor, declare_protect
from fastlvq.estimators.parameters import RANDOM_STATE
from fastlvq.kernels.editing.condensing import link_cells, reduce_store
from fastlvq.kernels.runtime.arrays import as_readonly_contiguous
from fastlvq.kernels.runtime.jit import Array
from fastlvq.neighbors.index import Index
from fastlvq.parallel.row_ranges import split_rows
from fastlvq.preprocessing.constraints import allow_integers
from fastlvq.preprocessing.dataset import group_indices_by_class

# The nearest members cached for each row. Gates' rule removes few, so a list is seldom exhausted.
_NEIGHBOR_LIST_LENGTH = 6


def _sample_seeds(state: EditState) -> Array:
    """Sample the initial store: the minimum class size, and at least one row, of each class."""
    class_rows = group_indices_by_class(state.y, len(state.class_sizes))
    seeds = [
        state.context.rng.choice(rows, max(min_size, 1), replace=False)
        for rows, min_size in zip(class_rows, state.min_class_sizes, strict=True)
    ]
    return np.sort(np.concatenate(seeds))


def _keep_rows(state: EditState, rows: Array) -> None:
    state.remove_rows(np.delete(np.arange(len(state.y)), rows))


@estimator
class HartCondensing(Editor):
    """Hart's condensed nearest neighbour: a small subset on which 1-NN has no training error.

    Starting from random rows of each class, it sweeps the others in order and adds each row that
    1-NN misclassifies, until a sweep adds none. Duplicate rows with different labels cannot all be
    classified correctly, so one represents them all. Noisy rows are kept, so edit the data first.
    """

    protect: Any = declare_protect(None)
    random_state: Any = RANDOM_STATE

    def _edit(self, state: EditState) -> None:
        store, added = condense_hart(state, _sample_seeds(state))
        state.added_per_sweep = np.array(added)
        _keep_rows(state, store)

    @property
    def added_per_sweep_(self) -> Array | None:
        """The number of rows that each of Hart's sweeps added; the last is 0."""
        return self._model.added_per_sweep


@estimator
class ReducedNN(HartCondensing):
    """Gates' reduced nearest neighbour: Hart's subset without its redundant rows.

    The first pass condenses. The second tries to remove each remaining row, in order.
    """

    def _edit(self, state: EditState) -> None:
        super()._edit(state)
        members = np.flatnonzero(state.kept)
        list_length = min(_NEIGHBOR_LIST_LENGTH, len(members))
        _, neighbor_lists = Index(state.X[members]).search(
            state.X, list_length, state.n_jobs, state.progress_callback
        )
        heads, links = np.full(len(members), -1, np.int32), np.empty(len(neighbor_lists), np.int32)
        link_cells(neighbor_lists, heads, links)
        removable_counts = np.bincount(state.y[members]) - state.min_class_sizes
        is_kept = np.ones(len(members), bool)
        for row_range in split_rows(len(members), state.X.size):
            reduce_store(
                state.X,
                state.y,
                members,
                row_range.start,
                row_range.stop,
                neighbor_lists,
                heads,
                links,
                removable_counts,
                is_kept,
            )
        state.remove_rows(members[~is_kept])


@estimator
class FastCondensing(Editor):
    """Angiulli's fast condensed nearest neighbour: a subset on which 1-NN has no training error.

    It starts from the row nearest to each class mean. In each iteration, every stored row adds the
    nearest of the rows that it misclassifies. It is deterministic, and the order of the rows only
    breaks ties. Of duplicate rows with different labels, one represents them all. Noisy rows are
    kept, so edit the data first.
    """

    protect: Any = declare_protect(None)

    def _edit(self, state: EditState) -> None:
        _keep_rows(state, condense_fcnn(state))


@estimator
class DROP3(Editor):
    """Wilson and Martinez's DROP3, which removes noise and then the rows that k-NN does not need.

    The first pass is Wilson editing; a rare class is kept whole if that pass would remove most of
    it. The second visits the rows by decreasing distance to another class. It removes a row if at
    least as many training rows, including removed ones, are classified correctly without it. The
    running time is quadratic in the number of rows.
    """

    n_neighbors: int = parameter(
        allow_integers(1), N_NEIGHBORS_DESCRIPTION, default=3, kw_only=False
    )

    def _edit(self, state: EditState) -> None:
        state.remove_rows(state.is_outvoted(slice(None), state.find_neighbors(self.n_neighbors)))
        state.restore_rare_classes()
        remove_redundant_rows(state, int(self.n_neighbors))


@estimator
class OneSidedSelection(Editor):
    """Kubat and Matwin's one-sided selection, which undersamples the classes around a small one.

    The first pass keeps the protected classes, a random row of each other class, and the rows that
    1-NN on those misclassifies. The second removes the unprotected rows of the remaining Tomek
    links.
    """

    protect: Any = declare_protect("minority")
    random_state: Any = RANDOM_STATE

    def _edit(self, state: EditState) -> None:
        seeds = _sample_seeds(state)
        _, nearest = Index(state.X[seeds]).search(state.X, 1, state.n_jobs, state.progress_callback)
        misclassified = np.flatnonzero(state.y[seeds[nearest[:, 0]]] != state.y)
        _keep_rows(state, np.append(seeds, misclassified))
        rows = np.flatnonzero(state.kept)
        partners = find_tomek_partners(
            as_readonly_contiguous(state.X[rows]),
            state.y[rows],
            state.class_sizes,
            state.n_jobs,
            state.progress_callback,
        )
        state.remove_rows(rows[partners >= 0])
