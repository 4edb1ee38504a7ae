import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold, cross_val_score, train_test_split

from fastlvq import GLVQ, SoftLVQ
from fastlvq.datasets import make_thesis_intervals
from tests.data import load_dataset, make_blobs, make_noisy_bits
from tests.oracles.neighbors import compute_distances

MODELS = [(SoftLVQ, name) for name in ("euclidean", "relevance", "local", "matrix", "combined")]
MODELS += [(GLVQ, name) for name in ("euclidean", "relevance", "local", "matrix", "local_matrix")]


@pytest.mark.parametrize(("estimator_class", "metric"), MODELS)
def test_every_metric_is_accurate_with_prototypes_in_data_range(estimator_class, metric, intervals):
    X, y = make_blobs(900, 4, intervals=intervals, deviation=0.6)
    X = 1000 + 50 * X
    model = estimator_class(metric, n_prototypes=12, n_components=3, random_state=0).fit(
        X[:600], y[:600]
    )
    assert model.score(X[600:], y[600:]) > 0.93
    assert model.prototypes_.shape == (12, *X.shape[1:])
    assert model.relevances_.shape == (12, 4)
    # Input validation also checks that lower <= upper.
    assert model.score(model.prototypes_, model.prototype_labels_) > 0.8
    assert np.abs(model.prototypes_ - 1000).max() < 3 * np.abs(X - 1000).max()
    assert_array_equal(model.apply(X), model.transform(X).argmin(axis=1))
    assert hasattr(model, "components_") == (metric in ("matrix", "combined", "local_matrix"))


def test_prediction_is_class_of_maximum_likelihood():
    X, y = make_blobs(1500, deviation=2.5)
    model = SoftLVQ(n_prototypes=30, random_state=0).fit(X, y)
    likelihoods = np.exp2(-model.transform(X).astype(float)) @ np.eye(3)[model.prototype_labels_]
    assert_array_equal(model.predict(X), likelihoods.argmax(axis=1))
    assert (model.predict(X) != model.prototype_labels_[model.apply(X)]).any()


@pytest.mark.parametrize("metric", ["euclidean", "relevance", "local"])
def test_glvq_without_a_matrix_uses_the_canonical_distance(metric, intervals):
    X, y = make_blobs(intervals=intervals)
    model = GLVQ(metric, n_prototypes=6, random_state=0).fit(X, y)
    assert_array_equal(
        model.transform(X), compute_distances(X, model.prototypes_, model.relevances_)
    )
    assert (np.ptp(model.relevances_, axis=0) > 0).any() == (metric == "local")
    assert (model.relevances_ == 1).all() == (metric == "euclidean")


@pytest.mark.parametrize("metric", ["matrix", "local_matrix"])
def test_glvq_matrices_are_reported_in_input_units(metric):
    X, y = make_blobs(300)
    X = X * [1, 100, 0.01] + 7
    model = GLVQ(metric, n_prototypes=6, n_components=2, random_state=0).fit(X, y)
    maps = np.broadcast_to(model.components_, (6, 2, 3))
    projections = np.einsum("mrj,nmj->nmr", maps, X[:, None] - model.prototypes_)
    assert_allclose(model.transform(X), (projections**2).sum(axis=2), rtol=1e-3, atol=1e-4)
    assert_allclose(model.relevances_, (maps**2).sum(axis=1), rtol=1e-4)


def test_softlvq_is_invariant_to_feature_scale(intervals):
    X, y = make_blobs(300, intervals=intervals)
    scales = np.array([2.0**-300, 1, 2.0**300])
    scaled = X * (scales[:, None] if intervals else scales)
    unscaled, rescaled = (SoftLVQ(n_prototypes=9, random_state=0).fit(Z, y) for Z in (X, scaled))
    assert_array_equal(rescaled.predict_proba(scaled), unscaled.predict_proba(X))
    assert_allclose(
        rescaled.prototypes_.reshape(9, 3, -1) / scales[:, None],
        unscaled.prototypes_.reshape(9, 3, -1),
    )
    assert_allclose(rescaled.relevances_ * scales**2, unscaled.relevances_)


def test_relevance_is_low_for_irrelevant_features_and_zero_for_constant_ones():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 12))
    X[:, 11], y = 5, X[:, 0] * X[:, 1] > 0
    model = SoftLVQ(random_state=0).fit(X, y)
    relevances = np.median(model.relevances_, axis=0)
    assert relevances[:2].min() > 5 * relevances[2:].max()
    assert relevances[11] == 0
    assert_array_equal(model.predict(X + 1e30 * np.eye(12)[11]), model.predict(X))


def test_learnt_transform_is_increasing_and_steepest_at_class_threshold(intervals):
    rng = np.random.default_rng(0)
    X = rng.random((3000, 3))
    y = (X[:, 0] > 0.7) ^ (X[:, 1] > 0.4)
    grid = np.tile(np.linspace(0.02, 0.98, 49)[:, None], 3)
    if intervals:
        X, grid = (np.stack([Z, Z + 0.001], axis=2) for Z in (X, grid))
    learnt, fixed = (
        SoftLVQ(scaling=scaling, random_state=0).fit(X, y) for scaling in ("auto", "blend")
    )
    increments, fixed_increments = (
        np.diff(model._model.preprocessor.transform_rows(grid.reshape(49, -1), False)[:, 0])
        for model in (learnt, fixed)
    )
    assert (increments > 0).all()
    assert abs(grid.reshape(49, -1)[increments.argmax(), 0] - 0.7) < 0.08
    assert increments.max() > 3 * np.median(increments)
    assert fixed_increments.max() < 1.5 * np.median(fixed_increments)


def test_relevance_of_feature_with_missing_values_is_per_squared_unit():
    X, y = make_blobs(300)
    X[y == 0, 0] = np.where(np.arange((y == 0).sum()) % 2, np.nan, X[y == 0, 0])
    unscaled, scaled = (SoftLVQ(random_state=0).fit(X * [factor, 1, 1], y) for factor in (1, 1024))
    assert_allclose(scaled.relevances_ * [1024**2, 1, 1], unscaled.relevances_)


@pytest.mark.parametrize("estimator_class", [SoftLVQ, GLVQ])
@pytest.mark.parametrize(("n_rows", "n_steps"), [(300, None), (16_000, 1_000_000)])
def test_result_is_independent_of_thread_count(estimator_class, n_rows, n_steps):
    X, y = make_blobs(n_rows)
    serial, parallel = (
        estimator_class(n_prototypes=6, n_steps=n_steps, random_state=0, n_jobs=n_jobs).fit(X, y)
        for n_jobs in (1, 3)
    )
    assert_array_equal(serial.predict_proba(X), parallel.predict_proba(X))


def test_outliers_get_finite_probabilities():
    X, y = make_blobs()
    assert np.isfinite(SoftLVQ(random_state=0).fit(X, y).predict_proba(X * 1e140)).all()


def test_early_stopping_keeps_earlier_epoch_with_validation_set():
    X, y = np.random.default_rng(0).normal(size=(400, 20)), np.arange(400) % 2  # random labels
    stopped, completed = (
        SoftLVQ(n_prototypes=30, early_stopping=early_stopping, random_state=0).fit(
            X[:200], y[:200], X_val=X[200:], y_val=y[200:]
        )
        for early_stopping in (True, False)
    )
    assert stopped.n_steps_ < completed.n_steps_
    kept_error = stopped.validation_errors_[-1 - stopped.n_iter_no_change]
    assert 1 - stopped.score(X[200:], y[200:]) == pytest.approx(kept_error)


def test_noisy_labels_are_not_memorised():
    model = SoftLVQ(random_state=0).fit(*make_noisy_bits(1000, 8, 0))
    assert model.score(*make_noisy_bits(5000, 8, 1)) > 0.72


@pytest.mark.parametrize("singleton_label", [-1, 9])
def test_a_class_of_one_row_is_kept(singleton_label):
    X, y = make_blobs(200)
    y[0] = singleton_label
    assert singleton_label in SoftLVQ(random_state=0).fit(X, y).prototype_labels_


def test_n_components_above_feature_count_raises():
    with pytest.raises(ValueError, match="n_components must be an integer from 1 to the 3"):
        SoftLVQ(n_components=4).fit(*make_blobs())


@pytest.mark.slow
@pytest.mark.parametrize(("set_number", "bayes_error"), [(1, 0.086), (2, 0.067), (3, 0.007)])
def test_error_is_near_bayes_error_on_thesis_data(set_number, bayes_error):
    datasets = [
        make_thesis_intervals(set_number, widths="row", random_state=seed) for seed in range(48)
    ]
    X_test, y_test = map(np.concatenate, zip(*datasets[8:], strict=True))
    scores = [SoftLVQ(random_state=0).fit(X, y).score(X_test, y_test) for X, y in datasets[:8]]
    print(f"set {set_number}: {1 - np.mean(scores):.2%}")
    assert 1 - np.mean(scores) <= bayes_error + 0.015


@pytest.mark.slow
def test_softlvq_error_on_climates():
    folds = StratifiedKFold(10, shuffle=True, random_state=0)
    model = SoftLVQ(n_prototypes=135, random_state=0)
    error = 1 - cross_val_score(model, *load_dataset("climates"), cv=folds).mean()
    print(f"climates: {error:.2%}")
    assert error <= 0.135


def test_softlvq_error_and_log_loss_on_letter():
    X, X_test, y, y_test = train_test_split(*load_dataset("letter"), test_size=0.2, random_state=0)
    model = SoftLVQ(n_prototypes=260, random_state=0).fit(X, y)
    assert 1 - model.score(X_test, y_test) <= 0.025
    assert log_loss(y_test, model.predict_proba(X_test)) < 0.12
