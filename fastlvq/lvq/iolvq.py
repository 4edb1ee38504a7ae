"""IOLVQ: each epoch takes online steps, then updates γ and β from the distances in each region."""

from dataclasses import dataclass, replace

import numpy as np

from fastlvq.kernels.runtime.jit import Array
from fastlvq.lvq.learner import OnlineLearner
from fastlvq.lvq.online import CONVERGED_RATE, OnlineTrainer
from fastlvq.model_selection.trainer import EpochIterator
from fastlvq.models.codebook import keep_each_class
from fastlvq.models.prototypes import Prototypes
from fastlvq.parallel.context import ExecutionContext
from fastlvq.preprocessing.dataset import Dataset

# The typical length of the thesis' runs, used when there is no validation set.
_EPOCHS_WITHOUT_EARLY_STOPPING = 5
# The thesis' epoch has n_rows steps per prototype. None of its experiments has more rows than this.
_MAX_THESIS_ROWS = 2000
# On more rows, an epoch that early stopping evaluates is shortened, down to this many steps per
# prototype. So is any epoch of an automatic size, which trains several candidates.
_SHORT_EPOCH_STEPS = 100
# With early stopping, an epoch presents every row only if that costs at most this: about 0.1 s.
_MAX_PASS_COST = 4e9
# If not, γ and β are fitted to a sample of at least this many rows per prototype.
_REGION_ROWS_PER_PROTOTYPE = 25
# Beyond this many prototypes, as with thousands of classes, the steps of an epoch decrease so that
# its cost stays constant, down to a minimum of one step per row.
_MAX_FULL_EPOCH_PROTOTYPES = 512


@dataclass(frozen=True)
class IOLVQCase:
    """The parameters that the distance learns: each prototype's λ and γ, and each class's β."""

    learns_lambda: bool = False
    learns_gamma: bool = False
    learns_beta: bool = False


@dataclass(frozen=True, eq=False)
class IOLVQTrainer(OnlineTrainer):
    """Alternates OLVQ1 with the updates of γ and β. `max_epochs` is None without early stopping."""

    case: IOLVQCase
    max_epochs: int | None

    def iterate_epochs(
        self,
        state: Prototypes,
        dataset: Dataset,
        context: ExecutionContext,
        budget_fraction: float = 1,
    ) -> EpochIterator:
        """Yield each epoch; with early stopping, until `max_epochs` or until all rates converge."""
        n_prototypes = len(state.labels)
        epoch_steps = self._count_epoch_steps(state, dataset.n_rows)
        n_steps = epoch_steps * (self.max_epochs or _EPOCHS_WITHOUT_EARLY_STOPPING)
        if self.config.n_steps is not None:
            n_steps = (
                min(n_steps, int(self.config.n_steps))
                if self.max_epochs
                else int(self.config.n_steps)
            )
        n_steps = self._scale_step_count(n_steps, n_prototypes, budget_fraction)
        rule = self.config.make_rule(n_steps, self.shrinkage)
        sample_rows = dataset.make_row_sampler(context.rng)
        region_rows = dataset
        if self.case.learns_gamma and self.max_epochs:
            region_rows = _sample_region_rows(dataset, state, context)

        state = replace(state, shrinkage=self.shrinkage)
        if not n_steps:
            yield state
        with context.track_progress(n_steps, "step") as progress_callback:
            while state.step_count < n_steps:
                learner = OnlineLearner(state, rule, dataset, context.n_jobs)
                learner.learn_rows(
                    sample_rows,
                    min(epoch_steps, n_steps - state.step_count),
                    progress_callback,
                )
                state = learner.get_prototypes()
                if self.case.learns_gamma:
                    state = adapt_to_region_sizes(
                        state, region_rows, with_beta=self.case.learns_beta, n_jobs=context.n_jobs
                    )
                yield state
                max_rate = 1 / (1 / self.config.rate + state.net_updates.min())
                if self.max_epochs and max_rate <= CONVERGED_RATE:
                    return

    def _count_epoch_steps(self, state: Prototypes, n_rows: int) -> int:
        n_prototypes = len(state.labels)
        max_steps, min_total = _MAX_THESIS_ROWS, n_rows
        if self.max_epochs:
            max_steps = max(_MAX_THESIS_ROWS**2 // n_rows, _SHORT_EPOCH_STEPS)
            min_total = min(n_rows, _count_affordable_rows(state, _SHORT_EPOCH_STEPS))
        if self.has_automatic_size:
            max_steps = _SHORT_EPOCH_STEPS
        n_effective_prototypes = min(n_prototypes, _MAX_FULL_EPOCH_PROTOTYPES**2 // n_prototypes)
        return max(min_total, n_effective_prototypes * min(n_rows, max_steps))


def _count_affordable_rows(state: Prototypes, min_rows_per_prototype: int) -> int:
    return max(int(_MAX_PASS_COST // state.row_cost), min_rows_per_prototype * len(state.labels))


def _sample_region_rows(dataset: Dataset, state: Prototypes, context: ExecutionContext) -> Dataset:
    """Return enough rows of each class to measure the regions of its prototypes."""
    row_count = _count_affordable_rows(state, _REGION_ROWS_PER_PROTOTYPE)
    if dataset.n_rows <= row_count:
        return dataset
    quotas = row_count * np.bincount(state.labels, minlength=dataset.n_classes) / len(state.labels)
    return dataset.sample_strata(quotas / dataset.get_stratum_sizes().clip(1), context.rng)


def _compute_log_inverse_weights(sums: Array, groups: Array, log_products: Array) -> Array:
    """Return the logarithms of weights inversely proportional to `sums`.

    The results in each of `groups` add up to its entry of `log_products`. A zero sum gets weight 1,
    and is excluded from the geometric mean of its group.
    """
    is_positive = sums > 0
    log_sums = np.log(sums, out=np.zeros(len(sums)), where=is_positive)
    n_groups = len(log_products)
    positive_counts = np.maximum(np.bincount(groups, is_positive, n_groups), 1)
    log_numerators = (log_products + np.bincount(groups, log_sums, n_groups)) / positive_counts
    return np.where(is_positive, log_numerators[groups] - log_sums, 0)


def adapt_to_region_sizes(
    state: Prototypes, dataset: Dataset, *, with_beta: bool, n_jobs: int | None
) -> Prototypes:
    """Drop the prototypes that win no row of their class, and rescale the others' relevances.

    These are equations 5.5 and 5.6 of the thesis.
    """
    n_prototypes, float_info = len(state.labels), np.finfo(dataset.X.dtype)
    distances, winners = (array[:, 0] for array in state.index.search(dataset.X, 1, n_jobs))
    is_correct = state.labels[winners] == dataset.y

    # Only ratios matter, so work relative to the largest term, where sums cannot overflow.
    terms = np.minimum(distances[is_correct], float_info.max, dtype=np.float64)
    terms /= terms.max(initial=0) or 1
    if dataset.weights is not None:
        terms *= dataset.weights[is_correct]
    distance_sums = np.bincount(winners[is_correct], terms, n_prototypes)
    # Bound the sums below at the rounding error, so that the weights cannot overflow.
    distance_sums = np.where(
        distance_sums > 0, np.maximum(distance_sums, float_info.eps * distance_sums.mean()), 0
    )

    is_kept = keep_each_class(
        np.bincount(winners[is_correct], minlength=n_prototypes) > 0, state.labels
    )
    state, distance_sums = state.select_prototypes(is_kept), distance_sums[is_kept]

    class_sums = np.bincount(state.labels, distance_sums)
    log_beta = np.zeros(len(class_sums))
    if with_beta:
        log_beta = _compute_log_inverse_weights(
            class_sums, np.zeros(len(class_sums), np.intp), np.zeros(1)
        )
    log_gamma = _compute_log_inverse_weights(distance_sums, state.labels, log_beta)

    log_relevances = np.log(state.relevances, dtype=np.float64)
    log_relevances += ((log_gamma - log_relevances.sum(axis=1)) / log_relevances.shape[1])[:, None]
    relevances = np.exp(log_relevances).astype(dataset.X.dtype)
    return replace(state, relevances=relevances, gamma=np.exp(log_gamma))
