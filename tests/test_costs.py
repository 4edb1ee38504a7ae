"""The parameter ``costs`` of the classifiers that apply it after training."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import fastlvq
from fastlvq import CART, OLVQ1
from tests.catalogue import CLASSIFIERS, create_seeded
from tests.data import make_blobs

COSTS = np.array([[0, 1, 1], [8, 0, 2], [1, 0.5, 0]])
X, y = make_blobs(300, deviation=2)


@pytest.mark.parametrize("estimator_class", [cls for cls in CLASSIFIERS if cls is not CART])
def test_costs_change_predictions_but_not_probabilities(estimator_class, tmp_path):
    plain, model = (
        create_seeded(estimator_class, costs=costs).fit(X, y) for costs in (None, COSTS)
    )
    queries = np.vstack([X, np.where([True, False, False], np.nan, X[:30])])
    probabilities = plain.predict_proba(queries)
    expected_costs = probabilities @ COSTS
    assert_array_equal(model.predict_proba(queries), probabilities)
    predictions = model.predict(queries)
    assert (
        expected_costs[np.arange(len(queries)), predictions] < expected_costs.min(axis=1) + 1e-8
    ).all()
    assert (predictions != plain.predict(queries)).any()
    assert_array_equal(model.predict_or_abstain(queries).data, predictions)
    assert_array_equal(
        model.predict_or_abstain(queries).mask, plain.predict_or_abstain(queries).mask
    )
    fastlvq.save(model, tmp_path / "model")
    for copy in fastlvq.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(copy.predict(queries), predictions)


@pytest.mark.parametrize("estimator_class", [OLVQ1, fastlvq.SoftLVQ, fastlvq.KNNClassifier])
def test_equal_costs_change_nothing(estimator_class):
    plain, model = (create_seeded(estimator_class, costs=costs).fit(X, y) for costs in (None, {}))
    assert_array_equal(model.predict(X), plain.predict(X))


def test_matrix_frame_and_mapping_are_equivalent():
    labels = np.array(["a", "b", "c"])
    frame = pd.DataFrame(COSTS, labels, labels).iloc[::-1]
    mapping = {("b", "a"): 8, ("b", "c"): 2, ("c", "b"): 0.5}
    expected, *others = (
        create_seeded(OLVQ1, costs=costs).fit(X, labels[y]).predict(X)
        for costs in (COSTS, frame, mapping)
    )
    assert_array_equal(others, [expected, expected])


def test_stream_applies_the_costs_of_a_class_that_comes_late():
    model = create_seeded(OLVQ1, costs={(2, 0): 1e6, (2, 1): 1e6})
    assert set(model.partial_fit(X[y < 2], y[y < 2]).predict(X)) == {0, 1}
    assert set(model.partial_fit(X, y).predict(X)) == {2}


def test_invalid_costs_leave_the_fitted_model_unchanged():
    model = create_seeded(OLVQ1).fit(X, y)
    expected = model.predict(X)
    with pytest.raises(ValueError, match="costs has shape"):
        model.set_params(costs=[[0, 1], [1, 0]]).fit(X, y)
    assert_array_equal(model.predict(X), expected)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_decision_function_agrees_with_predict(n_classes):
    X, y = make_blobs(400, n_classes=n_classes, deviation=3)
    model = fastlvq.OLVQ1(costs={(1, 0): 9}, random_state=0).fit(X, y)
    scores, predictions = model.decision_function(X), model.predict(X)
    assert (predictions != model.predict_proba(X).argmax(axis=1)).any()
    assert (predictions == (scores > 0 if n_classes == 2 else scores.argmax(axis=1))).all()
