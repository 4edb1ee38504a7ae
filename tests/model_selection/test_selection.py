"""The splitter, the calibrator and the selection step."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn.datasets import load_wine
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import StratifiedKFold, cross_val_score

from fastlvq import IOLVQ, OLVQ1, KMeansClassifier, SoftLVQ
from fastlvq.model_selection.selection import select_simplest
from fastlvq.model_selection.splits import make_validation_folds
from fastlvq.models.calibration import Calibration, Scores
from fastlvq.models.calibration_fit import ValidationScores, fit_calibration
from fastlvq.preprocessing.dataset import Dataset
from fastlvq.preprocessing.targets import ClassTarget
from tests.data import load_dataset, make_blobs


def make_dataset(y, groups=None):
    X = np.random.default_rng(0).normal(size=(len(y), 2))
    return Dataset(X, 1, ClassTarget(y.astype(np.intp), np.arange(2)), groups=groups)


@pytest.mark.parametrize("fraction", [0.05, 0.2, 0.4, 0.45, 0.6, 0.9])
@pytest.mark.parametrize("n_rows", [200, 5000])
def test_each_fold_holds_out_the_requested_fraction_of_each_class(fraction, n_rows):
    dataset = make_dataset(np.arange(n_rows) % 4 == 0)
    folds = make_validation_folds(dataset, np.random.default_rng(0), fraction)
    assert folds
    for _, test in folds:
        assert_allclose(test.get_stratum_sizes(), fraction * dataset.get_stratum_sizes(), atol=1)


def test_small_group_is_never_the_only_validation_set():
    dataset = make_dataset(np.arange(5000) % 2, np.repeat(range(5), [1249, 1249, 1248, 1248, 6]))
    for seed in range(40):
        folds = make_validation_folds(dataset, np.random.default_rng(seed))
        assert sum(test.n_rows for _, test in folds) >= 600


@pytest.mark.parametrize(("period", "expected"), [(10, 60), (200, 60), (1000, 20)])
def test_folds_hold_enough_events(period, expected):
    dataset = make_dataset(np.arange(20_000) % period == 0)
    folds = make_validation_folds(dataset, np.random.default_rng(0))
    assert expected <= sum(test.y.sum() for _, test in folds) <= 2 * expected


@pytest.mark.parametrize("n_classes", [2, 5])
@pytest.mark.parametrize("scale", [1e-100, 1, 1e100])
def test_calibration_recovers_the_distribution_that_generated_the_labels(n_classes, scale):
    rng = np.random.default_rng(0)
    distances = rng.gamma(2, size=(30_000, n_classes))
    expected = softmax(np.linspace(0, -2, n_classes) - 4 * np.log(3 + distances), axis=1)
    expected = 0.95 * expected + 0.05 / n_classes
    y = (expected.cumsum(axis=1) < rng.random((30_000, 1))).sum(axis=1)
    validation = ValidationScores(scale * distances, y, np.ones(len(y)))
    fit = fit_calibration(validation, class_priors=np.bincount(y) / len(y))
    calibration = Calibration(distances[:0], y[:0], fit.constants, fit.class_offsets)
    scores = Scores(scale * distances, distances.argmin(axis=1), distances.min(axis=1))
    probabilities, predictions = calibration.estimate_probabilities(scores)
    assert np.abs(probabilities - expected).mean() < 0.006
    assert_array_equal(predictions, probabilities.argmax(axis=1))
    assert_allclose(fit.row_losses, -np.log(probabilities[np.arange(len(y)), y]), atol=1e-3)


@pytest.mark.parametrize(
    ("excess", "has_groups", "expected"), [(0.05, False, 0), (0.2, False, 1), (0.2, True, 0)]
)
def test_simplest_candidate_is_kept_within_one_standard_error(excess, has_groups, expected):
    # The standard error of the paired differences is 0.1 by row, and 0.5 by group.
    differences, groups = np.repeat([1.0, -1, 1, -1], 25), np.arange(100) // 25
    validation = ValidationScores(None, None, np.ones(100), groups if has_groups else None)
    losses = np.linspace(0, 50, 100)
    assert select_simplest([losses + differences + excess, losses], validation) == expected


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("n_prototypes", ["auto", 22])
def test_selected_model_and_step_count_describe_the_kept_prototypes(n_prototypes, seed):
    X, y = load_wine(return_X_y=True)
    model = IOLVQ(n_prototypes=n_prototypes, scaling="standard", random_state=seed).fit(X, y)
    means = np.array([X[y == label].mean(axis=0) for label in range(3)])
    are_means = len(model.prototypes_) == 3 and np.allclose(model.prototypes_, means)
    assert (model.selected_model_ == "class means") == are_means
    assert (model.selected_model_ == "trained") == (model.n_steps_ > 0)
    assert (model.selected_model_ == "initialization") == (model.relevances_ == 1).all()


@pytest.mark.parametrize("estimator_class", [OLVQ1, KMeansClassifier, SoftLVQ])
def test_explicit_size_is_trained_and_has_no_class_offsets(estimator_class):
    X, y = np.random.default_rng(0).normal(size=(1000, 3)), np.arange(1000) % 5 == 0
    model = estimator_class(n_prototypes=10, random_state=0).fit(X, y)
    assert (model.selected_model_, len(model.prototypes_)) == ("trained", 10)
    assert not model.class_offsets_.any()


def test_stabilize_does_not_disable_model_selection():
    X, y = np.random.default_rng(0).normal(size=(1000, 3)), np.arange(1000) % 5 == 0
    model = OLVQ1(stabilize=False, random_state=0).fit(X, y)
    assert model.selected_model_ == "class means"
    assert not model.predict(X).any()


def test_class_means_with_relevances_rank_rows_as_linear_discriminant_analysis_does():
    rng, y = np.random.default_rng(0), np.arange(4000) % 2
    X = rng.normal(size=(4000, 8)) + y[:, None] / 2
    X[:, 1:] += rng.normal(size=(4000, 1))  # correlated, so that the plain means overweight them
    model = IOLVQ(scaling=None, random_state=0).fit(X, y)
    assert model.selected_model_ == "class means"
    expected = LinearDiscriminantAnalysis().fit(X, y).decision_function(X)
    assert np.corrcoef(-np.diff(model.transform(X))[:, 0], expected)[0, 1] > 0.99


@pytest.mark.slow
def test_default_iolvq_on_climates_is_within_a_point_of_case_1():
    X, y = load_dataset("climates")
    folds = StratifiedKFold(10, shuffle=True, random_state=0)
    default, plain = (
        cross_val_score(IOLVQ(case, random_state=0), X, y, cv=folds).mean() for case in (4, 1)
    )
    assert default > plain - 0.01


@pytest.mark.parametrize("seed", range(3))
def test_softlvq_grows_only_as_far_as_the_classes_require(seed):
    X = np.random.default_rng(seed).uniform(0, 6, size=(5000, 2))
    half_plane, checkerboard = X[:, 0] > 3, X.astype(int).sum(axis=1) % 2
    small, large = (SoftLVQ(random_state=seed).fit(X, y) for y in (half_plane, checkerboard))
    assert len(small.prototypes_) <= 16 < len(large.prototypes_)
    assert large.score(X, checkerboard) > 0.9
    for model in small, large:
        assert len(np.unique(model.apply(X))) == len(model.prototypes_)


def test_softlvq_without_scaling_reports_none():
    assert SoftLVQ(scaling=None, random_state=0).fit(*make_blobs()).scaling_ is None
