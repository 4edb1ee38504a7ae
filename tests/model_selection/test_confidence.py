"""On test rows, confidence matches accuracy, and outliers get low typicality."""

import numpy as np
import pytest
from sklearn.datasets import load_wine
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.neighbors import LocalOutlierFactor

from fastlvq import DSM, IOLVQ, LVQ1, LVQ2, LVQ3, OLVQ1, BatchLVQ1, KMeansClassifier
from tests.catalogue import NEAREST_PROTOTYPE, ONLINE, create_seeded
from tests.data import as_column, load_dataset, make_blobs

REPRESENTATIVE_CLASSIFIERS = [IOLVQ, LVQ1, OLVQ1, LVQ2, LVQ3, DSM, BatchLVQ1, KMeansClassifier]


def make_noise_data(n_rows, n_features, seed):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n_rows, n_features)), rng.permutation(n_rows) % 2


def predict_confidence(model, X):
    return model.predict_proba(X).max(axis=1)


def load_split(name, n_rows, seed):
    X, y = load_dataset(name)
    order = np.random.default_rng(seed).permutation(len(y))
    train, test = order[:n_rows], order[n_rows : n_rows + 1000]
    return X[train], X[test], y[train], y[test]


@pytest.mark.slow
@pytest.mark.parametrize("estimator_class", NEAREST_PROTOTYPE)
@pytest.mark.parametrize("shape", [(12, 2), (90, 30), (50, 500), (1000, 5)], ids=str)
def test_confidence_is_low_on_random_labels(estimator_class, shape):
    X_test, _ = make_noise_data(200, shape[1], 100)
    models = [
        estimator_class(random_state=seed).fit(*make_noise_data(*shape, seed)) for seed in range(5)
    ]
    assert np.mean([predict_confidence(model, X_test) for model in models]) < 0.6


@pytest.mark.parametrize("estimator_class", [LVQ1, KMeansClassifier])
@pytest.mark.parametrize("n_rows", [2500, 20_000])
def test_large_codebook_is_not_overconfident_on_many_random_labels(estimator_class, n_rows):
    model = create_seeded(estimator_class, n_prototypes=n_rows // 80).fit(
        *make_noise_data(n_rows, 5, 0)
    )
    assert predict_confidence(model, make_noise_data(1000, 5, 1)[0]).mean() < 0.53


@pytest.mark.parametrize("estimator_class", ONLINE)
def test_partial_fit_confidence_is_low_on_random_labels(estimator_class):
    model = create_seeded(estimator_class)
    for seed in range(3):
        assert (
            predict_confidence(
                model.partial_fit(*make_noise_data(90, 30, seed)), make_noise_data(200, 30, 9)[0]
            ).mean()
            < 0.7
        )
    assert predict_confidence(model, make_noise_data(200, 30, 9)[0]).mean() < 0.6


@pytest.mark.slow
@pytest.mark.parametrize("estimator_class", REPRESENTATIVE_CLASSIFIERS)
@pytest.mark.parametrize(("n_rows", "tolerance"), [(30, 0.1), (100, 0.06), (1000, 0.03)])
def test_confidence_and_typicality_are_calibrated_on_test_rows(estimator_class, n_rows, tolerance):
    overconfidences, atypical_fractions = [], []
    for name in ("climates", "covtype_intervals", "satimage", "phoneme", "banana", "letter"):
        for seed in range(2 if n_rows == 1000 else 4):
            X, X_test, y, y_test = load_split(name, n_rows, seed)
            model = estimator_class(random_state=seed).fit(X, y)
            overconfidences.append(
                predict_confidence(model, X_test).mean() - model.score(X_test, y_test)
            )
            atypical_fractions.append(np.mean(model.typicality(X_test) < 0.05))
    assert abs(np.mean(overconfidences)) < tolerance
    assert 0.02 < np.mean(atypical_fractions) < 0.09


@pytest.mark.slow
@pytest.mark.parametrize("estimator_class", REPRESENTATIVE_CLASSIFIERS)
def test_overconfidence_of_the_top_quintile_on_covtype_is_bounded(estimator_class):
    overconfidences = []
    for seed in range(24):  # one run is off by up to 10 points either way
        X, X_test, y, y_test = load_split("covtype_intervals", 1500, seed)
        model = estimator_class(random_state=seed).fit(X, y)
        confidences = predict_confidence(model, X_test)
        top_rows = np.argsort(confidences)[-len(confidences) // 5 :]
        overconfidences.append(
            confidences[top_rows].mean() - model.score(X_test[top_rows], y_test[top_rows])
        )
    assert abs(np.mean(overconfidences)) < 0.06


@pytest.mark.parametrize("has_given_init", [False, True])
def test_typicality_is_calibrated_after_long_run_moves_prototypes_outwards(has_given_init):
    atypical_fractions = []
    for seed in range(6):
        X, X_test, y, _ = train_test_split(*load_wine(return_X_y=True), random_state=seed)
        init = create_seeded(KMeansClassifier, n_clusters=2).fit(X, y) if has_given_init else "auto"
        model = LVQ3(init=init, n_steps=5000, scaling="standard", random_state=seed).fit(X, y)
        atypical_fractions.append(np.mean(model.typicality(X_test) < 0.05))
    assert np.mean(atypical_fractions) < 0.09


def test_more_given_prototypes_than_rows_are_calibrated():
    X, y = make_blobs(7000, deviation=0.3)
    model = create_seeded(LVQ1, init=(X[3000:6500], y[3000:6500]), n_steps=100).fit(
        X[:3000], y[:3000]
    )
    assert predict_confidence(model, X[6500:]).mean() > 0.9
    assert 0.02 < np.mean(model.typicality(X[6500:]) < 0.05) < 0.09


@pytest.mark.parametrize("estimator_class", NEAREST_PROTOTYPE)
@pytest.mark.parametrize("scaling", [None, "standard", "rank"])
def test_model_abstains_at_100_standard_deviations(estimator_class, scaling):
    X, y = make_blobs(300, deviation=0.5)
    directions, _ = make_noise_data(300, 3, 1)
    outliers = 100 * X.std(axis=0) * directions / np.linalg.norm(directions, axis=1, keepdims=True)
    model = create_seeded(estimator_class, scaling=scaling).fit(X, y)
    assert model.predict_or_abstain(X, 0.9).count() > 150
    assert model.predict_or_abstain(outliers, 0.9).count() == 0
    assert model.typicality(outliers).max() < 0.001
    assert (
        model.classes_[model.predict_proba(outliers).argmax(axis=1)] == model.predict(outliers)
    ).all()


@pytest.mark.parametrize("estimator_class", NEAREST_PROTOTYPE)
def test_model_abstains_far_beyond_either_class(estimator_class):
    X, y = make_noise_data(200, 1, 0)
    model = create_seeded(estimator_class).fit(X + 5 * y[:, None], y)
    assert model.predict_or_abstain(as_column([-1000, 0, 5, 1000])).tolist() == [None, 0, 1, None]


@pytest.mark.parametrize("scaling", ["auto", "standard", "minmax", "rank"])
@pytest.mark.parametrize("sign", [-1, 1])
def test_one_training_outlier_does_not_make_distant_rows_typical(scaling, sign):
    X, y = make_noise_data(400, 2, 0)
    X[:, 1] += 4 * y
    X[0, 0] = sign * 1e12
    model = create_seeded(OLVQ1, scaling=scaling).fit(X, y)
    assert model.score(X, y) > 0.93
    assert model.typicality([[sign * 50, 0], [sign * 50, 4]]).max() < 0.02


@pytest.mark.slow
@pytest.mark.parametrize("estimator_class", [IOLVQ, OLVQ1, KMeansClassifier])
def test_novel_class_detection_matches_local_outlier_factor(estimator_class):
    aucs, reference_aucs = [], []
    for name in ("letter", "optdigits", "satimage"):
        X, X_test, y, y_test = load_split(name, 3000, 0)
        for novel_class in np.unique(y)[:3]:
            rows, labels, is_new = X[y != novel_class], y[y != novel_class], y_test == novel_class
            model = create_seeded(estimator_class).fit(rows, labels)
            reference = LocalOutlierFactor(novelty=True).fit(rows)
            aucs.append(roc_auc_score(is_new, -model.typicality(X_test)))
            reference_aucs.append(roc_auc_score(is_new, -reference.score_samples(X_test)))
    assert np.mean(aucs) >= np.mean(reference_aucs)
