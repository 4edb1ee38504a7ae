"""Validate the misclassification costs."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fastlvq.kernels.runtime.jit import Array
from fastlvq.preprocessing.targets import encode_labels


def make_cost_matrix(costs: Any, classes: Array) -> Array:
    """Return `costs` as a matrix indexed by true and predicted class; an empty one for None."""
    if costs is None:
        return np.empty((0, 0))
    costs = as_cost_mapping(costs)
    matrix = (
        _convert_cost_mapping(costs, classes)
        if isinstance(costs, Mapping)
        else _as_float_array(costs)
    )
    if matrix.shape != (len(classes), len(classes)):
        raise ValueError(
            f"costs has shape {matrix.shape}, but y has {len(classes)} classes. Expected a row "
            "for each true class and a column for each predicted class, in sorted order."
        )
    labels = classes.tolist()
    for is_invalid, requirement in (
        (~np.isfinite(matrix), "must be finite"),
        (matrix < 0, "must not be negative"),
        ((matrix != 0) & np.eye(len(matrix), dtype=bool), "of a correct prediction must be 0"),
    ):
        if is_invalid.any():
            true, predicted = np.argwhere(is_invalid)[0]
            raise ValueError(
                f"costs has {matrix[true, predicted]:g} for predicting {labels[predicted]!r} when "
                f"the class is {labels[true]!r}. The cost {requirement}."
            )
    if not (has_cost := matrix.any(axis=1)).all() and len(matrix) > 1:
        raise ValueError(
            f"costs is 0 for every error on the class {labels[has_cost.argmin()]!r}. Set a "
            "positive cost for one of them, or remove the rows of that class."
        )
    return matrix


def make_stream_cost_matrix(costs: Any, classes: Array) -> Array:
    """Call `make_cost_matrix`, ignoring the entries of a mapping for classes yet to come."""
    costs, labels = as_cost_mapping(costs), set(classes.tolist())
    if isinstance(costs, Mapping):
        costs = {
            pair: cost
            for pair, cost in costs.items()
            if not isinstance(pair, tuple) or labels.issuperset(pair)
        }
    return make_cost_matrix(costs, classes)


def as_cost_mapping(costs: Any) -> Any:
    """Return `costs`, with a pandas DataFrame converted to a mapping from pairs of labels."""
    if not (hasattr(costs, "index") and hasattr(costs, "columns")):
        return costs
    cells = zip(costs.index, costs.to_numpy().tolist(), strict=True)
    return {
        (true, predicted): cost
        for true, row in cells
        for predicted, cost in zip(costs.columns, row, strict=True)
    }


def _as_float_array(costs: Any) -> Array:
    try:
        return np.array(costs, float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"costs must be a square matrix of numbers: {error}") from error


def _convert_cost_mapping(costs: Mapping[Any, Any], classes: Array) -> Array:
    if not all(isinstance(pair, tuple) and len(pair) == 2 for pair in costs):
        raise ValueError("The keys of costs must be pairs of labels: (true, predicted).")
    true, predicted = (
        encode_labels(np.fromiter((pair[position] for pair in costs), object), classes, "costs")
        for position in (0, 1)
    )
    matrix = 1 - np.eye(len(classes))
    matrix[true, predicted] = _as_float_array(list(costs.values()))
    return matrix
