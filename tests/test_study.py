import time
from functools import partial

import numba
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import fastlvq
from fastlvq import CART, IOLVQ, IntervalScaler, plot
from fastlvq.datasets import make_thesis_intervals
from fastlvq.study import compare, compare_sets
from fastlvq.study.results import adjust_p_values_holm
from tests.data import make_blobs

MODELS = {
    "lvq": make_pipeline(IntervalScaler(), IOLVQ()),
    "duplicate": make_pipeline(IntervalScaler(), IOLVQ()),
    "tree": CART(),
}


def test_estimators_get_the_same_splits_and_seeds_at_any_thread_count():
    X, y = make_blobs(200, intervals=True, deviation=2)
    serial, parallel = (
        compare(MODELS, X, y, n_repeats=2, n_folds=4, random_state=0, n_jobs=n).runs for n in (1, 3)
    )
    pd.testing.assert_frame_equal(serial.drop(columns="seconds"), parallel.drop(columns="seconds"))
    errors = serial.pivot(index="split", columns="estimator", values="error")
    assert len(errors) == 8
    assert errors["lvq"].equals(errors["duplicate"])


@pytest.mark.parametrize("validation", [False, True])
def test_measures_are_computed_on_generated_data(validation):
    models = {"majority": DummyClassifier(), "lvq": IOLVQ()}
    result = compare(
        models,
        generator=partial(make_thesis_intervals, 3),
        n_repeats=3,
        validation=validation,
        random_state=0,
    )
    assert result.summary.loc["majority"].tolist()[:4] == pytest.approx([0.04, 0, 0.5, 0])
    assert result.summary.loc["lvq", ("blocks", "mean")] >= 4
    assert "corrected t" in repr(result)


def test_statistics_match_scipy_and_corrected_t_inflates_the_variance():
    models = {"plain": IOLVQ(1), "adaptive": IOLVQ(4)}
    result = compare(
        models, *make_thesis_intervals(1, random_state=0), n_repeats=3, n_folds=5, random_state=0
    )
    tests = result.tests.set_index("test")
    errors, blocks = (result.runs[name].to_numpy().reshape(-1, 2).T for name in ("error", "blocks"))
    assert tests.loc["Student's t", "p_value"] == pytest.approx(stats.ttest_ind(*errors).pvalue)
    assert tests.loc["ANOVA", "statistic"] == pytest.approx(
        tests.loc["Student's t", "statistic"] ** 2
    )
    assert tests.loc["Kruskal-Wallis", "p_value"] == pytest.approx(stats.kruskal(*blocks).pvalue)
    assert tests.loc["rank sum", "p_value"] == pytest.approx(stats.mannwhitneyu(*blocks).pvalue)
    assert tests.loc["corrected t", "statistic"] == pytest.approx(
        stats.ttest_rel(*errors).statistic / np.sqrt(1 + 15 / 4)
    )


def test_either_data_or_generator_is_required():
    with pytest.raises(ValueError, match="either X and y, or a generator"):
        compare(MODELS)


def test_parallel_splits_default_to_one_thread_without_modifying_estimators(monkeypatch):
    seen, fit = [], fastlvq.LVQ1.fit
    monkeypatch.setattr(
        fastlvq.LVQ1, "fit", lambda self, X, y: seen.append(self.n_jobs) or fit(self, X, y)
    )
    pipeline = make_pipeline(fastlvq.IntervalScaler(), fastlvq.LVQ1())
    for n_jobs, expected in [(2, {1, 3}), (1, {None, 3})]:
        seen.clear()
        models = {"default": pipeline, "chosen": fastlvq.LVQ1(n_jobs=3)}
        fastlvq.study.compare(models, *make_blobs(), n_repeats=1, n_folds=2, n_jobs=n_jobs)
        assert set(seen) == expected


class LeakDetector(ClassifierMixin, BaseEstimator):
    """Predicts 1 if a row's first value was in training. Asserts that groups equal that value."""

    def __init__(self, needs_groups=False):
        self.needs_groups = needs_groups

    def fit(self, X, y, groups=None, X_val=None, y_val=None):
        self.seen_ = np.asarray(X)[:, 0]
        assert X_val is None or not self.predict(X_val).any()
        if self.needs_groups:
            assert_array_equal(pd.factorize(groups)[0], pd.factorize(self.seen_)[0])
        return self

    def predict(self, X):
        return np.isin(np.asarray(X)[:, 0], self.seen_).astype(int)


def count_seen_rows(model, X, y):
    return (model[-1] if hasattr(model, "steps") else model).predict(X).sum()


def make_grouped_data(random_state=0):
    rng = np.random.default_rng(random_state)
    groups = rng.integers(40, size=200)
    return np.c_[groups, rng.normal(size=200)], groups % 2, np.array([f"p{g}" for g in groups])


@pytest.mark.parametrize("validation", [False, True])
def test_groups_are_not_split_and_are_passed_to_fit(validation):
    X, y, groups = make_grouped_data()
    models = {
        "alone": LeakDetector(True),
        "piped": make_pipeline(FunctionTransformer(), LeakDetector(True)),
    }
    options = {
        "scoring": count_seen_rows,
        "n_repeats": 2,
        "validation": validation,
        "random_state": 0,
    }
    assert not compare(models, X, y, groups=groups, **options).runs["score"].any()
    assert not compare(models, generator=make_grouped_data, **options).runs["score"].any()
    assert compare({"detector": LeakDetector()}, X, y, scoring=count_seen_rows).runs["score"].all()
    with pytest.raises(ValueError, match="n_folds=10 exceeds the 2 groups"):
        compare(models, X, y, groups=y)


def test_grid_search_with_group_splitter_receives_groups():
    X, y, groups = make_grouped_data()
    search = GridSearchCV(DummyClassifier(), {"strategy": ["prior"]}, cv=GroupKFold(2))
    assert len(compare({"search": search}, X, y, groups=groups, n_repeats=1, n_folds=2).runs) == 2


@pytest.mark.parametrize("extra", [np.nan, "text", frozenset("ab")])
def test_duplicate_rows_stay_on_one_side_of_each_split(extra):
    X, y = make_blobs(400)
    X = pd.DataFrame(X).assign(extra=[extra] * 400).iloc[np.arange(500) % 400]
    runs = compare(
        {"detector": LeakDetector()}, X, y[X.index], scoring=count_seen_rows, n_repeats=1
    ).runs
    assert not runs["score"].any()


def test_custom_scorers_are_measured_and_tested():
    models = {"majority": DummyClassifier(), "lvq": fastlvq.OLVQ1(), "tree": CART()}
    scoring = ["accuracy", "roc_auc"]
    result = compare(
        models, *make_blobs(200, n_classes=2), scoring=scoring, n_repeats=1, random_state=0
    )
    assert_allclose(result.runs["accuracy"], 1 - result.runs["error"])
    assert result.summary.loc["majority", ("roc_auc", "mean")] == 0.5
    tests = result.tests.query("measure == 'roc_auc' and test == 'corrected t'")
    assert tests["p_holm"].min() == pytest.approx(3 * tests["p_value"].min(), abs=0)
    assert f"{tests['p_value'].min():.3g}" in repr(result)
    assert "e-" in repr(result)
    with pytest.raises(ValueError, match="'error', which is a reserved column"):
        compare(models, *make_blobs(), scoring={"error": "accuracy"})


def test_holm_adjustment_is_step_down_and_monotone():
    assert_allclose(adjust_p_values_holm([0.04, 0.01, 0.6, 0.03, 0.7]), [0.12, 0.05, 1, 0.12, 1])


def test_fit_time_excludes_compilation():
    class CompilingClassifier(DummyClassifier):
        def fit(self, X, y):
            start = time.thread_time()
            numba.njit(lambda x: np.sin(x).sum())(X)
            compile_times.append(time.thread_time() - start)
            return super().fit(X, y)

    compile_times = []
    runs = compare(
        {"it": CompilingClassifier()}, *make_blobs(), n_repeats=1, n_folds=2, n_jobs=2
    ).runs
    assert runs["seconds"].sum() < sum(compile_times) / 4


def test_estimators_are_ranked_over_sets():
    models = {"dummy": DummyClassifier(), "copy": DummyClassifier(), "k-NN": KNeighborsClassifier()}
    sets = {f"set {seed}": make_blobs(seed=seed) for seed in range(6)}
    options = {"n_repeats": 1, "n_folds": 3, "random_state": 0}
    ranking = compare_sets(models, sets, scoring="accuracy", **options)
    for result in (ranking, ranking.by("error")):
        assert result.mean_ranks.to_dict() == {"k-NN": 1, "dummy": 2.5, "copy": 2.5}
    tests, means = ranking.tests.set_index("between"), ranking.summary.to_numpy().T
    assert tests.loc["all", "p_value"] == pytest.approx(stats.friedmanchisquare(*means).pvalue)
    assert tests.loc["dummy vs k-NN", "p_holm"] == pytest.approx(3 * 2 / 2**6)
    # Demšar's table 5 has 2.343 for three classifiers.
    assert ranking.critical_difference() == pytest.approx(2.343 * np.sqrt(2 / 6), abs=1e-3)
    assert "mean rank" in repr(ranking)

    ax = plot.critical_difference(ranking, ax=Figure().subplots())
    (bar,) = (line for line in ax.lines if line.get_linewidth() > 2)
    assert_allclose(bar.get_xdata(), 2.5, atol=0.1)
    assert len(plot.box_plots(ranking, ax=Figure().subplots()).patches) == 18
    ax = plot.box_plots(ranking.comparisons["set 0"], "error", ax=Figure().subplots())
    assert [tick.get_text() for tick in ax.get_xticklabels()] == list(models)


def test_blocks_are_nan_if_n_iter_is_none():
    runs = compare({"ridge": RidgeClassifier()}, *make_blobs(), n_repeats=1, n_folds=2).runs
    assert runs["blocks"].isna().all()
    assert (runs["error"] < 0.5).all()
