"""k-nearest-neighbour regression."""

from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np

from fastlvq.estimators.declaration import estimator, parameter
from fastlvq.estimators.mixins import ScalingMixin
from fastlvq.estimators.parameters import declare_scaling, make_preprocessor_fitter
from fastlvq.estimators.regressor import BaseRegressor, TypicalityMixin
from fastlvq.model_selection.neighbors import fit_neighbor_means
from fastlvq.model_selection.regression_data import prepare_regression_data
from fastlvq.models.neighbor_means import NeighborMeansModel
from fastlvq.preprocessing.constraints import allow_integers, allow_options, check_neighbor_count


@estimator
class KNNRegressor(TypicalityMixin, ScalingMixin, BaseRegressor[NeighborMeansModel]):
    """A regressor by the mean target of the k nearest training rows, with exact search.

    Equidistant rows are taken in a pseudo-random order that does not depend on the order of the
    training data.

    Examples
    --------
    >>> KNNRegressor(2).fit([[0], [1], [5]], [1.0, 2.0, 9.0]).predict([[0.4]]).round(9).tolist()
    [1.5]
    """

    n_neighbors: int = parameter(
        allow_integers(1), "The number of neighbours in the mean.", default=5, kw_only=False
    )
    weights: Literal["uniform", "distance"] = parameter(
        allow_options("uniform", "distance"),
        """Equal weights, or 1 / distance. With the latter, if any neighbours are at distance 0,
        only they count.""",
        default="uniform",
    )
    scaling: str | None = declare_scaling("auto")

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Store a copy of the training rows, and calibrate the intervals and the typicality.

        Parameters
        ----------
        X, y
            As in `SoftLVQRegressor.fit`.
        sample_weight : array-like of shape (n,), optional
            Multiplies each row's weight in a mean. A row of weight 0 is never a neighbour.
        groups : array-like of shape (n,), optional
            Rows of one group are held out together in the calibration.

        Returns
        -------
        self
        """
        self._check_parameters()
        fitter = replace(make_preprocessor_fitter(self.scaling), sorts_rows=True)
        (data,) = prepare_regression_data(X, y, [fitter], sample_weight, groups, n_jobs=self.n_jobs)
        check_neighbor_count(self.n_neighbors, data.dataset.n_rows)
        by_distance = self.weights == "distance"
        self._model = fit_neighbor_means(
            data, int(self.n_neighbors), by_distance, self._make_context()
        )
        return self

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """Find the nearest training rows, nearest first.

        Parameters
        ----------
        X : array-like of shape (n, p) or (n, p, 2), or data frame, optional
            The queries. By default the training rows of positive weight, each excluded from its
            own neighbours.
        n_neighbors : int, optional
            The number of neighbours; by default the number in a mean.
        return_distance : bool, default=True
            Whether to return the distances too.

        Returns
        -------
        distances : ndarray of shape (n, n_neighbors)
            The distances between the scaled rows. Only with `return_distance`.
        indices : ndarray of shape (n, n_neighbors)
            Row indices into the training data.
        """
        model = self._model
        k = model.k if n_neighbors is None else n_neighbors
        if X is None:
            check_neighbor_count(k, len(model.rows) - 1, "other rows")
            order = model.row_indices.argsort()
            distances, ids = (array[order] for array in model.index.search_all_rows(k, self.n_jobs))
        else:
            check_neighbor_count(k, len(model.rows))
            rows = model.preprocessor.transform_table(self._validate_table(X))
            distances, ids = model.index.search(rows, k, self.n_jobs)
        indices = model.row_indices[ids]
        return (np.sqrt(distances), indices) if return_distance else indices

    @property
    def n_samples_fit_(self) -> int:
        """The number of training rows with a positive weight."""
        return len(self._model.rows)
