"""The validation losses that early stopping monitors."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastlvq.kernels.runtime.jit import Array
from fastlvq.models.codebook import Codebook
from fastlvq.preprocessing.dataset import Dataset

# Calibration later fits the temperature and the noise, so `compute_log_loss` offers a grid of both.
_INVERSE_TEMPERATURES, _NOISES = (0.6, 0.8, 1.0, 1.3), (0.003, 0.03, 0.15)
# Near its minimum, the validation loss is so flat that noise would choose the epoch. Stopping too
# early then costs more than stopping late, and more so for a refit on more rows.
_LOG_LOSS_TOLERANCE = 0.02


class ValidationLoss(NamedTuple):
    """The weight of the misclassified rows, and summed `losses`, of which the least counts.

    An epoch is preferred to an earlier one unless its loss exceeds the best by `tolerance`.
    """

    error_weight: float
    losses: Array
    tolerance: float = 0.0


# Takes a codebook, its validation rows and `n_jobs`.
type Metric = Callable[[Codebook, Dataset, int | None], ValidationLoss]


def compute_error_rate(
    codebook: Codebook, validation: Dataset, n_jobs: int | None
) -> ValidationLoss:
    """Return the weight of the misclassified rows as the loss."""
    error_weight = validation.get_row_weights()[
        codebook.find_misclassified(validation, n_jobs)
    ].sum()
    return ValidationLoss(error_weight, np.array([error_weight]))


def compute_log_loss(codebook: Codebook, validation: Dataset, n_jobs: int | None) -> ValidationLoss:
    """Return the log losses of a mixture, whose error stays constant long after it overfits."""
    scores = codebook.score_parallel(validation.X, validation.n_classes, n_jobs)
    weights, noises = validation.get_row_weights(), np.array(_NOISES, np.float32)[:, None, None]
    distances = np.ascontiguousarray(scores.distances.T)
    likelihoods = np.exp2(
        np.multiply.outer(-np.array(_INVERSE_TEMPERATURES, np.float32), distances)
    )
    true_class = likelihoods[:, validation.y, np.arange(validation.n_rows)] / likelihoods.sum(
        axis=1
    )
    losses = -np.log((1 - noises) * true_class + noises / validation.n_classes)
    error_weight = weights[scores.predictions != validation.y].sum()
    return ValidationLoss(
        error_weight, np.einsum("nti,i->nt", losses, weights), _LOG_LOSS_TOLERANCE
    )
