import copy

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import StratifiedKFold, cross_val_score, train_test_split

from fastlvq import IOLVQ, as_intervals
from fastlvq.datasets import make_thesis_intervals
from tests.data import as_column, get_data_path, load_dataset, make_blobs
from tests.oracles.lvq import ReferenceLVQ, add_bounds_axis


def assert_matches_reference(model, reference):
    assert_array_equal(model.prototype_labels_, reference.labels)
    assert_allclose(add_bounds_axis(model.prototypes_), reference.w, rtol=1e-9, atol=1e-11)
    assert_allclose(model.relevances_, reference.lam, rtol=1e-8)
    assert_allclose(model.gamma_, reference.gamma, rtol=1e-8)


def assert_constraints(model, tolerance=1e-9):
    logs = np.log(model.relevances_, dtype=float)
    assert_allclose(logs.sum(axis=1), np.log(model.gamma_), atol=tolerance * logs.shape[1])
    for label, beta in zip(model.classes_, model.beta_, strict=True):
        class_gamma = model.gamma_[model.prototype_labels_ == label]
        assert len(class_gamma) > 0
        assert_allclose(np.log(class_gamma).sum(), np.log(beta), atol=1e-9)
    assert_allclose(np.log(model.beta_).sum(), 0, atol=1e-9)
    assert model.case == 4 or np.allclose(model.beta_, 1)
    assert model.case >= 3 or (model.gamma_ == 1).all()
    assert np.isfinite(model.prototypes_).all()


@pytest.mark.parametrize("case", [1, 2])
def test_each_online_step_matches_the_thesis(case, intervals):
    X, y = make_blobs(150, intervals=intervals)
    model, reference = IOLVQ(case, init=(X[-19:], y[-19:])), ReferenceLVQ(X[-19:], y[-19:])
    for row in range(len(X)):
        model.partial_fit(X[[row]], y[[row]])
        reference.run_olvq_step(add_bounds_axis(X)[row], y[row], "prototype" if case > 1 else None)
        assert_matches_reference(model, reference)


@pytest.mark.parametrize("case", [1, 2, 3, 4])
def test_full_fit_matches_the_thesis(case, intervals):
    X, X_val, y, y_val = train_test_split(
        *make_blobs(200, intervals=intervals, deviation=1.5), random_state=0
    )
    init = X[:18], y[:18]
    model = IOLVQ(case, init=init, random_state=1).fit(X, y, X_val=X_val, y_val=y_val)

    reference, rng, states, errors = ReferenceLVQ(*init), np.random.default_rng(1), [], []
    rows = add_bounds_axis(X)
    while len(errors) < 4 or np.argmin(errors) > len(errors) - 4:
        for row in rng.integers(len(X), size=18 * len(X)):
            reference.run_olvq_step(rows[row], y[row], "prototype" if case > 1 else None)
        if case >= 3:
            reference.run_batch_block(rows, y, with_beta=case == 4)
        states.append(copy.deepcopy(reference))
        errors.append(reference.compute_error(add_bounds_axis(X_val), y_val))

    assert_allclose(model.validation_errors_, errors)
    assert (model.n_iter_, model.n_steps_) == (len(errors), (np.argmin(errors) + 1) * 18 * len(X))
    assert_matches_reference(model, states[np.argmin(errors)])


@given(
    case=st.integers(1, 4),
    n_features=st.integers(1, 9),
    n_classes=st.integers(2, 5),
    n_prototypes=st.integers(5, 40),
    intervals=st.booleans(),
    rounded=st.booleans(),
    dtype=st.sampled_from([np.float32, np.float64]),
    seed=st.integers(0, 1000),
)
def test_lambda_gamma_and_beta_satisfy_product_constraints(
    case, n_features, n_classes, n_prototypes, intervals, rounded, dtype, seed
):
    X, y = make_blobs(80, n_features, n_classes, intervals=intervals, seed=seed, dtype=dtype)
    X = X.round() if rounded else X  # puts prototypes exactly on their rows
    model = IOLVQ(case, n_prototypes=n_prototypes, init="random", random_state=seed).fit(X, y)
    assert_constraints(model, 1e-6 if dtype == np.float32 else 1e-9)
    assert model.prototypes_.dtype == dtype
    assert (np.diff(add_bounds_axis(model.prototypes_)) >= 0).all()


def test_products_over_10000_features_do_not_overflow():
    X, y = make_blobs(40, 10_000, 2)
    X *= np.logspace(-3, 3, 10_000)
    model = IOLVQ(n_prototypes=4, n_steps=400, random_state=0).fit(X, y)
    assert_constraints(model)
    assert model.relevances_.max() > 2 * model.relevances_.min()


@pytest.mark.parametrize("scale", [2.0**-333, 2.0**333])
def test_fit_is_invariant_to_data_scale(scale):
    X, y = make_blobs(intervals=True)
    unscaled, scaled = (IOLVQ(n_prototypes=9, random_state=0).fit(Z, y) for Z in (X, X * scale))
    assert_allclose(scaled.prototypes_, unscaled.prototypes_ * scale)
    assert_allclose(scaled.relevances_, unscaled.relevances_)
    assert_allclose(scaled.predict_proba(X * scale), unscaled.predict_proba(X), atol=1e-6)


def test_unused_prototypes_are_dropped_but_exact_matches_and_last_of_class_are_kept():
    X = as_column([0] * 8 + [5, 6, 7, 6] * 4 + [20, 20, 20, 20, 20])
    y = [0] * 8 + [1] * 16 + [1, 1, 1, 1, 2]
    init = as_column([0, 6, 20, 500, 900]), [0, 1, 1, 1, 2]
    model = IOLVQ(init=init, random_state=0).fit(X, y)
    assert_array_equal(model.prototype_labels_, [0, 1, 1, 2])
    assert_array_equal(model.prototypes_[[0, 2, 3], 0], [0, 20, 900])
    assert_array_equal(model.gamma_[[0, 2, 3]], 1)
    assert_constraints(model)


def test_update_that_would_invert_interval_sets_bounds_to_midpoint():
    model = IOLVQ(1, init=([[[0, 1]], [[50, 51]]], [0, 1]), stabilize=False)
    assert_allclose(model.partial_fit([[[-10, 13]]], [1]).prototypes_[0], [[0.2, 0.2]])


def test_without_early_stopping_exactly_n_steps_run():
    model = IOLVQ(n_prototypes=6, n_steps=1000, early_stopping=False).fit(*make_blobs(100))
    assert (model.n_steps_, model.n_iter_, len(model.validation_errors_)) == (1000, 2, 0)


def test_training_stops_at_max_iter_or_when_all_rates_have_converged():
    X, y = make_blobs(2000, deviation=0.1)
    assert IOLVQ(n_prototypes=6, max_iter=2).fit(X, y).n_iter_ == 2
    model = IOLVQ(n_prototypes=6, n_iter_no_change=50, random_state=0)
    model.fit(X, y, X_val=X[:100], y_val=y[:100])
    assert 20_000 * 6 <= model.n_iter_ * 6 * 2000 < 20_000 * 7


def test_minority_class_of_thesis_set_3_has_high_recall():
    X_test, y_test = make_thesis_intervals(3, widths="row", random_state=100)
    recalls = [
        IOLVQ(n_prototypes={1: 10, 2: 10}, random_state=seed)
        .fit(*make_thesis_intervals(3, widths="row", random_state=seed))
        .score(X_test[y_test == 1], y_test[y_test == 1])
        for seed in range(5)
    ]
    assert np.mean(recalls) > 0.8


@pytest.mark.slow
def test_error_on_climates_is_no_worse_than_in_the_thesis():
    model = IOLVQ(n_prototypes=135, random_state=0)
    folds = StratifiedKFold(10, shuffle=True, random_state=0)
    assert 1 - cross_val_score(model, *load_dataset("climates"), cv=folds).mean() < 0.24 + 0.01


@pytest.mark.slow
def test_case_4_is_robust_to_constant_features():
    X, X_test, y, y_test = train_test_split(*load_dataset("optdigits"), random_state=0)
    euclidean_score, adaptive_score = (
        IOLVQ(case, random_state=0).fit(X, y).score(X_test, y_test) for case in (1, 4)
    )
    assert adaptive_score > euclidean_score - 0.02


def test_inverted_intervals_in_raw_climates_raise_and_suggest_swap():
    frame = pd.read_csv(get_data_path("interval/climates_raw.csv"))
    X = frame.iloc[:, :-1].to_numpy().reshape(-1, 16, 2)
    row, feature = np.argwhere(X[..., 0] > X[..., 1])[0]
    with pytest.raises(ValueError, match=f"1,425 inverted.*row {row}, feature {feature}:.*'swap'"):
        IOLVQ().fit(X, frame["label"])
    repaired = as_intervals(X, inverted="swap")
    assert IOLVQ(n_steps=1000).fit(repaired, frame["label"]).score(repaired, frame["label"]) > 0.6
