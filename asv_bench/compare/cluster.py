"""A local Dask cluster, on the loopback address."""

import time
from contextlib import contextmanager
from functools import partial

import dask.array as da
import joblib
from dask.distributed import Client, LocalCluster

import fastlvq
from fastlvq import distributed

from ..benchmarks.inputs import make_clusters
from ..measurement import measure_time
from .harness import ResultRow

WORKER_BYTES = 600_000_000


@contextmanager
def _open_cluster(n_workers):
    options = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "memory_limit": WORKER_BYTES,
    }
    with (
        LocalCluster(n_workers=n_workers, threads_per_worker=1, **options) as cluster,
        Client(cluster),
    ):
        yield


def _run_study(n_repeats):
    generator = partial(fastlvq.datasets.make_thesis_intervals, 2)
    with joblib.parallel_config(backend="dask"):
        fastlvq.study.compare(
            {"soft": fastlvq.SoftLVQ(n_jobs=1)},
            generator=generator,
            n_repeats=n_repeats,
            random_state=0,
        )


def workers(_):
    """Time a study of 60 fits and Wilson editing in 6 blocks, on two workers against one.

    Each worker has one thread.
    """
    X, y = make_clusters(120_000, 16)
    times = []
    for n_workers in (2, 1):
        with _open_cluster(n_workers):
            blocks = da.from_array(X, (20_000, -1)).persist()
            calls = (
                partial(_run_study, 60),
                partial(distributed.edit, fastlvq.WilsonEditing(scaling=None), blocks, y),
            )
            times.append([measure_time(call, 0)[0] for call in calls])
    yield ResultRow("study", "60 fits", *(pair[0] for pair in times))
    yield ResultRow("editing", "120,000×16", *(pair[1] for pair in times))


def beyond_memory(_):
    """Run two workers on an array of four times their memory limits, generated block by block."""
    block_rows = 200_000
    n_blocks = 4 * 2 * WORKER_BYTES // (block_rows * 16 * 8) + 1
    y = da.arange(n_blocks * block_rows, chunks=block_rows) % 2
    X = da.random.default_rng(0).random((len(y), 16), chunks=(block_rows, -1)) + 0.2 * y[:, None]
    with _open_cluster(2):
        start = time.perf_counter()
        model = distributed.fit(fastlvq.KMeansClassifier(4, max_iter=2, random_state=0), X, y)
        fit_end = time.perf_counter()
        error = (distributed.predict(model, X) != y).mean().compute()
    print(
        f"{X.nbytes / 1e9:.1f} GB: two iterations of k-means in {fit_end - start:.0f} s, "
        f"prediction in {time.perf_counter() - fit_end:.0f} s, error {error:.1%}."
    )


TABLES = [workers, beyond_memory]
