"""Prototypes under a learnt metric."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fastlvq.kernels.gradient.metric import Metric
from fastlvq.kernels.gradient.mixture import convert_to_log_ratios, score_rows
from fastlvq.kernels.runtime.arrays import as_readonly_contiguous
from fastlvq.kernels.runtime.jit import Array
from fastlvq.kernels.simd.tiles import MAX_PROTOTYPES, allocate_tiles
from fastlvq.models.base import check_invariant
from fastlvq.models.calibration import Scores
from fastlvq.models.codebook import InputSpacePrototypes, InspectableCodebook
from fastlvq.preprocessing.inversion import compute_slopes, invert_rows
from fastlvq.preprocessing.preprocessor import MISSING_INDICATOR, NUMBER, Preprocessor

# The number of rows that `fill_distances` scores at a time, so that their costs stay in cache.
_ROWS_PER_COPY = 1024
_MAX_FLOAT = np.finfo(float).max
_MAX_LOG = 709.0  # the largest integer whose exponential is finite in float64


@dataclass(frozen=True, eq=False)
class Mixture(InspectableCodebook):
    """Prototypes with a learnt metric, evaluated in float32.

    The *cost* of a prototype for a row is their distance plus the prototype's offset.

    Attributes
    ----------
    metric : Metric
    positions : ndarray of shape (M, n_coordinates)
        The prototypes as transformed rows. `metric` may hold only their projections.
    labels : ndarray of shape (M,)
        Class indices.
    soft : bool
        Whether to predict the class with the highest likelihood, or that of the nearest prototype.
    step_count : int
        The number of rows presented in training.
    """

    metric: Metric
    positions: Array
    labels: Array
    soft: bool
    step_count: int

    def validate(self) -> None:
        """Raise a ValueError if the shapes of the metric's arrays are inconsistent."""
        n_prototypes, n_columns = self.metric.prototypes.shape
        rank, n_inputs = self.metric.projection.shape
        check_invariant(
            0 < n_prototypes <= MAX_PROTOTYPES,
            f"the number of prototypes is {n_prototypes}; expected 1 to {MAX_PROTOTYPES}",
        )
        check_invariant(
            n_columns > 0 and n_columns - rank in (0, n_inputs),
            f"prototypes has {n_columns} columns, "
            f"inconsistent with a {rank} x {n_inputs} projection",
        )
        check_invariant(
            self.metric.local_maps.shape[1] % n_columns == 0,
            f"local_maps has {self.metric.local_maps.shape[1]} columns, "
            f"not a multiple of {n_columns}",
        )

    @property
    def row_cost(self) -> int:
        """The cost of predicting one row, in cost units."""
        projection, prototypes, _, local_maps, _ = self.metric
        return 3 * (projection.size + prototypes.size + local_maps.size + 20 * len(prototypes))

    @property
    def has_map(self) -> bool:
        """Whether the metric has a linear map, shared or local."""
        return bool(self.metric.projection.size or self.metric.local_maps.size)

    def compute_components(self, preprocessor: Preprocessor) -> Array:
        """Return the shared map, of shape (rank, D), or the local ones, of shape (M, rank, D)."""
        projection, prototypes, weights, local_maps, _ = self.metric
        slopes = compute_slopes(preprocessor, np.zeros((1, preprocessor.n_coordinates)))
        if local_maps.size:
            return local_maps.reshape(len(prototypes), -1, slopes.size) * slopes
        return np.sqrt(weights[:, -len(projection) :].mean(axis=0))[:, None] * projection * slopes

    def to_input_space(self, preprocessor: Preprocessor) -> InputSpacePrototypes:
        """Return the prototypes, and the diagonal of each quadratic form per squared input unit."""
        projection, _, weights, local_maps, _ = self.metric
        n_prototypes, n_coordinates = self.positions.shape
        n_unprojected = weights.shape[1] - len(projection)
        diagonal = weights[:, n_unprojected:].astype(np.float64) @ np.square(projection)
        if local_maps.size:
            diagonal = np.square(local_maps).reshape(n_prototypes, -1, n_coordinates).sum(axis=1)
        elif n_unprojected:
            diagonal += weights[:, :n_unprojected]
        slopes = compute_slopes(preprocessor, self.positions)
        # The relevances can overflow for a feature on a tiny scale. Predictions do not use them.
        with np.errstate(over="ignore", invalid="ignore"):
            input_diagonal = (diagonal * slopes * slopes).reshape(
                n_prototypes, -1, preprocessor.schema.n_bounds
            )
            input_diagonal = np.minimum(input_diagonal.mean(axis=2), _MAX_FLOAT)
            # A missing indicator directly follows its numeric feature. It has no unit, so copy
            # that feature's relevance to it, which leaves their mean unchanged.
            indicators = np.flatnonzero(
                (preprocessor.roles[1:] == MISSING_INDICATOR) & (preprocessor.roles[:-1] == NUMBER)
            )
            indicators = (
                indicators[preprocessor.sources[indicators + 1] == preprocessor.sources[indicators]]
                + 1
            )
            input_diagonal[:, indicators] = input_diagonal[:, indicators - 1]
            relevances = np.minimum(preprocessor.average_by_feature(input_diagonal), _MAX_FLOAT)
        with np.errstate(divide="ignore"):
            log_gamma = np.log(relevances).sum(axis=1)
        return InputSpacePrototypes(
            invert_rows(preprocessor, self.positions),
            relevances,
            np.exp(log_gamma.clip(max=_MAX_LOG)),
        )

    def _score_groups(
        self, X: Array, groups: Array, soft: bool, n_scores: int = 0
    ) -> tuple[Array, ...]:
        """Call `score_rows`, and return its group scores, winners and novelty scores.

        `groups` holds the group index of each prototype, and `n_scores` is the number of groups.
        If `n_scores` is 0, only the winners are returned, and the other two arrays are empty.
        """
        if X.shape[1] != self.positions.shape[1] or X.dtype != np.float32:
            raise ValueError(
                f"X has {X.shape[1]} columns and dtype {X.dtype}; expected "
                f"{self.positions.shape[1]} and float32."
            )
        n_prototypes, n_columns = self.metric.prototypes.shape
        n_groups = n_scores or int(groups.max()) + 1
        workspace_column_counts = X.shape[1], n_columns, n_prototypes, n_groups + 3
        input_tile, projected_tile, costs, totals = (
            allocate_tiles(1, count, np.float32) for count in workspace_column_counts
        )
        winners = np.empty(len(X), np.intp)
        scores = np.empty((len(X) if n_scores else 0, n_groups), np.float32)
        novelty_scores = np.empty(len(scores), np.float32)
        metric = Metric(*map(as_readonly_contiguous, self.metric))
        score_rows(
            as_readonly_contiguous(X),
            metric,
            as_readonly_contiguous(groups),
            soft,
            input_tile,
            projected_tile,
            costs,
            totals,
            winners,
            scores,
            novelty_scores,
        )
        return scores, winners, novelty_scores

    def find_winners(self, X: Array) -> Array:
        """Return the index of the prototype with the lowest cost for each row of `X`."""
        _, winners, _ = self._score_groups(X, self.labels, soft=False)
        return winners

    def predict_indices(self, X: Array) -> Array:
        """Predict the class index of each row of `X`."""
        _, winners, _ = self._score_groups(X, self.labels, self.soft)
        return winners if self.soft else self.labels.take(winners)

    def fill_distances(self, X: Array, out: Array) -> None:
        """Write the cost of each prototype for each row into `out`."""
        groups = np.arange(len(self.labels))
        for start in range(0, len(X), _ROWS_PER_COPY):
            row_range = slice(start, start + _ROWS_PER_COPY)
            costs, _, _ = self._score_groups(X[row_range], groups, soft=False, n_scores=len(groups))
            out[row_range] = costs

    def score(self, X: Array, n_classes: int) -> Scores:
        """Compute the class distances, predicted class indices and novelty scores of `X`.

        If `soft`, the distance of a class is the log2 ratio of the highest likelihood to its own.
        """
        scores, winners, novelty_scores = self._score_groups(X, self.labels, self.soft, n_classes)
        if not self.soft:
            return Scores(scores, self.labels[winners], novelty_scores)
        convert_to_log_ratios(scores, winners)
        return Scores(scores, winners, novelty_scores)

    def select_prototypes(self, indices: Array) -> Self:
        """Return the mixture of the prototypes at `indices`."""
        projection, *prototype_arrays = self.metric
        metric = Metric(projection, *(array[indices] for array in prototype_arrays))
        return replace(
            self, metric=metric, positions=self.positions[indices], labels=self.labels[indices]
        )
