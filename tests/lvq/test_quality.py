"""Accuracy and calibration of the default parameters, on real and on noisy data."""

import numpy as np
import pytest
from sklearn.metrics import log_loss
from sklearn.model_selection import RepeatedKFold, ShuffleSplit, train_test_split

from fastlvq import IOLVQ, LVQ3, OLVQ1, KMeansClassifier, SoftLVQ
from fastlvq.io import read_lvqpak
from tests.catalogue import NEAREST_PROTOTYPE, create_seeded
from tests.data import (
    INTERVAL_SETS,
    POINT_SETS,
    get_data_path,
    load_dataset,
    make_blobs,
    make_noisy_bits,
)
from tests.oracles.lvq import compute_nearest_centroid_error

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("name", INTERVAL_SETS + POINT_SETS)
def test_no_rule_is_much_worse_than_class_means(name):
    X, y = load_dataset(name)
    if len(y) < 500:
        splitter = RepeatedKFold(n_splits=5, n_repeats=10, random_state=0)
    else:
        splitter = ShuffleSplit(1, train_size=min(0.75 * len(y), 10_000) / len(y), random_state=0)
    splits = list(splitter.split(X))
    baseline = np.mean(
        [
            compute_nearest_centroid_error(X[train], y[train], X[test], y[test])
            for train, test in splits
        ]
    )
    for estimator_class in NEAREST_PROTOTYPE:
        errors = []
        for seed, (train, test) in enumerate(splits):
            model = estimator_class(random_state=seed).fit(X[train], y[train])
            assert set(model.prototype_labels_) == set(y[train])
            assert np.abs(model.prototypes_).max() < 100
            errors.append(1 - model.score(X[test], y[test]))
        assert np.mean(errors) <= baseline + 0.05, estimator_class


@pytest.mark.parametrize("estimator_class", NEAREST_PROTOTYPE)
@pytest.mark.parametrize("n_bits", [3, 6, 10])
def test_error_matches_nearest_centroid_on_noisy_duplicate_rows(estimator_class, n_bits):
    train, test = make_noisy_bits(1500, n_bits, 0), make_noisy_bits(5000, n_bits, 1)
    assert (
        1 - create_seeded(estimator_class).fit(*train).score(*test)
        < compute_nearest_centroid_error(*train, *test) + 0.03
    )


@pytest.mark.parametrize("estimator_class", [IOLVQ, OLVQ1, LVQ3])
def test_no_prototype_stays_on_duplicate_row_of_another_class(estimator_class):
    model = create_seeded(estimator_class, n_prototypes=40).fit(*make_noisy_bits(2000, 4, 0))
    assert model.score(*make_noisy_bits(5000, 4, 1)) > 0.73


def test_olvq1_error_on_lvqpak_example_is_at_most_11_percent():
    train, test = (
        read_lvqpak(get_data_path(f"formats/lvqpak_ex{number}.dat")) for number in (1, 2)
    )
    scores = [
        OLVQ1(n_prototypes=200, random_state=seed).fit(*train).score(*test) for seed in range(5)
    ]
    assert 1 - np.mean(scores) <= 0.11


@pytest.mark.parametrize("estimator_class", [IOLVQ, OLVQ1, KMeansClassifier, SoftLVQ])
@pytest.mark.parametrize("name", ["climates", "covtype_intervals", "satimage", "phoneme", "banana"])
def test_probabilities_are_calibrated(estimator_class, name):
    X, X_test, y, y_test = train_test_split(*load_dataset(name), test_size=0.4, random_state=0)
    model = create_seeded(estimator_class).fit(X, y)
    probabilities = model.predict_proba(X_test)
    priors = np.tile(np.unique(y, return_counts=True)[1] / len(y), (len(y_test), 1))
    assert log_loss(y_test, probabilities) < 0.8 * log_loss(y_test, priors)
    confidence, is_correct = probabilities.max(axis=1), model.predict(X_test) == y_test
    quintiles = np.array_split(np.argsort(confidence), 5)
    calibration_errors = [
        abs(confidence[rows].mean() - is_correct[rows].mean()) for rows in quintiles
    ]
    assert np.mean(calibration_errors) < 0.08 + 0.5 / np.sqrt(
        len(quintiles[0])
    )  # plus one standard error
    assert confidence.mean() < is_correct.mean() + 0.06


def test_partial_fit_is_calibrated_on_test_rows():
    X, y = make_blobs(12_000, deviation=2)
    model = OLVQ1(random_state=0)
    for rows in np.split(np.arange(6000), 30):
        model.partial_fit(X[rows], y[rows])
    confidence = model.predict_proba(X[6000:]).max(axis=1).mean()
    assert confidence == pytest.approx(model.score(X[6000:], y[6000:]), abs=0.05)
