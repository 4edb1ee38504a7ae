"""The class that a row is assigned to, given its class distances or probabilities."""

import math

import numpy as np

from fastlvq.kernels.runtime.jit import Array, inline, kernel

# Expected costs within this relative difference are tied, so that rounding does not decide.
TIE_TOLERANCE = 1e-9


@inline
def find_nearest_class(distances: Array, width: float, factors: Array) -> int:
    """Return the first class with the least ``factors * (width + distances)``."""
    prediction, min_score = 0, math.inf
    for k in range(len(distances)):
        score = factors[k] * (width + distances[k])
        prediction, min_score = (k, score) if score < min_score else (prediction, min_score)
    return prediction


@kernel
def find_nearest_classes(distances: Array, width: float, factors: Array, out: Array) -> None:
    """Write the result of `find_nearest_class` for each row of `distances` into `out`."""
    for row in range(len(distances)):
        out[row] = find_nearest_class(distances[row], width, factors)


@inline
def _compute_expected_cost(probabilities: Array, costs: Array, prediction: int) -> float:
    if not len(costs):
        return 1 - probabilities[prediction]
    total = 0.0
    for k in range(len(probabilities)):
        total += probabilities[k] * costs[k, prediction]
    return total


@inline
def minimize_expected_cost(probabilities: Array, costs: Array, prediction: int) -> int:
    """Return the class of least expected cost. A tie goes to `prediction`, then to the first.

    `costs` is indexed by the true and the predicted class. If it is empty, each error costs 1.
    """
    min_cost = _compute_expected_cost(probabilities, costs, prediction)
    for k in range(len(probabilities)):
        cost = _compute_expected_cost(probabilities, costs, k)
        if cost < min_cost * (1 - TIE_TOLERANCE):
            prediction, min_cost = k, cost
    return prediction


@kernel
def minimize_expected_costs(probabilities: Array, costs: Array, predictions: Array) -> None:
    """Apply `minimize_expected_cost` to each row, and update `predictions` in place."""
    for row in range(len(probabilities)):
        predictions[row] = minimize_expected_cost(probabilities[row], costs, predictions[row])


@inline
def enforce_argmax(values: Array, prediction: int) -> None:
    """Make `prediction` the argmax of `values`, if a tie or rounding prevents that.

    ``values[prediction]`` is then raised to one ULP above the competing value.
    """
    for k in range(len(values)):
        if (values[k] > values[prediction]) | (
            (values[k] == values[prediction]) & (k < prediction)
        ):
            values[prediction] = np.nextafter(values[k], np.inf)


@kernel
def enforce_row_argmax(values: Array, predictions: Array) -> None:
    """Apply `enforce_argmax` to each row of `values`."""
    for row in range(len(values)):
        enforce_argmax(values[row], predictions[row])
