"""Run kernels on row ranges, on several threads when the total cost is high enough.

A thread processes one row range at a time. Threads contend for the GIL between ranges, so ranges
should be few; but Python handles Ctrl-C only between them, so none may be long.
"""

import math
from collections.abc import Callable, Iterator

import numpy as np

from fastlvq.kernels.runtime.jit import Array
from fastlvq.parallel.thread_pool import map_tasks, resolve_thread_count

type ProgressCallback = Callable[[int], object]

# The unit of cost is one pair of coordinates compared; a core does 2e10 to 1e11 per second. The
# table `threads` of `python -m asv_bench.compare` shows the effect of the constants below. Those
# that `split_rows` reads also set where sums over ranges are rounded, so a change alters the last
# bits of fitted models.
_MIN_RANGE_COST = 10_000_000  # 0.1 to 0.5 ms: above the cost of dispatching a range to a thread
MAX_RANGE_COST = 1_000_000_000  # at most 50 ms: the latency of Ctrl-C
_MAX_RANGE_ROWS = 65_536  # bounds the temporary arrays of a range
# The requested range count when it must not depend on the thread count. It is also the maximum
# number of results that `iterate_row_ranges` holds at once.
_DEFAULT_RANGE_COUNT = 32
_TILE_ROWS = 16  # range sizes are multiples of this: one float32 tile, or two float64 tiles
# Waking a thread and its GIL acquisitions take about 65 µs; see the table `mechanisms`.
_THREAD_WAKEUP_COST = 6_000_000
# A task of many steps, such as an epoch or a whole search, spends about a millisecond in Python.
# The table `small_fits` has cases on both sides of this.
_TASK_PYTHON_COST = 100_000_000
_MAX_RANGES_PER_THREAD = 8  # with several ranges each, threads finish at nearly the same time
# The rows of a thread are split only into ranges of at least this cost, which take much longer than
# a wait for the GIL.
_MIN_SPLIT_COST = 100_000_000
_ROW_COPY_COST, _BYTE_COPY_COST = 200, 4  # the cost of `gather_rows`, per row and per byte


def choose_thread_count(cost: float, n_jobs: int | None) -> int:
    """Return the fastest thread count for a total `cost`, within the limit of `n_jobs`.

    Threads are woken sequentially, so n threads take ``cost / n + n * _THREAD_WAKEUP_COST``. That
    is minimal where n is the square root of the ratio of the two costs.
    """
    n_useful = int(math.sqrt(cost / _THREAD_WAKEUP_COST))
    return min(n_useful, resolve_thread_count(n_jobs)) if n_useful > 1 else 1


def choose_task_thread_count(kernel_cost: float, n_jobs: int | None) -> int:
    """Return the thread count for multi-step tasks that each spend `kernel_cost` in kernels.

    Only one task can hold the GIL at a time. Another thread helps only if the kernels release it
    for long enough; otherwise all threads contend for it.
    """
    n_useful = 1 + int(kernel_cost / _TASK_PYTHON_COST)
    return min(n_useful, resolve_thread_count(n_jobs)) if n_useful > 1 else 1


def _divide_up(dividend: int, divisor: int) -> int:
    """Return the quotient, rounded up."""
    return -(-dividend // divisor)


def split_rows(
    n_rows: int, row_cost: float, n_requested: int = _DEFAULT_RANGE_COUNT
) -> list[slice]:
    """Split `n_rows` into about `n_requested` ranges, within the limits on the cost of a range."""
    if 0 < n_rows <= _TILE_ROWS:
        return [slice(0, n_rows)]
    total_cost = n_rows * row_cost
    range_cost = min(max(total_cost / n_requested, _MIN_RANGE_COST), MAX_RANGE_COST)
    n_ranges = max(1, round(total_cost / range_cost), _divide_up(n_rows, _MAX_RANGE_ROWS))
    range_size = _divide_up(max(n_rows, 1), _TILE_ROWS * n_ranges) * _TILE_ROWS
    return [slice(start, min(start + range_size, n_rows)) for start in range(0, n_rows, range_size)]


def plan_row_ranges(n_rows: int, row_cost: float, n_jobs: int | None) -> tuple[list[slice], int]:
    """Return the row ranges for `n_rows` and the thread count. More threads get more ranges."""
    n_threads = choose_thread_count(n_rows * row_cost, n_jobs)
    n_splits = n_rows * row_cost // (n_threads * _MIN_SPLIT_COST) if n_threads > 1 else 1
    n_ranges_per_thread = max(
        min(int(n_splits), _MAX_RANGES_PER_THREAD), _divide_up(n_rows, n_threads * _MAX_RANGE_ROWS)
    )
    return split_rows(n_rows, row_cost, n_threads * n_ranges_per_thread or 1), n_threads


def map_row_ranges[Result](
    task: Callable[[slice], Result],
    n_rows: int,
    row_cost: float,
    n_jobs: int | None,
    progress_callback: ProgressCallback | None = None,
) -> list[Result]:
    """Return the result of `task` for each row range, in order. More threads get more ranges."""

    def run_task(row_range: slice) -> Result:
        result = task(row_range)
        if progress_callback:
            progress_callback(row_range.stop - row_range.start)
        return result

    row_ranges, n_threads = plan_row_ranges(n_rows, row_cost, n_jobs)
    return map_tasks(run_task, row_ranges, n_threads)


def fill_row_ranges(
    result: Array, compute: Callable[[slice], Array], plan: tuple[list[slice], int]
) -> Array:
    """Fill and return `result`, with ``compute(row_range)`` for each range of `plan_row_ranges`."""

    def fill(row_range: slice) -> None:
        result[row_range] = compute(row_range)

    map_tasks(fill, *plan)
    return result


def iterate_row_ranges[Result](
    task: Callable[[slice], Result],
    n_rows: int,
    row_cost: float,
    n_jobs: int | None,
    n_requested: int = _DEFAULT_RANGE_COUNT,
) -> Iterator[Result]:
    """Yield the result of `task` for each row range, in order, holding few results at a time.

    The ranges do not depend on the thread count, so neither does the rounding of a sum over them.
    """
    row_ranges = split_rows(n_rows, row_cost, n_requested)
    n_threads = choose_thread_count(n_rows * row_cost, n_jobs)
    for start in range(0, len(row_ranges), _DEFAULT_RANGE_COUNT):
        yield from map_tasks(task, row_ranges[start : start + _DEFAULT_RANGE_COUNT], n_threads)


def sum_row_ranges(
    task: Callable[[slice], Array],
    n_rows: int,
    row_cost: float,
    n_jobs: int | None,
    n_requested: int = _DEFAULT_RANGE_COUNT,
) -> Array:
    """Return the sum of the results of `iterate_row_ranges`."""
    return sum(iterate_row_ranges(task, n_rows, row_cost, n_jobs, n_requested), np.zeros(()))


def gather_rows(X: Array, rows: Array, n_jobs: int | None) -> Array:
    """Return ``X[rows]``, for indices `rows` that are known to be in bounds."""
    gathered = np.empty((len(rows), X.shape[1]), X.dtype)

    def copy_rows(row_range: slice) -> None:
        # mode="raise" would buffer the output.
        X.take(rows[row_range], axis=0, out=gathered[row_range], mode="clip")

    map_row_ranges(copy_rows, len(rows), _ROW_COPY_COST + _BYTE_COPY_COST * X[:1].nbytes, n_jobs)
    return gathered
