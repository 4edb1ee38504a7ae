"""The field types of a model file. Each encodes a value, and validates it when decoding.

Kernels do no bounds checking, so every value from a file is validated before it reaches them.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastlvq.models.base import check_invariant

# The size of each named axis, and the dtype of the data, as read so far from one file.
type Sizes = dict[str, Any]


class Field:
    """A value that `archive.to_json` can encode, and that no kernel reads."""

    def write(self, value: Any) -> Any:
        """Return `value` in its stored form."""
        return value

    def read(self, value: Any, name: str, sizes: Sizes) -> Any:
        """Decode a stored `value`. If it is invalid, raise a ValueError that gives `name`."""
        return value


@dataclass
class Scalar(Field):
    """An int, a bool or a finite float in a closed range. It is the size of `axis`, if given."""

    value_type: type
    minimum: float = -math.inf
    maximum: float = math.inf
    axis: str | None = None

    def write(self, value: Any) -> Any:
        """Return `value` in its stored form."""
        return self.value_type(value)

    def read(self, value: Any, name: str, sizes: Sizes) -> Any:
        """Validate and decode a stored `value`."""
        check_invariant(
            type(value) is self.value_type,
            f"{name} has type {type(value).__name__}; expected {self.value_type.__name__}",
        )
        check_invariant(
            self.minimum <= value <= self.maximum and abs(value) < 1e308,
            f"{name} is {value}; expected a finite value in [{self.minimum}, {self.maximum}]",
        )
        if self.axis:
            sizes[self.axis] = value
        return value


@dataclass
class Choice(Field):
    """One of `options`, stored by name so that the runtime values can change."""

    options: dict[str, Any]

    def write(self, value: Any) -> Any:
        """Return `value` in its stored form."""
        return next(name for name, option in self.options.items() if option == value)

    def read(self, value: Any, name: str, sizes: Sizes) -> Any:
        """Validate and decode a stored `value`."""
        check_invariant(
            value in self.options, f"{name} is {value!r}; expected one of {list(self.options)}"
        )
        return self.options[value]


class NumericArray(Field):
    """An array with named `axes`, each of which has one size throughout a file.

    A `dtype` of None stands for the model's floating-point dtype. Values must be finite or satisfy
    the predicate `allow`, and be at least `minimum`. If `index_axis` is given, they must be valid
    indices into that axis.
    """

    def __init__(
        self,
        dtype: type | None,
        *axes: str,
        allow: Callable[[Any], Any] = np.isfinite,
        minimum: float = -math.inf,
        index_axis: str | None = None,
    ) -> None:
        self.dtype, self.axes, self.allow = dtype, axes, allow
        self.minimum, self.index_axis = minimum, index_axis

    def write(self, value: Any) -> Any:
        """Return `value` in its stored form."""
        return np.asarray(value, self.dtype)

    def read(self, value: Any, name: str, sizes: Sizes) -> Any:
        """Validate and decode a stored `value`."""
        dtype = self.dtype or sizes["dtype"]
        check_invariant(
            value.dtype == dtype, f"{name} has dtype {value.dtype}; expected {np.dtype(dtype)}"
        )
        _check_shape(value, self.axes, name, sizes)
        check_invariant((np.isfinite(value) | self.allow(value)).all(), f"{name} is not finite")
        # Without `index_axis` there is no upper limit: every comparison with NaN is false.
        minimum, end = (0, sizes[self.index_axis]) if self.index_axis else (self.minimum, np.nan)
        check_invariant(not ((value < minimum) | (value >= end)).any(), f"{name} is out of range")
        return value


class Vector(NumericArray):
    """A vector whose length is independent of the other arrays in the file."""

    def __init__(self, dtype: type, *, allow: Callable[[Any], Any] = np.isfinite) -> None:
        super().__init__(dtype, "length", allow=allow)

    def read(self, value: Any, name: str, sizes: Sizes) -> Any:
        """Validate and decode a stored `value`."""
        return super().read(value, name, {})


class Text(Field):
    """A string."""

    def read(self, value: Any, name: str, sizes: Sizes) -> Any:
        """Validate and decode a stored `value`."""
        check_invariant(type(value) is str, f"{name} has type {type(value).__name__}; expected str")
        return value


@dataclass
class LabelVector(Field):
    """A vector of any dtype."""

    axis: str

    def read(self, value: Any, name: str, sizes: Sizes) -> Any:
        """Validate and decode a stored `value`."""
        _check_shape(value, (self.axis,), name, sizes)
        return value


def _check_shape(array: Any, axes: tuple[str, ...], name: str, sizes: Sizes) -> None:
    # The first array with an axis sets the size of that axis.
    expected = tuple(
        sizes.setdefault(axis, size) for axis, size in zip(axes, array.shape, strict=False)
    )
    check_invariant(
        len(axes) == array.ndim and array.shape == expected,
        f"{name} has shape {array.shape}, which does not match the axes {axes}",
    )


@dataclass
class Optional(Field):
    """A `field`, or None."""

    field: Field

    def write(self, value: Any) -> Any:
        """Return `value` in its stored form."""
        return None if value is None else self.field.write(value)

    def read(self, value: Any, name: str, sizes: Sizes) -> Any:
        """Validate and decode a stored `value`."""
        return None if value is None else self.field.read(value, name, sizes)


@dataclass
class ByIndex(Field):
    """A mapping from indices into `axis` to values of `field`."""

    axis: str
    field: Field

    def write(self, value: Any) -> Any:
        """Return `value` in its stored form."""
        return {index: self.field.write(entry) for index, entry in value.items()}

    def read(self, value: Any, name: str, sizes: Sizes) -> Any:
        """Validate and decode a stored `value`."""
        index_field = Scalar(int, 0, sizes[self.axis] - 1)
        return {
            index_field.read(index, name, sizes): self.field.read(entry, name, sizes)
            for index, entry in value.items()
        }


class Attribute(NamedTuple):
    """A `field` of a `Record` whose attribute `name` differs from its key in the file."""

    name: str
    field: Field


class Record(Field):
    """An object that `constructor` builds, stored under exactly the keys of `fields`, in order.

    The keys belong to the file format and never change. When the attribute of a runtime class is
    renamed, its key stays and maps to an `Attribute` with the new name.
    """

    def __init__(self, constructor: Callable[..., Any], /, **fields: Field | Attribute) -> None:
        self.constructor = constructor
        self.attributes = {
            key: field if isinstance(field, Attribute) else Attribute(key, field)
            for key, field in fields.items()
        }

    def write(self, value: Any) -> Any:
        """Return `value` in its stored form."""
        return {
            key: attribute.field.write(getattr(value, attribute.name))
            for key, attribute in self.attributes.items()
        }

    def read(self, value: Any, name: str, sizes: Sizes, **extra_arguments: Any) -> Any:
        """Validate a stored `value`, and construct the object with any `extra_arguments`."""
        mismatched = value.keys() ^ self.attributes.keys()
        check_invariant(
            not mismatched, f"{name} has missing or unexpected fields: {sorted(mismatched)}"
        )
        arguments = {
            attribute.name: attribute.field.read(value[key], key, sizes)
            for key, attribute in self.attributes.items()
        }
        return self.constructor(**extra_arguments, **arguments)
