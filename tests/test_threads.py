"""Which threads run the tasks of a call, and how often they return to Python."""

import os
import threading
import time
import weakref
from functools import partial

import numba
import numpy as np
import pytest
from joblib import Parallel, delayed
from numpy.testing import assert_array_equal
from scipy.spatial import cKDTree
from threadpoolctl import threadpool_info, threadpool_limits

import fastlvq
from fastlvq.neighbors.duplicates import find_duplicates
from fastlvq.neighbors.kd_tree import KDTree
from fastlvq.neighbors.prefilters import Cascade
from fastlvq.parallel import thread_pool
from fastlvq.parallel.context import open_progress_bar
from fastlvq.parallel.row_ranges import gather_rows, map_row_ranges
from fastlvq.parallel.thread_pool import map_tasks, resolve_thread_count
from tests.catalogue import ESTIMATORS, create_seeded
from tests.data import make_blobs
from tests.processes import run_python


@pytest.fixture
def model():
    return fastlvq.LVQ1(n_prototypes=100, random_state=0, n_jobs=4).fit(*make_blobs(1000, 20))


def record_search_threads(model, n_rows, *, n_threads=1):
    """Return the thread of each compiled search in `predict`. The first `n_threads` synchronize."""
    threads, find_winners, barrier = [], Cascade.find_winners, threading.Barrier(n_threads)

    def record_search(*arguments):
        threads.append(threading.current_thread())
        if len(threads) <= n_threads:
            barrier.wait(60)
        return find_winners(*arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Cascade, "find_winners", record_search)
        model.predict(np.random.default_rng(0).normal(size=(n_rows, 20)))
    return threads


def test_small_prediction_runs_on_the_calling_thread(model):
    assert record_search_threads(model, 5000) == [threading.current_thread()]


def count_requested_workers(fit):
    counts, submit_request = [], thread_pool._pool.submit_request

    def record_request(request, count):
        counts.append(count)
        submit_request(request, count)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(thread_pool._pool, "submit_request", record_request)
        fit()
    return max(counts, default=0)


@pytest.mark.parametrize("estimator_class", ESTIMATORS)
def test_small_fit_runs_on_the_calling_thread(estimator_class):
    model = (
        create_seeded(estimator_class, n_jobs=16)
        if "n_jobs" in estimator_class().get_params()
        else create_seeded(estimator_class)
    )
    assert count_requested_workers(lambda: model.fit(*make_blobs(150, 4))) == 0


@pytest.mark.parametrize("estimator_class", [fastlvq.IOLVQ, fastlvq.SoftLVQ])
def test_long_fold_runs_are_concurrent(estimator_class):
    model = create_seeded(estimator_class, n_prototypes=100, n_jobs=4)
    assert count_requested_workers(lambda: model.fit(*make_blobs(500, 16))) >= 2


def test_each_thread_predicts_its_rows_in_one_kernel_call(model):
    threads = record_search_threads(model, 100_000, n_threads=4)
    assert len(threads) == len(set(threads)) == 4


def test_thread_count_is_limited_by_the_cost(model):
    assert len(record_search_threads(model.set_params(n_jobs=64), 15_000, n_threads=2)) == 2


def test_large_prediction_runs_on_the_calling_thread_with_one_job(model):
    threads = record_search_threads(model.set_params(n_jobs=1), 100_000)
    assert set(threads) == {threading.current_thread()}


@pytest.mark.integration
def test_workers_are_reused_shared_by_nested_calls_and_exit_when_idle():
    code = """
        import threading, time
        from fastlvq.parallel.thread_pool import map_tasks
        def run_inner(_): time.sleep(0.001); return threading.current_thread()
        def run_outer(_): return map_tasks(run_inner, range(4), 3)
        results = [threads for _ in range(9) for threads in map_tasks(run_outer, range(4), 3)]
        seen = {thread for threads in results for thread in threads}
        for thread in seen - {threading.current_thread()}: thread.join(60)
        print(len(seen), threading.active_count())
    """
    assert run_python(code) == "3 1"


def run_nested_call(inner_task):
    """On two threads, let the worker start two tasks that synchronize and run `inner_task`."""
    caller, barrier = threading.current_thread(), threading.Barrier(2)

    def run_inner_task(_):
        barrier.wait(60)
        return inner_task(threading.current_thread() is caller)

    def run_outer_task(_):
        barrier.wait(60)
        return (
            [] if threading.current_thread() is caller else map_tasks(run_inner_task, range(2), 2)
        )

    with pytest.MonkeyPatch.context() as patch:
        # A new pool has no idle workers from earlier calls.
        patch.setattr(thread_pool, "_pool", thread_pool._Pool())
        return sorted(max(map_tasks(run_outer_task, range(2), 2)))


def test_idle_caller_runs_tasks_of_an_inner_call():
    assert run_nested_call(lambda is_on_caller: is_on_caller) == [False, True]


def test_keyboard_interrupt_propagates_from_an_inner_task_on_the_caller():
    def interrupt_caller(is_on_caller):
        if is_on_caller:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_nested_call(interrupt_caller)


def test_worker_error_propagates_and_cancels_remaining_tasks():
    caller, started, stop = threading.current_thread(), [], threading.Event()

    def run_task(item):
        started.append(item)
        if threading.current_thread() is not caller:
            raise KeyError(item)
        stop.wait(60)

    with pytest.raises(KeyError):
        map_tasks(run_task, range(100), 2, stop)
    assert len(started) <= 2


def test_long_task_is_cancelled_when_another_fails():
    barrier = threading.Barrier(2)

    def run_task(item):
        barrier.wait(60)
        with open_progress_bar(False, "", None, "") as progress_callback:
            while item:
                progress_callback(1)
        raise KeyError

    with pytest.raises(KeyError):
        map_tasks(run_task, range(2), 2)
    assert map_tasks(abs, [-1, -2], 2) == [1, 2]


def test_finished_call_holds_no_data_while_the_pool_is_busy(monkeypatch):
    queued_requests = []
    monkeypatch.setattr(thread_pool, "resolve_thread_count", lambda _: 2)
    monkeypatch.setattr(
        thread_pool._pool, "submit_request", lambda request, _: queued_requests.append(request)
    )
    arrays = [np.ones(3) for _ in range(3)]
    arrays += map_tasks(partial(np.add, arrays[0]), arrays[1:], 2)
    references = list(map(weakref.ref, arrays))
    arrays.clear()
    assert [reference() for reference in references] == [None] * 5
    queued_requests.pop()()  # a late worker finds no task


def test_no_task_outlives_its_call():
    caller, barrier, finished = threading.current_thread(), threading.Barrier(2), []

    def run_task(item):
        barrier.wait(60)
        if threading.current_thread() is caller:
            raise KeyboardInterrupt
        time.sleep(0.05)
        finished.append(item)

    with pytest.raises(KeyboardInterrupt):
        map_tasks(run_task, range(2), 2)
    assert len(finished) == 1


def test_thread_count_respects_numba_threadpoolctl_and_joblib_limits(monkeypatch):
    with threadpool_limits(1):
        assert [resolve_thread_count(n_jobs) for n_jobs in (None, -1, 3)] == [1, 1, 3]
    n_workers = resolve_thread_count(None) + 1
    assert Parallel(n_workers)([delayed(resolve_thread_count)(None)]) == [1]
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 1)
    assert resolve_thread_count(None) == 1


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_thread_count_follows_affinity_changes():
    resolve_thread_count(None)
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        assert resolve_thread_count(None) == 1
    finally:
        os.sched_setaffinity(0, cores)


@pytest.mark.parametrize("n_jobs", [1, 2, 16])
@pytest.mark.parametrize("n_rows", [0, 1, 17, 999, 300_001])
@pytest.mark.parametrize("row_cost", [1, 5000, 1e7])
def test_row_ranges_cover_each_row_once(n_rows, row_cost, n_jobs):
    ranges = map_row_ranges(lambda row_range: range(n_rows)[row_range], n_rows, row_cost, n_jobs)
    assert [row for row_range in ranges for row in row_range] == list(range(n_rows))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("scaling", [None, "rank"])
@pytest.mark.parametrize("estimator_class", [fastlvq.LVQ1, fastlvq.IOLVQ])
def test_fused_prediction_matches_stages_on_missing_tied_and_invalid_values(
    estimator_class, scaling, dtype
):
    rng = np.random.default_rng(0)
    X = rng.integers(3, size=(4001, 9)).astype(dtype)
    parameters = {"n_prototypes": 120, "init": "random", "n_steps": 30, "random_state": 0}
    model = estimator_class(scaling=scaling, **parameters).fit(X[:900], rng.integers(9, size=900))
    X[rng.integers(len(X), size=5), 2] = np.nan
    nearest = model.prototype_labels_[model.transform(X).argmin(axis=1)]
    expected = np.where(np.isnan(X[:, 2]), model.predict_proba(X).argmax(axis=1), nearest)
    assert_array_equal(model.predict(X), expected)
    X[3999, 4] = np.inf
    with pytest.raises(ValueError, match="infinity, first in row 3999, feature 4"):
        model.predict(X)


def test_duplicates_trees_and_gathers_are_correct_on_several_threads():
    rng = np.random.default_rng(0)
    X = rng.integers(400, size=(150_000, 2)).astype(float)
    _, originals, inverse = np.unique(X @ [400, 1], return_index=True, return_inverse=True)
    duplicates = find_duplicates(X, None, 3)
    assert_array_equal(duplicates.originals, originals[inverse])
    assert_array_equal(duplicates.ranks[originals], 1 - np.bincount(inverse))
    serial, parallel = (KDTree.build(X, originals, n_jobs).arrays for n_jobs in (1, 3))
    assert_array_equal(serial.nodes, parallel.nodes)
    assert_array_equal(serial.lower, parallel.lower)
    assert_array_equal(gather_rows(X, inverse, 3), X[inverse])


def test_tree_built_in_several_rounds_matches_scipy():
    X = np.random.default_rng(0).normal(size=(140_000, 2))
    ids = fastlvq.KNNClassifier(2, scaling=None, n_jobs=3).fit(X, X[:, 0] > 0).kneighbors()[1]
    assert_array_equal(ids, cKDTree(X).query(X, 3)[1][:, 1:])


@pytest.mark.parametrize("estimator_class", [fastlvq.Multiedit, fastlvq.HartCondensing])
def test_editors_do_not_depend_on_the_thread_count(estimator_class):
    X, y = make_blobs(80_000, 3, deviation=2)
    serial, parallel = (
        estimator_class(random_state=0, n_jobs=n_jobs).fit(X, y) for n_jobs in (1, 3)
    )
    assert_array_equal(serial.sample_indices_, parallel.sample_indices_)


def get_blas_thread_counts():
    libraries = [
        library for library in threadpool_info() if library.get("threading_layer") == "pthreads"
    ]
    return {library["num_threads"] for library in libraries} or pytest.skip(
        "needs a BLAS with threads"
    )


@pytest.mark.integration
def test_blas_limit_is_temporary_and_applies_only_on_the_main_thread():
    code = """
        import threading
        from fastlvq.parallel.blas import limit_blas_threads
        from tests.test_threads import get_blas_thread_counts, threadpool_limits
        threadpool_limits(3, "blas")
        report = limit_blas_threads()(lambda: print(*get_blas_thread_counts()))
        report()
        other = threading.Thread(target=report)
        other.start()
        other.join()
        print(*get_blas_thread_counts())
    """
    get_blas_thread_counts()  # skips without a threaded BLAS
    assert run_python(code).split() == ["1", "3", "3"]


def test_fits_on_any_thread_restore_the_blas_thread_count():
    def fit_model(_):
        fastlvq.GLVQ("matrix", n_steps=500, n_jobs=3).fit(*make_blobs(300, 40))

    expected = get_blas_thread_counts()
    for _ in range(3):
        map_tasks(fit_model, range(3), 3)
        fit_model(None)
    assert get_blas_thread_counts() == expected


@pytest.mark.integration
def test_blas_limit_does_not_affect_openmp():
    pytest.importorskip("faiss")  # it loads such a BLAS
    code = """
        import faiss
        from fastlvq.parallel.blas import limit_blas_threads
        faiss.omp_set_num_threads(3)
        print(limit_blas_threads()(faiss.omp_get_max_threads)())
    """
    assert run_python(code) == "3"
