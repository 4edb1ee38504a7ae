"""Inputs on which gradient descent tends to fail."""

import tracemalloc

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.decomposition import PCA
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import normalize

from fastlvq import GLVQ, SoftLVQ
from fastlvq.gradient.positions import find_row_span
from tests.data import load_dataset

GLVQ_METRICS = ["euclidean", "relevance", "local", "matrix", "local_matrix"]


@pytest.mark.parametrize(
    ("estimator_class", "metric"),
    [*((GLVQ, name) for name in GLVQ_METRICS), (SoftLVQ, "combined"), (SoftLVQ, "matrix")],
)
def test_prototypes_are_in_data_range_and_attributes_are_finite(estimator_class, metric):
    X, y = load_breast_cancer(return_X_y=True)
    model = estimator_class(metric, random_state=0).fit(X, y)
    tolerance = 1e-4 * np.ptp(X, axis=0)
    assert (model.prototypes_ >= X.min(axis=0) - tolerance).all()
    assert (model.prototypes_ <= X.max(axis=0) + tolerance).all()
    for name in "prototypes_", "relevances_", "gamma_", "beta_":
        assert np.isfinite(getattr(model, name)).all(), name
    if estimator_class is GLVQ:
        assert len(np.unique(model.apply(X))) == len(model.prototypes_)


def test_components_lie_in_row_span_of_high_dimensional_data():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(30, 200)), np.arange(30) % 2
    X[y == 1, :10] += 1
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    components = GLVQ("matrix", random_state=0).fit(X, y).components_
    residuals = components - components @ np.linalg.pinv(X, 1e-8) @ X
    assert np.square(residuals).sum() < 1e-6 * np.square(components).sum()


@pytest.mark.parametrize("metric", GLVQ_METRICS)
def test_glvq_recalls_class_with_prior_of_one_in_a_thousand(metric):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(60_000, 5)), np.arange(60_000) % 1000 == 0
    X[y, 0] += 7
    predictions = GLVQ(metric, random_state=0).fit(X[:20_000], y[:20_000]).predict(X[20_000:])
    assert predictions[y[20_000:]].sum() >= 38
    assert predictions[~y[20_000:]].sum() <= 40


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_error_matches_majority_baseline_on_weak_signal(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(21_000, 20))
    y = rng.random(len(X)) < 1 / (1 + np.exp(3 - 0.3 * X[:, :3].sum(axis=1)))
    model = SoftLVQ(random_state=seed).fit(X[:1000], y[:1000])
    assert 1 - model.score(X[1000:], y[1000:]) <= y[1000:].mean() + 0.002


def test_memory_is_at_most_linear_in_features():
    X, y = np.random.default_rng(0).normal(size=(50, 20_000)), np.arange(50) % 2
    SoftLVQ(random_state=0).fit(X[:, :100], y)  # compiles
    peaks = []
    for n_columns in 2000, 20_000:
        tracemalloc.start()
        model = SoftLVQ(n_prototypes=6, n_steps=128, random_state=0)
        model.fit(X[:, :n_columns], y, X_val=X[:, :n_columns], y_val=y)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] <= 10 * peaks[0]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["optdigits", "letter", "components"])
def test_softlvq_is_robust_to_label_noise(name):
    if name == "components":
        X, y = load_digits(return_X_y=True)
        X = normalize(PCA(32, random_state=0).fit_transform(X))
    else:
        X, y = load_dataset(name)
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.2, random_state=0)
    rng = np.random.default_rng(0)
    classes, class_indices = np.unique(y, return_inverse=True)
    wrong_labels = classes[(class_indices + rng.integers(1, len(classes), len(y))) % len(classes)]
    y_noisy = np.where(rng.random(len(y)) < 0.15, wrong_labels, y)
    clean_error, noisy_error, knn_error = (
        1 - model.fit(X, labels).score(X_test, y_test)
        for model, labels in [
            (SoftLVQ(random_state=0), y),
            (SoftLVQ(random_state=0), y_noisy),
            (KNeighborsClassifier(10), y_noisy),
        ]
    )
    print(f"{name}: clean {clean_error:.2%}, noisy {noisy_error:.2%}, 10-NN {knn_error:.2%}")
    assert noisy_error <= clean_error + 0.03
    assert noisy_error <= knn_error + 1 / np.sqrt(len(y_test)) / 10  # a standard error at 1%


@pytest.mark.parametrize("rank", [3, 200, 299])
def test_row_span_equals_that_of_the_full_svd(rank):
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(300, rank)) @ rng.normal(size=(rank, 500))).astype("f4")
    axes, expected = find_row_span(X), np.linalg.svd(X - X.mean(axis=0))[2][:rank]
    assert len(axes) == rank
    np.testing.assert_allclose(axes.T @ axes, expected.T @ expected, atol=2e-3)
