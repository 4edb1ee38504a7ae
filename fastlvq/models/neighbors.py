"""Fitted models that keep their training rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

import numpy as np

from fastlvq.kernels.one_row.states import NeighborsState, StateHeader, make_neighbors_state
from fastlvq.kernels.probabilities.decisions import enforce_row_argmax
from fastlvq.kernels.runtime.arrays import as_readonly_contiguous
from fastlvq.kernels.runtime.jit import Array
from fastlvq.models.base import check_invariant
from fastlvq.models.calibration import Calibration
from fastlvq.models.classifier import Classifier, RowFunctions
from fastlvq.models.novelty import NoveltyReference
from fastlvq.models.voters import Voters, Voting
from fastlvq.neighbors.bvh import build_bvh
from fastlvq.neighbors.duplicates import order_by_content
from fastlvq.neighbors.index import Index
from fastlvq.parallel.context import ExecutionContext
from fastlvq.parallel.row_ranges import map_row_ranges
from fastlvq.preprocessing.constraints import check_neighbor_count
from fastlvq.preprocessing.dataset import Dataset
from fastlvq.preprocessing.inversion import invert_rows
from fastlvq.preprocessing.preprocessor import check_nonzero_rows
from fastlvq.preprocessing.table import Table
from fastlvq.preprocessing.targets import ClassTarget

# The approximate number of neighbours in the result of one batch. It bounds the memory, but leaves
# enough queries to fill each tile with nearby ones.
_NEIGHBORS_PER_BATCH = 2**20
# The cost of converting the distance and index of one neighbour, in cost units.
_OUTPUT_COST = 100
_REFERENCE_ROWS = 64


# Returns the squared distances and the neighbours of transformed rows in an index.
type Search = Callable[[Array, Index], tuple[Array, Array]]


def split_query_batches(n_rows: int, k: int) -> list[slice]:
    """Return row ranges for which the `k` neighbours of every row take bounded memory."""
    batch_size = _NEIGHBORS_PER_BATCH // (k + 3) + 1
    return [slice(start, start + batch_size) for start in range(0, n_rows, batch_size)]


class VotingCalibration(NamedTuple):
    """A calibration and a novelty reference, and the `Voting` that they were fitted for."""

    voting: Voting
    calibration: Calibration
    novelty: NoveltyReference


@dataclass(frozen=True, eq=False)
class NeighborsModel(Classifier):
    """A k-NN model, whose `rows` are the training rows with a positive weight.

    In its calibration, the distance of a class is 1 minus its vote fraction, and the novelty score
    of a query is its squared distance to the nearest of `rows`.

    Attributes
    ----------
    zero_weight_indices, zero_weight_rows : ndarray
        The indices of the other training rows, and those rows. A saved model lacks the rows.
    groups : ndarray or None
        The group of each of `rows`.
    is_cosine : bool
        Whether distances are reported as cosine distances, and all-zero rows are rejected.
    votes_in_content_order : bool
        Whether equidistant rows vote in the order of `order_by_content`, or in that of `rows`.
    stored_calibration : VotingCalibration or None
        The calibration that the model was exported with; see `with_stored_calibration`.
    """

    rows: Array
    y: Array
    weights: Array | None
    zero_weight_indices: Array
    zero_weight_rows: Array | None
    groups: Array | None = field(default=None, kw_only=True)
    is_cosine: bool = field(default=False, kw_only=True)
    votes_in_content_order: bool = field(default=True, kw_only=True)
    stored_calibration: VotingCalibration | None = field(default=None, kw_only=True)

    def validate(self) -> None:
        """Raise a ValueError if the fields are inconsistent."""
        super().validate()
        indices_with_end = np.append(
            self.zero_weight_indices, len(self.y) + len(self.zero_weight_indices)
        )
        check_invariant(
            (np.diff(indices_with_end) > 0).all(),
            f"weightless must be strictly increasing and below {indices_with_end[-1]}",
        )
        check_invariant(
            self.groups is None or self.groups.max() < indices_with_end[-1],
            f"groups must be below {indices_with_end[-1]}",
        )

    def get_reference_rows(self) -> Array:
        """Return the stored marginals or, for an old file, a sample of the rows."""
        references = super().get_reference_rows()
        return references if len(references) else self._sample_raw_rows()

    def _sample_raw_rows(self) -> Array:
        indices = np.random.default_rng(0).permutation(len(self.rows))[:_REFERENCE_ROWS]
        return invert_rows(self.preprocessor, self.rows[indices], restores_missing=True)

    @cached_property
    def index(self) -> Index:
        """The search index of `rows`."""
        return Index(self.rows)

    @cached_property
    def voters(self) -> Voters:
        """The rows in the order in which they break ties in a vote."""
        dataset = Dataset(
            as_readonly_contiguous(self.rows),
            self.preprocessor.schema.n_bounds,
            ClassTarget(self.y, self.classes),
            self.weights,
            self.groups,
        )
        if self.votes_in_content_order:
            dataset = dataset.select_rows(order_by_content(dataset.X, self.y, self.weights))
        return Voters(dataset, self.is_cosine)

    @property
    def has_typicality(self) -> bool:
        """True, since the training rows give the novelty scores."""
        return True

    def find_neighbors(
        self,
        table: Table | None,
        k: int,
        context: ExecutionContext,
        *,
        return_distances: bool = True,
    ) -> tuple[Array, Array]:
        """Return the distances and the training indices of the `k` neighbours of each row.

        If `table` is None, the queries are the training rows, each excluded from its own
        neighbours.
        """
        if table is None:
            distances, ids = self._find_training_neighbors(k, context, return_distances)
        else:
            batches = [
                search(self.preprocessor.transform_table(table, row_range), self.index)
                for row_range, search in self._iterate_batches(table, k, context)
            ]
            distances, ids = map(np.concatenate, zip(*batches, strict=True))
        if len(self.zero_weight_indices):
            original_indices = np.delete(
                np.arange(len(self.y) + len(self.zero_weight_indices)), self.zero_weight_indices
            )
            ids = original_indices[ids]
        indices = np.empty(ids.shape, np.intp)

        def convert_output(row_range: slice) -> None:
            indices[row_range], squares = ids[row_range], distances[row_range]
            if self.is_cosine:  # for unit-norm rows, it is half the squared distance
                squares /= 2
            else:
                np.sqrt(squares, out=squares)

        map_row_ranges(convert_output, len(ids), _OUTPUT_COST * k, context.n_jobs)
        return distances, indices

    def _find_training_neighbors(
        self, k: int, context: ExecutionContext, return_distances: bool
    ) -> tuple[Array, Array]:
        """Return squared distances and neighbours of all training rows, zero-weight ones too."""
        check_neighbor_count(k, len(self.y) - 1, "other rows")
        with context.track_progress(len(self.y), "row") as progress_callback:
            distances, ids = self.index.search_all_rows(
                k, context.n_jobs, progress_callback, return_distances=return_distances
            )
        if not len(self.zero_weight_indices):
            return distances, ids
        return self._insert_zero_weight_rows(distances, ids, context)

    def _insert_zero_weight_rows(
        self, distances: Array, ids: Array, context: ExecutionContext
    ) -> tuple[Array, Array]:
        """Insert the neighbours of zero-weight rows into `ids` and, unless empty, `distances`."""
        if self.zero_weight_rows is None:
            raise ValueError(
                "This model was saved without its rows of weight 0, so it cannot find their "
                "neighbours. Pass the rows to kneighbors as X."
            )
        k = ids.shape[1]
        extra_distances, extra_ids = self.index.search(self.zero_weight_rows, k, context.n_jobs)
        insertion_indices = self.zero_weight_indices - np.arange(len(self.zero_weight_indices))
        if len(distances):
            distances = np.insert(distances, insertion_indices, extra_distances, axis=0)
        return distances, np.insert(ids, insertion_indices, extra_ids, axis=0)

    @cached_property
    def _calibrations(self) -> dict[Voting, VotingCalibration]:
        stored = self.stored_calibration
        return {stored.voting: stored} if stored else {}

    def get_calibration(self, voting: Voting, context: ExecutionContext) -> VotingCalibration:
        """Return the calibration of `voting`. It is computed lazily, to keep ``fit`` fast."""
        if voting not in self._calibrations:
            scores, y = self.voters.score_held_out_rows(voting, context)
            self._calibrations[voting] = VotingCalibration(
                voting, Calibration(scores.distances, y), NoveltyReference(scores.novelty_scores)
            )
        return self._calibrations[voting]

    def with_stored_calibration(self, voting: Voting, context: ExecutionContext) -> Self:
        """Return a copy whose `stored_calibration` is the calibration of `voting`."""
        return replace(self, stored_calibration=self.get_calibration(voting, context))

    def make_kernel_state(self, voting: Voting, context: ExecutionContext) -> NeighborsState:
        """Copy the model into the state that `fastlvq.kernels.predict_one` takes."""
        _, calibration, novelty = self.get_calibration(voting, context)
        return self._make_state(voting, self._make_state_header(calibration, novelty))

    def _make_state(self, voting: Voting, header: StateHeader) -> NeighborsState:
        dataset = self.voters.dataset
        return make_neighbors_state(
            header, build_bvh(dataset.X, np.arange(dataset.n_rows)), dataset.y, dataset.weights,
            voting.k, voting.by_distance, self.is_cosine,
        )  # fmt: skip

    def predict(self, table: Table, voting: Voting, context: ExecutionContext) -> Array:
        """Predict the label of each row of `table` by the vote of its neighbours."""
        labels = np.empty(len(table), self.classes.dtype)
        for row_range, search in self._iterate_batches(table, voting.k, context):
            functions = self._make_row_functions(search, voting, context)
            labels[row_range] = self.classes[self._predict_row_range(table, row_range, functions)]
        return labels

    def predict_proba(self, table: Table, voting: Voting, context: ExecutionContext) -> Array:
        """Return the calibrated class probabilities."""
        result = np.empty((len(table), len(self.classes)))
        for row_range, search in self._iterate_batches(table, voting.k, context):
            functions = self._make_row_functions(search, voting, context)
            result[row_range], _ = self._estimate_row_range(table, row_range, functions)
        return result

    def _make_row_functions(
        self, search: Search, voting: Voting, context: ExecutionContext
    ) -> RowFunctions:
        def estimate(X: Array) -> tuple[Array, Array]:
            scores = self.voters.score_votes(voting, *search(X, self.voters.index))
            return self.get_calibration(voting, context).calibration.estimate_probabilities(scores)

        def predict(X: Array) -> Array:
            if self.costs.size:
                return self._apply_costs(*estimate(X))
            return self.voters.predict_by_vote(voting, *search(X, self.voters.index))

        return RowFunctions(predict, estimate)

    def compute_typicality(self, table: Table, voting: Voting, context: ExecutionContext) -> Array:
        """Return the typicality of each row of `table`, from its nearest neighbour's distance."""
        novelty, result = self.get_calibration(voting, context).novelty, np.empty(len(table))

        def compute(search: Search, X: Array) -> Array:
            return novelty.compute_typicality(search(X, self.voters.index)[0][:, 0])

        for row_range, search in self._iterate_batches(table, 1, context):
            result[row_range] = self._compute_range_typicality(
                table, row_range, partial(compute, search)
            )
        return result

    def compute_vote_fractions(
        self, table: Table, voting: Voting, context: ExecutionContext
    ) -> Array:
        """Return the fraction of the vote for each class. The argmax is the winner."""
        fractions, voters = np.zeros((len(table), len(self.classes))), self.voters
        for row_range, search in self._iterate_batches(table, voting.k, context):
            neighbors = search(self.preprocessor.transform_table(table, row_range), voters.index)
            winners = voters.predict_by_vote(voting, *neighbors, fractions=fractions[row_range])
            enforce_row_argmax(fractions[row_range], winners)
        return fractions

    def _iterate_batches(
        self, table: Table, k: int, context: ExecutionContext
    ) -> Iterator[tuple[slice, Search]]:
        """Yield the row range of each batch of `table`, and the search for its `k` neighbours."""
        check_neighbor_count(k, len(self.y))
        n_rows = len(table)
        with context.track_progress(n_rows, "row") as progress_callback:

            def search(row_range: slice, X: Array, index: Index) -> tuple[Array, Array]:
                if self.is_cosine:
                    check_nonzero_rows(self.preprocessor, X, range(n_rows)[row_range])
                return index.search(X, k, context.n_jobs, progress_callback)

            for row_range in split_query_batches(n_rows, k):
                yield row_range, partial(search, row_range)


@dataclass(frozen=True, eq=False)
class SymbolicNeighborsModel(NeighborsModel):
    """A k-NN model with the symbolic `features` that its rows encode, and the selected `k`."""

    features: list[dict[str, Any]] | None
    k: int
    errors_by_k: Array

    def get_reference_rows(self) -> Array:
        """Return whole rows of a symbolic table, since a cell may span several features."""
        return super().get_reference_rows() if self.features is None else self._sample_raw_rows()
