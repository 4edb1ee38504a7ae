"""Compare each query with every stored row."""

from functools import cached_property

import numpy as np

from fastlvq.kernels.neighbors.brute_force import (
    compute_winner_distances,
    find_all_distances,
    find_group_distances,
)
from fastlvq.kernels.neighbors.cascade import INVALID_INPUT, InputSpec
from fastlvq.kernels.neighbors.float32_prefilter import LANES
from fastlvq.kernels.neighbors.int16_prefilter import GridPrefilter
from fastlvq.kernels.neighbors.shortlists import ShortlistPrefilter
from fastlvq.kernels.runtime.arrays import as_readonly_contiguous
from fastlvq.kernels.runtime.jit import Array
from fastlvq.kernels.simd.tiles import GROUP_SIZE, MAX_PROTOTYPES, allocate_tiles, to_tiles
from fastlvq.neighbors.costs import count_candidates, estimate_scan_cost
from fastlvq.neighbors.interface import Candidates, Queries, SearchMethod
from fastlvq.neighbors.prefilters import (
    NO_LABELS,
    Cascade,
    Int16Prefilter,
    build_float32_prefilter,
    build_shortlist_prefilter,
)

# These are rough estimates; the benchmark table `predict` shows the effect of a change.
# The minimum cost of a call that uses a prefilter, and of all calls that amortize building it.
_MIN_PREFILTER_COST, _MIN_PREFILTER_BUILD_COST = 1_000_000, 8_000_000
# With fewer coordinates or vectors, quantizing a query costs more than the int16 prefilter saves.
# With weights it takes twice as many coordinates, since the prefilter keeps a shortlist.
_MIN_INT16_COORDINATES, _MIN_INT16_VECTORS = 8, 100
# The int16 prefilter fails on a batch with a lower ratio of queries to unresolved queries. After
# repeated failures it is skipped, with exponential backoff, for up to this many such batches.
_MIN_QUERIES_PER_UNRESOLVED, _MAX_SKIPPED_BATCHES = 3, 63


class BruteForce(SearchMethod):
    """Exact search among fixed `vectors`, with optional `weights` of shape (M, features).

    Each call runs on the caller's thread, so pass one row range of a large input at a time.
    """

    def __init__(self, vectors: Array, weights: Array | None = None) -> None:
        self.vectors = as_readonly_contiguous(vectors)
        weights = np.empty((len(vectors), 0)) if weights is None else weights
        self.weights = as_readonly_contiguous(weights, vectors.dtype)
        self.row_cost = estimate_scan_cost(*vectors.shape)
        self._scanned_cost = 0
        min_coordinates = _MIN_INT16_COORDINATES * (2 if self.weights.size else 1)
        self.allows_int16 = (
            vectors.shape[1] >= min_coordinates and len(vectors) >= _MIN_INT16_VECTORS
        )
        self._backoff_batches = self._queries_to_skip = 0

    @cached_property
    def _cascade(self) -> Cascade | None:
        prefilter = build_float32_prefilter(self.vectors, self.weights)
        return Cascade(self.vectors, self.weights, prefilter) if prefilter else None

    @cached_property
    def _int16_prefilter(self) -> Int16Prefilter | None:
        return Int16Prefilter.build(self.vectors)

    @cached_property
    def shortlist_prefilter(self) -> ShortlistPrefilter | None:
        """The prefilter that lists candidates by the weighted distance too."""
        return build_shortlist_prefilter(self.vectors, self.weights)

    def _get_int16_stage(self) -> GridPrefilter | ShortlistPrefilter | None:
        if self.weights.size:
            return self.shortlist_prefilter
        return self._int16_prefilter.get_stage() if self._int16_prefilter else None

    def check_queries(self, X: Array) -> None:
        """Raise a ValueError unless `X` has the column count and the dtype of the vectors."""
        if X.shape[1] != self.vectors.shape[1] or X.dtype != self.vectors.dtype:
            raise ValueError(
                f"X has {X.shape[1]} columns and dtype {X.dtype}; "
                f"expected {self.vectors.shape[1]} and {self.vectors.dtype}."
            )

    def compute_group_distances(
        self, X: Array, groups: Array, n_groups: int
    ) -> tuple[Array, Array]:
        """Return each row's distance to the nearest vector of each group, and the row's winner."""
        self.check_queries(X)
        winners, distances = np.empty(len(X), np.intp), np.empty((len(X), n_groups), X.dtype)
        workspace = allocate_tiles(2, X.shape[1], X.dtype), allocate_tiles(1, n_groups, X.dtype)
        find_group_distances(
            X,
            self.vectors,
            self.weights,
            as_readonly_contiguous(groups),
            *workspace,
            winners,
            distances,
        )
        return distances, winners

    @cached_property
    def _tiles(self) -> tuple[Array, Array]:
        vector_tiles, weight_tiles = to_tiles(self.vectors, 0), to_tiles(self.weights, 0)
        return as_readonly_contiguous(vector_tiles), as_readonly_contiguous(weight_tiles)

    def fill_distances(self, X: Array, out: Array) -> None:
        """Write the distance from each row of `X` to each vector into `out`."""
        self.check_queries(X)
        tiles, weights = self._tiles
        find_all_distances(X, tiles, weights, allocate_tiles(GROUP_SIZE, len(tiles), X.dtype), out)

    def compute_paired_distances(self, X: Array, ids: Array) -> Array:
        """Return the exact distance from each row of `X` to the vector that `ids` gives for it."""
        distances = np.empty(len(X), X.dtype)
        compute_winner_distances(
            X, self.vectors, self.weights, as_readonly_contiguous(ids, np.intp), distances
        )
        return distances

    def should_prefilter(self, n_queries: int) -> bool:
        """Return whether `n_queries` rows amortize building a prefilter."""
        cost = n_queries * self.row_cost
        min_cost = max(_MIN_PREFILTER_COST, _MIN_PREFILTER_BUILD_COST - self._scanned_cost)
        return n_queries >= LANES and cost >= min_cost

    def should_try_int16(self, query_count: int) -> bool:
        """Return whether to use the int16 prefilter; if not, the queries shorten its backoff."""
        if self._queries_to_skip <= 0:
            return self.allows_int16
        self._queries_to_skip -= query_count
        return False

    def record_unresolved(self, unresolved_count: int, query_count: int) -> None:
        """Update the backoff from a batch on which the int16 prefilter ran."""
        if _MIN_QUERIES_PER_UNRESOLVED * unresolved_count <= query_count:
            self._backoff_batches = 0
            return
        self._queries_to_skip = self._backoff_batches * query_count
        self._backoff_batches = min(2 * self._backoff_batches + 1, _MAX_SKIPPED_BATCHES)

    def find_winners(self, X: Array) -> Array:
        """Return the index of the nearest vector to each row of `X`.

        Rows that are ambiguous in int16 are reranked in float32, then with the exact distance.
        """
        self.check_queries(X)
        winners = self._run_cascade(X, None, NO_LABELS)
        self._scanned_cost += len(X) * self.row_cost
        return self._find_exact_winners(X) if winners is None else winners

    def predict_raw_labels(self, raw: Array, spec: InputSpec, labels: Array) -> Array | None:
        """Return the `labels` of the winners of unvalidated `raw` rows, in one kernel call.

        Return None if the rows are too few to amortize a prefilter, or are invalid under `spec`.
        """
        return self._run_cascade(raw, spec, labels)

    def _run_cascade(self, X: Array, spec: InputSpec | None, labels: Array) -> Array | None:
        if not (self.should_prefilter(len(X)) and self._cascade):
            return None
        prefilter = self._get_int16_stage() if self.should_try_int16(len(X)) else None
        winners, n_unresolved = self._cascade.find_winners(X, prefilter, spec, labels)
        if prefilter is not None:
            self.record_unresolved(n_unresolved, len(X))
        return None if n_unresolved == INVALID_INPUT else winners

    def _find_exact_winners(self, X: Array) -> Array:
        return self.compute_group_distances(X, np.zeros(len(self.vectors), np.intp), 1)[1]

    def find_candidates(self, queries: Queries, k: int) -> Candidates | None:
        """Return the exact winners if `k` is 1, and otherwise the int16 prefilter's candidates.

        The prefilter needs more than ``count_candidates(k)`` vectors.
        """
        if k == 1 and len(self.vectors) <= MAX_PROTOTYPES:
            return Candidates(self.find_winners(queries.get_rows())[:, None])
        if not (
            self.should_prefilter(len(queries.indices))
            and self.should_try_int16(len(queries.indices))
            and self._int16_prefilter
        ):
            return None
        ids, lower_bounds = self._int16_prefilter.find_candidates(
            queries.get_rows(), count_candidates(k)
        )
        return Candidates(ids, lower_bounds=lower_bounds)
