"""The result of ``explain``, as arrays, text, a frame and HTML."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from html import escape
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from fastlvq.extras import import_optional
from fastlvq.inspection.formatting import format_number, format_probability, format_value
from fastlvq.kernels.runtime.jit import Array
from fastlvq.preprocessing.schema import Feature

_PRINTED_ROWS, _PRINTED_FEATURES = 3, 4


class Contribution(NamedTuple):
    """A term of one row's prediction: its `size`, and its `label`."""

    size: float
    label: str


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Attributions(ABC):
    """The Shapley values of n rows. Print it, or index it to select rows."""

    rows: Array
    contributions: Array
    base_values: Array
    variables: list[str]
    _index: Any  # the labels of the rows: a pandas index, or their positions
    _values: Array
    _features: list[Feature | None]  # None if there is no value to show

    _PER_ROW_FIELDS: ClassVar[tuple[str, ...]] = (
        "rows",
        "contributions",
        "base_values",
        "_index",
        "_values",
    )

    @property
    def margins(self) -> Array:
        """The sum of each row's contributions."""
        return self.contributions.sum(axis=1)

    @abstractmethod
    def format_decision(self, row: int) -> str:
        """Return a sentence with the prediction for `row`."""

    @abstractmethod
    def format_subject(self, row: int) -> str:
        """Return the name of the quantity that is explained for `row`."""

    @abstractmethod
    def format_size(self, size: float) -> str:
        """Format a contribution, with its sign."""

    def _format_heading(self, row: int) -> str:
        return f"{self.format_decision(row)}:"

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: Any) -> Self:
        indices = np.atleast_1d(np.arange(len(self))[rows])
        return replace(
            self, **{name: getattr(self, name)[indices] for name in self._PER_ROW_FIELDS}
        )

    def to_frame(self) -> Any:
        """Return the contributions as a data frame.

        Returns
        -------
        pandas.DataFrame
            It has the index of the explained table, and a column for each of ``variables``.
        """
        pandas = import_optional("pandas", "pandas")
        return pandas.DataFrame(self.contributions, self._index, self.variables)

    def get_top_contributions(self, row: int, n_features: int) -> list[Contribution]:
        """Return the `n_features` largest contributions of `row`, then the sum of the rest.

        If only one feature remains, it is listed by name instead.
        """
        sizes, contributions = self.contributions[row], []
        order = np.argsort(-np.abs(sizes), kind="stable").tolist()
        n_named = len(order) if len(order) <= n_features + 1 else n_features
        for j in order[:n_named]:
            feature, label = self._features[j], self.variables[j]
            if feature is not None:
                label += f" = {format_value(feature, self._values[row, j])}"
            contributions.append(Contribution(sizes[j], label))
        if remaining := order[n_named:]:
            contributions.append(
                Contribution(sizes[remaining].sum(), f"{len(remaining)} other features")
            )
        return contributions

    def _list_lines(self, row: int) -> tuple[str, list[Contribution]]:
        base = Contribution(self.base_values[row], "base value")
        return self._format_heading(row), [
            *self.get_top_contributions(row, _PRINTED_FEATURES),
            base,
        ]

    def _list_footer(self) -> list[str]:
        n_hidden = len(self) - _PRINTED_ROWS
        return [f"... and {n_hidden:,} more. Index it to see any row."] if n_hidden > 0 else []

    def __repr__(self) -> str:
        lines = []
        for heading, terms in map(self._list_lines, range(len(self))[:_PRINTED_ROWS]):
            lines += [heading, *(f"{self.format_size(size):>8}  {label}" for size, label in terms)]
        return "\n".join(lines + self._list_footer())

    def _repr_html_(self) -> str:
        parts = []
        for heading, terms in map(self._list_lines, range(len(self))[:_PRINTED_ROWS]):
            cells = "".join(
                f"<tr><td>{self.format_size(size)}</td>"
                f"<td style='text-align: left'>{escape(label)}</td></tr>"
                for size, label in terms
            )
            parts.append(f"<p>{escape(heading)}</p><table>{cells}</table>")
        parts += [f"<p>{line}</p>" for line in self._list_footer()]
        # These classes stop a notebook from typesetting text between dollar signs.
        return f"<div class='tex2jax_ignore mathjax_ignore'>{''.join(parts)}</div>"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Explanation(Attributions):
    """The Shapley values of n rows' log-odds. Print it, or index it to select rows.

    Attributes
    ----------
    rows : ndarray of shape (n,)
        The index of each row in the table that was explained.
    labels, rival_labels : ndarray of shape (n,)
        The explained class, and the most probable other class.
    prototypes, rivals : ndarray of shape (n,)
        The nearest prototype of each of those classes; -1 if there is none.
    probabilities : ndarray of shape (n,)
        The probability of the explained class.
    contributions : ndarray of shape (n, p)
        The contribution of each feature to its log-odds. A positive one favours that class.
    base_values : ndarray of shape (n,)
        Its mean log-odds over the reference rows.
    classes : ndarray
        All labels of the model.
    variables : list of str
        The name of each column of `contributions`.
    """

    labels: Array
    rival_labels: Array
    prototypes: Array
    rivals: Array
    probabilities: Array
    classes: Array

    _PER_ROW_FIELDS: ClassVar[tuple[str, ...]] = (
        *Attributions._PER_ROW_FIELDS,
        *("labels", "rival_labels", "prototypes", "rivals", "probabilities"),
    )

    @property
    def head_starts(self) -> Array:
        """The part of each row's log-odds that depends on no feature: its base value."""
        return self.base_values

    @property
    def log_odds(self) -> Array:
        """The log-odds of each row's explained class: its base value plus its contributions."""
        return self.base_values + self.margins

    def format_decision(self, row: int) -> str:
        """Return a sentence with the explained class of `row`, and its probability."""
        probability = format_probability(self.probabilities[row])
        return (
            f"Row {self._index[row]} is of class {self.labels[row]} with probability {probability}"
        )

    def format_subject(self, row: int) -> str:
        """Return the name of the quantity that is explained for `row`."""
        return f"the log-odds of class {self.labels[row]}"

    def format_size(self, size: float) -> str:
        """Format a contribution, with its sign."""
        return f"{size:+.2f}"

    def _format_heading(self, row: int) -> str:
        return f"{self.format_decision(row)} (log-odds {self.log_odds[row]:+.2f}):"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class RegressionExplanation(Attributions):
    """The Shapley values of n rows' predictions. Print it, or index it to select rows.

    Attributes
    ----------
    rows, variables
        As in `Explanation`.
    output : str
        The name of the explained value.
    contributions : ndarray of shape (n, p)
        The contribution of each feature to it, in its units.
    base_values : ndarray of shape (n,)
        Its mean over the reference rows.
    """

    output: str

    @property
    def predictions(self) -> Array:
        """The explained value of each row: its base value plus its contributions."""
        return self.base_values + self.margins

    def format_decision(self, row: int) -> str:
        """Return a sentence with the prediction for `row`."""
        prediction = format_number(self.predictions[row])
        return f"Row {self._index[row]} has a predicted {self.output} of {prediction}"

    def format_subject(self, row: int) -> str:
        """Return the name of the explained value."""
        return self.output

    def format_size(self, size: float) -> str:
        """Format a contribution, with its sign."""
        return ("" if size < 0 else "+") + format_number(size + 0.0)
