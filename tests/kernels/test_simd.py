import numpy as np
import pytest
from numba import njit
from numpy.testing import assert_allclose, assert_array_equal

from fastlvq.kernels.online import sweep
from fastlvq.kernels.simd import llvm
from fastlvq.kernels.simd.elementary import exp2, log2
from fastlvq.kernels.simd.primitives import add_byte_products, load_panel, store_panel
from fastlvq.kernels.simd.tiles import allocate_tiles, fill_tile, from_tiles, to_tiles
from tests.processes import run_python


@njit
def apply_exp2_and_log2(tiles):
    for tile in range(len(tiles)):
        store_panel(tiles, tile, 0, exp2(load_panel(tiles, tile, 0), tiles.itemsize))
        store_panel(tiles, tile, 1, log2(load_panel(tiles, tile, 1), tiles.itemsize))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_elementary_functions_are_accurate(dtype):
    values = np.column_stack([np.linspace(-100, 30, 9999), np.logspace(-30, 9, 9999)]).astype(dtype)
    tiles = to_tiles(values, 1)
    apply_exp2_and_log2(tiles)
    results, epsilon = from_tiles(tiles, 9999), np.finfo(dtype).eps
    assert_allclose(results[:, 0], np.exp2(values[:, 0], dtype=float), rtol=4 * epsilon)
    assert_allclose(
        results[:, 1], np.log2(values[:, 1], dtype=float), rtol=4 * epsilon, atol=epsilon
    )


@pytest.mark.parametrize("n_rows", [1, 15, 16, 17])
def test_tiles_are_aligned_and_hold_one_row_per_lane(n_rows):
    matrix = np.arange(3 * n_rows, dtype=np.float32).reshape(-1, 3)
    tiles = to_tiles(matrix, -1)
    assert tiles.ctypes.data % 64 == 0
    assert_array_equal(tiles[(n_rows - 1) // 16, :, (n_rows - 1) % 16], matrix[-1])
    assert_array_equal(from_tiles(tiles, n_rows), matrix)


@njit
def call_fill_tile(tile, X, start, indices):
    return fill_tile(tile, X, start, indices)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("width", [1, 2, 3, 4, 5, 11])
@pytest.mark.parametrize("indices", [None, np.arange(20)[::-1] // 2])
def test_fill_tile_copies_rows_and_pads_with_last_row(dtype, width, indices):
    X, tile = np.arange(20 * width, dtype=dtype).reshape(20, -1), allocate_tiles(1, width, dtype)
    for start in (0, 3, 17):
        rows = np.minimum(start + np.arange(tile.shape[2]), 19)
        assert call_fill_tile(tile, X, start, indices) == len(set(rows))
        assert_array_equal(tile[0].T, (X if indices is None else X[indices])[rows])


@pytest.mark.integration
def test_compiled_primitives_match_numpy_reference():
    code = """
        import numpy as np, fastlvq
        X, y = fastlvq.datasets.make_thesis_intervals(1, random_state=0)
        model = fastlvq.IOLVQ(n_prototypes=10, n_steps=300, random_state=0).fit(X, y)
        print(model.prototypes_.round(6).tolist(), model.predict(np.tile(X, (10, 1, 1))).sum())
        print(fastlvq.WilsonEditing().fit(X, y).sample_indices_)
        fuzzy = fastlvq.FuzzyCMeans(3, fuzzifier=1.5, max_iter=2, random_state=0)
        print(fuzzy.fit(X).objectives_.round(3))
        X = np.random.default_rng(0).normal(size=(120, 9))
        from fastlvq.neighbors.brute_force import BruteForce
        from fastlvq.neighbors.prefilters import Int16Prefilter
        from fastlvq.neighbors.quantized import QuantizedIndex, fit_quantizer
        from tests.neighbors.prefilters import iterate_prefilter_winners
        print(*iterate_prefilter_winners(BruteForce(X[:40]), X))
        print(Int16Prefilter.build(X[:40]).find_candidates(X, 2)[0].tolist())
        index = QuantizedIndex.build(X[:40], fit_quantizer(X), np.eye(15, 9), 1)
        print(*index.search(X, np.arange(50, 57), 3))
    """
    assert run_python(code, NUMBA_DISABLE_JIT=1) == run_python(code)


@pytest.mark.parametrize("has_avx512", [False, True])
def test_online_distances_match_numpy_with_and_without_avx512(has_avx512, monkeypatch):
    monkeypatch.setattr(sweep, "HAS_AVX512", has_avx512)
    X = np.random.default_rng(0).normal(size=(60, 5))
    tiles, rows = to_tiles(X, np.inf), (7, 2, 40)
    scores = np.zeros((3, len(tiles), 8))
    sweep._score_row_group(X, rows, tiles, tiles[:, :0], scores)
    assert_allclose(scores.reshape(3, -1)[:, :60], np.square(X[rows, None] - X).sum(axis=2))


@pytest.mark.parametrize("has_vnni", {False, llvm.HAS_AVX512_VNNI})
def test_byte_products_match_numpy_with_and_without_vnni(has_vnni, monkeypatch):
    monkeypatch.setattr(llvm, "HAS_AVX512_VNNI", has_vnni)

    @njit
    def accumulate_products(totals, unsigned, signed):
        for j in range(totals.shape[1]):
            factors = load_panel(unsigned, 0, j), load_panel(signed, 0, j)
            store_panel(totals, 0, j, add_byte_products(load_panel(totals, 0, j), *factors))

    unsigned, signed = np.mgrid[0:256, -128:128].reshape(2, 1, -1, 64)
    totals = np.full((1, 1024, 16), 7, np.int32)
    accumulate_products(totals, unsigned.astype("u1").view("i4"), signed.astype("i1").view("i4"))
    assert_array_equal(totals, 7 + (unsigned * signed).reshape(1, -1, 16, 4).sum(axis=3))
