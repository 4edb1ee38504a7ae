"""The inspection tools of scikit-learn and SHAP, on models of data frames."""

import numpy as np
import pytest
import shap
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from sklearn.inspection import PartialDependenceDisplay
from sklearn.metrics import RocCurveDisplay, roc_auc_score

from fastlvq import CART, KNNClassifier, SoftLVQ
from tests.catalogue import create_seeded
from tests.preprocessing.mixed import make_mixed_frame

parametrize_family = pytest.mark.parametrize("estimator_class", [SoftLVQ, CART, KNNClassifier])


@parametrize_family
def test_scikit_learn_displays_take_a_frame_with_text(estimator_class):
    X, y = make_mixed_frame(missing_fraction=0)
    X, y = X[["income", "colour", "shop"]], y > 0
    model = create_seeded(estimator_class).fit(X, y)
    display = RocCurveDisplay.from_estimator(model, X, y, ax=Figure().subplots())
    assert display.roc_auc == pytest.approx(roc_auc_score(y, model.predict_proba(X)[:, 1]))
    display = PartialDependenceDisplay.from_estimator(
        model, X, ["colour", "income"], categorical_features=["colour"], ax=Figure().subplots()
    )
    (colours,), (averages,) = display.pd_results[0].grid_values, display.pd_results[0].average
    assert_allclose(
        averages, [model.predict_proba(X.assign(colour=c))[:, 1].mean() for c in colours]
    )


@parametrize_family
def test_shap_kernel_explainer_takes_predict_proba(estimator_class):
    X, y = make_mixed_frame(missing_fraction=0)
    X = X[["income", "count"]]
    model = create_seeded(estimator_class).fit(X, y)
    explainer = shap.KernelExplainer(model.predict_proba, X[:20])
    values = explainer.shap_values(X[:2], silent=True)
    assert_allclose(values.sum(axis=1) + explainer.expected_value, model.predict_proba(X[:2]))
    assert np.array_equal(model.feature_names_in_, X.columns)
