"""Model selection: the simplest calibrated candidate within one standard error of the best."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from fastlvq.kernels.runtime.arrays import as_readonly_contiguous
from fastlvq.kernels.runtime.jit import Array
from fastlvq.models.calibration import CALIBRATION_ROWS, Calibration, Scores
from fastlvq.models.calibration_fit import CalibrationFit, ValidationScores, fit_calibration
from fastlvq.models.codebook import Codebook
from fastlvq.models.margin_fit import fit_margin_exponent
from fastlvq.models.novelty import NoveltyReference
from fastlvq.preprocessing.dataset import Dataset
from fastlvq.preprocessing.subsampling import subsample_by_weight

# The maximum of validation rows * classes for one candidate, which bounds the memory.
_MAX_DISTANCES = 1_000_000


def select_simplest(
    row_losses: list[Array], validation: ValidationScores, n_standard_errors: float = 1
) -> int:
    """Return the first candidate whose loss is within `n_standard_errors` of the least.

    `row_losses` holds each candidate's loss on the rows of `validation`, so the errors are those of
    paired differences.
    """
    best = row_losses[find_least_loss(row_losses, validation)]
    estimates = (validation.estimate_mean(losses - best) for losses in row_losses)
    return next(
        index
        for index, (excess, variance) in enumerate(estimates)
        if excess <= n_standard_errors * variance**0.5
    )


def find_least_loss(row_losses: list[Array], validation: ValidationScores) -> int:
    """Return the candidate with the least mean loss."""
    return int(np.einsum("ci,i->c", row_losses, validation.weights).argmin())


@dataclass(frozen=True, eq=False)
class FoldModels:
    """The `codebooks` that were trained on folds, and their results on the validation rows.

    `class_priors` is None unless the calibration may have class offsets. `n_candidates` compete
    on these rows.
    """

    codebooks: list[Codebook]
    validation: ValidationScores
    novelty_scores: Array
    class_priors: Array | None
    n_candidates: int

    @classmethod
    def from_codebooks(
        cls,
        codebooks: list[Codebook],
        validation_sets: list[Dataset],
        n_jobs: int | None,
        class_priors: Array | None = None,
        n_candidates: int = 1,
    ) -> Self:
        """Score each of `codebooks` on its validation set."""
        n_classes = validation_sets[0].n_classes
        max_rows = max(_MAX_DISTANCES // (n_classes * len(codebooks)), 1)
        validation_sets = [validation.subsample_evenly(max_rows) for validation in validation_sets]
        scores = Scores.concatenate(
            [
                codebook.score_parallel(validation.X, n_classes, n_jobs)
                for codebook, validation in zip(codebooks, validation_sets, strict=True)
            ]
        )
        y = np.concatenate([validation.y for validation in validation_sets])
        weights = np.concatenate([validation.get_row_weights() for validation in validation_sets])
        groups = [
            validation.groups for validation in validation_sets if validation.groups is not None
        ]
        return cls(
            codebooks,
            ValidationScores(
                scores.distances, y, weights, np.concatenate(groups) if groups else None
            ),
            scores.novelty_scores,
            class_priors,
            n_candidates,
        )

    @cached_property
    def calibration_fit(self) -> CalibrationFit:
        """The calibration with all the parameters that it may have."""
        return fit_calibration(
            self.validation, class_priors=self.class_priors, n_candidates=self.n_candidates
        )

    def calibrate(self, n_standard_errors: float = 0) -> tuple[Calibration, NoveltyReference]:
        """Return the calibration and the novelty reference.

        Class offsets are kept if they lower the log loss by more than `n_standard_errors`.
        """
        distances, y, weights, groups = self.validation
        rows = subsample_by_weight(weights, CALIBRATION_ROWS)
        calibration = Calibration(distances[rows].astype(float), y[rows])
        # If the kept rows determine the constants, which then change no prediction, they can wait.
        if (
            self.class_priors is not None
            or len(y) > CALIBRATION_ROWS
            or np.ptp(weights)
            or groups is not None
        ):
            fit = self.calibration_fit
            if self.class_priors is not None:
                fits = fit_calibration(self.validation, n_candidates=self.n_candidates), fit
                row_losses = [fit.row_losses for fit in fits]
                fit = fits[select_simplest(row_losses, self.validation, n_standard_errors)]
            constants = fit_margin_exponent(self.validation, fit.constants, fit.class_offsets)
            calibration = replace(
                calibration, stored_constants=constants, class_offsets=fit.class_offsets
            )
        return calibration, NoveltyReference(self.novelty_scores[rows].astype(float))

    def calibrate_refit(
        self, codebook: Codebook, dataset: Dataset, n_jobs: int | None, n_standard_errors: float = 0
    ) -> tuple[Calibration, NoveltyReference]:
        """Convert the result of `calibrate` to `codebook`, which has learnt all of `dataset`.

        A longer run, or another learnt metric, makes about the same errors at other distances. Both
        scales are measured on a sample of `dataset`. A fold model has fewer training rows, and so a
        larger optimistic bias on them; the sampled rows that it has not seen compensate for that.
        """
        X = dataset.select_rows(subsample_by_weight(dataset.get_row_weights(), CALIBRATION_ROWS)).X
        new = codebook.score_parallel(X, dataset.n_classes, n_jobs)
        fold_codebooks = self.codebooks[: len(X)]
        old = Scores.concatenate(
            [
                fold_codebook.score_parallel(
                    as_readonly_contiguous(X[fold :: len(fold_codebooks)]),
                    dataset.n_classes,
                    n_jobs,
                )
                for fold, fold_codebook in enumerate(fold_codebooks)
            ]
        )
        calibration, novelty = self.calibrate(n_standard_errors)
        fold_calibration = calibration
        with np.errstate(all="ignore"):
            ratios = _measure_scales(new) / _measure_scales(old)
            distance_ratio, novelty_ratio = np.where((ratios > 0) & (ratios < np.inf), ratios, 1)
            calibration, scores = (
                calibration.scale_distances(distance_ratio),
                novelty_ratio * novelty.scores,
            )
        if calibration.class_offsets.size:
            # Another run may favour the classes differently. Their mean probabilities must agree.
            probabilities, _ = fold_calibration.estimate_probabilities(old)
            calibration = calibration.match_mean_probabilities(new, probabilities.mean(axis=0))
        # No quantile of the novelty of new rows is below that of the training rows. One ratio does
        # not ensure that if the rows are discrete, and the metrics weight their features unequally.
        order, levels = np.argsort(scores), np.arange(1, len(scores) + 1) / (len(scores) + 1)
        training_quantiles = np.sort(new.novelty_scores)[(levels * len(X)).astype(np.intp)]
        scores[order] = np.maximum(scores[order], training_quantiles)
        return calibration, NoveltyReference(scores)


def _measure_scales(scores: Scores) -> Array:
    """Return the medians of the distance to the second nearest class, and of the novelty score."""
    second_distances = np.partition(scores.distances, 1, axis=1)[:, 1]
    return np.median([second_distances, scores.novelty_scores], axis=1).astype(float)


def make_empty_calibration(n_classes: int) -> tuple[Calibration, NoveltyReference]:
    """Return the result of `FoldModels.calibrate` for a model without validation rows."""
    return Calibration(np.empty((0, n_classes)), np.empty(0, np.intp)), NoveltyReference(
        np.empty(0)
    )
