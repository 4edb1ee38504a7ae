"""Constraints on parameter values."""

import math
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np


class Constraint(NamedTuple):
    """The valid values of a parameter: a predicate and its description."""

    is_satisfied_by: Callable[[Any], bool]
    description: str

    def __or__(self, other: Constraint) -> Constraint:
        return Constraint(
            lambda value: self.is_satisfied_by(value) or other.is_satisfied_by(value),
            f"{self.description}, or {other.description}",
        )


def _is_number(value: Any, number_type: type) -> bool:
    return isinstance(value, number_type) and not isinstance(value, bool)


def allow_integers(minimum: int) -> Constraint:
    """Return a constraint that accepts integers of at least `minimum`."""
    return Constraint(
        lambda value: _is_number(value, Integral) and minimum <= value < 2**62,
        f"an integer >= {minimum}",
    )


def allow_reals(low: float, high: float, brackets: str = "[]") -> Constraint:
    """Return a constraint for numbers from `low` to `high`, open or closed as in `brackets`."""

    def is_in_range(value: Any) -> bool:
        return _is_number(value, Real) and (
            low < value < high
            or (value, brackets[0]) == (low, "[")
            or (value, brackets[1]) == (high, "]")
        )

    return Constraint(is_in_range, f"a number in {brackets[0]}{low:g}, {high:g}{brackets[1]}")


def allow_options(*options: str | int | None) -> Constraint:
    """Return a constraint that accepts any of `options`."""
    return Constraint(
        lambda value: (
            (value is None or isinstance(value, str) or _is_number(value, Integral))
            and value in options
        ),
        ", ".join(map(repr, options)),
    )


def allow_label_mapping(constraint: Constraint) -> Constraint:
    """Return a constraint that accepts mappings from labels to values that satisfy `constraint`."""
    return Constraint(
        lambda value: (
            isinstance(value, Mapping) and all(map(constraint.is_satisfied_by, value.values()))
        ),
        f"a mapping from label to {constraint.description}",
    )


FLAG = Constraint(lambda value: isinstance(value, bool | np.bool_), "True or False")
NONE = allow_options(None)
NON_NEGATIVE = allow_reals(0, math.inf, "[)")
N_JOBS = NONE | Constraint(
    lambda value: _is_number(value, Integral) and value != 0, "a non-zero integer"
)
SEED = (
    NONE
    | Constraint(lambda value: _is_number(value, Integral) and value >= 0, "a seed >= 0")
    | Constraint(
        lambda value: isinstance(value, np.random.Generator | np.random.RandomState),
        "a NumPy generator",
    )
)


def check_parameter(name: str, value: Any, constraint: Constraint) -> None:
    """Raise a ValueError that names the parameter unless `value` satisfies `constraint`."""
    if not constraint.is_satisfied_by(value):
        raise ValueError(f"{name} must be {constraint.description}; got {value!r}.")


def check_neighbor_count(k: Any, n_available: int, rows_description: str = "rows") -> None:
    """Raise a ValueError unless `k` is an integer from 1 to `n_available`."""
    check_parameter("n_neighbors", k, allow_integers(1))
    if k > n_available:
        raise ValueError(
            f"n_neighbors={k} is more than the {rows_description} (n_samples={n_available}). "
            "Reduce n_neighbors, or pass more rows."
        )
