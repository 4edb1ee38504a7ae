"""Pickles hold the contents of a model file, and name only public classes."""

import copy
import datetime
import io
import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
import skops.io
from numpy.testing import assert_array_equal
from sklearn.model_selection import KFold

import fastlvq
from tests.catalogue import ESTIMATORS, create_seeded
from tests.data import make_blobs
from tests.io.released_models import LABELS, TABLES, collect_outputs, continue_stream
from tests.io.test_version_2 import NAMES, assert_outputs_match, load_model
from tests.test_contracts import compute_output


class PublicUnpickler(pickle.Unpickler):
    """Rejects internal names, as a release that had renamed all of them would."""

    def find_class(self, module, name):
        assert not module.startswith("fastlvq."), f"{module}.{name} is internal"
        return super().find_class(module, name)


class Subclass(fastlvq.LVQ1):
    def __init__(self, size=4):
        super().__init__(n_prototypes=size, random_state=0)
        self.size = size


def pickle_and_load(model):
    return PublicUnpickler(io.BytesIO(pickle.dumps(model))).load()


@pytest.mark.parametrize("name", NAMES)
def test_pickle_names_no_internal_class(name):
    assert_outputs_match(name, pickle_and_load(load_model(name)))


@pytest.mark.parametrize("name", NAMES)
def test_skops_needs_to_trust_only_the_estimator(name):
    data = skops.io.dumps(load_model(name))
    assert_outputs_match(name, skops.io.loads(data, trusted=[f"fastlvq.{name.split('-')[0]}"]))


@pytest.mark.parametrize("name", [name for name in NAMES if name.endswith("stream")])
def test_unpickled_stream_continues_exactly(name):
    model = load_model(name)
    assert_array_equal(continue_stream(name, pickle_and_load(model)), continue_stream(name, model))


@pytest.mark.parametrize("cls", ESTIMATORS)
def test_unfitted_estimator_keeps_its_parameters(cls):
    assert vars(pickle_and_load(create_seeded(cls))) == vars(create_seeded(cls))


@pytest.mark.parametrize(
    "cls", [fastlvq.IOLVQ, fastlvq.SoftLVQ, fastlvq.KNNClassifier, fastlvq.CART]
)
def test_memory_mapped_model_predicts_the_same(cls, tmp_path):
    model = create_seeded(cls).fit(TABLES["mixed"], LABELS)
    joblib.dump(model, tmp_path / "model")
    loaded = joblib.load(tmp_path / "model", mmap_mode="r")
    np.testing.assert_equal(collect_outputs("-mixed", loaded), collect_outputs("-mixed", model))


def test_pickle_keeps_the_objects_that_a_file_cannot_hold():
    X, y = make_blobs()
    dates = np.array([datetime.date(2020, 1, day) for day in (1, 2, 3)])
    frame = pd.DataFrame(X, columns=pd.to_datetime(dates))
    initial = create_seeded(fastlvq.OLVQ1).fit(frame, dates[y])
    for model in (fastlvq.LVQ3(init=initial), fastlvq.CART(cv=KFold(4)), Subclass(5)):
        model.fit(frame, dates[y]).note = "an attribute of the user"
        loaded = pickle_and_load(model)
        assert (type(loaded), repr(loaded), loaded.note) == (type(model), repr(model), model.note)
        assert_array_equal(loaded.predict(frame), model.predict(frame), strict=True)


def test_pickle_keeps_the_output_container():
    scaler = fastlvq.IntervalScaler().set_output(transform="pandas").fit(TABLES["points"])
    assert isinstance(pickle_and_load(scaler).transform(TABLES["points"]), pd.DataFrame)


def test_pickle_of_a_later_release_is_rejected(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("fastlvq.io.format.VERSION", 99)
        data = pickle.dumps(load_model("CART-points"))
    with pytest.raises(ValueError, match=r"pickled model has format version 99.*Upgrade"):
        pickle.loads(data)


def test_invalid_parameter_is_rejected_before_anything_is_written(tmp_path):
    for name, parameter in [("IOLVQ", "learning_rate"), ("KNNClassifier", "n_neighbors")]:
        with pytest.raises(ValueError, match=f"^{parameter} must be"):
            pickle.dumps(load_model(f"{name}-mixed").set_params(**{parameter: -1}))
    with pytest.raises(ValueError, match=r"^cv must be"):
        fastlvq.save(load_model("CART-mixed").set_params(cv=1), tmp_path / "model.npz")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_training_a_copy_leaves_the_original_unchanged(duplicate):
    name, X = "IOLVQ-mixed-stream", TABLES["mixed"]
    model = load_model(name)
    expected = compute_output(model, X)
    assert continue_stream(name, duplicate(model)).shape != model.prototypes_.shape
    assert_array_equal(compute_output(model, X), expected)
