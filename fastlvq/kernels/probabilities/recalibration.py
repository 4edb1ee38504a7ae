"""Follow a stream with the inverse temperature and the noise, by recursive maximum likelihood.

The objective is that of `models.calibration_fit`, with the width, the margin exponent and the class
offsets fixed. Each row gives a Fisher scoring step for the inverse temperature, and an EM step for
the noise.
"""

import math

from fastlvq.kernels.probabilities.calibration import (
    DISTANCE_FACTORS,
    INVERSE_TEMPERATURE,
    MARGIN_EXPONENT,
    MULTIPLIERS,
    NOISE,
    WIDTH,
)
from fastlvq.kernels.runtime.jit import Array, inline, kernel
from fastlvq.kernels.simd.primitives import maximum, minimum

# The *margin* of a row is the logarithm of the ratio of its two least class scores, and the *slope*
# is the inverse temperature times the mean margin. It has a Gaussian prior.
SLOPE_MEAN, SLOPE_DEVIATION = 1.0, 5.0
# The slope stays positive, so that probabilities always rank rows. The least mean margin bounds the
# inverse temperature, which amplifies rounding errors.
MIN_SLOPE, MIN_MARGIN = 1e-3, 1e-5
# The indices of `moments`: moving averages of the rows' Fisher information and margin.
INFORMATION, MARGIN, N_MOMENTS = range(3)


@inline
def _compute_class_score(distances: Array, k: int, constants: Array, class_terms: Array) -> float:
    factor = class_terms[DISTANCE_FACTORS, k] if class_terms.shape[1] else 1.0
    return factor * (constants[WIDTH] + distances[k])


@inline
def _measure_row(
    distances: Array, label: int, constants: Array, class_terms: Array
) -> tuple[float, float, float, float]:
    """Return the gradient of the log-likelihood, the information, the margin and P(noise).

    The margin is infinite if the row says nothing: `label` or all its rivals have no prototype.
    """
    min_score = second_score = math.inf
    for k in range(len(distances)):
        score = _compute_class_score(distances, k, constants, class_terms)
        second_score = minimum(second_score, maximum(score, min_score))
        min_score = minimum(min_score, score)
    margin = math.log(second_score / min_score)
    total = first_moment = second_moment = 0.0
    label_feature, label_likelihood = -math.inf, 0.0
    for k in range(len(distances)):
        ratio = min_score / _compute_class_score(distances, k, constants, class_terms)
        if ratio > 0:
            feature = math.log(ratio)
            feature += (1 - constants[MARGIN_EXPONENT]) * margin if ratio < 1 else 0.0
            likelihood = math.exp(constants[INVERSE_TEMPERATURE] * feature)
            total += likelihood
            first_moment += likelihood * feature
            second_moment += likelihood * feature * feature
            if k == label:
                label_feature, label_likelihood = feature, likelihood
    if label_feature == -math.inf:
        return 0.0, 0.0, math.inf, 0.0
    mean, floor = first_moment / total, constants[NOISE] / len(distances)
    noise_probability = floor / ((1 - constants[NOISE]) * label_likelihood / total + floor)
    return (
        (1 - noise_probability) * (label_feature - mean),
        maximum(second_moment / total - mean * mean, 0.0),
        margin,
        noise_probability,
    )


@kernel
def compute_moments(
    distances: Array, y: Array, constants: Array, class_terms: Array, moments: Array
) -> None:
    """Add the means over validation rows to `moments`, which holds zeros."""
    for row in range(len(y)):
        _, information, margin, _ = _measure_row(distances[row], y[row], constants, class_terms)
        if margin < math.inf:
            moments[INFORMATION] += information / len(y)
            moments[MARGIN] += margin / len(y)


@inline
def set_multipliers(constants: Array, class_terms: Array) -> None:
    """Derive the multipliers in `class_terms` from the inverse temperature."""
    for k in range(class_terms.shape[1]):
        factor = class_terms[DISTANCE_FACTORS, k]
        class_terms[MULTIPLIERS, k] = factor ** -constants[INVERSE_TEMPERATURE]


@inline
def update_calibration(
    distances: Array, label: int, n_rows: int, constants: Array, class_terms: Array, moments: Array
) -> None:
    """Update the last three arguments with one row, as if they were fitted to `n_rows` others."""
    gradient, information, margin, noise_probability = _measure_row(
        distances, label, constants, class_terms
    )
    if not margin < math.inf:
        return
    weight = 2 / (n_rows + 2)  # this moving average has the mean age of a window of `n_rows`
    moments[INFORMATION] += weight * (information - moments[INFORMATION])
    moments[MARGIN] += weight * (margin - moments[MARGIN])
    margin = maximum(moments[MARGIN], MIN_MARGIN)
    slope, precision = constants[INVERSE_TEMPERATURE] * margin, SLOPE_DEVIATION**-2 / (n_rows + 1)
    step = (gradient / margin - precision * (slope - SLOPE_MEAN)) / (
        moments[INFORMATION] / (margin * margin) + precision
    )
    # The log-likelihood is nearly quadratic only within about one unit of log-odds.
    slope += minimum(maximum(weight * step, -1.0), 1.0)
    constants[INVERSE_TEMPERATURE] = maximum(slope, MIN_SLOPE) / margin
    noise = constants[NOISE] + weight * (noise_probability - constants[NOISE])
    min_noise = 1 / (n_rows + 3)  # Laplace's rule of succession
    constants[NOISE] = minimum(maximum(noise, min_noise), 1 - min_noise)
    set_multipliers(constants, class_terms)
