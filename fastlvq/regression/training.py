"""Train `SoftLVQRegressor`: an additive model, then Adam, and variable projection if that helps."""

from collections.abc import Generator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from fastlvq.cluster.sizes import ROWS_PER_PROTOTYPE, check_prototype_count
from fastlvq.kernels.runtime.arrays import as_readonly_contiguous
from fastlvq.kernels.runtime.jit import Array
from fastlvq.model_selection.early_stopping import (
    StoppingResult,
    run_to_completion,
    train_with_early_stopping,
)
from fastlvq.model_selection.metrics import ValidationLoss
from fastlvq.model_selection.selection import select_simplest
from fastlvq.model_selection.splits import EARLY_STOPPING_SIZE, RowFold, assign_folds
from fastlvq.model_selection.training_data import TrainingData
from fastlvq.models.calibration_fit import ValidationScores
from fastlvq.models.local_mixture import (
    DESCENT,
    PROJECTION,
    LocalMixtureModel,
    predict_outputs,
)
from fastlvq.models.regressor import ConformalScores
from fastlvq.parallel.blas import limit_blas_threads
from fastlvq.parallel.context import ExecutionContext
from fastlvq.parallel.row_ranges import choose_task_thread_count
from fastlvq.preprocessing.continuous import ContinuousTarget
from fastlvq.preprocessing.dataset import Dataset
from fastlvq.regression import descent, projection
from fastlvq.regression.additive import AdditiveModel, fit_additive_models, make_ramps
from fastlvq.regression.ensemble import (
    Member,
    assemble_member,
    describe_prototypes,
    merge_ensembles,
)
from fastlvq.regression.outliers import find_target_outliers
from fastlvq.regression.parameters import initialize_parameters

# These were tuned on the tables `regression` and `surrogate` of `asv_bench.compare`.
_N_MEMBERS, _MEMBER_PROTOTYPES = 5, 16
# The logit of a typical row's nearest prototype starts at minus this.
_DESCENT_SHARPNESS, _PROJECTION_SHARPNESS = 3.0, 0.05
# For descent, λ starts in proportion to a coordinate's relative additive effect plus this.
_MIN_EFFECT = 0.1
# The mean of the members overfits later than each. A costly epoch of projection must gain 2%.
_LOSS_TOLERANCES = {DESCENT: 0.015, PROJECTION: -0.02}
_PROJECTION_SIZES = 8, 24, 48
# Variable projection has no regularization, and a step is quadratic in the number of its terms.
_MIN_ROWS_PER_TERM, _MAX_TERMS, _MAX_PROJECTION_ROWS = 3, 1024, 30_000
_MAX_NOISE_FRACTION = 0.05  # of the variance; with more left after Adam, it is not tried
_TRIAL_EPOCHS = 2  # projection is abandoned unless it beats descent after this many
_RUN_COST_PER_VALUE = 10_000  # only affects the thread count


class _Candidate(NamedTuple):
    """The `members` that were trained on `folds` of `data`, and their validation `row_losses`."""

    name: str
    data: TrainingData
    folds: list[RowFold]
    members: list[Member]
    stopping: StoppingResult[Member]
    first_fold_losses: Array


def _compute_squared_error(
    tolerance: float, member: Member, validation: Dataset, _: int | None
) -> ValidationLoss:
    loss = float(validation.get_row_weights() @ _compute_row_losses(member, validation))
    return ValidationLoss(loss, np.array([loss]), tolerance)


def _compute_row_losses(member: Member, validation: Dataset) -> Array:
    return validation.continuous_target.compute_row_losses(member.predict(validation.X))


def _is_clearly_better(challenger: _Candidate, incumbent: _Candidate) -> bool:
    """Compare two candidates on the first fold. There an ensemble is only one of its members."""
    test = challenger.folds[0].test
    row_losses = [incumbent.first_fold_losses, challenger.first_fold_losses]
    validation = ValidationScores(np.empty(0), test.strata, test.get_row_weights(), test.groups)
    return select_simplest(row_losses, validation, 2 if incumbent.name == DESCENT else 1) == 1


def _remove_outliers(
    versions: list[TrainingData], n_jobs: int | None
) -> tuple[list[TrainingData], int]:
    """Return the data without outliers in the target, standardized again, and their number."""
    is_outlier = find_target_outliers(versions[0].dataset, n_jobs)
    if not is_outlier.any():
        return versions, 0
    rows, target = np.flatnonzero(~is_outlier), versions[0].dataset.continuous_target
    variances = target.outputs[rows].var(axis=0).reshape(-1, target.schema.n_bounds)
    deviations = np.sqrt(variances.sum(axis=1)).repeat(target.schema.n_bounds)
    deviations[deviations == 0] = 1
    schema = replace(target.schema, scales=target.schema.scales * deviations)

    def rescale(dataset: Dataset) -> Dataset:
        outputs = as_readonly_contiguous(dataset.continuous_target.outputs / deviations)
        return replace(dataset, target=ContinuousTarget(outputs, schema))

    return [
        replace(
            data,
            dataset=rescale(data.dataset.select_rows(rows)),
            validation=data.validation and rescale(data.validation),
        )
        for data in versions
    ], int(is_outlier.sum())


@dataclass(frozen=True, eq=False)
class MixtureTrainer:
    """Trains one mixture of `n_prototypes`, or an ensemble if that is None."""

    n_prototypes: int | None
    n_iter_no_change: int
    context: ExecutionContext

    @limit_blas_threads()
    def fit(self, versions: list[TrainingData]) -> LocalMixtureModel:
        """Return a calibrated model. `versions` differ in their scaling; the last is smooth."""
        check_prototype_count(self.n_prototypes or 1, 1, versions[0].dataset.n_rows)
        versions, n_outliers = _remove_outliers(versions, self.context.n_jobs)
        fold_indices = self._assign_folds(versions[0])
        all_folds = [self._make_folds(data, fold_indices) for data in versions]
        with self.context.track_progress(None, "candidate") as progress_callback:
            best = baseline = self._train_by_descent(versions, all_folds)
            progress_callback(1)
            data, fold = versions[-1], all_folds[-1][0]
            for index, n_prototypes in enumerate(self._list_projection_sizes(best, data, fold)):
                challenger = self._train_by_projection(data, fold, n_prototypes, baseline)
                progress_callback(1)
                # The first size may be too small for the function, so the second is always tried.
                if _is_clearly_better(challenger, best):
                    best = challenger
                elif index:
                    break
        return self._make_model(best, n_outliers)

    def _assign_folds(self, data: TrainingData) -> Array | None:
        if data.validation is not None:
            return None
        dataset = data.dataset
        n_folds = max(_N_MEMBERS, dataset.n_rows // EARLY_STOPPING_SIZE.fold_rows)
        return assign_folds(dataset, n_folds, self.context.rng, self.context.n_jobs)

    def _make_folds(self, data: TrainingData, fold_indices: Array | None) -> list[RowFold]:
        dataset = data.dataset
        if fold_indices is None or not np.ptp(fold_indices):  # a single split group has no folds
            return [RowFold(np.arange(dataset.n_rows), data.validation or dataset)] * _N_MEMBERS
        return [
            RowFold(
                np.flatnonzero(fold_indices != fold),
                dataset.select_rows(np.flatnonzero(fold_indices == fold)),
            )
            for fold in np.unique(fold_indices)[:_N_MEMBERS]
        ]

    def _count_threads(self, dataset: Dataset) -> int:
        return choose_task_thread_count(_RUN_COST_PER_VALUE * dataset.X.size, self.context.n_jobs)

    def _train_candidate(
        self, name: str, data: TrainingData, folds: list[RowFold], runs: list[Generator[Member]]
    ) -> _Candidate:
        stopping = train_with_early_stopping(
            runs,
            [fold.test for fold in folds],
            partial(_compute_squared_error, _LOSS_TOLERANCES[name]),
            self.n_iter_no_change if name == DESCENT else 1,
            self._count_threads(data.dataset),
        )
        members = stopping.codebooks
        return _Candidate(
            name, data, folds, members, stopping, _compute_row_losses(members[0], folds[0].test)
        )

    def _train_by_descent(
        self, versions: list[TrainingData], all_folds: list[list[RowFold]]
    ) -> _Candidate:
        """Select the scaling and the ramps by their additive model, and fit its residuals."""
        n_threads, options = self._count_threads(versions[0].dataset), []
        for data, folds in zip(versions, all_folds, strict=True):
            options.append((data, folds, np.empty((0, 3))))
            if data is versions[0] and len(ramps := make_ramps(data.dataset.X)):
                options.append((data, folds, ramps))
        fits = [
            fit_additive_models(data.dataset, ramps, folds, n_threads)
            for data, folds, ramps in options
        ]
        selected = int(np.argmin([loss for _, loss in fits]))
        (data, folds, _), (additive_models, _) = options[selected], fits[selected]

        n_rows = min(len(fold.train) for fold in folds)
        default_size = min(max(n_rows // ROWS_PER_PROTOTYPE, 1), _MEMBER_PROTOTYPES)
        n_prototypes, X = min(self.n_prototypes or default_size, n_rows), self._to_float32(data)
        runs = [
            _iterate_descent(data.dataset, X, fold.train, additive, n_prototypes, context)
            for fold, additive, context in zip(
                folds, additive_models, self.context.fork(len(folds)), strict=True
            )
        ]
        return self._train_candidate(DESCENT, data, folds, runs)

    @staticmethod
    def _to_float32(data: TrainingData) -> Array:
        return as_readonly_contiguous(data.dataset.X, np.float32)

    def _list_projection_sizes(
        self, best: _Candidate, data: TrainingData, fold: RowFold
    ) -> list[int]:
        n_outputs = data.dataset.continuous_target.schema.n_outputs
        if best.stopping.losses.min() > _MAX_NOISE_FRACTION * n_outputs:
            return []
        max_terms = min(len(fold.train) // _MIN_ROWS_PER_TERM, _MAX_TERMS)
        max_size = max_terms // (data.dataset.X.shape[1] + 1)
        if self.n_prototypes:
            return [self.n_prototypes] if self.n_prototypes <= max_size else []
        return sorted({min(size, max_size) for size in _PROJECTION_SIZES} - {0})

    def _train_by_projection(
        self, data: TrainingData, fold: RowFold, n_prototypes: int, baseline: _Candidate
    ) -> _Candidate:
        dataset, context = data.dataset, self.context
        rows = np.sort(context.rng.permutation(fold.train)[:_MAX_PROJECTION_ROWS])
        weights = np.full(dataset.X.shape[1], _PROJECTION_SHARPNESS)
        initial = initialize_parameters(dataset, rows, n_prototypes, weights, context)
        zero = AdditiveModel(np.empty((0, 3)), np.zeros(initial.local_models.shape[:0:-1]))
        states = projection.iterate_projection_epochs(
            initial, dataset.select_rows(rows), context.n_jobs
        )

        def iterate_while_competitive() -> Generator[Member]:
            for epoch, state in enumerate(states, 1):
                yield (member := Member(state, zero, rows))
                excesses = _compute_row_losses(member, fold.test) - baseline.first_fold_losses
                if epoch == _TRIAL_EPOCHS and fold.test.get_row_weights() @ excesses > 0:
                    return

        return self._train_candidate(PROJECTION, data, [fold], [iterate_while_competitive()])

    def _refit_member(self, best: _Candidate) -> Member | None:
        """Return one member for all rows, or None if the folds' members are the model."""
        dataset, first = best.data.dataset, best.members[0]
        rows = np.arange(dataset.n_rows)
        if best.name == PROJECTION:
            solved = projection.solve_local_models(first.mixture, dataset, self.context.n_jobs)
            return Member(solved, first.additive, rows)
        if self.n_prototypes is None:
            return None
        coefficients = np.mean([member.additive.coefficients for member in best.members], axis=0)
        additive = first.additive._replace(coefficients=coefficients)
        X = self._to_float32(best.data)
        run = _iterate_descent(dataset, X, rows, additive, self.n_prototypes, self.context)
        return run_to_completion(run, best.stopping.best_epoch)[1]

    def _make_model(self, best: _Candidate, n_outliers: int) -> LocalMixtureModel:
        data, schema = best.data, best.data.dataset.continuous_target.schema
        ensembles = [assemble_member(member, data.dataset) for member in best.members]
        refitted = self._refit_member(best)
        ensemble = merge_ensembles(
            [assemble_member(refitted, data.dataset)] if refitted else ensembles
        )
        batches, centres = [], ensemble.to_tiles().centres
        for fold_ensemble, (_, test) in zip(ensembles, best.folds, strict=True):
            # A centre is the mean of many rows, so its distance is hardly biased.
            mixture = fold_ensemble.to_tiles()._replace(centres=centres)
            estimates = predict_outputs(mixture, test.X, needs_novelty=True)
            batches.append((estimates, test.continuous_target.outputs, test.get_row_weights()))
        return LocalMixtureModel(
            data.preprocessor,
            schema,
            ConformalScores.from_estimates(schema, batches),
            ensemble,
            describe_prototypes(ensemble, data),
            best.name,
            best.stopping.losses,
            n_outliers,
            support=data.support,
        )


def _iterate_descent(
    dataset: Dataset,
    X: Array,
    rows: Array,
    additive: AdditiveModel,
    n_prototypes: int,
    context: ExecutionContext,
) -> Generator[Member]:
    effects = additive.measure_effects(dataset.X)
    weights = effects / (effects.mean() or 1) + _MIN_EFFECT
    weights *= _DESCENT_SHARPNESS / weights.mean()
    initial = initialize_parameters(dataset, rows, n_prototypes, weights, context)
    residuals = dataset.continuous_target.outputs - additive.predict(dataset.X)
    for state in descent.iterate_adam_epochs(initial, X, residuals, dataset, rows, context):
        yield Member(state, additive, rows)
