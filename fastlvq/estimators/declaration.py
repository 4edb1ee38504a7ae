"""Declare an estimator's parameters once, for its constructor, validation and docstring."""

import dataclasses
import inspect
import re
import textwrap
from typing import Any, NamedTuple, dataclass_transform

import fastlvq
from fastlvq.preprocessing.constraints import Constraint


class Parameter(NamedTuple):
    """The constraint on a parameter's value, and its description."""

    constraint: Constraint
    description: str


def parameter(
    constraint: Constraint, description: str, *, default: Any, kw_only: bool = True
) -> Any:
    """Declare a field of an `estimator`. Type checkers read `default` and `kw_only` by keyword."""
    declared = Parameter(constraint, description)
    return dataclasses.field(default=default, kw_only=kw_only, metadata={Parameter: declared})


def get_declared_parameters(class_or_instance: Any) -> dict[str, Parameter]:
    """Return the parameters that an `estimator` declares, by name."""
    return {
        field.name: field.metadata[Parameter] for field in dataclasses.fields(class_or_instance)
    }


@dataclass_transform(eq_default=False, kw_only_default=True, field_specifiers=(parameter,))
def estimator[Class: type](cls: Class) -> Class:
    """Generate ``__init__`` from the declared and inherited parameters, and extend the docstring.

    The section "Parameters" is generated from the parameters, and "Attributes" from the properties
    whose names end with an underscore.
    """
    docstring = inspect.cleandoc(cls.__doc__ or "")
    dataclasses.dataclass(cls, kw_only=True, repr=False, eq=False, match_args=False)
    fields, parameter_entries, attribute_entries = vars(cls)["__dataclass_fields__"], [], []
    # Entries of the most derived class come first.
    for name in dict.fromkeys(name for base in cls.__mro__ for name in vars(base)):
        member = getattr(cls, name)
        if name in fields:
            constraint, description = fields[name].metadata[Parameter]
            parameter_entries.append(
                _format_entry(f"{name} : {constraint.description}, default={member!r}", description)
            )
        elif isinstance(member, property) and name.endswith("_") and not name.startswith("_"):
            attribute_entries.append(_format_entry(name, member.__doc__ or ""))
    introduction, *later_sections = re.split(r"\n\n(?=\w+\n-{4,}\n)", docstring, maxsplit=1)
    sections = [
        _format_section("Parameters", parameter_entries),
        _format_section("Attributes", attribute_entries),
    ]
    cls.__doc__ = "\n\n".join([introduction, *sections, *later_sections]) + "\n"
    if cls.__name__ in fastlvq.__all__:
        # Pickles store `__module__`, so it must not change if the class moves to another module.
        cls.__module__ = "fastlvq"
    return cls


def _format_entry(heading: str, description: str) -> str:
    lines = textwrap.wrap(
        " ".join(description.split()), 88, initial_indent="    ", subsequent_indent="    "
    )
    return "\n".join([heading, *lines])


def _format_section(title: str, entries: list[str]) -> str:
    return "\n".join([title, "-" * len(title), *entries])
