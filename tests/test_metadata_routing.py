"""Metadata reaches the estimators through scikit-learn's pipelines and searches."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn import config_context
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.utils.validation import has_fit_parameter

import fastlvq
from tests.catalogue import CLASSIFIERS, CLUSTERERS, create_seeded
from tests.data import make_blobs
from tests.test_contracts import compute_output

X, y = make_blobs(300)
X = 100 * X + 1000
TRAINING = X[:200], y[:200]
METADATA = {
    "sample_weight": np.arange(200) % 3 + 1.0,
    "groups": np.arange(200) // 4,
    "X_val": X[200:],
    "y_val": y[200:],
}
VALIDATING = [cls for cls in CLASSIFIERS if has_fit_parameter(cls, "X_val")]


@pytest.fixture
def routing():
    with config_context(enable_metadata_routing=True):
        yield


@pytest.mark.parametrize("cls", CLASSIFIERS + CLUSTERERS)
def test_pipeline_routes_metadata_without_explicit_requests(cls, routing):
    metadata = {name: value for name, value in METADATA.items() if has_fit_parameter(cls, name)}
    pipeline = make_pipeline(FunctionTransformer(), create_seeded(cls)).fit(*TRAINING, **metadata)
    assert_array_equal(
        compute_output(pipeline[-1], X),
        compute_output(create_seeded(cls).fit(*TRAINING, **metadata), X),
    )


def test_explicit_request_overrides_the_automatic_one(routing):
    model = fastlvq.CART().set_fit_request(groups=False)
    assert clone(model).get_metadata_routing().fit.requests["groups"] is False
    with pytest.raises(TypeError, match="groups"):
        make_pipeline(model).fit(*TRAINING, groups=METADATA["groups"])


def test_search_routes_groups_and_weights_to_the_splitter_and_the_estimator(routing):
    metadata = {name: METADATA[name] for name in ("sample_weight", "groups")}
    search = GridSearchCV(create_seeded(fastlvq.OLVQ1), {"n_prototypes": [6]}, cv=GroupKFold(2))
    best = search.fit(*TRAINING, **metadata).best_estimator_
    assert_array_equal(
        compute_output(best, X), compute_output(clone(best).fit(*TRAINING, **metadata), X)
    )


@pytest.mark.parametrize("cls", VALIDATING)
@pytest.mark.parametrize("is_routed", [False, True])
def test_pipeline_transforms_raw_validation_rows_once(cls, is_routed):
    prefix = "" if is_routed else f"{cls.__name__.lower()}__"
    pipeline = make_pipeline(StandardScaler(), create_seeded(cls))
    with config_context(enable_metadata_routing=is_routed):
        pipeline.fit(*TRAINING, **{f"{prefix}X_val": X[200:], f"{prefix}y_val": y[200:]})
    scaled = pipeline[0].transform(X)
    expected = create_seeded(cls).fit(scaled[:200], y[:200], X_val=scaled[200:], y_val=y[200:])
    assert_array_equal(pipeline.predict_proba(X), expected.predict_proba(scaled))


@pytest.mark.parametrize("cls", VALIDATING)
def test_validation_rows_that_are_scaled_twice_are_rejected(cls):
    pipeline, step = make_pipeline(StandardScaler(), create_seeded(cls)), cls.__name__.lower()
    scaled = StandardScaler().fit(X[:200]).transform(X[200:])
    with pytest.raises(ValueError, match="pass it raw rows"):
        pipeline.fit(*TRAINING, **{f"{step}__X_val": scaled, f"{step}__y_val": y[200:]})
