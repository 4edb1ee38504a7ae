"""Scaling of each code path with the thread count, and its limits on more cores."""

import contextlib
import os
import sys
import time
import timeit
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from unittest import mock

import faiss
import numpy as np
from numba import njit, prange
from numba.core.dispatcher import Dispatcher
from pykdtree.kdtree import KDTree
from sklearn.cluster import KMeans
from sklearn.ensemble import RandomForestClassifier

import fastlvq
from fastlvq.parallel.thread_pool import map_tasks, resolve_thread_count

from ..benchmarks.inputs import make_clusters
from ..measurement import measure_time
from .harness import read_points

SIMULATED_THREAD_COUNT = 16
SMALL_FIT_MODELS = (
    "OLVQ1",
    "IOLVQ",
    "BatchLVQ1",
    "KMeansClassifier",
    "GLVQ",
    "SoftLVQ",
    "CART",
    "Multiedit",
)


def _make_predict_case(n_rows, n_prototypes, n_coordinates):
    X, y = make_clusters(n_rows + n_prototypes, n_coordinates, "float32")
    init, X = (X[:n_prototypes], y[:n_prototypes]), X[n_prototypes:]
    model = fastlvq.LVQ1(init=init, n_steps=0, scaling=None).fit(*init)
    name = f"predict {n_rows:,} rows on {n_prototypes}×{n_coordinates}"
    peer_call = partial(faiss.knn, X, init[0], 1)

    def predict(n_jobs):
        model.n_jobs = n_jobs  # `set_params` would take a fifth of the shortest call
        return model.predict(X)

    return name, predict, "faiss", peer_call


def _make_search_case(name, X, y):
    X = X.astype(np.float32)

    def search(n_jobs):
        return fastlvq.KNNClassifier(3, scaling=None, n_jobs=n_jobs).fit(X, y).kneighbors()

    return f"all-rows k-NN, {name}", search, "pykdtree", lambda: KDTree(X).query(X, 4)


def _make_fit_case(model, name, X, y, peer_name=None, peer_call=None):
    def fit(n_jobs):
        return model.set_params(n_jobs=n_jobs).fit(X, y)

    return f"{type(model).__name__}, {name}", fit, peer_name, peer_call


def _iterate_cases(data_directory):
    """Yield a name, our call as a function of `n_jobs`, and the name and call of a peer or None."""
    for n_rows in (10_000, 200_000, 2_000_000):
        yield _make_predict_case(n_rows, 135, 32)
    yield _make_predict_case(50_000, 5000, 64)
    for name in ("shuttle", "skin") if data_directory else ():
        yield _make_search_case(name, *read_points(data_directory, name))
    yield _make_search_case("1,000,000×4", *make_clusters(1_000_000, 4))

    dataset = "200,000×8", *make_clusters(200_000, 8, "float32")
    yield _make_fit_case(fastlvq.WilsonEditing(scaling=None), *dataset)
    yield _make_fit_case(fastlvq.HartCondensing(scaling=None, random_state=0), *dataset)
    yield _make_fit_case(fastlvq.Multiedit(scaling=None, random_state=0), *dataset)

    X, y = make_clusters(500_000, 16, "float32")

    def fit_kmeans_per_class():
        for label in np.unique(y):
            KMeans(200, max_iter=30, random_state=0).fit(X[y == label])

    dataset = ("500,000×16", X, y)
    model = fastlvq.KMeansClassifier(200, max_iter=30, random_state=0)
    yield _make_fit_case(model, *dataset, "scikit-learn", fit_kmeans_per_class)
    yield _make_fit_case(fastlvq.BatchLVQ1(random_state=0), *dataset)
    yield _make_fit_case(fastlvq.OLVQ1(random_state=0), *dataset)
    yield _make_fit_case(fastlvq.CART(random_state=0), "50,000×16", X[:50_000], y[:50_000])
    if data_directory:
        letter = read_points(data_directory, "letter")
        fit_forest = partial(RandomForestClassifier(n_jobs=-1).fit, *letter)
        yield _make_fit_case(
            fastlvq.SoftLVQ(random_state=0), "letter", *letter, "forest", fit_forest
        )


def threads(data_directory):
    """Print milliseconds by thread count, and the ratio of the peer's time to ours on all cores."""
    thread_counts = sorted({1, 2, 4, resolve_thread_count(None)})
    thread_counts = [count for count in thread_counts if count <= os.cpu_count()]
    headings = " | ".join(f"n_jobs={count}, ms" for count in thread_counts)
    print(f"| work | {headings} | speedup | peer | ratio |")
    print("|---" * (len(thread_counts) + 4) + "|")
    for name, our_call, peer_name, peer_call in _iterate_cases(data_directory):
        times = [measure_time(partial(our_call, count), 0.5)[0] for count in thread_counts]
        ratio = f"{measure_time(peer_call, 0.5)[0] / times[-1]:.1f}" if peer_call else ""
        cells = [*(f"{1e3 * seconds:,.1f}" for seconds in times), f"{times[0] / times[-1]:.2f}"]
        print(f"| {name} | {' | '.join(cells)} | {peer_name or ''} | {ratio} |", flush=True)


def _measure_speedup(call, budget_seconds=2.0):
    """Return the median speedup of `call`. Thread counts alternate, so that drift affects both."""
    call(1)
    times = []
    while len(times) < 3 or np.sum(times) < budget_seconds:
        times.append([timeit.timeit(partial(call, n_jobs), number=1) for n_jobs in (1, None)])
    return np.median([serial / parallel for serial, parallel in times])


def small_fits(_):
    """Print the speedup of all threads over one in small default fits.

    No speedup should be far below 1.
    """
    shapes = (150, 4), (500, 16), (3000, 16), (15_000, 16), (500, 200)
    headers = [f"{n_rows:,}×{n_coordinates}" for n_rows, n_coordinates in shapes]
    print(f"| model | {' | '.join(headers)} |")
    print("|---" * (len(shapes) + 1) + "|")
    for name in SMALL_FIT_MODELS:
        model, speedups = getattr(fastlvq, name)(random_state=0), []
        for shape in shapes:
            _, fit, *_ = _make_fit_case(model, "", *make_clusters(*shape, "float32"))
            speedups.append(f"{_measure_speedup(fit):.2f}")
        print(f"| {name} | {' | '.join(speedups)} |", flush=True)


class _ThreadSimulator:
    """Replacement for `map_tasks` that runs tasks serially and estimates their parallel time.

    A call is assumed to take as long as its longest task or as its total time divided by `n_jobs`,
    whichever is greater.
    """

    def __init__(self):
        self.parallel_seconds, self.saved_seconds, self.n_kernel_calls = 0.0, 0.0, 0
        self._depth = 0

    def map_tasks(self, task, items, n_jobs, stop=None):
        if len(items) < 2 or n_jobs == 1:
            return [task(item) for item in items]
        results, max_task_seconds = [], 0.0
        start, saved_before = time.perf_counter(), self.saved_seconds
        self._depth += 1
        for item in items:
            task_start = time.perf_counter() - self.saved_seconds
            results.append(task(item))
            max_task_seconds = max(
                max_task_seconds, time.perf_counter() - self.saved_seconds - task_start
            )
        self._depth -= 1
        seconds = time.perf_counter() - start
        self.saved_seconds = saved_before + seconds - max(max_task_seconds, seconds / n_jobs)
        self.parallel_seconds += 0 if self._depth else seconds
        return results

    def wrap_kernel(self, kernel):
        def call_kernel(*arguments):
            self.n_kernel_calls += self._depth > 0
            return kernel(*arguments)

        return call_kernel

    @contextlib.contextmanager
    def patch_package(self):
        with contextlib.ExitStack() as patches:
            for name, module in list(sys.modules.items()):
                if not name.startswith("fastlvq.") or name.startswith("fastlvq.kernels"):
                    continue
                for key, value in list(vars(module).items()):
                    if value is map_tasks or isinstance(value, Dispatcher):
                        replacement = (
                            self.map_tasks if value is map_tasks else self.wrap_kernel(value)
                        )
                        patches.enter_context(mock.patch.object(module, key, replacement))
            yield


def serial_share(data_directory):
    """Print the serial fraction of each path, partitioned for 16 threads and run on one.

    The maximum speedup accounts for too few or too long tasks, not for memory or GIL contention.
    A thread reacquires the GIL after each kernel call and after NumPy's longer operations.
    """
    print(
        "| path | serial fraction, % | max speedup | kernel calls per thread |\n|---|---|---|---|"
    )
    for name, our_call, *_ in _iterate_cases(data_directory):
        our_call(SIMULATED_THREAD_COUNT)
        simulator = _ThreadSimulator()
        with simulator.patch_package():
            start = time.perf_counter()
            our_call(SIMULATED_THREAD_COUNT)
            seconds = time.perf_counter() - start
        serial_fraction = 1 - simulator.parallel_seconds / seconds
        speedup = seconds / (seconds - simulator.saved_seconds)
        n_calls = simulator.n_kernel_calls / SIMULATED_THREAD_COUNT
        print(
            f"| {name} | {100 * serial_fraction:.1f} | {speedup:.1f} | {np.ceil(n_calls):,.0f} |",
            flush=True,
        )


@njit(nogil=True)
def _run_busy_loop(n_steps):
    """Run `n_steps` dependent operations without memory access."""
    value = 0.0
    for _ in range(n_steps):
        value = 0.5 * value + 1.0
    return value


@njit(parallel=True)
def _run_in_prange(n_steps, n_tasks):
    total = 0.0
    for _ in prange(n_tasks):
        total += _run_busy_loop(n_steps)
    return total


def _run_on_new_threads(n_steps, n_tasks):
    with ThreadPoolExecutor(n_tasks - 1) as pool:
        pool.map(_run_busy_loop, [n_steps] * (n_tasks - 1))
        _run_busy_loop(n_steps)


def _run_on_thread_pool(n_steps, n_tasks):
    map_tasks(_run_busy_loop, [n_steps] * n_tasks, n_tasks)


def mechanisms(_):
    """Print median microseconds of a kernel on one thread, and parallelized in three ways."""

    def measure_median(call, *arguments):
        time.sleep(0.1)  # the threads of `prange` busy-wait briefly
        return 1e6 * np.median(timeit.repeat(partial(call, *arguments), number=1, repeat=101))

    n_threads = max(resolve_thread_count(None), 2)
    methods = _run_on_new_threads, _run_on_thread_pool, _run_in_prange
    print("| one thread | new threads | thread pool | prange |\n|---|---|---|---|")
    for n_steps in (30_000, 100_000, 300_000, 1_000_000, 10_000_000):
        parallel_times = [
            measure_median(method, n_steps // n_threads, n_threads) for method in methods
        ]
        print(
            "|",
            " | ".join(
                f"{value:,.0f}"
                for value in [measure_median(_run_busy_loop, n_steps), *parallel_times]
            ),
            "|",
        )


TABLES = [threads, small_fits, serial_share, mechanisms]
