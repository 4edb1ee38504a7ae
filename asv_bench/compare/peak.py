"""Throughput of the main kernels, relative to the peak of one core."""

from functools import partial

import numpy as np
from numba import njit

import fastlvq
from fastlvq.kernels.neighbors.distance import compute_exact_distance, compute_fused_distance
from fastlvq.kernels.runtime.arrays import as_readonly_contiguous
from fastlvq.kernels.simd.primitives import add_products, disable_unrolling, load_panel, store_panel
from fastlvq.kernels.simd.tiles import allocate_tiles, to_tiles
from fastlvq.neighbors.brute_force import BruteForce
from fastlvq.neighbors.kd_tree import KDTree
from fastlvq.neighbors.prefilters import NO_LABELS, Cascade, Int16Prefilter, build_float32_prefilter
from fastlvq.preprocessing.validation import as_table

from ..benchmarks.inputs import make_clusters
from ..measurement import measure_time

_N_STEPS, _TILE_INDICES = 2_000_000, (0, 1, 2, 3, 4, 5)


@njit
def _run_multiply_adds(tiles):
    """Run independent multiply-adds without memory access."""
    totals, factor = load_panel(tiles, _TILE_INDICES, 0), load_panel(tiles, 0, 0)
    for _ in range(_N_STEPS):
        disable_unrolling()
        totals = add_products(totals, factor, factor)
    store_panel(tiles, _TILE_INDICES, 0, totals)


@njit
def _run_distance_loop(X, tiles, is_exact, out):
    """Compute distances to one tile, which stays in the L1 cache."""
    for _ in range(_N_STEPS // X.shape[1]):
        if is_exact:
            store_panel(out, (0, 1, 2), 0, compute_exact_distance(X, (0, 1, 2), tiles, 0, None))
        else:
            store_panel(out, (0, 1, 2), 0, compute_fused_distance(X, (0, 1, 2), tiles, 0, None))


def _measure_peak_rate(dtype):
    """Return the multiply-adds per second in `dtype`."""
    tiles = allocate_tiles(len(_TILE_INDICES), 1, dtype)
    tiles[:] = 0
    return _N_STEPS * tiles.size / measure_time(partial(_run_multiply_adds, tiles))[0]


def _iterate_kernels():
    """Yield the name, dtype, multiplication count and single-threaded call of each kernel."""
    X = np.ones((3, 100))
    for name, is_exact in [("exact", True), ("fused", False)]:
        call = partial(_run_distance_loop, X, to_tiles(X, 0), is_exact, allocate_tiles(3, 1, "f8"))
        yield f"the {name} distance alone", "f8", 3 * 8 * _N_STEPS, call
    for n_prototypes, n_coordinates in [(135, 32), (520, 16), (200, 256), (5000, 64)]:
        X = as_readonly_contiguous(make_clusters(4000 + n_prototypes, n_coordinates, "f4")[0])
        vectors, n_products = X[:n_prototypes], X.size * n_prototypes
        no_weights = as_readonly_contiguous(vectors[:, :0])
        cascade = Cascade(vectors, no_weights, build_float32_prefilter(vectors, no_weights))
        int16_stage = Int16Prefilter.build(vectors).get_stage()
        for name, int16_prefilter in [("float32", None), ("int16", int16_stage)]:
            call = partial(cascade.find_winners, X, int16_prefilter, None, NO_LABELS)
            yield (
                f"{name} prefilter and reranking, {n_prototypes}×{n_coordinates}",
                "f4",
                n_products,
                call,
            )
    X, y = make_clusters(4000, 64)
    rows, groups = as_readonly_contiguous(X), y[:500]
    yield (
        "exact brute force, 500×64",
        "f8",
        X.size * 500,
        partial(BruteForce(X[:500]).compute_group_distances, rows, groups, 10),
    )
    leaf = KDTree.from_single_leaf(X_float32 := as_readonly_contiguous(X, "f4"))
    yield (
        "3 neighbours in a leaf, 4000×64",
        "f4",
        X.size * len(X),
        partial(leaf.search, X_float32, *leaf.sort_queries(X_float32, 1), 3),
    )
    for n_prototypes, n_coordinates in [(135, 32), (520, 16), (200, 256)]:
        for name, intervals, products_per_coordinate in [("OLVQ1", False, 1), ("IOLVQ", True, 1.5)]:
            X, y = make_clusters(2000, n_coordinates, intervals=intervals)
            model = getattr(fastlvq, name)(
                init=(X[:n_prototypes], y[:n_prototypes]),
                n_steps=100_000,
                early_stopping=False,
                scaling=None,
                n_jobs=1,
            )
            yield (
                f"{name} fit, {n_prototypes}×{n_coordinates}",
                "f8",
                products_per_coordinate * n_prototypes * n_coordinates * model.n_steps,
                partial(model.fit, X, y),
            )
    X, y = make_clusters(20_000, 32)
    model = fastlvq.FuzzyCMeans(
        init=X[:24] + 0.1, fuzzifier=2.0, max_iter=20, tol=0, scaling=None, n_jobs=1
    )
    yield "fuzzy c-means fit, 24×32", "f8", 2 * 24 * X.size * 20, partial(model.fit, X)
    model = fastlvq.SoftLVQ(n_prototypes=240, n_steps=0, n_jobs=1).fit(X, y)
    yield (
        "SoftLVQ predict, 240×64",
        "f4",
        len(X) * (2 * 240 * 64 + 32 * 32),
        partial(model.predict, X),
    )


def peak(_):
    """Print multiplications per second on one core, relative to multiply-adds in registers.

    The int16 prefilter is relative to the float32 peak, and validation to NumPy's `max`.
    """
    peaks = {dtype: _measure_peak_rate(dtype) for dtype in ("f4", "f8")}
    print("| kernel | billions per second | fraction of peak |\n|---|---|---|")
    for dtype, rate in peaks.items():
        print(f"| peak, {np.dtype(dtype)} | {rate / 1e9:.1f} | |")
    for name, dtype, n_products, call in _iterate_kernels():
        rate = n_products / measure_time(call, 0.5)[0]
        print(f"| {name} | {rate / 1e9:.1f} | {rate / peaks[dtype]:.0%} |", flush=True)
    X = np.ones((4_000_000, 16))
    validation_rate, read_rate = (
        X.nbytes / measure_time(call)[0] for call in (as_table(X).read_rows, X.max)
    )
    fraction = validation_rate / read_rate
    print(f"| validating 512 MB, in bytes | {validation_rate / 1e9:.1f} | {fraction:.0%} |")


TABLES = [peak]
