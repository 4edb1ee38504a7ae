"""Numba, the entry points, exported C and Fortran give the bits of the Python methods."""

import ctypes
import subprocess

import numpy as np
import pytest
from numba import njit
from numpy.ctypeslib import ndpointer
from numpy.testing import assert_array_equal

import fastlvq
from fastlvq import CART, CARTRegressor, KNNRegressor, SoftLVQRegressor, export_c, kernels
from fastlvq.embed import EntryPoints
from tests.regression.data import make_interval_targets, make_smooth, make_table

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore:X does not have valid feature names"),
]
DOUBLES = ndpointer(np.float64, flags="C")


def make_float32(row_count, seed=0):
    X, y = make_smooth(row_count, seed)
    return X.astype("f4"), y


@pytest.fixture(
    scope="module",
    params=[
        (SoftLVQRegressor(random_state=0), make_table),
        (SoftLVQRegressor(11, random_state=0), make_interval_targets),
        (SoftLVQRegressor(random_state=0), make_float32),
        (CARTRegressor(random_state=0), make_table),
        (CARTRegressor(random_state=0), make_interval_targets),
        (KNNRegressor(weights="distance"), make_table),
        (KNNRegressor(scaling=None), make_float32),
    ],
    ids=lambda case: f"{type(case[0]).__name__}-{case[1].__name__}",
)
def case(request):
    """Return a fitted model, raw rows, tolerances, and the expected values and abstentions."""
    model, make_data = request.param
    model.fit(*make_data(400), np.random.default_rng(0).uniform(1, 2, 400))
    X = model.as_rows(make_data(80, 1)[0])
    X[:5, 1] *= 50
    tolerances = np.diff(model.predict_interval(X))[..., 0].mean(axis=0) * 0.51
    result = model.predict_or_abstain(X, tolerances).reshape(80, -1)
    assert 5 <= result.mask[:, 0].sum() < 80
    return model, X, np.ravel(tolerances), result.data, result.mask[:, 0]


@njit
def predict_rows(state, X, tolerances, values, checked_values, statuses):
    for row in range(len(X)):
        kernels.predict_values_one(state, X[row], values[row])
        statuses[row] = kernels.predict_values_or_abstain_one(
            state, X[row], checked_values[row], tolerances
        )


def test_numba_equals_python(case, tmp_path):
    model, X, tolerances, expected, abstains = case
    fastlvq.save(model, tmp_path / "model.npz")
    state, names = fastlvq.load_kernel_state(tmp_path / "model.npz")
    values, statuses = np.empty((2, 80, len(names))), np.empty(80, int)
    predict_rows(state, np.asarray(X), tolerances, *values, statuses)
    assert_array_equal(values, [expected] * 2)
    assert_array_equal(statuses, abstains * kernels.ABSTAINED)
    if isinstance(model, SoftLVQRegressor):
        jacobians = np.empty((80, len(names), X[0].size))
        for row, jacobian in zip(np.asarray(X), jacobians, strict=True):
            kernels.predict_jacobian_one(state, row, values[0, 0], jacobian)
        assert_array_equal(jacobians, model.predict_jacobian(X).reshape(jacobians.shape))


def test_invalid_arguments_are_refused():
    X, y = make_smooth(100)
    state, out = KNNRegressor().fit(X, y).kernel_state(), np.empty(1)
    call = kernels.try_predict_values_or_abstain_one
    assert (
        call(state, X[0], np.empty(2), 1.0)
        == call(state, X[0, :2], out, 1.0)
        == kernels.WRONG_SHAPE
    )
    assert call(state, X[0] * np.inf, out, 1.0) == kernels.BAD_VALUE
    assert call(state, X[0], out, np.nan) == kernels.BAD_THRESHOLD
    with pytest.raises(TypeError, match="for a classifier"):
        kernels.predict_one(state, X[0])
    with pytest.raises(TypeError, match="for a regressor"):
        kernels.predict_values_one(CART().fit(X, y > 50).kernel_state(), X[0], out)
    with pytest.raises(TypeError, match="for a SoftLVQRegressor"):
        kernels.predict_jacobian_one(state, X[0], out, np.empty((1, 3)))
    assert not hasattr(EntryPoints(state), "predict_jacobian")


def test_entry_points_equal_python():
    X, Y = make_interval_targets(200)
    model = SoftLVQRegressor(random_state=0).fit(X, Y)
    points, tolerances = (
        EntryPoints(model.kernel_state()),
        np.diff(model.predict_interval(X))[..., 0].mean(0) / 2,
    )

    def call(address, width, *thresholds):
        types = ctypes.c_void_p, DOUBLES, ctypes.c_int64, ctypes.c_int64, DOUBLES
        function = ctypes.CFUNCTYPE(
            ctypes.c_int, *types, *(DOUBLES, ctypes.c_double)[: len(thresholds)]
        )(address)
        out = np.empty((200, width))
        assert function(points.handle, X, 200, 6, out, *thresholds) == 0
        return out

    values, jacobians = model.predict(X).reshape(200, 4), model.predict_jacobian(X).reshape(200, 24)
    assert_array_equal(call(points.predict_values, 4), values)
    assert_array_equal(call(points.predict_jacobian, 28), np.hstack([values, jacobians]))
    expected = model.predict_or_abstain(X, tolerances).filled(np.nan).reshape(200, 4)
    assert_array_equal(call(points.predict_values_or_abstain, 4, tolerances, 0.01), expected)


@pytest.mark.integration
@pytest.mark.parametrize(
    "flags", ["gcc -O3 -march=native", "gcc -O0 -U__SSE2__", "clang -O2 -march=native"]
)
def test_exported_c_equals_python(case, flags, tmp_path, need):
    model, X, tolerances, expected, abstains = case
    compiler, *options = flags.split()
    options += ["-std=c99", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC"]
    source = export_c(model, tmp_path)[1]
    subprocess.run([need(compiler), *options, source, "-o", tmp_path / "model.so"], check=True)
    library, rows = ctypes.CDLL(tmp_path / "model.so"), np.array(X, float).reshape(80, -1)
    library.model_predict_batch.argtypes = DOUBLES, ctypes.c_size_t, DOUBLES
    library.model_predict_or_abstain.argtypes = *[DOUBLES] * 3, ctypes.c_double
    values, out = np.empty(expected.shape), np.empty(expected.shape[1])
    assert library.model_predict_batch(rows, 80, values) == 0
    assert_array_equal(values, expected)
    statuses = [library.model_predict_or_abstain(row, out, tolerances, 0.01) for row in rows]
    assert_array_equal(statuses, abstains * kernels.ABSTAINED)
    assert library.model_predict_batch(np.full_like(rows[0], np.inf), 1, out) == 1
    assert np.isnan(out).all()
    if isinstance(model, SoftLVQRegressor):
        library.model_predict_jacobian.argtypes = [DOUBLES] * 3
        jacobians = np.empty((80, len(out), rows.shape[1]))
        for row, jacobian in zip(rows, jacobians, strict=True):
            assert library.model_predict_jacobian(row, out, jacobian) == 0
        assert_array_equal(jacobians, model.predict_jacobian(X).reshape(jacobians.shape))


FORTRAN_HOST = """
program host
  use, intrinsic :: iso_c_binding
  use model_module
  real(c_double) :: x(model_n_values), out(model_n_outputs)
  real(c_double) :: jacobian(model_n_values, model_n_outputs)
  read *, x
  if (model_predict_or_abstain(x, out, [0d0], 0d0) /= model_abstained) error stop
  if (model_predict_jacobian(x, out, jacobian) /= 0) error stop
  print *, out(model_output_y), jacobian(:, model_output_y)
end program
"""


@pytest.mark.integration
def test_fortran_gets_the_values_and_the_jacobian(tmp_path, need):
    X, y = make_smooth(200)
    model = SoftLVQRegressor(random_state=0).fit(X, y)
    _, source, module = export_c(model, tmp_path)
    (tmp_path / "host.f90").write_text(FORTRAN_HOST)
    subprocess.run([need("gfortran"), module, source, "host.f90"], cwd=tmp_path, check=True)
    output = subprocess.check_output(tmp_path / "a.out", input=" ".join(map(str, X[0])), text=True)
    expected = np.append(model.predict(X[:1]), model.predict_jacobian(X[:1]))
    assert_array_equal(np.array(output.split(), float), expected)


@pytest.mark.parametrize("estimator_class", [SoftLVQRegressor, KNNRegressor])
def test_typicality_in_numba_and_by_entry_point_equals_python(estimator_class):
    X, y = make_smooth(300, 0)
    model = estimator_class().fit(X[:200], np.column_stack([y, -y])[:200])
    state, rows, actual = model.kernel_state(), X[200:], np.empty(100)
    assert_array_equal([kernels.typicality_one(state, x) for x in rows], model.typicality(rows))
    entry, size = EntryPoints(state), ctypes.c_int64
    signature = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, DOUBLES, size, size, DOUBLES)
    assert signature(entry.typicality)(entry.handle, rows, *rows.shape, actual) == 0
    assert_array_equal(actual, model.typicality(rows))
