"""Relevances λ from the variance of each feature around a prototype (thesis 5.3 and 5.7)."""

import math

from fastlvq.kernels.runtime.jit import Array, inline, kernel
from fastlvq.kernels.simd.primitives import disable_unrolling
from fastlvq.kernels.simd.tiles import locate_value

# This fraction of the mean variance is added to each variance. Without it, a feature that is
# constant around a prototype would get an unbounded weight. The value is not tuned; tune it by
# IOLVQ's test error on the interval data sets.
SHRINKAGE = 0.03
# A sum of variances up to this value counts as zero, because its reciprocal may overflow.
_MIN_TOTAL = 1e-300
# A running product in this range can take one more factor without leaving the range of float64.
_MIN_PRODUCT, _MAX_PRODUCT = 1e-250, 1e250


@inline
def update_variances(variances: Array, vectors: Array, m: int, x: Array, rate: float) -> None:
    """Add the squared differences of `x` and prototype `m` to the moving averages `variances`."""
    if len(variances) == len(x):
        for j in range(len(variances)):
            difference = x[j] - vectors[locate_value(vectors, m, j)]
            variances[j] = (1 - rate) * variances[j] + rate * (difference * difference)
        return
    for j in range(len(variances)):
        lower = x[2 * j] - vectors[locate_value(vectors, m, 2 * j)]
        upper = x[2 * j + 1] - vectors[locate_value(vectors, m, 2 * j + 1)]
        variances[j] = (1 - rate) * variances[j] + rate * (lower * lower + upper * upper)


@inline
def set_relevances(
    weights: Array, m: int, variances: Array, log_gamma: float, shrinkage: float
) -> None:
    """Set the `weights` of prototype `m` from its `variances`.

    The weights are inversely proportional to the shrunk variances, and their product is
    ``exp(log_gamma)``. If all variances are zero, the weights are unchanged.
    """
    n_features, total = len(variances), 0.0
    for j in range(n_features):
        disable_unrolling()
        total += variances[j]
    if not _MIN_TOTAL < total < math.inf:
        return
    scale = n_features / total
    for j in range(n_features):
        weights[locate_value(weights, m, j)] = 1 / (variances[j] * scale + shrinkage)
    product, log_product = 1.0, log_gamma
    for j in range(n_features):
        disable_unrolling()
        product *= variances[j] * scale + shrinkage
        # Take a logarithm only to keep the product in range.
        if not _MIN_PRODUCT < product < _MAX_PRODUCT:
            product, log_product = 1.0, log_product + math.log(product)
    normalizer = math.exp((log_product + math.log(product)) * (1 / n_features))
    for j in range(n_features):
        weights[locate_value(weights, m, j)] *= normalizer


@kernel
def set_all_relevances(weights: Array, variances: Array) -> None:
    """Apply `set_relevances`, with a product of 1, to every row of `variances`."""
    for m in range(len(variances)):
        set_relevances(weights, m, variances[m], 0.0, SHRINKAGE)
