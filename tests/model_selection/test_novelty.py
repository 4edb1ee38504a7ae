"""Typicality covers every feature, whatever weight the model gives it."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_array_equal

from fastlvq import CART, GLVQ, IOLVQ, OLVQ1, KNNClassifier, SoftLVQ, SymbolicKNN
from fastlvq.kernels import ABSTAINED, learn_one, predict_or_abstain_one
from fastlvq.kernels.runtime.arrays import as_readonly_contiguous
from fastlvq.models.support import fit_support
from fastlvq.preprocessing.schema import Schema
from tests.catalogue import create_seeded

pytestmark = pytest.mark.parametrize("seed", range(3))
CLASSIFIERS = [SoftLVQ, IOLVQ, GLVQ, OLVQ1, KNNClassifier, SymbolicKNN, CART]


def make_rows(n_rows, seed):
    """Return three normal features, of which the first decides the class."""
    X = np.random.default_rng(seed).normal(size=(n_rows, 3))
    return X, X[:, 0] > 0


def fit_model(estimator_class, X, y, seed):
    model = create_seeded(estimator_class)
    return model.set_params(
        **{"random_state": seed} if "random_state" in model.get_params() else {}
    ).fit(X, y)


def count_predictions(model, X):
    return model.predict_or_abstain(X, min_probability=0).count()


@pytest.mark.parametrize("estimator_class", CLASSIFIERS)
def test_change_of_a_constant_feature_is_novel(estimator_class, seed):
    X, y = make_rows(600, seed)
    X[:, 2] = 101_325
    model = fit_model(estimator_class, X[:500], y[:500], seed)
    assert count_predictions(model, X[500:] * [1, 1, 1 + 1e-12]) >= 94
    assert count_predictions(model, X[500:] * [1, 1, 40]) == 0


@pytest.mark.parametrize("estimator_class", CLASSIFIERS)
def test_value_beyond_the_range_of_an_irrelevant_feature_is_novel(estimator_class, seed):
    X, y = make_rows(1200, seed)
    X[:, 2] = np.random.default_rng(seed).uniform(1000, 2800, 1200)
    model = fit_model(estimator_class, X[:1000], y[:1000], seed)
    assert count_predictions(model, X[1000:]) >= 190
    for temperature in 300, 4000:
        X[1000:, 2] = temperature
        assert count_predictions(model, X[1000:]) == 0


@pytest.mark.parametrize("estimator_class", CLASSIFIERS)
@pytest.mark.parametrize("period", [4, 50])
def test_value_between_the_data_and_a_sentinel_is_novel(estimator_class, period, seed):
    X, y = make_rows(1200, seed)
    X[::period, 1] = -9999
    model = fit_model(estimator_class, X[:1000], y[:1000], seed)
    assert count_predictions(model, X[1000:]) >= 190
    X[1000:, 1] = -270
    assert count_predictions(model, X[1000:]) == 0


@pytest.mark.parametrize("estimator_class", CLASSIFIERS)
def test_missing_value_of_a_complete_feature_lowers_confidence(estimator_class, seed):
    X, y = make_rows(2000, seed)
    model = fit_model(estimator_class, X[:1000], y[:1000], seed)
    X[1000:, 0] = np.nan
    probabilities = model.predict_proba(X[1000:])
    assert probabilities.max(axis=1).mean() < model.score(X[1000:], y[1000:]) + 0.15
    assert_array_equal(model.classes_[probabilities.argmax(axis=1)], model.predict(X[1000:]))
    assert count_predictions(model, X[1000:]) == 0


@pytest.mark.parametrize("estimator_class", [SoftLVQ, IOLVQ, KNNClassifier, CART])
@pytest.mark.filterwarnings("ignore:Column 'town' holds values such as 'Wells'")
def test_unknown_category_is_novel_even_if_training_had_missing_values(estimator_class, seed):
    X, y = make_rows(300, seed)
    frame = pd.DataFrame({"x": X[:, 0], "town": ["Ely", "Rye", None] * 100})
    model = fit_model(estimator_class, frame, y, seed)
    assert count_predictions(model, frame) >= 285
    assert count_predictions(model, frame.assign(town="Wells")) == 0
    row = model.as_rows(frame.assign(town="Wells"))[0]
    assert predict_or_abstain_one(model.kernel_state(), row, 0.0) == ABSTAINED


def test_dates_are_exempt_from_the_range_check(seed):
    X, y = make_rows(300, seed)
    frame = pd.DataFrame({"x": X[:, 0], "day": pd.date_range("2020-01-01", periods=300)})
    later = frame.assign(day=frame["day"] + pd.Timedelta(days=3000))
    assert count_predictions(fit_model(CART, frame, y, seed), later) == 300


def test_training_rows_of_one_categorical_feature_are_typical(seed):
    for offset in range(3):
        rng = np.random.default_rng(3 * seed + offset)
        codes = rng.integers(5, size=3000)
        frame = pd.DataFrame({"kind": np.array(list("abcde"))[codes]})
        model = SoftLVQ(random_state=rng).fit(frame, (codes % 2) ^ (rng.random(3000) < 0.1))
        assert np.mean(model.typicality(frame) < 0.01) <= 0.02


@pytest.mark.parametrize("kind", ["normal", "lognormal", "sparse"])
@pytest.mark.parametrize("shape", [(30, 10), (50, 500), (1000, 50)], ids=str)
def test_checks_rarely_reject_rows_of_the_training_distribution(kind, shape, seed):
    rng, (n_rows, n_features) = np.random.default_rng(seed), shape
    X = rng.normal(size=(n_rows + 1000, n_features))
    X = {"normal": X, "lognormal": np.exp(X), "sparse": X * (rng.random(X.shape) < 0.01)}[kind]
    model = CART(max_depth=0).fit(X[:n_rows], np.arange(n_rows) % 2)
    assert count_predictions(model, X[n_rows:]) > (960 if n_rows == 1000 else 750)


@given(
    values=arrays(float, (40, 2), elements=st.floats(-1e9, 1e9) | st.just(np.nan)),
    n_fitted=st.integers(1, 40),
)
def test_support_contains_every_row_that_it_has_covered(values, n_fitted, seed):
    raw = as_readonly_contiguous(np.random.default_rng(seed).permutation(values))
    support = fit_support(Schema(2, 1, raw.dtype), raw[:n_fitted])
    assert not support.find_unsupported_rows(raw[:n_fitted]).any()
    assert not support.cover_rows(raw[n_fitted:]).find_unsupported_rows(raw).any()


def test_learning_extends_the_support_alike_in_partial_fit_and_learn_one(seed):
    X, y = make_rows(3000, seed)
    X[:, 2] = np.repeat([0.0, 0.1], [500, 2500])
    model = OLVQ1(n_prototypes=20, scaling=None, random_state=seed).fit(X[:500], y[:500])
    assert count_predictions(model, X[2500:]) == 0
    state = model.kernel_state()
    for row, label in zip(X[500:2500], y[500:2500], strict=True):
        learn_one(state, row, label)
    assert count_predictions(model.with_kernel_state(state), X[2500:]) > 450
    assert count_predictions(model.partial_fit(X[500:2500], y[500:2500]), X[2500:]) > 450
    assert_array_equal(model.kernel_state().support, state.support)


def test_value_far_below_a_skewed_feature_is_novel(seed):
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.normal(size=2000), rng.lognormal(10, 1, 2000)])
    model = CART(random_state=seed).fit(X, X[:, 0] > 0)
    assert model.predict_or_abstain([[2, 300], [2, -30_000]]).mask.tolist() == [False, True]
