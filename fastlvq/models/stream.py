"""The state that ``partial_fit`` keeps between calls, in addition to the prototypes."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from fastlvq.kernels.runtime.jit import Array
from fastlvq.neighbors.leave_group_out import MIN_CHANCE_MATCHES, estimate_match_probability

# On more distinct rows than this, prototypes overfit too little to bias the calibration.
REMEMBERED_ROWS = 2000


@dataclass(frozen=True, eq=False)
class StreamState:
    """The state of a stream.

    Attributes
    ----------
    requested_counts : ndarray of shape (n_classes,)
        The target number of prototypes of each class.
    default_count : int
        The target number for a class that has not appeared yet.
    has_fixed_classes : bool
        Whether all classes have been declared.
    n_rows, total_weight
        The number and the total weight of the rows with a positive weight so far.
    rng : Generator or None
        Rounds weights to integer repeat counts; created lazily.
    digests : ndarray
        The hashes of the most recent distinct rows.
    match_probability : float
        The lowest estimate so far of the probability that two independent rows are equal.
    samples : dict
        The sorted values so far of each feature whose preprocessing is still provisional.
    """

    requested_counts: Array
    default_count: int
    has_fixed_classes: bool
    n_rows: int = 0
    total_weight: float = 0.0
    rng: np.random.Generator | None = None
    digests: Array = field(default_factory=lambda: np.empty(0, np.uint64))
    match_probability: float = 1.0
    samples: dict[int, Array] = field(default_factory=dict)

    @classmethod
    def from_requested_counts(cls, counts: Array, *, has_fixed_classes: bool) -> Self:
        """Create a stream state whose `default_count` is the mean of the positive `counts`."""
        return cls(counts, round(counts[counts > 0].mean()), has_fixed_classes)

    @property
    def skips_repeated_rows(self) -> bool:
        """Whether independent rows are so unlikely to be equal that a repeat is a duplicate."""
        return self.match_probability * REMEMBERED_ROWS < MIN_CHANCE_MATCHES

    def estimate_matches(self, X: Array) -> Self:
        """Return the state with `match_probability` updated from the rows `X`."""
        if self.skips_repeated_rows:
            return self
        estimate = min(self.match_probability, estimate_match_probability(X))
        return replace(self, match_probability=estimate)
