"""Labels that are not classes, and weights of classes that a fold lacks."""

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import TimeSeriesSplit, cross_val_score

from fastlvq import CART, LVQ1, KNNClassifier
from tests.catalogue import create_seeded

X = np.random.default_rng(0).normal(size=(600, 2))
parametrize_family = pytest.mark.parametrize("estimator_class", [LVQ1, KNNClassifier, CART])


@parametrize_family
def test_class_weight_may_name_a_class_that_a_fold_lacks(estimator_class):
    y = np.where(np.arange(600) > 550, 2, X[:, 0] > 0)
    model = create_seeded(estimator_class, class_weight={0: 1, 1: 2, 2: 5})
    scores = cross_val_score(model, X, y, cv=TimeSeriesSplit(3), error_score="raise")
    assert scores[:2].min() > 0.85
    with pytest.raises(ValueError, match="class_weight holds the label 7"):
        estimator_class(class_weight={0: 1, 7: 2}).fit(X, y)


@parametrize_family
def test_measurements_as_labels_are_reported(estimator_class):
    with pytest.warns(UserWarning, match=r"distinct numbers.*use a regressor"):
        estimator_class().fit(X, np.rint(120 + 20 * X[:, 0]).astype(int))
    records = np.rec.fromarrays([X[:, 0] > 0, X[:, 1]], names=["event", "time"])
    for y in (pd.arrays.IntervalArray.from_arrays(X[:, 0], X[:, 0] + 1), records):
        with pytest.raises(ValueError, match="use a regressor"):
            estimator_class().fit(X, y)


def test_bins_and_class_indices_are_classes():
    assert len(KNNClassifier().fit(X, pd.cut(X[:, 0], 3)).classes_) == 3
    assert len(KNNClassifier().fit(X, np.arange(600).clip(max=99)).classes_) == 100


@parametrize_family
def test_score_takes_object_booleans_and_weights(estimator_class):
    y, weights = pd.Series(X.sum(axis=1) > 0, dtype=object), X[:, 0] ** 2
    model = create_seeded(estimator_class).fit(X[:50], y[:50])
    is_correct = model.predict(X).astype(bool) == (X.sum(axis=1) > 0)
    assert model.score(X, y, weights) == pytest.approx(weights[is_correct].sum() / weights.sum())
    with pytest.raises(ValueError, match="mix types"):
        model.score(X, y.astype(str))
