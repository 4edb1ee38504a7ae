import ctypes
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numba import njit
from numpy.testing import assert_allclose, assert_array_equal

import fastlvq
from fastlvq.embed import EntryPoints
from fastlvq.kernels import (
    ABSTAINED,
    learn_one,
    predict_one,
    predict_or_abstain_one,
    predict_proba_one,
    try_typicality_one,
    typicality_one,
)
from tests.catalogue import ONLINE, create_seeded
from tests.data import make_blobs
from tests.embed.hosts import THRESHOLDS, compute_expected_abstentions
from tests.processes import run_python, start_python, wait_for_output

MODELS = [
    fastlvq.IOLVQ(n_prototypes=60, random_state=0),
    fastlvq.KMeansClassifier(3, random_state=0),
    fastlvq.SoftLVQ(n_prototypes=9, random_state=0),
    fastlvq.GLVQ("local_matrix", n_prototypes=6, random_state=0),
    fastlvq.CART(random_state=0),
    fastlvq.KNNClassifier(4, weights="distance"),
]


@njit
def predict_rows(state, X, indices, probabilities):
    for row in range(len(X)):
        indices[row] = predict_one(state, X[row])
        if predict_proba_one(state, X[row], probabilities[row]) != indices[row]:
            indices[row] = -1


@njit
def predict_or_abstain_rows(state, X, indices, typicality):
    for row in range(len(X)):
        indices[row] = predict_or_abstain_one(state, X[row], *THRESHOLDS)
        typicality[row] = try_typicality_one(state, X[row])


@njit
def learn_rows(state, X, y):
    for row in range(len(X)):
        learn_one(state, X[row], y[row])


@pytest.mark.slow
@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
@pytest.mark.parametrize(("intervals", "dtype"), [(False, "f8"), (True, "f4")])
def test_compiled_loop_matches_estimator(model, intervals, dtype):
    X, y = make_blobs(900, intervals=intervals, deviation=2)
    model.fit(X[:400].astype(dtype), y[:400])
    X[-20:] *= 100
    indices, probabilities = np.empty(len(X), int), np.empty((len(X), 3))
    predict_rows(model.kernel_state(), X, indices, probabilities)
    assert_array_equal(indices, model.predict(X))
    assert_allclose(probabilities, model.predict_proba(X), rtol=1e-4)
    assert_array_equal(probabilities.argmax(axis=1), indices)

    typicality, (expected, is_robust) = np.empty(len(X)), compute_expected_abstentions(model, X)
    predict_or_abstain_rows(model.kernel_state(), X, indices, typicality)
    assert 0 < np.mean(expected == ABSTAINED) < 1
    assert_array_equal(indices[is_robust], expected[is_robust])
    if hasattr(model, "typicality"):
        assert_allclose(typicality, model.typicality(X), rtol=1e-12)
    else:
        with pytest.raises(ValueError, match="no typicality"):
            typicality_one(model.kernel_state(), X[0])


def test_ties_go_to_lowest_prototype_index():
    rng = np.random.default_rng(0)
    X, y = rng.integers(0, 3, (500, 3)) * 1.0, rng.integers(0, 3, 500)
    model = fastlvq.LVQ1(init=(X[:40], y[:40]), n_steps=0).fit(X, y)
    indices, probabilities = np.empty(len(X), int), np.empty((len(X), 3))
    predict_rows(model.kernel_state(), X + 0.5, indices, probabilities)
    assert_array_equal(indices, model.predict(X + 0.5))
    assert_array_equal(probabilities.argmax(axis=1), indices)


@pytest.mark.parametrize("cls", ONLINE)
def test_learning_equals_partial_fit(cls):
    X, y = make_blobs(600, deviation=2)
    model = create_seeded(cls, n_prototypes=20).partial_fit(X[:200], y[:200])
    state, initial_prototypes = model.kernel_state(insertion_typicality=0), model.prototypes_.copy()
    learn_rows(state, X[200:], y[200:])
    assert_array_equal(model.prototypes_, initial_prototypes)
    restored = model.with_kernel_state(state).partial_fit(X, y)
    model.partial_fit(X[200:], y[200:]).partial_fit(X, y)
    assert_array_equal(restored.prototypes_, model.prototypes_)
    assert_array_equal(restored.relevances_, model.relevances_)
    assert restored.n_steps_ == model.n_steps_
    with pytest.raises(ValueError, match="another model"):
        model.with_kernel_state(create_seeded(cls, n_prototypes=5).fit(X, y).kernel_state())


def test_invalid_calls_raise_and_leave_state_unchanged():
    X, y = make_blobs(intervals=True)
    state = fastlvq.OLVQ1().fit(X, y).kernel_state()
    tiles, valid_row = state.tiles.copy(), X[0].ravel()
    for x, message in [
        (valid_row[:5], "shape and length"),
        (np.append(valid_row, 1), "shape and length"),
        (valid_row * np.nan, "NaN"),
        (valid_row * 1e200, "overflow"),
        (-valid_row, "inverted"),
    ]:
        with pytest.raises(ValueError, match=message):
            predict_one(state, x)
        with pytest.raises(ValueError, match=message):
            learn_one(state, x, 0)
    with pytest.raises(ValueError, match="shape and length"):
        predict_one(state, valid_row.reshape(2, 3))
    with pytest.raises(ValueError, match="class_index"):
        learn_one(state, valid_row, 3)
    with pytest.raises(ValueError, match="one float64 for each class"):
        predict_proba_one(state, valid_row, np.empty(2))
    with pytest.raises(ValueError, match="from 0 to 1"):
        predict_or_abstain_one(state, valid_row, 80.0)
    with pytest.raises(ValueError, match="does not learn online"):
        learn_one(fastlvq.KMeansClassifier().fit(X, y).kernel_state(), valid_row, 0)
    assert_array_equal(state.tiles, tiles)


def test_type_errors_name_the_argument():
    X, y = make_blobs()
    model = fastlvq.OLVQ1().fit(X, y)
    state, frame = model.kernel_state(), pd.DataFrame(X)
    for x in [[1.0, 2, 3], (1, 2, 3), 1.0, None, "row", frame.iloc[0], frame[:1], X[0] * 1j]:
        with pytest.raises(TypeError, match="x must be one row as a NumPy array"):
            predict_one(state, x)
    with pytest.raises(TypeError, match="x must be one row"):
        njit(lambda state: predict_one(state, 1.0))(state)
    with pytest.raises(TypeError, match="state must be what"):
        predict_one(model, X[0])
    with pytest.raises(TypeError, match="out must be"):
        predict_proba_one(state, X[0], np.empty(3, np.int64))
    with pytest.raises(TypeError, match="class_index must be an integer"):
        learn_one(state, X[0], 0.5)


@pytest.mark.integration
def test_widest_accepted_model_fits_128_kib_stack():
    code = """
        import threading, numpy as np, fastlvq
        from fastlvq.kernels import learn_one, predict_or_abstain_one

        def make_state(width, scaling):
            X = np.random.default_rng(0).normal(size=(24, width))
            model = fastlvq.LVQ1(n_prototypes=2, n_steps=0, scaling=scaling)
            return model.partial_fit(X, np.arange(24) % 2).kernel_state(), X[0]

        def call_kernels(state, x):
            learn_one(state, x, 0)
            print(predict_or_abstain_one(state, x, 0.0, 0.0) >= 0, end=" ")

        threading.stack_size(128 * 1024)
        for width, scaling in [(12_280, None), (4_090, "standard")]:
            call_kernels(*(arguments := make_state(width, scaling)))  # compiling needs more stack
            (thread := threading.Thread(target=call_kernels, args=arguments)).start()
            thread.join()
            try:
                make_state(width + 10, scaling)
            except ValueError as error:
                print("bytes of stack" in str(error), end=" ")
    """
    assert run_python(code).split() == ["True"] * 6


@pytest.mark.slow
def test_probability_typicality_and_abstention_entry_points_match_estimator():
    X, y = make_blobs(300, deviation=2)
    model = create_seeded(fastlvq.OLVQ1).fit(X, y)
    entry_points, rows = EntryPoints(model.kernel_state()), np.vstack([X, [np.inf, 0, 0]])
    pointer, size = ctypes.c_void_p, ctypes.c_int64

    def call_entry_point(address, out, *thresholds):
        argument_types = pointer, pointer, size, size, pointer, *[ctypes.c_double] * len(thresholds)
        function = ctypes.CFUNCTYPE(ctypes.c_int, *argument_types)(address)
        assert (
            function(entry_points.handle, rows.ctypes.data, 301, 3, out.ctypes.data, *thresholds)
            == -1
        )
        return out

    expected = np.vstack([model.predict_proba(X), [np.nan] * 3])
    assert_allclose(call_entry_point(entry_points.predict_proba, np.empty((301, 3))), expected)
    assert_allclose(
        call_entry_point(entry_points.typicality, np.empty(301)), [*model.typicality(X), -1]
    )
    actual = call_entry_point(entry_points.predict_or_abstain, np.empty(301, np.int64), *THRESHOLDS)
    assert_array_equal(actual, [*compute_expected_abstentions(model, X)[0], -1])


@pytest.mark.slow
def test_predict_and_learn_entry_points_match_estimator():
    X, y = make_blobs(4000)
    model = create_seeded(fastlvq.AdaptiveOLVQ).fit(X[:300], y[:300])
    entry_points = EntryPoints(model.kernel_state(insertion_typicality=0))
    pointer, size = ctypes.c_void_p, ctypes.c_int64
    prototype = ctypes.CFUNCTYPE(ctypes.c_int, pointer, pointer, size, size, pointer)
    predict, learn = prototype(entry_points.predict), prototype(entry_points.learn)

    def predict_batch(rows):
        indices = np.empty(len(rows), np.int64)
        status = predict(entry_points.handle, rows.ctypes.data, *rows.shape, indices.ctypes.data)
        return status, indices.tolist()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(predict_batch, [X] * 4)) == [(0, model.predict(X).tolist())] * 4
    assert predict_batch(np.array([X[0], [0, np.nan, 0]])) == (-1, [model.predict(X[:1])[0], -1])
    assert predict_batch(X[:, :2].copy())[0] == -2
    assert predict(None, X.ctypes.data, 1, 3, y.ctypes.data) == -5
    assert learn(entry_points.handle, X.ctypes.data, 1, 3, (y + 3).ctypes.data_as(pointer)) == -3
    assert learn(entry_points.handle, X.ctypes.data, *X.shape, y.ctypes.data) == 0
    assert_array_equal(
        model.with_kernel_state(entry_points.state).prototypes_, model.partial_fit(X, y).prototypes_
    )


@pytest.fixture
def expected_sum(tmp_path):
    """Save a model and its rows in `tmp_path`, and return the sum of its predictions."""
    X, y = make_blobs(500, deviation=2)
    model = create_seeded(fastlvq.IOLVQ).fit(X, y)
    fastlvq.save(model, tmp_path / "model.npz")
    np.save(tmp_path / "X.npy", X)
    return model.predict(X).sum()


@pytest.mark.integration
def test_compiled_loops_do_not_allocate_or_import_scikit_learn(expected_sum, tmp_path):
    code = """
        import sys, numba, numpy as np, fastlvq
        from fastlvq.kernels import learn_one, try_predict_one
        from numba.core.runtime import rtsys

        @numba.njit(parallel=True)
        def sum_predictions(state, X):
            result = 0
            for row in numba.prange(len(X)):
                result += try_predict_one(state, X[row])
            return result

        @numba.njit
        def learn_rows(state, X):
            for row in range(len(X)):
                learn_one(state, X[row], try_predict_one(state, X[row]))

        def count_allocations(X):
            before = rtsys.get_allocation_stats().alloc
            learn_rows(state, X)
            return rtsys.get_allocation_stats().alloc - before

        state, _ = fastlvq.load_kernel_state("model.npz")
        X = np.tile(np.load("X.npy"), (1000, 1))  # enough calls to overflow a stack that leaks
        print(sum_predictions(state, X) // 1000, end=" ")
        print(count_allocations(X) - count_allocations(X[:1]), "sklearn" in sys.modules)
    """
    assert run_python(code, tmp_path, NUMBA_NRT_STATS=1) == f"{expected_sum} 0 False"


@pytest.mark.integration
def test_concurrent_processes_can_share_an_empty_cache(expected_sum, tmp_path):
    code = """
        import numpy as np, fastlvq
        state, _ = fastlvq.load_kernel_state("model.npz")
        print(sum(fastlvq.kernels.predict_one(state, x) for x in np.load("X.npy")))
    """
    processes = [start_python(code, tmp_path, NUMBA_CACHE_DIR=tmp_path / "cache") for _ in range(8)]
    assert [wait_for_output(process) for process in processes] == [str(expected_sum)] * 8
