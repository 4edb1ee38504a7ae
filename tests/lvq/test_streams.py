import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from fastlvq import IOLVQ, LVQ1, OLVQ1, AdaptiveOLVQ, VectorQuantizer
from tests.catalogue import ONLINE
from tests.data import as_column, make_blobs


@pytest.mark.parametrize(
    "model",
    [*(estimator_class() for estimator_class in ONLINE), AdaptiveOLVQ(weights="class")],
    ids=repr,
)
@pytest.mark.parametrize("weighted", [False, True])
def test_partial_fit_is_invariant_to_chunking(model, weighted, intervals):
    X, y = make_blobs(1500, n_classes=4, intervals=intervals)
    y[:400] = np.maximum(y[:400], 1)  # class 0 comes late
    weights = np.random.default_rng(0).exponential(size=len(y)) if weighted else np.ones(len(y))
    model = clone(model).set_params(init=(X[:20], y[:20]), n_steps=1200, random_state=0)
    expected = clone(model).partial_fit(X, y, sample_weight=weights)
    for rows in np.split(np.arange(len(y)), [1, 2, 6, 399, 405, 1400]):
        model = pickle.loads(pickle.dumps(model))
        model.partial_fit(X[rows], y[rows], sample_weight=weights[rows])
    assert_array_equal(model.prototypes_, expected.prototypes_)
    assert_array_equal(model.prototype_labels_, expected.prototype_labels_)
    assert_array_equal(model.relevances_, expected.relevances_)
    assert_array_equal(model.predict_proba(X), expected.predict_proba(X))
    assert model.n_steps_ == expected.n_steps_


@pytest.mark.parametrize("estimator_class", ONLINE)
@pytest.mark.parametrize("declares_classes", [False, True])
def test_partial_fit_accepts_one_initial_row_and_new_classes(estimator_class, declares_classes):
    X, y = make_blobs(600, deviation=0.3)
    names = np.array(["m", "a longer name", "z"])[y]
    model = estimator_class(scaling=None, random_state=0)
    for rows in np.split(np.argsort(y, kind="stable"), [1, 2, 100, 300, 500]):
        model.partial_fit(X[rows], names[rows], classes=names if declares_classes else None)
        assert_array_equal(model.classes_[model.predict_proba(X).argmax(axis=1)], model.predict(X))
    assert len(model.prototypes_) == 24
    assert model.score(X, names) > 0.95


def test_undeclared_label_raises_and_leaves_model_unchanged():
    X, y = make_blobs()
    model = OLVQ1().partial_fit(X, y, classes=[0, 1, 2])
    before = model.prototypes_.copy()
    with pytest.raises(ValueError, match="label 3"):
        model.partial_fit(X, y + 1)
    assert_array_equal(model.prototypes_, before)
    assert model.n_steps_ == len(X)


@pytest.mark.parametrize("estimator_class", [LVQ1, OLVQ1])
@pytest.mark.parametrize("n_steps", [None, 100])
def test_a_long_stream_keeps_learning(estimator_class, n_steps):
    y = np.arange(1_000_000) % 2
    X = as_column(10 * y).astype(np.float32)
    model = estimator_class(init=(X[:2], y[:2]), n_steps=n_steps).partial_fit(X, y)
    model.partial_fit(X[:200_000] + 2, y[:200_000])
    assert_allclose(model.prototypes_[:, 0], [2, 12], atol=0.05)


def test_min_learning_rate_tracks_drift():
    rng = np.random.default_rng(0)
    y = rng.integers(0, 2, 20_000)
    X = as_column(4 * y + np.linspace(0, 20, len(y)) + rng.normal(0, 0.5, len(y)))
    decayed_score, tracking_score = (
        OLVQ1(init=(as_column([0, 4]), [0, 1]), min_learning_rate=min_rate)
        .partial_fit(X, y)
        .score(X[-500:], y[-500:])
        for min_rate in (0, 0.02)
    )
    assert decayed_score < 0.7 < 0.99 < tracking_score


def test_weights_set_how_often_a_row_is_presented():
    X, y = as_column([0, 1, 50] * 5000), [0, 0, 1] * 5000
    model = OLVQ1(init=(as_column([0, 50]), [0, 1]), random_state=0)
    model.partial_fit(X, y, sample_weight=[1e-3, 3e-3, 2e-3] * 5000)
    assert model.prototypes_[0, 0] == pytest.approx(0.75, abs=0.02)


def test_partial_fit_continues_from_fit_and_keeps_gamma():
    X, y = make_blobs(300, intervals=True)
    model = IOLVQ(n_prototypes=9, random_state=0).fit(X, y)
    gamma, vectors, n_steps = model.gamma_, model.prototypes_, model.n_steps_
    model.partial_fit(X, y)
    assert_array_equal(model.gamma_, gamma)
    assert_allclose(model.relevances_.prod(axis=1), gamma)
    assert 0 < np.abs(model.prototypes_ - vectors).max() < 0.3
    assert model.n_steps_ == n_steps + 300


def test_quantizer_updates_winner_and_grows_to_n_clusters():
    X, _ = make_blobs(300)
    centres = X[:5].copy()
    for t, x in enumerate(X):
        winner = ((centres - x) ** 2).sum(axis=1).argmin()
        centres[winner] += 0.03 * (300 - t) / 300 * (x - centres[winner])
    model = VectorQuantizer(init=X[:5], n_steps=300).partial_fit(X[:7]).partial_fit(X[7:])
    assert_allclose(model.cluster_centers_, centres)
    assert len(VectorQuantizer(6).partial_fit(X[:2]).partial_fit(X[2:]).cluster_centers_) == 6
