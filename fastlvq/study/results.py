"""The results of a comparison on one dataset, with their significance tests."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
from scipy import stats

from fastlvq.extras import import_optional
from fastlvq.kernels.runtime.jit import Array

KEY_COLUMNS = ["split", "estimator"]
# "blocks" is the number of epochs, as ``n_iter_`` gives it.
MEASURES = ["error", "balanced_error", "blocks", "seconds"]


def run_corrected_t_test(first: Array, second: Array, overlap: float) -> tuple[float, float]:
    """Return t and p of Nadeau and Bengio's paired test; `overlap` is n_test / n_train."""
    differences = first - second
    t = differences.mean() / np.sqrt(differences.var(ddof=1) * (1 / len(differences) + overlap))
    return t, 2 * stats.t.sf(abs(t), len(differences) - 1)


def adjust_p_values_holm(p_values: Any) -> Array:
    """Return Holm's adjustment of a family of `p_values`. NaN counts as a test, and stays NaN."""
    p_values = np.asarray(p_values, float)
    order, adjusted = np.argsort(p_values), np.empty(len(p_values))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)


def run_friedman_test(ranks: Array) -> tuple[float, float]:
    """Return Friedman's tie-corrected χ² and its p-value, for `ranks` of shape (sets, estimators).

    SciPy's ``friedmanchisquare`` requires at least three estimators.
    """
    n_estimators, centred = ranks.shape[1], ranks - ranks.mean()
    if not centred.any():
        return 0.0, 1.0
    statistic = (n_estimators - 1) * np.square(centred.sum(axis=0)).sum() / np.square(centred).sum()
    return statistic, stats.chi2.sf(statistic, n_estimators - 1)


def format_tests(tests: Any) -> str:
    """Format the frame `tests`, with p-values to three significant digits."""
    if tests.empty:
        return "There is nothing to test with one estimator."

    def format_p_value(p_value: float) -> str:
        return "<1e-300" if p_value < 1e-300 else f"{p_value:.3g}"

    formats = {"statistic": "{:.4g}".format, "p_value": format_p_value, "p_holm": format_p_value}
    return str(tests.to_string(index=False, formatters=formats))


def make_test_frame(rows: list[tuple[Any, ...]]) -> Any:
    """Return a frame of `rows`, with Holm's adjustment over the pairs of each test and measure."""
    columns = ["measure", "test", "between", "statistic", "p_value"]
    tests = import_optional("pandas", "pandas").DataFrame(rows, columns=columns)
    families = tests.groupby(["measure", "test"])["p_value"]
    return tests.assign(p_holm=families.transform(adjust_p_values_holm) if rows else [])


@dataclass(frozen=True, repr=False)
class Comparison:
    """The result of `compare`.

    Attributes
    ----------
    runs : data frame
        A row for each split and estimator: ``error`` and ``balanced_error`` as rates, ``blocks``
        (its ``n_iter_``, if it has one), ``seconds`` of processor time in the fitting thread, and
        a column for each scorer.
    overlap : float
        The ratio of test rows to training rows if splits share rows; 0 for generated data.
    is_regression : bool
        If so, ``error`` is the root mean squared error, and ``balanced_error`` is that with each
        output divided by its standard deviation.
    """

    runs: Any
    overlap: float
    is_regression: bool = False

    @property
    def scores(self) -> list[str]:
        """The names of the scorers."""
        return [name for name in self.runs.columns if name not in KEY_COLUMNS + MEASURES]

    @property
    def main_measure(self) -> str:
        """The first scorer, or else the error."""
        return self.scores[0] if self.scores else "error"

    @property
    def summary(self) -> Any:
        """The mean and the standard deviation of each measure, by estimator."""
        by_estimator = self.runs.groupby("estimator", sort=False)
        return by_estimator[MEASURES + self.scores].agg(["mean", "std"])

    @property
    def tests(self) -> Any:
        """Two-sided tests: the four of Silva Filho's thesis, and the corrected resampled t-test.

        Errors and scores get ANOVA over all estimators, and Student's t for each pair. The epoch
        counts in ``blocks`` get Kruskal-Wallis and Wilcoxon's rank sum. Those four tests assume
        independent runs, which folds are not, so prefer the corrected test. ``p_holm`` is adjusted
        for the number of pairs.
        """
        with warnings.catch_warnings(action="ignore"):  # constant samples give NaN, as they should
            rows = [row for name in ("error", *self.scores) for row in self._test_means(name)]
            return make_test_frame([*rows, *self._test_epoch_counts()])

    def _group_by_estimator(self, measure: str) -> dict[Any, Array]:
        columns = self.runs.groupby("estimator", sort=False)[measure]
        return {name: column.to_numpy() for name, column in columns}

    def _test_means(self, measure: str) -> Iterator[tuple[Any, ...]]:
        values = self._group_by_estimator(measure)
        if len(values) > 1:
            yield measure, "ANOVA", "all", *stats.f_oneway(*values.values())
        for a, b in combinations(values, 2):
            pair = f"{a} vs {b}"
            yield measure, "Student's t", pair, *stats.ttest_ind(values[a], values[b])
            corrected = run_corrected_t_test(values[a], values[b], self.overlap)
            yield measure, "corrected t", pair, *corrected

    def _test_epoch_counts(self) -> Iterator[tuple[Any, ...]]:
        counts = self._group_by_estimator("blocks")
        known_counts = {
            name: column for name, column in counts.items() if not np.isnan(column).any()
        }
        if len(known_counts) > 1:
            varies = np.ptp(list(known_counts.values())) > 0
            result = stats.kruskal(*known_counts.values()) if varies else [np.nan] * 2
            yield "blocks", "Kruskal-Wallis", "all", *result
        for a, b in combinations(known_counts, 2):
            # SciPy's Mann-Whitney U test is Wilcoxon's rank-sum test with a correction for ties.
            yield (
                "blocks",
                "rank sum",
                f"{a} vs {b}",
                *stats.mannwhitneyu(known_counts[a], known_counts[b]),
            )

    def __repr__(self) -> str:
        return f"{self.summary.round(4).to_string()}\n\n{format_tests(self.tests)}"
