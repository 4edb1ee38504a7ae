"""A stream recovers from a first chunk that is small, or in which a feature does not vary."""

import pickle
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_wine
from sklearn.metrics import adjusted_rand_score

from fastlvq import IOLVQ, LVQ1, LVQ3, OLVQ1, VectorQuantizer
from fastlvq.kernels import predict_one
from tests.catalogue import ONLINE, create_seeded
from tests.preprocessing.mixed import LIBRARIES, get_library_name, make_mixed_frame


def learn_stream(model, X, y, first_size, chunk_size, between_chunks=lambda model: model):
    starts = [0, *range(first_size, len(y), chunk_size), len(y)]
    for start, stop in pairwise(starts):
        model = between_chunks(model.partial_fit(X[start:stop], y[start:stop]))
    return model


@pytest.mark.parametrize("estimator_class", [IOLVQ, OLVQ1, LVQ3])
@pytest.mark.parametrize("first_size", [30, 500])
@pytest.mark.parametrize("values", [(0, 1), ("no", "yes"), (np.nan, 1)], ids=str)
@pytest.mark.parametrize("seed", range(2))
def test_flag_that_first_chunk_lacks_is_learnt(estimator_class, first_size, values, seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(7000, 3)) * [1, 100, 1], columns=list("abc"))
    is_set = (rng.random(7000) < 0.1) & (np.arange(7000) >= first_size)
    frame["flag"], y = np.array(values)[is_set.astype(int)], np.where(is_set, 2, frame["a"] > 0)
    model = learn_stream(
        estimator_class(random_state=seed), frame[:5000], y[:5000], first_size, 250
    )
    assert (model.predict(frame[5000:][is_set[5000:]]) == 2).mean() > 0.95
    assert model.score(frame[5000:], y[5000:]) > 0.88
    assert (model.typicality(frame[5000:]) < 0.01).mean() < 0.05


@pytest.mark.slow
@pytest.mark.parametrize("estimator_class", ONLINE)
def test_single_rows_of_wine_are_about_as_good_as_fit(estimator_class):
    X, y = load_wine(return_X_y=True)
    losses = []
    for seed in range(5):
        train, test = np.split(np.random.default_rng(seed).permutation(len(y)), [120])
        streamed = learn_stream(estimator_class(random_state=seed), X[train], y[train], 1, 1)
        fitted = estimator_class(random_state=seed).fit(X[train], y[train])
        losses.append(fitted.score(X[test], y[test]) - streamed.score(X[test], y[test]))
    assert np.mean(losses) < 0.05


@pytest.mark.parametrize("library", LIBRARIES, ids=get_library_name)
def test_single_rows_of_a_frame_gain_categories_and_resume_exactly(library):
    frame, y = make_mixed_frame(library, 260, missing_fraction=0.2)
    model = learn_stream(create_seeded(IOLVQ), frame, y, 1, 1)
    assert sorted(model.categories_["colour"]) == ["blue", "green", "red"]
    assert not model._model.stream.samples
    test, y_test = make_mixed_frame(library, missing_fraction=0.2, seed=1)
    assert model.score(test, y_test) > 0.85
    state = model.kernel_state()
    assert_array_equal([predict_one(state, x) for x in model.as_rows(test)], model.predict(test))
    resumed, continuous = (
        learn_stream(create_seeded(IOLVQ), frame[:60], y[:60], 1, 3, between_chunks)
        for between_chunks in (lambda model: pickle.loads(pickle.dumps(model)), lambda model: model)
    )
    assert_array_equal(resumed.predict_proba(test), continuous.predict_proba(test))


def test_stream_of_single_rows_stores_no_identifier():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=220), "user": rng.integers(300, size=220)})
    frame["user"] = frame["user"].map("user{}@example.org".format)
    model = learn_stream(create_seeded(LVQ1), frame, frame["x"].to_numpy() > 0, 1, 1)
    assert b"example" not in pickle.dumps(model)


def test_given_prototypes_keep_their_values_through_refits():
    X, y = load_wine(return_X_y=True)
    model = LVQ1(init=(X[::20], y[::20]), scaling="standard", learning_rate=1e-12)
    assert_allclose(learn_stream(model, X[:40], y[:40], 1, 1).prototypes_, X[::20], rtol=1e-6)
    assert model.scaling_ == "standard"


def test_quantizer_recovers_from_single_rows():
    rng = np.random.default_rng(0)
    y = np.arange(300) % 2
    frame = pd.DataFrame({"x": rng.normal(y * 8.0) / 1000, "ward": np.array(["A", "B"])[y]})
    model = learn_stream(VectorQuantizer(2, random_state=0), frame, y, 1, 1)
    assert adjusted_rand_score(y, model.predict(frame)) == 1
