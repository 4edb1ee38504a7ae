"""Fit a separate temperature for the margin between the two likeliest classes.

One temperature must tell both how often the runner-up is right, and how rarely the other classes
are. With ordered classes it then makes the most confident predictions overconfident, and with many
unrelated classes underconfident.
"""

import numpy as np

from fastlvq.kernels.probabilities.calibration import (
    INVERSE_TEMPERATURE,
    MARGIN_EXPONENT,
    NOISE,
    WIDTH,
)
from fastlvq.kernels.runtime.jit import Array
from fastlvq.models.calibration_fit import MIN_LOGIT, ValidationScores

# The two slopes multiply the margin and the log-odds beyond it. Their prior is Gaussian around 1.
_PRIOR_DEVIATION = 0.3
_SLOPE_RANGE = 0.2, 5.0
_ITERATIONS = 4  # of Fisher scoring, which starts near the optimum


def fit_margin_exponent(scores: ValidationScores, constants: Array, class_offsets: Array) -> Array:
    """Return `constants` with both temperatures, if they beat one by Akaike's criterion.

    The width and the `class_offsets` stay fixed, so no predicted class changes.
    """
    distances, y, weights, _ = scores
    rows = np.arange(len(y))
    weights = weights * np.isfinite(distances[rows, y])
    if distances.shape[1] < 3 or not weights.any():
        return constants
    weights = weights * (weights.sum() / np.square(weights).sum())
    # Arrays have a row per class, which NumPy reduces fast.
    logits = np.log(constants[WIDTH] + np.minimum(distances.T, 1e300, order="C", dtype=float))
    logits += class_offsets[:, None] if class_offsets.size else 0
    logits = (constants[INVERSE_TEMPERATURE] * (logits.min(axis=0) - logits)).astype(np.float32)
    runner_up = np.partition(logits, -2, axis=0)[-2]
    features = np.stack([np.maximum(logits, runner_up), np.minimum(logits - runner_up, 0)])
    features = features.clip(MIN_LOGIT / _SLOPE_RANGE[0])

    slopes, noise, losses = np.ones(2), constants[NOISE], []
    for _ in range(_ITERATIONS + 1):
        softmax = np.exp(np.tensordot(slopes.astype(np.float32), features, 1).clip(MIN_LOGIT))
        softmax /= softmax.sum(axis=0)
        signal = (1 - noise) * softmax[y, rows]
        likelihoods = signal + noise / len(softmax)
        losses.append((-np.log(likelihoods), slopes))
        centred = features - (features * softmax).sum(axis=1, keepdims=True)
        signal_weights = weights * signal / likelihoods
        gradient = centred[:, y, rows] @ signal_weights - (slopes - 1) / _PRIOR_DEVIATION**2
        weighted = centred * (softmax * signal_weights.astype(np.float32))
        information = weighted.reshape(2, -1) @ centred.reshape(2, -1).T
        step = np.linalg.solve(information + np.eye(2) / _PRIOR_DEVIATION**2, gradient)
        slopes = (slopes + step).clip(*_SLOPE_RANGE)
    (initial_losses, _), (final_losses, (margin_slope, other_slope)) = losses[0], losses[-1]
    if not weights @ (initial_losses - final_losses) > len(slopes):
        return constants
    constants = constants.copy()
    constants[INVERSE_TEMPERATURE] *= other_slope
    constants[MARGIN_EXPONENT] = margin_slope / other_slope
    return constants
