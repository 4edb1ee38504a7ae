"""Learning in exported C, and checkpoints between C, Fortran and Python."""

import subprocess

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastlvq
from fastlvq.embed import read_checkpoint, write_checkpoint
from tests.catalogue import ONLINE, create_seeded
from tests.data import make_blobs
from tests.embed.hosts import NATIVE_FLAGS, SANITIZER_FLAGS, WARNING_FLAGS, run_host
from tests.embed.libraries import ExportedModel

pytestmark = pytest.mark.integration

# Learns rows whose last value is the class, saves and restores after each, and writes a checkpoint.
LEARNING_HOST = r"""
#include <stdio.h>
#include <string.h>
#include "m.h"
static m_state state;
static unsigned char saved[M_CHECKPOINT_BYTES];
int main(void) {
    double x[M_N_VALUES + 1], out[1 + M_N_CLASSES];
    FILE *file = fopen("checkpoint", "rb");
    m_start(&state);
    if (file) {
        const int status = m_restore(&state, saved, fread(saved, 1, sizeof saved, file));
        fclose(file);
        if (status) fprintf(stderr, "%d", status);
    }
    while (fread(x, sizeof x, 1, stdin)) {
        if (m_learn(&state, x, M_N_CLASSES) != M_BAD_CLASS) return 1;
        const int expected = m_predict(x) < 0 ? M_BAD_VALUE : 0;
        if (m_learn(&state, x, (int)x[M_N_VALUES]) != expected) return 2;
        m_save(&state, saved);
        memset(&state, 0xFF, sizeof state);
        if (m_restore(&state, saved, sizeof saved)) return 3;
        if (m_own_predict_or_abstain(&state, x, 0, 0) != m_own_predict(&state, x)) return 4;
        m_own_predict_proba(&state, x, out + 1);
        out[0] = m_own_typicality(&state, x);
    }
    m_save(&state, saved);
    fwrite(saved, sizeof saved, 1, stdout);
    fwrite(out, sizeof out, 1, stdout);
    return 0;
}
"""


def learn_in_c(model, X, y, directory, gcc, flags=SANITIZER_FLAGS):
    """Return the final checkpoint, the outputs for the last row, and any restore error code."""
    fastlvq.export_c(model, directory, name="m")
    rows = np.column_stack([X.reshape(len(X), -1), y]).astype(float)
    process = run_host(LEARNING_HOST, directory, gcc, flags, rows.tobytes())
    split = -8 * (1 + len(model.classes_))
    return process.stdout[:split], np.frombuffer(process.stdout[split:]), process.stderr


@pytest.mark.parametrize(
    ("cls", "options"),
    [
        *((cls, {}) for cls in ONLINE),
        (fastlvq.LVQ1, {"stabilize": False, "n_steps": 300}),
        (fastlvq.AdaptiveOLVQ, {"weights": "class"}),
    ],
)
@pytest.mark.parametrize(("intervals", "dtype"), [(False, "f8"), (True, "f4")])
def test_c_learning_matches_python(cls, options, intervals, dtype, tmp_path, need):
    X, y = make_blobs(700, intervals=intervals, deviation=2, dtype=dtype)
    model = create_seeded(cls, n_prototypes=20, scaling="standard", **options)
    model.partial_fit(X[:100], y[:100])
    state, initial_prototypes = model.kernel_state(), model.prototypes_
    X_with_invalid = X[99:].copy()
    for x, label in zip(X[100:], y[100:], strict=True):
        fastlvq.kernels.learn_one(state, x, label)
    expected, X_with_invalid[0] = model.with_kernel_state(state), np.inf
    flags, tolerance = (SANITIZER_FLAGS, 1e-10) if dtype == "f8" else (NATIVE_FLAGS, 1e-4)
    checkpoint, last_output, _ = learn_in_c(
        model, X_with_invalid, y[99:], tmp_path, need("gcc"), flags
    )
    actual = model.with_kernel_state(read_checkpoint(model.kernel_state(), checkpoint))
    assert abs(actual.prototypes_[:20] - initial_prototypes).max() > 0.01
    assert_allclose(actual.prototypes_, expected.prototypes_, atol=tolerance)
    assert_allclose(actual.relevances_, expected.relevances_, rtol=tolerance)
    assert actual.n_steps_ == expected.n_steps_
    assert_allclose(actual.predict_proba(X), expected.predict_proba(X), atol=100 * tolerance)
    assert_allclose(actual.typicality(X), expected.typicality(X), atol=100 * tolerance)
    assert_allclose(
        last_output, [*actual.typicality(X[-1:]), *actual.predict_proba(X[-1:])[0]], rtol=1e-9
    )


def test_checkpoints_round_trip_and_invalid_ones_leave_state_unchanged(tmp_path, need):
    X, y = make_blobs(300, deviation=2)
    model, other = (
        create_seeded(fastlvq.OLVQ1, n_prototypes=9).fit(X + shift, y) for shift in (0, X**2)
    )
    state, initial = model.kernel_state(), write_checkpoint(model.kernel_state())
    fastlvq.kernels.learn_one(state, X[0], y[0])
    valid = write_checkpoint(state)
    assert valid != initial
    invalid_checkpoints = {
        "truncated": valid[:-8],
        "corrupt": valid[:40] + bytes([valid[40] ^ 1]) + valid[41:],
        "another model": write_checkpoint(other.kernel_state()),
    }
    for message, checkpoint in {"": valid, **invalid_checkpoints}.items():
        (tmp_path / "checkpoint").write_bytes(checkpoint)
        saved, _, status = learn_in_c(model, X[:1] * np.inf, y[:1], tmp_path, need("gcc"), [])
        assert (saved, status) == ((initial, b"-9") if message else (valid, b""))
    for message, checkpoint in invalid_checkpoints.items():
        with pytest.raises(ValueError, match=message):
            read_checkpoint(state, checkpoint)
    assert write_checkpoint(state) == valid
    with pytest.raises(ValueError, match="does not learn online"):
        write_checkpoint(fastlvq.KNNClassifier().fit(X, y).kernel_state())
    with pytest.raises(TypeError, match="kernel_state"):
        read_checkpoint(model, valid)


FORTRAN_HOST = """
program host
  use, intrinsic :: iso_c_binding
  use m_module
  implicit none
  type(m_state) :: state, restored
  integer(c_int8_t) :: saved(m_checkpoint_bytes)
  real(c_double) :: x(m_n_values), out(m_n_classes)
  x([m_input_x0, m_input_x1, m_input_x2]) = [0.5d0, 1d0, -2d0]
  print *, m_predict_proba(x, out), m_typicality(x), m_predict_or_abstain(x, 1d0, 0d0)
  print *, out, m_predict_float(real(x, c_float))
  call m_start(state)
  if (m_learn(state, x, m_class_2) /= 0) error stop
  call m_save(state, saved)
  if (m_restore(restored, saved, size(saved, kind=c_size_t)) /= 0) error stop
  print *, m_own_predict_proba(restored, x, out), m_own_typicality(restored, x)
  print *, m_own_predict_or_abstain(restored, x, 0d0, 0d0), m_own_predict(restored, x)
end program
"""


def test_fortran_bindings_match_python(tmp_path, need):
    model, x = create_seeded(fastlvq.OLVQ1).fit(*make_blobs(dtype="f4")), np.array([[0.5, 1, -2]])
    fastlvq.export_c(model, tmp_path, name="m")
    (tmp_path / "host.f90").write_text(FORTRAN_HOST)
    sources = "m_module.f90", "host.f90", "m.c"
    subprocess.run(
        [need("gfortran"), *WARNING_FLAGS, *sources, "-o", "host"], cwd=tmp_path, check=True
    )
    actual = np.array(subprocess.check_output(tmp_path / "host").split(), float)
    state = model.kernel_state()
    fastlvq.kernels.learn_one(state, x[0], 2)
    updated = model.with_kernel_state(state)
    initial_prediction, updated_prediction = model.predict(x), updated.predict(x)
    expected = (
        initial_prediction,
        model.typicality(x),
        [-6],
        *model.predict_proba(x),
        initial_prediction,
    )
    assert_allclose(actual[:7], np.concatenate(expected), rtol=1e-9)
    assert_array_equal(
        actual[7:],
        np.concatenate(
            [updated_prediction, updated.typicality(x), updated_prediction, updated_prediction]
        ),
    )


@pytest.mark.parametrize("byte", [0, 0x7F])
def test_state_that_was_not_started_predicts_as_fitted_and_does_not_learn(byte, tmp_path, need):
    X, y = make_blobs()
    model = create_seeded(fastlvq.OLVQ1).fit(X, y)
    exported = ExportedModel(tmp_path, need("gcc"), model)
    exported.memory.view(np.uint8).fill(byte)
    assert exported.call("learn", X[0], y[0]) == fastlvq.kernels.CANNOT_LEARN
    assert_array_equal([exported.call("predict", x) for x in X], model.predict(X))


def test_path_as_checkpoint_raises(tmp_path):
    state = create_seeded(fastlvq.OLVQ1).fit(*make_blobs()).kernel_state()
    with pytest.raises(TypeError, match="checkpoint must be bytes"):
        read_checkpoint(state, tmp_path)
