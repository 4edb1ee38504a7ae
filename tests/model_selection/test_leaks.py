"""Duplicates and groups do not leak between training and validation rows."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn import config_context
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import GroupKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fastlvq
from fastlvq import IOLVQ, LVQ1, OLVQ1, BatchLVQ1, KMeansClassifier, as_intervals
from fastlvq.model_selection.splits import make_validation_folds
from fastlvq.preprocessing.dataset import Dataset
from fastlvq.preprocessing.targets import ClassTarget
from tests.catalogue import NEAREST_PROTOTYPE, create_seeded
from tests.data import get_data_path, make_blobs

REPRESENTATIVE_CLASSIFIERS = [IOLVQ, LVQ1, BatchLVQ1, KMeansClassifier]


def make_patient_visits(n_patients, seed):
    """Return ten similar visits of each patient, whose class is independent of the features."""
    rng = np.random.default_rng(seed)
    patient_ids = np.arange(n_patients).repeat(10)
    return (
        rng.normal(size=(n_patients, 8))[patient_ids] + rng.normal(0, 0.05, (len(patient_ids), 8)),
        patient_ids % 2,
        patient_ids,
    )


@pytest.mark.parametrize("n_rows", [40, 500, 4000])
def test_duplicates_and_groups_are_not_split_between_train_and_test(n_rows):
    rng = np.random.default_rng(0)
    X, y = make_blobs(n_rows)
    groups = np.arange(n_rows) // 2
    X[rng.integers(n_rows, size=n_rows // 10)] = X[rng.integers(n_rows, size=n_rows // 10)]
    folds = make_validation_folds(Dataset(X, 1, ClassTarget(y, np.arange(3)), groups=groups), rng)
    assert sum(test.n_rows for _, test in folds) >= min(0.9 * n_rows, 600)
    for train, test in folds:
        assert train.n_rows + test.n_rows == n_rows
        assert not set(train.groups) & set(test.groups)
        assert not set(map(tuple, train.X)) & set(map(tuple, test.X))


@pytest.mark.parametrize("estimator_class", NEAREST_PROTOTYPE)
def test_oversampled_duplicates_do_not_leak_into_validation(estimator_class):
    scores = []
    for seed in range(3):
        rng = np.random.default_rng(seed)
        X, y = rng.normal(size=(6000, 6)), np.arange(6000) % 10 == 0
        X[y, 0] += 1.5
        rows = np.append(np.arange(1000), rng.choice(np.flatnonzero(y[:1000]), 800))
        model = estimator_class(random_state=seed).fit(X[rows], y[rows])
        scores.append(balanced_accuracy_score(y[1000:], model.predict(X[1000:])))
    assert np.mean(scores) > 0.74  # the Bayes optimum is 0.773


@pytest.mark.parametrize("estimator_class", REPRESENTATIVE_CLASSIFIERS)
def test_groups_prevent_overconfidence_on_new_patients(estimator_class):
    (X, y, patient_ids), X_new = make_patient_visits(60, 0), make_patient_visits(60, 1)[0]
    ungrouped = create_seeded(estimator_class).fit(X, y)
    grouped = create_seeded(estimator_class).fit(X, y, groups=patient_ids)
    assert ungrouped.predict_proba(X).max(axis=1).mean() > 0.8
    assert grouped.predict_proba(X_new).max(axis=1).mean() < 0.6
    assert np.mean(grouped.typicality(X_new) < 0.05) < 0.15


@pytest.mark.parametrize("estimator_class", REPRESENTATIVE_CLASSIFIERS)
def test_groups_are_routed_through_a_pipeline_in_cross_validation(estimator_class):
    X, y, patient_ids = make_patient_visits(40, 0)
    with config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(
            StandardScaler(), create_seeded(estimator_class).set_fit_request(groups=True)
        )
        results = cross_validate(
            pipeline,
            X,
            y,
            cv=GroupKFold(3),
            params={"groups": patient_ids},
            return_estimator=True,
            return_indices=True,
        )
    for routed, rows in zip(results["estimator"], results["indices"]["train"], strict=True):
        direct = create_seeded(estimator_class).fit(
            routed[0].transform(X[rows]), y[rows], groups=patient_ids[rows]
        )
        assert_array_equal(routed.predict_proba(X), direct.predict_proba(routed[0].transform(X)))


@pytest.mark.parametrize("estimator_class", [LVQ1, fastlvq.KNNClassifier, fastlvq.CART])
def test_groups_that_leave_no_rows_to_hold_out_raise(estimator_class):
    X, y = make_blobs()
    with pytest.raises(ValueError, match="every row is in one group"):
        estimator_class().fit(X, y, groups=np.zeros(len(y)))
    with pytest.raises(ValueError, match="all rows of each class are in one group"):
        estimator_class().fit(X, y, groups=y)


@pytest.mark.parametrize("estimator_class", [IOLVQ, OLVQ1])
def test_confidence_on_new_stations_matches_accuracy(estimator_class):
    frame = pd.read_csv(get_data_path("interval/china_temp.csv"))
    X, y = as_intervals(frame.filter(regex="_(lo|hi)$")), frame["label"].to_numpy()
    stations, overconfidences = frame["name"].str.rsplit("_", n=1).str[0].to_numpy(), []
    assert len(set(stations)) == 60
    for train, test in GroupKFold(10).split(X, y, stations):
        model = create_seeded(estimator_class).fit(X[train], y[train], groups=stations[train])
        confidences = model.predict_proba(X[test]).max(axis=1)
        overconfidences.append(confidences.mean() - model.score(X[test], y[test]))
    assert abs(np.mean(overconfidences)) < 0.1
