"""Convert class distances to probabilities.

A class at distance d gets a probability proportional to
``(exp(offset) * (width + d)) ** -inverse_temperature``, which ranges from a power law (small width)
to a Gaussian (large width). The odds of the likeliest class against the runner-up are raised to the
margin exponent. A small fraction of the total, the noise, is distributed uniformly. Without class
offsets, the most probable class is the nearest one.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from fastlvq.kernels.probabilities.calibration import (
    DISTANCE_FACTORS,
    INVERSE_TEMPERATURE,
    MARGIN_EXPONENT,
    WIDTH,
    compute_probabilities,
)
from fastlvq.kernels.probabilities.decisions import enforce_row_argmax, find_nearest_classes
from fastlvq.kernels.runtime.arrays import as_readonly_contiguous
from fastlvq.kernels.runtime.jit import Array
from fastlvq.models.calibration_fit import (
    SCALING_ITERATIONS,
    WIDTH_RANGE,
    ValidationScores,
    fit_calibration,
)
from fastlvq.models.margin_fit import fit_margin_exponent

# The number of validation rows that a model keeps. They give typicality to within 0.01.
CALIBRATION_ROWS = 1000


class Scores(NamedTuple):
    """Class distances, nearest class indices and novelty scores of n rows.

    Attributes
    ----------
    distances : ndarray of shape (n, n_classes)
    predictions, novelty_scores : ndarray of shape (n,)
    """

    distances: Array
    predictions: Array
    novelty_scores: Array

    @classmethod
    def concatenate(cls, parts: list[Scores]) -> Self:
        """Return the scores of the rows of all `parts`."""
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


@dataclass(frozen=True, eq=False)
class Calibration:
    """The map from class distances to probabilities.

    Attributes
    ----------
    distances, y : ndarray
        The class distances and true classes of validation rows, to which ``partial_fit`` adds.
    stored_constants : ndarray or None
        The inverse temperature, the width, the noise and the margin exponent.
    class_offsets : ndarray of shape (n_classes or 0,)
        Non-negative, and 0 for the class that they favour most.
    is_stale : bool
        Whether the constants must be fitted to the rows. That is done lazily, which keeps
        ``partial_fit`` fast, and it changes no prediction.
    """

    distances: Array
    y: Array
    stored_constants: Array | None = None
    class_offsets: Array = field(default_factory=lambda: np.empty(0))
    is_stale: bool = False

    @cached_property
    def constants(self) -> Array:
        """The inverse temperature, the width, the noise and the margin exponent."""
        if self.stored_constants is not None and not self.is_stale:
            return as_readonly_contiguous(self.stored_constants)
        fixed = (self._width, self.class_offsets) if self.class_offsets.size else None
        scores = ValidationScores(self.distances, self.y, np.ones(len(self.y)))
        constants = fit_calibration(scores, fixed=fixed).constants
        return as_readonly_contiguous(fit_margin_exponent(scores, constants, self.class_offsets))

    @property
    def _width(self) -> float:
        assert self.stored_constants is not None
        return float(self.stored_constants[WIDTH])

    @cached_property
    def _distance_factors(self) -> Array:
        with np.errstate(over="ignore"):  # a class with an infinite factor is never predicted
            return as_readonly_contiguous(np.exp(self.class_offsets))

    @cached_property
    def class_terms(self) -> Array:
        """The class offsets, in the form that `compute_probabilities` takes."""
        terms = np.tile(np.exp(-self.constants[INVERSE_TEMPERATURE] * self.class_offsets), (2, 1))
        terms[DISTANCE_FACTORS] = self._distance_factors
        return as_readonly_contiguous(terms)

    def predict_indices(self, scores: Scores) -> Array:
        """Return the most probable class of each row."""
        if not self.class_offsets.size:
            return scores.predictions
        predictions = np.empty(len(scores.distances), np.intp)
        distances = as_readonly_contiguous(scores.distances, float)
        find_nearest_classes(distances, self._width, self._distance_factors, predictions)
        return predictions

    def estimate_probabilities(self, scores: Scores) -> tuple[Array, Array]:
        """Return the class probabilities of each row, and their argmax."""
        scores = scores._replace(distances=as_readonly_contiguous(scores.distances, float))
        probabilities, predictions = np.empty(scores.distances.shape), self.predict_indices(scores)
        compute_probabilities(scores.distances, self.constants, self.class_terms, probabilities)
        enforce_row_argmax(probabilities, predictions)
        return probabilities, predictions

    def scale_distances(self, factor: float) -> Self:
        """Return the calibration of a model whose distances are `factor` times as large."""
        constants = self.stored_constants
        if constants is not None:
            constants = constants.copy()
            constants[WIDTH] = np.clip(factor * constants[WIDTH], *WIDTH_RANGE)
        return replace(self, distances=factor * self.distances, stored_constants=constants)

    def match_mean_probabilities(self, scores: Scores, expected: Array) -> Self:
        """Return the calibration with offsets under which `scores` have the `expected` means."""
        calibration, constants = self, self.constants
        # An offset moves the log-odds by at most this much, so that no step overshoots.
        max_slope = constants[INVERSE_TEMPERATURE] * max(constants[MARGIN_EXPONENT], 1)
        for _ in range(SCALING_ITERATIONS):
            means = calibration.estimate_probabilities(scores)[0].mean(axis=0)
            offsets = calibration.class_offsets + np.log(means / expected) / max_slope
            calibration = replace(calibration, class_offsets=offsets - offsets.min())
        return calibration

    def append_rows(self, distances: Array, y: Array) -> Self:
        """Return the calibration on the last `CALIBRATION_ROWS` of its rows and the given ones."""
        if not len(y):
            return self
        distances, y = append_recent(self.distances, distances), append_recent(self.y, y)
        return replace(self, distances=distances, y=y, is_stale=True)

    def remap_classes(self, new_indices: Array, n_classes: int) -> Self:
        """Extend to `n_classes` classes, among which class k has the index ``new_indices[k]``."""
        distances = np.full((len(self.y), n_classes), np.inf)
        distances[:, new_indices] = self.distances
        offsets = np.zeros(n_classes if self.class_offsets.size else 0)
        offsets[new_indices[: len(self.class_offsets)]] = self.class_offsets
        y = new_indices[self.y]
        return replace(self, distances=distances, y=y, class_offsets=offsets, is_stale=True)


def append_recent(old: Array, new: Array) -> Array:
    """Concatenate `old` and `new`, and return the last `CALIBRATION_ROWS` rows."""
    return np.concatenate([old, new])[-CALIBRATION_ROWS:]
