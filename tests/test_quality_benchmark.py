"""The metrics and the report of `asv_bench.quality`."""

import math

import numpy as np
import pandas as pd
import pytest

from asv_bench.quality.datasets import Dataset
from asv_bench.quality.report import METRICS, RUN_KEYS, format_comparison, summarize_results
from asv_bench.quality.worker import compute_metrics, find_classifiers, split_dataset
from tests.catalogue import CLASSIFIERS


def make_results(*rows):
    return pd.DataFrame(rows, columns=[*RUN_KEYS, *METRICS]).set_index(RUN_KEYS)


def test_every_classifier_is_measured():
    assert set(find_classifiers().values()) == set(CLASSIFIERS)


def test_metrics_match_a_worked_example():
    y, risks = np.array([0, 0, 1, 1]), np.array([0.1, 0.6, 0.4, 0.8])
    metrics = compute_metrics(y, risks > 0.5, np.column_stack([1 - risks, risks]))
    assert metrics == pytest.approx((50, -math.log(0.9 * 0.4 * 0.4 * 0.8) / 4, 0.75))


def test_split_keeps_groups_whole_and_depends_on_the_seed():
    dataset = Dataset(None, np.arange(120) % 2, np.arange(120) // 4)
    (train, test), (_, other_test) = split_dataset(dataset, 0), split_dataset(dataset, 1)
    assert not set(dataset.groups[train]) & set(dataset.groups[test])
    assert set(test) != set(other_test)


def test_report_lists_regressions_among_the_common_runs():
    old = make_results(("a", "CART", 0, 10, 0.5, 0.9, 1), ("b", "CART", 0, 20, 0.7, 0.8, 4))
    new = make_results(("a", "CART", 0, 9, 0.5, 0.65, 1), ("c", "CART", 0, 90, 9, 0.1, 1))
    assert summarize_results(old).loc["CART"].tolist() == pytest.approx([15, 0.6, 0.85, 2])
    report = format_comparison(old, new)
    assert "1 of 1 runs" in report
    assert "-0.25" in report.partition("regressions in auc")[2]
    assert "regressions in error_percent" not in report
