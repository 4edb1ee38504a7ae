"""Typicality: the conformal p-value of a novelty score among ascending *reference* scores."""

import math

import numpy as np

from fastlvq.kernels.runtime.jit import Array, inline, kernel
from fastlvq.kernels.simd.primitives import maximum

# The tail scale is this percentile of the scores minus their median, but at least the given
# fraction of that percentile.
TAIL_PERCENTILE, MIN_TAIL_FRACTION = 99, 0.1
MIN_TAIL_SCALE = math.ulp(0)


@inline
def _count_lower_scores(score: float, reference: Array) -> int:
    n_lower, stop = 0, len(reference)
    while n_lower < stop:
        middle = (n_lower + stop) >> 1
        if reference[middle] < score:
            n_lower = middle + 1
        else:
            stop = middle
    return n_lower


@inline
def _compute_tail_scale(reference: Array) -> float:
    """Return the positive scale on which typicality decays beyond the finite `reference`."""
    if not len(reference):
        return MIN_TAIL_SCALE
    tail = reference[(TAIL_PERCENTILE * (len(reference) - 1) + 99) // 100]
    spread = maximum(tail - reference[len(reference) >> 1], MIN_TAIL_FRACTION * tail)
    return maximum(spread, MIN_TAIL_SCALE)


@inline
def compute_p_value(novelty_score: float, reference: Array) -> float:
    """Return the fraction of `reference`, plus the row itself, that is at least as novel.

    Above the maximum, the row's own weight decays, to 0.5 at one tail scale. So a row far from the
    model gets a low p-value even from a few reference scores.
    """
    n_lower, excess = _count_lower_scores(novelty_score, reference), 0.0
    if n_lower == len(reference):
        excess = novelty_score - (reference[n_lower - 1] if n_lower else 0.0)
        excess /= _compute_tail_scale(reference)
    return (len(reference) - n_lower + 1 / (1 + excess * excess)) / (len(reference) + 1)


@kernel
def compute_p_values(scores: Array, reference: Array, out: Array) -> None:
    """Write the result of `compute_p_value` for each of `scores` into `out`."""
    for row in range(len(scores)):
        out[row] = compute_p_value(scores[row], reference)


@inline
def push_score(score: float, n_pushed: int, ring: Array, reference: Array) -> None:
    """Add `score` to a sliding window, which `ring` holds by age and `reference` by value.

    The window has received `n_pushed` scores. If it is full, the oldest one leaves.
    """
    slot, hole = n_pushed % len(ring), n_pushed
    if n_pushed >= len(ring):
        hole = _count_lower_scores(ring[slot], reference[:-1])
    ring[slot] = score
    n_lower = _count_lower_scores(score, reference[:n_pushed])
    # With unsigned indices, the compiler turns each loop into a memmove.
    for index in range(hole, n_lower - 1):
        reference[np.uintp(index)] = reference[np.uintp(index + 1)]
    for index in range(hole - n_lower):
        reference[np.uintp(hole - index)] = reference[np.uintp(hole - index - 1)]
    reference[n_lower - (n_lower > hole)] = score
