"""Prototypes under the squared Euclidean distance, optionally weighted by relevances."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from fastlvq.kernels.online.codebook import MutableCodebook
from fastlvq.kernels.online.relevance import SHRINKAGE
from fastlvq.kernels.online.rules import Rule
from fastlvq.kernels.runtime.jit import Array
from fastlvq.kernels.simd.tiles import MAX_PROTOTYPES, from_tiles, to_tiles
from fastlvq.models.base import check_invariant
from fastlvq.models.calibration import Scores
from fastlvq.models.codebook import InputSpacePrototypes, InspectableCodebook
from fastlvq.neighbors.grouped import GroupedIndex
from fastlvq.neighbors.index import Index
from fastlvq.preprocessing.inversion import invert_rows
from fastlvq.preprocessing.preprocessor import Preprocessor


@dataclass(frozen=True, eq=False)
class Prototypes(InspectableCodebook):
    """M immutable prototypes of p features, with the state that further training needs.

    Attributes
    ----------
    vectors : ndarray of shape (M, p * n_bounds)
    labels : ndarray of shape (M,)
        Class indices.
    relevances : ndarray of shape (M, p or 0)
        λ; no columns if the distance is unweighted.
    gamma : ndarray of shape (M,)
        The product of each prototype's relevances.
    net_updates : ndarray of shape (M,)
        The number of attracting updates minus that of repelling updates.
    variances : ndarray of shape (M, p or 0)
        Δ of equation 5.7 in the thesis cited under `IOLVQ`; no columns if the relevances are not
        learnt.
    step_count : int
        The current step in the schedule of the online rule.
    shrinkage : float
        The fraction of the mean variance that the online rule adds to each variance.
    """

    vectors: Array
    labels: Array
    relevances: Array
    gamma: Array
    net_updates: Array
    variances: Array
    step_count: int = 0
    shrinkage: float = SHRINKAGE

    @classmethod
    def from_vectors(cls, vectors: Array, labels: Array, n_relevances: int = 0) -> Self:
        """Create untrained prototypes, each with `n_relevances` relevances of 1."""
        n_prototypes = len(vectors)
        return cls(
            vectors,
            labels,
            relevances=np.ones((n_prototypes, n_relevances), vectors.dtype),
            gamma=np.ones(n_prototypes),
            net_updates=np.zeros(n_prototypes),
            variances=np.zeros((n_prototypes, n_relevances)),
        )

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def _get_prototype_arrays(self) -> dict[str, Array]:
        """Return the fields that have a row for each prototype."""
        return {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}

    def select_prototypes(self, selector: Array) -> Self:
        """Return the prototypes that `selector`, a mask or indices, selects."""
        arrays: dict[str, Any] = {
            name: array[selector] for name, array in self._get_prototype_arrays().items()
        }
        return replace(self, **arrays)

    def concatenate(self, *others: Self) -> Self:
        """Return these prototypes, followed by `others`."""
        codebooks = self, *others
        arrays: dict[str, Any] = {
            name: np.concatenate([getattr(codebook, name) for codebook in codebooks])
            for name in self._get_prototype_arrays()
        }
        return replace(self, **arrays)

    def append_vectors(self, vectors: Array, labels: Array) -> Self:
        """Return these prototypes, followed by untrained ones."""
        new = self.from_vectors(
            vectors.astype(self.vectors.dtype), labels, self.relevances.shape[1]
        )
        return self.concatenate(replace(new, variances=new.variances[:, : self.variances.shape[1]]))

    def validate(self, n_features: int) -> None:
        """Raise a ValueError unless the prototypes are valid for searches on `n_features`."""
        check_invariant(
            0 < len(self.labels) <= MAX_PROTOTYPES,
            f"the number of prototypes is {len(self.labels)}; expected 1 to {MAX_PROTOTYPES}",
        )
        check_invariant(
            self.relevances.shape[1] in (0, n_features),
            f"relevances has {self.relevances.shape[1]} columns; expected 0 or {n_features}",
        )
        check_invariant((self.relevances >= 0).all(), "relevances has a negative value")

    def to_input_space(self, preprocessor: Preprocessor) -> InputSpacePrototypes:
        """Return the prototypes in input units, and the relevances of the scaled features."""
        return InputSpacePrototypes(
            invert_rows(preprocessor, self.vectors),
            preprocessor.average_by_feature(self.relevances),
            self.gamma,
        )

    def to_tiled(self, n_bounds: int, rule: Rule) -> MutableCodebook:
        """Return a tiled copy that `rule` can train in place."""
        labels, variances = np.array(self.labels, np.intp), self.variances.copy()
        if rule.weights_by_class:
            # Keep one row of variances per class. The maximum ignores a new prototype's zeros.
            variances = np.zeros((labels.max() + 1, variances.shape[1]))
            np.maximum.at(variances, labels, self.variances)
        return MutableCodebook(
            vectors=to_tiles(self.vectors, np.inf),
            weights=to_tiles(self.relevances, 1),
            label_tiles=to_tiles(labels.astype(self.vectors.dtype)[:, None], -1),
            labels=labels,
            net_updates=self.net_updates.copy(),
            variances=variances,
            log_gamma=np.log(self.gamma.clip(np.finfo(float).tiny)),
            n_bounds=int(n_bounds),
        )

    def update_from_tiled(self, tiled: MutableCodebook, rule: Rule, step_count: int) -> Self:
        """Return the prototypes after `rule` has trained their copy `tiled` up to `step_count`."""
        count = len(self.labels)
        variances = tiled.variances[tiled.labels if rule.weights_by_class else np.arange(count)]
        return replace(
            self,
            vectors=from_tiles(tiled.vectors, count),
            relevances=from_tiles(tiled.weights, count),
            net_updates=tiled.net_updates[:count].copy(),
            variances=variances,
            step_count=step_count,
        )

    @property
    def positions(self) -> Array:
        """The prototypes as transformed rows, under the name that a `Mixture` gives them."""
        return self.vectors

    @cached_property
    def index(self) -> Index:
        """The search index of the prototypes."""
        return Index(self.vectors, self.relevances)

    @cached_property
    def index_by_class(self) -> GroupedIndex:
        """The search index of the prototypes, grouped by class."""
        return GroupedIndex(self.index, self.labels)

    @property
    def row_cost(self) -> int:
        """The cost of predicting one row, in cost units."""
        return self.index.row_cost

    def find_winners(self, X: Array) -> Array:
        """Return the index of the nearest prototype of each row of `X`."""
        return self.index.find_winners(X)

    def predict_indices(self, X: Array) -> Array:
        """Predict the class index of each row of `X`."""
        return self.labels.take(self.index.find_winners(X))

    def fill_distances(self, X: Array, out: Array) -> None:
        """Write the distance from each row to each prototype into `out`."""
        self.index.fill_distances(X, out)

    def score(self, X: Array, n_classes: int) -> Scores:
        """Compute the class distances, predicted class indices and novelty scores of `X`."""
        distances, winners = self.index_by_class.compute_distances(X, n_classes)
        predictions = self.labels[winners]
        return Scores(distances, predictions, distances[np.arange(len(X)), predictions])

    def compute_novelty_scores(self, X: Array) -> Array:
        """Return the distance from each row of `X` to its nearest prototype."""
        return self.index.compute_paired_distances(X, self.find_winners(X))

    def with_step_count(self, step_count: int) -> Self:
        """Return a copy at `step_count` in the learning rate schedule."""
        return replace(self, step_count=step_count)
