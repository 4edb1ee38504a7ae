"""Exact nearest-neighbour search, by whichever method the planner chooses."""

import numpy as np

from fastlvq.kernels.neighbors.cascade import InputSpec
from fastlvq.kernels.neighbors.kd_tree_search import drop_self_matches
from fastlvq.kernels.neighbors.shortlists import SHORTLIST_LENGTH
from fastlvq.kernels.neighbors.top_k import NO_NEIGHBOR
from fastlvq.kernels.runtime.arrays import as_readonly_contiguous
from fastlvq.kernels.runtime.jit import Array
from fastlvq.neighbors.brute_force import BruteForce
from fastlvq.neighbors.costs import estimate_shortlist_cost
from fastlvq.neighbors.duplicates import find_duplicates
from fastlvq.neighbors.interface import Candidates, Queries
from fastlvq.neighbors.planner import SearchPlan, SearchPlanner
from fastlvq.neighbors.prefilters import fill_shortlists
from fastlvq.parallel.row_ranges import ProgressCallback, map_row_ranges
from fastlvq.parallel.thread_pool import map_tasks

_COPY_COST = 100  # the cost of copying one neighbour to the result


class Index:
    """Rows to search among. Neighbours are ordered by exact distance, and then by row index.

    Parameters
    ----------
    rows : ndarray of shape (n, coordinates)
    weights : ndarray of shape (n, features), optional
        The feature weights of each row. With them, only the single nearest row can be found.
    allows_search_structures : bool, default=True
        False if the index is too short-lived to amortize anything but a prefilter.
    """

    def __init__(
        self, rows: Array, weights: Array | None = None, allows_search_structures: bool = True
    ) -> None:
        if len(rows) >= NO_NEIGHBOR:
            raise ValueError(f"A search takes fewer than {NO_NEIGHBOR:,} rows; got {len(rows):,}.")
        self._brute_force = BruteForce(rows, weights)
        self._planner = SearchPlanner(
            self._brute_force, allows_search_structures=allows_search_structures
        )
        self.rows, self.weights = self._brute_force.vectors, self._brute_force.weights
        self.row_cost, self._allows_search_structures = (
            self._brute_force.row_cost,
            allows_search_structures,
        )

    def __reduce__(self) -> tuple[type, tuple[Array, Array, bool]]:
        return Index, (self.rows, self.weights, self._allows_search_structures)

    def fill_distances(self, X: Array, out: Array) -> None:
        """Write the distance from each row of `X` to each stored row into `out`."""
        self._brute_force.fill_distances(X, out)

    def compute_paired_distances(self, X: Array, ids: Array) -> Array:
        """Return the distance from each row of `X` to the stored row that `ids` gives for it."""
        return self._brute_force.compute_paired_distances(X, ids)

    def compute_group_distances(
        self, X: Array, groups: Array, n_groups: int
    ) -> tuple[Array, Array]:
        """Return each row's distance to the nearest stored row of each group, and its winner."""
        return self._brute_force.compute_group_distances(X, groups, n_groups)

    def find_winners(self, X: Array) -> Array:
        """Return the nearest stored row to each row of `X`, on the caller's thread."""
        if self._planner.should_scan_for_winners(len(X)):
            return self._brute_force.find_winners(X)
        return self.search(X, 1, 1)[1][:, 0]

    def find_winners_parallel(self, X: Array, n_jobs: int | None) -> Array:
        """Return the result of `find_winners`, using up to `n_jobs` threads."""
        if not self._planner.should_scan_for_winners(len(X), n_jobs):
            return self.search(X, 1, n_jobs)[1][:, 0]
        find = self._brute_force.find_winners
        return np.concatenate(
            map_row_ranges(lambda rows: find(X[rows]), len(X), self.row_cost, n_jobs)
        )

    def find_shortlists(
        self, X: Array, rows: Array, n_jobs: int | None
    ) -> tuple[Array, Array] | None:
        """Return a few near stored rows for each of ``X[rows]``, and a lower bound for the rest.

        They are the fields of `Candidates`. The result is None at extreme magnitudes.
        """
        self._brute_force.check_queries(X)
        if (prefilter := self._brute_force.shortlist_prefilter) is None:
            return None
        rows = as_readonly_contiguous(rows, np.intp)
        ids, lower_bounds = np.empty((len(rows), SHORTLIST_LENGTH), np.int32), np.empty(len(rows))
        map_row_ranges(
            lambda batch: fill_shortlists(
                prefilter, X, rows[batch], ids[batch], lower_bounds[batch]
            ),
            len(rows),
            estimate_shortlist_cost(len(self.rows), prefilter.n_inputs),
            n_jobs,
        )
        return ids, lower_bounds

    def can_predict_raw_rows(self, n_queries: int) -> bool:
        """Return whether `predict_raw_labels` is the fastest path for `n_queries` rows."""
        should_prefilter = self._brute_force.should_prefilter(n_queries)
        return should_prefilter and self._planner.should_scan_for_winners(n_queries)

    def predict_raw_labels(self, raw: Array, spec: InputSpec, labels: Array) -> Array | None:
        """Return the labels of `raw` rows, or None; see `BruteForce.predict_raw_labels`."""
        return self._brute_force.predict_raw_labels(raw, spec, labels)

    def search(
        self,
        X: Array,
        k: int,
        n_jobs: int | None,
        progress_callback: ProgressCallback | None = None,
    ) -> tuple[Array, Array]:
        """Return the distances and the indices of the `k` nearest rows to each row of `X`."""
        self._brute_force.check_queries(X)
        self._check_neighbor_count(k)
        distances, ids = np.empty((len(X), k), X.dtype), np.empty((len(X), k), np.int32)
        plan = self._planner.plan_search(as_readonly_contiguous(X), k, n_jobs)
        self._execute_plan(plan, distances, ids, progress_callback)
        return distances, ids

    def search_excluding_self(self, rows: Array, k: int, n_jobs: int | None) -> Array:
        """Return the indices of the `k` nearest other rows to each stored row in `rows`."""
        all_ids = self.search(self.rows[rows], k + 1, n_jobs)[1]
        ids = np.empty((len(rows), k), np.int32)
        drop_self_matches(
            rows.astype(np.int32), np.arange(len(rows), dtype=np.int32), all_ids, all_ids, ids
        )
        return ids

    def search_all_rows(
        self,
        k: int,
        n_jobs: int | None,
        progress_callback: ProgressCallback | None = None,
        *,
        return_distances: bool = True,
    ) -> tuple[Array, Array]:
        """Return the distances and the indices of the `k` nearest other rows to each stored row.

        Without `return_distances`, the array of distances has no rows.
        """
        self._check_neighbor_count(k + 1)
        n_rows, dtype = len(self.rows), self.rows.dtype
        n_distance_rows = n_rows if return_distances else 0
        duplicates = find_duplicates(self.rows, None, n_jobs)  # equal rows share one search
        plan = self._planner.plan_self_search(k + 1, duplicates, n_jobs)
        if progress_callback:
            progress_callback(n_rows - len(plan.queries.indices))
        all_ids = np.empty((n_rows, k + 1), np.int32)
        all_distances = np.empty((n_distance_rows, k + 1), dtype)
        self._execute_plan(plan, all_distances, all_ids, progress_callback)
        del plan  # free it before the outputs are allocated, which is the peak of memory use
        distances, ids = np.empty((n_distance_rows, k), dtype), np.empty((n_rows, k), np.int32)

        def copy_neighbors(row_range: slice) -> None:
            rows = np.arange(row_range.start, row_range.stop, dtype=np.int32)
            sources = duplicates.originals[row_range]
            drop_self_matches(rows, sources, all_ids, all_ids, ids[row_range])
            if return_distances:
                drop_self_matches(rows, sources, all_ids, all_distances, distances[row_range])

        map_row_ranges(copy_neighbors, n_rows, _COPY_COST * k, n_jobs)
        return distances, ids

    def _check_neighbor_count(self, k: int) -> None:
        max_k = 1 if self.weights.size else len(self.rows)
        if not 0 < k <= max_k:
            raise ValueError(f"k={k} is out of range; this index finds 1 to {max_k} neighbours.")

    def _execute_plan(
        self,
        plan: SearchPlan,
        distances: Array,
        ids: Array,
        progress_callback: ProgressCallback | None,
    ) -> None:
        """Fill the queries' rows of `ids` and, unless it is empty, of `distances`."""
        k = ids.shape[1]

        def search_batch(batch: slice) -> None:
            queries = plan.queries.select(batch)
            query_count = len(queries.indices)
            for method in plan.methods:
                if (candidates := method.find_candidates(queries, k)) is None:
                    continue
                selector = queries.selector
                best_distances, ids[selector] = self._rerank(queries, candidates, k)
                if len(distances):
                    distances[selector] = best_distances
                if candidates.lower_bounds is None:
                    break
                queries = queries.select(best_distances[:, -1] >= candidates.lower_bounds)
                method.record_unresolved(len(queries.indices), query_count)
                if not len(queries.indices):
                    break
            if progress_callback:
                progress_callback(query_count)

        map_tasks(search_batch, plan.batches, plan.n_threads)

    def _rerank(self, queries: Queries, candidates: Candidates, k: int) -> tuple[Array, Array]:
        """Return the exact distances and the indices of the `k` nearest `candidates`."""
        if candidates.distances is not None:
            return candidates.distances, candidates.ids
        X, ids = queries.get_rows(), candidates.ids
        if ids.shape[1] == 1:
            return self.compute_paired_distances(X, ids[:, 0])[:, None], ids
        ids.sort()  # so that the stable sort below gives a tie to the lowest index
        distances = np.column_stack([self.compute_paired_distances(X, column) for column in ids.T])
        nearest_indices = np.arange(len(X))[:, None], np.argsort(distances, kind="stable")[:, :k]
        return distances[nearest_indices], ids[nearest_indices]
