"""Calibration, groups, zero-weight classes, and memory use."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import BaggingClassifier

from fastlvq import CART
from tests.data import make_blobs


@pytest.mark.parametrize(
    ("n_rows", "tolerance"), [(30, 0.1), (100, 0.06), (1000, 0.03), (9000, 0.03)]
)
@pytest.mark.parametrize("spread", [1.5, 100])
def test_confidence_matches_accuracy(n_rows, tolerance, spread):
    biases = []
    for seed in range(12):
        X, y = make_blobs(n_rows + 2000, 8, deviation=spread, seed=seed)
        unpruned = CART(selection=None).fit(X[:n_rows], y[:n_rows])
        selected = (
            CART(cv=5, random_state=seed).fit(X[:n_rows], y[:n_rows]) if n_rows < 5000 else unpruned
        )
        for model in (
            selected,
            selected.pruned(n_leaves=20),
            unpruned,
            unpruned.pruned(n_leaves=6),
        ):
            probabilities, predictions = model.predict_proba(X[n_rows:]), model.predict(X[n_rows:])
            assert_array_equal(probabilities.argmax(axis=1), predictions)
            assert_allclose(probabilities.sum(axis=1), 1)
            biases.append(probabilities.max(axis=1).mean() - np.mean(predictions == y[n_rows:]))
    assert np.abs(np.reshape(biases, (-1, 4)).mean(axis=0)).max() < tolerance


@pytest.mark.parametrize(
    "parameters", [{"costs": [[0, 1], [9, 0]]}, {"selection": None, "max_depth": 1}]
)
def test_probabilities_are_calibrated_for_a_class_that_is_never_the_majority(parameters):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5000, 3))
    y = rng.random(5000) < np.where(X[:, 0] > 1, 0.3, 0.01)
    model = CART(random_state=0, **parameters).fit(X, y)
    inside, outside = model.predict_proba([[2, 0, 0], [0, 0, 0]])[:, 1]
    assert inside == pytest.approx(0.3, abs=0.06)
    assert outside == pytest.approx(0.01, abs=0.015)


def test_duplicates_and_groups_do_not_leak_across_folds():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(200, 5)).repeat(5, axis=0), rng.integers(2, size=200).repeat(5)
    perturbed, model = X + 1e-6 * rng.normal(size=X.shape), CART(random_state=0)
    assert model.fit(perturbed, y).pruning_path_["estimated_error"].min() < 0.1
    assert model.fit(X, y).pruning_path_["estimated_error"].min() > 0.35
    model.fit(perturbed, y, groups=np.arange(1000) // 5)
    assert model.pruning_path_["estimated_error"].min() > 0.35


def test_identical_rows_give_class_frequencies():
    model = CART().fit(np.ones((9, 2)), list("aabbbbbbb"))
    assert_allclose(model.predict_proba([[1, 1]]), [[2 / 9, 7 / 9]])


@pytest.mark.slow
def test_error_on_a_weak_signal_matches_the_majority_baseline():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(21_000, 10)), rng.random(21_000) < 0.05
    X[y, 0] += 0.5
    model = CART(random_state=0).fit(X[:1000], y[:1000])
    assert 1 - model.score(X[1000:], y[1000:]) < y[1000:].mean() + 0.003


def test_zero_weight_class_remains_in_classes():
    X, y = make_blobs()
    model = CART().fit(X, y, y != 0)
    assert model.classes_.tolist() == [0, 1, 2]
    assert not model.predict_proba(X)[:, 0].any()
    assert_allclose(CART().fit(X, y, y == 1).predict_proba(X[:1]), [[0, 1, 0]])
    bagging = BaggingClassifier(CART(), 20, random_state=0).fit(X, np.arange(len(X)) == 0)
    assert any(0 not in rows for rows in bagging.estimators_samples_)
    assert bagging.predict_proba(X).shape == (len(X), 2)


def test_memory_scales_with_rows_and_not_with_classes():
    rng = np.random.default_rng(0)
    y = np.arange(9000) // 3
    X = rng.normal(size=(3000, 4))[y] + 0.01 * rng.normal(size=(9000, 4))
    CART().fit(X[:30], y[:30]).predict_proba(X[:1])  # so that the compiler is not measured
    tracemalloc.start()
    try:
        model = CART(cv=2, n_jobs=1).fit(X, y)
        model.predict_proba(X[:10]), model.to_text()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < model.n_leaves_ * 3000 * 8 / 4
