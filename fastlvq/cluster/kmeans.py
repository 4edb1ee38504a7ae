"""k-means: seeding, the centre update, and Lloyd's iteration."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from fastlvq.kernels.cluster.means import add_residuals, run_lloyd_pass, seed_centres
from fastlvq.kernels.runtime.arrays import as_kernel_weights, as_readonly_contiguous
from fastlvq.kernels.runtime.jit import Array
from fastlvq.kernels.simd.tiles import GROUP_SIZE, allocate_tiles, to_tiles
from fastlvq.neighbors.costs import estimate_scan_cost
from fastlvq.neighbors.index import Index
from fastlvq.parallel.blas import limit_blas_threads
from fastlvq.parallel.context import ExecutionContext
from fastlvq.parallel.row_ranges import choose_thread_count, iterate_row_ranges, split_rows
from fastlvq.parallel.thread_pool import map_tasks
from fastlvq.preprocessing.dataset import Dataset

# Seeding reads all its rows once per centre, so it takes a sample of the larger of these sizes.
_SEEDING_ROWS, _SEEDING_ROWS_PER_CENTRE = 10_000, 16
# Wider rows are seeded in a random projection to half this many coordinates, which nearly preserves
# their distances (Johnson and Lindenstrauss), if the exact seeding would cost more than the limit.
_MAX_SEEDING_COORDINATES, _MAX_EXACT_SEEDING_COST = 96, 1e8
_SEEDING_COST = 3  # per candidate and coordinate, in cost units
# A class that reaches all three thresholds is faster with a prefilter, rebuilt in each iteration.
# The cost of a class is n_rows * n_centres * n_coordinates.
# The table `kmeans` of `asv_bench.compare` has cases on both sides of them.
_MIN_PREFILTER_CENTRES, _MIN_PREFILTER_COORDINATES, _MIN_PREFILTER_COST = 24, 6, 8_000_000
# A prefilter is faster and makes more Python calls, so its row ranges are this many times longer.
_PREFILTER_SPEEDUP = 4
# Enough rows to estimate the variance that a tolerance is relative to.
_VARIANCE_SAMPLE_ROWS = 1000


def seed_kmeans_plus_plus(
    dataset: Dataset, class_rows: list[Array], counts: Array, context: ExecutionContext
) -> Array:
    """Return ``counts[k]`` row indices from each ``class_rows[k]``, chosen by greedy k-means++."""
    rows_and_counts = zip(class_rows, counts.tolist(), strict=True)
    tasks = [
        _draw_seeding_inputs(rows, count, context.rng) for rows, count in rows_and_counts if count
    ]
    n_coordinates, projection = dataset.X.shape[1], None
    cost = _SEEDING_COST * n_coordinates * sum(len(rows) * draws.size for rows, draws in tasks)
    if n_coordinates > _MAX_SEEDING_COORDINATES and cost > _MAX_EXACT_SEEDING_COST:
        shape = n_coordinates, _MAX_SEEDING_COORDINATES // 2
        projection = context.rng.normal(0, n_coordinates**-0.5, shape).astype(dataset.X.dtype)
    n_threads = choose_thread_count(cost, context.n_jobs)
    with limit_blas_threads():
        seeds = map_tasks(lambda task: _seed_class(dataset, projection, *task), tasks, n_threads)
    return np.concatenate(seeds)


def _draw_seeding_inputs(rows: Array, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Return the eligible row indices, and a uniform variate for each candidate of each centre."""
    if count == 1:
        return rows[rng.integers(len(rows), size=1)], np.empty((1, 0))
    if len(rows) > (max_rows := max(_SEEDING_ROWS, _SEEDING_ROWS_PER_CENTRE * count)):
        rows = np.sort(rng.choice(rows, max_rows, replace=False))
    uniforms = rng.random((count, GROUP_SIZE * math.ceil((2 + math.log(count)) / GROUP_SIZE)))
    uniforms[0] = uniforms[0, 0]  # the first centre has only one candidate
    return rows, uniforms


def _seed_class(dataset: Dataset, projection: Array | None, rows: Array, uniforms: Array) -> Array:
    """Return the seed indices of one class, from the result of `_draw_seeding_inputs`."""
    if (count := len(uniforms)) == 1:
        return rows
    X = dataset.X[rows]
    if projection is not None:
        X -= X[0].copy()  # so that a large offset costs no precision
        X = X @ projection
    X = as_readonly_contiguous(X)
    weights = np.ones(len(rows)) if dataset.weights is None else dataset.weights[rows]
    # Weights that sum to 1 keep the sums of distances from overflowing.
    normalized_weights = (weights / weights.sum()).astype(X.dtype)
    lane_weights = to_tiles(normalized_weights[:, None], 0).transpose(1, 0, 2)
    tiles = to_tiles(X, 0)
    min_distances = np.full_like(lane_weights, np.finfo(X.dtype).max / 4, order="C")
    workspace = allocate_tiles(GROUP_SIZE + 1, len(tiles), X.dtype), np.empty(len(rows))
    seeds = np.empty(count, np.intp)
    for centre_range in split_rows(count, X.size * uniforms.shape[1], 1):
        seed_centres(
            X,
            tiles,
            as_readonly_contiguous(lane_weights),
            uniforms[centre_range],
            min_distances,
            *workspace,
            seeds[centre_range],
        )
    return rows[seeds]


def sum_residuals(X: Array, centres: Array, winners: Array, weights: Array | None) -> Array:
    """Return the weighted residual sum of each centre, with the total weight as the last column."""
    sums = np.zeros((len(centres), X.shape[1] + 1))
    add_residuals(
        X,
        as_readonly_contiguous(centres),
        as_readonly_contiguous(winners, np.intp),
        as_kernel_weights(weights),
        sums,
    )
    return sums


def move_centres(centres: Array, sums: Array, n_bounds: int) -> Array:
    """Return `centres` plus their mean residuals, except where the total weight is not positive."""
    total_weights = sums[:, -1:]
    shift = np.divide(
        sums[:, :-1], total_weights, out=np.zeros(centres.shape), where=total_weights > 0
    )
    return repair_intervals((centres + shift).astype(centres.dtype), n_bounds)


def compute_class_means(dataset: Dataset) -> Array:
    """Return the weighted mean of each class."""
    origins = np.tile(dataset.X[0], (dataset.n_classes, 1))
    return move_centres(
        origins, sum_residuals(dataset.X, origins, dataset.y, dataset.weights), dataset.n_bounds
    )


def repair_intervals(vectors: Array, n_bounds: int) -> Array:
    """Set, in place, both bounds of each inverted interval to their midpoint."""
    bounds = vectors.reshape(-1, n_bounds)
    if n_bounds == 2 and (inverted := bounds[:, 0] > bounds[:, 1]).any():
        bounds[inverted] = bounds[inverted].mean(axis=1, keepdims=True)
    return vectors


class RowsByClass:
    """Rows sorted by class, for k-means on all classes in one threaded pass.

    The first ``counts[0]`` centres cluster the rows ``class_rows[0]``, and so on.
    """

    def __init__(
        self, dataset: Dataset, class_rows: list[Array], counts: Array, n_jobs: int | None
    ) -> None:
        sorted_dataset = dataset.select_rows(np.concatenate(class_rows), n_jobs)
        self.X, self.n_jobs = sorted_dataset.X, n_jobs
        self.weights = as_kernel_weights(sorted_dataset.weights)
        class_sizes = np.array([len(rows) for rows in class_rows])
        row_stops, centre_stops = class_sizes.cumsum(), counts.cumsum()
        # For each class: the start and stop of its rows, then those of its centres.
        self.spans = np.column_stack(
            [row_stops - class_sizes, row_stops, centre_stops - counts, centre_stops]
        )
        has_large_codebook = (counts >= _MIN_PREFILTER_CENTRES) & (
            self.X.shape[1] >= _MIN_PREFILTER_COORDINATES
        )
        self._uses_prefilter = has_large_codebook & (
            class_sizes * counts * self.X.shape[1] >= _MIN_PREFILTER_COST
        )
        speedups = np.where(self._uses_prefilter, _PREFILTER_SPEEDUP, 1)
        class_row_costs = estimate_scan_cost(counts, self.X.shape[1]) / speedups
        self.row_cost = class_row_costs @ class_sizes / len(self.X)

    def sum_residuals(self, centres: Array, is_active: Array) -> Array:
        """Return the residual sums and total weight of each centre whose class `is_active`."""
        X, centres = self.X, as_readonly_contiguous(centres)
        spans = self.spans[is_active & ~self._uses_prefilter]
        prefiltered = [
            (span, Index(centres[span[2] : span[3]], allows_search_structures=False))
            for span in self.spans[is_active & self._uses_prefilter]
        ]

        def sum_row_range(row_range: slice) -> tuple[slice, Array]:
            """Return the centre range of the classes in `row_range`, and its residual sums."""
            # The spans of the first and the last class that overlap `row_range`.
            end_spans = self.spans[
                self.spans[:, 1].searchsorted([row_range.start + 1, row_range.stop])
            ]
            first_centre, stop_centre = end_spans[0, 2], end_spans[1, 3]
            sums = np.zeros((stop_centre - first_centre, X.shape[1] + 1))
            workspace = allocate_tiles(2, X.shape[1], X.dtype)
            local_spans = spans - (0, 0, first_centre, first_centre)
            run_lloyd_pass(
                X,
                self.weights,
                centres[first_centre:],
                local_spans,
                row_range.start,
                row_range.stop,
                workspace,
                sums,
            )
            for (start, stop, centre_start, _), index in prefiltered:
                overlap = slice(max(start, row_range.start), min(stop, row_range.stop))
                if len(rows := X[overlap]):
                    winners = as_readonly_contiguous(index.find_winners(rows))
                    add_residuals(
                        rows,
                        index.rows,
                        winners,
                        self.weights[overlap],
                        sums[centre_start - first_centre :],
                    )
            return slice(first_centre, stop_centre), sums

        total = np.zeros((len(centres), X.shape[1] + 1))
        for centre_range, sums in iterate_row_ranges(
            sum_row_range, len(X), self.row_cost, self.n_jobs
        ):
            total[centre_range] += sums
        return total


def iterate_lloyd(
    compute_sums: Callable[[Array, Array], Array],
    centres: Array,
    counts: Array,
    n_bounds: int,
    shift_tolerance: float,
) -> Iterator[Array]:
    """Yield the centres after each iteration; `compute_sums` is like `RowsByClass.sum_residuals`.

    A class has converged once its squared centre shifts sum to at most `shift_tolerance`.
    """
    labels, is_active = np.repeat(np.arange(len(counts)), counts), counts > 0
    while is_active.any():
        previous_centres = centres
        centres = move_centres(centres, compute_sums(centres, is_active), n_bounds)
        yield centres
        shifts = np.square(centres - previous_centres, dtype=np.float64).sum(axis=1)
        is_active = np.bincount(labels, shifts, len(counts)) > shift_tolerance


def scale_tolerance(X: Array, tol: float) -> float:
    """Return the tolerance on the summed squared shifts: `tol` times the mean variance of `X`."""
    return tol * float(
        X[:: len(X) // _VARIANCE_SAMPLE_ROWS + 1].var(axis=0, dtype=np.float64).mean()
    )
