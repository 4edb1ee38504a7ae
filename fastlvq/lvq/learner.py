"""Run the online loop in bounded calls, with a sweep or a snapshot as its search."""

import math
from collections.abc import Callable

import numpy as np

from fastlvq.kernels.neighbors.float32_prefilter import LANES
from fastlvq.kernels.online.loop import learn_rows
from fastlvq.kernels.online.rules import Rule
from fastlvq.kernels.online.snapshot import DRIFT, Snapshot
from fastlvq.kernels.online.sweep import Sweep, count_stale_tiles
from fastlvq.kernels.runtime.arrays import as_readonly_contiguous
from fastlvq.kernels.runtime.jit import Array
from fastlvq.kernels.simd.tiles import GROUP_SIZE, allocate_tiles, from_tiles, to_tiles
from fastlvq.lvq.snapshot_schedule import SnapshotSchedule
from fastlvq.models.prototypes import Prototypes
from fastlvq.neighbors.index import Index
from fastlvq.parallel.row_ranges import MAX_RANGE_COST, ProgressCallback
from fastlvq.preprocessing.dataset import Dataset

# The fixed cost of a step, in cost units. It only bounds the latency of Ctrl-C.
_STEP_COST = 10_000
# With more rows per step of a window, few rows repeat, and finding them costs more than it saves.
_MAX_ROWS_PER_STEP = 16

# Returns the row indices of the next steps, given their number.
type RowSampler = Callable[[int], Array]


class OnlineLearner:
    """Applies one online rule to a private copy of the `initial` prototypes.

    The result does not depend on `n_jobs`, or on how the steps are divided between calls.
    """

    def __init__(
        self, initial: Prototypes, rule: Rule, dataset: Dataset, n_jobs: int | None
    ) -> None:
        self.initial, self.rule, self.dataset, self.n_jobs = initial, rule, dataset, n_jobs
        self.step_count = int(initial.step_count)
        self._codebook = initial.to_tiled(dataset.n_bounds, rule)
        tiles = self._codebook.vectors
        self._sweep = Sweep(
            allocate_tiles(GROUP_SIZE, len(tiles), tiles.dtype),
            np.empty(count_stale_tiles(self._codebook), np.intp),
            np.empty((0, 0), tiles.dtype),
        )
        self._steps_per_call = max(GROUP_SIZE, MAX_RANGE_COST // (tiles.size + _STEP_COST))
        self._schedule: SnapshotSchedule | None = None

    def learn_rows(
        self, sample_rows: RowSampler, n_steps: int, progress_callback: ProgressCallback
    ) -> None:
        """Train on `n_steps` rows, with snapshots where they are faster than the sweep."""
        if self._schedule is None or self._schedule.resume_step == math.inf:
            self._schedule = SnapshotSchedule(self.initial, self.rule, self.dataset.n_rows, n_steps)
        schedule, stop_step = self._schedule, self.step_count + n_steps
        while (n_remaining := stop_step - self.step_count) > 0:
            if (pause_steps := schedule.resume_step - self.step_count) > 0:
                n_swept = math.ceil(min(pause_steps, n_remaining, self._steps_per_call))
                self.sweep_rows(sample_rows(n_swept), progress_callback)
            else:
                order = sample_rows(min(n_remaining, schedule.window_steps))
                self._learn_window(order, schedule, progress_callback)

    def learn_ordered_rows(self, order: Array, progress_callback: ProgressCallback) -> None:
        """Apply `learn_rows` to the rows `order`."""
        first_step = self.step_count
        self.learn_rows(
            lambda count: order[self.step_count - first_step :][:count],
            len(order),
            progress_callback,
        )

    def sweep_rows(
        self, order: Array, progress_callback: ProgressCallback, trace: Array | None = None
    ) -> None:
        """Train on the rows `order` by the sweep. `trace` has a row for each; see `Sweep`."""
        self._set_layout(is_tiled=True)
        for start in range(0, len(order), self._steps_per_call):
            steps = slice(start, start + self._steps_per_call)
            sweep = self._sweep if trace is None else self._sweep._replace(trace=trace[steps])
            self._run_kernel(order[steps], sweep, progress_callback)

    def _learn_window(
        self, order: Array, schedule: SnapshotSchedule, progress_callback: ProgressCallback
    ) -> None:
        if (snapshot := self._take_snapshot(order)) is None:
            schedule.pause_snapshots(self.step_count)
            self.sweep_rows(order, progress_callback)
            return
        n_evaluated = 0
        for start in range(0, len(order), self._steps_per_call):
            steps = slice(start, start + self._steps_per_call)
            search = snapshot._replace(query_indices=snapshot.query_indices[steps])
            n_evaluated += self._run_kernel(order[steps], search, progress_callback)
        if len(order) == schedule.window_steps:
            schedule.record_window(self.step_count, n_evaluated / len(order))

    def _take_snapshot(self, order: Array) -> Snapshot | None:
        """Search a copy of the codebook for the rows `order`; return None if it gives no bounds."""
        self._set_layout(is_tiled=False)
        vectors, weights = self._codebook.vectors.copy(), self._codebook.weights.copy()
        if not weights.min(initial=1) > 0:
            return None
        rows, query_indices = _find_distinct_rows(order, self.dataset.n_rows)
        index = Index(vectors, weights, allows_search_structures=False)
        if (shortlists := index.find_shortlists(self.dataset.X, rows, self.n_jobs)) is None:
            return None
        ids, lower_bounds = shortlists
        changes = to_tiles(np.tile(np.array([0, 1], np.float32), (len(vectors), 1)), 1)
        changes[-1, DRIFT, len(vectors) % LANES or LANES :] = -np.inf
        scale = 1 / math.sqrt(lower_bounds.max() or 1)
        return Snapshot(index.rows, index.weights, query_indices, ids, lower_bounds, changes, scale)

    def _run_kernel(
        self, order: Array, search: Sweep | Snapshot, progress_callback: ProgressCallback
    ) -> int:
        X, y, order = self.dataset.X, self.dataset.strata, as_readonly_contiguous(order, np.intp)
        counter = learn_rows(self._codebook, self.rule, X, y, order, self.step_count, search)
        self.step_count += len(order)
        progress_callback(len(order))
        return counter

    def _set_layout(self, *, is_tiled: bool) -> None:
        vectors = self._codebook.vectors
        weights = self._codebook.weights
        count = len(self.initial.labels)
        if is_tiled and vectors.ndim == 2:
            vectors, weights = to_tiles(vectors, np.inf), to_tiles(weights, 1)
        elif not is_tiled and vectors.ndim == 3:
            vectors, weights = from_tiles(vectors, count), from_tiles(weights, count)
        self._codebook = self._codebook._replace(vectors=vectors, weights=weights)

    def get_prototypes(self) -> Prototypes:
        """Return a copy of the current prototypes."""
        self._set_layout(is_tiled=True)
        return self.initial.update_from_tiled(self._codebook, self.rule, self.step_count)


def _find_distinct_rows(order: Array, row_count: int) -> tuple[Array, Array]:
    """Return the rows to search for, and the position among them of each row of `order`."""
    if row_count > _MAX_ROWS_PER_STEP * len(order):
        return order, np.arange(len(order), dtype=np.int32)
    positions = np.zeros(row_count, np.int32)
    positions[order] = 1
    rows = np.flatnonzero(positions == 1)
    positions[rows] = np.arange(len(rows), dtype=np.int32)
    return rows, positions.take(order)
