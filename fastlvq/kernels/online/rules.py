"""The parts in which the online rules differ: which prototypes a row updates, and by how much.

The rules are Kohonen's (Self-Organizing Maps, chapter 6), and Geva and Sitte's DSM.
"""

import math
from typing import NamedTuple

from fastlvq.kernels.runtime.jit import Array, inline
from fastlvq.kernels.simd.primitives import maximum, minimum

# The values of `Rule.kind`. A model without online learning has NO_LEARNING.
NO_LEARNING, LVQ1, OLVQ1, LVQ2, LVQ21, LVQ3, DSM = range(-1, 6)
# The initial learning rate of the warm-up: the steps with a negative `step_count`, which use OLVQ1.
# It is OLVQ1's default.
WARM_UP_RATE = 0.3


class Rule(NamedTuple):
    """An online rule and its learning rate schedule.

    Attributes
    ----------
    kind : int
        One of the constants above.
    rate : float
        The initial learning rate.
    n_steps : int
        The length of the schedule, over which a global rate decays linearly to 0.
    min_rate, final_min_rate : float
        The minimum rate during the first `n_steps` steps, and after them.
    window : float
        A row is in the window if the ratio of its two squared distances exceeds this.
    epsilon : float
        The multiplier of the rate when both prototypes have the row's class: 0 except in LVQ3.
    stabilize : bool
        Whether a repulsion is limited to the prototype's net update count.
    weights_by_class : bool
        Whether the prototypes of a class share their relevances.
    shrinkage : float
        The fraction of the mean variance that is added to each variance.
    """

    kind: int
    rate: float
    n_steps: int
    min_rate: float
    final_min_rate: float
    window: float
    epsilon: float
    stabilize: bool
    weights_by_class: bool
    shrinkage: float


NO_RULE = Rule(NO_LEARNING, 0.0, 0, 0.0, 0.0, 0.0, 0.0, False, False, 0.0)


@inline
def updates_two_prototypes(kind: int) -> bool:
    """Return whether the rule `kind` updates two prototypes. Such rules only fine-tune."""
    return (kind == LVQ2) | (kind == LVQ21) | (kind == LVQ3) | (kind == DSM)


@inline
def choose_step_sizes(
    rule: Rule, sign: float, is_second_correct: bool, in_window: bool
) -> tuple[float, float]:
    """Return the multipliers of the rate for the two prototypes; a negative one repels.

    `sign` is 1 if the winner has the row's class, and -1 if not. The second prototype is the
    runner-up or, for DSM, the nearest of the row's class.
    """
    is_winner_correct = sign > 0
    if is_winner_correct == is_second_correct:
        step_size = rule.epsilon if is_winner_correct else 0.0
        return step_size, step_size
    if is_winner_correct and rule.kind in (LVQ2, DSM):
        return 0.0, 0.0
    return (sign, -sign) if in_window or rule.kind == DSM else (0.0, 0.0)


@inline
def update_rate(
    rule: Rule, step_count: int, net_updates: Array, m: int, step_size: float, distance: float
) -> float:
    """Add `step_size` to ``net_updates[m]``, and return the signed rate for prototype `m`.

    Equation 5.9 is equivalent to a rate of ``1 / (1 / initial rate + attractions - repulsions)``.
    The sign of an update is unpredictable, so it is handled by arithmetic instead of branches.
    """
    min_rate = rule.min_rate if step_count < rule.n_steps else rule.final_min_rate
    if step_count < 0 or rule.kind == OLVQ1:
        rate = 1 / (1 / (WARM_UP_RATE if step_count < 0 else rule.rate) + net_updates[m])
    else:
        rate = (
            rule.rate * (rule.n_steps - step_count) / rule.n_steps
            if step_count < rule.n_steps
            else 0.0
        )
    if rule.stabilize:
        step_size = maximum(step_size, -net_updates[m])
    if distance == math.inf:  # further repulsion would overflow the prototype itself
        step_size = maximum(step_size, 0.0)
    # Cap `net_updates` at ``1 / min_rate``, or a long run of attractions would allow unbounded
    # repulsion.
    net_updates[m] = minimum(
        maximum(net_updates[m] + step_size, 0.0), 1 / min_rate if min_rate else math.inf
    )
    return step_size * maximum(rate, min_rate)
