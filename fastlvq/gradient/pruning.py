"""Drop the prototypes that win no row."""

from dataclasses import replace

import numpy as np

from fastlvq.kernels.runtime.arrays import as_readonly_contiguous
from fastlvq.kernels.runtime.jit import Array
from fastlvq.models.calibration import CALIBRATION_ROWS
from fastlvq.models.calibration_fit import SCALING_ITERATIONS
from fastlvq.models.codebook import keep_each_class
from fastlvq.models.mixture import Mixture
from fastlvq.preprocessing.subsampling import subsample_evenly

_TINY = 1e-30  # keeps ratios of likelihoods finite


def drop_unused_prototypes(mixture: Mixture, X: Array) -> Mixture:
    """Return `mixture` without the prototypes that win no row of `X`, keeping one per class."""
    while True:
        is_used = np.bincount(mixture.find_winners(X), minlength=len(mixture.labels)) > 0
        if (is_kept := keep_each_class(is_used, mixture.labels)).all():
            return mixture
        pruned = mixture.select_prototypes(np.flatnonzero(is_kept))
        if not mixture.soft:
            return pruned
        # New offsets move the borders, which can leave another prototype without rows.
        sample = as_readonly_contiguous(X[subsample_evenly(len(X), CALIBRATION_ROWS)])
        offsets = pruned.metric.offsets - np.log2(_fit_weight_factors(mixture, is_kept, sample))
        mixture = replace(pruned, metric=pruned.metric._replace(offsets=offsets.astype(np.float32)))


def _fit_weight_factors(mixture: Mixture, is_kept: Array, X: Array) -> Array:
    """Return factors on the kept likelihoods that preserve the class probabilities of the rows `X`.

    A prototype that wins no row can still hold much of the likelihood of its class. Iterative
    scaling passes that on to the kept prototypes of the class.
    """
    costs = np.empty((len(X), len(mixture.labels)))
    mixture.fill_distances(X, costs)
    likelihoods = np.exp2(costs.min(axis=1, keepdims=True) - costs).clip(_TINY)
    is_member = 1.0 * (mixture.labels[:, None] == np.unique(mixture.labels))
    probabilities = likelihoods @ is_member / likelihoods.sum(axis=1, keepdims=True)
    likelihoods, is_member = likelihoods[:, is_kept], is_member[is_kept]
    factors = np.ones(len(is_member))
    for _ in range(SCALING_ITERATIONS):
        class_likelihoods = likelihoods @ (factors[:, None] * is_member)
        expected = (likelihoods.T @ (probabilities / class_likelihoods) * is_member).sum(axis=1)
        factors *= expected / (likelihoods.T @ (1 / class_likelihoods.sum(axis=1)))
    return factors
