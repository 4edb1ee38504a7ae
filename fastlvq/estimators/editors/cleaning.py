"""Editors that remove noisy and borderline rows."""

from collections.abc import Iterator
from itertools import islice
from typing import Any, Literal

import numpy as np

from fastlvq.editing.partition import iterate_partition_passes
from fastlvq.editing.state import EditState
from fastlvq.estimators.declaration import estimator, parameter
from fastlvq.estimators.editors.base import N_NEIGHBORS_DESCRIPTION, Editor
from fastlvq.estimators.parameters import RANDOM_STATE
from fastlvq.kernels.runtime.jit import Array
from fastlvq.neighbors.index import Index
from fastlvq.preprocessing.constraints import (
    NON_NEGATIVE,
    NONE,
    allow_integers,
    allow_options,
    check_neighbor_count,
)

_ALL_ROWS = slice(None)


@estimator
class _VotingEditor(Editor):
    """An editor with the parameter ``vote``."""

    n_neighbors: int = parameter(
        allow_integers(1), N_NEIGHBORS_DESCRIPTION, default=3, kw_only=False
    )
    vote: Literal["majority", "unanimous"] = parameter(
        allow_options("majority", "unanimous"),
        "Keep a row if its class wins the vote, or only if every neighbour has its class.",
        default="majority",
    )

    _searches_once = True

    def _find_rejected(self, state: EditState, rows: Array | slice, neighbors: Array) -> Array:
        if self.vote == "majority":
            return state.is_outvoted(rows, neighbors)
        return np.asarray(_find_label_mismatches(state, rows, neighbors).any(axis=1))


def _find_label_mismatches(state: EditState, rows: Array | slice, neighbors: Array) -> Array:
    """Return whether each of the `neighbors` of `rows` has a different class from its row."""
    y = state.y.astype(np.min_scalar_type(len(state.class_sizes)))
    return y[neighbors] != y[rows, None]


@estimator
class WilsonEditing(_VotingEditor):
    """Wilson's edited nearest neighbour: remove, in one pass, the rows that k-NN misclassifies."""

    rule: Literal["wilson", "thesis"] = parameter(
        allow_options("wilson", "thesis"),
        """The rule "thesis" is what Silva Filho's thesis describes under this name: remove each
        row's neighbours that have a different class. It ignores `vote`.""",
        default="wilson",
    )

    def _edit(self, state: EditState) -> None:
        neighbors = state.find_neighbors(self.n_neighbors)
        if self.rule == "wilson":
            state.remove_rows(self._find_rejected(state, _ALL_ROWS, neighbors))
        else:
            state.remove_rows(neighbors[_find_label_mismatches(state, _ALL_ROWS, neighbors)])


@estimator
class RepeatedEditing(_VotingEditor):
    """Wilson editing, repeated on the remaining rows until a pass removes none."""

    max_iter: int = parameter(allow_integers(1), "The maximum number of passes.", default=100)

    _searches_once = False

    def _edit(self, state: EditState) -> None:
        neighbors = state.find_neighbors(self.n_neighbors)
        rejected = self._find_rejected(state, _ALL_ROWS, neighbors)
        while state.remove_rows(rejected) and len(state.removed_per_pass) < self.max_iter:
            kept_rows = np.flatnonzero(state.kept)
            if len(kept_rows) <= self.n_neighbors:
                return
            # The vote can change only for a row that has lost a neighbour.
            stale = np.flatnonzero(~state.kept[neighbors[kept_rows]].all(axis=1))
            if len(stale):
                rows, index = kept_rows[stale], Index(state.X[kept_rows])
                positions = index.search_excluding_self(stale, self.n_neighbors, state.n_jobs)
                neighbors[rows] = kept_rows[positions]
                rejected[rows] = self._find_rejected(state, rows, neighbors[rows])
            state.progress_callback(len(stale))


@estimator
class AllKNN(_VotingEditor):
    """Tomek's All k-NN: remove the rows that k-NN on the full set misclassifies for any k.

    Every k from 1 to `n_neighbors` is evaluated.
    """

    n_neighbors: int = parameter(allow_integers(1), "The largest k.", default=3, kw_only=False)

    def _edit(self, state: EditState) -> None:
        neighbors = state.find_neighbors(self.n_neighbors)
        rejected = np.zeros(len(neighbors), bool)
        for k in range(1, self.n_neighbors + 1):
            rejected |= self._find_rejected(state, _ALL_ROWS, neighbors[:, :k])
        state.remove_rows(rejected)


@estimator
class NeighborhoodCleaning(Editor):
    """Laurikkala's neighbourhood cleaning rule, which undersamples around a small class.

    It removes the rows of unprotected classes that k-NN misclassifies. If k-NN misclassifies a
    protected row, it also removes that row's neighbours, unless their class is small. The rule
    needs a protected class, so here ``protect="rare"`` also protects the minority class.
    """

    n_neighbors: int = parameter(
        allow_integers(1), N_NEIGHBORS_DESCRIPTION, default=3, kw_only=False
    )
    threshold: float = parameter(
        NON_NEGATIVE,
        """A class is small if its size is below `threshold` times that of the smallest protected
        class.""",
        default=0.5,
    )

    _protects_minority = True
    _searches_once = True

    def _edit(self, state: EditState) -> None:
        neighbors = state.find_neighbors(self.n_neighbors)
        rejected = state.is_outvoted(_ALL_ROWS, neighbors)
        is_protected = state.is_protected
        if is_protected.any():
            offending_neighbors = neighbors[rejected & is_protected[state.y]].ravel()
            is_large = state.class_sizes >= self.threshold * state.class_sizes[is_protected].min()
            rejected[offending_neighbors[is_large[state.y[offending_neighbors]]]] = True
        state.remove_rows(rejected)


@estimator
class TomekLinks(Editor):
    """Remove pairs of rows of different classes with no other row strictly nearer to either."""

    drop: Literal["both", "majority"] = parameter(
        allow_options("both", "majority"),
        "Remove both rows of a link, or keep the row whose class is smaller.",
        default="both",
    )

    _searches_once = True

    def _edit(self, state: EditState) -> None:
        partners = state.find_tomek_partners()
        rows = np.flatnonzero(partners >= 0)
        partners = partners[rows]
        keys = np.unique(np.minimum(rows, partners) * len(state.y) + np.maximum(rows, partners))
        state.links = np.column_stack(np.divmod(keys, len(state.y)))
        if self.drop == "majority":
            rows = rows[state.class_sizes[state.y[rows]] >= state.class_sizes[state.y[partners]]]
        state.remove_rows(rows)

    @property
    def pairs_(self) -> Array | None:
        """The indices of linked rows, of shape (n_links, 2), with the lower index first.

        Every linked row appears with at least one partner. Duplicate rows can form more pairs than
        are listed.
        """
        return self._model.links


@estimator
class PartitionEditing(Editor):
    """Partition the rows at random, and remove those that k-NN on the next block misclassifies."""

    n_neighbors: int = parameter(
        allow_integers(1), N_NEIGHBORS_DESCRIPTION, default=1, kw_only=False
    )
    n_blocks: int = parameter(
        allow_integers(3), "The number of blocks in the partition.", default=3
    )
    random_state: Any = RANDOM_STATE

    _searches_once = True

    def _edit(self, state: EditState) -> None:
        check_neighbor_count(self.n_neighbors, len(state.y) // self.n_blocks, "rows of a block")
        self._run_passes(iterate_partition_passes(state, int(self.n_blocks), int(self.n_neighbors)))

    def _run_passes(self, passes: Iterator[int]) -> None:
        next(passes)


@estimator
class Multiedit(PartitionEditing):
    """Repeat partition editing, with a new partition in each pass, until no more rows are removed.

    The result has compact, well-separated classes, suitable for `HartCondensing`.

    Blocks initially have equal sizes. Once a pass on a large table removes under 2% of the rows,
    each row is assigned to a block independently at random, as in R's ``multiedit``.
    """

    n_iter_no_change: int = parameter(
        allow_integers(1), "Stop after this many consecutive passes that remove no row.", default=5
    )
    max_iter: int | None = parameter(
        NONE | allow_integers(1), "The maximum number of passes; None sets no limit.", default=None
    )

    _searches_once = False

    def _run_passes(self, passes: Iterator[int]) -> None:
        n_unchanged = 0
        for n_removed in islice(passes, self.max_iter):
            n_unchanged = 0 if n_removed else n_unchanged + 1
            if n_unchanged == self.n_iter_no_change:
                return
