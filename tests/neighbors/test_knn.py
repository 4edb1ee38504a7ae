import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.neighbors import KNeighborsClassifier

import fastlvq
from fastlvq import KNNClassifier, SymbolicKNN
from fastlvq.neighbors.index import Index
from fastlvq.neighbors.leave_group_out import search_outside_group
from tests.data import ROOT, as_column, make_blobs, make_noisy_bits
from tests.oracles.neighbors import compute_distances, find_nearest
from tests.strategies import tie_prone_datasets


@given(tie_prone_datasets(), st.integers(1, 6))
def test_votes_match_brute_force(data, k):
    X, y = data
    model = KNNClassifier(k, scaling=None).fit(X, y)
    distances = compute_distances(X, X)
    nearest = np.sort(distances, axis=1)[:, :k]
    votes = np.rint(model.vote_shares(X) * k)
    # Every row nearer than the k-th votes, and the other votes come from the rows tied with it.
    is_class = y[:, None] == model.classes_
    assert (votes >= (distances < nearest[:, -1:]).astype(int) @ is_class).all()
    assert (votes <= (distances <= nearest[:, -1:]).astype(int) @ is_class).all()
    assert_array_equal(model.classes_[model.vote_shares(X).argmax(axis=1)], model.predict(X))
    assert_array_equal(model.predict_proba(X).argmax(axis=1), model.predict(X))


@given(tie_prone_datasets(), st.integers(1, 6), st.sampled_from([KNNClassifier, SymbolicKNN]))
def test_row_order_does_not_change_votes(data, k, estimator_class):
    (X, y), rng = data, np.random.default_rng(0)
    weights, order = rng.integers(1, 4, len(y)), rng.permutation(len(y))
    given_order, shuffled = (
        estimator_class(k).fit(X[rows], y[rows], weights[rows]) for rows in (slice(None), order)
    )
    assert_array_equal(shuffled.vote_shares(X), given_order.vote_shares(X))


@pytest.mark.parametrize("row_count", [12, 5000])
@pytest.mark.parametrize("seed", range(10))
def test_row_order_does_not_change_the_scaling(row_count, seed):
    rng = np.random.default_rng(seed)
    X, y = rng.integers(0, 3, (row_count, 5)) * rng.lognormal(size=5), np.arange(row_count) % 2
    given_order, shuffled = (
        KNNClassifier(2).fit(X[rows], y[rows]) for rows in (slice(None), rng.permutation(row_count))
    )
    assert shuffled.scaling_ == given_order.scaling_
    assert_array_equal(shuffled.kneighbors(X + 0.1)[0], given_order.kneighbors(X + 0.1)[0])


@pytest.mark.parametrize("n_bits", [3, 9])
def test_table_sorted_by_class_is_as_accurate_as_a_shuffled_one(n_bits):
    (X, y), test = make_noisy_bits(2000, n_bits, 0), make_noisy_bits(2000, n_bits, 1)
    order = np.argsort(y)
    reference = KNeighborsClassifier().fit(X, y)
    assert KNNClassifier().fit(X[order], y[order]).score(*test) > reference.score(*test) - 0.02


@pytest.mark.parametrize("weights", ["uniform", "distance"])
def test_results_match_scikit_learn_without_ties(weights):
    X, y = make_blobs(3000, 4)
    model, reference = (
        estimator_class(7, weights=weights).fit(X[:2000], y[:2000])
        for estimator_class in (KNNClassifier, KNeighborsClassifier)
    )
    assert_allclose(model.vote_shares(X), reference.predict_proba(X))
    for queries in (X, None):
        assert_allclose(model.kneighbors(queries, 3), reference.kneighbors(queries, 3))
        assert_array_equal(
            model.kneighbors(queries, return_distance=False), reference.kneighbors(queries)[1]
        )


def test_tied_vote_goes_to_the_nearest_neighbour():
    assert KNNClassifier(2).fit(as_column([0, 1]), [1, 0]).predict([[0.1]]) == 1


def test_large_offset_loses_no_precision():
    model = KNNClassifier(1).fit(1e9 + as_column([0, 1, 2, 3]), [0, 1, 2, 3])
    distance, rows = model.kneighbors([[1e9 + 2.9]])
    assert (rows, distance) == (3, pytest.approx(0.1, abs=1e-6))


def test_sample_weights_scale_votes_and_zero_weight_rows_are_excluded():
    X, y = as_column([0.05, 0, 1, 2]), list("caab")
    model = KNNClassifier(3).fit(X, y, [0, 1, 1, 5])
    assert model.predict([[0]]) == "b"
    assert_array_equal(model.kneighbors([[0]], return_distance=False), [[1, 2, 3]])


def test_fit_copies_the_input_array():
    X, y = make_blobs()
    model, queries = KNNClassifier().fit(X, y), X.copy()
    expected = model.predict(queries)
    X[:] = 0
    assert_array_equal(model.predict(queries), expected)


def test_too_many_neighbours_raise():
    X, y = make_blobs(12)
    with pytest.raises(ValueError, match="n_neighbors=13 is more than the rows"):
        KNNClassifier(13).fit(X, y)
    with pytest.raises(ValueError, match="n_neighbors=12 is more than the other rows"):
        KNNClassifier(12).fit(X, y).kneighbors()


def test_zero_weight_row_has_neighbours_but_is_never_a_neighbour():
    X, y = make_blobs(30)
    is_zero_weight = y == 1
    model = KNNClassifier(3, scaling=None).fit(X, y, ~is_zero_weight)
    matrix = np.where(is_zero_weight | np.eye(30, dtype=bool), np.inf, compute_distances(X, X))
    assert_allclose(model.kneighbors(), (np.sqrt(np.sort(matrix)[:, :3]), find_nearest(matrix, 3)))
    assert_array_equal(model.kneighbors(return_distance=False), find_nearest(matrix, 3))


def test_cosine_neighbours_and_distances_match_scikit_learn():
    X, y = make_blobs(500, 8)
    model, reference = (
        estimator_class(metric="cosine").fit(X[:400], y[:400])
        for estimator_class in (KNNClassifier, KNeighborsClassifier)
    )
    for queries in (X[400:], None):
        assert_allclose(model.kneighbors(queries), reference.kneighbors(queries))


def test_cosine_distance_weighted_votes_match_scikit_learn():
    X, y = make_blobs(500, 8, deviation=3)
    model, reference = (
        estimator_class(metric="cosine", weights="distance").fit(X[:400], y[:400])
        for estimator_class in (KNNClassifier, KNeighborsClassifier)
    )
    assert_allclose(model.vote_shares(X[400:]), reference.predict_proba(X[400:]))


def test_cosine_rejects_zero_rows_and_scaling():
    X, y = make_blobs()
    X[4] = 0
    with pytest.raises(ValueError, match="Row 4 of X has zero norm"):
        KNNClassifier(metric="cosine").fit(X, y, np.arange(len(y)) != 0)
    model = KNNClassifier(metric="cosine").fit(X, y, np.arange(len(y)) != 4)
    with pytest.raises(ValueError, match="Row 4 of X has zero norm"):
        model.predict(X)
    with pytest.raises(ValueError, match="incompatible with scaling='rank'"):
        KNNClassifier(metric="cosine", scaling="rank").fit(X, y)


@pytest.mark.parametrize("group_sizes", [[1] * 20, [3, 1, 9, 2, 32], [40, 2, 1, 33, 50], [5, 1]])
def test_leave_group_out_search_matches_brute_force(group_sizes):
    groups = np.random.default_rng(0).permutation(np.repeat(range(len(group_sizes)), group_sizes))
    X, all_rows = make_blobs(len(groups))[0].round(), np.arange(len(groups))
    matrix = np.where(groups[:, None] == groups, np.inf, compute_distances(X, X))
    batches = list(search_outside_group(Index(X), groups, all_rows, 4, 1))
    assert_array_equal(np.sort(np.concatenate([rows for rows, _, _ in batches])), all_rows)
    for rows, neighbor_distances, ids in batches:
        count = min(4, np.isfinite(matrix[rows]).sum(axis=1).min())
        assert_array_equal(ids, find_nearest(matrix[rows], count))
        assert_array_equal(neighbor_distances, np.sort(matrix[rows])[:, :count])


@pytest.mark.parametrize("estimator_class", [KNNClassifier, SymbolicKNN])
@pytest.mark.parametrize("leak", ["none", "duplicates", "small groups", "large groups"])
def test_confidence_is_low_on_noise_despite_leakage(estimator_class, leak):
    rng = np.random.default_rng(0)
    size = {"none": 1, "large groups": 40}.get(leak, 6)
    groups = np.arange(90).repeat(size)
    X, y = rng.normal(size=(90, 30))[groups], groups % 2
    if "groups" in leak:
        model = estimator_class().fit(X + 0.01 * rng.normal(size=X.shape), y, groups=groups)
    else:
        model = estimator_class().fit(X, y)
    unseen = rng.normal(size=(500, 30))
    assert model.predict_proba(unseen).max(axis=1).mean() < 0.6
    # The reference has only 90 independent rows. With a leak, every unseen row would be atypical.
    assert np.mean(model.typicality(unseen) < 0.05) < 0.2


def test_groups_keep_the_selection_of_k_unbiased():
    rng, groups = np.random.default_rng(0), np.arange(100).repeat(4)
    X = rng.normal(size=(100, 5))[groups] + 0.01 * rng.normal(size=(400, 5))
    assert SymbolicKNN().fit(X, groups % 2).cv_errors_.min() == 0
    assert SymbolicKNN().fit(X, groups % 2, groups=groups).cv_errors_.min() > 0.3
    with pytest.raises(ValueError, match="every row is in one group"):
        KNNClassifier().fit(X, groups % 2, groups=groups * 0)


@pytest.mark.parametrize("model", [KNNClassifier(1), KNNClassifier(), SymbolicKNN()], ids=repr)
def test_confidence_matches_accuracy_and_outliers_are_abstained_on(model):
    X, y = make_blobs(4000, deviation=1.5)
    model.fit(X[:1000], y[:1000])
    confidence = model.predict_proba(X[1000:]).max(axis=1).mean()
    assert confidence == pytest.approx(model.score(X[1000:], y[1000:]), abs=0.04)
    assert 0.02 < np.mean(model.typicality(X[1000:]) < 0.05) < 0.09
    outliers = X[:100] + 100
    assert model.predict_or_abstain(outliers, 0).mask.all()
    assert_array_equal(model.predict_proba(outliers).argmax(axis=1), model.predict(outliers))


def test_calibration_tracks_n_neighbors_across_save_and_load(tmp_path):
    X, y = make_blobs(300, deviation=2)
    model = KNNClassifier(1).fit(X, y)
    model.predict_proba(X)
    fastlvq.save(model.set_params(n_neighbors=9), tmp_path / "model")
    loaded = fastlvq.load(tmp_path / "model")
    assert loaded._model.stored_calibration.voting.k == 9
    for k in (9, 4):
        expected = KNNClassifier(k).fit(X, y).predict_proba(X)
        assert_array_equal(loaded.set_params(n_neighbors=k).predict_proba(X), expected)


def test_typicality_raises_for_a_version_1_file():
    model = fastlvq.load(ROOT / "tests/io/version_1/KNNClassifier.npz")
    X = np.ones((2, model.n_features_in_, model.n_bounds_)).squeeze()
    assert_array_equal(model.predict_proba(X), model.vote_shares(X))
    assert not model.predict_or_abstain(X, 0).mask.any()
    with pytest.raises(ValueError, match="version 1, which holds no typicality"):
        model.typicality(X)


def test_vote_fractions_are_exact_for_tiny_weights():
    model = SymbolicKNN(2).fit(as_column([0, 1, 9]), [0, 1, 1], [1e-200, 1e-200, 1])
    assert_allclose(model.vote_shares([[0.25]]), [[0.75, 0.25]])


@pytest.mark.parametrize("k", [1, 5, 25])
def test_confidence_is_calibrated_on_weighted_rows(k):
    rng = np.random.default_rng(0)
    y = (rng.random(12_000) < 0.1).astype(int)
    X, weights = rng.normal(size=(len(y), 2)) + y[:, None], np.where(y, 9.0, 1.0)
    model = fastlvq.KNNClassifier(k).fit(X[:4000], y[:4000], sample_weight=weights[:4000])
    confidence = model.predict_proba(X[4000:]).max(axis=1)
    overconfidence = confidence - (model.predict(X[4000:]) == y[4000:])
    assert abs(np.average(overconfidence, weights=weights[4000:])) < 0.04
