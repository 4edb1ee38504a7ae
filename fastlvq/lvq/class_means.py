"""Relevances for the class means, shared by all classes and fitted by Fisher's criterion.

Under shared relevances λ, the nearest mean is a linear classifier whose weights are λ times the
differences of the means. So this is linear discriminant analysis, constrained to λ > 0.
"""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize

from fastlvq.kernels.online.relevance import SHRINKAGE
from fastlvq.kernels.runtime.jit import Array
from fastlvq.models.prototypes import Prototypes
from fastlvq.preprocessing.dataset import Dataset
from fastlvq.preprocessing.subsampling import subsample_by_weight

_SAMPLE_ROWS, _MAX_ITERATIONS = 5000, 10
# The range of a relevance, as multiples of the inverse variance of its feature.
_RELEVANCE_RANGE = 0.001, 10


def fit_shared_relevances(means: Prototypes, dataset: Dataset) -> Prototypes:
    """Return the class `means` of `dataset`, with relevances whose product is 1."""
    priors, n_bounds = dataset.compute_class_priors(), dataset.n_bounds
    sample = dataset.select_rows(subsample_by_weight(dataset.get_row_weights(), _SAMPLE_ROWS))
    residuals = np.subtract(sample.X, means.vectors[sample.y], dtype=float)
    if not (unit := np.abs(residuals).max()):
        return means

    def sum_bounds(values: Array) -> Array:
        return values.reshape(-1, n_bounds).sum(axis=1)

    residuals /= unit
    variances = sum_bounds(np.square(residuals).mean(axis=0))
    ridge = (SHRINKAGE + dataset.n_features / sample.n_rows) * np.median(variances[variances > 0])
    variances += ridge
    # In units of the shrunk deviations. The QR factor has the scatter of the means in fewer rows.
    deviations = np.sqrt(variances).repeat(n_bounds)
    differences = np.sqrt(priors)[:, None] * (means.vectors - priors @ means.vectors)
    differences = np.linalg.qr(differences / deviations / (np.abs(differences).max() or 1), "r")
    residuals /= deviations * np.sqrt(sample.n_rows)
    # Each variable is scaled by the separation of its feature, which equalizes the curvatures.
    separations = np.sqrt(sum_bounds(np.square(differences).sum(axis=0))) + np.finfo(float).eps
    directions = differences / separations.repeat(n_bounds)

    def compute_loss(values: Array) -> tuple[float, Array]:
        projections = (directions * values.repeat(n_bounds)) @ residuals.T
        curvature = sum_bounds((projections @ residuals * directions).sum(axis=0))
        curvature += values * ridge / variances / n_bounds
        return float(values @ (curvature / 2 - separations)), curvature - separations

    bounds = np.outer(separations, _RELEVANCE_RANGE)
    options = {"maxiter": _MAX_ITERATIONS}
    values = minimize(compute_loss, separations, jac=True, bounds=bounds, options=options).x
    log_relevances = np.log(values / separations / variances)
    relevances = np.tile(np.exp(log_relevances - log_relevances.mean()), (len(priors), 1))
    # The online state that gives these relevances, so that ``partial_fit`` continues from them.
    inverses = 1 / relevances
    return replace(
        means,
        relevances=relevances.astype(means.vectors.dtype),
        variances=inverses * (unit * unit * np.median(variances * relevances[0])),
        shrinkage=SHRINKAGE * float(inverses.min() / inverses.mean()),
    )
