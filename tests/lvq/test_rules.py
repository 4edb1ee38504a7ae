import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning

import fastlvq
from fastlvq import LVQ1, LVQ3, LVQ21, OLVQ1, AdaptiveOLVQ, BatchLVQ1
from tests.data import as_column, load_dataset, make_blobs
from tests.oracles.lvq import ReferenceLVQ, add_bounds_axis
from tests.processes import run_r


def convert_r_window(r_window):
    """Return Kohonen's W, by inverting R's ``win = 2W / (1 + W**2)``."""
    return (1 - np.sqrt(1 - r_window**2)) / r_window


@pytest.mark.parametrize("rule", ["LVQ1", "LVQ2", "LVQ21", "LVQ3", "DSM"])
@pytest.mark.parametrize("n_prototypes", [4, 21, 60])
def test_rule_matches_reference(rule, n_prototypes, intervals):
    X, y = make_blobs(700, intervals=intervals, deviation=1.5)
    init = X[:n_prototypes] + 0.1, np.arange(n_prototypes) % 3
    model = getattr(fastlvq, rule)(init=init, n_steps=len(X), stabilize=False).partial_fit(X, y)
    reference = ReferenceLVQ(*init)
    for t, x in enumerate(add_bounds_axis(X)):
        reference.run_classical_step(rule, x, y[t], 0.03 * (len(X) - t) / len(X))
    assert not np.allclose(model.prototypes_, init[0])
    assert_allclose(add_bounds_axis(model.prototypes_), reference.w, rtol=0, atol=1e-11)


@pytest.mark.parametrize("weights", [None, "prototype", "class"])
@pytest.mark.parametrize("stabilize", [False, True])
def test_optimized_rule_matches_reference(weights, stabilize, intervals):
    X, y = make_blobs(700, 5, intervals=intervals)
    init = X[:35], y[:35]
    model = AdaptiveOLVQ(weights=weights) if weights else OLVQ1()
    model.set_params(init=init, stabilize=stabilize).partial_fit(X, y)
    reference = ReferenceLVQ(*init)
    for x, label in zip(add_bounds_axis(X), y, strict=True):
        reference.run_olvq_step(x, label, weights, stabilize)
    assert_allclose(add_bounds_axis(model.prototypes_), reference.w, rtol=0, atol=1e-10)
    assert_allclose(model.relevances_, reference.lam, rtol=1e-9)


def test_float32_matches_float64_within_rounding(intervals):
    X, y = make_blobs(300, intervals=intervals, dtype=np.float32)
    single, double = (
        AdaptiveOLVQ(init=(X[:20], y[:20])).partial_fit(Z, y) for Z in (X, X.astype(float))
    )
    assert single.prototypes_.dtype == np.float32
    assert_allclose(single.prototypes_, double.prototypes_, atol=1e-4)
    assert_allclose(single.relevances_, double.relevances_, rtol=1e-3)


@pytest.mark.parametrize(
    ("model", "x", "n_steps", "labels", "expected"),
    [
        (OLVQ1(), 0.4, 3, "ab", [0.225, 1]),
        (LVQ1(), 0.4, 3, "ab", [0.0235624, 1]),
        (LVQ21(window=convert_r_window(0.3)), 0.42, 1, "ab", [0, 1]),
        (LVQ21(window=convert_r_window(0.3)), 0.43, 1, "ab", [0.0129, 1.0171]),
        (LVQ3(), 0.01, 1, "aa", [0.00003, 0.99703]),
    ],
)
def test_prototypes_match_recorded_outputs_of_r(model, x, n_steps, labels, expected):
    model.set_params(init=(as_column([0, 1]), list(labels)), n_steps=n_steps, stabilize=False)
    assert_allclose(model.partial_fit([[x]] * n_steps, ["a"] * n_steps).prototypes_[:, 0], expected)


@pytest.mark.integration
@pytest.mark.parametrize(
    ("function", "model"),
    [
        ("olvq1", OLVQ1()),
        ("lvq1", LVQ1()),
        ("lvq2", LVQ21(window=convert_r_window(0.3))),
        ("lvq3", LVQ3(window=convert_r_window(0.3))),
    ],
)
def test_prototypes_equal_those_of_r(function, model, tmp_path):
    X, y = make_blobs(500, 6, 4, deviation=1.5)
    order = run_r("set.seed(1); result <- matrix(sample(500, 6000, TRUE))", tmp_path)
    expected = run_r(
        f"""
        y <- factor(y); set.seed(1)
        result <- class::{function}(X, y, list(x = X[1:37, ], cl = y[1:37]), niter = 6000)$x
        """,
        tmp_path,
        X=X,
        y=y,
    )
    order = order[:, 0].astype(int) - 1
    model.set_params(init=(X[:37], y[:37]), n_steps=6000, stabilize=False)
    assert_allclose(model.partial_fit(X[order], y[order]).prototypes_, expected, rtol=0, atol=1e-9)


def test_repulsive_updates_never_outnumber_attractive_updates():
    model = LVQ1(init=(as_column([0, 9]), [0, 1]), learning_rate=0.5, min_learning_rate=0.5)
    positions = [model.partial_fit([[1]], [label]).prototypes_[0, 0] for label in (1, 0, 1, 1)]
    assert positions == [0, 0.5, 0.25, 0.25]


def test_million_steps_on_overlapping_classes_do_not_diverge():
    X, y = load_dataset("covtype_intervals")
    # With an automatic size, the class means could be selected and hide a divergence.
    model = OLVQ1(n_prototypes=100, n_steps=1_000_000, init="random", random_state=0).fit(X, y)
    assert np.abs(model.prototypes_).max() < 10
    assert model.score(X, y) > 0.45


@pytest.mark.parametrize("estimator_class", [OLVQ1, AdaptiveOLVQ])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_unstabilized_rule_warns_on_divergence_and_stays_finite(estimator_class, dtype, intervals):
    X, _ = make_blobs(500, intervals=intervals, dtype=dtype)
    model = estimator_class(n_prototypes=10, n_steps=300_000, stabilize=False, random_state=0)
    with pytest.warns(ConvergenceWarning, match="stabilize=True"):
        model.fit(X, np.arange(500) % 10)
    for values in (model.prototypes_, model.relevances_, model.predict_proba(X)):
        assert np.isfinite(values).all()


def test_batch_lvq1_matches_best_iteration_of_reference(intervals):
    X, y = make_blobs(300, intervals=intervals, deviation=1.5)
    init = X[:15], np.arange(15) % 3
    model, reference = BatchLVQ1(init=init, max_iter=6).fit(X, y), ReferenceLVQ(*init)
    history = []
    for _ in range(model.n_iter_):
        history.append(
            (
                reference.compute_error(add_bounds_axis(X), y),
                reference.w.copy(),
                reference.labels.copy(),
            )
        )
        reference.run_batch_lvq1_iteration(add_bounds_axis(X), y)
    _, vectors, labels = min(history, key=lambda state: state[0])
    assert_allclose(add_bounds_axis(model.prototypes_), vectors)
    assert_array_equal(model.prototype_labels_, labels)


def test_batch_lvq1_keeps_a_class_that_has_no_majority():
    X, y = make_blobs(200, n_classes=2)
    y[:3] = 2
    model = BatchLVQ1(n_prototypes=6, init="unsupervised").fit(X, y)
    assert set(model.prototype_labels_) == {0, 1, 2}


def test_early_stopping_keeps_the_best_epoch():
    X, y = make_blobs(400, deviation=2)
    selected_models = set()
    for seed in range(5):
        model = LVQ1(early_stopping=True, n_prototypes=30, init="random", random_state=seed)
        model.fit(X[:200], y[:200], X_val=X[200:], y_val=y[200:])
        errors = model.validation_errors_
        assert 1 - model.score(X[200:], y[200:]) == pytest.approx(errors.min())
        is_trained = model.selected_model_ == "trained"
        assert model.n_iter_ == (min(10, errors.argmin() + 4) if is_trained else 1)
        selected_models.add(model.selected_model_)
    assert "trained" in selected_models
