import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.cluster import KMeans

from fastlvq import FuzzyCMeans, FuzzyCMeansClassifier, KMeansClassifier, VectorQuantizer
from tests.data import as_column, make_blobs
from tests.oracles.lvq import add_bounds_axis, fit_fuzzy_cmeans


@pytest.mark.parametrize("weighted", [False, True])
def test_centres_equal_those_of_scikit_learn(weighted, intervals):
    X, y = make_blobs(30_000, 6, intervals=intervals)
    weights = np.random.default_rng(0).uniform(0.1, 1, len(y)) if weighted else np.ones(len(y))
    model = KMeansClassifier(init=(X[:30], y[:30]), max_iter=7, tol=0).fit(X, y, weights)
    X_flat = X.reshape(len(X), -1)
    for label in range(3):
        initial_centres = X_flat[:30][y[:30] == label]
        reference = KMeans(len(initial_centres), init=initial_centres, max_iter=7, tol=0).fit(
            X_flat[y == label], None, weights[y == label]
        )
        actual = model.cluster_centers_[model.prototype_labels_ == label]
        assert_allclose(
            actual.reshape(initial_centres.shape), reference.cluster_centers_, atol=1e-9
        )


@pytest.mark.parametrize("seed", range(3))
def test_centres_equal_scikit_learn_when_row_ranges_span_imbalanced_classes(seed):
    rng = np.random.default_rng(seed)
    sizes = rng.permutation([160_000, 3, 9_000, 16, 100_000])
    counts, y = np.minimum(sizes, 30), np.repeat(np.arange(5), sizes)
    X = rng.normal(size=(len(y), 12))
    seeds = np.concatenate([np.flatnonzero(y == k)[:count] for k, count in enumerate(counts)])
    model = KMeansClassifier(init=(X[seeds], y[seeds]), max_iter=2, tol=0).fit(X, y)
    for label, count in enumerate(counts):
        rows = X[y == label]
        reference = KMeans(count, init=rows[:count], max_iter=2, tol=0).fit(rows)
        actual = model.cluster_centers_[model.prototype_labels_ == label]
        assert_allclose(actual, reference.cluster_centers_, atol=1e-9)


def test_n_clusters_counts_per_class():
    X, y = make_blobs()
    y[:2] = 3
    assert_array_equal(np.bincount(KMeansClassifier(4).fit(X, y).prototype_labels_), [4, 4, 4, 2])


@pytest.mark.parametrize("fuzzifier", [1.3, 2, 3.5])
@pytest.mark.parametrize("adaptive", [False, True])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 2e-4), (np.float64, 1e-10)])
def test_fuzzy_c_means_matches_reference(fuzzifier, adaptive, dtype, tolerance, intervals):
    X, _ = make_blobs(301, intervals=intervals, dtype=dtype)
    initial_centres = X[:5] + dtype(0.1)
    model = FuzzyCMeans(
        init=initial_centres, fuzzifier=fuzzifier, adaptive=adaptive, max_iter=6, tol=0
    ).fit(X)
    centres, relevances, memberships = fit_fuzzy_cmeans(X, initial_centres, fuzzifier, adaptive, 6)
    assert_allclose(add_bounds_axis(model.cluster_centers_), centres, atol=tolerance)
    assert_allclose(model.relevances_, relevances, atol=tolerance)
    assert_allclose(model.memberships_, memberships, atol=tolerance)
    assert_array_equal(model.labels_, memberships.argmax(axis=1))


@pytest.mark.parametrize("adaptive", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_fuzzy_objective_never_increases(adaptive, seed, intervals):
    X, _ = make_blobs(200, 4, intervals=intervals, seed=seed)
    X[:, 0] = 1  # a constant feature
    model = FuzzyCMeans(5, fuzzifier=1.6, adaptive=adaptive, tol=0, max_iter=40, random_state=seed)
    objectives = model.fit(X).objectives_
    assert (np.diff(objectives) <= 1e-12 * objectives[0]).all()


def test_fuzzy_classifier_matches_reference_in_each_class(intervals):
    X, y = make_blobs(200, intervals=intervals)
    y[:9] = np.arange(9) % 3
    initial_centres = X[:9] + 0.1
    model = FuzzyCMeansClassifier(
        init=(initial_centres, y[:9]), adaptive=True, max_iter=4, tol=0
    ).fit(X, y)
    for label in range(3):
        centres, relevances, _ = fit_fuzzy_cmeans(
            X[y == label], initial_centres[y[:9] == label], 2, True, 4
        )
        assert_allclose(
            add_bounds_axis(model.prototypes_)[model.prototype_labels_ == label], centres
        )
        assert_allclose(model.relevances_[model.prototype_labels_ == label], relevances)


def test_integer_weights_equal_repeated_rows():
    X, _ = make_blobs(60)
    repeats = np.arange(60) % 4
    model = FuzzyCMeans(init=X[:3] + 0.1, adaptive=True, max_iter=5, tol=0)
    weighted = model.fit(X, sample_weight=repeats).cluster_centers_
    assert_allclose(weighted, model.fit(np.repeat(X, repeats, axis=0)).cluster_centers_)


@pytest.mark.parametrize("fuzzifier", [1.001, 2, 50])
def test_row_equal_to_centre_has_membership_1(fuzzifier):
    model = FuzzyCMeans(3, fuzzifier=fuzzifier, random_state=0).fit(make_blobs()[0])
    assert_array_equal(model.predict_proba(model.cluster_centers_), np.eye(3))


@pytest.mark.parametrize("estimator_class", [FuzzyCMeans, VectorQuantizer])
def test_more_clusters_than_rows_raises(estimator_class):
    with pytest.raises(ValueError, match=r"n_clusters=14 is more than .* rows \(n_samples=4\)"):
        estimator_class(14).fit(as_column([1, 2, 3, 4]))


@pytest.mark.parametrize("estimator_class", [FuzzyCMeans, VectorQuantizer])
@pytest.mark.parametrize("seed", range(5))
def test_each_separated_cluster_gets_one_centre(estimator_class, seed):
    rng = np.random.default_rng(seed)
    means = rng.uniform(-10, 10, (25, 8))
    X = np.repeat(means, 40, axis=0) + rng.normal(0, 0.4, (1000, 8))
    assert len(set(estimator_class(25, random_state=seed).fit(X).predict(means))) == 25
