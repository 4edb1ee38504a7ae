"""Decide when online steps use a snapshot, and for how long; see `kernels.online.snapshot`.

A *window* is the steps that share one snapshot. A longer window searches fewer rows per step, but
its prototypes drift further, so that its steps evaluate more of them. The decisions affect only the
time. Costs are in bytes of the codebook that a sweep reads in the same time; the table
`pruned_steps` of `asv_bench.compare` shows the effect of a change.
"""

import math

from fastlvq.kernels.neighbors.float32_prefilter import LANES
from fastlvq.kernels.neighbors.shortlists import MAX_SHORTLIST_PROTOTYPES, SHORTLIST_LENGTH
from fastlvq.kernels.online.rules import Rule
from fastlvq.models.prototypes import Prototypes

_MIN_RUN_COST = 1e9  # about 10 ms: a shorter run does not repay compiling the search
_DISTANCE_OVERHEAD = 700  # the fixed cost of one distance
_BOUND_COST = 6  # checking the bound of one prototype
_RANKING_COST, _LOADING_COST = 20, 60  # of a searched row: per prototype, and per input
_SNAPSHOT_OVERHEAD, _SNAPSHOT_COST_PER_INPUT = 1.5e7, 60  # of building the search index
_DRIFT_EXPONENT = 1.5  # the evaluated prototypes increase by this power of the window's length
_MAX_WINDOW_STEPS = 2**18  # bounds the memory of the row indices
# The first window, and the pause after one that was slower than the sweep, are these fractions of
# the steps so far. Learning rates fall on that time scale.
_FIRST_WINDOW_FRACTION, _PAUSE_FRACTION = 1 / 64, 1 / 4
_PAUSE_WINDOWS = 16  # bounds the fraction of the steps that are in such slow windows


class SnapshotSchedule:
    """The windows of `step_count` steps from `prototypes`, which draw from `row_count` rows.

    Attributes
    ----------
    window_steps : int
        The length of the next window.
    resume_step : float
        The step count before which steps use the sweep.
    """

    def __init__(self, prototypes: Prototypes, rule: Rule, row_count: int, step_count: int) -> None:
        vectors, weights = prototypes.vectors, prototypes.relevances
        prototype_count, input_count = len(vectors), vectors.shape[1] + weights.shape[1]
        self._row_count = row_count
        self._sweep_cost = vectors.nbytes + weights.nbytes
        self._distance_cost = _DISTANCE_OVERHEAD + 1.5 * input_count * vectors.itemsize
        self._step_cost = (SHORTLIST_LENGTH + 1) * self._distance_cost
        self._step_cost += _BOUND_COST * prototype_count
        self._query_cost = prototype_count * (input_count + _RANKING_COST)
        self._query_cost += _LOADING_COST * input_count
        self._build_cost = _SNAPSHOT_OVERHEAD
        self._build_cost += _SNAPSHOT_COST_PER_INPUT * prototype_count * input_count
        self._min_window_steps = max(LANES, round(4 * self._build_cost / self._sweep_cost))
        self.window_steps = self._clip_window_steps(_FIRST_WINDOW_FRACTION * prototypes.step_count)
        is_worthwhile = (
            LANES <= prototype_count <= MAX_SHORTLIST_PROTOTYPES
            and not rule.weights_by_class  # a step would change the bounds of a whole class
            and step_count * self._sweep_cost >= _MIN_RUN_COST
            and self._estimate_step_cost(self._clip_window_steps(step_count), 0) < self._sweep_cost
        )
        self.resume_step = -math.inf if is_worthwhile else math.inf

    def _clip_window_steps(self, window_steps: float) -> int:
        return min(max(round(window_steps), self._min_window_steps), _MAX_WINDOW_STEPS)

    def _estimate_step_cost(self, window_steps: int, evaluations_per_step: float) -> float:
        distinct_rows = -self._row_count * math.expm1(-window_steps / self._row_count)
        search_cost = self._build_cost + distinct_rows * self._query_cost
        return (
            search_cost / window_steps
            + self._step_cost
            + evaluations_per_step * self._distance_cost
        )

    def record_window(self, step_count: int, evaluations_per_step: float) -> None:
        """Plan after a window that ended at `step_count`, by the work past its shortlists."""
        cost, self.window_steps = min(
            (
                self._estimate_step_cost(
                    steps, evaluations_per_step * (steps / self.window_steps) ** _DRIFT_EXPONENT
                ),
                steps,
            )
            for steps in (
                self._clip_window_steps(factor * self.window_steps) for factor in (0.5, 1, 2)
            )
        )
        if cost > self._sweep_cost:
            self.pause_snapshots(step_count)

    def pause_snapshots(self, step_count: int) -> None:
        """Use the sweep for a while after `step_count`."""
        pause_steps = max(_PAUSE_FRACTION * step_count, _PAUSE_WINDOWS * self._min_window_steps)
        self.resume_step = step_count + pause_steps
