"""The parameters of one local linear mixture in training, and their initialization."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fastlvq.cluster.initialization import fit_class_centres
from fastlvq.kernels.gradient.adam import LOG_LIMIT
from fastlvq.kernels.regression.mixture import LocalMixture
from fastlvq.kernels.runtime.arrays import as_readonly_contiguous
from fastlvq.kernels.runtime.jit import Array
from fastlvq.models.local_mixture import pack_parameters, predict_outputs
from fastlvq.neighbors.index import Index
from fastlvq.parallel.context import ExecutionContext
from fastlvq.preprocessing.dataset import Dataset

_INITIALIZATION_ROWS = 3000


@dataclass(frozen=True, eq=False)
class MixtureParameters:
    """The parameters of `kernels.regression.training`, with a row for each prototype."""

    values: Array
    n_coordinates: int

    @cached_property
    def model_values(self) -> Array:
        """The `values`, with λ in place of its logarithm."""
        values, weights = self.values.copy(), slice(self.n_coordinates, 2 * self.n_coordinates)
        values[:, weights] = np.exp2(values[:, weights].clip(max=LOG_LIMIT))
        return values

    @cached_property
    def tiles(self) -> Array:
        """The `model_values` in tiles."""
        return as_readonly_contiguous(pack_parameters(self.model_values, self.n_coordinates))

    @property
    def local_models(self) -> Array:
        """A view of c and A, of shape (prototypes, outputs, 1 + coordinates)."""
        columns = self.values[:, 2 * self.n_coordinates + 1 :]
        return columns.reshape(len(columns), -1, self.n_coordinates + 1, copy=False)

    def predict(self, X: Array) -> Array:
        """Return the outputs for the rows `X`."""
        tiles, n_outputs = self.tiles, self.local_models.shape[1]
        ramps = as_readonly_contiguous(np.empty((0, 3 + n_outputs)))
        return predict_outputs(LocalMixture(tiles, ramps, tiles, tiles, 1), X).outputs


def initialize_parameters(
    dataset: Dataset, rows: Array, n_prototypes: int, weights: Array, context: ExecutionContext
) -> MixtureParameters:
    """Return prototypes at k-means centres of the `rows`, with local models of 0.

    λ is proportional to `weights`. Minus their mean is the logit of a typical row's nearest
    prototype.
    """
    rows = context.rng.permutation(rows)[: max(_INITIALIZATION_ROWS, 10 * n_prototypes)]
    factors = np.sqrt(weights / weights.mean())
    sample = replace(dataset.select_rows(rows), target=None, n_bounds=1)
    sample = replace(sample, X=as_readonly_contiguous(sample.X * factors))
    centres, _ = fit_class_centres(sample, np.array([min(n_prototypes, len(rows))]), context)
    distances = Index(centres).search(sample.X, 1, 1)[0]
    typical_distance = distances.mean() + 0.01 * sample.X.var(axis=0).sum() or 1
    n_coordinates, n_outputs = centres.shape[1], dataset.continuous_target.outputs.shape[1]
    values = np.zeros((len(centres), 2 * n_coordinates + 1 + n_outputs * (n_coordinates + 1)))
    values[:, :n_coordinates] = centres / factors
    values[:, n_coordinates : 2 * n_coordinates] = np.log2(weights / typical_distance)
    return MixtureParameters(values, n_coordinates)
