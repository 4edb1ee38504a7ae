"""Rank classifiers over several data sets, following Demšar (2006)."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
from scipy import stats

from fastlvq.extras import import_optional
from fastlvq.preprocessing.constraints import allow_reals, check_parameter
from fastlvq.study.protocol import compare
from fastlvq.study.results import (
    MEASURES,
    Comparison,
    format_tests,
    make_test_frame,
    run_friedman_test,
)

# Means are compared to this many decimal places, so that rounding errors do not break ties.
_TIE_DIGITS = 12


@dataclass(frozen=True, repr=False)
class Ranking:
    """The result of `compare_sets`.

    Attributes
    ----------
    comparisons : dict
        The `Comparison` on each data set, by name.
    measure : str
        The column of their runs that estimators are ranked by.
    """

    comparisons: dict[Any, Comparison]
    measure: str

    def by(self, measure: str) -> Ranking:
        """Return the same runs, ranked by another `measure`, such as ``"balanced_error"``."""
        measures = MEASURES + next(iter(self.comparisons.values())).scores
        if measure not in measures:
            raise ValueError(f"measure must be one of {measures}; got {measure!r}.")
        return Ranking(self.comparisons, measure)

    @property
    def runs(self) -> Any:
        """The runs of all comparisons, with a column that names the ``set``."""
        frames = [result.runs.assign(set=name) for name, result in self.comparisons.items()]
        return import_optional("pandas", "pandas").concat(frames, ignore_index=True)

    @property
    def summary(self) -> Any:
        """The mean of the measure, with a row for each data set and a column for each estimator."""
        means = {
            name: result.summary[self.measure]["mean"] for name, result in self.comparisons.items()
        }
        return import_optional("pandas", "pandas").DataFrame(means).T

    @property
    def ranks(self) -> Any:
        """`summary` as ranks, from 1 for the best. Ties get their mean rank."""
        means = self.summary.round(_TIE_DIGITS)
        if means.isna().any(axis=None):
            raise ValueError(
                f"Cannot rank by {self.measure!r}: it is NaN for at least one estimator and set."
            )
        # Lower is better for each of `MEASURES`, and higher is better for a scorer.
        return means.rank(axis=1, ascending=self.measure in MEASURES)

    @property
    def mean_ranks(self) -> Any:
        """The mean rank of each estimator, best first."""
        return self.ranks.mean().sort_values(kind="stable")

    @property
    def tests(self) -> Any:
        """Friedman's test of all estimators, and Wilcoxon's signed-rank test of each pair."""
        means = self.summary
        rows = [(self.measure, "Friedman", "all", *run_friedman_test(self.ranks.to_numpy()))]
        for a, b in combinations(means.columns, 2):
            differences = (means[a] - means[b]).to_numpy().round(_TIE_DIGITS)
            statistic, p_value = (
                stats.wilcoxon(differences[differences != 0]) if differences.any() else (0.0, 1.0)
            )
            rows.append((self.measure, "signed rank", f"{a} vs {b}", statistic, p_value))
        return make_test_frame(rows)

    def critical_difference(self, alpha: float = 0.05) -> float:
        """Return the smallest difference of mean ranks that Nemenyi's test detects at `alpha`."""
        check_parameter("alpha", alpha, allow_reals(0, 1, "()"))
        n_sets, n_estimators = self.summary.shape
        quantile = stats.studentized_range.ppf(1 - alpha, n_estimators, np.inf) / math.sqrt(2)
        return float(quantile * math.sqrt(n_estimators * (n_estimators + 1) / (6 * n_sets)))

    def __repr__(self) -> str:
        mean_ranks = self.ranks.mean().to_frame("mean rank").T
        table = import_optional("pandas", "pandas").concat([self.summary, mean_ranks])
        table = table.rename_axis(columns=self.measure).round(4)
        return f"{table.to_string()}\n\n{format_tests(self.tests)}"


def compare_sets(estimators: Mapping[str, Any], sets: Mapping[str, Any], **options: Any) -> Ranking:
    """Run `compare` on each of several data sets, and rank the estimators over them.

    Parameters
    ----------
    estimators : mapping from name to estimator
        Two or more scikit-learn classifiers or pipelines.
    sets : mapping from name to data
        Each is ``(X, y)``, ``(X, y, groups)``, or a generator as `compare` takes it.
    **options
        Further arguments of `compare`. The ranking is by the first scorer, or else by the error.

    Returns
    -------
    Ranking
        Print it, or read its ``summary``, ``mean_ranks`` and ``tests``.
    """
    if not (isinstance(estimators, Mapping) and len(estimators) > 1):
        raise ValueError("estimators must map a name to each of two or more estimators.")
    if not (isinstance(sets, Mapping) and sets):
        raise ValueError("sets must map a name to each data set, as in {'iris': (X, y)}.")
    arguments = {name: _as_compare_arguments(name, data) for name, data in sets.items()}
    results = {name: compare(estimators, **data, **options) for name, data in arguments.items()}
    return Ranking(results, next(iter(results.values())).main_measure)


def _as_compare_arguments(name: str, data: Any) -> dict[str, Any]:
    if callable(data):
        return {"generator": data}
    if not (isinstance(data, tuple | list) and len(data) in (2, 3)):
        raise ValueError(f"sets[{name!r}] must be (X, y), (X, y, groups) or a generator.")
    return dict(zip(("X", "y", "groups"), data, strict=False))
