"""Train prototypes by clustering all rows, or the rows of each class."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice, zip_longest

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from fastlvq.cluster.fuzzy import (
    FuzzyConfig,
    choose_fuzzifier,
    estimate_fuzzy_row_cost,
    iterate_fuzzy_cmeans,
)
from fastlvq.cluster.initializers import FixedInitializer, Initializer
from fastlvq.cluster.kmeans import RowsByClass, iterate_lloyd, scale_tolerance
from fastlvq.cluster.nearest import NearestPrototypeTrainer, ShardReducer
from fastlvq.kernels.runtime.jit import Array
from fastlvq.model_selection.trainer import EpochIterator
from fastlvq.model_selection.training_data import TrainingData
from fastlvq.models.clusters import FuzzyModel, compute_fuzzy_sums
from fastlvq.models.prototypes import Prototypes
from fastlvq.parallel.context import ExecutionContext
from fastlvq.parallel.row_ranges import map_row_ranges
from fastlvq.preprocessing.dataset import Dataset
from fastlvq.preprocessing.messages import warn_user

# The iteration count that a `budget_fraction` below 1 is a fraction of.
_TYPICAL_ITERATIONS = 30
# The minimum iteration limit of such a run. Centres move mostly in the first few iterations.
_MIN_FOLD_ITERATIONS = 3


def initialize_centres(
    initializer: Initializer, dataset: Dataset, context: ExecutionContext, n_relevances: int = 0
) -> Prototypes:
    """Return the initial centres of a clusterer."""
    if isinstance(initializer, FixedInitializer):
        vectors = initializer.vectors
    else:
        counts = initializer.choose_counts(dataset)
        vectors, _ = initializer.create_prototypes(dataset, counts, context)
    return Prototypes.from_vectors(vectors, np.zeros(len(vectors), np.intp), n_relevances)


def train_fuzzy_cmeans(
    data: TrainingData,
    initializer: Initializer,
    config: FuzzyConfig,
    max_iter: int,
    context: ExecutionContext,
) -> FuzzyModel:
    """Fit fuzzy c-means on all rows of `data`."""
    dataset, objectives = data.dataset, []
    centres = initialize_centres(
        initializer, dataset, context, dataset.n_features if config.adaptive else 0
    )
    fuzzifier = choose_fuzzifier(dataset, centres, config, max_iter, context.n_jobs)
    iterations = iterate_fuzzy_cmeans(dataset, centres, fuzzifier, config.tol, context.n_jobs)
    with context.track_progress(max_iter, "it") as progress_callback:
        for iteration in islice(iterations, max_iter):
            centres, objective = iteration
            objectives.append(objective)
            progress_callback(1)
    warn_if_centres_repeat(centres)
    assignments = centres.index.find_winners_parallel(data.rows, context.n_jobs)
    memberships = np.empty((len(data.rows), len(centres.labels)), data.rows.dtype)
    map_row_ranges(
        lambda row_range: compute_fuzzy_sums(
            centres, data.rows[row_range], None, fuzzifier, memberships[row_range]
        ),
        len(memberships),
        estimate_fuzzy_row_cost(centres),
        context.n_jobs,
    )
    return FuzzyModel(
        data.preprocessor, centres, assignments, fuzzifier, memberships, np.array(objectives)
    )


def warn_if_centres_repeat(centres: Prototypes) -> None:
    """Warn the caller of a clusterer's ``fit`` if some `centres` are equal."""
    n_distinct, n_centres = len(np.unique(centres.vectors, axis=0)), len(centres.labels)
    if n_distinct < n_centres:
        warn_user(
            f"Only {n_distinct} of the {n_centres} centres are distinct, probably because X has "
            "too few distinct rows. Reduce n_clusters.",
            ConvergenceWarning,
        )


@dataclass(frozen=True, eq=False)
class KMeansTrainer(NearestPrototypeTrainer):
    """Runs k-means in each class.

    With `reduce_shards`, a run with ``budget_fraction=1`` uses all rows of a Dask table.
    """

    max_iter: int
    tol: float
    reduce_shards: ShardReducer | None = None

    def iterate_epochs(
        self,
        state: Prototypes,
        dataset: Dataset,
        context: ExecutionContext,
        budget_fraction: float = 1,
    ) -> EpochIterator:
        """Run k-means in every class, and yield after each iteration."""
        initial = _sort_by_class(state)
        counts = np.bincount(state.labels)
        rows = RowsByClass(dataset, dataset.get_stratum_indices(), counts, context.n_jobs)

        def compute_sums(centres: Array, is_active: Array) -> Array:
            # With ``budget_fraction < 1``, `dataset` is a training fold, so use only its rows.
            if self.reduce_shards and budget_fraction == 1:
                return self.reduce_shards(partial(_sum_shard_residuals, counts, centres, is_active))
            return rows.sum_residuals(centres, is_active)

        iterations = iterate_lloyd(
            compute_sums,
            initial.vectors,
            counts,
            dataset.n_bounds,
            scale_tolerance(rows.X, self.tol),
        )
        return _as_epochs(
            (replace(initial, vectors=centres) for centres in iterations),
            _scale_iteration_count(self.max_iter, budget_fraction),
            dataset,
            context,
        )


@dataclass(frozen=True, eq=False)
class FuzzyCMeansTrainer(NearestPrototypeTrainer):
    """Runs fuzzy c-means in each class."""

    max_iter: int
    config: FuzzyConfig

    @property
    def learns_relevances(self) -> bool:
        """Whether the distance is adaptive."""
        return self.config.adaptive

    def iterate_epochs(
        self,
        state: Prototypes,
        dataset: Dataset,
        context: ExecutionContext,
        budget_fraction: float = 1,
    ) -> EpochIterator:
        """Run fuzzy c-means in every class, and yield after each iteration."""
        max_iter = _scale_iteration_count(self.max_iter, budget_fraction)

        def create_class_run(
            class_dataset: Dataset, centres: Prototypes
        ) -> Iterator[tuple[Prototypes, float]]:
            fuzzifier = choose_fuzzifier(
                class_dataset, centres, self.config, max_iter, context.n_jobs
            )
            return iterate_fuzzy_cmeans(
                class_dataset, centres, fuzzifier, self.config.tol, context.n_jobs
            )

        def iterate_classes() -> Iterator[Prototypes]:
            class_centres = [
                state.select_prototypes(state.labels == label) for label in range(dataset.n_classes)
            ]
            runs = [
                create_class_run(dataset.select_rows(rows), centres)
                for rows, centres in zip(dataset.get_stratum_indices(), class_centres, strict=True)
            ]
            for class_results in zip_longest(*runs):
                # A class that has converged yields None, and keeps its centres.
                class_centres = [
                    result[0] if result else previous
                    for result, previous in zip(class_results, class_centres, strict=True)
                ]
                yield class_centres[0].concatenate(*class_centres[1:])

        return _as_epochs(iterate_classes(), max_iter, dataset, context)


def _sum_shard_residuals(
    counts: Array, centres: Array, is_active: Array, dataset: Dataset
) -> Array:
    rows = RowsByClass(dataset, dataset.get_stratum_indices(), counts, 1)
    return rows.sum_residuals(centres, is_active)


def _scale_iteration_count(max_iter: int, budget_fraction: float) -> int:
    """Return the iteration limit of a run with `budget_fraction`.

    Most runs converge long before `max_iter`, so the fraction applies to `_TYPICAL_ITERATIONS`.
    """
    if budget_fraction == 1:
        return max_iter
    return min(max_iter, max(round(budget_fraction * _TYPICAL_ITERATIONS), _MIN_FOLD_ITERATIONS))


def _sort_by_class(prototypes: Prototypes) -> Prototypes:
    return prototypes.select_prototypes(np.argsort(prototypes.labels, kind="stable"))


def _as_epochs(
    states: Iterator[Prototypes], max_iter: int, dataset: Dataset, context: ExecutionContext
) -> EpochIterator:
    with context.track_progress(max_iter, "it") as progress_callback:
        for iteration, state in enumerate(islice(states, max_iter), 1):
            progress_callback(1)
            yield state.with_step_count(iteration * dataset.n_rows)
