"""A state that learns follows `partial_fit`, grows within its capacity, and merges."""

import copy
import pickle

import numpy as np
import pytest
from numba import njit
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import log_loss

import fastlvq
from fastlvq import IOLVQ, LVQ3, OLVQ1, AdaptiveOLVQ
from fastlvq.embed import merge_states, read_checkpoint, write_checkpoint
from fastlvq.kernels import (
    ABSTAINED,
    apply_one,
    learn_one,
    predict_one,
    predict_or_abstain_one,
    predict_proba_one,
    typicality_one,
)
from fastlvq.kernels.probabilities.novelty import push_score
from tests.data import make_blobs
from tests.embed.libraries import ExportedModel
from tests.embed.test_one_row import learn_rows

SEEDS = pytest.mark.parametrize("seed", range(3))
CLASSES = pytest.mark.parametrize("cls", [OLVQ1, IOLVQ, LVQ3])


def make_two_classes(row_count, seed, shift=0.0):
    rng = np.random.default_rng(seed)
    y = rng.integers(0, 2, row_count)
    return rng.normal(size=(row_count, 4)) + np.outer(y, [4, 0, 0, 0]) + [0, shift, 0, 0], y


def measure_coverage(model, X):
    return 1 - model.predict_or_abstain(X).mask.mean()


@pytest.mark.parametrize("model", [OLVQ1(), LVQ3(), AdaptiveOLVQ(weights="class")], ids=repr)
@SEEDS
def test_late_class_is_learnt_as_by_partial_fit(model, seed):
    X, y = make_blobs(4000, deviation=0.4, seed=seed)
    is_early = (y < 2) & (np.arange(4000) < 600)
    model = copy.copy(model).set_params(random_state=seed)
    model.partial_fit(X[is_early], y[is_early], classes=[0, 1, 2])
    exact, default = model.kernel_state(insertion_typicality=0), model.kernel_state()
    for state in (exact, default):
        learn_rows(state, X[600:3000], y[600:3000])
    expected = copy.copy(model).partial_fit(X[600:3000], y[600:3000])
    actual, X, y = model.with_kernel_state(exact), X[3000:], y[3000:]
    assert_array_equal(actual.prototypes_, expected.prototypes_)
    assert_array_equal(actual.relevances_, expected.relevances_)
    assert_allclose(actual.typicality(X), expected.typicality(X), atol=0.003)
    assert np.abs(actual.predict_proba(X) - expected.predict_proba(X)).mean() < 0.02
    assert model.with_kernel_state(default).score(X, y) > expected.score(X, y) - 0.02


@pytest.mark.parametrize("row_count", [1, 500])
@SEEDS
def test_calibration_follows_partial_fit_on_noisy_rows(row_count, seed):
    X, y = make_blobs(6000, deviation=2, seed=seed)
    model = OLVQ1(init=(X[:20], y[:20]), scaling=None).partial_fit(X[:row_count], y[:row_count])
    state = model.kernel_state(insertion_typicality=0)
    learn_rows(state, X[500:4000], y[500:4000])
    actual, expected = (
        log_loss(y[4000:], fitted.predict_proba(X[4000:]))
        for fitted in (
            model.with_kernel_state(state),
            copy.copy(model).partial_fit(X[500:4000], y[500:4000]),
        )
    )
    assert actual == pytest.approx(expected, rel=0.03)


@CLASSES
@pytest.mark.parametrize("shift", [5, 50])
@SEEDS
def test_novel_row_is_answered_after_few_repeats(cls, shift, seed):
    model = cls(random_state=seed).fit(*make_two_classes(1000, seed))
    state, x = model.kernel_state(), np.array([4.0, 0, 0, 0]) + shift
    assert predict_or_abstain_one(state, x) == ABSTAINED
    for _ in range(5):
        if predict_or_abstain_one(state, x) == ABSTAINED:
            learn_one(state, x, 1)
    assert predict_or_abstain_one(state, x) == 1


@CLASSES
@SEEDS
def test_new_region_is_answered_as_after_partial_fit(cls, seed):
    model = cls(random_state=seed).fit(*make_two_classes(1000, seed))
    (X, y), state = make_two_classes(21_000, seed + 9, shift=20), model.kernel_state()
    learn_rows(state, X[1000:], y[1000:])
    actual, expected = model.with_kernel_state(state), model.partial_fit(X[1000:], y[1000:])
    assert measure_coverage(actual, X[:1000]) > measure_coverage(expected, X[:1000]) - 0.1
    assert actual.score(X[:1000], y[:1000]) > 0.93
    assert typicality_one(state, X[0]) == actual.typicality(X[:1])[0]


def test_teaching_only_novel_rows_keeps_other_rows_novel():
    X, y = make_two_classes(1000, 0)
    state = OLVQ1(n_prototypes=20, random_state=0).fit(X, y).kernel_state()
    for distance in range(20, 1000, 20):
        learn_one(state, np.full(4, float(distance)), 1)
    assert typicality_one(state, np.array([30.0, 30, 20, 20])) < 0.01


@SEEDS
def test_growth_does_not_memorise_label_noise(seed):
    X, y = make_two_classes(12_000, seed)
    noisy = y ^ (np.random.default_rng(seed).random(len(y)) < 0.15)
    model = OLVQ1(n_prototypes=20, random_state=seed).fit(X[:1000], noisy[:1000])
    learn_rows(state := model.kernel_state(), X[1000:10_000], noisy[1000:10_000])
    scores = (
        fitted.score(X[10_000:], y[10_000:]) for fitted in (model.with_kernel_state(state), model)
    )
    assert next(scores) > next(scores) - 0.02


def test_full_state_replaces_the_prototype_that_has_not_won_longest():
    X, y = np.arange(0.0, 60, 10)[:, None].repeat(2, axis=1), np.array([0, 0, 0, 1, 1, 1])
    noise = np.random.default_rng(0).normal(0, 0.1, (600, 2))
    model = OLVQ1(init=(X, y), scaling=None).partial_fit(np.tile(X, (100, 1)) + noise, [*y] * 100)
    state = model.kernel_state(capacity=7)
    learn_rows(state, X[[0, 1, 2, 3, 5]], y[[0, 1, 2, 3, 5]])
    learn_rows(state, np.array([[100.0, 100], [200, 200], [300, 300]]), np.array([1, 1, 0]))
    # Row 200 replaces 40. Row 300 replaces 0, the oldest, and its class keeps three prototypes.
    assert_allclose(
        model.with_kernel_state(state).prototypes_[:, 0], [300, 10, 20, 30, 200, 50, 100], atol=0.1
    )


def test_estimator_and_checkpoints_survive_growth():
    X, y = make_two_classes(1000, 0)
    model = OLVQ1(n_prototypes=10, random_state=0).fit(X, y)
    learn_rows(state := model.kernel_state(capacity=200), X[:30] * 20, y[:30])
    grown, checkpoint = model.with_kernel_state(state), write_checkpoint(state)
    assert len(grown.prototypes_) > 30
    for source in (model, pickle.loads(pickle.dumps(grown))):
        restored = read_checkpoint(source.kernel_state(), checkpoint)
        assert len(restored.labels) == 84
        assert_array_equal(
            source.with_kernel_state(restored).predict_proba(X), grown.predict_proba(X)
        )
    with pytest.raises(ValueError, match=r"Pass kernel_state\(capacity=200\)"):
        read_checkpoint(model.kernel_state(capacity=10), checkpoint)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"capacity": 9}, "capacity must be from 10"),
        ({"capacity": 10**9}, "to 16,777,216"),
        ({"capacity": 20.5}, "capacity must be an integer"),
        ({"insertion_typicality": 5}, "insertion_typicality must be"),
    ],
)
def test_invalid_options_are_refused(options, message, tmp_path):
    X, y = make_two_classes(100, 0)
    with pytest.raises((ValueError, TypeError), match=message):
        OLVQ1(n_prototypes=10).fit(X, y).kernel_state(**options)
    with pytest.raises(ValueError, match="cannot be set for CART"):
        fastlvq.export_c(fastlvq.CART().fit(X, y), tmp_path, **options)


def test_learning_in_a_global_state_raises():
    X, y = make_two_classes(100, 0)
    state = OLVQ1().fit(X, y).kernel_state()
    assert njit(lambda x: predict_one(state, x))(X[0]) == predict_one(state, X[0])
    with pytest.raises(ValueError, match="global of an @njit function"):
        njit(lambda x: learn_one(state, x, 0))(X[0])


@CLASSES
def test_merged_state_knows_what_each_rank_learnt(cls):
    X, y = make_two_classes(1000, 0)
    model = cls(n_prototypes=10, random_state=0).fit(X, y)
    regions = [make_two_classes(600, shift, shift) for shift in (20, 40, 60)]
    state = model.kernel_state()
    for rows in (slice(0, 200), slice(200, 400)):
        states = [copy.deepcopy(state) for _ in regions]
        for rank_state, (X_rank, y_rank) in zip(states, regions, strict=True):
            learn_rows(rank_state, X_rank[rows], y_rank[rows])
        checkpoint, state = write_checkpoint(states[0]), merge_states(iter(states))
        assert write_checkpoint(states[0]) == checkpoint
    merged = model.with_kernel_state(state)
    assert merged.n_steps_ == model.n_steps_ + 1200
    for X_rank, y_rank in [(X, y), *regions]:
        assert merged.score(X_rank[400:], y_rank[400:]) > 0.9
        assert np.mean(merged.typicality(X_rank[400:]) < 0.01) < 0.1
    assert write_checkpoint(merge_states([state] * 3)) == write_checkpoint(state)


def test_shared_prototypes_are_averaged_by_their_wins():
    X, y = np.array([[0.0], [10]]), np.array([0, 1])
    model = OLVQ1(init=(X, y), scaling=None).partial_fit(X, y)
    states = [model.kernel_state(insertion_typicality=0) for _ in range(2)]
    learn_rows(states[0], np.array([[1.0], [1], [1]]), np.zeros(3, int))
    learn_rows(states[1], np.array([[-2.0], [12]]), y)
    first, second, merged = (
        model.with_kernel_state(state).prototypes_[:, 0]
        for state in [*states, merge_states(states)]
    )
    assert_allclose(merged, [0.75 * first[0] + 0.25 * second[0], second[1]])
    with pytest.raises(ValueError, match="states is empty"):
        merge_states([])
    with pytest.raises(ValueError, match=r"states\[1\] has another capacity"):
        merge_states([states[0], model.kernel_state(capacity=9)])
    with pytest.raises(TypeError, match="a list of states"):
        merge_states(states[0])


def train_state(state, X, class_index):
    learn_rows(state, np.array(X, float), np.full(len(X), class_index))
    return state


def measure_distances(state, X):
    return [apply_one(state, x)[1] for x in np.array(X, float)]


@pytest.fixture
def square_model():
    X = np.random.default_rng(0).random((600, 2))
    model = OLVQ1(n_prototypes=12, min_learning_rate=0.05, scaling=None, random_state=0)
    return model.partial_fit(X + 5, (X[:, 0] > X[:, 1]) * 1)


def test_merging_merged_states_keeps_their_prototypes(square_model):
    rows = np.array([[20.0, 0], [0, 20], [0, 0], [20, 20]])
    ranks = [train_state(square_model.kernel_state(), [x], 0) for x in rows]
    halves = merge_states(ranks[:2]), merge_states(ranks[2:])
    merged = merge_states([square_model.kernel_state(), *halves])
    assert measure_distances(merged, rows) == [0] * 4
    assert len(square_model.with_kernel_state(merged).prototypes_) == 16


def test_only_prototypes_of_one_origin_are_averaged(square_model):
    twice = train_state(square_model.kernel_state(), np.linspace([9, 5], [9, 9], 1500), 0)
    train_state(twice, [[9, 5]], 0)
    assert measure_distances(merge_states([square_model.kernel_state(), twice]), [[9, 5]]) == [0]
    rows, ranks = [[9, 5], [5, 9]], []
    for x in rows:
        restarted = square_model.with_kernel_state(train_state(square_model.kernel_state(), [x], 0))
        ranks.append(train_state(restarted.kernel_state(), [x], 0))
    assert measure_distances(merge_states(ranks), rows) == [0, 0]


@pytest.mark.parametrize("order", [1, -1])
def test_full_merge_keeps_the_new_prototypes_of_a_rank_with_few_rows(square_model, order):
    X = np.random.default_rng(1).random((3000, 2)) + 5
    busy, idle = (square_model.kernel_state(capacity=12) for _ in range(2))
    learn_rows(busy, X, (X[:, 0] > X[:, 1]) * 1)
    train_state(idle, [[20, 20]], 0)
    assert measure_distances(merge_states([busy, idle][::order]), [[20, 20]]) == [0]


def test_checkpoint_of_another_rule_is_refused():
    X, y = make_two_classes(100, 0)
    first, second = (cls(n_prototypes=4).fit(X, y).kernel_state() for cls in (OLVQ1, LVQ3))
    with pytest.raises(ValueError, match="another model"):
        read_checkpoint(first, write_checkpoint(second))


def test_sliding_window_stays_sorted():
    scores = np.random.default_rng(0).integers(0, 9, 300).astype(float)
    ring, reference = np.zeros((2, 7))
    for count, score in enumerate(scores):
        push_score(score, count, ring, reference)
        assert reference[: count + 1].tolist() == sorted(scores[: count + 1][-7:])


def test_clusterer_only_assigns_rows(tmp_path):
    X, y = make_two_classes(100, 0)
    model = fastlvq.VectorQuantizer(5, random_state=0).fit(X)
    fastlvq.save(model, tmp_path / "model.npz")
    state, _ = fastlvq.load_kernel_state(tmp_path / "model.npz")
    assert [predict_one(state, x) for x in X] == model.predict(X).tolist()
    with pytest.raises(ValueError, match="only apply_one and predict_one"):
        predict_proba_one(state, X[0], np.empty(5))
    with pytest.raises(ValueError, match="does not learn online"):
        learn_one(state, X[0], 0)
    with pytest.raises(TypeError, match="a model that has prototypes"):
        apply_one(fastlvq.CART().fit(X, y).kernel_state(), X[0])


@SEEDS
def test_learning_familiar_rows_does_not_move_the_border_of_class_means(seed):
    X = np.random.default_rng(seed).random((30_000, 3))
    y = (X[:, 0] > 0.5).astype(int)
    model = OLVQ1(n_prototypes=2, random_state=seed).fit(X[:2000], y[:2000])
    state = model.kernel_state()
    for x, label in zip(X[2000:20_000], y[2000:20_000], strict=True):
        if predict_or_abstain_one(state, x) == ABSTAINED:
            learn_one(state, x, label)
    predictions = model.with_kernel_state(state).predict_or_abstain(X[20_000:])
    assert (predictions != y[20_000:]).sum() < 0.01 * len(predictions)


@pytest.mark.integration
def test_feature_that_was_constant_stays_novel_until_partial_fit_scales_it(tmp_path, need):
    X, y = make_two_classes(3000, 0)
    X[:, 3] = 5
    model = OLVQ1(scaling="standard", random_state=0).fit(X[:1000], y[:1000])
    X[1000:, 3] = 6 + y[1000:]
    state, exported = model.kernel_state(), ExportedModel(tmp_path, need("gcc"), model)
    for x, label in zip(X[1000:1100], y[1000:1100], strict=True):
        learn_one(state, x, label)
        assert exported.call("learn", x, label) == 0
    assert typicality_one(state, X[-1]) == exported.call("typicality", X[-1]) == 0
    model = model.with_kernel_state(state).partial_fit(X[1000:2500], y[1000:2500])
    assert 5.5 < model.prototypes_[0, 3] < 6 < model.prototypes_[1, 3] < 7
    assert model.typicality(X[2500:]).mean() > 0.3
