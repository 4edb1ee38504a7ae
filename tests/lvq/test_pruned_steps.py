"""Steps that search a snapshot give the same bits as steps that sweep the codebook."""

import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from fastlvq import DSM, IOLVQ, LVQ3, OLVQ1, VectorQuantizer
from fastlvq.kernels.online import rules
from fastlvq.kernels.runtime.arrays import as_readonly_contiguous
from fastlvq.lvq import snapshot_schedule
from fastlvq.lvq.learner import OnlineLearner
from fastlvq.lvq.online import OnlineConfig
from fastlvq.models.prototypes import Prototypes
from fastlvq.preprocessing.dataset import Dataset
from fastlvq.preprocessing.targets import ClassTarget
from tests.data import make_blobs
from tests.strategies import tie_prone_datasets

STEP_COUNT = 1500


class FixedSchedule:
    """Uses snapshots throughout, however far the prototypes drift."""

    resume_step = -math.inf

    def __init__(self, window_steps):
        self.window_steps = window_steps

    def record_window(self, step_count, evaluations_per_step):
        self.evaluations_per_step = evaluations_per_step

    def pause_snapshots(self, step_count):
        self.was_paused = True


def train_both_ways(initial, rule, dataset, order, schedule):
    swept, pruned = (OnlineLearner(initial, rule, dataset, 2) for _ in range(2))
    swept.sweep_rows(order, lambda count: None)
    pruned._schedule = schedule
    pruned.learn_ordered_rows(order, lambda count: None)
    expected, actual = swept.get_prototypes(), pruned.get_prototypes()
    for name in ("vectors", "relevances", "net_updates", "variances", "step_count"):
        assert_array_equal(getattr(actual, name), getattr(expected, name))


def make_dataset(X, y):
    target = ClassTarget(as_readonly_contiguous(y, np.intp), np.arange(y.max() + 1))
    return Dataset(as_readonly_contiguous(X.reshape(len(X), -1)), X.ndim - 1, target)


@pytest.mark.slow
@settings(max_examples=400)
@given(
    tie_prone_datasets(min_rows=40),
    st.sampled_from([rules.LVQ1, rules.OLVQ1, rules.LVQ2, rules.LVQ21, rules.LVQ3, rules.DSM]),
    st.sampled_from([1e-4, 0.03, 0.3, 1.0]),
    st.sampled_from([None, 3.0, 0.03, 1e-9]),
    st.sampled_from([7, 100, STEP_COUNT]),
    st.booleans(),
    st.integers(0, 2**32),
)
def test_snapshot_steps_equal_the_sweep(data, kind, rate, shrinkage, window_steps, stabilize, seed):
    (X, y), rng = data, np.random.default_rng(seed)
    dataset, rows = make_dataset(X, y), rng.integers(len(X), size=rng.integers(5, 70))
    initial = Prototypes.from_vectors(dataset.X[rows], y[rows], X.shape[1] if shrinkage else 0)
    relevances = rng.lognormal(0, rng.choice([0, 2]), initial.relevances.shape).astype(X.dtype)
    initial = replace(initial, relevances=relevances, step_count=rng.choice([0, -200]))
    config = OnlineConfig(kind, rate, rng.choice([0, rate]), None, stabilize, window=0.3)
    config = replace(config, epsilon=0.5 * (kind == rules.LVQ3))
    rule = config.make_rule(STEP_COUNT, shrinkage or 0.0)
    order = rng.integers(len(X), size=STEP_COUNT)
    train_both_ways(initial, rule, dataset, order, FixedSchedule(window_steps))


@pytest.mark.slow
@pytest.mark.parametrize("learns_relevances", [False, True])
def test_snapshot_rules_out_nearly_all_converged_prototypes(learns_relevances, intervals):
    X, y = make_blobs(3000, 6, intervals=intervals)
    dataset, rng, schedule = make_dataset(X, y), np.random.default_rng(0), FixedSchedule(2000)
    initial = Prototypes.from_vectors(dataset.X[:100], y[:100], 6 * learns_relevances)
    rule = OnlineConfig(rules.OLVQ1, 0.3, 0, None).make_rule(60_000, 0.03)
    train_both_ways(initial, rule, dataset, rng.integers(3000, size=60_000), schedule)
    assert not hasattr(schedule, "was_paused")
    assert schedule.evaluations_per_step < 3


@pytest.mark.slow
@pytest.mark.parametrize("estimator_class", [OLVQ1, LVQ3, DSM, IOLVQ, VectorQuantizer])
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_long_run_equals_the_sweep_on_any_thread_count(estimator_class, method, monkeypatch):
    X, y = make_blobs(30_000, 24)
    init = X[:300] if estimator_class is VectorQuantizer else (X[:300], y[:300])
    windows, record_window = [], snapshot_schedule.SnapshotSchedule.record_window
    monkeypatch.setattr(
        snapshot_schedule.SnapshotSchedule,
        "record_window",
        lambda *arguments: (windows.append(arguments), record_window(*arguments)),
    )

    def train(n_jobs):
        step_count = 30_000 if estimator_class is IOLVQ else 250_000
        model = estimator_class(init=init, n_steps=step_count, random_state=0, n_jobs=n_jobs)
        return getattr(model, method)(X, y).prototypes_

    results = [train(1), train(2)]
    assert windows
    monkeypatch.setattr(snapshot_schedule, "_MIN_RUN_COST", math.inf)
    assert_array_equal(results, [train(1)] * 2)
