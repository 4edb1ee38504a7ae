"""Typicality: the conformal p-value of a row's *novelty score*, its distance to the model."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fastlvq.kernels.probabilities.novelty import compute_p_values
from fastlvq.kernels.runtime.arrays import as_readonly_contiguous
from fastlvq.kernels.runtime.jit import Array


@dataclass(frozen=True, eq=False)
class NoveltyReference:
    """The novelty `scores` of rows that the model has not learnt, oldest first."""

    scores: Array

    @cached_property
    def sorted_scores(self) -> Array:
        """The scores in ascending order."""
        return as_readonly_contiguous(np.sort(self.scores), float)

    def compute_typicality(self, novelty_scores: Array) -> Array:
        """Return the fraction of the reference, plus the row itself, at least as novel as a row."""
        scores, result = (
            as_readonly_contiguous(novelty_scores, float),
            np.empty(len(novelty_scores)),
        )
        compute_p_values(scores, self.sorted_scores, result)
        return result
