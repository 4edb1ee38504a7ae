"""Fit the constants of a `Calibration` by regularized maximum likelihood.

Given the width, the model is a multinomial logistic regression on the logarithms of the class
distances. Fisher scoring fits all parameters together, under Gaussian priors. The result is
then averaged with the class priors, by the posterior probability that the distances inform.
"""

from typing import NamedTuple

import numpy as np

from fastlvq.kernels.probabilities.recalibration import (
    MIN_MARGIN,
    MIN_SLOPE,
    SLOPE_DEVIATION,
    SLOPE_MEAN,
)
from fastlvq.kernels.runtime.jit import Array
from fastlvq.parallel.blas import limit_blas_threads

# The parameters, followed by an offset for each class that has `_MIN_OFFSET_ROWS`. The slope is the
# mean log-odds of the nearest class against the next, and the width is relative to a median
# distance. The prior weight multiplies the logarithms of the class priors.
_SLOPE, _LOG_WIDTH, _NOISE_LOG_ODDS, _PRIOR_WEIGHT = range(4)
_PRIOR_MEANS = SLOPE_MEAN, 0.0, -5.0, 1.0, 0.0
_PRIOR_DEVIATIONS = SLOPE_DEVIATION, 3.0, 2.0, 1.0, 0.3
_MIN_OFFSET_ROWS = 10
# The rest are numerical limits.
_MAX_RELATIVE_DISTANCE = 1e20
SCALING_ITERATIONS = 8  # of iterative scaling, which matches sums of probabilities
WIDTH_RANGE = 1e-320, 1e300
MIN_LOGIT = -20  # keeps products of probabilities from being subnormal, which is slow
_MAX_ITERATIONS, _TOLERANCE = 50, 0.3  # the tolerance is in nats, summed over the rows


class ValidationScores(NamedTuple):
    """The class `distances`, true class indices `y`, `weights` and `groups` of validation rows."""

    distances: Array
    y: Array
    weights: Array
    groups: Array | None = None

    def estimate_mean(self, values: Array) -> tuple[float, float]:
        """Return the mean of a value per row, and its variance. A group is one observation."""
        fractions = self.weights / self.weights.sum()
        mean = float(np.einsum("i,i", values, fractions))
        deviations = (values - mean) * fractions
        sums = deviations if self.groups is None else np.bincount(self.groups, deviations)
        return mean, float(np.square(sums).sum())


class CalibrationFit(NamedTuple):
    """The fields of a `Calibration`, and the log loss of each validation row under it.

    The losses include Akaike's correction for the class offsets, which were fitted on these rows.
    """

    constants: Array
    class_offsets: Array
    row_losses: Array


class _Evaluation(NamedTuple):
    """The penalized loss at `parameters`, and the terms that its derivatives reuse."""

    parameters: Array
    loss: float
    softmax: Array
    noise: float
    features: Array
    feature_scale: float


class _Objective:
    """The penalized log loss. Arrays are float32 with a row per class, which NumPy reduces fast."""

    def __init__(
        self, scores: ValidationScores, offset_basis: Array, width: float | None, offsets: Array
    ) -> None:
        distances, self.y, weights, _ = scores
        self.columns, self.offset_basis, self.offsets = (
            np.arange(len(self.y)),
            offset_basis,
            offsets,
        )
        # A row whose class has no prototype says nothing about the parameters.
        weights = weights * np.isfinite(distances[self.columns, self.y])
        # The weights sum to the effective sample size, which sets the strength of the priors.
        self.weights = weights * (weights.sum() / (np.square(weights).sum() or 1))
        nearest = np.ascontiguousarray(distances.T).min(axis=0)
        # A mixture's nearest class is always at distance 0.
        typical = (
            nearest if 2 * np.count_nonzero(nearest) > len(nearest) else distances[distances > 0]
        )
        typical = np.sort(typical[np.isfinite(typical)])
        self.unit = width or (float(typical[len(typical) // 2]) if len(typical) else 1.0)
        with np.errstate(over="ignore"):
            relative = np.minimum(distances.T / np.float64(self.unit), _MAX_RELATIVE_DISTANCE)
        self.distances = relative.astype(np.float32, order="C")
        n_parameters = _PRIOR_WEIGHT + offset_basis.shape[1]
        prior_indices = np.arange(n_parameters).clip(max=_PRIOR_WEIGHT + 1)
        self.prior_means = np.take(_PRIOR_MEANS, prior_indices)
        self.precisions = np.take(_PRIOR_DEVIATIONS, prior_indices) ** -2.0
        self.fits_width = width is None
        keys = np.log1p(self.distances) + offsets[:, None]
        self.nearest_cells = keys.argmin(axis=0) * len(self.y) + self.columns
        keys.put(self.nearest_cells, np.inf)
        self.second_cells = keys.argmin(axis=0) * len(self.y) + self.columns
        self.true_cells = self.y * len(self.y) + self.columns
        # Laplace's rule of succession: n rows cannot show that a rate is far below 1 / n.
        self.min_noise = 1 / (self.weights.sum() + 2)

    def _subtract_nearest(self, values: Array) -> tuple[Array, float]:
        """Return `values` minus those of the nearest class, and the mean for the second nearest."""
        values -= values.take(self.nearest_cells)
        return values, float(values.take(self.second_cells).sum()) / len(self.y)

    def evaluate(self, parameters: Array) -> _Evaluation:
        width = np.exp(np.float32(parameters[_LOG_WIDTH]))
        features, scale = self._subtract_nearest(
            np.log1p(self.distances / width) + self.offsets[:, None]
        )
        scale = max(scale, MIN_MARGIN)
        features /= np.float32(-scale)
        logits = features * np.float32(parameters[_SLOPE])
        logits += (self.offset_basis @ parameters[_PRIOR_WEIGHT:]).astype(np.float32)[:, None]
        softmax = np.exp(np.maximum(logits - logits.max(axis=0), MIN_LOGIT), out=logits)
        softmax /= softmax.sum(axis=0)
        noise = float(1 - (1 - self.min_noise) / (1 + np.exp(parameters[_NOISE_LOG_ODDS])))
        penalty = self.precisions @ np.square(parameters - self.prior_means) / 2
        loss = self.weights @ self.compute_row_losses(softmax, noise) + penalty
        return _Evaluation(parameters, loss, softmax, noise, features, scale)

    def compute_row_losses(self, softmax: Array, noise: float) -> Array:
        return -np.log((1 - noise) * softmax.take(self.true_cells) + noise / len(softmax))

    def differentiate(self, evaluation: _Evaluation) -> tuple[Array, Array]:
        """Return the gradient of the loss, and its Fisher information without the priors."""
        parameters, _, softmax, noise, features, scale = evaluation
        width, basis = np.exp(np.float32(parameters[_LOG_WIDTH])), self.offset_basis
        changes, scale_change = self._subtract_nearest(width / (width + self.distances))
        width_factor = np.float32(-parameters[_SLOPE] * self.fits_width / scale)
        noise_slope = np.float32((noise - self.min_noise) * (1 - noise) / (1 - self.min_noise))
        # The derivatives of the probabilities by the parameters that are not offsets.
        signal, weights = (1 - noise) * softmax, self.weights.astype(np.float32)
        jacobian = np.stack([features, width_factor * (changes + scale_change * features), softmax])
        jacobian -= (jacobian * softmax).sum(axis=1, keepdims=True)
        jacobian *= signal
        jacobian[_NOISE_LOG_ODDS] = noise_slope * (1 / len(softmax) - softmax)
        inverses = weights / (signal + noise / len(softmax))
        weighted = jacobian * inverses
        gradient = -weighted.reshape(_PRIOR_WEIGHT, -1).take(self.true_cells, axis=1).sum(axis=1)
        information = weighted.reshape(_PRIOR_WEIGHT, -1) @ jacobian.reshape(_PRIOR_WEIGHT, -1).T
        if basis.size:
            # Probability k changes with the offset of class j by signal[k] * (δ - softmax[j]).
            true_terms, terms = (signal * inverses).take(self.true_cells), weighted * signal
            residuals = softmax @ true_terms - np.bincount(self.y, true_terms, len(basis))
            cross = (terms.sum(axis=2) - terms.sum(axis=1) @ softmax.T) @ basis
            squares, means = signal * signal * inverses, basis.T @ softmax
            products = (means * squares.sum(axis=0) / 2 - basis.T @ squares) @ means.T
            offset_block = (basis.T * squares.sum(axis=1)) @ basis + products + products.T
            gradient = np.append(gradient, residuals @ basis)
            information = np.vstack(
                [np.hstack([information, cross]), np.hstack([cross.T, offset_block])]
            )
        return gradient + self.precisions * (parameters - self.prior_means), information


def _minimize(objective: _Objective) -> tuple[_Evaluation, Array]:
    """Return the evaluation at the minimum, and each parameter's posterior over prior variance."""
    best = objective.evaluate(objective.prior_means)
    for _ in range(_MAX_ITERATIONS):
        gradient, information = objective.differentiate(best)
        hessian = information + np.diag(objective.precisions)
        if best.parameters[_SLOPE] <= MIN_SLOPE and gradient[_SLOPE] > 0:  # the bound is active
            hessian[_SLOPE, _SLOPE] *= _MAX_RELATIVE_DISTANCE
        step = np.linalg.solve(hessian, gradient)
        while step @ gradient > _TOLERANCE:
            parameters = best.parameters - step
            parameters[_SLOPE] = max(parameters[_SLOPE], MIN_SLOPE)
            parameters[_LOG_WIDTH:_PRIOR_WEIGHT].clip(
                -20, 20, out=parameters[_LOG_WIDTH:_PRIOR_WEIGHT]
            )
            if (trial := objective.evaluate(parameters)).loss < best.loss:
                best = trial
                break
            step /= 2
        else:
            break
    variances = np.linalg.inv(information + np.diag(objective.precisions)).diagonal()
    return best, np.clip(variances * objective.precisions, 1 / _MAX_RELATIVE_DISTANCE, 1)


@limit_blas_threads()
def fit_calibration(
    scores: ValidationScores,
    *,
    class_priors: Array | None = None,
    fixed: tuple[float, Array] | None = None,
    n_candidates: int = 1,
) -> CalibrationFit:
    """Fit a temperature and a width to `scores` and, given `class_priors`, an offset per class.

    `fixed` holds a width and class offsets to keep, which leaves the predicted classes unchanged.
    `n_candidates` models compete on these rows, and the best of many needs more evidence.
    """
    n_classes, (width, class_offsets) = scores.distances.shape[1], fixed or (None, np.empty(0))
    if not len(scores.y) or n_classes < 2:
        return CalibrationFit(np.array([MIN_SLOPE, width or 1, 0.5, 1]), class_offsets, np.empty(0))
    basis, log_priors = np.empty((n_classes, 0)), np.full(n_classes, -np.log(n_classes))
    if class_priors is not None:
        frequent = np.flatnonzero(np.bincount(scores.y) >= _MIN_OFFSET_ROWS)
        log_priors = np.log(class_priors.clip(1 / _MAX_RELATIVE_DISTANCE))
        basis = np.column_stack([log_priors, np.arange(n_classes)[:, None] == frequent])
    offsets = (class_offsets if fixed else np.zeros(n_classes)).astype(np.float32)
    objective = _Objective(scores, basis, width, offsets)
    (parameters, _, softmax, noise, _, scale), variance_ratios = _minimize(objective)
    row_losses, n_rows = (
        objective.compute_row_losses(softmax, noise),
        max(objective.weights.sum(), 1),
    )

    # Bayesian model averaging with the class priors, which a few rows can beat by chance.
    gains = np.where(objective.weights > 0, -log_priors[scores.y] - row_losses, 0)
    gain, variance = scores.estimate_mean(gains)
    _, independent_variance = scores._replace(groups=None).estimate_mean(gains)
    n_independent = n_rows * (
        independent_variance / variance if variance > independent_variance else 1
    )
    # Laplace's approximation of the Bayes factor. The 4 allows for a slope that must be positive.
    log_occam_factor = np.log(4 * variance_ratios[_SLOPE] * n_rows / n_independent) / 2
    log_odds = n_independent * gain + log_occam_factor - np.log(n_candidates)
    posterior = (1 + np.tanh(log_odds / 2)) / 2
    inverse_temperature = max(posterior * parameters[_SLOPE], MIN_SLOPE) / scale
    if class_priors is not None:
        logit_offsets = (
            posterior * (basis @ parameters[_PRIOR_WEIGHT:]) + (1 - posterior) * log_priors
        )
        class_offsets = (logit_offsets.max() - logit_offsets) / inverse_temperature
    width = np.clip(objective.unit * float(np.exp(parameters[_LOG_WIDTH])), *WIDTH_RANGE)
    optimism = (bool(basis.size) + (1 - variance_ratios[_PRIOR_WEIGHT + 1 :]).sum()) / n_rows
    return CalibrationFit(
        np.array([inverse_temperature, width, noise, 1]), class_offsets, row_losses + optimism
    )
