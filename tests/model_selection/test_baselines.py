"""Recall of rare classes, errors relative to baselines, and separation of centres."""

import warnings

import numpy as np
import pytest
from scipy.spatial.distance import pdist
from sklearn.datasets import load_digits, load_iris
from sklearn.datasets import make_blobs as make_sklearn_blobs
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score

from fastlvq import IOLVQ, OLVQ1, FuzzyCMeans, FuzzyCMeansClassifier, KMeansClassifier
from tests.catalogue import CLUSTERERS, NEAREST_PROTOTYPE, create_seeded
from tests.data import make_blobs
from tests.oracles.lvq import compute_nearest_centroid_error
from tests.preprocessing.mixed import make_mixed_frame

# The active segments of each digit on a seven-segment display.
LED_SEGMENTS = "1110111 0010010 1011101 1011011 0111010 1101011 1101111 1010010 1111111 1111011"


def make_shifted_rows(y, n_features, shift, rng):
    X = rng.normal(size=(len(y), n_features))
    X[:, 0] += shift * y
    return X


@pytest.mark.slow
@pytest.mark.parametrize(
    "estimator_class", [cls for cls in NEAREST_PROTOTYPE if cls is not FuzzyCMeansClassifier]
)
def test_class_with_prior_of_one_in_a_thousand_has_high_recall(estimator_class):
    recalls = []
    for seed in range(3):
        rng, y = np.random.default_rng(seed), np.arange(20_000) % 1000 == 0
        model = estimator_class(random_state=seed).fit(make_shifted_rows(y, 5, 7, rng), y)
        recalls.append(model.predict(make_shifted_rows(np.ones(400), 5, 7, rng)).mean())
        assert model.predict(make_shifted_rows(np.zeros(5000), 5, 7, rng)).mean() < 0.002
    assert np.mean(recalls) >= 38 / 40


@pytest.mark.slow
@pytest.mark.parametrize("estimator_class", NEAREST_PROTOTYPE)
def test_error_matches_majority_baseline_on_weak_signal(estimator_class):
    errors = []
    for seed in range(3):
        y = np.arange(8000) % 20 == 0
        X = make_shifted_rows(y, 8, 0.5, np.random.default_rng(seed))
        errors.append(
            1 - estimator_class(random_state=seed).fit(X[:2000], y[:2000]).score(X[2000:], y[2000:])
        )
    assert np.mean(errors) < 0.05 + 0.005


@pytest.mark.parametrize("estimator_class", NEAREST_PROTOTYPE)
def test_error_matches_nearest_centroid_on_led_data(estimator_class):
    segments, excess_errors = np.array([list(digit) for digit in LED_SEGMENTS.split()]) == "1", []
    for seed in range(5):
        rng = np.random.default_rng(seed)
        y = rng.integers(10, size=3000)
        X = 1.0 * (segments[y] ^ (rng.random((len(y), 7)) < 0.1))
        train, test = (X[:375], y[:375]), (X[375:], y[375:])
        error = 1 - estimator_class(random_state=seed).fit(*train).score(*test)
        excess_errors.append(error - compute_nearest_centroid_error(*train, *test))
    assert np.mean(excess_errors) < 0.03


@pytest.mark.parametrize("n_prototypes", ["auto", 3, 30])
@pytest.mark.parametrize("seed", range(6))
def test_iolvq_is_accurate_on_mixed_frame_with_missing_values(n_prototypes, seed):
    model = IOLVQ(n_prototypes=n_prototypes, random_state=seed).fit(*make_mixed_frame(seed=seed))
    assert model.score(*make_mixed_frame(n_rows=600, seed=100)) > 0.94


def test_early_stopping_keeps_initial_prototypes_if_training_raises_error():
    X, y = make_blobs(600)
    initial_model = create_seeded(KMeansClassifier, n_clusters=2).fit(X, y)
    # At a learning rate of 1, each prototype equals the last row that it won.
    model = create_seeded(IOLVQ, init=initial_model, learning_rate=1, min_learning_rate=1).fit(X, y)
    np.testing.assert_allclose(model.prototypes_, initial_model.prototypes_)


def test_divergence_warns_once_at_call_site():
    X, y = make_blobs(500)[0], np.arange(500) % 10
    model = create_seeded(OLVQ1, n_prototypes=10, stabilize=False, n_steps=300_000)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model.fit(X, y)
    assert [(warning.category, warning.filename) for warning in caught] == [
        (ConvergenceWarning, __file__)
    ]


@pytest.mark.parametrize("name", ["digits", "blobs"])
def test_fuzzy_centres_do_not_merge_by_default(name):
    if name == "digits":
        X, y = load_digits(return_X_y=True)
    else:
        X, y = make_sklearn_blobs(2500, 8, centers=25, cluster_std=3, random_state=0)
    n_clusters = y.max() + 1
    model, merged_model = (
        create_seeded(FuzzyCMeans, n_clusters=n_clusters, fuzzifier=m).fit(X) for m in ("auto", 2)
    )
    assert pdist(model.cluster_centers_).min() > 10 * pdist(merged_model.cluster_centers_).min()
    assert 1 < model.fuzzifier_ < 2
    assert model.memberships_.max(axis=1).mean() > 0.5
    assert adjusted_rand_score(y, model.labels_) > 0.6


def test_automatic_fuzzifier_is_2_if_no_centres_merge():
    X, _ = load_iris(return_X_y=True)
    assert create_seeded(FuzzyCMeans, n_clusters=3).fit(X).fuzzifier_ == 2


def test_fuzzy_classifier_does_not_merge_centres_within_class():
    X, y = load_digits(return_X_y=True)
    model = create_seeded(FuzzyCMeansClassifier, n_clusters=5).fit(X, y % 2)
    assert pdist(model.prototypes_).min() > 5
    assert model.score(X, y % 2) > 0.9


@pytest.mark.parametrize("estimator_class", CLUSTERERS)
@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_duplicate_centres_warn(estimator_class, init):
    X = np.repeat([[0.0, 1], [2, 3]], 20, axis=0)
    with pytest.warns(ConvergenceWarning, match="Only 2 of the 4 centres are distinct"):
        create_seeded(estimator_class, n_clusters=4, init=init).fit(X)
