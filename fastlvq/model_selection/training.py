"""The training procedure of all prototype classifiers: split, train, select, refit, calibrate."""

import operator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastlvq.kernels.runtime.jit import Array
from fastlvq.model_selection.early_stopping import (
    StoppingResult,
    run_to_completion,
    train_with_early_stopping,
)
from fastlvq.model_selection.selection import (
    FoldModels,
    find_least_loss,
    make_empty_calibration,
    select_simplest,
)
from fastlvq.model_selection.splits import (
    CALIBRATION_SIZE,
    EARLY_STOPPING_SIZE,
    Fold,
    make_validation_folds,
    sample_for_validation,
)
from fastlvq.model_selection.trainer import Candidate, EarlyStopping, EpochIterator, Trainer
from fastlvq.model_selection.training_data import TrainingData
from fastlvq.models.calibration import Calibration
from fastlvq.models.classifiers import TrainingHistory
from fastlvq.models.codebook import Codebook
from fastlvq.models.novelty import NoveltyReference
from fastlvq.neighbors.costs import estimate_scan_cost
from fastlvq.parallel.blas import limit_blas_threads
from fastlvq.parallel.context import ExecutionContext
from fastlvq.parallel.row_ranges import choose_task_thread_count
from fastlvq.parallel.thread_pool import map_tasks
from fastlvq.preprocessing.dataset import Dataset

# Without early stopping, the runs on folds are short: their `budget_fraction` sums to this.
_FOLD_BUDGET = 0.1
# With fewer rows, runs are cheap, so that sum increases: to about 1 at 2,000 rows.
_SMALL_DATASET_ROWS = 10_000
# If early stopping holds out at most this fraction of the rows, they would not repay a refit.
_MAX_UNUSED_FRACTION = 0.1


class TrainingResult(NamedTuple):
    """The fields of a `ClassifierModel` that training determines."""

    codebook: Codebook
    calibration: Calibration
    novelty: NoveltyReference
    history: TrainingHistory


class _Evaluation(NamedTuple):
    """A candidate that was trained on the folds. `stopping` is None if no epoch was monitored."""

    candidate: Candidate
    initial_states: list[Any]
    fold_models: FoldModels
    stopping: StoppingResult[Codebook] | None


@limit_blas_threads()
def train_classifier(
    data: TrainingData,
    trainer: Trainer[Any],
    early_stopping: EarlyStopping,
    context: ExecutionContext,
) -> TrainingResult:
    """Return the selected codebook for `data`, with its calibration and its history."""
    dataset, stages = data.dataset, trainer.list_candidates(data.dataset, early_stopping)
    if data.validation is not None:
        folds = [Fold(dataset, data.validation)]
    else:
        sample, size = dataset, EARLY_STOPPING_SIZE
        if early_stopping.n_iter_no_change is None:
            n_prototypes, size = int(stages[-1][-1].counts.sum()), CALIBRATION_SIZE
            sample = sample_for_validation(dataset, n_prototypes, context.rng)
        fraction = early_stopping.validation_fraction
        folds = make_validation_folds(sample, context.rng, fraction, size, context.n_jobs)
    validator = _CrossValidator(data, trainer, folds, early_stopping.n_iter_no_change, context)
    if not folds:
        candidate = next(candidate for candidate in stages[0] if candidate.trainer)
        codebook, history = validator.refit(candidate, [], None, context)
        return TrainingResult(codebook, *make_empty_calibration(dataset.n_classes), history)

    if len(stages) == len(stages[0]) == 1 and not validator.is_monitored:
        fold_models, (codebook, history) = validator.evaluate_during_refit(stages[0][0])
    else:
        candidate, initial_states, fold_models, stopping = validator.select_candidate(stages)
        if stopping and not validator.should_refit(candidate):
            codebook = fold_models.codebooks[0]
            history = stopping.make_history(codebook.step_count, candidate.name)
            calibration, novelty = fold_models.calibrate(trainer.offset_standard_errors)
            return TrainingResult(codebook, calibration, novelty, history)
        codebook, history = validator.refit(candidate, initial_states, stopping, context)
    calibration, novelty = fold_models.calibrate_refit(
        codebook, dataset, context.n_jobs, trainer.offset_standard_errors
    )
    return TrainingResult(codebook, calibration, novelty, history)


@dataclass(frozen=True, eq=False)
class _CrossValidator:
    """Trains the candidates of `trainer` on `folds`, and refits the selected one on all rows."""

    data: TrainingData
    trainer: Trainer[Any]
    folds: list[Fold]
    n_iter_no_change: int | None
    context: ExecutionContext

    @property
    def is_monitored(self) -> bool:
        """Whether every epoch of a run on a fold is evaluated."""
        return bool(self.n_iter_no_change or self.data.validation)

    def evaluate_during_refit(
        self, candidate: Candidate
    ) -> tuple[FoldModels, tuple[Codebook, TrainingHistory]]:
        """Train the only candidate on the folds and on all rows concurrently."""
        states = self._initialize_folds(candidate.counts)
        refit_context, fold_context = self.context.fork(2)
        tasks = [
            partial(self.refit, candidate, states, None, refit_context),
            partial(self._evaluate, candidate, states, 1, fold_context),
        ]
        refitted, evaluation = map_tasks(
            operator.call, tasks, self._count_threads(candidate.counts)
        )
        return evaluation.fold_models, refitted

    def select_candidate(self, stages: list[list[Candidate]]) -> _Evaluation:
        """Return the simplest candidate whose calibrated log loss is about as low as any."""
        evaluations: list[_Evaluation] = []
        for stage in stages:
            evaluations += self._evaluate_stage(stage)
            if len(evaluations) == 1 == len(stages):
                return evaluations[0]
            fold_models = [evaluation.fold_models for evaluation in evaluations]
            row_losses = [models.calibration_fit.row_losses for models in fold_models]
            if find_least_loss(row_losses, fold_models[0].validation) < len(evaluations) - 1:
                break
        return evaluations[select_simplest(row_losses, fold_models[0].validation)]

    def _evaluate_stage(self, stage: list[Candidate]) -> list[_Evaluation]:
        # Candidates of one size share their initial states, so they differ only by their training.
        sizes = {candidate.counts.tobytes(): candidate.counts for candidate in stage}
        initial_states = {key: self._initialize_folds(counts) for key, counts in sizes.items()}
        # The largest candidates come last, and should start first.
        trained = [index for index, candidate in enumerate(stage) if candidate.trainer][::-1]
        contexts = dict(zip(trained, self.context.fork(len(trained)), strict=True))

        def evaluate(index: int) -> _Evaluation:
            states = initial_states[stage[index].counts.tobytes()]
            context = contexts.get(index, ExecutionContext(self.context.n_jobs, 0))
            return self._evaluate(stage[index], states, len(stage), context)

        n_threads = self._count_threads(stage[trained[0]].counts) if len(trained) > 1 else 1
        return map_tasks(evaluate, range(len(stage))[::-1], n_threads)[::-1]

    def _initialize_folds(self, counts: Array) -> list[Any]:
        def initialize(task: tuple[Fold, ExecutionContext]) -> Any:
            (train, test), context = task
            trainer = self.trainer if self.data.validation else self.trainer.exclude_rows(test)
            return trainer.initialize(train, np.minimum(counts, train.get_stratum_sizes()), context)

        tasks = list(zip(self.folds, self.context.fork(len(self.folds)), strict=True))
        # Initialization runs k-means, whose iterations are single passes.
        return map_tasks(initialize, tasks, self._count_threads(counts, passes=1))

    def _evaluate(
        self, candidate: Candidate, states: list[Any], n_candidates: int, context: ExecutionContext
    ) -> _Evaluation:
        contexts = context.fork(len(self.folds))
        budget_fraction = 1 if self.is_monitored else self._choose_budget()
        runs = [
            _iterate_epochs(candidate, state, fold.train, fold_context, budget_fraction)
            for state, fold, fold_context in zip(states, self.folds, contexts, strict=True)
        ]
        validation_sets, stopping = [fold.test for fold in self.folds], None
        n_threads = self._count_threads(candidate.counts)
        if self.is_monitored:
            stopping = train_with_early_stopping(
                runs, validation_sets, self.trainer.metric, self.n_iter_no_change, n_threads
            )
            codebooks = stopping.codebooks
        else:
            codebooks = [codebook for _, codebook in map_tasks(run_to_completion, runs, n_threads)]
        codebooks = [
            self.trainer.finalize(codebook, fold.train)
            for codebook, fold in zip(codebooks, self.folds, strict=True)
        ]
        priors = (
            self.data.dataset.compute_class_priors() if self.trainer.has_automatic_size else None
        )
        fold_models = FoldModels.from_codebooks(
            codebooks, validation_sets, context.n_jobs, priors, n_candidates
        )
        return _Evaluation(candidate, states, fold_models, stopping)

    def _choose_budget(self) -> float:
        """Return the `budget_fraction` of each run on a fold. Longer runs calibrate better."""
        size_ratio = max(_SMALL_DATASET_ROWS / self.data.dataset.n_rows, 1)
        # A fit from given prototypes is usually timed or repeated, so its budget is never raised.
        budget = _FOLD_BUDGET * (size_ratio**1.5 if self.trainer.initializes_from_rows else 1)
        return min(budget / len(self.folds), self.folds[0].train.n_rows / self.data.dataset.n_rows)

    def _count_threads(self, counts: Array, passes: float | None = None) -> int:
        train, test = self.folds[0]
        pass_cost = (train.n_rows + test.n_rows) * estimate_scan_cost(
            int(counts.sum()), train.X.shape[1]
        )
        cost = (passes or self.trainer.passes_per_epoch) * pass_cost
        return choose_task_thread_count(cost, self.context.n_jobs)

    def should_refit(self, candidate: Candidate) -> bool:
        """Return whether the model of the only fold is not good enough to be the result."""
        if self.data.validation is not None:
            return False
        train, test = self.folds[0]
        return not (
            self.n_iter_no_change
            and len(self.folds) == 1
            and test.n_rows <= _MAX_UNUSED_FRACTION * self.data.dataset.n_rows
            and self.trainer.can_initialize(train, candidate.counts)
        )

    def refit(
        self,
        candidate: Candidate,
        fold_states: list[Any],
        stopping: StoppingResult[Codebook] | None,
        context: ExecutionContext,
    ) -> tuple[Codebook, TrainingHistory]:
        """Train `candidate` on all rows, up to the best epoch if `stopping` has found one."""
        dataset, counts = self.data.dataset, candidate.counts
        # A single fold is large, so its initial state serves all rows, unless it is the result.
        is_single_fold = len(self.folds) == 1 and candidate.trainer is not None
        if is_single_fold and self.trainer.can_initialize(self.folds[0].train, counts):
            state = fold_states[0]
        else:
            state = self.trainer.initialize(dataset, counts, context)
        run = _iterate_epochs(candidate, state, dataset, context, 1)
        n_epochs, codebook = run_to_completion(run, stopping and stopping.best_epoch)
        history = TrainingHistory(np.empty(0), n_epochs, codebook.step_count, candidate.name)
        if stopping:
            history = stopping.make_history(codebook.step_count, candidate.name)
        return self.trainer.finalize(codebook, dataset), history


def _iterate_epochs(
    candidate: Candidate,
    state: Any,
    dataset: Dataset,
    context: ExecutionContext,
    budget_fraction: float,
) -> EpochIterator:
    if candidate.trainer is None:
        yield state
    else:
        yield from candidate.trainer.iterate_epochs(state, dataset, context, budget_fraction)
