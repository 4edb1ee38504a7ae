"""The quadratic form of a metric with a linear map, and its principal directions."""

from typing import Any, NamedTuple

import numpy as np

from fastlvq.inspection.summary import get_summary
from fastlvq.kernels.runtime.jit import Array
from fastlvq.models.classifiers import ClassifierModel
from fastlvq.models.mixture import Mixture
from fastlvq.preprocessing.preprocessor import Preprocessor


class PrincipalAxes(NamedTuple):
    """The principal directions of a metric, most relevant first.

    Attributes
    ----------
    relevance_fractions : ndarray of shape (r,)
        The eigenvalues of the relevance matrix.
    axes : ndarray of shape (r, D)
        The projection matrix.
    origin : ndarray of shape (D,)
        Subtracted from a transformed row before the projection.
    """

    relevance_fractions: Array
    axes: Array
    origin: Array

    def project_rows(self, X: Array) -> Array:
        """Return the coordinates of the transformed rows `X` along `axes`."""
        return (X - self.origin) @ self.axes.T


def get_coordinate_names(preprocessor: Preprocessor) -> list[str]:
    """Return the name of each transformed coordinate."""
    if preprocessor.schema.n_bounds == 1:
        return preprocessor.get_output_names()
    return [
        f"{name} ({bound})"
        for name in preprocessor.get_output_names()
        for bound in ("lower", "upper")
    ]


def compute_relevance_matrix(model: ClassifierModel[Any]) -> Array:
    """Return the quadratic form on standardised coordinates, with trace 1."""
    factor = _compute_metric_factor(model)
    return factor.T @ factor


def compute_principal_axes(model: ClassifierModel[Any]) -> PrincipalAxes:
    """Return the principal axes, scaled so that distances are proportional to the metric's."""
    factor, summary = _compute_metric_factor(model), get_summary(model)
    _, singular_values, vectors = np.linalg.svd(factor, full_matrices=False)
    # The sign of an eigenvector is arbitrary. Fixing it makes plots reproducible.
    signs = np.sign(vectors[np.arange(len(vectors)), np.abs(vectors).argmax(axis=1)])
    deviations = np.where(summary.deviations > 0, summary.deviations, np.inf)
    return PrincipalAxes(
        singular_values**2, (signs * singular_values)[:, None] * vectors / deviations, summary.means
    )


def _compute_metric_factor(model: ClassifierModel[Any]) -> Array:
    """Return R such that RᵀR is the relevance matrix. Local metrics are averaged."""
    mixture = model.codebook
    if not (isinstance(mixture, Mixture) and mixture.has_map):
        raise AttributeError(
            "This model has no linear map, and so no projection or relevance matrix. Fit "
            "GLVQ('matrix'), which is GMLVQ, or SoftLVQ('matrix')."
        )
    projection, _, weights, local_maps, _ = mixture.metric
    if local_maps.size:
        factor = local_maps.reshape(-1, mixture.positions.shape[1]).astype(float)
    else:
        scales = np.sqrt(weights.mean(axis=0, dtype=float))
        coordinate_scales, projection_scales = np.split(scales, [len(scales) - len(projection)])
        factor = projection_scales[:, None] * projection
        if len(coordinate_scales):
            factor = np.vstack([np.diag(coordinate_scales), factor])
    factor = factor * get_summary(model).deviations
    return factor / (np.linalg.norm(factor) or 1)
